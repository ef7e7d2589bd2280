//! `cupper start`, `dump`, `set`, `stop` and `status`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rustix::process::Signal;

use crate::rig::{
    Collapsed, Comparisons, Folder, JAVA_SOURCES, Jdk, Recording, Run, Service, UNSAMPLED_CPU,
    agent_path, run_alone, wait_until,
};

const SECOND: u64 = 1_000_000_000;

fn read(service: &Service, name: &str) -> Recording {
    Recording::read(&service.folder.file(name))
}

fn seconds_covered(recording: &Recording) -> f64 {
    recording.accounting.iter().map(|span| span.duration).sum::<u64>() as f64 / 1e9
}

fn size_of_folder(folder: &Path) -> u64 {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().metadata().unwrap().len()).sum()
}

jvm_test!(a_recording_is_started_dumped_and_stopped, default);
fn a_recording_is_started_dumped_and_stopped() {
    let service = Service::steady();
    assert!(service.cupper("status").stdout.starts_with("No recording"));
    service.attempt("dump").refused("no recording is running");
    let place = Service::place(&service.cupper("start"));
    service.attempt("start").refused("\"default\" is running already");
    assert_eq!(place.metadata().unwrap().permissions().mode() & 0o077, 0);
    service.wait_seconds(1);
    service.cupper("dump -o early.jfr");
    service.attempt("stop -o missing/late.jfr").refused("cannot write");
    service.wait_seconds(2);
    service.cupper("stop -o late.jfr -o late.html");

    let (early, late) = (read(&service, "early.jfr"), read(&service, "late.jfr"));
    assert!(
        early.samples.len() > 10
            && late.samples.len() > early.samples.len()
            && late.times().starts_with(&early.times())
    );
    assert_eq!(service.folder.file("late.jfr").metadata().unwrap().permissions().mode() & 0o077, 0);
    assert!(!place.exists() && service.proc("timers").is_empty());
}

jvm_test!(files_named_at_the_start_are_written_when_the_jvm_exits, default);
fn files_named_at_the_start_are_written_when_the_jvm_exits() {
    let service = Service::steady();
    service.cupper("start -o out.jfr -o out.html");
    service.attempt("dump -o out.jfr").refused("a running recording is writing");
    service.wait_seconds(1);
    let Service { java, folder, .. } = service;
    java.wait().succeeded();
    assert!(
        folder.read("out.html").contains("Steady.half")
            && !Recording::read(&folder.file("out.jfr")).samples.is_empty()
    );
}

jvm_test!(a_fine_look_leaves_the_background_recording_as_it_was, default);
fn a_fine_look_leaves_the_background_recording_as_it_was() {
    // The durations are wall time, so the sample counts need a whole CPU.
    run_alone();
    let service = Service::steady();
    service.cupper("start -i 5ms -o coarse.jfr --name always");
    service.wait_seconds(1);
    service.cupper("record -i 1ms -d 3s -o fine.jfr");
    service.wait_cpu_seconds(1);
    service.cupper("stop");

    let (coarse, fine) = (read(&service, "coarse.jfr"), read(&service, "fine.jfr"));
    let look = fine.times()[0] + SECOND / 10..*fine.times().last().unwrap();
    assert!(
        coarse
            .samples
            .iter()
            .filter(|sample| look.contains(&sample.time))
            .all(|sample| sample.weight % 5_000_000 == 0)
    );
    assert!(coarse.accounting.iter().all(|span| span.periods[0] == 5_000_000));
    let mut comparisons = Comparisons::new();
    comparisons.add_coverage("coarse", &coarse, 0.04).allow_remainder(UNSAMPLED_CPU);
    comparisons.add_coverage("fine", &fine, 0.04).allow_remainder(UNSAMPLED_CPU);
    comparisons.assert_all();
}

jvm_test!(the_interval_can_be_changed_and_paused, default);
fn the_interval_can_be_changed_and_paused() {
    let service = Service::steady();
    service.cupper("start -o out.jfr");
    assert!(service.cupper("set -i 0").stderr.contains("paused"));
    assert!(
        service.proc("timers").is_empty() && service.cupper("status").stdout.contains("paused")
    );
    let before = read(&service, "out.jfr").samples.len();
    service.wait_seconds(1);
    assert_eq!(read(&service, "out.jfr").samples.len(), before);
    service.cupper("set -i 30ms");
    service.wait_cpu_seconds(6);
    service.cupper("stop");
    let recording = read(&service, "out.jfr");
    assert!(
        recording
            .samples
            .iter()
            .filter(
                |sample| (20_000_000..=40_000_000).contains(&sample.weight) && sample.has("half")
            )
            .count()
            > 5
    );
    let mut comparisons = Comparisons::new();
    comparisons.add_coverage("coverage", &recording, 0.1).allow_remainder(UNSAMPLED_CPU);
    comparisons.assert_all();
}

