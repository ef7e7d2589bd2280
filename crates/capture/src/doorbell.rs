use core::sync::atomic::{AtomicU32, Ordering};
use core::time::Duration;

use crate::cpu::syscall;
use crate::timer::timespec;

/// Wakes one waiting thread. It may be rung from a signal handler.
#[derive(Debug, Default)]
pub struct Doorbell(AtomicU32);

impl Doorbell {
    /// A bell that has not been rung.
    pub const fn new() -> Self {
        Self(AtomicU32::new(0))
    }

    /// Ends the current wait, or else the next one.
    pub fn ring(&self) {
        if self.0.swap(1, Ordering::Release) == 0 {
            self.futex(libc::FUTEX_WAKE, 1, None);
        }
    }

    /// Waits for a ring, at most for `timeout`. May return early.
    pub fn wait(&self, timeout: Duration) {
        self.futex(libc::FUTEX_WAIT, 0, Some(&timespec(timeout)));
        self.0.swap(0, Ordering::Acquire);
    }

    fn futex(&self, operation: i32, value: usize, timeout: Option<&libc::timespec>) {
        let operation = (operation | libc::FUTEX_PRIVATE_FLAG) as usize;
        let timeout = timeout.map_or(0, |timeout| core::ptr::from_ref(timeout) as usize);
        // SAFETY: both pointers come from references.
        let _ = unsafe {
            syscall(libc::SYS_futex, [self.0.as_ptr() as usize, operation, value, timeout])
        };
    }
}
