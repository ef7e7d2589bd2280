//! Walks on a real JVM, with all that they read of it, to be replayed without one and on any CPU.
//!
//! A tape is text. Its lines are `symbol NAME ADDRESS`, `memory ADDRESS BYTES`, and
//! `walk PC ANCHOR... START BYTES REGISTER... FLAGS = FRAMES`, with numbers in hexadecimal.

mod damage;
mod replay;

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::{Arc, Mutex};

use cupper_snapshot::{Fault, Memory, Register, Registers, Snapshot};

pub use self::damage::{Harm, Verdict};
pub use self::replay::Replay;
#[cfg(test)]
pub(crate) use self::replay::tests::TAPES;
use crate::proof::{NoLibraries, spell};
use crate::{End, Layout, Name, Outcome, Unsupported, VmStructs, Walker};

const DEPTH: usize = 256;

/// What has been read of `M`, which from then on stays as it was.
#[derive(Clone)]
struct Remembered<M>(M, Arc<Mutex<BTreeMap<u64, u8>>>);

impl<M: Memory> Memory for Remembered<M> {
    fn bytes(&self, address: u64, into: &mut [u8]) -> Result<(), Fault> {
        let known = &mut *self.1.lock().map_err(|_| Fault)?;
        let is_read = self.0.bytes(address, into).is_ok();
        for (byte, offset) in into.iter_mut().zip(0..) {
            let place = address.wrapping_add(offset);
            *byte = if is_read {
                *known.entry(place).or_insert(*byte)
            } else {
                *known.get(&place).ok_or(Fault)?
            };
        }
        Ok(())
    }
}

/// A walker that tells what it has found as a tape does.
struct Speller<M> {
    walker: Walker<M>,
    names: Vec<Name>,
}

impl<M: Memory + Clone> Speller<M> {
    fn new(memory: M, layout: Layout) -> Self {
        let mut walker = Walker::new(memory, layout);
        walker.begin_batch();
        Self { walker, names: Vec::new() }
    }

    /// With the frames from root to leaf, and their lines.
    fn walk(&mut self, snapshot: &Snapshot) -> (Outcome, String) {
        let mut frames = Vec::new();
        let outcome = self.walker.walk(snapshot, &mut NoLibraries, DEPTH, &mut frames);
        self.names.extend(self.walker.take_new_names());
        let frames = frames
            .iter()
            .rev()
            .map(|frame| format!("{}:{}", spell(frame, &self.names), frame.line));
        (outcome, frames.collect::<Vec<_>>().join(";"))
    }
}

/// A tape that is being made. The JVM must free no code meanwhile.
pub struct Tape<M> {
    memory: Remembered<M>,
    speller: Speller<Remembered<M>>,
    lines: String,
}

fn hex(bytes: impl IntoIterator<Item = u8>) -> String {
    bytes.into_iter().map(|byte| format!("{byte:02x}")).collect()
}

impl<M: Memory + Clone> Tape<M> {
    /// `symbol` gives the address of a symbol that `libjvm.so` exports.
    pub fn new(memory: M, symbol: impl Fn(&str) -> Option<u64>) -> Result<Self, Unsupported> {
        let memory = Remembered(memory, Arc::default());
        let lines = std::cell::RefCell::new(String::new());
        let note = |name: &str| {
            symbol(name)
                .inspect(|address| _ = writeln!(lines.borrow_mut(), "symbol {name} {address:x}"))
        };
        let speller = Speller::new(memory.clone(), Layout::new(&VmStructs::read(&memory, note)?)?);
        Ok(Self { memory, speller, lines: lines.into_inner() })
    }

    /// Adds `snapshot`, if a signal took it in generated code and its stack is whole without libraries.
    pub fn add(&mut self, snapshot: &Snapshot) {
        let Snapshot { registers, anchor, stack, carried: None } = snapshot else { return };
        if self.speller.walker.sites.code.contains(registers.pc)
            && let (Outcome { end: End::Root, .. }, frames) = self.speller.walk(snapshot)
        {
            let numbers = [registers.pc, anchor.sp, anchor.pc, anchor.fp, stack.start]
                .map(|number| format!("{number:x}"));
            let values = (0..Registers::COUNT as u8)
                .map(|number| format!("{:x}", registers.get(Register(number)).unwrap_or(0)));
            let words: Vec<_> = numbers
                .into_iter()
                .chain([hex(stack.bytes.iter().copied())])
                .chain(values)
                .chain([format!("{:x}", registers.flags().unwrap_or(0))])
                .collect();
            let _ = writeln!(self.lines, "walk {} = {frames}", words.join(" "));
        }
    }

    /// All of it so far.
    pub fn text(&self) -> String {
        let known: Vec<_> =
            self.memory.1.lock().map(|known| known.clone()).into_iter().flatten().collect();
        let runs = known.chunk_by(|left, right| left.0 + 1 == right.0);
        runs.map(|run| {
            format!("memory {:x} {}\n", run[0].0, hex(run.iter().map(|(_, byte)| *byte)))
        })
        .collect::<String>()
            + &self.lines
    }
}
