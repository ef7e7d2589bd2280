//! Asks a running thread to capture itself.
//!
//! The signal comes from a one-shot POSIX timer on the thread's CPU clock. Unlike `tgkill`, that queues at
//! most one signal for a thread that blocks it, and it can also wait for a tick that finds the thread
//! running. Requests add up until the handler runs, and one capture stands for all of them.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicI32, AtomicU32, AtomicU64};

use cupper_snapshot::Memory;

use crate::record::{Activity, Purpose, Role, Tag};
use crate::timer::{self, SignalTimer};
use crate::{Doorbell, Errno, LiveMemory, Slot};

/// Notified when a thread has been captured for [`Purpose::Safepoint`].
pub static SAFEPOINT_SAMPLE_READY: Doorbell = Doorbell::new();

/// The part of `JavaThreadState` (`share/utilities/globalDefinitions.hpp`) that the handler tells apart.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum JavaState {
    InJava,
    InNative,
    Other,
}

/// A pending counter holds a number of samples above this many bits of their nanoseconds.
const WEIGHT_BITS: u32 = 46;

/// What can be requested. `InNative` here is a thread that waits in a page fault.
const REQUEST_KINDS: [(Purpose, Activity); 8] = [
    (Purpose::Cpu, Activity::Running),
    (Purpose::Wall, Activity::Running),
    (Purpose::Wall, Activity::InNative),
    (Purpose::Java, Activity::Running),
    (Purpose::Native, Activity::Running),
    (Purpose::Safepoint, Activity::Running),
    (Purpose::Runnable, Activity::Running),
    (Purpose::Code, Activity::Running),
];

/// By slot. Zeroed, so only the pages in use cost memory.
static PENDING: [PendingSamples; Slot::COUNT] = [const { PendingSamples::new() }; Slot::COUNT];
static STATE_OFFSET: AtomicI32 = AtomicI32::new(0);
static IN_JAVA_VALUE: AtomicU32 = AtomicU32::new(0);
static IN_NATIVE_VALUE: AtomicU32 = AtomicU32::new(0);

/// Sets how far beyond its anchor a Java thread has its `JavaThreadState`, and this JDK's values of
/// `_thread_in_Java` and `_thread_in_native`.
pub fn set_state_layout(offset: i32, in_java: u32, in_native: u32) {
    STATE_OFFSET.store(offset, Relaxed);
    IN_JAVA_VALUE.store(in_java, Relaxed);
    IN_NATIVE_VALUE.store(in_native, Relaxed);
}

/// The `JavaThreadState` of the thread of `slot`, if it is a Java thread.
#[inline]
pub(crate) fn get_java_state(slot: &Slot) -> Option<JavaState> {
    if slot.stack().is_empty() {
        return None;
    }
    let address = slot.anchor().wrapping_add_signed(STATE_OFFSET.load(Relaxed).into());
    Some(match LiveMemory::assume_guarded().u32(address).ok()? {
        value if value == IN_JAVA_VALUE.load(Relaxed) => JavaState::InJava,
        value if value == IN_NATIVE_VALUE.load(Relaxed) => JavaState::InNative,
        _ => JavaState::Other,
    })
}

pub(crate) struct PendingSamples {
    /// For each of [`REQUEST_KINDS`].
    counters: [AtomicU64; REQUEST_KINDS.len()],
    /// The cycle count of the last capture for a safepoint.
    safepoint_sample_time: AtomicU64,
}

/// Requests samples of one thread.
pub struct SampleRequester {
    timer: SignalTimer,
    slot: &'static Slot,
    has_coarse_clock: bool,
}

impl SampleRequester {
    /// For the thread that has `slot` under `number`. Once it no longer has, it is not captured.
    pub fn new(slot: &'static Slot, number: u32, tid: i32) -> Result<Self, Errno> {
        let cookie = u64::from(number) << 32 | slot.index() as u64;
        Ok(Self { timer: SignalTimer::new(tid, cookie)?, slot, has_coarse_clock: false })
    }

    /// Sets whether the thread's CPU clock advances in steps, so that its timer cannot fire at once.
    pub fn with_coarse_clock(self, has_coarse_clock: bool) -> Self {
        Self { has_coarse_clock, ..self }
    }

