//! The events that cupper knows.

use rustc_hash::FxHashMap;

use super::samples::{self, Meaning, Settings};
use super::types::{MOST_FIELDS, Values};
use super::{Chunk, Error};
use crate::header::Header;
use crate::{
    Accounting, Body, CodeHeap, CodeSample, Collections, Event, Key, Kind, Loss, Pause, Release,
    Sample, ThreadTime, VmFlag,
};

type Numbers = [u64; MOST_FIELDS];
/// Makes an event of the texts in the first two fields, and of the numbers.
type Build = for<'a> fn([Option<&'a str>; 2], Numbers, &Header) -> Event<'a>;

#[derive(Clone, Copy)]
enum Role {
    Sample(Meaning),
    Setting,
    Other(Build),
}

const LOST: &str = "cause kind startTime eventThread lostSamples lostTime weight";

/// Each type's name, the fields that are wanted of it, and what becomes of those.
const KNOWN: [(&str, &str, Role); 11] = [
    ("jdk.ActiveSetting", "name value id", Role::Setting),
    ("jdk.CPUTimeSamplesLost", LOST, Role::Other(loss)),
    ("cupper.SamplesLost", LOST, Role::Other(loss)),
    ("jdk.GCPhasePause", "startTime duration gcId", Role::Other(pause)),
    ("cupper.Release", "startTime id", Role::Other(release)),
    (
        "cupper.Collections",
        "startTime jvm count confirmedCount maxHeapBytes",
        Role::Other(collections),
    ),
    (
        "cupper.Accounting",
        "kinds startTime unsampledThreads duration processCpu profilerCpu excludedCpu cpuPeriod wallPeriod javaPeriod nativePeriod safepointPeriod",
        Role::Other(accounting),
    ),
    (
        "cupper.ThreadTime",
        "startTime eventThread onCpu waitingForCpu stopped blocked waiting io",
        Role::Other(thread_time),
    ),
    (
        "cupper.CodeSample",
        "startTime stackTrace compileId tier osr address size codeStart codeSize",
        Role::Other(code_sample),
    ),
    (
        "cupper.CodeHeap",
        "name startTime address reserved extent used optimized newlyOptimized",
        Role::Other(code_heap),
    ),
    ("cupper.VmFlag", "name startTime value", Role::Other(vm_flag)),
];

pub(super) struct Decoder<'c, 'r> {
    pub chunk: &'c Chunk<'r>,
    pub settings: &'c mut Settings,
    /// The least weight of a CPU sample so far.
    cpu_period: Option<u64>,
}

impl Chunk<'_> {
    /// Passes `each` the events that cupper knows, in the order of the file, up to any damage.
    pub fn for_each_event(&self, mut each: impl FnMut(Event)) -> Result<(), Error> {
        let samples =
            samples::KNOWN.map(|(name, fields, meaning)| (name, fields, Role::Sample(meaning)));
        let plans = samples.into_iter().chain(KNOWN).filter_map(|(name, fields, role)| {
            let plan = self.types.plan(name, fields);
            Some((plan.type_id?, (plan, role)))
        });
        let plans: FxHashMap<_, _> = plans.collect();
        let settings = &mut *self.settings.borrow_mut();
        let mut decoder = Decoder { chunk: self, settings, cpu_period: None };
        let (window, mut rest) = (&mut *self.window.borrow_mut(), self.events.clone());
        while !rest.is_empty() {
            let (type_id, mut body) = window.event(&mut rest)?;
            if let Some((plan, role)) = plans.get(&type_id) {
                window.take(&mut body, |cursor| {
                    decoder.decode(type_id, *role, &plan.read(cursor)?, &mut each);
                    Ok(())
                })?;
            }
        }
        Ok(())
    }
}

impl Decoder<'_, '_> {
    #[inline]
    fn decode(&mut self, type_id: Key, role: Role, values: &Values, each: &mut impl FnMut(Event)) {
        let constants = &self.chunk.constants;
        if let Role::Sample(meaning) = role {
            let (sample, failure) =
                (self.sample(type_id, meaning, values), values.text(Self::FAILURE));
            if sample.kind == Kind::Cpu && sample.weight > 0 {
                self.cpu_period = Some(self.cpu_period.unwrap_or(u64::MAX).min(sample.weight));
            }
            let failure = constants.text(&failure).or(sample.failure);
            return each(Event::Sample(Sample { failure, ..sample }));
        }
        let texts = [values.text(0), values.text(1)];
        match (role, texts.each_ref().map(|text| constants.text(text))) {
            (Role::Setting, [Some(name), value]) => {
                self.settings.set(values.numbers[2], name, value.unwrap_or_default())
            }
            (Role::Other(build), texts) => match build(texts, values.numbers, &self.chunk.header) {
                // The JDK says only how many it lost.
                Event::Loss(loss) if texts[0].is_none() => {
                    let weight = self.cpu_period.unwrap_or(0).saturating_mul(loss.samples.into());
                    each(Event::Loss(Loss { weight, cause: "queue full", ..loss }))
                }
                event => each(event),
            },
            _ => {}
        }
    }
}

