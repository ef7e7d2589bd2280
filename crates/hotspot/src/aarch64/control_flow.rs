//! Decodes instructions for [`attribution`](crate::attribution), and finds the jumps to an address.

use cupper_snapshot::{Register, Registers};

use super::instructions::{INSTRUCTION, Instruction};
use crate::machine_code::{Control, Latency, MachineCode};

/// Bits of `PSTATE`.
const OVERFLOW: u32 = 1 << 28;
const CARRY: u32 = 1 << 29;
const ZERO: u32 = 1 << 30;
const NEGATIVE: u32 = 1 << 31;

const NOP: u32 = 0xd503_201f;

impl Instruction {
    pub fn decode_all(bytes: &[u8], address: u64) -> impl Iterator<Item = Self> {
        bytes.as_chunks().0.iter().zip(0..).map(move |(&word, index)| Self {
            address: address.wrapping_add(index * INSTRUCTION),
            code: u32::from_le_bytes(word),
        })
    }

    pub fn address(&self) -> u64 {
        self.address
    }

    pub fn end(&self) -> u64 {
        self.address.wrapping_add(INSTRUCTION)
    }

    pub fn control(&self) -> Control {
        match self.branch_target() {
            Some(target) if self.is_always_taken() => Control::Jump(target),
            Some(target) => Control::Branch(target),
            None if self.is_call() => Control::Call,
            None if self.is_jump() => Control::Jump(self.target(0, 26)),
            None if self.is_computed_jump() => Control::IndirectJump,
            None if self.is_return() || self.is_trap() => Control::Exit,
            None => Control::Next,
        }
    }

    pub fn latency(&self) -> Latency {
        // movn, movz, movk; and mov, which is orr.
        let is_move = self.is(0x1f80_0000, 0x1280_0000) || self.is(0x7fe0_ffe0, 0x2a00_03e0);
        // Any operation with a constant; and logic, addition and subtraction of registers.
        let is_arithmetic = self.is(0x1c00_0000, 0x1000_0000) || self.is(0x1e00_0000, 0x0a00_0000);
        match self.code {
            NOP => Latency::Nop,
            _ if is_move => Latency::Move,
            _ if is_arithmetic => Latency::SingleCycle,
            _ => Latency::MultiCycle,
        }
    }

    /// Returns whether an interrupt that waits for this instruction lets the next single-cycle one
    /// retire too. None is known to.
    pub fn has_long_skid(&self) -> bool {
        false
    }

    /// Returns whether this is `ldrsw` of something outside the frame, which also converts an `int` to a `long`.
    /// No arithmetic has a memory operand.
    pub fn may_have_fused_load(&self) -> bool {
        let is_from_frame = self.is(0x3e0, 0x3e0);
        self.is(0xfec0_0000, 0xb880_0000) && !is_from_frame
    }

    /// `ldr wzr, [page]`
    pub fn is_safepoint_poll(&self) -> bool {
        self.is(0xffff_fc1f, 0xb940_001f)
    }

    /// Marks as unknown what this instruction overwrites. Its latency must be at most one cycle.
    pub fn forget_outputs(&self, registers: &mut Registers) {
        if self.latency() != Latency::Move {
            registers.forget_flags();
        }
        registers.set(self.register(0), None);
    }

    /// Returns whether this conditional branch is taken with `registers`, if that is known.
    pub fn is_taken(&self, registers: &Registers) -> Option<bool> {
        if self.is(0x7c00_0000, 0x3400_0000) {
            // cbz, cbnz, tbz, tbnz
            let mask = match self.bits(25, 1) {
                0 => u64::MAX >> self.get_unused_bit_count(),
                _ => 1 << (self.bits(31, 1) << 5 | self.bits(19, 5)),
            };
            let is_zero = self.read_operand(0, registers)? & mask == 0;
            return Some(is_zero != (self.bits(24, 1) == 1));
        }
        let flags = registers.flags()?;
        let is_set = |mask| flags & mask != 0;
        let condition = match self.bits(1, 3) {
            0 => is_set(ZERO),
            1 => is_set(CARRY),
            2 => is_set(NEGATIVE),
            3 => is_set(OVERFLOW),
            4 => is_set(CARRY) && !is_set(ZERO),
            5 => is_set(NEGATIVE) == is_set(OVERFLOW),
            _ => is_set(NEGATIVE) == is_set(OVERFLOW) && !is_set(ZERO),
        };
        Some(condition != (self.bits(0, 1) == 1))
    }

