//! Copies a virtual thread's id, name and stack chunks. They are heap objects, so they cannot wait for
//! the walk (`share/oops/instanceStackChunkKlass.hpp`).

use core::ops::Range;
use core::sync::atomic::Ordering::{Acquire, Release};
use core::sync::atomic::{AtomicPtr, fence};
use core::{ptr, slice};

use cupper_snapshot::{Carried, Heap, Memory, References, Rest, VirtualThreads, WORD};

use crate::copy::stack_limit;
use crate::record::CACHE_LINE;
use crate::{LiveMemory, Slot};

/// The most bytes that are kept of a name.
const LONGEST_NAME: usize = 200;
const MOST_CHUNKS: usize = 4096;
/// Fields of a `ContinuationEntry` (`share/runtime/continuationEntry.hpp`).
const ENTRY_PARENT: u64 = WORD;
const ENTRY_CONTINUATION: u64 = 2 * WORD;
const ENTRY_IS_VIRTUAL_THREAD: u64 = 4 * WORD;

const MEMORY: LiveMemory = LiveMemory::assume_guarded();
static FIELDS: AtomicPtr<VirtualThreads> = AtomicPtr::new(ptr::null_mut());

/// Lets captures hold virtual threads, for slots that are told of their entries.
pub fn describe_virtual_threads(fields: &'static VirtualThreads) {
    FIELDS.store(ptr::from_ref(fields).cast_mut(), Release);
}

fn fields() -> Option<&'static VirtualThreads> {
    // SAFETY: null, or from a static reference.
    unsafe { FIELDS.load(Acquire).as_ref() }
}

/// How this part of a record begins. The chunks follow.
#[repr(C)]
struct Heading {
    entry: u64,
    id: u64,
    chunks_length: u32,
    name_length: u16,
    is_latin1: bool,
    rest: Rest,
    name: [u8; LONGEST_NAME],
}

/// What is known of the collector when a thread is copied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    /// Nothing.
    Any,
    /// The thread is in Java code, so the references in its stack are up to date.
    InJava,
    /// A pause has done its work, and the collector waits for this copy.
    EndOfPause,
}

impl Moment {
    #[inline]
    pub(crate) fn epoch(self, heap: &Heap) -> Option<(u32, u64)> {
        // The heap must be read between two of these, on CPUs that reorder loads too.
        fence(Acquire);
        let epoch =
            (self == Self::EndOfPause || !heap.is_pausing(&MEMORY)).then(|| heap.epoch(&MEMORY));
        fence(Acquire);
        epoch?
    }
}

/// A virtual thread that has been found, and is yet to be copied.
pub(crate) struct Passenger {
    fields: &'static VirtualThreads,
    moment: Moment,
    epoch: Option<(u32, u64)>,
    /// Its carrier's, or zero.
    anchor: u64,
    entry: u64,
    id: Option<u64>,
    thread: Option<u64>,
    continuation: Option<u64>,
    /// The bytes that its chunks get.
    room: usize,
}

impl Passenger {
    /// The one that the thread of `slot` is carrying.
    #[inline]
    pub fn of(slot: &Slot, moment: Moment) -> Option<Self> {
        Self::mounted(slot.anchor(), slot.entry()?, moment)
    }

