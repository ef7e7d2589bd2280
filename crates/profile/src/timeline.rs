//! When samples were taken, in buckets that grow so that memory does not.

use std::ops::Range;

use crate::{Entry, Series, Site, Weight};

/// Beyond two cells for each site, a timeline may have two for each sample within these bounds. Then
/// buckets are made longer. The lower bound limits the cells that a few long waits can fill.
const MIN_SPARE_CELLS: u64 = 1 << 17;
const MAX_SPARE_CELLS: u64 = 1 << 20;

/// How fine a timeline is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Resolution {
    /// The length of a bucket in nanoseconds, until it is doubled.
    pub finest: u64,
    /// The most buckets from the first sample to the last.
    pub most_buckets: u32,
}

impl Resolution {
    /// 1/64 s, for up to 17 minutes. A bucket always divides a second, or is whole seconds.
    pub const HEAT_MAP: Self = Self { finest: 15_625_000, most_buckets: 1 << 16 };
}

/// The amounts of a series by bucket of time. With those before the recording, they add up to its total.
#[derive(Clone, Copy)]
pub struct Timeline<'a> {
    /// When bucket zero begins, in nanoseconds since the Unix epoch: a multiple of `bucket_nanos`.
    pub start: u64,
    /// How long a bucket is.
    pub bucket_nanos: u64,
    /// How many there are.
    pub buckets: u32,
    /// The mean weight of the samples that were taken at an instant, if there are any.
    pub mean_sample_weight: Option<u64>,
    cells: &'a [Stored],
    earlier_cells: &'a [Stored],
    series: &'a Series,
}

/// What one site has in one bucket.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cell {
    /// Counted from the timeline's start.
    pub bucket: u32,
    /// The stack, thread and state.
    pub site: Site,
    /// The site's place in [`Series::sites`].
    pub site_number: u32,
    /// In the series' unit.
    pub amount: u64,
}

impl Timeline<'_> {
    /// The cells, in the order of time.
    pub fn cells(&self) -> impl ExactSizeIterator<Item = Cell> {
        let first = (self.start / self.bucket_nanos) as u32;
        self.cells.iter().map(move |cell| self.resolve_cell(cell, cell.bucket.wrapping_sub(first)))
    }

    /// The amounts from before the recording began: old live objects, and the start of waits. They are in
    /// no bucket, and their `bucket` is zero.
    pub fn earlier_cells(&self) -> impl ExactSizeIterator<Item = Cell> {
        self.earlier_cells.iter().map(|cell| self.resolve_cell(cell, 0))
    }

    fn resolve_cell(&self, cell: &Stored, bucket: u32) -> Cell {
        let site = self.series.site(cell.site as usize);
        Cell { bucket, site, site_number: cell.site, amount: cell.amount }
    }
}

#[derive(Clone, Copy, Debug)]
struct Stored {
    /// The low bits of its number from the Unix epoch, which tell it from all others in the span.
    bucket: u32,
    site: u32,
    amount: u64,
}

/// A timeline that is being filled.
#[derive(Clone, Debug)]
pub(crate) struct Cells {
    bucket_nanos: u64,
    most_buckets: u64,
    span: Option<Range<u64>>,
    cells: Vec<Stored>,
    /// The bucket of each site's latest cell, and where that cell probably is.
    latest: Vec<(u32, u32)>,
    lacks_times: bool,
    sample_count: u64,
    /// The sum of the entries that are not continuous.
    discrete_weight: Weight,
    /// Entries that begin before the inputs so far, with their sites. A later input may cover that time.
    deferred: Vec<(usize, Entry)>,
    earlier_cells: Vec<Stored>,
}

impl Cells {
    pub fn new(resolution: Resolution) -> Self {
        Self {
            bucket_nanos: resolution.finest.max(1),
            most_buckets: resolution.most_buckets.clamp(8, u32::MAX / 2).into(),
            span: None,
            cells: Vec::new(),
            latest: Vec::new(),
            lacks_times: false,
            sample_count: 0,
            discrete_weight: Weight::default(),
            deferred: Vec::new(),
            earlier_cells: Vec::new(),
        }
    }

    pub fn add(&mut self, site: usize, entry: &Entry) {
        let Some(time) = entry.time.filter(|_| !self.lacks_times) else {
            return self.lacks_times = true;
        };
        if self.latest.len() <= site {
            self.latest.resize(site + 1, (0, 0));
        }
        self.sample_count = self.sample_count.saturating_add(entry.weight.samples.max(1));
        if entry.weight.samples > 0 && !entry.is_continuous() {
            self.discrete_weight += entry.weight;
        }
        self.make_room(time..time.saturating_add(entry.span), entry.step_count());
        for (bucket, weight) in entry.split_into_buckets(0, self.bucket_nanos, u64::MAX) {
            self.put(Stored { bucket: bucket as u32, site: site as u32, amount: weight.amount });
        }
    }

    /// Keeps `entry` until [`finish`](Self::finish) knows when the recording began.
    pub fn defer_entry(&mut self, site: usize, entry: &Entry) {
        self.deferred.push((site, *entry));
    }

    /// Adds the deferred entries from `start_time` on, and sorts the cells.
    pub fn finish(&mut self, start_time: u64) {
        for (site, entry) in std::mem::take(&mut self.deferred) {
            if let Some(Entry { weight, .. }) = entry.clip_to(&(0..start_time)) {
                self.earlier_cells.push(Stored {
                    bucket: 0,
                    site: site as u32,
                    amount: weight.amount,
                });
            }
            if let Some(rest) = entry.clip_to(&(start_time..u64::MAX)) {
                self.add(site, &rest);
            }
        }
        if !self.earlier_cells.is_empty() {
            self.span.get_or_insert(start_time..start_time);
        }
        self.sort();
    }

