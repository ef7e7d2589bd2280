//! Fills a profile from samples of any origin.

use std::ops::Range;

use cupper_jfr::{FrameKind, Kind, Method, Survey, Thread};
use rustc_hash::FxHashMap;

use crate::filter::Matches;
use crate::kinds::describe;
use crate::live::Live;
use crate::{
    Entry, Filter, Frame, FrameId, Function, FunctionKind, Labelling, Profile, Resolution, Series,
    Site, StackId, Trust, Unit, Weight, names,
};

/// What a profile keeps apart. Each costs memory, so an output asks only for what it shows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Detail {
    /// Whether a method was interpreted, compiled or inlined.
    pub kinds: bool,
    /// Source lines.
    pub lines: bool,
    /// All that JFR says of a frame besides: its class's real name, its signature, its bytecode index.
    pub exact: bool,
    /// The thread of each site.
    pub threads: bool,
    /// The labels of each site.
    pub labels: Labelling,
    /// When samples were taken.
    pub timeline: Option<Resolution>,
}

/// How to load a profile.
#[derive(Clone, Default)]
pub struct Options<'a> {
    /// What to keep apart.
    pub detail: Detail,
    /// Whether each stack is rooted at its thread.
    pub by_thread: bool,
    /// The keys of labels whose values are all kept apart, whatever the detail.
    pub label_keys: &'a [String],
    /// Whether each stack is rooted at those labels.
    pub by_labels: bool,
    /// Whether generated and mangled names stay as the input has them.
    pub raw_names: bool,
    /// Whether a second thread may help.
    pub in_parallel: bool,
    /// Which samples count.
    pub filter: Filter<'a>,
}

/// Is shown each entry that passes the filter, and the profile so far.
pub type Sink<'a> = &'a mut (dyn FnMut(&Profile, &Entry) + Send);

/// A profile that is being filled.
pub struct Loader<'a> {
    pub(crate) options: Options<'a>,
    pub(crate) profile: Profile,
    sink: Option<Sink<'a>>,
    run: usize,
    /// Whether the filter lets each series pass, and each thread.
    admitted_series: Vec<bool>,
    pub(crate) admitted_threads: Vec<bool>,
    /// Entries that have passed the filter, each with its site's number if that is known.
    admitted: Vec<(Entry, Option<u32>)>,
    matches: Matches,
    rooted: FxHashMap<Site, StackId>,
    no_frames: Option<StackId>,
    pub(crate) live: Live,
    pub(crate) survey: Option<Survey>,
}

impl<'a> Loader<'a> {
    /// A loader of an empty profile.
    pub fn new(options: Options<'a>) -> Self {
        let mut loader = Self {
            options,
            profile: Profile::default(),
            sink: None,
            run: 0,
            admitted_series: Vec::new(),
            admitted_threads: Vec::new(),
            admitted: Vec::new(),
            matches: Matches::default(),
            rooted: FxHashMap::default(),
            no_frames: None,
            live: Live::default(),
            survey: None,
        };
        loader.thread(&Thread { name: "unknown thread".into(), ..Thread::default() });
        loader
    }

    /// A loader that counts events of every type, and passes over the stacks of recordings.
    pub fn surveying() -> Self {
        let detail = Detail { labels: Labelling::Bounded, ..Detail::default() };
        Self {
            survey: Some(Survey::default()),
            ..Self::new(Options { detail, in_parallel: true, ..Options::default() })
        }
    }

    /// What a loader that is [`surveying`](Self::surveying) has counted.
    pub fn take_survey(&mut self) -> Survey {
        self.survey.take().unwrap_or_default()
    }

    /// Shows `sink` each entry from now on.
    pub fn stream_to(&mut self, sink: Sink<'a>) {
        self.sink = Some(sink);
    }

    /// Puts what follows in series of their own, which are marked as `run`, and filters it by `time`.
    pub fn begin_run(&mut self, run: usize, time: Option<Range<u64>>) {
        self.settle_live();
        (self.run, self.options.filter.time) = (run, time);
    }

    /// The series so far, those that the filter leaves out included.
    pub fn all_series(&self) -> &[Series] {
        &self.profile.series
    }

    /// The number of the series for `kind`.
    pub fn series(&mut self, kind: Kind, unit: Unit) -> usize {
        self.named_series(describe(kind).0, kind, unit)
    }

    /// Likewise, for an event that has a name of its own.
    pub fn named_series(&mut self, name: &str, kind: Kind, unit: Unit) -> usize {
        let (all, run, filter) = (&mut self.profile.series, self.run, &self.options.filter);
        let of_objects = (unit == Unit::Bytes).then(|| format!("{name}-objects"));
        let of_objects = of_objects.filter(|name| filter.names(name));
        let name = of_objects.as_deref().unwrap_or(name);
        let is_it =
            |series: &Series| series.run == run && series.trust.unit == unit && series.name == name;
        all.iter().rposition(is_it).unwrap_or_else(|| {
            let trust = Trust::in_unit(kind, unit);
            let mut series = Series::new(name, trust, run, self.options.detail.timeline);
            series.counts_objects = of_objects.is_some();
            all.push(series);
            self.admitted_series.push(filter.rank(name).is_some());
            all.len() - 1
        })
    }

