//! Allocations, locks, counters and pauses, and the JDK's own chunks beside cupper's.

use std::fs;

use cupper_jfr::{Counter, Event, Kind, Pause, Sample, State};
use serde_json::json;

use super::other_readers::{installed, output, words};
use super::script::Script;
use super::{MILLISECOND, START, json, run, stdout};
use crate::rig::{Folder, Jdk};

fn folder_with_events() -> Folder {
    let (folder, faults) = (Folder::new(), Kind::Counter(Counter::all().next().unwrap()));
    let kinds = [faults, Kind::Lock, Kind::NativeLock, Kind::Malloc, Kind::Alloc];
    let mut script = Script::new(&folder, "in.jfr", &kinds);
    let owner = script.thread("owner", 2);
    for (kind, place, weight, size, count) in [
        (Kind::Alloc, ("small", "java/lang/String"), 2400, 24, 100),
        (Kind::Alloc, ("large", "[[I"), 24_000, 12_000, 30),
        (Kind::Malloc, ("open", ""), 1000, 10, 2),
        (Kind::NativeLock, ("open", ""), 5000, 0, 1),
        (faults, ("touch", ""), 64, 0, 3),
    ] {
        let sample = script.sample(kind, place, &[]);
        script.repeat(Sample { weight, size, ..sample }, 0..count);
    }
    for (class, state, holder, span, count) in
        [("Cache", State::Blocked, owner, 900, 1), ("Queue", State::Parked, 0, 1, 10)]
    {
        let (span, weight) = (span * MILLISECOND, span.max(10) * MILLISECOND);
        let wait = script.sample(Kind::Lock, ("get", class), &[]);
        script.repeat(Sample { state, holder, span, weight, ..wait }, 0..count);
    }
    script.add(Event::Pause(Pause { time: START, duration: 2000 * MILLISECOND, collection: 1 }));
    folder
}

#[test]
fn each_event_has_its_unit_and_its_words_and_survives_a_filter() {
    let folder = folder_with_events();
    stdout(&folder, "convert in.jfr -o out.jfr -X nothing");
    assert_eq!(json(&folder, "report in.jfr")["event"], "alloc");
    for (event, unit, total, trust) in [
        ("alloc", "bytes", 960_000, "960.0 kB allocated |"),
        ("alloc-objects", "count", 10_060, "960.0 kB allocated |"),
        ("lock", "nanoseconds", 1_000_000_000, "1.00 s of waiting for locks"),
        ("nativemem", "bytes", 2000, "2.0 kB of native memory allocated |"),
        ("nativelock", "nanoseconds", 5000, "5.0 µs of waiting for native locks"),
        ("page-faults", "count", 192, "192 page-faults |"),
    ] {
        let report = json(&folder, &format!("report in.jfr -e {event}"));
        assert_eq!([&report["unit"], &report["total"]], [&json!(unit), &json!(total)]);
        assert!(report["trust"].as_str().unwrap().starts_with(trust), "{report}");
        stdout(&folder, &format!("convert in.jfr -e {event} -o out.pb.gz"));
        for file in ["out.jfr", "out.pb.gz"] {
            let copy = json(&folder, &format!("report {file} -e {event}"));
            for key in ["unit", "total", "samples", "holders"] {
                assert_eq!(copy[key], report[key], "{key} of {event} in {file}");
            }
        }
        let copy = json(&folder, &format!("report out.jfr -e {event}"));
        for key in ["methods", "classes", "findings", "states"] {
            assert_eq!(copy[key], report[key], "{key} of {event}");
        }
    }
}

