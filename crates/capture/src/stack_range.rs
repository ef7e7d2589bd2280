//! Computes which addresses of a thread's stack a capture copies.

use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;

use cupper_snapshot::Gap;

use crate::copy::UNKNOWN_STACK;
use crate::cpu::thread_pointer;
use crate::handler::SHARED;
use crate::record::CACHE_LINE;
use crate::{Slot, guard};

/// A thread pointer further than this above the stack pointer is not the end of that stack.
const LARGEST_STACK: u64 = 1 << 30;
/// The offset of a [`Gap`] is a multiple of this.
pub(crate) const GAP_ALIGNMENT: u32 = 4096;
const MAX_GAP_OFFSET: u64 = u16::MAX as u64 * GAP_ALIGNMENT as u64;

/// The parts of a stack that fit in the size limit.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct CopyPlan {
    /// The number of bytes to copy, excluding the gap.
    pub length: usize,
    pub gap: Gap,
    /// Whether the oldest frames are left out.
    pub is_capped: bool,
}

impl CopyPlan {
    /// Selects at most `limit` bytes of `used`. `anchor_sp` is the last Java frame's address, if any.
    #[inline]
    pub fn new(used: Range<u64>, anchor_sp: u64, limit: u64) -> Self {
        let size = used.end - used.start;
        if size > limit {
            return Self::with_gap(size, anchor_sp.wrapping_sub(used.start), limit);
        }
        Self { length: size as usize, gap: Gap::default(), is_capped: false }
    }

    /// Skips the range that most likely lies inside a large native frame. An unwinder reads only the
    /// two ends of a frame, so the stack trace is then still complete.
    #[cold]
    fn with_gap(size: u64, anchor_offset: u64, limit: u64) -> Self {
        let margin = limit / 8;
        let (inner_length, outer_offset) = if (2 * margin..size).contains(&anchor_offset) {
            // The native frames below the last Java frame are large.
            (margin, anchor_offset - margin)
        } else {
            // Either the stack is deep, or a large native frame has called back into Java.
            (limit - margin, size - margin)
        };
        let inner_length = inner_length.min(MAX_GAP_OFFSET) & !(u64::from(GAP_ALIGNMENT) - 1);
        let gap_length = outer_offset.next_multiple_of(CACHE_LINE as u64).min(size) - inner_length;
        let gap = Gap { offset: inner_length as u32, length: gap_length.try_into().unwrap_or(0) };
        let remaining_length = size - u64::from(gap.length);
        Self {
            length: remaining_length.min(limit) as usize,
            gap,
            is_capped: remaining_length > limit,
        }
    }
}

/// Tells the handler where the current thread's first frame ends. libc keeps thread-local variables
/// between there and the thread pointer: several kilobytes, the same for each thread that it starts,
/// which need not be copied.
pub fn note_first_frame(end: u64) {
    let size = thread_pointer().wrapping_sub(end);
    SHARED.locals_size.store(if size < LARGEST_STACK { size } else { 0 }, Relaxed);
}

#[inline]
fn first_frame() -> u64 {
    thread_pointer().wrapping_sub(SHARED.locals_size.load(Relaxed))
}

/// Where the current thread's frames end, given an address in its own stack.
#[inline]
pub(crate) fn end_above(slot: &Slot, sp: u64) -> u64 {
    let high = slot.stack().end;
    Some(first_frame()).filter(|end| (sp..high).contains(end)).unwrap_or(high)
}

/// The addresses that hold the thread's frames.
#[inline]
pub(crate) fn used_stack(slot: &Slot, sp: u64, anchor_sp: u64) -> Range<u64> {
    let (own, first_frame) = (slot.stack(), first_frame());
    if own.contains(&sp) {
        sp..end_above(slot, sp)
    } else if own.contains(&anchor_sp) {
        // Native code has switched to a stack of its own; the Java frames are still here.
        anchor_sp..end_above(slot, anchor_sp)
    } else if first_frame.wrapping_sub(sp) < LARGEST_STACK {
        sp..first_frame
    } else {
        // Go's handler may be ahead of ours, and takes any fault in a goroutine for its own.
        guard::readable(sp..sp.saturating_add(UNKNOWN_STACK))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: u64 = 1 << 40;
    const LIMIT: u64 = 512 << 10;

    #[test]
    fn a_stack_within_the_limit_is_copied_completely() {
        let plan = CopyPlan::new(START..START + LIMIT, START + LIMIT - 8, LIMIT);
        assert_eq!(plan, CopyPlan { length: 512 << 10, gap: Gap::default(), is_capped: false });
    }

    #[test]
    fn a_plan_keeps_the_limit_and_includes_the_last_java_frame() {
        for size in (LIMIT + 8..8 * LIMIT).step_by(8 * 9973) {
            for anchor_offset in (8..size).step_by(8 * 4999) {
                let plan = CopyPlan::new(START..START + size, START + anchor_offset, LIMIT);
                let gap_start = u64::from(plan.gap.offset);
                let gap_end = gap_start + u64::from(plan.gap.length);
                let copy_end = plan.length as u64 + u64::from(plan.gap.length);
                assert!((gap_start..=LIMIT).contains(&(plan.length as u64)), "{plan:?}");
                assert!(copy_end <= size && plan.is_capped == (copy_end < size), "{plan:?}");
                let java_end = size.min(anchor_offset + LIMIT / 2);
                let is_before_gap = java_end <= gap_start;
                let is_after_gap = gap_end < anchor_offset && java_end <= copy_end;
                assert!(is_before_gap || is_after_gap, "{plan:?}, {size}, {anchor_offset}");
            }
        }
    }
}