    /// If this is a comparison of known values, returns whether it gives the flags in `registers`.
    pub fn matches_flags(&self, registers: &Registers) -> Option<bool> {
        // cmp, with a constant or with a register that is not shifted.
        let (left, right) = if self.is(0x7f80_001f, 0x7100_001f) {
            (registers.get(self.register(5))?, self.bits(10, 12) << (12 * self.bits(22, 1)))
        } else if self.is(0x7fe0_fc1f, 0x6b00_001f) {
            (self.read_operand(5, registers)?, self.read_operand(16, registers)?)
        } else {
            return None;
        };
        // With the operands in the upper bits, 64-bit arithmetic gives the flags of either size.
        let left = left << self.get_unused_bit_count();
        let right = right << self.get_unused_bit_count();
        let (difference, has_overflow) = (left as i64).overflowing_sub(right as i64);
        let expected = [
            (OVERFLOW, has_overflow),
            (CARRY, left >= right),
            (ZERO, difference == 0),
            (NEGATIVE, difference < 0),
        ];
        let flags = registers.flags()?;
        Some(expected.iter().all(|&(mask, is_set)| (flags & mask != 0) == is_set))
    }

    /// Returns the target of this indirect jump, if it is in a register.
    pub fn get_register_target(&self, registers: &Registers) -> Option<u64> {
        registers.get(self.register(5))
    }

    /// Returns the address that this indirect jump loads its target from. None does here.
    pub fn get_table_entry(&self, _: &Registers) -> Option<u64> {
        None
    }

    /// Reads the register that is encoded from `lowest_bit`, where number 31 is the zero register.
    fn read_operand(&self, lowest_bit: u32, registers: &Registers) -> Option<u64> {
        match self.register(lowest_bit) {
            Register::SP => Some(0),
            register => registers.get(register),
        }
    }

    fn get_unused_bit_count(&self) -> u64 {
        32 * (1 - self.bits(31, 1))
    }
}

/// Returns whether `flags` show that the instruction at the pc has begun and will be restarted.
/// `PSTATE` does not record that.
pub(crate) fn is_restarting(_flags: u32) -> bool {
    false
}

/// Returns the address of each direct jump to `target` and of each indirect jump.
pub(crate) fn find_jump_candidates(code: &MachineCode, target: u64) -> Vec<u64> {
    let is_in_branch_group = |instruction: &Instruction| instruction.is(0x1c00_0000, 0x1400_0000);
    let branches = code.decode_from(code.start).filter(is_in_branch_group);
    let jumps = branches.filter(|instruction| match instruction.control() {
        Control::Branch(found) | Control::Jump(found) => found == target,
        control => control == Control::IndirectJump,
    });
    jumps.map(|jump| jump.address).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decode(code: u32) -> Instruction {
        Instruction { address: 0, code }
    }

    fn create_registers(x0: u64, x1: u64, flags: u32) -> Registers {
        let mut values = [0; Registers::COUNT];
        values[..2].copy_from_slice(&[x0, x1]);
        Registers::all(0, values).with_flags(flags.into())
    }

    #[test]
    fn comparisons_match_only_their_own_flags() {
        let cmp_x0_x1 = decode(0xeb01_001f);
        let cmp_w0_seven = decode(0x7100_1c1f);
        for (comparison, x0, x1, flags) in [
            (cmp_x0_x1, 5, 5, ZERO | CARRY),
            (cmp_x0_x1, 1, 3, NEGATIVE),
            (cmp_x0_x1, 1 << 63, 1, OVERFLOW | CARRY),
            (cmp_w0_seven, 0x1_0000_0007, 0, ZERO | CARRY),
        ] {
            let matches = |flags| comparison.matches_flags(&create_registers(x0, x1, flags));
            assert_eq!(matches(flags), Some(true), "{x0:x}, {x1:x}");
            for mask in [OVERFLOW, CARRY, ZERO, NEGATIVE] {
                assert_eq!(matches(flags ^ mask), Some(false), "{x0:x}, {x1:x}, {mask:x}");
            }
        }
    }

    #[test]
    fn conditions_follow_the_flags_and_registers() {
        for (name, code, x0, flags, expected) in [
            ("b.eq", 0x5400_0040, 0, ZERO, true),
            ("b.ne", 0x5400_0041, 0, ZERO, false),
            ("b.hi", 0x5400_0048, 0, CARRY, true),
            ("b.lt", 0x5400_004b, 0, NEGATIVE | OVERFLOW, false),
            ("b.le", 0x5400_004d, 0, NEGATIVE, true),
            ("cbz w0", 0x3400_0040, 1 << 32, 0, true),
            ("cbnz x0", 0xb500_0040, 1 << 32, 0, true),
            ("tbz x0, 33", 0xb608_0040, 1 << 33, 0, false),
            ("tbnz w0, 1", 0x3708_0040, 2, 0, true),
        ] {
            let is_taken = decode(code).is_taken(&create_registers(x0, 0, flags));
            assert_eq!(is_taken, Some(expected), "{name}");
        }
    }

    #[test]
    fn jumps_to_an_address_are_found() {
        let words: [u32; 6] = [
            0x9400_0000, // bl 0
            0x54ff_ffec, // b.gt 0
            0xb5ff_ffe0, // cbnz x0, 4
            0x3707_ffa0, // tbnz w0, 0, 0
            0x17ff_fffc, // b 0
            0xd61f_0100, // br x8
        ];
        let code = MachineCode { start: 0, bytes: words.map(u32::to_le_bytes).concat() };
        assert_eq!(find_jump_candidates(&code, 0), [4, 12, 16, 20]);
    }
}
