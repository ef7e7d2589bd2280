//! Every output uses Kish's effective sample count, and counts stay proportional to unequal weights.

use cupper_jfr::{Kind, Sample};
use serde_json::{Value, json};

use super::script::Script;
use super::{MILLISECOND, json, stdout};
use crate::rig::{Collapsed, Folder};

/// Writes CPU samples given as a method of `App`, a sample count and the microseconds of each. The
/// process used 10 s.
fn write_recording(directory: &Folder, name: &str, groups: &[(&str, u64, u64)]) {
    let mut script = Script::new(directory, name, &[Kind::Cpu]);
    for &(method, sample_count, micros) in groups {
        let sample = script.sample(Kind::Cpu, (method, ""), &[]);
        script.repeat(Sample { weight: 1000 * micros, ..sample }, 0..sample_count);
    }
}

fn get_finding_kinds(report: &Value) -> Vec<&Value> {
    report["findings"].as_array().unwrap().iter().map(|finding| &finding["kind"]).collect()
}

#[test]
fn every_output_has_the_effective_count() {
    let directory = Folder::new();
    // 10² / (4 × 2² + 200 × 0.01²) = 6.2
    write_recording(&directory, "in.jfr", &[("heavy", 4, 2_000_000), ("light", 200, 10_000)]);
    stdout(&directory, "convert in.jfr -o out.html -o out.svg -o out.txt");
    for output in [
        stdout(&directory, "report in.jfr"),
        stdout(&directory, "info in.jfr"),
        stdout(&directory, "diff in.jfr in.jfr"),
        directory.read("out.html"),
        directory.read("out.svg"),
        directory.read("out.txt"),
    ] {
        assert!(output.contains("204 samples (6.2 effective)"), "{output}");
    }
    let report = json(&directory, "report in.jfr");
    let info = json(&directory, "info in.jfr");
    let diff = json(&directory, "diff in.jfr in.jfr");
    for counts in [&report, &info["profiles"][0], &diff["base"]] {
        assert_eq!([&counts["samples"], &counts["effective_samples"]], [&json!(204), &json!(6.2)]);
    }
    assert_eq!(get_finding_kinds(&report)[0], "few_samples");
    assert!(stdout(&directory, "report in.jfr -m heavy").contains("up to ±30.9 points"));

    let filtered = json(&directory, "report in.jfr -I light");
    assert_eq!(filtered["effective_samples"], 200.0);
    assert!(!get_finding_kinds(&filtered).contains(&&json!("few_samples")));
}

#[test]
fn diff_does_not_take_a_few_heavy_samples_for_a_change() {
    let directory = Folder::new();
    let count_changes = |base: &[_], new: &[_]| {
        write_recording(&directory, "base.jfr", base);
        write_recording(&directory, "new.jfr", new);
        json(&directory, "diff base.jfr new.jfr")["changes"].as_array().unwrap().len()
    };
    // In both comparisons `pool` goes from 60% to 20%.
    let light = ("rest", 2000, 1000);
    let heavy_base = [("pool", 3, 2_000_000), ("batch", 1, 2_000_000), light];
    let heavy_new = [("pool", 1, 2_000_000), ("batch", 3, 2_000_000), light];
    assert_eq!(count_changes(&heavy_base, &heavy_new), 0);
    let equal_base = [("pool", 6000, 1000), ("batch", 2000, 1000), light];
    let equal_new = [("pool", 2000, 1000), ("batch", 6000, 1000), light];
    assert_eq!(count_changes(&equal_base, &equal_new), 2);
}

#[test]
fn counts_are_proportional_to_unequal_weights() {
    let directory = Folder::new();
    let mut script = Script::new(&directory, "in.jfr", &[Kind::Cpu]);
    let [short, long] = ["short", "long"].map(|name| script.sample(Kind::Cpu, (name, ""), &[]));
    // No period is recorded, and the least weight is not one.
    script.repeat(Sample { weight: 1, ..short }, [0]);
    for time in (0..10_000).step_by(20) {
        script.repeat(Sample { weight: 4 * MILLISECOND, ..short }, [time]);
        script.repeat(Sample { weight: 16 * MILLISECOND, ..long }, [time + 10]);
    }
    drop(script);
    stdout(&directory, "convert in.jfr -o out.hprof.txt -o out.pb.gz -o out.firefox.json");
    stdout(&directory, "convert in.jfr -o compat.jfr --compat");
    for file in ["in.jfr", "out.hprof.txt", "out.pb.gz", "compat.jfr"] {
        let stacks = Collapsed::parse(&stdout(&directory, &format!("convert {file} -o -")));
        for (method, expected) in [("App.short", 200.0), ("App.long", 801.0)] {
            assert!((stacks.under(method) - expected).abs() <= 1.0, "{file}: {stacks:?}");
        }
    }
    let firefox: Value = serde_json::from_str(&directory.read("out.firefox.json")).unwrap();
    let samples = &firefox["threads"][0]["samples"];
    let mut counts = std::collections::BTreeMap::<_, u64>::new();
    for (index, stack) in samples["stack"].as_array().unwrap().iter().enumerate() {
        *counts.entry(stack.as_u64()).or_default() += samples["weight"][index].as_u64().unwrap();
    }
    let mut counts: Vec<_> = counts.into_values().collect();
    counts.sort_unstable();
    assert!(counts[0].abs_diff(200) <= 1 && counts[1].abs_diff(801) <= 1, "{counts:?}");
}
