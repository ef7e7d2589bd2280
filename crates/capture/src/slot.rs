//! What the handler knows about each thread.

use core::ops::Range;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU16, AtomicU32, AtomicU64};

use cupper_snapshot::Memory;

use crate::handler::SHARED;
use crate::{LiveMemory, labels};

/// Zeroed, so only the pages of slots in use cost memory.
static SLOTS: [Slot; Slot::COUNT] = [const { Slot::empty() }; Slot::COUNT];

/// By slot. They are read only if labels are in use, so they stay out of the slots' cache lines.
static JAVA_IDS: [AtomicU64; Slot::COUNT] = [const { AtomicU64::new(0) }; Slot::COUNT];
static UNLISTED: Slot = Slot::empty();

/// One thread's entry in the handler's table. A timer's signal carries the slot's index, since a
/// handler in a loaded library cannot use thread-local storage.
#[derive(Debug)]
#[repr(align(64))]
pub struct Slot {
    /// The thread's number above its Linux id, so that the two change together.
    thread: AtomicU64,
    /// The reading of the thread's CPU clock up to which samples and losses account for its time.
    accounted_cpu: AtomicU64,
    stack_low: AtomicU64,
    stack_high: AtomicU64,
    anchor: AtomicU64,
    lost_weight: AtomicU64,
    lost_samples: AtomicU32,
    /// How far past the anchor the VM notes a virtual thread's entry, or zero.
    entry: AtomicU16,
    /// How many more samples must wait for a scheduler tick.
    pub(crate) deferred_samples: AtomicU16,
    /// In microseconds: more unaccounted CPU time than this is no sampling error.
    cpu_tolerance: AtomicU32,
    pub(crate) has_cpu_event: AtomicBool,
    sampled: AtomicBool,
}

const _: () = assert!(size_of::<Slot>() == 64);

/// Samples of CPU time that found the queue full.
#[derive(Clone, Copy, Debug)]
pub struct Loss {
    /// How many.
    pub samples: u32,
    /// The CPU time that they stood for, in nanoseconds.
    pub weight: u64,
}

impl Slot {
    /// How many threads can be sampled at once.
    pub const COUNT: usize = 1 << 18;

    const fn empty() -> Self {
        Self {
            thread: AtomicU64::new(0),
            accounted_cpu: AtomicU64::new(0),
            stack_low: AtomicU64::new(0),
            stack_high: AtomicU64::new(0),
            anchor: AtomicU64::new(0),
            lost_weight: AtomicU64::new(0),
            lost_samples: AtomicU32::new(0),
            entry: AtomicU16::new(0),
            deferred_samples: AtomicU16::new(0),
            cpu_tolerance: AtomicU32::new(0),
            has_cpu_event: AtomicBool::new(false),
            sampled: AtomicBool::new(false),
        }
    }

