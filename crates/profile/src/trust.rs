//! The trust line: how much of the CPU time a profile explains, and how well.

use std::collections::BTreeMap;
use std::fmt;

use cupper_jfr::{Event, Kind, Sample};

use crate::effective::WeightMoments;
use crate::{Object, SampleCount, Unit, Weight, format_nanos, unit_of};

/// The bounds on how far CPU coverage may be from 100% without a warning. Between them, the tolerance
/// is two standard errors.
const MIN_COVERAGE_TOLERANCE: f64 = 0.05;
const MAX_COVERAGE_TOLERANCE: f64 = 0.5;
/// A coverage error of up to this many periods is rounding, whatever its share.
const COVERAGE_ROUNDING_PERIODS: u64 = 3;
/// If the mean weight is more than this multiple of the least, the least is not the sampling period.
const MAX_MEAN_TO_PERIOD_RATIO: u64 = 4;

/// Sums over a recording's events of one kind.
#[derive(Clone, Debug, Default)]
pub struct Trust {
    /// Which samples it is about.
    pub kind: Kind,
    /// What their weights count.
    pub unit: Unit,
    /// How many samples there are.
    pub samples: u64,
    /// What they stand for.
    pub sampled: u64,
    /// The part of that whose stacks lack their outermost frames.
    pub truncated: u64,
    /// The CPU time that the kernel charged to the process, if cupper recorded it.
    pub charged: u64,
    /// The part of that which the profiler used.
    pub profiler: u64,
    /// The part of `sampled` from inputs that do not say what was charged, lost, broken or imprecise.
    pub(crate) unaccounted: u64,
    /// Whether an input has weights but no sample counts, so that `samples` counts its rows.
    pub(crate) lacks_sample_count: bool,
    moments: WeightMoments,
    /// The shortest period that was in force, if the input says.
    period: Option<u64>,
    /// The least that one sample stood for.
    least_weight: Option<u64>,
    /// The longest wait for a lock that was seen.
    longest_wait: u64,
    /// Whether it counts objects or blocks that may have been freed since.
    ignores_releases: bool,
    /// The live bytes that no collection of the whole heap has examined. They may be garbage in the old generation.
    unconfirmed: u64,
    /// The bytes that are left out because no collection could have freed them yet.
    unexamined: u64,
    /// The least age of a live object that such a collection has examined.
    pub min_confirmed_age: Option<u64>,
    imprecise: u64,
    broken: ByCause,
    lost: ByCause,
    excluded: u64,
    unsampled_threads: u64,
}

#[derive(Clone, Debug, Default)]
struct ByCause(BTreeMap<String, u64>);

impl ByCause {
    fn add(&mut self, cause: &str, weight: u64) {
        add(self.0.entry(cause.into()).or_default(), weight);
    }

    fn total(&self) -> u64 {
        self.0.values().fold(0, |sum, weight| sum.saturating_add(*weight))
    }

    /// Such as `0.30% (late 0.20%, virtual thread 0.10%)`.
    fn describe(&self, whole: u64) -> String {
        let causes: Vec<_> = match self.0.len() {
            0 => return share(0, whole),
            1 => self.0.keys().cloned().collect(),
            _ => self
                .0
                .iter()
                .map(|(cause, weight)| format!("{cause} {}", share(*weight, whole)))
                .collect(),
        };
        format!("{} ({})", share(self.total(), whole), causes.join(", "))
    }
}

fn add(sum: &mut u64, amount: u64) {
    *sum = sum.saturating_add(amount);
}

/// Zero is no value.
fn lower(least: &mut Option<u64>, value: u64) {
    if value > 0 {
        *least = Some(least.unwrap_or(value).min(value));
    }
}

impl Trust {
    /// Of no samples yet.
    pub fn of(kind: Kind) -> Self {
        Self::in_unit(kind, unit_of(kind))
    }

    pub(crate) fn in_unit(kind: Kind, unit: Unit) -> Self {
        Self { kind, unit, ..Self::default() }
    }

