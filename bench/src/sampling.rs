//! What a sample costs, as `stopwatch.c` sees it.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};

use crate::lab::{CUPPER, JAVA_SOURCES, JFR, Lab, Profiler, figure, figures, sum_handler_nanos};
use crate::table::Table;
use crate::{median, medians, percentile};

const GROUP: &str = "Sampling CPU time every 10 ms";
/// The more samples wait to be resolved, the more there is to do before a collection.
const MANY_EVENTS: &str = "event=ctimer,interval=1ms,wall=50ms,alloc=512k,lock=10us";

/// In microseconds.
struct Costs {
    /// The median on the main thread.
    stop: f64,
    /// For each sample on any thread: the handler, own threads, callbacks, and the final dump.
    parts: [f64; 4],
    pauses: Vec<f64>,
}

pub fn javac(lab: &Lab, table: &mut Table) -> Result<()> {
    table.group(GROUP);
    let mut whole = Vec::new();
    let runs = Lab::interleave(&lab.profilers, rounds(lab), |profiler| {
        let costs =
            measure(lab, &profiler.options, &["Javac", &lab.seconds.to_string(), JAVA_SOURCES])?;
        // Printing a recording takes seconds, and one has thousands of stacks.
        if whole.len() < lab.profilers.len() {
            whole.push(whole_stacks(lab)?);
        }
        Ok(costs)
    })?;
    report(lab, table, "javac", &runs);
    table.row("javac: whole stacks", "%", whole);
    let pauses = |runs: &Vec<Costs>| percentile(runs.iter().flat_map(|run| run.pauses.clone()), 99);
    table.row("javac: added to a GC pause, 99th percentile", " µs", runs[..JFR].iter().map(pauses));
    Ok(())
}

pub fn pauses(lab: &Lab, table: &mut Table) -> Result<()> {
    table.group(GROUP);
    // The young generation is at least one of G1's regions, which grow with the heap's limit.
    let options = [lab.agent(CUPPER, MANY_EVENTS), "-Xmx512m".into(), "-Xmn2m".into()];
    let seconds = (4 * lab.short_seconds()).to_string();
    let pauses = measure(lab, &options, &["Javac", &seconds, JAVA_SOURCES])?.pauses;
    let label = format!(
        "javac at 1 ms with `wall`, `alloc` and `lock`: added to a GC pause, 99th percentile of {}",
        pauses.len()
    );
    table.row(&label, " µs", [percentile(pauses, 99)]);
    Ok(())
}

pub fn one_stack(lab: &Lab, table: &mut Table, frames: u32) -> Result<()> {
    table.group(GROUP);
    // `Deep` has two frames beside those of its recursion.
    let program = ["Deep", &lab.short_seconds().to_string(), &(frames - 2).to_string()];
    let runs = Lab::interleave(&lab.profilers, rounds(lab), |profiler| {
        measure(lab, &profiler.options, &program)
    })?;
    report(lab, table, &format!("{frames} frames"), &runs);
    Ok(())
}

fn rounds(lab: &Lab) -> impl Fn(&Profiler) -> usize {
    |profiler| if profiler.name == "JFR" { 1 } else { lab.rounds }
}

fn report(lab: &Lab, table: &Table, name: &str, runs: &[Vec<Costs>]) {
    let stops = medians(runs, |run| run.stop);
    table.row(&format!("{name}: a sample stops its thread for"), " µs", stops);
    // JFR walks at the thread's next poll and dumps from Java code, which the stopwatch cannot see.
    let agents = &runs[..JFR];
    let sums = medians(agents, |run| run.parts.iter().sum());
    table.row(&format!("{name}: CPU for each sample, in all"), " µs", sums);
    for (profiler, runs) in lab.profilers.iter().zip(agents) {
        let [handler, threads, callbacks, dump] =
            [0, 1, 2, 3].map(|part| median(runs.iter().map(|run| run.parts[part])));
        eprintln!(
            "{name}, {}, µs a sample: handler {handler:.2}, own threads {threads:.2}, callbacks {callbacks:.2}, dump {dump:.2}",
            profiler.name
        );
    }
}

fn measure(lab: &Lab, options: &[String], program: &[&str]) -> Result<Costs> {
    let times = lab.timed(options, program)?;
    let micros = |kind| figures(&times, kind).map(|nanos| nanos / 1000.0);
    let handlers = sum_handler_nanos(&times) / 1000.0;
    let [threads, callbacks, dump] =
        ["threads", "callbacks", "dump"].map(|kind| figure(&times, kind) / 1000.0);
    let samples = micros("main").chain(micros("other")).count() as f64;
    Ok(Costs {
        stop: median(micros("main")),
        parts: [handlers, threads, callbacks, dump].map(|sum| sum / samples),
        pauses: micros("pause").collect(),
    })
}

/// Of the stacks that run javac, the percentage that reach `main`, by the JDK's own reader.
fn whole_stacks(lab: &Lab) -> Result<f64> {
    let mut jfr = lab.tool("jfr");
    jfr.args(["print", "--stack-depth", "4096", "--events"])
        .args(["jdk.CPUTimeSample,jdk.ExecutionSample", "out.jfr"]);
    let Ok(mut jfr) = jfr.stdout(Stdio::piped()).spawn() else {
        // Not every JDK has the tool.
        return Ok(f64::NAN);
    };
    let (mut stacks, mut whole, mut is_javacs) = (0, 0, false);
    // Line by line, to stay small: a child's peak memory is never below its parent's.
    for line in BufReader::new(jfr.stdout.take().context("no pipe")?).lines() {
        let line = line?;
        is_javacs |= line.contains(" com.sun.tools.javac.") || line.contains(" Javac.");
        whole += u32::from(line.contains(" Javac.main("));
        if line == "}" {
            stacks += u32::from(std::mem::take(&mut is_javacs));
        }
    }
    ensure!(jfr.wait()?.success(), "`jfr print` has failed");
    Ok(100.0 * f64::from(whole) / f64::from(stacks))
}
