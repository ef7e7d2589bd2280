//! What depends on the CPU, for x86-64: the shapes of frames (`cpu/x86/frame_x86.hpp`) and of instructions.

mod control_flow;
mod instructions;

use cupper_snapshot::{Memory, Register, Registers, WORD};
use iced_x86::{Decoder, DecoderOptions, Mnemonic};

pub(crate) use self::control_flow::{Instruction, find_jump_candidates, is_restarting};
use crate::Layout;
use crate::emulator::PatchedStack;

/// In the interpreter: the bytecode pointer, except around a call.
pub(crate) const BCP: Register = Register(13);
/// While an exception is passed to a handler: the return address that it was thrown at.
pub(crate) const EXCEPTION_PC: Register = Register(1);
/// On entry to an interpreted method: the `Method*`.
const METHOD: Register = Register(3);
const STACK_ALIGNMENT: u64 = 16;

/// Slots of a frame, as distances below its frame pointer.
pub(crate) const SENDER_SP_SLOT: u64 = WORD;
pub(crate) const METHOD_SLOT: u64 = 3 * WORD;
pub(crate) const CALL_WRAPPER_SLOT: u64 = 6 * WORD;
/// What an interpreted frame takes to hold its class's mirror.
pub(crate) const MIRROR_SLOTS: u64 = WORD;

/// On entry to an interpreted method: its caller's stack pointer, before any arguments were moved.
pub(crate) fn sender_sp(_: &Layout) -> Register {
    BCP
}

/// The `Method*` and the caller's stack pointer of an interpreted frame whose slots are being pushed.
pub(crate) fn entering(
    layout: &Layout,
    registers: &Registers,
    stack: &PatchedStack,
) -> Option<(u64, u64)> {
    let fp = registers.fp();
    let slot_or = |slot, register| match fp.wrapping_sub(registers.sp()) >= slot {
        true => stack.word(fp.wrapping_sub(slot)),
        false => registers.get(register),
    };
    slot_or(METHOD_SLOT, METHOD).zip(slot_or(SENDER_SP_SLOT, sender_sp(layout)))
}

/// The pc and stack pointer of the caller of code that has no frame.
pub(crate) fn frameless_caller(registers: &Registers, stack: &PatchedStack) -> Option<(u64, u64)> {
    Some((stack.word(registers.sp())?, registers.sp().wrapping_add(WORD)))
}

/// Whether a compiled method has its whole frame or none, if that is evident. A whole one keeps the
/// stack aligned. So does one that has only its frame pointer pushed, but then the return address comes next.
pub(crate) fn has_frame(
    memory: &impl Memory,
    registers: &Registers,
    stack: &PatchedStack,
    is_code: impl Fn(u64) -> bool,
) -> Option<bool> {
    if !registers.sp().is_multiple_of(STACK_ALIGNMENT) {
        return Some(false);
    }
    (!(is_code(stack.word(registers.sp().wrapping_add(WORD))?)
        && may_move_sp(memory, registers.pc)))
    .then_some(true)
}

/// The target of the call that returns to `return_address`, in the two forms that HotSpot emits.
pub(crate) fn call_target(memory: &impl Memory, return_address: u64) -> Option<u64> {
    let mut code = [0; 13];
    memory.bytes(return_address.checked_sub(13)?, &mut code).ok()?;
    match code {
        // mov r10, imm64; call r10
        [0x49, 0xba, target @ .., 0x41, 0xff, 0xd2] => Some(u64::from_le_bytes(target)),
        [.., 0xe8, a, b, c, d] => {
            Some(return_address.wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into()))
        }
        _ => None,
    }
}

/// Whether `pc` is in a stub of the linker's that has no unwind information. Here they all have.
pub(crate) fn is_in_linkers_stub(_: &impl Memory, _: u64) -> bool {
    false
}

/// Whether the instruction that ends at `address` can be a call.
pub(crate) fn follows_call(memory: &impl Memory, address: u64) -> bool {
    let mut code = [0; 8];
    let is_call = |length: usize, code: &[u8; 8]| {
        let instruction = Decoder::new(64, &code[8 - length..], DecoderOptions::NONE).decode();
        instruction.mnemonic() == Mnemonic::Call && instruction.len() == length
    };
    memory.bytes(address.wrapping_sub(8), &mut code).is_ok()
        && (2..=8).any(|length| is_call(length, &code))
}

/// Whether the instruction at `pc` can be `pop rbp`, `mov rbp, rsp` or `sub rsp, N`.
fn may_move_sp(memory: &impl Memory, pc: u64) -> bool {
    const APX_PREFIX: u8 = 0xd5;
    let mut code = [0; 3];
    memory.bytes(pc, &mut code).is_err()
        || matches!(code, [0x5d | APX_PREFIX, ..] | [0x48, _, 0xec | 0xe5])
}

/// The field of the current thread that `code` first loads the stack pointer from.
pub(crate) fn stack_pointer_source(code: &[u8]) -> Option<u64> {
    code.windows(7).find_map(|bytes| match *bytes {
        // mov rsp, [r15 + disp32]
        [0x49, 0x8b, 0xa7, low, high, 0, 0] => Some(u16::from_le_bytes([low, high]).into()),
        _ => None,
    })
}