    /// What one interval of the sampler stands for, if it sampled by a clock.
    pub fn period(&self) -> Option<u64> {
        self.period.or_else(|| self.estimate_period()).filter(|_| self.kind.is_periodic())
    }

    /// Returns the least weight, or the mean if weights are not small multiples of one period.
    fn estimate_period(&self) -> Option<u64> {
        let least = self.least_weight?;
        let mean = self.sampled / self.samples.max(1);
        Some(if mean / MAX_MEAN_TO_PERIOD_RATIO <= least { least } else { mean })
    }

    /// The number of samples, or None if an input does not say.
    pub fn sample_count(&self) -> Option<SampleCount> {
        (!self.lacks_sample_count).then(|| self.moments.to_sample_count(self.samples))
    }

    /// The sampled CPU time as a fraction of what the kernel charged, over the inputs that record both.
    pub fn coverage(&self) -> Option<f64> {
        let is_known = self.kind == Kind::Cpu && self.charged > 0;
        is_known.then(|| self.accounted() as f64 / self.charged as f64)
    }

    /// Returns a warning if [`coverage`](Self::coverage) is further from 100% than sampling error,
    /// excluded threads and the profiler's own CPU time explain.
    pub fn check_coverage(&self) -> Option<String> {
        self.coverage()?;
        let observed = self.accounted().saturating_add(self.excluded);
        let excess = observed.saturating_sub(self.charged);
        let deficit = self.charged.saturating_sub(self.profiler).saturating_sub(observed);
        let effective_count = self.moments.to_sample_count(self.samples).effective;
        let tolerance =
            (2.0 / effective_count.sqrt()).clamp(MIN_COVERAGE_TOLERANCE, MAX_COVERAGE_TOLERANCE);
        let rounding = self.period.unwrap_or(0).saturating_mul(COVERAGE_ROUNDING_PERIODS);
        let limit = ((tolerance * self.charged as f64) as u64).max(rounding);
        let coverage = share(self.accounted(), self.charged);
        let charged = format_nanos(self.charged);
        if excess > limit {
            return Some(format!(
                "The samples add up to {coverage} of the process's {charged} of CPU time, so times are too high and shares may be wrong."
            ));
        }
        (deficit > limit).then(|| {
            format!(
                "The samples explain only {coverage} of the process's {charged} of CPU time, so hot methods may be missing and shares may be wrong."
            )
        })
    }

    fn accounted(&self) -> u64 {
        self.sampled.saturating_sub(self.unaccounted)
    }

    /// Takes `event` into account.
    pub fn add(&mut self, event: &Event) {
        match *event {
            Event::Sample(sample) if sample.kind == self.kind => {
                self.ignores_releases |= sample.id != 0;
                self.add_sample(&sample, false)
            }
            Event::Loss(loss) if loss.kind == self.kind => self.lost.add(loss.cause, loss.weight),
            Event::Accounting(span) => {
                self.add_period(span.period(self.kind));
                add(&mut self.excluded, span.excluded_cpu);
                add(&mut self.charged, span.process_cpu);
                add(&mut self.profiler, span.profiler_cpu);
                add(&mut self.unsampled_threads, span.unsampled_threads);
            }
            _ => {}
        }
    }

    #[inline]
    pub(crate) fn add_sample(&mut self, sample: &Sample, is_truncated: bool) {
        self.add_weight(Weight { amount: sample.weight, samples: sample.count.into(), objects: 0 });
        if matches!(sample.kind, Kind::Lock | Kind::NativeLock) {
            self.longest_wait = self.longest_wait.max(sample.span);
        }
        add(&mut self.imprecise, if sample.imprecise { sample.weight } else { 0 });
        add(&mut self.truncated, if is_truncated { sample.weight } else { 0 });
        sample.failure.inspect(|cause| self.broken.add(cause, sample.weight));
    }

    #[inline]
    pub(crate) fn add_weight(&mut self, weight: Weight) {
        add(&mut self.samples, weight.samples);
        add(&mut self.sampled, weight.amount);
        self.moments.add_weight(weight);
        lower(&mut self.least_weight, weight.amount.checked_div(weight.samples).unwrap_or(0));
    }

