//! Follows sampled objects and blocks until they are freed.
//!
//! Their samples are written at once and their ends later, so a recording is right after every flush and
//! the agent keeps no stacks.

use std::time::Duration;

use cupper_capture::Purpose;
use cupper_jfr::{Collections, Kind};
use cupper_snapshot::Memory;
use rustc_hash::FxHashMap;

use crate::Agent;
use crate::dispatch::NamedSample;
use crate::triggers::heap::{
    BUCKET_COUNT, Collector, Progress, RETENTION, TrackingStatus, get_charge,
};
use crate::triggers::{Triggers, heap, malloc};

/// A cleared reference keeps ZGC's colours below this.
const LEAST_ADDRESS: u64 = 1 << 16;
/// The VM tags a weak reference in these bits.
const TAG: u64 = 3;
/// How long a concurrent collector must have cleared no reference to count as done with them.
const CLEARING_DELAY: Duration = Duration::from_millis(1);
const MAX_SWEEPS: usize = 4;
const TOO_MANY: &str = "too many to follow";
const VALUE_OBJECT: &str = "value object";

pub struct Retained {
    /// By id.
    followed: FxHashMap<u64, Followed>,
    last_id: u64,
    /// As of the start of the last sweep, so it holds for all that is still followed.
    progress: Progress,
    /// A collection that has freed an object has also examined all that are older. This is the number of
    /// collections before which objects are thus known to have been examined.
    proven: u32,
}

#[derive(Clone, Copy)]
struct Followed {
    token: u64,
    born: u32,
    /// The object's size, up to 4 GiB, and its bucket in the retention budget.
    size: u32,
    bucket: u8,
    is_object: bool,
}

/// What becomes of a sample.
pub enum Fate {
    Gone,
    /// It cannot be followed, for this cause.
    Lost(Kind, &'static str),
    /// It lives, under this id.
    Lives(Kind, u64),
}

impl Followed {
    fn kind(self) -> Kind {
        if self.is_object { Kind::Live } else { Kind::Leak }
    }

    /// This takes no JNI, and so no Java thread.
    fn is_gone(self, agent: &Agent) -> bool {
        if !self.is_object {
            return malloc::is_freed(self.token);
        }
        agent.memory.word(self.token & !TAG).is_ok_and(|address| address < LEAST_ADDRESS)
    }

    fn dispose(self) {
        (self.is_object && self.token != 0).then(|| heap::dispose(self.token));
    }

    /// How many collections its end proves to be over.
    fn proves(self) -> u32 {
        if self.is_object { self.born + 1 } else { 0 }
    }
}

impl Default for Retained {
    fn default() -> Self {
        Self {
            followed: FxHashMap::default(),
            last_id: u64::from(fastrand::u32(1..1 << 31)) << 32,
            progress: Progress::default(),
            proven: 0,
        }
    }
}

impl Retained {
    /// Follows what `sample` is about, if that is wanted and there are fewer than `most`.
    pub fn add(
        &mut self,
        agent: &Agent,
        sample: &NamedSample,
        triggers: &Triggers,
        most: usize,
    ) -> Fate {
        let is_object = sample.tag.purpose == Purpose::Alloc;
        let tracking = sample.subject.tracking;
        let token = if is_object { tracking.reference } else { sample.subject.token };
        let followed = Followed {
            token,
            born: tracking.collection_count,
            size: sample.subject.size.try_into().unwrap_or(u32::MAX),
            bucket: tracking.bucket,
            is_object,
        };
        let is_wanted = if is_object {
            triggers.tracks_objects && tracking.status != TrackingStatus::Skipped
        } else {
            triggers.tracks_blocks && sample.tag.purpose == Purpose::Malloc
        };
        let is_gone = is_wanted && token != 0 && followed.is_gone(agent);
        if is_gone {
            self.proven = self.proven.max(followed.proves());
        }
        if !is_wanted || is_gone || token == 0 || self.followed.len() >= most {
            followed.dispose();
            return match tracking.status {
                _ if !is_wanted || is_gone => Fate::Gone,
                TrackingStatus::ValueObject => Fate::Lost(Kind::Live, VALUE_OBJECT),
                _ => Fate::Lost(followed.kind(), TOO_MANY),
            };
        }
        self.last_id =
            self.last_id & !0xffff_ffff | u64::from((self.last_id as u32).wrapping_add(1));
        self.followed.insert(self.last_id, followed);
        Fate::Lives(followed.kind(), self.last_id)
    }

