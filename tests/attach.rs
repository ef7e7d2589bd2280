//! `cupper record PID`, `ps` and `doctor`.

use std::fs;
use std::process::Command;

use rustix::process::Signal;

use crate::rig::{
    Collapsed, Comparisons, Folder, Jdk, Recording, Run, Running, Service, Share, UNSAMPLED_CPU,
    agent_path, wait_until,
};

fn has_samples(service: &Service) -> bool {
    Recording::read(&service.folder.file("out.jfr")).samples.iter().any(|sample| sample.has("half"))
}

/// Compares the shares in `out.collapsed` with those that `Steady` has, over `seconds` of its time.
fn add_steady_shares(comparisons: &mut Comparisons, name: &str, service: &Service, seconds: usize) {
    const CYCLE_MILLIS: usize = 47;
    let profile = Collapsed::parse(&service.folder.read("out.collapsed"));
    let expected_shares = [("Steady.half", 0.5), ("Steady.most", 0.3), ("Steady.rest", 0.2)];
    let total = expected_shares.iter().map(|(method, _)| profile.under(method)).sum();
    for (method, expected) in expected_shares {
        let share = Share::from_counts(profile.under(method), total);
        comparisons
            .add_share(&format!("{name}, {method}"), share, expected, 0.03)
            .periodic(1000 * seconds / CYCLE_MILLIS)
            .allow(0.004, "the cycles that the recording cuts, and each loop's overshoot");
    }
}

jvm_test!(attaching_twice_gives_the_shares_of_a_launch, accuracy: [8, 11, 17, 21, 25]);
fn attaching_twice_gives_the_shares_of_a_launch(jdk: &Jdk) {
    let service = Service::start(jdk, &["Steady"]);
    let mut comparisons = Comparisons::new();
    for name in ["first attach", "second attach"] {
        let run = service.cupper("record -i 3ms -d 5s -t -o out.collapsed -o out.jfr");
        let recording = Recording::read(&service.folder.file("out.jfr"));
        add_steady_shares(&mut comparisons, name, &service, 5);
        comparisons.add_coverage(name, &recording, 0.03).allow_remainder(UNSAMPLED_CPU);
        assert!(
            recording
                .samples
                .iter()
                .filter(|sample| sample.has("rest"))
                .all(|sample| sample.thread == "second" && sample.is_whole)
        );
        assert!(
            !run.stderr.contains("imprecise 0%"),
            "code compiled before the attach must be counted: {run:?}"
        );
    }
    assert_eq!(service.finish().stdout, "");

    let launched = Service::start(jdk, &[&agent_path(""), "Steady"]);
    let run = launched.cupper("record -i 3ms -d 5s -o out.collapsed");
    // A few samples are imprecise for another reason: the compiler's table leaves their method open.
    let is_under_one_percent =
        ["imprecise 0", "imprecise <0"].iter().any(|text| run.stderr.contains(text));
    assert!(is_under_one_percent, "{run:?}");
    add_steady_shares(&mut comparisons, "launch", &launched, 5);
    comparisons.assert_all();
}

jvm_test!(jvms_are_listed_and_found_by_name, default);
fn jvms_are_listed_and_found_by_name() {
    let (folder, jdk) = (Folder::new(), Jdk::any());
    let jar = format!("only-{}.jar", std::process::id());
    Run::of(&mut folder.command(&[
        &jdk.tool("jar"),
        "cfe",
        &jar,
        "Steady",
        "-C",
        jdk.classes(),
        ".",
    ]))
    .succeeded();
    let start =
        || Running::ready(&mut folder.command(&[&jdk.tool("java"), "-jar", &jar, "hunter2"]));
    let first = start();
    let listing = Run::of(&mut folder.cupper("ps")).succeeded().stdout;
    assert!(
        listing
            .lines()
            .any(|line| line.contains(&format!("{} ", first.pid())) && line.ends_with(&jar))
            && !listing.contains("hunter2"),
        "{listing}"
    );
    let record = || {
        Run::of(
            &mut folder
                .cupper(&format!("record {} -d 300ms", jar.to_uppercase().replace(".JAR", ""))),
        )
    };
    assert!(record().succeeded().stdout.contains("Steady.burn"));
    let _second = start();
    record().refused("several JVMs are called");
    Run::of(&mut folder.cupper("record no-such-thing")).refused("no JVM is called");
}

