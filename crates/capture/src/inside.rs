//! Captures that a thread takes of itself, in a callback or a hook.

use cupper_snapshot::Registers;

use crate::carried::{Moment, Passenger};
use crate::copy::{Subject, read_anchor};
use crate::cpu::own_registers;
use crate::guard::with_faults_unblocked;
use crate::handler::{capture_at, count_cycles};
use crate::stack_range::end_above;
use crate::thread_name::NameSource;
use crate::{Note, Slot, Tag};

/// Copies the current thread's Java frames, which takes no system call. `slot` must be its own.
/// Returns false if the queue is full.
#[inline]
pub fn capture_own_java(slot: &Slot, tag: Tag, note: Note) -> bool {
    let (own, anchor) = (slot.stack(), read_anchor(slot.anchor()));
    if !own.contains(&anchor.sp) {
        return capture_own(slot, tag, note);
    }
    slot.note_sampled();
    let (registers, used) =
        (Registers::of_frame(0, 0, None), anchor.sp..end_above(slot, anchor.sp));
    let passenger = Passenger::of(slot, Moment::Any);
    let name = NameSource::for_current_thread(slot);
    let is_pushed = Subject { registers, anchor, used, passenger, java_id: slot.java_id(), name }
        .push(tag, note, |_| true);
    count_cycles(tag.cycles);
    is_pushed
}

/// Likewise with its native frames, from this function's on.
#[inline(never)]
pub fn capture_own(slot: &Slot, tag: Tag, note: Note) -> bool {
    slot.note_sampled();
    let registers = own_registers();
    let is_pushed = with_faults_unblocked(|| capture_at(slot, registers, tag, note));
    count_cycles(tag.cycles);
    is_pushed
}
