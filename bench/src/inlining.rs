//! Which inlined method and line each profiler blames. `docs/accuracy.md` has the method.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

use crate::lab::{ASYNC_PROFILER, CUPPER, JFR, Lab, figure, figures, output};

const SOURCE_DIRECTORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/inlining");
const MILLISECONDS_PER_CASE: &str = "800";
const MIN_SAMPLE_COUNT: f64 = 100.0;
/// cupper's error should exceed that of the better peer by at most this many points.
const MAX_LAG: f64 = 5.0;

const JVM_OPTIONS: [&str; 11] = [
    "-Xms1g",
    "-Xmx1g",
    "-Xmn64m",
    "-XX:+UseG1GC",
    "-Xbatch",
    "-XX:CompileCommand=quiet",
    "-XX:CompileCommand=dontinline,Cases::loop*",
    "-XX:CompileCommand=inline,Cases::measured*",
    // The two agents turn this on by themselves, and JFR does not.
    "-XX:+UnlockDiagnosticVMOptions",
    "-XX:+DebugNonSafepoints",
    "-XX:+UnlockExperimentalVMOptions",
];

const JFR_SETTINGS: &str = r#"<configuration version="2.0"><event name="jdk.ExecutionSample">
<setting name="enabled">true</setting><setting name="period">1 ms</setting></event></configuration>"#;

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Compiler {
    C1,
    C2,
    Graal,
}

/// One case under one profiler, in percent of the loop's time.
struct Measurement {
    truth: f64,
    /// NaN if the profiler has fewer than `MIN_SAMPLE_COUNT` samples of the case.
    share: f64,
    imprecise: f64,
}

impl Measurement {
    fn get_error(&self) -> f64 {
        self.share - self.truth
    }
}

pub fn compare_profilers(
    lab: &Lab,
    compilers: &[Compiler],
    graal_home: Option<&Path>,
) -> Result<()> {
    let source_path = |class| format!("{SOURCE_DIRECTORY}/{class}.java");
    let sources = ["Cases", "Timing", "Shares"].map(source_path);
    output(lab.tool("javac").args(["--release", "11", "-d", "."]).args(sources))?;
    fs::write(lab.file("samples.jfc"), JFR_SETTINGS)?;
    let source = fs::read_to_string(source_path("Cases"))?;
    let cases = list_cases(&source);

    println!("\n| Compiler | Case | Truth | cupper | async-profiler | JFR | Imprecise |");
    println!("|---|---|--:|--:|--:|--:|--:|");
    let mut all_errors = Vec::new();
    for &compiler in compilers {
        let (java_home, option) = match compiler {
            Compiler::C1 => (&*lab.java_home, "-XX:TieredStopAtLevel=1"),
            Compiler::C2 => (&*lab.java_home, "-XX:TieredStopAtLevel=4"),
            Compiler::Graal => {
                (graal_home.context("Graal needs --graal-home")?, "-XX:+UseJVMCICompiler")
            }
        };
        let measure = |profiler| measure_cases(lab, java_home, option, profiler, &cases);
        let runs = [measure(CUPPER)?, measure(ASYNC_PROFILER)?, measure(JFR)?];
        let mut errors = Vec::new();
        for (index, case) in cases.iter().enumerate() {
            let Measurement { truth, imprecise, .. } = runs[CUPPER][index];
            let row = runs.each_ref().map(|run| run[index].get_error());
            let cells = row.map(|error| format_cell(error, format!("{error:+.1}"))).join(" | ");
            println!("| {compiler:?} | {case} | {truth:.0}% | {cells} | {imprecise:.0}% |");
            errors.push(row.map(f64::abs));
        }
        print_mean(&format!("{compiler:?}"), &errors);
        all_errors.extend(errors);
    }
    print_mean("All", &all_errors);
    let is_lagging = |row: &&[f64; 3]| row[CUPPER] > row[ASYNC_PROFILER].min(row[JFR]) + MAX_LAG;
    println!(
        "\ncupper is more than {MAX_LAG} points worse than the better peer in {} of {} rows.",
        all_errors.iter().filter(is_lagging).count(),
        all_errors.len()
    );
    Ok(())
}

fn list_cases(source: &str) -> Vec<&str> {
    let declarations = source.split("static long loop").skip(1);
    let names = declarations.filter_map(|declaration| declaration.split('(').next());
    names.filter(|&name| name != "Baseline").collect()
}

/// Runs all `cases` in one JVM, which also measures the truth for its own compiled code.
fn measure_cases(
    lab: &Lab,
    java_home: &Path,
    compiler_option: &str,
    profiler: usize,
    cases: &[&str],
) -> Result<Vec<Measurement>> {
    let profiler_option = match profiler {
        JFR => "-XX:StartFlightRecording=settings=./samples.jfc,filename=out.jfr".into(),
        _ => lab.agent(profiler, "event=cpu-clock,interval=1ms"),
    };
    let mut java = Command::new(java_home.join("bin/java"));
    java.current_dir(lab.file(".")).args(JVM_OPTIONS).args([compiler_option, &profiler_option]);
    let truths = output(java.args(["Timing", MILLISECONDS_PER_CASE]).args(cases))?;
    let shares = output(lab.tool("java").args([
        "Shares",
        "out.jfr",
        &format!("{SOURCE_DIRECTORY}/Cases.java"),
    ]))?;
    let parse_case = |&case| {
        let (share, imprecise) = match figures(&shares, case).collect::<Vec<_>>()[..] {
            [sample_count, share, imprecise] if sample_count >= MIN_SAMPLE_COUNT => {
                (share, imprecise)
            }
            _ => (f64::NAN, f64::NAN),
        };
        ensure!(profiler != CUPPER || share.is_finite(), "cupper has too few samples of {case}");
        Ok(Measurement { truth: figure(&truths, case), share, imprecise })
    };
    cases.iter().map(parse_case).collect()
}

fn print_mean(label: &str, errors: &[[f64; 3]]) {
    let cells = [CUPPER, ASYNC_PROFILER, JFR].map(|profiler| {
        let measured: Vec<_> =
            errors.iter().map(|row| row[profiler]).filter(|error| error.is_finite()).collect();
        let mean = measured.iter().sum::<f64>() / measured.len() as f64;
        format_cell(mean, format!("**{mean:.1}**"))
    });
    println!("| **{label}** | **Mean absolute error** | | {} | |", cells.join(" | "));
}

fn format_cell(value: f64, text: String) -> String {
    if value.is_finite() { text } else { "no samples".into() }
}
