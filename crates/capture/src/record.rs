//! How a capture lies in the queue: a header, the stack's bytes, a note, labels, the thread's name, and what a carrier was carrying.

use core::marker::PhantomData;
use core::slice;

use cupper_snapshot::{Anchor, Gap, Registers, Snapshot, Stack};

use crate::cpu::prefetch;
use crate::stack_range::GAP_ALIGNMENT;
use crate::{ThreadName, carried, thread_name};

const PREFETCHED_LINES: usize = 256;
/// Copies are fastest between whole cache lines.
pub(crate) const CACHE_LINE: usize = 64;

/// Which sampler a capture is for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Purpose {
    /// CPU time.
    #[default]
    Cpu,
    /// Wall time.
    Wall,
    /// Wall time in Java code.
    Java,
    /// Wall time in native methods.
    Native,
    /// The time to reach a safepoint poll.
    Safepoint,
    /// The wall time of virtual threads that have no carrier.
    Unmounted,
    /// Threads that HPROF would count as running.
    Runnable,
    /// Program counters in Java code.
    Code,
    /// Bytes of the Java heap.
    Alloc,
    /// Waits for a monitor.
    Monitor,
    /// Parks for a lock.
    Park,
    /// Bytes from `malloc`.
    Malloc,
    /// Waits for a pthread lock.
    NativeLock,
    /// The perf event of this number.
    Counter(u8),
}

impl Purpose {
    /// Those that are sampled by a clock.
    pub const CLOCKED: [Self; 8] = [
        Self::Cpu,
        Self::Wall,
        Self::Java,
        Self::Native,
        Self::Safepoint,
        Self::Unmounted,
        Self::Runnable,
        Self::Code,
    ];

    /// Its place in [`CLOCKED`](Self::CLOCKED).
    #[inline]
    pub fn clock(self) -> Option<usize> {
        Self::CLOCKED.iter().position(|&clocked| clocked == self)
    }
}

/// What a trigger knows beyond the stack. Its [`Purpose`] says what that means.
#[derive(Clone, Copy, Debug, Default)]
pub struct Note<'a> {
    /// Such as a size.
    pub numbers: [u64; 3],
    /// Such as the name of a class. It is cut at 2 KB.
    pub text: &'a [u8],
}

/// How a record's stack and weight go together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    /// It has both.
    #[default]
    Sample,
    /// It has a stack, for which tallies follow.
    Hold,
    /// It has a weight, for the thread's held stack.
    Tally,
    /// Likewise, and that stack is not needed again.
    LastTally,
    /// The thread moved while it was copied. Consumers never see one.
    Void,
}

/// What a thread was doing, as far as can be told without its stack.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Activity {
    /// On a CPU, or ready for one.
    #[default]
    Running,
    /// Off the CPU in a native method or a page fault.
    InNative,
    /// Waiting to enter a monitor.
    OnMonitor,
    /// Waiting for a collection's pause to end.
    Paused,
    /// Waiting within the VM during a safepoint, which is the cause unless Java code has asked to wait.
    AtSafepoint,
    /// Waiting within the VM for anything else.
    InVm,
}

/// What a record stands for.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tag {
    /// The number that the thread's [`Slot`](crate::Slot) held.
    pub thread: u32,
    /// How many samples.
    pub count: u32,
    /// What they stand for together: nanoseconds, bytes or a count.
    pub weight: u64,
    /// When the first was taken, by [`cycles`](crate::cycles).
    pub cycles: u64,
    /// For which sampler.
    pub purpose: Purpose,
    /// Whether it has a stack, a weight or both.
    pub role: Role,
    /// What the thread was doing.
    pub activity: Activity,
    /// Whether the capture has waited for a scheduler tick, and so may show other code than was running.
    pub is_imprecise: bool,
}

#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub(crate) struct Header {
    pub length: u32,
    pub stack_length: u32,
    /// Where the part about a virtual thread begins, or zero.
    pub carried_at: u32,
    pub capped: bool,
    /// The length of the section with the thread's name, in words.
    pub name_words: u8,
    pub text_length: u16,
    pub labels_length: u16,
    /// The [`Gap`] in the stack copy. Its offset is in units of [`GAP_ALIGNMENT`], so that both fields fit in padding.
    pub gap_offset: u16,
    pub gap_length: u32,
    pub numbers: [u64; 3],
    pub tag: Tag,
    pub registers: Registers,
    pub anchor: Anchor,
    pub stack_start: u64,
}

