//! `cupper diff`

use std::fs;

use serde_json::json;

use super::{folder_with_recording, json, run, stdout};
use crate::rig::Folder;

/// Three runs in the folder `side`, in which `App.work` and `App.extra` have about these counts.
fn write_runs(folder: &Folder, side: &str, work: u64, extra: u64) {
    fs::create_dir(folder.file(side)).unwrap();
    for (index, jitter) in [0, 17, 31].into_iter().enumerate() {
        let lambda = format!("App$$Lambda${}/0x{work}.run", index + 3);
        let text = format!(
            "App.main;{lambda};App.rest {}\nApp.main;App.work {}\nApp.main;App.extra {extra}\n",
            9000 - jitter,
            work + jitter
        );
        fs::write(folder.file(side).join(format!("{index}.collapsed")), text).unwrap();
    }
}

#[test]
fn a_change_is_told_from_noise_and_sets_the_status() {
    let folder = Folder::new();
    for (side, work, extra) in
        [("base", 1000, 0), ("same", 1030, 0), ("slower", 1300, 0), ("added", 1000, 3000)]
    {
        write_runs(&folder, side, work, extra);
    }
    assert!(stdout(&folder, "diff base same --fail-above 0%").contains("No change stands out"));
    let failed = run(&folder, "diff base slower --fail-above 5%");
    assert_eq!(failed.status.code(), Some(1));
    assert!(
        failed.stdout.contains("+25.8%  10.2%  12.8%  self  App.work")
            && failed.stderr.contains("App.work has grown by more than 5%"),
        "{}",
        failed.stdout
    );
    stdout(&folder, "diff base slower --fail-above 40");
    assert_eq!(
        json(&folder, "diff --base base/0.collapsed base/1.collapsed --new slower")["base"]["runs"],
        2
    );

    // The others' shares grow when a method goes, and that is no change of theirs.
    let changes = &json(&folder, "diff added base --fail-above 5% -o diff.html")["changes"];
    assert_eq!(
        (changes.as_array().unwrap().len(), &changes[0]["name"], &changes[0]["new"]),
        (1, &json!("App.extra"), &json!(0.0))
    );
    assert!(folder.read("diff.html").contains("App.extra"));
    assert!(
        stdout(&folder, "diff base added --absolute")
            .contains("+30.0%  100.0%  130.0%  total  [all]")
    );
}

#[test]
fn what_cannot_be_compared_has_a_status_of_its_own() {
    let folder = folder_with_recording();
    write_runs(&folder, "base", 1000, 0);
    let refused =
        run(&folder, "diff in.jfr base").refused("\"base/0.collapsed\" has none that compare");
    assert_eq!(refused.status.code(), Some(2));
}
