//! Keeps the agent's failures from reaching the application.

use std::cell::Cell;
use std::fmt::Arguments;
use std::io::Write;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::{AGENT, Agent, clock};

static HAS_GIVEN_UP: AtomicBool = AtomicBool::new(false);
static CALLBACK_CPU: AtomicU64 = AtomicU64::new(0);

thread_local! {
    /// Within a callback: the thread's CPU time when `CALLBACK_CPU` last took it in.
    static COUNTED_UNTIL: Cell<Option<u64>> = const { Cell::new(None) };
}

/// Writes a line to the JVM's standard error, which may be closed.
pub fn say(message: Arguments) {
    let line = format!("cupper: {}\n", cupper_export::printable(&message.to_string()));
    let _ = std::io::stderr().write_all(line.as_bytes());
}

/// Makes the first panic print one line, and later ones nothing.
pub fn report_panics() {
    panic::set_hook(Box::new(|panic| {
        if !HAS_GIVEN_UP.swap(true, Ordering::Relaxed) {
            let place = panic.location().map(ToString::to_string).unwrap_or_default();
            let cause = panic.payload_as_str().unwrap_or_default();
            say(format_args!("profiling has stopped after an internal error at {place}: {cause}"));
        }
    }));
}

/// Makes all later callbacks do nothing.
pub fn give_up() {
    HAS_GIVEN_UP.store(true, Ordering::Relaxed);
}

/// Runs `work`. If that or anything before it has panicked, sampling stops for good.
#[inline]
pub fn contained<T>(work: impl FnOnce() -> T) -> Option<T> {
    if HAS_GIVEN_UP.load(Ordering::Relaxed) {
        return None;
    }
    let stop_sampling = || AGENT.get().map(|agent| lock(&agent.threads).stop());
    panic::catch_unwind(AssertUnwindSafe(work))
        .inspect_err(|_| _ = panic::catch_unwind(stop_sampling))
        .ok()
}

/// Runs `work` on one of the VM's threads, and counts the time as the profiler's cost.
pub fn callback(work: impl FnOnce(&'static Agent)) {
    let is_nested = COUNTED_UNTIL.get().is_some();
    COUNTED_UNTIL.set(COUNTED_UNTIL.get().or_else(|| Some(clock::thread_cpu())));
    contained(|| AGENT.get().map(work));
    if !is_nested {
        count_callback_so_far();
        COUNTED_UNTIL.set(None);
    }
}

/// Likewise for what runs too often for that. Its captures count their own time.
#[inline]
pub fn hook<T>(work: impl FnOnce(&'static Agent) -> Option<T>) -> Option<T> {
    contained(|| work(AGENT.get()?))?
}

/// The CPU time spent in callbacks so far, with that of the one which this thread is in.
pub fn callback_cpu() -> u64 {
    count_callback_so_far();
    CALLBACK_CPU.load(Ordering::Relaxed)
}

fn count_callback_so_far() {
    if let Some(until) = COUNTED_UNTIL.get() {
        let now = clock::thread_cpu();
        COUNTED_UNTIL.set(Some(now));
        CALLBACK_CPU.fetch_add(now.saturating_sub(until), Ordering::Relaxed);
    }
}

/// Poison needs no handling here, since no work starts after a panic.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
