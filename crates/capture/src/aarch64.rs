//! The parts of capture that depend on the CPU, for AArch64.

use core::arch::{asm, naked_asm};

use cupper_snapshot::{Register, Registers};

use crate::Errno;
use crate::guard::Loaded;

/// There is no red zone, but an anchor may have its pc just below its stack pointer.
pub(crate) const RED_ZONE: u64 = 16;
const INSTRUCTION: u64 = 4;

/// A fast clock of unknown rate. Unlike `clock_gettime`, it touches no memory.
#[inline]
pub fn cycles() -> u64 {
    let count;
    // SAFETY: Linux lets user code read the virtual counter.
    unsafe { asm!("mrs {}, cntvct_el0", out(reg) count, options(nomem, nostack, preserves_flags)) };
    count
}

/// In [`cycles`].
#[inline]
pub(crate) fn about_a_millisecond() -> u64 {
    let rate: u64;
    // SAFETY: Linux lets user code read the counter's frequency.
    unsafe { asm!("mrs {}, cntfrq_el0", out(reg) rate, options(nomem, nostack, preserves_flags)) };
    rate / 1000
}

/// Starts to load the cache line at `address`.
#[inline]
pub(crate) fn prefetch(address: u64) {
    // SAFETY: the instruction never faults.
    unsafe {
        asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags))
    }
}

/// The end of this thread's control block, which libc puts above the stacks that it makes.
pub(crate) fn thread_pointer() -> u64 {
    let pointer;
    // SAFETY: it only reads a register.
    unsafe {
        asm!("mrs {}, tpidr_el0", out(reg) pointer, options(nomem, nostack, preserves_flags))
    };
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
        asm!("svc 0", in("x8") number, inlateout("x0") arguments[0] => result,
            in("x1") arguments[1], in("x2") arguments[2], in("x3") arguments[3], options(nostack));
    }
    usize::try_from(result).map_err(|_| Errno(-result as i32))
}

/// User code cannot forbid it here.
pub(crate) fn allow_misalignment(_: &libc::ucontext_t) {}

pub(crate) fn registers(context: &libc::ucontext_t) -> Registers {
    let saved = &context.uc_mcontext;
    Registers::all(
        saved.pc,
        core::array::from_fn(|index| *saved.regs.get(index).unwrap_or(&saved.sp)),
    )
    .with_flags(saved.pstate)
}

/// What an unwinder needs of the function that this is inlined into.
#[inline(always)]
pub(crate) fn own_registers() -> Registers {
    let mut values = [0u64; Registers::COUNT];
    let pc;
    // SAFETY: it only writes the array, each register at its DWARF number.
    unsafe {
        asm!("stp x19, x20, [x0, 19*8]", "stp x21, x22, [x0, 21*8]", "stp x23, x24, [x0, 23*8]",
            "stp x25, x26, [x0, 25*8]", "stp x27, x28, [x0, 27*8]", "mov x1, sp", "str x29, [x0, 29*8]",
            "str x1, [x0, 31*8]", "adr x1, .", in("x0") values.as_mut_ptr(), out("x1") pc, options(nostack, preserves_flags));
    }
    Registers::at_call(pc, values)
}

/// The context that a signal has interrupted, if `context` is of its handler about to start.
#[inline]
pub(crate) fn context_beneath(context: &libc::ucontext_t) -> Option<&libc::ucontext_t> {
    // A handler starts with the signal's information at the stack pointer, then its context, and then
    // the frame record that the kernel has made.
    let saved = &context.uc_mcontext;
    let inner = saved.sp.wrapping_add(size_of::<libc::siginfo_t>() as u64);
    let record = saved.regs[usize::from(Register::FP.0)].wrapping_sub(inner);
    let is_entry = (1..=64).contains(&saved.regs[0])
        && saved.regs[1..3] == [saved.sp, inner]
        && (size_of::<libc::ucontext_t>() as u64..1 << 17).contains(&record);
    // SAFETY: the kernel has put a context there, between the stack pointer and a frame.
    is_entry.then(|| unsafe { &*(inner as *const libc::ucontext_t) })
}

/// Loads a word. Only the first instruction can fault; [`recover`] resumes after it.
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn guarded_load(address: u64, faulted: u64, zero: u64) -> Loaded {
    naked_asm!("ldr x0, [x0]", "ret")
}

/// Copies bytes and returns how many were left: by the cache line, and from a fault on by the byte.
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn guarded_copy(
    to: *mut u8,
    from: u64,
    zero: u64,
    length: usize,
) -> usize {
    naked_asm!(
        "2: cmp x3, 64",
        "b.lo 3f",
        "ldp q0, q1, [x1]",
        "ldp q2, q3, [x1, 32]",
        "stp q0, q1, [x0], 32",
        "stp q2, q3, [x0], 32",
        "add x1, x1, 64",
        "sub x3, x3, 64",
        "b 2b",
        "3: cbz x3, 4f",
        "ldrb w4, [x1], 1",
        "strb w4, [x0], 1",
        "sub x3, x3, 1",
        "b 3b",
        "4: mov x0, x3",
        "ret",
    )
}
/// The instructions of that which can fault, and where each goes on.
const COPY_FAULTS: [(u64, u64); 3] = [(2, 9), (3, 9), (10, 14)];

/// If `context` faulted in a guarded read, makes that read return its failure.
pub(crate) fn recover(context: &mut libc::ucontext_t) -> bool {
    let saved = &mut context.uc_mcontext;
    let in_copy = |index: u64| guarded_copy as *const () as u64 + index * INSTRUCTION;
    if saved.pc == guarded_load as *const () as u64 {
        (saved.regs[1], saved.pc) = (1, saved.pc + INSTRUCTION);
        return true;
    }
    let fault = COPY_FAULTS.into_iter().find(|&(index, _)| saved.pc == in_copy(index));
    fault.map(|(_, next)| saved.pc = in_copy(next)).is_some()
}
