//! What each event costs the application, on a real program and on a loop that does nothing else.

use anyhow::Result;

use crate::lab::{ASYNC_PROFILER, CUPPER, Lab, figure, output, sum_handler_nanos};
use crate::medians;
use crate::table::{Table, rounded};

const AGENTS: [usize; 2] = [CUPPER, ASYNC_PROFILER];

/// The words for both profilers, and the loops of `Hostile` that are about them.
const EVENTS: [(&str, &[&str]); 10] = [
    ("event=ctimer,interval=10ms", &["yield"]),
    ("event=wall,interval=50ms", &["switch"]),
    ("alloc=512k", &["allocate"]),
    ("alloc=512k,live", &["allocate"]),
    ("lock=10us", &["monitor", "lock"]),
    ("nativemem=128k", &["malloc"]),
    ("nativelock=10us", &["mutex"]),
    ("event=cpu-clock,interval=1ms", &["compute"]),
    ("event=page-faults,interval=61", &["fault"]),
    ("event=context-switches,interval=13", &["switch"]),
];

/// The server's own pace is too noisy to show a cost, so this takes the stopwatch's.
pub fn web(lab: &Lab, table: &mut Table, only: &str) -> Result<()> {
    table.group("Each event on a web server: the profiler's CPU in all, as a share of a core");
    let seconds = lab.short_seconds();
    for (words, _) in EVENTS.into_iter().filter(|(words, _)| words.contains(only)) {
        let mut shares = Vec::new();
        for agent in AGENTS {
            let times = lab.timed(&[lab.agent(agent, words)], &["Web", &seconds.to_string()])?;
            let get_share = |nanos| nanos / (f64::from(seconds) * 1e7);
            let [triggers, callbacks, threads, dump] = ["triggers", "callbacks", "threads", "dump"]
                .map(|kind| get_share(figure(&times, kind)));
            let handler = get_share(sum_handler_nanos(&times));
            let callbacks = triggers + callbacks;
            eprintln!(
                "{words}, {}, % of a core: handler {handler:.2}, own threads {threads:.2}, callbacks {callbacks:.2}, dump {dump:.2}",
                lab.profilers[agent].name
            );
            let each = figure(&times, "triggers") / figure(&times, "triggered");
            if each.is_finite() {
                eprintln!("  {each:.0} ns in callbacks for each allocation or wait");
            }
            shares.push(handler + threads + callbacks + dump);
        }
        table.row(&format!("`{words}`"), "%", shares);
    }
    Ok(())
}

pub fn loops(lab: &Lab, table: &mut Table, only: &str) -> Result<()> {
    table.group("Each event on a loop that does nothing else: the time of a step");
    if only.is_empty() {
        steps(lab, table, "An idle agent", "yield", AGENTS.map(|agent| lab.idle_agent(agent)))?;
    }
    for (words, loops) in EVENTS.into_iter().filter(|(words, _)| words.contains(only)) {
        for name in loops {
            let agents = AGENTS.map(|agent| lab.agent(agent, words));
            steps(lab, table, &format!("`{words}`"), name, agents)?;
        }
    }
    Ok(())
}

/// Without the stopwatch, whose own work would be in the steps.
fn steps(lab: &Lab, table: &Table, label: &str, name: &str, agents: [String; 2]) -> Result<()> {
    let seconds = (0.3 * f64::from(lab.short_seconds())).to_string();
    let runs = alone_and_with(lab, agents, lab.rounds, &["Hostile", &seconds, name])?;
    let steps = medians(&runs, |run| figure(run, "step"));
    let label = format!("{label} on `{name}` ({} ns alone)", rounded(steps[0], 3));
    table.row(&label, " ns", steps[1..].iter().copied());
    Ok(())
}

pub fn parked(lab: &Lab, table: &mut Table) -> Result<()> {
    table.group("Sampling parked threads' wall time every 50 ms");
    let mut woken = [0.0; 2];
    for threads in ["2000", "10000"] {
        let agents = AGENTS.map(|agent| lab.agent(agent, "event=wall,interval=50ms"));
        let runs =
            alone_and_with(lab, agents, 1, &["Idle", threads, &lab.short_seconds().to_string()])?;
        let shares = medians(&runs, |run| 100.0 * figure(run, "cpu") / figure(run, "elapsed"));
        let added = shares[1..].iter().map(|share| share - shares[0]);
        table.row(&format!("{threads} threads: CPU, as a share of a core"), "%", added);
        woken = AGENTS.map(|agent| woken[agent] + figure(&runs[1 + agent][0], "woken"));
    }
    table.row("Times that a thread was woken", "", woken);
    Ok(())
}

/// What a program prints with no agent, and with each of `agents`.
fn alone_and_with(
    lab: &Lab,
    agents: [String; 2],
    rounds: usize,
    program: &[&str],
) -> Result<Vec<Vec<String>>> {
    let [ours, theirs] = agents.map(Some);
    Lab::interleave(
        &[None, ours, theirs],
        |_| rounds,
        |agent| output(lab.tool("java").args(agent).args(program)),
    )
}
