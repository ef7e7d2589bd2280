//! The CPU samples in HPROF's text and binary files. Each table covers the time since the one before.

use std::io::{self, Read};

use anyhow::{Context, Result, bail, ensure};
use cupper_profile::{Entry, FrameId, Kind, Loader, Method, Site, StackId, Thread, Unit};
use rustc_hash::FxHashMap;

use super::text::Lines;

pub const MAGIC: &str = "JAVA PROFILE 1.0.";
const LARGEST_RECORD: u64 = 64 << 20;
/// The class file format has no longer name.
const LONGEST_NAME: usize = 65_535;

const STRING: u8 = 0x01;
const CLASS: u8 = 0x02;
const FRAME: u8 = 0x04;
const TRACE: u8 = 0x05;
const THREAD: u8 = 0x0a;
const SAMPLES: u8 = 0x0d;

/// What both forms have.
struct Samples<'l, 'a> {
    loader: &'l mut Loader<'a>,
    threads: FxHashMap<u64, u32>,
    /// Each trace's stack, and its thread's serial number.
    traces: FxHashMap<u64, (StackId, u64)>,
    /// The part of the table's total that no row has had so far.
    unlisted: u64,
    has_table: bool,
}

impl<'l, 'a> Samples<'l, 'a> {
    fn new(loader: &'l mut Loader<'a>) -> Self {
        Self {
            loader,
            threads: FxHashMap::default(),
            traces: FxHashMap::default(),
            unlisted: 0,
            has_table: false,
        }
    }

    fn thread(&mut self, serial: u64, name: &str) {
        let thread = Thread { name: name.into(), java_id: Some(serial), ..Thread::default() };
        self.threads.insert(serial, self.loader.thread(&thread));
    }

    fn frame(&mut self, class: &str, name: &str, line: u32) -> FrameId {
        let method = Method {
            class: class.into(),
            name: name.into(),
            descriptor: "()V".into(),
            modifiers: 0,
        };
        let function = self.loader.function(&method);
        self.loader.frame(function, line, None)
    }

    fn trace(&mut self, serial: u64, thread: u64, frames: &[FrameId]) {
        self.traces.insert(serial, (self.loader.stack(StackId::ROOT, frames), thread));
    }

    fn begin_table(&mut self, total: u64) {
        (self.unlisted, self.has_table) = (total, true);
    }

    fn row(&mut self, trace: u64, count: u64) -> Result<()> {
        let &(stack, thread) =
            self.traces.get(&trace).context("a sample is of an unknown trace")?;
        self.unlisted = self.unlisted.saturating_sub(count);
        self.add(stack, self.threads.get(&thread).copied().unwrap_or(0), count);
        Ok(())
    }

    fn end_table(&mut self) {
        if let count @ 1.. = std::mem::take(&mut self.unlisted) {
            let stack = self.loader.marked(StackId::ROOT, "[below the cutoff]");
            self.add(stack, 0, count);
        }
    }

    fn add(&mut self, stack: StackId, thread: u32, count: u64) {
        let entry = Entry::new(self.loader.series(Kind::Other, Unit::Samples), stack, count, count);
        self.loader.add(Entry { site: Site { thread, ..entry.site }, ..entry });
    }

    /// What came before a fault is kept, if there is any.
    fn finish(self, result: Result<()>) -> Result<Vec<String>> {
        match result {
            Err(error) if self.has_table => Ok(vec![format!("{error:#}; skipped the rest")]),
            Ok(()) if !self.has_table => {
                bail!("it has no CPU samples, which HPROF takes with cpu=samples")
            }
            result => result.map(|()| Vec::new()),
        }
    }
}

/// Where a text file's reader is.
enum Part {
    Preamble,
    Records,
    Trace { serial: u64, thread: u64, frames: Vec<FrameId> },
    Table,
}

