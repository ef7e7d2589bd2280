//! What a recording of hot code holds beside its samples: the code cache's heaps, and the JVM's flags.

use cupper_hotspot::{Compilation, HeapCensus};
use cupper_jfr::{Body, CodeHeap, Event, VmFlag};
use cupper_snapshot::Memory;
use rustc_hash::FxHashSet;

use crate::Agent;

/// Requests flush more often than this, and a census reads every blob.
const LEAST_GAP: u64 = 900_000_000;
const SWITCHES: [&str; 5] = [
    "HotCodeHeap",
    "SegmentedCodeCache",
    "TieredCompilation",
    "UseLargePages",
    "UseTransparentHugePages",
];
const SIZES: [&str; 1] = ["ReservedCodeCacheSize"];

#[derive(Default)]
pub struct CodeCensus {
    /// When the last was taken, and the optimised methods that it found.
    last: Option<(u64, FxHashSet<u32>)>,
}

impl CodeCensus {
    /// Passes `each` the events of a census, if one is due or `is_last`.
    pub fn take(&mut self, agent: &Agent, time: u64, is_last: bool, mut each: impl FnMut(Event)) {
        if !is_last && self.last.as_ref().is_some_and(|(last, _)| time - last < LEAST_GAP) {
            return;
        }
        let heaps = cupper_hotspot::census(&agent.memory, &agent.layout);
        for HeapCensus { name, reserved, end, used, optimized } in &heaps {
            let is_new =
                |id: &&u32| self.last.as_ref().is_some_and(|(_, known)| !known.contains(id));
            each(Event::CodeHeap(CodeHeap {
                time,
                name,
                address: reserved.start,
                reserved: reserved.end - reserved.start,
                extent: end - reserved.start,
                used: *used,
                optimized: optimized.len() as u32,
                newly_optimized: optimized.iter().filter(is_new).count() as u32,
            }));
        }
        self.last = Some((time, heaps.into_iter().flat_map(|heap| heap.optimized).collect()));
        for name in SWITCHES.into_iter().chain(SIZES) {
            let read = |address| {
                if SIZES.contains(&name) {
                    agent.memory.word(address)
                } else {
                    agent.memory.u8(address).map(u64::from)
                }
            };
            if let Ok(Ok(value)) = agent.structs.flag_address(&agent.memory, name).map(read) {
                each(Event::VmFlag(VmFlag { time, name, value }));
            }
        }
    }
}

pub fn body_of(compilation: &Compilation) -> Body {
    let Compilation { id, tier, is_osr, blob, code } = compilation;
    let length =
        |addresses: &std::ops::Range<u64>| addresses.end.saturating_sub(addresses.start) as u32;
    Body {
        compile_id: *id,
        tier: *tier,
        is_osr: *is_osr,
        address: blob.start,
        size: length(blob),
        code_start: code.start,
        code_size: length(code),
    }
}
