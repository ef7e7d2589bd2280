//! What the emulator makes of each instruction.

use cupper_snapshot::{Memory, Register, Registers, WORD};
use iced_x86::{Decoder, DecoderError, DecoderOptions, Instruction, Mnemonic, OpKind};

use crate::emulator::{Emulator, Event, Flow};

const WINDOW: usize = 96;

impl Emulator<'_> {
    pub(crate) fn run_to_event(&mut self, memory: &impl Memory) -> Option<Event> {
        let mut instruction = Instruction::default();
        let mut window = [0; WINDOW];
        loop {
            memory.bytes(self.registers.pc, &mut window).ok()?;
            let mut decoder =
                Decoder::with_ip(64, &window, self.registers.pc, DecoderOptions::NONE);
            loop {
                self.spend()?;
                decoder.decode_out(&mut instruction);
                match decoder.last_error() {
                    DecoderError::None => {}
                    DecoderError::NoMoreBytes => break,
                    _ => return None,
                }
                match self.execute(&instruction)? {
                    Flow::Next => self.registers.pc = instruction.next_ip(),
                    Flow::Goto => break,
                    Flow::Report(event) => return Some(event),
                }
            }
        }
    }

    fn execute(&mut self, instruction: &Instruction) -> Option<Flow> {
        let source = |emulator: &Self| emulator.read(instruction, 1);
        let event = |emulator: &mut Self, event| {
            emulator.registers.pc = instruction.next_ip();
            Some(Flow::Report(event))
        };
        match instruction.mnemonic() {
            Mnemonic::Push => self.push(self.read(instruction, 0))?,
            Mnemonic::Pushfq => self.push(None)?,
            Mnemonic::Pop => {
                let value = self.pop()?;
                self.write(instruction, value);
            }
            Mnemonic::Popfq => _ = self.pop()?,
            Mnemonic::Mov => {
                self.write(instruction, source(self));
                if (instruction.op0_register(), instruction.op1_register())
                    == (iced_x86::Register::RBP, iced_x86::Register::RSP)
                {
                    return event(self, Event::Entered);
                }
            }
            Mnemonic::Lea => self.write(instruction, self.address(instruction)),
            Mnemonic::Add => self.combine(instruction, u64::wrapping_add),
            Mnemonic::Sub => self.combine(instruction, u64::wrapping_sub),
            Mnemonic::And => self.combine(instruction, |left, right| left & right),
            Mnemonic::Leave => {
                self.registers.set(Register::SP, self.registers.get(Register::FP));
                let fp = self.pop()?;
                self.registers.set(Register::FP, fp);
                return event(self, Event::Left);
            }
            Mnemonic::Call => {
                self.registers.forget_caller_saved();
                return event(self, Event::Called);
            }
            Mnemonic::Ret => {
                self.registers.pc = self.pop()??;
                return Some(Flow::Report(Event::Returned));
            }
            _ if instruction.op0_kind() == OpKind::NearBranch64 => {
                return self
                    .branch(instruction.near_branch64(), instruction.mnemonic() != Mnemonic::Jmp);
            }
            Mnemonic::Jmp if instruction.memory_index() != iced_x86::Register::None => {
                return Some(Flow::Report(Event::Dispatches));
            }
            Mnemonic::Jmp => return Some(Flow::Report(Event::Jumps(self.read(instruction, 0)))),
            Mnemonic::Hlt | Mnemonic::Int3 | Mnemonic::Ud2 => return None,
            Mnemonic::Cmp | Mnemonic::Test | Mnemonic::Bt | Mnemonic::Nop => {}
            _ => self.write(instruction, None),
        }
        Some(Flow::Next)
    }

    fn push(&mut self, value: Option<u64>) -> Option<()> {
        let sp = self.registers.get(Register::SP)?.wrapping_sub(WORD);
        self.registers.set(Register::SP, Some(sp));
        self.stack.write(sp, value);
        Some(())
    }

    /// The outer `None` means that the stack pointer is lost; the inner, that the value is unknown.
    fn pop(&mut self) -> Option<Option<u64>> {
        let sp = self.registers.get(Register::SP)?;
        self.registers.set(Register::SP, Some(sp.wrapping_add(WORD)));
        Some(self.stack.word(sp))
    }

    fn combine(&mut self, instruction: &Instruction, operation: impl Fn(u64, u64) -> u64) {
        let operands = self.read(instruction, 0).zip(self.read(instruction, 1));
        self.write(instruction, operands.map(|(left, right)| operation(left, right)));
    }

    fn read(&self, instruction: &Instruction, operand: u32) -> Option<u64> {
        match instruction.op_kind(operand) {
            OpKind::Register => self.registers.get(whole(instruction.op_register(operand))?),
            OpKind::Memory if is_word(instruction) => self.stack.word(self.address(instruction)?),
            _ => instruction.try_immediate(operand).ok(),
        }
    }

    /// Sets the first operand. Of memory, only whole words around the stack pointer are kept.
    fn write(&mut self, instruction: &Instruction, value: Option<u64>) {
        let target = instruction.op0_register();
        if let Some(register) = whole(target) {
            self.registers.set(register, value);
        } else if let Some(register) = numbered(target, iced_x86::Register::EAX) {
            self.registers.set(register, None);
        } else if instruction.op0_kind() == OpKind::Memory
            && is_word(instruction)
            && matches!(
                instruction.memory_base(),
                iced_x86::Register::RSP | iced_x86::Register::RBP
            )
            && let Some(address) = self.address(instruction)
        {
            self.stack.write(address, value);
        }
    }

    fn address(&self, instruction: &Instruction) -> Option<u64> {
        compute_address(instruction, &self.registers)
    }
}

