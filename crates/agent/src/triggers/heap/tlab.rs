//! Corrects the bias of the VM's allocation sampling on JDK 11 to 24.
//!
//! Those VMs count a TLAB's bytes when they place a sampling point in it, not when the bytes are allocated.
//! An allocation outside the TLAB is tested against a countdown that lacks them, so it is sampled too rarely,
//! and the next refill counts them twice (`share/gc/shared/memAllocator.cpp`,
//! `ThreadLocalAllocBuffer::set_sample_end`). The thread's own counters give the true bytes inside and outside
//! TLABs, so the weights of each of these two strata are calibrated to them.

use cupper_hotspot::VmStructs;
use cupper_snapshot::{Memory, WORD};

use crate::triggers::sieve::weight_of_allocation;

/// The VM samples this many times as often as requested, which reduces the bias within a stratum. The excess
/// is discarded before a stack is captured.
pub const OVERSAMPLING: u64 = 4;
/// The fraction of its stratum's error that the sample of a small object makes up for.
const CORRECTION_GAIN: f64 = 0.125;

/// Offsets in a `Thread`.
pub struct TlabLayout {
    allocated_bytes: u64,
    start: u64,
    top: u64,
    allocation_end: u64,
    refill_waste: u64,
    allocated_size: u64,
}

/// A thread's allocation counters during the callback for one sampled object, which they include.
#[derive(Clone, Copy, Debug, Default)]
pub struct AllocationCounters {
    total_bytes: i64,
    /// The bytes in TLABs since the last collection, up to a constant.
    tlab_bytes: i64,
    collection_count: u32,
    is_in_tlab: bool,
}

impl TlabLayout {
    pub fn new(structs: &VmStructs) -> Option<Self> {
        let tlab = structs.find("Thread::_tlab")?;
        let find_field =
            |name: &str| Some(tlab + structs.find(&format!("ThreadLocalAllocBuffer::{name}"))?);
        // The two fields that the VM does not describe each follow one that it does
        // (`share/gc/shared/threadLocalAllocBuffer.hpp`).
        Some(Self {
            allocated_bytes: structs.find("Thread::_allocated_bytes")?,
            start: find_field("_start")?,
            top: find_field("_top")?,
            allocation_end: find_field("_end")? + WORD,
            refill_waste: find_field("_refill_waste")
                .or_else(|| find_field("_slow_refill_waste"))?,
            allocated_size: (find_field("_slow_allocations")? + 4).next_multiple_of(WORD),
        })
    }

    /// Reads the counters of the `Thread` at `thread`, which has just allocated the object at `object`.
    #[inline]
    pub fn read_counters(
        &self,
        memory: &impl Memory,
        thread: u64,
        object: u64,
        collection_count: u32,
    ) -> Option<AllocationCounters> {
        let read_field = |offset: u64| memory.word(thread + offset).ok();
        let start = read_field(self.start)?;
        let top = read_field(self.top)?;
        let free_bytes = read_field(self.allocation_end)?.wrapping_sub(top);
        let wasted_words = memory.u32(thread + self.refill_waste).ok()?;
        let tlab_words = read_field(self.allocated_size)?.wrapping_sub(wasted_words.into());
        Some(AllocationCounters {
            total_bytes: read_field(self.allocated_bytes)?.wrapping_add(top.wrapping_sub(start))
                as i64,
            tlab_bytes: tlab_words.wrapping_mul(WORD).wrapping_sub(free_bytes) as i64,
            collection_count,
            is_in_tlab: (start..top).contains(&object),
        })
    }
}

/// One thread's state of the correction.
#[derive(Clone, Copy, Debug)]
pub struct WeightCalibration {
    /// Identifies the period in which the VM has sampled without a break, at one interval.
    generation: u32,
    previous: Option<AllocationCounters>,
    /// The true bytes less the weights so far: outside TLABs, and inside.
    errors: [f64; 2],
}

impl WeightCalibration {
    pub const fn new(generation: u32) -> Self {
        Self { generation, previous: None, errors: [0.0; 2] }
    }

