//! One JVM's life under chaos, and the inquest.

use std::collections::BTreeMap;
use std::io::Read;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread::{sleep, spawn};
use std::time::{Duration, Instant};
use std::{fmt, fs};

use cupper_jfr::Kind;
use fastrand::Rng;

use super::operator::meddle;
use super::plan::{Arrival, Ending, Plan};
use super::truth::{Truth, Verdict};
use crate::rig::{
    Folder, Jdk, Recording, Run, Running, Sample, Service, agent_path, impossible_frames,
};

/// A run of wall samples of a thread that has not moved counts as one.
#[derive(Default)]
pub struct Tally {
    pub jvms: usize,
    pub time: Duration,
    pub samples: usize,
    pub broken: BTreeMap<String, usize>,
    pub verdicts: BTreeMap<Verdict, usize>,
}

impl Tally {
    /// Enough must have been checked, and most of that not misplaced, even by JDK 8's scrambled tables.
    pub fn check(&self) {
        let count = |verdict| self.verdicts.get(&verdict).copied().unwrap_or(0);
        assert!(count(Verdict::Right) > 100 + 3 * count(Verdict::Misplaced), "{self}");
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { jvms, time, samples, broken, verdicts } = self;
        let seconds = time.as_secs();
        write!(f, "{jvms} JVMs, {seconds} s, {samples} samples, {verdicts:?}, broken: {broken:?}")
    }
}

/// A folder with the native libraries.
pub fn libraries(jdk: &Jdk) -> Folder {
    let folder = Folder::new();
    jdk.native_library("chaos", folder.path());
    for name in ["left", "right"] {
        jdk.native_library_of("plug", name, folder.path());
    }
    folder
}

fn command(jdk: &Jdk, plan: &Plan, libraries: &Folder) -> Vec<String> {
    let agent = match plan.arrival {
        Arrival::Recording => {
            Some(agent_path(&format!("start,{},file=main.jfr", plan.events.join(","))))
        }
        Arrival::Idle => Some(agent_path("")),
        Arrival::Attached => None,
    };
    let ending = if let Ending::Own(ending) = plan.ending { ending } else { "return" };
    let first_maze = (plan.seed % 90 * 100_000).to_string();
    let always = ["-Xmx256m", "-XX:+ExitOnOutOfMemoryError", "-XX:MaxJavaStackTraceDepth=10000"];
    let program = ["Chaos", libraries.path().to_str().unwrap(), &first_maze, ending];
    let agent: Vec<_> = agent.iter().map(String::as_str).collect();
    // JFR's dump after a crash can hang by itself.
    let is_safe = |flag: &&str| ending != "crash" || !flag.contains("FlightRecording");
    let flags: Vec<_> = plan.flags.iter().copied().filter(is_safe).collect();
    let java = jdk.java(&[&agent, &always[..], &flags, &program, &plan.troubles].concat());
    let without_cores = ["prlimit", "--core=0", "env", &format!("LD_PRELOAD={}", plan.preload)];
    without_cores.map(String::from).into_iter().chain(java).collect()
}

/// Lets the JVM live for `length` while commands keep coming.
pub fn storm(jdk: &Jdk, plan: &Plan, libraries: &Folder, length: Duration, tally: &mut Tally) {
    let (mut service, mut random) =
        (Service::of(&command(jdk, plan, libraries)), Rng::with_seed(plan.seed));
    let mut pipe = service.java.child.stdout.take().unwrap();
    let output = spawn(move || {
        let mut text = Vec::new();
        pipe.read_to_end(&mut text).map(|_| String::from_utf8_lossy(&text).into_owned()).unwrap()
    });
    if plan.arrival != Arrival::Recording {
        service.cupper(&format!("start -e {} -o main.jfr", plan.events.join(",")));
    }
    let start = Instant::now();
    let meddling = AssertUnwindSafe(|| {
        while start.elapsed() < length {
            meddle(&service, plan, &mut random);
        }
    });
    if catch_unwind(meddling).is_err() {
        let Service { java, folder: _kept, .. } = service;
        panic!("a command has failed, and the JVM has ended so: {:?}", java.wait());
    }
    tally.time += start.elapsed();
    let Service { java, folder, .. } = service;
    end(java, plan.ending, false);
    let recording = inquest(&folder, &output.join().unwrap(), tally);
    // JFR rewrites some of the JDK's classes.
    if !plan.flags.iter().any(|flag| flag.contains("FlightRecording")) {
        let (impossible, _) = impossible_frames(jdk, &recording);
        assert!(impossible.is_empty(), "{impossible:#?}");
    }
    let jfr = Jdk::any().tool("jfr");
    Run::of(&mut folder.command(&[&jfr, "summary", "main.jfr"])).succeeded();
}