    fn mounted(anchor: u64, entry: u64, moment: Moment) -> Option<Self> {
        let (fields, heap) = fields().map(|fields| (fields, &fields.heap))?;
        // Other users of continuations are rare, and are shown with the frames on their stack.
        if MEMORY.u32(entry + ENTRY_IS_VIRTUAL_THREAD) != Ok(1)
            || MEMORY.word(entry + ENTRY_PARENT) != Ok(0)
        {
            return None;
        }
        let epoch = moment.epoch(heap);
        let in_thread = |offset| MEMORY.word(anchor.wrapping_add_signed(offset)).ok();
        let handle = |offset| heap.root(&MEMORY, in_thread(offset)?);
        let entered = || heap.newest(&MEMORY, MEMORY.word(entry + ENTRY_CONTINUATION).ok()?);
        // Around a switch, the current thread is the carrier.
        let (current, carrier) = (handle(fields.current), handle(fields.carrier));
        let owned = current
            .filter(|_| current != carrier)
            .and_then(|thread| heap.field(&MEMORY, thread + fields.continuation));
        let continuation =
            if moment == Moment::InJava || !heap.moves_concurrently() { entered() } else { owned };
        let thread = current.filter(|_| owned.is_some() && owned == continuation);
        let id = fields
            .current_id
            .filter(|_| current.is_none() || current != carrier)
            .and_then(in_thread);
        Some(Self::sized(Self {
            fields,
            moment,
            epoch,
            anchor,
            entry,
            id,
            thread,
            continuation,
            room: 0,
        }))
    }

    /// The frames of the continuation that `locate` finds, which is that of the thread `id`.
    pub fn unmounted(id: u64, locate: impl FnOnce() -> u64) -> Option<Self> {
        let fields = fields()?;
        let moment = Moment::Any;
        let epoch = moment.epoch(&fields.heap);
        let continuation = fields.heap.newest(&MEMORY, locate());
        Some(Self::sized(Self {
            fields,
            moment,
            epoch,
            anchor: 0,
            entry: 0,
            id: Some(id),
            thread: None,
            continuation,
            room: 0,
        }))
    }

    fn sized(self) -> Self {
        let mut room = 0;
        self.for_each_chunk(|frames| {
            room += WORD + (frames.end - frames.start);
            room <= stack_limit()
        });
        Self { room: room.min(stack_limit()) as usize, ..self }
    }

    /// Its Java thread id, or zero.
    pub fn id(&self) -> u64 {
        let in_object = self.thread.and_then(|thread| MEMORY.word(thread + self.fields.id).ok());
        in_object.or(self.id).unwrap_or(0)
    }

    /// The bytes that it takes in a record.
    pub fn length(&self) -> usize {
        (size_of::<Heading>() + self.room).next_multiple_of(CACHE_LINE)
    }

    /// Passes `each` the frames of each chunk that has any, until that returns false.
    fn for_each_chunk(&self, mut each: impl FnMut(Range<u64>) -> bool) -> Rest {
        let fields = self.fields;
        let mut follow = || {
            let mut chunk =
                fields.heap.field(&MEMORY, self.epoch.and(self.continuation)? + fields.tail)?;
            for _ in 0..MOST_CHUNKS {
                if chunk == 0 {
                    return Some(Rest::Nothing);
                }
                let bytes = |field| Some(u64::from(MEMORY.u32(chunk + field).ok()?) * WORD);
                let (end, arguments) = fields.bottom;
                let bottom = bytes(end)?.checked_sub(arguments.map_or(Some(0), bytes)?)?;
                let [sp, bottom] =
                    [bytes(fields.sp)?, bottom].map(|place| chunk + fields.frames + place);
                if sp < bottom && !each(sp - 2 * WORD..bottom) {
                    break;
                }
                chunk = fields.heap.field(&MEMORY, chunk + fields.parent)?;
            }
            Some(Rest::Capped)
        };
        follow().unwrap_or(Rest::Unreadable)
    }

    /// Returns whether the chunks could be read.
    ///
    /// # Safety
    /// `place` must be aligned, and valid for [`length`](Self::length) bytes.
    pub unsafe fn write(&self, place: *mut u8) -> bool {
        // SAFETY: by the caller's promise. All zeroes is a valid heading.
        let (heading, room) = unsafe {
            place.write_bytes(0, size_of::<Heading>());
            (
                &mut *place.cast::<Heading>(),
                slice::from_raw_parts_mut(place.add(size_of::<Heading>()), self.room),
            )
        };
        self.fill(heading, room);
        if !self.has_rested(heading, room)
            || self.epoch.is_none()
            || self.epoch != self.moment.epoch(&self.fields.heap)
        {
            (heading.chunks_length, heading.name_length, heading.rest) = (0, 0, Rest::Unreadable);
            heading.id = self.id.unwrap_or(0);
        }
        heading.rest != Rest::Unreadable
    }

