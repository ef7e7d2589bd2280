//! Samples a thread when one of its perf events overflows.
//!
//! The signal is `SIGTRAP`. From Linux 6.1 on, the kernel can hold that back until the thread returns to
//! user code, so it interrupts no system call. And unlike a real-time signal, it cannot pile up.

use core::ffi::{c_int, c_void};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use cupper_snapshot::Registers;

use crate::cpu::{allow_misalignment, cycles, syscall};
use crate::exclusive_cell::ExclusiveCell;
use crate::handler::{capture_at, count_cycles, handle, handler_of, interrupted};
use crate::{Errno, Note, Purpose, Slot, Tag, guard};

/// How many perf events one thread can have.
pub const MOST_PERF_EVENTS: usize = 6;
/// The upper half of our events' `sig_data`. The lower half is their place in the table.
const MARK: u64 = 0x6375_7070 << 32;
const TRAP_PERF: c_int = 6;
/// Before Linux 4.14, a descriptor's signal has this code, which is also a breakpoint's, and this band.
const POLL_IN: (c_int, u64) = (1, (libc::POLLIN | libc::POLLRDNORM) as u64);
/// Of `perf_event_mmap_page`, and of its records (`linux/perf_event.h`).
const DATA_HEAD: usize = 1024;
const DATA_TAIL: usize = 1032;
const RECORD_SAMPLE: u32 = 9;
/// Addresses from here on mark a context within a call chain.
const CONTEXT_MAX: u64 = -4095i64 as u64;
const MOST_KERNEL_FRAMES: usize = 64;

/// An event, and how much of its count has been sampled.
type Entry = ExclusiveCell<(PerfEvent, u64)>;

/// By slot, and by descriptor the place of each event plus one. Zeroed, so only the pages in use cost memory.
static EVENTS: [[Entry; MOST_PERF_EVENTS]; Slot::COUNT] =
    [const { [const { Entry::new((PerfEvent::EMPTY, 0)) }; _] }; _];
static PLACES: [AtomicU32; 1 << 20] = [const { AtomicU32::new(0) }; _];
static IS_HANDLED: AtomicBool = AtomicBool::new(false);

/// An open perf event of one thread.
#[derive(Clone, Copy, Debug)]
pub struct PerfEvent {
    /// What its samples are for.
    pub purpose: Purpose,
    /// The count between two of them.
    pub period: u64,
    /// Its file descriptor.
    pub descriptor: c_int,
    /// Whether it counts in the kernel too, where it can overflow many times for one signal.
    pub counts_kernel: bool,
    /// The address of its two mapped pages and the size of one, or zeroes.
    pub ring: (usize, usize),
}

/// One of a thread's places for a perf event.
#[derive(Clone, Copy, Debug)]
pub struct PerfPlace(usize);

impl PerfPlace {
    /// Installs the handler, unless another has `SIGTRAP`.
    pub fn prepare() -> Result<(), Errno> {
        if handles_traps() && handler_of(libc::SIGTRAP) > libc::SIG_IGN {
            return Ok(());
        } else if handler_of(libc::SIGTRAP) != libc::SIG_DFL {
            return Err(Errno(libc::EBUSY));
        }
        // SAFETY: it takes what SA_SIGINFO passes.
        unsafe { handle(libc::SIGTRAP, trap_handler()) }?;
        IS_HANDLED.store(true, Release);
        Ok(())
    }

    /// `index` is below [`MOST_PERF_EVENTS`].
    pub fn new(slot: &Slot, index: usize) -> Self {
        Self(slot.index() * MOST_PERF_EVENTS + index)
    }

    /// What its event's signals must carry.
    pub fn signal_data(self) -> u64 {
        MARK | self.0 as u64
    }

    /// Samples by `event` from now on.
    ///
    /// # Safety
    /// Its descriptor and ring must stay as they are until [`vacate`](Self::vacate).
    pub unsafe fn occupy(self, event: PerfEvent) {
        PLACES
            .get(event.descriptor as usize)
            .inspect(|place| place.store(self.0 as u32 + 1, Relaxed));
        EVENTS.as_flattened()[self.0].fill((event, 0));
    }

    /// Returns how much of the event's count no sample stands for, as far as that is known.
    pub fn vacate(self) -> u64 {
        let entry = EVENTS.as_flattened()[self.0].take();
        entry.map_or(0, |(event, counted)| event.unsampled(counted))
    }
}

/// `siginfo_t` as a perf event fills it, in either of its ways.
#[repr(C)]
struct TrapInfo {
    _signal: c_int,
    _errno: c_int,
    code: c_int,
    address_or_band: u64,
    data_or_descriptor: u64,
}

pub(crate) fn handles_traps() -> bool {
    IS_HANDLED.load(Acquire)
}

pub(crate) fn trap_handler() -> usize {
    on_trap as *const () as usize
}