#[test]
fn allocations_are_bytes_and_objects() {
    let folder = folder_with_events();
    let report = json(&folder, "report in.jfr");
    let expected = json!([
        { "name": "int[][]", "total": 720_000, "objects": 60 },
        { "name": "java.lang.String", "total": 240_000, "objects": 10_000 },
    ]);
    assert_eq!(report["classes"], expected);
    assert_eq!([&report["methods"][0]["objects"], &report["lines"][1]["objects"]], [60, 10_000]);
    // Counting the samples would give the large arrays a quarter, and not three.
    stdout(&folder, "convert in.jfr -o out.jfr -X nothing");
    for file in ["in.jfr", "out.jfr"] {
        assert_eq!(
            stdout(&folder, &format!("convert {file} -o -")),
            "App.main;App.large;int[][] 98\nApp.main;App.small;java.lang.String 32\n"
        );
    }
    let Some(pprof) = installed("pprof") else { return };
    stdout(&folder, "convert in.jfr -o out.pb.gz");
    for (index, total) in [("alloc", "960000B"), ("alloc-objects", "10060"), ("samples", "130")] {
        let (index, unit) =
            (format!("-sample_index={index}"), if index == "alloc" { "B" } else { "minimum" });
        let top = words(&output(&folder, &[&pprof, "-top", "-unit", unit, &index, "out.pb.gz"]));
        assert!(top.contains(&format!("of {total} total")), "{top}");
    }
}

#[test]
fn the_number_of_objects_is_unbiased_where_a_sample_stands_for_a_fraction() {
    let folder = Folder::new();
    let mut script = Script::new(&folder, "in.jfr", &[Kind::Alloc]);
    let sample = script.sample(Kind::Alloc, ("large", "[B"), &[]);
    script.repeat(Sample { weight: 1400, size: 1000, ..sample }, 0..5000);
    drop(script);
    let objects = json(&folder, "report in.jfr")["objects"].as_u64().unwrap();
    assert!(objects.abs_diff(7000) < 100, "{objects}");
}

#[test]
fn native_memory_is_charged_to_the_allocators_caller() {
    let report = json(&folder_with_events(), "report in.jfr -e nativemem");
    assert_eq!(
        report["methods"],
        json!([{ "name": "App.open", "self": 2000, "total": 2000, "objects": 200 }])
    );
}

#[test]
fn locks_have_classes_holders_and_real_waits() {
    let folder = folder_with_events();
    let report = json(&folder, "report in.jfr -e lock");
    let row = |name, milliseconds| json!({ "name": name, "total": milliseconds * MILLISECOND });
    assert_eq!(report["classes"], json!([row("Cache", 900), row("Queue", 100)]));
    assert_eq!(report["holders"], json!([row("owner tid=2", 900), row("[unknown]", 100)]));
    assert!(report["trust"].to_string().contains("the longest 900.0 ms"));
    let held = json(&folder, "report in.jfr -e lock --label lock.holder=owner*");
    assert_eq!(held["total"], 900 * MILLISECOND);
}

jvm_test!(the_jdk_reads_filtered_events_and_its_own_do_not_count_twice, default: [25]);
fn the_jdk_reads_filtered_events_and_its_own_do_not_count_twice(jdk: &Jdk) {
    let folder = folder_with_events();
    stdout(&folder, "convert in.jfr -o out.jfr -X nothing");
    let view = |name| words(&output(&folder, &[&jdk.tool("jfr"), "view", name, "out.jfr"]));
    assert!(view("allocation-by-class").contains("int[][] 75.00%"));
    assert!(view("contention-by-class").contains("Cache 1 900 ms"));

    // Its chunks have no type of cupper's.
    let own = fs::read(folder.file("in.jfr")).unwrap();
    let mut foreign = own.clone();
    for start in (0..own.len()).filter(|&start| own[start..].starts_with(b"cupper.")) {
        foreign[start] = b'k';
    }
    fs::write(folder.file("both.jfr"), [own, foreign].concat()).unwrap();
    stdout(&folder, "convert both.jfr -o whole.jfr");
    stdout(&folder, "convert both.jfr -o filtered.jfr -X nothing");
    for file in ["both.jfr", "whole.jfr", "filtered.jfr"] {
        let report = json(&folder, &format!("report {file}"));
        assert_eq!([&report["event"], &report["total"]], [&json!("alloc"), &json!(960_000)]);
        let mut findings = report["findings"].as_array().unwrap().iter();
        assert_eq!(findings.find(|one| one["kind"] == "gc_pauses").unwrap()["share"], 0.2);
    }
    assert_eq!(json(&folder, "report whole.jfr -e alloc-jdk")["total"], 960_000);
    run(&folder, "report filtered.jfr -e alloc-jdk").refused("no event \"alloc-jdk\"");
}
