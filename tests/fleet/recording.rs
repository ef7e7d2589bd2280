//! `record --push` with a back end that works.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;

use rustix::process::Signal;

use super::receiver::{Answer, Receiver};
use super::{assert_millis, await_message, burn, burner, cupper, isolated};
use crate::rig::{CUPPER, Collapsed, Folder, Jdk, Run, Running, skip, wait_until};

jvm_test!(a_command_is_pushed_while_it_runs_and_to_its_end, default);
fn a_command_is_pushed_while_it_runs_and_to_its_end() {
    let (folder, receiver) = (Folder::new(), Receiver::start());
    let options = format!(
        "--push {} --every 1s -o out.collapsed --total --spool spool",
        receiver.url("otlp")
    );
    let mut record = isolated(folder.record(&options, &Jdk::any().java(&["Burner"])));
    let mut record = Running::ready(record.env("OTEL_RESOURCE_ATTRIBUTES", "zone=a"));
    burn(&mut record, 1000);
    wait_until("a profile arrives", || receiver.burnt(|_| true) > 0.0);
    burn(&mut record, 300);
    record.signal(Signal::TERM);
    let input = record.child.stdin.take();
    assert_eq!(record.wait().status.code(), Some(143));
    drop(input);

    assert_millis(&[receiver.burnt(|_| true)], 1300);
    let (samples, local) = (receiver.samples(), Collapsed::parse(&folder.read("out.collapsed")));
    assert_eq!(samples.iter().map(|sample| sample.value as f64).sum::<f64>(), local.total());
    let resource = &samples[0].resource;
    assert_eq!(
        Vec::from_iter(resource.keys()),
        ["host.name", "process.pid", "service.name", "zone"]
    );
    assert_eq!(resource["service.name"], "Burner");
    assert_eq!(Run::of(&mut folder.command(&["find", "spool", "-type", "f"])).stdout, "");
}

jvm_test!(allocations_add_up_over_the_turns_and_the_last_turn_has_all_live_objects, default);
fn allocations_add_up_over_the_turns_and_the_last_turn_has_all_live_objects() {
    let (folder, receiver) = (Folder::new(), Receiver::start());
    let options = format!(
        "-e alloc,live --label team=blue --push {} --every 1s -o out.jfr",
        receiver.url("otlp")
    );
    Run::of(&mut isolated(
        folder.record(&options, &Jdk::any().java(&["-Xmx512m", "Allocator", "2"])),
    ))
    .succeeded();
    let samples = receiver.samples();
    assert!(samples.iter().all(|sample| sample.attributes["team"] == "blue"));
    let last_turn = samples.iter().map(|sample| sample.span).max().unwrap();
    for (event, measure, since) in
        [("alloc", "alloc_space/bytes", (0, 0)), ("live", "inuse_space/bytes", last_turn)]
    {
        let local =
            Run::of(&mut folder.cupper(&format!("convert out.jfr -e {event} --total -o -")))
                .succeeded();
        let pushed =
            samples.iter().filter(|sample| sample.measure == measure && sample.span >= since);
        let pushed: f64 = pushed.map(|sample| sample.value as f64).sum();
        assert!(pushed > 1e7 && last_turn > samples[0].span);
        assert_eq!(pushed, Collapsed::parse(&local.stdout).total(), "{event}");
    }
}

jvm_test!(a_back_end_that_hangs_or_refuses_changes_nothing_for_the_command, default);
fn a_back_end_that_hangs_or_refuses_changes_nothing_for_the_command() {
    for (answer, message) in
        [(Answer::Hang, "more in the spool"), (Answer::status(403), "dropped 1 profile")]
    {
        let (folder, receiver) = (Folder::new(), Receiver::start());
        receiver.answer(&[], answer);
        let java = Jdk::any().java(&["Burner"]).join(" ");
        let script = format!("echo 100 | {java}; echo token=$CUPPER_PUSH_TOKEN");
        let options = format!("--push {} --every 1m --patience 1s", receiver.url("pyroscope"));
        let run = Run::of(
            isolated(folder.record(&options, &["sh", "-c", &script]))
                .env("CUPPER_PUSH_TOKEN", "hunter2"),
        );
        assert!(
            run.status.success()
                && run.stdout == "ready\ndone\ntoken=\n"
                && run.stderr.contains(message),
            "{run:?}"
        );
        assert_eq!(receiver.requests()[0].headers["authorization"], "Bearer hunter2");
    }
}

