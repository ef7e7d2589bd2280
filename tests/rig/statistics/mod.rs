//! Statistical assertions, whose tolerance follows from the effective sample count.
//!
//! A test adds all its comparisons to one [`Comparisons`]. They divide a false alarm rate of
//! 1 in 10,000 among them (Bonferroni), so a correct profiler fails the test less often than that.

mod bounds;
mod tests;

use std::fmt::Write;
use std::ops::{Add, RangeInclusive};

use self::bounds::{get_binomial_bounds, get_periodic_error, get_poisson_bounds};

const FALSE_ALARM_RATE: f64 = 1e-4;
const MIN_REMAINDER: f64 = 0.25;

/// The moments of a set of sample weights.
#[derive(Clone, Copy, Debug, Default)]
pub struct Weights {
    sum: f64,
    sum_of_squares: f64,
    max: f64,
}

impl Weights {
    /// `count` samples, each of `weight`.
    pub fn uniform(count: f64, weight: f64) -> Self {
        let max = if count > 0.0 { weight } else { 0.0 };
        Self { sum: count * weight, sum_of_squares: count * weight * weight, max }
    }

    /// The weight of equal samples with the same sum and variance: `sum` over Kish's effective count.
    fn effective_weight(&self) -> f64 {
        if self.sum > 0.0 { self.sum_of_squares / self.sum } else { 0.0 }
    }
}

impl Add for Weights {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            sum: self.sum + other.sum,
            sum_of_squares: self.sum_of_squares + other.sum_of_squares,
            max: self.max.max(other.max),
        }
    }
}

impl FromIterator<f64> for Weights {
    fn from_iter<I: IntoIterator<Item = f64>>(weights: I) -> Self {
        weights.into_iter().map(|weight| Self::uniform(1.0, weight)).fold(Self::default(), Add::add)
    }
}

/// The samples that match a condition, as a subset of all samples.
#[derive(Clone, Copy, Debug)]
pub struct Share {
    pub part: Weights,
    pub whole: Weights,
}

impl Share {
    /// Of samples with equal weights.
    pub fn from_counts(part_count: f64, whole_count: f64) -> Self {
        Self { part: Weights::uniform(part_count, 1.0), whole: Weights::uniform(whole_count, 1.0) }
    }

    fn value(&self) -> f64 {
        self.part.sum / self.whole.sum
    }

    /// Uses the heavier of the part and the remainder, since weights can depend on the condition.
    fn effective_count(&self) -> f64 {
        let remainder = Weights {
            sum: self.whole.sum - self.part.sum,
            sum_of_squares: self.whole.sum_of_squares - self.part.sum_of_squares,
            max: self.whole.max,
        };
        let weight = self.part.effective_weight().max(remainder.effective_weight());
        self.whole.sum / weight.min(self.whole.max)
    }
}

/// An observed value with its expected value. Totals are normalised to an expected value of 1.
pub struct Comparison {
    name: String,
    observed: f64,
    expected: f64,
    is_share: bool,
    effective_count: f64,
    /// The heaviest sample, in the unit of `observed`.
    max_weight: f64,
    max_tolerance: f64,
    allowances: Vec<(f64, &'static str)>,
    remainder_cause: Option<&'static str>,
    span_count: Option<usize>,
    has_lower_bound: bool,
    has_upper_bound: bool,
}

impl Comparison {
    /// Widens the tolerance by `amount`, in the unit of `max_tolerance`, for a systematic error.
    pub fn allow(&mut self, amount: f64, cause: &'static str) -> &mut Self {
        self.allowances.push((amount, cause));
        self
    }

    /// Allows a systematic error all of `max_tolerance` that the sampling error leaves. This is for
    /// limits that the product promises. Less than `MIN_REMAINDER` of it left means too few samples.
    pub fn allow_remainder(&mut self, cause: &'static str) -> &mut Self {
        self.remainder_cause = Some(cause);
        self
    }

    /// Declares that the samples are not independent, but come at a fixed period within `span_count`
    /// contiguous spans of the measured quantity. Only the ends of each span then cause an error.
    pub fn periodic(&mut self, span_count: usize) -> &mut Self {
        self.span_count = Some(span_count);
        self
    }

    /// Accepts any value above the expected one.
    pub fn at_least(&mut self) -> &mut Self {
        self.has_upper_bound = false;
        self
    }

    /// Accepts any value below the expected one.
    pub fn at_most(&mut self) -> &mut Self {
        self.has_lower_bound = false;
        self
    }

    /// The values that a correct profiler yields, except with probability `alpha`.
    fn get_accepted_range(&self, alpha: f64) -> RangeInclusive<f64> {
        let get_bounds = |mean: f64| {
            if let Some(span_count) = self.span_count {
                let error = get_periodic_error(span_count, alpha) / self.effective_count;
                return (mean - error, mean + error);
            }
            let (lower, upper) = if self.is_share {
                get_binomial_bounds(mean.clamp(0.0, 1.0), self.effective_count, alpha)
            } else {
                get_poisson_bounds(mean.max(0.0), self.effective_count, alpha)
            };
            // The continuity correction, which also covers the skew that heavy samples cause.
            (lower - self.max_weight, upper + self.max_weight)
        };
        let allowance: f64 = self.allowances.iter().map(|(amount, _)| amount).sum();
        get_bounds(self.expected - allowance).0..=get_bounds(self.expected + allowance).1
    }

