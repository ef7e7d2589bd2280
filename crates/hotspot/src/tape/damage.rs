//! Replays a walk with damage to its snapshot and to the VM's memory, for tests and the fuzzer.

use std::cell::{Cell, RefCell};

use cupper_snapshot::{Carried, Fault, Memory, Rest, Snapshot, WORD};
use rustc_hash::FxHashMap;

use super::replay::{Runs, STACK_START, Taped};
use super::{Replay, Speller};
use crate::End;

/// A walk that reads more than this is taken to hang.
const MOST_READS: usize = 1 << 20;

/// One piece of damage. A place that is past the end wraps around.
#[derive(Clone, Copy, Debug)]
pub enum Harm {
    /// The word of that read, and each later read of it, fails.
    FailedRead(usize),
    /// Likewise, but it has the value that the seed leads to.
    GarbageRead(usize, u64),
    /// The pc, a word of the anchor or a register has such a value.
    Number(usize, u64),
    /// A word of the stack has.
    Stack(usize, u64),
    /// The copy of the stack has met its limit there.
    Capped(usize),
    /// The stack from there on is also a virtual thread's chunk, and the seed leads to its entry.
    Carried(usize, u64),
}

/// What has come of a damaged walk.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// It has the frames that it had, and no other lines.
    Same,
    /// It says that it is broken, truncated or imprecise.
    Flagged,
    /// It passes for whole, with these frames in place of those.
    Other(String, String),
}

/// Garbage that is close to the truth gets furthest.
fn garbage(seed: u64, truth: u64, others: &[u64]) -> u64 {
    let (other, small) = (others[(seed >> 16) as usize % others.len()], seed >> 8 & 0x3f);
    match seed % 8 {
        0 => other,
        1 => other.wrapping_add(small * WORD),
        2 => truth.wrapping_add(small * WORD),
        3 => truth.wrapping_sub(small),
        4 => truth ^ 1 << small,
        5 => small,
        6 => u64::MAX - small,
        _ => seed.rotate_right(3),
    }
}

struct Damaged<'a> {
    memory: &'a Runs,
    /// By the number of a read, the seed of its garbage if it does not fail.
    planned: FxHashMap<usize, Option<u64>>,
    others: &'a [u64],
    reads: Cell<usize>,
    words: RefCell<FxHashMap<u64, Option<u64>>>,
}

impl Memory for &Damaged<'_> {
    fn bytes(&self, address: u64, into: &mut [u8]) -> Result<(), Fault> {
        let (read, words) =
            (self.reads.replace(self.reads.get() + 1), &mut *self.words.borrow_mut());
        assert!(read < MOST_READS, "the walk does not end");
        if let Some(seed) = self.planned.get(&read) {
            let word = address & !(WORD - 1);
            let truth = self.memory.word(word).unwrap_or(0);
            words.insert(word, seed.map(|seed| garbage(seed, truth, self.others)));
        }
        self.memory.bytes(address, into)?;
        for (word, value) in words {
            for place in 0..WORD {
                if let Some(byte) = into.get_mut((word + place).wrapping_sub(address) as usize) {
                    *byte = value.ok_or(Fault)?.to_ne_bytes()[place as usize];
                }
            }
        }
        Ok(())
    }
}

impl Replay {
    /// Walks the snapshot at `place` with empty caches, and then again with what that has cached.
    pub fn walk_damaged(&self, place: usize, harms: &[Harm]) -> [Verdict; 2] {
        let truth = &self.walks[place % self.walks.len()];
        let words = truth.stack.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word));
        let others: Vec<_> = truth.numbers.iter().copied().chain(words).collect();
        let damaged = |planned| Damaged {
            memory: &self.memory,
            planned,
            others: &others,
            reads: Cell::new(0),
            words: RefCell::default(),
        };
        let whole = damaged(FxHashMap::default());
        Speller::new(&whole, self.layout.clone()).walk(&truth.snapshot());
        let planned = harms.iter().filter_map(|harm| match *harm {
            Harm::FailedRead(read) => Some((read % whole.reads.get(), None)),
            Harm::GarbageRead(read, seed) => Some((read % whole.reads.get(), Some(seed))),
            _ => None,
        });
        let memory = damaged(planned.collect());

        let (mut taped, mut chunks) = (truth.clone(), Vec::new());
        let snapshot = damage(&mut taped, &mut chunks, harms, &others);
        let mut speller = Speller::new(&memory, self.layout.clone());
        [(); 2].map(|()| {
            let (outcome, frames) = speller.walk(&snapshot);
            speller.walker.begin_batch();
            match outcome.end == End::Root && !outcome.imprecise {
                false => Verdict::Flagged,
                true if agrees(&frames, &truth.frames) => Verdict::Same,
                true => Verdict::Other(frames, truth.frames.clone()),
            }
        })
    }
}

