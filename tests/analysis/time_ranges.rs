//! `--from` and `--to` take the part of a wait, a pause or a leak that lies in the range.

use cupper_jfr::{Collections, Event, Kind, Pause, Release, Sample, ThreadTime};

use super::script::Script;
use super::{MILLISECOND, START, json, stdout};
use crate::rig::Folder;

const SECOND: u64 = 1000 * MILLISECOND;

#[test]
fn a_sample_with_a_duration_is_spread_over_it() {
    let directory = Folder::new();
    // The wall sample is one unmounted virtual thread that stands for 100.
    for (kind, event, factor) in [
        (Kind::Lock, "lock", 1),
        (Kind::NativeLock, "nativelock", 1),
        (Kind::Safepoint, "safepoint", 1),
        (Kind::Wall, "wall", 100),
    ] {
        let mut script = Script::new(&directory, "in.jfr", &[kind]);
        let sample = script.sample(kind, ("wait", ""), &[]);
        script.repeat(Sample { span: 8 * SECOND, weight: factor * 8 * SECOND, ..sample }, [1000]);
        drop(script);
        for (range, seconds) in
            [("--to 1s", 0), ("--to 2s", 1), ("--from 2s --to 5s", 3), ("--from 5s", 4)]
        {
            let report = json(&directory, &format!("report in.jfr -e {event} {range}"));
            assert_eq!(report["total"], factor * seconds * SECOND, "{event} {range}");
            assert_eq!(report["samples"], seconds.min(1), "{event} {range}");
        }
        stdout(&directory, "convert in.jfr -o part.jfr --from 2s --to 5s");
        assert_eq!(json(&directory, "report part.jfr --to 1s")["total"], factor * SECOND);
    }
}

#[test]
fn pauses_and_thread_times_are_clipped() {
    let directory = Folder::new();
    let mut script = Script::new(&directory, "in.jfr", &[Kind::Wall]);
    let sample = script.sample(Kind::Wall, ("wait", ""), &[]);
    script.repeat(Sample { count: 200, span: 10 * SECOND, weight: 10 * SECOND, ..sample }, [0]);
    let parts = [2 * SECOND, 0, 0, 0, 8 * SECOND, 0];
    script.add(Event::ThreadTime(ThreadTime { time: START, thread: sample.thread, parts }));
    script.add(Event::Pause(Pause { time: START + SECOND, duration: 4 * SECOND, collection: 1 }));
    drop(script);
    for (arguments, paused_share, cpu_millis) in [
        ("", 0.4, 2000),
        ("--to 2s", 0.5, 400),
        ("--from 4s --to 8s", 0.25, 800),
        // The pauses of two JVMs overlap.
        ("in.jfr", 0.4, 4000),
    ] {
        let report = json(&directory, &format!("report in.jfr {arguments}"));
        let mut findings = report["findings"].as_array().unwrap().iter();
        let finding = findings.find(|finding| finding["kind"] == "gc_pauses").unwrap();
        assert_eq!(finding["share"], paused_share, "{arguments}");
        assert_eq!(report["thread_times"][0]["onCpu"], cpu_millis * MILLISECOND, "{arguments}");
    }
}

#[test]
fn a_leak_shows_in_a_range_without_a_collection() {
    let directory = Folder::new();
    let mut script = Script::new(&directory, "in.jfr", &[Kind::Live]);
    let [leak, garbage] =
        ["leak", "garbage"].map(|name| script.sample(Kind::Live, (name, "[B"), &[]));
    let collection_time = START + 9 * SECOND;
    for second in 0..8 {
        let id = 1 + 2 * second;
        script.repeat(Sample { weight: 1000, size: 1000, id, ..leak }, [1000 * second]);
        script.repeat(Sample { weight: 7, size: 7, id: id + 1, ..garbage }, [1000 * second]);
        script.add(Event::Release(Release { time: collection_time, id: id + 1 }));
    }
    script.add(Event::Collections(Collections {
        time: collection_time,
        count: 1,
        ..Collections::default()
    }));
    // A rotation repeats a live object with the time of the next file.
    script.repeat(Sample { weight: 1000, size: 1000, id: 1, ..leak }, [3500]);
    drop(script);
    for (range, expected) in [("--from 3s --to 4s", 1000), ("--to 4s", 4000), ("--from 1s", 7000)] {
        assert_eq!(
            json(&directory, &format!("report in.jfr {range}"))["total"],
            expected,
            "{range}"
        );
    }
}
