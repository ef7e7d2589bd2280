//! `record --all`. Each pattern matches only its own test's JVMs.

use rustix::process::Signal;

use super::receiver::Receiver;
use super::{assert_millis, await_message, burn, burner, cupper, isolated};
use crate::rig::{Collapsed, Folder, Jdk, Run, Running};

fn mark() -> String {
    format!("-Dmark={:x}", fastrand::u64(..))
}

jvm_test!(jvms_are_followed_as_they_come_and_go_each_under_its_own_name, default);
fn jvms_are_followed_as_they_come_and_go_each_under_its_own_name() {
    let (folder, receiver, mark) = (Folder::new(), Receiver::start(), mark());
    let (mut early, mut other) =
        (burner(&folder, &[&mark, "-Dotel.service.name=early"]), burner(&folder, &[]));
    let _closed = burner(&folder, &[&mark, "-XX:+DisableAttachMechanism"]);
    let mut all = cupper(&folder, &format!("record --all *{mark} --push {}", receiver.url("otlp")));
    let mut all = Running::start(all.env("OTEL_RESOURCE_ATTRIBUTES", "zone=a"));
    let mut said = [(); 2].map(|()| await_message(&mut all, "Burner"));
    said.sort();
    assert!(
        said[0].contains("refuses all tools") && said[1].ends_with(&format!("({})", early.pid())),
        "{said:?}"
    );
    burn(&mut early, 1000);
    burn(&mut other, 100);
    early.wait().succeeded();

    let mut late = isolated(folder.command(&Jdk::any().java(&[&mark, "Burner"])));
    let mut late = Running::ready(late.env("OTEL_SERVICE_NAME", "late"));
    await_message(&mut all, &format!("recording Burner ({})", late.pid()));
    burn(&mut late, 1000);
    all.signal(Signal::INT);
    all.wait().succeeded();

    let burnt_millis = ["early", "late"]
        .map(|service| receiver.burnt(|sample| sample.resource["service.name"] == service));
    assert_millis(&burnt_millis, 1000);
    assert_eq!(
        receiver
            .burnt(|sample| sample.resource["zone"] != "a"
                || sample.resource["service.name"] == "Burner"),
        0.0
    );
}

jvm_test!(each_jvm_gets_its_own_files_and_one_that_hangs_holds_up_no_other, default);
fn each_jvm_gets_its_own_files_and_one_that_hangs_holds_up_no_other() {
    let (folder, mark) = (Folder::new(), mark());
    let mut jvms = [(); 2].map(|()| burner(&folder, &[&mark]));
    let mut all = Running::start(&mut cupper(
        &folder,
        &format!("record --all *{mark} --every 1s -o %p-%t.collapsed"),
    ));
    jvms.iter().for_each(|_| _ = await_message(&mut all, "recording Burner"));
    jvms[0].signal(Signal::STOP);
    burn(&mut jvms[1], 1500);
    all.signal(Signal::INT);
    all.wait().succeeded();
    let mut names = folder.names();
    names.retain(|name| name.starts_with(&format!("{}-", jvms[1].pid())));
    let intervals: f64 =
        names.iter().map(|name| Collapsed::parse(&folder.read(name)).under("Burner.burn")).sum();
    assert!(names.len() >= 2, "{names:?}");
    assert_millis(&[10.0 * intervals], 1500);
}

#[test]
fn what_cannot_work_is_refused() {
    let (folder, mark) = (Folder::new(), mark());
    for (options, cause) in [
        ("-d 100ms", "no JVM that matches"),
        ("--every 1s -o %t.jfr", "put %p in the names"),
        ("--tenant blue", "--push"),
    ] {
        Run::of(&mut cupper(&folder, &format!("record --all *{mark} {options}"))).refused(cause);
    }
}
