//! Follows references in the Java heap, with no help from the collector.

use crate::{Memory, WORD, Zgc};

/// Shenandoah's mark of an object that has been copied.
const FORWARDED: u64 = 3;

/// How a field refers to an object.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum References {
    /// By its address.
    Plain,
    /// By 32 bits of its distance from `base`.
    Compressed { base: u64, shift: u32 },
    /// With bits that say whether the address is still right.
    Coloured(Zgc),
}

/// One JVM's heap.
#[derive(Clone, Copy, Debug)]
pub struct Heap {
    /// How its objects are linked.
    pub references: References,
    /// Whether an object's first word can lead to a newer copy while the application runs.
    pub forwards: bool,
    /// The address of the flag that is set while a collection has the application stopped.
    pub pausing: u64,
    /// The address of the number of collections.
    pub collections: u64,
}

/// The offsets of the fields that lead from a carrier to a virtual thread's name and frames.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct VirtualThreads {
    pub heap: Heap,
    /// In a `JavaThread`, from its anchor: the `ContinuationEntry`, and the handles of the carrier
    /// and of the current thread.
    pub entry: u16,
    pub carrier: i64,
    pub current: i64,
    /// Likewise, the current thread's id, where the VM keeps one.
    pub current_id: Option<i64>,
    /// In a `Thread`.
    pub id: u64,
    pub name: u64,
    pub continuation: u64,
    /// In a `String`, and in its array.
    pub string_value: u64,
    pub string_coder: u64,
    pub array_length: u64,
    pub array_bytes: u64,
    /// In a `Continuation`.
    pub tail: u64,
    pub is_mounted: u64,
    /// In a `StackChunk`.
    pub parent: u64,
    pub sp: u64,
    pub frames: u64,
    /// Its frames end at the value of the first, less that of the second if there is one.
    pub bottom: (u64, Option<u64>),
}

impl Heap {
    /// Whether a collection has the application stopped.
    pub fn is_pausing(&self, memory: &impl Memory) -> bool {
        memory.u8(self.pausing) != Ok(0)
    }

    /// Whether objects move while the application runs.
    pub fn moves_concurrently(&self) -> bool {
        self.forwards || matches!(self.references, References::Coloured(_))
    }

    /// What is read between two calls with the same answer has not been moved meanwhile, unless that
    /// was during a pause.
    pub fn epoch(&self, memory: &impl Memory) -> Option<(u32, u64)> {
        let colour = match self.references {
            References::Coloured(zgc) => memory.word(zgc.good_mask).ok()?,
            _ => 0,
        };
        Some((memory.u32(self.collections).ok()?, colour))
    }

    /// The object that the field at `address` refers to, or zero for null. Nothing if only the
    /// collector can tell.
    pub fn field(&self, memory: &impl Memory, address: u64) -> Option<u64> {
        let References::Compressed { base, shift } = self.references else {
            return self.root(memory, address);
        };
        match memory.u32(address).ok()? {
            0 => Some(0),
            narrow => self.newest(memory, base.wrapping_add(u64::from(narrow) << shift)),
        }
    }

    /// Likewise for one of the VM's own handles, which are never compressed.
    pub fn root(&self, memory: &impl Memory, address: u64) -> Option<u64> {
        let object = match &self.references {
            References::Coloured(zgc) => zgc.load(memory, address)?,
            _ => memory.word(address).ok()?,
        };
        self.newest(memory, object)
    }

    /// The copy of `object` that is in use.
    pub fn newest(&self, memory: &impl Memory, object: u64) -> Option<u64> {
        let mark = if self.forwards && object != 0 { memory.word(object).ok()? } else { 0 };
        let is_forwarded = mark & FORWARDED == FORWARDED && mark > FORWARDED;
        let object = if is_forwarded { mark & !FORWARDED } else { object };
        // The bound keeps sums of addresses from overflowing.
        (object.is_multiple_of(WORD) && object >> 56 == 0).then_some(object)
    }
}