    pub(crate) fn add_unexamined(&mut self, weight: u64) {
        add(&mut self.unexamined, weight);
    }

    pub(crate) fn add_live_object(&mut self, object: &Object, weight: u64) {
        if object.is_confirmed {
            lower(&mut self.min_confirmed_age, object.age.into());
        } else {
            add(&mut self.unconfirmed, weight);
        }
    }

    pub(crate) fn add_period(&mut self, period: u64) {
        lower(&mut self.period, period);
    }

    /// Of all `parts` together, which are of one kind.
    pub fn sum<'a>(parts: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut sum = Self::default();
        parts.into_iter().for_each(|part| sum.absorb(part));
        sum
    }

    fn absorb(&mut self, other: &Self) {
        (self.kind, self.unit) = (other.kind, other.unit);
        self.longest_wait = self.longest_wait.max(other.longest_wait);
        self.lacks_sample_count |= other.lacks_sample_count;
        self.moments.add_moments(other.moments);
        lower(&mut self.period, other.period.unwrap_or(0));
        lower(&mut self.min_confirmed_age, other.min_confirmed_age.unwrap_or(0));
        lower(&mut self.least_weight, other.least_weight.unwrap_or(0));
        other.broken.0.iter().for_each(|(cause, weight)| self.broken.add(cause, *weight));
        other.lost.0.iter().for_each(|(cause, weight)| self.lost.add(cause, *weight));
        for (sum, amount) in [
            (&mut self.samples, other.samples),
            (&mut self.sampled, other.sampled),
            (&mut self.unaccounted, other.unaccounted),
            (&mut self.truncated, other.truncated),
            (&mut self.imprecise, other.imprecise),
            (&mut self.unexamined, other.unexamined),
            (&mut self.unconfirmed, other.unconfirmed),
            (&mut self.charged, other.charged),
            (&mut self.profiler, other.profiler),
            (&mut self.excluded, other.excluded),
            (&mut self.unsampled_threads, other.unsampled_threads),
        ] {
            add(sum, amount);
        }
    }

    /// What the samples stand for, and those that were lost.
    pub fn due(&self) -> u64 {
        self.sampled.saturating_add(self.lost.total())
    }

    /// What the samples whose stacks are broken stand for.
    pub fn broken(&self) -> u64 {
        self.broken.total()
    }

    /// Whether all samples come with cupper's accounting. Otherwise the absence of a loss proves nothing.
    fn is_accounted(&self) -> bool {
        self.charged > 0 && self.unaccounted == 0
    }

    fn write_opening(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let sampled = self.unit.format(self.sampled);
        match self.kind {
            _ if self.unit == Unit::Samples => write!(f, "{sampled} samples of unknown weight"),
            Kind::Cpu if !self.is_accounted() => write!(f, "{sampled} of CPU time"),
            Kind::Cpu => write!(
                f,
                "Explained {} of {} CPU",
                share(self.sampled, self.charged),
                format_nanos(self.charged)
            ),
            Kind::Wall => write!(f, "{sampled} of threads' wall time"),
            Kind::Java => write!(f, "{sampled} in Java code"),
            Kind::Native => write!(f, "{sampled} in native methods"),
            Kind::Safepoint => write!(f, "{sampled} on the way to safepoint polls"),
            Kind::Alloc | Kind::Tlab | Kind::DatadogAlloc => write!(f, "{sampled} allocated"),
            Kind::Live if self.ignores_releases => write!(f, "{sampled} of objects watched"),
            Kind::Live => write!(f, "{sampled} still live"),
            Kind::Malloc => write!(f, "{sampled} of native memory allocated"),
            Kind::Leak if self.ignores_releases => write!(f, "{sampled} of native memory watched"),
            Kind::Leak => write!(f, "{sampled} of native memory not freed"),
            Kind::Lock => write!(f, "{sampled} of waiting for locks"),
            Kind::NativeLock => write!(f, "{sampled} of waiting for native locks"),
            Kind::Park => write!(f, "{sampled} parked"),
            Kind::Counter(counter) => write!(f, "{sampled} {}", counter.name()),
            Kind::Trace | Kind::Exception | Kind::Other => write!(f, "{sampled} in all"),
        }
    }
}