jvm_test!(patterns_pick_threads, default);
fn patterns_pick_threads() {
    let service = Service::steady();
    for (options, expected) in [
        ("--include-threads sec*", "[second "),
        ("--include-threads ?????* --exclude-threads SECOND --exclude-threads *r?ad*", "[first "),
    ] {
        let run = service.cupper(&format!("record -d 1s -t -o out.collapsed {options}"));
        let profile = Collapsed::parse(&service.folder.read("out.collapsed"));
        let in_program = |stack: &str| stack.contains("Steady.");
        assert!(
            profile.sum(in_program) > 0.0
                && profile.sum(in_program)
                    == profile.sum(|stack| in_program(stack) && stack.starts_with(expected)),
            "{profile:?}"
        );
        assert!(run.stderr.contains("| excluded threads "), "{run:?}");
    }
}

jvm_test!(the_recent_past_is_kept_and_outlives_a_kill, default);
fn the_recent_past_is_kept_and_outlives_a_kill() {
    let service = Service::steady();
    service.cupper("start -i 4ms --keep 8s");
    service.wait_seconds(12);
    service.cupper("dump -o all.jfr");
    service.cupper("dump --last 3s -o last.jfr");
    let (all, last) = (read(&service, "all.jfr"), read(&service, "last.jfr"));
    assert!((8.0..10.5).contains(&seconds_covered(&all)), "{}", seconds_covered(&all));
    assert!((seconds_covered(&last) - 3.0).abs() < 0.01);
    let mut comparisons = Comparisons::new();
    comparisons
        .add_coverage("the last 3 s", &last, 0.1)
        .allow_remainder("the CPU time of a cut accounting span, which is interpolated");
    comparisons.assert_all();

    service.java.signal(Signal::KILL);
    wait_until("the JVM is dead", || service.proc("maps").is_empty());
    service.cupper("stop -o after.jfr");
    let after = read(&service, "after.jfr").times();
    assert!(last.times().iter().all(|time| after.contains(time)));
}

jvm_test!(a_size_bounds_the_disk, full);
fn a_size_bounds_the_disk() {
    // At this interval a second's samples fit in a ninth of the size, as `--keep` requires.
    let java = Service::start(
        Jdk::any(),
        &[&agent_path("start,interval=4ms,keep=1MB,file=out.jfr"), "Jitter"],
    );

    let ring =
        java.folder.file(java.folder.names().iter().find(|name| name.ends_with(".parts")).unwrap());
    let first_time = || Recording::read(&ring.join("0.jfr")).times().first().copied();
    wait_until("there are samples", || first_time().is_some());
    let began = first_time();
    wait_until("the ring has gone round", || {
        assert!(size_of_folder(&ring) <= 1_000_000);
        first_time() > began
    });
    assert!(size_of_folder(&ring) > 300_000);
    let Service { java, folder, .. } = java;
    java.wait().succeeded();
    assert_eq!(folder.names(), ["out.jfr"]);
    assert!(Recording::read(&folder.file("out.jfr")).times()[0] > began.unwrap());
}

jvm_test!(rotated_files_have_no_gap_and_no_duplicate, default);
fn rotated_files_have_no_gap_and_no_duplicate() {
    for command in ["start", "record"] {
        let service = Service::steady();
        service.cupper("start -o whole.jfr --name whole");
        service.attempt(&format!("{command} --every 1s -o part.jfr")).refused("put %t in the name");
        service.cupper(&format!("{command} --every 1s -d 4s -o part-%p-%t.jfr"));
        wait_until("the rotation has ended", || {
            service.cupper("status").stdout.matches("running for").count() == 1
        });
        service.cupper("stop");

        let names: Vec<_> = service
            .folder
            .names()
            .into_iter()
            .filter(|name| name.starts_with(&format!("part-{}-20", service.pid)))
            .collect();
        let parts: Vec<u64> = names.iter().flat_map(|name| read(&service, name).times()).collect();
        assert!(names.len() == 4 && parts.len() > 50, "{names:?}");
        assert!(
            read(&service, "whole.jfr")
                .times()
                .windows(parts.len())
                .any(|stretch| stretch == parts)
        );
    }
}

jvm_test!(a_budget_lowers_the_rate_and_keeps_the_weights, accuracy);
fn a_budget_lowers_the_rate_and_keeps_the_weights() {
    let cost = |spans: &[cupper_jfr::Accounting]| {
        100.0 * spans.iter().map(|span| span.profiler_cpu).sum::<u64>() as f64
            / spans.iter().map(|span| span.process_cpu).sum::<u64>() as f64
    };
    let service = Service::start(Jdk::any(), &["-Xint", "Deep", "60", "100"]);
    service.cupper("record -i 1ms -d 2s -o free.jfr");
    service.cupper("record -i 1ms -d 12s --budget 0.3% -o held.jfr");
    let (free, held) = (read(&service, "free.jfr"), read(&service, "held.jfr"));
    let (free_cost, held_cost) = (cost(&free.accounting), cost(&held.accounting[2..]));
    let figures = format!("{free_cost:.2}% without a budget, {held_cost:.2}% with 0.3%");
    println!("{figures}");
    assert!(free_cost > 0.3 && (0.15..=0.3).contains(&held_cost), "{figures}");
    // Each change of the period starts a new span.
    let period_count =
        held.accounting.chunk_by(|first, second| first.periods == second.periods).count();
    let mut comparisons = Comparisons::new();
    comparisons.add_coverage("explained", &held, 0.25).periodic(2 * period_count);
    comparisons.assert_all();
}