fn loss<'a>([cause, kind]: [Option<&'a str>; 2], numbers: Numbers, clock: &Header) -> Event<'a> {
    let [_, _, time, thread, samples, ticks, weight, ..] = numbers;
    Event::Loss(Loss {
        kind: kind.map_or(Kind::Cpu, |name| Kind::named(name).unwrap_or(Kind::Other)),
        time: clock.time(time),
        thread,
        samples: samples as u32,
        weight: clock.nanos(ticks).max(weight),
        cause: cause.unwrap_or_default(),
    })
}

fn pause<'a>(_: [Option<&'a str>; 2], [time, ticks, id, ..]: Numbers, clock: &Header) -> Event<'a> {
    Event::Pause(Pause {
        time: clock.time(time),
        duration: clock.duration_nanos(ticks),
        collection: id as u32,
    })
}

fn release<'a>(_: [Option<&'a str>; 2], [time, id, ..]: Numbers, clock: &Header) -> Event<'a> {
    Event::Release(Release { time: clock.time(time), id })
}

fn collections<'a>(_: [Option<&'a str>; 2], numbers: Numbers, clock: &Header) -> Event<'a> {
    let [time, jvm, count, confirmed_count, max_heap_bytes, ..] = numbers;
    Event::Collections(Collections {
        time: clock.time(time),
        jvm: jvm as u32,
        count: count as u32,
        confirmed_count: confirmed_count as u32,
        max_heap_bytes,
    })
}

fn accounting<'a>([kinds, _]: [Option<&'a str>; 2], numbers: Numbers, clock: &Header) -> Event<'a> {
    let [_, time, unsampled_threads, spans @ ..] = numbers;
    let [duration, process_cpu, profiler_cpu, excluded_cpu, periods @ ..] =
        spans.map(|ticks| clock.nanos(ticks));
    let time = clock.time(time);
    Event::Accounting(Accounting {
        time,
        duration,
        process_cpu,
        profiler_cpu,
        excluded_cpu,
        kinds: kinds.unwrap_or("cpu").split(',').filter_map(Kind::named).collect(),
        periods,
        unsampled_threads,
    })
}

fn thread_time<'a>(_: [Option<&'a str>; 2], numbers: Numbers, clock: &Header) -> Event<'a> {
    let [time, thread, parts @ ..] = numbers;
    let parts = std::array::from_fn(|index| clock.nanos(parts[index]));
    Event::ThreadTime(ThreadTime { time: clock.time(time), thread, parts })
}

fn code_sample<'a>(_: [Option<&'a str>; 2], numbers: Numbers, clock: &Header) -> Event<'a> {
    let [time, stack, compile_id, tier, osr, address, size, code_start, code_size, ..] = numbers;
    let [compile_id, size, code_size] = [compile_id, size, code_size].map(|number| number as u32);
    let (tier, is_osr) = (tier as u8, osr != 0);
    let body = Body { compile_id, tier, is_osr, address, size, code_start, code_size };
    Event::CodeSample(CodeSample { time: clock.time(time), stack, body })
}

fn code_heap<'a>([name, _]: [Option<&'a str>; 2], numbers: Numbers, clock: &Header) -> Event<'a> {
    let [_, time, address, reserved, extent, used, optimized, newly_optimized, ..] = numbers;
    let (time, name) = (clock.time(time), name.unwrap_or_default());
    let (optimized, newly_optimized) = (optimized as u32, newly_optimized as u32);
    Event::CodeHeap(CodeHeap {
        time,
        name,
        address,
        reserved,
        extent,
        used,
        optimized,
        newly_optimized,
    })
}

fn vm_flag<'a>([name, _]: [Option<&'a str>; 2], numbers: Numbers, clock: &Header) -> Event<'a> {
    let [_, time, value, ..] = numbers;
    Event::VmFlag(VmFlag { time: clock.time(time), name: name.unwrap_or_default(), value })
}