impl fmt::Display for Trust {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let due = self.due();
        let is_accounted = self.is_accounted();
        self.write_opening(f)?;
        if self.longest_wait > 0 {
            write!(f, ", the longest {}", format_nanos(self.longest_wait))?;
        }
        for (name, causes) in [("lost", &self.lost), ("broken", &self.broken)] {
            if is_accounted || !causes.0.is_empty() {
                write!(f, " | {name} {}", causes.describe(due))?;
            }
        }
        if is_accounted || self.imprecise > 0 {
            write!(f, " | imprecise {}", share(self.imprecise, due))?;
        }
        if self.unexamined > 0 {
            write!(f, " | {} more awaits a collection", self.unit.format(self.unexamined))?;
        }
        if self.unconfirmed > 0 {
            let unconfirmed = share(self.unconfirmed, self.sampled);
            write!(f, " | unconfirmed {unconfirmed} (may be garbage in the old generation)")?;
        }
        if self.truncated > 0 {
            write!(f, " | truncated {}", share(self.truncated, due))?;
        }
        if let Some(count) = self.sample_count().filter(|_| self.unit != Unit::Samples) {
            write!(f, " | {count}")?;
            if let Some(interval) = self.sampled.checked_div(self.samples) {
                write!(f, ", one per {}", self.unit.format(interval))?;
            }
        }
        if !is_accounted {
            if self.coverage().is_some() {
                let part = share(self.accounted(), self.sampled);
                let coverage = share(self.accounted(), self.charged);
                let charged = format_nanos(self.charged);
                write!(f, " | {part} is cupper's, which explains {coverage} of {charged} CPU")?;
            }
            return Ok(());
        }
        write!(f, " | profiler cost {}", share(self.profiler, self.charged))?;
        if self.excluded > 0 && self.kind == Kind::Cpu {
            write!(f, " | excluded threads {}", share(self.excluded, self.charged))?;
        }
        match self.unsampled_threads {
            threads @ 1.. if matches!(self.kind, Kind::Cpu | Kind::Counter(_)) => {
                write!(f, " | threads without a timer: {threads}")
            }
            _ => Ok(()),
        }
    }
}

fn share(part: u64, whole: u64) -> String {
    match 100.0 * part as f64 / whole as f64 {
        _ if part == 0 || whole == 0 => "0%".into(),
        ..0.005 => "<0.01%".into(),
        percent @ ..1.0 => format!("{percent:.2}%"),
        percent => format!("{percent:.1}%"),
    }
}

#[cfg(test)]
mod tests {
    use cupper_jfr::{Accounting, Loss, Sample};

    use super::*;

    #[test]
    fn the_line_weighs_each_share_and_names_causes() {
        const MS: u64 = 1_000_000;
        let sample = |weight, imprecise, failure| {
            Event::Sample(Sample { count: 1, weight, imprecise, failure, ..Sample::default() })
        };
        let mut trust = Trust::default();
        for event in [
            sample(900 * MS, false, None),
            sample(50 * MS, true, None),
            sample(8 * MS, false, Some("late")),
            sample(2 * MS, false, Some("no unwind info")),
            Event::Loss(Loss {
                kind: Kind::Cpu,
                time: 0,
                thread: 1,
                samples: 4,
                weight: 40 * MS,
                cause: "queue full",
            }),
            Event::Accounting(Accounting {
                process_cpu: 1200 * MS,
                profiler_cpu: 3 * MS,
                unsampled_threads: 2,
                ..Default::default()
            }),
        ] {
            trust.add(&event);
        }
        assert_eq!(
            trust.to_string(),
            "Explained 80.0% of 1.20 s CPU | lost 4.0% (queue full) | broken 1.0% (late 0.80%, no unwind info 0.20%) \
             | imprecise 5.0% | 4 samples (1.1 effective), one per 240.0 ms | profiler cost 0.25% | threads without a timer: 2"
        );
    }
}
