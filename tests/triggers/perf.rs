//! Perf events. What the machine does not permit is skipped, and its refusal is tested instead.

use cupper_jfr::{Counter, Kind};

use super::natives;
use crate::rig::{Comparisons, Folder, Jdk, Recording, Run, Sample, Service, Weights, say_skipped};

fn recorded(events: &str, step: &str, wrapper: &[&str]) -> Option<(Run, Recording)> {
    let folder = Folder::new();
    let java =
        [wrapper.iter().map(|&word| word.into()).collect(), natives(Jdk::any(), &folder, &[step])]
            .concat();
    let run = Run::of(&mut folder.record(&format!("-e {events} -o out.jfr"), &java));
    if ["perf_event_paranoid", "forbids perf_event_open", "needs Linux 6.1"]
        .iter()
        .any(|cause| run.stderr.contains(cause))
    {
        say_skipped(&format!("{events}, which this machine does not permit"));
        return None;
    }
    Some((run.succeeded(), Recording::read(&folder.file("out.jfr"))))
}

fn is_in(step: &str) -> impl Fn(&Sample) -> bool {
    move |sample| sample.has(step) && sample.has("main") && sample.is_whole
}

jvm_test!(page_faults_add_up_beside_cpu_time_with_the_signals_of_new_and_old_kernels, default);
fn page_faults_add_up_beside_cpu_time_with_the_signals_of_new_and_old_kernels() {
    let mut runs = Vec::new();
    for wrapper in [&[][..], &["setarch", "--uname-2.6"]] {
        runs.extend(recorded("cpu,page-faults", "fault", wrapper));
    }
    if runs.is_empty() {
        return;
    }
    let kind = Counter::all().next().map(Kind::Counter);
    let mut comparisons = Comparisons::new();
    for (run, recording) in runs {
        let weights = recording
            .get_weights(|sample| Some(sample.kind) == kind && is_in("Java_Natives_fault")(sample));
        comparisons
            .add_total("page faults", weights, run.figure("fault"), 0.03)
            .periodic(1)
            .allow(0.02, "the signal handler's own page faults");
    }
    comparisons.assert_all();
}

jvm_test!(context_switches_add_up_and_interrupt_no_wait, default);
fn context_switches_add_up_and_interrupt_no_wait() {
    let Some((run, recording)) = recorded("context-switches", "nap", &[]) else { return };
    let found = recording.sum(is_in("Java_Natives_nap"));
    assert!((950.0..1300.0).contains(&found) && run.figure("nap") == 0.0, "{found}: {run:?}");
}

jvm_test!(the_cpu_clock_goes_below_the_tick_and_into_the_kernel, default);
fn the_cpu_clock_goes_below_the_tick_and_into_the_kernel() {
    let Some((run, recording)) = recorded("cpu-clock=200us", "readZeroes", &[]) else { return };
    let samples: Vec<_> = recording
        .samples
        .iter()
        .filter(|sample| is_in("Java_Natives_readZeroes")(sample))
        .collect();
    if !samples.iter().any(|sample| sample.frames[0].0.is_kernel()) {
        return say_skipped("kernel frames, which this machine does not permit");
    }
    let cpu_time = recording.get_weights(is_in("Java_Natives_readZeroes"));
    let sample_count = Weights::uniform(samples.len() as f64, 1.0);
    let mut comparisons = Comparisons::new();
    comparisons
        .add_total("CPU time", cpu_time, run.figure("readZeroes"), 0.1)
        .periodic(1)
        .allow(0.09, "steal time, which only perf's clock includes");
    comparisons
        .add_total("sample count", sample_count, run.figure("readZeroes") / 200e3, 0.2)
        .periodic(1)
        .allow(0.19, "overflows during one system call, which share a signal");
    comparisons.assert_all();
    let named =
        samples.iter().filter(|sample| sample.has("vfs_read") || sample.has("[kernel]")).count();
    assert!(named * 10 > samples.len() * 8, "{}", samples[samples.len() / 2].names());
}

jvm_test!(a_counter_that_the_machine_lacks_is_refused_with_the_cause, default);
fn a_counter_that_the_machine_lacks_is_refused_with_the_cause() {
    let service = Service::steady();
    let run = service.attempt("record -e cycles -d 500ms -o out.jfr");
    if run.status.success() {
        assert!(
            Recording::read(&service.folder.file("out.jfr")).sum(|sample| sample.has("half")) > 0.0
        );
    } else {
        run.refused("cannot sample cycles: ");
    }
    service.finish();
}
