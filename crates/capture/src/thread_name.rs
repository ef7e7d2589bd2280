//! Copies a platform thread's current name into each capture.
//!
//! No hook sees every rename: from JDK 19 on, `Thread.setName` calls into the VM only for the current
//! thread. So the name is read from the `java.lang.Thread` object, and a rename itself costs nothing.

use core::ptr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicPtr, AtomicU64, fence};

use cupper_snapshot::{Anchor, Heap, Memory, References, Registers, WORD};

use crate::copy::Subject;
use crate::cpu::{cycles, syscall};
use crate::{LiveMemory, Moment, Note, Purpose, Role, Slot, Tag};

/// The maximum number of bytes that are copied of a name.
pub const MAX_NAME_BYTES: usize = 1024;
/// `TASK_COMM_LEN`, which includes the terminating zero.
const KERNEL_NAME_BYTES: usize = 16;
const MEMORY: LiveMemory = LiveMemory::assume_guarded();

static LAYOUT: AtomicPtr<ThreadNameLayout> = AtomicPtr::new(ptr::null_mut());
/// A bit for each slot whose thread was captured during the current pause, when its name was unreadable.
static PENDING_NAMES: [AtomicU64; Slot::COUNT / 64] = [const { AtomicU64::new(0) }; _];

/// The offsets that lead from a `JavaThread` to the bytes of its name.
#[derive(Clone, Copy, Debug)]
pub struct ThreadNameLayout {
    /// How references are decoded.
    pub heap: Heap,
    /// The offset of `JavaThread::_threadObj` from the thread's frame anchor.
    pub thread_object: i64,
    /// Whether that field is an `OopHandle`, as from JDK 16 on, or else the reference itself.
    pub is_handle: bool,
    /// The offset of `Thread.tid`.
    pub id: u64,
    /// The offset of `Thread.name`.
    pub name: u64,
    /// The offset of `String.value`.
    pub string_value: u64,
    /// The offset of `String.coder`. JDK 8 has none, and its `value` is a `char[]`.
    pub string_coder: Option<u64>,
    /// The offset of an array's length.
    pub array_length: u64,
    /// The offset of an array's first element.
    pub array_data: u64,
}

/// How the bytes of a [`ThreadName`] are encoded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum NameEncoding {
    /// The kernel's bytes, usually UTF-8.
    #[default]
    Kernel,
    /// One byte for each character.
    Latin1,
    /// UTF-16 in the native byte order.
    Utf16,
}

/// A thread's name at the time of a capture.
#[derive(Clone, Copy, Debug)]
pub struct ThreadName<'a> {
    /// The Java thread id that was read with it, or zero for a kernel name. The `JavaThread` of an exiting
    /// thread is freed and may be reused, so the consumer must compare this with the id that it expects.
    pub java_id: u64,
    /// How `bytes` is encoded.
    pub encoding: NameEncoding,
    /// At most [`MAX_NAME_BYTES`].
    pub bytes: &'a [u8],
}

/// The start of a record's name section. The bytes follow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
struct NameHeader {
    java_id: u64,
    length: u16,
    encoding: NameEncoding,
    is_valid: bool,
}

/// Where a Java thread's name is in the heap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct NameLocation {
    header: NameHeader,
    /// The address of the `Thread.name` field.
    field: u64,
    /// The address of the first character.
    data: u64,
}

/// Makes captures include the names of Java threads.
pub fn set_thread_name_layout(layout: &'static ThreadNameLayout) {
    LAYOUT.store(ptr::from_ref(layout).cast_mut(), Release);
}

/// Returns the layout that [`set_thread_name_layout`] has set.
#[inline]
pub fn get_thread_name_layout() -> Option<&'static ThreadNameLayout> {
    // SAFETY: null, or from a static reference.
    unsafe { LAYOUT.load(Acquire).as_ref() }
}

impl ThreadNameLayout {
    /// Queues the names of the threads that were captured during a pause, each in a tally of no samples. It must
    /// be called at the end of the pause, before Java code can rename them. `slot_count` slots are in use.
    pub fn capture_pending_names(&self, slot_count: usize) {
        for (word_index, word) in PENDING_NAMES.iter().take(slot_count.div_ceil(64)).enumerate() {
            if word.load(Relaxed) == 0 {
                continue;
            }
            let bits = word.swap(0, Relaxed);
            let indices =
                (0..64).filter(|bit| bits >> bit & 1 != 0).map(|bit| 64 * word_index + bit);
            for slot in indices.filter_map(Slot::at) {
                let tag = Tag {
                    thread: slot.thread().0,
                    purpose: Purpose::Wall,
                    role: Role::Tally,
                    cycles: cycles(),
                    ..Tag::default()
                };
                let subject = Subject {
                    registers: Registers::of_frame(0, 0, None),
                    anchor: Anchor::default(),
                    used: 0..0,
                    passenger: None,
                    java_id: 0,
                    name: NameSource::for_java_thread(slot, Moment::EndOfPause),
                };
                subject.push(tag, Note::default(), |_| true);
            }
        }
    }

