//! The one sampler that serves all recordings: it sets the triggers, and hands out what they yield.

use std::ops::Range;

use cupper_capture::{Purpose, Role, Settings};
use cupper_control::{DEEPEST, Event as Trigger, Options};
use cupper_jfr::{Accounting, Event, Kind, Release};

use crate::breakdown::Breakdown;
use crate::budget::Intervals;
use crate::clock::{self, Clock};
use crate::contain::{callback_cpu, lock, say};
use crate::dispatch::Dispatch;
use crate::hprof::Hprof;
use crate::limits::Limits;
use crate::patrol::Closing;
use crate::periods::Periods;
use crate::recording::Recording;
use crate::resolver::Batch;
use crate::retained::{Fate, Retained};
use crate::threads::{Shortfall, Threads};
use crate::triggers::{Triggers, perf};
use crate::{Agent, worker};

#[derive(Default)]
pub struct Sampler {
    pub clock: Clock,
    pub last_flush: u64,
    pub hprof: Option<Hprof>,
    pub triggers: Triggers,
    pub retained: Retained,
    /// The shortest that any recording wants.
    periods: Periods,
    limits: Limits,
    /// As of the last flush.
    totals: Totals,
    /// CPU time of the agent's threads that has yet to be deducted from the process's.
    own_thread_cpu: u64,
    dispatch: Dispatch,
    breakdown: Breakdown,
    batch: Batch,
    has_reported_refusal: bool,
}

#[derive(Clone, Copy, Default)]
struct Totals {
    process_cpu: u64,
    worker_cpu: u64,
    callback_cpu: u64,
    handler_cycles: u64,
}

impl Totals {
    fn now() -> Self {
        Self {
            process_cpu: clock::process_cpu(),
            worker_cpu: worker::cpu_time(),
            callback_cpu: callback_cpu(),
            handler_cycles: cupper_capture::handler_cycles(),
        }
    }
}

impl Sampler {
    /// Suits the triggers to `recordings`. Comes right after a flush, so that each batch is taken at one
    /// period.
    pub fn serve(&mut self, agent: &'static Agent, recordings: &mut [Recording]) {
        recordings.iter_mut().for_each(Recording::update_periods);
        let for_hprof = self.hprof.as_ref().map(|hprof| {
            let defaults = Options::default();
            Options { depth: hprof.depth().clamp(defaults.depth, DEEPEST), ..defaults }
        });
        let options = || recordings.iter().map(|recording| &recording.options).chain(&for_hprof);
        if let (Some(memory), Some(depth)) = (
            options().map(|options| options.memory_limit).min(),
            options().map(|options| options.depth).max(),
        ) {
            self.limits = Limits::new(memory, depth, recordings.len());
            agent.resolver.set_limits(self.limits);
            Settings {
                stack_limit: self.limits.stack_bytes as u32,
                queue_limit: self.limits.queue_bytes,
            }
            .apply();
        }
        let periods = recordings.iter().map(|recording| recording.periods).fold(
            Periods::only(Purpose::Runnable, self.hprof.as_ref().and_then(Hprof::period)),
            Periods::finest,
        );
        let triggers = recordings
            .iter()
            .fold(Triggers::default(), |all, recording| all.finest(&recording.triggers));
        let (was_on, is_on) = (
            self.periods.shortest().is_some() || self.triggers.is_on(),
            periods.shortest().is_some() || triggers.is_on(),
        );
        let has_locks = recordings.iter().any(|recording| recording.options.wants(Trigger::Lock));
        {
            let threads = &mut lock(&agent.threads);
            (threads.is_sampled, threads.remembers_all) = (is_on, has_locks);
        }
        agent.pauses.set_wanted(is_on);
        if is_on && !was_on {
            Threads::scan(&agent.threads);
        }
        let cpu = periods.get(Purpose::Cpu);
        let clock_periods =
            if triggers.has_cpu_clock { periods.without(Purpose::Cpu) } else { periods };
        if (std::mem::replace(&mut self.periods, periods).get(Purpose::Cpu), &self.triggers)
            != (cpu, &triggers)
        {
            let events =
                perf::specs(&triggers, cpu).inspect_err(|error| say(format_args!("{error:#}")));
            Threads::arm(
                &agent.threads,
                clock_periods.get(Purpose::Cpu),
                events.unwrap_or_default(),
            );
        }
        self.retained.keep_for(&triggers);
        self.triggers.replace(agent, triggers);
        agent.patrol.set_periods(agent, clock_periods);
        agent.probes.set_periods(agent, periods);
        if was_on && !is_on {
            agent.resolver.release();
            (self.batch, self.dispatch, self.breakdown) = Default::default();
            self.forget_numbering(recordings);
        }
    }

