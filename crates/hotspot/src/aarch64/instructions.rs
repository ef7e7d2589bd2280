//! What the emulator makes of each instruction, by the encoding tables of the Arm architecture manual.

use cupper_snapshot::{Memory, Register, WORD, code_address};

use crate::emulator::{Emulator, Event, Flow};

pub(super) const INSTRUCTION: u64 = 4;
/// The interpreter moves the stack pointer by amounts that it reads from the method. Any amount will do.
const UNKNOWN_ROOM: u64 = 1 << 16;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Instruction {
    pub(super) address: u64,
    pub(super) code: u32,
}

impl Instruction {
    pub fn at(memory: &impl Memory, address: u64) -> Option<Self> {
        Some(Self { address, code: memory.u32(address).ok()? })
    }

    pub fn is(self, mask: u32, bits: u32) -> bool {
        self.code & mask == bits
    }

    pub fn bits(self, lowest: u32, count: u32) -> u64 {
        (self.code >> lowest & ((1 << count) - 1)).into()
    }

    fn signed(self, lowest: u32, count: u32) -> i64 {
        ((self.code << (32 - lowest - count)) as i32 >> (32 - count)).into()
    }

    /// The last is the stack pointer in some places, and zero in others.
    pub fn register(self, lowest: u32) -> Register {
        Register(self.bits(lowest, 5) as u8)
    }

    pub fn target(self, lowest: u32, count: u32) -> u64 {
        self.address.wrapping_add_signed(self.signed(lowest, count) * INSTRUCTION as i64)
    }

    pub fn is_direct_call(self) -> bool {
        self.is(0xfc00_0000, 0x9400_0000)
    }

    /// With or without authentication.
    pub fn is_call(self) -> bool {
        self.is_direct_call() || self.is(0xfeff_f000, 0xd63f_0000)
    }

    pub fn is_jump(self) -> bool {
        self.is(0xfc00_0000, 0x1400_0000)
    }

    /// With or without authentication.
    pub fn is_return(self) -> bool {
        self.is(0xffff_f000, 0xd65f_0000)
    }

    pub fn is_computed_jump(self) -> bool {
        self.is(0xfeff_f000, 0xd61f_0000)
    }

    /// Of a conditional branch: b.cond, cbz or tbz.
    pub fn branch_target(self) -> Option<u64> {
        if self.is(0xff00_0000, 0x5400_0000) || self.is(0x7e00_0000, 0x3400_0000) {
            Some(self.target(5, 19))
        } else {
            self.is(0x7e00_0000, 0x3600_0000).then(|| self.target(5, 14))
        }
    }

    /// `b.al` or `b.nv`.
    pub fn is_always_taken(self) -> bool {
        self.is(0xff00_000e, 0x5400_000e)
    }

    /// All that raises an exception, but for a system call.
    pub fn is_trap(self) -> bool {
        self.is(0xff00_0000, 0xd400_0000) && self.code != 0xd400_0001
    }

