//! Measures cupper beside async-profiler and JFR, in one run. `docs/benchmarks.md` has the method.

mod attach;
mod clocks;
mod diffing;
mod events;
mod inlining;
mod lab;
mod reading;
mod sampling;
mod startup;
mod table;

use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;

use crate::inlining::Compiler;
use crate::lab::Lab;
use crate::table::Table;

#[derive(Parser)]
struct Arguments {
    /// The JDK to measure on. JFR's CPU-time sampler needs 25 or later
    #[arg(long, env = "JAVA_HOME")]
    java_home: PathBuf,
    /// async-profiler's build folder, which holds lib/libasyncProfiler.so
    #[arg(long, env = "ASYNC_PROFILER_HOME")]
    async_profiler_home: PathBuf,
    /// A ready `cupper` to measure [default: one that is built from this checkout]
    #[arg(long, env = "CUPPER")]
    cupper: Option<PathBuf>,
    /// How long javac runs each time; the other programs run for fractions of it
    #[arg(long, default_value_t = 60)]
    seconds: u32,
    /// How often a measurement is made, unless it is slow or steady; the median counts
    #[arg(long, default_value_t = 3)]
    rounds: usize,
    /// Where the recordings that are read and compared are kept, to serve again
    #[arg(long, default_value = concat!(env!("CARGO_MANIFEST_DIR"), "/../target/recordings"))]
    recordings: PathBuf,
    /// Of the events, only those whose words hold this
    #[arg(long, default_value = "")]
    event: String,
    /// The compilers that the part `inlining` runs on
    #[arg(long, value_delimiter = ',', default_value = "c1,c2,graal")]
    compilers: Vec<Compiler>,
    /// A JDK that has the Graal JIT, such as JDK 11, for the part `inlining`
    #[arg(long)]
    graal_home: Option<PathBuf>,
    /// Which parts to run [default: all but scale, diff and inlining]
    #[arg(value_parser = PARTS)]
    only: Vec<String>,
}

const PARTS: [&str; 16] = [
    "javac", "pauses", "shallow", "deep", "clocks", "hello", "attach", "web", "loops", "parked",
    "large", "jdk", "small", "scale", "diff", "inlining",
];
const SLOW_PARTS: [&str; 3] = ["scale", "diff", "inlining"];

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let wanted = |part: &&str| match &arguments.only[..] {
        [] => !SLOW_PARTS.contains(part),
        only => only.iter().any(|only| only == part),
    };
    let kept = &std::path::absolute(&arguments.recordings)?;
    std::fs::create_dir_all(kept)?;
    let (lab, table) = (&Lab::new(&arguments)?, &mut Table::default());
    for part in PARTS.into_iter().filter(wanted) {
        match part {
            "javac" => sampling::javac(lab, table),
            "pauses" => sampling::pauses(lab, table),
            "shallow" => sampling::one_stack(lab, table, 3),
            "deep" => sampling::one_stack(lab, table, 1000),
            "clocks" => clocks::compare_privileges(lab, table),
            "hello" => startup::compare(lab, table),
            "attach" => attach::compare(lab, table),
            "web" => events::web(lab, table, &arguments.event),
            "loops" => events::loops(lab, table, &arguments.event),
            "parked" => events::parked(lab, table),
            "large" => reading::large(lab, table, kept),
            "jdk" => reading::jdk(lab, table, kept),
            "small" => reading::small(lab, table, kept),
            "scale" => reading::scale(lab, table, kept),
            "diff" => diffing::check(lab, table, kept),
            "inlining" => inlining::compare_profilers(
                lab,
                &arguments.compilers,
                arguments.graal_home.as_deref(),
            ),
            _ => unreachable!("{part} is no part"),
        }?;
    }
    Ok(())
}

/// For each subject, the median of a figure over its runs.
fn medians<T>(runs: &[Vec<T>], figure: impl Fn(&T) -> f64) -> Vec<f64> {
    runs.iter().map(|runs| median(runs.iter().map(&figure))).collect()
}

fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    percentile(values, 50)
}

/// NaN if there are no values.
fn percentile(values: impl IntoIterator<Item = f64>, percent: usize) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values.get(values.len() * percent / 100).copied().unwrap_or(f64::NAN)
}
