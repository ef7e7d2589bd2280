//! What the default `cpu` event costs with perf events, and where those are denied.

use anyhow::Result;

use crate::lab::{ASYNC_PROFILER, CUPPER, Lab, figure, output, sum_handler_nanos};
use crate::medians;
use crate::table::{Table, rounded};

const CPU: &str = "event=cpu,interval=10ms";
const PROGRAMS: [(&str, &str, &[&str]); 3] = [
    ("one busy thread", "Deep", &["1"]),
    ("a job of 1 ms every 20 ms", "PeriodicJobs", &["20000:1000:0"]),
    ("the web server", "Web", &[]),
];
/// The capability lets the user reach root's JDKs and directories, and has no effect on perf.
const AS_PLAIN_USER: &str = "setpriv --reuid=1234 --regid=1234 --clear-groups \
    --inh-caps=+dac_override --ambient-caps=+dac_override";

/// Must run as root.
pub fn compare_privileges(lab: &Lab, table: &mut Table) -> Result<()> {
    table.group("`cpu` every 10 ms, by privilege: the profiler's CPU in all, as a share of a core");
    let deny_perf = lab.compile_library("../tests/native/deny_perf")?;
    let with_seccomp = format!("env LD_PRELOAD={} env", deny_perf.display());
    let wrappers =
        [("Root", "env"), ("A plain user", AS_PLAIN_USER), ("Under seccomp", &*with_seccomp)];
    let agents = [CUPPER, ASYNC_PROFILER].map(|profiler| lab.agent(profiler, CPU));
    let seconds = lab.short_seconds();
    for (privileges, wrapper) in wrappers {
        for (description, class, arguments) in PROGRAMS {
            let duration = seconds.to_string();
            let program = [&[class, &duration], arguments].concat();
            let mut shares = Vec::new();
            for agent in &agents {
                let times =
                    lab.time_with_wrapper(wrapper, std::slice::from_ref(agent), &program)?;
                let kinds = ["callbacks", "threads", "dump"];
                let nanos: f64 = kinds.iter().map(|kind| figure(&times, kind)).sum();
                shares.push((nanos + sum_handler_nanos(&times)) / (f64::from(seconds) * 1e7));
            }
            table.row(&format!("{privileges}: {description}"), "%", shares);
        }
        // The stopwatch cannot see what a perf event adds to each context switch.
        let subjects = [None, Some(&agents[CUPPER]), Some(&agents[ASYNC_PROFILER])];
        let runs = Lab::interleave(
            &subjects,
            |_| lab.rounds,
            |agent| output(lab.wrap_java(wrapper).args(agent).args(["Hostile", "3", "switch"])),
        )?;
        let steps = medians(&runs, |run| figure(run, "step"));
        let label = format!("{privileges}: a step of `switch` ({} ns alone)", rounded(steps[0], 3));
        table.row(&label, " ns", steps[1..].iter().copied());
    }
    Ok(())
}
