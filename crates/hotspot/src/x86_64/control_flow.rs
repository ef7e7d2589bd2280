//! Decodes instructions for [`attribution`](crate::attribution), and finds the jumps to an address.

use cupper_snapshot::Registers;
use iced_x86::{Decoder, DecoderOptions, Mnemonic, OpKind, Register};

use super::instructions::{compute_address, numbered, whole};
use crate::machine_code::{Control, Latency, MachineCode};

/// Bits of `RFLAGS`.
const CARRY: u32 = 1;
const PARITY: u32 = 1 << 2;
const ZERO: u32 = 1 << 6;
const SIGN: u32 = 1 << 7;
const OVERFLOW: u32 = 1 << 11;
const RESUME: u32 = 1 << 16;

/// The number of bytes that the search for jumps tests at once, with vector instructions.
const SCAN_WIDTH: usize = 32;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Instruction(iced_x86::Instruction);

impl Instruction {
    pub fn decode_all(bytes: &[u8], address: u64) -> impl Iterator<Item = Self> {
        Decoder::with_ip(64, bytes, address, DecoderOptions::NONE).into_iter().map(Self)
    }

    pub fn address(&self) -> u64 {
        self.0.ip()
    }

    pub fn end(&self) -> u64 {
        self.0.next_ip()
    }

    pub fn control(&self) -> Control {
        use Mnemonic::*;
        match (self.0.mnemonic(), self.0.op0_kind()) {
            (Call, _) => Control::Call,
            (Jmp, OpKind::NearBranch64) => Control::Jump(self.0.near_branch64()),
            (Jmp, _) => Control::IndirectJump,
            (_, OpKind::NearBranch64) => Control::Branch(self.0.near_branch64()),
            (Ret | Hlt | Int3 | Ud2 | INVALID, _) => Control::Exit,
            _ => Control::Next,
        }
    }

    pub fn latency(&self) -> Latency {
        use Mnemonic::*;
        match self.0.mnemonic() {
            Nop => Latency::Nop,
            Lea => Latency::SingleCycle,
            _ if self.has_memory_operand() => Latency::MultiCycle,
            Mov => Latency::Move,
            Movzx | Movsx | Movsxd | Add | Sub | Inc | Dec | Neg | And | Andn | Or | Xor | Not
            | Shl | Shr | Sar | Rol | Ror | Shlx | Shrx | Sarx | Rorx | Cmp | Test => {
                Latency::SingleCycle
            }
            _ => Latency::MultiCycle,
        }
    }

    /// Returns whether an interrupt that waits for this instruction lets the next single-cycle one
    /// retire too. AMD's CPUs do so after a multiplication. On others, assuming it misplaces one cycle.
    pub fn has_long_skid(&self) -> bool {
        matches!(self.0.mnemonic(), Mnemonic::Imul | Mnemonic::Mul)
    }

    /// `test [page], eax`
    pub fn is_safepoint_poll(&self) -> bool {
        self.0.mnemonic() == Mnemonic::Test
            && self.has_memory_operand()
            && self.0.op1_register() == Register::EAX
    }

    /// Returns whether this instruction reads an operand from the heap, and not from its frame, its thread or its constants.
    pub fn may_have_fused_load(&self) -> bool {
        use Mnemonic::*;
        let is_read = match self.0.mnemonic() {
            Lea | Nop => false,
            Cmp | Test => !self.is_safepoint_poll(),
            _ => self.0.op0_kind() != OpKind::Memory,
        };
        let is_in_heap = match self.0.memory_base() {
            Register::RSP | Register::R15 | Register::RIP => false,
            Register::None => self.0.memory_index() != Register::None,
            _ => true,
        };
        self.has_memory_operand() && is_read && is_in_heap
    }

    fn has_memory_operand(&self) -> bool {
        self.0.op_kinds().any(|kind| kind == OpKind::Memory)
    }

    /// Marks as unknown what this instruction overwrites. Its latency must be at most one cycle.
    pub fn forget_outputs(&self, registers: &mut Registers) {
        use Mnemonic::*;
        if !matches!(self.0.mnemonic(), Mov | Movzx | Movsx | Movsxd | Lea) {
            registers.forget_flags();
        }
        if let Some((register, _)) = find_register(self.0.op0_register()) {
            registers.set(register, None);
        }
    }

