//! Samples the CPU time of the threads that have no perf event, at random instants of wall time.
//!
//! A round finds the threads that are on a CPU and signals them. Waking up for it may itself have
//! preempted one, so the round reads the threads' CPU clocks, sleeps briefly, and reads them again.

use std::ops::Range;
use std::time::Duration;

use cupper_capture::{Activity, Purpose, Slot, cpu_time_of};
use cupper_hotspot::ThreadState;

use super::Ledger;
use super::cpu_calibration::{self, Calibration};
use super::cpu_usage::CpuUsage;
use super::kernel::{self, Doing};
use super::watched::Watched;
use crate::threads::NO_SAMPLE_REACHED;
use crate::{Agent, clock};

/// Of the active threads that are unlikely to be running, a round reads about this many clocks, but at
/// least one in [`MAX_STRIDE`]. Their samples weigh correspondingly more.
const UNLIKELY_READS_PER_ROUND: usize = 16;
const MAX_STRIDE: usize = 8;
/// Under gVisor, where CPU clocks are coarse, a system call costs this many times as much.
const SANDBOX_CALL_COST: usize = 4;
/// How many inactive threads a round checks for new activity: by their state, and by their clock.
const INACTIVE_STATES_PER_ROUND: usize = 128;
const INACTIVE_CLOCKS_PER_ROUND: usize = 4;
/// In nanoseconds, the range of the sleep between a round's two readings, and its most as a part of the period.
const READING_GAP: Range<u64> = 30_000..300_000;
const PERIOD_PER_READING_GAP: u64 = 4;
/// A wake-up that is later than this has not preempted a thread at a random instant, but where the scheduler
/// next looked: on a tick, or in a system call.
const MAX_WAKEUP_DELAY: u64 = 40_000;
/// A thread that was preempted so is sampled only once this many periods of its time are unaccounted for.
const STARVATION_IN_PERIODS: u64 = 4;
const MAX_PREEMPTION_CHECKS: usize = 3;

#[derive(Default)]
pub struct CpuSampler {
    /// By slot, for each thread without a perf event.
    threads: Vec<Option<TrackedThread>>,
    /// The slots of the threads that have run recently.
    active: Vec<usize>,
    /// The slots at which the checks of inactive threads continue.
    state_cursor: usize,
    clock_cursor: usize,
    thread_count: usize,
    calibration: Calibration,
}

struct TrackedThread {
    number: u32,
    usage: CpuUsage,
    is_active: bool,
}

/// A thread that was examined in this round, with a probability of one in `stride`.
struct Candidate {
    index: usize,
    stride: usize,
    first_reading: u64,
}

impl CpuSampler {
    /// Whether any thread needs rounds.
    pub fn has_threads(&self) -> bool {
        self.thread_count > 0
    }

    /// Follows the starts and ends of threads and of their perf events.
    pub fn update_threads(&mut self, watched: &[Option<Watched>]) {
        let now = clock::monotonic();
        self.threads.resize_with(watched.len(), || None);
        self.active.clear();
        self.thread_count = 0;
        for (index, (tracked, watched)) in self.threads.iter_mut().zip(watched).enumerate() {
            let Some(watched) = watched.as_ref().filter(|watched| !watched.slot.has_cpu_event())
            else {
                *tracked = None;
                continue;
            };
            tracked.take_if(|tracked| tracked.number != watched.number);
            let tracked = tracked.get_or_insert_with(|| TrackedThread {
                number: watched.number,
                usage: CpuUsage::new(now),
                is_active: true,
            });
            self.thread_count += 1;
            if tracked.is_active {
                self.active.push(index);
            }
        }
    }

