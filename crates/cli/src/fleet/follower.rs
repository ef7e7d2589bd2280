//! One running JVM's recording into the inbox.
//!
//! A recording for a spool outlives this process, so that a restart loses nothing. It has a lease
//! instead, which ends it if nobody comes back.

use std::fs;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{self, PipeReader};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use cupper_attach::{Connection, Jvm};
use cupper_control::{Files, Options, RecordingStatus, Request};
use cupper_jfr::FromStart;
use cupper_push::Origin;

use super::Fleet;
use crate::watch::wait;
use crate::{running, say};

const LEASE: Duration = Duration::from_secs(600);
const RENEWAL: Duration = Duration::from_secs(60);

pub struct Follower {
    connection: Connection,
    origin: Arc<Origin>,
    pid: i32,
    title: String,
    name: String,
    every: Option<Duration>,
    is_leased: bool,
}

impl Follower {
    pub fn start(fleet: &Fleet, jvm: &Jvm) -> Result<Self> {
        let spool = fleet.pusher.as_ref().map(|pusher| pusher.spool.as_path());
        let name = fleet.options.name.clone().unwrap_or_else(|| match &fleet.pusher {
            // The next process with this spool must come to the same name.
            Some(pusher) => {
                let hash = BuildHasherDefault::<DefaultHasher>::new()
                    .hash_one((&pusher.spool, &pusher.address));
                format!("push-{:08x}", hash as u32)
            }
            None => running::own_name(),
        });
        let follower = Self {
            connection: running::attach(jvm)?,
            origin: fleet
                .inbox
                .add(fleet.describer.jvm(jvm))
                .context("no place for the recording")?,
            pid: jvm.pid,
            title: running::title(jvm),
            name: name.clone(),
            every: fleet.options.every,
            is_leased: spool.is_some(),
        };
        spool.map_or(Ok(()), |spool| follower.end_predecessor(spool))?;
        let timeout = follower.is_leased.then_some(LEASE);
        let options =
            Options { name: Some(name), every: None, timeout, ..fleet.options.clone() }.to_string();
        follower.hand_over(|files| Request::Start {
            options,
            files: Some(files),
            tied: spool.is_none(),
        })?;
        say(format_args!("recording {}", follower.title));
        Ok(follower)
    }

    /// Ends the recording that a dead cupper has left. Its file is collected where it is, unless that
    /// spool went with its container.
    fn end_predecessor(&self, spool: &Path) -> Result<()> {
        let status = self.connection.running(&self.name)?;
        let Some(status) =
            status.filter(|status| Path::new(&status.files.place).starts_with(spool))
        else {
            return Ok(());
        };
        let is_in_spool = Path::new(&status.files.place).exists();
        let (_, files) = self.connection.ask(&Request::Stop { name: status.name }, &[])?;
        for file in files.iter().filter(|_| !is_in_spool) {
            io::copy(&mut FromStart::of(file), &mut self.origin.new_recording(self.pid)?.0)?;
        }
        Ok(())
    }

    /// Sends a request with a new file, whose lock is then the agent's alone.
    fn hand_over(&self, request: impl FnOnce(Files) -> Request) -> Result<()> {
        let (file, path) =
            self.origin.new_recording(self.pid).context("no place for the recording")?;
        let files =
            Files { place: path.display().to_string(), results: Vec::new(), is_users: true };
        let answer = self.connection.ask(&request(files), &[file]);
        // If there is no answer, the agent may have begun to write.
        if answer.is_err() && path.metadata().is_ok_and(|file| file.len() == 0) {
            let _ = fs::remove_file(path);
        }
        answer.map(drop)
    }

    /// Until `stop` is closed, the JVM exits, or someone else stops the recording.
    pub fn run(self, stop: &PipeReader) -> Result<()> {
        let result = self.keep_turning(stop);
        let _ = self.connection.ask(&Request::Stop { name: self.name.clone() }, &[]);
        match result {
            Err(error) if Connection::is_lost(&error) => {
                say(format_args!("{} has exited", self.title))
            }
            result => result?,
        }
        Ok(())
    }

    fn keep_turning(&self, stop: &PipeReader) -> Result<()> {
        let (start, every) = (Instant::now(), self.every.unwrap_or(Duration::MAX));
        let (mut next_turn, mut next_renewal) = (every, RENEWAL);
        loop {
            let pause = next_turn.min(next_renewal).saturating_sub(start.elapsed());
            if wait([stop, &self.connection], pause)?[0] {
                return Ok(());
            }
            let status = match running::status_of(&self.connection, &self.name)? {
                Some(RecordingStatus { problem: Some(problem), .. }) => bail!("{problem}"),
                // We were held up for all that time, as in a suspended machine.
                Some(status)
                    if !status.is_running && start.elapsed() + RENEWAL > next_renewal + LEASE =>
                {
                    bail!("the recording's lease has run out")
                }
                Some(status) if status.is_running => status,
                _ => {
                    say(format_args!("the recording of {} has ended", self.title));
                    return Ok(());
                }
            };
            if start.elapsed() >= next_renewal {
                self.renew(&status)?;
                next_renewal = start.elapsed() + RENEWAL;
            }
            if start.elapsed() >= next_turn {
                self.hand_over(|files| Request::Rotate { name: self.name.clone(), files })?;
                while next_turn <= start.elapsed() {
                    next_turn += every;
                }
            }
        }
    }

    fn renew(&self, status: &RecordingStatus) -> Result<()> {
        if self.is_leased {
            let words = format!("timeout={}s", status.age.saturating_add(LEASE).as_secs());
            let is_paused = running::is_paused(status);
            self.connection
                .ask(&Request::Set { name: self.name.clone(), words, is_paused }, &[])?;
        }
        Ok(())
    }
}
