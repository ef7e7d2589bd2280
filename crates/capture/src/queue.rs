//! A queue of variable-length records, from any signal handler to one consumer.
//!
//! It has two halves, which [`Claims`] hands out. Each is always filled from its start, so the few pages
//! in use stay mapped and in cache, and the rest are address space that a burst can grow into.

use core::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64, Ordering};

use crate::Errno;
use crate::claims::{Claims, Fill, Reader};
use crate::record::{Capture, Captures, Purpose, Role};

/// The most bytes in each half.
const HALF: usize = 32 << 20;
/// Bytes of each half that are kept mapped however little is used.
const ALWAYS_WARM: usize = 128 << 10;
/// Beyond this, a burst takes its own page faults.
const MOST_WARMED: usize = 2 << 20;
const PAGE: usize = 4096;

#[derive(Debug)]
pub(crate) struct Queue {
    claims: Claims,
    /// How much of each half may be used.
    limit: AtomicU32,
    memory: AtomicPtr<u8>,
}

impl Queue {
    pub const fn new() -> Self {
        Self {
            claims: Claims { open: AtomicU64::new(0), committed: [const { AtomicU32::new(0) }; 2] },
            limit: AtomicU32::new(HALF as u32),
            memory: AtomicPtr::new(core::ptr::null_mut()),
        }
    }

    /// Gives the queue its memory. Only the first call succeeds, so there is one consumer.
    pub fn open(&'static self) -> Result<Consumer, Errno> {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        let (null, access) = (core::ptr::null_mut(), libc::PROT_READ | libc::PROT_WRITE);
        // SAFETY: a new anonymous mapping.
        let memory = unsafe { libc::mmap(null, 2 * HALF, access, flags, -1, 0) };
        if memory == libc::MAP_FAILED {
            return Err(Errno(libc::ENOMEM));
        }
        // SAFETY: advice on that mapping. A huge page would cost 2 MB for a few samples.
        unsafe { libc::madvise(memory, 2 * HALF, libc::MADV_NOHUGEPAGE) };
        self.memory
            .compare_exchange(null.cast(), memory.cast(), Ordering::Release, Ordering::Relaxed)
            .map_err(|_| Errno(libc::EBUSY))?;
        Ok(Consumer {
            queue: self,
            reader: Reader::default(),
            warm: [0; 2],
            read_bytes: 0,
            fullest: 0,
        })
    }

    /// Caps the bytes of both halves together.
    pub fn set_limit(&self, bytes: usize) {
        self.limit.store((bytes / 2).min(HALF) as u32, Ordering::Relaxed);
    }

    /// Returns the fraction of the open half that is in use.
    #[inline]
    pub fn get_load(&self) -> f64 {
        let bytes = self.claims.open.load(Ordering::Relaxed) as u32;
        (f64::from(bytes) / f64::from(self.limit.load(Ordering::Relaxed).max(1))).min(1.0)
    }

    /// Claims `length` bytes and lets `write` fill them. Returns what the open half then holds, or
    /// nothing if it is full for `purpose`. The queue must be open.
    ///
    /// The last eighth is reserved for CPU samples, and the one before it for the other clocks, so that no
    /// event whose rate the application decides can crowd them out.
    #[inline]
    pub fn push(
        &self,
        purpose: Purpose,
        length: usize,
        write: impl FnOnce(*mut u8),
    ) -> Option<Fill> {
        let eighths = match purpose {
            Purpose::Cpu => 8,
            _ if purpose.clock().is_some() => 7,
            _ => 6,
        };
        let limit = self.limit.load(Ordering::Relaxed) as usize / 8 * eighths;
        self.claims.claim(length, limit, |half, start| write(self.half(half).wrapping_add(start)))
    }

    fn half(&self, half: usize) -> *mut u8 {
        self.memory.load(Ordering::Acquire).wrapping_add(half * HALF)
    }
}

/// The reading end of the queue.
#[derive(Debug)]
pub struct Consumer {
    queue: &'static Queue,
    reader: Reader,
    /// Bytes of each half whose pages are mapped.
    warm: [usize; 2],
    /// Of a half whose reading was broken off.
    read_bytes: usize,
    /// The most bytes that a half has held.
    fullest: usize,
}

impl Consumer {
    /// Returns the fraction of the process's queue that awaits its consumer, from 0 to 1.
    #[inline]
    pub fn get_queue_load() -> f64 {
        crate::handler::SHARED.queue.get_load()
    }

    /// Passes `each` every capture that was begun before this call. Returns false if a handler is
    /// still writing one; the rest are then kept for the next call.
    pub fn drain(&mut self, mut each: impl FnMut(Capture)) -> bool {
        self.drain_while(|| true, |_, capture| each(capture))
    }

    /// Likewise, but it also keeps the rest as soon as there is no more time. Captures come in groups, and
    /// `each` is told their place there. All of a group were complete before its first is passed.
    pub fn drain_while(
        &mut self,
        has_time: impl Fn() -> bool,
        mut each: impl FnMut(usize, Capture),
    ) -> bool {
        self.reader.drain(&self.queue.claims, |fill| {
            self.warm[fill.half] = self.warm[fill.half].max(fill.bytes);
            self.fullest = self.fullest.max(fill.bytes);
            let start = self.queue.half(fill.half).wrapping_add(self.read_bytes);
            // SAFETY: every claim on these bytes is committed, each is one record, and the half takes no
            // new claim until the reader swaps it back in.
            let mut captures = unsafe { Captures::new(start, fill.bytes - self.read_bytes) };
            core::iter::from_fn(|| has_time().then(|| captures.next())?)
                .filter(|capture| capture.tag.role != Role::Void)
                .enumerate()
                .for_each(|(place, capture)| each(place, capture));
            let is_finished = captures.bytes_left() == 0;
            self.read_bytes = if is_finished { 0 } else { fill.bytes - captures.bytes_left() };
            is_finished
        })
    }

