//! Wall time: states and shares against a program that times itself, and what the threads notice.

use cupper_jfr::{Kind, State};

use crate::rig::{
    Collapsed, Comparisons, Folder, Jdk, Recording, Sample, Service, Share, Weights, run_alone,
};

const PHASES: [(&str, State); 6] = [
    ("compute", State::Running),
    ("sleep", State::Sleeping),
    ("lock", State::Blocked),
    ("read", State::Native),
    ("await", State::Waiting),
    ("park", State::Parked),
];

fn is_in(sample: &Sample, phase: &str) -> bool {
    sample.frames.iter().any(|(method, _)| method.class == "Phases" && method.name == phase)
}

fn time_of(recording: &Recording, thread: &str) -> [f64; 6] {
    let spans = recording.thread_times.iter().filter(|(name, _)| name == thread);
    spans.fold([0.0; 6], |sums, (_, parts)| {
        std::array::from_fn(|part| sums[part] + parts[part] as f64)
    })
}

jvm_test!(shares_and_states_are_true, accuracy: [8, 11, 17, 21, 25]);
fn shares_and_states_are_true(jdk: &Jdk) {
    const INTERVAL: f64 = 2e6;
    /// Each thread passes through its phases about ten times a second.
    const CYCLE_COUNT: usize = 45;
    const UNTIMED: &str = "the time between phases, and wake-up latency";
    let (run, recording) =
        Folder::new().recorded("-e cpu,wall --wall-interval 2ms", &jdk.java(&["Phases", "4"]));
    let truth = Collapsed::parse(&run.stdout);
    let mut comparisons = Comparisons::new();
    for thread in ["busy", "patient"] {
        let used = |phase: &str| truth.sum(|line| line == format!("{thread};{phase}"));
        let total: f64 = PHASES.iter().map(|(phase, _)| used(phase)).sum();
        let is_wall = |sample: &Sample| sample.kind == Kind::Wall && sample.thread == thread;
        let (sampled, parts) = (recording.sum(is_wall), time_of(&recording, thread));
        for (phase, state) in PHASES {
            let by_method = recording.get_share(|sample| is_in(sample, phase), is_wall);
            let by_state = recording.get_share(|sample| sample.state == state, is_wall);
            for (name, share) in [(phase.into(), by_method), (format!("{state:?}"), by_state)] {
                comparisons
                    .add_share(&format!("{thread}, {name}"), share, used(phase) / total, 0.03)
                    .periodic(CYCLE_COUNT)
                    .allow(0.014, UNTIMED);
            }
        }
        let expected = [
            used("compute"),
            0.0,
            used("lock"),
            used("sleep") + used("await") + used("park"),
            used("read"),
        ];
        let [on_cpu, queued, rest @ ..] = parts;
        let whole: f64 = parts.iter().sum();
        for (found, expected) in [on_cpu + queued].into_iter().chain(rest).zip(expected) {
            let share = Share::from_counts(found / INTERVAL, whole / INTERVAL);
            comparisons
                .add_share(&format!("{thread}, breakdown"), share, expected / total, 0.03)
                .periodic(2 * CYCLE_COUNT)
                .allow(0.011, UNTIMED);
        }
        assert!(
            (whole / sampled - 1.0).abs() < 0.01 && (on_cpu - used("cpu")).abs() < 0.01 * whole,
            "{parts:?} {sampled}\n{}",
            run.stdout
        );
    }
    comparisons.assert_all();
    assert!(recording.sum(|sample| sample.kind == Kind::Cpu && is_in(sample, "compute")) > 0.0);
    let broken: Vec<_> =
        recording.samples.iter().filter(|sample| !sample.is_whole).map(Sample::names).collect();
    assert!(
        recording.sum(|sample| !sample.is_whole) < 0.001 * recording.sum(|_| true),
        "{broken:?}"
    );
}

jvm_test!(parked_threads_are_all_there_and_none_is_woken, default: [8, 25]);
fn parked_threads_are_all_there_and_none_is_woken(jdk: &Jdk) {
    run_alone();
    let (run, recording) =
        Folder::new().recorded("-e wall --memory-limit 16MB", &jdk.java(&["Idle", "2000", "2"]));
    let truth = Collapsed::parse(&run.stdout);
    assert_eq!(truth.under("woken"), 0.0);
    let mut parked = [0.0; 2000];
    for sample in
        recording.samples.iter().filter(|sample| sample.state == State::Parked && sample.is_whole)
    {
        if let Some(number) = sample.thread.strip_prefix("idle-") {
            parked[number.parse::<usize>().unwrap()] += sample.weight as f64;
        }
    }
    let least = parked.into_iter().fold(f64::MAX, f64::min);
    assert!(least >= truth.under("elapsed") + 1.4e9, "{least} of {}", run.stdout);
    let (events, samples) = (
        recording.samples.len(),
        recording.samples.iter().map(|sample| sample.count as usize).sum::<usize>(),
    );
    assert!(
        recording.lost_samples < 20 && 10 * events < samples,
        "{events} events, {samples} samples, {} lost",
        recording.lost_samples
    );
}

