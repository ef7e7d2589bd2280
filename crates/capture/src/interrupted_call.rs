//! Hides the sampling signal from a system call that it has interrupted.
//!
//! Only running threads are signalled, but a thread can enter a wait in the microseconds that the
//! signal takes to arrive, and Linux ends waits such as `epoll_wait` with `EINTR` despite `SA_RESTART`
//! (`signal(7)`). Such a call has only just begun, so issuing it again is equivalent to the signal
//! having arrived before it. Where that is impossible and the caller is not known to retry, the thread
//! is sampled on the scheduler tick for a while, which interrupts no call.

use core::ops::Range;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use cupper_snapshot::{Memory, WORD};

use crate::cpu::{registers, syscall};
use crate::sample_request::{JavaState, get_java_state};
use crate::{LiveMemory, Slot, get_sampling_signals};

/// After an `EINTR` that the application may see, this many of the thread's samples wait for a tick.
/// That keeps such errors below one for each 1,000 samples.
const DEFERRED_SAMPLES_PER_EINTR: u16 = 2000;
/// How far above the stack pointer the return address into libc's caller is searched for.
const CALLER_SEARCH_WORDS: u64 = 32;

/// The start and end addresses of the libraries that retry after `EINTR`.
static RETRYING_LIBRARIES: [[AtomicU64; 2]; 8] = [const { [const { AtomicU64::new(0) }; 2] }; _];

/// Sets the address ranges of the libraries that retry an interrupted call. Returns whether they changed.
pub fn set_retrying_libraries(libraries: &[Range<u64>]) -> bool {
    let mut has_changed = false;
    for (index, [start, end]) in RETRYING_LIBRARIES.iter().enumerate() {
        let range = libraries.get(index).cloned().unwrap_or_default();
        has_changed |= start.swap(range.start, Relaxed) != range.start;
        end.store(range.end, Relaxed);
    }
    has_changed
}

/// Runs at the end of a handler. Returns false if the application may see `EINTR`.
#[inline]
pub(crate) fn hide_interruption(slot: &Slot, context: &mut libc::ucontext_t) -> bool {
    !architecture::has_eintr_result(context) || restart_or_defer(slot, context)
}

#[cold]
fn restart_or_defer(slot: &Slot, context: &mut libc::ucontext_t) -> bool {
    let is_hidden = !architecture::is_after_system_call(context)
        || has_other_pending_signal(context)
        || architecture::restart_call(context)
        || is_caller_retrying(slot, registers(context).sp());
    if !is_hidden {
        slot.deferred_samples.store(DEFERRED_SAMPLES_PER_EINTR, Relaxed);
    }
    is_hidden
}

/// Whether one of the application's signals is delivered next. The call's `EINTR` is then its due.
fn has_other_pending_signal(context: &libc::ucontext_t) -> bool {
    let mut pending = 0u64;
    // SAFETY: the set is a local of 8 bytes, and `uc_sigmask` starts with the first 64 signals.
    let blocked = unsafe {
        let _ = syscall(libc::SYS_rt_sigpending, [&raw mut pending as usize, 8, 0, 0]);
        (&raw const context.uc_sigmask).cast::<u64>().read()
    };
    pending & !blocked & !get_sampling_signals() != 0
}

/// HotSpot retries all of its own waits.
fn is_caller_retrying(slot: &Slot, sp: u64) -> bool {
    let is_vm_thread = slot.anchor() != 0;
    if get_java_state(slot).map_or(is_vm_thread, |state| state != JavaState::InNative) {
        return true;
    }
    let memory = LiveMemory::assume_guarded();
    let mut words = (0..CALLER_SEARCH_WORDS).map_while(|index| memory.word(sp + index * WORD).ok());
    words.any(|word| {
        RETRYING_LIBRARIES
            .iter()
            .any(|[start, end]| (start.load(Relaxed)..end.load(Relaxed)).contains(&word))
    })
}

#[cfg(target_arch = "x86_64")]
mod architecture {
    use cupper_snapshot::Memory;
    use libc::{REG_R8, REG_R9, REG_R10, REG_RAX, REG_RCX, REG_RDX, REG_RIP, c_int};

