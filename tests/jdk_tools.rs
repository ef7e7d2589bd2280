//! The JDK's own `jfr` tool reads our recordings.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use rustix::process::Signal;
use serde_json::Value;

use crate::rig::{Collapsed, Folder, Jdk, Recording, Run, Running, Sample, agent_path, wait_until};

fn jfr(jdk: &Jdk, folder: &Folder, arguments: &str) -> String {
    Run::of(folder.command(&[jdk.tool("jfr")]).args(arguments.split(' '))).succeeded().stdout
}

/// A class's name without the address that ends a hidden one's.
fn stable(class: &str) -> String {
    class.replace('/', ".").split("+0x").next().unwrap().into()
}

/// The nanoseconds of each stack as `jfr print` has it, with frames named as in collapsed stacks.
fn printed_stacks(jdk: &Jdk, folder: &Folder) -> BTreeMap<String, u64> {
    let printed: Value = serde_json::from_str(&jfr(
        jdk,
        folder,
        "print --json --stack-depth 4096 --events jdk.CPUTimeSample out.jfr",
    ))
    .unwrap();
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let name = |frame: &Value| match &frame["method"] {
        method if method["descriptor"] == "()L;" => text(&method["name"]),
        method => {
            format!("{}.{}", stable(&text(&method["type"]["name"])), text(&method["name"]))
        }
    };
    let mut stacks = BTreeMap::new();
    for event in printed["recording"]["events"].as_array().unwrap() {
        let frames: Vec<_> = event["values"]["stackTrace"]["frames"]
            .as_array()
            .unwrap()
            .iter()
            .rev()
            .map(name)
            .collect();
        let seconds: f64 =
            text(&event["values"]["samplingPeriod"]).trim_matches(['P', 'T', 'S']).parse().unwrap();
        *stacks.entry(frames.join(";")).or_default() += (seconds * 1e9).round() as u64;
    }
    stacks
}

fn collapsed_stacks(folder: &Folder) -> BTreeMap<String, u64> {
    Collapsed::parse(&folder.read("out.collapsed")).0.into_iter().collect()
}

jvm_test!(several_chunks_show_the_same_stacks, default: [25]);
fn several_chunks_show_the_same_stacks(jdk: &Jdk) {
    let folder = Folder::new();
    let agent = agent_path("start,chunktime=1,file=out.jfr");
    Run::of(&mut folder.command(&jdk.java(&[&agent, "Calls", "4"]))).succeeded();
    Run::of(&mut folder.cupper("convert out.jfr --total -o out.collapsed")).succeeded();
    let recording = Recording::read(&folder.file("out.jfr"));
    assert!(recording.chunks >= 3);
    assert_eq!(printed_stacks(jdk, &folder), collapsed_stacks(&folder));

    let statistics = jfr(jdk, &folder, "view cpu-time-statistics out.jfr");
    assert!(
        statistics.contains(&format!("Total Samples: {}\n", recording.samples.len())),
        "{statistics}"
    );
    let hot = jfr(jdk, &folder, "view --width 200 cpu-time-hot-methods out.jfr");
    // The view has a row for each of the 25 hottest places within methods.
    let rows: Vec<_> = hot.lines().filter(|row| row.starts_with("Calls")).collect();
    assert!(rows.len() >= 3, "{hot}");
    for row in rows {
        let count: usize = row.split_whitespace().nth_back(1).unwrap().parse().unwrap();
        let is_on_top = |sample: &&Sample| {
            row.starts_with(&format!("{}.{}(", sample.frames[0].0.class, sample.frames[0].0.name))
        };
        assert!((1..=recording.samples.iter().filter(is_on_top).count()).contains(&count), "{row}");
    }
}

jvm_test!(several_jvms_show_their_own_stacks, default: [25]);
fn several_jvms_show_their_own_stacks(jdk: &Jdk) {
    let folder = Folder::new();
    let script = format!(
        "{} & {}; wait",
        jdk.java(&["Deep", "1", "3"]).join(" "),
        jdk.java(&["Calls", "1"]).join(" ")
    );
    Run::of(&mut folder.record("--total -o out.jfr -o out.collapsed", &["sh", "-c", &script]))
        .succeeded();
    let stacks = printed_stacks(jdk, &folder);
    assert_eq!(stacks, collapsed_stacks(&folder));
    assert!(
        ["Deep.main", "Calls.main"]
            .iter()
            .all(|root| stacks.keys().any(|stack| stack.starts_with(root)))
    );
}

jvm_test!(killing_everything_loses_under_two_seconds, default: [8, 25], full: [11, 17, 21]);
fn killing_everything_loses_under_two_seconds(jdk: &Jdk) {
    let Some(reader) = Jdk::version(25) else { return };
    let (folder, temporary) = (Folder::new(), Folder::new());
    let running = Running::ready(
        folder
            .record("-o out.jfr", &jdk.java(&["Deep", "60", "3"]))
            .env("TMPDIR", temporary.path()),
    );
    wait_until("there are two flushes and a second of samples", || {
        let recording = Recording::read(&folder.file("out.jfr"));
        recording.accounting.len() >= 2 && recording.sum(|sample| sample.has("spin")) > 1e9
    });
    std::thread::sleep(Duration::from_millis(800));
    running.signal_group(Signal::KILL);
    let killed = SystemTime::UNIX_EPOCH.elapsed().unwrap();
    running.wait();

    let recording = Recording::read(&folder.file("out.jfr"));
    let last = recording.samples.iter().map(|sample| sample.time).max().unwrap();
    assert!(killed - Duration::from_nanos(last) < Duration::from_secs(2));
    let stacks = printed_stacks(reader, &folder);
    assert_eq!(
        stacks.values().sum::<u64>(),
        recording.samples.iter().map(|sample| sample.weight).sum::<u64>()
    );
    assert!(stacks["Deep.main;Deep.descend;Deep.descend;Deep.descend;Deep.spin"] > 500_000_000);
    assert!(jfr(reader, &folder, "view cpu-time-hot-methods out.jfr").contains("Deep.spin()"));
    assert!(
        jfr(reader, &folder, "view cpu-time-statistics out.jfr").contains("Successful Samples")
    );
}