    /// Gives `recordings` all that has happened since the last flush.
    pub fn flush(&mut self, agent: &Agent, recordings: &mut [Recording], closing: Closing) {
        // In this order, a thread's last samples come no later than the news of its end.
        let journal = lock(&agent.threads).take_journal();
        let ledger = agent.patrol.settle(agent, closing);
        if closing >= Closing::Runs {
            agent.probes.settle(agent);
        }
        self.hprof.iter_mut().for_each(|hprof| hprof.note_starts(&journal));
        if closing == Closing::Everything {
            lock(&agent.threads).record_all_unreached_cpu();
        }
        let shortfall = lock(&agent.threads).take_shortfall();
        self.batch = agent.resolver.take_batch(std::mem::take(&mut self.batch));
        let span = self.clock.mark();
        self.last_flush = span.end;
        let mut costs = ledger.costs;
        for sample in &self.batch.samples {
            if matches!(sample.tag.role, Role::Sample | Role::Hold) {
                costs.add_capture(sample.tag.purpose);
            }
        }
        let accounting = self.account(&span, &shortfall, costs.get_total_round_cpu());
        self.retained.sweep(agent, |kind, id| {
            let release = Event::Release(Release { time: span.end, id });
            recordings.iter_mut().for_each(|recording| recording.add_sequel(kind, release))
        });
        for pause in agent.pauses.take(&self.clock) {
            recordings.iter_mut().for_each(|recording| recording.add_pause(pause));
        }
        self.dispatch.hand_out(agent, &mut self.batch, &self.clock, |sample| {
            if sample.tag.purpose == Purpose::Wall {
                self.breakdown.add(sample.tag.thread, sample.sighting.state, sample.tag.weight);
            }
            recordings.iter_mut().for_each(|recording| recording.add_sample(sample, &self.periods));
            self.hprof.iter_mut().for_each(|hprof| hprof.add_sample(sample));
            let fate = self.retained.add(agent, sample, &self.triggers, self.limits.followed);
            recordings.iter_mut().for_each(|recording| match fate {
                Fate::Gone => {}
                Fate::Lost(kind, cause) => recording.add_loss(
                    recording.wanted(kind),
                    sample.time,
                    sample.thread,
                    sample.tag,
                    cause,
                ),
                Fate::Lives(kind, id) => recording.add_living(sample, kind, id),
            });
        });
        self.hprof.iter_mut().for_each(|hprof| hprof.flush(&journal));
        let so_far = self.retained.collections(span.end);
        recordings
            .iter_mut()
            .for_each(|recording| recording.add_sequel(Kind::Live, Event::Collections(so_far)));
        for (tag, cause) in shortfall.losses.into_iter().chain(ledger.losses) {
            let thread = Threads::identity(&agent.threads, tag.thread);
            recordings.iter_mut().for_each(|recording| {
                recording.add_loss(recording.kind_for(tag.purpose), span.end, &thread, tag, cause)
            });
        }
        for spent in &ledger.spent {
            let (thread, parts) =
                (Threads::identity(&agent.threads, spent.thread), self.breakdown.share_out(spent));
            recordings.iter_mut().for_each(|recording| {
                recording.add_thread_time(span.end - spent.wall, &thread, parts)
            });
        }
        recordings.iter_mut().for_each(|recording| {
            recording.take_census(agent, span.end, closing == Closing::Everything)
        });
        if closing >= Closing::Runs {
            self.breakdown.clear();
        }
        let intervals = Intervals::new(|purpose| self.periods.get(purpose), self.triggers.gap());
        for recording in recordings.iter_mut() {
            recording.apply_budget(&accounting, &costs, &intervals);
            recording.flush(accounting, self.limits.chunk_bytes, &self.retained);
        }
        if self.batch.is_last_of_numbering {
            self.forget_numbering(recordings);
        }
    }

    fn forget_numbering(&mut self, recordings: &mut [Recording]) {
        self.dispatch.restart();
        self.hprof.iter_mut().for_each(Hprof::forget_methods);
        recordings.iter_mut().for_each(|recording| recording.recorder.writer.forget_methods());
    }

    fn account(&mut self, span: &Range<u64>, shortfall: &Shortfall, round_cpu: u64) -> Accounting {
        if let Some(cause) = shortfall.refusal.as_ref().filter(|_| !self.has_reported_refusal) {
            self.has_reported_refusal = true;
            say(format_args!("some threads are not sampled: {cause}."));
        }
        let before = std::mem::replace(&mut self.totals, Totals::now());
        let in_handlers = self.clock.nanos(self.totals.handler_cycles - before.handler_cycles);
        let in_own_threads = self.totals.worker_cpu - before.worker_cpu + round_cpu;
        let in_callbacks = self.totals.callback_cpu - before.callback_cpu;
        // The agent's threads are not sampled, so their time is none that samples should explain. The
        // worker reports its time after a flush, so what exceeds this span's is taken from the next.
        let process_cpu = self.totals.process_cpu.saturating_sub(before.process_cpu);
        self.own_thread_cpu += in_own_threads;
        let deducted = self.own_thread_cpu.min(process_cpu);
        self.own_thread_cpu -= deducted;
        Accounting {
            time: span.start,
            duration: span.end - span.start,
            process_cpu: process_cpu - deducted,
            profiler_cpu: in_own_threads + in_callbacks + in_handlers,
            unsampled_threads: shortfall.unsampled_threads,
            ..Accounting::default()
        }
    }
}
