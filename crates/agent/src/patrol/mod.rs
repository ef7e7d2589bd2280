//! The thread that samples by the clock. It goes round the threads for each [`Policy`] that is due,
//! copies those that are blocked, and signals those that run.
//!
//! It is no Java thread, so it goes on through collections and safepoints.

pub mod cpu_calibration;
mod cpu_sampler;
mod cpu_usage;
mod kernel;
mod policy;
mod scheduling;
mod watched;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, Once};
use std::time::{Duration, Instant};

use cupper_capture::{Activity, Doorbell, Purpose, Slot, Tag};

use cupper_hotspot::LONGEST_IMPRINT;

use self::cpu_sampler::CpuSampler;
pub use self::cpu_usage::get_clock_tolerance;
pub use self::kernel::is_blocking_signals;
use self::policy::{Policy, Turn, is_in_java};
use self::watched::Watched;
pub use self::watched::with_room;
use crate::budget::EventCosts;
use crate::contain::{contained, lock, say};
use crate::periods::Periods;
use crate::{Agent, clock, own_thread};

const PURPOSES: [Purpose; 6] =
    [Purpose::Cpu, Purpose::Java, Purpose::Native, Purpose::Wall, Purpose::Runnable, Purpose::Code];
const IDLE_DELAY: Duration = Duration::from_secs(3600);

pub struct Patrol {
    rounds: Mutex<Rounds>,
    changed: Doorbell,
    started: Once,
    /// Whether a virtual thread has been met while it could not be read.
    awaits_end_of_pause: AtomicBool,
    /// Whether `cpu` has no rounds because every thread has a perf event.
    is_cpu_suspended: AtomicBool,
}

#[derive(Default)]
struct Rounds {
    periods: Periods,
    policies: Vec<Policy>,
    /// By slot.
    threads: Vec<Option<Watched>>,
    /// That of the slots when `threads` was last updated.
    slots_version: Option<u64>,
    cpu_sampler: CpuSampler,
    /// The sampling thread's CPU time at the end of the last round.
    own_cpu_time: u64,
    ledger: Ledger,
    safepoint_turn: Turn,
}

/// What the patrol has to tell beside its samples.
#[derive(Default)]
pub struct Ledger {
    pub losses: Vec<(Tag, &'static str)>,
    pub spent: Vec<Spent>,
    pub costs: EventCosts,
    scratch: Scratch,
    /// Whether any thread is in the VM's own code, once the present round has asked.
    has_thread_in_vm: Option<bool>,
}

struct Scratch([u8; LONGEST_IMPRINT]);

impl Default for Scratch {
    fn default() -> Self {
        Self([0; _])
    }
}

/// The kernel's figures for a span of one thread's time, in nanoseconds.
pub struct Spent {
    pub thread: u32,
    pub wall: u64,
    pub cpu: u64,
    /// How long it waited for a CPU, if that is known.
    pub queued: Option<u64>,
}

/// How much of what is under way a flush takes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Closing {
    /// Only what has ended.
    Nothing,
    /// Also the runs of threads that still stand where they did.
    Runs,
    /// Also the samples that running threads owe, as lost.
    Everything,
}

/// A thread that has been summoned for a safepoint.
#[derive(Clone, Copy)]
pub struct Summoned {
    pub number: u32,
    pub tid: i32,
    pub java_thread: u64,
}

impl Patrol {
    pub fn new() -> Self {
        Self {
            rounds: Mutex::default(),
            changed: Doorbell::new(),
            started: Once::new(),
            awaits_end_of_pause: AtomicBool::new(false),
            is_cpu_suspended: AtomicBool::new(false),
        }
    }

    /// Comes right after a flush that has closed the runs.
    pub fn set_periods(&self, agent: &'static Agent, periods: Periods) {
        let rounds = &mut *lock(&self.rounds);
        if std::mem::replace(&mut rounds.periods, periods) == periods {
            return;
        }
        let count = rounds.policies.len();
        let mut old = std::mem::take(&mut rounds.policies);
        for (purpose, period) in
            PURPOSES.into_iter().filter_map(|purpose| Some((purpose, periods.get(purpose)?)))
        {
            let kept =
                old.extract_if(.., |old| (old.purpose, old.period) == (purpose, period)).next();
            rounds.policies.push(kept.unwrap_or_else(|| Policy::new(purpose, period)));
        }
        if rounds.policies.len() < count || rounds.policies.is_empty() {
            let threads = std::mem::take(&mut rounds.threads).into_iter().flatten();
            threads.for_each(|thread| thread.finish(agent, &mut Ledger::default()));
            rounds.cpu_sampler = CpuSampler::default();
        }
        rounds.slots_version = None;
        if !rounds.policies.is_empty() {
            self.started.call_once(|| {
                let spawned = own_thread::spawn(agent, "cupper patrol", move || run(agent));
                let _ = spawned.inspect_err(|error| {
                    say(format_args!(
                        "cannot sample by the clock: no thread can be started: {error}"
                    ))
                });
            });
        }
        self.changed.ring();
    }