    /// Reads the name of the thread whose frame anchor is at `anchor`. Returns `None` if the heap is
    /// unreadable, or if a collection may have moved the name during the read.
    pub fn read_name<'a>(
        &self,
        anchor: u64,
        buffer: &'a mut [u8; MAX_NAME_BYTES],
    ) -> Option<ThreadName<'a>> {
        let epoch = Moment::Any.epoch(&self.heap)?;
        let location = self.locate_name(anchor)?;
        let NameHeader { java_id, length, encoding, .. } = location.header;
        let bytes = buffer.get_mut(..length.into())?;
        MEMORY.bytes(location.data, bytes).ok()?;
        let is_valid = self.is_unmoved(anchor, location, Moment::Any, epoch);
        is_valid.then_some(ThreadName { java_id, encoding, bytes })
    }

    #[inline]
    fn locate_name(&self, anchor: u64) -> Option<NameLocation> {
        let heap = &self.heap;
        let mut root = anchor.wrapping_add_signed(self.thread_object);
        if self.is_handle {
            root = MEMORY.word(root).ok().filter(|&handle| handle != 0)?;
        }
        // A null reference is not followed, since recovering from a fault takes microseconds.
        let is_object = |address: &u64| *address != 0;
        let thread = heap.root(&MEMORY, root).filter(is_object)?;
        let field = thread + self.name;
        let string = heap.field(&MEMORY, field).filter(is_object)?;
        let array = heap.field(&MEMORY, string + self.string_value).filter(is_object)?;
        let element_count = MEMORY.u32(array + self.array_length).ok()? as usize;
        let (encoding, length) = match self.string_coder {
            None => (NameEncoding::Utf16, 2 * element_count),
            Some(coder) if MEMORY.u8(string + coder) == Ok(0) => {
                (NameEncoding::Latin1, element_count)
            }
            Some(_) => (NameEncoding::Utf16, element_count),
        };
        let header = NameHeader {
            java_id: MEMORY.word(thread + self.id).ok()?,
            length: length.min(MAX_NAME_BYTES) as u16,
            encoding,
            is_valid: true,
        };
        Some(NameLocation { header, field, data: array + self.array_data })
    }

    /// Whether the bytes at `location` have been the name since `epoch` was read. ZGC can reuse an
    /// object's old address at any time, so there the name is located again.
    #[inline]
    fn is_unmoved(
        &self,
        anchor: u64,
        location: NameLocation,
        moment: Moment,
        epoch: (u32, u64),
    ) -> bool {
        let is_zgc = matches!(self.heap.references, References::Coloured(_));
        moment.epoch(&self.heap) == Some(epoch)
            && (!is_zgc || self.locate_name(anchor) == Some(location))
    }
}

/// Where a capture gets the thread's name from.
#[derive(Clone, Copy)]
pub(crate) enum NameSource {
    /// The capture has no name, and the consumer uses the last one that it knows.
    Unavailable,
    /// Likewise for the slot at this index, but the name follows at the end of a collection's pause.
    Paused(usize),
    /// The kernel's name for the current thread.
    Kernel,
    /// The Java heap.
    Heap { anchor: u64, location: NameLocation, moment: Moment, epoch: (u32, u64) },
}

impl NameSource {
    /// For the current thread, which must own `slot`.
    #[inline]
    pub fn for_current_thread(slot: &Slot) -> Self {
        if slot.stack().is_empty() {
            Self::Kernel
        } else {
            Self::for_java_thread(slot, Moment::Any)
        }
    }

    /// For the thread of `slot`, if that is a Java thread. A carrier's name is not read while the capture
    /// belongs to its virtual thread.
    #[inline]
    pub fn for_java_thread(slot: &Slot, moment: Moment) -> Self {
        let has_java_name = !slot.stack().is_empty() && slot.entry().is_none();
        let Some(layout) = get_thread_name_layout().filter(|_| has_java_name) else {
            return Self::Unavailable;
        };
        let Some(epoch) = moment.epoch(&layout.heap) else { return Self::Paused(slot.index()) };
        let anchor = slot.anchor();
        match layout.locate_name(anchor) {
            Some(location) => Self::Heap { anchor, location, moment, epoch },
            None => Self::Unavailable,
        }
    }

    /// Whether a pause has begun or ended since this source was chosen. The section then has no name,
    /// and none follows.
    pub fn is_outdated(&self) -> bool {
        let Some(layout) = get_thread_name_layout() else { return false };
        match *self {
            Self::Unavailable | Self::Kernel => false,
            Self::Paused(_) => {
                // The bit in `PENDING_NAMES` must be visible before the end of the pause is checked.
                fence(SeqCst);
                Moment::Any.epoch(&layout.heap).is_some()
            }
            Self::Heap { moment, epoch, .. } => moment.epoch(&layout.heap) != Some(epoch),
        }
    }

