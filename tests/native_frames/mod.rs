//! Stacks through native code: large frames, unusual unwind tables, Go, and FFM upcalls.

use std::process::Command;

use crate::rig::{Folder, JAVA_SOURCES, Jdk, Recording, Run, Sample, skip};

/// Asserts that there are samples in `leaf`, and that each is complete and has `expected_frames` as a
/// subsequence, from the root to the leaf.
#[track_caller]
fn assert_stacks(recording: &Recording, leaf: &str, expected_frames: &str) {
    let samples: Vec<_> = recording.samples.iter().filter(|sample| sample.has(leaf)).collect();
    assert!(!samples.is_empty(), "no sample has a frame named {leaf}");
    for sample in samples {
        let names = sample.names();
        let mut frames = names.split(';');
        let has_frames = expected_frames.split(';').all(|name| frames.any(|frame| frame == name));
        assert!(sample.is_whole && has_frames && !names.contains("[unknown"), "{names}");
    }
}

jvm_test!(a_frame_above_the_copy_limit_keeps_all_callers, default: [25], full: [8, 17, 28]);
fn a_frame_above_the_copy_limit_keeps_all_callers(jdk: &Jdk) {
    let directory = Folder::new();
    let library = jdk.native_library("large_frames", directory.path());
    let (_, recording) = directory.recorded("", &jdk.java(&["-Xss4m", "NativeCall", &library]));
    for leaf in ["spin_in_native", "spinInJava"] {
        let expected_frames = format!("main;run;Java_NativeCall_run;use_large_frame;{leaf}");
        assert_stacks(&recording, leaf, &expected_frames);
    }
}

jvm_test!(unwind_tables_are_read_from_the_library_file, default);
fn unwind_tables_are_read_from_the_library_file() {
    for flags in [
        "-Wl,--no-eh-frame-hdr",
        "-fno-asynchronous-unwind-tables -g",
        "-fno-asynchronous-unwind-tables -g -gz=zlib",
        "-fno-asynchronous-unwind-tables -g -Wl,--compress-debug-sections=zlib-gnu",
    ] {
        println!("cc {flags}");
        let directory = Folder::new();
        let library = format!("{}/libcall_chain.so", directory.path().display());
        let source = format!("{JAVA_SOURCES}/../native/call_chain.c");
        let mut cc = Command::new("cc");
        cc.args(["-shared", "-fPIC", "-O1", "-fno-inline", "-o", &library, &source]);
        Run::of(cc.args(flags.split(' '))).succeeded();
        let (_, recording) = directory.recorded("", &Jdk::any().java(&["NativeCall", &library]));
        let expected_frames = "main;run;Java_NativeCall_run;call_with_array;spin_in_native";
        assert_stacks(&recording, "spin_in_native", expected_frames);
    }
}

jvm_test!(go_functions_have_full_names_and_callers, full);
fn go_functions_have_full_names_and_callers() {
    if which::which("go").is_err() {
        return skip("Go libraries, since go is not installed");
    }
    let directory = Folder::new();
    let library = format!("{}/libgoroutine.so", directory.path().display());
    let source = format!("{JAVA_SOURCES}/../native_frames/goroutine.go");
    Run::of(Command::new("go").args(["build", "-buildmode=c-shared", "-o", &library, &source]))
        .succeeded();
    let (_, recording) = directory.recorded("", &Jdk::any().java(&["NativeCall", &library]));
    let leaf = "main.(*counter).spin";
    assert_stacks(&recording, leaf, &format!("runtime.goexit;main.part;main.cold;{leaf}"));
}

jvm_test!(upcalls_keep_their_native_and_java_callers, default: [21], full: [22, 23, 24, 25, 28]);
fn upcalls_keep_their_native_and_java_callers(jdk: &Jdk) {
    let directory = Folder::new();
    let command = jdk.compile_preview_program(
        "native_frames/Upcalls.java",
        directory.path(),
        &["Upcalls", "2"],
    );
    let (_, recording) = directory.recorded("-i 1ms", &command);
    let is_in_upcall = |sample: &&Sample| sample.has("upcall_stub") || sample.has("compare");
    let samples: Vec<_> = recording.samples.iter().filter(is_in_upcall).collect();
    let has_all_callers = |sample: &Sample| {
        let names = sample.names();
        sample.is_whole && names.starts_with("main;") && names.contains(";qsort")
    };
    let incomplete: Vec<_> = samples
        .iter()
        .filter(|sample| !has_all_callers(sample))
        .map(|sample| sample.names())
        .collect();
    assert!(
        incomplete.len() <= samples.len().div_ceil(1000),
        "of {}: {incomplete:#?}",
        samples.len()
    );
    for frame in ["compare", "UpcallLinker::on_entry", "UpcallLinker::on_exit"] {
        assert!(samples.iter().any(|sample| sample.has(frame)), "no sample is in {frame}");
    }
}
