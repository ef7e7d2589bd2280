//! Tracks which objects the garbage collector has examined. A weak reference that is not cleared says nothing
//! about an object that no collection could have freed yet.
//!
//! Objects are dated by [`Agent::collections`] at their allocation.

use std::sync::Mutex;

use cupper_hotspot::VmStructs;
use cupper_snapshot::{Memory, References, Zgc};

use super::RETENTION;
use crate::Agent;
use crate::contain::lock;

/// G1's remark and cleanup pauses count as collections from JDK 20 on, but free no young object.
const G1_LAG: u32 = 2;
/// ZGC counts a cycle at its start.
const ZGC_LAG: u32 = 1;
/// Shenandoah's count is of pauses, and an object allocated during one cycle is examined by the next.
const SHENANDOAH_LAG: u32 = 8;
/// Generational ZGC promotes an object within this many young collections (`share/gc/z/zPageAge.hpp`).
const MAX_PROMOTION_AGE: u32 = 16;

pub struct Collector {
    pub max_heap_bytes: u64,
    kind: CollectorKind,
    state: Mutex<CollectorState>,
}

#[derive(Clone, Copy)]
enum CollectorKind {
    /// Serial, Parallel and G1, whose young collections clear weak references in a pause. `counters` are
    /// the addresses of the numbers of young, full and concurrent-cycle pauses, which `-XX:-UsePerfData` hides.
    StopTheWorld { lag: u32, counters: [Option<u64>; 3] },
    /// Shenandoah, and ZGC without generations.
    Concurrent { lag: u32, is_generational: bool },
    /// Its young collections treat weak references as strong (`share/gc/z/zRootsIterator.hpp`), so only a major
    /// collection clears one, and only if the object was old when that began.
    /// `sizes` are the addresses of the two generations' sizes, which `-XX:-UsePerfData` hides.
    GenerationalZgc { zgc: Zgc, sizes: [Option<u64>; 2] },
}

#[derive(Default)]
struct CollectorState {
    progress: Progress,
    /// The last values of the pause counters.
    pause_counts: [u64; 3],
    /// ZGC's old relocation phase, and the number of collections when that last changed.
    old_phase: Option<bool>,
    last_major_end: u32,
}

/// Each field is a number of collections, and is about the objects that were allocated before it was reached.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    /// They have been examined by a collection that could have cleared their references.
    pub examined: u32,
    /// They have been examined by a collection of the whole heap.
    pub confirmed: u32,
}

impl Collector {
    /// Returns `None` if the VM does not describe its heap.
    pub fn inspect(agent: &Agent) -> Option<Self> {
        let (structs, memory) = (&agent.structs, &agent.memory);
        let heap = agent.heap()?;
        let kind = match heap.references {
            References::Coloured(zgc) if zgc.old.is_some() => CollectorKind::GenerationalZgc {
                zgc,
                sizes: [0, 1].map(|index| {
                    structs.find_counter(memory, &format!("sun.gc.generation.{index}.space.0.used"))
                }),
            },
            References::Coloured(_) => {
                CollectorKind::Concurrent { lag: ZGC_LAG, is_generational: false }
            }
            _ if heap.forwards => CollectorKind::Concurrent {
                lag: SHENANDOAH_LAG,
                is_generational: is_shenandoah_generational(structs, memory),
            },
            _ => {
                let flag = structs.flag_address(memory, "UseG1GC").ok();
                let is_g1 = flag.is_some_and(|flag| memory.u8(flag) == Ok(1));
                let counters = [0, 1, 2].map(|index| {
                    structs.find_counter(memory, &format!("sun.gc.collector.{index}.invocations"))
                });
                CollectorKind::StopTheWorld { lag: if is_g1 { G1_LAG } else { 0 }, counters }
            }
        };
        let max_heap_bytes = memory.word(structs.flag_address(memory, "MaxHeapSize").ok()?).ok()?;
        let collector = Self { max_heap_bytes, kind, state: Mutex::default() };
        // This takes the counters' initial values. The pauses before now have examined no sampled object.
        collector.update_state(memory, 0);
        Some(collector)
    }

    /// Whether a weak reference keeps a young object alive.
    pub fn has_strong_young_references(&self) -> bool {
        matches!(self.kind, CollectorKind::GenerationalZgc { .. })
    }

