//! How often `cupper diff` raises a false alarm, and how often it finds a method that was made slower.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::lab::{CUPPER, JAVA_SOURCES, Lab, output};
use crate::table::Table;

const PROGRAM: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/java/Build.java");
const METHOD: &str = "Build.index";
const ROUNDS: &str = "150";
/// The comparisons draw their runs from these many.
const SAME_RUNS: usize = 18;
const SLOWER_RUNS: usize = 6;
const COMPARISONS: usize = 20;

pub fn check(lab: &Lab, table: &mut Table, kept: &Path) -> Result<()> {
    table.group("Telling change from noise, with three runs a side");
    output(lab.tool("javac").args(["-Xlint:all", "-Werror", "-d", ".", PROGRAM]))?;
    // The passes that give the method a tenth of the CPU time.
    let trial = share(lab, &[run(lab, kept, "trial", 100)?])?;
    let passes = (100.0 * (1.0 - trial) / trial / 9.0).round() as usize;
    let (mut same, mut slower) = (Vec::new(), Vec::new());
    for index in 0..SAME_RUNS + SLOWER_RUNS {
        let (runs, passes) = if index % 4 == 3 {
            (&mut slower, (passes * 13 + 5) / 10)
        } else {
            (&mut same, passes)
        };
        runs.push(run(lab, kept, &index.to_string(), passes)?);
    }
    let (mut random, mut quiet, mut found) = (fastrand::Rng::with_seed(1), 0, 0);
    for _ in 0..COMPARISONS {
        random.shuffle(&mut same);
        random.shuffle(&mut slower);
        quiet += usize::from(changes(lab, &same[..3], &same[3..6])?.is_empty());
        found += usize::from(
            changes(lab, &same[..3], &slower[..3])?.iter().any(|change| change["name"] == METHOD),
        );
    }
    let [before, after] = [share(lab, &same)?, share(lab, &slower)?].map(|share| 100.0 * share);
    let share = |count: usize| [100.0 * count as f64 / COMPARISONS as f64];
    table.row(
        &format!("Identical code: of {COMPARISONS} comparisons, `diff` is quiet in"),
        "%",
        share(quiet),
    );
    let label =
        format!("`{METHOD}` goes from {before:.1}% to {after:.1}% of the CPU: `diff` names it in");
    table.row(&label, "%", share(found));
    Ok(())
}

/// The recording of a run, which is made unless it has been kept.
fn run(lab: &Lab, kept: &Path, name: &str, passes: usize) -> Result<PathBuf> {
    let path = kept.join(format!("build-{name}-{passes}.jfr"));
    if !path.exists() {
        let agent = lab.agent(CUPPER, "event=ctimer,interval=4ms");
        output(lab.tool("java").args([
            &agent,
            "Build",
            ROUNDS,
            JAVA_SOURCES,
            &passes.to_string(),
        ]))?;
        fs::copy(lab.file("out.jfr"), &path)?;
    }
    Ok(path)
}

fn json(command: &mut Command) -> Result<Value> {
    Ok(serde_json::from_str(&output(command.arg("--json"))?)?)
}

fn share(lab: &Lab, runs: &[PathBuf]) -> Result<f64> {
    let report = json(Command::new(&lab.cupper).args(["report", "--method", METHOD]).args(runs))?;
    let [part, whole] = [&report["methods"][0]["total"], &report["total"]].map(Value::as_f64);
    part.zip(whole).map(|(part, whole)| part / whole).context("the report has no totals")
}

fn changes(lab: &Lab, base: &[PathBuf], new: &[PathBuf]) -> Result<Vec<Value>> {
    let result =
        json(Command::new(&lab.cupper).args(["diff", "--base"]).args(base).arg("--new").args(new))?;
    result["changes"].as_array().cloned().context("the comparison has no changes")
}
