//! All events at once, and beside the JDK's own recorder.

use std::io::Write;

use cupper_jfr::Kind;

use super::{jfr, natives};
use crate::rig::{Folder, Jdk, Recording, Run, Service, agent_path, wait_until};

pub fn is_permitted(jdk: &Jdk, events: &str) -> bool {
    let options = format!("-e {events} -o out.jfr");
    Run::of(&mut Folder::new().record(&options, &jdk.java(&["Hello"]))).status.success()
}

/// All that this JDK and this machine have.
pub fn all_events(jdk: &Jdk) -> String {
    let optional = ["alloc,live", "page-faults", "context-switches"]
        .into_iter()
        .filter(|events| is_permitted(jdk, events));
    ["cpu,wall,exec,safepoint,code,lock,nativemem,nativelock"]
        .into_iter()
        .chain(optional)
        .collect::<Vec<_>>()
        .join(",")
}

jvm_test!(stopping_leaves_no_hook, default: [8, 25], full: [11, 17, 21]);
fn stopping_leaves_no_hook(jdk: &Jdk) {
    let folder = Folder::new();
    let mut service = Service::of(&natives(jdk, &folder, &["input"]));
    let descriptors =
        |service: &Service| std::fs::read_dir(format!("/proc/{}/fd", service.pid)).unwrap().count();
    service.cupper("record -d 10ms -o out.jfr");
    let before = descriptors(&service);
    for command in [format!("start -e {}", all_events(jdk)), "stop -o out.jfr".into()] {
        service.cupper(&command);
        service.java.child.stdin.as_mut().unwrap().write_all(b"?").unwrap();
        assert_eq!(service.java.next_line(), format!("hooked {}\n", command.starts_with("start")));
    }
    wait_until("all descriptors are closed", || descriptors(&service) <= before);
    assert_eq!(
        (service.proc("timers"), service.proc("maps").contains("perf_event")),
        (String::new(), false)
    );
    assert_eq!(service.finish().stdout, "");
}

jvm_test!(parks_pass_through_no_hook_after_a_stop, default: [8, 25]);
fn parks_pass_through_no_hook_after_a_stop(jdk: &Jdk) {
    let folder = Folder::new();
    let service = Service::of(
        &[
            vec!["sh".into(), "-c".into(), "echo; exec \"$@\"".into(), "sh".into()],
            jdk.java(&["Contention", "platform", "2", "600", "1"]),
        ]
        .concat(),
    );
    let is_hooked = |events: &str| {
        wait_until("the JVM is up", || {
            service
                .attempt(&format!(
                    "record -e {events} -i 1ms -d 1s -o {}",
                    folder.file("out.jfr").display()
                ))
                .status
                .success()
        });
        let samples = Recording::read(&folder.file("out.jfr")).samples;
        let parks: Vec<_> = samples
            .iter()
            .filter(|sample| sample.kind == Kind::Cpu && sample.has("Unsafe_Park"))
            .collect();
        assert!(!parks.is_empty());
        parks
            .iter()
            .any(|sample| sample.frames.iter().any(|(method, _)| method.class.contains("cupper")))
    };
    assert!(is_hooked("cpu,lock") && !is_hooked("cpu"));
}

jvm_test!(the_jdks_recorder_adds_its_events_and_no_secret, default: [25], full: [11]);
fn the_jdks_recorder_adds_its_events_and_no_secret(jdk: &Jdk) {
    // The JVM's own recording turns the private events on for all.
    let own = ["-XX:StartFlightRecording=settings=default", "-Dproperty=hunter2"];
    let check = |folder: &Folder| {
        let summary = jfr(jdk, folder, "summary");
        let count = |name: &str| -> u64 {
            summary
                .lines()
                .filter_map(|line| {
                    line.trim().strip_prefix(name)?.split_whitespace().next()?.parse::<u64>().ok()
                })
                .sum()
        };
        assert!(count("jdk.CPUTimeSample ") > 10 && count("jdk.CPUInformation ") > 0, "{summary}");
        assert!(
            jfr(jdk, folder, "print --events jdk.CPUInformation").contains("jdk.CPUInformation {")
        );
        assert!(
            !std::fs::read(folder.file("out.jfr"))
                .unwrap()
                .windows(7)
                .any(|bytes| bytes == b"hunter2")
        );
    };
    let folder = Folder::new();
    let java = jdk.java(&[own[0], own[1], "Mix", "1", "1", "hunter2"]);
    Run::of(folder.record("--with-jfr -o out.jfr", &java).env("SECRET", "hunter2")).succeeded();
    check(&folder);

    let service = Service::start(jdk, &[own[1], "Steady"]);
    service.attempt("record --with-jfr=missing").refused("settings \"missing\"");
    service.cupper("start --with-jfr=profile");
    service.wait_seconds(1);
    for command in ["dump -o out.jfr", "stop -o out.jfr"] {
        service.cupper(command);
        check(&service.folder);
    }
    service.finish();
}

jvm_test!(status_names_what_triggers_a_recording_without_a_clock, default);
fn status_names_what_triggers_a_recording_without_a_clock() {
    let service = Service::steady();
    service.cupper("start -e alloc");
    let status = service.cupper("status").stdout;
    assert!(status.contains("alloc every 512") && !status.contains("paused"), "{status}");
}

jvm_test!(a_turn_during_shutdown_does_not_wait_for_the_jdks_recorder, default: [8, 25], full: [11, 21]);
fn a_turn_during_shutdown_does_not_wait_for_the_jdks_recorder(jdk: &Jdk) {
    let folder = Folder::new();
    let agent = agent_path("start,jfrsync=default,loop=1s,spool=.");
    let run = Run::of(&mut folder.command(&jdk.java(&[&agent, "Lingering"]))).succeeded();
    assert!(!run.stderr.contains("cannot"), "{}", run.stderr);
    assert!(std::fs::read_dir(folder.path()).unwrap().count() > 1, "{}", run.stderr);
}
