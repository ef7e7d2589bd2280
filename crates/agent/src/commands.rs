//! Carries out agent strings in a running JVM, as async-profiler does: for the Java API, JMH and `jcmd`.

use std::fs::File;
use std::io::{Read, Seek};
use std::sync::Mutex;
use std::time::SystemTime;

use anyhow::{Context, Result, bail, ensure};
use cupper_control::{Action, Command, Destination, Event, Options, expand_file_name};
use cupper_export::{Format, open_private};

use crate::Agent;
use crate::contain::{lock, say};
use crate::output::Output;
use crate::results::{derive, format_of};

/// Of the recording, unless the string names one.
const NAME: &str = "api";

/// The files and options of the last that was stopped here, which can be dumped until the next starts.
static LAST: Mutex<Option<(Vec<File>, Options)>> = Mutex::new(None);

/// Reads an agent string, and names the words that have no effect.
pub fn parse(text: &str) -> Result<(Action, Options)> {
    let mut options = Options::default();
    let Command { action, passed_over } = options.apply(text)?;
    let action = action.context("the options need the word start, as in start,file=out.html")?;
    if action == Action::Start {
        options.check()?;
        if !passed_over.is_empty() && !options.quiet {
            say(format_args!(
                "these words of async-profiler's have no effect: {}",
                passed_over.join(", ")
            ));
        }
    }
    Ok((action, options))
}

/// Returns the reply. `agent` is called only if it is needed.
pub fn execute(text: &str, agent: impl FnOnce() -> Result<&'static Agent>) -> Result<String> {
    let (action, options) = parse(text)?;
    let agent = match action {
        // JMH takes a version that starts with "1." for an old async-profiler's.
        Action::Version => return Ok(format!("cupper {}", env!("CARGO_PKG_VERSION"))),
        Action::List => return Ok(Event::named().map(|(_, name)| format!("{name}\n")).collect()),
        _ => agent()?,
    };
    let (last, session) = (&mut *lock(&LAST), &mut lock(&agent.session));
    let name = options.name.clone().unwrap_or(NAME.into());
    let running =
        session.named_or_first(&name).filter(|(found, _)| options.name.is_none() || *found == name);
    match (action, running) {
        (Action::Start, _) => {
            let is_anonymous = options.destination == Destination::NewFile;
            let output = is_anonymous.then(|| Output::anonymous(&options)).transpose()?;
            let quiet = options.quiet || is_anonymous;
            session.start(agent, Options { name: Some(name), quiet, ..options }, output, false)?;
            *last = None;
            Ok("Profiling started\n".into())
        }
        (Action::Status, Some((name, _))) => {
            let age = session
                .status()
                .iter()
                .find(|status| status.name == name)
                .map_or(0, |status| status.age.as_secs());
            Ok(format!("Profiling is running for {age} seconds\n"))
        }
        (Action::Status, None) => Ok("Profiler is not active\n".into()),
        (Action::Stop, Some((name, started))) => {
            let (status, (parts, _)) = session.stop(agent, &name)?;
            let is_written = options.destination == started.destination
                && options.destination != Destination::NewFile;
            let is_asked =
                options.destination != Destination::NewFile || options.look.ending.is_some();
            let (parts, started) = last.insert((parts, started));
            status.problem.map_or(Ok(()), |problem| bail!(problem))?;
            if is_asked && !is_written {
                return dump(parts, started, options);
            }
            Ok(format!("Profiling stopped after {} seconds\n", status.age.as_secs()))
        }
        (Action::Dump, Some((name, started)))
            if last.is_none() || name == NAME || options.name.is_some() =>
        {
            let (_, (parts, _pin)) = session.dump(agent, &name)?;
            dump(&parts, &started, options)
        }
        _ => {
            let (parts, started) = last
                .as_ref()
                .filter(|_| action == Action::Dump)
                .context("Profiler is not active")?;
            dump(parts, started, options)
        }
    }
}

/// With no file, a result that is text is the reply.
fn dump(parts: &[File], started: &Options, mut options: Options) -> Result<String> {
    options.threads |= started.threads;
    if options.events.is_empty() {
        options.events.clone_from(&started.events);
    }
    if let Destination::File(pattern) = &options.destination {
        let path = expand_file_name(pattern, std::process::id(), SystemTime::now());
        // That file is the recording itself, or is written when it ends.
        if options.destination != started.destination {
            let format = format_of(&path, &options)?;
            let written = open_private(&path)
                .map_err(Into::into)
                .and_then(|file| derive(parts, format, &file, &options));
            written.with_context(|| format!("cannot write {path:?}"))?;
        }
        return Ok("OK\n".into());
    }
    let (format, mut file) = (format_of("reply.txt".as_ref(), &options)?, tempfile::tempfile()?);
    ensure!(format != Format::Recording, "a recording needs file=");
    derive(parts, format, &file, &options)?;
    let mut text = String::new();
    file.rewind().and_then(|()| file.read_to_string(&mut text))?;
    Ok(text)
}
