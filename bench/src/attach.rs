//! Attaching to a JVM with 50,000 classes and 1,000 threads.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};

use crate::lab::{Lab, output};
use crate::table::Table;
use crate::{medians, startup};

/// Lets the JVM's compilers and collector go quiet before, and the profiler finish starting after.
const SETTLING: Duration = Duration::from_secs(2);

pub fn compare(lab: &Lab, table: &mut Table) -> Result<()> {
    table.group(startup::GROUP);
    let subjects = [
        (&lab.cupper, ["start", "-e", "ctimer", "-o", "out.jfr"]),
        (&lab.asprof, ["start", "-e", "ctimer", "-f", "out.jfr"]),
    ];
    let runs = Lab::interleave(
        &subjects,
        |_| lab.rounds,
        |(program, arguments)| measure(lab, Command::new(program).args(arguments)),
    )?;
    table.row(
        "Attaching: from the command to the first sample",
        " ms",
        medians(&runs, |run| run[0]),
    );
    table.row("Attaching: time at safepoints", " ms", medians(&runs, |run| run[1]));
    Ok(())
}

/// Milliseconds until the first sample, and in all safepoints from the command on.
fn measure(lab: &Lab, attach: &mut Command) -> Result<[f64; 2]> {
    let (times, log) = (lab.file("times"), lab.file("safepoints"));
    let mut java = lab.tool("java");
    java.env("LD_PRELOAD", lab.file("stopwatch.so"))
        .env("STOPWATCH", &times)
        .args(["-Xlog:safepoint:safepoints::filecount=0", "Crowd"]);
    let mut java =
        java.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    BufReader::new(java.stdout.as_mut().context("no pipe")?).read_line(&mut String::new())?;
    std::thread::sleep(SETTLING);

    let (logged, start) = (fs::read_to_string(&log)?.len(), SystemTime::UNIX_EPOCH.elapsed()?);
    let attached = output(attach.arg(java.id().to_string()).current_dir(lab.file("")));
    std::thread::sleep(SETTLING);
    let log = fs::read_to_string(&log)?.split_off(logged);
    ensure!(java.wait()?.success(), "the JVM has failed");
    attached?;

    let number_after =
        |line: &str, label| line.split_once(label)?.1.split(' ').next()?.parse::<u64>().ok();
    let first = fs::read_to_string(times)?
        .lines()
        .find_map(|line| number_after(line, "first "))
        .context("no sample")?;
    let stopped: u64 = log.lines().filter_map(|line| number_after(line, "Total: ")).sum();
    Ok([
        Duration::from_nanos(first).checked_sub(start).context("no sample")?,
        Duration::from_nanos(stopped),
    ]
    .map(|time| time.as_secs_f64() * 1000.0))
}
