//! Work that repeats in step with the scheduler tick.

use cupper_jfr::Kind;
use serde_json::Value;

use super::Privileges;
use crate::hprof::layout::Table;
use crate::rig::{Comparisons, Folder, Jdk, Recording, Run, Sample, Share, agent_path, run_alone};

const JOBS: [&str; 2] = ["runFirstJob", "runSecondJob"];
/// `PERIOD:FIRST:SECOND` in microseconds. The last has two jobs on one thread.
const SCHEDULES: [&str; 6] =
    ["1000:200:0", "4000:500:0", "8000:500:0", "20000:1000:0", "100000:2000:0", "8000:300:900"];
const TWO_JOBS: &str = "4000:400:1200";
const NEVER_BLOCKING: &str = "1000:250:750";
const NO_INLINING: [&str; 2] =
    ["-XX:CompileCommand=quiet", "-XX:CompileCommand=dontinline,PeriodicJobs::*Job"];
const CLOCK_READS: &str = "the program's readings of its CPU clock";

fn is_in_job(sample: &Sample, kind: Kind, schedule: &str, job: &str) -> bool {
    sample.kind == kind && sample.thread == schedule && sample.has(job)
}

fn get_first_job_share(recording: &Recording, kind: Kind, schedule: &str) -> Share {
    recording.get_share(
        |sample| sample.has(JOBS[0]),
        |sample| JOBS.iter().any(|job| is_in_job(sample, kind, schedule, job)),
    )
}

fn get_true_first_job_share(run: &Run, schedule: &str) -> f64 {
    let [first, second] = JOBS.map(|job| run.figure(&format!("{schedule};{job}")));
    first / (first + second)
}

/// Compares each job's weights with its CPU time. `max_tolerance` applies to a job with 1 s of that.
fn add_job_totals(
    comparisons: &mut Comparisons,
    privileges: Privileges,
    (run, recording): &(Run, Recording),
    schedules: &[&str],
    max_tolerance: f64,
) {
    for schedule in schedules {
        for job in JOBS.iter().take(if schedule.ends_with(":0") { 1 } else { 2 }) {
            let cpu_time = run.figure(&format!("{schedule};{job}"));
            let weights =
                recording.get_weights(|sample| is_in_job(sample, Kind::Cpu, schedule, job));
            let name = format!("{privileges:?} {schedule} {job}");
            let scale = (1e9 / cpu_time).sqrt();
            comparisons
                .add_total(&name, weights, cpu_time, max_tolerance * scale)
                .allow(0.01, CLOCK_READS);
        }
    }
}

jvm_test!(periodic_jobs_get_their_cpu_time_below_the_tick, default: [25], accuracy: [8]);
fn periodic_jobs_get_their_cpu_time_below_the_tick(jdk: &Jdk) {
    run_alone();
    let mut comparisons = Comparisons::new();
    for privileges in Privileges::DISTINCT {
        let program = [&["PeriodicJobs", "3"], &SCHEDULES[..]].concat();
        let result = privileges.record(jdk, "interval=500us", &program);
        add_job_totals(&mut comparisons, privileges, &result, &SCHEDULES, 0.22);
    }
    comparisons.assert_all();
}

// `CUPPER_REPETITIONS=20` repeats it that often.
jvm_test!(periodic_jobs_get_their_cpu_time_by_default, accuracy);
fn periodic_jobs_get_their_cpu_time_by_default() {
    let repetitions = std::env::var("CUPPER_REPETITIONS").map_or(1, |count| count.parse().unwrap());
    let mut comparisons = Comparisons::new();
    for privileges in Privileges::ALL.repeat(repetitions) {
        let program = [&["PeriodicJobs", "8"], &SCHEDULES[..]].concat();
        let result = privileges.record(Jdk::any(), "cpu", &program);
        add_job_totals(&mut comparisons, privileges, &result, &SCHEDULES, 1.5);
        let in_jobs = result.1.get_weights(|sample| JOBS.iter().any(|job| sample.has(job)));
        let cpu_time = crate::rig::Collapsed::parse(&result.0.stdout).total();
        comparisons.add_total(&format!("{privileges:?} all jobs"), in_jobs, cpu_time, 0.35);
    }
    comparisons.assert_all();
}

