//! Allocations, and the objects that stay.

use cupper_jfr::Kind;

use super::{jfr, totals};
use crate::rig::{Comparisons, Folder, Jdk, Run, Service, Weights};

const DEFAULT_INTERVAL_BYTES: f64 = 512.0 * 1024.0;
const VM_BIAS: &str = "the VM's count of the bytes between samples";

/// Compares `live_bytes` with the leak that the program has reported in `run`.
pub fn add_leak(comparisons: &mut Comparisons, name: &str, live_bytes: f64, run: &Run) {
    let weights = Weights::uniform(live_bytes / DEFAULT_INTERVAL_BYTES, DEFAULT_INTERVAL_BYTES);
    comparisons.add_total(name, weights, run.figure("leaked"), 0.4).allow(0.08, VM_BIAS);
}

jvm_test!(large_and_small_arrays_weigh_their_bytes_and_a_leak_is_on_top, accuracy: [11, 17, 21, 25]);
fn large_and_small_arrays_weigh_their_bytes_and_a_leak_is_on_top(jdk: &Jdk) {
    let folder = Folder::new();
    // On older JDKs, a little of the VM's bias remains among the objects within TLABs.
    let (max_tolerance, allowance) = if jdk.version >= 25 { (0.05, 0.005) } else { (0.075, 0.03) };
    let (run, recording) =
        folder.recorded("-e alloc,live", &jdk.java(&["-Xmx512m", "Allocator", "12"]));
    let mut comparisons = Comparisons::new();
    for method in ["large", "small"] {
        let weights = recording.get_weights(|sample| {
            sample.kind == Kind::Alloc && sample.has(method) && sample.class == "[B"
        });
        comparisons
            .add_total(method, weights, run.figure("allocated"), max_tolerance)
            .allow(allowance, VM_BIAS);
    }
    let live = totals(&folder, "out.jfr", "live");
    assert!(live.0[0].0.ends_with("Allocator.leak;long[]"), "{live:?}");
    add_leak(&mut comparisons, "leak", live.under("Allocator.leak"), &run);
    comparisons.assert_all();
    assert!(recording.samples.iter().all(|sample| sample.is_whole) && recording.pauses.len() > 10);
    if jdk.version >= 25 {
        assert!(jfr(jdk, &folder, "view allocation-by-site").contains("Allocator.small()"));
        assert!(!jfr(jdk, &folder, "view gc-pauses").contains("No events"));
    }
}

jvm_test!(weights_are_right_where_many_objects_lie_outside_tlabs, full: [11, 21, 24]);
fn weights_are_right_where_many_objects_lie_outside_tlabs(jdk: &Jdk) {
    let mut comparisons = Comparisons::new();
    for (tlab_size, large_size) in [("64k", "65536"), ("256k", "131072")] {
        let tlab_option = format!("-XX:TLABSize={tlab_size}");
        let vm_options = ["-Xmx512m", "-XX:-ResizeTLAB", &tlab_option];
        let program = ["AllocationSizes", "14000000000", "0", large_size, "1024"];
        let (run, recording) =
            Folder::new().recorded("-e alloc", &jdk.java(&[&vm_options[..], &program].concat()));
        for method in ["allocateLarge", "allocateSmall"] {
            let weights = recording.get_weights(|sample| sample.has(method));
            comparisons
                .add_total(&format!("{method}, {tlab_option}"), weights, run.figure(method), 0.15)
                .allow(0.03, VM_BIAS);
        }
    }
    comparisons.assert_all();
}

jvm_test!(the_allocations_of_short_threads_add_up, default: [25], full: [11, 21, 28]);
fn the_allocations_of_short_threads_add_up(jdk: &Jdk) {
    let java = jdk.java(&["-Xmx256m", "ShortAllocators", "4000"]);
    let (run, recording) = Folder::new().recorded("-e alloc", &java);
    let weights = recording.get_weights(|sample| sample.has("allocate"));
    let mut comparisons = Comparisons::new();
    comparisons
        .add_total("short threads", weights, run.figure("allocated"), 0.18)
        .allow(0.03, VM_BIAS);
    comparisons.assert_all();
}

jvm_test!(a_leak_is_found_under_each_collector_and_outlasts_rotation, full: [25]);
fn a_leak_is_found_under_each_collector_and_outlasts_rotation(jdk: &Jdk) {
    let mut comparisons = Comparisons::new();
    for (collector, options) in [
        ("Serial", "--every 1s -o out-%t.jfr"),
        ("Z", "--keep 1s -o out.jfr"),
        ("Shenandoah", "-o out.jfr"),
    ] {
        let (folder, collector) = (Folder::new(), format!("-XX:+Use{collector}GC"));
        if jdk.accepts(&[&collector]) {
            let java = jdk.java(&[
                &collector,
                "-Xmx512m",
                "Allocator",
                if options.contains("keep") { "11" } else { "3" },
            ]);
            let run = Run::of(&mut folder.record(&format!("-e live {options}"), &java)).succeeded();
            let names = folder.names();
            for files in [names.join(" "), names[names.len() - 1].clone()] {
                let live = totals(&folder, &files, "live");
                add_leak(&mut comparisons, &format!("{collector} {options}"), live.total(), &run);
            }
        }
    }
    comparisons.assert_all();
}

jvm_test!(an_old_jdk_is_refused_and_runs_on, default: [8]);
fn an_old_jdk_is_refused_and_runs_on(jdk: &Jdk) {
    let service = Service::start(jdk, &["Steady"]);
    service.attempt("record -e alloc -d 1s").refused("need JDK 11 or later");
    service.cupper("record -d 100ms -o out.jfr");
    service.finish();
}

jvm_test!(the_vms_sampling_is_held_only_while_it_is_needed, default: [25], full: [11]);
fn the_vms_sampling_is_held_only_while_it_is_needed(jdk: &Jdk) {
    let service = Service::start(jdk, &["Steady"]);
    let rival = jdk.native_library("rival", service.folder.path());
    let takes_it = || {
        let load = [&*jdk.tool("jcmd"), &service.pid.to_string(), "JVMTI.agent_load", &rival];
        Run::of(&mut service.folder.command(&load)).succeeded().stdout.contains("return code: 0")
    };
    service.cupper("start -e alloc");
    assert!(!takes_it());
    service.cupper("stop -o out.jfr");
    assert!(takes_it());
    service.attempt("record -e live -d 1s").refused("holds this JVM's allocation sampling");
    service.finish();
}