    use crate::LiveMemory;

    const SYSCALL: [u8; 2] = [0x0f, 0x05];
    const MOV_EAX_IMMEDIATE: u8 = 0xb8;

    fn get_register(context: &libc::ucontext_t, index: c_int) -> i64 {
        context.uc_mcontext.gregs[index as usize]
    }

    #[inline]
    pub fn has_eintr_result(context: &libc::ucontext_t) -> bool {
        get_register(context, REG_RAX) == -i64::from(libc::EINTR)
    }

    /// `syscall` leaves its return address in `rcx`.
    pub fn is_after_system_call(context: &libc::ucontext_t) -> bool {
        let pc = get_register(context, REG_RIP);
        let mut code = [0; SYSCALL.len()];
        pc == get_register(context, REG_RCX)
            && LiveMemory::assume_guarded().bytes(pc as u64 - 2, &mut code).is_ok()
            && code == SYSCALL
    }

    /// The result has overwritten the call's number, so that must be in a `mov eax, NUMBER` directly
    /// before the instruction, as in glibc up to 2.40. All arguments are still in their registers.
    pub fn restart_call(context: &mut libc::ucontext_t) -> bool {
        let pc = get_register(context, REG_RIP);
        let mut code = [0; 6];
        let is_readable = LiveMemory::assume_guarded().bytes(pc as u64 - 8, &mut code).is_ok();
        let [prefix, opcode, number @ ..] = code;
        // With REX.B, the same opcode loads `r8d`.
        let has_rex_b = prefix & 0xf1 == 0x41;
        let number = i64::from(u32::from_le_bytes(number));
        if !is_readable || opcode != MOV_EAX_IMMEDIATE || has_rex_b {
            return false;
        }
        // A call with a signal mask may be waiting for one of the application's signals.
        let is_restartable = match number {
            libc::SYS_epoll_wait | libc::SYS_futex | libc::SYS_select => true,
            libc::SYS_nanosleep | libc::SYS_clock_nanosleep => true,
            libc::SYS_epoll_pwait => get_register(context, REG_R8) == 0,
            libc::SYS_ppoll => get_register(context, REG_R10) == 0,
            libc::SYS_pselect6 => get_register(context, REG_R9) == 0,
            // `poll` also fails when its timeout has just expired, and would then wait twice as long.
            libc::SYS_poll => get_register(context, REG_RDX) as i32 <= 0,
            _ => false,
        };
        if is_restartable {
            context.uc_mcontext.gregs[REG_RAX as usize] = number;
            context.uc_mcontext.gregs[REG_RIP as usize] = pc - 2;
        }
        is_restartable
    }
}

#[cfg(target_arch = "aarch64")]
mod architecture {
    use cupper_snapshot::Memory;

    use crate::LiveMemory;

    const SVC_0: u32 = 0xd400_0001;

    #[inline]
    pub fn has_eintr_result(context: &libc::ucontext_t) -> bool {
        context.uc_mcontext.regs[0] as i64 == -i64::from(libc::EINTR)
    }

    pub fn is_after_system_call(context: &libc::ucontext_t) -> bool {
        LiveMemory::assume_guarded().u32(context.uc_mcontext.pc - 4) == Ok(SVC_0)
    }

    /// The result has overwritten the call's first argument.
    pub fn restart_call(_: &mut libc::ucontext_t) -> bool {
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pending_signal_counts_only_if_the_interrupted_code_accepts_it() {
        // SAFETY: all zeroes is a valid context, and the signal stays blocked until this thread ends.
        let (accepting, blocking) = unsafe {
            let mut blocking: libc::ucontext_t = core::mem::zeroed();
            libc::sigaddset(&mut blocking.uc_sigmask, libc::SIGURG);
            libc::pthread_sigmask(libc::SIG_BLOCK, &blocking.uc_sigmask, core::ptr::null_mut());
            (core::mem::zeroed(), blocking)
        };
        assert!(!has_other_pending_signal(&accepting));
        // SAFETY: the signal is blocked.
        unsafe { libc::raise(libc::SIGURG) };
        assert!(has_other_pending_signal(&accepting) && !has_other_pending_signal(&blocking));
    }
}
