//! The labels in force on each Java thread, platform or virtual, by its id.
//!
//! Only a thread itself changes its labels. Its handler may interrupt that, and then finds none. A copy
//! from outside counts only if the thread has not run meanwhile.

use core::cell::UnsafeCell;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicU32, compiler_fence};

use crate::Buckets;
use crate::handler::SHARED;

const BUCKETS: usize = 8192;
const WAYS: usize = 16;
/// The bytes of a trace id and a span id together, with which a capture's labels begin.
pub const SPAN_BYTES: usize = 24;
/// The most bytes of pairs that can follow those.
pub const MOST_PAIR_BYTES: usize = 480;

static OWNERS: Buckets<BUCKETS, WAYS> = Buckets::empty();
static ENTRIES: [Entry; BUCKETS * WAYS] = [const { Entry::empty() }; BUCKETS * WAYS];

#[repr(C, align(64))]
pub(crate) struct Entry {
    /// Of the bytes that count, or zero while they change.
    length: AtomicU32,
    version: AtomicU32,
    bytes: UnsafeCell<[u8; SPAN_BYTES + MOST_PAIR_BYTES]>,
}

// SAFETY: only the owner makes references to the bytes. Others copy them as they copy a stack.
unsafe impl Sync for Entry {}

impl Entry {
    const fn empty() -> Self {
        Self {
            length: AtomicU32::new(0),
            version: AtomicU32::new(0),
            bytes: UnsafeCell::new([0; _]),
        }
    }

    #[inline]
    pub fn of(thread: u64) -> Option<&'static Self> {
        (thread != 0 && are_used()).then(|| ENTRIES.get(OWNERS.find(thread)?.index))?
    }

    /// The address and length of its bytes.
    pub fn bytes(&self) -> (u64, usize) {
        (self.bytes.get() as u64, self.length.load(Acquire) as usize)
    }
}

#[inline]
pub(crate) fn are_used() -> bool {
    SHARED.has_labels.load(Relaxed)
}

/// Changes whenever the labels of the thread with this id do.
#[inline]
pub fn labels_version(thread: u64) -> u64 {
    let version =
        |entry: &Entry| entry.bytes().0.rotate_left(32) ^ u64::from(entry.version.load(Relaxed));
    Entry::of(thread).map_or(0, version)
}

/// Sets a thread's span, and lets `write_pairs` replace its pairs and say how long they are. If too many
/// threads have labels, it gets none.
///
/// # Safety
/// `thread` must be the id of the current thread.
#[inline]
pub unsafe fn set_labels(
    thread: u64,
    span: [u8; SPAN_BYTES],
    write_pairs: impl FnOnce(&mut [u8]) -> Option<usize>,
) {
    if !are_used() {
        SHARED.has_labels.store(true, Relaxed);
    }
    let Some(cell) = OWNERS.find(thread).or_else(|| OWNERS.claim(thread)) else { return };
    let entry = &ENTRIES[cell.index];
    let old_length = (entry.length.load(Relaxed) as usize).max(SPAN_BYTES);
    entry.length.store(0, Relaxed);
    compiler_fence(SeqCst);
    // SAFETY: this thread owns the entry, by the caller's promise.
    let (ids, pairs) = unsafe { &mut *entry.bytes.get() }.split_at_mut(SPAN_BYTES);
    ids.copy_from_slice(&span);
    let length =
        write_pairs(pairs).map_or(old_length, |length| SPAN_BYTES + length.min(MOST_PAIR_BYTES));
    entry.version.store(entry.version.load(Relaxed).wrapping_add(1), Relaxed);
    if length == SPAN_BYTES && span == [0; _] {
        cell.word.store(0, Release);
    } else {
        entry.length.store(length as u32, Release);
    }
}

/// Takes back the labels of a thread that has ended.
pub fn forget_labels(thread: u64) {
    if let Some(entry) = Entry::of(thread) {
        entry.length.store(0, Relaxed);
        OWNERS.find(thread).inspect(|cell| cell.word.store(0, Release));
    }
}
