//! Times in a recording of the installed async-profiler.

use super::{MILLISECOND, json};
use crate::rig::{Folder, Jdk, Run, say_skipped};

jvm_test!(live_objects_and_wall_batches_have_their_times, full: [25]);
fn live_objects_and_wall_batches_have_their_times(jdk: &Jdk) {
    let Ok(home) = std::env::var("ASYNC_PROFILER_HOME") else {
        return say_skipped("async-profiler's recording, since ASYNC_PROFILER_HOME is not set");
    };
    let directory = Folder::new();
    let agent =
        format!("-agentpath:{home}/lib/libasyncProfiler.so=start,wall=50ms,alloc,live,file=in.jfr");
    Run::of(&mut directory.command(&jdk.java(&[&agent, "SteadyLeak"]))).succeeded();
    let get_total = |arguments: &str| {
        json(&directory, &format!("report in.jfr {arguments}"))["total"].as_u64().unwrap()
    };

    // All live objects are written at the end, at least 2 s after the first was allocated.
    let early_bytes = get_total("-e live -I SteadyLeak --to -1s");
    assert!((1..get_total("-e live -I SteadyLeak")).contains(&early_bytes), "{early_bytes}");
    // This thread sleeps throughout, so its samples are in batches. One second has at most 21.
    let wall_time = get_total("-e wall --thread ^Finalizer --from -1500ms --to -500ms");
    assert!((1..=1050 * MILLISECOND).contains(&wall_time), "{wall_time}");
}