    /// The number of bytes that [`write_section`](Self::write_section) needs, a multiple of [`WORD`].
    #[inline]
    pub fn get_section_length(&self) -> usize {
        let length = match self {
            Self::Unavailable | Self::Paused(_) => return 0,
            Self::Kernel => KERNEL_NAME_BYTES,
            Self::Heap { location, .. } => location.header.length.into(),
        };
        size_of::<NameHeader>() + length.next_multiple_of(WORD as usize)
    }

    /// # Safety
    /// `section` must be valid for [`get_section_length`](Self::get_section_length) bytes.
    #[inline]
    pub unsafe fn write_section(&self, section: *mut u8) {
        let data = section.wrapping_add(size_of::<NameHeader>());
        let header = match *self {
            Self::Unavailable => return,
            Self::Paused(index) => {
                if let Some(word) = PENDING_NAMES.get(index / 64) {
                    word.fetch_or(1 << (index % 64), Relaxed);
                }
                return;
            }
            Self::Kernel => {
                let arguments = [libc::PR_GET_NAME as usize, data as usize, 0, 0];
                // SAFETY: the kernel writes `KERNEL_NAME_BYTES` bytes, for which the section has room.
                let is_valid = unsafe { syscall(libc::SYS_prctl, arguments) }.is_ok();
                NameHeader { length: KERNEL_NAME_BYTES as u16, is_valid, ..NameHeader::default() }
            }
            Self::Heap { anchor, location, moment, epoch } => {
                let length = location.header.length.into();
                // SAFETY: the section has room for `length` bytes after its header.
                let is_copied = unsafe { MEMORY.copy(data, location.data, length) } == length;
                let is_unmoved = get_thread_name_layout()
                    .is_some_and(|layout| layout.is_unmoved(anchor, location, moment, epoch));
                NameHeader { is_valid: is_copied && is_unmoved, ..location.header }
            }
        };
        // SAFETY: the section begins with room for a header.
        unsafe { section.cast::<NameHeader>().write_unaligned(header) };
    }
}

/// # Safety
/// `section` must be empty, or filled by [`NameSource::write_section`].
pub(crate) unsafe fn read_section(section: &[u8]) -> Option<ThreadName<'_>> {
    let (header, data) = section.split_at_checked(size_of::<NameHeader>())?;
    // SAFETY: by the caller's promise.
    let header = unsafe { header.as_ptr().cast::<NameHeader>().read_unaligned() };
    let mut bytes = data.get(..header.length.into()).filter(|_| header.is_valid)?;
    if header.encoding == NameEncoding::Kernel {
        bytes = bytes.split(|&byte| byte == 0).next()?;
    }
    Some(ThreadName { java_id: header.java_id, encoding: header.encoding, bytes })
}

/// Detects the renaming of a Java thread whose samples are coalesced because its stack is unchanged.
#[derive(Debug, Default)]
pub struct RenameDetector {
    /// The address of `Thread.name`, the value that it had, and the heap's epoch then.
    reference: Option<(u64, u32, (u32, u64))>,
    hash: u64,
}

impl RenameDetector {
    /// Whether the thread of `slot` has another name than at the last call. Between two pauses of a
    /// stop-the-world collector this reads one word of the heap.
    #[inline]
    pub fn detect_rename(&mut self, slot: &Slot) -> bool {
        let Some(layout) = get_thread_name_layout() else { return false };
        let is_unchanged = self.reference.is_some_and(|(field, value, epoch)| {
            MEMORY.u32(field) == Ok(value) && Moment::Any.epoch(&layout.heap) == Some(epoch)
        });
        !is_unchanged && self.update_hash(layout, slot) == Some(true)
    }

    /// Returns whether the hash has changed, or `None` if the name is unreadable.
    fn update_hash(&mut self, layout: &ThreadNameLayout, slot: &Slot) -> Option<bool> {
        self.reference = None;
        let NameSource::Heap { anchor, location, epoch, .. } =
            NameSource::for_java_thread(slot, Moment::Any)
        else {
            return None;
        };
        // This is read before the name, so that a concurrent rename is detected by the next call.
        let value = MEMORY.u32(location.field).ok()?;
        let mut buffer = [0; MAX_NAME_BYTES];
        let name = layout.read_name(anchor, &mut buffer)?;
        let hash = name
            .bytes
            .iter()
            .fold(FNV_OFFSET_BASIS, |hash, &byte| (hash ^ u64::from(byte)).wrapping_mul(FNV_PRIME));
        if !layout.heap.moves_concurrently() {
            self.reference = Some((location.field, value, epoch));
        }
        Some(core::mem::replace(&mut self.hash, hash) != hash)
    }
}

const FNV_OFFSET_BASIS: u64 = 0xcbf2_9ce4_8422_2325;
const FNV_PRIME: u64 = 0x0100_0000_01b3;