    /// Called once per flush, before the queue is drained.
    pub fn settle(&self, agent: &Agent, closing: Closing) -> Ledger {
        let rounds = &mut *lock(&self.rounds);
        if !rounds.threads.is_empty() {
            rounds.update_threads(agent);
        }
        for thread in rounds.threads.iter().flatten() {
            thread.cancel_blocked_requests(&mut rounds.ledger);
        }
        for thread in rounds.threads.iter_mut().flatten().take_while(|_| closing >= Closing::Runs) {
            thread.report(agent, &mut rounds.ledger);
            if closing == Closing::Everything {
                thread.call_off(&mut rounds.ledger);
            }
        }
        std::mem::take(&mut rounds.ledger)
    }

    /// Resumes the rounds of `cpu`, if a thread may have started or lost its perf event.
    pub fn resume_cpu_rounds(&self) {
        if self.is_cpu_suspended.swap(false, Ordering::SeqCst) {
            self.changed.ring();
        }
    }

    /// Runs on the VM's thread, with the heap in order and the application still stopped.
    pub fn end_of_pause(&self) {
        if self.awaits_end_of_pause.swap(false, Ordering::Relaxed)
            && let Ok(mut rounds) = self.rounds.try_lock()
        {
            rounds.threads.iter_mut().flatten().for_each(Watched::look_again_after_pause);
        }
    }

    /// Summons the next thread that is in Java code, if any is.
    pub fn summon_for_safepoint(&self, agent: &Agent) -> Option<Summoned> {
        let rounds = &mut *lock(&self.rounds);
        rounds.periods.get(Purpose::Safepoint)?;
        rounds.update_threads(agent);
        let thread = rounds
            .safepoint_turn
            .take(&mut rounds.threads, 1, |thread| is_in_java(agent, thread))
            .0
            .pop()?;
        thread.requester().and_then(|requester| requester.take_safepoint_sample_time());
        thread.request_sample(agent, Purpose::Safepoint, Activity::Running, 0, &mut rounds.ledger);
        Some(Summoned {
            number: thread.number,
            tid: thread.tid,
            java_thread: thread.java_thread(agent)?,
        })
    }

    /// When that thread was captured, by the cycle count. If it has not been, it no longer will be.
    pub fn answer_of(&self, summoned: Summoned) -> Option<u64> {
        let rounds = lock(&self.rounds);
        let requester = rounds
            .threads
            .iter()
            .flatten()
            .find(|thread| thread.number == summoned.number)?
            .requester()?;
        requester.cancel(Purpose::Safepoint);
        requester.take_safepoint_sample_time()
    }
}

fn run(agent: &'static Agent) {
    scheduling::request_punctual_wakeups();
    loop {
        let next = contained(|| lock(&agent.patrol.rounds).run_due(agent)).flatten();
        agent
            .patrol
            .changed
            .wait(next.map_or(IDLE_DELAY, |next| next.saturating_duration_since(Instant::now())));
    }
}

impl Rounds {
    /// Returns when more is due.
    fn run_due(&mut self, agent: &Agent) -> Option<Instant> {
        if !self.policies.is_empty() {
            // It is set first, so that a thread which starts meanwhile is either seen or rings.
            let has_cpu = self.periods.get(Purpose::Cpu).is_some();
            agent.patrol.is_cpu_suspended.store(has_cpu, Ordering::SeqCst);
            std::sync::atomic::fence(Ordering::SeqCst);
            self.update_threads(agent);
            if self.cpu_sampler.has_threads() {
                agent.patrol.is_cpu_suspended.store(false, Ordering::SeqCst);
            }
        }
        for index in 0..self.policies.len() {
            if self.policies[index].due > Instant::now() {
                continue;
            }
            self.ledger.has_thread_in_vm = None;
            let policy = &mut self.policies[index];
            policy.round(agent, &mut self.threads, &mut self.cpu_sampler, &mut self.ledger);
            // This includes the cost of waking up for the round.
            let cpu_time = clock::thread_cpu();
            self.ledger.costs.add_round_cpu(policy.purpose, cpu_time - self.own_cpu_time);
            self.own_cpu_time = cpu_time;
        }
        let has_work =
            |policy: &&Policy| policy.purpose != Purpose::Cpu || self.cpu_sampler.has_threads();
        self.policies.iter().filter(has_work).map(|policy| policy.due).min()
    }

    /// Follows the slots, so that no thread's start or end waits for a round.
    fn update_threads(&mut self, agent: &Agent) {
        let version = Some(crate::threads::get_slots_version());
        if std::mem::replace(&mut self.slots_version, version) == version {
            return;
        }
        self.threads.resize_with(crate::threads::slots_made(), || None);
        for (slot, watched) in (0..).map_while(Slot::at).zip(&mut self.threads) {
            let (number, tid) = slot.thread();
            if watched.as_ref().map_or(0, |watched| watched.number) != number {
                let next = (number != 0).then(|| Watched::new(slot, number, tid));
                std::mem::replace(watched, next)
                    .into_iter()
                    .for_each(|ended| ended.finish(agent, &mut self.ledger));
            }
        }
        if self.periods.get(Purpose::Cpu).is_some() {
            let had_threads = self.cpu_sampler.has_threads();
            self.cpu_sampler.update_threads(&self.threads);
            if self.cpu_sampler.has_threads() && !had_threads {
                // A round that is overdue would come just when a thread has started.
                for policy in
                    self.policies.iter_mut().filter(|policy| policy.purpose == Purpose::Cpu)
                {
                    *policy = Policy::new(policy.purpose, policy.period);
                }
                agent.patrol.changed.ring();
            }
        }
    }
}