jvm_test!(a_small_memory_limit_holds_and_keeps_names_right, full);
fn a_small_memory_limit_holds_and_keeps_names_right() {
    run_alone();
    let folder = Folder::new();
    let java = Jdk::any().java(&["Javac", "15", JAVA_SOURCES]);
    Run::of(&mut folder.record("-i 1ms --memory-limit 16MB -o out.jfr", &java)).succeeded();
    let recording = Recording::read(&folder.file("out.jfr"));
    let (impossible, checked) = crate::rig::impossible_frames(Jdk::any(), &recording);
    assert!(
        recording.chunks > 1 && checked > 1000 && impossible.is_empty(),
        "{} chunks: {impossible:#?}",
        recording.chunks
    );
}

jvm_test!(starts_and_stops_leave_nothing_behind, full: [8, 25]);
fn starts_and_stops_leave_nothing_behind(jdk: &Jdk) {
    let cycles: usize =
        std::env::var("CUPPER_START_STOP_CYCLES").map_or(200, |cycles| cycles.parse().unwrap());
    let java = jdk.java(&[
        "-Xms32m",
        "-Xmx32m",
        "-XX:+AlwaysPreTouch",
        "-XX:+UseSerialGC",
        "-Xint",
        "Spawner",
    ]);
    let java = [vec!["env".into(), "MALLOC_ARENA_MAX=1".into()], java].concat();
    // A JVM that starts threads grows a little by itself, so one without the agent runs alongside.
    let (service, control) = (Service::of(&java), Service::of(&java));
    let kilobytes = |service: &Service| -> i64 {
        service
            .proc("status")
            .split_once("RssAnon:")
            .unwrap()
            .1
            .split_whitespace()
            .next()
            .unwrap()
            .parse()
            .unwrap()
    };
    let entries = |folder| {
        fs::read_dir(format!("/proc/{}/{folder}", service.pid))
            .unwrap()
            .map(|entry| entry.unwrap().path())
    };
    let is_ours = |task: &PathBuf| {
        fs::read_to_string(task.join("comm")).is_ok_and(|name| name.starts_with("cupper"))
    };
    let cycle = |count| {
        for _ in 0..count {
            service.cupper("start -i 1ms -o out.jfr");
            service.cupper("stop");
        }
        wait_until("the request's thread has ended", || {
            // The worker, the listener and the sampling thread stay.
            entries("task").filter(is_ours).count() == 3
        });
        (
            entries("fd").count(),
            service.proc("timers").len(),
            kilobytes(&service),
            kilobytes(&control),
        )
    };
    let (before, after) = (cycle(100), cycle(cycles));
    let (growth, usual_growth) = (after.2 - before.2, after.3 - before.3);
    let figures = format!(
        "JDK {}, {cycles} starts and stops: {growth} kB more, against {usual_growth} kB without the agent",
        jdk.version
    );
    println!("{figures}");
    assert_eq!((after.0, after.1), (before.0, 0), "descriptors and timers");
    assert!(growth < usual_growth + 1024, "{figures}");
    service.finish();
}

#[test]
fn a_name_that_has_ended_leads_to_what_its_jvm_left() {
    let folder = Folder::new();
    // No process has this id.
    let left = folder.file("cupper/999999999.default.20270102T183000000000Z");
    fs::create_dir_all(left).unwrap();
    fs::set_permissions(folder.file("cupper"), PermissionsExt::from_mode(0o700)).unwrap();
    fs::write(folder.file("ended.jar"), "PK").unwrap();
    let mut dump = folder.cupper("dump ended.jar");
    Run::of(dump.env("XDG_STATE_HOME", folder.path())).refused("has ended is ");
}

jvm_test!(a_budget_says_when_it_slows_and_a_start_is_no_part_of_the_cost, default);
fn a_budget_says_when_it_slows_and_a_start_is_no_part_of_the_cost() {
    let service = Service::start(Jdk::any(), &["Steady"]);
    service.cupper("start --with-jfr -i 1ms --budget 0.01% -o out.jfr");
    wait_until("it is slowed", || service.cupper("status").stdout.contains("slowed by its budget"));
    service.cupper("stop");
    let first = read(&service, "out.jfr").accounting[0];
    assert!(first.profiler_cpu < first.process_cpu + 20_000_000, "{first:?}");
}
