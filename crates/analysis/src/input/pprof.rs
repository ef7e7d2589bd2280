//! pprof profiles. Each type of value becomes a series.

use std::io::Read;

use anyhow::{Context, Result, bail, ensure};
use cupper_profile::{
    Entry, FrameId, FrameKind, Kind, Label, Loader, Site, StackId, State, Thread, Unit, Weight,
    kind_named, state_name, unit_of,
};
use prost::Message;
use prost::encoding::decode_varint;
use rustc_hash::FxHashMap;

use super::names;
use super::pprof_period::{PeriodEstimator, is_plausible_period};
use crate::pprof::{
    BYTES, Function, Location, NUMBER, RENAMED, STATE, Sample, THREAD, ValueType, field,
};

const LARGEST_PROFILE: u64 = 1 << 30;
const LARGEST_MESSAGE: u64 = 16 << 20;
const MOST_TYPES: usize = 64;
/// What Datadog calls the label for a thread.
const THREAD_NAME: &str = "thread name";
const ANY_FIELD: u8 = 0;

/// A field of the profile: its number, and its value as a number or as bytes.
type Field<'a> = (u8, u64, &'a [u8]);

/// All but the samples and locations, which may come first.
#[derive(Default)]
struct Tables<'a> {
    strings: Vec<&'a [u8]>,
    types: Vec<ValueType>,
    function_names: FxHashMap<u64, u64>,
    /// The fields that are numbers.
    numbers: [u64; field::LAST as usize + 1],
    period_type: ValueType,
}

/// A type of value that becomes a series.
struct Column {
    index: usize,
    series: usize,
    /// How many of the series' unit one of its own is.
    factor: u64,
    /// The columns that count its samples, and its objects.
    counts: Option<usize>,
    objects: Option<usize>,
    /// Whether its values are times from a sampling clock.
    is_clocked: bool,
    /// The period that the file states for it, or zero.
    declared_period: u64,
    /// If it has no counts, the weight of one sample, where the values show that.
    sample_weight: Option<u64>,
    /// The sum of the rows so far.
    total: Weight,
}

impl Column {
    /// Returns its weight in the row `values`, or None unless its value is positive.
    fn get_weight(&self, values: &[i64]) -> Option<Weight> {
        let value = u64::try_from(*values.get(self.index)?).ok().filter(|&value| value > 0)?;
        let amount = value.saturating_mul(self.factor);
        let get_count = |index: usize| values[index].max(0) as u64;
        let inferred_count = self.sample_weight.map_or(1, |weight| amount / weight);
        Some(Weight {
            amount,
            samples: self.counts.map_or(inferred_count, get_count),
            objects: self.objects.map_or(0, get_count),
        })
    }

    /// Derives the period and the sample counts of a column without counts from its values in `profile`.
    fn infer_sample_weight(&mut self, profile: &[u8], loader: &mut Loader) -> Result<()> {
        if self.is_clocked {
            let mut estimator = PeriodEstimator::default();
            for_each_field(profile, field::SAMPLE, |(.., bytes)| {
                if let Some(weight) = self.get_weight(&Sample::decode(bytes)?.values) {
                    estimator.add_amount(weight.amount);
                }
                Ok(())
            })?;
            self.sample_weight = estimator.find_exact_period(self.declared_period);
            loader.set_period(
                self.series,
                self.sample_weight.unwrap_or(estimator.get_fallback_period()),
            );
        }
        if self.sample_weight.is_none() {
            loader.mark_sample_count_unknown(self.series);
        }
        Ok(())
    }
}

/// Whether `head` can be the start of a profile, and is no text.
pub fn may_begin(mut head: &[u8]) -> bool {
    let is_binary = head.iter().take(32).any(|&byte| byte < b'\t');
    is_binary && (0..2).all(|_| head.is_empty() || next_field(&mut head).is_ok() || head.is_empty())
}

/// Leaves nothing of `rest` if the field is only cut short.
fn next_field<'a>(rest: &mut &'a [u8]) -> Result<Field<'a>> {
    let key = *rest.first().context("a field is missing")?;
    let (number, encoding) = (key >> 3, key & 7);
    ensure!(
        (1..0x10).contains(&number) && matches!(encoding, NUMBER | BYTES),
        "a field is none of pprof's"
    );
    *rest = &rest[1..];
    let value = decode_varint(rest)?;
    let length = if encoding == BYTES { value } else { 0 };
    ensure!(length <= LARGEST_MESSAGE, "a field is larger than 16 MB");
    let bytes = rest.split_off(..length as usize).ok_or_else(|| *rest = &[]);
    Ok((number, value, bytes.ok().context("a field is cut short")?))
}

