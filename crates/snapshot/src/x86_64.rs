//! The System V ABI for x86-64, and ZGC's colours there.

use crate::Register;

pub(crate) const REGISTERS: usize = 16;

#[allow(missing_docs)]
impl Register {
    pub const FP: Self = Self(6);
    pub const SP: Self = Self(7);
    /// Where a call leaves its return address, if not on the stack.
    pub const LINK: Option<Self> = None;
    /// The column of the return address in unwind tables.
    pub const RETURN_ADDRESS: Self = Self(16);

    /// The registers that a function must restore before it returns.
    pub const CALLEE_SAVED: [Self; 6] = [Self(3), Self::FP, Self(12), Self(13), Self(14), Self(15)];
}

/// A return address as it was saved, without any signature.
#[inline]
pub fn code_address(saved: u64) -> u64 {
    saved
}

/// The bits of a reference that are inverted in memory.
pub(crate) const INVERTED_COLOURS: u64 = 0;

/// How far up a reference has its address, given the number of its remapped bit.
pub(crate) fn colour_shift(remapped_bit: u32) -> u32 {
    remapped_bit + 1
}
