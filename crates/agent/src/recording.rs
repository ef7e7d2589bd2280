//! One recording: which samples it takes, at what weight, and for how long. Several may share the sampler.

use std::collections::VecDeque;
use std::fs::File;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use cupper_capture::{Purpose, Tag};
use cupper_control::{Options, RecordingStatus};
use cupper_jfr::{
    Accounting, CodeSample, Event, Kind, Label, Loss, Pause, Sample, Thread, ThreadTime,
};
use cupper_profile::Trust;
use rustc_hash::FxHashMap;

use crate::budget::{EventCosts, Intervals, Throttle};
use crate::code_census::{CodeCensus, body_of};
use crate::contain::say;
use crate::dispatch::NamedSample;
use crate::flight_recorder::FlightRecorder;
use crate::java::Java;
use crate::output::Output;
use crate::periods::{Periods, kind_of};
use crate::recorder::{Pin, Recorder};
use crate::retained::Retained;
use crate::triggers::{self, Triggers};
use crate::{Agent, labels};

const MOST_CREDITS: usize = 1 << 16;
/// With this many turns of files left in a spool folder, nobody collects them.
const MOST_UNCOLLECTED: usize = 60;

pub struct Recording {
    /// Unlike its name, this is never used again.
    pub id: u64,
    pub name: String,
    pub options: Options,
    pub is_paused: bool,
    /// Whether it ends with the command that started it.
    pub is_tied: bool,
    /// Those in force: none while it is paused.
    pub periods: Periods,
    pub triggers: Triggers,
    pub recorder: Recorder,
    /// Why it must end early.
    pub problem: Option<String>,
    start: u64,
    /// When its present files were due to begin.
    files_start: u64,
    /// Those of its files that were last spooled.
    spooled: VecDeque<PathBuf>,
    flight_recorder: Option<FlightRecorder>,
    /// What all its samples carry.
    labels: Vec<Label>,
    /// Those that no clock triggers, whether it is paused or not.
    kinds: Vec<Kind>,
    /// For each kind of sample that it takes, but for those that later events take back.
    trusts: Vec<Trust>,
    throttle: Throttle,
    census: CodeCensus,
    /// Each thread's CPU time towards its next sample, while the sampler runs faster than `period`.
    credits: FxHashMap<u32, u64>,
    /// Since the last flush.
    excluded_cpu: u64,
}

fn after(time: u64, span: Option<Duration>) -> u64 {
    time.saturating_add(span.and_then(|span| span.as_nanos().try_into().ok()).unwrap_or(u64::MAX))
}

impl Recording {
    pub fn start(
        agent: &Agent,
        id: u64,
        name: String,
        options: Options,
        output: Output,
        is_tied: bool,
        now: u64,
    ) -> Result<Self> {
        let mut recording = Self {
            id,
            name,
            labels: labels::expand(agent, &options.labels)?,
            kinds: triggers::kinds_of(&options).collect(),
            triggers: Triggers::default(),
            spooled: VecDeque::new(),
            flight_recorder: None,
            throttle: Throttle::new(options.budget),
            options,
            is_paused: false,
            is_tied,
            periods: Periods::default(),
            recorder: Recorder::start(output, now)?,
            problem: None,
            start: now,
            files_start: now,
            trusts: Vec::new(),
            census: CodeCensus::default(),
            credits: FxHashMap::default(),
            excluded_cpu: 0,
        };
        recording.start_flight_recorder(agent).map(|()| recording)
    }

    pub fn begin_at(&mut self, now: u64) {
        (self.start, self.files_start) = (now, now);
    }

    /// Starts the JDK's recorder, if that is wanted and the VM is ready for it.
    pub fn start_flight_recorder(&mut self, agent: &Agent) -> Result<()> {
        if let (Some(settings), None) = (&self.options.with_jfr, &self.flight_recorder)
            && let Some(java) = Java::enter(agent)
        {
            self.flight_recorder = FlightRecorder::start(&java, settings, &self.options)?;
        }
        Ok(())
    }

