//! Stacks reach their roots, and hold only calls that can happen.

use std::collections::BTreeSet;

use crate::rig::{
    Collapsed, Comparisons, Folder, GRAAL, JAVA_SOURCES, Jdk, Recording, Run, SPANS_PER_THREAD,
    Sample, Weights, impossible_frames, run_alone, say_skipped, wait_until,
};

const LEAST_SAMPLES: usize = 1000;

fn record(jdk: &Jdk, options: &str, program: &[&str]) -> (Recording, Collapsed) {
    let folder = Folder::new();
    Run::of(
        &mut folder
            .record(&format!("-i 1ms {options} -o out.jfr -o out.collapsed"), &jdk.java(program)),
    )
    .succeeded();
    (Recording::read(&folder.file("out.jfr")), Collapsed::parse(&folder.read("out.collapsed")))
}

fn of_java_threads(recording: &Recording) -> impl Iterator<Item = &Sample> {
    recording.samples.iter().filter(|sample| sample.java_id.is_some())
}

/// At most one in a thousand samples of Java threads may be lost, broken, or not under `main`.
fn check_stacks(jdk: &Jdk, recording: &Recording, main_class: &str) {
    let samples = || of_java_threads(recording);
    let misses_main = |sample: &&Sample| {
        let is_programs = sample.frames.iter().any(|(method, _)| {
            method.class.starts_with(main_class) || method.class.contains("javac")
        });
        is_programs && sample.frames.last().is_none_or(|(root, _)| root.class != main_class)
    };
    let failed: Vec<_> =
        samples().filter(|sample| !sample.is_whole || misses_main(sample)).collect();
    let (failures, count) = (failed.len() + recording.lost_samples as usize, samples().count());
    let (impossible, checked) = impossible_frames(jdk, recording);
    let causes: BTreeSet<_> = failed.iter().map(|sample| &sample.failure).collect();
    println!(
        "JDK {} {main_class}: {failures} of {count} stacks failed {causes:?}; {} of {checked} calls impossible",
        jdk.version,
        impossible.len()
    );
    assert!(
        count >= LEAST_SAMPLES && failures * 1000 <= count,
        "{failures} of {count}: {:?}",
        failed.first()
    );
    assert!(checked > count && impossible.is_empty(), "{impossible:#?}");
}

jvm_test!(javac_has_whole_and_possible_stacks, default: [8, 11, 17, 21, 25], full: [22, 23, 24, 26, 27, 28]);
fn javac_has_whole_and_possible_stacks(jdk: &Jdk) {
    let mut all = Recording::default();
    // On a busy machine one run gives too few. All of them are checked.
    while of_java_threads(&all).count() < LEAST_SAMPLES {
        let (recording, profile) = record(jdk, "-t", &["Javac", "15", JAVA_SOURCES]);
        for vm_work in ["CompileBroker::compiler_thread_loop", "SystemDictionary::resolve_or_fail"]
        {
            assert!(profile.under(vm_work) > 0.0, "no samples in {vm_work}");
        }
        all.absorb(recording);
    }
    check_stacks(jdk, &all, "Javac");
}

jvm_test!(every_compiler_and_collector_has_whole_and_possible_stacks, full: [8, 11, 17, 21, 22, 23, 24, 25, 26, 27, 28]);
fn every_compiler_and_collector_has_whole_and_possible_stacks(jdk: &Jdk) {
    let modes = [
        "-Xint",
        "-XX:TieredStopAtLevel=1",
        "-XX:+UseSerialGC",
        "-XX:+UseParallelGC",
        "-XX:+UseG1GC",
        "-XX:+UseZGC",
        "-XX:+UseShenandoahGC",
    ];
    let mut all = Recording::default();
    for mode in modes {
        let options = [
            "-XX:+UnlockExperimentalVMOptions",
            mode,
            "-XX:CompileCommand=dontinline,Calls*::leaf*",
        ];
        if jdk.accepts(&options) {
            all.absorb(record(jdk, "", &[&options[..], &["Calls", "3"]].concat()).0);
        } else {
            println!("JDK {} has no {mode}", jdk.version);
        }
    }
    check_stacks(jdk, &all, "Calls");
}