    /// Has the thread captured now, for a sample of `weight`. The caller must just have seen it runnable or
    /// in a page fault, since the signal would wake it from any other wait.
    pub fn request(&self, purpose: Purpose, activity: Activity, weight: u64) -> Result<(), Errno> {
        self.slot.note_sampled();
        // A signal that is still on its way serves this request too.
        let needs_queued_signal = self.has_coarse_clock && !self.has_pending();
        if let Some(index) = REQUEST_KINDS.iter().position(|&kind| kind == (purpose, activity)) {
            self.get_pending().add(index, 1, weight);
        }
        let decrement = |count: u16| count.checked_sub(1);
        match self.slot.deferred_samples.fetch_update(Relaxed, Relaxed, decrement) {
            Ok(_) => timer::fire_on_next_tick(self.timer.id),
            Err(_) if needs_queued_signal => self.timer.queue_signal(),
            Err(_) => self.timer.fire_now(),
        }
    }

    /// Whether the handler has yet to serve a request.
    pub fn has_pending(&self) -> bool {
        self.get_pending().counters.iter().any(|counter| counter.load(Relaxed) != 0)
    }

    /// Cancels the pending requests for `purpose`, and returns their count and weight.
    pub fn cancel(&self, purpose: Purpose) -> Option<(u32, u64)> {
        (0..REQUEST_KINDS.len())
            .filter(|&index| REQUEST_KINDS[index].0 == purpose)
            .filter_map(|index| self.get_pending().take(index))
            .reduce(|sum, (count, weight)| (sum.0 + count, sum.1 + weight))
    }

    /// The cycle count at which the thread was captured for a safepoint, if it has been since the last call.
    pub fn take_safepoint_sample_time(&self) -> Option<u64> {
        Some(self.get_pending().safepoint_sample_time.swap(0, Relaxed)).filter(|&time| time != 0)
    }

    fn get_pending(&self) -> &'static PendingSamples {
        &PENDING[self.slot.index()]
    }
}

impl PendingSamples {
    const fn new() -> Self {
        Self {
            counters: [const { AtomicU64::new(0) }; _],
            safepoint_sample_time: AtomicU64::new(0),
        }
    }

    /// The requests, slot and thread number that a signal's `cookie` names, unless that thread has ended.
    #[inline]
    pub fn find_by_cookie(cookie: u64) -> Option<(&'static Self, &'static Slot, u32)> {
        let index = cookie as u32 as usize;
        let number = (cookie >> 32) as u32;
        let slot = Slot::at(index).filter(|slot| slot.thread().0 == number)?;
        Some((PENDING.get(index)?, slot, number))
    }

    fn add(&self, index: usize, count: u32, weight: u64) {
        self.counters[index].fetch_add(u64::from(count) << WEIGHT_BITS | weight, Relaxed);
    }

    fn take(&self, index: usize) -> Option<(u32, u64)> {
        let counter = self.counters[index].swap(0, Relaxed);
        (counter != 0).then_some(((counter >> WEIGHT_BITS) as u32, counter % (1 << WEIGHT_BITS)))
    }

    /// Runs in the handler. A request for a state that the thread has left, or one that finds the queue
    /// full, stays pending until the next signal.
    #[inline]
    pub fn capture_all(
        &self,
        slot: &Slot,
        timer_id: i32,
        tag: Tag,
        mut capture: impl FnMut(Tag) -> bool,
    ) {
        let is_imprecise = slot.is_deferred_to_tick();
        let mut has_remainder = false;
        for (index, (purpose, activity)) in REQUEST_KINDS.into_iter().enumerate() {
            if self.counters[index].load(Relaxed) == 0 {
                continue;
            }
            let required_state = match purpose {
                Purpose::Java | Purpose::Safepoint | Purpose::Code => Some(JavaState::InJava),
                Purpose::Native => Some(JavaState::InNative),
                _ => None,
            };
            if required_state.is_some() && get_java_state(slot) != required_state {
                has_remainder = true;
                continue;
            }
            let Some((count, weight)) = self.take(index) else { continue };
            let role = if purpose == Purpose::Safepoint { Role::Hold } else { Role::Sample };
            if capture(Tag { purpose, activity, role, count, weight, is_imprecise, ..tag }) {
                if role == Role::Hold {
                    self.safepoint_sample_time.store(tag.cycles, Relaxed);
                    SAFEPOINT_SAMPLE_READY.ring();
                }
            } else if purpose == Purpose::Cpu {
                slot.lose(weight);
            } else {
                self.add(index, count, weight);
                has_remainder = true;
            }
        }
        if has_remainder {
            let _ = timer::fire_on_next_tick(timer_id);
        }
    }
}