fn for_each_field<'a>(
    bytes: &'a [u8],
    wanted: u8,
    mut each: impl FnMut(Field<'a>) -> Result<()>,
) -> Result<()> {
    let mut rest = bytes;
    while !rest.is_empty() {
        let offset = bytes.len() - rest.len();
        next_field(&mut rest)
            .and_then(
                |field| if wanted == ANY_FIELD || wanted == field.0 { each(field) } else { Ok(()) },
            )
            .with_context(|| format!("damaged at byte {offset}"))?;
    }
    Ok(())
}

pub fn read(input: impl Read, loader: &mut Loader) -> Result<Vec<String>> {
    let (mut bytes, mut tables) = (Vec::new(), Tables::default());
    input.take(LARGEST_PROFILE).read_to_end(&mut bytes)?;
    ensure!((bytes.len() as u64) < LARGEST_PROFILE, "it is larger than 1 GB when unpacked");
    for_each_field(&bytes, ANY_FIELD, |field| tables.add(field))?;
    // A few bytes can name many frames, so what they come to is held to a multiple.
    let mut budget = (16 << 20) + 64 * bytes.len();
    let mut columns = tables.columns(loader)?;
    let locations = tables.locations(&bytes, loader)?;
    for column in columns.iter_mut().filter(|column| column.counts.is_none()) {
        column.infer_sample_weight(&bytes, loader)?;
    }
    if let (time @ 1.., duration) =
        (tables.numbers[field::TIME as usize], tables.numbers[field::DURATION as usize])
    {
        loader.cover(time..time.saturating_add(duration));
    }
    let (mut frames, mut threads, mut negative) = (Vec::new(), FxHashMap::default(), 0);
    for_each_field(&bytes, field::SAMPLE, |(.., bytes)| {
        let sample = Sample::decode(bytes)?;
        ensure!(
            sample.values.len() == tables.types.len(),
            "a sample has the wrong number of values"
        );
        frames.clear();
        for id in &sample.locations {
            let more = locations.get(id).context("a sample has an unknown location")?;
            budget = budget
                .checked_sub(more.len())
                .context("its stacks are out of all proportion to its size")?;
            frames.extend_from_slice(more);
        }
        let label = |key: &str| {
            sample
                .labels
                .iter()
                .find(|label| tables.string(label.key) == key.as_bytes())
                .map(|label| label.text)
        };
        let thread = label(THREAD).or(label(THREAD_NAME)).map_or(0, |name| {
            *threads.entry(name).or_insert_with(|| loader.thread(&tables.thread(name)))
        });
        let state = label(STATE).map(|name| tables.string(name));
        let state = State::ALL
            .into_iter()
            .map(|(state, _)| state)
            .find(|known| Some(state_name(*known).as_bytes()) == state);
        let site = Site {
            stack: loader.stack(StackId::ROOT, &frames),
            thread,
            state: state.unwrap_or_default(),
            labels: if loader.wants_labels() {
                loader.labels(&tables.labels(&sample, &mut budget)?)
            } else {
                0
            },
        };
        for column in &mut columns {
            negative += u64::from(sample.values[column.index] < 0);
            if let Some(weight) = column.get_weight(&sample.values) {
                column.total += weight;
                loader.add(Entry { site, weight, ..Entry::new(column.series, site.stack, 0, 0) });
            }
        }
        Ok(())
    })?;
    for Column { series, declared_period, total, .. } in
        columns.iter().filter(|column| column.counts.is_some())
    {
        if is_plausible_period(*declared_period, total.amount, total.samples) {
            loader.set_period(*series, *declared_period);
        }
    }
    Ok((negative > 0).then(|| format!("skipped {negative} negative values")).into_iter().collect())
}

impl<'a> Tables<'a> {
    fn add(&mut self, (number, value, bytes): Field<'a>) -> Result<()> {
        match number {
            field::SAMPLE_TYPE if self.types.len() == MOST_TYPES => {
                bail!("there are over {MOST_TYPES} types of value")
            }
            field::SAMPLE_TYPE => self.types.push(ValueType::decode(bytes)?),
            field::PERIOD_TYPE => self.period_type = ValueType::decode(bytes)?,
            field::STRING => self.strings.push(bytes),
            field::FUNCTION => {
                let Function { id, name, system_name } = Function::decode(bytes)?;
                self.function_names.insert(id, if name == 0 { system_name } else { name });
            }
            _ => self.numbers[number as usize] = value,
        }
        Ok(())
    }