    /// Passes `released` what has been freed.
    pub fn sweep(&mut self, agent: &Agent, mut released: impl FnMut(Kind, u64)) {
        let collector = heap::get_collector();
        let get_progress = |proven| {
            // In this order, a pause that begins in between does not count as finished.
            let finished = agent.collections().saturating_sub(agent.is_pausing().into());
            let without_collector = Progress { examined: finished, confirmed: 0 };
            collector
                .map_or(without_collector, |collector| collector.get_progress(finished, proven))
        };
        // Progress counts only if a whole sweep has followed it. A concurrent collector may have been
        // in the middle of clearing references, so then that sweep must also find no more of them cleared.
        let is_concurrent = collector.is_some_and(Collector::clears_concurrently);
        for index in 0..MAX_SWEEPS {
            let progress = get_progress(self.proven);
            let has_freed_examined = self.remove_freed(agent, progress.examined, &mut released);
            let is_in_progress =
                is_concurrent && has_freed_examined && progress.examined > self.progress.examined;
            if !is_in_progress && progress.examined >= self.progress.examined {
                self.progress = progress;
            }
            if self.proven <= self.progress.examined && !is_in_progress {
                break;
            }
            if is_concurrent && index + 1 < MAX_SWEEPS {
                std::thread::sleep(CLEARING_DELAY);
            }
        }
        if let Some(collector) =
            collector.filter(|collector| collector.has_strong_young_references())
        {
            self.update_retention_budget(collector.max_heap_bytes);
        }
    }

    /// Returns whether any of the freed objects was allocated before `examined` collections.
    fn remove_freed(
        &mut self,
        agent: &Agent,
        examined: u32,
        released: &mut impl FnMut(Kind, u64),
    ) -> bool {
        let mut has_freed_examined = false;
        for (id, followed) in self.followed.extract_if(|_, followed| followed.is_gone(agent)) {
            self.proven = self.proven.max(followed.proves());
            has_freed_examined |= followed.is_object && followed.born < examined;
            released(followed.kind(), id);
            followed.dispose();
        }
        has_freed_examined
    }

    fn update_retention_budget(&self, max_heap_bytes: u64) {
        let mut tracked_bytes = [0; BUCKET_COUNT];
        for followed in self.followed.values() {
            if followed.is_object && followed.born >= self.progress.examined {
                tracked_bytes[usize::from(followed.bucket)] +=
                    get_charge(followed.size.into(), max_heap_bytes);
            }
        }
        RETENTION.set_tracked_bytes(&tracked_bytes);
    }

    /// How many collections the objects that are left are known to have met.
    pub fn collections(&self, time: u64) -> Collections {
        Collections {
            time,
            jvm: (self.last_id >> 32) as u32,
            count: self.progress.examined,
            confirmed_count: self.progress.confirmed,
            max_heap_bytes: heap::get_collector().map_or(0, |collector| collector.max_heap_bytes),
        }
    }

    pub fn has(&self, id: u64) -> bool {
        self.followed.contains_key(&id)
    }

    /// Lets go of what `triggers` do not follow.
    pub fn keep_for(&mut self, triggers: &Triggers) {
        let is_wanted = |followed: &Followed| {
            if followed.is_object { triggers.tracks_objects } else { triggers.tracks_blocks }
        };
        self.followed
            .extract_if(|_, followed| !is_wanted(followed))
            .for_each(|(_, followed)| followed.dispose());
        self.followed.shrink_to(2 * self.followed.len());
    }
}
