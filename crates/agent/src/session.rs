//! The recordings that are running, and all that can be done to them.

use std::collections::VecDeque;
use std::fs::File;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use cupper_control::{Options, RecordingStatus};

use crate::contain::say;
use crate::hprof::Hprof;
use crate::output::Output;
use crate::patrol::Closing;
use crate::recorder::Pin;
use crate::recording::Recording;
use crate::sampler::Sampler;
use crate::threads::Threads;
use crate::triggers::Triggers;
use crate::{Agent, retrying_libraries};

const FLUSH_PERIOD: u64 = 1_000_000_000;
/// After this many flushes, runs of wall samples are written though they go on, and threads are
/// scanned even if their number is unchanged.
const FLUSHES_PER_SCAN: u64 = 10;
const MOST_RECORDINGS: usize = 16;
const MOST_ENDED_REMEMBERED: usize = 8;

#[derive(Default)]
pub struct Session {
    recordings: Vec<Recording>,
    sampler: Sampler,
    /// Newest first.
    ended: VecDeque<RecordingStatus>,
    last_id: u64,
    /// Requests flush too, but must not put off the checks that come with this one.
    last_regular_flush: u64,
    flushes: u64,
    is_closed: bool,
}

impl Session {
    /// Starts a recording into `output`, or else into the files that `options` name. Returns its id.
    pub fn start(
        &mut self,
        agent: &'static Agent,
        options: Options,
        output: Option<Output>,
        is_tied: bool,
    ) -> Result<(u64, RecordingStatus)> {
        ensure!(!self.is_closed, "the JVM is exiting");
        ensure!(
            self.recordings.len() < MOST_RECORDINGS,
            "{MOST_RECORDINGS} recordings are running already"
        );
        let defaults = || {
            ["default".to_owned()]
                .into_iter()
                .chain((2..).map(|number| format!("default-{number}")))
        };
        let name = options
            .name
            .clone()
            .or_else(|| defaults().find(|name| self.place_of(name).is_none()))
            .unwrap_or_default();
        ensure!(
            self.place_of(&name).is_none(),
            "a recording named {name:?} is running already; stop it, or give this one another --name"
        );
        let now = self.flush(agent);
        let prepared =
            Triggers::of(&options, false, Duration::ZERO).prepare(agent, &self.sampler.triggers);
        let recording = prepared.and_then(|()| {
            let output = output.map_or_else(|| Output::create(&options, now), Ok)?;
            Recording::start(agent, self.last_id + 1, name.clone(), options, output, is_tied, now)
        });
        let mut recording =
            recording.inspect_err(|_| self.sampler.serve(agent, &mut self.recordings))?;
        // The JDK's recorder takes up to seconds to start, which are not part of the recording.
        let now = if recording.options.with_jfr.is_some() { self.flush(agent) } else { now };
        recording.begin_at(now);
        self.last_id += 1;
        if self.recordings.is_empty() {
            self.last_regular_flush = now;
        }
        self.ended.retain(|ended| ended.name != name);
        self.recordings.push(recording);
        self.sampler.serve(agent, &mut self.recordings);
        self.recordings.iter_mut().for_each(|recording| recording.take_census(agent, now, false));
        cupper_capture::BACKLOG.ring();
        Ok((self.last_id, self.recordings[self.recordings.len() - 1].status(now)))
    }

    /// Does what had to wait for the VM's start.
    pub fn go_live(&mut self, agent: &'static Agent) {
        self.sampler.serve(agent, &mut self.recordings);
        for recording in &mut self.recordings {
            if let Err(error) = recording.start_flight_recorder(agent) {
                say(format_args!("{error:#}. The recording goes on without it."));
                recording.options.with_jfr = None;
            }
        }
    }

    /// The name and options of the recording with this name, or else of the first.
    pub fn named_or_first(&self, name: &str) -> Option<(String, Options)> {
        let recording = self.recordings.get(self.place_of(name).unwrap_or(0))?;
        Some((recording.name.clone(), recording.options.clone()))
    }

    pub fn start_hprof(&mut self, agent: &'static Agent, hprof: Hprof) -> Result<()> {
        ensure!(self.sampler.hprof.is_none(), "HPROF's options were given twice");
        self.last_regular_flush = self.flush(agent);
        self.sampler.hprof = Some(hprof);
        self.sampler.serve(agent, &mut self.recordings);
        cupper_capture::BACKLOG.ring();
        Ok(())
    }

    /// Runs `work` with all samples so far counted.
    pub fn with_hprof(&mut self, agent: &'static Agent, work: impl FnOnce(&mut Hprof)) {
        self.flush(agent);
        if let Some(hprof) = &mut self.sampler.hprof {
            work(hprof);
        }
        self.sampler.serve(agent, &mut self.recordings);
    }

    pub fn status(&self) -> Vec<RecordingStatus> {
        let now = self.sampler.clock.now();
        self.recordings
            .iter()
            .map(|recording| recording.status(now))
            .chain(self.ended.iter().cloned())
            .collect()
    }

    /// Changes a recording by some `words` of an agent string, and pauses it or lets it go on.
    pub fn set(
        &mut self,
        agent: &'static Agent,
        name: &str,
        words: &str,
        is_paused: bool,
    ) -> Result<RecordingStatus> {
        let (index, now) = (self.find(name)?, self.flush(agent));
        let recording = &mut self.recordings[index];
        let options = recording.options.with_changes(words)?;
        (recording.options, recording.is_paused) = (options, is_paused);
        self.sampler.serve(agent, &mut self.recordings);
        Ok(self.recordings[index].status(now))
    }

