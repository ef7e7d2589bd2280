//! Waits for monitors and for `java.util.concurrent` locks.

use cupper_jfr::Kind;

use super::jfr;
use crate::rig::{Folder, Jdk, Recording, Sample, assert_near};

/// How the names of each lock's threads begin, the method that takes it, and its class.
const LOCKS: [(&str, &str, &str); 2] = [
    ("monitor", "enter", "Contention$Monitor"),
    ("lock", "lock", "java/util/concurrent/locks/ReentrantLock$NonfairSync"),
];

fn waits_agree_with_the_programs_timing(
    jdk: &Jdk,
    folder: &Folder,
    kind: &str,
    threads: &str,
) -> Recording {
    let (run, recording) = folder.recorded(
        "-e lock",
        &jdk.java(&[
            "-Djdk.virtualThreadScheduler.parallelism=8",
            "Contention",
            kind,
            threads,
            "2",
            "1000",
        ]),
    );
    for (name, method, class) in LOCKS {
        let is_its = |sample: &Sample| {
            (sample.kind, &*sample.class, sample.is_virtual)
                == (Kind::Lock, class, kind == "virtual")
                && sample.thread.starts_with(name)
                && sample.has(method)
                && sample.is_whole
        };
        // Every wait of 10 µs or more is recorded, so there is no sampling error.
        assert_near(
            &format!("JDK {}, {kind} threads, {name}", jdk.version),
            recording.sum(is_its),
            run.figure(name),
            10.0,
        );
    }
    assert!(
        recording.samples.iter().all(|sample| !sample.class.contains("Latch"))
            && run.stdout.lines().count() == 2
    );
    recording
}

jvm_test!(of_platform_threads, default: [8, 25], full: [11, 17, 21, 28]);
fn of_platform_threads(jdk: &Jdk) {
    let folder = Folder::new();
    let recording = waits_agree_with_the_programs_timing(jdk, &folder, "platform", "4");
    for (name, _, class) in LOCKS {
        // The threads also wait for each other to load and initialise classes.
        let waits = || {
            let samples = recording.samples.iter();
            samples.filter(|sample| sample.thread.starts_with(name) && sample.class == class)
        };
        let holders: Vec<_> =
            waits().filter_map(|sample| Some((sample, sample.holder.as_ref()?))).collect();
        println!(
            "JDK {}: the {name}'s holder is known for {} of {}",
            jdk.version,
            holders.len(),
            waits().count()
        );
        assert!(
            holders
                .iter()
                .all(|(sample, holder)| holder.starts_with(name) && **holder != sample.thread)
        );
        assert!(holders.len() * 2 > waits().count());
    }
    if jdk.version >= 25 {
        assert!(jfr(jdk, &folder, "view contention-by-site").contains("Contention.enter()"));
    }
}

jvm_test!(of_virtual_threads, default: [25], full: [21, 28]);
fn of_virtual_threads(jdk: &Jdk) {
    // On JDK 21 a monitor pins its thread, so more of them would leave the locks no carrier.
    let (folder, threads) = (Folder::new(), if jdk.version < 24 { "4" } else { "100" });
    waits_agree_with_the_programs_timing(jdk, &folder, "virtual", threads);
}
