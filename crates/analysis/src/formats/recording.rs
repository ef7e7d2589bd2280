//! A new JFR recording of the samples that are read.

use std::fs::File;
use std::io;

use anyhow::{Result, ensure};
use cupper_jfr::{Collections, Event, Frame, Key, Loss, Pause, Sample, Writer};
use cupper_profile::{
    AGE, Detail, Entry, FrameKind, FunctionKind, HOLDER, Kind, Labelling, Method, Object, Profile,
    Quantizer, Series, StackId, Unit,
};
use rustc_hash::FxHashMap;

use crate::say;

/// How many frames and events make a chunk, which comes to 10 or 20 MB.
const CHUNK_ITEMS: usize = 1 << 21;
const MOST_PLAIN_SAMPLES: u64 = 200_000_000;

pub fn detail() -> Detail {
    Detail {
        kinds: true,
        lines: true,
        exact: true,
        threads: true,
        labels: Labelling::Streamed,
        timeline: None,
    }
}

fn is_writable(series: &Series) -> bool {
    series.kind().recorded_name().is_some() && !series.counts_objects && !series.is_duplicate
}

fn get_loss_cause<'a>(profile: &'a Profile, entry: &Entry) -> Option<&'a str> {
    if entry.weight.samples > 0 {
        return None;
    }
    let leaf = profile.frame(profile.stacks().frame(entry.site.stack));
    profile.function(leaf.function).loss_cause()
}

/// Makes the samples of one series into events that each stand for one period.
struct Resampler {
    series: (String, Unit),
    kind: Kind,
    period: u64,
    quantizer: Quantizer,
}

pub struct Recording {
    writer: Writer,
    resampler: Option<Resampler>,
    /// The profile's functions and frames, as the writer takes them.
    methods: Vec<Method>,
    frames: Vec<Frame>,
    scratch: Vec<Frame>,
    stacks: FxHashMap<StackId, Key>,
    threads: FxHashMap<u32, Key>,
    /// The number of collections of each JVM that has live objects.
    collections: FxHashMap<u32, Collections>,
    items: usize,
    start: u64,
    latest: u64,
    result: io::Result<()>,
}

impl Recording {
    /// `preview` is a profile of the samples that will come.
    pub fn new(file: File, preview: &Profile, is_compatible: bool) -> Result<Self> {
        let main = preview.main();
        let resampler = if is_compatible {
            let period =
                main.trust.period().or((main.unit() == Unit::Samples).then_some(1)).unwrap_or(0);
            ensure!(period > 0, "--compat takes samples of time, and {:?} has none", main.name);
            ensure!(
                main.total().amount / period <= MOST_PLAIN_SAMPLES,
                "it would take over 200 million events"
            );
            Some(Resampler {
                series: (main.name.clone(), main.unit()),
                kind: main.kind(),
                period,
                quantizer: Quantizer::new(period),
            })
        } else {
            let is_left_out = |series: &&Series| !is_writable(series);
            ensure!(
                !is_left_out(&main),
                "cupper has no JFR event for {:?}; --compat writes samples of any origin",
                main.name
            );
            let left_out: String = preview
                .series()
                .iter()
                .filter(is_left_out)
                .map(|series| format!("{}, ", series.name))
                .collect();
            say(format_args!(
                "the new recording has only samples and pauses: {left_out}settings and other events are left out"
            ));
            None
        };
        let span = preview.span.clone().unwrap_or_default();
        let (methods, frames, scratch, stacks, threads, collections) = Default::default();
        let (writer, start, latest) = (
            if is_compatible { Writer::plain } else { Writer::new }(file, span.start),
            span.start,
            span.end,
        );
        Ok(Self {
            writer,
            resampler,
            methods,
            frames,
            scratch,
            stacks,
            threads,
            collections,
            items: 0,
            start,
            latest,
            result: Ok(()),
        })
    }

    pub fn add(&mut self, profile: &Profile, entry: &Entry) {
        let series = &profile.series()[entry.series];
        let weigh = |amount| if series.unit() == Unit::Samples { 0 } else { amount };
        let (time, span, state) = (entry.time.unwrap_or(self.start), entry.span, entry.site.state);
        let sample = Sample { kind: series.kind(), time, span, state, ..Sample::default() };
        let loss_cause = get_loss_cause(profile, entry);
        match &mut self.resampler {
            None if is_writable(series) && loss_cause.is_some() => {
                let loss = Loss {
                    kind: series.kind(),
                    time,
                    thread: self.thread(profile, entry.site.thread),
                    samples: entry.lost_samples,
                    weight: entry.weight.amount,
                    cause: loss_cause.unwrap_or_default(),
                };
                self.writer.event(&Event::Loss(loss));
            }
            None if is_writable(series) => {
                let (count, weight) = (entry.weight.samples as u32, weigh(entry.weight.amount));
                let sample = self.keyed(profile, entry, Sample { count, weight, ..sample });
                let sample = self.detailed(profile, entry, sample);
                self.writer.event(&Event::Sample(sample));
            }
            Some(resampler)
                if (&resampler.series.0, resampler.series.1) == (&series.name, series.unit()) =>
            {
                let count = resampler.quantizer.add_amount(entry.site, entry.weight.amount);
                for index in 0..count {
                    let time = time.saturating_add(span / count * index);
                    let sample = self.keyed(profile, entry, Sample { time, ..sample });
                    self.writer.plain_sample(&sample);
                }
            }
            _ => {}
        }
    }

