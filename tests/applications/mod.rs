//! Real servers under load on loopback, launched by `cupper record` with its default settings.

mod kafka;
mod spring_boot;

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use crate::rig::{
    Comparisons, Folder, JAVA_SOURCES, Jdk, Recording, Run, UNSAMPLED_CPU, get_cache_directory,
    impossible_frames, skip,
};

/// The server's CPU time under load. It gives enough samples to resolve `MAX_BROKEN_SHARE`.
const CPU_TIME: Duration = Duration::from_secs(45);
const LOAD_TIMEOUT: Duration = Duration::from_secs(240);
const MAX_BROKEN_SHARE: f64 = 0.001;

/// Compiles `source` into `directory`, and returns the class path, or `None` if the jars are missing.
fn compile_application(jdk: &Jdk, name: &str, source: &str, directory: &Folder) -> Option<String> {
    let jars = get_cache_directory().join("cupper-applications").join(name);
    if !jars.exists() {
        skip(&format!("{name}, which is not installed"));
        return None;
    }
    let class_path = format!("classes:{}/*", jars.display());
    let source = format!("{JAVA_SOURCES}/../applications/{name}/{source}");
    let javac = [&jdk.tool("javac"), "-proc:none", "-cp", &class_path, "-d", "classes", &source];
    Run::of(&mut directory.command(&javac)).succeeded();
    Some(class_path)
}

/// Calls `apply_load` until the recording in `directory` accounts for `CPU_TIME`.
fn run_load(directory: &Folder, mut apply_load: impl FnMut()) {
    let deadline = Instant::now() + LOAD_TIMEOUT;
    loop {
        apply_load();
        let cpu_nanos = Recording::read(&directory.file("out.jfr")).get_process_cpu();
        if cpu_nanos >= CPU_TIME.as_nanos() as f64 {
            return;
        }
        assert!(Instant::now() < deadline, "{cpu_nanos} ns of CPU time after {LOAD_TIMEOUT:?}");
    }
}

/// Checks the coverage, the broken share and the calls within the JDK's classes.
fn check_profile(jdk: &Jdk, run: &Run, recording: &Recording, mut comparisons: Comparisons) {
    println!("{}", run.stderr);
    let mut broken_stacks = BTreeMap::<_, BTreeSet<_>>::new();
    for sample in &recording.samples {
        if let Some(cause) = &sample.failure {
            broken_stacks.entry(cause).or_default().insert((&sample.thread, sample.names()));
        }
    }
    let broken_share = recording.sum(|sample| sample.failure.is_some()) / recording.sum(|_| true);
    println!("broken stacks by cause: {broken_stacks:#?}");
    comparisons.add_coverage("coverage", recording, 0.03).allow_remainder(UNSAMPLED_CPU);
    comparisons.assert_all();
    assert!(broken_share <= MAX_BROKEN_SHARE, "broken share {broken_share}");
    assert_eq!(impossible_frames(jdk, recording).0, BTreeSet::new());
}