    /// The slot at `index`, or nothing past [`Self::COUNT`].
    #[inline]
    pub fn at(index: usize) -> Option<&'static Self> {
        SLOTS.get(index)
    }

    /// The slot at `index`, cleared of its last thread, or nothing past [`Self::COUNT`].
    pub fn cleared(index: usize) -> Option<&'static Self> {
        let slot = SLOTS.get(index)?;
        slot.set_stack(0..0);
        slot.set_anchor(0);
        slot.set_entry(0);
        slot.set_java_id(0);
        slot.end_deferral();
        slot.sampled.store(false, Relaxed);
        Some(slot)
    }

    /// Stands in for that of a thread which has none yet.
    pub fn unlisted() -> &'static Self {
        &UNLISTED
    }

    /// This slot's place in the table.
    #[inline]
    pub fn index(&self) -> usize {
        (core::ptr::from_ref(self) as usize).wrapping_sub(SLOTS.as_ptr() as usize)
            / size_of::<Self>()
    }

    /// Sets the id under which the thread has its labels.
    pub fn set_java_id(&self, id: u64) {
        JAVA_IDS.get(self.index()).inspect(|known| known.store(id, Relaxed));
    }

    /// That id, or zero if no thread has had labels.
    #[inline]
    pub fn java_id(&self) -> u64 {
        JAVA_IDS.get(self.index()).filter(|_| labels::are_used()).map_or(0, |id| id.load(Relaxed))
    }

    /// Sets the number that captures carry, which is zero in a free slot, and the Linux thread id.
    pub fn set_thread(&self, number: u32, tid: i32) {
        self.thread.store(u64::from(number) << 32 | u64::from(tid as u32), Release);
    }

    /// What [`set_thread`](Self::set_thread) has set.
    #[inline]
    pub fn thread(&self) -> (u32, i32) {
        let both = self.thread.load(Acquire);
        ((both >> 32) as u32, both as i32)
    }

    /// The bounds of the thread's stack, which only Java threads have.
    #[inline]
    pub fn stack(&self) -> Range<u64> {
        let high = self.stack_high.load(Acquire);
        self.stack_low.load(Relaxed)..high
    }

    /// The address of the thread's `JavaFrameAnchor`.
    pub fn anchor(&self) -> u64 {
        self.anchor.load(Relaxed)
    }

    /// Where the frames of a virtual thread end in the thread's stack, if it is carrying one.
    #[inline]
    pub fn entry(&self) -> Option<u64> {
        let offset = Some(self.entry.load(Relaxed)).filter(|&offset| offset != 0)?;
        let entry = LiveMemory::assume_guarded().word(self.anchor() + u64::from(offset)).ok()?;
        self.stack().contains(&entry).then_some(entry)
    }

    /// Sets how far past its anchor a Java thread has its `ContinuationEntry`, if the JVM has those.
    pub fn set_entry(&self, offset: u16) {
        self.entry.store(offset, Relaxed);
    }

    /// Sets the bounds of the thread's stack. While they are empty, the handler estimates them.
    pub fn set_stack(&self, stack: Range<u64>) {
        self.stack_low.store(stack.start, Relaxed);
        self.stack_high.store(stack.end, Release);
    }

    /// Sets the address of the thread's `JavaFrameAnchor`. It is read with a guard and checked
    /// later, so it may dangle.
    pub fn set_anchor(&self, address: u64) {
        self.anchor.store(address, Relaxed);
    }

    /// Whether a sample has been taken since the slot was cleared.
    pub fn was_sampled(&self) -> bool {
        self.sampled.load(Relaxed)
    }

    /// Notes that an event will carry the thread's number.
    pub fn note_sampled(&self) {
        self.sampled.store(true, Relaxed);
    }

    /// What has been lost since the last call.
    pub fn take_loss(&self) -> Option<Loss> {
        let samples = self.lost_samples.swap(0, Acquire);
        (samples > 0).then(|| Loss { samples, weight: self.lost_weight.swap(0, Relaxed) })
    }

    pub(crate) fn lose(&self, weight: u64) {
        self.lost_weight.fetch_add(weight, Relaxed);
        self.lost_samples.fetch_add(1, Release);
        SHARED.any_lost.store(true, Release);
    }

    /// Whether a [`CpuEvent`](crate::CpuEvent) samples the thread.
    #[inline]
    pub fn has_cpu_event(&self) -> bool {
        self.has_cpu_event.load(Relaxed)
    }

    /// Whether the thread is sampled only on scheduler ticks, since a signal has interrupted one of its calls.
    #[inline]
    pub fn is_deferred_to_tick(&self) -> bool {
        self.deferred_samples.load(Relaxed) != 0
    }

    /// Lets the thread be signalled at any time again.
    pub fn end_deferral(&self) {
        self.deferred_samples.store(0, Relaxed);
    }

    /// The part of the clock reading `cpu_time` that nothing accounts for. Sampling error can make it negative.
    pub fn get_unaccounted_cpu(&self, cpu_time: u64) -> i64 {
        cpu_time.wrapping_sub(self.accounted_cpu.load(Relaxed)) as i64
    }

    /// Marks all CPU time up to the clock reading `cpu_time` as accounted for, and returns what was not.
    #[inline]
    pub fn take_unaccounted_cpu(&self, cpu_time: u64) -> u64 {
        cpu_time.saturating_sub(self.accounted_cpu.swap(cpu_time, Relaxed))
    }

    /// Marks `weight` more nanoseconds of CPU time as accounted for.
    pub fn add_accounted_cpu(&self, weight: u64) {
        self.accounted_cpu.fetch_add(weight, Relaxed);
    }

    /// Sets how many nanoseconds of unaccounted CPU time sampling error can explain.
    pub fn set_cpu_tolerance(&self, nanos: u64) {
        self.cpu_tolerance.store((nanos / 1000).try_into().unwrap_or(u32::MAX), Relaxed);
    }

    /// Whether more of the clock reading `cpu_time` is unaccounted for than sampling error can explain.
    pub fn exceeds_cpu_tolerance(&self, cpu_time: u64) -> bool {
        self.get_unaccounted_cpu(cpu_time) / 1000 > self.cpu_tolerance.load(Relaxed).into()
    }
}