jvm_test!(a_loop_that_never_blocks_is_split_fairly, accuracy);
fn a_loop_that_never_blocks_is_split_fairly() {
    let mut comparisons = Comparisons::new();
    for privileges in Privileges::DISTINCT {
        let program = ["PeriodicJobs", "4", NEVER_BLOCKING];
        let (run, recording) = privileges.record(Jdk::any(), "interval=2ms", &program);
        let share = get_first_job_share(&recording, Kind::Cpu, NEVER_BLOCKING);
        let expected = get_true_first_job_share(&run, NEVER_BLOCKING);
        comparisons.add_share(&format!("{privileges:?}"), share, expected, 0.06);
    }
    comparisons.assert_all();
}

jvm_test!(wall_exec_hprof_and_hot_code_split_two_jobs_fairly, accuracy: [8, 25]);
fn wall_exec_hprof_and_hot_code_split_two_jobs_fairly(jdk: &Jdk) {
    let directory = Folder::new();
    let run_with_agent = |options: &str| {
        let agent = agent_path(options);
        let program = [&agent, NO_INLINING[0], NO_INLINING[1], "PeriodicJobs", "3", TWO_JOBS];
        let run = Run::of(&mut directory.command(&jdk.java(&program))).succeeded();
        (get_true_first_job_share(&run, TWO_JOBS), run)
    };
    let mut comparisons = Comparisons::new();

    let (expected, run) =
        run_with_agent("start,event=wall,event=exec,event=code,interval=1ms,file=out.jfr");
    let recording = Recording::read(&directory.file("out.jfr"));
    for kind in [Kind::Wall, Kind::Java] {
        let share = get_first_job_share(&recording, kind, TWO_JOBS);
        comparisons.add_share(&format!("{kind:?}"), share, expected, 0.08);
        let cpu_time: f64 = JOBS.iter().map(|job| run.figure(&format!("{TWO_JOBS};{job}"))).sum();
        comparisons
            .add_total(&format!("{kind:?} total"), share.whole, cpu_time, 0.25)
            .allow(0.08, "the jobs' waits for a CPU, which are wall time but no CPU time");
    }
    let report =
        Run::of(&mut directory.cupper("hotcode out.jfr --json --coverage 100")).succeeded();
    let report: Value = serde_json::from_str(&report.stdout).unwrap();
    let [first, second] = JOBS.map(|job| {
        let bodies = report["hot"].as_array().unwrap().iter();
        let of_job = bodies.filter(|body| body["method"].as_str().unwrap().contains(job));
        of_job.map(|body| body["samples"].as_f64().unwrap()).sum::<f64>()
    });
    comparisons
        .add_share("hot code", Share::from_counts(first, first + second), expected, 0.12)
        .allow(0.03, "the jobs' reaching C2 at different times");

    let (expected, _) = run_with_agent("cpu=samples,interval=1,depth=1,cutoff=0");
    let table = Table::last(&directory.read("java.hprof.txt"));
    let [first, second] = JOBS.map(|job| table.hits(job) as f64);
    comparisons.add_share("HPROF", Share::from_counts(first, first + second), expected, 0.08);
    comparisons.assert_all();
}

jvm_test!(threads_shorter_than_the_interval_get_their_cpu_time, accuracy);
fn threads_shorter_than_the_interval_get_their_cpu_time() {
    let mut comparisons = Comparisons::new();
    for privileges in Privileges::DISTINCT {
        let (run, recording) =
            privileges.record(Jdk::any(), "interval=5ms", &["ShortThreads", "5"]);
        let weights = recording.get_weights(|sample| sample.has("runJob"));
        comparisons
            .add_total(&format!("{privileges:?}"), weights, run.figure("jobs"), 0.2)
            .allow(0.03, "the jobs' waits for a CPU");
    }
    comparisons.assert_all();
}