/// Returns the address of the memory operand of `instruction`.
pub(super) fn compute_address(instruction: &Instruction, registers: &Registers) -> Option<u64> {
    let value = |register| match register {
        iced_x86::Register::None | iced_x86::Register::RIP => Some(0),
        _ => registers.get(whole(register)?),
    };
    let index =
        value(instruction.memory_index())?.wrapping_mul(instruction.memory_index_scale().into());
    Some(
        value(instruction.memory_base())?
            .wrapping_add(index)
            .wrapping_add(instruction.memory_displacement64()),
    )
}

/// Whether the memory operand of a move, addition, push or pop is a whole word.
fn is_word(instruction: &Instruction) -> bool {
    use iced_x86::Code::*;
    matches!(
        instruction.code(),
        Mov_r64_rm64 | Mov_rm64_r64 | Mov_rm64_imm32 | Add_r64_rm64 | Push_rm64 | Pop_rm64
    )
}

pub(super) fn whole(register: iced_x86::Register) -> Option<Register> {
    numbered(register, iced_x86::Register::RAX)
}

/// The general register, if `register` is one of the sixteen that start at `first`.
pub(super) fn numbered(
    register: iced_x86::Register,
    first: iced_x86::Register,
) -> Option<Register> {
    const DWARF_NUMBERS: [u8; 16] = [0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15];
    DWARF_NUMBERS.get((register as usize).wrapping_sub(first as usize)).copied().map(Register)
}

#[cfg(test)]
mod tests {
    use cupper_snapshot::Stack;
    use proptest::prelude::*;

    use super::*;
    use crate::emulator::PatchedStack;
    use crate::stream::tests::{Bytes, seeded};

    const RETURN_ADDRESS: u64 = 0x7777;
    const CALLER_FP: u64 = 0x5555;
    const CALLER_SP: u64 = 0x1040;

    /// A compiled method, with the stack pointer's distance below the caller's before each instruction.
    const METHOD: &[(&[u8], u64)] = &[
        (&[0x89, 0x84, 0x24, 0x00, 0xc0, 0xfe, 0xff], 8), // mov [rsp-0x14000], eax
        (&[0x55], 8),                                     // push rbp
        (&[0x48, 0x83, 0xec, 0x10], 16),                  // sub rsp, 16
        (&[0x50], 32),                                    // loop: push rax
        (&[0x58], 40),                                    // pop rax
        (&[0x74, 0x02], 32),                              // je done
        (&[0xeb, 0xfa], 32),                              // jmp loop
        (&[0x48, 0x83, 0xc4, 0x10], 32),                  // done: add rsp, 16
        (&[0x5d], 16),                                    // pop rbp
        (&[0xc3], 8),                                     // ret
    ];

    fn run(code: Vec<u8>, registers: Registers) -> (Option<Event>, Registers) {
        let mut words = [0xdead_u64; 8];
        words[6..].copy_from_slice(&[CALLER_FP, RETURN_ADDRESS]);
        let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_ne_bytes()).collect();
        let stack = PatchedStack::new(Stack::new(CALLER_SP - 64, &bytes));
        let mut emulator = Emulator::new(registers, stack);
        let memory = Bytes([code, vec![0xf4; WINDOW]].concat());
        (std::iter::from_fn(|| emulator.run(&memory)).last(), emulator.registers)
    }

    #[test]
    fn every_instruction_of_a_method_leads_to_its_caller() {
        let code: Vec<u8> = METHOD.iter().flat_map(|(bytes, _)| bytes.iter().copied()).collect();
        let mut pc = 0;
        for (bytes, depth) in METHOD {
            let fp = if *depth == 8 { CALLER_FP } else { 0xbad };
            let (event, caller) =
                run(code.clone(), Registers::of_frame(pc, CALLER_SP - depth, Some(fp)));
            assert_eq!(event, Some(Event::Returned), "from {pc}");
            assert_eq!(
                (caller.pc, caller.sp(), caller.fp()),
                (RETURN_ADDRESS, CALLER_SP, CALLER_FP),
                "from {pc}"
            );
            pc += bytes.len() as u64;
        }
    }

    #[test]
    fn an_endless_loop_has_no_event() {
        assert_eq!(run(vec![0xeb, 0xfe], Registers::of_frame(0, CALLER_SP, None)).0, None);
    }

    proptest! {
        #![proptest_config(seeded())]
        #[test]
        fn garbage_is_never_read_as_an_unknown_register_returning(code: Vec<u8>, values: [u64; 16]) {
            let (event, registers) = run(code, Registers::all(0, values));
            prop_assert!(event != Some(Event::Returned) || registers.get(Register::SP).is_some());
        }
    }
}
