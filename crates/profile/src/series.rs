//! The samples of one kind of event.

use std::ops::AddAssign;

use cupper_jfr::{Kind, State};

use crate::effective::WeightMoments;
use crate::kinds::describe;
use crate::sites::Sites;
use crate::timeline::{Cells, Resolution};
use crate::{Entry, SampleCount, StackId, Timeline, Trust, Unit};

/// Samples, and what they stand for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Weight {
    /// In the series' unit.
    pub amount: u64,
    /// How many samples there are.
    pub samples: u64,
    /// How many objects or blocks they stand for, if [`Series::has_objects`].
    pub objects: u64,
}

impl AddAssign for Weight {
    fn add_assign(&mut self, other: Self) {
        self.amount = self.amount.saturating_add(other.amount);
        self.samples = self.samples.saturating_add(other.samples);
        self.objects = self.objects.saturating_add(other.objects);
    }
}

/// What the samples that are summed together have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Site {
    /// Never the root.
    pub stack: StackId,
    /// The number of a thread of the profile. Zero unless [`Detail::threads`](crate::Detail) is set.
    pub thread: u32,
    /// What the thread was doing.
    pub state: State,
    /// For [`Profile::labels`](crate::Profile::labels). Zero is none.
    pub labels: u32,
}

/// The samples of one kind of event, summed by site.
#[derive(Clone, Debug, Default)]
pub struct Series {
    /// What users call it, such as `cpu` or `alloc`. It may be the input's text.
    pub name: String,
    /// How far the input can be trusted. It holds the kind and the unit, and ignores filters.
    pub trust: Trust,
    /// Which run it is of, if the loader was told to keep runs apart.
    pub run: usize,
    /// Whether its amounts are objects, though its trust line is of their bytes.
    pub counts_objects: bool,
    /// Whether it is the JDK's measure of what cupper recorded too, in one file.
    pub is_duplicate: bool,
    /// Whether cupper wrote some of it.
    pub(crate) is_own: bool,
    /// Whether some samples do not say how large their object is.
    pub(crate) lacks_sizes: bool,
    total: Weight,
    moments: WeightMoments,
    pub(crate) sites: Sites,
    cells: Option<Cells>,
}

impl Series {
    pub(crate) fn new(name: &str, trust: Trust, run: usize, timeline: Option<Resolution>) -> Self {
        Self { name: name.into(), trust, run, cells: timeline.map(Cells::new), ..Self::default() }
    }

    /// What it measures.
    pub fn kind(&self) -> Kind {
        self.trust.kind
    }

    /// What its amounts count.
    pub fn unit(&self) -> Unit {
        if self.counts_objects { Unit::Count } else { self.trust.unit }
    }

    /// Whether its weights say how many objects or blocks they stand for.
    pub fn has_objects(&self) -> bool {
        self.total.objects > 0 && !self.lacks_sizes
    }

    /// Makes whole numbers of one weight after another, for formats that only count.
    ///
    /// They are proportional to the weights: intervals of a clock, or else scaled so that they add up to
    /// the number of samples, if that is known. Each remainder is carried on, which keeps the sum under
    /// every caller right where rounding would erase short threads.
    pub fn counting(&self) -> impl FnMut(Weight) -> u64 + use<> {
        let Weight { amount, samples, .. } = self.total;
        let (parts, whole) = match self.trust.period() {
            Some(period) => (1, period),
            None if self.unit() == Unit::Count || self.trust.lacks_sample_count => (1, 1),
            None => (samples.max(1), amount),
        };
        let (parts, whole) = (u128::from(parts), u128::from(whole));
        let mut carried = whole / 2;
        move |weight| {
            let sum = u128::from(weight.amount) * parts + carried;
            carried = sum.checked_rem(whole).unwrap_or(0);
            sum.checked_div(whole).map_or(weight.samples, |count| count as u64)
        }
    }

    /// A heading, such as `CPU time`.
    pub fn title(&self) -> &str {
        match (self.kind(), self.unit()) {
            (Kind::Live, Unit::Count) => "Number of live objects",
            (Kind::Malloc | Kind::Leak, Unit::Count) => "Number of native blocks",
            _ if self.counts_objects => "Number of objects",
            (Kind::Java, Unit::Samples) => "Java execution samples",
            (Kind::Native, Unit::Samples) => "Native method samples",
            (Kind::Other, _) if self.name != describe(Kind::Other).0 => &self.name,
            (kind, _) => describe(kind).1,
        }
    }

    /// The sum of all weights.
    pub fn total(&self) -> Weight {
        self.total
    }

    /// The number of samples that pass the filters, or None if an input does not say.
    pub fn sample_count(&self) -> Option<SampleCount> {
        (!self.trust.lacks_sample_count).then(|| self.moments.to_sample_count(self.total.samples))
    }

    /// Each site and its weight. A stack may be in several.
    pub fn sites(&self) -> impl ExactSizeIterator<Item = (Site, Weight)> {
        self.sites.all.iter().copied()
    }

    /// When the samples were taken, if that was asked for and the input says.
    pub fn timeline(&self) -> Option<Timeline<'_>> {
        self.cells.as_ref()?.timeline(self)
    }

    pub(crate) fn site(&self, number: usize) -> Site {
        self.sites.all[number].0
    }

    /// `number` is that of `site`, if it is known. `start_time` is the earliest that the inputs cover so far.
    #[inline]
    pub(crate) fn add_entry(
        &mut self,
        entry: &Entry,
        site: Site,
        number: Option<u32>,
        start_time: u64,
    ) {
        let number = number.unwrap_or_else(|| self.sites.number(site)) as usize;
        self.total += entry.weight;
        self.moments.add_weight(entry.weight);
        self.sites.all[number].1 += entry.weight;
        if let Some(cells) = &mut self.cells {
            // A wait or a live object is reported after it began, possibly long before the recording did.
            let is_retrospective =
                entry.span > 0 || matches!(self.trust.kind, Kind::Live | Kind::Leak);
            if is_retrospective && entry.time.is_some_and(|time| time < start_time) {
                cells.defer_entry(number, entry);
            } else {
                cells.add(number, entry);
            }
        }
    }

    pub(crate) fn cells(&mut self) -> Option<&mut Cells> {
        self.cells.as_mut()
    }
}