jvm_test!(as_the_first_process_of_a_container_it_reaps_orphans, full);
fn as_the_first_process_of_a_container_it_reaps_orphans() {
    let (folder, receiver) = (Folder::new(), Receiver::start());
    let unshare = ["unshare", "--pid", "--fork", "--mount-proc"];
    if !Run::of(folder.command(&unshare).arg("true")).status.success() {
        return skip("PID namespaces, which need root");
    }
    let java = Jdk::any().java(&["Burner"]).join(" ");
    let script = format!("(true &); echo 500 | {java}; grep -l zombie /proc/[0-9]*/status; exit 7");
    let mut record = isolated(folder.command(&unshare));
    let run = Run::of(record.args([
        CUPPER,
        "record",
        "--push",
        &receiver.url("otlp"),
        "--",
        "sh",
        "-c",
        &script,
    ]));
    assert_eq!((run.status.code(), run.stdout.as_str()), (Some(7), "ready\ndone\n"), "{run:?}");
    assert_millis(&[receiver.burnt(|_| true)], 500);
}

jvm_test!(metrics_count_what_was_sent_dropped_and_sampled, default);
fn metrics_count_what_was_sent_dropped_and_sampled() {
    let (folder, receiver) = (Folder::new(), Receiver::start());
    let mut java = burner(&folder, &["-Dotel.service.name=a\"b"]);
    receiver.answer(&[Answer::status(503), Answer::status(400)], Answer::Accept);
    fs::write(folder.file("token"), "first").unwrap();
    let line = format!(
        "record {} --push {} --every 1s --metrics 0 --token-file token",
        java.pid(),
        receiver.url("otlp")
    );
    let mut pusher = Running::start(&mut cupper(&folder, &line));
    let message = await_message(&mut pusher, "metrics are at http://127.0.0.1:");
    await_message(&mut pusher, "recording Burner");
    fs::write(folder.file("token"), "second").unwrap();
    let metric = |name: &str| {
        let (mut page, mut socket) =
            (String::new(), TcpStream::connect(message.split('/').nth(2).unwrap()).unwrap());
        socket
            .write_all(b"GET /metrics HTTP/1.0\r\n\r\n")
            .and_then(|()| socket.read_to_string(&mut page))
            .unwrap();
        page.lines().find_map(|line| line.strip_prefix(name)?.trim().parse().ok()).unwrap_or(0.0)
    };
    wait_until("a profile is sent", || {
        burn(&mut java, 200);
        metric("cupper_push_sent_profiles_total") > 0.0
    });
    let jvm = format!(r#"service="a\"b",pid="{}""#, java.pid());
    let counts = [
        "cupper_push_retries_total",
        "cupper_push_dropped_profiles_total{reason=\"refused\"}",
        "cupper_jvms",
    ];
    assert_eq!(counts.map(metric), [1.0; 3]);
    let agent = metric(&format!("cupper_agent_cpu_seconds_total{{{jvm}}}"));
    assert!(agent > 0.0 && metric(&format!("cupper_jvm_cpu_seconds_total{{{jvm}}}")) > agent);
    assert!(metric(&format!("cupper_agent_samples_total{{{jvm},event=\"cpu\"}}")) >= 10.0);
    assert_eq!(receiver.requests().pop().unwrap().headers["authorization"], "Bearer second");
    java.wait().succeeded();
    pusher.wait().refused("has exited").refused("dropped 1 profile");
}
