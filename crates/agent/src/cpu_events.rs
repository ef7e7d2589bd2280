//! Opens the perf events that sample `cpu` where the kernel permits them.

use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::OnceLock;
use std::time::Duration;

use cupper_capture::{CpuEvent, Slot};

use crate::triggers::perf::{Spec, get_descriptor_limit, signal_on_overflow};

/// Events take at most this many file descriptors, and this part of `ulimit -n`. The wall clock samples the
/// other threads.
const MAX_EVENTS: usize = 512;
const DESCRIPTOR_LIMIT_DIVISOR: usize = 16;

/// A thread's event, with the descriptor that it uses.
pub struct OpenCpuEvent {
    /// It is dropped first.
    event: CpuEvent,
    _descriptor: OwnedFd,
}

impl OpenCpuEvent {
    /// Returns `None` if the kernel refuses the event, or the application is running out of descriptors.
    /// Otherwise it calls `before_start`.
    pub fn open(
        slot: &'static Slot,
        tid: i32,
        period: Duration,
        before_start: impl FnOnce(),
    ) -> Option<Self> {
        let signal = CpuEvent::install_handler().ok()?;
        let owned = Spec::for_cpu_time(period).open(tid, 0).ok()?;
        let descriptor = owned.as_raw_fd();
        if descriptor as usize >= (get_descriptor_limit() / 2).min(CpuEvent::MAX_DESCRIPTORS) {
            return None;
        }
        signal_on_overflow(&owned, tid, signal).ok()?;
        before_start();
        // SAFETY: the event is disabled, and its descriptor outlives it.
        let event = unsafe { CpuEvent::start(descriptor, slot, period.as_nanos() as u64) };
        Some(Self { event, _descriptor: owned })
    }

    pub fn restart(&self, period: Duration) {
        self.event.restart(period.as_nanos() as u64);
    }
}

/// How many events may be open: none unless this process may count its time in the kernel too. The first
/// event of an idle system takes the kernel milliseconds to open, so only the worker calls this.
pub fn get_max_event_count() -> usize {
    static IS_PERMITTED: OnceLock<bool> = OnceLock::new();
    let is_permitted = || Spec::for_cpu_time(Duration::from_secs(1)).open(0, 0).is_ok();
    if *IS_PERMITTED.get_or_init(is_permitted) && CpuEvent::install_handler().is_ok() {
        MAX_EVENTS.min(get_descriptor_limit() / DESCRIPTOR_LIMIT_DIVISOR)
    } else {
        0
    }
}
