//! What is new in JDK 28: value objects, code in the AOT cache, and `-XX:AltTempDir`.

use std::fs;

use cupper_jfr::Kind;

use crate::rig::{Collapsed, Folder, Jdk, Recording, Run, Sample, Service};

const MIN_SAMPLES: usize = 500;

/// Asserts that at most one in a thousand of the samples that pass `filter` is incomplete.
#[track_caller]
fn assert_stacks_are_complete(recording: &Recording, filter: impl Fn(&Sample) -> bool) {
    let samples: Vec<_> = recording.samples.iter().filter(|sample| filter(sample)).collect();
    let incomplete: Vec<_> = (samples.iter().filter(|sample| !sample.is_whole))
        .map(|sample| (&sample.failure, sample.names()))
        .collect();
    println!("{} of {} stacks are incomplete", incomplete.len(), samples.len());
    assert!(samples.len() >= MIN_SAMPLES, "only {} samples", samples.len());
    assert!(incomplete.len() <= samples.len().div_ceil(1000), "{incomplete:#?}");
}

fn record_value_calls(jdk: &Jdk, options: &str, arguments: &[&str]) -> Recording {
    let directory = Folder::new();
    let command = jdk.compile_preview_program("jdk28/ValueCalls.java", directory.path(), arguments);
    directory.recorded(options, &command).1
}

jvm_test!(frames_that_unpack_value_arguments_keep_their_callers, full: [28]);
fn frames_that_unpack_value_arguments_keep_their_callers(jdk: &Jdk) {
    for (compiler_flag, thread_kind) in [
        ("-XX:TieredStopAtLevel=4", "platform"),
        ("-XX:TieredStopAtLevel=1", "platform"),
        ("-XX:TieredStopAtLevel=4", "virtual"),
    ] {
        let arguments = [compiler_flag, "ValueCalls", thread_kind, "5"];
        let recording = record_value_calls(jdk, "-i 1ms", &arguments);
        assert_stacks_are_complete(&recording, |sample| sample.thread == "worker");
        let leaf_samples: Vec<_> = recording
            .samples
            .iter()
            .filter(|sample| sample.is_whole && sample.has("leaf"))
            .collect();
        assert!(!leaf_samples.is_empty());
        let expected_frames = format!("runUntil;{}leaf", "descend;".repeat(9));
        for sample in leaf_samples {
            assert!(sample.names().contains(&expected_frames), "{}", sample.names());
        }
    }
}

jvm_test!(value_object_allocations_are_sampled, full: [28]);
fn value_object_allocations_are_sampled(jdk: &Jdk) {
    let recording = record_value_calls(jdk, "-e alloc,live", &["ValueCalls", "platform", "2"]);
    let is_allocation = |sample: &Sample| sample.kind == Kind::Alloc && sample.thread == "worker";
    let pair_bytes =
        recording.sum(|sample| is_allocation(sample) && sample.class == "ValueCalls$Pair");
    assert!(pair_bytes > 10e6, "{pair_bytes} of {} bytes", recording.sum(is_allocation));
}

jvm_test!(stacks_are_complete_with_an_aot_cache, full: [28]);
fn stacks_are_complete_with_an_aot_cache(jdk: &Jdk) {
    let directory = Folder::new();
    // An AOT cache takes classes only from a jar.
    Run::of(&mut directory.command(&[&jdk.tool("jar"), "cf", "app.jar", "-C", jdk.classes(), "."]))
        .succeeded();
    let java = jdk.tool("java");
    let training = [&java, "-XX:AOTCacheOutput=app.aot", "-cp", "app.jar", "Calls", "1"];
    Run::of(&mut directory.command(&training)).succeeded();
    let command = [&java, "-XX:AOTMode=on", "-XX:AOTCache=app.aot", "-cp", "app.jar", "Calls", "5"];
    let is_java_thread = |sample: &Sample| sample.java_id.is_some();
    let mut recording = Recording::default();
    // The program runs for a wall-clock duration, so a busy machine needs several runs.
    while recording.samples.iter().filter(|sample| is_java_thread(sample)).count() < MIN_SAMPLES {
        recording.absorb(directory.recorded("-i 1ms", &command).1);
    }
    assert_stacks_are_complete(&recording, is_java_thread);
}

jvm_test!(attaching_uses_the_alternative_temp_directory, full: [28]);
fn attaching_uses_the_alternative_temp_directory(jdk: &Jdk) {
    let directory = Folder::new();
    let temp_directory = Folder::new();
    let flag = format!("-XX:AltTempDir={}", temp_directory.path().display());
    fs::write(directory.file("arguments"), &flag).unwrap();
    let argument_file = format!("@{}", directory.file("arguments").display());
    for flags in [[flag.as_str(), "-XX:-UsePerfData"], [&argument_file, "-XX:+UsePerfData"]] {
        let service = Service::start(jdk, &[&flags[..], &["Steady"]].concat());
        service.cupper("record -d 1s -o out.collapsed");
        assert!(Collapsed::parse(&service.folder.read("out.collapsed")).under("Steady.half") > 0.0);
        let socket_prefix = format!(".cupper_pid{}_", service.pid);
        assert!(temp_directory.names().iter().any(|name| name.starts_with(&socket_prefix)));
        service.finish();
    }
}
