//! Which samples count.

use std::ops::Range;

use cupper_jfr::{Label, State, Thread};

use crate::{Entry, Function, Options, Profile, StackId};

/// Says whether a name is one of those meant.
pub type Matcher<'a> = &'a (dyn Fn(&str) -> bool + Sync);

/// Says whether a sample's labels are as wanted.
pub type LabelMatcher<'a> = &'a (dyn Fn(&[Label]) -> bool + Sync);

/// What a sample must be to count. The default lets all pass.
#[derive(Clone, Default)]
pub struct Filter<'a> {
    /// Names of series. `alloc` also stands for `alloc-tlab` and its like, and `alloc-objects`
    /// has that series count objects.
    pub events: &'a [String],
    /// In nanoseconds since the Unix epoch.
    pub time: Option<Range<u64>>,
    /// For its thread's name.
    pub thread: Option<Matcher<'a>>,
    /// Threads that pass whatever their name.
    pub tids: &'a [u64],
    /// Its thread must be in one of these.
    pub states: &'a [State],
    /// For its labels.
    pub labels: Option<LabelMatcher<'a>>,
    /// One of its frames must match.
    pub include: Option<Matcher<'a>>,
    /// None of its frames may match.
    pub exclude: Option<Matcher<'a>>,
}

const INCLUDED: u8 = 1;
const EXCLUDED: u8 = 2;

impl Filter<'_> {
    /// The place of the series `name` among the events that are asked for, if it is one of them.
    pub(crate) fn rank(&self, name: &str) -> Option<usize> {
        let names = |wanted: &String| {
            name.eq_ignore_ascii_case(wanted)
                || name
                    .split_once('-')
                    .is_some_and(|(family, _)| family.eq_ignore_ascii_case(wanted))
        };
        if self.events.is_empty() { Some(0) } else { self.events.iter().position(names) }
    }

    /// Whether `name` is asked for in full.
    pub(crate) fn names(&self, name: &str) -> bool {
        self.events.iter().any(|wanted| name.eq_ignore_ascii_case(wanted))
    }

    /// Whether `time` is too late to have a say in what is live.
    pub(crate) fn ends_before(&self, time: u64) -> bool {
        self.time.as_ref().is_some_and(|range| range.end <= time)
    }

    pub(crate) fn admits_thread(&self, thread: &Thread) -> bool {
        self.thread.is_none_or(|matches| matches(&thread.name) || self.tids.contains(&thread.tid))
    }

    /// The part of `entry` that is in the range of time.
    #[inline]
    pub(crate) fn clip(&self, entry: Entry) -> Option<Entry> {
        self.time.as_ref().map_or(Some(entry), |range| entry.clip_to(range))
    }

    /// Returns the part of `span` that is in the range of time, if any. An empty `span` is an instant.
    pub(crate) fn clip_span(&self, span: Range<u64>) -> Option<Range<u64>> {
        let Some(range) = &self.time else { return Some(span) };
        let overlap = span.start.max(range.start)..span.end.min(range.end);
        (!overlap.is_empty() || range.contains(&span.start)).then_some(overlap)
    }
}

/// Which patterns each function has matched, and each stack.
#[derive(Default)]
pub(crate) struct Matches {
    functions: Vec<u8>,
    stacks: Vec<u8>,
}

impl Matches {
    pub fn admit(&mut self, options: &Options, profile: &Profile, stack: StackId) -> bool {
        let filter = &options.filter;
        if filter.include.is_none() && filter.exclude.is_none() {
            return true;
        }
        if self.stacks.len() <= stack.index() {
            self.catch_up(options, profile);
        }
        self.stacks[stack.index()] == INCLUDED
    }

    fn catch_up(&mut self, options: &Options, profile: &Profile) {
        let filter = &options.filter;
        for number in self.functions.len()..profile.functions().len() {
            // Patterns are about the name that is shown, which an exact function does not have.
            let shown = options
                .detail
                .exact
                .then(|| Function::of(profile.method(number as u32), options.raw_names));
            let name = &shown.as_ref().unwrap_or(profile.function(number as u32)).name;
            let included = filter.include.is_none_or(|matches| matches(name));
            let excluded = filter.exclude.is_some_and(|matches| matches(name));
            self.functions.push((u8::from(included) * INCLUDED) | (u8::from(excluded) * EXCLUDED));
        }
        let (stacks, known) = (profile.stacks(), self.stacks.len());
        self.stacks.resize(stacks.id_limit(), 0);
        for stack in stacks.nodes_from(known) {
            let function = profile.frame(stacks.frame(stack)).function;
            self.stacks[stack.index()] =
                self.stacks[stacks.caller(stack).index()] | self.functions[function as usize];
        }
    }
}