    /// The result of an instruction that computes, if it is one that addresses are made with.
    pub fn computed(self, value: impl Fn(Register) -> Option<u64>) -> Option<u64> {
        let or_zero = |lowest| {
            if self.register(lowest) == Register::SP {
                Some(0)
            } else {
                value(self.register(lowest))
            }
        };
        let add = |left: u64, right: u64| {
            if self.bits(30, 1) == 0 { left.wrapping_add(right) } else { left.wrapping_sub(right) }
        };
        let (half, place) = (self.bits(5, 16), 16 * self.bits(21, 2));
        let distance = self.signed(5, 19) << 2 | self.bits(29, 2) as i64;
        Some(match () {
            // adr, adrp
            _ if self.is(0x9f00_0000, 0x1000_0000) => self.address.wrapping_add_signed(distance),
            _ if self.is(0x9f00_0000, 0x9000_0000) => {
                (self.address & !0xfff).wrapping_add_signed(distance << 12)
            }
            // movz, movk
            _ if self.is(0x7f80_0000, 0x5280_0000) => half << place,
            _ if self.is(0xff80_0000, 0xf280_0000) => {
                value(self.register(0))? & !(0xffff << place) | half << place
            }
            // add, sub: of a number, of an extended register, of a shifted one
            _ if self.is(0x9f80_0000, 0x9100_0000) => {
                add(value(self.register(5))?, self.bits(10, 12) << (12 * self.bits(22, 1)))
            }
            _ if self.is(0x9fe0_4000, 0x8b20_4000) => {
                add(value(self.register(5))?, or_zero(16)? << self.bits(10, 3))
            }
            _ if self.is(0x9fe0_0000, 0x8b00_0000) => {
                add(or_zero(5)?, or_zero(16)? << self.bits(10, 6))
            }
            // mov, which is orr
            _ if self.is(0xffe0_fc00, 0xaa00_0000) => or_zero(5)? | or_zero(16)?,
            _ if self.is(0xffc0_0000, 0xb240_0000) => or_zero(5)? | self.mask(),
            _ if self.is(0xffc0_0000, 0x9240_0000) => or_zero(5)? & self.mask(),
            _ => return None,
        })
    }

    fn mask(self) -> u64 {
        (u64::MAX >> (63 - self.bits(10, 6))).rotate_right(self.bits(16, 6) as u32)
    }

    /// Whether the last register is the stack pointer as the destination.
    fn may_set_sp(self) -> bool {
        let is_sum = self.is(0x3f80_0000, 0x1100_0000) || self.is(0x3fe0_0000, 0x0b20_0000);
        is_sum || self.is(0x1f80_0000, 0x1200_0000) && self.bits(29, 2) != 3
    }
}

