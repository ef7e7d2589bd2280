//! Parquet: a row for each sample, written as they are read.

use std::fs::File;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread::{self, JoinHandle};

use cupper_profile::{Detail, Entry, Labelling, Profile, SPAN_ID, TRACE_ID, state_name};
use parquet::basic::Compression;
use parquet::data_type::{ByteArray, ByteArrayType, Int64Type};
use parquet::errors::Result;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::{SerializedColumnWriter, SerializedFileWriter};
use parquet::schema::parser::parse_message_type;
use rustc_hash::FxHashMap;

/// Spark reads no finer time than microseconds.
const SCHEMA: &str = "message sample {
    optional int64 time (TIMESTAMP(MICROS, true));
    required int64 span;
    required int64 samples;
    required int64 weight;
    optional int64 tid;
    optional int64 line;
    optional int64 size;
    optional binary event (STRING);
    optional binary unit (STRING);
    optional binary thread (STRING);
    optional binary state (STRING);
    optional binary method (STRING);
    optional binary trace_id (STRING);
    optional binary span_id (STRING);
    required group labels (MAP) {
        repeated group key_value { required binary key (STRING); required binary value (STRING); }
    }
    required group stack (LIST) { repeated group list { required binary element (STRING); } }
}";

/// A group of rows ends when their stacks have this many frames.
const GROUP_FRAMES: usize = 1 << 22;
/// How many values are handed over at once.
const BATCH: usize = 1 << 14;

pub fn detail() -> Detail {
    Detail { threads: true, lines: true, labels: Labelling::Streamed, ..Detail::default() }
}

/// Gathers groups of rows, which another thread encodes.
pub struct Rows {
    group: Group,
    groups: SyncSender<Group>,
    /// Groups come back empty, since growing new ones leaves the allocator with much that it cannot use.
    spares: Receiver<Group>,
    encoder: JoinHandle<Result<()>>,
    indexes: FxHashMap<String, u32>,
    /// The text of each of the profile's frames.
    names: Vec<u32>,
}

/// The columns in their order, with names as indexes of the texts that this group and earlier ones brought.
#[derive(Default)]
struct Group {
    new_texts: Vec<ByteArray>,
    numbers: Vec<[Option<i64>; 7]>,
    words: Vec<[Option<u32>; 5]>,
    ids: Vec<[Option<ByteArray>; 2]>,
    /// Each key and value, or one nothing for a row without any; and whether it goes on from the last.
    labels: Vec<(Option<[ByteArray; 2]>, bool)>,
    /// The stacks' frames from leaf to root, and where each stack ends.
    frames: Vec<u32>,
    ends: Vec<usize>,
}

impl Rows {
    pub fn new(file: File) -> Result<Self> {
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_dictionary_page_size_limit(16 << 20)
            .set_column_statistics_enabled(
                vec!["stack".into(), "list".into(), "element".into()].into(),
                EnabledStatistics::None,
            );
        let mut writer = SerializedFileWriter::new(
            file,
            Arc::new(parse_message_type(SCHEMA)?),
            Arc::new(properties.build()),
        )?;
        let (groups, received) = mpsc::sync_channel::<Group>(0);
        let (emptied, spares) = mpsc::channel();
        let encoder = thread::Builder::new().spawn(move || {
            let mut texts = Vec::new();
            for mut group in received {
                texts.append(&mut group.new_texts);
                group.write(&texts, &mut writer)?;
                group.clear();
                let _ = emptied.send(group);
            }
            writer.close().map(drop)
        })?;
        let (group, indexes, names) = Default::default();
        Ok(Self { group, groups, spares, encoder, indexes, names })
    }

    pub fn add(&mut self, profile: &Profile, entry: &Entry) {
        for id in self.names.len()..profile.frames().len() {
            let name = self.text(&profile.function(profile.frame(id as u32).function).name);
            self.names.push(name);
        }
        let (site, series) = (entry.site, &profile.series()[entry.series]);
        let (thread, leaf) =
            (profile.thread(site.thread), profile.innermost_code(series, site.stack));
        let known = |number: u64| Some(number).filter(|&number| number != 0);
        let (time, line) =
            (entry.time.map(|time| time / 1000), known(profile.frame(leaf).line.into()));
        let numbers = [
            time,
            Some(entry.span),
            Some(entry.weight.samples),
            Some(entry.weight.amount),
            known(thread.tid),
            line,
            known(entry.object.size),
        ];
        self.group
            .numbers
            .push(numbers.map(|number| number.map(|number| number.min(i64::MAX as u64) as i64)));
        let thread = (site.thread != 0).then_some(thread.name.as_str());
        let words = [
            Some(series.name.as_str()),
            Some(series.unit().name()),
            thread,
            Some(state_name(site.state)),
        ];
        let [event, unit, thread, state] = words.map(|word| word.map(|word| self.text(word)));
        self.group.words.push([event, unit, thread, state, Some(self.names[leaf as usize])]);
        self.group.add_labels(profile, site.labels);

        let Group { frames, ends, labels, .. } = &mut self.group;
        frames.extend(profile.stacks().frames(site.stack).map(|id| self.names[id as usize]));
        ends.push(frames.len());
        if frames.len() + 32 * labels.len() >= GROUP_FRAMES {
            self.end_group();
        }
    }

