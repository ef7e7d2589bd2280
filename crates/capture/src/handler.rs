//! The sampling signal's handler.

use core::ffi::c_int;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicI32, AtomicU16, AtomicU32, AtomicU64};
use core::{mem, ptr};

use cupper_snapshot::{Memory, Registers};

use crate::carried::{Moment, Passenger};
use crate::copy::{Subject, read_anchor};
use crate::cpu::{about_a_millisecond, allow_misalignment, context_beneath, cycles, registers};
use crate::interrupted_call::hide_interruption;
use crate::queue::Queue;
use crate::sample_request::PendingSamples;
use crate::stack_range::used_stack;
use crate::thread_name::NameSource;
use crate::{Consumer, Doorbell, Errno, LiveMemory, Note, Slot, Tag, cpu_event, guard};

/// Rung when enough captures are waiting to be worth a drain.
pub static BACKLOG: Doorbell = Doorbell::new();

/// All that the handler touches on every sample, on one cache line.
#[repr(align(64))]
pub(crate) struct Shared {
    pub queue: Queue,
    pub stack_limit: AtomicU32,
    pub locals_size: AtomicU64,
    cycles: AtomicU64,
    signal: AtomicI32,
    poll_field: AtomicU16,
    pub any_lost: AtomicBool,
    /// Whether any thread has had labels.
    pub has_labels: AtomicBool,
}

const _: () = assert!(size_of::<Shared>() == 64);

pub(crate) static SHARED: Shared = Shared {
    queue: Queue::new(),
    stack_limit: AtomicU32::new(0),
    locals_size: AtomicU64::new(0),
    cycles: AtomicU64::new(0),
    signal: AtomicI32::new(0),
    poll_field: AtomicU16::new(0),
    any_lost: AtomicBool::new(false),
    has_labels: AtomicBool::new(false),
};

/// How samples are taken.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// The most bytes of a stack that are copied.
    pub stack_limit: u32,
    /// The most bytes that the queue takes.
    pub queue_limit: usize,
}

impl Settings {
    /// Uses these from the next sample on.
    pub fn apply(self) {
        SHARED.queue.set_limit(self.queue_limit);
        SHARED.stack_limit.store(self.stack_limit, Relaxed);
    }
}

/// Installs the handler on a real-time signal that nobody handles, once per process. Returns the
/// signal and the reading end of the queue.
pub fn install(_proof_of_guard: LiveMemory) -> Result<(c_int, Consumer), Errno> {
    // Libraries take signals from either end: the JDK's own I/O takes SIGRTMAX - 2, on first use.
    let signal = (libc::SIGRTMIN() + 8..libc::SIGRTMAX() - 8)
        .rev()
        .find(|&signal| handler_of(signal) == libc::SIG_DFL)
        .ok_or(Errno(libc::EBUSY))?;
    let consumer = SHARED.queue.open()?;
    // SAFETY: it takes what SA_SIGINFO passes.
    unsafe { handle(signal, on_signal as *const () as usize) }?;
    SHARED.signal.store(signal, Release);
    Ok((signal, consumer))
}

/// The handler runs on the thread's signal stack if it has one: a goroutine's own has no room for it.
/// Other signals wait for it, since one whose handler never returned would leave a claim open for good.
///
/// # Safety
/// `handler` must take a signal's number, its `siginfo_t` and its context.
pub(crate) unsafe fn handle(signal: c_int, handler: usize) -> Result<(), Errno> {
    // SAFETY: all zeroes is a valid `sigaction`, and the caller vouches for the handler.
    let status = unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        action.sa_sigaction = handler;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART | libc::SA_ONSTACK;
        libc::sigfillset(&mut action.sa_mask);
        guard::FAULTS.into_iter().for_each(|fault| _ = libc::sigdelset(&mut action.sa_mask, fault));
        libc::sigaction(signal, &action, ptr::null_mut())
    };
    if status == 0 { Ok(()) } else { Err(Errno(libc::EINVAL)) }
}

/// Tells the handler how far beyond its anchor a thread has the pc of its last safepoint poll.
pub fn note_poll_field(distance: u16) {
    SHARED.poll_field.store(distance, Relaxed);
}

/// Whether the sampling signals still have handlers. Someone may wrap ours, but without any the next
/// signal would kill the process.
pub fn still_installed() -> bool {
    let is_handled = |signal| handler_of(signal) > libc::SIG_IGN;
    signal().is_some_and(is_handled) && cpu_event::get_signal().is_none_or(is_handled)
}

