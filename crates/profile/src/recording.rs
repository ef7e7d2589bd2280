//! From a JFR recording to a profile.

use std::borrow::Cow;
use std::fs::File;
use std::io::{Read, Seek};
use std::ops::Range;
use std::sync::mpsc;
use std::thread;

use cupper_jfr::{
    Error, Event, FromStart, Key, Kind, Label, Loss, Outer, Pause, Reader, Sample, ThreadTime,
};
use rustc_hash::FxHashMap;

use crate::feed::{self, EventBatch, Heading, Opening, Piece, StackBatch};
use crate::kinds::describe;
use crate::live::Candidate;
use crate::stack_keys::StackKeys;
use crate::{
    Entry, Frame, FrameId, Function, HOLDER, Loader, Object, Options, Profile, Site, StackId, Unit,
    Weight, unit_of,
};

/// How far reading may be ahead: some 30 MB.
const MOST_PIECES_WAITING: usize = 256;
/// The stacks of this many samples are looked up at once, and then their sites, so that the waits for
/// memory overlap.
const LOOKUPS: usize = 128;

impl Profile {
    /// The samples in the files of one of cupper's recordings, which may still be running. Some of a
    /// ring's files may be empty.
    pub fn of_parts(parts: &[File], options: Options) -> Result<Self, Error> {
        let mut loader = Loader::new(options);
        for part in parts {
            if part.metadata()?.len() > 0 {
                loader.load(FromStart::of(part))?;
            }
        }
        Ok(loader.finish())
    }
}

/// What the keys and indexes of the current chunk stand for in the profile.
#[derive(Default)]
struct Keys {
    chunk: Opening,
    functions: Vec<Option<u32>>,
    frames: Vec<FrameId>,
    stacks: StackKeys,
    /// The same stacks, as they came.
    in_order: Vec<StackId>,
    threads: FxHashMap<Key, u32>,
    classes: FxHashMap<Key, FrameId>,
    /// By the keys of a sample's own labels, and of the lock's holder.
    labels: FxHashMap<(Key, Key), u32>,
    series: Vec<((Kind, Unit), usize)>,
    /// Each of those series, and its sampled weight before this chunk.
    initial_weights: Vec<(usize, u64)>,
    /// Whether the chunk records the process's CPU time. A filtered copy of cupper's does not.
    has_accounting: bool,
    so_far: SoFar,
}

/// What is remembered from chunk to chunk of a file.
#[derive(Default)]
struct SoFar {
    /// Samples whose stacks were cut off with the end of their chunk.
    orphans: u64,
    /// What cupper's own chunks hold. The JDK's may follow them, and measure the same again.
    own_span: Option<Range<u64>>,
    own_kinds: Vec<Kind>,
    has_own_pauses: bool,
}

impl Keys {
    fn is_beside_own(&self) -> bool {
        let (Opening { is_own, span, .. }, own) = (&self.chunk, self.so_far.own_span.as_ref());
        !is_own && own.is_some_and(|own| own.start < span.end && span.start < own.end)
    }

    fn labels_of(&self, sample: &Sample) -> Cow<'_, [Label]> {
        let mut labels =
            Cow::from(self.chunk.labels.get(&sample.labels).map_or(&[][..], Vec::as_slice));
        if let Some(holder) = self.chunk.threads.get(&sample.holder).filter(|_| sample.holder != 0)
        {
            labels.to_mut().push((HOLDER.into(), Function::thread_name(holder)));
        }
        labels
    }
}

/// How many objects a sample stands for. Rounding is by chance, since to the nearest would be biased.
fn objects_in(sample: &Sample) -> u64 {
    let chance = sample.time.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
    let part = (u128::from(sample.size) * u128::from(chance)) >> 32;
    sample.weight.saturating_add(part as u64).checked_div(sample.size).unwrap_or(0)
}