jvm_test!(the_graal_jit_has_whole_and_possible_stacks, full: [11]);
fn the_graal_jit_has_whole_and_possible_stacks(jdk: &Jdk) {
    if !jdk.accepts(&GRAAL) {
        return say_skipped("the Graal JIT");
    }
    let (recording, _) = record(
        jdk,
        "",
        &[&GRAAL[..], &["-XX:CompileCommand=dontinline,Calls*::leaf*", "Calls", "15"]].concat(),
    );
    check_stacks(jdk, &recording, "Calls");
    let is_graals = |(method, frame): &crate::rig::NamedFrame| {
        method.class.starts_with("Calls") && frame.kind == cupper_jfr::FrameKind::Compiled
    };
    assert!(recording.samples.iter().flat_map(|sample| &sample.frames).any(is_graals));
}

jvm_test!(native_and_java_frames_interleave, default: [8, 11, 17, 21, 25], full: [28]);
fn native_and_java_frames_interleave(jdk: &Jdk) {
    let folder = Folder::new();
    let (_, profile) = record(jdk, "", &["Jni", &jdk.native_library("jni", folder.path())]);
    let in_order = |frames: &[&str]| {
        profile.sum(|stack| {
            let mut rest = stack.split(';');
            frames.iter().all(|frame| rest.any(|found| found == *frame))
        })
    };
    let under_java = profile.sum(|stack| stack.starts_with("Jni.main;Jni.down;Java_Jni_down;burn"));
    let mut comparisons = Comparisons::new();
    comparisons
        .add_total("burn under Java", Weights::uniform(under_java, 1.0), 300.0, 20.0 / 300.0)
        .periodic(SPANS_PER_THREAD)
        .allow(0.044, "samples that stand for several intervals on a busy machine");
    comparisons.assert_all();
    assert!(
        in_order(&["Jni.main", "Jni.down", "Java_Jni_down", "JavaCalls::call_helper", "Jni.up"])
            > 50.0,
        "{profile:#?}"
    );
    // A thread that the VM did not start is found within a second.
    assert!(in_order(&["native_thread", "burn"]) > 900.0, "{profile:#?}");
}

jvm_test!(a_thread_that_is_sent_to_a_safepoint_is_shown_at_its_poll, default: [8, 25], full: [11, 17, 21, 22, 23, 24, 26, 27, 28]);
fn a_thread_that_is_sent_to_a_safepoint_is_shown_at_its_poll(jdk: &Jdk) {
    // Each of its threads needs a CPU, or safepoints are few.
    run_alone();
    let stub = if jdk.version < 27 { "SafepointBlob" } else { "polling_page_" };
    let mut in_stub = Vec::new();
    wait_until("enough samples have met the stub", || {
        let samples = record(jdk, "", &["Polled"]).0.samples.into_iter();
        in_stub.extend(samples.filter(|sample| {
            sample.frames.first().is_some_and(|(top, _)| top.name.starts_with(stub))
        }));
        in_stub.len() >= 10
    });
    // For two of its instructions, the stub has set the anchor but not yet its return address.
    let whole = in_stub.iter().filter(|sample| sample.is_whole).count();
    println!("JDK {}: {whole} of {} whole", jdk.version, in_stub.len());
    assert!(whole + 1 >= in_stub.len(), "{in_stub:#?}");
    assert_eq!(
        impossible_frames(jdk, &Recording { samples: in_stub, ..Recording::default() }).0,
        BTreeSet::new()
    );
}

jvm_test!(deep_stacks_are_whole_or_marked, default: [8, 11, 17, 21, 25], full: [28]);
fn deep_stacks_are_whole_or_marked(jdk: &Jdk) {
    let spinning = |options, program: &[&str]| {
        // Where C2 inlines it, its first instructions are hoisted into every frame of `descend`.
        let apart = ["-XX:CompileCommand=dontinline,Deep::spin"];
        let (_, profile) = record(jdk, options, &[&apart, program].concat());
        let stacks: Vec<_> = profile
            .0
            .into_iter()
            .filter_map(|(stack, _)| stack.ends_with("Deep.spin").then_some(stack))
            .collect();
        assert!(!stacks.is_empty());
        stacks
    };
    let descents = |count| "Deep.descend;".repeat(count);
    for mode in ["-Xint", "-Xmixed"] {
        for stack in spinning("", &[mode, "Deep", "0.5", "2046"]) {
            assert_eq!(stack, format!("Deep.main;{}Deep.spin", descents(2046)));
        }
    }
    for stack in spinning("", &["Deep", "0.5", "2047"]) {
        assert_eq!(stack, format!("[truncated];{}Deep.spin", descents(2047)));
    }
    for stack in spinning("--depth 3", &["Deep", "0.5", "10"]) {
        assert_eq!(stack, format!("[truncated];{}Deep.spin", descents(2)));
    }
}
