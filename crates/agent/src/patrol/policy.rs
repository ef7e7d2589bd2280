//! What tells the clock's samplers apart: how long they pause, and which threads a round takes.

use std::time::{Duration, Instant};

use cupper_capture::{Activity, Purpose};
use cupper_hotspot::ThreadState;

use super::Ledger;
use super::cpu_sampler::CpuSampler;
use super::watched::Watched;
use crate::Agent;

/// JFR's quotas for a pass.
const JAVA_THREADS_A_ROUND: usize = 5;
const NATIVE_THREADS_A_ROUND: usize = 1;
/// A round mostly waits for memory, so it asks for this many threads' at once.
const THREADS_AHEAD: usize = 4;
/// A longer period of `wall` is divided into several rounds that each take some of the threads, so that
/// a profile's total and its timeline do not hang on a few instants.
const MAX_WALL_ROUND_INTERVAL: Duration = Duration::from_millis(500);
/// A round of `cpu` that starts later than this may have waited for a tick or a system call, and so be in
/// step with the application. It is then given a new random instant, up to this many times.
const MAX_CPU_ROUND_DELAY: Duration = Duration::from_micros(150);
const MAX_POSTPONEMENT_COUNT: u32 = 2;
/// The usual tick. A longer range would spread the instants no better.
const MAX_POSTPONEMENT: Duration = Duration::from_millis(4);
/// The most by which a period of `cpu` is longer or shorter than the interval, as a fraction of that.
const MAX_GRID_JITTER: f64 = 0.25;

pub struct Policy {
    pub purpose: Purpose,
    pub period: Duration,
    pub due: Instant,
    /// The time up to which rounds have stood for.
    covered: Instant,
    /// How many rounds a period has, and which of them is next.
    rounds_per_period: u32,
    round_index: u32,
    postponement_count: u32,
    turn: Turn,
}

/// The slot where a round robin goes on.
#[derive(Default)]
pub struct Turn(usize);

impl Policy {
    pub fn new(purpose: Purpose, period: Duration) -> Self {
        let now = Instant::now();
        let rounds_per_period = match purpose {
            Purpose::Wall => period.div_duration_f64(MAX_WALL_ROUND_INTERVAL).ceil() as u32,
            _ => 1,
        };
        Self {
            purpose,
            period,
            rounds_per_period,
            round_index: fastrand::u32(..rounds_per_period),
            due: now + (period / rounds_per_period).mul_f64(fastrand::f64()),
            covered: now,
            postponement_count: 0,
            turn: Turn::default(),
        }
    }

    /// Each period gets one round at a random instant, so that no rhythm of the application's can keep
    /// in step. A round that comes late stands for the periods that it has missed.
    fn advance(&mut self, now: Instant) -> u64 {
        let interval = self.period / self.rounds_per_period;
        let intervals =
            now.saturating_duration_since(self.covered).as_nanos() / interval.as_nanos() + 1;
        let span = interval.saturating_mul(intervals.try_into().unwrap_or(u32::MAX));
        self.covered += span;
        if self.purpose == Purpose::Cpu {
            // A round lasts long enough to delay one that is due early in the next period. On a fixed
            // grid, those would pile up at one phase of a loop whose period divides the interval.
            self.covered += interval.mul_f64(2.0 * MAX_GRID_JITTER * fastrand::f64());
            self.covered -= interval.mul_f64(MAX_GRID_JITTER);
        }
        self.postponement_count = 0;
        self.due = self.covered + interval.mul_f64(fastrand::f64());
        self.round_index = (self.round_index + 1) % self.rounds_per_period;
        span.as_nanos() as u64
    }

