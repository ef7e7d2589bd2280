//! Runs generated code forward from a sample, to a point where the shape of its frame is known.
//!
//! A signal can land in a prologue, an epilogue, an adapter or between a push and its pop, and the VM
//! describes none of these. But every path from there leads to a call, a return or a jump with the
//! stack in order, so one path is enough. Only moves of whole words are followed; any other
//! instruction just makes its destination unknown.

use std::hash::BuildHasher;

use cupper_snapshot::{Memory, Registers, Stack};
use rustc_hash::FxBuildHasher;

const MOST_INSTRUCTIONS: usize = 2000;
const MOST_VISITS: usize = 12;

/// A point where the stack is in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Event {
    /// A call was made and came back. The pc is its return address.
    Called,
    /// The code returned. The registers are its caller's.
    Returned,
    /// The frame pointer was set from the stack pointer.
    Entered,
    /// The frame is being taken down.
    Left,
    /// The interpreter is about to go to the next bytecode, or other code through a table.
    Dispatches,
    /// The code is about to jump to a computed address, if that is known.
    Jumps(Option<u64>),
}

/// A stack copy, as changed by emulated instructions.
#[derive(Clone, Debug)]
pub(crate) struct PatchedStack<'a> {
    pub copy: Stack<'a>,
    patches: Vec<(u64, Option<u64>)>,
}

impl<'a> PatchedStack<'a> {
    pub fn new(copy: Stack<'a>) -> Self {
        Self { copy, patches: Vec::new() }
    }

    #[inline]
    pub fn word(&self, address: u64) -> Option<u64> {
        let patch = self.patches.iter().find(|(patched, _)| *patched == address);
        patch.map_or_else(|| self.copy.word(address), |(_, value)| *value)
    }

    pub fn write(&mut self, address: u64, value: Option<u64>) {
        match self.patches.iter_mut().find(|(patched, _)| *patched == address) {
            Some(patch) => patch.1 = value,
            None => self.patches.push((address, value)),
        }
    }
}

pub(crate) struct Emulator<'a> {
    pub registers: Registers,
    pub stack: PatchedStack<'a>,
    /// The state to try again from, once.
    start: Option<(Registers, PatchedStack<'a>)>,
    /// The address of each jump that has been met, once per visit.
    jumps_met: Vec<u64>,
    instructions_left: usize,
}

/// What to do after an instruction.
pub(crate) enum Flow {
    Next,
    Goto,
    Report(Event),
}

impl<'a> Emulator<'a> {
    pub fn new(registers: Registers, stack: PatchedStack<'a>) -> Self {
        Self {
            start: Some((registers, stack.clone())),
            registers,
            stack,
            jumps_met: Vec::new(),
            instructions_left: MOST_INSTRUCTIONS,
        }
    }

    /// Runs to the next event. There is none after a return or a computed jump, or if the way is lost.
    pub fn run(&mut self, memory: &impl Memory) -> Option<Event> {
        let mut event = self.run_to_event(memory);
        // From a dead end, such as a check's failure, start again: the branches now go the other way.
        if event.is_none()
            && let Some(start) = self.start.take()
        {
            (self.registers, self.stack) = start;
            event = self.run_to_event(memory);
        }
        if !matches!(event, Some(Event::Called | Event::Entered | Event::Left)) {
            (self.instructions_left, self.start) = (0, None);
        }
        event
    }

    /// Counts an instruction, unless there have been too many.
    #[inline]
    pub fn spend(&mut self) -> Option<()> {
        self.instructions_left.checked_sub(1).map(|left| self.instructions_left = left)
    }

    /// Runs the jump at the pc. A conditional one is passed at first, and taken when a loop leads back
    /// to it. After that it goes either way, so that nested loops are left too.
    pub fn branch(&mut self, target: u64, is_conditional: bool) -> Option<Flow> {
        let visits = self.jumps_met.iter().filter(|&&jump| jump == self.registers.pc).count();
        self.jumps_met.push(self.registers.pc);
        let is_taken = match visits {
            MOST_VISITS.. => {
                self.start = None;
                return None;
            }
            _ if !is_conditional => true,
            0 => false,
            1 => true,
            _ => FxBuildHasher.hash_one(self.jumps_met.len()).count_ones() % 2 == 1,
        };
        self.registers.pc = target;
        Some(if is_taken { Flow::Goto } else { Flow::Next })
    }
}
