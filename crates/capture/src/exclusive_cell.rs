//! A table entry that signal handlers share with the thread that fills and clears it.

use core::cell::UnsafeCell;
use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::cpu::syscall;

const EMPTY: u8 = 0;
const READY: u8 = 1;
const LOCKED: u8 = 2;

/// A handler never waits for the cell, but clearing it waits for a handler. So a handler never uses
/// a file descriptor that has been closed, and that may have become the application's.
pub(crate) struct ExclusiveCell<T> {
    state: AtomicU8,
    value: UnsafeCell<T>,
}

// SAFETY: only the thread that has set the state to `LOCKED` accesses the value.
unsafe impl<T: Send> Sync for ExclusiveCell<T> {}

impl<T: Copy> ExclusiveCell<T> {
    /// An empty cell. With an all-zero `placeholder`, a static table of them costs no memory until used.
    pub const fn new(placeholder: T) -> Self {
        Self { state: AtomicU8::new(EMPTY), value: UnsafeCell::new(placeholder) }
    }

    /// Stores `value` if the cell is empty.
    pub fn fill(&self, value: T) {
        self.try_transition(EMPTY, READY, |stored| *stored = value);
    }

    /// Calls `update` on the value, unless the cell is empty or locked.
    #[inline]
    pub fn try_update<R>(&self, update: impl FnOnce(&mut T) -> R) -> Option<R> {
        self.try_transition(READY, READY, update)
    }

    /// Empties the cell and returns its value. It may wait, so a handler must not call it.
    pub fn take(&self) -> Option<T> {
        while self.state.load(Relaxed) != EMPTY {
            if let Some(value) = self.try_transition(READY, EMPTY, |value| *value) {
                return Some(value);
            }
            // SAFETY: the call takes no arguments.
            let _ = unsafe { syscall(libc::SYS_sched_yield, [0; 4]) };
        }
        None
    }

    #[inline]
    fn try_transition<R>(&self, from: u8, to: u8, access: impl FnOnce(&mut T) -> R) -> Option<R> {
        self.state.compare_exchange(from, LOCKED, Acquire, Relaxed).ok()?;
        // SAFETY: this thread has locked the cell.
        let result = access(unsafe { &mut *self.value.get() });
        self.state.store(to, Release);
        Some(result)
    }
}
