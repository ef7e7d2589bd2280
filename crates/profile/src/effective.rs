//! The effective sample count: how many equal-weight samples have the same sampling error.

use crate::Weight;

/// An effective count of at least this fraction of the real count is not printed.
const MIN_UNPRINTED_RATIO: f64 = 0.95;
/// The standard normal quantile of a two-sided 95% interval.
const Z_95: f64 = 1.96;

/// The sums for Kish's effective sample count, (sum of weights)² / sum of squared weights.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct WeightMoments {
    sum: f64,
    sum_of_squares: f64,
}

impl WeightMoments {
    /// Adds `weight.samples` samples that share `weight.amount` equally. Lost weight has no samples.
    #[inline]
    pub fn add_weight(&mut self, weight: Weight) {
        if weight.samples > 0 {
            let amount = weight.amount as f64;
            self.sum += amount;
            self.sum_of_squares += amount * amount / weight.samples as f64;
        }
    }

    pub fn add_moments(&mut self, other: Self) {
        self.sum += other.sum;
        self.sum_of_squares += other.sum_of_squares;
    }

    /// Returns the count of `total` samples with these moments. If no sample has a weight, they are equal.
    pub fn to_sample_count(self, total: u64) -> SampleCount {
        let kish_count = self.sum * self.sum / self.sum_of_squares;
        let effective = if self.sum > 0.0 { (10.0 * kish_count).round() / 10.0 } else { f64::MAX };
        SampleCount { total, effective: effective.min(total as f64) }
    }
}

/// A number of samples. It prints as `90 samples`, or `90 samples (3.6 effective)` if weights differ.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct SampleCount {
    /// How many were taken.
    pub total: u64,
    /// Kish's effective count, to one decimal. It equals `total` if all weights are equal.
    pub effective: f64,
}

impl SampleCount {
    /// The half-width of the 95% Wilson interval of a share of one half, which has the widest.
    pub fn margin_of_error(self) -> f64 {
        Z_95 / (2.0 * (self.effective + Z_95 * Z_95).sqrt())
    }
}

impl std::iter::Sum for SampleCount {
    /// The count of independent runs.
    fn sum<I: Iterator<Item = Self>>(counts: I) -> Self {
        counts.fold(Self::default(), |sum, count| Self {
            total: sum.total.saturating_add(count.total),
            effective: (10.0 * (sum.effective + count.effective)).round() / 10.0,
        })
    }
}

impl std::fmt::Display for SampleCount {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} sample{}", self.total, if self.total == 1 { "" } else { "s" })?;
        if self.effective < MIN_UNPRINTED_RATIO * self.total as f64 {
            let decimals = usize::from(self.effective < 100.0);
            write!(f, " ({:.decimals$} effective)", self.effective)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn count_samples(runs: &[(u64, u64)]) -> SampleCount {
        let mut moments = WeightMoments::default();
        for &(amount, samples) in runs {
            moments.add_weight(Weight { amount, samples, objects: 0 });
        }
        moments.to_sample_count(runs.iter().map(|(_, samples)| samples).sum())
    }

    #[test]
    fn effective_count_follows_kish_formula() {
        for (runs, expected) in [
            (&[(7, 1), (21, 3), (700, 100)][..], "104 samples"),
            (&[(100, 1), (100, 100)], "101 samples (4.0 effective)"),
            (&[(3000, 1000), (1000, 1000)], "2000 samples (1600 effective)"),
            (&[(5, 1), (1000, 0)], "1 sample"),
            (&[(0, 4)], "4 samples"),
            (&[], "0 samples"),
        ] {
            assert_eq!(count_samples(runs).to_string(), expected);
        }
    }
}
