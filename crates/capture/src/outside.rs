//! Captures that take no signal: of threads that stand still, by another thread.

use cupper_snapshot::{Anchor, Registers};

use crate::Slot;
use crate::carried::{Moment, Passenger};
use crate::copy::{Subject, UNKNOWN_STACK, push, read_anchor};
use crate::record::{Header, Note, Tag};
use crate::thread_name::NameSource;

/// Why there is no capture.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// The queue has no room.
    QueueFull,
    /// The thread has run meanwhile, or a collection may have moved what was copied from the heap.
    Moved,
    /// The thread has no last Java frame to start from.
    NoJavaFrame,
}

/// Copies the thread of `slot` from its last Java frame, or else from `waiting_at`: the stack pointer
/// and pc of its system call. `is_unmoved` must prove afterwards that it has not run.
///
/// Returns whether the copy is whole, which a virtual thread's is not during a collection.
pub fn capture_blocked(
    slot: &Slot,
    tag: Tag,
    moment: Moment,
    waiting_at: Option<(u64, u64)>,
    is_unmoved: impl FnOnce() -> bool,
) -> Result<bool, Refusal> {
    let (own, anchor) = (slot.stack(), read_anchor(slot.anchor()));
    let (registers, used) = match waiting_at {
        _ if own.contains(&anchor.sp) => (Registers::of_frame(0, 0, None), anchor.sp..own.end),
        Some((sp, pc)) => {
            let end = if own.contains(&sp) { own.end } else { sp.saturating_add(UNKNOWN_STACK) };
            (Registers::of_frame(pc, sp, None), sp..end)
        }
        None => return Err(Refusal::NoJavaFrame),
    };
    slot.note_sampled();
    let mut result = Err(Refusal::QueueFull);
    let name = NameSource::for_java_thread(slot, moment);
    Subject {
        registers,
        anchor,
        used,
        passenger: Passenger::of(slot, moment),
        java_id: slot.java_id(),
        name,
    }
    .push(tag, Note::default(), |is_whole| {
        result =
            if !name.is_outdated() && is_unmoved() { Ok(is_whole) } else { Err(Refusal::Moved) };
        result.is_ok()
    });
    result
}

/// Copies a virtual thread that has no carrier. `locate` gives the address of its `Continuation`.
pub fn capture_unmounted(tag: Tag, id: u64, locate: impl FnOnce() -> u64) -> Result<(), Refusal> {
    let passenger = Some(Passenger::unmounted(id, locate).ok_or(Refusal::NoJavaFrame)?);
    let registers = Registers::of_frame(0, 0, None);
    let mut result = Err(Refusal::QueueFull);
    Subject {
        registers,
        anchor: Anchor::default(),
        used: 0..0,
        passenger,
        java_id: 0,
        name: NameSource::Unavailable,
    }
    .push(tag, Note::default(), |is_whole| {
        result = if is_whole { Ok(()) } else { Err(Refusal::Moved) };
        is_whole
    });
    result
}

/// Queues a weight for the stack that was last held for the thread. It has gathered for `span` nanoseconds,
/// which is the first of the note's numbers.
pub fn push_tally(tag: Tag, span: u64) -> Result<(), Refusal> {
    let header = Header { numbers: [span, 0, 0], ..Header::alone(tag) };
    // SAFETY: the claim is aligned, and has room for a header.
    let write = |record: *mut u8| unsafe { record.cast::<Header>().write(header) };
    push(tag.purpose, size_of::<Header>(), write).then_some(()).ok_or(Refusal::QueueFull)
}
