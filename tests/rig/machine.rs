//! Tests share the machine, except for those that hold samples against a clock or need its full speed.
//!
//! A thread that waits for a CPU gives few and heavy samples, and a collection that does lasts longer.

use std::cell::RefCell;
use std::sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

static MACHINE: RwLock<()> = RwLock::new(());

enum Hold {
    Shared { _guard: RwLockReadGuard<'static, ()> },
    Alone { _guard: RwLockWriteGuard<'static, ()> },
}

thread_local! {
    /// It lasts as long as the test's thread.
    static HOLD: RefCell<Option<Hold>> = const { RefCell::new(None) };
}

/// Waits until no other test has the machine to itself.
pub fn share_machine() {
    let share = || Hold::Shared { _guard: MACHINE.read().unwrap_or_else(PoisonError::into_inner) };
    HOLD.with_borrow_mut(|hold| _ = hold.get_or_insert_with(share));
}

/// Waits for the other tests to end, and lets none begin until this one has.
pub fn run_alone() {
    if HOLD.with_borrow(|hold| matches!(hold, Some(Hold::Alone { .. }))) {
        return;
    }
    HOLD.take();
    let _guard = MACHINE.write().unwrap_or_else(PoisonError::into_inner);
    HOLD.set(Some(Hold::Alone { _guard }));
}

/// A CPU that the tests may use, for `taskset`.
pub fn first_cpu() -> String {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let list = status.split_once("Cpus_allowed_list:\t").unwrap().1;
    list.chars().take_while(char::is_ascii_digit).collect()
}
