//! A sample has the name that its thread had when it was taken.

use cupper_jfr::Kind;

use crate::rig::{Folder, Jdk, Recording, Sample};

const METHODS: [&str; 2] = ["alpha", "beta"];

/// Returns the method of `Renamer` that `sample` is in, with which its thread's name must start.
fn get_request_method(sample: &Sample) -> Option<&'static str> {
    METHODS.into_iter().find(|method| sample.has(method))
}

/// Asserts that `kind` has samples of both methods under `role`, and that no sample has a stale name.
#[track_caller]
fn assert_current_names(recording: &Recording, kind: Kind, role: &str) {
    let samples = || recording.samples.iter().filter(|sample| sample.kind == kind);
    for method in METHODS {
        let has_sample = samples().any(|sample| sample.has(method) && sample.thread.contains(role));
        assert!(has_sample, "no {kind:?} sample in {method} has the role {role}");
    }
    for sample in samples() {
        if let Some(method) = get_request_method(sample) {
            assert!(sample.thread.starts_with(method), "{kind:?} in {method}: {}", sample.thread);
        }
    }
}

fn check_java_names(jdk: &Jdk, vm_options: &[&str]) {
    let mut events =
        vec![(Kind::Cpu, "cpu=2ms"), (Kind::Wall, "wall=5ms"), (Kind::Java, "exec=5ms")];
    if jdk.version >= 11 {
        events.push((Kind::Alloc, "alloc=64KiB"));
    }
    let names: Vec<_> = events.iter().map(|(_, name)| *name).collect();
    let java = jdk.java(&[vm_options, &["-Xmx64m", "Renamer", "600"]].concat());
    let (run, recording) = Folder::new().recorded(&format!("-e {}", names.join(",")), &java);
    for (kind, _) in events {
        assert_current_names(&recording, kind, "self");
        assert_current_names(&recording, kind, "other");
    }
    assert!(recording.samples.iter().any(|sample| sample.thread.starts_with("betaβ-self-")));
    for phase in ["initial", "renamed"] {
        let name = format!("parked-{phase}");
        let found = recording.sum(|sample| sample.kind == Kind::Wall && sample.thread == name);
        // A thread that keeps one name has twice the time under it, and none under the other.
        let ratio = found / run.figure(phase);
        assert!((0.7..1.4).contains(&ratio), "{name} has {ratio} of its wall time");
    }
}

jvm_test!(every_event_follows_renames, default: [8, 25], full: [11, 17, 21, 28]);
fn every_event_follows_renames(jdk: &Jdk) {
    check_java_names(jdk, &[]);
}

jvm_test!(names_are_read_under_each_collector_and_object_layout, full: [17, 25]);
fn names_are_read_under_each_collector_and_object_layout(jdk: &Jdk) {
    for option in [
        "-XX:+UseG1GC",
        "-XX:+UseZGC",
        "-XX:+UseShenandoahGC",
        "-XX:-UseCompressedOops",
        "-XX:+UseCompactObjectHeaders",
    ] {
        if jdk.accepts(&[option]) {
            println!("{option}");
            check_java_names(jdk, &[option]);
        }
    }
}

jvm_test!(the_thread_filter_applies_to_the_name_of_each_sample, default);
fn the_thread_filter_applies_to_the_name_of_each_sample() {
    let java = Jdk::any().java(&["Renamer", "300"]);
    let options = "-e cpu=2ms,wall=5ms --include-threads alpha* --include-threads parked-renamed";
    let (_, recording) = Folder::new().recorded(options, &java);
    assert!(recording.samples.iter().any(|sample| sample.has("alpha")));
    assert!(recording.samples.iter().any(|sample| sample.thread == "parked-renamed"));
    assert!(!recording.samples.iter().any(|sample| sample.has("beta")));
}

jvm_test!(a_native_thread_has_its_current_kernel_name, full: [25]);
fn a_native_thread_has_its_current_kernel_name(jdk: &Jdk) {
    let folder = Folder::new();
    let library = jdk.native_library("renamer", folder.path());
    let (_, recording) = folder.recorded("-e cpu=2ms", &jdk.java(&["Renamer", "0", &library]));
    assert_current_names(&recording, Kind::Cpu, "native");
}
