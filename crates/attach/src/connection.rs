//! A connection to the agent in a JVM.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use cupper_control::{
    Channel, Greeting, PROTOCOL, RecordingStatus, Reply, Request, get_pid_namespace, socket_name,
};

use crate::hotspot::{self, check_attachable};
use crate::{Jvm, Library, Territory};

const GREETING_PATIENCE: Duration = Duration::from_secs(10);
/// A recording that ends may first be converted.
const REPLY_PATIENCE: Duration = Duration::from_secs(600);

/// Everything that comes from it is the text or data of the JVM's user.
pub struct Connection {
    channel: Channel,
    pid: i32,
}

impl Connection {
    /// Connects to the agent in `jvm`, if one listens there. This leaves the JVM as it is.
    pub fn existing(jvm: &Jvm) -> Result<Option<Self>> {
        Self::connect(&Territory::of(jvm)?)
    }

    /// Connects to the agent in `jvm`, first loading `library` if need be.
    pub fn open(jvm: &Jvm, library: &Library) -> Result<Self> {
        let territory = Territory::of(jvm)?;
        if let Some(connection) = Self::connect(&territory)? {
            return Ok(connection);
        }
        library.check_is_the_only_agent(jvm)?;
        check_attachable(&territory)?;
        match &jvm.agent {
            // Its socket has been removed. The loader knows it by name, and runs it again.
            Some(loaded) => hotspot::load(&territory, &loaded.path),
            None => hotspot::load(&territory, &library.stage(&territory)?.path),
        }?;
        Self::connect(&territory)?
            .with_context(|| format!("the agent in JVM {} does not listen", jvm.pid))
    }

    fn connect(territory: &Territory) -> Result<Option<Self>> {
        let (jvm, pid) = (territory.jvm, territory.jvm.pid);
        let name = socket_name(jvm.own_pid, get_pid_namespace(pid));
        let Some(channel) =
            territory.connect(&name, |path| Channel::connect(path, GREETING_PATIENCE))?
        else {
            return Ok(None);
        };
        let (Greeting { protocol, version }, _) =
            channel.receive().with_context(|| format!("the agent in JVM {pid} does not answer"))?;
        ensure!(protocol == PROTOCOL, another_agent(pid, &version));
        channel.set_patience(REPLY_PATIENCE)?;
        Ok(Some(Self { channel, pid }))
    }

    /// The recordings that are running, and the last few that have ended.
    pub fn status(&self) -> Result<Vec<RecordingStatus>> {
        match self.exchange(&Request::Status, &[])? {
            (Reply::Status(recordings), _) => Ok(recordings),
            _ => bail!("the agent in JVM {} gives no status", self.pid),
        }
    }

    /// The recording of this name, if it is running.
    pub fn running(&self, name: &str) -> Result<Option<RecordingStatus>> {
        Ok(self.status()?.into_iter().find(|status| status.is_running && status.name == name))
    }

    /// Makes a request about one recording, and returns its status and any files that come back.
    pub fn ask(&self, request: &Request, files: &[File]) -> Result<(RecordingStatus, Vec<File>)> {
        match self.exchange(request, files)? {
            (Reply::Done(status), files) => Ok((status, files)),
            (Reply::Refused(cause), _) => bail!("JVM {}: {cause}", self.pid),
            (Reply::Status(_), _) => {
                bail!("the agent in JVM {} answers another question", self.pid)
            }
        }
    }

    /// Whether `error` says that the JVM has exited.
    pub fn is_lost(error: &anyhow::Error) -> bool {
        use io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
        error.downcast_ref::<io::Error>().is_some_and(|error| {
            matches!(error.kind(), UnexpectedEof | BrokenPipe | ConnectionReset)
        })
    }

    fn exchange(&self, request: &Request, files: &[File]) -> Result<(Reply, Vec<File>)> {
        let reply = self.channel.send(request, files).and_then(|()| self.channel.receive());
        reply.with_context(|| format!("lost touch with JVM {}", self.pid))
    }
}

/// It becomes readable between requests only when the JVM exits.
impl AsFd for Connection {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.channel.as_fd()
    }
}

impl Library {
    /// Refuses a JVM that has loaded another build of the agent.
    pub fn check_is_the_only_agent(&self, jvm: &Jvm) -> Result<()> {
        match &jvm.agent {
            Some(loaded) if !loaded.path.ends_with(self.file_name) => {
                bail!(another_agent(jvm.pid, &format!("{} ({})", loaded.version, loaded.path)))
            }
            _ => Ok(()),
        }
    }
}

fn another_agent(pid: i32, version: &str) -> String {
    let own = env!("CARGO_PKG_VERSION");
    format!(
        "JVM {pid} has the agent of cupper {version}, which this cupper {own} cannot talk to; use that cupper, or restart the JVM"
    )
}
