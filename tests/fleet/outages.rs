//! Back ends that fail, and pushers that die.

use std::time::Duration;
use std::{env, thread};

use rustix::process::Signal;

use super::receiver::{Answer, Receiver};
use super::{
    Made, assert_millis, await_burning, await_message, begin_burning, burn, burner, cupper,
    make_recording, with_one_sample,
};
use crate::rig::{Comparisons, Folder, Run, Running, Weights};

const PROTOBUF: &str = "Content-Type: application/x-protobuf";

#[test]
fn each_back_end_has_its_own_statuses_to_try_again_after() {
    let (folder, receiver) = (with_one_sample(), Receiver::start());
    let rejection = b"\x0a\x07\x08\x01\x12\x03odd".to_vec();
    for (protocol, answer, refusal) in [
        ("otlp", Answer::status(502), None),
        ("otlp", Answer::status(500), Some("500")),
        ("otlp", Answer::With(400, PROTOBUF, b"\x12\x03odd".into()), Some("400 Bad Request: odd")),
        ("otlp", Answer::With(200, PROTOBUF, rejection), Some("rejected: odd")),
        ("pyroscope", Answer::status(500), None),
        ("pyroscope", Answer::status(422), Some("422")),
        (
            "pyroscope",
            Answer::With(200, "Content-Type: text/html", b"<p>".into()),
            Some("web page"),
        ),
    ] {
        receiver.answer(&[answer], Answer::Accept);
        let before = receiver.requests().len();
        let run = Run::of(&mut cupper(
            &folder,
            &format!("push made.jfr --to {}", receiver.url(protocol)),
        ));
        match refusal {
            Some(cause) => run.refused(cause),
            None => run.succeeded(),
        };
        assert_eq!(receiver.requests().len() - before, if refusal.is_some() { 1 } else { 2 });
    }
}

#[test]
fn the_pause_that_a_server_asks_for_is_kept() {
    for spool in ["", "--spool spool"] {
        let (folder, receiver) = (with_one_sample(), Receiver::start());
        receiver.answer(&[Answer::With(429, "Retry-After: 1", Vec::new())], Answer::Accept);
        Run::of(&mut cupper(
            &folder,
            &format!("push made.jfr --to {} {spool}", receiver.url("otlp")),
        ))
        .succeeded();
        let [first, second] = &receiver.requests()[..] else { panic!() };
        assert!(second.time - first.time >= Duration::from_secs(1) && first.body == second.body);
    }
}

#[test]
fn a_full_spool_drops_the_oldest_and_says_so_and_the_rest_arrives_later() {
    let (folder, receiver) = (Folder::new(), Receiver::start());
    let made: Vec<_> = (0..40)
        .map(|second| Made { second, stack: "main", weight: second + 1, ..Made::default() })
        .collect();
    make_recording(&folder, 40, &made);
    let push = |rest| {
        Run::of(&mut cupper(
            &folder,
            &format!("push --to {} --spool spool {rest}", receiver.url("otlp")),
        ))
    };
    receiver.answer(&[], Answer::With(503, "Retry-After: 60", Vec::new()));
    push("made.jfr --every 1s --spool-limit 100kB").refused("dropped 16 profiles of 16 samples");
    receiver.answer(&[], Answer::Accept);
    push("").succeeded();
    let arrived: Vec<_> = receiver.samples().iter().map(|sample| sample.value).collect();
    // The one that was under way could not be dropped.
    assert!(arrived.len() == 24 && arrived[1..] == Vec::from_iter(18..=40), "{arrived:?}");
}

// `OUTAGE_SECONDS=60` makes each trouble last that long.
jvm_test!(all_cpu_time_arrives_through_outages_and_restarts, default);
fn all_cpu_time_arrives_through_outages_and_restarts() {
    let seconds: u64 = env::var("OUTAGE_SECONDS").map_or(1, |seconds| seconds.parse().unwrap());
    let (folder, mut receiver) = (Folder::new(), Receiver::start());
    let (mut java, every) = (burner(&folder, &[]), seconds.min(10));
    let line = format!(
        "record {} --push {} --every {every}s --patience 200ms",
        java.pid(),
        receiver.url("otlp")
    );
    let start = || {
        let mut pusher = Running::start(&mut cupper(&folder, &line));
        await_message(&mut pusher, "recording Burner");
        pusher
    };
    let mut suffer = || {
        begin_burning(&mut java, 600 * seconds);
        thread::sleep(Duration::from_millis(1200 * seconds));
        await_burning(&mut java);
    };
    receiver.go_down();
    let pusher = start();
    suffer();
    receiver.come_up();
    for answer in [Answer::With(429, "Retry-After: 1", Vec::new()), Answer::status(503)] {
        receiver.answer(&[], answer);
        suffer();
    }
    drop(pusher);
    suffer();
    receiver.answer(&[], Answer::Hang);
    let pusher = start();
    suffer();
    pusher.signal(Signal::TERM);
    assert!(pusher.wait().succeeded().stderr.contains("more in the spool"));

    receiver.answer(&[], Answer::Accept);
    Run::of(&mut cupper(&folder, &format!("push --to {}", receiver.url("otlp")))).succeeded();
    println!(
        "{} ms of {} arrived, in {} requests",
        receiver.burnt(|_| true),
        3000 * seconds,
        receiver.requests().len()
    );
    let arrived = Weights::uniform(receiver.burnt(|_| true) / 10.0, 10.0);
    let mut comparisons = Comparisons::new();
    comparisons
        .add_total("five burns", arrived, (3000 * seconds) as f64, 0.03)
        .periodic(5)
        .allow(0.006, "each burn's overshoot");
    comparisons.assert_all();
    let status = Run::of(&mut folder.cupper(&format!("status {}", java.pid()))).succeeded();
    assert!(status.stdout.starts_with("No recording"), "{status:?}");
}

jvm_test!(a_pusher_that_is_told_to_stop_records_on_while_it_tries_its_backlog, default);
fn a_pusher_that_is_told_to_stop_records_on_while_it_tries_its_backlog() {
    let (folder, receiver) = (Folder::new(), Receiver::start());
    let (mut java, url) = (burner(&folder, &[]), receiver.url("otlp"));
    receiver.answer(&[], Answer::status(503));
    let mut pusher = Running::start(&mut cupper(
        &folder,
        &format!("record {} --push {url} --every 1s --patience 3s", java.pid()),
    ));
    await_message(&mut pusher, "recording Burner");
    burn(&mut java, 100);
    await_message(&mut pusher, "wait in the spool");
    pusher.signal(Signal::TERM);
    burn(&mut java, 600);
    pusher.wait().succeeded();
    receiver.answer(&[], Answer::Accept);
    Run::of(&mut cupper(&folder, &format!("push --to {url}"))).succeeded();
    assert_millis(&[receiver.burnt(|_| true)], 700);
}

jvm_test!(what_a_jvm_recorded_for_a_spool_that_has_gone_is_fetched_from_it, default);
fn what_a_jvm_recorded_for_a_spool_that_has_gone_is_fetched_from_it() {
    let (folder, receiver) = (Folder::new(), Receiver::start());
    let mut java = burner(&folder, &[]);
    let line = format!("record {} --push {} --spool spool", java.pid(), receiver.url("otlp"));
    await_message(&mut Running::start(&mut cupper(&folder, &line)), "recording Burner");
    std::fs::remove_dir_all(folder.file("spool")).unwrap();
    burn(&mut java, 1000);
    Run::of(&mut cupper(&folder, &format!("{line} -d 100ms"))).succeeded();
    assert_millis(&[receiver.burnt(|_| true)], 1000);
}