    /// The number of the function that `method` is shown as.
    pub fn function(&mut self, method: &Method) -> u32 {
        let exact = self.options.detail.exact;
        let mut function = Function::of(method, self.options.raw_names || exact);
        if exact && method.is_java() {
            function.name += &method.descriptor;
        }
        self.intern(function, method)
    }

    fn intern(&mut self, function: Function, method: &Method) -> u32 {
        let entry = self.profile.functions.entry(function);
        let number = entry.index() as u32;
        entry.or_insert_with(|| method.clone());
        number
    }

    /// The id of a frame, of which only the detail that was asked for is kept.
    pub fn frame(&mut self, function: u32, line: u32, kind: Option<FrameKind>) -> FrameId {
        self.exact_frame(Frame { function, line, bci: 0, kind })
    }

    pub(crate) fn exact_frame(&mut self, frame: Frame) -> FrameId {
        let Detail { kinds, lines, exact, .. } = self.options.detail;
        let is_java = self.profile.function(frame.function).kind == FunctionKind::Java;
        let frame = Frame {
            line: if lines { frame.line } else { 0 },
            bci: if exact { frame.bci } else { 0 },
            kind: frame.kind.filter(|_| kinds && is_java),
            ..frame
        };
        self.profile.frames.insert_full(frame).0 as FrameId
    }

    /// A frame that is no code.
    fn note(&mut self, function: Function) -> FrameId {
        let method = Method::native(String::new(), function.name.clone());
        let function = self.intern(function, &method);
        self.frame(function, 0, None)
    }

    /// Its method has the name that the input gave the class.
    pub(crate) fn class_frame(&mut self, name: &str) -> FrameId {
        let shown = names::class(name, self.options.raw_names);
        let function = Function { name: shown, kind: FunctionKind::Class };
        let function = self.intern(function, &Method::native(String::new(), name.into()));
        self.frame(function, 0, None)
    }

    /// The stack of `frames`, innermost first, on top of `base`.
    pub fn stack(&mut self, base: StackId, frames: &[FrameId]) -> StackId {
        self.profile.stacks.intern(base, frames)
    }

    /// `base` with a note such as `[truncated]` on top.
    pub fn marked(&mut self, base: StackId, note: &str) -> StackId {
        let frame = self.note(Function { name: note.into(), kind: FunctionKind::Marker });
        self.stack(base, &[frame])
    }

    /// The number of `thread`.
    pub fn thread(&mut self, thread: &Thread) -> u32 {
        let Options { detail, by_thread, filter, .. } = &self.options;
        if let Some(number) = self.profile.threads.get_index_of(thread) {
            return number as u32;
        }
        let is_admitted = filter.admits_thread(thread);
        if !detail.threads && !by_thread && self.admitted_threads.first() == Some(&is_admitted) {
            return 0;
        }
        self.admitted_threads.push(is_admitted);
        self.profile.threads.insert_full(thread.clone()).0 as u32
    }

    /// The frame for an input's own root at `thread`, unless all stacks are to get one anyway.
    pub fn root_frame(&mut self, thread: &Thread) -> Option<FrameId> {
        (!self.options.by_thread).then(|| self.note(Function::of_thread(thread)))
    }

    /// Takes in the time that an input covers.
    pub fn cover(&mut self, span: Range<u64>) {
        let wanted = self.options.filter.time.clone().unwrap_or(0..u64::MAX);
        let span = span.start.max(wanted.start)..span.end.min(wanted.end);
        if span.start <= span.end {
            self.profile.span = Some(cupper_jfr::widen(self.profile.span.take(), span));
        }
    }

    /// Adds samples of which nothing more is known, if the filter lets them pass.
    pub fn add(&mut self, entry: Entry) {
        let series = &mut self.profile.series[entry.series];
        series.trust.add_weight(entry.weight);
        series.trust.unaccounted = series.trust.unaccounted.saturating_add(entry.weight.amount);
        if let Some(survey) = &mut self.survey {
            let count = survey.events.entry(series.name.clone()).or_default();
            *count = count.saturating_add(entry.weight.samples);
        }
        self.admit_all([entry]);
    }

    /// Says how much one sample of a series stands for.
    pub fn set_period(&mut self, series: usize, period: u64) {
        self.profile.series[series].trust.add_period(period);
    }