    /// Returns whether this conditional branch is taken with `registers`, if that is known.
    pub fn is_taken(&self, registers: &Registers) -> Option<bool> {
        use Mnemonic::*;
        let flags = registers.flags()?;
        let is_set = |mask| flags & mask != 0;
        let is_less = is_set(SIGN) != is_set(OVERFLOW);
        let mnemonic = self.0.mnemonic();
        let condition = match mnemonic {
            Jo | Jno => is_set(OVERFLOW),
            Jb | Jae => is_set(CARRY),
            Je | Jne => is_set(ZERO),
            Jbe | Ja => is_set(CARRY | ZERO),
            Js | Jns => is_set(SIGN),
            Jp | Jnp => is_set(PARITY),
            Jl | Jge => is_less,
            Jle | Jg => is_less || is_set(ZERO),
            _ => return None,
        };
        Some(condition != matches!(mnemonic, Jno | Jae | Jne | Ja | Jns | Jnp | Jge | Jg))
    }

    /// If this is a comparison of known values, returns whether it gives the flags in `registers`.
    pub fn matches_flags(&self, registers: &Registers) -> Option<bool> {
        let (register, bit_count) = find_register(self.0.op0_register())?;
        let right = match self.0.op1_kind() {
            OpKind::Register => registers.get(find_register(self.0.op1_register())?.0)?,
            _ => self.0.try_immediate(1).ok()?,
        };
        // With the operands in the upper bits, 64-bit arithmetic gives the flags of either size.
        let shift = 64 - bit_count;
        let left = registers.get(register)? << shift;
        let right = right << shift;
        let (result, has_carry, has_overflow) = match self.0.mnemonic() {
            Mnemonic::Cmp => {
                let (difference, has_overflow) = (left as i64).overflowing_sub(right as i64);
                (difference as u64, left < right, has_overflow)
            }
            Mnemonic::Test => (left & right, false, false),
            _ => return None,
        };
        let expected = [
            (CARRY, has_carry),
            (PARITY, ((result >> shift) as u8).count_ones().is_multiple_of(2)),
            (ZERO, result == 0),
            (SIGN, (result as i64) < 0),
            (OVERFLOW, has_overflow),
        ];
        let flags = registers.flags()?;
        Some(expected.iter().all(|&(mask, is_set)| (flags & mask != 0) == is_set))
    }

    /// Returns the target of this indirect jump, if it is in a register.
    pub fn get_register_target(&self, registers: &Registers) -> Option<u64> {
        registers.get(whole(self.0.op0_register())?)
    }

    /// Returns the address that this indirect jump loads its target from, if any.
    pub fn get_table_entry(&self, registers: &Registers) -> Option<u64> {
        compute_address(&self.0, registers).filter(|_| self.has_memory_operand())
    }
}

/// Returns a general register of 32 or 64 bits, with that size.
fn find_register(register: Register) -> Option<(cupper_snapshot::Register, u32)> {
    let full = whole(register).map(|register| (register, 64));
    full.or_else(|| numbered(register, Register::EAX).map(|register| (register, 32)))
}

/// Returns whether `flags` show that the instruction at the pc has begun and will be restarted. The
/// CPU sets the resume flag for a fault, and for an interrupt within a string instruction.
pub(crate) fn is_restarting(flags: u32) -> bool {
    flags & RESUME != 0
}

