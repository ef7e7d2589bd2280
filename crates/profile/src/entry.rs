//! A sample on its way into a profile.

use std::ops::Range;

use cupper_jfr::State;

use crate::{Site, StackId, Weight};

/// A sample, or a run of like ones.
#[derive(Clone, Copy, Debug)]
pub struct Entry {
    /// From [`Loader::series`](crate::Loader::series). Within a sink, it indexes the profile's series.
    pub series: usize,
    /// The stack, the thread and its state.
    pub site: Site,
    /// Of all its samples together.
    pub weight: Weight,
    /// Of the first sample, in nanoseconds since the Unix epoch.
    pub time: Option<u64>,
    /// The time over which its samples are evenly spread, or that one wait really lasted.
    pub span: u64,
    /// What was allocated.
    pub object: Object,
    /// The number of the thread that held the lock, or zero.
    pub holder: u32,
    /// If it is weight that no sample captured, how many samples were due. `weight.samples` is then zero.
    pub lost_samples: u32,
}

impl Entry {
    /// Of a running thread, with neither that nor the time known.
    pub fn new(series: usize, stack: StackId, amount: u64, samples: u64) -> Self {
        let site = Site { stack, thread: 0, state: State::Running, labels: 0 };
        let (weight, object) = (Weight { amount, samples, objects: 0 }, Object::default());
        Self { series, site, weight, time: None, span: 0, object, holder: 0, lost_samples: 0 }
    }

    /// Whether it is one sample with a duration, such as a wait, whose weight accrues throughout its span.
    pub(crate) fn is_continuous(&self) -> bool {
        self.span > 0 && self.weight.samples < 2
    }

    /// Returns the part of it that lies in `range`. A part of one sample still counts as a sample.
    #[inline]
    pub(crate) fn clip_to(self, range: &Range<u64>) -> Option<Self> {
        let time = self.time?;
        if self.span == 0 {
            return range.contains(&time).then_some(self);
        }
        let steps = self.count_steps_before(range.start)..self.count_steps_before(range.end);
        if steps.is_empty() {
            return None;
        }
        let start_time = self.get_step_time(steps.start);
        let span = self.get_step_time(steps.end) - start_time;
        let mut weight = self.get_weight(steps);
        if self.is_continuous() {
            weight.samples = self.weight.samples;
        }
        Some(Self { time: Some(start_time), span, weight, ..self })
    }

    /// Splits its weight among buckets of `bucket_nanos` that begin at `origin`, and yields each index with
    /// its part. Bucket 0 also gets what is earlier, and `last_bucket` what is later.
    #[inline]
    pub fn split_into_buckets(
        &self,
        origin: u64,
        bucket_nanos: u64,
        last_bucket: u64,
    ) -> impl Iterator<Item = (u64, Weight)> {
        let step_count = self.step_count();
        let mut next_step = 0;
        std::iter::from_fn(move || {
            let first_step = Some(next_step).filter(|&step| step < step_count)?;
            let elapsed = self.get_step_time(first_step).saturating_sub(origin);
            let bucket = (elapsed / bucket_nanos).min(last_bucket);
            next_step = step_count;
            if self.span > 0 && bucket < last_bucket {
                let end_time = origin.saturating_add((bucket + 1).saturating_mul(bucket_nanos));
                // No step is before an `end_time` that has saturated.
                let end_step = self.count_steps_before(end_time);
                next_step = if end_step > first_step { end_step } else { step_count };
            }
            Some((bucket, self.get_weight(first_step..next_step)))
        })
    }

    /// The number of equal steps in which its weight accrues: its samples, or else its nanoseconds.
    #[inline]
    pub(crate) fn step_count(&self) -> u64 {
        if self.weight.samples < 2 { self.span.max(1) } else { self.weight.samples }
    }

    #[inline]
    fn get_step_time(&self, step: u64) -> u64 {
        self.time.unwrap_or(0).saturating_add(self.scale_by_steps(self.span, step))
    }

    /// The weight of `steps`. A single sample and its objects belong to step 0.
    #[inline]
    fn get_weight(&self, steps: Range<u64>) -> Weight {
        let Weight { amount, samples, objects } = self.weight;
        let has_first_step = u64::from(steps.start == 0);
        Weight {
            amount: self.scale_by_steps(amount, steps.end)
                - self.scale_by_steps(amount, steps.start),
            samples: if samples < 2 { samples * has_first_step } else { steps.end - steps.start },
            objects: objects * has_first_step,
        }
    }

    fn count_steps_before(&self, time: u64) -> u64 {
        let elapsed = time.saturating_sub(self.time.unwrap_or(0));
        if elapsed >= self.span {
            return self.step_count();
        }
        (u128::from(elapsed) * u128::from(self.step_count())).div_ceil(self.span.into()) as u64
    }

    #[inline]
    fn scale_by_steps(&self, value: u64, steps: u64) -> u64 {
        match steps {
            0 => 0,
            _ if steps >= self.step_count() => value,
            _ => (u128::from(value) * u128::from(steps) / u128::from(self.step_count())) as u64,
        }
    }
}

/// The one object or block that was sampled. Zero is unknown.
#[derive(Clone, Copy, Debug, Default)]
pub struct Object {
    /// In bytes.
    pub size: u64,
    /// As in [`cupper_jfr::Sample::id`].
    pub id: u64,
    /// How many collections there were before it.
    pub born: u32,
    /// How many it has survived.
    pub age: u32,
    /// Whether it has survived a collection of the whole heap.
    pub is_confirmed: bool,
}

impl Object {
    /// What its JVM is called in [`cupper_jfr::Collections`].
    pub fn jvm(&self) -> u32 {
        (self.id >> 32) as u32
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]
        #[test]
        fn buckets_agree_with_clipping_and_sum_to_the_weight(
            time in 0..1000u64,
            span in prop_oneof![Just(0), 1..1000u64],
            samples in 0..6u64,
            amount in 0..100_000u64,
            bucket_nanos in 1..300u64,
        ) {
            let entry = Entry { time: Some(time), span, ..Entry::new(0, StackId::ROOT, amount, samples) };
            let mut sum = Weight::default();
            for (bucket, weight) in entry.split_into_buckets(0, bucket_nanos, u64::MAX) {
                let clipped = entry.clip_to(&(bucket * bucket_nanos..(bucket + 1) * bucket_nanos)).unwrap();
                prop_assert_eq!(clipped.weight.amount, weight.amount);
                if entry.is_continuous() {
                    prop_assert!((weight.amount * span).abs_diff(amount * clipped.span) < span);
                }
                sum += weight;
            }
            prop_assert_eq!(sum, entry.weight);
        }
    }
}