/// Ends the JVM early, at any stage of its own start and of a recording's.
pub fn cut_short(jdk: &Jdk, plan: &Plan, libraries: &Folder, tally: &mut Tally) {
    let (folder, mut random) = (Folder::new(), Rng::with_seed(plan.seed));
    let java = Running::start(&mut folder.command(&command(jdk, plan, libraries)));
    let mut pause = || Duration::from_secs_f64(random.f64().powi(3) * 0.6);
    sleep(pause());
    let words = format!("record {} -e {} -d 200ms -o side.jfr", java.pid(), plan.events.join(","));
    let recording = Running::start(&mut folder.cupper(&words));
    sleep(pause());
    let run = end(java, plan.ending, true);
    // It may find no JVM, but it has to end, and by its own will.
    let recorded = recording.wait();
    assert!(matches!(recorded.status.code(), Some(0..=2)), "{recorded:?}");
    inquest(&folder, &run.stdout, tally);
}

fn end(mut java: Running, ending: Ending, may_be_starting: bool) -> Run {
    let mut open_input = None;
    if let Ending::Signalled(signal) = ending {
        open_input = java.child.stdin.take();
        java.signal(signal);
    }
    let run = java.wait();
    let has_complained =
        ["panic", "internal error", "unprofiled"].iter().any(|word| run.stderr.contains(word));
    // A signal can make the VM's own start fail.
    let has_not_started =
        may_be_starting && !run.stdout.contains("running") && open_input.is_some();
    assert!(
        (ending.leads_to(run.status) || has_not_started && run.status.code() == Some(1))
            && !has_complained,
        "{}: {}",
        run.status,
        run.stderr
    );
    run
}

/// Reads all that the JVM has left, and returns the main recording.
fn inquest(folder: &Folder, output: &str, tally: &mut Tally) -> Recording {
    tally.jvms += 1;
    let (truth, mut main, mut faults) = (Truth::read(output), Recording::default(), Vec::new());
    for name in folder.names() {
        if name.starts_with("hs_err") && name.ends_with(".log") {
            let report =
                String::from_utf8_lossy(&fs::read(folder.file(&name)).unwrap()).into_owned();
            let headline: Vec<_> = report.lines().take(60).collect();
            assert!(headline.concat().contains("Java_Foreign_crash"), "{}", headline.join("\n"));
            assert!(!report.contains("SIGTRAP (0x5)"), "a sample has disturbed {name}");
        } else if name.ends_with(".jfr") && !name.starts_with("hs_") {
            let recording = Recording::read_distinct(&folder.file(&name));
            for sample in &recording.samples {
                let (verdict, count) = (truth.judge(sample), sample.count as usize);
                // The other files and kinds hold the same captures again.
                if name == "main.jfr" && !matches!(sample.kind, Kind::Live | Kind::Leak) {
                    tally.samples += count;
                    if let Some(cause) = &sample.failure {
                        *tally.broken.entry(cause.clone()).or_default() += count;
                    }
                    *tally.verdicts.entry(verdict).or_default() += count;
                }
                if verdict == Verdict::Wrong {
                    faults.push(describe(sample));
                }
            }
            main = if name == "main.jfr" { recording } else { main };
        }
    }
    assert!(
        faults.is_empty(),
        "{} wrong stacks:\n{}",
        faults.len(),
        faults[..faults.len().min(5)].join("\n")
    );
    main
}

fn describe(sample: &Sample) -> String {
    let frames = sample.frames.iter().map(|(method, frame)| {
        format!("{}.{}:{} {:?}", method.class, method.name, frame.line, frame.kind)
    });
    let frames = frames.collect::<Vec<_>>().join(" < ");
    format!("{:?} on {:?}, whole: {}, {frames}", sample.kind, sample.thread, sample.is_whole)
}
