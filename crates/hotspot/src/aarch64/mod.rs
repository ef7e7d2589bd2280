//! What depends on the CPU, for AArch64: the shapes of frames (`cpu/aarch64/frame_aarch64.hpp`) and of
//! instructions.

mod control_flow;
mod instructions;

use cupper_snapshot::{Memory, Register, Registers, WORD, code_address};

pub(crate) use self::control_flow::{find_jump_candidates, is_restarting};
use self::instructions::INSTRUCTION;
pub(crate) use self::instructions::Instruction;
use crate::Layout;
use crate::emulator::PatchedStack;

/// In the interpreter: the bytecode pointer, except around a call.
pub(crate) const BCP: Register = Register(22);
/// While an exception is passed to a handler: the return address that it was thrown at.
pub(crate) const EXCEPTION_PC: Register = Register(3);

/// Slots of a frame, as distances below its frame pointer.
pub(crate) const SENDER_SP_SLOT: u64 = WORD;
pub(crate) const METHOD_SLOT: u64 = 3 * WORD;
pub(crate) const CALL_WRAPPER_SLOT: u64 = 8 * WORD;
/// What an interpreted frame takes to hold its class's mirror.
pub(crate) const MIRROR_SLOTS: u64 = 2 * WORD;

/// On entry to an interpreted method: its caller's stack pointer, before any arguments were moved. The
/// register changed in the release that dropped the sweeper.
pub(crate) fn sender_sp(layout: &Layout) -> Register {
    Register(if layout.has_sweeper { 13 } else { 19 })
}

/// The `Method*` and the caller's stack pointer of an interpreted frame whose slots are being filled.
/// The first is stored before the frame pointer is set.
pub(crate) fn entering(
    layout: &Layout,
    registers: &Registers,
    stack: &PatchedStack,
) -> Option<(u64, u64)> {
    stack.word(registers.fp().wrapping_sub(METHOD_SLOT)).zip(registers.get(sender_sp(layout)))
}

/// The pc and stack pointer of the caller of code that has no frame.
pub(crate) fn frameless_caller(registers: &Registers, _: &PatchedStack) -> Option<(u64, u64)> {
    Some((code_address(registers.get(Register::RETURN_ADDRESS)?), registers.sp()))
}

/// Whether a compiled method has its whole frame or none, which is never evident: the stack is always
/// aligned, and a frame is made before it is filled.
pub(crate) fn has_frame(
    _: &impl Memory,
    _: &Registers,
    _: &PatchedStack,
    _is_code: impl Fn(u64) -> bool,
) -> Option<bool> {
    None
}

/// The target of the call that returns to `return_address`, in the forms that HotSpot emits.
pub(crate) fn call_target(memory: &impl Memory, return_address: u64) -> Option<u64> {
    let before =
        |count: u64| Instruction::at(memory, return_address.checked_sub(count * INSTRUCTION)?);
    let call = before(1)?;
    if call.is_direct_call() {
        let target = call.target(0, 26);
        // A trampoline: ldr x8, 8; br x8; and the address.
        let is_trampoline = memory.word(target) == Ok(0xd61f_0100_5800_0048);
        return if is_trampoline { memory.word(target + WORD).ok() } else { Some(target) };
    }
    let register = call.is_call().then(|| call.register(5))?;
    let setters = [before(4)?, before(3)?, before(2)?]
        .into_iter()
        .filter(|setter| setter.register(0) == register);
    setters
        .fold(None, |value, setter| setter.computed(|source| value.filter(|_| source == register)))
}

/// Whether the instruction that ends at `address` is a call.
pub(crate) fn follows_call(memory: &impl Memory, address: u64) -> bool {
    Instruction::at(memory, address.wrapping_sub(INSTRUCTION)).is_some_and(Instruction::is_call)
}

/// The field of the current thread that `code` first loads the stack pointer from.
pub(crate) fn stack_pointer_source(code: &[u8]) -> Option<u64> {
    let words: Vec<_> = code.as_chunks().0.iter().map(|&bytes| u32::from_le_bytes(bytes)).collect();
    // ldr x8, [x28, offset]; mov sp, x8
    let load = words
        .windows(2)
        .find(|pair| pair[0] & 0xffc0_03ff == 0xf940_0388 && pair[1] == 0x9100_011f)?;
    Some(u64::from(load[0] >> 10 & 0xfff) * WORD)
}

/// Whether `pc` is in a stub of the linker's, which has no unwind information and leaves the stack alone.
pub(crate) fn is_in_linkers_stub(memory: &impl Memory, pc: u64) -> bool {
    let code = |address| memory.u32(address).ok();
    // Each ends in br x17. The one that binds lazily begins with stp x16, x30, [sp, -16]!
    let end = (0..4)
        .map(|count| pc.wrapping_add(count * INSTRUCTION))
        .find(|&end| code(end) == Some(0xd61f_0220));
    end.is_some_and(|end| {
        let before = |count: u64| code(end.wrapping_sub(count * INSTRUCTION));
        before(3).is_some_and(|adrp| adrp & 0x9f00_001f == 0x9000_0010)
            && before(4) != Some(0xa9bf_7bf0)
    })
}