    fn put(&mut self, cell: Stored) {
        let latest = &mut self.latest[cell.site as usize];
        match self.cells.get_mut(latest.1 as usize).filter(|_| latest.0 == cell.bucket) {
            Some(same) if (same.bucket, same.site) == (cell.bucket, cell.site) => {
                same.amount = same.amount.saturating_add(cell.amount)
            }
            _ => {
                *latest = (cell.bucket, self.cells.len() as u32);
                self.cells.push(cell);
            }
        }
    }

    /// Lengthens buckets until an entry of `step_count` steps over `times` fits.
    fn make_room(&mut self, times: Range<u64>, step_count: u64) {
        let spare_cells =
            self.sample_count.saturating_mul(2).clamp(MIN_SPARE_CELLS, MAX_SPARE_CELLS);
        let entry_nanos = if step_count > spare_cells { times.end - times.start } else { 0 };
        let span = cupper_jfr::widen(self.span.clone(), times);
        while span.end - span.start > (self.most_buckets - 2).saturating_mul(self.bucket_nanos)
            || entry_nanos > spare_cells.saturating_mul(self.bucket_nanos)
        {
            self.coarsen();
        }
        self.span = Some(span);
        let limit = spare_cells as usize + 2 * self.latest.len();
        if self.cells.len() >= limit {
            self.sort();
            while self.cells.len() >= limit - spare_cells as usize / 4
                && self.bucket_nanos < 1 << 62
            {
                self.coarsen();
                self.sort();
            }
        }
    }

    fn first_bucket(&self) -> u64 {
        self.span.as_ref().map_or(0, |span| span.start / self.bucket_nanos)
    }

    fn coarsen(&mut self) {
        let first = self.first_bucket();
        for cell in &mut self.cells {
            cell.bucket = ((first + u64::from(cell.bucket.wrapping_sub(first as u32))) / 2) as u32;
        }
        self.bucket_nanos *= 2;
    }

    /// Puts the cells in the order of time, and joins those of one bucket and site.
    fn sort(&mut self) {
        let first = self.first_bucket() as u32;
        self.cells.sort_unstable_by_key(|cell| {
            u64::from(cell.bucket.wrapping_sub(first)) << 32 | u64::from(cell.site)
        });
        self.cells.dedup_by(|cell, kept| {
            let is_same = (cell.bucket, cell.site) == (kept.bucket, kept.site);
            kept.amount = kept.amount.saturating_add(if is_same { cell.amount } else { 0 });
            is_same
        });
    }

    pub fn timeline<'a>(&'a self, series: &'a Series) -> Option<Timeline<'a>> {
        let first = self.first_bucket() as u32;
        (self.span.is_some() && !self.lacks_times).then(|| Timeline {
            start: self.first_bucket() * self.bucket_nanos,
            bucket_nanos: self.bucket_nanos,
            buckets: self.cells.last().map_or(0, |last| last.bucket.wrapping_sub(first) + 1),
            mean_sample_weight: self
                .discrete_weight
                .amount
                .checked_div(self.discrete_weight.samples),
            cells: &self.cells,
            earlier_cells: &self.earlier_cells,
            series,
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use crate::{Detail, Entry, Kind, Loader, Options, Resolution, StackId, Unit};

    #[test]
    fn long_waits_fill_a_bounded_number_of_cells() {
        let timeline = Some(Resolution { finest: 1, most_buckets: u32::MAX });
        let detail = Detail { timeline, ..Detail::default() };
        let mut loader = Loader::new(Options { detail, ..Options::default() });
        let series = loader.series(Kind::Park, Unit::Nanoseconds);
        for index in 0..10 {
            let stack = loader.marked(StackId::ROOT, &format!("[{index}]"));
            let wait = Entry::new(series, stack, 1 << 30, 1);
            loader.add(Entry { time: Some(0), span: 1 << 30, ..wait });
        }
        let profile = loader.finish();
        let timeline = profile.main().timeline().unwrap();
        assert!(timeline.cells().len() as u64 <= 2 * super::MIN_SPARE_CELLS);
        assert_eq!(timeline.cells().len(), 10 * timeline.buckets as usize);
        assert!(timeline.cells().all(|cell| cell.amount == timeline.bucket_nanos));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]
        #[test]
        fn each_bucket_holds_the_samples_that_fell_in_it(runs in vec((0..5000u64, 0..300u64, 1..20u64), 1..30)) {
            let timeline = Some(Resolution { finest: 10, most_buckets: 64 });
            let mut loader = Loader::new(Options { detail: Detail { timeline, ..Detail::default() }, ..Options::default() });
            let (series, stack) = (loader.series(Kind::Wall, Unit::Nanoseconds), loader.marked(StackId::ROOT, "[a]"));
            let mut times = Vec::new();
            for (time, step, count) in runs {
                // One sample with a span is continuous, which the tests of `Entry` cover.
                let span = if count == 1 { 0 } else { step * count };
                loader.add(Entry { time: Some(time), span, ..Entry::new(series, stack, 7 * count, count) });
                times.extend((0..count).map(|index| time + index * step));
            }
            let profile = loader.finish();
            let timeline = profile.main().timeline().unwrap();
            prop_assert!(timeline.buckets <= 64);
            for cell in timeline.cells() {
                let start = timeline.start + u64::from(cell.bucket) * timeline.bucket_nanos;
                let inside = times.iter().filter(|time| (start..start + timeline.bucket_nanos).contains(time));
                prop_assert_eq!(cell.amount, 7 * inside.count() as u64);
            }
            prop_assert_eq!(timeline.cells().map(|cell| cell.amount).sum::<u64>(), profile.main().total().amount);
        }
    }
}
