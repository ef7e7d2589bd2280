//! Running commands in a folder of the test's own.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{fs, thread};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use super::Recording;
use super::machine::share_machine;

const PATIENCE: Duration = Duration::from_secs(120);

pub const CUPPER: &str = env!("CARGO_BIN_EXE_cupper");
const CACHE: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/cache");

pub struct Folder {
    work: tempfile::TempDir,
    /// For what cupper stores on its own.
    state: tempfile::TempDir,
}

impl Folder {
    pub fn new() -> Self {
        share_machine();
        Self { work: tempfile::tempdir().unwrap(), state: tempfile::tempdir().unwrap() }
    }

    pub fn path(&self) -> &Path {
        self.work.path()
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.file(name)).unwrap()
    }

    pub fn names(&self) -> Vec<String> {
        let mut names: Vec<_> = fs::read_dir(self.path())
            .unwrap()
            .map(|entry| entry.unwrap().file_name().into_string().unwrap())
            .collect();
        names.sort();
        names
    }

    pub fn command(&self, words: &[impl AsRef<OsStr>]) -> Command {
        let mut command = Command::new(&words[0]);
        command
            .args(&words[1..])
            .current_dir(self.path())
            .env("XDG_CACHE_HOME", CACHE)
            .env("XDG_STATE_HOME", self.state.path())
            .env_remove("JAVA_TOOL_OPTIONS");
        command
    }

    /// `cupper ARGUMENTS`, which are parted by blanks.
    pub fn cupper(&self, arguments: &str) -> Command {
        self.command(&[CUPPER].into_iter().chain(arguments.split_whitespace()).collect::<Vec<_>>())
    }

    /// `cupper record OPTIONS -- COMMAND`.
    pub fn record(&self, options: &str, command: &[impl AsRef<OsStr>]) -> Command {
        let mut cupper = self.cupper(&format!("record {options} --"));
        cupper.args(command);
        cupper
    }

    /// Likewise into `out.jfr`, which is read back.
    #[track_caller]
    pub fn recorded(&self, options: &str, command: &[impl AsRef<OsStr>]) -> (Run, Recording) {
        let run = Run::of(&mut self.record(&format!("{options} -o out.jfr"), command)).succeeded();
        (run, Recording::read(&self.file("out.jfr")))
    }
}

/// What a failed test leaves, such as a JVM's crash report, is kept.
impl Drop for Folder {
    fn drop(&mut self) {
        if thread::panicking() {
            self.work.disable_cleanup(true);
            eprintln!("kept {}", self.path().display());
        }
    }
}

/// `-agentpath:LIBRARY=OPTIONS`.
pub fn agent_path(options: &str) -> String {
    format!(
        "-agentpath:{}={options}",
        Run::of(&mut Folder::new().cupper("agent-path")).succeeded().stdout.trim()
    )
}

#[derive(Debug)]
pub struct Run {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    pub fn of(command: &mut Command) -> Self {
        Running::start(command).wait()
    }

    #[track_caller]
    pub fn succeeded(self) -> Self {
        assert!(self.status.success(), "{}\n{}\n{}", self.status, self.stdout, self.stderr);
        self
    }

    /// The number on the line of its output that starts with `name`.
    #[track_caller]
    pub fn figure(&self, name: &str) -> f64 {
        let found = self.stdout.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
        found
            .and_then(|number| number.parse().ok())
            .unwrap_or_else(|| panic!("no {name}: {self:?}"))
    }

    #[track_caller]
    pub fn refused(self, cause: &str) -> Self {
        assert!(
            !self.status.success() && self.stderr.contains(cause),
            "expected {cause:?}: {self:?}"
        );
        self
    }
}

/// A process in a group of its own, all of which is killed if the test ends first.
pub struct Running {
    pub child: Child,
    is_reaped: bool,
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let command = command
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        Self { child: command.spawn().unwrap(), is_reaped: false }
    }

    /// Starts a program, and waits for its first line.
    pub fn ready(command: &mut Command) -> Self {
        let mut running = Self::start(command);
        let line = running.next_line();
        assert!(!line.is_empty(), "{:?}", running.wait());
        running
    }

    pub fn next_line(&mut self) -> String {
        let mut line = String::new();
        BufReader::with_capacity(1, self.child.stdout.as_mut().unwrap())
            .read_line(&mut line)
            .unwrap();
        line
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn signal_group(&self, signal: Signal) {
        kill_process_group(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Closes its input, and waits for its end. One that hangs is killed, so that its test fails.
    pub fn wait(mut self) -> Run {
        fn text(mut pipe: impl Read) -> String {
            let mut bytes = Vec::new();
            pipe.read_to_end(&mut bytes).unwrap();
            String::from_utf8_lossy(&bytes).into()
        }
        drop(self.child.stdin.take());
        let (group, (_waiting, ended)) = (Pid::from_child(&self.child), mpsc::channel::<()>());
        thread::spawn(move || {
            if ended.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout) {
                let _ = kill_process_group(group, Signal::KILL);
            }
        });
        let errors = self.child.stderr.take().unwrap();
        let stderr = thread::spawn(|| text(errors));
        let stdout = self.child.stdout.take().map(text).unwrap_or_default();
        self.is_reaped = true;
        let (status, stderr) = (self.child.wait().unwrap(), stderr.join().unwrap());
        assert!(!stderr.contains("after an internal error"), "the agent has panicked: {stderr}");
        Run { status, stdout, stderr }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if !self.is_reaped {
            let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
            let _ = self.child.wait();
        }
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(20));
    }
}
