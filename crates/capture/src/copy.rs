//! Copies a thread into the queue, for the handler and from outside alike.

use core::ops::Range;
use core::sync::atomic::Ordering::{Acquire, Relaxed};
use core::sync::atomic::fence;

use cupper_snapshot::{Anchor, Gap, Memory, Registers, WORD};

use crate::carried::Passenger;
use crate::cpu::RED_ZONE;
use crate::handler::{BACKLOG, SHARED};
use crate::record::{CACHE_LINE, Header, Purpose, Role, Tag};
use crate::stack_range::{CopyPlan, GAP_ALIGNMENT};
use crate::thread_name::NameSource;
use crate::{LiveMemory, Note, labels};

const LONGEST_NOTE: usize = 2048;
const BACKLOG_RECORDS: usize = 48;
const BACKLOG_BYTES: usize = 1 << 20;
/// How much is copied of a stack whose end cannot be told.
pub(crate) const UNKNOWN_STACK: u64 = 32 << 10;

/// Where a thread stands.
pub(crate) struct Subject {
    pub registers: Registers,
    pub anchor: Anchor,
    /// The addresses that hold its frames.
    pub used: Range<u64>,
    pub passenger: Option<Passenger>,
    /// Its own, or zero.
    pub java_id: u64,
    pub name: NameSource,
}

impl Subject {
    /// Returns false if the queue is full. The record is void unless `is_sound` after the copy; that
    /// is told whether the virtual thread could be read.
    #[inline]
    pub fn push(&self, tag: Tag, note: Note, is_sound: impl FnOnce(bool) -> bool) -> bool {
        let (memory, used) = (LiveMemory::assume_guarded(), &self.used);
        let stack_start = used.start.saturating_sub(RED_ZONE) & !(CACHE_LINE as u64 - 1);
        let plan = CopyPlan::new(stack_start..used.end, self.anchor.sp, stack_limit());
        let java_id = self.passenger.as_ref().map_or(self.java_id, Passenger::id);
        let (labels, labels_length) =
            labels::Entry::of(java_id).map_or((0, 0), labels::Entry::bytes);
        let text = &note.text[..note.text.len().min(LONGEST_NOTE)];
        let name_length = self.name.get_section_length();
        let carried_at =
            Header::record_length(plan.length + text.len() + labels_length + name_length);
        let length = carried_at + self.passenger.as_ref().map_or(0, Passenger::length);

        // SAFETY: the claim is aligned, and has room for a header, `plan.length` bytes, the texts and the passenger.
        push(tag.purpose, length, |record| unsafe {
            let (copied, gap) = copy_stack(Header::stack(record), stack_start, &plan);
            let texts = Header::stack(record).add(copied);
            texts.copy_from_nonoverlapping(text.as_ptr(), text.len());
            if labels_length > 0 {
                memory.copy(texts.add(text.len()), labels, labels_length);
            }
            self.name.write_section(texts.add(text.len() + labels_length));
            let is_read = self
                .passenger
                .as_ref()
                .is_none_or(|passenger| passenger.write(record.add(carried_at)));
            // What proves the copy sound must not be read ahead of it.
            fence(Acquire);
            record.cast::<Header>().write(Header {
                length: length as u32,
                stack_length: copied as u32,
                carried_at: if self.passenger.is_some() { carried_at as u32 } else { 0 },
                capped: copied == plan.length && plan.is_capped,
                tag: if is_sound(is_read) { tag } else { Tag { role: Role::Void, ..tag } },
                registers: self.registers,
                anchor: self.anchor,
                stack_start,
                numbers: note.numbers,
                name_words: (name_length / WORD as usize) as u8,
                text_length: text.len() as u16,
                labels_length: labels_length as u16,
                gap_offset: (gap.offset / GAP_ALIGNMENT) as u16,
                gap_length: gap.length,
            });
        })
    }
}

/// Copies the stack at `start` as `plan` specifies. Returns the number of bytes that were readable, and
/// the gap if the copy reached it.
///
/// # Safety
/// `destination` must be valid for `plan.length` bytes.
#[inline]
unsafe fn copy_stack(destination: *mut u8, start: u64, plan: &CopyPlan) -> (usize, Gap) {
    let memory = LiveMemory::assume_guarded();
    let inner_length = if plan.gap.length == 0 { plan.length } else { plan.gap.offset as usize };
    // SAFETY: `inner_length` is at most `plan.length`.
    let copied = unsafe { memory.copy(destination, start, inner_length) };
    if plan.gap.length == 0 || copied < inner_length {
        return (copied, Gap::default());
    }
    let outer_start = start + u64::from(plan.gap.offset) + u64::from(plan.gap.length);
    // SAFETY: the two lengths add up to `plan.length`.
    let outer_length =
        unsafe { memory.copy(destination.add(copied), outer_start, plan.length - copied) };
    (copied + outer_length, plan.gap)
}

/// The most bytes that are copied of a stack, and again of a virtual thread's chunks.
#[inline]
pub(crate) fn stack_limit() -> u64 {
    SHARED.stack_limit.load(Relaxed).into()
}

/// Returns false if the queue is full.
#[inline]
pub(crate) fn push(purpose: Purpose, length: usize, write: impl FnOnce(*mut u8)) -> bool {
    let fill = SHARED.queue.push(purpose, length, write);
    if fill.is_some_and(|fill| fill.records >= BACKLOG_RECORDS || fill.bytes >= BACKLOG_BYTES) {
        BACKLOG.ring();
    }
    fill.is_some()
}

#[inline]
pub(crate) fn read_anchor(address: u64) -> Anchor {
    let word = |index| LiveMemory::assume_guarded().word(address + index * WORD).ok();
    let read = || Some(Anchor { sp: word(0)?, pc: word(1)?, fp: word(2)? });
    (address != 0).then(read).flatten().unwrap_or_default()
}
