//! What a profiler adds to a program that does nothing.

use anyhow::Result;

use crate::lab::{Lab, time_and_memory};
use crate::medians;
use crate::table::Table;

pub const GROUP: &str = "Starting";
const RUNS_PER_ROUND: usize = 20;

pub fn compare(lab: &Lab, table: &mut Table) -> Result<()> {
    table.group(GROUP);
    let subjects: Vec<&[String]> = [&[][..]]
        .into_iter()
        .chain(lab.profilers.iter().map(|profiler| &profiler.options[..]))
        .collect();
    let rounds = lab.rounds * RUNS_PER_ROUND;
    let runs = Lab::interleave(&subjects, |_| rounds, |options| measure(lab, options))?;
    for (index, (name, unit)) in [("Time", " ms"), ("Peak memory", " MB")].into_iter().enumerate() {
        let figures = medians(&runs, |run| run[index]);
        let (alone, profiled) = (figures[0], &figures[1..]);
        let label = format!("{name} added to hello world ({alone:.1}{unit} alone)");
        table.row(&label, unit, profiled.iter().map(|figure| figure - alone));
    }
    Ok(())
}

fn measure(lab: &Lab, options: &[String]) -> Result<[f64; 2]> {
    let _ = std::fs::remove_file(lab.file("out.jfr"));
    time_and_memory(lab.tool("java").args(options).arg("Hello"))
}
