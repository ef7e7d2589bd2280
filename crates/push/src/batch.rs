//! Cuts a profile into pieces that back ends take: one event and one stretch of time each.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use cupper_analysis::Source;
use cupper_profile::{
    Detail, Entry, Labelling, Loader, Options, Profile, Series, Site, Unit, Weight,
};
use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use crate::measure::Measure;
use crate::{Parcel, Protocol, Resource};

/// Pyroscope's default limit. OTLP has none.
const MOST_SITES: usize = 16_000;
/// Before compression. By default Pyroscope answers 429 to more than 2 MB, however often it is asked.
const MOST_BYTES: u32 = 1_000_000;
/// Pyroscope takes two profiles with the same labels and millisecond for copies of one.
const STAGGER: u64 = 1_000_000;

type Sites = IndexMap<Site, Weight, FxBuildHasher>;

/// Where samples are put in time.
#[derive(Clone, Copy)]
pub struct Timing {
    /// About how long each profile is.
    pub every: Duration,
    /// Whether to move them so that they end now. That is also done if the input has no times.
    pub ends_now: bool,
}

/// The samples of one request.
pub(crate) struct Batch<'a> {
    pub measure: &'a Measure,
    /// Whether the threads' states say anything.
    pub has_states: bool,
    pub span: Range<u64>,
    pub sites: &'a [(Site, Weight)],
}

impl Batch<'_> {
    pub fn parcel(&self, query: String, body: Vec<u8>) -> Parcel {
        // The samples behind a count of objects are in the profile of their bytes.
        let counted = self.sites.iter().filter(|_| !self.measure.counts_objects);
        let samples = counted.fold(0u64, |sum, (_, weight)| sum.saturating_add(weight.samples));
        Parcel { time: self.span.start, samples, query, body }
    }
}

/// The samples of a file, by event and by stretch of time.
pub struct Batches {
    /// All of them together.
    pub profile: Profile,
    /// What could not be read.
    pub notes: Vec<String>,
    timing: Timing,
    /// By the series' name and unit, and then by the number of the stretch.
    stretches: BTreeMap<(String, Unit), BTreeMap<u64, Sites>>,
}

impl Batches {
    /// Reads a profile of any format that cupper knows.
    pub fn read(path: &Path, protocol: Protocol, timing: Timing) -> Result<Self> {
        let source = Source::all(&[path.into()])?.remove(0);
        let every = nanos(timing.every).max(1);
        let mut by_series = Vec::<((String, Unit), BTreeMap<u64, Sites>)>::new();
        let mut sink = |profile: &Profile, entry: &Entry| {
            let new = profile.series().iter().skip(by_series.len());
            by_series.extend(new.map(|series| (key_of(series), BTreeMap::new())));
            let span = profile.span.clone().unwrap_or_default();
            let last_stretch = (span.end.max(entry.time.unwrap_or(0)) - span.start) / every;
            for (stretch, weight) in entry.split_into_buckets(span.start, every, last_stretch) {
                let sites = by_series[entry.series].1.entry(stretch).or_default();
                *sites.entry(entry.site).or_default() += weight;
            }
        };
        // To Pyroscope each thread's name would be a series of its own.
        let detail = Detail {
            lines: true,
            threads: protocol == Protocol::Otlp,
            labels: Labelling::All,
            ..Detail::default()
        };
        let mut loader = Loader::new(Options { detail, ..Options::default() });
        loader.stream_to(&mut sink);
        let notes = cupper_analysis::read(&source, &mut loader)
            .with_context(|| format!("cannot read {source}"))?;
        let profile = loader.finish();
        Ok(Self { profile, notes, timing, stretches: by_series.into_iter().collect() })
    }

    /// The requests that hold all samples, each of them once.
    pub fn pack(&self, protocol: Protocol, resource: &Resource) -> Result<Vec<Parcel>> {
        let mut parcels = Vec::new();
        let series = self.profile.series().iter().filter(|series| !series.is_duplicate);
        let measures =
            series.flat_map(|series| Measure::all_of(series).map(move |measure| (series, measure)));
        for (series, ref measure) in measures {
            let has_states = series.sites().any(|(site, _)| site.state != Default::default());
            for (span, sites) in self.stretches_of(series, measure.is_gauge) {
                let sites: Vec<_> = sites.into_iter().collect();
                let (mut pending, mut start) =
                    (Vec::from_iter(sites.chunks(MOST_SITES)), span.start);
                while let Some(sites) = pending.pop() {
                    let batch =
                        Batch { measure, has_states, span: start..span.end.max(start), sites };
                    let parcel = protocol.pack(&self.profile, &batch, resource)?;
                    if parcel.unpacked_size() > MOST_BYTES && sites.len() > 1 {
                        pending.extend(sites.chunks(sites.len().div_ceil(2)));
                    } else {
                        parcels.push(parcel);
                        start = start.saturating_add(STAGGER);
                    }
                }
            }
        }
        parcels.sort_by_key(|parcel| parcel.time);
        Ok(parcels)
    }

    /// A sliver at the end joins the stretch before it, and a gauge is all in the last.
    fn stretches_of(&self, series: &Series, is_gauge: bool) -> Vec<(Range<u64>, Sites)> {
        let (span, every) = (self.span(), nanos(self.timing.every).max(1));
        let last = ((span.end - span.start).saturating_add(every / 2) / every).saturating_sub(1);
        let mut joined = BTreeMap::<u64, Sites>::new();
        for (&stretch, sites) in self.stretches.get(&key_of(series)).into_iter().flatten() {
            let sum = joined.entry(if is_gauge { last } else { stretch.min(last) }).or_default();
            sites.iter().for_each(|(site, weight)| *sum.entry(*site).or_default() += *weight);
        }
        let start_of =
            |stretch| if stretch > last { span.end } else { span.start + stretch * every };
        joined
            .into_iter()
            .map(|(index, sites)| (start_of(index)..start_of(index + 1), sites))
            .collect()
    }

    fn span(&self) -> Range<u64> {
        let now = SystemTime::UNIX_EPOCH.elapsed().map_or(0, nanos);
        match self.profile.span.clone().unwrap_or_default() {
            span if self.timing.ends_now || span.start == 0 => {
                now.saturating_sub(span.end - span.start)..now
            }
            span => span,
        }
    }
}

fn key_of(series: &Series) -> (String, Unit) {
    (series.name.clone(), series.unit())
}

fn nanos(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}

#[cfg(test)]
mod tests {
    use cupper_jfr::{Event, Kind, Sample, Writer};

    use super::*;

    #[test]
    fn a_wait_is_split_among_the_profiles_that_it_overlaps() {
        const START: u64 = 1_800_000_000_000_000_000;
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut writer = Writer::new(file.reopen().unwrap(), START);
        let wait =
            Sample { kind: Kind::Lock, count: 1, span: 200, weight: 200, ..Sample::default() };
        writer.event(&Event::Sample(Sample { time: START + 70, ..wait }));
        writer.flush(START + 300).unwrap();

        let timing = Timing { every: Duration::from_nanos(100), ends_now: false };
        let batches = Batches::read(file.path(), Protocol::Otlp, timing).unwrap();
        let stretches = batches.stretches_of(batches.profile.main(), false);
        let weights: Vec<_> =
            stretches.iter().map(|(_, sites)| (sites[0].amount, sites[0].samples)).collect();
        assert_eq!(weights, [(30, 1), (100, 0), (70, 0)]);
    }
}
