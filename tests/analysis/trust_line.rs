//! The trust line claims only what the inputs record, and `report` and `diff` warn of bad coverage.

use std::fs;

use cupper_jfr::{Accounting, Event, Kind, Loss, Sample};
use serde_json::json;

use super::script::Script;
use super::{MILLISECOND, START, json, stdout};
use crate::rig::Folder;

/// Starts a recording of a process that used 10 s of CPU time, with equal samples in `App.work`.
fn start_recording(directory: &Folder, name: &str, sample_count: u64, millis: u64) -> Script {
    let mut script = Script::new(directory, name, &[Kind::Cpu]);
    let sample = script.sample(Kind::Cpu, ("work", ""), &[]);
    script.repeat(Sample { weight: millis * MILLISECOND, ..sample }, 0..sample_count);
    script
}

fn get_trust_line(directory: &Folder, arguments: &str) -> String {
    json(directory, &format!("report {arguments}"))["trust"].as_str().unwrap().into()
}

#[test]
fn coverage_beyond_sampling_error_gives_a_warning() {
    let directory = Folder::new();
    start_recording(&directory, "good.jfr", 1000, 10);
    for (sample_count, millis, expected) in [
        (970, 10, None),
        (20, 400, None),
        (800, 10, Some("explain only 80.0% of the process's 10.00 s")),
        (1200, 10, Some("add up to 120.0% of the process's 10.00 s")),
        (4, 5650, Some("add up to 226.0%")),
        (0, 10, Some("explain only 0%")),
    ] {
        start_recording(&directory, "in.jfr", sample_count, millis);
        let report = json(&directory, "report in.jfr");
        assert_eq!(report["coverage"], (sample_count * millis) as f64 / 10_000.0);
        assert_eq!(report["warnings"].as_array().unwrap().len(), expected.iter().len());
        let mut commands = vec!["report in.jfr --show threads"];
        if sample_count > 0 {
            commands.extend(["report in.jfr -m work", "diff good.jfr in.jfr"]);
        }
        for command in commands {
            let output = stdout(&directory, command);
            assert_eq!(output.matches("Warning: ").count(), expected.iter().len(), "{output}");
            assert!(output.contains(expected.unwrap_or("")), "{output}");
        }
    }
}

#[test]
fn excluded_threads_and_the_profiler_give_no_warning() {
    let directory = Folder::new();
    start_recording(&directory, "in.jfr", 500, 10).add(Event::Accounting(Accounting {
        time: START,
        excluded_cpu: 4000 * MILLISECOND,
        profiler_cpu: 1000 * MILLISECOND,
        kinds: [Kind::Cpu].into_iter().collect(),
        ..Accounting::default()
    }));
    assert_eq!(json(&directory, "report in.jfr")["warnings"], json!([]));
}

#[test]
fn lost_time_is_under_its_thread_and_is_no_sample() {
    let directory = Folder::new();
    let mut script = start_recording(&directory, "in.jfr", 600, 10);
    let thread = script.thread("masked", 2);
    for (cause, samples, millis) in [("not sampled", 0, 3000), ("queue full", 100, 1000)] {
        let weight = millis * MILLISECOND;
        let time = START + 5000 * MILLISECOND;
        script.add(Event::Loss(Loss { kind: Kind::Cpu, time, thread, samples, weight, cause }));
    }
    drop(script);
    let expected = "[main tid=1];App.main;App.work 600\n[masked tid=2];[lost: not sampled] 300\n\
                    [masked tid=2];[lost: queue full] 100\n";
    stdout(&directory, "convert in.jfr -o filtered.jfr -X nothing");
    for file in ["in.jfr", "filtered.jfr"] {
        assert_eq!(stdout(&directory, &format!("convert {file} -t -o -")), expected);
        let report = json(&directory, &format!("report {file}"));
        assert_eq!(
            [&report["samples"], &report["effective_samples"]],
            [&json!(600), &json!(600.0)]
        );
        let line = report["trust"].as_str().unwrap();
        assert!(line.contains("| lost 40.0% (not sampled 30.0%, queue full 10.0%) |"), "{line}");
        assert!(line.contains("| 600 samples, one per 10.0 ms"), "{line}");
        let selected =
            json(&directory, &format!("report {file} --thread masked --from 4s --to 6s"));
        assert_eq!([&selected["total"], &selected["samples"]], [4000 * MILLISECOND, 0]);
    }
    assert!(get_trust_line(&directory, "in.jfr").starts_with("Explained 60.0% of 10.00 s CPU"));
}

#[test]
fn inputs_without_accounting_add_no_claims() {
    let directory = Folder::new();
    start_recording(&directory, "own.jfr", 1000, 10);
    stdout(&directory, "convert own.jfr -o copy.pb.gz");
    stdout(&directory, "convert own.jfr -o filtered.jfr -X nothing");
    stdout(&directory, "convert own.jfr -o compat.jfr --compat");
    for file in ["copy.pb.gz", "filtered.jfr", "compat.jfr"] {
        let expected = "10.00 s of CPU time | 1000 samples, one per 10.0 ms";
        assert_eq!(get_trust_line(&directory, file), expected);
        for inputs in [format!("own.jfr {file}"), format!("{file} own.jfr")] {
            let expected = "20.00 s of CPU time | 2000 samples, one per 10.0 ms \
                            | 50.0% is cupper's, which explains 100.0% of 10.00 s CPU";
            assert_eq!(get_trust_line(&directory, &inputs), expected);
            assert_eq!(json(&directory, &format!("report {inputs}"))["warnings"], json!([]));
        }
    }
    fs::write(directory.file("zero.txt"), "main 0\n").unwrap();
    assert_eq!(get_trust_line(&directory, "zero.txt"), "0 samples of unknown weight");
}
