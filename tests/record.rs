//! `cupper record -- COMMAND` and `cupper demo`.

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;

use rustix::process::Signal;

use crate::rig::{Collapsed, Folder, Jdk, Recording, Run, Running, wait_until};

jvm_test!(the_demo_writes_new_files_and_a_report, default: [8, 25], full: [11, 17, 21]);
fn the_demo_writes_new_files_and_a_report(jdk: &Jdk) {
    let folder = Folder::new();
    let run = Run::of(folder.cupper("demo").env("JAVA_HOME", &jdk.home)).succeeded();
    assert!(
        run.stdout.contains("Time  Method")
            && run.stdout.contains(" → java.")
            && ["Explained 9", "Explained 10"].iter().any(|most| run.stdout.contains(most)),
        "{run:?}"
    );
    let [page, recording] = &folder.names()[..] else { panic!("{:?}", folder.names()) };
    assert!(folder.read(page).contains("Demo.sumSales"));
    assert_eq!(folder.file(recording).metadata().unwrap().permissions().mode() & 0o077, 0);
}

jvm_test!(runs_within_one_second_get_different_names, default);
fn runs_within_one_second_get_different_names() {
    let folder = Folder::new();
    for _ in 0..3 {
        Run::of(&mut folder.record("", &Jdk::any().java(&["Hello"]))).succeeded();
    }
    assert_eq!(folder.names().len(), 6);
}

jvm_test!(input_output_and_status_pass_through, default);
fn input_output_and_status_pass_through() {
    let folder = Folder::new();
    let mut running =
        Running::start(&mut folder.record("-o out.txt", &Jdk::any().java(&["Echo", "7"])));
    running.child.stdin.as_mut().unwrap().write_all(b"line\n").unwrap();
    let run = running.wait();
    assert_eq!((run.status.code(), run.stdout.as_str()), (Some(7), "out line\n"));
    assert!(
        run.stderr.starts_with("err line\ncupper: wrote out.txt\ncupper: Explained "),
        "{run:?}"
    );
}

jvm_test!(signals_pass_through_and_the_profile_is_written, default);
fn signals_pass_through_and_the_profile_is_written() {
    for (signal, code) in [(Signal::TERM, 143), (Signal::HUP, 129)] {
        let folder = Folder::new();
        let running = Running::ready(
            &mut folder
                .record("-o out.collapsed -o out.jfr", &Jdk::any().java(&["Deep", "60", "1"])),
        );
        wait_until("there are samples", || {
            Recording::read(&folder.file("out.jfr")).samples.len() > 20
        });
        running.signal(signal);
        assert_eq!(running.wait().status.code(), Some(code));
        assert!(folder.read("out.collapsed").contains("Deep.main;Deep.descend;Deep.spin "));
    }
}

jvm_test!(death_by_a_signal_is_passed_on, default);
fn death_by_a_signal_is_passed_on() {
    let folder = Folder::new();
    let script = format!("{}; kill -KILL $$", Jdk::any().java(&["Hello"]).join(" "));
    let run = Run::of(&mut folder.record("-o out.html", &["sh", "-c", &script]));
    assert_eq!((run.status.signal(), folder.names()), (Some(9), vec!["out.html".into()]));
}

#[test]
fn mistakes_are_refused_before_anything_runs() {
    let folder = Folder::new();
    fs::write(folder.file("old.html"), "kept").unwrap();
    for (options, cause) in [
        ("-i 10", "needs a unit"),
        ("-e nonsense", "not an event"),
        ("-o out.png", "cannot tell the format of \"out.png\""),
        ("-o missing/out.html", "cannot write \"missing/out.html\": No such file"),
    ] {
        Run::of(
            &mut folder.record(&format!("-o old.html -o new.jfr {options}"), &["touch", "ran"]),
        )
        .refused(cause);
    }
    Run::of(folder.record("-o old.html", &["java", "-version"]).env("PATH", folder.path()))
        .refused("cannot run \"java\": no such program");
    Run::of(&mut folder.record("-o old.html -o new.jfr", &["true"])).refused("started no JVM");
    Run::of(folder.cupper("demo").env("PATH", folder.path()).env_remove("JAVA_HOME"))
        .refused("needs a JDK");
    assert_eq!((folder.names(), folder.read("old.html")), (vec!["old.html".into()], "kept".into()));
}

jvm_test!(awkward_paths_and_the_users_own_options_work_under_a_script, default);
fn awkward_paths_and_the_users_own_options_work_under_a_script() {
    let folder = Folder::new();
    let awkward = folder.file("a b,c='d\"%");
    fs::create_dir(&awkward).unwrap();
    let script = Jdk::any().java(&["Deep", "0.3", "1"]).join(" ");
    let mut cupper = folder.cupper("record -o");
    cupper
        .arg(awkward.join("OUT.JFR"))
        .args(["--", "sh", "-c", &script])
        .env("TMPDIR", &awkward)
        .env("JAVA_TOOL_OPTIONS", "-Dmine=1");
    assert!(Run::of(&mut cupper).succeeded().stderr.contains("-Dmine=1"));
    assert!(
        Recording::read(&awkward.join("OUT.JFR")).samples.iter().any(|sample| sample.has("spin"))
    );
    assert_eq!(fs::read_dir(&awkward).unwrap().count(), 1);
}

jvm_test!(collapsed_stacks_count_intervals_under_their_threads, default);
fn collapsed_stacks_count_intervals_under_their_threads() {
    let folder = Folder::new();
    Run::of(
        &mut folder
            .record("-t -i 20ms -o out.folded -o out.jfr", &Jdk::any().java(&["Deep", "1", "1"])),
    )
    .succeeded();
    let profile = Collapsed::parse(&folder.read("out.folded"));
    let nanos: u64 =
        Recording::read(&folder.file("out.jfr")).samples.iter().map(|sample| sample.weight).sum();
    assert!((profile.total() - nanos as f64 / 20e6).abs() <= 0.5);
    assert!(
        profile.sum(|stack| stack.starts_with("[main tid=") && stack.contains("];Deep.main;"))
            > profile.total() * 0.8,
        "{profile:?}"
    );
}

jvm_test!(secrets_stay_out_of_every_output, default);
fn secrets_stay_out_of_every_output() {
    let folder = Folder::new();
    let java = Jdk::any().java(&["-Dproperty=hunter2", "Deep", "0.3", "1", "hunter2"]);
    Run::of(folder.record("-o out.jfr -o out.html -o out.txt", &java).env("VARIABLE", "hunter2"))
        .succeeded();
    for name in folder.names() {
        assert!(
            !String::from_utf8_lossy(&fs::read(folder.file(&name)).unwrap()).contains("hunter2"),
            "{name}"
        );
    }
}
