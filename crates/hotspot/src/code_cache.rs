//! From a pc to the blob of generated code that holds it (`share/memory/heap.cpp`).

use std::ops::Range;

use cupper_snapshot::{Fault, Memory, WORD};

use crate::layout::{CodeLayout, Heaps};

const MOST_HEAPS: u32 = 8;
const FREE_SEGMENT: u8 = 0xff;
const MOST_HOPS: usize = 1 << 16;

/// Where generated code is. Parts are empty until the starting VM has made them.
#[derive(Debug, Default)]
pub(crate) struct CodeCache {
    pub heaps: Vec<Heap>,
    pub interpreter: Range<u64>,
    /// The return address of every call from the VM into Java code.
    pub call_stub_return: u64,
}

#[derive(Debug)]
pub(crate) struct Heap {
    /// Of its `CodeHeap`.
    pub address: u64,
    pub reserved: Range<u64>,
    /// A byte for each segment: how many segments to hop back towards the start of its block.
    segmap: u64,
    log2_segment_size: u32,
}

impl CodeCache {
    pub fn read(memory: &impl Memory, layout: &CodeLayout) -> Self {
        let interpreter = || {
            let queue = memory.word(layout.interpreter)?;
            let start = memory.word(queue.wrapping_add(layout.stub_buffer))?;
            Ok::<_, Fault>(
                start..start.saturating_add(memory.u32(queue + layout.buffer_limit)?.into()),
            )
        };
        let heaps = heap_addresses(memory, layout.heaps).unwrap_or_default();
        Self {
            heaps: heaps
                .into_iter()
                .filter_map(|heap| Heap::read(memory, layout, heap).ok())
                .collect(),
            interpreter: interpreter().unwrap_or_default(),
            call_stub_return: memory.word(layout.call_stub_return_address).unwrap_or_default(),
        }
    }

    #[inline]
    pub fn contains(&self, pc: u64) -> bool {
        self.heaps.iter().any(|heap| heap.reserved.contains(&pc))
    }

    /// The address of the blob in whose block `pc` lies.
    pub fn blob_at(&self, memory: &impl Memory, layout: &CodeLayout, pc: u64) -> Option<u64> {
        let heap = self.heaps.iter().find(|heap| heap.reserved.contains(&pc))?;
        let mut segment = (pc - heap.reserved.start) >> heap.log2_segment_size;
        for _ in 0..MOST_HOPS {
            match memory.u8(heap.segmap.wrapping_add(segment)).ok()? {
                0 => {
                    return Some(
                        heap.reserved.start
                            + (segment << heap.log2_segment_size)
                            + layout.block_size,
                    );
                }
                FREE_SEGMENT => return None,
                hop => segment = segment.checked_sub(hop.into())?,
            }
        }
        None
    }
}

/// Whether the block of the blob at `address` is allocated.
pub(crate) fn is_allocated(memory: &impl Memory, layout: &CodeLayout, address: u64) -> bool {
    memory.u8(address - layout.block_size + layout.block_used) == Ok(1)
}

/// Returns whether `name` is that of the blob with the stubs that thaw virtual threads. JDK 19 and 20
/// number their stub blobs (`share/runtime/stubRoutines.cpp`).
pub(crate) fn is_continuation_blob(name: &[u8]) -> bool {
    name.starts_with(b"StubRoutines (continuation") || name == b"StubRoutines (3)"
}

fn heap_addresses(memory: &impl Memory, heaps: Heaps) -> Result<Vec<u64>, Fault> {
    match heaps {
        Heaps::One { pointer } => Ok(vec![memory.word(pointer)?]),
        Heaps::Array { pointer, length, data } => {
            let array = memory.word(pointer)?;
            let length = memory.u32(array.wrapping_add(length))?.min(MOST_HEAPS);
            let data = memory.word(array + data)?;
            (0..length)
                .map(|index| memory.word(data.wrapping_add(u64::from(index) * WORD)))
                .collect()
        }
    }
}

impl Heap {
    /// The addresses of its blobs, as far as it can be followed while the VM changes it.
    pub fn blobs<'a>(
        &'a self,
        memory: &'a impl Memory,
        layout: &'a CodeLayout,
    ) -> impl Iterator<Item = u64> {
        let blocks = std::iter::successors(Some(self.reserved.start), move |block| {
            let segments =
                memory.u32(block + layout.block_length).ok().filter(|&segments| segments > 0)?;
            Some(block + (u64::from(segments) << self.log2_segment_size))
                .filter(|next| self.reserved.contains(next))
        });
        blocks
            .map(|block| block + layout.block_size)
            .filter(|&blob| is_allocated(memory, layout, blob))
    }

    fn read(memory: &impl Memory, layout: &CodeLayout, address: u64) -> Result<Self, Fault> {
        let field = |offset| memory.word(address.wrapping_add(offset));
        let heap = Self {
            address,
            reserved: field(layout.memory_low)?..field(layout.memory_high)?,
            segmap: field(layout.segmap_low)?,
            log2_segment_size: memory.u32(address + layout.log2_segment_size)?,
        };
        let is_ready =
            heap.reserved.start != 0 && heap.reserved.end >> 56 == 0 && heap.log2_segment_size < 16;
        if is_ready { Ok(heap) } else { Err(Fault) }
    }
}
