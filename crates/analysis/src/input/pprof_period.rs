//! The sampling period of a pprof profile. The declared one cannot be trusted: Pyroscope's server writes
//! one second into every profile, and has no column of sample counts.

/// A common divisor of the values below this many nanoseconds is chance or a unit, not a period.
const MIN_PERIOD: u64 = 10_000;
/// A declared period of more than this multiple of the mean sample weight is wrong.
const MAX_PERIOD_TO_MEAN_RATIO: u64 = 4;

/// Statistics of a column of times that has no sample counts.
#[derive(Clone, Copy, Default)]
pub struct PeriodEstimator {
    common_divisor: u64,
    min_amount: Option<u64>,
}

impl PeriodEstimator {
    /// Adds a row's `amount` of nanoseconds, which is not zero.
    pub fn add_amount(&mut self, amount: u64) {
        self.common_divisor = cupper_export::greatest_common_divisor(self.common_divisor, amount);
        self.min_amount = Some(self.min_amount.map_or(amount, |min| min.min(amount)));
    }

    /// Returns a period that divides every amount, `declared_period` if that does.
    pub fn find_exact_period(&self, declared_period: u64) -> Option<u64> {
        let is_exact =
            |period: &u64| *period >= MIN_PERIOD && self.common_divisor.is_multiple_of(*period);
        [declared_period, self.common_divisor].into_iter().find(is_exact)
    }

    /// Returns a unit for counts that keeps the lightest row, for use if there is no exact period.
    pub fn get_fallback_period(&self) -> u64 {
        self.min_amount.unwrap_or(0).max(MIN_PERIOD)
    }
}

/// Whether `sample_count` samples of `declared_period` could come to about `total_amount`.
pub fn is_plausible_period(declared_period: u64, total_amount: u64, sample_count: u64) -> bool {
    declared_period / MAX_PERIOD_TO_MEAN_RATIO <= total_amount / sample_count.max(1)
}