/// The set of the sampling signals, with bit 0 for signal 1.
pub fn get_sampling_signals() -> u64 {
    let signals = [signal(), cpu_event::get_signal()].into_iter().flatten();
    signals.fold(0, |set, signal| set | 1 << (signal - 1))
}

/// The time that threads have spent on capturing themselves so far, by [`cycles`].
pub fn handler_cycles() -> u64 {
    SHARED.cycles.load(Relaxed)
}

/// Whether any slot has gained a [`Loss`](crate::Loss) since the last call.
pub fn take_any_lost() -> bool {
    SHARED.any_lost.swap(false, Acquire)
}

pub(crate) fn signal() -> Option<c_int> {
    Some(SHARED.signal.load(Acquire)).filter(|&signal| signal != 0)
}

pub(crate) fn handler_of(signal: c_int) -> usize {
    // SAFETY: all zeroes is a valid `sigaction`, and this only reads the signal's.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action);
        action.sa_sigaction
    }
}

/// `siginfo_t` as a POSIX timer fills it.
#[repr(C)]
struct TimerInfo {
    _signal: c_int,
    _errno: c_int,
    code: c_int,
    _padding: c_int,
    timer: c_int,
    _overrun: c_int,
    cookie: u64,
}

/// Each page of code or data that a sample touches costs a miss in the TLB, so its functions share a section.
#[unsafe(link_section = ".text.handler")]
extern "C" fn on_signal(_: c_int, info: &TimerInfo, context: &mut libc::ucontext_t) {
    allow_misalignment(context);
    let start = cycles();
    if info.code != libc::SI_TIMER {
        return;
    }
    guard::unblock_faults(context);
    if let Some((pending, slot, thread)) = PendingSamples::find_by_cookie(info.cookie) {
        let tag = Tag { thread, cycles: start, ..Tag::default() };
        pending.capture_all(slot, info.timer, tag, |tag| capture(slot, context, tag));
        hide_interruption(slot, context);
    }
    count_cycles(start);
}

/// Counts the time since `start` as the profiler's. A capture that took far longer than any can was
/// preempted, and counts as a short one.
#[inline]
pub(crate) fn count_cycles(start: u64) {
    let (cycles, longest) = (cycles().saturating_sub(start), about_a_millisecond());
    SHARED.cycles.fetch_add(if cycles < longest { cycles } else { longest / 256 }, Relaxed);
}

/// Returns false if the queue is full.
#[unsafe(link_section = ".text.handler")]
pub(crate) fn capture(slot: &Slot, context: &libc::ucontext_t, tag: Tag) -> bool {
    capture_at(slot, interrupted(context), tag, Note::default())
}

/// What the thread was doing. If another signal arrives together with ours, the kernel
/// stacks one signal frame on the other, and `context` shows that handler about to start.
#[inline]
pub(crate) fn interrupted(context: &libc::ucontext_t) -> Registers {
    const MOST_SIGNALS: usize = 4;
    let contexts = core::iter::successors(Some(context), |context| context_beneath(context));
    registers(contexts.take(1 + MOST_SIGNALS).last().unwrap_or(context))
}

/// Copies the current thread, as of `registers`.
#[unsafe(link_section = ".text.handler")]
pub(crate) fn capture_at(slot: &Slot, registers: Registers, tag: Tag, note: Note) -> bool {
    let mut anchor = read_anchor(slot.anchor());
    if anchor.sp == 0 && slot.anchor() != 0 {
        let field = slot.anchor() + u64::from(SHARED.poll_field.load(Relaxed));
        anchor.pc = LiveMemory::assume_guarded().word(field).unwrap_or(0);
    }
    let used = used_stack(slot, registers.sp(), anchor.sp);
    let passenger = Passenger::of(slot, if anchor.sp == 0 { Moment::InJava } else { Moment::Any });
    let name = NameSource::for_current_thread(slot);
    Subject { registers, anchor, used, passenger, java_id: slot.java_id(), name }.push(
        tag,
        note,
        |_| true,
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_for_a_cpu_is_no_cost_of_ours() {
        let before = handler_cycles();
        count_cycles(cycles() - 8 * about_a_millisecond());
        assert!((1..about_a_millisecond()).contains(&(handler_cycles() - before)));
    }
}
