//! The labels of samples, of which a profile keeps only those that its output shows.

use cupper_jfr::{Label, SPAN_ID, TRACE_ID};
use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::{Loader, Profile};

/// The key of the label that a wait for a lock is given: the thread that held it.
pub const HOLDER: &str = "lock.holder";
/// The key of the label that a live object is given: how many collections it has survived.
pub const AGE: &str = "live.age";

/// The most values that a key has, unless all were asked for.
const MOST_VALUES: usize = 10_000;
/// Stands for the values beyond those. Each one that is kept has all of its samples.
const OTHER_VALUES: &str = "[beyond the first 10,000]";

/// What stands for labels that the filter refuses, and for those that it admits if none is kept.
const REFUSED: u32 = u32::MAX;
const ADMITTED: u32 = u32::MAX - 1;

/// Which labels keep samples apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Labelling {
    /// None.
    #[default]
    None,
    /// Up to 10,000 values of each key, but no trace or span ids.
    WithoutIds,
    /// Up to 10,000 values of each key.
    Bounded,
    /// All.
    All,
    /// None, but a [`Sink`](crate::Sink) is shown all. Their numbers hold only during its call.
    Streamed,
}

/// Labels, and the sets that they come in.
#[derive(Debug, Default)]
pub(crate) struct Labels {
    all: IndexSet<Label, FxBuildHasher>,
    sets: IndexSet<Box<[u32]>, FxBuildHasher>,
    /// For each key, how many values it has, and the label for the others once there are too many.
    keys: FxHashMap<String, (usize, Option<u32>)>,
}

impl Labels {
    fn number(&mut self, label: &Label, is_bounded: bool) -> u32 {
        if let Some(index) = self.all.get_index_of(label) {
            return index as u32;
        }
        if let Some((_, Some(others))) = self.keys.get(&label.0) {
            return *others;
        }
        let (values, others) = self.keys.entry(label.0.clone()).or_default();
        *values += 1;
        if is_bounded && *values > MOST_VALUES {
            return *others
                .insert(self.all.insert_full((label.0.clone(), OTHER_VALUES.into())).0 as u32);
        }
        self.all.insert_full(label.clone()).0 as u32
    }
}

impl Profile {
    /// The labels that [`Site::labels`](crate::Site) stands for. No two have one key.
    pub fn labels(&self, number: u32) -> impl Iterator<Item = &Label> {
        let set = number.checked_sub(1).map(|index| &self.labels.sets[index as usize]);
        set.into_iter().flatten().map(|&label| &self.labels.all[label as usize])
    }

    /// The value that `key` has among them.
    pub fn label(&self, number: u32, key: &str) -> Option<&str> {
        self.labels(number).find(|label| label.0 == key).map(|label| label.1.as_str())
    }

    /// The keys of the labels that were kept, in alphabetical order. Some may be in no sample.
    pub fn label_keys(&self) -> Vec<&str> {
        let mut keys: Vec<_> = self.labels.keys.keys().map(String::as_str).collect();
        keys.sort_unstable();
        keys
    }
}

impl Loader<'_> {
    /// What stands for `labels` in the site of an entry that is to be added.
    pub fn labels(&mut self, labels: &[Label]) -> u32 {
        let (options, known) = (&self.options, &mut self.profile.labels);
        if options.filter.labels.is_some_and(|admits| !admits(labels)) {
            return REFUSED;
        }
        let mut set = Vec::new();
        for label @ (key, _) in labels {
            let is_bounded = match options.detail.labels {
                _ if set.iter().any(|&other| known.all[other as usize].0 == *key) => continue,
                _ if options.label_keys.contains(key) => false,
                Labelling::None => continue,
                Labelling::WithoutIds if key == TRACE_ID || key == SPAN_ID => continue,
                Labelling::WithoutIds | Labelling::Bounded => key != AGE,
                Labelling::All | Labelling::Streamed => false,
            };
            set.push(known.number(label, is_bounded));
        }
        set.sort_unstable();
        if set.is_empty() { ADMITTED } else { known.sets.insert_full(set.into()).0 as u32 + 1 }
    }

    /// Whether labels make any difference.
    pub fn wants_labels(&self) -> bool {
        let options = &self.options;
        options.detail.labels != Labelling::None
            || options.filter.labels.is_some()
            || !options.label_keys.is_empty()
    }

    /// The profile's number for an entry's labels, if the filter lets them pass.
    #[inline]
    pub(crate) fn admit_labels(&self, number: u32) -> Option<u32> {
        match number {
            0 => self.options.filter.labels.is_none_or(|admits| admits(&[])).then_some(0),
            REFUSED => None,
            ADMITTED => Some(0),
            _ => Some(number),
        }
    }

    /// Forgets the labels that have only been passing through.
    pub(crate) fn forget_streamed_labels(&mut self) {
        if self.options.detail.labels == Labelling::Streamed {
            self.profile.labels = Labels::default();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Detail, Entry, Kind, Options, Site, StackId, Unit};

    #[test]
    fn values_beyond_the_bound_are_lumped_and_the_others_stay_whole() {
        let detail = Detail { labels: Labelling::Bounded, ..Detail::default() };
        let mut loader = Loader::new(Options { detail, ..Options::default() });
        let entry = Entry::new(loader.series(Kind::Cpu, Unit::Nanoseconds), StackId::ROOT, 1, 1);
        for span in (0..3 * MOST_VALUES).chain(0..3 * MOST_VALUES) {
            let labels = loader.labels(&[(SPAN_ID.into(), span.to_string())]);
            loader.add(Entry { site: Site { labels, ..entry.site }, ..entry });
        }
        let profile = loader.finish();
        assert_eq!(profile.main().sites().len(), MOST_VALUES + 1);
        for (site, weight) in profile.main().sites() {
            let is_lump = profile.label(site.labels, SPAN_ID) == Some(OTHER_VALUES);
            assert_eq!(weight.amount, if is_lump { 4 * MOST_VALUES as u64 } else { 2 });
        }
    }
}