    /// The distances from the expected value to the bounds of `range` that apply, with the errors.
    fn get_sides(&self, range: &RangeInclusive<f64>) -> impl Iterator<Item = (f64, f64)> {
        let lower = (self.expected - range.start(), self.expected - self.observed);
        let upper = (range.end() - self.expected, self.observed - self.expected);
        self.has_lower_bound
            .then_some(lower)
            .into_iter()
            .chain(self.has_upper_bound.then_some(upper))
    }

    fn evaluate(&self, alpha: f64) -> (Verdict, RangeInclusive<f64>) {
        let mut range = self.get_accepted_range(alpha);
        let reserved_share = if self.remainder_cause.is_some() { MIN_REMAINDER } else { 0.0 };
        let max_derived = (1.0 - reserved_share) * self.max_tolerance;
        let has_enough_samples =
            self.get_sides(&range).all(|(tolerance, _)| tolerance <= max_derived);
        if has_enough_samples && self.remainder_cause.is_some() {
            range = self.expected - self.max_tolerance..=self.expected + self.max_tolerance;
        }
        let verdict = if !self.effective_count.is_normal() || !self.observed.is_finite() {
            Verdict::TooFewSamples
        } else if self.get_sides(&range).any(|(tolerance, error)| error > tolerance) {
            Verdict::OutOfRange
        } else if has_enough_samples {
            Verdict::Passed
        } else {
            Verdict::TooFewSamples
        };
        (verdict, range)
    }

    fn describe(&self, verdict: Verdict, range: &RangeInclusive<f64>) -> String {
        let mut text = format!(
            "{verdict:?}: {}: {:.2}%, expected {:.2}% ({:.2} to {:.2}, max tolerance {:.2}), {:.0} effective samples",
            self.name,
            100.0 * self.observed,
            100.0 * self.expected,
            if self.has_lower_bound { 100.0 * range.start() } else { f64::NEG_INFINITY },
            if self.has_upper_bound { 100.0 * range.end() } else { f64::INFINITY },
            100.0 * self.max_tolerance,
            self.effective_count
        );
        for (amount, cause) in &self.allowances {
            write!(text, ", {:.2} allowed for {cause}", 100.0 * amount).unwrap();
        }
        if let Some(cause) = self.remainder_cause {
            write!(text, ", the remainder allowed for {cause}").unwrap();
        }
        text
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Verdict {
    Passed,
    OutOfRange,
    /// The derived tolerance exceeds `max_tolerance`, so a pass would mean too little.
    TooFewSamples,
}

/// All statistical comparisons of one test, which must end with [`Self::assert_all`].
///
/// Each takes a `max_tolerance`, which is the largest error that may go undetected. If the derived
/// tolerance, with its allowances, is larger, the comparison fails for too few samples.
#[derive(Default)]
pub struct Comparisons(Vec<Comparison>);

impl Comparisons {
    pub fn new() -> Self {
        Self::default()
    }

    /// Compares `share` with `expected`. That and `max_tolerance` are fractions of the whole.
    pub fn add_share(
        &mut self,
        name: &str,
        share: Share,
        expected: f64,
        max_tolerance: f64,
    ) -> &mut Comparison {
        self.0.push(Comparison {
            name: name.into(),
            observed: share.value(),
            expected,
            is_share: true,
            effective_count: share.effective_count(),
            max_weight: share.whole.max / share.whole.sum,
            max_tolerance,
            allowances: Vec::new(),
            remainder_cause: None,
            span_count: None,
            has_lower_bound: true,
            has_upper_bound: true,
        });
        self.0.last_mut().unwrap()
    }

    /// Compares `share` with a `reference` that is itself estimated, from independent samples.
    pub fn add_share_pair(
        &mut self,
        name: &str,
        share: Share,
        reference: Share,
        max_tolerance: f64,
    ) -> &mut Comparison {
        let comparison = self.add_share(name, share, reference.value(), max_tolerance);
        comparison.effective_count =
            1.0 / (1.0 / share.effective_count() + 1.0 / reference.effective_count());
        comparison.max_weight += reference.whole.max / reference.whole.sum;
        comparison
    }

    /// Compares the sum of `weights` with `expected`, of which `max_tolerance` is a fraction.
    pub fn add_total(
        &mut self,
        name: &str,
        weights: Weights,
        expected: f64,
        max_tolerance: f64,
    ) -> &mut Comparison {
        let share = Share { part: weights, whole: weights };
        let comparison = self.add_share(name, share, 1.0, max_tolerance);
        comparison.is_share = false;
        comparison.observed = weights.sum / expected;
        comparison.effective_count = expected / weights.effective_weight();
        comparison.max_weight = weights.max / expected;
        comparison
    }

    /// Prints every comparison, and panics if one has failed.
    #[track_caller]
    pub fn assert_all(mut self) {
        assert!(!self.0.is_empty(), "no comparison was added");
        let alpha = FALSE_ALARM_RATE / self.0.len() as f64;
        let mut failures = Vec::new();
        for comparison in self.0.drain(..) {
            let (verdict, range) = comparison.evaluate(alpha);
            let description = comparison.describe(verdict, &range);
            println!("{description}");
            if verdict != Verdict::Passed {
                failures.push(description);
            }
        }
        assert!(failures.is_empty(), "{}", failures.join("\n"));
    }
}

impl Drop for Comparisons {
    fn drop(&mut self) {
        assert!(self.0.is_empty() || std::thread::panicking(), "assert_all was not called");
    }
}
