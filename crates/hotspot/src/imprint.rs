//! Tells without a system call that a waiting thread has the stack that it had.
//!
//! Its anchor alone would not do, since two callers of one native method share that. But other callers
//! mean another return address or bytecode pointer somewhere in its Java frames.

use std::hash::BuildHasher;

use cupper_snapshot::{Memory, WORD};
use rustc_hash::FxBuildHasher;

use crate::{Layout, ThreadState};

/// For more bytes of frames than this, asking the kernel whether the thread has run is cheaper.
pub const LONGEST_IMPRINT: usize = 2048;
/// How much of a stack may lie beyond its Java frames: the VM's own, and thread-local variables.
const MOST_BEYOND: u64 = 32 << 10;
const CACHE_LINE: usize = 64;

/// A digest of a waiting thread's Java frames.
#[derive(Clone, Copy, Debug)]
pub struct Imprint {
    anchor: u64,
    sp: u64,
    os_state: u64,
    digest: u64,
    state: u32,
    length: u32,
}

impl Imprint {
    /// Of the `JavaThread` at `address`, if that is waiting. It must not run meanwhile.
    pub fn take(
        memory: &impl Memory,
        layout: &Layout,
        address: u64,
        stack_end: u64,
    ) -> Option<Self> {
        (layout.thread_state(memory, address, stack_end)? == ThreadState::Waiting).then_some(())?;
        let (anchor, os_state) =
            (layout.anchor_of(address), layout.os_state_address(memory, address).ok()?);
        let sp = memory.word(anchor).ok()?;
        let start = sp.checked_sub(WORD)?;
        let mut stack =
            vec![0; stack_end.checked_sub(start).filter(|&length| length < MOST_BEYOND)? as usize];
        memory.bytes(start, &mut stack).ok()?;
        let call_stub = memory.word(layout.code.call_stub_return_address).ok()?.to_ne_bytes();
        let length =
            stack.as_chunks().0.iter().rposition(|word| *word == call_stub)? * WORD as usize;
        let digest = FxBuildHasher.hash_one(&stack[..length]);
        (length <= LONGEST_IMPRINT).then_some(Self {
            anchor,
            sp,
            os_state,
            digest,
            state: memory.u32(os_state).ok()?,
            length: length as u32,
        })
    }

    /// Starts to load all that [`matches`](Self::matches) reads.
    #[inline]
    pub fn prefetch(&self, memory: &impl Memory) {
        let frames = (self.sp - WORD..self.sp + u64::from(self.length)).step_by(CACHE_LINE);
        [self.anchor, self.os_state]
            .into_iter()
            .chain(frames)
            .for_each(|address| memory.prefetch(address));
    }

    /// Whether the thread waits as it did, and where it did.
    #[inline]
    pub fn matches(&self, memory: &impl Memory, scratch: &mut [u8; LONGEST_IMPRINT]) -> bool {
        let frames = &mut scratch[..self.length as usize];
        memory.u32(self.os_state) == Ok(self.state)
            && memory.word(self.anchor) == Ok(self.sp)
            && memory.bytes(self.sp - WORD, frames).is_ok()
            && FxBuildHasher.hash_one(&*frames) == self.digest
    }
}
