//! Known values of the files in `../shared`: other profilers' recordings, and the released version's.

use std::fs;
use std::path::Path;

use serde_json::Value;

use super::{MILLISECOND, json, stdout};
use crate::rig::{Collapsed, Folder, JAVA_SOURCES, say_skipped};

/// Returns a directory with a copy of `../shared/{path}` as `in.jfr`, or None after reporting a skip.
fn copy_shared_file(path: &str) -> Option<Folder> {
    let source = Path::new(JAVA_SOURCES).join("../../../shared").join(path);
    if !source.exists() {
        say_skipped(&format!("../shared/{path}, which is absent"));
        return None;
    }
    let directory = Folder::new();
    fs::copy(source, directory.file("in.jfr")).unwrap();
    Some(directory)
}

fn get_total(directory: &Folder, arguments: &str) -> u64 {
    json(directory, &format!("report in.jfr --show threads {arguments}"))["total"].as_u64().unwrap()
}

#[test]
fn released_recordings_keep_their_totals() {
    let Some(directory) = copy_shared_file("released/totals.json") else { return };
    let totals: Value = serde_json::from_str(&directory.read("in.jfr")).unwrap();
    for (file, events) in totals.as_object().unwrap() {
        let directory = copy_shared_file(&format!("released/{file}")).unwrap();
        for (event, expected) in events.as_object().unwrap() {
            let text = stdout(&directory, &format!("convert in.jfr -e {event} --total -o -"));
            assert_eq!(
                Some(Collapsed::parse(&text).total()),
                expected.as_f64(),
                "{event} in {file}"
            );
        }
    }
}

#[test]
fn async_profiler_wall_batches_are_spread_over_time() {
    const THREAD_COUNT: u64 = 32;
    let Some(directory) = copy_shared_file("recordings/ap-wall.jfr.gz") else { return };
    let first_part = get_total(&directory, "--to 250ms");
    let limit = THREAD_COUNT * 250 * MILLISECOND;
    assert!((limit / 4..=limit).contains(&first_part), "{first_part}");
    assert_eq!(first_part + get_total(&directory, "--from 250ms"), get_total(&directory, ""));
}

#[test]
fn old_live_objects_and_waits_do_not_stretch_the_time_axis() {
    let Some(directory) = copy_shared_file("recordings/dd-jafar-tck.jfr") else { return };
    let seconds = json(&directory, "info in.jfr")["seconds"].as_f64().unwrap();
    let page = stdout(&directory, "convert in.jfr -f html -o -");
    let (_, script) = page.split_once("application/json\">").unwrap();
    let data: Value = serde_json::from_str(script.split_once('<').unwrap().0).unwrap();
    for event in data["events"].as_array().unwrap() {
        let [slots, step] = ["slots", "step"].map(|key| event["timeline"][key].as_f64().unwrap());
        let axis_seconds = slots * step / 1e9;
        assert!(
            (seconds..seconds + 1.0).contains(&axis_seconds),
            "{}: {axis_seconds}",
            event["name"]
        );
    }
}

#[test]
fn jdk_parks_are_spread_over_their_duration() {
    let Some(directory) = copy_shared_file("recordings/jdk11-aarch64.jfr") else { return };
    let report = json(&directory, "report in.jfr -e park --from 1s --to 1100ms -n 0");
    let totals: Vec<_> = report["threads"]
        .as_array()
        .unwrap()
        .iter()
        .map(|row| row["total"].as_u64().unwrap())
        .collect();
    // Each thread's overlap with that range, from the start times and durations in `jfr print`.
    assert_eq!(totals, [70_633_279, 67_355_853]);
}

#[test]
fn foreign_recordings_have_no_accounting_in_the_trust_line() {
    for name in ["ap-lock.jfr", "ap-multichunk.jfr", "jdk15-multichunk.jfr", "dd-jafar-tck.jfr"] {
        let Some(directory) = copy_shared_file(&format!("recordings/{name}")) else { return };
        let line = json(&directory, "report in.jfr --show threads")["trust"].to_string();
        for claim in ["Explained", " 0%", "profiler cost"] {
            assert!(!line.contains(claim), "{name}: {line}");
        }
    }
}

#[test]
fn foreign_allocation_counts_are_proportional_to_weights() {
    let Some(directory) = copy_shared_file("recordings/dd-alloc-sample.jfr.gz") else { return };
    let [counts, weights] = ["", "--total"].map(|option| {
        Collapsed::parse(&stdout(&directory, &format!("convert in.jfr -e alloc -o - {option}")))
    });
    assert_eq!(counts.total(), 10_694.0);
    let counts_by_stack: std::collections::HashMap<_, _> = counts.0.iter().cloned().collect();
    for (stack, weight) in &weights.0 {
        let expected = *weight as f64 / weights.total() * counts.total();
        let count = counts_by_stack.get(stack).copied().unwrap_or(0);
        assert!((count as f64 - expected).abs() <= 1.0, "{stack}: {count} for {expected}");
    }
}
