//! Reading recordings, beside jfrconv and the JDK's `jfr`.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::lab::{ASYNC_PROFILER, JAVA_SOURCES, Lab, output, time_and_memory};
use crate::medians;
use crate::table::{Table, rounded};

const GROUP: &str = "Reading recordings";
const MEGABYTE: u64 = 1_000_000;

/// What is asked of cupper, of jfrconv and of `jfr`, in the order of the table's columns.
type Commands = [&'static str; 3];

const FLAME_GRAPH: Commands = ["convert -f html", "jfrconv -o html", ""];
const WITH_PEERS: [Commands; 5] = [
    ["convert -f html", "jfrconv -o heatmap", ""],
    ["convert -f collapsed", "jfrconv -o collapsed", ""],
    ["convert -f pprof", "jfrconv -o pb.gz", ""],
    ["report", "", "jfr view hot-methods"],
    ["info", "", "jfr summary"],
];
const WITHOUT_PEERS: [&str; 7] = [
    "convert -f svg",
    "convert -f speedscope",
    "convert -f firefox",
    "convert -f parquet",
    "convert -f hprof",
    "convert -f jfr --compat --state running",
    "diff",
];

/// Every command, on a recording of async-profiler's.
pub fn large(lab: &Lab, table: &mut Table, kept: &Path) -> Result<()> {
    table.group(GROUP);
    let recording = of_async_profiler(lab, kept)?;
    flame_graph(lab, table, FLAME_GRAPH, &recording)?;
    for commands in WITH_PEERS {
        time(lab, table, commands, [lab.rounds, 1], &recording)?;
    }
    for ours in WITHOUT_PEERS {
        time(lab, table, [ours, "", ""], [1, 0], &recording)?;
    }
    Ok(())
}

/// The commands that have a peer, on a recording of the JDK's.
pub fn jdk(lab: &Lab, table: &mut Table, kept: &Path) -> Result<()> {
    table.group(GROUP);
    let recording = of_the_jdk(lab, &kept.join("jdk.jfr"), 120)?;
    flame_graph(lab, table, FLAME_GRAPH, &recording)?;
    for commands in WITH_PEERS {
        time(lab, table, commands, [lab.rounds; 2], &recording)?;
    }
    Ok(())
}

pub fn small(lab: &Lab, table: &mut Table, kept: &Path) -> Result<()> {
    table.group(GROUP);
    let recording = of_the_jdk(lab, &kept.join("small.jfr"), 2)?;
    time(lab, table, FLAME_GRAPH, [lab.rounds; 2], &recording).map(drop)
}

/// A flame graph of three and of ten copies of the large recording in one file.
pub fn scale(lab: &Lab, table: &mut Table, kept: &Path) -> Result<()> {
    table.group(GROUP);
    let (recording, longer) = (of_async_profiler(lab, kept)?, lab.file("longer.jfr"));
    for more_copies in [3, 7] {
        (0..more_copies).try_for_each(|_| append(&recording, &longer))?;
        flame_graph(lab, table, [FLAME_GRAPH[0], "", ""], &longer)?;
    }
    Ok(())
}

fn flame_graph(lab: &Lab, table: &Table, commands: Commands, recording: &Path) -> Result<()> {
    let memory = time(lab, table, commands, [lab.rounds; 2], recording)?;
    table.row(&format!("{}: the same, peak memory", size(recording)?), " MB", memory);
    Ok(())
}

/// Prints the row of the commands' times, and returns their peak memory.
fn time(
    lab: &Lab,
    table: &Table,
    commands: Commands,
    [own_rounds, peers_rounds]: [usize; 2],
    recording: &Path,
) -> Result<Vec<f64>> {
    let [ours, jfrconv, jfr] = commands;
    let rounds = |words: &&str| match *words {
        "" => 0,
        words if words == ours => own_rounds,
        _ => peers_rounds,
    };
    let runs = Lab::interleave(&commands, rounds, |words| {
        time_and_memory(&mut command(lab, words, recording))
    })?;
    let peer = [jfrconv, jfr].into_iter().find(|words| !words.is_empty());
    let beside = peer.map(|words| format!(" beside `{words}`")).unwrap_or_default();
    let label = format!("{}: `{ours}`{beside}", size(recording)?);
    table.row(&label, " ms", medians(&runs, |run| run[0]));
    Ok(medians(&runs, |run| run[1]))
}

fn command(lab: &Lab, words: &str, recording: &Path) -> Command {
    let words: Vec<_> = words.split(' ').collect();
    let (mut command, words) = match words[0] {
        "jfr" => (lab.tool("jfr"), &words[1..]),
        "jfrconv" => (Command::new(lab.asprof.with_file_name("jfrconv")), &words[1..]),
        _ => (Command::new(&lab.cupper), &words[..]),
    };
    command.env("JAVA_HOME", &lab.java_home).args(words).arg(recording);
    match words[0] {
        "convert" => command.args(["-o", "/dev/null"]),
        "-o" => command.arg("/dev/null"),
        "diff" => command.arg(recording),
        _ => &mut command,
    };
    command
}

/// async-profiler's wall clock is the only sampler that is fast enough to make 300 MB in minutes.
fn of_async_profiler(lab: &Lab, kept: &Path) -> Result<PathBuf> {
    let agent = lab.agent(ASYNC_PROFILER, "event=wall,interval=100us");
    record_javac(lab, &kept.join("large.jfr"), 300 * MEGABYTE, 120, &[&agent])
}

/// One run, since `jfr view` fails on several.
fn of_the_jdk(lab: &Lab, path: &Path, seconds: u32) -> Result<PathBuf> {
    let recording =
        "-XX:StartFlightRecording:settings=profile,jdk.ExecutionSample#period=1ms,filename=out.jfr";
    record_javac(lab, path, 1, seconds, &[recording, "-XX:FlightRecorderOptions:stackdepth=2048"])
}

/// Unless `path` has been kept, fills it with runs of javac until it has `bytes`.
fn record_javac(
    lab: &Lab,
    path: &Path,
    bytes: u64,
    seconds: u32,
    options: &[&str],
) -> Result<PathBuf> {
    if path.exists() {
        return Ok(path.into());
    }
    let partial = path.with_extension("partial");
    while !partial.metadata().is_ok_and(|file| file.len() >= bytes) {
        output(lab.tool("java").args(options).args(["Javac", &seconds.to_string(), JAVA_SOURCES]))?;
        append(&lab.file("out.jfr"), &partial)?;
    }
    fs::rename(partial, path)?;
    Ok(path.into())
}

fn append(from: &Path, to: &Path) -> Result<()> {
    io::copy(&mut File::open(from)?, &mut File::options().create(true).append(true).open(to)?)?;
    Ok(())
}

fn size(path: &Path) -> Result<String> {
    Ok(rounded(fs::metadata(path)?.len() as f64 / MEGABYTE as f64, 2) + " MB")
}
