//! Reads a tape back.

use std::collections::BTreeMap;

use cupper_snapshot::{Anchor, Fault, Memory, Registers, Snapshot, Stack};

use crate::{Layout, VmStructs};

/// The place of the first register among a walk's numbers.
const FIRST_REGISTER: usize = 5;
/// That of the address of its stack.
pub(super) const STACK_START: usize = 4;

/// A tape that has been read.
pub struct Replay {
    pub(crate) memory: Runs,
    pub(crate) layout: Layout,
    pub(super) walks: Vec<Taped>,
}

/// The bytes that a tape holds, by their address.
pub(crate) struct Runs(BTreeMap<u64, Vec<u8>>);

impl Memory for &Runs {
    fn bytes(&self, address: u64, into: &mut [u8]) -> Result<(), Fault> {
        let (start, run) = self.0.range(..=address).next_back().ok_or(Fault)?;
        let rest = run.get((address - start) as usize..).ok_or(Fault)?;
        into.copy_from_slice(rest.get(..into.len()).ok_or(Fault)?);
        Ok(())
    }
}

/// A snapshot, and the frames that it had.
#[derive(Clone)]
pub(super) struct Taped {
    pub numbers: Vec<u64>,
    pub stack: Vec<u8>,
    pub frames: String,
}

impl Taped {
    fn parse(line: &str) -> Option<Self> {
        let (words, frames) = line.split_once(" = ")?;
        let mut words: Vec<_> = words.split(' ').collect();
        (words.len() == FIRST_REGISTER + 2 + Registers::COUNT).then_some(())?;
        let stack = bytes(words.remove(FIRST_REGISTER))?;
        let numbers = words.into_iter().map(number).collect::<Option<_>>()?;
        Some(Self { numbers, stack, frames: frames.into() })
    }

    pub fn snapshot(&self) -> Snapshot<'_> {
        let numbers = &self.numbers;
        let values = std::array::from_fn(|register| numbers[FIRST_REGISTER + register]);
        let mut registers = Registers::all(numbers[0], values);
        if let flags @ 1.. = numbers[FIRST_REGISTER + Registers::COUNT] {
            registers = registers.with_flags(flags);
        }
        Snapshot {
            registers,
            anchor: Anchor { sp: numbers[1], pc: numbers[2], fp: numbers[3] },
            stack: Stack::new(numbers[STACK_START], &self.stack),
            carried: None,
        }
    }
}

fn number(word: &str) -> Option<u64> {
    u64::from_str_radix(word, 16).ok()
}

fn bytes(word: &str) -> Option<Vec<u8>> {
    (0..word.len()).step_by(2).map(|at| Some(number(word.get(at..at + 2)?)? as u8)).collect()
}

impl Replay {
    /// The folder that has the tapes of the CPU that this build walks for.
    pub fn folder() -> String {
        let cpu = if cupper_snapshot::Register::LINK.is_some() { "aarch64" } else { "x86_64" };
        format!("{}/tapes/{cpu}", env!("CARGO_MANIFEST_DIR"))
    }

    /// Nothing unless `text` is a tape of that CPU.
    pub fn parse(text: &str) -> Option<Self> {
        let lines =
            |kind: &'static str| text.lines().filter_map(move |line| line.strip_prefix(kind));
        let pairs = |kind| lines(kind).filter_map(|line| line.split_once(' '));
        let runs = pairs("memory ").map(|(address, run)| number(address).zip(bytes(run)));
        let memory = Runs(runs.collect::<Option<_>>()?);
        let symbol = |name: &str| number(pairs("symbol ").find(|(known, _)| *known == name)?.1);
        Some(Self {
            layout: Layout::new(&VmStructs::read(&&memory, symbol).ok()?).ok()?,
            walks: lines("walk ").map(Taped::parse).collect::<Option<_>>()?,
            memory,
        })
    }
}

#[cfg(test)]
pub(super) mod tests {
    use std::fs::{self, File};
    use std::sync::LazyLock;

    use flate2::read::GzDecoder;

    use super::*;
    use crate::End;
    use crate::tape::Speller;

    pub static TAPES: LazyLock<Vec<Replay>> = LazyLock::new(|| {
        let mut paths: Vec<_> =
            fs::read_dir(Replay::folder()).unwrap().map(|entry| entry.unwrap().path()).collect();
        paths.sort();
        let text = |path| std::io::read_to_string(GzDecoder::new(File::open(path)?));
        paths.into_iter().map(|path| Replay::parse(&text(path).unwrap()).unwrap()).collect()
    });

    #[test]
    fn snapshots_replay_as_they_were_walked() {
        for Replay { memory, layout, walks } in &*TAPES {
            let in_main =
                walks.iter().filter(|walk| walk.frames.starts_with("Calls.main:")).count();
            assert!(in_main > 200, "{in_main} of {}", walks.len());
            let mut speller = Speller::new(memory, layout.clone());
            for walk in walks {
                let (outcome, frames) = speller.walk(&walk.snapshot());
                assert_eq!((outcome.end, &frames), (End::Root, &walk.frames));
            }
        }
    }
}