    pub fn finish(mut self, pauses: &[Pause]) -> io::Result<()> {
        for &collections in self.collections.values() {
            self.writer
                .event(&Event::Collections(Collections { time: self.latest, ..collections }));
        }
        for pause in pauses.iter().filter(|_| self.resampler.is_none()) {
            self.writer.event(&Event::Pause(*pause));
        }
        self.end_chunk();
        self.result
    }

    /// `sample` with the entry's labels, and with what it says of a lock or an object.
    fn detailed(
        &mut self,
        profile: &Profile,
        entry: &Entry,
        sample: Sample<'static>,
    ) -> Sample<'static> {
        let labels =
            profile.labels(entry.site.labels).filter(|(key, _)| key != HOLDER && key != AGE);
        let labels: Vec<_> = labels.cloned().collect();
        self.items += 4 * labels.len();
        let Object { size, id, born, age, is_confirmed } = entry.object;
        if age > 0 {
            let jvm = entry.object.jvm();
            let known = self.collections.entry(jvm).or_default();
            known.jvm = jvm;
            known.count = born + age;
            if is_confirmed {
                known.confirmed_count = known.confirmed_count.max(born + 1);
            }
        }
        // Other producers weigh a wait by its length.
        let is_wait = matches!(sample.kind, Kind::Lock | Kind::NativeLock);
        Sample {
            span: if is_wait && sample.span == 0 { sample.weight } else { sample.span },
            labels: self.writer.labels(&labels),
            holder: if entry.holder == 0 { 0 } else { self.thread(profile, entry.holder) },
            size,
            id,
            born,
            ..sample
        }
    }

    fn thread(&mut self, profile: &Profile, number: u32) -> Key {
        *self.threads.entry(number).or_insert_with(|| self.writer.thread(profile.thread(number)))
    }

    /// `sample` with the keys of the entry's thread, stack and class.
    fn keyed(
        &mut self,
        profile: &Profile,
        entry: &Entry,
        sample: Sample<'static>,
    ) -> Sample<'static> {
        if self.items >= CHUNK_ITEMS {
            self.end_chunk();
        }
        if let (0, Some(Resampler { series: (_, Unit::Nanoseconds), kind, period, .. })) =
            (self.items, &self.resampler)
        {
            self.writer.plain_period(*kind, *period);
        }
        self.items += 1;
        let (mut site, mut class) = (entry.site, 0);
        let leaf = profile.frame(profile.stacks().frame(site.stack)).function;
        if profile.function(leaf).kind == FunctionKind::Class && self.resampler.is_none() {
            class = self.writer.class(&profile.method(leaf).name);
            site.stack = profile.stacks().caller(site.stack);
        }
        let thread = self.thread(profile, site.thread);
        let stack = self.stacks.get(&site.stack).copied().unwrap_or_else(|| {
            let key = self.stack(profile, site.stack);
            *self.stacks.entry(site.stack).or_insert(key)
        });
        Sample { thread, stack, class, ..sample }
    }

    fn stack(&mut self, profile: &Profile, stack: StackId) -> Key {
        let new_methods = self.methods.len() as u32..profile.functions().len() as u32;
        self.methods.extend(new_methods.map(|number| profile.method(number).clone()));
        self.frames.extend((self.frames.len() as u32..profile.frames().len() as u32).map(|id| {
            let cupper_profile::Frame { function: method, line, bci, kind } = profile.frame(id);
            let is_java = self.methods[method as usize].is_java();
            let usual = if is_java { FrameKind::Compiled } else { FrameKind::NativeCode };
            Frame { method, line, bci, kind: kind.unwrap_or(usual) }
        }));
        let frames = &mut self.scratch;
        frames.clear();
        frames.extend(profile.stacks().frames(stack).map(|id| self.frames[id as usize]));
        let marker = frames.pop_if(|root| self.methods[root.method as usize].name == "[truncated]");
        self.items += frames.len();
        self.writer.stack(frames, marker.is_some(), &self.methods)
    }

    /// Samples come in no order of time, so each chunk covers all of it.
    fn end_chunk(&mut self) {
        if self.result.is_ok() {
            self.result = self.writer.flush(self.latest);
        }
        self.writer.end_chunk(self.start);
        self.stacks.clear();
        self.threads.clear();
        self.items = 0;
    }
}
