//! Reads of this process's memory that turn a bad address into an error.

use core::ffi::{c_int, c_void};
use core::ops::Range;
use core::ptr;
use core::sync::atomic::{AtomicUsize, Ordering};

use cupper_snapshot::{Fault, Memory};

use crate::Errno;
use crate::cpu::{guarded_copy, guarded_load, prefetch, recover, registers, syscall};
use crate::overflow::{handles_traps, trap_handler};

type Handler = unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

/// All that the VM causes on purpose. Our own reads cause only the first two.
pub(crate) const FAULTS: [c_int; 4] = [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL];
const FAULT_MASK: u64 = 1 << (FAULTS[0] - 1) | 1 << (FAULTS[1] - 1);
static PREVIOUS: [AtomicUsize; 32] = [const { AtomicUsize::new(0) }; _];

#[repr(C)]
pub(crate) struct Loaded {
    pub value: u64,
    pub faulted: u64,
}

/// The kernel's `struct sigaction`, which differs from libc's.
#[derive(Default)]
#[repr(C)]
struct KernelSigaction {
    handler: usize,
    flags: u64,
    restorer: usize,
    mask: u64,
}

/// This process's memory. Having one proves that faults in its reads are caught.
#[derive(Clone, Copy, Debug)]
pub struct LiveMemory(());

impl LiveMemory {
    /// Puts our fault handler ahead of the present one, which must take `siginfo`, as HotSpot's
    /// does. Must not race with itself.
    ///
    /// It asks the kernel directly: under `libjsig`, libc's `sigaction` would put us behind HotSpot.
    pub fn guard() -> Result<Self, Errno> {
        for signal in FAULTS {
            let previous = &PREVIOUS[signal as usize];
            if previous.load(Ordering::Acquire) != 0 {
                continue;
            }
            let mut action = KernelSigaction::default();
            sigaction(signal, ptr::null(), &mut action)?;
            if action.handler <= libc::SIG_IGN || action.flags & libc::SA_SIGINFO as u64 == 0 {
                match FAULT_MASK & 1 << (signal - 1) {
                    0 => continue,
                    _ => return Err(Errno(libc::ENOTSUP)),
                }
            }
            previous.store(action.handler, Ordering::Release);
            action.handler = on_fault as *const () as usize;
            sigaction(signal, &action, ptr::null_mut())?;
        }
        Ok(Self(()))
    }

    /// For the sampling handler, which is installed only with a `LiveMemory` in hand.
    pub(crate) const fn assume_guarded() -> Self {
        Self(())
    }

    /// Copies up to `length` bytes and returns how many were readable.
    ///
    /// # Safety
    /// `to` must be valid for `length` bytes.
    #[inline]
    pub(crate) unsafe fn copy(self, to: *mut u8, from: u64, length: usize) -> usize {
        // SAFETY: the caller vouches for `to`, and a fault on `from` is recovered.
        length - unsafe { guarded_copy(to, from, 0, length) }
    }
}

impl Memory for LiveMemory {
    #[inline]
    fn bytes(&self, address: u64, into: &mut [u8]) -> Result<(), Fault> {
        // SAFETY: `into` is a buffer of that length.
        let copied = unsafe { self.copy(into.as_mut_ptr(), address, into.len()) };
        if copied == into.len() { Ok(()) } else { Err(Fault) }
    }

    #[inline]
    fn prefetch(&self, address: u64) {
        prefetch(address);
    }

    #[inline]
    fn word(&self, address: u64) -> Result<u64, Fault> {
        // SAFETY: a fault is recovered.
        let loaded = unsafe { guarded_load(address, 0, 0) };
        if loaded.faulted == 0 { Ok(loaded.value) } else { Err(Fault) }
    }
}

/// A fault while its signal is blocked kills the process. The mask is restored when the handler
/// that `context` belongs to returns.
#[inline]
pub(crate) fn unblock_faults(context: &libc::ucontext_t) {
    // SAFETY: a signal set starts with the word that holds the first 64 signals.
    let blocked = unsafe { (&raw const context.uc_sigmask).cast::<u64>().read() };
    if blocked & FAULT_MASK != 0 {
        change_mask(libc::SIG_UNBLOCK, FAULT_MASK);
    }
}

/// Likewise outside a handler, for as long as `work` runs.
#[inline]
pub(crate) fn with_faults_unblocked<T>(work: impl FnOnce() -> T) -> T {
    let blocked = change_mask(libc::SIG_UNBLOCK, FAULT_MASK) & FAULT_MASK;
    let result = work();
    if blocked != 0 {
        change_mask(libc::SIG_BLOCK, blocked);
    }
    result
}