    pub fn finish(mut self) -> Result<()> {
        if !self.group.ends.is_empty() {
            self.end_group();
        }
        drop(self.groups);
        self.encoder.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    fn text(&mut self, text: &str) -> u32 {
        self.indexes.get(text).copied().unwrap_or_else(|| {
            let index = self.indexes.len() as u32;
            self.group.new_texts.push(text.into());
            *self.indexes.entry(text.into()).or_insert(index)
        })
    }

    /// If the encoder has failed, `finish` says why.
    fn end_group(&mut self) {
        let _ = self.groups.send(std::mem::take(&mut self.group));
        self.group = self.spares.try_recv().unwrap_or_default();
    }
}

impl Group {
    fn clear(&mut self) {
        self.numbers.clear();
        self.words.clear();
        self.ids.clear();
        self.labels.clear();
        self.frames.clear();
        self.ends.clear();
    }

    /// Their values may all differ, so they do not join `texts`.
    fn add_labels(&mut self, profile: &Profile, labels: u32) {
        self.ids.push([TRACE_ID, SPAN_ID].map(|key| profile.label(labels, key).map(Into::into)));
        let start = self.labels.len();
        for (key, value) in
            profile.labels(labels).filter(|(key, _)| key != TRACE_ID && key != SPAN_ID)
        {
            let pair = [key, value].map(|text| text.as_str().into());
            self.labels.push((Some(pair), self.labels.len() > start));
        }
        if self.labels.len() == start {
            self.labels.push((None, false));
        }
    }

    fn write(&self, texts: &[ByteArray], writer: &mut SerializedFileWriter<File>) -> Result<()> {
        let (mut group, mut index) = (writer.next_row_group()?, 0);
        while let Some(mut column) = group.next_column()? {
            match index {
                0..7 => {
                    let (values, levels) = present(self.numbers.iter().map(|row| row[index]));
                    column.typed::<Int64Type>().write_batch(&values, Some(&levels), None)?;
                }
                7..12 => {
                    let text =
                        |row: &[Option<u32>; _]| Some(texts[row[index - 7]? as usize].clone());
                    write_texts(&mut column, self.words.iter().map(text), None)?
                }
                12..14 => write_texts(
                    &mut column,
                    self.ids.iter().map(|row| row[index - 12].clone()),
                    None,
                )?,
                14..16 => {
                    let texts = self
                        .labels
                        .iter()
                        .map(|(pair, _)| Some(pair.as_ref()?[index - 14].clone()));
                    let repeats: Vec<_> =
                        self.labels.iter().map(|(_, goes_on)| (*goes_on).into()).collect();
                    write_texts(&mut column, texts, Some(&repeats))?
                }
                _ => self.write_stacks(&mut column, texts)?,
            }
            column.close()?;
            index += 1;
        }
        group.close().map(drop)
    }

    fn write_stacks(&self, column: &mut SerializedColumnWriter, texts: &[ByteArray]) -> Result<()> {
        let (mut values, mut repeats, mut start) = (Vec::new(), Vec::new(), 0);
        for &end in &self.ends {
            let frames = self.frames[std::mem::replace(&mut start, end)..end].iter().rev();
            values.extend(frames.map(|&text| texts[text as usize].clone()));
            repeats.push(0);
            repeats.resize(values.len(), 1);
            // A batch must end with a row.
            if values.len() >= BATCH || end == self.frames.len() {
                let levels = vec![1; values.len()];
                column.typed::<ByteArrayType>().write_batch(
                    &values,
                    Some(&levels),
                    Some(&repeats),
                )?;
                values.clear();
                repeats.clear();
            }
        }
        Ok(())
    }
}

/// The values that are there, and a level for each that says whether it is.
fn present<T>(values: impl Iterator<Item = Option<T>>) -> (Vec<T>, Vec<i16>) {
    let mut levels = Vec::new();
    (values.inspect(|value| levels.push(value.is_some().into())).flatten().collect(), levels)
}

fn write_texts(
    column: &mut SerializedColumnWriter,
    texts: impl Iterator<Item = Option<ByteArray>>,
    repeats: Option<&[i16]>,
) -> Result<()> {
    let (values, levels) = present(texts);
    column.typed::<ByteArrayType>().write_batch(&values, Some(&levels), repeats).map(drop)
}
