//! JFR's cooperative sampler and its safepoint latency, as the JDK's own tools read them.

use cupper_jfr::Kind;

use crate::rig::{Comparisons, Folder, Jdk, Recording, Run, Service, Share, first_cpu, run_alone};

/// The share of each method in a view.
fn view(jdk: &Jdk, folder: &Folder, name: &str, file: &str, methods: &[(&str, f64)]) -> Vec<Share> {
    let table =
        Run::of(&mut folder.command(&[&jdk.tool("jfr"), "view", "--width", "200", name, file]))
            .succeeded()
            .stdout;
    let count = |line: &str| {
        line.split_whitespace()
            .rev()
            .find_map(|word| word.replace(',', "").parse::<u64>().ok())
            .unwrap_or(0) as f64
    };
    let sum =
        |method: &str| table.lines().filter(|line| line.contains(method)).map(count).sum::<f64>();
    methods.iter().map(|(method, _)| Share::from_counts(sum(method), sum("("))).collect()
}

jvm_test!(the_jdks_views_agree_with_its_own_sampler, accuracy: [25]);
fn the_jdks_views_agree_with_its_own_sampler(jdk: &Jdk) {
    let folder = Folder::new();
    let jfr = "-XX:StartFlightRecording:settings=profile,filename=jdk.jfr";
    Run::of(&mut folder.command(&jdk.java(&[
        jfr,
        "-XX:+UnlockDiagnosticVMOptions",
        "-XX:+DebugNonSafepoints",
        "Mix",
        "10",
        "1",
    ])))
    .succeeded();
    folder.recorded("-e exec -i 2ms --native-interval 2ms", &jdk.java(&["Mix", "4", "1"]));
    let mut comparisons = Comparisons::new();
    // Each method is paired with its maximum tolerance.
    for (name, methods) in [
        ("hot-methods", &[("Mix.half", 0.115), ("Mix.most", 0.105), ("Mix.rest", 0.092)][..]),
        ("native-methods", &[("Net.accept", 0.133), ("EPoll.wait", 0.133)]),
    ] {
        let [ours, theirs] =
            ["out.jfr", "jdk.jfr"].map(|file| view(jdk, &folder, name, file, methods));
        for (index, &(method, max_tolerance)) in methods.iter().enumerate() {
            comparisons.add_share_pair(method, ours[index], theirs[index], max_tolerance);
        }
    }
    comparisons.assert_all();
}

jvm_test!(weights_make_up_for_the_threads_that_a_pass_leaves_out, accuracy: [8, 17]);
fn weights_make_up_for_the_threads_that_a_pass_leaves_out(jdk: &Jdk) {
    let (_, recording) = Folder::new().recorded("-e exec", &jdk.java(&["Mix", "3", "10"]));
    let of = |kind| recording.samples.iter().filter(move |sample| sample.kind == kind);
    let passes =
        recording.accounting.iter().map(|span| span.duration).sum::<u64>() / 20_000_000 + 1;
    assert!(
        of(Kind::Java).count() as u64 <= 5 * passes && of(Kind::Native).count() as u64 <= passes
    );
    let mut comparisons = Comparisons::new();
    for (kind, expected, thread_count, max_tolerance, allowance) in
        [(Kind::Java, 31.5e9, 10, 0.142, 0.11), (Kind::Native, 8.75e9, 3, 0.2, 0.13)]
    {
        let weights = recording.get_weights(|sample| sample.kind == kind);
        comparisons
            .add_total(&format!("{kind:?}"), weights, expected, max_tolerance)
            .periodic(thread_count)
            .allow(allowance, "the start of threads while all CPUs are busy");
    }
    comparisons.assert_all();
    for sample in &recording.samples {
        let is_java = sample.frames.iter().all(|(method, _)| method.is_java() || !sample.is_whole);
        assert!(is_java && !sample.has("park"), "{}: {}", sample.thread, sample.names());
    }
}

jvm_test!(a_thread_that_ran_before_it_was_a_java_thread_is_sampled, default);
fn a_thread_that_ran_before_it_was_a_java_thread_is_sampled() {
    // The wall sampler meets the main thread while that is starting the VM.
    let java = Jdk::any().java(&["Polls", "1"]);
    let (_, recording) = Folder::new().recorded("-e wall,exec --wall-interval 1ms", &java);
    let in_java = recording.sum(|sample| sample.kind == Kind::Java && sample.thread == "main");
    assert!(in_java > 0.3e9, "{in_java} ns");
}

jvm_test!(the_two_periods_change_while_it_runs, default);
fn the_two_periods_change_while_it_runs() {
    let service = Service::steady();
    assert!(
        service
            .cupper("start -e exec -o out.jfr")
            .stderr
            .contains("java every 20.0 ms, native every 20.0 ms")
    );
    service.wait_seconds(1);
    assert!(
        service
            .cupper("set -i 5ms --native-interval off")
            .stderr
            .trim()
            .ends_with("java every 5.0 ms")
    );
    service.wait_cpu_seconds(2);
    service.cupper("stop");
    let recording = Recording::read(&service.folder.file("out.jfr"));
    let changed =
        recording.accounting.iter().find(|span| span.period(Kind::Java) == 5_000_000).unwrap().time;
    let count = |kind, is_later| {
        recording
            .samples
            .iter()
            .filter(|sample| sample.kind == kind && (sample.time > changed) == is_later)
            .count()
    };
    assert!(
        count(Kind::Native, false) > 30
            && count(Kind::Native, true) == 0
            && count(Kind::Java, true) > 100
    );
    service.finish();
}

jvm_test!(a_loop_without_a_poll_tops_the_safepoint_report, default: [8, 25], full: [11, 17, 21]);
fn a_loop_without_a_poll_tops_the_safepoint_report(jdk: &Jdk) {
    run_alone();
    let folder = Folder::new();
    // With this collector, C2 leaves the polls out of counted loops on every JDK.
    let java = jdk.java(&["-XX:+UseSerialGC", "Polls", "3"]);
    // On one CPU the VM and the probe must wait for the thread that they time, which is not its latency.
    let pinned = [vec!["taskset".into(), "-c".into(), first_cpu()], java].concat();
    let (_, recording) = folder.recorded("-e safepoint -o out.txt", &pinned);
    let report = folder.read("out.txt");
    assert!(
        report
            .lines()
            .find(|line| line.contains("Polls."))
            .is_some_and(|line| line.contains("Polls.withoutPolls")),
        "{report}"
    );
    let median = |method| {
        let mut latencies: Vec<_> = recording
            .samples
            .iter()
            .filter(|sample| sample.has(method))
            .map(|sample| sample.weight)
            .collect();
        latencies.sort_unstable();
        assert!(!latencies.is_empty(), "{report}");
        latencies[latencies.len() / 2]
    };
    let (slow, quick) = (median("withoutPolls"), median("withPolls"));
    println!("JDK {}: medians of {slow} ns without polls and {quick} ns with", jdk.version);
    assert!(slow > 20 * quick, "{slow} {quick}");
    if jdk.version > 8 {
        let printed = Run::of(&mut folder.command(&[
            &jdk.tool("jfr"),
            "print",
            "--events",
            "jdk.SafepointLatency",
            "out.jfr",
        ]))
        .succeeded()
        .stdout;
        assert!(
            printed.contains("_thread_in_Java") && printed.contains("Polls.withoutPolls"),
            "{printed}"
        );
    }
}
