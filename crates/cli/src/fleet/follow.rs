//! Records running JVMs, each on a thread of its own, so that one which hangs holds up no other.

use std::io::{self, PipeReader, PipeWriter};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use cupper_attach::{Arrivals, Jvm};

use super::follower::Follower;
use super::{Ending, Fleet, TICK};
use crate::{running, say, watch};

/// How soon Ctrl-C is noticed.
const POLL: Duration = Duration::from_millis(200);
/// How long JVMs get to end their recordings. Of one that takes longer, the last second is lost.
const STOP_PATIENCE: Duration = Duration::from_secs(2);
/// After a failure. It doubles each time.
const RETRY_PAUSE: Duration = Duration::from_secs(30);

struct Crew {
    fleet: Arc<Fleet>,
    threads: Vec<JoinHandle<Result<()>>>,
    /// Closing one end tells all threads to stop.
    stop: (Arc<PipeReader>, PipeWriter),
    interrupted: Arc<AtomicBool>,
}

impl Fleet {
    /// Until the duration is over, the user interrupts, or the JVM exits.
    pub fn follow_one(self, jvm: Jvm) -> Result<()> {
        let mut crew = Crew::new(self)?;
        let follower = Follower::start(&crew.fleet, &jvm)?;
        crew.spawn(move |_, stop| follower.run(stop))?;
        let Ending { files, push, .. } = crew.run(|crew| Ok(!crew.is_idle()))?;
        files.and(push)
    }

    /// Until the duration is over, or the user interrupts.
    pub fn follow_all(self, pattern: &str) -> Result<()> {
        let (crew, mut arrivals) = (Crew::new(self)?, Arrivals::default());
        let Ending { has_recordings, files, push } = crew.run(|crew| {
            crew.threads.retain(|thread| !thread.is_finished());
            for jvm in arrivals.scan().into_iter().filter(|jvm| jvm.matches(pattern)) {
                crew.spawn(move |fleet, stop| fleet.persevere(&jvm, stop))?;
            }
            Ok(true)
        })?;
        files.and(push)?;
        ensure!(
            has_recordings,
            "no JVM that matches {pattern:?} was recorded; `cupper ps` lists them"
        );
        Ok(())
    }

    fn persevere(&self, jvm: &Jvm, stop: &PipeReader) -> Result<()> {
        let mut pause = RETRY_PAUSE;
        while let Err(error) = Follower::start(self, jvm).and_then(|follower| follower.run(stop))
            && jvm.is_alive()
        {
            self.metrics.count_attach_failure();
            say(format_args!("cannot record {}: {error:#}", running::title(jvm)));
            let end = Instant::now() + pause;
            while Instant::now() < end {
                if watch::wait([stop], RETRY_PAUSE)? == [true] || !jvm.is_alive() {
                    return Ok(());
                }
            }
            pause *= 2;
        }
        Ok(())
    }
}

impl Crew {
    fn new(fleet: Fleet) -> Result<Self> {
        let ((reader, writer), interrupted) = (io::pipe()?, watch::interruption()?);
        Ok(Self {
            fleet: fleet.into(),
            threads: Vec::new(),
            stop: (reader.into(), writer),
            interrupted,
        })
    }

    fn spawn(
        &mut self,
        work: impl FnOnce(&Fleet, &PipeReader) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let (fleet, stop) = (self.fleet.clone(), self.stop.0.clone());
        self.threads.push(thread::Builder::new().spawn(move || work(&fleet, &stop))?);
        Ok(())
    }

    fn is_idle(&self) -> bool {
        self.threads.iter().all(JoinHandle::is_finished)
    }

    /// Calls `goes_on` each tick. A failure of that or of a thread comes after the results.
    fn run(mut self, mut goes_on: impl FnMut(&mut Self) -> Result<bool>) -> Result<Ending> {
        let (start, duration) =
            (Instant::now(), self.fleet.options.timeout.unwrap_or(Duration::MAX));
        let (mut next_tick, mut progress) = (start, Ok(true));
        while matches!(progress, Ok(true))
            && start.elapsed() < duration
            && !self.interrupted.load(Ordering::Relaxed)
        {
            if Instant::now() >= next_tick {
                next_tick = Instant::now() + TICK;
                progress = goes_on(&mut self);
                self.fleet.collect(false);
            }
            thread::sleep(POLL.min(duration.saturating_sub(start.elapsed())));
        }
        // The recordings go on while a backlog is tried, so that a restart in an outage leaves no gap.
        let backlog =
            self.fleet.pusher.as_ref().filter(|_| self.interrupted.load(Ordering::Relaxed));
        let is_stuck = backlog.is_some_and(|pusher| pusher.courier.flush(self.fleet.patience) > 0);
        let (Self { fleet, threads, stop, .. }, deadline) = (self, Instant::now() + STOP_PATIENCE);
        drop(stop);
        while !threads.iter().all(JoinHandle::is_finished) && Instant::now() < deadline {
            thread::sleep(Duration::from_millis(2));
        }
        let ending = fleet.finish(if is_stuck { Duration::ZERO } else { fleet.patience });
        let finished = threads.into_iter().filter(JoinHandle::is_finished);
        finished.flat_map(JoinHandle::join).collect::<Result<()>>().and(progress).map(|_| ending)
    }
}
