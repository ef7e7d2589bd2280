//! The parts of capture that depend on the CPU, for x86-64.

use core::arch::{asm, naked_asm};

use cupper_snapshot::{Memory, Registers};

use crate::guard::Loaded;
use crate::{Errno, LiveMemory};

/// Bytes below the stack pointer that leaf functions may use, and that signals leave alone.
pub(crate) const RED_ZONE: u64 = 128;

/// A fast clock of unknown rate. Unlike `clock_gettime`, it touches no memory.
#[inline]
pub fn cycles() -> u64 {
    // SAFETY: every x86-64 CPU has the instruction.
    unsafe { core::arch::x86_64::_rdtsc() }
}

/// In [`cycles`], which run at 2 to 4 GHz.
#[inline]
pub(crate) fn about_a_millisecond() -> u64 {
    2_500_000
}

/// Starts to load the cache line at `address`.
#[inline]
pub(crate) fn prefetch(address: u64) {
    // SAFETY: the instruction never faults.
    unsafe {
        core::arch::x86_64::_mm_prefetch(address as *const i8, core::arch::x86_64::_MM_HINT_T0)
    }
}

/// The address of this thread's control block, which libc puts above the stacks that it makes.
pub(crate) fn thread_pointer() -> u64 {
    let pointer;
    // SAFETY: the TLS ABI keeps the block's own address in its first word.
    unsafe { asm!("mov {}, fs:0", out(reg) pointer, options(nostack, readonly, preserves_flags)) };
    pointer
}

/// A system call that leaves `errno` alone.
///
/// # Safety
/// The arguments must be valid for the call.
pub(crate) unsafe fn syscall(number: libc::c_long, arguments: [usize; 4]) -> Result<usize, Errno> {
    let result: isize;
    // SAFETY: the kernel's calling convention, and the caller's promise.
    unsafe {
        asm!("syscall", inlateout("rax") number as isize => result,
            in("rdi") arguments[0], in("rsi") arguments[1], in("rdx") arguments[2],
            in("r10") arguments[3], lateout("rcx") _, lateout("r11") _, options(nostack));
    }
    usize::try_from(result).map_err(|_| Errno(-result as i32))
}

/// A handler inherits the flag that makes a misaligned access fault, and HotSpot sets that for a moment
/// to identify the CPU (`cpu/x86/vm_version_x86.cpp`). The handler's return puts it back.
#[inline(always)]
pub(crate) fn allow_misalignment(context: &libc::ucontext_t) {
    const ALIGNMENT_CHECK: i64 = 1 << 18;
    if context.uc_mcontext.gregs[libc::REG_EFL as usize] & ALIGNMENT_CHECK != 0 {
        // SAFETY: it changes only that flag.
        unsafe { asm!("pushfq", "and qword ptr [rsp], {}", "popfq", const !ALIGNMENT_CHECK) };
    }
}

pub(crate) fn registers(context: &libc::ucontext_t) -> Registers {
    use libc::*;
    const DWARF_ORDER: [c_int; Registers::COUNT] = [
        REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8, REG_R9,
        REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15,
    ];
    let value = |index: c_int| context.uc_mcontext.gregs[index as usize] as u64;
    Registers::all(value(REG_RIP), DWARF_ORDER.map(value)).with_flags(value(REG_EFL))
}

/// What an unwinder needs of the function that this is inlined into.
#[inline(always)]
pub(crate) fn own_registers() -> Registers {
    let mut values = [0u64; Registers::COUNT];
    let pc;
    // SAFETY: it only writes the array, each register at its DWARF number.
    unsafe {
        asm!("mov [rdi + 3*8], rbx", "mov [rdi + 6*8], rbp", "mov [rdi + 7*8], rsp",
            "mov [rdi + 12*8], r12", "mov [rdi + 13*8], r13", "mov [rdi + 14*8], r14", "mov [rdi + 15*8], r15",
            "lea rax, [rip - 1]", in("rdi") values.as_mut_ptr(), out("rax") pc, options(nostack, preserves_flags));
    }
    Registers::at_call(pc, values)
}

/// The context that a signal has interrupted, if `context` is of its handler about to start.
#[inline]
pub(crate) fn context_beneath(context: &libc::ucontext_t) -> Option<&libc::ucontext_t> {
    // A handler starts with its context right above its return address, and in `rdx`.
    let return_address = |context: u64| LiveMemory::assume_guarded().word(context.wrapping_sub(8));
    let [sp, rdx] = [libc::REG_RSP, libc::REG_RDX]
        .map(|index| context.uc_mcontext.gregs[index as usize] as u64);
    let is_entry = rdx == sp.wrapping_add(8)
        && return_address(rdx) == return_address(core::ptr::from_ref(context) as u64);
    // SAFETY: it returns to libc's `sigreturn` as we do, so the kernel put a context there.
    is_entry.then(|| unsafe { &*(rdx as *const libc::ucontext_t) })
}

/// Loads a word. A call that spares nearly all registers keeps the walker's loops tight.
#[inline(always)]
pub(crate) unsafe fn guarded_load(address: u64, _: u64, mut faulted: u64) -> Loaded {
    let value;
    // SAFETY: `load` changes no other register, and the caller vouches for the recovery.
    unsafe {
        asm!("call {}", sym load, in("rdi") address, out("rax") value, inout("rdx") faulted, options(readonly))
    };
    Loaded { value, faulted }
}

/// Copies bytes and returns how many were left.
#[inline(always)]
pub(crate) unsafe fn guarded_copy(to: *mut u8, from: u64, _: u64, mut length: usize) -> usize {
    // SAFETY: likewise for `copy`, and the caller vouches for `to`.
    unsafe {
        asm!("call {}", sym copy, inout("rdi") to => _, inout("rsi") from => _, inout("rcx") length, out("rdx") _)
    };
    length
}

/// Only the first instruction of these two can fault; [`recover`] resumes after it.
#[unsafe(naked)]
#[unsafe(link_section = ".text.handler")]
unsafe extern "C" fn load() {
    naked_asm!("mov rax, [rdi]", "ret")
}
const LOAD_LENGTH: i64 = 3;

#[unsafe(naked)]
#[unsafe(link_section = ".text.handler")]
unsafe extern "C" fn copy() {
    naked_asm!("rep movsb", "ret")
}
const COPY_LENGTH: i64 = 2;

/// If `context` faulted in a guarded read, makes that read return its failure.
pub(crate) fn recover(context: &mut libc::ucontext_t) -> bool {
    let registers = &mut context.uc_mcontext.gregs;
    let pc = registers[libc::REG_RIP as usize] as usize;
    let length = if pc == load as *const () as usize {
        LOAD_LENGTH
    } else if pc == copy as *const () as usize {
        COPY_LENGTH
    } else {
        return false;
    };
    registers[libc::REG_RDX as usize] = 1;
    registers[libc::REG_RIP as usize] += length;
    true
}
