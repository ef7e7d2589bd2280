//! Beside other samplers, each gets its usual samples.

use crate::rig::{Comparisons, Jdk, Recording, Run, Service, UNSAMPLED_CPU, Weights, run_alone};

/// The other profiler's interval, and the length of one call of `Steady.half`.
const INTERVAL_NANOS: f64 = 5e6;
const HALF_NANOS: f64 = 23.5e6;

/// Another profiler: how to start it, stop it, and count its samples in `Steady.half`.
struct Neighbour<'a> {
    start: &'a dyn Fn(&Service),
    stop_and_count: &'a dyn Fn(&Service) -> usize,
}

fn run(service: &Service, program: &str, arguments: &str) -> String {
    let arguments = arguments.replace("PID", &service.pid.to_string());
    Run::of(service.folder.command(&[program]).args(arguments.split(' '))).succeeded().stdout
}

/// The nanoseconds that the thread `first` has used. `Steady.half` is five eighths of that.
fn cpu_of_first(service: &Service) -> f64 {
    let tasks = std::fs::read_dir(format!("/proc/{}/task", service.pid))
        .unwrap()
        .map(|task| task.unwrap().file_name().into_string().unwrap());
    let read = |tid: &str, entry: &str| {
        std::fs::read_to_string(format!("/proc/{tid}/task/{tid}/{entry}")).unwrap_or_default()
    };
    let tid = tasks.into_iter().find(|tid| read(tid, "comm") == "first\n").unwrap();
    read(&tid, "schedstat").split(' ').next().unwrap().parse().unwrap()
}

fn check_every_order(jdk: &Jdk, neighbour: &Neighbour) {
    run_alone();
    let mut comparisons = Comparisons::new();
    for (starts_first, stops_first) in [(true, true), (true, false), (false, true), (false, false)]
    {
        let service = Service::start(jdk, &["Steady"]);
        let start_ours = || _ = service.cupper("start -i 4ms -o ours.jfr");
        (!starts_first).then(start_ours);
        let before_start = cpu_of_first(&service);
        (neighbour.start)(&service);
        let after_start = cpu_of_first(&service);
        starts_first.then(start_ours);
        crate::rig::wait_until("they have run together", || {
            cpu_of_first(&service) > after_start + 3e9
        });
        (!stops_first).then(|| service.cupper("stop"));
        let before_stop = cpu_of_first(&service);
        let theirs = (neighbour.stop_and_count)(&service) as f64;
        let weights = Weights::uniform(theirs, INTERVAL_NANOS);
        let min_nanos = (before_stop - after_start) * 5.0 / 8.0;
        let max_nanos = (cpu_of_first(&service) - before_start) * 5.0 / 8.0;
        let count_calls = |nanos: f64| (nanos / HALF_NANOS) as usize;
        comparisons
            .add_total("theirs", weights, min_nanos, 0.1)
            .periodic(count_calls(min_nanos))
            .at_least();
        comparisons
            .add_total("theirs", weights, max_nanos, 0.1)
            .periodic(count_calls(max_nanos))
            .at_most();
        stops_first.then(|| service.cupper("stop"));

        let ours = Recording::read(&service.folder.file("ours.jfr"));
        let in_program: Vec<_> = ours.samples.iter().filter(|sample| sample.has("burn")).collect();
        let undisturbed = in_program
            .iter()
            .filter(|sample| {
                sample.is_whole && !sample.has("__restore_rt") && sample.frames[0].0.is_java()
            })
            .count();
        comparisons.add_coverage("ours", &ours, 0.05).allow_remainder(UNSAMPLED_CPU).at_least();
        let sample_count = in_program.len();
        assert!(undisturbed * 10 > sample_count * 9, "{undisturbed} of {sample_count} undisturbed");
        service.finish();
    }
    comparisons.assert_all();
}

jvm_test!(beside_jfrs_cpu_sampler, full: [25]);
fn beside_jfrs_cpu_sampler(jdk: &Jdk) {
    let start = "PID JFR.start name=it settings=none +jdk.CPUTimeSample#enabled=true +jdk.CPUTimeSample#throttle=5ms";
    let stop_and_count = |service: &Service| {
        run(service, &jdk.tool("jcmd"), "PID JFR.stop name=it filename=theirs.jfr");
        run(service, &jdk.tool("jfr"), "print --stack-depth 64 theirs.jfr")
            .matches("Steady.half")
            .count()
    };
    check_every_order(
        jdk,
        &Neighbour {
            start: &|service| _ = run(service, &jdk.tool("jcmd"), start),
            stop_and_count: &stop_and_count,
        },
    );
}

jvm_test!(beside_async_profiler, full: [8, 25]);
fn beside_async_profiler(jdk: &Jdk) {
    let Ok(home) = std::env::var("ASYNC_PROFILER_HOME") else {
        return crate::rig::say_skipped(
            "async-profiler as a neighbour, since ASYNC_PROFILER_HOME is not set",
        );
    };
    let asprof = format!("{home}/bin/asprof");
    let stop_and_count = |service: &Service| {
        crate::rig::Collapsed::parse(&run(service, &asprof, "stop -o collapsed PID"))
            .under("Steady.half") as usize
    };
    check_every_order(
        jdk,
        &Neighbour {
            start: &|service| _ = run(service, &asprof, "start -e ctimer -i 5ms PID"),
            stop_and_count: &stop_and_count,
        },
    );
}
