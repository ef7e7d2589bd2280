//! Reports lead to the program's code, past the JDK's and a framework's.

use std::fs;

use serde_json::json;

use super::{MILLISECOND, folder_with_recording, json, stdout};
use crate::rig::Folder;

const SECOND: u64 = 1000 * MILLISECOND;

fn folder_with(stacks: &[&str]) -> Folder {
    let folder = Folder::new();
    fs::write(folder.file("in.collapsed"), stacks.join("\n")).unwrap();
    folder
}

#[test]
fn the_jdks_time_is_charged_to_the_line_that_called_it() {
    let report = json(&folder_with_recording(), "report in.jfr");
    assert_eq!(
        report["calls"],
        json!([
            { "name": "app.App.parse", "total": 6 * SECOND },
            { "name": "app.App.parse", "total": 3 * SECOND, "callee": "java.util.HashMap.put",
              "file": "App", "line": 4, "source": null },
        ])
    );
    assert!(report["thread_times"].is_null(), "it belongs to wall time");
}

#[test]
fn a_servers_report_names_the_slow_call_and_the_pool_but_no_plumbing() {
    let trunk = "java.lang.Thread.run;web.Valve.invoke;web.Filter.doFilter;shop.Shop.get";
    let folder = folder_with(&[
        &format!("[exec-1 tid=1];{trunk};shop.Shop.query;java.util.Queue.take;sun.Unsafe.park 700"),
        &format!("[exec-2 tid=2];{trunk};shop.Shop.render 300"),
    ]);
    let report = stdout(&folder, "report in.collapsed");
    assert!(report.contains("70.0% is in java.util.Queue.take, from shop.Shop.query."), "{report}");
    assert!(report.contains("shop.Shop.get") && !report.contains("doFilter"), "{report}");
    assert!(stdout(&folder, "report in.collapsed -n 0").contains("doFilter"));
    assert_eq!(
        json(&folder, "report in.collapsed")["pools"],
        json!([{ "name": "exec-*", "total": 1000, "threads": 2 }])
    );
}

#[test]
fn the_compilers_do_not_hide_a_finding() {
    let folder = folder_with(&[
        "CompileBroker::compiler_thread_loop 500",
        "App.main 480",
        "App.main;java.util.regex.Pattern.compile 20",
    ]);
    assert!(stdout(&folder, "report in.collapsed").contains("2.0% is compiling regular"));
}
