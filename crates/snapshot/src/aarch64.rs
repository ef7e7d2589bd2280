//! The procedure call standard for AArch64, and ZGC's colours there.

use crate::Register;

pub(crate) const REGISTERS: usize = 32;

#[allow(missing_docs)]
impl Register {
    pub const FP: Self = Self(29);
    pub const SP: Self = Self(31);
    /// Where a call leaves its return address, if not on the stack.
    pub const LINK: Option<Self> = Some(Self::RETURN_ADDRESS);
    /// The column of the return address in unwind tables.
    pub const RETURN_ADDRESS: Self = Self(30);

    /// The registers that a function must restore before it returns.
    pub const CALLEE_SAVED: [Self; 11] = [
        Self(19),
        Self(20),
        Self(21),
        Self(22),
        Self(23),
        Self(24),
        Self(25),
        Self(26),
        Self(27),
        Self(28),
        Self::FP,
    ];
}

/// A return address as it was saved, without any signature. Linux maps nothing above 48 bits unless
/// it is asked to.
#[inline]
pub fn code_address(saved: u64) -> u64 {
    saved & ((1 << 48) - 1)
}

/// The bits of a reference that are inverted in memory.
pub(crate) const INVERTED_COLOURS: u64 = 0xf << 12;

/// How far up a reference has its address, given the number of its remapped bit.
pub(crate) fn colour_shift(_remapped_bit: u32) -> u32 {
    16
}