/// Returns an address within each direct jump to `target` and each indirect jump, and some other
/// addresses. Matching bytes is many times cheaper than decoding the whole method.
pub(crate) fn find_jump_candidates(code: &MachineCode, target: u64) -> Vec<u64> {
    let bytes = &code.bytes[..];
    let target_offset = target.wrapping_sub(code.start) as i64;
    let is_jump = |offset: usize| {
        let distance = target_offset.wrapping_sub(offset as i64);
        match bytes[offset..] {
            [0xff, 0x24 | 0x64 | 0xe0..=0xe7, ..] => true,
            [0x70..=0x7f | 0xeb, short, ..] => i64::from(short as i8) + 2 == distance,
            [0x80..=0x8f | 0xe9, a, b, c, d, ..] => {
                i64::from(i32::from_le_bytes([a, b, c, d])) + 5 == distance
            }
            _ => false,
        }
    };
    // Tests the opcode and the byte after it, without branches.
    let may_be_jump = |opcode: u8, operand: u8, distance: u8| {
        let is_indirect = (opcode == 0xff) & ((operand & 0xbf == 0x24) | (operand & 0xf8 == 0xe0));
        let length = distance.wrapping_sub(operand);
        is_indirect | (length == 2) | (length == 5)
    };
    let mut candidates = Vec::new();
    for start in (0..bytes.len()).step_by(SCAN_WIDTH) {
        let distance = (target_offset as u8).wrapping_sub(start as u8);
        let may_have_jump =
            bytes[start..].first_chunk::<{ SCAN_WIDTH + 1 }>().is_none_or(|chunk| {
                (0..SCAN_WIDTH).fold(false, |found, i| {
                    found | may_be_jump(chunk[i], chunk[i + 1], distance.wrapping_sub(i as u8))
                })
            });
        if may_have_jump {
            let offsets = (start..bytes.len()).take(SCAN_WIDTH).filter(|&offset| is_jump(offset));
            candidates.extend(offsets.map(|offset| code.start.wrapping_add(offset as u64)));
        }
    }
    candidates
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::stream::tests::seeded;

    fn decode(bytes: &[u8]) -> Instruction {
        Instruction::decode_all(bytes, 0).next().unwrap()
    }

    /// Returns registers with `rax` and `rdx` as given.
    fn create_registers(rax: u64, rdx: u64, flags: u32) -> Registers {
        let mut values = [0; Registers::COUNT];
        values[..2].copy_from_slice(&[rax, rdx]);
        Registers::all(0, values).with_flags(flags.into())
    }

    #[test]
    fn comparisons_match_only_their_own_flags() {
        let cmp_rax_rdx = decode(&[0x48, 0x39, 0xd0]);
        let cmp_eax_minus_one = decode(&[0x83, 0xf8, 0xff]);
        let test_eax_edx = decode(&[0x85, 0xd0]);
        for (comparison, rax, rdx, flags) in [
            (cmp_rax_rdx, 5, 5, ZERO | PARITY),
            (cmp_rax_rdx, 1, 3, CARRY | SIGN),
            (cmp_rax_rdx, 1 << 63, 1, OVERFLOW | PARITY),
            (cmp_eax_minus_one, 0x7_ffff_ffff, 0, ZERO | PARITY),
            (cmp_eax_minus_one, 0, 0, CARRY),
            (test_eax_edx, 0x8000_0001, u64::MAX, SIGN),
        ] {
            let matches = |flags| comparison.matches_flags(&create_registers(rax, rdx, flags));
            assert_eq!(matches(flags), Some(true), "{rax:x}, {rdx:x}");
            for mask in [CARRY, PARITY, ZERO, SIGN, OVERFLOW] {
                assert_eq!(matches(flags ^ mask), Some(false), "{rax:x}, {rdx:x}, {mask:x}");
            }
        }
        let cmp_memory = decode(&[0x48, 0x3b, 0x02]);
        assert_eq!(cmp_memory.matches_flags(&create_registers(0, 0, ZERO)), None);
    }

    #[test]
    fn conditions_follow_the_flags() {
        // Bit N is set if the branch with condition code N is taken.
        for (flags, expected) in [
            (0, 0b1010_1010_1010_1010),
            (ZERO | PARITY, 0b0110_0110_0101_1010),
            (CARRY | SIGN, 0b0101_1001_0110_0110),
            (OVERFLOW, 0b0101_1010_1010_1001),
        ] {
            for code in 0..16 {
                let is_taken = decode(&[0x70 + code, 0]).is_taken(&create_registers(0, 0, flags));
                assert_eq!(is_taken, Some(expected >> code & 1 == 1), "{flags:x}, {code}");
            }
        }
    }

    proptest! {
        #![proptest_config(seeded())]
        #[test]
        fn the_byte_search_misses_no_jump(
            jumps in prop::collection::vec((0..6usize, any::<i8>(), 0..40usize), 1..30),
        ) {
            let mut bytes = Vec::new();
            for (form, distance, padding) in jumps {
                let near = (i32::from(distance) * 3).to_le_bytes();
                bytes.extend(match form {
                    0 => vec![0xeb, distance as u8],
                    1 => vec![0x7c, distance as u8],
                    2 => [&[0xe9][..], &near].concat(),
                    3 => [&[0x0f, 0x85][..], &near].concat(),
                    4 => vec![0x41, 0xff, 0x24, 0x3a],
                    _ => vec![0x41, 0xff, 0xe0],
                });
                bytes.extend(vec![0x90; padding]);
            }
            let code = MachineCode { start: 0x1003, bytes };
            for jump in code.decode_from(code.start) {
                let target = match jump.control() {
                    Control::Branch(target) | Control::Jump(target) => target,
                    Control::IndirectJump => code.start,
                    _ => continue,
                };
                let candidates = find_jump_candidates(&code, target);
                prop_assert!(candidates.iter().any(|found| (jump.address()..jump.end()).contains(found)));
            }
        }
    }
}