/// As much of the start of `addresses` as can be read. It takes a system call a page, and no fault.
#[cold]
pub(crate) fn readable(addresses: Range<u64>) -> Range<u64> {
    const PAGE: u64 = 4096;
    const NO_OPERATION: usize = usize::MAX;
    // SAFETY: the kernel reads a set of signals from the address, and then refuses the operation.
    let is_unreadable = |page: &u64| unsafe {
        syscall(libc::SYS_rt_sigprocmask, [NO_OPERATION, *page as usize, 0, 8])
            == Err(Errno(libc::EFAULT))
    };
    let mut pages = (addresses.start & !(PAGE - 1)..addresses.end).step_by(PAGE as usize);
    addresses.start..pages.find(is_unreadable).unwrap_or(addresses.end).max(addresses.start)
}

/// Returns the signals that were blocked.
fn change_mask(how: c_int, signals: u64) -> u64 {
    let mut before = 0u64;
    let arguments = [how as usize, &raw const signals as usize, &raw mut before as usize, 8];
    // SAFETY: both sets are locals of 8 bytes.
    let _ = unsafe { syscall(libc::SYS_rt_sigprocmask, arguments) };
    before
}

fn sigaction(
    signal: c_int,
    new: *const KernelSigaction,
    old: *mut KernelSigaction,
) -> Result<(), Errno> {
    let arguments = [signal as usize, new as usize, old as usize, 8];
    // SAFETY: the kernel checks both pointers, and `guard` passes only its own variable.
    unsafe { syscall(libc::SYS_rt_sigaction, arguments) }.map(drop)
}

unsafe extern "C" fn on_fault(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes these.
    unsafe {
        // A fault makes the kernel deliver a pending `SIGTRAP` first, even a blocked one, and then
        // blame that handler's first instruction. The real one will fault again when it is back.
        let is_displaced =
            (*info).si_code > 0 && registers(&*context.cast()).pc == trap_handler() as u64;
        if !is_displaced && !recover(&mut *context.cast()) {
            pass_on(signal, info, context);
        }
    }
}

/// Calls the handler that is behind ours, and returns whether there is one.
///
/// # Safety
/// The arguments must be those that the kernel has passed to ours.
pub(crate) unsafe fn pass_on(
    signal: c_int,
    info: *mut libc::siginfo_t,
    context: *mut c_void,
) -> bool {
    let previous = PREVIOUS[signal as usize % PREVIOUS.len()].load(Ordering::Acquire);
    // SAFETY: only handlers that take these arguments are stored.
    (previous != 0)
        .then(|| unsafe { core::mem::transmute::<usize, Handler>(previous)(signal, info, context) })
        .is_some()
}

/// If we handle `signal`, lets `handler` have what is not ours, and returns the one that had it.
///
/// # Safety
/// `handler` must take a signal's number, its `siginfo_t` and its context.
pub unsafe fn put_behind_ours(signal: c_int, handler: usize) -> Option<usize> {
    let previous = PREVIOUS.get(signal as usize)?;
    let is_ours =
        previous.load(Ordering::Acquire) != 0 || signal == libc::SIGTRAP && handles_traps();
    // The VM may put back what it has read, and our own behind itself would never return.
    let is_restored = handler == on_fault as *const () as usize || handler == trap_handler();
    is_ours.then(|| match is_restored {
        true => previous.load(Ordering::Acquire),
        false => previous.swap(handler, Ordering::AcqRel),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bad_addresses_are_errors_and_our_handler_never_goes_behind_itself() {
        // The Rust runtime's stack overflow handler stands in for HotSpot's.
        let memory = LiveMemory::guard().unwrap();
        // SAFETY: it is such a handler.
        let restore = || unsafe { put_behind_ours(libc::SIGSEGV, on_fault as *const () as usize) };
        assert!(restore().is_some_and(|runtimes| restore() == Some(runtimes)));

        let value = 0x0807_0605_0403_0201_u64;
        let address = &raw const value as u64;
        assert_eq!(memory.word(address), Ok(value));
        assert_eq!(memory.u16(address + 2), Ok(0x0403));
        for bad in [0, 8, 1 << 47, u64::MAX - 3] {
            assert_eq!(memory.word(bad), Err(Fault));
            assert_eq!(memory.bytes(bad, &mut [0; 300]), Err(Fault));
        }
    }
}
