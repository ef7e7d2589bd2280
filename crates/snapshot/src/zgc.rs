//! ZGC's references, whose colour says whether the object may have moved since, and its tables of
//! where to (`share/gc/z/zAddress.hpp`, `zBarrier.inline.hpp`, `zForwarding.inline.hpp`).
//!
//! Only a load through the VM brings a reference up to date, and nothing loads a thread's name or its
//! older chunks. So most of those are out of date at any time.

use crate::cpu::{INVERTED_COLOURS, colour_shift};
use crate::{Memory, WORD};

/// With generations, one of four bits is set, and the address lies above it. Its number has a
/// bit that flips when young objects move, and one for old ones.
const FIRST_REMAPPED_BIT: u32 = 12;
const YOUNG_MOVED: u32 = 1;
const OLD_MOVED: u32 = 2;
/// Both are set in a reference from one old object to another.
const REMEMBERED_BITS: u64 = 0b11 << 4;
const GRANULE_SHIFT: u32 = 21;
const MOST_PROBES: u64 = 1024;

/// What it takes to read references under ZGC.
#[derive(Clone, Copy, Debug)]
pub struct Zgc {
    /// The address of the colour of references that are up to date.
    pub good_mask: u64,
    /// The bits of an address that are its offset in the heap.
    pub offset_mask: u64,
    /// The array that has a `ZForwarding` for each granule: of the young generation, or of the whole heap.
    pub young: u64,
    /// Likewise of the old generation, if there are two.
    pub old: Option<u64>,
    /// Offsets in a `ZForwarding`, which begins with the offset of its page.
    pub alignment_shift: u64,
    /// The number of its entries.
    pub entry_count: u64,
    /// The entries.
    pub entries: u64,
}

impl Zgc {
    /// With generations, returns a bit that flips when a major collection begins to relocate.
    pub fn get_old_phase(&self, memory: &impl Memory) -> Option<bool> {
        let good = memory.word(self.good_mask).ok()?;
        Some((good >> FIRST_REMAPPED_BIT).trailing_zeros() & OLD_MOVED != 0)
    }

    /// The object that the field at `address` refers to, or zero for null. One that is yet to be
    /// moved is still at its old place, but not for long.
    pub(crate) fn load(&self, memory: &impl Memory, address: u64) -> Option<u64> {
        let (reference, good) = (memory.word(address).ok()?, memory.word(self.good_mask).ok()?);
        let (object, table) = match self.old {
            Some(old) => self.uncolour(memory, reference, good, old),
            None if reference == 0 || reference & good != 0 => (reference, None),
            None => (reference & self.offset_mask | good, Some(self.young)),
        };
        let Some(table) = table.filter(|_| object != 0) else { return Some(object) };
        let offset = match self.forwarding(memory, table, object)? {
            0 => object & self.offset_mask,
            forwarding => self
                .new_offset(memory, forwarding, object & self.offset_mask)
                .unwrap_or(object & self.offset_mask),
        };
        // A table is emptied once all references have been brought up to date, this one too.
        (memory.word(address) == Ok(reference)).then_some(object & !self.offset_mask | offset)
    }

    /// The address in `reference`, and the table that applies if it is out of date.
    fn uncolour(
        &self,
        memory: &impl Memory,
        reference: u64,
        good: u64,
        old: u64,
    ) -> (u64, Option<u64>) {
        let phase = |colour: u64| (colour >> FIRST_REMAPPED_BIT).trailing_zeros() & 3;
        // A null has every colour, and a field that was never written has none.
        let object = if reference >> 16 == 0 {
            0
        } else {
            reference >> colour_shift(FIRST_REMAPPED_BIT + phase(reference ^ INVERTED_COLOURS))
        };
        let table = match phase(reference ^ INVERTED_COLOURS) ^ phase(good) {
            0 => return (object, None),
            YOUNG_MOVED => self.young,
            OLD_MOVED => old,
            _ if reference & REMEMBERED_BITS == REMEMBERED_BITS
                || self.forwarding(memory, self.young, object) == Some(0) =>
            {
                old
            }
            _ => self.young,
        };
        (object, Some(table))
    }

    /// Zero if the page of `object` has stayed where it was.
    fn forwarding(&self, memory: &impl Memory, table: u64, object: u64) -> Option<u64> {
        memory.word(table + ((object & self.offset_mask) >> GRANULE_SHIFT) * WORD).ok()
    }

    /// An entry has a bit that says that it is in use, 45 of the new offset, and 18 of the old index.
    fn new_offset(&self, memory: &impl Memory, forwarding: u64, offset: u64) -> Option<u64> {
        let field = |offset: u64| memory.word(forwarding.wrapping_add(offset)).ok();
        let index =
            offset.checked_sub(field(0)?)?.checked_shr(field(self.alignment_shift)? as u32)?;
        let (first, mask) =
            (u64::from(hash(index as u32)), field(self.entry_count)?.wrapping_sub(1));
        let entries = (first..first + MOST_PROBES)
            .map_while(|place| field(self.entries + (place & mask) * WORD));
        let entry =
            entries.take_while(|entry| entry & 1 == 1).find(|entry| entry >> 46 == index)?;
        Some(entry >> 1 & ((1 << 45) - 1))
    }
}

/// Thomas Wang's hash of 32 bits, by which ZGC places entries.
fn hash(key: u32) -> u32 {
    let mix = |key: u32, shift: u32| key ^ key >> shift;
    mix(
        mix(mix(key.wrapping_mul(32_767).wrapping_sub(1), 12).wrapping_mul(5), 4)
            .wrapping_mul(2057),
        16,
    )
}