jvm_test!(ctrl_c_ends_the_recording_and_writes_it, default);
fn ctrl_c_ends_the_recording_and_writes_it() {
    let service = Service::steady();
    let cupper = Running::start(&mut service.command("record -o out.jfr -o out.txt"));
    wait_until("there are samples", || has_samples(&service));
    cupper.signal(Signal::INT);
    cupper.wait().succeeded();
    assert!(
        service.folder.read("out.txt").contains("Steady.burn") && service.proc("timers").is_empty()
    );
}

jvm_test!(a_jvm_that_exits_or_is_killed_still_yields_its_profile, default);
fn a_jvm_that_exits_or_is_killed_still_yields_its_profile() {
    for signal in [Signal::TERM, Signal::KILL] {
        let service = Service::steady();
        let cupper = Running::start(&mut service.command("record -o out.jfr -o out.txt"));
        wait_until("there are samples", || has_samples(&service));
        service.java.signal(signal);
        cupper.wait().succeeded();
        assert!(service.folder.read("out.txt").contains("Steady.burn"));
    }
}

jvm_test!(when_the_command_is_killed_the_jvm_says_so_once_and_carries_on, default);
fn when_the_command_is_killed_the_jvm_says_so_once_and_carries_on() {
    let service = Service::steady();
    let cupper = Running::start(&mut service.command("record -o out.jfr"));
    wait_until("there are samples", || has_samples(&service));
    cupper.signal(Signal::KILL);
    wait_until("the timers are gone", || service.proc("timers").is_empty());
    service.cupper("record -d 100ms -o again.txt");
    assert!(has_samples(&service));
    let stderr = service.finish().stderr;
    assert!(
        stderr.matches("cupper: ").count() == 1
            && stderr.contains("the cupper command that started it has gone"),
        "{stderr}"
    );
}

jvm_test!(a_missing_folder_is_refused_before_the_jvm_is_touched, default);
fn a_missing_folder_is_refused_before_the_jvm_is_touched() {
    let service = Service::steady();
    for command in ["record", "start"] {
        service
            .attempt(&format!("{command} -o missing/out.jfr"))
            .refused("cannot write \"missing/out.jfr\"");
    }
    assert!(!service.proc("maps").contains("libcupper"));
    service.cupper("record -d 300ms -o out.jfr");
    assert!(has_samples(&service));
}

jvm_test!(what_is_not_a_ready_jvm_is_never_signalled, default);
fn what_is_not_a_ready_jvm_is_never_signalled() {
    let folder = Folder::new();
    let mut sleeper = Running::start(Command::new("sleep").arg("60"));
    Run::of(&mut folder.cupper(&format!("record {}", sleeper.pid())))
        .refused("is not a HotSpot JVM");
    assert!(sleeper.child.try_wait().unwrap().is_none());

    // With -Xrs, SIGQUIT kills a JVM. It listens from the start, unless its socket has been removed.
    let service = Service::start(Jdk::any(), &["-Xrs", "Steady"]);
    fs::remove_file(format!("/tmp/.java_pid{}", service.pid)).unwrap();
    service.attempt("record").refused("does not handle SIGQUIT");
    service.finish();
}

jvm_test!(a_jvm_that_has_only_just_started_is_waited_for, default: [8, 25], full: [11, 17, 21]);
fn a_jvm_that_has_only_just_started_is_waited_for(jdk: &Jdk) {
    let folder = Folder::new();
    let java = Running::start(&mut folder.command(&jdk.java(&["Steady"])));
    while !fs::read_to_string(format!("/proc/{}/maps", java.pid())).unwrap().contains("libjava.so")
    {
    }
    Run::of(&mut folder.cupper(&format!("record {} -d 300ms -o out.txt", java.pid()))).succeeded();
    assert_eq!(java.wait().succeeded().stdout, "running\n");
}

