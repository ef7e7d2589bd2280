//! Compares the weights of a CPU profile with the CPU time that the kernel charged.

use std::collections::HashMap;

use super::statistics::Comparison;
use super::{Comparisons, Recording, Sample};

/// The sampler carries a thread's unsampled CPU time over to its next sample, so the error of its
/// total does not grow with its length. At worst, the variance is that of this many periodic spans.
pub const SPANS_PER_THREAD: usize = 4;

/// The cause for the allowance of a coverage comparison.
pub const UNSAMPLED_CPU: &str = "the agent's threads, and the start and end of threads";

impl Comparisons {
    /// Compares the weights of all samples with the CPU time of the process.
    pub fn add_coverage(
        &mut self,
        name: &str,
        recording: &Recording,
        max_tolerance: f64,
    ) -> &mut Comparison {
        let weights = recording.get_weights(|_| true);
        self.add_total(name, weights, recording.get_process_cpu(), max_tolerance)
            .periodic(recording.count_spans(|_| true))
    }
}

impl Recording {
    /// The nanoseconds that the kernel charged to the process.
    pub fn get_process_cpu(&self) -> f64 {
        self.accounting.iter().map(|span| span.process_cpu as f64).sum()
    }

    /// The span count of the total of the threads that have samples which match `filter`.
    pub fn count_spans(&self, filter: impl Fn(&Sample) -> bool) -> usize {
        let mut sample_counts = HashMap::<_, usize>::new();
        for sample in self.samples.iter().filter(|sample| filter(sample)) {
            *sample_counts.entry((&sample.thread, sample.java_id)).or_default() += 1;
        }
        sample_counts.into_values().map(|count| count.min(SPANS_PER_THREAD)).sum()
    }
}