    /// Returns the weight of an object of `size` bytes that the VM has sampled at the mean `interval`.
    pub fn calibrate_weight(
        &mut self,
        generation: u32,
        counters: AllocationCounters,
        size: u64,
        interval: u64,
    ) -> u64 {
        if self.generation != generation {
            *self = Self::new(generation);
        }
        let estimate = weight_of_allocation(size, interval);
        let Some(previous) = self.previous.replace(counters) else { return estimate };
        let total_bytes = counters.total_bytes.wrapping_sub(previous.total_bytes);
        if total_bytes < 0 {
            // These are the counters of another `JavaThread`, or a collection has retired the TLAB during a read.
            self.errors = [0.0; 2];
            return estimate;
        }
        let mut tlab_bytes = counters.tlab_bytes.wrapping_sub(previous.tlab_bytes);
        // A collection resets the TLAB statistics, and then only the total is known.
        if counters.collection_count != previous.collection_count
            || !(0..=total_bytes).contains(&tlab_bytes)
        {
            tlab_bytes = total_bytes - if counters.is_in_tlab { 0 } else { estimate as i64 };
        }
        self.errors[0] += (total_bytes - tlab_bytes) as f64;
        self.errors[1] += tlab_bytes as f64;
        // An object's own bytes are certain. Only the part of its weight that stands for others is corrected.
        // If the VM has no bias, the error is zero on average just before a sample, however short the thread.
        let error = &mut self.errors[usize::from(counters.is_in_tlab)];
        let gain = CORRECTION_GAIN * estimate.saturating_sub(size) as f64 / interval as f64;
        let weight = (estimate as f64 + gain * *error).max(size as f64);
        *error -= weight;
        weight.round() as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const INTERVAL: u64 = 128 << 10;

    /// Returns the summed weights outside and inside TLABs, relative to the true bytes, if the VM samples
    /// these strata at `rates` times the nominal probability.
    fn simulate_bias(rates: [f64; 2], collection_period: u32) -> [f64; 2] {
        const ROUND_COUNT: u32 = 40_000;
        const OBJECTS: [(u64, u64); 2] = [(64 << 10, 1), (2 << 10, 32)];
        let mut random = fastrand::Rng::with_seed(1);
        let mut calibration = WeightCalibration::new(1);
        let mut counters = AllocationCounters::default();
        let mut sums = [0.0; 2];
        for round in 0..ROUND_COUNT {
            if round % collection_period == 0 {
                counters.collection_count += 1;
                counters.tlab_bytes = 0;
            }
            for (stratum, (size, count)) in OBJECTS.into_iter().enumerate() {
                let probability = size as f64 / weight_of_allocation(size, INTERVAL) as f64;
                for _ in 0..count {
                    counters.is_in_tlab = stratum == 1;
                    counters.total_bytes += size as i64;
                    counters.tlab_bytes += (stratum as u64 * size) as i64;
                    if random.f64() < rates[stratum] * probability {
                        let weight = calibration.calibrate_weight(1, counters, size, INTERVAL);
                        sums[stratum] += weight as f64 / (size * count) as f64;
                    }
                }
            }
        }
        sums.map(|sum| sum / f64::from(ROUND_COUNT))
    }

    #[test]
    fn each_stratum_sums_to_its_true_bytes() {
        for rates in [[1.0, 1.0], [0.5, 1.5], [0.1, 2.0], [1.5, 0.7]] {
            let ratios = simulate_bias(rates, 1000);
            assert!(ratios.iter().all(|ratio| (ratio - 1.0).abs() < 0.01), "{rates:?}: {ratios:?}");
        }
    }

    #[test]
    fn the_total_is_right_even_if_every_sample_follows_a_collection() {
        let ratios = simulate_bias([0.5, 1.5], 1);
        assert!((ratios[0] + ratios[1] - 2.0).abs() < 0.01, "{ratios:?}");
    }

    #[test]
    fn bytes_allocated_while_sampling_was_off_are_not_counted() {
        let mut calibration = WeightCalibration::new(1);
        calibration.calibrate_weight(1, AllocationCounters::default(), 16, INTERVAL);
        let later = AllocationCounters { total_bytes: 1 << 40, ..AllocationCounters::default() };
        let weight = calibration.calibrate_weight(2, later, 16, INTERVAL);
        assert_eq!(weight, weight_of_allocation(16, INTERVAL));
    }
}
