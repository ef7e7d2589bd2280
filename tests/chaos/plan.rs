//! What one round does. A seed decides it all, and seeds that follow each other cover each JDK and collector.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;

use fastrand::Rng;
use rustix::process::Signal;

use crate::rig::{JEMALLOC, Jdk};
use crate::triggers::together::{all_events, is_permitted};

const COLLECTORS: [&str; 6] = [
    "-XX:+UseG1GC",
    "-XX:+UseSerialGC",
    "-XX:+UseParallelGC",
    "-XX:+UseZGC",
    "-XX:+UseShenandoahGC",
    "-XX:+UseConcMarkSweepGC",
];
const FLAGS: [&str; 10] = [
    "-XX:+AlwaysPreTouch",
    "-XX:ReservedCodeCacheSize=4m",
    "-XX:TieredStopAtLevel=1",
    "-XX:-TieredCompilation",
    "-XX:+PreserveFramePointer",
    "-XX:-UseCompressedOops",
    "-XX:+UseCompactObjectHeaders",
    "-XX:StartFlightRecording=settings=profile",
    "-Djdk.lang.Process.launchMechanism=FORK",
    "-Xint",
];
const TROUBLES: &str = "classes collections deoptimisation forks libraries overflows redefinition signals stacks threads waits virtual";

#[derive(Debug)]
pub struct Plan {
    pub seed: u64,
    pub flags: Vec<&'static str>,
    pub troubles: Vec<&'static str>,
    pub events: Vec<String>,
    pub preload: &'static str,
    pub arrival: Arrival,
    pub ending: Ending,
}

/// How the agent gets into the JVM.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Arrival {
    Recording,
    Idle,
    Attached,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    /// One of those in `Chaos.java`.
    Own(&'static str),
    Signalled(Signal),
}

impl Plan {
    /// With `is_full`, all troubles come at once.
    pub fn new(jdk: &Jdk, seed: u64, turn: u64, is_full: bool) -> Self {
        let mut random = Rng::with_seed(seed);
        let unlock = "-XX:+UnlockExperimentalVMOptions";
        let collectors: Vec<_> =
            COLLECTORS.into_iter().filter(|collector| jdk.accepts(&[unlock, collector])).collect();
        let mut flags = vec![unlock, collectors[turn as usize % collectors.len()]];
        flags.extend(FLAGS.into_iter().filter(|flag| random.u8(..8) == 0 && jdk.accepts(&[flag])));
        let troubles = (TROUBLES.split(' '))
            .filter(|&trouble| trouble != "virtual" || jdk.version >= 21)
            .filter(|_| is_full || random.bool());
        let troubles = troubles.collect();

        let has_clock = random.u8(..4) > 0 && is_permitted(jdk, "cpu-clock");
        let events = all_events(jdk);
        let events = events.split(',').map(|event| match event {
            "cpu" if has_clock && is_full => "cpu-clock=200us",
            "cpu" if has_clock => "cpu-clock=50us",
            "cpu" => "cpu=1ms",
            "wall" => "wall=5ms",
            "alloc" => "alloc=64KiB",
            other => other,
        });
        let has_jemalloc = random.u8(..5) == 0 && Path::new(&*JEMALLOC).exists();
        let arrivals = [Arrival::Recording, Arrival::Recording, Arrival::Idle, Arrival::Attached];
        Self {
            seed,
            flags,
            troubles,
            events: events.map(String::from).collect(),
            preload: if has_jemalloc { &JEMALLOC } else { "" },
            arrival: random.choice(arrivals).unwrap(),
            ending: if is_full || random.bool() {
                Ending::CALMLY
            } else {
                Ending::any(&mut random)
            },
        }
    }
}

impl Ending {
    /// After each trouble has shown that it does not hang.
    pub const CALMLY: Self = Self::Own("calmly");

    pub fn any(random: &mut Rng) -> Self {
        let own = ["return", "exit", "hook", "halt", "native", "crash", "memory"].map(Self::Own);
        let signalled = [Signal::TERM, Signal::KILL].map(Self::Signalled);
        random.choice([&own[..], &signalled].concat()).unwrap()
    }

    /// Whether a JVM without a profiler would end with `status`.
    pub fn leads_to(self, status: ExitStatus) -> bool {
        match self {
            Self::Own("crash") => {
                status.signal() == Some(Signal::ABORT.as_raw()) || status.code() == Some(1)
            }
            Self::Own("memory") => status.code() == Some(3),
            Self::Own(_) => status.success(),
            Self::Signalled(signal) => {
                let number = signal.as_raw();
                status.signal() == Some(number) || status.code() == Some(128 + number)
            }
        }
    }
}
