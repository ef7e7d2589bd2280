//! The hot set, against a program that knows its own, and against the VM's list of its code.

use serde_json::Value;

use crate::rig::{Folder, Jdk, Recording, Run, Service, impossible_frames, run_alone};

/// They have every straw compiled by C2 within seconds, and `interpreted` never.
const FLAGS: [&str; 5] = [
    "-XX:-TieredCompilation",
    "-XX:CompileThreshold=200",
    "-Xbatch",
    "-XX:CompileCommand=quiet",
    "-XX:CompileCommand=exclude,Haystack::interpreted",
];
const HOT: [&str; 3] = [
    "Haystack$Straw0007.applyAsLong(J)J",
    "Haystack$Straw1000.applyAsLong(J)J",
    "Haystack$Straw1900.applyAsLong(J)J",
];

fn start(jdk: &Jdk, flags: &[&str]) -> Service {
    Service::start(jdk, &[&FLAGS, flags, &["Haystack"]].concat())
}

fn json(run: &Run) -> Value {
    serde_json::from_str(&run.stdout).unwrap()
}

fn list<'a>(report: &'a Value, key: &str) -> &'a [Value] {
    report[key].as_array().unwrap()
}

fn methods<'a>(code: impl IntoIterator<Item = &'a Value>) -> Vec<&'a str> {
    let mut names: Vec<_> = code.into_iter().map(|code| code["method"].as_str().unwrap()).collect();
    names.sort_unstable();
    names
}

fn flags(report: &Value) -> Vec<&str> {
    list(report, "flags")
        .iter()
        .chain(list(report, "trial_flags"))
        .map(|flag| flag.as_str().unwrap())
        .collect()
}

jvm_test!(the_hot_set_is_found_among_thousands, default: [8, 25], full: [11, 17, 21]);
fn the_hot_set_is_found_among_thousands(jdk: &Jdk) {
    run_alone();
    let service = start(jdk, &[]);
    let run = service.cupper("hotcode --wait-steady -d 3s -i 4ms --json -o map.html -o code.jfr");
    let report = json(&run);
    assert_eq!(methods(list(&report, "hot")), HOT, "{report:#}");
    assert_eq!(methods(list(&report, "stuck")), ["Haystack.interpreted(I)J"]);
    assert!(
        report["compilation"]["is_steady"] == true
            && report["compilation"]["optimized"].as_u64() >= Some(2000),
        "{report:#}"
    );
    assert!(
        report["pages_now"]["4k"].as_u64() > report["pages_grouped"]["4k"].as_u64(),
        "{report:#}"
    );
    assert!(jdk.accepts(&flags(&report)), "{report:#}");
    assert!(service.folder.read("map.html").contains("Haystack$Straw1000.applyAsLong"));
    assert_eq!(
        json(&Run::of(&mut service.folder.cupper("hotcode code.jfr --json")).succeeded()),
        report
    );

    if jdk.version > 8 {
        let listing = Run::of(&mut service.folder.command(&[
            &jdk.tool("jcmd"),
            &service.pid.to_string(),
            "Compiler.codelist",
        ]))
        .succeeded()
        .stdout;
        for code in list(&report, "hot") {
            let [id, address, start, size] = ["compile_id", "address", "code_start", "code_size"]
                .map(|key| code[key].as_u64().unwrap());
            let line = format!(
                "{id} 4 0 {} [{address:#018x}, {start:#018x} - {:#018x}]",
                code["method"].as_str().unwrap(),
                start + size
            );
            assert!(listing.lines().any(|listed| listed == line), "{line} is not in\n{listing}");
        }
    }
    service.finish();
}

jvm_test!(the_printed_flags_move_the_hot_set_and_stacks_stay_right, full: [27, 28]);
fn the_printed_flags_move_the_hot_set_and_stacks_stay_right(jdk: &Jdk) {
    let before = json(&start(jdk, &[]).cupper("hotcode -d 2s --json"));
    let service = start(jdk, &flags(&before));
    service.cupper("start -i 1ms -o moving.jfr");
    let is_moved = |report: &Value| {
        methods(list(report, "hot").iter().filter(|code| code["in_hot_heap"] == true)) == HOT
    };
    crate::rig::wait_until("the hot set is in the hot heap", || {
        is_moved(&json(&service.cupper("hotcode -d 1s --json")))
    });
    assert!(service.cupper("hotcode -d 1s -o map.html").stdout.contains("% is in the hot heap"));
    service.cupper("stop");
    let recording = Recording::read(&service.folder.file("moving.jfr"));
    let is_wrong = |sample: &&crate::rig::Sample| {
        sample.thread == "worker" && !(sample.is_whole && sample.has("orHalt"))
    };
    assert_eq!(
        recording.samples.iter().filter(is_wrong).map(|sample| sample.names()).collect::<Vec<_>>(),
        [""; 0]
    );
    assert_eq!(impossible_frames(jdk, &recording).0, [].into());
    service.finish();
}

jvm_test!(a_command_gets_a_table_and_a_map_without_its_warm_up, default);
fn a_command_gets_a_table_and_a_map_without_its_warm_up() {
    let folder = Folder::new();
    let run = Run::of(
        folder.cupper("hotcode --wait-steady --coverage 99.9% --").args(Jdk::any().java(&[
            "-XX:-TieredCompilation",
            "-Xbatch",
            "Mix",
            "4",
            "1",
        ])),
    )
    .succeeded();
    assert!(
        ["Compilation is steady", "Mix.", "pages of 4 KB", "JDK 27 and later"]
            .iter()
            .all(|text| run.stdout.contains(text)),
        "{run:?}"
    );
    assert!(matches!(&folder.names()[..], [name] if name.ends_with(".html")));
}

jvm_test!(refusals_name_the_cause, default);
fn refusals_name_the_cause() {
    let folder = Folder::new();
    folder.recorded("", &Jdk::any().java(&["Hello"]));
    for (words, cause) in [
        ("hotcode out.jfr", "no code samples"),
        ("hotcode gone.jfr", "No such file"),
        ("hotcode out.jfr --coverage 0.8", "as in 80%"),
        ("hotcode out.jfr -o map.svg", ".html or .jfr"),
        ("record -e code 1", "cupper hotcode"),
    ] {
        Run::of(&mut folder.cupper(words)).refused(cause);
    }
}