    pub fn rotate(
        &mut self,
        agent: &'static Agent,
        name: &str,
        output: Output,
    ) -> Result<RecordingStatus> {
        let (index, now) = (self.find(name)?, self.flush(agent));
        self.recordings[index].rotate(agent, output, now, &self.sampler.retained)?;
        Ok(self.recordings[index].status(now))
    }

    pub fn dump(
        &mut self,
        agent: &'static Agent,
        name: &str,
    ) -> Result<(RecordingStatus, (Vec<File>, Pin))> {
        let (index, now) = (self.find(name)?, self.flush(agent));
        Ok((self.recordings[index].status(now), self.recordings[index].lend(agent)?))
    }

    pub fn stop(
        &mut self,
        agent: &'static Agent,
        name: &str,
    ) -> Result<(RecordingStatus, (Vec<File>, Pin))> {
        let recording = &self.recordings[self.find(name)?];
        let (id, files) = (recording.id, recording.recorder.lend()?);
        self.end(agent, |recording| recording.id == id);
        Ok((self.ended[0].clone(), files))
    }

    /// Ends the recording with this id, if it still runs, for the reason given.
    pub fn abort(&mut self, agent: &'static Agent, id: u64, problem: &str) {
        if let Some(index) = self.recordings.iter().position(|recording| recording.id == id) {
            self.flush(agent);
            self.recordings[index].problem.get_or_insert(problem.into());
            self.end(agent, |recording| recording.id == id);
        }
    }

    /// Ends all recordings, and takes no more.
    pub fn close(&mut self, agent: &'static Agent) {
        self.is_closed = true;
        self.flush(agent);
        if let Some(hprof) = self.sampler.hprof.take() {
            hprof.close();
        }
        self.end(agent, |_| true);
    }

    /// Ends all recordings, and writes no more of them.
    pub fn abandon(&mut self, agent: &'static Agent) {
        (self.is_closed, self.sampler.hprof) = (true, None);
        self.recordings.clear();
        self.sampler.serve(agent, &mut self.recordings);
    }

    /// Does what is due, and returns how long until more is. Nothing is due while nothing records.
    pub fn run_due(&mut self, agent: &'static Agent) -> Option<Duration> {
        if self.due()? <= self.sampler.clock.now() {
            let is_thorough = self.flushes.is_multiple_of(FLUSHES_PER_SCAN);
            let is_turning = self
                .recordings
                .iter()
                .any(|recording| recording.due() <= self.sampler.clock.now() + FLUSH_PERIOD);
            let now = self.flush_closing(
                agent,
                if is_thorough || is_turning { Closing::Runs } else { Closing::Nothing },
            );
            self.last_regular_flush = now;
            if !cupper_capture::still_installed() {
                let problem = "something has removed the handler of the sampling signal";
                self.recordings
                    .iter_mut()
                    .for_each(|recording| recording.problem = Some(problem.into()));
            }
            self.recordings
                .iter_mut()
                .filter(|recording| !recording.is_over(now))
                .for_each(|recording| recording.rotate_if_due(agent, now, &self.sampler.retained));
            self.end(agent, |recording| recording.is_over(now));
            self.flushes += 1;
            self.sampler.triggers.keep_up();
            if is_thorough || Threads::count_differs(&agent.threads) {
                Threads::scan(&agent.threads);
            }
            retrying_libraries::update();
            Threads::update_cpu_events(&agent.threads);
            agent.patrol.resume_cpu_rounds();
        } else if agent.resolver.needs_flush() {
            self.flush_closing(agent, Closing::Nothing);
        }
        Some(Duration::from_nanos(self.due()?.saturating_sub(self.sampler.clock.now())))
    }

    fn due(&self) -> Option<u64> {
        let get_next_flush =
            |min_interval: u64| self.last_regular_flush + FLUSH_PERIOD.max(min_interval);
        let for_hprof = self.sampler.hprof.as_ref().map(|_| get_next_flush(0));
        self.recordings
            .iter()
            .map(|recording| {
                recording.due().min(get_next_flush(recording.get_min_flush_interval()))
            })
            .chain(for_hprof)
            .min()
    }

    fn place_of(&self, name: &str) -> Option<usize> {
        self.recordings.iter().position(|recording| recording.name == name)
    }

    fn find(&self, name: &str) -> Result<usize> {
        self.place_of(name).with_context(|| format!("no recording named {name:?} is running"))
    }

    /// Returns the time of the flush.
    fn flush(&mut self, agent: &'static Agent) -> u64 {
        self.flush_closing(agent, Closing::Runs)
    }

    fn flush_closing(&mut self, agent: &'static Agent, closing: Closing) -> u64 {
        self.sampler.flush(agent, &mut self.recordings, closing);
        self.sampler.last_flush
    }

    /// Also suits the sampler to those that go on, so unless one is over it must come right after a flush.
    fn end(&mut self, agent: &'static Agent, is_over: impl Fn(&Recording) -> bool) {
        if self.recordings.iter().any(&is_over) {
            self.flush_closing(agent, Closing::Everything);
        }
        let over: Vec<_> = self.recordings.extract_if(.., |recording| is_over(recording)).collect();
        self.sampler.serve(agent, &mut self.recordings);
        over.into_iter().for_each(|recording| {
            self.ended.push_front(recording.finish(agent, self.sampler.last_flush))
        });
        self.ended.truncate(MOST_ENDED_REMEMBERED);
    }
}