    /// Suits `periods` to the options and the budget.
    pub fn update_periods(&mut self) {
        let min_intervals = &self.throttle.min_intervals;
        let periods = if self.is_paused {
            Periods::default()
        } else {
            Periods::of(&self.options, min_intervals)
        };
        if periods.get(Purpose::Cpu) != self.periods.get(Purpose::Cpu) {
            // Each was drawn for the old period.
            self.credits.clear();
        }
        self.periods = periods;
        self.triggers =
            Triggers::of(&self.options, self.is_paused, min_intervals.get(Purpose::Alloc));
        for kind in self
            .sampled_kinds()
            .filter(|kind| !matches!(kind, Kind::Live | Kind::Leak))
            .collect::<Vec<_>>()
        {
            if self.trusts.iter().all(|trust| trust.kind != kind) {
                self.trusts.push(Trust::of(kind));
            }
        }
    }

    fn sampled_kinds(&self) -> impl Iterator<Item = Kind> {
        let triggered = self.kinds.iter().copied().filter(|_| !self.is_paused);
        self.periods.kinds().map(|(kind, ..)| kind).chain(triggered)
    }

    /// What the samples for `purpose` are here, if they are wanted.
    pub fn kind_for(&self, purpose: Purpose) -> Option<Kind> {
        self.periods
            .get(purpose)
            .and(kind_of(purpose))
            .or_else(|| self.wanted(triggers::kind_of(purpose)?))
    }

    /// `kind`, if no clock triggers it and it is wanted now.
    pub fn wanted(&self, kind: Kind) -> Option<Kind> {
        (self.kinds.contains(&kind) && !self.is_paused).then_some(kind)
    }

    pub fn add_sample(&mut self, named: &NamedSample, sampled_at: &Periods) {
        let tag = named.tag;
        let Some(kind) = self.kind_for(tag.purpose) else { return self.add_code_sample(named) };
        let thinned = (kind == Kind::Cpu).then(|| self.thin_cpu_sample(tag, sampled_at)).flatten();
        let tag = thinned.unwrap_or(tag);
        if tag.weight > 0 {
            self.write_sample(named, kind, tag, 0);
        }
    }

    /// Adds a sample of an object or block that lives under `id`.
    pub fn add_living(&mut self, named: &NamedSample, kind: Kind, id: u64) {
        if self.wanted(kind).is_some() {
            let weight = named.tag.weight << named.subject.tracking.weight_shift;
            self.write_sample(named, kind, Tag { weight, ..named.tag }, id);
        }
    }

    /// Adds what is learnt later about samples of `kind`, even during a pause.
    pub fn add_sequel(&mut self, kind: Kind, event: Event) {
        self.kinds.contains(&kind).then(|| self.add(event));
    }

    /// The JDK's recorder has pauses of its own.
    pub fn add_pause(&mut self, pause: Pause) {
        (self.options.with_jfr.is_none() && !self.is_paused).then(|| self.add(Event::Pause(pause)));
    }

    /// `tag` has the count and weight for this recording.
    fn write_sample(&mut self, named: &NamedSample, kind: Kind, tag: Tag, id: u64) {
        let weight = tag.weight;
        let &NamedSample { time, span, thread, sighting, methods, ref subject, .. } = named;
        if !self.options.thread_filter.admits(&thread.name) {
            self.excluded_cpu += if kind == Kind::Cpu { weight } else { 0 };
            return;
        }
        let is_overridden = |(key, _): &&Label| sighting.labels.iter().any(|(own, _)| own == key);
        let labels: Vec<_> = self
            .labels
            .iter()
            .filter(|label| !is_overridden(label))
            .chain(&sighting.labels)
            .cloned()
            .collect();
        let (frames, writer) = (&sighting.frames, &mut self.recorder.writer);
        let kept = if sighting.failure.is_some() {
            frames.len()
        } else {
            frames.len().min(self.options.depth)
        };
        // Only a wall sample can stand for several. Tools count the others.
        let (events, count) = if kind == Kind::Wall { (1, tag.count) } else { (tag.count, 1) };
        let sample = Sample {
            kind,
            time,
            span,
            count,
            weight: weight / u64::from(events),
            thread: writer.thread(thread),
            stack: writer.stack(
                &frames[..kept],
                sighting.truncated || kept < frames.len(),
                methods,
            ),
            state: sighting.state,
            imprecise: sighting.imprecise || tag.is_imprecise,
            failure: sighting.failure,
            class: subject.class.as_ref().map_or(0, |class| writer.class(class)),
            holder: subject.holder.as_ref().map_or(0, |holder| writer.thread(holder)),
            labels: writer.labels(&labels),
            size: subject.size,
            born: subject.born,
            id,
        };
        (0..events).for_each(|_| self.add(Event::Sample(sample)));
    }

