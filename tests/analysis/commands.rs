//! `info`, `report` and `convert`, on a recording whose every figure is known.

use std::collections::BTreeSet;
use std::fs;

use serde_json::{Value, json};

use super::{AWKWARD, folder_with_recording, json, run, stdout};
use crate::hprof::layout::{Table, shapes};
use crate::rig::{Collapsed, Folder, Jdk, Run};

const SECOND: u64 = 1_000_000_000;
const COLLAPSED: &str = "=a\"</script>|`:\\u{1b}[2J 7 100\napp.App$$Lambda.run;app.App.parse;java.util.HashMap.put 300\n\
                         app.App.main;app.App.parse 600\n";

#[test]
fn info_counts_events_and_sums_files() {
    let folder = folder_with_recording();
    let info = json(&folder, "info in.jfr in.jfr");
    assert_eq!(
        info["events"],
        json!({ "jdk.CPUTimeSample": 1600, "profiler.WallClockSample": 2, "cupper.ThreadTime": 2 })
    );
    assert_eq!(
        [&info["producer"], &info["start"], &info["seconds"]],
        [&json!("cupper"), &json!("2027-01-15T08:00:00.000Z"), &json!(10.0)]
    );
    assert!(stdout(&folder, "info in.jfr").contains("Wall time: 200 samples, 10.00 s"));
}

#[test]
fn a_report_has_methods_lines_packages_threads_and_findings() {
    let folder = folder_with_recording();
    let report = json(&folder, "report in.jfr");
    assert_eq!(
        report["methods"][0],
        json!({ "name": "app.App.parse", "self": 6 * SECOND, "total": 9 * SECOND })
    );
    assert_eq!(report["methods"][2]["name"], AWKWARD);
    assert_eq!(report["methods_by_total"][1]["name"], "app.App.main");
    assert_eq!([&report["lines"][1]["line"], &report["lines"][1]["self"]], [600, 3 * SECOND]);
    assert_eq!(
        report["packages"][1],
        json!({ "name": "java.util", "self": 3 * SECOND, "total": 3 * SECOND })
    );
    assert_eq!(report["threads"][1], json!({ "name": "worker tid=2", "total": 4 * SECOND }));
    assert_eq!(
        [&report["findings"][0]["kind"], &report["findings"][0]["share"]],
        [&json!("interpreter"), &json!(0.9)]
    );

    let wall = stdout(&folder, "report -e WALL in.jfr");
    assert!(
        wall.contains("100.0%  10.00 s  parked")
            && wall.contains("75.0%  0.0%  10.00 s  main tid=1"),
        "{wall}"
    );
    assert!(!stdout(&folder, "report in.jfr").contains('\x1b'));
    let markdown = stdout(&folder, "report in.jfr --markdown --max-bytes 1200");
    assert!(
        markdown.len() <= 1200 && markdown.contains("| 60.0% | 90.0% | 6.00 s | `app.App.parse` |"),
        "{markdown}"
    );
}

#[test]
fn a_method_has_callers_callees_and_its_own_source() {
    let folder = folder_with_recording();
    for (path, text) in [
        ("a", "\u{feff}package app;\r\n\r\n  scan();\r\n  keep();\r\n"),
        ("b", "package other;\n\nwrong();\n"),
    ] {
        fs::create_dir(folder.file(path)).unwrap();
        fs::write(folder.file(path).join("App.java"), text).unwrap();
    }
    let report = json(&folder, "report in.jfr -m parse --source .");
    let callers = json!([{ "name": "app.App.main", "total": 6 * SECOND }, { "name": "app.App$$Lambda.run", "total": 3 * SECOND }]);
    assert_eq!(report["callers"], callers);
    assert_eq!(
        report["callees"],
        json!([{ "name": "java.util.HashMap.put", "total": 3 * SECOND }])
    );
    let line = json!({ "name": "app.App.parse", "file": "App.java", "line": 4, "source": "keep();", "self": 0, "total": 3 * SECOND });
    assert_eq!([&report["lines"][0]["source"], &report["lines"][1]], [&json!("scan();"), &line]);
    run(&folder, "report in.jfr -m nothing").refused("no sampled method matches \"nothing\"");
}

