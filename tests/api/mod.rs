//! The Java API, from its real jar, and the native methods that async-profiler's users declare.

use std::process::Command;

use cupper_jfr::{SPAN_ID, TRACE_ID};

use crate::rig::{
    Collapsed, Comparisons, Folder, JAVA_SOURCES, Jdk, Recording, Run, Running, Sample, agent_path,
    wait_until,
};

/// Inlined copies of the work need not cost the same.
const ONE_COPY: &str = "-XX:CompileCommand=dontinline,Requests::work";

/// The command that runs a program of this folder.
fn java(jdk: &Jdk, folder: &Folder, arguments: &[&str]) -> Vec<String> {
    let path = |name| folder.file(name).display().to_string();
    let (jar, classes) =
        (path("api.jar"), format!("{}:{}:{}", path("api.jar"), path(""), jdk.classes()));
    if !folder.file("api.jar").exists() {
        Run::of(
            Command::new(format!("{JAVA_SOURCES}/../../scripts/jar"))
                .arg(jar)
                .env("JAVA_HOME", &jdk.home),
        )
        .succeeded();
        let sources = ["Requests", "Harness", "Redeploy"]
            .map(|name| format!("{JAVA_SOURCES}/../api/{name}.java"));
        Run::of(
            folder
                .command(&[
                    &*jdk.tool("javac"),
                    "-Xlint:all",
                    "-Werror",
                    "-d",
                    ".",
                    "-cp",
                    &classes,
                ])
                .args(sources),
        )
        .succeeded();
    }
    [&*jdk.tool("java"), "-cp", &classes].iter().chain(arguments).map(|&word| word.into()).collect()
}

fn check_routes(name: &str, recording: &Recording, comparisons: &mut Comparisons) {
    let is_work = |sample: &Sample| sample.has("work");
    let of = |route, span| {
        let labels = [Some(route), Some("4bf92f3577b34da6a3ce929d0e0e4736"), Some(span)];
        recording.sum(|sample| {
            is_work(sample) && ["route", TRACE_ID, SPAN_ID].map(|key| sample.label(key)) == labels
        })
    };
    let (dear, cheap) = (of("/dear", "0000000000000001"), of("/chéap", "0000000000000002"));
    let share = recording.get_share(|sample| sample.label("route") == Some("/dear"), is_work);
    comparisons
        .add_share(name, share, 0.75, 0.03)
        .allow(0.01, "context switches that correlate with requests");
    assert_eq!(dear + cheap, recording.sum(is_work));
}

jvm_test!(requests_split_by_label, accuracy: [8, 21, 25]);
fn requests_split_by_label(jdk: &Jdk) {
    let mut comparisons = Comparisons::new();
    let folder = Folder::new();
    for kind in [(8, "platform"), (21, "virtual"), (25, "platform"), (25, "virtual")]
        .iter()
        .filter(|(version, _)| *version == jdk.version)
        .map(|(_, kind)| kind)
    {
        let (_, recording) = folder.recorded(
            "-i 1ms --label pid=%p",
            &java(jdk, &folder, &[ONE_COPY, "Requests", "serve", kind, "12"]),
        );
        check_routes(&format!("JDK {}, {kind} threads", jdk.version), &recording, &mut comparisons);
        assert!(
            recording
                .samples
                .iter()
                .all(|sample| sample.label("pid").is_some_and(|pid| pid.parse::<u32>().is_ok()))
        );
        assert!(
            recording
                .samples
                .iter()
                .all(|sample| sample.thread == "server" || sample.labels.len() == 1)
        );
    }
    comparisons.assert_all();
}

jvm_test!(labels_begin_when_an_agent_attaches, default);
fn labels_begin_when_an_agent_attaches() {
    let (folder, jdk) = (Folder::new(), Jdk::any());
    let java = Running::ready(&mut folder.command(&java(
        jdk,
        &folder,
        &["Requests", "serve", "platform", "600"],
    )));
    wait_until("samples have labels", || {
        Run::of(&mut folder.cupper(&format!("record {} -d 500ms -o out.jfr", java.pid())))
            .succeeded();
        Recording::read(&folder.file("out.jfr"))
            .sum(|sample| sample.label("route") == Some("/dear"))
            > 0.0
    });
}

