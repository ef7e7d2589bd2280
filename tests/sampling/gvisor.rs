//! gVisor, whose `/proc` lacks many fields and whose CPU clocks advance in steps of 10 ms.

use cupper_jfr::{Kind, State};

use crate::rig::{
    CUPPER, Collapsed, Comparisons, Folder, Jdk, Recording, Run, run_alone, say_skipped,
};

/// Runs the shell `script` in a sandbox, in `directory`, with `$CUPPER` and `$JAVA` set.
fn run_sandboxed(directory: &Folder, jdk: &Jdk, script: &str) -> Option<Run> {
    let java = jdk.java(&[]).join(" ");
    let sandbox = ["runsc", "--network=none", "--ignore-cgroups", "do", "--force-overlay=false"];
    let start = |script: &str| {
        let mut command = directory.command(&sandbox);
        Run::of(command.args(["sh", "-ec", script]).env("CUPPER", CUPPER).env("JAVA", &java))
    };
    if which::which("runsc").is_err() || !start("true").status.success() {
        say_skipped("gVisor, since runsc is missing or cannot run here");
        return None;
    }
    run_alone();
    Some(start(script).succeeded())
}

jvm_test!(a_running_jvm_is_listed_and_attached_to, full: [8, 25]);
fn a_running_jvm_is_listed_and_attached_to(jdk: &Jdk) {
    let directory = Folder::new();
    let script = "$JAVA Deep 30 1 >ready & until [ -s ready ]; do sleep 0.1; done
        $CUPPER ps; $CUPPER record $! -d 2s -o out.jfr; kill $!";
    let Some(run) = run_sandboxed(&directory, jdk, script) else { return };
    assert!(run.stdout.contains("Deep"), "{run:?}");
    let recording = Recording::read(&directory.file("out.jfr"));
    let spinning = recording.sum(|sample| sample.has("spin") && sample.is_whole);
    assert!(spinning > 0.9 * recording.sum(|sample| sample.thread == "main") && spinning > 1e9);
}

jvm_test!(two_equal_sleeps_get_equal_wall_time, full);
fn two_equal_sleeps_get_equal_wall_time() {
    let directory = Folder::new();
    let script = "$CUPPER record -e wall=5ms -o out.jfr -- $JAVA TwoSleeps 5";
    let Some(_) = run_sandboxed(&directory, Jdk::any(), script) else { return };
    let share = Recording::read(&directory.file("out.jfr")).get_share(
        |sample| sample.has("sleepFirst"),
        |sample| sample.thread == "main" && sample.state == State::Sleeping,
    );
    let mut comparisons = Comparisons::new();
    comparisons.add_share("the first sleep", share, 0.5, 0.1);
    comparisons.assert_all();
}

jvm_test!(short_threads_are_explained, full);
fn short_threads_are_explained() {
    let directory = Folder::new();
    let script = "$CUPPER record -i 2ms -o out.jfr -- $JAVA ShortThreads 30";
    let Some(run) = run_sandboxed(&directory, Jdk::any(), script) else { return };
    let weights = Recording::read(&directory.file("out.jfr"))
        .get_weights(|sample| sample.kind == Kind::Cpu && sample.has("runJob"));
    let mut comparisons = Comparisons::new();
    comparisons
        .add_total("the jobs", weights, Collapsed::parse(&run.stdout).under("jobs"), 0.25)
        .allow(0.1, "the steps of gVisor's CPU clocks");
    comparisons.assert_all();
}
