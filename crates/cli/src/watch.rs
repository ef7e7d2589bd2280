//! Records a running JVM for as long as this process watches it.

use std::fs::File;
use std::io::{IsTerminal, Write, stderr};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, bail};
use cupper_attach::{Connection, Jvm};
use cupper_control::{Files, Options, Request};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use crate::outputs::{OutputArgs, Outputs};
use crate::running::{self, title};
use crate::say;
use crate::store::{self, Place};

/// How soon Ctrl-C is noticed at the latest.
const POLL: Duration = Duration::from_millis(100);
/// Between requests for the status. Each costs the agent a flush.
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
const SHORTEST_PAUSE: Duration = Duration::from_millis(5);

/// Is set by Ctrl-C and the like. A second one ends the process.
pub fn interruption() -> Result<Arc<AtomicBool>> {
    let interrupted = Arc::<AtomicBool>::default();
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        signal_hook::flag::register_conditional_default(signal, interrupted.clone())?;
        signal_hook::flag::register(signal, interrupted.clone())?;
    }
    Ok(interrupted)
}

/// Waits until one of `ends` is closed or `pause` is over, and returns which are closed.
pub fn wait<const N: usize>(ends: [&dyn AsFd; N], pause: Duration) -> Result<[bool; N]> {
    let mut ends = ends.map(|end| PollFd::from_borrowed_fd(end.as_fd(), PollFlags::IN));
    match poll(&mut ends, Some(&pause.try_into()?)) {
        Ok(_) | Err(Errno::INTR) => Ok(ends.map(|end| !end.revents().is_empty())),
        Err(error) => Err(error.into()),
    }
}

/// Records until the duration is over, the user interrupts, or the JVM exits.
pub fn record(jvm: &Jvm, options: Options, patterns: &OutputArgs) -> Result<()> {
    let name = options.name.clone().unwrap_or_else(running::own_name);
    let started = (Instant::now(), SystemTime::now());
    let outputs = patterns.check(jvm.pid, started.1)?;
    let connection = running::attach(jvm)?;
    let interrupted = interruption()?;
    let watch = Watch { jvm, connection, name, options, patterns, started };
    let mut take = watch.start(outputs)?;

    let mut turn = 0;
    let ending =
        follow(&watch.connection, &watch.name, watch.options.timeout, &interrupted, || {
            let Some(every) = watch.options.every else { return Ok(Duration::MAX) };
            turn = watch.rotate_if_due(&mut take, every, turn)?;
            Ok(every.saturating_mul(turn + 1).saturating_sub(started.0.elapsed()))
        });
    let problem = match ending {
        Ok(problem) => problem,
        Err(error) if Connection::is_lost(&error) => {
            say(format_args!("the JVM has exited"));
            None
        }
        Err(error) => stop(&watch.connection, &watch.name).or(Some(format!("{error:#}"))),
    };
    let written = take.write(jvm);
    problem.map_or(written, |problem| bail!("{problem}"))
}

/// Likewise, into a file that has no name. It says nothing.
pub fn record_unnamed(jvm: &Jvm, options: &Options, interrupted: &AtomicBool) -> Result<File> {
    let (connection, name) = (running::attach(jvm)?, running::own_name());
    let file = tempfile::tempfile().context("cannot make a temporary file")?;
    let options = Options { name: Some(name.clone()), ..options.clone() };
    start_unnamed(&connection, &options, "a temporary file", &[file.try_clone()?])?;
    match follow(&connection, &name, options.timeout, interrupted, || Ok(Duration::MAX)) {
        Ok(Some(problem)) => bail!("{problem}"),
        Err(error) if !Connection::is_lost(&error) => Err(error),
        _ => Ok(file),
    }
}

/// Starts a recording that ends with `connection`, into files that `cupper status` shows as `place`.
pub fn start_unnamed(
    connection: &Connection,
    options: &Options,
    place: &str,
    storage: &[File],
) -> Result<()> {
    let files = Some(Files { place: place.into(), results: Vec::new(), is_users: false });
    connection
        .ask(&Request::Start { options: options.to_string(), files, tied: true }, storage)
        .map(drop)
}

