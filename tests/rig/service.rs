//! A JVM that is already running, for cupper to attach to.

use std::fs;
use std::path::PathBuf;

use super::{Folder, Jdk, Run, Running, wait_until};

pub struct Service {
    pub java: Running,
    pub pid: u32,
    /// Where cupper runs.
    pub folder: Folder,
}

impl Service {
    /// `arguments` are the JVM's options and a program that runs until its input ends.
    pub fn start(jdk: &Jdk, arguments: &[&str]) -> Self {
        Self::of(&jdk.java(arguments))
    }

    pub fn of(command: &[String]) -> Self {
        let folder = Folder::new();
        let java = Running::ready(&mut folder.command(command));
        Self { pid: java.pid(), java, folder }
    }

    pub fn steady() -> Self {
        Self::start(Jdk::any(), &["Steady"])
    }

    /// `cupper COMMAND PID OPTIONS`, given as `COMMAND OPTIONS`.
    pub fn command(&self, words: &str) -> std::process::Command {
        let (command, options) = words.split_once(' ').unwrap_or((words, ""));
        self.folder.cupper(&format!("{command} {} {options}", self.pid))
    }

    pub fn attempt(&self, words: &str) -> Run {
        Run::of(&mut self.command(words))
    }

    #[track_caller]
    pub fn cupper(&self, words: &str) -> Run {
        self.attempt(words).succeeded()
    }

    /// Waits until some recording has run for that long.
    pub fn wait_seconds(&self, seconds: u64) {
        let age =
            |line: &str| line.split_once("running for ")?.1.split_once("s,")?.0.parse::<u64>().ok();
        wait_until("a recording is old enough", || {
            self.cupper("status").stdout.lines().filter_map(age).any(|age| age >= seconds)
        });
    }

    /// Waits until it has used that much more CPU time, however busy the machine is.
    pub fn wait_cpu_seconds(&self, seconds: u64) {
        let hundredths = || {
            let stat = self.proc("stat");
            let times = stat.rsplit_once(") ").unwrap().1.split(' ').skip(11).take(2);
            times.map(|time| time.parse::<u64>().unwrap()).sum::<u64>()
        };
        let end = hundredths() + 100 * seconds;
        wait_until("the JVM has run for long enough", || hundredths() >= end);
    }

    /// The folder of a recording in the store, as `start` has named it.
    pub fn place(started: &Run) -> PathBuf {
        started.stderr.trim().rsplit_once(", in ").unwrap().1.into()
    }

    pub fn proc(&self, entry: &str) -> String {
        fs::read_to_string(format!("/proc/{}/{entry}", self.pid)).unwrap()
    }

    /// Ends the JVM, which must have carried on until now, and returns what it has printed.
    #[track_caller]
    pub fn finish(self) -> Run {
        self.java.wait().succeeded()
    }
}