jvm_test!(a_classs_source_map_leads_to_the_inlined_line, default);
fn a_classs_source_map_leads_to_the_inlined_line() {
    let folder = Folder::new();
    fs::write(folder.file("MainKt.java"), "class MainKt { static final long BIG = 1L << 40; }")
        .unwrap();
    Run::of(&mut folder.command(&[&Jdk::any().tool("javac"), "-g:none", "MainKt.java"]))
        .succeeded();
    // The class has no attributes of its own, and its field's name becomes that of one.
    let (class, name) = (fs::read(folder.file("MainKt.class")).unwrap(), b"SourceDebugExtension");
    let smap = b"SMAP\nMain.kt\nKotlin\n*S Kotlin\n*F\n+ 1 Main.kt\nMainKt\n+ 2 Util.kt\nUtilKt\n*L\n1#1,9:1\n2#2:10\n*E\n";
    let count = u16::from_be_bytes([class[8], class[9]]);
    let pool_end = class.windows(10).position(|bytes| bytes.ends_with(b"Code")).unwrap() + 10;
    let (index, lengths) =
        (count.to_be_bytes(), [name.len() as u32, smap.len() as u32].map(u32::to_be_bytes));
    let parts: [&[u8]; _] = [
        &class[..8],
        &(count + 1).to_be_bytes(),
        &class[10..pool_end],
        &[1],
        &lengths[0][2..],
        name,
        &class[pool_end..class.len() - 2],
        &[0, 1],
        &index,
        &lengths[1],
        smap,
    ];
    fs::write(folder.file("MainKt.class"), parts.concat()).unwrap();
    Run::of(&mut folder.command(&[&Jdk::any().tool("jar"), "cf", "app.jar", "MainKt.class"]))
        .succeeded();
    fs::write(folder.file("Util.kt"), "inline fun twice() {\n    work()\n}\n").unwrap();
    fs::write(folder.file("in.txt"), "MainKt.main:10 5\n").unwrap();
    for classpath in [".", "app.jar"] {
        let report = stdout(
            &folder,
            &format!("report in.txt --show lines --source . --classpath {classpath}"),
        );
        assert!(report.contains("MainKt.main (Util.kt:2)  work()"), "{report}");
    }
}

#[test]
fn filters_mean_the_same_to_every_command() {
    let folder = folder_with_recording();
    for (filter, milliseconds) in [
        ("--from 5s --to 9s", 4000),
        ("--from -1s", 1000),
        ("--to 2027-01-15T08:00:02Z", 2000),
        ("--thread Work*", 4000),
        ("--thread tid=1", 6000),
        ("--thread d --thread tid=2", 4000),
        ("-I parse", 9000),
        ("-I parse -X java.util.* -X nothing", 6000),
        ("-I App$$Lambda.run", 3000),
        ("-e wall --state Parked,blocked --from 2s --to 4500ms", 2500),
    ] {
        let total = json!(milliseconds * 1_000_000u64);
        assert_eq!(json(&folder, &format!("report in.jfr {filter}"))["total"], total, "{filter}");
        assert_eq!(
            json(&folder, &format!("diff in.jfr in.jfr {filter}"))["new"]["total"].as_f64(),
            total.as_f64(),
            "{filter}"
        );
        stdout(&folder, &format!("convert in.jfr -o out.jfr {filter}"));
        assert_eq!(json(&folder, "report out.jfr")["total"], total, "{filter}");
    }
    assert!(
        run(&folder, "report in.jfr --state blocked")
            .succeeded()
            .stderr
            .contains("no sample passes the filters")
    );
    run(&folder, "report in.jfr -e alloc")
        .refused("no event \"alloc\" in the input, which has cpu, wall");
    run(&folder, "report in.jfr --from 3s --to 2s").refused("--from is not before --to");
}

#[test]
fn stacks_survive_each_format_that_is_also_read() {
    let folder = folder_with_recording();
    assert_eq!(stdout(&folder, "convert in.jfr -o -"), COLLAPSED);
    for (file, options) in
        [("out.collapsed", ""), ("OUT.PB.GZ", ""), ("out.jfr", ""), ("plain.jfr", "--compat")]
    {
        stdout(&folder, &format!("convert in.jfr -o {file} {options}"));
        assert_eq!(stdout(&folder, &format!("convert {file} -o -")), COLLAPSED, "{file}");
        assert_eq!(
            Collapsed::parse(&stdout(&folder, &format!("convert {file} {file} -o -"))).total(),
            2000.0
        );
    }
    assert_eq!(
        json(&folder, "info plain.jfr")["events"],
        json!({ "jdk.ExecutionSample": 1000, "jdk.ActiveSetting": 2 })
    );
    let detailed = stdout(&folder, "convert in.jfr -o - --raw-names --lines --total -t -I put");
    assert_eq!(
        detailed,
        "[worker tid=2];app.App$$Lambda+0x0000700001.run;app.App.parse:4;java.util.HashMap.put:600 3000000000\n"
    );
}

