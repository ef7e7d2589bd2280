//! Objects and blocks that count only if no input says that they were freed.

use std::collections::BTreeMap;

use cupper_jfr::{Collections, Label, Release, Sample};
use rustc_hash::FxHashMap;

use crate::{AGE, Entry, Kind, Loader, Object};

/// A sample that waits for the end of the inputs.
pub(crate) struct Candidate {
    pub entry: Entry,
    pub labels: Vec<Label>,
    pub imprecise: bool,
    pub failure: Option<String>,
    pub is_truncated: bool,
}

/// Inputs may come in any order, and may repeat a sample. In the order of time, it takes as much memory
/// as is live at once.
#[derive(Default)]
pub(crate) struct Live {
    candidates: FxHashMap<u64, Candidate>,
    /// A bit for each id. They count up, so these are dense.
    released: FxHashMap<u64, u64>,
    /// The latest of each JVM.
    collections: FxHashMap<u32, Collections>,
    /// After the end of the time filter: when each id was released, and when each JVM first reported
    /// each count of collections.
    later_releases: FxHashMap<u64, u64>,
    later_collections: BTreeMap<(u32, u32), u64>,
}

impl Live {
    pub fn add(&mut self, candidate: Candidate) {
        let id = candidate.entry.object.id;
        let is_released =
            self.released.get(&(id / 64)).is_some_and(|bits| bits >> (id % 64) & 1 != 0);
        // A copy that was carried into a later file has that file's start time, not the allocation's.
        let is_copy =
            self.candidates.get(&id).is_some_and(|known| known.entry.time < candidate.entry.time);
        if !is_released && !is_copy {
            self.candidates.insert(id, candidate);
        }
    }

    pub fn release(&mut self, id: u64) {
        self.candidates.remove(&id);
        *self.released.entry(id / 64).or_default() |= 1 << (id % 64);
    }

    pub fn count(&mut self, collections: Collections) {
        let known = self.collections.entry(collections.jvm).or_default();
        known.count = collections.count.max(known.count);
        known.confirmed_count = collections.confirmed_count.max(known.confirmed_count);
        known.max_heap_bytes = collections.max_heap_bytes.max(known.max_heap_bytes);
    }

    pub fn add_later_release(&mut self, Release { time, id }: Release) {
        self.later_releases.insert(id, time);
    }

    pub fn add_later_collections(&mut self, Collections { time, jvm, count, .. }: Collections) {
        let first_time = self.later_collections.entry((jvm, count)).or_insert(time);
        *first_time = time.min(*first_time);
    }

    fn get_collections(&self, jvm: u32) -> Collections {
        self.collections.get(&jvm).copied().unwrap_or_default()
    }

    /// Returns the age of `object` at the end of the time filter, or None if it may have been garbage then.
    /// One that survives its first collection only later was reachable all along, and has the age 1.
    fn get_age(&self, object: &Object) -> Option<u32> {
        let jvm = object.jvm();
        let count = self.get_collections(jvm).count;
        if count > object.born {
            return Some(count - object.born);
        }
        let later_counts = (jvm, object.born.checked_add(1)?)..=(jvm, u32::MAX);
        let (_, collection_time) = self.later_collections.range(later_counts).next()?;
        let release_time = self.later_releases.get(&object.id);
        release_time.is_none_or(|time| time > collection_time).then_some(1)
    }
}

impl Loader<'_> {
    /// Adds what is still live. An object that has met no collection may be garbage, and is left out.
    pub(crate) fn settle_live(&mut self) {
        let mut live = std::mem::take(&mut self.live);
        let mut survivors: Vec<_> = std::mem::take(&mut live.candidates).into_values().collect();
        survivors.sort_unstable_by_key(|Candidate { entry, .. }| (entry.time, entry.object.id));
        let mut totals = FxHashMap::<u32, u64>::default();
        survivors.retain_mut(|Candidate { entry, .. }| {
            if self.profile.series[entry.series].kind() != Kind::Live {
                return true;
            }
            let Some(age) = live.get_age(&entry.object) else {
                self.profile.series[entry.series].trust.add_unexamined(entry.weight.amount);
                return false;
            };
            entry.object.age = age;
            let total = totals.entry(entry.object.jvm()).or_default();
            *total = total.saturating_add(entry.weight.amount);
            true
        });
        for Candidate { mut entry, mut labels, imprecise, failure, is_truncated } in survivors {
            let series = &mut self.profile.series[entry.series];
            if series.kind() == Kind::Live {
                let jvm = entry.object.jvm();
                let Collections { confirmed_count, max_heap_bytes, .. } = live.get_collections(jvm);
                // Sampling error can take the estimate for a full heap above its size.
                if (1..totals[&jvm]).contains(&max_heap_bytes) {
                    let scale = |value: u64| {
                        (u128::from(value) * u128::from(max_heap_bytes) / u128::from(totals[&jvm]))
                            as u64
                    };
                    entry.weight.amount = scale(entry.weight.amount);
                    entry.weight.objects = scale(entry.weight.objects);
                }
                entry.object.is_confirmed = entry.object.born < confirmed_count;
                series.trust.add_live_object(&entry.object, entry.weight.amount);
                labels.push((AGE.into(), entry.object.age.to_string()));
            }
            let (weight, failure) = (entry.weight.amount, failure.as_deref());
            let sample = Sample { count: 1, weight, imprecise, failure, ..Sample::default() };
            series.trust.add_sample(&sample, is_truncated);
            entry.site.labels = self.labels(&labels);
            self.admit_all([entry]);
        }
    }
}
