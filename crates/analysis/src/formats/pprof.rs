//! pprof's gzipped protocol buffer, with each sample's thread and state among its labels.

use std::io::{self, Write};
use std::ops::Range;

use cupper_profile::{Detail, FrameId, Labelling, Profile, StackId, Unit, state_name};
use prost::Message;
use prost::encoding::{encode_varint, encoded_len_varint};
use rustc_hash::FxHashMap;

use super::gzip::{BLOCK, Gzip};
use crate::pprof::{
    BYTES, Function, Label, Line, Location, NUMBER, RENAMED, STATE, Sample, THREAD, ValueType,
    field,
};

pub fn detail() -> Detail {
    Detail { lines: true, threads: true, labels: Labelling::All, ..Detail::default() }
}

pub fn write(profile: &Profile, output: impl Write) -> io::Result<()> {
    let (mut writer, series) = (PprofWriter::new(profile, output), profile.main());
    writer.value_type("samples", "count");
    let has_objects = series.has_objects() && !series.counts_objects;
    let has_amounts = series.unit() != Unit::Samples;
    if has_objects {
        writer.value_type(&format!("{}-objects", series.name), "count");
    }
    if has_amounts {
        writer.value_type(&series.name, series.unit().name());
        writer.period(&series.name, series.unit().name(), series.trust.period().unwrap_or(0));
    }
    profile.span.clone().into_iter().for_each(|span| writer.span(span));
    let trust = writer.string(&cupper_export::printable(&series.trust.to_string()));
    writer.number(field::COMMENT, trust);
    let has_states = series.sites().any(|(site, _)| site.state != Default::default());
    let (mut values, mut result) = (Vec::new(), Ok(()));
    profile.for_each_site(series, |site, weight, frames| {
        values.clear();
        values.push(if has_amounts { weight.samples } else { weight.amount });
        values.extend(has_objects.then_some(weight.objects));
        values.extend(has_amounts.then_some(weight.amount));
        let ours = [
            (site.thread != 0).then(|| (THREAD, profile.thread(site.thread).name.as_str())),
            has_states.then(|| (STATE, state_name(site.state))),
        ];
        let own = profile.labels(site.labels).map(|(key, value)| {
            let renamed = RENAMED.iter().find(|(taken, _)| taken == key);
            (renamed.map_or(key.as_str(), |(_, other)| other), value.as_str())
        });
        if result.is_ok() {
            result = writer.sample_of(frames, &values, ours.into_iter().flatten().chain(own));
        }
    });
    result.and_then(|()| writer.finish())
}

/// Writes samples with the stacks of a profile as gzipped pprof.
pub struct PprofWriter<'a, W: Write> {
    profile: &'a Profile,
    output: Gzip<W>,
    bytes: Vec<u8>,
    strings: FxHashMap<String, u64>,
    /// Each frame's location, as its bytes and how many they are. They are none until a sample has it.
    locations: Vec<([u8; 7], u8)>,
    stack: Vec<u8>,
    sample: Sample,
}

impl<'a, W: Write> PprofWriter<'a, W> {
    /// A writer that has no samples yet.
    pub fn new(profile: &'a Profile, output: W) -> Self {
        let mut writer = Self {
            profile,
            output: Gzip::new(output),
            bytes: Vec::new(),
            strings: FxHashMap::default(),
            locations: vec![Default::default(); profile.frames().len()],
            stack: Vec::new(),
            sample: Sample::default(),
        };
        writer.string("");
        writer
    }

    /// Declares the next of each sample's values.
    pub fn value_type(&mut self, name: &str, unit: &str) {
        let value_type = ValueType { name: self.string(name), unit: self.string(unit) };
        self.message(field::SAMPLE_TYPE, &value_type);
    }

    /// Says what lies between two samples.
    pub fn period(&mut self, name: &str, unit: &str, period: u64) {
        let value_type = ValueType { name: self.string(name), unit: self.string(unit) };
        self.message(field::PERIOD_TYPE, &value_type);
        self.number(field::PERIOD, period);
    }

