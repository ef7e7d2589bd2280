//! What lies where in the code cache, for those who ask which compiled code is hot.

use std::ops::Range;

use cupper_snapshot::{Fault, Memory, WORD};

use crate::code_cache::CodeCache;
use crate::sites::BlobKind;
use crate::stream::c_string;
use crate::{Frame, FrameKind, Layout, Walker};

const FULLY_OPTIMIZED: u8 = 4;
const IN_USE: u8 = 0;
const NOT_OSR: u32 = -1i32 as u32;
/// A `CodeHeap` has its name within this many words, at a place that the VM does not describe.
const WORDS_OF_A_HEAP: u64 = 48;

/// One compilation of a method.
#[derive(Clone, Debug, Default)]
pub struct Compilation {
    /// Zero stands for the interpreter.
    pub id: u32,
    /// 1 to 3 for C1, and 4 for C2.
    pub tier: u8,
    /// Whether it is entered in the middle of a loop.
    pub is_osr: bool,
    /// Its blob.
    pub blob: Range<u64>,
    /// Its instructions.
    pub code: Range<u64>,
}

/// A part of the code cache.
#[derive(Debug, Default)]
pub struct HeapCensus {
    /// What the VM calls it.
    pub name: String,
    /// Its addresses.
    pub reserved: Range<u64>,
    /// Where its last blob ends.
    pub end: u64,
    /// The bytes that its blobs take.
    pub used: u64,
    /// The compile ids of the fully optimised methods that are in use.
    pub optimized: Vec<u32>,
}

fn is_nmethod(memory: &impl Memory, layout: &Layout, blob: u64, name: &mut Vec<u8>) -> bool {
    memory.word(blob + layout.blob.name).and_then(|text| c_string(memory, text, name)).is_ok()
        && name == b"nmethod"
}

/// The highest id among the methods that are compiled now.
pub fn last_compile_id(memory: &impl Memory, layout: &Layout) -> u32 {
    let (code, mut name) = (CodeCache::read(memory, &layout.code), Vec::new());
    let blobs = code.heaps.iter().flat_map(|heap| heap.blobs(memory, &layout.code));
    blobs
        .filter(|&blob| is_nmethod(memory, layout, blob, &mut name))
        .filter_map(|blob| memory.u32(blob + layout.nmethod.compile_id).ok())
        .max()
        .unwrap_or(0)
}

/// Counts what each heap holds, while the VM runs on.
pub fn census(memory: &impl Memory, layout: &Layout) -> Vec<HeapCensus> {
    let (mut heaps, mut name) = (Vec::new(), Vec::new());
    for heap in CodeCache::read(memory, &layout.code).heaps {
        let mut counted = HeapCensus {
            name: heap_name(memory, heap.address),
            end: heap.reserved.start,
            reserved: heap.reserved.clone(),
            ..HeapCensus::default()
        };
        for blob in heap.blobs(memory, &layout.code) {
            let size = u64::from(memory.u32(blob + layout.blob.size).unwrap_or(0));
            (counted.end, counted.used) =
                ((blob + size).min(heap.reserved.end), counted.used + size);
            let field = |offset| memory.u8(blob + offset);
            if is_nmethod(memory, layout, blob, &mut name)
                && field(layout.nmethod.comp_level) == Ok(FULLY_OPTIMIZED)
                && field(layout.nmethod.state) == Ok(IN_USE)
            {
                counted.optimized.extend(memory.u32(blob + layout.nmethod.compile_id));
            }
        }
        heaps.push(counted);
    }
    heaps
}

/// Such as `non-profiled nmethods`, of `CodeHeap 'non-profiled nmethods'`.
fn heap_name(memory: &impl Memory, heap: u64) -> String {
    let mut text = Vec::new();
    let mut named = (0..WORDS_OF_A_HEAP).filter_map(|index| {
        c_string(memory, memory.word(heap + index * WORD).ok()?, &mut text).ok()?;
        Some(String::from_utf8_lossy(text.strip_prefix(b"CodeHeap '")?.strip_suffix(b"'")?).into())
    });
    named.next().unwrap_or("code cache".into())
}

impl<M: Memory + Clone> Walker<M> {
    /// The method whose own code `pc` is in, if any, given the `frames` of a walk from there that has
    /// checked out. What is inlined counts for its host.
    pub fn locate(&mut self, pc: u64, frames: &[Frame]) -> Option<(Frame, Compilation)> {
        if self.sites.code.interpreter.contains(&pc) {
            let frame = frames.first().filter(|frame| frame.kind == FrameKind::Interpreted)?;
            return Some((
                Frame::without_position(frame.function, frame.kind),
                Compilation::default(),
            ));
        }
        let blob = self.sites.blob_at(pc)?;
        let BlobKind::Compiled(nmethod) = blob.kind else { return None };
        let method = self.sites.method_in(&blob, nmethod.method).ok()?;
        let (memory, layout, start) = (&self.sites.memory, &self.sites.layout, blob.address);
        let read = || {
            Ok::<_, Fault>(Compilation {
                id: nmethod.compile_id,
                tier: memory.u8(start + layout.nmethod.comp_level)?,
                is_osr: memory.u32(start + layout.nmethod.entry_bci)? != NOT_OSR,
                blob: start..start + u64::from(blob.size),
                code: layout.blob.code.of(memory, start)?
                    ..layout.blob.code_end.of(memory, start)?,
            })
        };
        Some((Frame::without_position(method.function, nmethod.kind), read().ok()?))
    }
}
