//! A copy of a compiled method's instructions, and what is common to the instructions of all CPUs.

use std::ops::Range;

use cupper_snapshot::{Fault, Memory};

use crate::cpu::Instruction;

/// No compiled method is this large (`NMethodSizeLimit`, and JVMCI's limit), so such a size is garbage.
const MAX_CODE_SIZE: u64 = 1 << 22;

/// Where execution continues after an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Control {
    Next,
    Call,
    /// At the target or at the next instruction.
    Branch(u64),
    Jump(u64),
    IndirectJump,
    /// A return or a trap.
    Exit,
}

impl Control {
    /// Returns whether the next instruction in memory can run next.
    pub fn falls_through(self) -> bool {
        matches!(self, Self::Next | Self::Call | Self::Branch(_))
    }
}

/// How long an instruction can take by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Latency {
    /// Padding.
    Nop,
    /// A move of a register or a constant to a register.
    Move,
    /// Integer arithmetic on registers.
    SingleCycle,
    /// Anything else, such as a memory access.
    MultiCycle,
}

pub(crate) struct MachineCode {
    pub start: u64,
    pub bytes: Vec<u8>,
}

impl MachineCode {
    pub fn read(memory: &impl Memory, addresses: Range<u64>) -> Result<Self, Fault> {
        let size = addresses.end.checked_sub(addresses.start).ok_or(Fault)?;
        if size > MAX_CODE_SIZE {
            return Err(Fault);
        }
        let mut bytes = vec![0; size as usize];
        memory.bytes(addresses.start, &mut bytes)?;
        Ok(Self { start: addresses.start, bytes })
    }

    pub fn contains(&self, address: u64) -> bool {
        address.wrapping_sub(self.start) < self.bytes.len() as u64
    }

    /// Decodes the instructions from `address` on, in memory order.
    pub fn decode_from(&self, address: u64) -> impl Iterator<Item = Instruction> {
        let offset = address.wrapping_sub(self.start) as usize;
        Instruction::decode_all(self.bytes.get(offset..).unwrap_or_default(), address)
    }
}