jvm_test!(hprof_text_has_the_real_layout_and_reads_back, default);
fn hprof_text_has_the_real_layout_and_reads_back() {
    let folder = folder_with_recording();
    stdout(&folder, "convert in.jfr -o out.HPROF.txt");
    let table = Table::last(&folder.read("out.HPROF.txt"));
    assert_eq!([table.total, table.hits("App.parse"), table.hits("HashMap.put")], [1000, 600, 300]);
    let stacks = |file| stdout(&folder, &format!("convert {file} -o - --lines -I parse"));
    assert_eq!(stacks("out.HPROF.txt"), stacks("in.jfr"));

    stdout(&folder, "convert in.jfr -t -o threads.hprof.txt -I parse");
    let threads = json(&folder, "report threads.hprof.txt")["threads"].clone();
    assert_eq!(
        threads,
        json!([{ "name": "main", "total": 600 }, { "name": "worker", "total": 300 }])
    );
    let Some(jdk) = Jdk::version(8) else { return };
    let real = "-agentlib:hprof=cpu=samples,thread=y,file=real.txt";
    Run::of(&mut folder.command(&jdk.java(&[real, "Deep", "1", "1"]))).succeeded();
    // A day before the tenth has two spaces before it.
    let shapes_of =
        |name| shapes(&folder.read(name)).into_iter().map(|shape| shape.replace("  x:", " x:"));
    let [ours, real] =
        ["threads.hprof.txt", "real.txt"].map(|name| BTreeSet::from_iter(shapes_of(name)));
    assert!(ours.len() >= 7 && ours.is_subset(&real), "{ours:#?} {real:#?}");
}

#[test]
fn the_svg_and_the_firefox_profile_have_all_the_weight() {
    let folder = folder_with_recording();
    stdout(&folder, "convert in.jfr -o out.svg -o out.firefox.json");
    let svg = folder.read("out.svg");
    assert!(
        svg.contains("java.util.HashMap.put (3,000,000,000 nanoseconds, 30.00%)")
            && svg.contains("all (10,000,000,000 ")
    );
    assert!(svg.matches("</script>").count() <= 2 && !svg.contains('\x1b'));
    let profile: Value = serde_json::from_str(&folder.read("out.firefox.json")).unwrap();
    let weigh = |thread: &Value| {
        let weights = thread["samples"]["weight"].as_array().unwrap().iter();
        (
            thread["name"].as_str().unwrap().to_owned(),
            weights.map(|weight| weight.as_u64().unwrap()).sum::<u64>(),
        )
    };
    let threads: Vec<_> = profile["threads"].as_array().unwrap().iter().map(weigh).collect();
    assert_eq!(
        (threads, &profile["meta"]["interval"]),
        (vec![("main".into(), 600), ("worker".into(), 400)], &json!(10.0))
    );
}

#[test]
fn mistakes_leave_every_file_as_it_was() {
    let folder = folder_with_recording();
    fs::write(folder.file("old.html"), "kept").unwrap();
    let recording = fs::read(folder.file("in.jfr")).unwrap();
    for (arguments, cause) in [
        ("in.jfr -o old.html -o out.png", "cannot tell the format of \"out.png\""),
        ("in.jfr -o ./in.jfr --compat", "is an input"),
        ("in.jfr missing.jfr -o old.html", "cannot read \"missing.jfr\": No such file"),
        ("in.jfr -o old.html -e lock", "no event \"lock\""),
        ("in.jfr -o old.html --compat", "--compat needs a .jfr"),
        ("in.jfr -o /dev/full -f pprof", "No space left"),
    ] {
        run(&folder, &format!("convert {arguments}")).refused(cause);
    }
    assert_eq!((folder.names().len(), folder.read("old.html")), (2, "kept".into()));
    assert_eq!(fs::read(folder.file("in.jfr")).unwrap(), recording);
}

jvm_test!(record_writes_the_formats_that_convert_does, default);
fn record_writes_the_formats_that_convert_does() {
    let folder = Folder::new();
    let outputs = "-o a.jfr -o a.pb.gz -o a.svg -o a.parquet -o a.speedscope.json -o a.firefox.json -o a.hprof.txt";
    Run::of(&mut folder.record(outputs, &Jdk::any().java(&["Deep", "1", "1"]))).succeeded();
    assert_eq!(
        json(&folder, "report a.pb.gz")["methods"],
        json(&folder, "report a.jfr")["methods"]
    );
    assert!(
        ["a.svg", "a.hprof.txt", "a.speedscope.json", "a.firefox.json"]
            .iter()
            .all(|name| folder.read(name).contains("Deep.main"))
    );
    assert!(fs::read(folder.file("a.parquet")).unwrap().ends_with(b"PAR1"));
}
