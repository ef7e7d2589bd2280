//! The JDK, the profilers and the programs that all measurements share.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::Arguments;

const HERE: &str = env!("CARGO_MANIFEST_DIR");
pub const JAVA_SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/java");

const CPU: &str = "event=ctimer,interval=10ms";

/// Places among the profilers, and among the table's columns.
pub const CUPPER: usize = 0;
pub const ASYNC_PROFILER: usize = 1;
pub const JFR: usize = 2;

pub struct Lab {
    pub seconds: u32,
    pub rounds: usize,
    /// cupper, async-profiler, and JFR if the JDK has its CPU-time sampler.
    pub profilers: Vec<Profiler>,
    /// The two command-line tools.
    pub cupper: PathBuf,
    pub asprof: PathBuf,
    pub java_home: PathBuf,
    folder: TempDir,
}

/// All sample CPU time every 10 ms, keep 2,048 frames, and write `out.jfr`.
pub struct Profiler {
    pub name: &'static str,
    pub options: Vec<String>,
}

impl Lab {
    pub fn new(arguments: &Arguments) -> Result<Self> {
        let Arguments { java_home, async_profiler_home, seconds, rounds, .. } = arguments;
        let cupper = match &arguments.cupper {
            Some(path) => path.canonicalize().with_context(|| format!("{}", path.display()))?,
            None => build()?,
        };
        let asprof = async_profiler_home
            .join("bin/asprof")
            .canonicalize()
            .context("async-profiler's asprof")?;
        let mut lab = Self {
            cupper,
            asprof,
            seconds: *seconds,
            rounds: *rounds,
            profilers: Vec::new(),
            java_home: java_home.clone(),
            folder: tempfile::tempdir()?,
        };
        let sources = fs::read_dir(JAVA_SOURCES)?.chain(fs::read_dir(format!("{HERE}/java"))?);
        let sources = sources.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
        output(lab.tool("javac").args(["-Xlint:all", "-Werror", "-d", "."]).args(sources))?;
        for name in ["stopwatch", "hostile"] {
            lab.compile_library(name)?;
        }

        let cupper = output(Command::new(&lab.cupper).arg("agent-path"))?;
        let async_profiler = async_profiler_home
            .join("lib/libasyncProfiler.so")
            .canonicalize()
            .context("async-profiler's library")?;
        // `ctimer` is async-profiler's cheapest clock, and in cupper an alias of `cpu`.
        let agent = |library: &str| vec![format!("-agentpath:{library}=start,{CPU},file=out.jfr")];
        lab.profilers.push(Profiler { name: "cupper", options: agent(cupper.trim()) });
        lab.profilers.push(Profiler {
            name: "async-profiler",
            options: agent(&async_profiler.to_string_lossy()),
        });
        if output(lab.tool("jfr").arg("metadata"))
            .is_ok_and(|events| events.contains("jdk.CPUTimeSample"))
        {
            let recording = "settings=none,+jdk.CPUTimeSample#enabled=true,+jdk.CPUTimeSample#throttle=10ms,filename=out.jfr";
            let options = vec![
                format!("-XX:StartFlightRecording:{recording}"),
                "-XX:FlightRecorderOptions:stackdepth=2048".into(),
            ];
            lab.profilers.push(Profiler { name: "JFR", options });
        }
        Ok(lab)
    }

    /// Compiles `SOURCE.c`, given relative to this package, and returns the library's path.
    pub fn compile_library(&self, source: &str) -> Result<PathBuf> {
        let name = source.rsplit('/').next().unwrap_or(source);
        let library = self.file(&format!("{name}.so"));
        let includes = ["include", "include/linux"]
            .map(|directory| format!("-I{}", self.java_home.join(directory).display()));
        let mut cc = Command::new("cc");
        cc.args(["-O2", "-shared", "-fPIC", "-Wall", "-Wextra", "-Werror"]).args(&includes);
        output(cc.arg(format!("{HERE}/{source}.c")).arg("-o").arg(&library))?;
        Ok(library)
    }

    /// The option that has one of the first two profilers record what `words` say.
    pub fn agent(&self, profiler: usize, words: &str) -> String {
        self.profilers[profiler].options[0].replace(CPU, words)
    }

    /// The option that loads one of the first two profilers, and starts nothing.
    pub fn idle_agent(&self, profiler: usize) -> String {
        self.profilers[profiler].options[0].replace(&format!("=start,{CPU},file=out.jfr"), "")
    }

