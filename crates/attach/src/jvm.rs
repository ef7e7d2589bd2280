//! JVM processes, as `/proc` shows them.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::MetadataExt;

use anyhow::{Context, Result, bail, ensure};
use procfs::ProcError;
use procfs::process::{LimitValue, Process, all_processes};

use crate::command_line;
use crate::library::LoadedAgent;
use crate::status::Status;

/// The variables from which a JVM takes options.
const OPTION_VARIABLES: [&str; 3] = ["JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS"];

/// A process that has HotSpot loaded.
#[derive(Debug)]
pub struct Jvm {
    /// Its id as we see it.
    pub pid: i32,
    /// Its id as it sees it.
    pub own_pid: u32,
    /// Its effective user, as we see it.
    pub uid: u32,
    /// Its effective group.
    pub gid: u32,
    /// Its main class or jar. This is its user's text.
    pub name: String,
    /// A cupper agent that it has loaded.
    pub agent: Option<LoadedAgent>,
    /// Whether its C library is musl.
    pub uses_musl: bool,
    /// Holds the process's folder open, so it never comes to mean another process.
    pub(crate) process: Process,
    /// The paths of the `hsperfdata` files that it has mapped: its own, and those of JVMs that it monitors.
    pub(crate) perf_data_paths: Vec<String>,
}

impl Jvm {
    /// All that we may look at.
    pub fn all() -> Result<Vec<Self>> {
        let processes = all_processes().context("cannot read /proc")?;
        Ok(processes.filter_map(|process| Self::of(process.ok()?).ok()).collect())
    }

    /// The one that has this process id or name.
    pub fn find(pid_or_name: &str) -> Result<Self> {
        let wanted = pid_or_name.trim();
        if let Ok(pid) = wanted.parse() {
            return Self::of(
                Process::new(pid).ok().with_context(|| format!("there is no process {pid}"))?,
            );
        }
        let mut found = Self::all()?;
        found.retain(|jvm| command_line::is_called(&jvm.name, wanted));
        let pids: Vec<_> = found.iter().map(|jvm| jvm.pid.to_string()).collect();
        ensure!(
            pids.len() <= 1,
            "several JVMs are called {wanted:?}; give one of their ids: {}",
            pids.join(", ")
        );
        found.pop().with_context(|| format!("no JVM is called {wanted:?}; `cupper ps` lists them"))
    }

    pub(crate) fn of(process: Process) -> Result<Self> {
        let pid = process.pid;
        let maps = match process.open_relative("maps") {
            Err(ProcError::PermissionDenied(_)) => {
                bail!("process {pid} is another user's; run cupper as that user or as root")
            }
            maps => maps.with_context(|| format!("cannot look at process {pid}"))?,
        };
        let (mut has_hotspot, mut perf_data_paths, mut uses_musl, mut agent) =
            (false, Vec::new(), false, None);
        for line in BufReader::new(maps).split(b'\n').map_while(Result::ok) {
            let line = String::from_utf8_lossy(&line);
            let Some(start) = line.find('/') else { continue };
            let (is_code, path) =
                (line[..start].contains("xp "), line[start..].trim_end_matches(" (deleted)"));
            has_hotspot |= is_code && path.ends_with("/libjvm.so");
            if path.contains("/hsperfdata_") {
                perf_data_paths.push(path.into());
            }
            uses_musl |= path.contains("/ld-musl-");
            agent = agent.or_else(|| LoadedAgent::at(path).filter(|_| is_code));
        }
        ensure!(has_hotspot, "process {pid} is not a HotSpot JVM");
        let status = Status::read(&process)?;
        // Each thread has a folder in /proc too, and `top -H` shows their ids.
        ensure!(
            status.thread_group_id == pid,
            "{pid} is a thread; its JVM is {}",
            status.thread_group_id
        );
        Ok(Self {
            pid,
            own_pid: status.namespace_pid.unwrap_or(pid as u32),
            uid: status.effective_uid,
            gid: status.effective_gid,
            name: command_line::name(&words(&process, "cmdline")),
            agent,
            uses_musl,
            process,
            perf_data_paths,
        })
    }

