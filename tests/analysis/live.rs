//! Objects and blocks that count only while they are live.

use cupper_jfr::{Collections, Event, Kind, Release, Sample};
use serde_json::json;

use super::script::Script;
use super::{MILLISECOND, START, json, run, stdout};
use crate::rig::Folder;

const JVM: u32 = 7;

fn id(jvm: u32, number: u64) -> u64 {
    u64::from(jvm) << 32 | number
}

/// A collection ends each second. `App.leak` keeps 1,000 bytes before each, `App.start` 30,000 once, and
/// what `App.work` makes before each is freed two later, which `late.jfr` says.
fn folder_with_leak() -> Folder {
    let folder = Folder::new();
    let [mut early, mut late] =
        ["early.jfr", "late.jfr"].map(|name| Script::new(&folder, name, &[Kind::Live]));
    let [leak, start, work] =
        ["leak", "start", "work"].map(|method| early.sample(Kind::Live, (method, "[B"), &[]));
    early.repeat(Sample { weight: 30_000, size: 30_000, id: id(JVM, 1), ..start }, [0]);
    for born in 0..10 {
        let (second, number) = (1000 * u64::from(born), u64::from(born));
        let object = |id, sample| Sample { weight: 1000, size: 100, born, id, ..sample };
        early.repeat(object(id(JVM, 100 + number), leak), [second + 1]);
        early.repeat(object(id(JVM, 200 + number), work), [second + 1]);
        let time = START + (second + 999) * MILLISECOND;
        late.add(Event::Collections(Collections {
            time,
            jvm: JVM,
            count: born + 1,
            confirmed_count: born + 1,
            max_heap_bytes: 0,
        }));
        if born > 0 {
            late.add(Event::Release(Release { time, id: id(JVM, 199 + number) }));
        }
    }
    // It has met no collection in its own JVM.
    early.repeat(Sample { weight: 5, size: 5, id: id(JVM + 1, 1), ..work }, [0]);
    folder
}

#[test]
fn what_is_freed_in_any_input_counts_in_no_output() {
    let folder = folder_with_leak();
    let expected = "App.main;App.leak;byte[] 10000\nApp.main;App.start;byte[] 30000\nApp.main;App.work;byte[] 1000\n";
    stdout(&folder, "convert early.jfr late.jfr -o whole.jfr -o out.pb.gz");
    stdout(&folder, "convert early.jfr late.jfr -o filtered.jfr -I main");
    for inputs in [
        "early.jfr late.jfr",
        "late.jfr early.jfr",
        "early.jfr late.jfr early.jfr",
        "whole.jfr",
        "filtered.jfr",
        "out.pb.gz",
    ] {
        assert_eq!(
            stdout(&folder, &format!("convert {inputs} --total -o -")),
            expected,
            "{inputs}"
        );
        let report = json(&folder, &format!("report {inputs}"));
        assert_eq!(
            [&report["objects"], &report["generations"][0]["oldest"]],
            [111, 10],
            "{inputs}"
        );
        assert!(report["trust"].as_str().unwrap().starts_with("41.0 kB still live"), "{report}");
    }
    let report = json(&folder, "report early.jfr late.jfr");
    assert!(report["trust"].to_string().contains("5 B more awaits a collection"), "{report}");
    assert_eq!(json(&folder, "diff whole.jfr whole.jfr")["new"]["total"], 41_000.0);
    assert!(run(&folder, "report early.jfr").stderr.contains("no sampled object has survived"));
}

#[test]
fn a_leak_stands_out_by_its_ages() {
    let folder = folder_with_leak();
    let report = json(&folder, "report early.jfr late.jfr");
    let leak = json!({ "name": "byte[] in App.leak", "total": 10_000, "ages": 10, "oldest": 10, "confirmed_ages": 10 });
    assert_eq!(report["generations"][0], leak);
    let findings = report["findings"].as_array().unwrap().iter();
    let leaks: Vec<_> = findings.filter(|finding| finding["kind"] == "leak").collect();
    assert!(leaks.len() == 1 && leaks[0]["text"].to_string().contains("App.leak"), "{report}");
    let row = |name, total, objects| json!({ "name": name, "total": total, "objects": objects });
    assert_eq!(
        report["ages"],
        json!([
            row("8 to 15", 33_000, 31),
            row("4 to 7", 4000, 40),
            row("2 to 3", 2000, 20),
            row("1", 2000, 20)
        ])
    );
}