    fn fill(&self, heading: &mut Heading, room: &mut [u8]) {
        heading.entry = self.entry;
        heading.id = self.id();
        self.copy_name(heading);
        (heading.chunks_length, heading.rest) = self.copy_chunks(room);
    }

    /// Whether the copy is of one moment. ZGC can reuse an object's old place at any time, and a
    /// thread with no carrier can get one, so those are found and copied again.
    fn has_rested(&self, heading: &mut Heading, room: &mut [u8]) -> bool {
        let mut is_same = |again: &Self| {
            let before = heading.digest(room);
            again.fill(heading, room);
            heading.digest(room) == before
        };
        let is_unmounted = || {
            self.continuation.is_some_and(|continuation| {
                MEMORY.u8(continuation + self.fields.is_mounted) == Ok(0)
            })
        };
        match self.fields.heap.references {
            // One that is new or has ended has no frames.
            _ if self.entry == 0 => {
                self.room > 0 && is_unmounted() && is_same(self) && is_unmounted()
            }
            References::Coloured(_) => Self::mounted(self.anchor, self.entry, self.moment)
                .is_some_and(|again| is_same(&again)),
            _ => true,
        }
    }

    fn copy_name(&self, heading: &mut Heading) -> Option<()> {
        let (fields, heap) = (self.fields, &self.fields.heap);
        let string = heap.field(&MEMORY, self.thread? + fields.name)?;
        let array = heap.field(&MEMORY, string + fields.string_value)?;
        let length = (MEMORY.u32(array + fields.array_length).ok()? as usize).min(LONGEST_NAME);
        MEMORY.bytes(array + fields.array_bytes, &mut heading.name[..length]).ok()?;
        heading.is_latin1 = MEMORY.u8(string + fields.string_coder).ok()? == 0;
        heading.name_length = length as u16;
        Some(())
    }

    /// Returns how much of `room` was filled.
    fn copy_chunks(&self, mut room: &mut [u8]) -> (u32, Rest) {
        let (whole, mut has_faulted) = (room.len(), false);
        let rest = self.for_each_chunk(|frames| {
            let Some(heading) = room.split_off_mut(..WORD as usize) else { return false };
            let length = (frames.end - frames.start).min(room.len() as u64);
            heading.copy_from_slice(&length.to_ne_bytes());
            let copy = room.split_off_mut(..length as usize).unwrap_or_default();
            has_faulted |= MEMORY.bytes(frames.start, copy).is_err();
            length == frames.end - frames.start
        });
        if has_faulted { (0, Rest::Unreadable) } else { ((whole - room.len()) as u32, rest) }
    }
}

impl Heading {
    fn digest(&self, room: &[u8]) -> u64 {
        let words =
            self.name.as_chunks().0.iter().chain(room[..self.chunks_length as usize].as_chunks().0);
        let mix = |digest: u64, word: &[u8; 8]| {
            (digest.rotate_left(5) ^ u64::from_ne_bytes(*word)).wrapping_mul(0x517c_c1b7_2722_0a95)
        };
        words.fold(self.id ^ self.rest as u64, mix)
    }
}

/// # Safety
/// [`Passenger::write`] must have filled `place`, and nobody may write there while the result lives.
pub(crate) unsafe fn read<'a>(place: *const u8) -> Carried<'a> {
    // SAFETY: by the caller's promise.
    let (heading, chunks) = unsafe {
        let heading = &*place.cast::<Heading>();
        (
            heading,
            slice::from_raw_parts(place.add(size_of::<Heading>()), heading.chunks_length as usize),
        )
    };
    let &Heading { entry, id, is_latin1, rest, .. } = heading;
    Carried {
        entry,
        id,
        name: &heading.name[..heading.name_length.into()],
        is_latin1,
        chunks,
        rest,
    }
}
