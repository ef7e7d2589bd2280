//! `--budget` on many lightly used threads.

use cupper_jfr::Kind;

use super::Privileges;
use crate::rig::{Comparisons, Jdk};

// `CUPPER_REPETITIONS=20` repeats it that often.
jvm_test!(a_budget_holds_and_keeps_a_pools_weights, accuracy);
fn a_budget_holds_and_keeps_a_pools_weights() {
    let repetitions = std::env::var("CUPPER_REPETITIONS").map_or(1, |count| count.parse().unwrap());
    let mut comparisons = Comparisons::new();
    let mut overheads = Vec::new();
    // Each JVM uses a third of a CPU, so both samplers run at once. They run long enough for the budget to
    // cover the agent's start.
    let start = |privileges: Privileges| {
        let options = "event=cpu,event=wall,budget=0.5%";
        (privileges, privileges.start_recording(Jdk::any(), options, &["LightPool", "75"]))
    };
    for (privileges, started) in (0..repetitions).flat_map(|_| Privileges::DISTINCT.map(start)) {
        let (run, recording) = started.finish();
        // A round costs far more than a perf event's sample, so the budget affords only a few dozen. The batch
        // thread then gets none in one run of twenty, and can only be compared together with the pool.
        let groups: [(&[&str], f64); 2] = match privileges {
            Privileges::Root => [(&["pool"], 1.0), (&["batch"], 2.5)],
            _ => [(&["pool"], 4.0), (&["pool", "batch"], 4.0)],
        };
        for (prefixes, max_tolerance) in groups {
            let weights = recording.get_weights(|sample| {
                sample.kind == Kind::Cpu
                    && prefixes.iter().any(|prefix| sample.thread.starts_with(prefix))
            });
            let name = format!("{privileges:?} {}", prefixes.join(" and "));
            let cpu_time = prefixes.iter().map(|prefix| run.figure(prefix)).sum();
            comparisons.add_total(&name, weights, cpu_time, max_tolerance);
        }
        let spans = &recording.accounting;
        let overhead = 100.0 * spans.iter().map(|span| span.profiler_cpu).sum::<u64>() as f64
            / spans.iter().map(|span| span.process_cpu).sum::<u64>() as f64;
        println!("{privileges:?}: overhead {overhead:.3}%");
        overheads.push(overhead);
    }
    comparisons.assert_all();
    assert!(overheads.iter().all(|overhead| (0.25..=0.5).contains(overhead)), "{overheads:?}");
}
