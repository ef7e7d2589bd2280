//! `malloc` and pthread locks, in a library that is loaded late.

use std::path::Path;

use cupper_jfr::Kind;

use super::{natives, totals};
use crate::rig::{
    Comparisons, Folder, JEMALLOC, Jdk, Recording, Run, Sample, agent_path, assert_near, skip,
};

fn check(jdk: &Jdk, preloaded: &str) {
    let folder = Folder::new();
    let java = natives(jdk, &folder, &["churn", "leak", "contend"]);
    let run = Run::of(
        folder.record("-e nativemem,nativelock -o out.jfr", &java).env("LD_PRELOAD", preloaded),
    )
    .succeeded();
    let recording = Recording::read(&folder.file("out.jfr"));
    let is_in_step = |sample: &Sample, kind, step: &str| {
        sample.kind == kind
            && sample.is_whole
            && sample.frames[1].0.name == format!("Java_Natives_{step}")
            && sample.has("main")
    };
    let mut comparisons = Comparisons::new();
    for (step, max_tolerance) in [("churn", 0.1), ("leak", 0.15)] {
        let weights = recording.get_weights(|sample| is_in_step(sample, Kind::Malloc, step));
        comparisons.add_total(step, weights, run.figure(step), max_tolerance);
    }
    comparisons.assert_all();
    // Every wait of 10 µs or more is recorded, so there is no sampling error.
    let waited = recording.sum(|sample| is_in_step(sample, Kind::NativeLock, "contend"));
    assert_near("contend", waited, run.figure("contend"), 10.0);
    let unfreed = totals(&folder, "out.jfr", "nativeleak");
    assert!(unfreed.0[0].0.ends_with("Natives.leak;Java_Natives_leak;malloc"), "{unfreed:?}");
    assert_eq!(unfreed.under("Natives.churn"), 0.0);
}

jvm_test!(a_leak_is_on_top_and_waits_add_up, default: [8, 25]);
fn a_leak_is_on_top_and_waits_add_up(jdk: &Jdk) {
    check(jdk, "");
}

jvm_test!(a_librarys_own_allocator_and_data_are_left_alone, default);
fn a_librarys_own_allocator_and_data_are_left_alone() {
    let (jdk, folder) = (Jdk::any(), Folder::new());
    let libraries = ["pooled", "counting"].map(|name| jdk.native_library(name, folder.path()));
    // The hooks come out at the end, when the program has used up its descriptors.
    let script = format!("ulimit -n 200; LD_PRELOAD={} exec \"$@\"", libraries.join(":"));
    let shell = ["sh", "-c", &script, "sh"].map(String::from);
    let java = jdk.java(&[&agent_path("start,nativemem,file=out.jfr"), "Hoard"]);
    Run::of(&mut folder.command(&[&shell[..], &java].concat())).succeeded();
}

jvm_test!(likewise_under_jemalloc, default);
fn likewise_under_jemalloc() {
    if Path::new(&*JEMALLOC).exists() {
        check(Jdk::any(), &JEMALLOC)
    } else {
        skip("jemalloc, which is not installed")
    }
}