    fn string(&self, index: u64) -> &'a [u8] {
        self.strings.get(index as usize).copied().unwrap_or_default()
    }

    fn text(&self, index: u64) -> std::borrow::Cow<'a, str> {
        String::from_utf8_lossy(self.string(index))
    }

    fn thread(&self, name: u64) -> Thread {
        let name = self.text(name);
        names::thread(&name).unwrap_or_else(|| Thread { name: name.into(), ..Thread::default() })
    }

    /// Those whose values are text, but for the thread and its state.
    fn labels(&self, sample: &Sample, budget: &mut usize) -> Result<Vec<Label>> {
        let mut labels = Vec::new();
        for label in sample.labels.iter().filter(|label| label.text != 0) {
            *budget = budget
                .checked_sub((self.string(label.key).len() + self.string(label.text).len()) / 16)
                .context("its labels are out of all proportion to its size")?;
            let key = self.text(label.key);
            if ![THREAD, THREAD_NAME, STATE].contains(&&*key) {
                let renamed = RENAMED.iter().find(|(_, other)| *other == key);
                let key = renamed.map_or(&*key, |(own, _)| own);
                labels.push((key.into(), self.text(label.text).into()));
            }
        }
        Ok(labels)
    }

    /// The default type comes first, which is the last unless one is named.
    fn columns(&self, loader: &mut Loader) -> Result<Vec<Column>> {
        ensure!(!self.types.is_empty(), "damaged at byte 0: it has no types of value");
        let name = |index: usize| self.text(self.types[index].name);
        let is_last = |index: usize| index + 1 == self.types.len();
        let unit = |index: usize| match &*self.text(self.types[index].unit) {
            "nanoseconds" => (Unit::Nanoseconds, 1),
            "microseconds" => (Unit::Nanoseconds, 1_000),
            "milliseconds" => (Unit::Nanoseconds, 1_000_000),
            "seconds" => (Unit::Nanoseconds, 1_000_000_000),
            "bytes" => (Unit::Bytes, 1),
            _ if kind_named(&name(index)).map(unit_of) == Some(Unit::Count) => (Unit::Count, 1),
            _ if is_last(index) && name(index).ends_with("-objects") => (Unit::Count, 1),
            _ => (Unit::Samples, 1),
        };
        let is_count = |index: &usize| unit(*index).0 == Unit::Samples;
        // Counts come just before what they count: of samples, of objects, or both in that order.
        let before = |index: usize| index.checked_sub(1).filter(is_count);
        let objects = |index: usize| {
            before(index)
                .filter(|&count| unit(index).0 == Unit::Bytes && name(count).ends_with("objects"))
        };
        let counts = |index: usize| {
            let samples = objects(index).and_then(before).filter(|&count| name(count) == "samples");
            Some(index).filter(is_count).or(samples).or(before(index))
        };
        let mut indexes: Vec<_> = (0..self.types.len()).rev().collect();
        let amounts = (0..self.types.len()).filter(|index| !is_count(index));
        let beside: Vec<_> = amounts.flat_map(|index| [counts(index), objects(index)]).collect();
        indexes.retain(|index| !beside.contains(&Some(*index)));
        indexes.sort_by_key(|&index| {
            self.types[index].name != self.numbers[field::DEFAULT_SAMPLE_TYPE as usize]
        });
        let column = |index: usize| {
            let (name, (unit, factor)) = (name(index), unit(index));
            let kind = kind_named(&name).unwrap_or(Kind::Other);
            let has_period = self.period_type == self.types[index];
            let period = if has_period { self.numbers[field::PERIOD as usize] } else { 0 };
            Column {
                index,
                series: loader.named_series(&name, kind, unit),
                factor,
                counts: counts(index),
                objects: objects(index),
                is_clocked: kind.is_periodic() && unit == Unit::Nanoseconds,
                declared_period: period.saturating_mul(factor),
                sample_weight: None,
                total: Weight::default(),
            }
        };
        Ok(indexes.into_iter().map(column).collect())
    }

    /// The frames of each location, innermost first.
    fn locations(
        &self,
        profile: &[u8],
        loader: &mut Loader,
    ) -> Result<FxHashMap<u64, Vec<FrameId>>> {
        let (mut locations, mut functions) = (FxHashMap::default(), FxHashMap::default());
        for_each_field(profile, field::LOCATION, |(.., bytes)| {
            let location = Location::decode(bytes)?;
            let mut frames = Vec::new();
            for (depth, line) in location.lines.iter().enumerate() {
                let name = self.function_names.get(&line.function).copied().unwrap_or(0);
                let function = *functions.entry(name).or_insert_with(|| {
                    let name = if self.string(name).is_empty() {
                        "[unknown]".into()
                    } else {
                        self.text(name)
                    };
                    loader.function(&names::method(&name, false))
                });
                let kind = (depth + 1 < location.lines.len()).then_some(FrameKind::Inlined);
                frames.push(loader.frame(function, line.line.try_into().unwrap_or(0), kind));
            }
            if frames.is_empty() {
                let function =
                    loader.function(&names::method(&format!("{:#x}", location.address), false));
                frames.push(loader.frame(function, 0, None));
            }
            locations.insert(location.id, frames);
            Ok(())
        })?;
        Ok(locations)
    }
}