/// Another reading of a frame may know no line.
fn agrees(found: &str, truth: &str) -> bool {
    let (found, truth) = (found.split(';'), truth.split(';'));
    let method = |frame| str::rsplit_once(frame, ':').map(|(method, _)| method);
    found.clone().count() == truth.clone().count()
        && found
            .zip(truth)
            .all(|(found, truth)| found == truth || found.strip_suffix(":0") == method(truth))
}

fn damage<'a>(
    taped: &'a mut Taped,
    chunks: &'a mut Vec<u8>,
    harms: &[Harm],
    others: &[u64],
) -> Snapshot<'a> {
    let (mut capped, mut entry) = (false, None);
    for harm in harms {
        let (numbers, (words, _)) = (&mut taped.numbers, taped.stack.as_chunks_mut());
        let count = words.len();
        match *harm {
            Harm::Number(place, seed) if place % numbers.len() != STACK_START => {
                let place = place % numbers.len();
                numbers[place] = garbage(seed, numbers[place], others);
            }
            Harm::Stack(place, seed) => {
                let word = &mut words[place % count];
                *word = garbage(seed, u64::from_ne_bytes(*word), others).to_ne_bytes();
            }
            Harm::Capped(place) => {
                taped.stack.truncate((1 + place % count) * WORD as usize);
                capped = true;
            }
            Harm::Carried(place, seed) => {
                let chunk = words[place % count..].as_flattened();
                chunks.extend([&chunk.len().to_ne_bytes(), chunk].concat());
                entry = Some(numbers[STACK_START] * (seed % 2) + (seed >> 1) % 64 * WORD);
            }
            _ => {}
        }
    }
    let mut snapshot = taped.snapshot();
    let rest = if capped { Rest::Capped } else { Rest::Nothing };
    snapshot.stack.capped = capped;
    snapshot.carried = entry.map(|entry| Carried { entry, chunks, rest, ..Carried::default() });
    snapshot
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;
    use crate::tape::TAPES;

    const WALKS_A_TAPE: usize = 1000;

    /// The harms and verdict of each walk, with up to `most` harms.
    fn trials(most: usize, harm: impl Fn(usize, u64) -> Harm) -> Vec<(Vec<Harm>, Verdict)> {
        let (mut random, mut trials) = (Rng::with_seed(1), Vec::new());
        for (tape, place) in
            TAPES.iter().flat_map(|tape| std::iter::repeat(tape).zip(0..WALKS_A_TAPE))
        {
            let harms: Vec<_> = (0..random.usize(1..=most))
                .map(|_| harm(random.usize(..), random.u64(..)))
                .collect();
            trials.extend(tape.walk_damaged(place, &harms).map(|verdict| (harms.clone(), verdict)));
        }
        let flagged = trials.iter().filter(|(_, verdict)| *verdict == Verdict::Flagged).count();
        assert!(flagged > 100, "the harms do too little: {flagged} of {}", trials.len());
        trials
    }

    fn assert_none_is_other(trials: &[(Vec<Harm>, Verdict)]) {
        let wrong = trials.iter().find(|(_, verdict)| matches!(verdict, Verdict::Other(..)));
        assert!(wrong.is_none(), "{wrong:?}");
    }

    #[test]
    fn failed_reads_give_no_wrong_stack() {
        assert_none_is_other(&trials(2, |read, _| Harm::FailedRead(read)));
    }

    #[test]
    fn a_capped_copy_gives_no_wrong_stack() {
        assert_none_is_other(&trials(1, |place, _| Harm::Capped(place)));
    }

    #[test]
    fn garbage_reads_end_with_no_panic() {
        trials(4, Harm::GarbageRead);
    }

    #[test]
    fn damaged_snapshots_end_with_no_panic() {
        trials(20, |place, seed| match seed >> 59 {
            0 => Harm::Carried(place, seed),
            1..6 => Harm::Number(place, seed),
            _ => Harm::Stack(place, seed),
        });
    }
}
