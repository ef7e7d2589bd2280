//! The options that say what to sample, and for how long.

use std::time::Duration;

use anyhow::{Context, Result};
use clap::builder::NonEmptyStringValueParser;
use cupper_control::{
    Budget, Event, Interval, Options, Pace, ThreadFilter, parse_depth, parse_duration, parse_label,
    parse_memory,
};

#[derive(clap::Args)]
#[command(next_help_heading = "Sampling")]
pub struct SamplingArgs {
    /// What to sample; several with commas, each with its own interval if you like: cpu,alloc=1MB
    ///
    /// By time: cpu, cpu-clock, wall, exec, safepoint, code. Memory: alloc, live, nativemem. Waits: lock,
    /// nativelock. Counters: page-faults, context-switches, and the CPU's, such as cycles or cache-misses.
    /// all stands for cpu, wall, and those of memory and waits.
    #[arg(short, long, default_value = "cpu", value_delimiter = ',')]
    event: Vec<String>,
    /// For events without their own: a period, or a rate such as 500/s; for other events a size, a wait or a count [default: 10ms for cpu]
    #[arg(short, long)]
    interval: Option<String>,
    #[command(flatten)]
    clocks: ClockArgs,
    /// With wall: add the virtual threads that have no carrier, grouped by where they wait
    #[arg(long)]
    unmounted: bool,
    /// Run the JDK's own recorder too, with these settings: default, profile, or a .jfc file
    #[arg(long, value_name = "SETTINGS", num_args = 0..=1, require_equals = true, default_missing_value = "default")]
    with_jfr: Option<String>,
    /// Label all samples; may be repeated. %p stands for the process id, and %{NAME} for a system property
    /// or environment variable of the JVM
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_label)]
    label: Vec<(String, String)>,
    /// Stop after this long, such as 30s or 5m
    #[arg(short, long, value_parser = parse_duration)]
    duration: Option<Duration>,
    /// Take only threads whose names match, with * and ?; may be repeated
    #[arg(long, value_name = "PATTERN", value_parser = NonEmptyStringValueParser::new())]
    include_threads: Vec<String>,
    /// Leave out threads whose names match; may be repeated
    #[arg(long, value_name = "PATTERN", value_parser = NonEmptyStringValueParser::new())]
    exclude_threads: Vec<String>,
    /// Lower the rate when the profiler would cost more of the process's CPU time, such as 0.5%
    #[arg(long, value_name = "PERCENT")]
    budget: Option<Budget>,
    /// The cap on the agent's queue, caches and buffers [default: 128MB]
    #[arg(long, value_name = "SIZE", value_parser = parse_memory)]
    memory_limit: Option<u64>,
    /// The most frames that a stack keeps
    #[arg(long, value_name = "FRAMES", value_parser = parse_depth, default_value_t = Options::default().depth)]
    depth: usize,
}

/// The intervals that may differ from `-i`.
#[derive(clap::Args)]
pub struct ClockArgs {
    /// With wall: its own interval
    #[arg(long, value_name = "INTERVAL")]
    pub wall_interval: Option<Interval>,
    /// With exec: how often a thread in a native method is taken, or off [default: 20ms]
    #[arg(long, value_name = "INTERVAL")]
    pub native_interval: Option<Pace>,
}

impl SamplingArgs {
    pub fn options(self) -> Result<Options> {
        let defaults = Options::default();
        let mut options = Options {
            with_jfr: self.with_jfr.map(in_working_folder),
            labels: self.label,
            intervals: self.clocks.wall_interval.iter().map(|&wall| (Event::Wall, wall)).collect(),
            native_interval: self.clocks.native_interval,
            unmounted: self.unmounted,
            timeout: self.duration,
            thread_filter: ThreadFilter {
                include: self.include_threads,
                exclude: self.exclude_threads,
            },
            budget: self.budget,
            memory_limit: self.memory_limit.unwrap_or(defaults.memory_limit),
            depth: self.depth,
            quiet: true,
            ..defaults
        };
        for text in &self.event {
            match text.split_once('=') {
                _ if text.trim().eq_ignore_ascii_case("all") => options.events.extend(Event::ALL),
                Some((name, interval)) => {
                    options.add_event(name.parse()?, Some(interval)).context("bad --event")?
                }
                None => options.add_event(text.parse()?, None)?,
            }
        }
        self.interval
            .iter()
            .try_for_each(|text| options.set_interval(text))
            .context("bad --interval")?;
        Ok(options)
    }
}

/// The JVM has a working folder of its own.
fn in_working_folder(settings: String) -> String {
    let is_file = settings.to_ascii_lowercase().ends_with(".jfc");
    std::path::absolute(&settings)
        .ok()
        .filter(|_| is_file)
        .map_or(settings, |path| path.display().to_string())
}