    /// Whether there is nothing to drain.
    pub fn is_empty(&self) -> bool {
        self.reader.is_empty(&self.queue.claims)
    }

    /// Gives back the pages of the half that is not in use. The next drain swaps the halves.
    pub fn release_idle_half(&mut self) {
        if let Some(idle) = self.reader.idle_half() {
            // SAFETY: nobody has a claim on that half.
            unsafe { libc::madvise(self.queue.half(idle).cast(), HALF, libc::MADV_DONTNEED) };
            (self.warm[idle], self.fullest) = (0, 0);
        }
    }

    /// Maps pages ahead of demand in the half that is not in use, since a page fault costs a handler
    /// more than its whole copy.
    pub fn warm_idle_half(&mut self) {
        if let Some(idle) = self.reader.idle_half() {
            let wanted = (self.fullest + self.fullest / 4).clamp(ALWAYS_WARM, MOST_WARMED);
            for offset in (self.warm[idle]..wanted).step_by(PAGE) {
                // SAFETY: within a half that nobody has a claim on.
                unsafe { self.queue.half(idle).add(offset).write_volatile(0) };
            }
            self.warm[idle] = self.warm[idle].max(wanted);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicBool;

    use super::*;
    use crate::record::{Header, Tag};

    fn push(queue: &Queue, thread: u32, weight: u64, stack_length: usize) -> bool {
        let length = Header::record_length(stack_length);
        let alone = Header::alone(Tag { thread, weight, ..Tag::default() });
        let header = Header { length: length as u32, stack_length: stack_length as u32, ..alone };
        // SAFETY: the claim has room for the header and the stack.
        let write = |record: *mut u8| unsafe {
            record.cast::<Header>().write(header);
            Header::stack(record).write_bytes(weight as u8, stack_length);
        };
        queue.push(Purpose::Cpu, length, write).is_some()
    }

    #[test]
    fn concurrent_records_arrive_once_whole_and_in_order() {
        static QUEUE: Queue = Queue::new();
        const EACH: u64 = 20_000;
        let mut consumer = QUEUE.open().unwrap();
        let mut next = [0; 4];
        std::thread::scope(|scope| {
            for thread in 0..4 {
                scope.spawn(move || {
                    for number in 0..EACH {
                        while !push(&QUEUE, thread, number, (number * 37 % 2000) as usize) {
                            std::thread::yield_now();
                        }
                    }
                });
            }
            while next != [EACH; 4] {
                consumer.drain(|capture| {
                    let expected = &mut next[capture.tag.thread as usize];
                    assert_eq!(capture.tag.weight, *expected);
                    assert!(
                        capture.snapshot.stack.bytes.iter().all(|&byte| byte == *expected as u8)
                    );
                    *expected += 1;
                });
                consumer.warm_idle_half();
            }
        });
        assert!(consumer.is_empty());
    }

    #[test]
    fn a_drain_that_is_broken_off_goes_on_where_it_was() {
        static QUEUE: Queue = Queue::new();
        let (mut consumer, mut weights) = (QUEUE.open().unwrap(), Vec::new());
        for weight in 0..100 {
            push(&QUEUE, 0, weight, 100 * weight as usize);
            let turns = std::cell::Cell::new(weight % 7 / 5 * 3);
            let has_time = || turns.replace(turns.get().saturating_sub(1)) > 0;
            consumer.drain_while(has_time, |_, capture| weights.push(capture.tag.weight));
        }
        assert!(weights.len() < 100 && consumer.drain(|capture| weights.push(capture.tag.weight)));
        assert!(weights.into_iter().eq(0..100));
    }

    #[test]
    fn a_full_queue_refuses_and_then_recovers() {
        static QUEUE: Queue = Queue::new();
        let mut consumer = QUEUE.open().unwrap();
        let accepted = (0..100).filter(|_| push(&QUEUE, 0, 1, 1 << 20)).count();
        assert_eq!(accepted, 31);
        let mut drained = 0;
        assert!(consumer.drain(|_| drained += 1));
        assert_eq!(drained, accepted);
        assert!(push(&QUEUE, 0, 1, 1 << 20));
    }

    #[test]
    fn other_events_leave_room_for_cpu_samples() {
        static QUEUE: Queue = Queue::new();
        let _consumer = QUEUE.open().unwrap();
        let counts = [Purpose::Alloc, Purpose::Wall, Purpose::Cpu].map(|purpose| {
            (0..100).filter(|_| QUEUE.push(purpose, 1 << 20, |_| {}).is_some()).count()
        });
        assert_eq!(counts, [24, 4, 4]);
        assert_eq!(QUEUE.get_load(), 1.0);
    }

    #[test]
    fn a_record_in_progress_holds_its_half_back() {
        static QUEUE: Queue = Queue::new();
        let mut consumer = QUEUE.open().unwrap();
        let checked = AtomicBool::new(false);
        push(&QUEUE, 0, 1, 0);
        QUEUE.push(Purpose::Cpu, Header::record_length(0), |_| {
            assert!(!consumer.drain(|_| panic!("read too early")));
            checked.store(true, Ordering::Relaxed);
        });
        assert!(checked.into_inner() && !consumer.is_empty());
    }
}
