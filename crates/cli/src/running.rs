//! Reaches a running JVM's agent, and the recording there that the user means.

use std::path::PathBuf;

use anyhow::{Result, anyhow, bail};
use cupper_attach::{Connection, Jvm};
use cupper_control::{RecordingStatus, parse_name};
use cupper_profile::format_nanos;

use crate::{agent, store};

#[derive(clap::Args)]
pub struct RecordingArgs {
    /// The JVM's process id, main class or jar
    #[arg(value_name = "PID|NAME")]
    jvm: String,
    /// Which of its recordings, if it has several
    #[arg(short, long, value_parser = parse_name)]
    name: Option<String>,
}

pub enum Found {
    Running(Box<Running>),
    /// The recording has ended, or its JVM has.
    Stored {
        pid: i32,
        path: PathBuf,
    },
}

pub struct Running {
    pub jvm: Jvm,
    pub connection: Connection,
    pub status: RecordingStatus,
}

/// Connects to the JVM's agent, which is loaded if need be.
pub fn attach(jvm: &Jvm) -> Result<Connection> {
    Connection::open(jvm, agent::library(jvm.uses_musl)?)
}

/// Connects to the JVM's agent, but loads none.
pub fn connect(jvm: &Jvm) -> Result<Option<Connection>> {
    match Connection::existing(jvm)? {
        None if jvm.agent.is_some() => attach(jvm).map(Some),
        connection => Ok(connection),
    }
}

impl RecordingArgs {
    /// One that is running, or else the newest that the process has left, or else a file or folder.
    pub fn find(&self) -> Result<Found> {
        let (pid, absence) = match Jvm::find(&self.jvm) {
            Ok(jvm) => {
                if let Some(connection) = connect(&jvm)?
                    && let Some(status) = self.pick(connection.status()?)?
                {
                    return Ok(Found::Running(Box::new(Running { jvm, connection, status })));
                }
                let named =
                    self.name.as_ref().map_or(String::new(), |name| format!(" named {name:?}"));
                (Some(jvm.pid), anyhow!("no recording{named} is running in JVM {}", jvm.pid))
            }
            Err(absence) => (self.jvm.trim().parse().ok(), absence),
        };
        let stored = pid.and_then(|pid| {
            let names = [self.name.as_deref().or(Some("default")), self.name.as_deref()];
            names.into_iter().flat_map(|name| store::find(pid, name)).next()
        });
        let given = || {
            let is_recording = pid.is_none() && !self.jvm.ends_with(".jar");
            Some(PathBuf::from(&self.jvm)).filter(|path| is_recording && path.exists())
        };
        match (stored.or_else(given), pid) {
            (Some(path), _) => Ok(Found::Stored { pid: pid.unwrap_or(0), path }),
            // A JVM that has died is no longer known by its name, and the user may not know its id.
            (None, None) => match store::newest_orphan() {
                Some(path) => {
                    bail!("{absence:#}; the newest recording of a JVM that has ended is {path:?}")
                }
                None => Err(absence),
            },
            (None, Some(_)) => Err(absence),
        }
    }

    /// The one that is named, the only one, or the one called `default`.
    fn pick(&self, mut all: Vec<RecordingStatus>) -> Result<Option<RecordingStatus>> {
        all.retain(|status| {
            status.is_running && self.name.as_ref().is_none_or(|name| status.name == *name)
        });
        let names: Vec<_> = all.iter().map(|status| status.name.clone()).collect();
        match names.iter().position(|name| name == "default") {
            Some(index) => Ok(Some(all.swap_remove(index))),
            None if all.len() > 1 => {
                bail!("the JVM has several recordings; pick one with --name: {}", names.join(", "))
            }
            None => Ok(all.pop()),
        }
    }
}

/// The recording of this name, running or ended.
pub fn status_of(connection: &Connection, name: &str) -> Result<Option<RecordingStatus>> {
    Ok(connection.status()?.into_iter().find(|status| status.name == name))
}

/// For a recording that ends with this process, unless the user names it.
pub fn own_name() -> String {
    format!("record-{}", std::process::id())
}

pub fn title(jvm: &Jvm) -> String {
    format!("{} ({})", jvm.name, jvm.pid)
}

/// Such as `cpu every 10.0 ms, keeping the last 10m`.
pub fn pace(status: &RecordingStatus) -> String {
    let each = |(what, period): &(String, std::time::Duration)| {
        format!("{what} every {}", format_nanos(period.as_nanos() as u64))
    };
    let paces: Vec<_> = status.periods.iter().map(each).chain(status.triggers.clone()).collect();
    let period = if is_paused(status) { "paused".into() } else { paces.join(", ") };
    let period = if status.is_slowed { period + " (slowed by its budget)" } else { period };
    status.keep.as_ref().map_or(period.clone(), |keep| format!("{period}, keeping the last {keep}"))
}

pub fn is_paused(status: &RecordingStatus) -> bool {
    status.periods.is_empty() && status.triggers.is_empty()
}