/// `App.leak` and `App.cache` allocate 1,000 and 3,000 bytes before each of 30 collections. The twentieth is of
/// the whole heap, and frees what the cache has evicted until then.
fn create_cache_recording(confirmed_count: u32, max_heap_bytes: u64) -> Folder {
    let folder = Folder::new();
    let mut script = Script::new(&folder, "out.jfr", &[Kind::Live]);
    for (method, weight, first_born) in [("leak", 1000, 0), ("cache", 3000, 18)] {
        let sample = script.sample(Kind::Live, (method, "[B"), &[]);
        for born in first_born..30 {
            let id = id(JVM, weight + u64::from(born));
            script.repeat(Sample { weight, size: 100, born, id, ..sample }, [1]);
        }
    }
    let time = START + 2 * MILLISECOND;
    script.add(Event::Collections(Collections {
        time,
        jvm: JVM,
        count: 30,
        confirmed_count,
        max_heap_bytes,
    }));
    folder
}

fn get_leak_findings(report: &serde_json::Value) -> Vec<String> {
    let findings = report["findings"].as_array().unwrap().iter();
    findings
        .filter(|finding| finding["kind"] == "leak")
        .map(|finding| finding["text"].to_string())
        .collect()
}

#[test]
fn possible_garbage_is_counted_in_the_trust_line_and_is_not_the_leak() {
    let folder = create_cache_recording(20, 0);
    stdout(&folder, "convert out.jfr -o filtered.jfr -I main");
    for input in ["out.jfr", "filtered.jfr"] {
        let report = json(&folder, &format!("report {input}"));
        assert!(report["trust"].to_string().contains("unconfirmed 60.6%"), "{report}");
        let leaks = get_leak_findings(&report);
        assert!(leaks.len() == 1 && leaks[0].contains("App.leak"), "{report}");
    }
    let report = json(&create_cache_recording(0, 0), "report out.jfr");
    assert!(report["trust"].to_string().contains("unconfirmed 100"), "{report}");
    let leaks = get_leak_findings(&report);
    assert!(leaks.len() == 2 && leaks.iter().all(|text| text.contains("or garbage")), "{report}");
}

#[test]
fn the_total_never_exceeds_the_heap() {
    for (max_heap_bytes, expected) in [(33_000, 33_000), (1 << 20, 66_000)] {
        let report = json(&create_cache_recording(20, max_heap_bytes), "report out.jfr");
        assert_eq!(report["total"], expected);
    }
}

#[test]
fn an_end_in_time_is_when_life_is_judged() {
    let report = json(&folder_with_leak(), "report early.jfr late.jfr --to 3500ms -X start");
    let row = |name, total, ages, oldest| json!({ "name": name, "total": total, "ages": ages, "oldest": oldest, "confirmed_ages": ages });
    // The objects from 3.001 s survive the collection at 3.999 s, so they were reachable at 3.5 s.
    let expected = [row("byte[] in App.leak", 4000, 3, 3), row("byte[] in App.work", 2000, 1, 1)];
    assert_eq!(report["generations"], json!(expected));
}

#[test]
fn blocks_count_unless_freed_however_they_are_spread_over_files() {
    let (folder, mut random) = (Folder::new(), fastrand::Rng::with_seed(1));
    let mut scripts = ["a", "b", "c"].map(|name| Script::new(&folder, name, &[Kind::Leak]));
    let mut kept = 0;
    for number in 1..5000 {
        let (id, weight) = (id(random.u32(..3), number), random.u64(1..1000));
        let script = &mut scripts[random.usize(..3)];
        let block = script.sample(Kind::Leak, ("open", ""), &[]);
        script.repeat(Sample { id, weight, size: weight, ..block }, [1]);
        if random.bool() {
            let time = START + 2 * MILLISECOND;
            scripts[random.usize(..3)].add(Event::Release(Release { time, id }));
        } else {
            kept += weight;
        }
    }
    drop(scripts);
    for inputs in ["a b c", "c a b", "b c a"] {
        assert_eq!(json(&folder, &format!("report {inputs}"))["total"], kept);
    }
}
