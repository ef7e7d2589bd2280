//! Profiles, read back.

use std::collections::HashMap;
use std::fs::File;
use std::path::Path;
use std::rc::Rc;

use cupper_jfr::{Accounting, Event, Frame, Kind, Label, Method, Reader, State};

use super::{Share, Weights};

/// Collapsed stacks: frames from root to leaf, and a number.
#[derive(Debug)]
pub struct Collapsed(pub Vec<(String, u64)>);

impl Collapsed {
    pub fn parse(text: &str) -> Self {
        let line = |line: &str| {
            line.rsplit_once(' ')
                .map(|(stack, number)| (stack.into(), number.parse().unwrap()))
                .unwrap()
        };
        Self(text.lines().map(line).collect())
    }

    pub fn total(&self) -> f64 {
        self.sum(|_| true)
    }

    pub fn sum(&self, wanted: impl Fn(&str) -> bool) -> f64 {
        self.0.iter().filter(|(stack, _)| wanted(stack)).map(|(_, number)| *number as f64).sum()
    }

    /// The sum over stacks that hold this frame.
    pub fn under(&self, frame: &str) -> f64 {
        self.sum(|stack| stack.split(';').any(|found| found == frame))
    }
}

pub type NamedFrame = (Rc<Method>, Frame);

/// A recording, with its constants spelt out.
#[derive(Debug, Default)]
pub struct Recording {
    pub samples: Vec<Sample>,
    pub accounting: Vec<Accounting>,
    /// Each thread's name, and the parts of its wall time.
    pub thread_times: Vec<(String, [u64; 6])>,
    pub lost_samples: u64,
    pub pauses: Vec<u64>,
    pub chunks: usize,
}

#[derive(Debug)]
pub struct Sample {
    pub kind: Kind,
    pub state: State,
    pub time: u64,
    pub count: u32,
    pub weight: u64,
    pub thread: String,
    pub java_id: Option<u64>,
    pub is_virtual: bool,
    /// Innermost first.
    pub frames: Vec<NamedFrame>,
    pub is_whole: bool,
    pub is_imprecise: bool,
    pub failure: Option<String>,
    pub class: String,
    pub holder: Option<String>,
    pub labels: Vec<Label>,
}

impl Sample {
    /// From root to leaf, for messages.
    pub fn names(&self) -> String {
        self.frames
            .iter()
            .rev()
            .map(|(method, _)| method.name.as_str())
            .collect::<Vec<_>>()
            .join(";")
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.iter().find(|(known, _)| known == key).map(|(_, value)| value.as_str())
    }

    pub fn has(&self, method: &str) -> bool {
        self.frames.iter().any(|(found, _)| found.name == method)
    }
}

impl Recording {
    /// Empty if the file is not there yet.
    pub fn read(path: &Path) -> Self {
        Self::read_as(path, false)
    }

    /// Likewise, but a chunk's samples of one kind, thread and stack become one, which counts their events.
    pub fn read_distinct(path: &Path) -> Self {
        Self::read_as(path, true)
    }

    fn read_as(path: &Path, is_distinct: bool) -> Self {
        let mut recording = Self::default();
        let Some(file) = File::open(path).ok().filter(|file| file.metadata().unwrap().len() > 0)
        else {
            return recording;
        };
        let mut reader = Reader::new(file);
        while let Some(chunk) = reader.next_chunk().unwrap() {
            recording.chunks += 1;
            let methods: Vec<_> = chunk.methods().iter().cloned().map(Rc::new).collect();
            let mut places = HashMap::new();
            let add = |event: Event| match event {
                Event::Sample(mut sample) => {
                    if is_distinct {
                        let key = (sample.kind, sample.thread, sample.stack);
                        let place = *places.entry(key).or_insert(recording.samples.len());
                        if let Some(first) = recording.samples.get_mut(place) {
                            return first.count += 1;
                        }
                        sample.count = 1;
                    }
                    let (stack, thread) = (
                        chunk.stack(sample.stack),
                        chunk.thread(sample.thread).cloned().unwrap_or_default(),
                    );
                    recording.samples.push(Sample {
                        kind: sample.kind,
                        state: sample.state,
                        time: sample.time,
                        count: sample.count,
                        weight: sample.weight,
                        thread: thread.name.clone(),
                        java_id: thread.java_id,
                        is_virtual: thread.is_virtual,
                        frames: stack
                            .frames
                            .iter()
                            .map(|frame| (methods[frame.method as usize].clone(), *frame))
                            .collect(),
                        is_whole: sample.failure.is_none() && !stack.truncated,
                        is_imprecise: sample.imprecise,
                        failure: sample.failure.map(String::from),
                        class: chunk.class(sample.class).unwrap_or_default().into(),
                        holder: chunk.thread(sample.holder).map(|holder| holder.name.clone()),
                        labels: chunk.labels(sample.labels).into(),
                    });
                }
                Event::Loss(loss) => recording.lost_samples += u64::from(loss.samples),
                Event::ThreadTime(spent) => recording
                    .thread_times
                    .push((chunk.thread(spent.thread).unwrap().name.clone(), spent.parts)),
                Event::Pause(pause) => recording.pauses.push(pause.duration),
                Event::Accounting(span) => recording.accounting.push(span),
                _ => {}
            };
            chunk.for_each_event(add).unwrap();
        }
        recording
    }

    /// Takes in the samples of `other`, and its count of lost ones.
    pub fn absorb(&mut self, other: Self) {
        self.samples.extend(other.samples);
        self.lost_samples += other.lost_samples;
    }

    /// The weight of the samples that are wanted.
    pub fn sum(&self, wanted: impl Fn(&Sample) -> bool) -> f64 {
        self.samples.iter().filter(|sample| wanted(sample)).map(|sample| sample.weight as f64).sum()
    }

    /// The weights of the samples that match `filter`. A coalesced event counts as all its samples.
    pub fn get_weights(&self, filter: impl Fn(&Sample) -> bool) -> Weights {
        let samples = self.samples.iter().filter(|sample| filter(sample));
        samples.fold(Weights::default(), |weights, sample| {
            let count = f64::from(sample.count.max(1));
            weights + Weights::uniform(count, sample.weight as f64 / count)
        })
    }

    /// The share of the samples that match `part` among those that match `whole`.
    pub fn get_share(
        &self,
        part: impl Fn(&Sample) -> bool,
        whole: impl Fn(&Sample) -> bool,
    ) -> Share {
        let part = self.get_weights(|sample| whole(sample) && part(sample));
        Share { part, whole: self.get_weights(whole) }
    }

    /// The samples' times, in order.
    pub fn times(&self) -> Vec<u64> {
        let mut times: Vec<_> = self.samples.iter().map(|sample| sample.time).collect();
        times.sort_unstable();
        times
    }
}
