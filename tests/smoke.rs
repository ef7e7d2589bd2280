//! Each command and each event once, on the oldest and the latest long-term JDK.

use std::io::Write;

use crate::rig::{Collapsed, Folder, Jdk, Run, Service, say_skipped};
use crate::triggers::natives;
use crate::triggers::together::is_permitted;

jvm_test!(each_command_works, default: [8, 25], full: [11, 17, 21, 22, 23, 24, 26, 27, 28]);
fn each_command_works(jdk: &Jdk) {
    let mut service = Service::start(jdk, &["Burner"]);
    let assert_output = |run: Run, expected: &str| {
        assert!(run.status.success() && run.stdout.contains(expected), "no {expected:?}: {run:?}");
    };
    assert_output(Run::of(&mut service.folder.cupper("ps")), &format!("{} ", service.pid));
    assert_output(service.attempt("doctor"), "ok    it can be attached to");
    service.cupper("start -i 20ms");
    service.cupper("set -i 5ms");
    assert_output(service.attempt("status"), "default: running");
    writeln!(service.java.child.stdin.as_ref().unwrap(), "300").unwrap();
    assert_eq!(service.java.next_line(), "done\n");
    service.cupper("dump -o dump.jfr");
    service.cupper("stop -o stop.jfr");
    for (arguments, expected) in [
        ("report dump.jfr", "Burner.burn"),
        ("convert stop.jfr -o -", "Burner.main;Burner.burn"),
        ("info stop.jfr", "cpu"),
        ("diff dump.jfr stop.jfr", "No change stands out"),
    ] {
        assert_output(Run::of(&mut service.folder.cupper(arguments)), expected);
    }
    service.finish();
}

/// Records `command` with `events`, and checks that each pair's event has samples under its frame.
fn check_events(events: &str, directory: &Folder, command: &[String], expected: &[(&str, &str)]) {
    directory.recorded(&format!("-e {events}"), command);
    for (event, frame) in expected {
        let mut convert = directory.cupper(&format!("convert out.jfr -e {event} --total -o -"));
        let profile = Collapsed::parse(&Run::of(&mut convert).succeeded().stdout);
        assert!(profile.under(frame) > 0.0, "{event} has no {frame}: {profile:?}");
    }
}

jvm_test!(each_event_has_samples, default: [8, 25], full: [11, 17, 21, 22, 23, 24, 26, 27, 28]);
fn each_event_has_samples(jdk: &Jdk) {
    let directory = Folder::new();
    let clock_events = ["cpu", "wall", "exec", "safepoint"].map(|event| (event, "Deep.spin"));
    let command = jdk.java(&["Deep", "1", "1"]);
    check_events("cpu,wall,exec,safepoint", &directory, &command, &clock_events);

    let command = jdk.java(&["Contention", "platform", "2", "1", "1000"]);
    check_events("lock", &directory, &command, &[("lock", "Contention.enter")]);

    let command = natives(jdk, &directory, &["leak", "contend"]);
    let native_events = [
        ("nativemem", "Natives.leak"),
        ("nativeleak", "Natives.leak"),
        ("nativelock", "Natives.contend"),
    ];
    check_events("nativemem,nativelock", &directory, &command, &native_events);

    if jdk.version >= 11 {
        let command = jdk.java(&["-Xmx512m", "Allocator", "1"]);
        let heap_events = [("alloc", "Allocator.small"), ("live", "Allocator.leak")];
        check_events("alloc,live", &directory, &command, &heap_events);
    }

    let perf_events = "page-faults,context-switches,cpu-clock";
    if !is_permitted(jdk, perf_events) {
        return say_skipped(&format!("{perf_events}, which this machine does not permit"));
    }
    let command = natives(jdk, &directory, &["fault", "contend"]);
    let expected = [
        ("page-faults", "Natives.fault"),
        ("context-switches", "Natives.contend"),
        ("cpu", "Natives.fault"),
    ];
    check_events(perf_events, &directory, &command, &expected);
}
