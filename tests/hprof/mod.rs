//! HPROF's sampler, beside the real one that JDK 8 has.

pub mod layout;
mod listener;
mod source_files;

use std::collections::BTreeSet;
use std::fs;

use rustix::process::Signal;

use self::layout::{Table, binary_records, shapes};
use crate::rig::{Comparisons, Folder, Jdk, Run, Running, agent_path, run_alone, wait_until};

/// The threads of `Mix` that HPROF counts, each once in every pass.
const MIX_THREAD_COUNT: usize = 4;
const STARTUP: &str = "the program's startup";

fn real(options: &str) -> String {
    format!("-agentlib:hprof={options}")
}

/// Runs a program under `agent`, and returns the file that it has written.
fn output(jdk: &Jdk, agent: &str, program: &[&str], name: &str) -> Vec<u8> {
    let folder = Folder::new();
    Run::of(&mut folder.command(&jdk.java(&[&[agent], program].concat()))).succeeded();
    fs::read(folder.file(name)).unwrap()
}

fn text(jdk: &Jdk, agent: &str, program: &[&str]) -> String {
    String::from_utf8(output(jdk, agent, program, "java.hprof.txt")).unwrap()
}

jvm_test!(layout_and_shares_are_the_real_ones, accuracy: [8]);
fn layout_and_shares_are_the_real_ones(jdk: &Jdk) {
    let mut comparisons = Comparisons::new();
    for (options, seconds) in [
        ("cpu=samples,depth=2,cutoff=0.01", "6"),
        ("cpu=samples,interval=5,thread=y,lineno=n,cutoff=0.01", "3"),
    ] {
        let [theirs, ours] = [real(options), agent_path(options)]
            .map(|agent| text(jdk, &agent, &["Mix", seconds, "1"]));
        assert_eq!(shapes(&ours), shapes(&theirs), "{ours}\n{theirs}");
        let [their_table, our_table] = [&theirs, &ours].map(|text| Table::last(text));
        // The busy thread has a quarter of the hits, so 0.16 of its own is 0.04 of all.
        for method in ["Mix.half", "Mix.most", "Mix.rest"] {
            let shares = [&our_table, &their_table].map(|table| table.get_share(method, "Mix."));
            comparisons.add_share_pair(method, shares[0], shares[1], 0.16);
        }
        for method in ["Mix.", "socketAccept", "epollWait"] {
            let shares = [&our_table, &their_table].map(|table| table.get_share(method, ""));
            comparisons
                .add_share_pair(method, shares[0], shares[1], 0.04)
                .periodic(MIX_THREAD_COUNT)
                .allow(0.025, STARTUP);
        }
        let frames_of_accept = |text: &str| {
            text.lines()
                .filter(|line| line.starts_with("\tjava.net."))
                .map(str::to_owned)
                .collect::<BTreeSet<_>>()
        };
        assert_eq!(frames_of_accept(&ours), frames_of_accept(&theirs));
    }
    comparisons.assert_all();
}

jvm_test!(the_binary_layout_is_the_real_one, default: [8]);
fn the_binary_layout_is_the_real_one(jdk: &Jdk) {
    let options = "cpu=samples,format=b,depth=3,cutoff=0.02";
    let [theirs, ours] = [real(options), agent_path(options)].map(|agent| {
        binary_records(&output(jdk, &agent, &["-Xmx1g", "Mix", "2", "1"], "java.hprof"))
    });
    assert_eq!(
        (&ours.header, &ours.settings, &ours.tags),
        (&theirs.header, &theirs.settings, &theirs.tags)
    );
    assert_eq!(ours.hottest, theirs.hottest);
    let mut missing = theirs.threads.difference(&ours.threads);
    assert!(
        ours.threads.contains("busy-0 main system")
            && missing.all(|thread| thread.starts_with("HPROF ")),
        "{ours:?} {theirs:?}"
    );
}

jvm_test!(a_loop_without_a_safepoint_is_named_only_here, accuracy: [8]);
fn a_loop_without_a_safepoint_is_named_only_here(jdk: &Jdk) {
    /// A cycle of `Polls` takes at least 60 ms.
    const MAX_CYCLE_COUNT: usize = 100;
    let theirs = Table::last(&text(jdk, &real("cpu=samples"), &["Polls", "3"]));
    assert!(theirs.share("Polls.withoutPolls") < 0.03, "{theirs:?}");
    let ours = Table::last(&text(jdk, &agent_path("cpu=samples"), &["Polls", "6"]));
    let mut comparisons = Comparisons::new();
    comparisons
        .add_share("withoutPolls", ours.get_share("Polls.withoutPolls", ""), 1.0 / 3.0, 0.083)
        .periodic(MAX_CYCLE_COUNT)
        .allow(0.02, STARTUP);
    comparisons.assert_all();
}