    pub fn round(
        &mut self,
        agent: &Agent,
        threads: &mut [Option<Watched>],
        cpu_sampler: &mut CpuSampler,
        ledger: &mut Ledger,
    ) {
        let now = Instant::now();
        let purpose = self.purpose;
        let is_late = now.saturating_duration_since(self.due) > MAX_CPU_ROUND_DELAY;
        if purpose == Purpose::Cpu && is_late && self.postponement_count < MAX_POSTPONEMENT_COUNT {
            self.postponement_count += 1;
            self.due = now + self.period.min(MAX_POSTPONEMENT).mul_f64(fastrand::f64());
            return;
        }
        let span = self.advance(now);
        match purpose {
            Purpose::Cpu => {
                let period = self.period.as_nanos() as u64;
                cpu_sampler.sample_round(agent, threads, period, span, ledger);
            }
            Purpose::Java => {
                let (chosen, among) = self
                    .turn
                    .take(threads, JAVA_THREADS_A_ROUND, |thread| is_in_java(agent, thread));
                let weight = span * among as u64 / chosen.len().max(1) as u64;
                chosen.into_iter().for_each(|thread| {
                    thread.request_sample(agent, purpose, Activity::Running, weight, ledger)
                });
            }
            Purpose::Native => {
                let (chosen, among) = self
                    .turn
                    .take(threads, NATIVE_THREADS_A_ROUND, |thread| is_in_native(agent, thread));
                chosen
                    .into_iter()
                    .for_each(|thread| thread.sample(agent, purpose, span * among as u64, ledger));
            }
            Purpose::Code => {
                self.due = Instant::now() + self.period.mul_f64(0.5 + fastrand::f64());
                let running = threads
                    .iter_mut()
                    .flatten()
                    .filter(|thread| thread.state(agent) == Some(ThreadState::Java));
                running.for_each(|thread| {
                    thread.request_sample(agent, purpose, Activity::Running, span, ledger)
                });
            }
            // HPROF's own thread stood still during a pause.
            Purpose::Runnable if agent.is_pausing() => {}
            Purpose::Runnable => {
                let running =
                    threads.iter_mut().flatten().filter(|thread| counts_for_hprof(agent, thread));
                running.for_each(|thread| thread.sample(agent, purpose, span, ledger));
            }
            _ => {
                let stride = self.rounds_per_period as usize;
                let weight = span * u64::from(self.rounds_per_period);
                for index in (self.round_index as usize..threads.len()).step_by(stride) {
                    threads
                        .get(index + THREADS_AHEAD * stride)
                        .into_iter()
                        .flatten()
                        .for_each(|next| next.prefetch(agent));
                    threads[index]
                        .iter_mut()
                        .for_each(|thread| thread.sample(agent, purpose, weight, ledger));
                }
            }
        }
    }
}

impl Turn {
    /// The next `most` threads that qualify, and how many do in all.
    pub fn take<'a>(
        &mut self,
        threads: &'a mut [Option<Watched>],
        most: usize,
        mut qualifies: impl FnMut(&mut Watched) -> bool,
    ) -> (Vec<&'a mut Watched>, usize) {
        let (length, start) = (threads.len(), self.0.min(threads.len()));
        let (before, after) = threads.split_at_mut(start);
        let (mut chosen, mut among) = (Vec::new(), 0);
        for (step, thread) in after.iter_mut().chain(before).enumerate() {
            let Some(thread) =
                thread.as_mut().and_then(|thread| qualifies(thread).then_some(thread))
            else {
                continue;
            };
            among += 1;
            if chosen.len() < most {
                chosen.push(thread);
                self.0 = (start + step + 1) % length;
            }
        }
        (chosen, among)
    }
}

/// Compiler threads and the VM's hidden ones never count as Java threads here.
pub fn is_in_java(agent: &Agent, thread: &mut Watched) -> bool {
    thread.state(agent) == Some(ThreadState::Java) && !thread.is_jfrs(agent)
}

fn is_in_native(agent: &Agent, thread: &mut Watched) -> bool {
    thread.state(agent) == Some(ThreadState::Native)
        && thread.has_anchor(agent)
        && !thread.is_jfrs(agent)
}

/// `RUNNABLE` and not interrupted, which takes in a thread that is blocked in native code.
fn counts_for_hprof(agent: &Agent, thread: &Watched) -> bool {
    let is_running = match thread.state(agent) {
        Some(ThreadState::Java) => true,
        Some(ThreadState::Native | ThreadState::Vm) => thread.has_anchor(agent),
        _ => false,
    };
    let in_heap = || agent.live.get()?.heap.zip(agent.jvmti.get_thread_field_ids());
    is_running
        && !thread
            .java_thread(agent)
            .is_some_and(|address| agent.layout.is_interrupted(&agent.memory, address, in_heap()))
}
