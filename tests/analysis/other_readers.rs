//! Tools that others wrote read what `convert` writes. `scripts/test` installs them.

use std::fs;

use cupper_jfr::{Kind, Sample, State};

use super::script::Script;
use super::{AWKWARD, MILLISECOND, folder_with_recording, stdout};
use crate::rig::{Collapsed, Folder, Jdk, Run, get_cache_directory, skip};

/// A file of the readers' folder.
pub fn installed(path: &str) -> Option<String> {
    let found = get_cache_directory().join("cupper-readers").join(path);
    if !found.exists() {
        skip(&format!("{path}, which is not installed"));
    }
    found.exists().then(|| found.display().to_string())
}

pub fn output(folder: &Folder, words: &[&str]) -> String {
    Run::of(&mut folder.command(words)).succeeded().stdout
}

/// Without the spaces that align columns.
pub fn words(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The rows that DuckDB gives, if it is installed.
pub fn duckdb(folder: &Folder, query: &str) -> Option<serde_json::Value> {
    let script = "import duckdb, json, sys; print(json.dumps(duckdb.sql(sys.argv[1]).fetchall()))";
    let rows = output(folder, &[&installed("python/bin/python")?, "-c", script, query]);
    Some(serde_json::from_str(&rows).unwrap())
}

#[test]
fn pprof_has_the_totals_and_we_read_what_it_writes() {
    let (Some(pprof), folder) = (installed("pprof"), folder_with_recording()) else { return };
    stdout(&folder, "convert in.jfr -o out.pb.gz");
    let top = words(&output(&folder, &[&pprof, "-top", "-unit=ms", "out.pb.gz"]));
    assert!(
        top.contains("Total samples = 10000ms")
            && top.contains("6000ms 60.00% 60.00% 9000ms 90.00% app.App.parse"),
        "{top}"
    );
    output(
        &folder,
        &[&pprof, "-proto", "-tagfocus=thread=worker", "-output=worker.pb.gz", "out.pb.gz"],
    );
    assert_eq!(
        stdout(&folder, "convert worker.pb.gz -o -"),
        stdout(&folder, "convert in.jfr --thread worker -o -")
    );
}

#[test]
fn duckdb_has_a_row_for_each_sample() {
    let folder = folder_with_recording();
    stdout(&folder, "convert in.jfr -o out.parquet");
    let query = "select event, thread, state, method, line, stack[1], count(*), sum(samples), sum(weight) // 1000000, \
                 epoch_ms(min(time)) - 1800000000000 from 'out.parquet' group by all order by event, min(time)";
    let Some(rows) = duckdb(&folder, query) else { return };
    let expected = serde_json::json!([
        ["cpu", "main", "running", "app.App.parse", 3, "app.App.main", 600, 600, 6000, 0],
        [
            "cpu",
            "worker",
            "running",
            "java.util.HashMap.put",
            600,
            "app.App$$Lambda.run",
            100,
            100,
            3000,
            6000
        ],
        ["cpu", "worker", "running", AWKWARD, null, AWKWARD, 100, 100, 1000, 9000],
        ["wall", "main", "parked", "app.App.main", 8, "app.App.main", 1, 200, 10000, 0],
    ]);
    assert_eq!(rows, expected);
}

jvm_test!(speedscope_has_the_totals, default);
fn speedscope_has_the_totals() {
    let page = installed("node_modules/speedscope/dist/release/index.html");
    let (Some(page), folder) = (page, folder_with_recording()) else { return };
    if which::which("chromium").is_err() {
        return skip("speedscope, for want of chromium");
    }
    stdout(&folder, "convert in.jfr -o out.speedscope.json");
    let encoded = output(&folder, &["base64", "-w0", "out.speedscope.json"]);
    fs::write(
        folder.file("load.js"),
        format!("speedscope.loadFileFromBase64('out.speedscope.json', '{encoded}')"),
    )
    .unwrap();
    let mut chromium = folder.command(&[
        "chromium",
        "--headless",
        "--disable-gpu",
        "--disable-background-networking",
        "--no-first-run",
    ]);
    chromium.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
    chromium.args(["--user-data-dir=browser", "--virtual-time-budget=20000", "--dump-dom"]);
    chromium.arg(format!(
        "file://{page}#view=sandwich&localProfilePath={}",
        folder.file("load.js").display()
    ));
    let page = Run::of(&mut chromium).succeeded().stdout;
    let text = words(
        &page
            .split('<')
            .filter_map(|part| Some(part.split_once('>')?.1))
            .collect::<Vec<_>>()
            .join(" "),
    );
    assert!(
        text.contains("9.00s (90%) 6.00s (60%) app.App.parse")
            && text.contains("3.00s (30%) 3.00s (30%) java.util.HashMap.put"),
        "{text}"
    );
}

jvm_test!(tools_that_know_no_weights_see_the_right_shares, default: [25]);
fn tools_that_know_no_weights_see_the_right_shares(jdk: &Jdk) {
    let folder = folder_with_recording();
    // Its markers have a class with no name, which readers disagree about.
    fs::write(folder.file("more.txt"), "[note] 1\n").unwrap();
    stdout(&folder, "convert more.txt --compat -o marked.jfr");
    stdout(&folder, "convert in.jfr --compat -o out.jfr");
    let hot = words(&output(&folder, &[&jdk.tool("jfr"), "view", "hot-methods", "out.jfr"]));
    assert!(
        hot.contains("app.App.parse() 600 60.00%")
            && hot.contains("java.util.HashMap.put() 300 30.00%"),
        "{hot}"
    );
    assert!(output(&folder, &[&jdk.tool("jfr"), "print", "marked.jfr"]).contains("[note]"));

    for (name, total) in [("out.jfr", 1000.0), ("marked.jfr", 1.0)] {
        let Some(stacks) = jfrconv(jdk, &folder, &["--cpu", name]) else { return };
        assert_eq!(stacks.total(), total);
    }
}

jvm_test!(jfrconv_passes_over_our_own_fields, default: [25]);
fn jfrconv_passes_over_our_own_fields(jdk: &Jdk) {
    let kinds = [
        (Kind::Wall, State::Sleeping),
        (Kind::Java, State::Running),
        (Kind::Native, State::Running),
        (Kind::Cpu, State::Running),
        (Kind::Alloc, State::Running),
        (Kind::Lock, State::Blocked),
        (Kind::Lock, State::Parked),
        (Kind::Malloc, State::Running),
        (Kind::NativeLock, State::Blocked),
    ];
    let (folder, long_cause) = (Folder::new(), "a cause ".repeat(20));
    let mut script = Script::new(&folder, "in.jfr", &kinds.map(|(kind, _)| kind));
    for failure in [None, Some(""), Some(long_cause.as_str())] {
        for (kind, state) in kinds {
            let sample = script.sample(kind, ("work", "App"), &[("route", "/")]);
            let (count, weight, size) = (5, MILLISECOND, 16);
            script.repeat(Sample { count, weight, size, state, failure, ..sample }, [1]);
        }
    }
    drop(script);
    for (event, total) in [
        ("--wall", 3 * (5 + 1 + 1)),
        ("--cpu-time", 3),
        ("--alloc", 3),
        ("--lock", 6),
        ("--nativemem", 3),
        ("--nativelock", 3),
    ] {
        let Some(stacks) = jfrconv(jdk, &folder, &[event, "in.jfr"]) else { return };
        assert_eq!(stacks.total(), f64::from(total), "{event}");
    }
}

/// The stacks that it finds, if it is installed.
fn jfrconv(jdk: &Jdk, folder: &Folder, arguments: &[&str]) -> Option<Collapsed> {
    let java = jdk.tool("java");
    let jar = installed("jfr-converter/jfr-converter.jar")?;
    output(folder, &[&[&java, "-jar", &jar], arguments, &["out.collapsed"]].concat());
    Some(Collapsed::parse(&folder.read("out.collapsed")))
}
