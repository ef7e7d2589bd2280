//! A copy of a thread's stack, indexed by the original addresses.

use crate::WORD;

/// The size of the largest Java frame that a walk expects.
const MAX_FRAME_SIZE: u64 = 1 << 20;

/// A copy of part of a stack.
#[derive(Clone, Copy, Debug)]
pub struct Stack<'a> {
    /// The address that `bytes` was copied from.
    pub start: u64,
    /// The copy.
    pub bytes: &'a [u8],
    /// Whether the copy stopped at its size limit, short of the oldest frames.
    pub capped: bool,
    /// The range that the copy skips, if the stack exceeded the size limit.
    pub gap: Gap,
}

/// A range in the middle of a stack that was not copied. The default is empty.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Gap {
    /// The number of bytes that were copied before it.
    pub offset: u32,
    /// The number of bytes that were skipped.
    pub length: u32,
}

impl<'a> Stack<'a> {
    /// Creates a complete, contiguous copy of the stack at address `start`.
    pub fn new(start: u64, bytes: &'a [u8]) -> Self {
        Self { start, bytes, capped: false, gap: Gap::default() }
    }

    /// The address just past the copy.
    pub fn end(&self) -> u64 {
        self.start + self.bytes.len() as u64 + u64::from(self.gap.length)
    }

    /// The word that was at `address`, if it was copied.
    #[inline]
    pub fn word(&self, address: u64) -> Option<u64> {
        let offset = usize::try_from(address.wrapping_sub(self.start)).ok()?;
        let (inner, outer) = self.bytes.split_at_checked(self.gap.offset as usize)?;
        let bytes = match offset.checked_sub(inner.len() + self.gap.length as usize) {
            Some(outer_offset) => outer.get(outer_offset..),
            None => inner.get(offset..),
        };
        bytes?.first_chunk().map(|bytes| u64::from_ne_bytes(*bytes))
    }

    /// Returns whether the size limit kept any part of the stack out of the copy.
    pub fn is_partial(&self) -> bool {
        self.capped || self.gap.length > 0
    }

    /// Returns whether `address` can belong to a Java frame that the size limit cut off, at the
    /// start of the gap or at the end of the copy.
    pub fn is_just_past_limit(&self, address: u64) -> bool {
        let distance_from = |boundary| address.wrapping_add(WORD - 1).wrapping_sub(boundary);
        let gap_start = self.start + u64::from(self.gap.offset);
        self.capped && distance_from(self.end()) < MAX_FRAME_SIZE
            || distance_from(gap_start) < MAX_FRAME_SIZE.min(self.gap.length.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_after_a_gap_keep_their_addresses() {
        let words = [1u64, 2, 3].map(u64::to_ne_bytes);
        let gap = Gap { offset: 16, length: 64 };
        let stack = Stack { gap, ..Stack::new(1000, words.as_flattened()) };
        let values = [992, 1000, 1008, 1012, 1016, 1072, 1080, 1088].map(|at| stack.word(at));
        assert_eq!(values, [None, Some(1), Some(2), None, None, None, Some(3), None]);
        assert_eq!(stack.end(), 1088);
        let is_cut_off = [1008, 1016, 1072, 1088].map(|at| stack.is_just_past_limit(at));
        assert_eq!(is_cut_off, [false, true, true, false]);
    }
}
