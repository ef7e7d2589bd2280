//! `live` counts no garbage under any collector, and does not make generational ZGC keep it.

use super::heap::add_leak;
use super::totals;
use crate::rig::{Collapsed, Comparisons, Folder, Jdk, Run};

const HEAP_BYTES: f64 = (512 << 20) as f64;
/// The program's newest array is reachable, and a sample of it is right. This allows for a few.
const MAX_GARBAGE_BYTES: f64 = HEAP_BYTES / 32.0;

/// Records `Garbage` with `shape`, and checks the profile as of each second and at the end.
fn record_garbage(
    jdk: &Jdk,
    vm_options: &[&str],
    shape: &str,
    comparisons: &mut Comparisons,
) -> Run {
    let name = format!("{vm_options:?} {shape}");
    let folder = Folder::new();
    let java = jdk.java(&[vm_options, &["-Xmx512m", "Garbage", "3", shape, "collect"]].concat());
    let (run, recording) = folder.recorded("-e live", &java);
    let duration: u64 = recording.accounting.iter().map(|span| span.duration).sum();
    for second in 1..=duration / 1_000_000_000 {
        let mut command = folder.cupper(&format!("convert out.jfr --to {second}s --total -o -"));
        let live = Collapsed::parse(&Run::of(&mut command).stdout);
        let garbage = live.sum(|stack| stack.contains("Garbage.discard"));
        assert!(garbage <= MAX_GARBAGE_BYTES, "{name}: {garbage} bytes of garbage at {second} s");
    }
    let live = totals(&folder, "out.jfr", "live");
    let garbage = live.sum(|stack| stack.contains("Garbage.discard"));
    assert!(garbage <= MAX_GARBAGE_BYTES && live.total() <= HEAP_BYTES, "{name}: {live:?}");
    add_leak(comparisons, &name, live.under("Garbage.leak"), &run);
    run
}

jvm_test!(garbage_is_not_live_under_any_collector, full: [17, 25]);
fn garbage_is_not_live_under_any_collector(jdk: &Jdk) {
    let mut comparisons = Comparisons::new();
    for vm_options in [
        &["-XX:+UseSerialGC"][..],
        &["-XX:+UseParallelGC"],
        // With continuous marking cycles, whose pauses free no young object.
        &["-XX:+UseG1GC", "-XX:InitiatingHeapOccupancyPercent=0", "-XX:-G1UseAdaptiveIHOP"],
        &["-XX:+UseG1GC", "-XX:InitiatingHeapOccupancyPercent=0", "-XX:-UsePerfData"],
        &["-XX:+UseShenandoahGC"],
        &["-XX:+UseShenandoahGC", "-XX:ShenandoahGCMode=generational"],
        &["-XX:+UseZGC"],
    ] {
        if jdk.accepts(vm_options) {
            record_garbage(jdk, vm_options, "1000", &mut comparisons);
        }
    }
    comparisons.assert_all();
}

/// Asserts that ZGC's old generation holds little besides the leak. With no profiler it has 3% of the heap more.
fn check_old_generation(jdk: &Jdk, shapes: &[&str]) {
    let mut comparisons = Comparisons::new();
    let vm_options = if jdk.version < 23 {
        &["-XX:+UseZGC", "-XX:+ZGenerational"][..]
    } else {
        &["-XX:+UseZGC"]
    };
    for shape in shapes {
        let run = record_garbage(jdk, vm_options, shape, &mut comparisons);
        let excess = (run.figure("peak") - run.figure("leaked")) / HEAP_BYTES;
        println!("{shape}: the old generation's peak is {excess:.3} of the heap above the leak");
        assert!(excess < 0.2, "{shape}: {excess}");
    }
    comparisons.assert_all();
}

jvm_test!(large_arrays_do_not_fill_the_old_generation_of_zgc, default: [25], full: [21, 28]);
fn large_arrays_do_not_fill_the_old_generation_of_zgc(jdk: &Jdk) {
    check_old_generation(jdk, &["300000"]);
}

jvm_test!(huge_arrays_and_cyclic_graphs_do_not_fill_the_old_generation_of_zgc, full: [25]);
fn huge_arrays_and_cyclic_graphs_do_not_fill_the_old_generation_of_zgc(jdk: &Jdk) {
    check_old_generation(jdk, &["3000000", "graph"]);
}
