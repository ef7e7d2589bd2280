//! Who may touch which bytes of the queue.
//!
//! Producers claim space in the open half by bumping one shared word. The consumer swaps the halves,
//! waits until every claim on the closed one is committed, and reads it.
//!
//! `tests/queue_model.rs` compiles this file with loom's atomics, so it uses nothing else of the crate.

use super::atomic::Ordering::{Acquire, Relaxed, Release};
use super::atomic::{AtomicU32, AtomicU64};

const CLAIM_ATTEMPTS: usize = 256;

/// A half and what has been claimed in it, packed into one word.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Fill {
    pub half: usize,
    pub records: usize,
    pub bytes: usize,
}

impl Fill {
    fn unpack(word: u64) -> Self {
        let records = (word >> 32) as usize & 0x7fff_ffff;
        Self { half: (word >> 63) as usize, records, bytes: word as u32 as usize }
    }

    fn pack(self) -> u64 {
        (self.half as u64) << 63 | (self.records as u64) << 32 | self.bytes as u64
    }
}

/// What producers and the consumer share. It starts as zeroes.
#[derive(Debug, Default)]
pub(crate) struct Claims {
    pub open: AtomicU64,
    pub committed: [AtomicU32; 2],
}

impl Claims {
    /// Lets `write` have `length` bytes, given their half and offset. Returns what that half then
    /// holds, or nothing if that would be more than `limit`.
    #[inline]
    pub fn claim(
        &self,
        length: usize,
        limit: usize,
        write: impl FnOnce(usize, usize),
    ) -> Option<Fill> {
        let mut word = self.open.load(Relaxed);
        for _ in 0..CLAIM_ATTEMPTS {
            let before = Fill::unpack(word);
            let after =
                Fill { records: before.records + 1, bytes: before.bytes + length, ..before };
            if after.bytes > limit {
                return None;
            }
            match self.open.compare_exchange(word, after.pack(), Acquire, Relaxed) {
                Ok(_) => {
                    write(before.half, before.bytes);
                    self.committed[before.half].fetch_add(length as u32, Release);
                    return Some(after);
                }
                Err(current) => word = current,
            }
        }
        None
    }
}

/// What only the consumer knows. There is one for each [`Claims`].
#[derive(Debug, Default)]
pub(crate) struct Reader {
    open_half: usize,
    /// The other half, until it has been read.
    closed: Option<Fill>,
}

impl Reader {
    /// Lets `read` have all that was claimed before this call, a half at a time. Returns false if a claim is
    /// still being written, or `read` has not finished; that half and the other are then kept for the next call.
    pub fn drain(&mut self, claims: &Claims, mut read: impl FnMut(Fill) -> bool) -> bool {
        (self.closed.is_none() || self.read_closed(claims, &mut read)) && {
            self.open_half = 1 - self.open_half;
            let empty = Fill { half: self.open_half, records: 0, bytes: 0 };
            self.closed = Some(Fill::unpack(claims.open.swap(empty.pack(), Release)));
            self.read_closed(claims, &mut read)
        }
    }

    pub fn is_empty(&self, claims: &Claims) -> bool {
        self.closed.is_none() && Fill::unpack(claims.open.load(Relaxed)).records == 0
    }

    /// The half that is the consumer's alone until its next drain.
    pub fn idle_half(&self) -> Option<usize> {
        self.closed.is_none().then_some(1 - self.open_half)
    }

    fn read_closed(&mut self, claims: &Claims, read: &mut impl FnMut(Fill) -> bool) -> bool {
        let is_committed =
            |fill: Fill| claims.committed[fill.half].load(Acquire) == fill.bytes as u32;
        let is_read = |fill: &mut Fill| is_committed(*fill) && read(*fill);
        let Some(fill) = self.closed.take_if(is_read) else { return false };
        claims.committed[fill.half].store(0, Relaxed);
        true
    }
}