jvm_test!(hadoops_command_line_works_again, default: [25], full: [11, 17, 21]);
fn hadoops_command_line_works_again(jdk: &Jdk) {
    // On a busy machine, the threads take a noticeable part of the run to reach their native waits.
    run_alone();
    let folder = Folder::new();
    let library_path = Run::of(&mut folder.cupper("agent-path --hprof")).succeeded().stdout;
    let java = jdk.java(&[
        &real("cpu=samples,heap=sites,force=n,thread=y,verbose=n,file=profile.out"),
        "Mix",
        "2",
        "1",
    ]);
    let run = Run::of(
        folder
            .command(&java)
            .env("LD_LIBRARY_PATH", library_path.trim())
            .env("_JAVA_HPROF_OPTIONS", "depth=8,interval=5"),
    )
    .succeeded();
    assert!(
        run.stderr.lines().count() == 1 && run.stderr.contains("no heap=sites; use"),
        "{}",
        run.stderr
    );
    let text = folder.read("profile.out");
    let table = Table::last(&text);
    let mut comparisons = Comparisons::new();
    for (method, expected) in [("Mix.", 0.25), ("ccept", 0.5), ("java.lang.ref", 0.0)] {
        comparisons
            .add_share(method, table.get_share(method, ""), expected, 0.04)
            .periodic(MIX_THREAD_COUNT)
            .allow(0.03, STARTUP);
    }
    comparisons.assert_all();
    assert!(
        text.contains("\tSpawn.orHalt(Spawn.java:")
            && text.contains("name=\"busy-0\", group=\"main\")")
            && text.contains("THREAD END"),
        "{text}"
    );
}

jvm_test!(an_interrupted_thread_does_not_count, default: [8, 25], full: [11, 17, 21, 28]);
fn an_interrupted_thread_does_not_count(jdk: &Jdk) {
    let table = Table::last(&text(jdk, &agent_path("cpu=samples"), &["Flagged", "1"]));
    assert!(
        table.hits("Flagged.calm") > 70 && table.share("Flagged.interrupted") < 0.02,
        "{table:?}"
    );
}

jvm_test!(sigquit_dumps_the_time_since_the_last_dump, default);
fn sigquit_dumps_the_time_since_the_last_dump() {
    let folder = Folder::new();
    fs::write(folder.file("a.txt"), "precious").unwrap();
    let java = Running::ready(&mut folder.command(
        &Jdk::any().java(&[&agent_path("cpu=samples,doe=n,force=n,file=a.txt"), "Steady"]),
    ));
    let name = format!("a.{}.txt", java.pid());
    let dump = |count| {
        java.signal(Signal::QUIT);
        wait_until("there is another table", || {
            folder.read(&name).matches("CPU SAMPLES END").count() == count
        });
        Table::last(&folder.read(&name)).total
    };
    std::thread::sleep(std::time::Duration::from_secs(2));
    let (first, second) = (dump(1), dump(2));
    assert!(first > 100 && 2 * second < first, "{first} {second}");
    assert_eq!(java.wait().succeeded().stderr.matches("dumped").count(), 2);
    assert_eq!(
        (folder.read(&name).matches("CPU SAMPLES END").count(), &*folder.read("a.txt")),
        (2, "precious")
    );
}

jvm_test!(help_and_refusals_end_the_jvm_before_it_runs, default);
fn help_and_refusals_end_the_jvm_before_it_runs() {
    let attempt = |options| {
        Run::of(&mut Folder::new().command(&Jdk::any().java(&[&agent_path(options), "Hello"])))
    };
    let help = attempt("help").succeeded();
    assert!(help.stdout.is_empty() && help.stderr.contains("cutoff=SHARE"), "{help:?}");
    for (options, cause) in [
        ("heap=dump", "GC.heap_dump"),
        ("cpu=samples,depth=x", "HPROF ERROR: depth=x"),
        ("cpu=samples,file=no/such.txt", "cannot write"),
    ] {
        assert_eq!(attempt(options).refused(cause).status.code(), Some(1));
    }
}