pub fn read_text(input: impl Read, loader: &mut Loader) -> Result<Vec<String>> {
    let (mut lines, mut samples, mut part) =
        (Lines::of(input), Samples::new(loader), Part::Preamble);
    let mut read = || {
        while let Some(line) = lines.next()? {
            text_line(line, &mut part, &mut samples)
                .with_context(|| format!("damaged at {}", lines.place()))?;
        }
        ensure!(!matches!(part, Part::Table), "it ends within a table, at {}", lines.place());
        Ok(())
    };
    let result = read();
    samples.finish(result)
}

fn text_line(line: &str, part: &mut Part, samples: &mut Samples) -> Result<()> {
    let number_after = |label: &str| {
        let (_, rest) = line.split_once(label)?;
        rest.split(|c: char| !c.is_ascii_digit()).next()?.parse::<u64>().ok()
    };
    let is_heading = ["TRACE ", "THREAD ", "CPU ", "SITES ", "HEAP ", "MONITOR "]
        .iter()
        .any(|word| line.starts_with(word));
    match part {
        // The preamble has the records' names at the start of its lines too.
        Part::Preamble if line == "--------" => *part = Part::Records,
        Part::Preamble => {}
        Part::Trace { serial, thread, frames } if is_heading => {
            samples.trace(*serial, *thread, frames);
            *part = Part::Records;
            return text_line(line, part, samples);
        }
        Part::Trace { .. } if line == "<empty>" => {}
        Part::Trace { frames, .. } => {
            let (path, place) = line.split_once('(').context("a frame has no place")?;
            let (class, name) = path.rsplit_once('.').unwrap_or(("", path));
            let line =
                place.trim_end_matches(')').rsplit(':').next().and_then(|line| line.parse().ok());
            frames.push(samples.frame(class, name, line.unwrap_or(0)));
        }
        Part::Table if line == "CPU SAMPLES END" => {
            samples.end_table();
            *part = Part::Records;
        }
        Part::Table if line.starts_with("rank") => {}
        Part::Table => {
            let mut numbers = line.split_whitespace().skip(3).map(|word| word.parse().ok());
            let (count, trace) = numbers
                .next()
                .flatten()
                .zip(numbers.next().flatten())
                .context("a row lacks its numbers")?;
            samples.row(trace, count)?;
        }
        Part::Records if line.starts_with("TRACE ") => {
            let serial = number_after("TRACE ").context("a trace has no number")?;
            *part = Part::Trace {
                serial,
                thread: number_after("(thread=").unwrap_or(0),
                frames: Vec::new(),
            };
        }
        Part::Records if line.starts_with("THREAD START") => {
            let name =
                line.split_once("name=\"").and_then(|(_, rest)| rest.rsplit_once("\", group="));
            samples.thread(number_after("id = ").unwrap_or(0), name.unwrap_or_default().0);
        }
        Part::Records if line.starts_with("CPU SAMPLES BEGIN") => {
            samples.begin_table(number_after("total = ").context("a table has no total")?);
            *part = Part::Table;
        }
        Part::Records => {}
    }
    Ok(())
}

/// A binary file's constants, by their ids.
#[derive(Default)]
struct Constants {
    id_size: usize,
    strings: FxHashMap<u64, String>,
    class_names: FxHashMap<u64, u64>,
    frames: FxHashMap<u64, FrameId>,
}

pub fn read_binary(mut input: impl Read, loader: &mut Loader) -> Result<Vec<String>> {
    let mut header = [0; MAGIC.len() + 2 + 4 + 8];
    input.read_exact(&mut header).context("damaged at byte 0: the header is cut short")?;
    let [id_size] = numbers(&mut &header[MAGIC.len() + 2..], [4])?;
    ensure!(
        matches!(id_size, 4 | 8),
        "damaged at byte {}: ids have {id_size} bytes",
        MAGIC.len() + 2
    );
    let mut constants = Constants { id_size: id_size as usize, ..Constants::default() };
    let (mut samples, mut offset, mut bytes) =
        (Samples::new(loader), header.len() as u64, Vec::new());
    let result = loop {
        match constants.record(&mut input, &mut bytes, &mut samples) {
            Ok(0) => break Ok(()),
            Ok(length) => offset += length,
            Err(error) => break Err(error.context(format!("damaged at byte {offset}"))),
        }
    };
    samples.finish(result)
}

