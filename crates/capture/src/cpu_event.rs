//! Samples a thread's CPU time by a perf `cpu-clock` event, which is independent of the scheduler tick.
//!
//! The first period is random, so a thread is sampled in proportion to its CPU time however soon it
//! ends. Later periods vary too, so that no loop stays in step with them.
//!
//! The signal is a standard one that nothing else uses. `SIGTRAP` would reach any crash reporter that the
//! application installs later, and a real-time signal turns into a fatal `SIGIO` past `ulimit -i`.

use core::ffi::c_int;
use core::sync::atomic::AtomicI32;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::cpu::{allow_misalignment, cycles, syscall, thread_pointer};
use crate::exclusive_cell::ExclusiveCell;
use crate::handler::{capture, count_cycles, handle, handler_of};
use crate::interrupted_call::hide_interruption;
use crate::{Errno, Slot, Tag, cpu_time_of, guard};

/// Of `linux/perf_event.h`.
const PERF_EVENT_IOC_ENABLE: usize = 0x2400;
const PERF_EVENT_IOC_DISABLE: usize = 0x2401;
const PERF_EVENT_IOC_PERIOD: usize = 0x4008_2404;

const SAMPLES_PER_PERIOD_CHANGE: u32 = 8;
/// The first period repeats until a handler replaces it, so it must not be short enough to slow a
/// thread that blocks the signal.
const MIN_FIRST_PERIOD: u64 = 100_000;

static SIGNAL: AtomicI32 = AtomicI32::new(0);
/// By file descriptor.
static EVENTS: [ExclusiveCell<EventState>; CpuEvent::MAX_DESCRIPTORS] =
    [const { ExclusiveCell::new(EventState::EMPTY) }; _];

#[derive(Clone, Copy)]
struct EventState {
    slot: Option<&'static Slot>,
    mean_period: u64,
    sample_count: u32,
    /// That of the event's thread, once a handler has confirmed it by the thread id.
    thread_pointer: u64,
}

/// An open perf event that signals one thread. It samples from `start` until it is dropped.
#[derive(Debug)]
pub struct CpuEvent {
    descriptor: c_int,
    slot: &'static Slot,
}

impl CpuEvent {
    /// An event's file descriptor must be below this.
    pub const MAX_DESCRIPTORS: usize = 1 << 16;

    /// Installs the handler if that has not been done, and returns the signal that events must send.
    pub fn install_handler() -> Result<c_int, Errno> {
        if let Some(signal) = get_signal() {
            let is_handled = handler_of(signal) > libc::SIG_IGN;
            return if is_handled { Ok(signal) } else { Err(Errno(libc::EBUSY)) };
        }
        let signal = [libc::SIGSTKFLT, libc::SIGPWR]
            .into_iter()
            .find(|&signal| handler_of(signal) == libc::SIG_DFL)
            .ok_or(Errno(libc::EBUSY))?;
        // SAFETY: the handler takes what SA_SIGINFO passes.
        unsafe { handle(signal, on_overflow as *const () as usize) }?;
        SIGNAL.store(signal, Release);
        Ok(signal)
    }

    /// Samples the thread of `slot` once per `mean_period` nanoseconds of its CPU time.
    ///
    /// # Safety
    /// `descriptor` must be a disabled `cpu-clock` event of that thread, and stay open until the result
    /// is dropped.
    pub unsafe fn start(descriptor: c_int, slot: &'static Slot, mean_period: u64) -> Self {
        let event = Self { descriptor, slot };
        slot.has_cpu_event.store(true, Relaxed);
        event.restart(mean_period);
        event
    }

    /// Changes the period, and starts it at a random phase.
    pub fn restart(&self, mean_period: u64) {
        let cell = &EVENTS[self.descriptor as usize];
        cell.take();
        set_period(self.descriptor, draw_below(mean_period).max(MIN_FIRST_PERIOD));
        cell.fill(EventState { slot: Some(self.slot), mean_period, ..EventState::EMPTY });
        if self.slot.has_cpu_event() {
            control_event(self.descriptor, PERF_EVENT_IOC_ENABLE, 0);
        }
    }
}

