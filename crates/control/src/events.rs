//! What triggers samples, and how often.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use cupper_jfr::Counter;

use crate::values::{parse_count, parse_size};
use crate::{BadOption, Interval, parse_duration, refuse};

/// What triggers samples.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Event {
    /// Each thread's CPU time.
    Cpu,
    /// The same by a perf event that also has the kernel's frames.
    CpuClock,
    /// The clock, for every thread.
    Wall,
    /// The clock, for a few threads in Java code and in native methods, as in JFR.
    Exec,
    /// The clock, for one thread in Java code, whose way to a safepoint poll is then timed.
    Safepoint,
    /// Random pauses, for the program counters of threads in Java code.
    Code,
    /// Bytes allocated in the Java heap.
    Alloc,
    /// The same, for as long as they are reachable.
    Live,
    /// Time spent waiting for monitors and `java.util.concurrent` locks.
    Lock,
    /// Bytes from `malloc`.
    NativeMem,
    /// Time spent waiting for pthread locks.
    NativeLock,
    /// A perf event's count.
    Counter(Counter),
}

impl Event {
    /// What async-profiler's word `all` stands for.
    pub const ALL: [Self; 7] = [
        Self::Cpu,
        Self::Wall,
        Self::Alloc,
        Self::Live,
        Self::Lock,
        Self::NativeMem,
        Self::NativeLock,
    ];

    /// Each of them, with its name.
    pub fn named() -> impl Iterator<Item = (Self, &'static str)> {
        let counters = Counter::all().map(|counter| (Self::Counter(counter), counter.name()));
        [
            (Self::Cpu, "cpu"),
            (Self::CpuClock, "cpu-clock"),
            (Self::Wall, "wall"),
            (Self::Exec, "exec"),
            (Self::Safepoint, "safepoint"),
            (Self::Code, "code"),
            (Self::Alloc, "alloc"),
            (Self::Live, "live"),
            (Self::Lock, "lock"),
            (Self::NativeMem, "nativemem"),
            (Self::NativeLock, "nativelock"),
        ]
        .into_iter()
        .chain(counters)
    }

    /// The interval of one who names none, if a clock triggers it.
    pub fn default_interval(self) -> Option<Interval> {
        let millis = match self {
            Self::Cpu | Self::Code => 10,
            Self::CpuClock => 1,
            Self::Wall => 50,
            Self::Exec | Self::Safepoint => 20,
            _ => return None,
        };
        Some(Interval::Period(Duration::from_millis(millis)))
    }

    /// Otherwise, the bytes, nanoseconds or counts that make one sample. Primes keep a counter out
    /// of step with the program's loops.
    pub fn default_amount(self) -> Option<u64> {
        Some(match self {
            Self::Alloc | Self::Live => 512 << 10,
            Self::NativeMem => 128 << 10,
            Self::Lock | Self::NativeLock => 10_000,
            Self::Counter(counter) => match counter.name() {
                "page-faults" => 61,
                "context-switches" => 13,
                name if name.ends_with("misses") => 100_003,
                _ => 10_000_019,
            },
            _ => return None,
        })
    }

    /// Reads an amount of what it measures. Zero stands for the least that there can be.
    pub fn parse_amount(self, text: &str) -> Result<u64, BadOption> {
        const MOST_BYTES: u64 = 1 << 30;
        match self {
            _ if text.trim() == "0" => Ok(1),
            Self::Lock | Self::NativeLock => {
                Ok(parse_duration(text)?.as_nanos().try_into().unwrap_or(u64::MAX))
            }
            Self::Counter(_) => parse_count(text),
            _ => match parse_size(text) {
                Some(bytes @ 1..=MOST_BYTES) => Ok(bytes),
                _ => refuse!("{text:?} is not a size of up to 1GiB, such as 512KiB"),
            },
        }
    }

    /// `amount`, as [`parse_amount`](Self::parse_amount) takes it.
    pub fn format_amount(self, amount: u64) -> String {
        match self {
            Self::Lock | Self::NativeLock => {
                let parts = humantime::format_duration(Duration::from_nanos(amount)).to_string();
                // In an agent string, `m` alone stands for milliseconds here.
                parts.replace(' ', "") + if parts.ends_with('m') { "in" } else { "" }
            }
            Self::Counter(_) => amount.to_string(),
            _ if amount.is_multiple_of(1024) => format!("{}KiB", amount >> 10),
            _ => format!("{amount}B"),
        }
    }
}

impl FromStr for Event {
    type Err = BadOption;

    fn from_str(text: &str) -> Result<Self, BadOption> {
        let aliases = [(Self::Cpu, "ctimer"), (Self::Cpu, "itimer")];
        match Self::named().chain(aliases).find(|(_, name)| name.eq_ignore_ascii_case(text.trim()))
        {
            Some((event, _)) => Ok(event),
            None => {
                let names: Vec<_> = Self::named().map(|(_, name)| name).collect();
                refuse!("{text:?} is not an event that cupper has; it has {}", names.join(", "))
            }
        }
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(Self::named().find(|(event, _)| event == self).map_or("", |(_, name)| name))
    }
}

/// An interval, or none for `0` and `off`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pace(pub Option<Interval>);

impl FromStr for Pace {
    type Err = BadOption;

    fn from_str(text: &str) -> Result<Self, BadOption> {
        let number = text.trim().trim_end_matches(|c: char| c.is_alphabetic() || c == '/').trim();
        let is_off = number.parse() == Ok(0.0) || text.trim().eq_ignore_ascii_case("off");
        (!is_off).then(|| text.parse()).transpose().map(Self)
    }
}

impl fmt::Display for Pace {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.0 {
            Some(interval) => interval.fmt(f),
            None => f.write_str("off"),
        }
    }
}
