//! Shares and sums, against a program that measures its own CPU time.

use cupper_jfr::FrameKind;

use crate::rig::{
    Collapsed, Comparisons, Folder, GRAAL, Jdk, Recording, Run, SPANS_PER_THREAD, Sample, Share,
    UNSAMPLED_CPU, Weights, run_alone, say_skipped,
};

const DEFAULT_INTERVAL_MILLIS: u32 = 10;
/// `Split` runs each of its phases this many times.
const ROUND_COUNT: usize = 3;

jvm_test!(shares_are_true_at_the_default_interval, accuracy: [8, 11, 17, 21, 25], full: [22, 23, 24, 26, 27, 28]);
fn shares_are_true_at_the_default_interval(jdk: &Jdk) {
    check_split(jdk, DEFAULT_INTERVAL_MILLIS, &[]);
}

jvm_test!(shares_are_true_below_the_kernels_tick, accuracy: [8, 11, 17, 21, 25]);
fn shares_are_true_below_the_kernels_tick(jdk: &Jdk) {
    check_split(jdk, 1, &[]);
}

jvm_test!(shares_are_true_with_the_graal_jit, accuracy: [11]);
fn shares_are_true_with_the_graal_jit(jdk: &Jdk) {
    if jdk.accepts(&GRAAL) {
        check_split(jdk, DEFAULT_INTERVAL_MILLIS, &GRAAL)
    } else {
        say_skipped("the Graal JIT")
    }
}

fn get_options(interval_millis: u32) -> String {
    match interval_millis {
        DEFAULT_INTERVAL_MILLIS => String::new(),
        _ => format!("-i {interval_millis}ms"),
    }
}

/// Threads that end within an interval are sampled independently, so they need a longer run.
fn add_short_lived_threads(
    comparisons: &mut Comparisons,
    jdk: &Jdk,
    interval_millis: u32,
    flags: &[&str],
) {
    let thread_count = (400 * interval_millis).to_string();
    let command = jdk.java(&[flags, &["Split", &thread_count]].concat());
    let (run, recording) = Folder::new().recorded(&get_options(interval_millis), &command);
    let weights = recording.get_weights(|sample| sample.has("shortLived"));
    comparisons
        .add_total("short-lived threads", weights, run.figure("Split.shortLived"), 0.2)
        .allow(0.02, "the program's clock reads");
}

fn check_split(jdk: &Jdk, interval_millis: u32, flags: &[&str]) {
    run_alone();
    let folder = Folder::new();
    let run = Run::of(&mut folder.record(
        &format!("{} --total -o out.collapsed -o out.jfr", get_options(interval_millis)),
        &jdk.java(&[flags, &["Split"]].concat()),
    ))
    .succeeded();
    let profile = Collapsed::parse(&folder.read("out.collapsed"));
    let recording = Recording::read(&folder.file("out.jfr"));
    let mut truth = Collapsed::parse(&run.stdout);
    truth.0.retain(|(method, _)| method != "Split.shortLived");
    let interval = 1e6 * f64::from(interval_millis);
    let sampled: f64 = truth.0.iter().map(|(method, _)| profile.under(method)).sum();

    let mut comparisons = Comparisons::new();
    let mut add_share = |method: &str, nanos: f64, span_count| {
        let share = Share::from_counts(profile.under(method) / interval, sampled / interval);
        comparisons
            .add_share(method, share, nanos / truth.total(), 0.03)
            .periodic(span_count)
            .allow(0.006, "the program's clock reads and warm-up calls");
    };
    for (method, nanos) in &truth.0 {
        add_share(method, *nanos as f64, 2 * ROUND_COUNT);
    }
    // Each round calls the long loops about three times.
    add_share("Split.oneQuarter", 0.25 * truth.under("Split.inlined"), 3 * ROUND_COUNT);
    add_share("Split.threeQuarters", 0.75 * truth.under("Split.inlined"), 3 * ROUND_COUNT);

    // The program's figures include its readings of the clock, which are under none of its methods.
    let in_clock = profile.under("sun.management.ThreadImpl.getCurrentThreadCpuTime");
    let weights = Weights::uniform((sampled + in_clock) / interval, interval);
    comparisons
        .add_total("sum", weights, truth.total(), 0.03)
        .periodic(SPANS_PER_THREAD)
        .allow(0.014, "the loops that call the measured methods");
    // The short-lived threads count with their true time here, and are compared separately.
    let true_short_lived = run.figure("Split.shortLived");
    let charged = recording.get_process_cpu() - true_short_lived;
    let max_tolerance = 0.03 * (charged + true_short_lived) / charged;
    let is_long_lived = |sample: &Sample| !sample.has("shortLived");
    comparisons
        .add_total("coverage", recording.get_weights(is_long_lived), charged, max_tolerance)
        .periodic(SPANS_PER_THREAD)
        .allow_remainder(UNSAMPLED_CPU);
    add_short_lived_threads(&mut comparisons, jdk, interval_millis, flags);
    comparisons.assert_all();

    // Graal leaves the test of an unrolled loop undescribed. It is still no part of the code after the loop.
    let between_loops = profile.sum(|stack| stack.ends_with("Split.longLoops;Split.inlined"));
    assert!(between_loops <= 0.01 * profile.under("Split.longLoops"), "{profile:#?}");

    let is_inlined = |(method, frame): &crate::rig::NamedFrame| {
        method.name == "threeQuarters" && frame.kind == FrameKind::Inlined
    };
    assert!(
        recording.samples.iter().flat_map(|sample| &sample.frames).any(is_inlined),
        "nothing was inlined"
    );
}