    /// Says what time the samples cover.
    pub fn span(&mut self, span: Range<u64>) {
        self.number(field::TIME, span.start);
        self.number(field::DURATION, span.end - span.start);
    }

    /// Adds a sample, with a value of each type.
    pub fn sample<'l>(
        &mut self,
        stack: StackId,
        values: &[u64],
        labels: impl IntoIterator<Item = (&'l str, &'l str)>,
    ) -> io::Result<()> {
        self.sample_of(&self.profile.stacks().frames(stack).collect::<Vec<_>>(), values, labels)
    }

    fn sample_of<'l>(
        &mut self,
        frames: &[FrameId],
        values: &[u64],
        labels: impl IntoIterator<Item = (&'l str, &'l str)>,
    ) -> io::Result<()> {
        let mut sample = std::mem::take(&mut self.sample);
        sample.clear();
        sample.values.extend(values.iter().map(|&value| value.min(i64::MAX as u64) as i64));
        for (key, text) in labels {
            sample.labels.push(Label { key: self.string(key), text: self.string(text) });
        }
        let length = self.pack_locations(frames);
        self.bytes.push(field::SAMPLE << 3 | BYTES);
        let whole = 1 + encoded_len_varint(length as u64) + length + sample.encoded_len();
        encode_varint(whole as u64, &mut self.bytes);
        self.bytes.push(Sample::LOCATIONS << 3 | BYTES);
        encode_varint(length as u64, &mut self.bytes);
        self.bytes.extend(&self.stack[..length]);
        sample.encode(&mut self.bytes).expect("a vector grows");
        self.sample = sample;
        if self.bytes.len() < BLOCK { Ok(()) } else { self.output.add(&mut self.bytes) }
    }

    /// Puts them at the start of `stack`, and returns their length. They are most of a file, so each is
    /// encoded only once.
    fn pack_locations(&mut self, frames: &[FrameId]) -> usize {
        self.stack.resize(self.stack.len().max(7 * frames.len()), 0);
        let stack = &mut self.stack[..];
        frames.iter().fold(0, |end, &id| {
            let (bytes, length) = &mut self.locations[id as usize];
            if *length == 0 {
                encode_varint(u64::from(id) + 1, &mut &mut bytes[..]);
                *length = encoded_len_varint(u64::from(id) + 1) as u8;
            }
            stack[end..][..7].copy_from_slice(bytes);
            end + usize::from(*length)
        })
    }

    /// Names the frames that the samples have.
    pub fn finish(mut self) -> io::Result<()> {
        let (profile, locations) = (self.profile, std::mem::take(&mut self.locations));
        let mut is_named = vec![false; profile.functions().len()];
        for (id, frame) in
            (1..).zip(profile.frames()).filter(|(id, _)| locations[*id as usize - 1].1 > 0)
        {
            let function = u64::from(frame.function) + 1;
            if !std::mem::replace(&mut is_named[frame.function as usize], true) {
                let name = self.string(&profile.function(frame.function).name);
                self.message(field::FUNCTION, &Function { id: function, name, system_name: 0 });
            }
            let lines = vec![Line { function, line: frame.line.into() }];
            self.message(field::LOCATION, &Location { id, address: 0, lines });
        }
        self.output.finish(&self.bytes)
    }

    /// The index of `text`, which joins the table if it is new.
    fn string(&mut self, text: &str) -> u64 {
        if let Some(index) = self.strings.get(text) {
            return *index;
        }
        self.bytes.push(field::STRING << 3 | BYTES);
        encode_varint(text.len() as u64, &mut self.bytes);
        self.bytes.extend(text.as_bytes());
        let index = self.strings.len() as u64;
        *self.strings.entry(text.into()).or_insert(index)
    }

    fn number(&mut self, field: u8, value: u64) {
        self.bytes.push(field << 3 | NUMBER);
        encode_varint(value, &mut self.bytes);
    }

    fn message(&mut self, field: u8, message: &impl Message) {
        self.bytes.push(field << 3 | BYTES);
        message.encode_length_delimited(&mut self.bytes).expect("a vector grows");
    }
}
