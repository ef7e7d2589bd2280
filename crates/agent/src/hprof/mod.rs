//! Stands in for HPROF's `cpu=samples`: counts the samples of running threads by trace, and writes them
//! at exit, on SIGQUIT, or when a listener asks.

mod listener;
mod start;

use std::ffi::CStr;
use std::io::Write;
use std::time::{Duration, SystemTime};

use cupper_capture::Purpose;
use cupper_hprof::{Command, Frame, Moment, Options, Report, Thread, instead_of};
use rustc_hash::FxHashMap;

pub use self::start::{Opened, options_for};
use crate::contain::say;
use crate::dispatch::NamedSample;

pub struct Hprof {
    options: Options,
    report: Report,
    /// Nothing once a write has failed.
    output: Option<Box<dyn Write + Send>>,
    /// The name of the output, for people.
    place: String,
    /// Whether threads are sampled, but for those in `exceptions`.
    samples_all: bool,
    exceptions: FxHashMap<u32, bool>,
    /// The agent's number of each live thread, and the report's.
    threads: FxHashMap<u32, u32>,
    last_thread: u32,
    /// The report's number of each method and bytecode index, while methods keep their numbers.
    frames: FxHashMap<(u32, u32), u32>,
}

/// What has happened to the Java thread with a number.
pub enum Lifecycle {
    Started(Thread),
    Ended(u32),
}

fn now() -> Moment {
    let (time, mut date) = (SystemTime::now(), [0u8; 32]);
    // SAFETY: `ctime_r` writes 26 bytes.
    unsafe {
        let mut local = std::mem::zeroed();
        libc::localtime_r(&libc::time(std::ptr::null_mut()), &mut local);
        libc::asctime_r(&local, date.as_mut_ptr().cast());
    }
    Moment {
        time,
        date: CStr::from_bytes_until_nul(&date)
            .unwrap_or_default()
            .to_string_lossy()
            .trim_end()
            .into(),
    }
}

impl Hprof {
    fn new(options: Options, output: Box<dyn Write + Send>, place: String) -> Self {
        let mut hprof = Self {
            report: Report::new(options.layout, &now(), options.depth, options.samples),
            output: Some(output),
            place,
            samples_all: options.samples,
            exceptions: FxHashMap::default(),
            threads: FxHashMap::default(),
            last_thread: 0,
            frames: FxHashMap::default(),
            options,
        };
        hprof.write();
        hprof
    }

    /// The time between rounds, if any thread is sampled.
    pub fn period(&self) -> Option<Duration> {
        let is_wanted = self.samples_all || self.exceptions.values().any(|&is_on| is_on);
        Some(self.options.interval).filter(|_| is_wanted && self.output.is_some())
    }

    pub fn depth(&self) -> usize {
        self.options.depth
    }

    /// Comes before the samples of the same flush, so that each has its thread.
    pub fn note_starts(&mut self, changes: &[Lifecycle]) {
        for change in changes {
            match change {
                Lifecycle::Started(thread) => {
                    self.last_thread += 1;
                    self.threads.insert(thread.number, self.last_thread);
                    self.report
                        .thread_started(&Thread { number: self.last_thread, ..thread.clone() });
                }
                Lifecycle::Ended(thread) => self
                    .threads
                    .get(thread)
                    .into_iter()
                    .for_each(|&number| self.report.thread_ended(number)),
            }
        }
    }

    pub fn add_sample(&mut self, named: &NamedSample) {
        let Some(&thread) =
            self.threads.get(&named.tag.thread).filter(|_| named.tag.purpose == Purpose::Runnable)
        else {
            return;
        };
        let frames = named
            .sighting
            .frames
            .iter()
            .filter(|frame| named.methods[frame.method as usize].is_java());
        let frames = frames.take(self.options.depth).map(|frame| {
            let (line, bci) = if self.options.lines { (frame.line, frame.bci) } else { (0, 0) };
            *self.frames.entry((frame.method, bci)).or_insert_with(|| {
                let method = &named.methods[frame.method as usize];
                let source = named.sources.get(&method.class).cloned().unwrap_or_default();
                self.report.frame(Frame {
                    class: method.class.replace('/', "."),
                    method: method.name.clone(),
                    descriptor: method.descriptor.clone(),
                    source,
                    line,
                    bci,
                })
            })
        });
        let frames: Box<[u32]> = frames.collect();
        if !frames.is_empty() && *self.exceptions.get(&thread).unwrap_or(&self.samples_all) {
            self.report.add(self.options.threads.then_some(thread), frames, named.tag.count.into());
        }
    }

    /// Comes after the samples.
    pub fn flush(&mut self, changes: &[Lifecycle]) {
        for change in changes {
            if let Lifecycle::Ended(thread) = change {
                self.threads.remove(thread).map(|number| self.exceptions.remove(&number));
            }
        }
        self.write();
    }

    pub fn forget_methods(&mut self) {
        self.frames.clear();
    }

    /// Writes the counts since the last such dump, and zeroes them.
    pub fn dump(&mut self) {
        self.report.dump_samples(self.options.cutoff, &now().date);
        self.report.clear();
        self.write();
        if self.options.verbose && self.output.is_some() {
            say(format_args!("dumped the CPU samples of running threads to {}", self.place));
        }
    }

    pub fn close(mut self) {
        if self.options.dump_on_exit && self.options.samples {
            self.dump();
        }
    }

    /// Comes right after a flush.
    pub fn obey(&mut self, command: Command) {
        match command {
            Command::DumpTraces => self.report.dump_traces(),
            Command::DumpSamples(cutoff) => self.report.dump_samples(cutoff, &now().date),
            Command::Clear => self.report.clear(),
            Command::SetDepth(depth) => self.options.depth = depth,
            Command::Sample(is_on, thread) => {
                self.options.samples |= is_on;
                match thread.map(Report::thread_with_object) {
                    None => (self.samples_all, self.exceptions) = (is_on, FxHashMap::default()),
                    Some(thread) if thread <= self.last_thread => {
                        _ = self.exceptions.insert(thread, is_on)
                    }
                    Some(_) => {
                        say(format_args!("the listener has named a thread that does not exist"))
                    }
                }
            }
            Command::Lacking(mode) => say(format_args!("{}", instead_of(mode).unwrap_or_default())),
            Command::Unknown(tag) => say(format_args!(
                "the listener has sent the unknown command {tag:#04x}, which is passed over"
            )),
            Command::Collect | Command::Exit | Command::End => {}
        }
        self.write();
    }

    fn write(&mut self) {
        let bytes = self.report.take_bytes();
        if let Some(Err(error)) = self.output.as_mut().map(|output| output.write_all(&bytes)) {
            say(format_args!("sampling has stopped: cannot write to {}: {error}", self.place));
            self.output = None;
        }
    }
}