    /// Notes that an input has weights for `series`, but not the number of samples behind them.
    pub fn mark_sample_count_unknown(&mut self, series: usize) {
        self.profile.series[series].trust.lacks_sample_count = true;
    }

    pub(crate) fn admit_all(&mut self, entries: impl IntoIterator<Item = Entry>) {
        let mut admitted = std::mem::take(&mut self.admitted);
        admitted
            .extend(entries.into_iter().filter_map(|entry| Some((self.filtered(entry)?, None))));
        let keeps_labels = self.options.detail.labels != Labelling::Streamed;
        let kept = |site: Site| Site { labels: if keeps_labels { site.labels } else { 0 }, ..site };
        // Each of these steps waits for memory, and in a loop of its own the waits overlap.
        for (entry, number) in &mut admitted {
            *number = self.profile.series[entry.series].sites.guess(kept(entry.site));
        }
        for (entry, number) in &mut admitted {
            *number = self.profile.series[entry.series].sites.confirm(kept(entry.site), *number);
        }
        let start_time = self.profile.start_time();
        for (entry, number) in admitted.drain(..) {
            self.profile.series[entry.series].add_entry(
                &entry,
                kept(entry.site),
                number,
                start_time,
            );
            if let Some(sink) = &mut self.sink {
                sink(&self.profile, &entry);
            }
        }
        self.admitted = admitted;
    }

    /// What of `entry` passes the filter, at the site that it is kept under.
    #[inline]
    fn filtered(&mut self, entry: Entry) -> Option<Entry> {
        let (filter, Site { thread, state, .. }) = (&self.options.filter, entry.site);
        let is_admitted = self.admitted_series[entry.series]
            && self.admitted_threads[thread as usize]
            && (filter.states.is_empty() || filter.states.contains(&state));
        let mut entry = filter.clip(entry).filter(|_| is_admitted)?;
        entry.site.labels = self.admit_labels(entry.site.labels)?;
        if self.profile.series[entry.series].counts_objects {
            entry.weight.amount = entry.weight.objects;
        }
        if entry.site.stack == StackId::ROOT {
            let stack = self.no_frames.unwrap_or_else(|| self.marked(StackId::ROOT, "[no frames]"));
            entry.site.stack = *self.no_frames.insert(stack);
        }
        if !self.matches.admit(&self.options, &self.profile, entry.site.stack) {
            return None;
        }
        if self.options.by_thread || self.options.by_labels {
            entry.site.stack = self.rooted(entry.site);
        }
        if !self.options.detail.threads {
            entry.site.thread = 0;
        }
        Some(entry)
    }

    fn rooted(&mut self, site: Site) -> StackId {
        if let Some(rooted) = self.rooted.get(&site) {
            return *rooted;
        }
        let mut frames: Vec<_> = self.profile.stacks.frames(site.stack).collect();
        if self.options.by_thread {
            frames.push(self.note(Function::of_thread(self.profile.thread(site.thread))));
        }
        let mut root = StackId::ROOT;
        for key in if self.options.by_labels { self.options.label_keys } else { &[] } {
            let name = match self.profile.label(site.labels, key) {
                Some(value) => format!("[{key}={value}]"),
                None => format!("[no {key}]"),
            };
            root = self.marked(root, &name);
        }
        let rooted = self.stack(root, &frames);
        *self.rooted.entry(site).or_insert(rooted)
    }

    /// The profile, with the series that were asked for: in that order, those with samples first, and
    /// then those that cupper was told to record before those that came with them.
    pub fn finish(mut self) -> Profile {
        self.settle_live();
        self.profile.pauses.sort_unstable_by_key(|pause| pause.time);
        let start_time = self.profile.start_time();
        let (all, filter) = (&mut self.profile.series, &self.options.filter);
        all.retain(|series| filter.rank(&series.name).is_some());
        all.sort_by_key(|series| {
            let is_empty = series.total() == Weight::default();
            (is_empty, filter.rank(&series.name), !series.is_own, series.kind())
        });
        all.iter_mut().filter_map(Series::cells).for_each(|cells| cells.finish(start_time));
        self.profile
    }
}

impl Profile {
    /// A profile of CPU time from the names of each stack's frames, root first, and its nanoseconds.
    /// The period is 10 ns.
    pub fn of_names(stacks: &[(&[&str], u64)]) -> Self {
        let mut loader = Loader::new(Options::default());
        let series = loader.series(Kind::Cpu, Unit::Nanoseconds);
        loader.set_period(series, 10);
        for (names, amount) in stacks {
            let stack = names.iter().fold(StackId::ROOT, |caller, name| {
                let function =
                    loader.function(&Method { name: (*name).into(), ..Method::default() });
                let frame = loader.frame(function, 0, None);
                loader.stack(caller, &[frame])
            });
            loader.add(Entry::new(series, stack, *amount, 1));
        }
        loader.finish()
    }
}