    fn add_code_sample(&mut self, named: &NamedSample) {
        if named.tag.purpose == Purpose::Code
            && self.periods.get(Purpose::Code).is_some()
            && self.options.thread_filter.admits(&named.thread.name)
        {
            let stack = self.recorder.writer.stack(&named.sighting.frames, false, named.methods);
            let sample = CodeSample {
                time: named.time,
                stack,
                body: named.compilation.map(body_of).unwrap_or_default(),
            };
            (0..named.tag.count).for_each(|_| self.add(Event::CodeSample(sample)));
        }
    }

    /// Notes what the code cache holds, if this recording is about that.
    pub fn take_census(&mut self, agent: &Agent, time: u64, is_last: bool) {
        if self.periods.get(Purpose::Code).is_some() {
            self.census.take(agent, time, is_last, |event| self.recorder.writer.event(&event));
        }
    }

    /// If the sampler's period is shorter than this recording's, returns `tag` as one sample of whole
    /// periods. A weight of zero leaves it out.
    fn thin_cpu_sample(&mut self, tag: Tag, sampled_at: &Periods) -> Option<Tag> {
        let period = self
            .periods
            .get(Purpose::Cpu)
            .filter(|&period| Some(period) > sampled_at.get(Purpose::Cpu));
        let period = period?.as_nanos() as u64;
        // A random start makes this fair to threads that end before their first full period.
        let credit = self.credits.entry(tag.thread).or_insert_with(|| fastrand::u64(..period));
        let sum = *credit + tag.weight;
        *credit = sum % period;
        Some(Tag { count: 1, weight: sum - *credit, ..tag })
    }

    pub fn add_loss(
        &mut self,
        kind: Option<Kind>,
        time: u64,
        thread: &Thread,
        lost: Tag,
        cause: &str,
    ) {
        if let Some(kind) =
            kind.filter(|_| lost.thread == 0 || self.options.thread_filter.admits(&thread.name))
        {
            let thread = self.recorder.writer.thread(thread);
            self.add(Event::Loss(Loss {
                kind,
                time,
                thread,
                samples: lost.count,
                weight: lost.weight,
                cause,
            }));
        }
    }

    pub fn add_thread_time(
        &mut self,
        time: u64,
        thread: &Thread,
        parts: [u64; ThreadTime::PARTS.len()],
    ) {
        if self.periods.get(Purpose::Wall).is_some()
            && self.options.thread_filter.admits(&thread.name)
        {
            let thread = self.recorder.writer.thread(thread);
            self.add(Event::ThreadTime(ThreadTime { time, thread, parts }));
        }
    }

    fn add(&mut self, event: Event) {
        self.trusts.iter_mut().for_each(|trust| trust.add(&event));
        self.recorder.writer.event(&event);
    }

    /// Chooses the next intervals after a `span` in which the sampler has used `actual` ones.
    pub fn apply_budget(&mut self, span: &Accounting, costs: &EventCosts, actual: &Intervals) {
        if let Some(budget) = self.options.budget.filter(|_| !self.is_paused) {
            let periods = Periods::of(&self.options, &Intervals::default());
            let hook_gap = Triggers::of(&self.options, false, Duration::ZERO).gap();
            let requested = Intervals::new(|purpose| periods.get(purpose), hook_gap);
            self.throttle.update(budget, span, costs, &requested, actual);
        }
    }

    /// Closes `span`, and writes all that is new.
    pub fn flush(&mut self, span: Accounting, chunk_bytes: u64, retained: &Retained) {
        if self.periods.shortest().or(self.triggers.gap()).is_some() {
            let excluded_cpu = std::mem::take(&mut self.excluded_cpu);
            self.add(Event::Accounting(Accounting {
                kinds: self.sampled_kinds().collect(),
                periods: self.periods.nanos(),
                excluded_cpu,
                ..span
            }));
        }
        if self.problem.is_none() {
            let retained = self.followed(retained);
            let result = self.recorder.flush(
                span.time + span.duration,
                &self.options,
                chunk_bytes,
                retained,
            );
            self.problem = result.err().map(|error| format!("{error:#}"));
        }
        if self.credits.len() > MOST_CREDITS {
            self.credits.clear();
        }
    }

