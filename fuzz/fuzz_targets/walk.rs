//! Damages a taped walk, which must not panic, hang or take much memory. If it has only met failed reads
//! or a short copy, it must not pass other frames off as whole.

#![no_main]

use std::fs::{self, File};
use std::sync::LazyLock;

use cupper_hotspot::tape::{Harm, Replay, Verdict};
use flate2::read::GzDecoder;

static TAPES: LazyLock<Vec<Replay>> = LazyLock::new(|| {
    let mut paths: Vec<_> =
        fs::read_dir(Replay::folder()).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    let text = |path| std::io::read_to_string(GzDecoder::new(File::open(path)?));
    paths.into_iter().map(|path| Replay::parse(&text(path).unwrap()).unwrap()).collect()
});

fn harm(&[kind, low, high, seed @ ..]: &[u8; 11]) -> Harm {
    let (place, seed) = (u16::from_le_bytes([low, high]).into(), u64::from_le_bytes(seed));
    match kind % 6 {
        0 => Harm::FailedRead(place),
        1 => Harm::GarbageRead(place, seed),
        2 => Harm::Number(place, seed),
        3 => Harm::Stack(place, seed),
        4 => Harm::Capped(place),
        _ => Harm::Carried(place, seed),
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let &[tape, low, high, ref rest @ ..] = bytes else { return };
    let harms: Vec<_> = rest.as_chunks().0.iter().map(harm).collect();
    let tape = &TAPES[usize::from(tape) % TAPES.len()];
    let verdicts = tape.walk_damaged(u16::from_le_bytes([low, high]).into(), &harms);
    if harms.iter().all(|harm| matches!(harm, Harm::FailedRead(_) | Harm::Capped(_))) {
        let is_other = |verdict: &Verdict| matches!(verdict, Verdict::Other(..));
        assert!(!verdicts.iter().any(is_other), "{harms:?}: {verdicts:?}");
    }
});