jvm_test!(a_thread_that_waits_at_one_place_has_each_requests_labels_in_turn, default);
fn a_thread_that_waits_at_one_place_has_each_requests_labels_in_turn() {
    let (folder, jdk) = (Folder::new(), Jdk::any());
    let (_, recording) =
        folder.recorded("-e wall -i 10ms", &java(jdk, &folder, &["Requests", "await"]));
    let mut comparisons = Comparisons::new();
    for request in [Some("first"), Some("second"), None] {
        let weights = recording.get_weights(|sample| {
            sample.has("await") && sample.has("park") && sample.label("request") == request
        });
        comparisons
            .add_total(&format!("{request:?}"), weights, 1e9, 0.1)
            .periodic(1)
            .allow(0.06, "the wait for a CPU after the park");
    }
    comparisons.assert_all();
}

jvm_test!(a_program_records_itself_and_without_an_agent_nothing_happens, default);
fn a_program_records_itself_and_without_an_agent_nothing_happens() {
    let (folder, jdk) = (Folder::new(), Jdk::any());
    let run = |options: &[&str]| {
        Run::of(&mut folder.command(&java(
            jdk,
            &folder,
            &[options, &["Requests", "control"]].concat(),
        )))
        .succeeded()
    };
    let alone = run(&[]);
    assert_eq!(
        (&*alone.stdout, &*alone.stderr, folder.file("after.jfr").exists()),
        ("present false\n", "", false)
    );
    let with_agent = run(&[&agent_path(""), "-Down=property"]);
    assert!(
        with_agent.stdout.starts_with("present true\nwal: not a word")
            && with_agent.stderr.is_empty(),
        "{with_agent:?}"
    );
    assert!(Collapsed::parse(&folder.read("while, 100%p.collapsed")).under("Requests.work") > 0.0);
    assert!(
        Recording::read(&folder.file("after.jfr"))
            .sum(|sample| sample.has("work") && sample.label("own") == Some("property"))
            > 0.0
    );
}

jvm_test!(jmhs_commands_write_its_files, default: [25], full: [11]);
fn jmhs_commands_write_its_files(jdk: &Jdk) {
    let folder = Folder::new();
    let library = Run::of(&mut folder.cupper("agent-path")).stdout;
    let words = "event=alloc,interval=100k,sig,exclude=java/lang/*";
    let actions = [
        "start",
        "stop",
        "start",
        "stop",
        "flat=200,traces=200,file=summary",
        "collapsed,total,file=stacks.csv",
        "flamegraph,reverse,title=Mine,file=flame.html",
    ];
    let commands = actions.map(|action| format!("{action},{words}"));
    let arguments: Vec<_> = ["Harness", library.trim(), "version"]
        .into_iter()
        .chain(commands.iter().map(String::as_str))
        .chain(["status"])
        .collect();
    let run = Run::of(&mut folder.command(&java(jdk, &folder, &arguments))).succeeded();
    assert!(
        run.stdout.starts_with("cupper ")
            && run.stdout.ends_with("Profiler is not active\n")
            && run.stderr.contains("no effect: sig"),
        "{run:?}"
    );
    let stacks = Collapsed::parse(&folder.read("stacks.csv"));
    assert!(
        stacks.under("int[]") > 1e6 && stacks.sum(|stack| stack.contains("java.lang.")) == 0.0,
        "{stacks:?}"
    );
    assert!(
        folder.read("summary").contains("Harness.work")
            && folder.read("flame.html").contains("Mine")
    );
}

jvm_test!(labels_do_not_keep_a_web_applications_class_loader, default);
fn labels_do_not_keep_a_web_applications_class_loader() {
    let folder = Folder::new();
    folder.recorded("", &java(Jdk::any(), &folder, &["Redeploy", "api.jar"]));
}
