//! One thread's recent CPU use, and the weight that its next sample gets.
//!
//! A thread that is found on a CPU at a random instant stands for the whole interval, which is unbiased
//! however little it runs. The weight is then corrected by a part of the difference between the thread's
//! CPU clock and its earlier samples. That difference is zero on average, so the correction adds no
//! bias. It keeps the thread's total within a few intervals of its clock, even where rounds miss it.

const SECOND: u64 = 1_000_000_000;
/// The share of the unaccounted CPU time that one sample makes up for.
const FEEDBACK_GAIN: f64 = 0.25;
const MIN_CORRECTION_FACTOR: f64 = 0.125;
/// A thread's first samples get no correction: its time so far has had no chance of being sampled.
const READINGS_WITHOUT_FEEDBACK: u32 = 3;
/// By chance, a thread runs this many intervals without a sample once in 160,000 samples.
const TOLERANCE_IN_INTERVALS: u64 = 12;
const MIN_TOLERANCE: u64 = SECOND / 20;
/// A thread that uses this share of a CPU, averaged over the window, is examined in every round.
const BUSY_UTILIZATION: f64 = 0.04;
const UTILIZATION_WINDOW: u64 = SECOND / 5;
/// How long a thread that does not run stays active, without and with CPU time that awaits a sample.
const ACTIVITY_TIMEOUT: u64 = 2 * SECOND;
const UNACCOUNTED_TIMEOUT: u64 = 120 * SECOND;

/// The most unaccounted CPU time that chance explains, for a thread whose samples weigh `interval`.
pub fn get_clock_tolerance(interval: u64) -> u64 {
    (TOLERANCE_IN_INTERVALS * interval).max(MIN_TOLERANCE)
}

/// All times are in nanoseconds.
pub struct CpuUsage {
    /// The last reading of the thread's CPU clock, and the monotonic time at which it was taken.
    cpu_time: u64,
    reading_time: u64,
    /// Between the last two readings.
    recent_cpu: u64,
    reading_count: u32,
    last_run_time: u64,
    utilization: f64,
    /// The thread is examined in at least one of this many rounds.
    max_stride: usize,
}

impl CpuUsage {
    pub fn new(now: u64) -> Self {
        Self {
            cpu_time: 0,
            reading_time: now,
            recent_cpu: 0,
            reading_count: 0,
            last_run_time: now,
            utilization: 0.0,
            max_stride: 1,
        }
    }

    pub fn cpu_time(&self) -> u64 {
        self.cpu_time
    }

    pub fn add_reading(&mut self, now: u64, cpu_time: u64, max_stride: usize) {
        let elapsed = now.saturating_sub(self.reading_time).max(1);
        if self.reading_count > 0 {
            self.recent_cpu = cpu_time.saturating_sub(self.cpu_time);
        }
        if self.recent_cpu > 0 {
            self.last_run_time = now;
        }
        let smoothing = (elapsed as f64 / UTILIZATION_WINDOW as f64).min(1.0);
        self.utilization +=
            smoothing * (self.recent_cpu as f64 / elapsed as f64 - self.utilization);
        self.cpu_time = cpu_time;
        self.reading_time = now;
        self.reading_count = self.reading_count.saturating_add(1);
        self.max_stride = max_stride;
    }

    pub fn note_activity(&mut self, now: u64) {
        self.last_run_time = now;
    }

    pub fn is_busy(&self) -> bool {
        self.utilization >= BUSY_UTILIZATION
    }

    pub fn has_run_recently(&self) -> bool {
        self.get_idle_time() < ACTIVITY_TIMEOUT
    }

    /// Whether the thread should stay active for its `unaccounted` time, as one that runs a rare job must.
    pub fn awaits_sample(&self, period: u64, unaccounted: i64) -> bool {
        unaccounted > period as i64 / 16 && self.get_idle_time() < UNACCOUNTED_TIMEOUT
    }

    fn get_idle_time(&self) -> u64 {
        self.reading_time.saturating_sub(self.last_run_time)
    }