impl Constants {
    /// Reads a record, and returns its length, which is zero at the end.
    fn record(
        &mut self,
        input: &mut impl Read,
        bytes: &mut Vec<u8>,
        samples: &mut Samples,
    ) -> Result<u64> {
        bytes.clear();
        if input.by_ref().take(9).read_to_end(bytes)? == 0 {
            return Ok(0);
        }
        let [tag, _time, length] = numbers(&mut &bytes[..], [1, 4, 4])?;
        let (mut body, is_wanted) = (
            input.take(length),
            [STRING, CLASS, FRAME, TRACE, THREAD, SAMPLES].contains(&(tag as u8)),
        );
        ensure!(!is_wanted || length <= LARGEST_RECORD, "a record is larger than 64 MB");
        bytes.clear();
        let read = if is_wanted {
            io::copy(&mut body, bytes)
        } else {
            io::copy(&mut body, &mut io::sink())
        };
        ensure!(read? == length, "a record is cut short");
        self.take_in(tag as u8, bytes, samples).map(|()| 9 + length)
    }

    fn take_in(&mut self, tag: u8, mut body: &[u8], samples: &mut Samples) -> Result<()> {
        let (id, body) = (self.id_size, &mut body);
        let string = |key: Option<&u64>| {
            key.and_then(|key| self.strings.get(key)).map_or("[unknown]", String::as_str)
        };
        match tag {
            STRING => {
                let [key] = numbers(body, [id])?;
                self.strings.insert(
                    key,
                    String::from_utf8_lossy(&body[..body.len().min(LONGEST_NAME)]).into(),
                );
            }
            CLASS => {
                let [serial, _object, _trace, name] = numbers(body, [4, id, 4, id])?;
                self.class_names.insert(serial, name);
            }
            FRAME => {
                let [key, name, _signature, _file, class, line] =
                    numbers(body, [id, id, id, id, 4, 4])?;
                let (class, line) =
                    (string(self.class_names.get(&class)), (line as i32).max(0) as u32);
                self.frames.insert(key, samples.frame(class, string(Some(&name)), line));
            }
            TRACE => {
                let [serial, thread, count] = numbers(body, [4, 4, 4])?;
                let frame = |_| {
                    self.frames
                        .get(&numbers(body, [id])?[0])
                        .copied()
                        .context("a trace has an unknown frame")
                };
                samples.trace(serial, thread, &(0..count).map(frame).collect::<Result<Vec<_>>>()?);
            }
            THREAD => {
                let [serial, _object, _trace, name] = numbers(body, [4, id, 4, id])?;
                samples.thread(serial, string(Some(&name)));
            }
            SAMPLES => {
                let [total, rows] = numbers(body, [4, 4])?;
                samples.begin_table(total);
                for _ in 0..rows {
                    let [count, trace] = numbers(body, [4, 4])?;
                    samples.row(trace, count)?;
                }
                samples.end_table();
            }
            _ => {}
        }
        Ok(())
    }
}

/// Takes big-endian numbers of these sizes from the start of `bytes`.
fn numbers<const N: usize>(bytes: &mut &[u8], sizes: [usize; N]) -> Result<[u64; N]> {
    ensure!(bytes.len() >= sizes.iter().sum(), "a record is cut short");
    Ok(sizes.map(|size| {
        let number = bytes.split_off(..size).unwrap_or_default();
        number.iter().fold(0, |number, &byte| number << 8 | u64::from(byte))
    }))
}