    /// Whether references are cleared while the application runs.
    pub fn clears_concurrently(&self) -> bool {
        !matches!(self.kind, CollectorKind::StopTheWorld { .. })
    }

    /// Called at the end of each pause, with the number of collections so far.
    pub fn update_state(&self, memory: &impl Memory, collection_count: u32) {
        let state = &mut *lock(&self.state);
        match self.kind {
            CollectorKind::StopTheWorld { counters, .. } => {
                let counts = counters.map(|counter| memory.word(counter?).ok());
                state.record_pause(counts.map(Option::unwrap_or_default), collection_count);
            }
            CollectorKind::GenerationalZgc { zgc, sizes } => {
                let [young, old] = sizes.map(|counter| memory.word(counter?).ok());
                let sizes = young.zip(old).map(<[u64; 2]>::from);
                RETENTION.record_pause(collection_count, sizes, self.max_heap_bytes);
                state.record_old_phase(zgc.get_old_phase(memory), collection_count);
            }
            CollectorKind::Concurrent { .. } => {}
        }
    }

    /// Returns the progress after `collection_count` finished pauses or cycles. `proven` is the progress that
    /// the deaths of sampled objects have shown.
    pub fn get_progress(&self, collection_count: u32, proven: u32) -> Progress {
        let recorded = lock(&self.state).progress;
        let (by_lag, is_whole_heap) = match self.kind {
            CollectorKind::StopTheWorld { lag, .. } => {
                (collection_count.saturating_sub(lag), false)
            }
            CollectorKind::Concurrent { lag, is_generational } => {
                (collection_count.saturating_sub(lag), !is_generational)
            }
            CollectorKind::GenerationalZgc { .. } => (0, true),
        };
        let examined = recorded.examined.max(by_lag).max(proven);
        Progress { examined, confirmed: if is_whole_heap { examined } else { recorded.confirmed } }
    }
}

impl CollectorState {
    fn record_pause(&mut self, pause_counts: [u64; 3], collection_count: u32) {
        let previous = std::mem::replace(&mut self.pause_counts, pause_counts);
        let [is_young, is_full, is_marking] =
            [0, 1, 2].map(|index| pause_counts[index] != previous[index]);
        if is_young || is_full {
            self.progress.examined = collection_count;
        }
        if is_full || is_marking {
            self.progress.confirmed = self.progress.examined;
        }
    }

    /// The phase changes after a major collection has cleared its references. That one began after the
    /// previous one had ended.
    fn record_old_phase(&mut self, phase: Option<bool>, collection_count: u32) {
        if std::mem::replace(&mut self.old_phase, phase) != phase {
            self.progress.examined = self.last_major_end.saturating_sub(MAX_PROMOTION_AGE);
            self.last_major_end = collection_count;
        }
    }
}

fn is_shenandoah_generational(structs: &VmStructs, memory: &impl Memory) -> bool {
    const MODE: [u8; 12] = *b"generational";
    let mut mode = [0; MODE.len()];
    let flag = structs.flag_address(memory, "ShenandoahGCMode").ok();
    let text = flag.and_then(|flag| memory.word(flag).ok());
    text.is_some_and(|text| memory.bytes(text, &mut mode).is_ok()) && mode == MODE
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_young_and_full_pauses_examine_young_objects() {
        let mut state = CollectorState::default();
        for (pause_counts, collection_count, examined, confirmed) in [
            ([1, 0, 0], 1, 1, 0),
            ([1, 0, 1], 2, 1, 1),
            ([1, 0, 2], 3, 1, 1),
            ([2, 0, 2], 4, 4, 1),
            ([2, 1, 2], 5, 5, 5),
        ] {
            state.record_pause(pause_counts, collection_count);
            assert_eq!(state.progress, Progress { examined, confirmed }, "{pause_counts:?}");
        }
    }

    #[test]
    fn a_major_zgc_cycle_examines_what_was_old_when_the_previous_one_ended() {
        let mut state = CollectorState::default();
        for (phase, collection_count, examined) in
            [(false, 0, 0), (true, 100, 0), (true, 150, 0), (false, 200, 100 - MAX_PROMOTION_AGE)]
        {
            state.record_old_phase(Some(phase), collection_count);
            assert_eq!(state.progress.examined, examined, "after {collection_count} collections");
        }
    }
}