jvm_test!(doctor_names_the_setting_to_change_and_changes_nothing, default);
fn doctor_names_the_setting_to_change_and_changes_nothing() {
    assert!(
        Run::of(&mut Folder::new().cupper("doctor"))
            .succeeded()
            .stdout
            .contains("ok    the agent is at")
    );
    let healthy = Service::steady();
    assert!(healthy.cupper("doctor").stdout.contains("ok    it can be attached to"));
    assert!(
        !healthy.proc("maps").contains("libcupper")
            && !fs::exists(format!("/tmp/.java_pid{}", healthy.pid)).unwrap()
    );

    let service = Service::start(Jdk::any(), &["-XX:+DisableAttachMechanism", "Steady"]);
    let run = service.attempt("doctor");
    assert!(
        !run.status.success() && run.stdout.contains("remove -XX:+DisableAttachMechanism"),
        "{run:?}"
    );
    service.attempt("record").refused("remove -XX:+DisableAttachMechanism");
    assert_eq!(service.finish().stdout, "");
    Service::start(Jdk::any(), &["-XX:+DisableAttachMechanism", &agent_path(""), "Steady"])
        .cupper("record -d 100ms -o out.txt");
}

jvm_test!(an_older_agent_is_named, default);
fn an_older_agent_is_named() {
    let (folder, jdk) = (Folder::new(), Jdk::any());
    let library = folder.file("libcupper-0.0.1-0123456789abcdef.so");
    fs::rename(jdk.native_library("older", folder.path()), &library).unwrap();
    for (options, named) in
        [("", "the agent of cupper 0.0.1 ("), ("=greet", "the agent of cupper 0.0.2,")]
    {
        let service =
            Service::start(jdk, &[&format!("-agentpath:{}{options}", library.display()), "Steady"]);
        service.attempt("record").refused(named);
        assert!(service.attempt("doctor").stdout.contains(named));
    }
}

jvm_test!(a_removed_socket_is_made_again_and_no_port_is_opened, default);
fn a_removed_socket_is_made_again_and_no_port_is_opened() {
    let service = Service::steady();
    service.cupper("start -o out.jfr");
    let prefix = format!(".cupper_pid{}_", service.pid);
    let socket = || {
        fs::read_dir("/tmp")
            .unwrap()
            .map(|entry| entry.unwrap())
            .find(|entry| entry.file_name().to_string_lossy().starts_with(&prefix))
    };
    fs::remove_file(socket().unwrap().path()).unwrap();
    assert!(service.cupper("status").stdout.contains("default: running"));

    let descriptors = fs::read_dir(format!("/proc/{}/fd", service.pid))
        .unwrap()
        .filter_map(|entry| entry.ok()?.path().read_link().ok());
    let tcp = service.proc("net/tcp") + &service.proc("net/tcp6");
    for inode in descriptors.filter_map(|link| {
        Some(link.to_str()?.strip_prefix("socket:[")?.trim_end_matches(']').to_owned())
    }) {
        assert!(!tcp.contains(&format!(" {inode} ")));
    }
    service.finish();
    assert!(socket().is_none());
}

jvm_test!(the_agents_old_stacks_are_safe_to_overflow, default: [25], full: [27, 28]);
fn the_agents_old_stacks_are_safe_to_overflow(jdk: &Jdk) {
    let service = Service::start(jdk, &["Overflows"]);
    service.cupper("record -d 100ms -e lock,safepoint -o out.jfr");
    wait_until("the agent's threads have ended", || {
        let tasks = std::fs::read_dir(format!("/proc/{}/task", service.pid)).unwrap();
        let mut names =
            tasks.flat_map(|task| std::fs::read_to_string(task.unwrap().path().join("comm")));
        !names.any(|name| name.starts_with("cupper request"))
    });
    service.finish();
}
