//! Thins a trigger's samples, so that no program can make them cost much.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// What weighs less than a threshold passes with the chance of its weight to that, and then weighs the
/// threshold, so sums stay right on average. The threshold rises while too many pass.
#[repr(align(64))]
pub struct Sieve {
    /// As asked for. Zero while the trigger is off.
    least: AtomicU64,
    threshold: AtomicU64,
    /// How many may pass in a second, and how many have.
    quota: AtomicU64,
    passed: AtomicU64,
}

impl Sieve {
    pub const fn off() -> Self {
        Self {
            least: AtomicU64::new(0),
            threshold: AtomicU64::new(0),
            quota: AtomicU64::new(0),
            passed: AtomicU64::new(0),
        }
    }

    /// Returns the last `least`.
    pub fn set(&self, least: Option<u64>, gap: Duration) -> Option<u64> {
        self.quota.store((1.0 / gap.as_secs_f64()) as u64, Relaxed);
        let before = self.least();
        if before != least {
            self.threshold.store(least.unwrap_or(0), Relaxed);
            self.least.store(least.unwrap_or(0), Relaxed);
        }
        before
    }

    #[inline]
    pub fn least(&self) -> Option<u64> {
        Some(self.least.load(Relaxed)).filter(|&least| least != 0)
    }

    /// The weight of the sample, if there is to be one.
    #[inline]
    pub fn admit(&self, weight: u64, random: impl FnOnce() -> f64) -> Option<u64> {
        let threshold = self.threshold.load(Relaxed);
        if threshold == 0 || weight < threshold && random() * threshold as f64 > weight as f64 {
            return None;
        }
        self.add_cost(1);
        Some(weight.max(threshold))
    }

    /// Counts `cost` samples against the quota.
    #[inline]
    pub fn add_cost(&self, cost: u64) {
        let threshold = self.threshold.load(Relaxed);
        let before = self.passed.fetch_add(cost, Relaxed);
        let quota = self.quota.load(Relaxed);
        let step = quota / 16 + 1;
        if before + cost >= quota && (before + cost) / step != before / step {
            let _ = self.threshold.compare_exchange(
                threshold,
                threshold.saturating_mul(2),
                Relaxed,
                Relaxed,
            );
        }
    }

    /// Begins the next second.
    pub fn relax(&self) {
        let room = self.quota.load(Relaxed) / self.passed.swap(0, Relaxed).max(1);
        let lower = self.threshold.load(Relaxed) / room.max(1);
        self.threshold.store(lower.max(self.least.load(Relaxed)), Relaxed);
    }
}

/// What an allocation of `size` stands for, if sampling points lie at random, `mean` bytes apart.
#[inline]
pub fn weight_of_allocation(size: u64, mean: u64) -> u64 {
    (size as f64 / -(-(size as f64) / mean as f64).exp_m1()).round() as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn costly_samples_are_thinned_more_and_keep_their_sum() {
        let sieve = Sieve::off();
        let mut random = fastrand::Rng::with_seed(1);
        sieve.set(Some(10), Duration::from_micros(250));
        let mut weights = Vec::new();
        for _second in 0..50 {
            for _ in 0..4000 {
                if let Some(weight) = sieve.admit(10, || random.f64()) {
                    sieve.add_cost(4);
                    weights.push(weight);
                }
            }
            sieve.relax();
        }
        let sum: u64 = weights.iter().sum();
        assert!(
            weights.len() < 50 * 1000 && sum.abs_diff(2_000_000) < 60_000,
            "{} {sum}",
            weights.len()
        );
    }

    #[test]
    fn a_flood_is_thinned_and_keeps_its_sums() {
        let (sieve, mut random) = (Sieve::off(), fastrand::Rng::with_seed(1));
        sieve.set(Some(10), Duration::from_micros(250));
        let (mut sums, mut count) = ([0; 2], 0);
        for _second in 0..5 {
            for (kind, weight) in [3, 300].into_iter().enumerate().cycle().take(400_000) {
                let admitted = sieve.admit(weight, || random.f64());
                (sums[kind], count) =
                    (sums[kind] + admitted.unwrap_or(0), count + admitted.iter().len());
            }
            sieve.relax();
        }
        let errors = [sums[0] as f64 / 3e6 - 1.0, sums[1] as f64 / 3e8 - 1.0];
        assert!(
            count < 25_000 && errors[0].abs() < 0.25 && errors[1].abs() < 0.03,
            "{count} {errors:?}"
        );
        (0..2).for_each(|_| sieve.relax());
        assert_eq!(sieve.admit(10, || 1.0), Some(10));
    }
}
