//! Virtual threads: whole stacks under their own names, and never another's frames.

use cupper_jfr::State;

use crate::rig::{
    Collapsed, Comparisons, Folder, Jdk, Recording, Sample, Service, impossible_frames, run_alone,
};

fn collectors(jdk: &Jdk) -> Vec<Vec<&'static str>> {
    let variant = if jdk.version == 21 {
        ["-XX:+UseZGC", "-XX:+ZGenerational"]
    } else {
        ["-XX:+UseCompactObjectHeaders", "-Xint"]
    };
    let mut all: Vec<_> =
        ["-XX:+UseG1GC", "-XX:+UseParallelGC", "-XX:+UseZGC", "-XX:+UseShenandoahGC"]
            .map(|flag| vec![flag])
            .into();
    all.push(variant.into());
    all.extend((jdk.version > 21).then(|| vec!["-XX:-UseCompressedOops"]));
    all
}

fn depth(sample: &Sample, name: &str) -> usize {
    sample
        .frames
        .iter()
        .filter(|(method, _)| method.class == "Yielding" && method.name == name)
        .count()
}

/// Checks that no stack is wrong, and returns the percentage of virtual threads' time whose stacks are whole.
fn whole_share(jdk: &Jdk, flags: &[&str], options: &str, arguments: &[&str]) -> f64 {
    let command = jdk.java(&[flags, &["-Xmx256m", "Yielding"], arguments].concat());
    let (run, recording) = Folder::new().recorded(options, &command);
    let ids = Collapsed::parse(&run.stdout);
    for sample in &recording.samples {
        let (left, right, described) = (depth(sample, "left"), depth(sample, "right"), || {
            format!("{flags:?} {:?}: {}", sample.thread, sample.names())
        });
        assert!(
            left.min(right) == 0
                && left.max(right) <= 40
                && (sample.is_virtual || left + right == 0),
            "{}",
            described()
        );
        if !sample.is_virtual {
            continue;
        }
        assert!(!sample.has("runWorker"), "{}", described());
        // It can wait for a lock of the VM's, or for another thread to initialise a class.
        let root = sample.frames.iter().rfind(|(method, _)| method.name != "[pinned]");
        assert!(!sample.is_whole || root.unwrap().0.name == "enter", "{}", described());
        assert!(!sample.is_whole || !sample.has("bottom") || left + right == 40, "{}", described());
        if let Some((name, _)) = ids.0.iter().find(|(_, id)| sample.java_id == Some(*id)) {
            assert!(
                sample.thread.is_empty() || sample.thread == name.replace('?', "λ"),
                "{}",
                described()
            );
            assert_eq!(if name.starts_with("left") { right } else { left }, 0, "{}", described());
        } else {
            assert!(sample.java_id == Some(0) && sample.thread.is_empty(), "{}", described());
        }
    }
    let impossible = impossible_frames(jdk, &recording).0;
    assert!(impossible.is_empty(), "{impossible:?}");
    let all = recording.sum(|sample| sample.is_virtual);
    let [whole, named] = [
        recording.sum(|sample| sample.is_virtual && sample.is_whole),
        recording.sum(|sample| sample.is_virtual && !sample.thread.is_empty()),
    ];
    println!(
        "JDK {} {flags:?} {options} {arguments:?}: {:.2}% whole, {:.2}% named",
        jdk.version,
        100.0 * whole / all,
        100.0 * named / all
    );
    assert!(named > 0.0);
    100.0 * whole / all
}

jvm_test!(stacks_are_whole_after_yields, full: [21, 25, 27, 28]);
fn stacks_are_whole_after_yields(jdk: &Jdk) {
    run_alone();
    for flags in collectors(jdk) {
        assert!(
            whole_share(jdk, &flags, "-e cpu,wall,exec -i 1ms", &["2", "50"]) >= 99.0,
            "{flags:?}"
        );
    }
}

jvm_test!(other_layouts_of_chunks_and_arrays_are_read, full: [22, 23]);
fn other_layouts_of_chunks_and_arrays_are_read(jdk: &Jdk) {
    assert!(whole_share(jdk, &["-XX:-UseCompressedClassPointers"], "-i 1ms", &["2", "50"]) >= 90.0);
}

jvm_test!(stacks_are_right_in_the_middle_of_a_switch, default: [21, 25], full: [28]);
fn stacks_are_right_in_the_middle_of_a_switch(jdk: &Jdk) {
    assert!(whole_share(jdk, &[], "-i 1ms", &["3", "0"]) >= 99.0);
}

jvm_test!(no_stack_is_wrong_while_collections_run_without_a_break, full: [21, 25, 28]);
fn no_stack_is_wrong_while_collections_run_without_a_break(jdk: &Jdk) {
    for flags in collectors(jdk) {
        whole_share(jdk, &flags, "-e cpu,wall -i 1ms", &["2", "20", "collect"]);
    }
}

jvm_test!(unmounted_threads_are_grouped_and_pinned_ones_marked, full: [21, 25, 28]);
fn unmounted_threads_are_grouped_and_pinned_ones_marked(jdk: &Jdk) {
    let mut comparisons = Comparisons::new();
    for collector in ["-XX:+UseG1GC", "-XX:+UseZGC"] {
        let service = Service::start(jdk, &[collector, "Multitude", "10000"]);
        // A round picks 200 threads, and the ratio needs many rounds.
        service.cupper("record -e wall --unmounted -d 9s -o out.jfr");
        let recording = Recording::read(&service.folder.file("out.jfr"));
        let is_in = |sample: &Sample, method, state| {
            sample.thread == "unmounted virtual threads"
                && sample.is_whole
                && sample.has(method)
                && sample.state == state
        };
        let is_parked = |sample: &Sample| is_in(sample, "parking", State::Parked);
        let is_known =
            |sample: &Sample| is_parked(sample) || is_in(sample, "sleeping", State::Sleeping);
        comparisons.add_share(collector, recording.get_share(is_parked, is_known), 0.75, 0.06);
        // The threads are counted, not sampled.
        let thread_count = recording.sum(is_known) / 9e9;
        assert!((thread_count - 10_000.0).abs() < 67.0, "{thread_count} threads");
        let pinned = recording.sum(|sample| sample.has("[pinned]"));
        assert!(
            pinned > 8.8e9
                && pinned
                    == recording.sum(|sample| sample.thread == "stuck"
                        && sample.state == State::Sleeping
                        && sample.has("touch") | sample.has("<clinit>"))
        );
        service.finish();
    }
    comparisons.assert_all();
}
