//! `java -agentpath:$(cupper agent-path)=...`

use crate::rig::{
    Collapsed, Comparisons, Folder, Jdk, Recording, Run, Running, Service, agent_path,
};

jvm_test!(the_ending_picks_the_format, default: [8, 25], full: [11, 17, 21]);
fn the_ending_picks_the_format(jdk: &Jdk) {
    for (options, expected) in [
        ("start,event=cpu,interval=5ms,file=out.html", "\"Deep.spin\""),
        (
            "start,event=ctimer,threads,total,file=out.collapsed",
            "];Deep.main;Deep.descend;Deep.spin ",
        ),
        ("start,file=out.txt", "  Deep.spin\n"),
    ] {
        let (folder, name) = (Folder::new(), options.rsplit('=').next().unwrap());
        let run =
            Run::of(&mut folder.command(&jdk.java(&[&agent_path(options), "Deep", "0.3", "1"])))
                .succeeded();
        assert!(
            run.stderr.starts_with(&format!("cupper: wrote {name}\ncupper: Explained ")),
            "{run:?}"
        );
        assert_eq!(folder.names(), [name]);
        assert!(folder.read(name).contains(expected), "{}", folder.read(name));
    }
}

jvm_test!(mistakes_keep_the_program_from_starting, default);
fn mistakes_keep_the_program_from_starting() {
    for (options, cause) in [
        ("start,intervall=1ms", "cupper: intervall: not a word"),
        ("start,file=missing/out.jfr", "cupper: cannot write \"missing/out.jfr\""),
        ("start,file=out.svg", "cannot tell the format"),
        ("file=out.jfr", "need the word start"),
    ] {
        let folder = Folder::new();
        let run = Run::of(&mut folder.command(&Jdk::any().java(&[&agent_path(options), "Hello"])))
            .refused(cause);
        assert!(!run.stdout.contains("Hello") && folder.names().is_empty());
    }
}

/// Starts a JVM with the agent, after another that falsifies its description of itself. Returns that one's option.
fn run_disguised(jdk: &Jdk, folder: &Folder, manner: &str) -> (String, Run) {
    let disguise = format!("-agentpath:{}{manner}", jdk.native_library("disguise", folder.path()));
    let java = jdk.java(&[&disguise, &agent_path("start,file=out.jfr"), "Hello"]);
    (disguise, Run::of(&mut folder.command(&java)).succeeded())
}

jvm_test!(an_unknown_jvm_runs_on_unprofiled, default: [8, 25], full: [11, 17, 21]);
fn an_unknown_jvm_runs_on_unprofiled(jdk: &Jdk) {
    let (_, run) = run_disguised(jdk, &Folder::new(), "");
    let message = "cupper: this JVM is not supported: it does not describe nmethod::_scopes_pcs_offset. The JVM runs on unprofiled.\n";
    assert_eq!((run.stdout.as_str(), run.stderr.as_str()), ("Hello\n", message));
}

jvm_test!(a_jvm_whose_stacks_read_wrongly_is_left_alone, default: [8, 25]);
fn a_jvm_whose_stacks_read_wrongly_is_left_alone(jdk: &Jdk) {
    let folder = Folder::new();
    let (disguise, run) = run_disguised(jdk, &folder, "=moved");
    assert!(
        run.stderr.contains("Class.forName\"] reads as")
            && run.stderr.ends_with("The JVM runs on unprofiled.\n"),
        "{run:?}"
    );
    assert!(run.stdout == "Hello\n" && run.stderr.lines().count() == 1, "{run:?}");
    assert!(Recording::read(&folder.file("out.jfr")).samples.is_empty());

    let service = Service::start(jdk, &[&disguise, "Steady"]);
    service.attempt("record -d 1s").refused("not supported");
    assert!(service.finish().stderr.contains("reads as"));
}

jvm_test!(two_jvms_never_write_one_file, default);
fn two_jvms_never_write_one_file() {
    let folder = Folder::new();
    let java =
        |seconds| Jdk::any().java(&[&agent_path("start,file=out.jfr"), "Deep", seconds, "1"]);
    let first = Running::ready(&mut folder.command(&java("2")));
    Run::of(&mut folder.command(&java("0.3"))).succeeded();
    first.wait().succeeded();
    assert_eq!(folder.names().len(), 2, "{:?}", folder.names());
    assert!(
        folder.names().iter().all(|name| !Recording::read(&folder.file(name)).samples.is_empty())
    );
}

jvm_test!(a_coarse_recording_keeps_its_weights_beside_a_fine_one, default);
fn a_coarse_recording_keeps_its_weights_beside_a_fine_one() {
    let folder = Folder::new();
    let agents = [
        agent_path("start,interval=1ms,total,file=fine.collapsed"),
        agent_path("start,interval=20ms,file=coarse.jfr"),
    ];
    Run::of(&mut folder.command(&Jdk::any().java(&[&agents[0], &agents[1], "Deep", "2", "1"])))
        .succeeded();
    let coarse = Recording::read(&folder.file("coarse.jfr"));
    assert!(coarse.samples.iter().all(|sample| sample.weight % 20_000_000 == 0));
    let spinning = coarse.get_weights(|sample| sample.has("spin"));
    let fine = Collapsed::parse(&folder.read("fine.collapsed")).under("Deep.spin");
    let mut comparisons = Comparisons::new();
    comparisons
        .add_total("coarse against fine", spinning, fine, 60e6 / fine)
        .periodic(1)
        .allow(10e6 / fine, "samples between the calls of spin");
    comparisons.assert_all();
}