impl Emulator<'_> {
    pub(crate) fn run_to_event(&mut self, memory: &impl Memory) -> Option<Event> {
        // The register that was last loaded from a table.
        let mut indexed = None;
        loop {
            self.spend()?;
            let instruction = Instruction::at(memory, self.registers.pc)?;
            let flow = match instruction.bits(25, 4) {
                0b0000 => return None,
                0b1010 | 0b1011 => self.control(instruction, indexed)?,
                0b1000 | 0b1001 | 0b0101 | 0b1101 => self.compute(instruction),
                0b0100 | 0b0110 | 0b1100 | 0b1110 => self.transfer(instruction, memory),
                _ => Flow::Next,
            };
            indexed = instruction.is(0xffe0_0c00, 0xf860_0800).then(|| instruction.register(0));
            match flow {
                Flow::Next => self.registers.pc = instruction.address.wrapping_add(INSTRUCTION),
                Flow::Goto => {}
                Flow::Report(event @ (Event::Called | Event::Entered | Event::Left)) => {
                    self.registers.pc = instruction.address.wrapping_add(INSTRUCTION);
                    return Some(event);
                }
                Flow::Report(event) => return Some(event),
            }
        }
    }

    fn control(&mut self, instruction: Instruction, indexed: Option<Register>) -> Option<Flow> {
        if let Some(target) = instruction.branch_target() {
            return self.branch(target, !instruction.is_always_taken());
        }
        let operand = instruction.register(5);
        Some(Flow::Report(match () {
            _ if instruction.is_call() => {
                self.registers.forget_caller_saved();
                Event::Called
            }
            _ if instruction.is_jump() => return self.branch(instruction.target(0, 26), false),
            _ if instruction.is_return() => {
                let link = if operand == Register::SP { Register::RETURN_ADDRESS } else { operand };
                self.registers.pc = code_address(self.registers.get(link)?);
                self.registers.set(Register::RETURN_ADDRESS, None);
                Event::Returned
            }
            _ if instruction.is_computed_jump() && indexed == Some(operand) => Event::Dispatches,
            _ if instruction.is_computed_jump() => Event::Jumps(self.registers.get(operand)),
            _ if instruction.is_trap() => return None,
            _ => return Some(Flow::Next),
        }))
    }

    fn compute(&mut self, instruction: Instruction) -> Flow {
        let (target, source) = (instruction.register(0), instruction.register(5));
        let is_comparison = instruction.is(0x1fe0_0000, 0x1a40_0000);
        // Signing changes no bit that counts.
        let is_signing = instruction.is(0xffff_0000, 0xdac1_0000);
        if is_comparison || is_signing || target == Register::SP && !instruction.may_set_sp() {
            return Flow::Next;
        }
        let value = instruction.computed(|register| self.registers.get(register));
        let anywhere =
            (target == Register::SP).then(|| self.registers.sp().wrapping_sub(UNKNOWN_ROOM));
        self.registers.set(target, value.or(anywhere));
        match (target, source) {
            (Register::FP, Register::SP) if instruction.is(0xff80_0000, 0x9100_0000) => {
                Flow::Report(Event::Entered)
            }
            (Register::SP, Register::FP) if instruction.is(0xffff_fc00, 0x9100_0000) => {
                Flow::Report(Event::Left)
            }
            _ => Flow::Next,
        }
    }

    /// Of memory, only whole words around the stack pointer are kept.
    fn transfer(&mut self, instruction: Instruction, memory: &impl Memory) -> Flow {
        let (base, first) = (instruction.register(5), instruction.register(0));
        let (is_general, is_load) = (instruction.bits(26, 1) == 0, instruction.bits(22, 1) == 1);
        let size = instruction.bits(30, 2);
        // Each form has a distance, and its mode says whether that moves the base after or before.
        let (second, distance, mode, is_word) = match () {
            _ if instruction.is(0x3a00_0000, 0x2800_0000) => {
                let scale = 2 + if is_general { size / 2 } else { size };
                (
                    Some(instruction.register(10)),
                    instruction.signed(15, 7) << scale,
                    instruction.bits(23, 2),
                    size == 2,
                )
            }
            _ if instruction.is(0x3b00_0000, 0x3900_0000) => {
                (None, (instruction.bits(10, 12) << size) as i64, 0, size == 3)
            }
            _ if instruction.is(0x3b20_0000, 0x3800_0000) => {
                (None, instruction.signed(12, 9), instruction.bits(10, 2), size == 3)
            }
            // Several vectors, as stubs push and pop them.
            _ if instruction.is(0xbfa0_0000, 0x0c80_0000) => {
                let count = [4, 0, 4, 0, 3, 0, 3, 1, 2, 0, 2]
                    .get(instruction.bits(12, 4) as usize)
                    .unwrap_or(&0);
                let step = instruction.register(16);
                let step = if step == Register::SP {
                    Some(count << (3 + instruction.bits(30, 1)))
                } else {
                    self.registers.get(step)
                };
                self.registers.set(
                    base,
                    self.registers.get(base).zip(step).map(|(base, step)| base.wrapping_add(step)),
                );
                return Flow::Next;
            }
            _ => {
                // A trampoline's target lies in the code.
                let literal = instruction
                    .is(0xff00_0000, 0x5800_0000)
                    .then(|| memory.word(instruction.target(5, 19)).ok());
                if is_general
                    && first != Register::SP
                    && (literal.is_some() || instruction.bits(22, 2) != 0)
                {
                    self.registers.set(first, literal.flatten());
                }
                return Flow::Next;
            }
        };
        let is_load = is_load || second.is_none() && instruction.bits(23, 1) == 1;
        let moved = self.registers.get(base).map(|base| base.wrapping_add_signed(distance));
        let start = if mode == 1 { self.registers.get(base) } else { moved };
        let registers =
            [Some(first), second].into_iter().flatten().zip([0, WORD]).filter(|_| is_general);
        for (register, offset) in registers {
            let address = start.filter(|_| is_word).map(|start| start.wrapping_add(offset));
            match (is_load, address) {
                (true, _) if register == Register::SP => {}
                (true, _) => self
                    .registers
                    .set(register, address.and_then(|address| self.stack.word(address))),
                (false, Some(address)) if matches!(base, Register::SP | Register::FP) => {
                    self.stack.write(
                        address,
                        if register == Register::SP {
                            Some(0)
                        } else {
                            self.registers.get(register)
                        },
                    )
                }
                _ => {}
            }
        }
        if mode % 2 == 1 {
            self.registers.set(base, moved);
        }
        Flow::Next
    }
}

