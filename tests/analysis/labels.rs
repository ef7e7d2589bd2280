//! Labels, through every filter, table and format.

use cupper_jfr::{Kind, Sample};
use serde_json::json;

use super::other_readers::{duckdb, installed, output, words};
use super::script::Script;
use super::{AWKWARD, MILLISECOND, json, run, stdout};
use crate::rig::Folder;

const SLOW: &str = "0af7651916cd43dd8448eb211c80319c";
const FAST: &str = "4bf92f3577b34da6a3ce929d0e0e4736";

/// Executor 1 has 500 ms of a slow request and 300 of a fast one, and executor 10 has 150. The last
/// 50 have no labels.
fn folder_with_labels() -> Folder {
    let folder = Folder::new();
    let mut script = Script::new(&folder, "in.jfr", &[Kind::Cpu]);
    let slow = [("executor", "1"), ("trace_id", SLOW), ("span_id", "00f067aa0ba902b7")];
    for (method, labels, count) in [
        ("query", &slow[..], 50),
        ("render", &[("trace_id", FAST), ("executor", "1")], 30),
        ("query", &[("executor", "10"), ("thread", AWKWARD)], 15),
        ("idle", &[], 5),
    ] {
        let sample = script.sample(Kind::Cpu, (method, ""), labels);
        script.repeat(Sample { weight: 10 * MILLISECOND, ..sample }, 0..count);
    }
    folder
}

#[test]
fn a_label_filters_alike_in_what_is_read_and_what_is_written() {
    let folder = folder_with_labels();
    stdout(&folder, "convert in.jfr -o all.pb.gz");
    stdout(&folder, "convert in.jfr -o all.jfr -I main");
    for (filter, milliseconds) in [
        ("--label executor=1", 800),
        ("--label executor=1*", 950),
        ("--label executor=1 --label executor=10", 950),
        ("--label executor=1 --label trace_id=0af7*", 500),
        ("--label trace_id=*", 800),
        ("--label thread=*script*", 150),
        ("--label nothing=*", 0),
    ] {
        stdout(&folder, &format!("convert in.jfr -o some.jfr {filter}"));
        let filtered = ["in.jfr", "all.pb.gz", "all.jfr"].map(|file| format!("{file} {filter}"));
        for input in filtered.iter().map(String::as_str).chain(["some.jfr"]) {
            let report = json(&folder, &format!("report {input}"));
            assert_eq!(report["total"], milliseconds * MILLISECOND, "{input}, {filter}");
        }
    }
    let warning = |filter| run(&folder, &format!("report in.jfr --label {filter}")).stderr;
    assert!(warning("tenant=1").contains("none has the label \"tenant\""));
    assert!(warning("executor=7").ends_with("no sample passes the filters\n"));
    run(&folder, "report in.jfr --label executor").refused("write it as KEY=PATTERN");
}

#[test]
fn reports_and_stacks_group_by_label() {
    let folder = folder_with_labels();
    let row = |name, milliseconds| json!({ "name": name, "total": milliseconds * MILLISECOND });
    let expected = json!({
        "executor": [row("1", 800), row("10", 150), row("[none]", 50)],
        "thread": [row("[none]", 850), row(AWKWARD, 150)],
    });
    assert_eq!(json(&folder, "report in.jfr")["labels"], expected);
    assert_eq!(
        json(&folder, "report in.jfr --by trace_id --show methods")["labels"],
        json!({ "trace_id": [row(SLOW, 500), row(FAST, 300), row("[none]", 200)] })
    );
    assert_eq!(
        stdout(&folder, "convert in.jfr --by executor -t -o - -I query -I idle"),
        "[executor=10];[main tid=1];App.main;App.query 15\n[executor=1];[main tid=1];App.main;App.query 50\n\
         [no executor];[main tid=1];App.main;App.idle 5\n"
    );
    assert_eq!(
        json(&folder, "info in.jfr")["labels"],
        json!(["executor", "span_id", "thread", "trace_id"])
    );
    assert!(!stdout(&folder, "report in.jfr").contains('\x1b'));
    run(&folder, "report in.jfr --by tenant").refused("no sample has the label \"tenant\"");
}

#[test]
fn pprof_and_duckdb_select_by_label() {
    let folder = folder_with_labels();
    stdout(&folder, "convert in.jfr -o out.pb.gz -o out.parquet");
    if let Some(pprof) = installed("pprof") {
        let focus = format!("-tagfocus=trace_id={SLOW}");
        let top = words(&output(&folder, &[&pprof, "-top", "-unit=ms", &focus, "out.pb.gz"]));
        assert!(top.contains("accounting for 500ms, 50.00% of 1000ms total"), "{top}");
    }
    let query = "select labels['executor'], labels['thread'], cardinality(labels), trace_id, span_id, method, \
                 count(*) from 'out.parquet' group by all order by count(*) desc";
    let expected = json!([
        ["1", null, 1, SLOW, "00f067aa0ba902b7", "App.query", 50],
        ["1", null, 1, FAST, null, "App.render", 30],
        ["10", AWKWARD, 2, null, null, "App.query", 15],
        [null, null, 0, null, null, "App.idle", 5],
    ]);
    duckdb(&folder, query).inspect(|rows| assert_eq!(rows, &expected));
}