extern "C" fn on_trap(signal: c_int, info: &TrapInfo, context: *mut c_void) {
    // SAFETY: the kernel passes the interrupted context.
    let interrupted_context = unsafe { &*context.cast() };
    allow_misalignment(interrupted_context);
    let (start, data) = (cycles(), info.data_or_descriptor);
    let place = match info.code {
        TRAP_PERF if data >> 32 == MARK >> 32 => Some(data as u32),
        code if code == libc::SI_SIGIO || (code, info.address_or_band) == POLL_IN => {
            PLACES.get(data as u32 as usize).and_then(|place| place.load(Relaxed).checked_sub(1))
        }
        // A breakpoint in native code ends the process, as it would without us.
        1.. if info.code != TRAP_PERF => {
            // SAFETY: the kernel has passed these, and both calls of libc may be made in a handler.
            return unsafe {
                if !guard::pass_on(signal, core::ptr::from_ref(info).cast_mut().cast(), context) {
                    _ = (libc::signal(signal, libc::SIG_DFL), libc::raise(signal));
                }
            };
        }
        // Past `ulimit -i`, the kernel sends our signals with no word of their cause.
        _ => None,
    };
    let Some((index, cause)) =
        place.map(|place| (place as usize / MOST_PERF_EVENTS, place as usize % MOST_PERF_EVENTS))
    else {
        return;
    };
    // SAFETY: the call takes no arguments.
    let tid = unsafe { syscall(libc::SYS_gettid, [0; 4]) };
    // A signal may outlast its event, and the slot that thread.
    let Some(slot) = Slot::at(index).filter(|slot| tid == Ok(slot.thread().1 as usize)) else {
        return;
    };
    guard::unblock_faults(interrupted_context);
    let registers = interrupted(interrupted_context);
    // Signals that come together become one.
    for (index, entry) in EVENTS[index].iter().enumerate() {
        entry.try_update(|(event, counted)| {
            *counted += event.sample(slot, registers, *counted, index == cause)
        });
    }
    count_cycles(start);
}

impl PerfEvent {
    const EMPTY: Self = Self {
        purpose: Purpose::Cpu,
        period: 0,
        descriptor: 0,
        counts_kernel: false,
        ring: (0, 0),
    };

    fn unsampled(&self, counted: u64) -> u64 {
        let mut count = 0u64;
        if self.counts_kernel {
            // SAFETY: the descriptor is the event's, and the pointer is to a local of 8 bytes.
            let _ = unsafe {
                syscall(libc::SYS_read, [self.descriptor as usize, &raw mut count as usize, 8, 0])
            };
        }
        count.saturating_sub(counted)
    }

    /// Captures what is due, and returns the count that this stands for.
    fn sample(&self, slot: &Slot, registers: Registers, counted: u64, has_signalled: bool) -> u64 {
        let (mut due, mut sampled) = (self.unsampled(counted), 0);
        if !self.counts_kernel && has_signalled {
            due = self.period;
        }
        let mut capture = |weight, kernel_frames: &[u8]| {
            let tag = Tag {
                thread: slot.thread().0,
                count: 1,
                weight,
                cycles: cycles(),
                purpose: self.purpose,
                ..Tag::default()
            };
            slot.note_sampled();
            if !capture_at(slot, registers, tag, Note { text: kernel_frames, ..Note::default() }) {
                crate::lose(tag);
            }
            sampled += weight;
            sampled
        };
        let mut rest = due;
        self.for_each_kernel_stack(|frames| {
            rest = due.saturating_sub(capture(self.period, frames))
        });
        if rest >= self.period || has_signalled && rest == due && rest > 0 {
            capture(rest, &[]);
        }
        sampled
    }

    /// Passes `each` the addresses in each sample that the ring holds, and empties it.
    fn for_each_kernel_stack(&self, mut each: impl FnMut(&[u8])) {
        let (ring @ 1.., page) = self.ring else { return };
        // SAFETY: the offsets are aligned, and within the two pages.
        let word = |offset: usize| unsafe { AtomicU64::from_ptr((ring + offset) as *mut u64) };
        let data = |offset: u64| word(page + (offset as usize & (page - 8))).load(Relaxed);
        let (head, mut tail) = (word(DATA_HEAD).load(Acquire), word(DATA_TAIL).load(Relaxed));
        while head.wrapping_sub(tail).wrapping_sub(1) < page as u64 {
            let (kind, size) = (data(tail) as u32, data(tail) >> 48);
            if kind == RECORD_SAMPLE {
                let chain = (tail + 16..tail + size)
                    .step_by(8)
                    .map(data)
                    .filter(|&address| address < CONTEXT_MAX);
                let mut frames = [[0; 8]; MOST_KERNEL_FRAMES];
                let count = frames
                    .iter_mut()
                    .zip(chain)
                    .map(|(frame, address)| *frame = address.to_ne_bytes())
                    .count();
                each(frames[..count].as_flattened());
            }
            tail += size.max(8);
        }
        word(DATA_TAIL).store(head, Release);
    }
}
