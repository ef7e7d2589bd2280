//! What to record, and where to.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

use cupper_jfr::Label;

use crate::{BadOption, Budget, Event, Interval, Keep, Pace, ThreadFilter, refuse};

/// A link in a spool folder to the user's `.jfr`. The first JVM renames it to its own name and records
/// through it, so that the recording is in place even if the command line is killed.
pub const SPOOL_OUTPUT: &str = "output";

/// What to record, and where to.
#[derive(Clone, Debug, PartialEq)]
pub struct Options {
    /// What the command line calls the recording.
    pub name: Option<String>,
    /// What triggers samples. With none, CPU time does.
    pub events: BTreeSet<Event>,
    /// The interval of the clock events that have no entry in `intervals`, if not each one's default.
    pub interval: Option<Interval>,
    /// The intervals that were given for single clock events.
    pub intervals: BTreeMap<Event, Interval>,
    /// How often [`Event::Exec`] takes a thread in a native method, if not at the default.
    pub native_interval: Option<Pace>,
    /// For events that no clock triggers, how much makes one sample, if not the default.
    pub amounts: BTreeMap<Event, u64>,
    /// Whether [`Event::NativeMem`] leaves out what is never freed.
    pub no_free: bool,
    /// Whether perf events leave the kernel out.
    pub user_only: bool,
    /// The settings of the JDK's own recorder, by name or as a file, if that is to run too.
    pub with_jfr: Option<String>,
    /// What all samples are labelled with. The values may have patterns.
    pub labels: Vec<Label>,
    /// Whether [`Event::Wall`] takes in virtual threads that have no carrier.
    pub unmounted: bool,
    /// The most frames that a stack keeps.
    pub depth: usize,
    /// When to stop, if before the JVM does.
    pub timeout: Option<Duration>,
    /// How often a new file is begun.
    pub every: Option<Duration>,
    /// How much of the past is held, if not all.
    pub keep: Option<Keep>,
    /// What the rate is lowered to stay within.
    pub budget: Option<Budget>,
    /// The cap on the agent's queue, caches and buffers, in bytes.
    pub memory_limit: u64,
    /// Which threads are recorded.
    pub thread_filter: ThreadFilter,
    /// The longest time that one chunk of the recording covers.
    pub chunk_time: Duration,
    /// Where the result goes.
    pub destination: Destination,
    /// Whether stacks are rooted at their threads.
    pub threads: bool,
    /// Whether collapsed stacks count nanoseconds.
    pub total: bool,
    /// Whether to say nothing unless something goes wrong.
    pub quiet: bool,
    /// How a result that the agent derives looks.
    pub look: Look,
}

/// async-profiler's choices about a result.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Look {
    /// The ending that stands for the format, whatever the file's name says.
    pub ending: Option<&'static str>,
    /// The page's title.
    pub title: Option<String>,
    /// Whether the page opens on the inverted graph.
    pub reversed: bool,
    /// The most rows in a table.
    pub rows: Option<usize>,
    /// If there are any, a stack needs a frame that matches one.
    pub include: Vec<String>,
    /// A stack may have no frame that matches one.
    pub exclude: Vec<String>,
}

/// Where the agent puts its result.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Destination {
    /// A recording under a new name in the working folder.
    NewFile,
    /// This file, whose name may have patterns and whose ending picks the format.
    File(PathBuf),
    /// A recording of its own in this folder, for `cupper record` to collect.
    Spool(String),
}

impl Default for Options {
    fn default() -> Self {
        Self {
            events: BTreeSet::new(),
            interval: None,
            intervals: BTreeMap::new(),
            native_interval: None,
            amounts: BTreeMap::new(),
            no_free: false,
            user_only: false,
            with_jfr: None,
            labels: Vec::new(),
            unmounted: false,
            depth: 2048,
            timeout: None,
            name: None,
            every: None,
            keep: None,
            budget: None,
            memory_limit: 128_000_000,
            thread_filter: ThreadFilter::default(),
            chunk_time: Duration::from_secs(3600),
            destination: Destination::NewFile,
            threads: false,
            total: false,
            quiet: false,
            look: Look::default(),
        }
    }
}

impl Options {
    /// How often `event` is sampled, if it is, and by a clock.
    pub fn interval_of(&self, event: Event) -> Option<Interval> {
        let own = self.intervals.get(&event).copied();
        let default = event.default_interval().filter(|_| self.wants(event))?;
        Some(own.or(self.interval).unwrap_or(default))
    }

    /// How often [`Event::Exec`] takes a thread in a native method, if it does.
    pub fn native_interval(&self) -> Option<Interval> {
        let default = Event::Exec.default_interval();
        self.interval_of(Event::Exec).and(self.native_interval.map_or(default, |pace| pace.0))
    }

    /// The events that no clock triggers, each with how much of it makes one sample.
    pub fn triggers(&self) -> impl Iterator<Item = (Event, u64)> {
        self.events.iter().filter_map(|&event| {
            let shared = self.amounts.get(&Event::Alloc).filter(|_| event == Event::Live);
            Some((event, self.amounts.get(&event).or(shared).copied().or(event.default_amount())?))
        })
    }

    /// Whether `event` is recorded.
    pub fn wants(&self, event: Event) -> bool {
        self.events.contains(&event) || self.events.is_empty() && event == Event::Cpu
    }

    /// Adds `event`, with an interval of its own if there is one.
    pub fn add_event(&mut self, event: Event, interval: Option<&str>) -> Result<(), BadOption> {
        self.events.insert(event);
        match (event, interval) {
            (_, None) => {}
            (_, Some(text)) if event.default_interval().is_some() => {
                self.intervals.insert(event, text.parse()?);
            }
            (_, Some(text)) => _ = self.amounts.insert(event, event.parse_amount(text)?),
        }
        Ok(())
    }

    /// The event that an interval is about when it names none: the first, since clocks come first.
    pub fn first_event(&self) -> Event {
        self.events.first().copied().unwrap_or(Event::Cpu)
    }

    /// Sets the interval of the clock events that have none of their own. With no clock event, it sets
    /// that of the first event.
    pub fn set_interval(&mut self, text: &str) -> Result<(), BadOption> {
        match self.first_event() {
            event if event.default_interval().is_none() => self.add_event(event, Some(text)),
            _ => text.parse().map(|interval| self.interval = Some(interval)),
        }
    }

    /// Refuses options that contradict one another.
    pub fn check(&self) -> Result<(), BadOption> {
        for &event in self.intervals.keys().chain(self.amounts.keys()) {
            if !self.wants(event) {
                refuse!("an interval for {event} needs the event {event}");
            }
        }
        for (is_given, what, event) in [
            (self.unmounted, "sampling unmounted virtual threads", Event::Wall),
            (self.native_interval.is_some(), "a native interval", Event::Exec),
        ] {
            if is_given && !self.events.contains(&event) {
                refuse!("{what} needs the event {event}");
            }
        }
        if self.wants(Event::Cpu) && self.wants(Event::CpuClock) {
            refuse!("cpu and cpu-clock both sample CPU time: choose one");
        }
        match (&self.destination, self.every, self.keep) {
            (_, Some(_), Some(_)) => {
                refuse!("a recording cannot both rotate its files and keep only the recent past")
            }
            (Destination::File(path), Some(_), _)
                if !path.to_string_lossy().replace("%%", "").contains("%t") =>
            {
                refuse!("each new file would replace the last: put %t in the name {path:?}")
            }
            _ => Ok(()),
        }
    }
}