fn epoll(options: &str, mode: &str) -> (u64, Recording) {
    let (folder, jdk) = (Folder::new(), Jdk::any());
    let library = jdk.native_library("jni", folder.path());
    let (run, recording) = folder.recorded(
        &format!("{options} --include-threads main"),
        &jdk.java(&["Epoll", &library, mode]),
    );
    (run.stdout.trim().parse().unwrap(), recording)
}

jvm_test!(a_long_native_wait_is_not_interrupted, default);
fn a_long_native_wait_is_not_interrupted() {
    let (interrupted, recording) = epoll("-e wall,exec -i 10ms", "long");
    assert_eq!(interrupted, 0);
    assert!(
        recording.sum(|sample| sample.kind == Kind::Wall
            && sample.state == State::Native
            && sample.has("isInterrupted"))
            > 1.9e9
    );
}

jvm_test!(short_native_waits_between_java_code_are_hardly_ever_interrupted, default);
fn short_native_waits_between_java_code_are_hardly_ever_interrupted() {
    let (interrupted, recording) = epoll("-e wall -i 1ms", "short");
    let samples: u64 = recording.samples.iter().map(|sample| u64::from(sample.count)).sum();
    let computing = 100.0 * recording.sum(|sample| sample.has("compute")) / recording.sum(|_| true);
    println!("{interrupted} of {samples} samples caused EINTR; {computing:.1}% computing");
    assert!(samples > 2000 && 1000 * interrupted < samples, "{interrupted} of {samples}");
}

jvm_test!(native_code_that_computes_is_running_and_shows_its_frames, default);
fn native_code_that_computes_is_running_and_shows_its_frames() {
    let (_, recording) = epoll("-e wall -i 10ms", "burn");
    assert!(
        recording.sum(|sample| sample.state == State::Running
            && sample.has("Java_Epoll_burn")
            && sample.has("main"))
            > 1.9e9
    );
}

jvm_test!(a_collections_pause_is_not_taken_for_work, accuracy: [8, 25]);
fn a_collections_pause_is_not_taken_for_work(jdk: &Jdk) {
    const PAUSE_COUNT: usize = 8;
    let (run, recording) =
        Folder::new().recorded("-e wall -i 2ms", &jdk.java(&["-XX:+UseSerialGC", "Pauses"]));
    let paused = Collapsed::parse(&run.stdout).under("paused");
    let mut comparisons = Comparisons::new();
    for thread in ["spinning", "dozing"] {
        let sampled = recording
            .get_weights(|sample| sample.thread == thread && sample.state == State::Stopped);
        let in_breakdown = Weights::uniform(time_of(&recording, thread)[2] / 2e6, 2e6);
        for weights in [sampled, in_breakdown] {
            comparisons
                .add_total(thread, weights, paused, 0.15)
                .periodic(PAUSE_COUNT)
                .allow(0.07, "the part of a pause that the collector's MXBean does not count");
        }
    }
    comparisons.assert_all();
    assert_eq!(
        recording
            .sum(|sample| sample.thread == "Reference Handler" && sample.state == State::Native),
        0.0
    );
}

jvm_test!(an_attached_recording_holds_its_runs_when_it_is_dumped, default);
fn an_attached_recording_holds_its_runs_when_it_is_dumped() {
    let service = Service::steady();
    service.cupper("start -e wall -i 10ms");
    service.wait_seconds(2);
    service.cupper("dump --last 1s -o last.jfr");
    let recording = Recording::read(&service.folder.file("last.jfr"));
    let main =
        recording.get_weights(|sample| sample.thread == "main" && sample.state == State::Native);
    let mut comparisons = Comparisons::new();
    comparisons
        .add_total("main", main, 1e9, 0.05)
        .periodic(1)
        .allow(0.02, "the time from the last sampling pass to the dump");
    comparisons.assert_all();
    assert!(service.cupper("set --wall-interval 30ms").stderr.contains("wall every 30.0 ms"));
    service.attempt("set --native-interval 5ms").refused("needs the event exec");
    service.cupper("stop -o out.txt");
    service.finish();
}
