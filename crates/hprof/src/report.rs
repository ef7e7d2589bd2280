//! The hits of each trace, and which records they call for.

use std::cmp::Reverse;
use std::time::SystemTime;

use indexmap::{IndexMap, IndexSet};
use rustc_hash::FxBuildHasher;

use crate::binary::Binary;
use crate::text::Text;

/// The serial number before the first of threads, and of traces.
const NO_THREAD: u32 = 200_000;
pub(crate) const NO_TRACE: u32 = 300_000;
const FIRST_OBJECT: u32 = 0x5000_0000;

/// The two forms of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// `format=a`
    Text,
    /// `format=b`
    Binary,
}

/// When something is written.
pub struct Moment {
    /// For the binary layout.
    pub time: SystemTime,
    /// For the text, as C's `ctime` has it.
    pub date: String,
}

/// A place in a Java method.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Frame {
    /// Such as `java.util.HashMap`.
    pub class: String,
    /// Such as `put`.
    pub method: String,
    /// Such as `(I)V`.
    pub descriptor: String,
    /// Such as `HashMap.java`, or empty if it is unknown.
    pub source: String,
    /// Zero if it is unknown.
    pub line: u32,
    /// Tells places on one line apart.
    pub bci: u32,
}

/// A Java thread that has started.
#[derive(Clone, Debug, Default)]
pub struct Thread {
    /// From 1 up, and never used again.
    pub number: u32,
    /// Its name.
    pub name: String,
    /// The name of its group, and of that one's parent.
    pub groups: [String; 2],
}

/// A trace's thread, if threads are told apart, and its frames from the innermost.
#[derive(PartialEq, Eq, Hash)]
struct Trace(Option<u32>, Box<[u32]>);

#[derive(Default)]
struct Count {
    hits: u64,
    is_written: bool,
}

/// A line of the table of samples.
pub(crate) struct Row<'a> {
    pub trace: u32,
    pub hits: u64,
    pub innermost: Option<&'a Frame>,
}

/// What both layouts can say. Threads and traces go by their serial numbers.
pub(crate) trait Records: Send {
    fn thread_start(&mut self, serial: u32, object: u32, thread: &Thread);
    fn thread_end(&mut self, serial: u32);
    fn trace(&mut self, serial: u32, thread: Option<u32>, frames: &[(u32, &Frame)]);
    fn samples(&mut self, total: u64, rows: &[Row], date: &str);
    fn take_bytes(&mut self) -> Vec<u8>;
}

/// One file, as it grows.
pub struct Report {
    records: Box<dyn Records>,
    frames: IndexSet<Frame, FxBuildHasher>,
    traces: IndexMap<Trace, Count, FxBuildHasher>,
}

impl Report {
    /// Begins a file. Its header tells how many frames traces keep, and whether sampling is on.
    pub fn new(layout: Layout, created: &Moment, depth: usize, is_sampling: bool) -> Self {
        let records: Box<dyn Records> = match layout {
            Layout::Text => Box::new(Text::new(&created.date)),
            Layout::Binary => Box::new(Binary::new(created.time, depth, is_sampling)),
        };
        Self { records, frames: IndexSet::default(), traces: IndexMap::default() }
    }

    /// The number of the thread whose object has this id.
    pub fn thread_with_object(id: u32) -> u32 {
        id.wrapping_sub(FIRST_OBJECT)
    }

    /// Writes that `thread` has started.
    pub fn thread_started(&mut self, thread: &Thread) {
        self.records.thread_start(
            NO_THREAD.wrapping_add(thread.number),
            FIRST_OBJECT.wrapping_add(thread.number),
            thread,
        );
    }

    /// Writes that the thread with this number has ended.
    pub fn thread_ended(&mut self, number: u32) {
        self.records.thread_end(NO_THREAD.wrapping_add(number));
    }

    /// The number that stands for `frame` in traces.
    pub fn frame(&mut self, frame: Frame) -> u32 {
        self.frames.insert_full(frame).0 as u32
    }

    /// Counts `hits` for the trace of these frames, innermost first, and of the thread with this number.
    pub fn add(&mut self, thread: Option<u32>, frames: Box<[u32]>, hits: u64) {
        let count = self.traces.entry(Trace(thread, frames)).or_default();
        count.hits = count.hits.saturating_add(hits);
    }

    /// Zeroes the counts.
    pub fn clear(&mut self) {
        self.traces.values_mut().for_each(|count| count.hits = 0);
    }

    /// Writes each trace that is not yet written.
    pub fn dump_traces(&mut self) {
        (0..self.traces.len()).for_each(|index| self.write_trace(index));
    }

    /// Writes the table of the traces that have at least the share `cutoff` of all hits.
    pub fn dump_samples(&mut self, cutoff: f64, date: &str) {
        let total =
            self.traces.values().fold(0u64, |total, count| total.saturating_add(count.hits));
        let is_shown = |&(_, hits): &(usize, u64)| hits > 0 && hits as f64 >= cutoff * total as f64;
        let mut ranked: Vec<_> =
            self.traces.values().map(|count| count.hits).enumerate().filter(is_shown).collect();
        ranked.sort_by_key(|&(_, hits)| Reverse(hits));
        ranked.iter().for_each(|&(index, _)| self.write_trace(index));
        let innermost =
            |index| Some(&self.frames[*self.traces.get_index(index)?.0.1.first()? as usize]);
        let rows: Vec<_> = ranked
            .into_iter()
            .map(|(index, hits)| Row { trace: serial(index), hits, innermost: innermost(index) })
            .collect();
        self.records.samples(total, &rows, date);
    }

    /// What has been written since the last call.
    pub fn take_bytes(&mut self) -> Vec<u8> {
        self.records.take_bytes()
    }

    fn write_trace(&mut self, index: usize) {
        if let Some((Trace(thread, frames), count)) = self.traces.get_index_mut(index)
            && !std::mem::replace(&mut count.is_written, true)
        {
            let frames: Vec<_> =
                frames.iter().map(|&number| (number, &self.frames[number as usize])).collect();
            self.records.trace(
                serial(index),
                thread.map(|number| NO_THREAD.wrapping_add(number)),
                &frames,
            );
        }
    }
}

fn serial(index: usize) -> u32 {
    NO_TRACE + 1 + index as u32
}