    fn followed<'a>(&self, retained: &'a Retained) -> Option<&'a Retained> {
        (self.triggers.tracks_objects || self.triggers.tracks_blocks).then_some(retained)
    }

    /// In nanoseconds, the shortest interval between flushes that its budget affords.
    pub fn get_min_flush_interval(&self) -> u64 {
        self.throttle.get_min_flush_interval().as_nanos() as u64
    }

    /// When it next ends or rotates.
    pub fn due(&self) -> u64 {
        after(self.start, self.options.timeout).min(after(self.files_start, self.options.every))
    }

    pub fn is_over(&self, now: u64) -> bool {
        now >= after(self.start, self.options.timeout)
            || self.problem.is_some()
            || self.recorder.output.is_abandoned()
    }

    /// Begins new files if that is due. Comes right after a flush, so no sample is lost or doubled.
    pub fn rotate_if_due(&mut self, agent: &Agent, now: u64, retained: &Retained) {
        if now >= after(self.files_start, self.options.every) {
            // After a stall, keep to the schedule without making a file for each turn that was missed.
            while now >= after(self.files_start, self.options.every) {
                self.files_start = after(self.files_start, self.options.every);
            }
            let result = self
                .check_spool()
                .and_then(|()| Output::create(&self.options, self.files_start))
                .and_then(|output| self.rotate(agent, output, now, retained));
            self.problem = result.err().map(|error| format!("{error:#}"));
        }
    }

    fn check_spool(&mut self) -> Result<()> {
        self.spooled.extend(self.recorder.output.spooled.clone());
        let is_left = self.spooled.len() > MOST_UNCOLLECTED
            && self.spooled.pop_front().is_some_and(|path| path.exists());
        ensure!(!is_left, "the cupper command that collects its files has gone");
        Ok(())
    }

    pub fn rotate(
        &mut self,
        agent: &Agent,
        output: Output,
        now: u64,
        retained: &Retained,
    ) -> Result<()> {
        let finished = std::mem::replace(&mut self.recorder, Recorder::start(output, now)?);
        self.followed(retained)
            .map_or(Ok(()), |retained| self.recorder.carry_over(finished.file(), now, retained))?;
        let last = self.flight_recorder.take();
        let started = self.start_flight_recorder(agent);
        last.map_or(Ok(()), |last| last.finish(agent, finished.file()))
            .and(finished.output.finish(&self.options))
            .and(started)
    }

    /// Its files, for someone else to read.
    pub fn lend(&self, agent: &Agent) -> Result<(Vec<File>, Pin)> {
        let (mut files, pin) = self.recorder.lend()?;
        files.extend(
            self.flight_recorder.as_ref().map(|recorder| recorder.dump(agent)).transpose()?,
        );
        Ok((files, pin))
    }

    pub fn status(&self, now: u64) -> RecordingStatus {
        RecordingStatus {
            name: self.name.clone(),
            age: Duration::from_nanos(now.saturating_sub(self.start)),
            periods: self.periods.kinds().map(|(_, name, period)| (name.into(), period)).collect(),
            triggers: (self.options.triggers().filter(|_| !self.is_paused))
                .map(|(event, amount)| format!("{event} every {}", event.format_amount(amount)))
                .collect(),
            is_slowed: !self.is_paused
                && self.periods != Periods::of(&self.options, &Intervals::default()),
            keep: self.options.keep.map(|keep| keep.to_string()),
            files: self.recorder.output.description.clone(),
            samples: self.trusts.iter().map(|trust| trust.samples).sum(),
            trust: self.trusts.iter().map(Trust::to_string).collect(),
            is_tied: self.is_tied,
            is_running: true,
            problem: self.problem.clone(),
        }
    }

    /// Writes the results, and says how it went.
    pub fn finish(mut self, agent: &Agent, now: u64) -> RecordingStatus {
        if let Some(Err(error)) =
            self.flight_recorder.take().map(|last| last.finish(agent, self.recorder.file()))
        {
            self.problem.get_or_insert(format!("{error:#}"));
        }
        let output = &self.recorder.output;
        let failure = output.finish(&self.options).err().map(|error| format!("{error:#}"));
        let kept = if failure.is_some() {
            output.description.place.clone()
        } else {
            output.description.names()
        };
        let problem = self
            .problem
            .as_ref()
            .map(|problem| {
                format!("recording has stopped: {problem}. What came before is in {kept:?}")
            })
            .or(failure);
        if let Some(problem) = &problem {
            say(format_args!("{problem}"));
        } else if !self.options.quiet {
            say(format_args!("wrote {}", output.description.names()));
            self.trusts.iter().for_each(|trust| say(format_args!("{trust}")));
        }
        RecordingStatus { is_running: false, problem, ..self.status(now) }
    }
}
