use std::collections::BTreeMap;
use std::ops::Range;

use cupper_jfr::{Method, Pause, Thread, ThreadTime};
use indexmap::{IndexMap, IndexSet};
use rustc_hash::FxBuildHasher;

use crate::labels::Labels;
use crate::{Frame, FrameId, Function, Series, Site, Stacks, Weight};

/// What was sampled: a series for each kind of event, and the stacks and threads that they share.
#[derive(Debug, Default)]
pub struct Profile {
    /// The time that it covers, in nanoseconds since the Unix epoch, if the input says.
    pub span: Option<Range<u64>>,
    /// Where the wall time of threads went, by their numbers, if cupper recorded it.
    pub thread_times: BTreeMap<u32, [u64; ThreadTime::PARTS.len()]>,
    /// When collections stopped the application, in the order of time.
    pub pauses: Vec<Pause>,
    pub(crate) series: Vec<Series>,
    pub(crate) stacks: Stacks,
    pub(crate) frames: IndexSet<Frame, FxBuildHasher>,
    /// Each with the first method that was shown as it.
    pub(crate) functions: IndexMap<Function, Method, FxBuildHasher>,
    pub(crate) threads: IndexSet<Thread, FxBuildHasher>,
    pub(crate) labels: Labels,
    /// What stands in when there is no series.
    nothing: Series,
}

impl Profile {
    /// All series, the one to show first at the start.
    pub fn series(&self) -> &[Series] {
        &self.series
    }

    /// The series to show where there is room for one. It may be empty.
    pub fn main(&self) -> &Series {
        self.series.first().unwrap_or(&self.nothing)
    }

    pub(crate) fn start_time(&self) -> u64 {
        self.span.as_ref().map_or(0, |span| span.start)
    }

    /// The times within [`span`](Self::span) when a collection stopped the application, in order. Pauses
    /// that overlap, as those of several JVMs can, count once.
    pub fn paused_spans(&self) -> impl Iterator<Item = Range<u64>> {
        let span = self.span.clone().unwrap_or(0..u64::MAX);
        let mut previous_end = span.start;
        self.pauses.iter().filter_map(move |pause| {
            let start = pause.time.max(previous_end);
            let end = pause.time.saturating_add(pause.duration).min(span.end);
            previous_end = previous_end.max(end);
            (start < end).then_some(start..end)
        })
    }

    /// The tree of stacks.
    pub fn stacks(&self) -> &Stacks {
        &self.stacks
    }

    /// Passes `each` the sites of `series`, in order, with their weights and their frames, innermost first.
    pub fn for_each_site(&self, series: &Series, mut each: impl FnMut(Site, Weight, &[FrameId])) {
        let sites = series.sites().map(|(site, weight)| (site.stack, (site, weight)));
        self.stacks.for_each_of(sites, |(site, weight), frames| each(site, weight, frames));
    }

    /// All frames, in the order of their ids.
    pub fn frames(&self) -> impl ExactSizeIterator<Item = Frame> {
        self.frames.iter().copied()
    }

    /// The frame with this id.
    #[inline]
    pub fn frame(&self, id: FrameId) -> Frame {
        self.frames[id as usize]
    }

    /// All functions, in the order of their numbers. Some may be in no sample.
    pub fn functions(&self) -> impl ExactSizeIterator<Item = &Function> {
        self.functions.keys()
    }

    /// The function with this number.
    pub fn function(&self, number: u32) -> &Function {
        self.functions.get_index(number as usize).expect("a function of this profile").0
    }

    /// What the input called the function with this number.
    pub fn method(&self, number: u32) -> &Method {
        &self.functions[number as usize]
    }

    /// The number of `function`, if the profile has it.
    pub fn number_of(&self, function: &Function) -> Option<u32> {
        self.functions.get_index_of(function).map(|index| index as u32)
    }

    /// All threads, in the order of their numbers. Number zero stands for an unknown one.
    pub fn threads(&self) -> impl ExactSizeIterator<Item = &Thread> {
        self.threads.iter()
    }

    /// The thread with this number.
    pub fn thread(&self, number: u32) -> &Thread {
        &self.threads[number as usize]
    }
}