impl Loader<'_> {
    /// Adds what can be read of a recording, and returns notes on what could not. If that is all of
    /// it, the first fault is the error.
    pub fn load(&mut self, recording: impl Read + Seek) -> Result<Vec<String>, Error> {
        let (mut survey, mut keys) = (self.survey.take(), Keys::default());
        let reader =
            Reader::new(recording).with_labels(self.wants_labels()).with_code(survey.is_none());
        let notes = if self.options.in_parallel {
            let (sender, pieces) = mpsc::sync_channel(MOST_PIECES_WAITING);
            thread::scope(|scope| {
                scope.spawn(|| pieces.into_iter().for_each(|piece| self.take_in(&mut keys, piece)));
                feed::read(reader, survey.as_mut(), &mut move |piece| _ = sender.send(piece))
            })
        } else {
            feed::read(reader, survey.as_mut(), &mut |piece| self.take_in(&mut keys, piece))
        };
        self.finish_chunk(&keys);
        self.survey = survey;
        let orphans = keys.so_far.orphans;
        let orphans =
            (orphans > 0).then(|| format!("skipped {orphans} samples whose stacks were cut off"));
        Ok(notes?.into_iter().chain(orphans).collect())
    }

    /// Marks the samples of a chunk without accounting, so that the trust line claims nothing about them.
    fn finish_chunk(&mut self, keys: &Keys) {
        for &(series, initial_weight) in
            keys.initial_weights.iter().filter(|_| !keys.has_accounting)
        {
            let trust = &mut self.profile.series[series].trust;
            trust.unaccounted = trust.unaccounted.saturating_add(trust.sampled - initial_weight);
        }
    }

    fn take_in(&mut self, keys: &mut Keys, piece: Piece) {
        match piece {
            Piece::Opening(chunk) => {
                self.finish_chunk(keys);
                self.cover(chunk.span.clone());
                self.forget_streamed_labels();
                let mut so_far = std::mem::take(&mut keys.so_far);
                if chunk.is_own {
                    so_far.own_span = Some(cupper_jfr::widen(so_far.own_span, chunk.span.clone()));
                }
                *keys = Keys {
                    functions: vec![None; chunk.methods.len()],
                    stacks: StackKeys::for_stacks(chunk.stack_count),
                    chunk,
                    so_far,
                    ..Keys::default()
                };
            }
            Piece::Stacks(batch) => self.take_stacks(keys, batch),
            Piece::Events(batch) => self.take_events(keys, batch),
        }
    }

    fn take_stacks(&mut self, keys: &mut Keys, mut batch: StackBatch) {
        for cupper_jfr::Frame { method, line, bci, kind } in batch.new_frames {
            let function = &mut keys.functions[method as usize];
            let function = *function
                .get_or_insert_with(|| self.function(&keys.chunk.methods[method as usize]));
            keys.frames.push(self.exact_frame(Frame { function, line, bci, kind: Some(kind) }));
        }
        batch.frames.iter_mut().for_each(|frame| *frame = keys.frames[*frame as usize]);
        let (truncated, mut rest) = (self.marked(StackId::ROOT, "[truncated]"), &batch.frames[..]);
        let mut headings = &batch.stacks[..];
        while !headings.is_empty() {
            // Stacks are interned together, but not with one whose outer frames they have.
            let is_ready = |heading: &&Heading| {
                heading.outer.is_none_or(|outer| (outer.stack as usize) < keys.in_order.len())
            };
            let ready = headings.iter().take(LOOKUPS).take_while(is_ready).count();
            let group = headings.split_off(..ready).unwrap_or_default();
            let stacks = group.iter().map(|heading| match heading.outer {
                Some(Outer { stack, skipped }) => (keys.in_order[stack as usize], skipped),
                None => (if heading.is_truncated { truncated } else { StackId::ROOT }, 0),
            });
            let bases = self.profile.stacks.callers_of(&stacks.collect::<Vec<_>>());
            let frames =
                group.iter().map(|heading| rest.split_off(..heading.length).unwrap_or_default());
            let mut stacks: Vec<_> = bases.into_iter().zip(frames).collect();
            self.profile.stacks.intern_all(&mut stacks);
            for ((stack, _), heading) in stacks.into_iter().zip(group) {
                keys.stacks.insert(heading.key, stack, heading.is_truncated);
                keys.in_order.push(stack);
            }
        }
    }

    fn take_events(&mut self, keys: &mut Keys, batch: EventBatch) {
        keys.classes
            .extend(batch.new_classes.iter().map(|(key, name)| (*key, self.class_frame(name))));
        batch.samples.chunks(LOOKUPS).for_each(|samples| self.take_samples(keys, samples));
        for (event, cause) in &batch.others {
            match *event {
                Event::Sample(sample) => {
                    self.take_samples(keys, &[Sample { failure: Some(cause), ..sample }])
                }
                Event::Loss(loss) => self.take_loss(keys, Loss { cause, ..loss }),
                Event::Accounting(span) => {
                    keys.has_accounting = true;
                    for (kind, _) in span.kinds.iter() {
                        let series = self.series_of(keys, kind, unit_of(kind));
                        self.profile.series[series].trust.add(event);
                    }
                }
                Event::ThreadTime(spent) => self.add_thread_time(keys, spent),
                Event::Pause(pause) => {
                    keys.so_far.has_own_pauses |= keys.chunk.is_own;
                    let is_repeated = keys.so_far.has_own_pauses && keys.is_beside_own();
                    let span = pause.time..pause.time.saturating_add(pause.duration);
                    if let Some(kept) = self.options.filter.clip_span(span).filter(|_| !is_repeated)
                    {
                        let duration = kept.end - kept.start;
                        self.profile.pauses.push(Pause { time: kept.start, duration, ..pause });
                    }
                }
                Event::Release(release) if self.options.filter.ends_before(release.time) => {
                    self.live.add_later_release(release)
                }
                Event::Release(release) => self.live.release(release.id),
                Event::Collections(so_far) if self.options.filter.ends_before(so_far.time) => {
                    self.live.add_later_collections(so_far)
                }
                Event::Collections(so_far) => self.live.count(so_far),
                _ => {}
            }
        }
    }

    /// Adds the part of `spent` that is in the range of time.
    fn add_thread_time(&mut self, keys: &mut Keys, spent: ThreadTime) {
        let span = spent.time..spent.time.saturating_add(spent.duration());
        let Some(kept) = self.options.filter.clip_span(span) else { return };
        let thread = self.thread_of(keys, spent.thread);
        if self.admitted_threads[thread as usize] {
            let sums = self.profile.thread_times.entry(thread).or_default();
            for (sum, part) in sums.iter_mut().zip(spent.clip_to(kept).parts) {
                *sum = sum.saturating_add(part);
            }
        }
    }

    fn take_loss(&mut self, keys: &mut Keys, loss: Loss) {
        let series = self.series_of(keys, loss.kind, unit_of(loss.kind));
        self.profile.series[series].trust.add(&Event::Loss(loss));
        // Objects that were not followed are mostly garbage, so their bytes are no part of the live total.
        if loss.kind == Kind::Live {
            return;
        }
        let stack = self.marked(StackId::ROOT, &Function::format_loss_marker(loss.cause));
        let entry = Entry::new(series, stack, loss.weight, 0);
        let site = Site { thread: self.thread_of(keys, loss.thread), ..entry.site };
        self.admit_all([Entry {
            site,
            time: Some(loss.time),
            lost_samples: loss.samples,
            ..entry
        }]);
    }

    fn take_samples(&mut self, keys: &mut Keys, samples: &[Sample]) {
        let stacks: Vec<_> = samples.iter().map(|sample| keys.stacks.get(sample.stack)).collect();
        let mut entries = Vec::with_capacity(samples.len());
        for (sample, stack) in samples.iter().zip(stacks) {
            match stack {
                None if keys.chunk.is_cut && sample.stack != 0 => {
                    keys.so_far.orphans += u64::from(sample.count)
                }
                _ => entries.extend(self.take_sample(keys, sample, stack.unwrap_or_default())),
            }
        }
        self.admit_all(entries);
    }

    /// Returns its entry, unless that must wait to see whether its object is freed.
    #[inline]
    fn take_sample(
        &mut self,
        keys: &mut Keys,
        sample: &Sample,
        (stack, is_truncated): (StackId, bool),
    ) -> Option<Entry> {
        let mut entry = self.entry(keys, sample, stack);
        if sample.id != 0 {
            if !self.options.filter.ends_before(sample.time) {
                let (labels, imprecise) = (keys.labels_of(sample).into_owned(), sample.imprecise);
                let failure = sample.failure.map(String::from);
                self.live.add(Candidate { entry, labels, imprecise, failure, is_truncated });
            }
            return None;
        }
        let trust = &mut self.profile.series[entry.series].trust;
        trust.add_sample(&Sample { weight: entry.weight.amount, ..*sample }, is_truncated);
        if sample.labels | sample.holder != 0 && self.wants_labels() {
            let key = (sample.labels, sample.holder);
            entry.site.labels = keys.labels.get(&key).copied().unwrap_or_else(|| {
                let number = self.labels(&keys.labels_of(sample));
                *keys.labels.entry(key).or_insert(number)
            });
        }
        Some(entry)
    }

    #[inline]
    fn entry(&mut self, keys: &mut Keys, sample: &Sample, mut stack: StackId) -> Entry {
        if let (StackId::ROOT, Some(cause)) = (stack, sample.failure) {
            stack = self.marked(stack, &format!("[broken: {cause}]"));
        }
        if let Some(&class) = keys.classes.get(&sample.class) {
            stack = self.stack(stack, &[class]);
        }
        let is_bare = sample.weight == 0 && matches!(sample.kind, Kind::Java | Kind::Native);
        let unit = if is_bare { Unit::Samples } else { unit_of(sample.kind) };
        let series = self.series_of(keys, sample.kind, unit);
        let &Sample { time, span, size, id, born, state, .. } = sample;
        let samples = sample.count.into();
        let amount = if unit == Unit::Samples { samples } else { sample.weight };
        if unit == Unit::Bytes && size == 0 && amount > 0 {
            self.profile.series[series].lacks_sizes = true;
        }
        Entry {
            series,
            site: Site { stack, thread: self.thread_of(keys, sample.thread), state, labels: 0 },
            weight: Weight { amount, samples, objects: objects_in(sample) },
            time: Some(time),
            span,
            object: Object { size, id, born, ..Object::default() },
            holder: if sample.holder == 0 { 0 } else { self.thread_of(keys, sample.holder) },
            lost_samples: 0,
        }
    }

    #[inline]
    fn series_of(&mut self, keys: &mut Keys, kind: Kind, unit: Unit) -> usize {
        if let Some((_, series)) = keys.series.iter().find(|(key, _)| *key == (kind, unit)) {
            return *series;
        }
        let is_known = keys.so_far.own_kinds.contains(&kind);
        keys.so_far.own_kinds.extend((keys.chunk.is_own && !is_known).then_some(kind));
        let is_duplicate = is_known && keys.is_beside_own();
        let name = [describe(kind).0, if is_duplicate { "-jdk" } else { "" }].concat();
        let series = self.named_series(&name, kind, unit);
        self.profile.series[series].is_duplicate = is_duplicate;
        self.profile.series[series].is_own |= keys.chunk.is_own;
        keys.series.push(((kind, unit), series));
        keys.initial_weights.push((series, self.profile.series[series].trust.sampled));
        series
    }

    #[inline]
    fn thread_of(&mut self, keys: &mut Keys, key: Key) -> u32 {
        let thread = keys.threads.entry(key);
        *thread
            .or_insert_with(|| keys.chunk.threads.get(&key).map_or(0, |thread| self.thread(thread)))
    }
}