#[cfg(test)]
mod tests {
    use cupper_snapshot::{Registers, Stack};
    use proptest::prelude::*;

    use super::*;
    use crate::emulator::PatchedStack;
    use crate::stream::tests::{Bytes, seeded};

    const RETURN_ADDRESS: u64 = 0x7777;
    const SIGNATURE: u64 = 0x5a << 48;
    const CALLER_FP: u64 = 0x5555;
    const CALLER_SP: u64 = 0x1040;

    /// A compiled method, with the stack pointer's distance below the caller's before each instruction,
    /// and whether the caller's registers are only on the stack.
    const METHOD: &[(u32, u64, bool)] = &[
        (0xd503_233f, 0, false),  // paciasp
        (0xd100_83ff, 0, false),  // sub sp, sp, 32
        (0xa901_7bfd, 32, false), // stp x29, x30, [sp, 16]
        (0xadbf_07e0, 32, true),  // loop: stp q0, q1, [sp, -32]!
        (0xacc1_07e0, 64, true),  // ldp q0, q1, [sp], 32
        (0xb400_0040, 32, true),  // cbz x0, done
        (0x17ff_fffd, 32, true),  // b loop
        (0xa941_7bfd, 32, true),  // done: ldp x29, x30, [sp, 16]
        (0x9100_83ff, 32, false), // add sp, sp, 32
        (0xeb28_63ff, 0, false),  // cmp sp, x8
        (0xd65f_03c0, 0, false),  // ret
    ];

    fn run(code: &[u32], registers: Registers, saved: [u64; 2]) -> (Option<Event>, Registers) {
        let bytes = [[0xdead; 2], [0xdead; 2], [0xdead; 2], saved]
            .as_flattened()
            .iter()
            .flat_map(|word| word.to_ne_bytes())
            .collect::<Vec<_>>();
        let mut emulator =
            Emulator::new(registers, PatchedStack::new(Stack::new(CALLER_SP - 64, &bytes)));
        let memory =
            Bytes(code.iter().chain(&[0; 2]).flat_map(|word| word.to_le_bytes()).collect());
        (std::iter::from_fn(|| emulator.run(&memory)).last(), emulator.registers)
    }

    #[test]
    fn every_instruction_of_a_method_leads_to_its_caller() {
        let (code, callers): (Vec<_>, _) = (
            METHOD.iter().map(|(code, ..)| *code).collect(),
            [CALLER_FP, RETURN_ADDRESS | SIGNATURE],
        );
        for (&(_, depth, is_saved), pc) in METHOD.iter().zip((0..).step_by(INSTRUCTION as usize)) {
            let ([fp, link], saved) =
                if is_saved { ([0xbad; 2], callers) } else { (callers, [0xbad; 2]) };
            let mut registers = Registers::of_frame(pc, CALLER_SP - depth, Some(fp));
            registers.set(Register::RETURN_ADDRESS, Some(link));
            let (event, caller) = run(&code, registers, saved);
            assert_eq!(
                (event, caller.pc, caller.sp(), caller.fp()),
                (Some(Event::Returned), RETURN_ADDRESS, CALLER_SP, CALLER_FP),
                "from {pc}"
            );
        }
    }

    proptest! {
        #![proptest_config(seeded())]
        #[test]
        fn garbage_comes_to_an_end(code: Vec<u32>, values: [u64; 32]) {
            let (event, registers) = run(&code, Registers::all(0, values), [0; 2]);
            prop_assert!(event != Some(Event::Returned) || registers.pc >> 48 == 0);
        }
    }
}
