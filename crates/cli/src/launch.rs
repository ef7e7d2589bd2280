//! Profiles the JVMs that a command starts. Each records into a spool folder, which is then collected.

use std::ffi::{OsStr, OsString};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::time::SystemTime;
use std::{env, fs};

use anyhow::{Context, Result, anyhow, ensure};
use cupper_control::{Destination, Options, SPOOL_OUTPUT};
use tempfile::TempDir;

use crate::outputs::OutputArgs;
use crate::{agent, child, folders, say, store};

/// A command that has ended, and the recordings of its JVMs.
pub struct Finished {
    pub status: ExitStatus,
    /// The name of its program.
    pub name: String,
    spool: TempDir,
}

/// Runs `command`, writes `outputs`, and returns how the command ended.
pub fn record(command: &[OsString], options: Options, outputs: &OutputArgs) -> Result<ExitStatus> {
    let (destinations, outputs) =
        (outputs.destinations(), outputs.check(std::process::id() as i32, SystemTime::now())?);
    if options.every.is_some() {
        ensure!(
            destinations.len() == 1,
            "each JVM rotates its own files, so --every takes one -o with a command"
        );
        outputs.check_for_agent()?;
        return run(
            command,
            Options { destination: destinations[0].clone(), quiet: false, ..options },
        );
    }
    let finished = run_into_spool(command, options, outputs.recording())?;
    let title = finished.name.clone();
    finished.conclude(|recordings| outputs.write(recordings, &title))
}

/// The first JVM records through a link to `recording`, if that is given.
pub fn run_into_spool(
    command: &[OsString],
    options: Options,
    recording: Option<&Path>,
) -> Result<Finished> {
    let spool = folders::temporary()?;
    if let Some(path) = recording {
        symlink(std::path::absolute(path)?, spool.path().join(SPOOL_OUTPUT))?;
    }
    let folder = spool.path().to_str().context("the temporary folder's name is not UTF-8")?;
    let status =
        run(command, Options { destination: Destination::Spool(folder.into()), ..options })?;
    Ok(Finished { status, name: name_of(command), spool })
}

fn run(command: &[OsString], options: Options) -> Result<ExitStatus> {
    child::run(prepare(command, &options)?)
}

/// The name of the command's program.
pub fn name_of(command: &[OsString]) -> String {
    Path::new(&command[0]).file_name().unwrap_or(&command[0]).display().to_string()
}

/// Makes the JVMs of `command` record.
pub fn prepare(command: &[OsString], options: &Options) -> Result<Command> {
    let (program, arguments) = command.split_first().context("no command to run")?;
    let found = which::which(program)
        .ok()
        .with_context(|| format!("cannot run {program:?}: no such program"))?;
    let mut child = with_agent(
        program,
        &format!("-agentpath:{}={options}", agent::path(agent::library_for(&found)?)?),
    );
    child.args(arguments);
    Ok(child)
}

impl Finished {
    /// Makes the results.
    pub fn conclude(self, write: impl FnOnce(&[PathBuf]) -> Result<()>) -> Result<ExitStatus> {
        let recordings = recordings_in(self.spool.path())?;
        let result = match recordings.is_empty() {
            true => Err(no_jvm(&self.name)),
            false => write(&recordings)
                .with_context(|| format!("the recordings are kept in {:?}", self.spool.keep())),
        };
        outcome(self.status, result)
    }
}

pub fn no_jvm(program: &str) -> anyhow::Error {
    anyhow!("no profile: {program:?} started no JVM that could be profiled")
}

/// The command's own failure counts before that of its `results`.
pub fn outcome(status: ExitStatus, results: Result<()>) -> Result<ExitStatus> {
    match results {
        Err(error) if status.success() => return Err(error),
        Err(error) => say(format_args!("{error:#}")),
        Ok(()) => {}
    }
    Ok(status)
}

/// `java` takes the agent as an argument. Anything else passes it on in the environment, about which
/// each JVM prints a line.
fn with_agent(program: &OsStr, agent_option: &str) -> Command {
    let mut command = Command::new(program);
    if Path::new(program).file_name() == Some("java".as_ref()) {
        command.arg(agent_option);
        return command;
    }
    // A Gradle daemon that is already running would do the work unseen.
    for (variable, addition) in
        [("JAVA_TOOL_OPTIONS", agent_option), ("GRADLE_OPTS", "-Dorg.gradle.daemon=false")]
    {
        let words: Vec<OsString> =
            env::var_os(variable).into_iter().chain([addition.into()]).collect();
        command.env(variable, words.join(OsStr::new(" ")));
    }
    command
}

fn recordings_in(spool: &Path) -> Result<Vec<PathBuf>> {
    let mut recordings = Vec::new();
    for entry in fs::read_dir(spool)? {
        let path = entry?.path();
        if !path.ends_with(SPOOL_OUTPUT) {
            recordings.extend(store::parts(&path)?);
        }
    }
    Ok(recordings)
}
