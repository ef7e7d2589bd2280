//! Scales the weights of the wall clock's CPU samples, so that they add up to the threads' CPU clocks.
//!
//! Rounds meet running threads too often or too rarely where the sampling thread waits for a CPU together
//! with them, as in a control group that is throttled or competes with others. A thread with few samples
//! cannot tell that by itself, so the ratio is measured over all threads.

use std::sync::atomic::{AtomicU64, Ordering};

use cupper_capture::Slot;

/// The ratio is averaged over about this many samples, and starts at 1 with the weight of a few.
const WINDOW_IN_SAMPLES: f64 = 32.0;
const PRIOR_IN_SAMPLES: f64 = 4.0;

/// By slot, the last reading of the thread's CPU clock. Zeroed, so only the pages in use cost memory.
static LAST_READINGS: [AtomicU64; Slot::COUNT] = [const { AtomicU64::new(0) }; _];
/// The nanoseconds that threads have used since the last round with samples.
static OBSERVED_CPU: AtomicU64 = AtomicU64::new(0);

/// Sets the reading from which the thread's CPU time counts, and returns the time since the last one.
pub fn reset_reading(slot: &Slot, cpu_time: u64) -> u64 {
    cpu_time.saturating_sub(LAST_READINGS[slot.index()].swap(cpu_time, Ordering::Relaxed))
}

/// Counts the thread's CPU time up to the reading `cpu_time` as time that samples must explain.
pub fn add_reading(slot: &Slot, cpu_time: u64) {
    OBSERVED_CPU.fetch_add(reset_reading(slot, cpu_time), Ordering::Relaxed);
}

/// Returns the CPU time that has been counted since the last call.
pub fn take_observed_cpu() -> u64 {
    OBSERVED_CPU.swap(0, Ordering::Relaxed)
}

/// Decaying sums, in sampling periods.
pub struct Calibration {
    observed_cpu: f64,
    base_weight: f64,
}

impl Default for Calibration {
    fn default() -> Self {
        Self { observed_cpu: PRIOR_IN_SAMPLES, base_weight: PRIOR_IN_SAMPLES }
    }
}

impl Calibration {
    /// Takes in a round with `sample_count` samples. Both amounts are in periods, and
    /// `observed_cpu` is of all rounds since the last one with samples.
    pub fn add_round(&mut self, observed_cpu: f64, base_weight: f64, sample_count: usize) {
        let decay = (-(sample_count as f64) / WINDOW_IN_SAMPLES).exp();
        self.observed_cpu = self.observed_cpu * decay + observed_cpu;
        self.base_weight = self.base_weight * decay + base_weight;
    }

    /// The factor for the next samples' base weights.
    pub fn get_factor(&self) -> f64 {
        self.observed_cpu / self.base_weight
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn weights_add_up_however_often_rounds_meet_a_thread() {
        const LOAD: f64 = 0.2;
        const ROUND_COUNT: u32 = 100_000;
        let mut random = fastrand::Rng::with_seed(1);
        for hit_rate in [0.05, LOAD, 0.9] {
            let mut calibration = Calibration::default();
            let mut observed_cpu = 0.0;
            let mut total = 0.0;
            for _ in 0..ROUND_COUNT {
                observed_cpu += LOAD;
                if random.f64() < hit_rate {
                    total += calibration.get_factor();
                    calibration.add_round(std::mem::take(&mut observed_cpu), 1.0, 1);
                }
            }
            let ratio = total / (LOAD * f64::from(ROUND_COUNT));
            assert!((ratio - 1.0).abs() < 0.005, "hit rate {hit_rate}: {ratio}");
        }
    }
}