    /// Whether it sees other mounts or another root than we do.
    pub fn is_in_container(&self) -> bool {
        !(self.shares("ns/mnt") && self.shares("root"))
    }

    /// Whether a path means the same to it as to us, and it may do there what we may.
    pub fn shares_our_files(&self) -> bool {
        !self.is_in_container() && self.uid == rustix::process::geteuid().as_raw()
    }

    /// The value of `-XX:+NAME` or `-XX:-NAME`, if its command line or environment sets it.
    pub fn flag(&self, name: &str) -> Option<bool> {
        self.options()
            .iter()
            .filter_map(|option| option.strip_prefix("-XX:")?.strip_suffix(name))
            .rfind(|sign| ["+", "-"].contains(sign))
            .map(|sign| sign == "+")
    }

    /// Returns the value of `-XX:NAME=`, if its command line or environment sets it.
    pub(crate) fn get_string_flag(&self, name: &str) -> Option<String> {
        value_in(&self.options(), &format!("-XX:{name}"))
    }

    /// The value of `-DNAME=`, if its command line or environment sets it.
    pub fn property(&self, name: &str) -> Option<String> {
        value_in(&self.options(), &format!("-D{name}"))
    }

    /// The value that an environment variable had when it started.
    pub fn variable(&self, name: &str) -> Option<String> {
        value_in(&words(&self.process, "environ"), name)
    }

    /// Whether `pattern` matches a part of its name, or the whole of one of its arguments.
    pub fn matches(&self, pattern: &str) -> bool {
        command_line::matches(&self.name, &words(&self.process, "cmdline"), pattern)
    }

    /// The id that a container runtime has put in the name of its control group.
    pub fn container_id(&self) -> Option<String> {
        let groups = words(&self.process, "cgroup").concat();
        groups.rsplit(|c: char| !c.is_ascii_hexdigit()).find(|id| id.len() == 64).map(String::from)
    }

    /// In the order in which it reads them.
    fn options(&self) -> Vec<String> {
        let environment = words(&self.process, "environ");
        let [first, second, last] = OPTION_VARIABLES.map(|variable| {
            let value = value_in(&environment, variable).unwrap_or_default();
            value.split_whitespace().map(String::from).collect()
        });
        [first, second, words(&self.process, "cmdline"), last].concat()
    }

    /// How many threads it has, and how many timers its user may have if that is limited.
    pub fn threads_and_timer_limit(&self) -> Result<(u64, Option<u64>)> {
        let limit = match self.process.limits()?.max_pending_signals.soft_limit {
            LimitValue::Value(limit) => Some(limit),
            LimitValue::Unlimited => None,
        };
        Ok((Status::read(&self.process)?.thread_count, limit))
    }

    /// Whether it has yet to exit.
    pub fn is_alive(&self) -> bool {
        self.process.stat().is_ok_and(|stat| stat.state != 'Z')
    }

    /// The device and inode of what `/proc/PID/ENTRY` leads to.
    pub(crate) fn identity_of(&self, entry: &str) -> Option<(u64, u64)> {
        let found = self.process.open_relative(entry).ok()?.metadata().ok()?;
        Some((found.dev(), found.ino()))
    }

    /// A kernel that lacks the entry, as gVisor does some, has no such namespaces.
    pub(crate) fn shares(&self, entry: &str) -> bool {
        match std::fs::metadata(format!("/proc/self/{entry}")) {
            Ok(own) => self.identity_of(entry) == Some((own.dev(), own.ino())),
            Err(error) => error.kind() == std::io::ErrorKind::NotFound,
        }
    }
}

fn words(process: &Process, entry: &str) -> Vec<String> {
    let parts = process
        .open_relative(entry)
        .into_iter()
        .flat_map(|file| BufReader::new(file).split(0).map_while(Result::ok));
    parts.map(|word| String::from_utf8_lossy(&word).into()).collect()
}

/// What follows the last `KEY=`.
fn value_in(entries: &[String], key: &str) -> Option<String> {
    entries
        .iter()
        .rev()
        .find_map(|entry| entry.strip_prefix(key)?.strip_prefix('='))
        .map(String::from)
}
