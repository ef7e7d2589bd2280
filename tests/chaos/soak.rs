//! While classes and threads come and go for a long time, memory levels off and `--keep` holds.

use std::fs;
use std::thread::sleep;
use std::time::{Duration, Instant};

use super::setting;
use crate::rig::{Folder, Jdk, Recording, Run, Service};

const METHODS: usize = 200;
const KEEP: u64 = 20_000_000;
const SPANS: u32 = 10;
const RESET_PEAK: &str = "5";

/// A class whose methods each work, allocate and call the next.
fn compile_template(jdk: &Jdk) -> Folder {
    let method = |index: usize| {
        let work = "for (int i = 0; i < 500; i++) { x = x * x + 1; } kept = new byte[200];";
        let next = if index + 1 < METHODS { format!("m{}(x)", index + 1) } else { "x".into() };
        format!("long m{index}(long x) {{ {work} return {next}; }}")
    };
    let methods: String = (0..METHODS).map(method).collect();
    let source = format!(
        "public class Wide0000000 implements Runnable {{ Object kept; public void run() {{ m0(1); }} {methods} }}"
    );
    let folder = Folder::new();
    fs::write(folder.file("Wide0000000.java"), source).unwrap();
    Run::of(&mut folder.command(&[&jdk.tool("javac"), "Wide0000000.java"])).succeeded();
    folder
}

/// The most that has been resident since the last call, however briefly.
fn take_peak_megabytes(service: &Service) -> f64 {
    let status = service.proc("status");
    fs::write(format!("/proc/{}/clear_refs", service.pid), RESET_PEAK).unwrap();
    let line = status.lines().find(|line| line.starts_with("VmHWM:")).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1000.0
}

jvm_test!(memory_levels_off_and_the_disk_is_bounded, manual);
fn memory_levels_off_and_the_disk_is_bounded() {
    let (jdk, length) = (Jdk::any(), Duration::from_secs(setting("CUPPER_CHAOS_SECONDS")));
    let template = compile_template(jdk);
    let class_path = format!("{}:{}", jdk.classes(), template.path().display());
    let heap = ["-Xms128m", "-Xmx128m", "-XX:+AlwaysPreTouch"];
    let arguments = [&heap[..], &["-cp", &class_path, "Soak", "Wide0000000"]].concat();
    let [profiled, twin] = [(); 2].map(|()| Service::start(jdk, &arguments));
    let ring = Service::place(&profiled.cupper(&format!("start -e all --keep {KEEP}B")));

    let (start, mut most_on_disk) = (Instant::now(), 0);
    let mut peaks_until = |end: Duration| {
        while start.elapsed() < end {
            let files = fs::read_dir(&ring).unwrap().map(|file| file.unwrap().metadata().unwrap());
            most_on_disk = most_on_disk.max(files.map(|file| file.len()).sum());
            sleep(Duration::from_millis(200));
        }
        let peaks = [&profiled, &twin].map(take_peak_megabytes);
        println!("Until {end:?}: {:.1} MB, and {:.1} MB without the agent", peaks[0], peaks[1]);
        peaks[0] - peaks[1]
    };
    let added: Vec<_> = (1..=SPANS).map(|span| peaks_until(length * span / SPANS)).collect();
    profiled.cupper("stop -o out.jfr");
    let recording = Recording::read_distinct(&profiled.folder.file("out.jfr"));
    let classes = profiled.finish().figure("classes");
    println!("{classes} classes; at most {most_on_disk} bytes on disk; MB added: {added:.1?}");

    let peak = |spans: &[f64]| spans.iter().copied().fold(0.0, f64::max);
    let (earlier, later) = added.split_at(added.len() / 2);
    assert!(peak(later) <= 1.1 * peak(earlier) && most_on_disk <= KEEP);
    let last = recording.samples.iter().filter(|sample| sample.has("m0"));
    let last = last.max_by_key(|sample| sample.time).unwrap();
    assert!(last.thread.parse::<f64>().unwrap() > 0.99 * classes, "{last:?}");
    assert!(last.frames.iter().any(|(method, _)| method.class == format!("Wide{}", last.thread)));
}