    /// Takes the samples that stand for `span` nanoseconds of wall time, which is a multiple of `period`.
    pub fn sample_round(
        &mut self,
        agent: &Agent,
        watched: &mut [Option<Watched>],
        period: u64,
        span: u64,
        ledger: &mut Ledger,
    ) {
        let start = clock::monotonic();
        self.activate_threads(agent, watched);
        let stride = self
            .active
            .len()
            .div_ceil(scale_read_count(UNLIKELY_READS_PER_ROUND))
            .clamp(1, MAX_STRIDE);
        let mut candidates = self.read_candidates(agent, watched, stride, span, ledger);
        let mut hits = Vec::new();
        let mut add_hit = |candidate: &Candidate, thread: &mut Watched| {
            if let Some(tracked) = &self.threads[candidate.index] {
                let base = tracked.usage.get_base_weight(period, span, candidate.stride);
                let unaccounted = thread.slot.get_unaccounted_cpu(candidate.first_reading);
                let factor = tracked.usage.get_correction_factor(period, base, unaccounted);
                let weight = (base as f64 * factor * self.calibration.get_factor()) as u64;
                thread.slot.add_accounted_cpu(weight);
                thread.request_sample(
                    agent,
                    Purpose::Cpu,
                    Activity::Running,
                    weight.max(1),
                    ledger,
                );
                hits.push(base);
            }
        };
        if clock::has_coarse_cpu_clocks() {
            let has_run = |index: usize| self.threads[index].as_ref().is_some_and(has_run_recently);
            // Those in Java code come first, since they need no slow system call.
            candidates.sort_by_cached_key(|candidate| {
                watched[candidate.index].as_ref().and_then(|thread| thread.state(agent))
                    != Some(ThreadState::Java)
            });
            for candidate in &candidates {
                if let Some(thread) = &mut watched[candidate.index]
                    && is_runnable(
                        agent,
                        thread,
                        has_run(candidate.index) && !thread.is_blocked(agent),
                    )
                {
                    add_hit(candidate, thread);
                }
            }
        } else if !candidates.is_empty() {
            let is_punctual = sleep_between_readings(start, period);
            let min_unaccounted = (!is_punctual).then_some(STARVATION_IN_PERIODS * period);
            for_each_running(agent, &candidates, watched, min_unaccounted, add_hit);
        }
        if !hits.is_empty() {
            let in_periods = |nanos: u64| nanos as f64 / period as f64;
            let observed_cpu = in_periods(cpu_calibration::take_observed_cpu());
            self.calibration.add_round(observed_cpu, in_periods(hits.iter().sum()), hits.len());
        }
        self.deactivate_threads(agent, watched, period);
    }

    /// Chooses the threads to examine, and takes the first reading of their clocks.
    fn read_candidates(
        &mut self,
        agent: &Agent,
        watched: &[Option<Watched>],
        stride: usize,
        span: u64,
        ledger: &mut Ledger,
    ) -> Vec<Candidate> {
        let now = clock::monotonic();
        let is_pausing = agent.is_pausing();
        let phase = fastrand::usize(..stride);
        let mut candidates = Vec::with_capacity(self.active.len());
        for (position, &index) in self.active.iter().enumerate() {
            let (Some(thread), Some(tracked)) = (&watched[index], &mut self.threads[index]) else {
                continue;
            };
            let max_stride = if tracked.usage.is_busy() { 1 } else { stride };
            let is_likely = max_stride == 1
                || match thread.state(agent) {
                    Some(state) => matches!(state, ThreadState::Java | ThreadState::Vm),
                    None => is_pausing,
                };
            if !is_likely && position % stride != phase {
                continue;
            }
            let Some(first_reading) = cpu_time_of(thread.tid) else { continue };
            tracked.usage.add_reading(now, first_reading, max_stride);
            thread.slot.set_cpu_tolerance(tracked.usage.get_tolerance(span));
            if thread.slot.exceeds_cpu_tolerance(first_reading) {
                let weight = thread.slot.take_unaccounted_cpu(first_reading);
                thread.record_loss(Purpose::Cpu, 0, weight, NO_SAMPLE_REACHED, ledger);
                cpu_calibration::reset_reading(thread.slot, first_reading);
            }
            cpu_calibration::add_reading(thread.slot, first_reading);
            let stride = if is_likely { 1 } else { stride };
            candidates.push(Candidate { index, stride, first_reading });
        }
        candidates
    }