/// Returns when the recording has ended, with its problem if it had one. `meanwhile` says how soon it
/// must be called again.
fn follow(
    connection: &Connection,
    name: &str,
    timeout: Option<Duration>,
    interrupted: &AtomicBool,
    mut meanwhile: impl FnMut() -> Result<Duration>,
) -> Result<Option<String>> {
    let mut until_ended = || {
        while !interrupted.load(Ordering::Relaxed) {
            let status = match running::status_of(connection, name)? {
                Some(status) if status.is_running => status,
                ended => return Ok(ended.and_then(|status| status.problem)),
            };
            let samples = if status.samples > 0 {
                format!(", {} samples", status.samples)
            } else {
                String::new()
            };
            show_progress(&format!("{} s{samples}", status.age.as_secs()));
            let rest = timeout.map_or(Duration::MAX, |timeout| timeout.saturating_sub(status.age));
            let (asked, needed_in) = (Instant::now(), meanwhile()?);
            let due = (asked + rest.clamp(SHORTEST_PAUSE, LONGEST_PAUSE))
                .min(Instant::now() + needed_in.min(LONGEST_PAUSE));
            while let Some(pause) = due.checked_duration_since(Instant::now())
                && !interrupted.load(Ordering::Relaxed)
                && wait([connection], pause.min(POLL))? == [false]
            {}
        }
        Ok(stop(connection, name))
    };
    let ending = until_ended();
    show_progress("");
    ending
}

/// Returns its problem, if it had one. It may have ended by itself a moment before.
fn stop(connection: &Connection, name: &str) -> Option<String> {
    connection
        .ask(&Request::Stop { name: name.into() }, &[])
        .ok()
        .and_then(|(status, _)| status.problem)
}

struct Watch<'a> {
    jvm: &'a Jvm,
    connection: Connection,
    name: String,
    options: Options,
    patterns: &'a OutputArgs,
    started: (Instant, SystemTime),
}

/// One set of outputs, and where the agent records for them.
struct Take {
    outputs: Outputs,
    place: Place,
}

impl Watch<'_> {
    fn start(&self, outputs: Outputs) -> Result<Take> {
        // This process makes the files that rotate, since the JVM may be unable to.
        let options =
            Options { name: Some(self.name.clone()), every: None, ..self.options.clone() }
                .to_string();
        let take = self.new_take(outputs, |files| Request::Start {
            options,
            files: Some(files),
            tied: true,
        })?;
        let until = self.options.timeout.map_or("until Ctrl-C".into(), |timeout| {
            format!("for {}", humantime::format_duration(timeout))
        });
        say(format_args!("recording {} {until}", title(self.jvm)));
        Ok(take)
    }

    fn new_take(&self, outputs: Outputs, request: impl FnOnce(Files) -> Request) -> Result<Take> {
        let (place, storage) =
            Place::open(self.jvm.pid, &self.name, self.options.keep, Some(&outputs))?;
        let files =
            Files { place: place.path.display().to_string(), results: Vec::new(), is_users: true };
        self.connection.ask(&request(files), &storage).inspect_err(|_| place.discard())?;
        Ok(Take { outputs, place })
    }

    /// Returns the number of the turn that is now being recorded.
    fn rotate_if_due(&self, take: &mut Take, every: Duration, last_turn: u32) -> Result<u32> {
        let turn = (self.started.0.elapsed().as_nanos() / every.as_nanos()) as u32;
        if turn > last_turn && self.options.timeout.is_none_or(|timeout| every * turn < timeout) {
            let outputs = self.patterns.check(self.jvm.pid, self.started.1 + every * turn)?;
            let next =
                self.new_take(outputs, |files| Request::Rotate { name: self.name.clone(), files })?;
            show_progress("");
            std::mem::replace(take, next).write(self.jvm)?;
        }
        Ok(turn)
    }
}

impl Take {
    fn write(&self, jvm: &Jvm) -> Result<()> {
        let written = self.outputs.write(&store::parts(&self.place.path)?, &title(jvm));
        written
            .with_context(|| format!("the recording is kept in {:?}", self.place.path))
            .map(|()| self.place.discard())
    }
}

fn show_progress(line: &str) {
    if stderr().is_terminal() {
        let _ = write!(stderr(), "\r{line}\x1b[K");
    }
}
