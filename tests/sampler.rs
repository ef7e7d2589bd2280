//! The CPU sampler: rates, stops, and what cannot be sampled.

use std::fs;
use std::process::Command;

use crate::rig::{
    Collapsed, Folder, Jdk, Recording, Run, Running, agent_path, first_cpu, skip, wait_until,
};

fn last_period(folder: &Folder) -> Option<u64> {
    Recording::read(&folder.file("out.jfr")).accounting.last().map(|span| span.periods[0])
}

jvm_test!(a_rate_follows_the_usable_cpus, default);
fn a_rate_follows_the_usable_cpus() {
    let cpus = std::thread::available_parallelism().unwrap().get() as u64;
    if cpus < 2 {
        return skip("rates, for want of a second CPU");
    }
    let folder = Folder::new();
    let java = Running::ready(&mut folder.command(&Jdk::any().java(&[
        &agent_path("start,interval=100/s,file=out.jfr"),
        "Deep",
        "60",
        "1",
    ])));
    wait_until("the period suits all CPUs", || last_period(&folder) == Some(cpus * 10_000_000));
    Run::of(Command::new("taskset").args([
        "-a",
        "-c",
        "-p",
        &first_cpu(),
        &java.pid().to_string(),
    ]))
    .succeeded();
    wait_until("the period suits one CPU", || last_period(&folder) == Some(10_000_000));
    wait_until("recent samples weigh about one period", || {
        let samples = Recording::read(&folder.file("out.jfr")).samples;
        let mut recent = samples.iter().rev().take(50);
        recent.any(|sample| sample.has("spin") && (8_000_000..12_000_000).contains(&sample.weight))
    });
}

jvm_test!(a_stop_under_thread_churn_leaves_no_timer, default: [8, 25], full: [11, 17, 21]);
fn a_stop_under_thread_churn_leaves_no_timer(jdk: &Jdk) {
    let folder = Folder::new();
    let java = Running::start(&mut folder.command(&jdk.java(&[
        &agent_path("start,interval=1ms,timeout=1500ms,file=out.txt"),
        "Churn",
        "3",
    ])));
    wait_until("the profile is written", || {
        folder.names() == ["out.txt"] && folder.read("out.txt").contains("Explained")
    });
    assert_eq!(fs::read_to_string(format!("/proc/{}/timers", java.pid())).unwrap_or_default(), "");
    let descriptors = fs::read_dir(format!("/proc/{}/fd", java.pid())).unwrap();
    let mut targets = descriptors.filter_map(|entry| fs::read_link(entry.ok()?.path()).ok());
    assert!(!targets.any(|target| target.ends_with("anon_inode:[perf_event]")));
    java.wait().succeeded();
}

jvm_test!(threads_without_a_timer_are_reported_once, default);
fn threads_without_a_timer_are_reported_once() {
    let folder = Folder::new();
    let java = Jdk::any().java(&[&agent_path("start,file=out.txt"), "Churn", "3"]);
    let run = Run::of(folder.command(&["prlimit", "--sigpending=0"]).args(java)).succeeded();
    assert_eq!(run.stderr.matches("they got no timer").count(), 1, "{run:?}");
    assert!(folder.read("out.txt").contains("threads without a timer: "));
}

jvm_test!(a_stalled_resolver_loses_samples_and_counts_them, default);
fn a_stalled_resolver_loses_samples_and_counts_them() {
    let folder = Folder::new();
    let agent = agent_path("start,interval=1ms,total,file=out.collapsed");
    let java = Running::ready(
        &mut folder.command(&Jdk::any().java(&[&agent, "-Xint", "Deep", "4", "6000"])),
    );
    let tasks = fs::read_dir(format!("/proc/{}/task", java.pid()))
        .unwrap()
        .map(|task| task.unwrap().path());
    let worker = tasks
        .into_iter()
        .find(|task| fs::read_to_string(task.join("comm")).unwrap() == "cupper\n")
        .unwrap();
    let tid: i32 = worker.file_name().unwrap().to_str().unwrap().parse().unwrap();
    // SAFETY: these requests take no pointers, and the thread is in a child of ours.
    let ptrace = |request| unsafe { libc::ptrace(request, tid, 0usize, 0usize) } == 0;
    if !(ptrace(libc::PTRACE_SEIZE) && ptrace(libc::PTRACE_INTERRUPT)) {
        return skip("lost samples, since ptrace is forbidden");
    }
    std::thread::sleep(std::time::Duration::from_secs(2));
    assert!(ptrace(libc::PTRACE_DETACH));

    let run = java.wait().succeeded();
    let profile = Collapsed::parse(&folder.read("out.collapsed"));
    let (lost, kept) = (profile.under("[lost: queue full]"), profile.under("Deep.spin"));
    assert!(lost > 0.3e9 && kept > 0.5e9 && lost + kept < 4.1e9, "{lost} lost, {kept} kept");
    assert!(run.stderr.contains("% (queue full)"), "{run:?}");
}