    /// Checks the next inactive threads. What one has used before it is found adds to its later samples.
    fn activate_threads(&mut self, agent: &Agent, watched: &[Option<Watched>]) {
        if self.active.len() == self.thread_count {
            return;
        }
        let slot_count = self.threads.len();
        let mut activate_if =
            |cursor: &mut usize, has_run: &dyn Fn(&Watched, &CpuUsage) -> bool| {
                *cursor = (*cursor + 1) % slot_count;
                let (Some(thread), Some(tracked)) = (&watched[*cursor], &mut self.threads[*cursor])
                else {
                    return;
                };
                if !tracked.is_active && has_run(thread, &tracked.usage) {
                    tracked.is_active = true;
                    tracked.usage.note_activity(clock::monotonic());
                    self.active.push(*cursor);
                }
            };
        for _ in 0..INACTIVE_STATES_PER_ROUND.min(slot_count) {
            activate_if(&mut self.state_cursor, &|thread, _| {
                thread.state(agent) == Some(ThreadState::Java)
            });
        }
        for _ in 0..scale_read_count(INACTIVE_CLOCKS_PER_ROUND).min(slot_count) {
            activate_if(&mut self.clock_cursor, &|thread, usage| {
                cpu_time_of(thread.tid).is_some_and(|cpu_time| cpu_time != usage.cpu_time())
            });
        }
    }

    /// Threads without a Java state, such as the collector's, stay active, since nothing would tell in time
    /// that they run again.
    fn deactivate_threads(&mut self, agent: &Agent, watched: &[Option<Watched>], period: u64) {
        self.active.retain(|&index| {
            let (Some(thread), Some(tracked)) = (&watched[index], &mut self.threads[index]) else {
                return false;
            };
            let get_unaccounted = |slot: &Slot| slot.get_unaccounted_cpu(tracked.usage.cpu_time());
            tracked.is_active = tracked.usage.has_run_recently()
                || thread.java_thread(agent).is_none()
                || tracked.usage.awaits_sample(period, get_unaccounted(thread.slot));
            tracked.is_active
        });
    }
}

fn scale_read_count(count: usize) -> usize {
    if clock::has_coarse_cpu_clocks() { count / SANDBOX_CALL_COST } else { count }
}

fn has_run_recently(tracked: &TrackedThread) -> bool {
    tracked.usage.has_run_recently()
}

/// Returns whether this thread has woken on time. The scheduler lets it preempt again only after the other
/// threads have had as much CPU time as it has used since `round_start`.
fn sleep_between_readings(round_start: u64, period: u64) -> bool {
    let now = clock::monotonic();
    let max_gap = (period / PERIOD_PER_READING_GAP).clamp(READING_GAP.start, READING_GAP.end);
    let min_gap = READING_GAP.start.midpoint(max_gap);
    let gap = (now - round_start).min(READING_GAP.end) + fastrand::u64(min_gap..=max_gap);
    std::thread::sleep(Duration::from_nanos(gap));
    clock::monotonic() - now <= gap + MAX_WAKEUP_DELAY
}

/// Takes the second reading, and passes `sample` the candidates that were on a CPU when this thread woke.
/// A preempted one must have `min_unaccounted` CPU time.
fn for_each_running(
    agent: &Agent,
    candidates: &[Candidate],
    watched: &mut [Option<Watched>],
    min_unaccounted: Option<u64>,
    mut sample: impl FnMut(&Candidate, &mut Watched),
) {
    let mut stopped = Vec::new();
    for candidate in candidates {
        let Some(thread) = &mut watched[candidate.index] else { continue };
        let second_reading = cpu_time_of(thread.tid).unwrap_or(candidate.first_reading);
        if second_reading == candidate.first_reading {
            continue;
        }
        if cpu_time_of(thread.tid) == Some(second_reading) {
            stopped.push((second_reading.saturating_sub(candidate.first_reading), candidate));
        } else {
            sample(candidate, thread);
        }
    }
    // This thread has preempted at most one of those. The others have blocked or lost their CPU meanwhile.
    stopped.sort_unstable_by_key(|&(cpu_used, _)| std::cmp::Reverse(cpu_used));
    for (_, candidate) in stopped.into_iter().take(MAX_PREEMPTION_CHECKS) {
        if let Some(thread) = &mut watched[candidate.index]
            && min_unaccounted.is_none_or(|min| {
                thread.slot.get_unaccounted_cpu(candidate.first_reading) >= min as i64
            })
            && is_runnable(agent, thread, true)
        {
            return sample(candidate, thread);
        }
    }
}

/// Asks the kernel only if `may_be_running`, since that costs several microseconds.
fn is_runnable(agent: &Agent, thread: &Watched, may_be_running: bool) -> bool {
    thread.state(agent) == Some(ThreadState::Java)
        || may_be_running && matches!(kernel::doing(thread.tid), Some(Doing::Running))
}
