//! Finds the unwind entry of the function that holds a pc.
//!
//! gimli can search the table in `.eh_frame_hdr`, but its binary search misses the cache a dozen times in a library as large as
//! `libjvm.so`. A small table of every 64th entry makes that two or three.

use std::borrow::Cow;

/// A version, and the encodings that all linkers choose: 32-bit values, relative to the header.
const USUAL_FORM: [u8; 4] = [1, 0x1b, 0x03, 0x3b];
const TABLE_OFFSET: usize = 12;
const STRIDE: usize = 64;

/// A function's start and the place of its unwind entry.
type Entry = [[u8; 4]; 2];

pub(crate) enum FunctionIndex {
    Header(HeaderIndex),
    /// Each function's start and the offset of its entry, sorted.
    Sorted(Vec<(u64, usize)>),
}

impl FunctionIndex {
    /// Returns the offset of the entry of the last function that starts at or before `pc`.
    pub fn find_entry_before(&self, pc: u64) -> Option<usize> {
        match self {
            Self::Header(index) => index.entry_before(pc),
            Self::Sorted(entries) => {
                let count = entries.partition_point(|(start, _)| *start <= pc);
                entries[..count].last().map(|(_, offset)| *offset)
            }
        }
    }
}

pub(crate) struct HeaderIndex {
    header: Cow<'static, [u8]>,
    header_address: u64,
    frames_address: u64,
    /// The start of every `STRIDE`th function.
    milestones: Vec<i32>,
}

impl HeaderIndex {
    /// Returns whether `header` has a table in the encoding that this index reads.
    pub fn is_supported(header: &[u8]) -> bool {
        header.starts_with(&USUAL_FORM) && header.len() >= TABLE_OFFSET
    }

    pub fn new(
        header: Cow<'static, [u8]>,
        header_address: u64,
        frames_address: u64,
    ) -> Option<Self> {
        Self::is_supported(&header).then_some(())?;
        let milestones = entries(&header).iter().step_by(STRIDE).map(start).collect();
        Some(Self { header, header_address, frames_address, milestones })
    }

    /// The offset in `.eh_frame` of the entry of the last function that starts at or before `pc`.
    fn entry_before(&self, pc: u64) -> Option<usize> {
        let pc = i32::try_from(pc.wrapping_sub(self.header_address) as i64).ok()?;
        let stretch = self.milestones.partition_point(|&start| start <= pc).checked_sub(1)?;
        let near = entries(&self.header).chunks(STRIDE).nth(stretch)?;
        // Counting reads all of the stretch at once, where a search would wait for each step.
        let [_, place] = near[near.iter().filter(|entry| start(entry) <= pc).count() - 1];
        let address = self.header_address.wrapping_add_signed(i32::from_le_bytes(place).into());
        Some(address.checked_sub(self.frames_address)? as usize)
    }
}

fn entries(header: &[u8]) -> &[Entry] {
    header[TABLE_OFFSET..].as_chunks().0.as_chunks().0
}

fn start([start, _]: &Entry) -> i32 {
    i32::from_le_bytes(*start)
}