    /// The most unaccounted CPU time that chance explains, in a round that stands for `span`.
    pub fn get_tolerance(&self, span: u64) -> u64 {
        get_clock_tolerance(span * self.max_stride as u64)
    }

    /// The uncorrected weight of a sample in a round that stands for `span`, and that has examined the
    /// thread with a probability of one in `stride`.
    pub fn get_base_weight(&self, period: u64, span: u64, stride: usize) -> u64 {
        // A late round stands for the periods that it has missed, unless the thread was stopped too.
        span.min(period + self.recent_cpu) * stride as u64
    }

    /// The factor for a sample's `base` weight. `unaccounted` is as of the last reading.
    pub fn get_correction_factor(&self, period: u64, base: u64, unaccounted: i64) -> f64 {
        if self.reading_count <= READINGS_WITHOUT_FEEDBACK {
            return 1.0;
        }
        // The round stands for time on both sides of its instant.
        let error = unaccounted as f64 - self.recent_cpu.min(period) as f64 / 2.0;
        let heaviest_base = base.max(period * self.max_stride as u64) as f64;
        (1.0 + FEEDBACK_GAIN * error / heaviest_base).max(MIN_CORRECTION_FACTOR)
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    const PERIOD: u64 = 10_000_000;

    /// A thread that starts at `start` and runs for `job` at each multiple of `cycle`, `job_count` times.
    struct Workload {
        start: u64,
        job: u64,
        cycle: u64,
        job_count: u64,
    }

    /// Returns the sum of the weights. A round that examines the running thread detects it with `hit_rate`.
    fn simulate(workload: &Workload, stride: usize, hit_rate: f64, random: &mut Rng) -> u64 {
        let mut usage = CpuUsage::new(workload.start);
        let mut accounted = 0;
        for round in 0.. {
            let now = round * PERIOD + random.u64(..PERIOD);
            let Some(age) = now.checked_sub(workload.start) else { continue };
            if age >= workload.cycle * workload.job_count {
                break;
            }
            if random.usize(..stride) != 0 {
                continue;
            }
            let phase = age % workload.cycle;
            let cpu_time = age / workload.cycle * workload.job + phase.min(workload.job);
            usage.add_reading(now, cpu_time, stride);
            if phase < workload.job && random.f64() < hit_rate {
                let base = usage.get_base_weight(PERIOD, PERIOD, stride);
                let factor =
                    usage.get_correction_factor(PERIOD, base, cpu_time as i64 - accounted as i64);
                accounted += (base as f64 * factor) as u64;
            }
        }
        accounted
    }

    #[test]
    fn weights_of_many_light_threads_are_unbiased() {
        let mut random = Rng::with_seed(1);
        let micros = [(2000, 2000, 1), (7000, 7000, 1), (60_000, 60_000, 1), (300, 100_000, 40)];
        for (job, cycle, job_count) in micros {
            for stride in [1, 4] {
                let thread_count = 25_000 * stride as u64 * PERIOD / 1000 / (job * job_count);
                let mut total = 0;
                for _ in 0..thread_count {
                    let start = random.u64(..PERIOD);
                    let workload =
                        Workload { start, job: job * 1000, cycle: cycle * 1000, job_count };
                    total += simulate(&workload, stride, 1.0, &mut random);
                }
                let ratio = total as f64 / (thread_count * job * job_count * 1000) as f64;
                assert!((ratio - 1.0).abs() < 0.03, "job {job} us, stride {stride}: {ratio}");
            }
        }
    }

    #[test]
    fn a_long_running_threads_total_follows_its_clock_when_rounds_miss_it() {
        let mut random = Rng::with_seed(2);
        for (job, cycle) in [(1_000_000, 4_000_000), (200_000, 1_000_000), (PERIOD, PERIOD)] {
            for hit_rate in [1.0, 0.5] {
                let workload = Workload { start: 0, job, cycle, job_count: 60 * SECOND / cycle };
                let total = simulate(&workload, 1, hit_rate, &mut random);
                let error = total.abs_diff(job * workload.job_count);
                assert!(error < 12 * PERIOD, "job {job} ns, hit rate {hit_rate}: {error} ns");
            }
        }
    }
}