    /// How long the programs run that need no warm-up to speak of.
    pub fn short_seconds(&self) -> u32 {
        self.seconds.div_ceil(12)
    }

    /// Runs a program under the stopwatch, and returns what that has written.
    pub fn timed(&self, options: &[String], program: &[&str]) -> Result<String> {
        self.time_with_wrapper("env", options, program)
    }

    /// The command `WRAPPER java`, in the directory that holds the classes.
    pub fn wrap_java(&self, wrapper: &str) -> Command {
        let mut command = Command::new("env");
        command.args(wrapper.split_whitespace()).arg(self.java_home.join("bin/java"));
        command.current_dir(self.folder.path()).stdin(Stdio::null());
        command
    }

    /// Likewise [`timed`](Self::timed), with the JVM started by the command `wrapper`.
    pub fn time_with_wrapper(
        &self,
        wrapper: &str,
        options: &[String],
        program: &[&str],
    ) -> Result<String> {
        let stopwatch = self.file("stopwatch.so");
        let times = self.file("times");
        let mut java = self.wrap_java(&format!("{wrapper} env LD_PRELOAD={}", stopwatch.display()));
        java.env("STOPWATCH", &times).arg(format!("-agentpath:{}", stopwatch.display()));
        output(java.args(options).args(program))?;
        Ok(fs::read_to_string(times)?)
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// One of the JDK's commands, in the folder that holds the classes.
    pub fn tool(&self, name: &str) -> Command {
        let mut command = Command::new(self.java_home.join("bin").join(name));
        command.current_dir(self.folder.path()).stdin(Stdio::null());
        command
    }

    /// Measures each subject in turn, round after round, so that drift falls on all alike.
    pub fn interleave<S, T>(
        subjects: &[S],
        rounds: impl Fn(&S) -> usize,
        mut measure: impl FnMut(&S) -> Result<T>,
    ) -> Result<Vec<Vec<T>>> {
        let mut results: Vec<Vec<T>> = subjects.iter().map(|_| Vec::new()).collect();
        for round in 0..subjects.iter().map(&rounds).max().unwrap_or(0) {
            for (subject, results) in subjects.iter().zip(&mut results) {
                if round < rounds(subject) {
                    results.push(measure(subject)?);
                }
            }
        }
        Ok(results)
    }
}

fn build() -> Result<PathBuf> {
    output(
        Command::new(env!("CARGO"))
            .args(["build", "--release", "--package=cupper"])
            .current_dir(HERE),
    )?;
    Ok(std::env::current_exe()?.with_file_name("../release/cupper"))
}

/// Runs `command`, which must succeed, and returns what it printed.
pub fn output(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(
        output.status.success(),
        "{command:?} failed:\n{}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(String::from_utf8_lossy(&output.stdout).into())
}

/// Runs `command`, which must succeed, and returns its milliseconds and its megabytes of peak resident memory.
pub fn time_and_memory(command: &mut Command) -> Result<[f64; 2]> {
    let start = Instant::now();
    let pid = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?.id();
    // SAFETY: the pointers are to locals, and the process is our child.
    let (status, usage) = unsafe {
        let (mut status, mut usage) = (-1, std::mem::zeroed::<libc::rusage>());
        libc::wait4(pid as libc::pid_t, &mut status, 0, &mut usage);
        (status, usage)
    };
    ensure!(status == 0, "{command:?} failed");
    Ok([start.elapsed().as_secs_f64() * 1000.0, usage.ru_maxrss as f64 / 1024.0])
}

/// The numbers on the lines that start with `name`.
pub fn figures(text: &str, name: &str) -> impl Iterator<Item = f64> {
    text.lines().filter_map(move |line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok())
}

/// Returns the nanoseconds in all signal handlers. One that lost its CPU counts as the mean of the others.
pub fn sum_handler_nanos(times: &str) -> f64 {
    const PREEMPTED_NANOS: f64 = 500_000.0;
    let durations = figures(times, "main").chain(figures(times, "other"));
    let (unpreempted, preempted): (Vec<_>, Vec<_>) =
        durations.partition(|&nanos| nanos < PREEMPTED_NANOS);
    let sum: f64 = unpreempted.iter().sum();
    sum + sum / unpreempted.len().max(1) as f64 * preempted.len() as f64
}

/// Returns the sum of the [`figures`] called `name`.
pub fn figure(text: &str, name: &str) -> f64 {
    figures(text, name).sum()
}
