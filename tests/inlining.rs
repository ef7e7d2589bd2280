//! Samples name the inlined method that took the time, and none that never ran.

use crate::rig::{Comparisons, Folder, Jdk, Recording, Sample, Share};

const C1: &str = "-XX:TieredStopAtLevel=1";
const C2: &str = "-XX:-TieredCompilation";
const MIN_SAMPLE_COUNT: usize = 200;

/// Records `milliseconds` of each of the `loops` of `Inlined`, without their warm-up.
fn record_loops(jdk: &Jdk, compiler: &str, milliseconds: &str, loops: &[&str]) -> Recording {
    let options = [
        compiler,
        "-Xbatch",
        "-Xmx512m",
        "-XX:CompileCommand=dontinline,Inlined::loop*",
        "-XX:CompileCommand=inline,Inlined::dispatch",
        "Inlined",
        milliseconds,
    ];
    let (_, mut recording) =
        Folder::new().recorded("-i 1ms", &jdk.java(&[&options, loops].concat()));
    recording.samples.retain(|sample| sample.has("measure"));
    recording
}

fn get_method_share(recording: &Recording, method: &str, loop_name: &str) -> Share {
    recording.get_share(|sample| sample.has(method), |sample| sample.has(loop_name))
}

fn list_samples<'a>(recording: &'a Recording, loop_name: &str) -> Vec<&'a Sample> {
    let samples: Vec<_> = recording.samples.iter().filter(|sample| sample.has(loop_name)).collect();
    assert!(samples.len() >= MIN_SAMPLE_COUNT, "{loop_name} has {} samples", samples.len());
    samples
}

jvm_test!(a_cache_miss_is_blamed_on_its_inlined_getter, default: [25], accuracy: [8, 21], full: [11, 17]);
fn a_cache_miss_is_blamed_on_its_inlined_getter(jdk: &Jdk) {
    let mut comparisons = Comparisons::new();
    for compiler in [C1, C2] {
        let recording = record_loops(jdk, compiler, "1500", &["loopGetter"]);
        let share = get_method_share(&recording, "getNext", "loopGetter");
        comparisons.add_share(compiler, share, 0.97, 0.05).at_least();
    }
    comparisons.assert_all();
}

jvm_test!(a_fused_load_is_blamed_on_its_method_or_is_imprecise, default: [25], accuracy: [8, 21], full: [11, 17, 28]);
fn a_fused_load_is_blamed_on_its_method_or_is_imprecise(jdk: &Jdk) {
    let recording = record_loops(jdk, C2, "1500", &["loopFusedElement", "loopFusedField"]);
    let mut comparisons = Comparisons::new();
    let share = recording.get_share(
        // JDK 8 can scramble the table.
        |sample| sample.has("readTable") || jdk.version == 8 && sample.is_imprecise,
        |sample| sample.has("loopFusedElement"),
    );
    comparisons.add_share("readTable", share, 0.85, 0.1).at_least();
    // The loop's own load from the array of nodes can miss the cache too, but is a sixteenth of their size.
    let share = recording.get_share(
        |sample| sample.has("getValue") || sample.is_imprecise,
        |sample| sample.has("loopFusedField"),
    );
    comparisons.add_share("getValue", share, 0.45, 0.1).at_least();
    comparisons.assert_all();
}

jvm_test!(a_method_that_never_runs_has_no_samples, default: [25], accuracy: [8, 21], full: [11, 17]);
fn a_method_that_never_runs_has_no_samples(jdk: &Jdk) {
    let cases = [("loopNeverRun", "neverRun"), ("loopCommonExpression", "neverRunCube")];
    for compiler in [C1, C2] {
        let recording = record_loops(jdk, compiler, "1000", &cases.map(|(loop_name, _)| loop_name));
        for (loop_name, method) in cases {
            let samples = list_samples(&recording, loop_name);
            let wrong_count = samples.iter().filter(|sample| sample.has(method)).count();
            assert_eq!(wrong_count, 0, "{compiler}: {method}, of {} samples", samples.len());
        }
    }
}

jvm_test!(a_jump_table_belongs_to_the_inlined_switch, default: [25], accuracy: [8, 21], full: [11, 17]);
fn a_jump_table_belongs_to_the_inlined_switch(jdk: &Jdk) {
    let recording = record_loops(jdk, C2, "1500", &["loopSwitch"]);
    let samples = list_samples(&recording, "loopSwitch");
    let mut comparisons = Comparisons::new();
    // A misprediction takes at least 10 cycles on any CPU, and the rest of the loop 6.
    let share = get_method_share(&recording, "dispatch", "loopSwitch");
    comparisons.add_share("dispatch", share, 0.6, 0.15).at_least();
    let without_line = samples.iter().filter(|sample| sample.frames[0].1.line == 0).count();
    let share = Share::from_counts(without_line as f64, samples.len() as f64);
    comparisons.add_share("without a line", share, 0.001, 0.03).at_most();
    comparisons.assert_all();
}

jvm_test!(a_scrambled_table_counts_as_imprecise, default: [8], accuracy: [11, 25]);
fn a_scrambled_table_counts_as_imprecise(jdk: &Jdk) {
    let recording = record_loops(jdk, C2, "1500", &["loopLarge"]);
    let samples = list_samples(&recording, "loopLarge");
    // The compiler has removed all of that method's code.
    assert_eq!(samples.iter().filter(|sample| sample.has("mix64")).count(), 0);
    let mut comparisons = Comparisons::new();
    let get_share = |is_expected: fn(&Sample) -> bool| {
        recording.get_share(is_expected, |sample| sample.has("loopLarge"))
    };
    if jdk.version == 8 {
        let share = get_share(|sample| sample.is_imprecise);
        comparisons.add_share("imprecise", share, 0.9, 0.08).at_least();
    } else {
        // Current updates of the later JDKs have the fix. One copy of an unrolled load can lack its entry.
        let share = get_share(|sample| sample.has("readTable") && !sample.is_imprecise);
        comparisons.add_share("readTable", share, 0.7, 0.08).at_least();
        let share = get_share(|sample| sample.has("readTable") || sample.is_imprecise);
        comparisons.add_share("readTable or imprecise", share, 0.9, 0.08).at_least();
    }
    comparisons.assert_all();
}