impl Header {
    /// Of a record with nothing more.
    pub fn alone(tag: Tag) -> Self {
        Self {
            length: size_of::<Self>() as u32,
            stack_length: 0,
            carried_at: 0,
            capped: false,
            name_words: 0,
            text_length: 0,
            labels_length: 0,
            gap_offset: 0,
            gap_length: 0,
            numbers: [0; _],
            tag,
            registers: Registers::of_frame(0, 0, None),
            anchor: Anchor::default(),
            stack_start: 0,
        }
    }

    pub fn record_length(stack_length: usize) -> usize {
        size_of::<Self>() + stack_length.next_multiple_of(CACHE_LINE)
    }

    pub fn stack(record: *mut u8) -> *mut u8 {
        record.wrapping_add(size_of::<Self>())
    }
}

/// One record, not yet walked.
#[derive(Clone, Copy, Debug)]
pub struct Capture<'a> {
    /// What it stands for.
    pub tag: Tag,
    /// The thread at that moment. A tally's is empty.
    pub snapshot: Snapshot<'a>,
    /// What its trigger has noted.
    pub note: Note<'a>,
    /// The thread's span and then its pairs, as [`set_labels`](crate::set_labels) took them, or nothing.
    pub labels: &'a [u8],
    /// The platform thread's name, if that could be read.
    pub thread_name: Option<ThreadName<'a>>,
}

pub(crate) struct Captures<'a> {
    next: *mut u8,
    end: *mut u8,
    memory: PhantomData<&'a [u8]>,
}

impl Captures<'_> {
    /// # Safety
    /// The bytes must be whole records that nobody writes to while they are read.
    pub unsafe fn new(start: *mut u8, length: usize) -> Self {
        Self { next: start, end: start.wrapping_add(length), memory: PhantomData }
    }

    pub fn bytes_left(&self) -> usize {
        self.end.addr().saturating_sub(self.next.addr())
    }
}

impl<'a> Iterator for Captures<'a> {
    type Item = Capture<'a>;

    fn next(&mut self) -> Option<Capture<'a>> {
        if self.next >= self.end {
            return None;
        }
        // SAFETY: a record starts here, by the promise given to `new`.
        let (header, bytes, carried) = unsafe {
            let header = &*self.next.cast::<Header>();
            let texts = usize::from(header.text_length)
                + usize::from(header.labels_length)
                + usize::from(header.name_words) * size_of::<u64>();
            let stack = slice::from_raw_parts(
                Header::stack(self.next),
                header.stack_length as usize + texts,
            );
            let carried = (header.carried_at != 0)
                .then(|| carried::read(self.next.add(header.carried_at as usize)));
            (header, stack, carried)
        };
        let (bytes, texts) = bytes.split_at(header.stack_length as usize);
        let (text, texts) = texts.split_at(header.text_length.into());
        let (labels, name_section) = texts.split_at(header.labels_length.into());
        // SAFETY: the rest of the texts is the name's section.
        let thread_name = unsafe { thread_name::read_section(name_section) };
        self.next = self.next.wrapping_add(header.length as usize);
        // Another core wrote the stack, and a walk's reads of it depend on one another.
        bytes
            .chunks(CACHE_LINE)
            .take(PREFETCHED_LINES)
            .for_each(|line| prefetch(line.as_ptr() as u64));
        let gap =
            Gap { offset: u32::from(header.gap_offset) * GAP_ALIGNMENT, length: header.gap_length };
        let stack = Stack { start: header.stack_start, bytes, capped: header.capped, gap };
        let snapshot =
            Snapshot { registers: header.registers, anchor: header.anchor, stack, carried };
        Some(Capture {
            tag: header.tag,
            snapshot,
            note: Note { numbers: header.numbers, text },
            labels,
            thread_name,
        })
    }
}