impl Drop for CpuEvent {
    fn drop(&mut self) {
        EVENTS[self.descriptor as usize].take();
        // A forked child has the descriptor too, so closing it may not end the signals.
        control_event(self.descriptor, PERF_EVENT_IOC_DISABLE, 0);
        self.slot.has_cpu_event.store(false, Relaxed);
    }
}

pub(crate) fn get_signal() -> Option<c_int> {
    Some(SIGNAL.load(Acquire)).filter(|&signal| signal != 0)
}

/// `siginfo_t` as a file descriptor's `O_ASYNC` fills it.
#[repr(C)]
struct PollInfo {
    _signal: c_int,
    _errno: c_int,
    code: c_int,
    _band: u64,
    descriptor: c_int,
}

#[unsafe(link_section = ".text.handler")]
extern "C" fn on_overflow(_: c_int, info: &PollInfo, context: &mut libc::ucontext_t) {
    const POLL_IN: c_int = 1;
    allow_misalignment(context);
    let start = cycles();
    let Some(cell) = EVENTS.get(info.descriptor as usize).filter(|_| info.code == POLL_IN) else {
        return;
    };
    guard::unblock_faults(context);
    cell.try_update(|event| event.take_sample(info.descriptor, context, start));
    count_cycles(start);
}

impl EventState {
    const EMPTY: Self = Self { slot: None, mean_period: 0, sample_count: 0, thread_pointer: 0 };

    #[inline]
    fn take_sample(
        &mut self,
        descriptor: c_int,
        context: &mut libc::ucontext_t,
        start: u64,
    ) -> Option<()> {
        let slot = self.slot?;
        let (thread, tid) = slot.thread();
        if self.thread_pointer != thread_pointer() {
            // A blocked signal can outlast its event, and the descriptor may be another thread's by now.
            // SAFETY: the call takes no arguments.
            if unsafe { syscall(libc::SYS_gettid, [0; 4]) } != Ok(tid as usize) {
                return None;
            }
            self.thread_pointer = thread_pointer();
        }
        // The CPU clock also covers overflows that were merged into this signal, and omits stolen time.
        let unaccounted = slot.take_unaccounted_cpu(cpu_time_of(CURRENT_THREAD)?);
        let weight = if self.sample_count == 0 {
            slot.note_sampled();
            // The first period was only a part of the mean.
            unaccounted.max(self.mean_period)
        } else {
            unaccounted
        };
        if !capture(
            slot,
            context,
            Tag { thread, count: 1, weight, cycles: start, ..Tag::default() },
        ) {
            slot.lose(weight);
        }
        if self.sample_count.is_multiple_of(SAMPLES_PER_PERIOD_CHANGE) {
            let spread = self.mean_period * 2 / 3;
            set_period(descriptor, self.mean_period - spread / 2 + draw_below(spread));
        }
        self.sample_count = self.sample_count.wrapping_add(1);
        if !hide_interruption(slot, context) {
            control_event(descriptor, PERF_EVENT_IOC_DISABLE, 0);
            slot.has_cpu_event.store(false, Relaxed);
        }
        Some(())
    }
}

/// The thread id that stands for the caller in a CPU clock's id.
const CURRENT_THREAD: i32 = 0;

/// A random number in `0..limit`, from the low bits of the cycle counter.
fn draw_below(limit: u64) -> u64 {
    const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
    let product = cycles().wrapping_mul(GOLDEN_RATIO);
    let random = (product ^ product >> 32).wrapping_mul(GOLDEN_RATIO);
    ((u128::from(random) * u128::from(limit)) >> 64) as u64
}

fn set_period(descriptor: c_int, period: u64) {
    control_event(descriptor, PERF_EVENT_IOC_PERIOD, &raw const period as usize);
}

fn control_event(descriptor: c_int, request: usize, argument: usize) {
    // SAFETY: the descriptor is an open perf event, and only `PERIOD` reads through its argument.
    let _ = unsafe { syscall(libc::SYS_ioctl, [descriptor as usize, request, argument, 0]) };
}
