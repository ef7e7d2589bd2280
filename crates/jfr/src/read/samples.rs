//! The events that have a stack and a weight, as each producer writes them.

use super::events::Decoder;
use super::types::Values;
use crate::{Key, Kind, Sample, State};

/// async-profiler's periods, where its settings say zero.
const DEFAULT_CPU_PERIOD: u64 = 10_000_000;
const DEFAULT_WALL_PERIOD: u64 = 50_000_000;

/// What an event's fields mean, after the time, the thread and the stack.
#[derive(Clone, Copy)]
pub(super) enum Meaning {
    /// As the JDK's CPU-time sampler has them.
    CpuTime,
    /// A thread's state in a round, with a weight only if cupper wrote it.
    Seen(Kind),
    /// The same from Datadog, with a count.
    Counted(Kind),
    /// A duration, the class concerned, and from cupper a weight and the thread that was waited for.
    Lasted(Kind, State),
    /// A size, a class, a weight that counts instead, and from cupper an id and a collection.
    Sized(Kind),
    /// A size, a class, and the time of allocation.
    Survived,
    /// A size, a class, and a factor as a float.
    Scaled(Kind),
    /// A class.
    Thrown,
    /// A count, and its counter's name.
    Overflowed,
}

macro_rules! fields {
    ($thread:literal $rest:literal) => {
        concat!("startTime ", $thread, " stackTrace labels biased failure ", $rest)
    };
    ($rest:literal) => {
        fields!("eventThread" $rest)
    };
}

const SEEN: &str = fields!("sampledThread" "weight state samples timeSpan");
const COUNTED: &str = fields!("weight state");
const ALLOCATED: &str = fields!("allocationSize objectClass tlabSize");
const WEIGHED: &str = fields!("size objectClass weight id born");

/// Each type's name, the fields that are wanted of it, and what they mean.
pub(super) const KNOWN: [(&str, &str, Meaning); 23] = {
    use Meaning::{Counted, CpuTime, Lasted, Overflowed, Scaled, Seen, Sized, Survived, Thrown};
    use State::{Blocked, Parked, Running};
    [
        ("jdk.CPUTimeSample", fields!("samplingPeriod failed"), CpuTime),
        ("profiler.WallClockSample", SEEN, Seen(Kind::Wall)),
        ("jdk.ExecutionSample", SEEN, Seen(Kind::Java)),
        ("jdk.NativeMethodSample", SEEN, Seen(Kind::Native)),
        ("datadog.ExecutionSample", COUNTED, Counted(Kind::Cpu)),
        ("datadog.MethodSample", COUNTED, Counted(Kind::Wall)),
        ("jdk.SafepointLatency", fields!("duration"), Lasted(Kind::Safepoint, Running)),
        (
            "jdk.JavaMonitorEnter",
            fields!("duration monitorClass weight previousOwner"),
            Lasted(Kind::Lock, Blocked),
        ),
        (
            "jdk.ThreadPark",
            fields!("duration parkedClass weight previousOwner"),
            Lasted(Kind::Park, Parked),
        ),
        ("profiler.NativeLock", fields!("duration - weight"), Lasted(Kind::NativeLock, Blocked)),
        ("jdk.MethodTrace", fields!("duration"), Lasted(Kind::Trace, Running)),
        ("jdk.ObjectAllocationSample", WEIGHED, Sized(Kind::Alloc)),
        ("jdk.ObjectAllocationInNewTLAB", ALLOCATED, Sized(Kind::Tlab)),
        ("jdk.ObjectAllocationOutsideTLAB", ALLOCATED, Sized(Kind::Tlab)),
        ("cupper.LiveObject", WEIGHED, Sized(Kind::Live)),
        ("profiler.LiveObject", fields!("allocationSize objectClass allocationTime"), Survived),
        ("profiler.Malloc", WEIGHED, Sized(Kind::Malloc)),
        ("cupper.LiveBlock", WEIGHED, Sized(Kind::Leak)),
        ("datadog.ObjectSample", WEIGHED, Scaled(Kind::DatadogAlloc)),
        ("datadog.HeapLiveObject", WEIGHED, Scaled(Kind::Live)),
        ("cupper.CounterSample", fields!("weight counter"), Overflowed),
        ("jdk.JavaExceptionThrow", fields!("- thrownClass"), Thrown),
        ("datadog.ExceptionSample", fields!("-"), Thrown),
    ]
};

/// What async-profiler and Datadog leave to their settings: what a sample measures, and its weight.
#[derive(Default)]
pub(super) struct Settings {
    /// async-profiler's `event`, which no other producer has.
    event: Option<Kind>,
    /// The `interval` of each type that has one.
    intervals: Vec<(Key, u64)>,
    interval: u64,
    wall: Option<u64>,
}

impl Settings {
    pub fn set(&mut self, type_id: Key, name: &str, value: &str) {
        match (name, value.parse()) {
            ("version", _) => *self = Self::default(),
            ("event", _) => {
                self.event = Some(match value {
                    "cpu" | "itimer" | "ctimer" | "cpu-clock" | "task-clock" => Kind::Cpu,
                    "wall" | "" => Kind::Wall,
                    "java" => Kind::Java,
                    "native" => Kind::Native,
                    _ => Kind::Other,
                })
            }
            ("interval", Ok(interval)) if self.intervals.len() < KNOWN.len() => {
                self.interval = interval;
                self.intervals.push((type_id, interval));
            }
            ("wall", Ok(interval)) => self.wall = Some(interval),
            _ => {}
        }
    }

    /// The kind and period of a sample without a weight, whose type says `kind`.
    fn measure(&self, kind: Kind, has_state: bool) -> (Kind, u64) {
        let or = |period, default| if period == 0 { default } else { period };
        let Some(event) = self.event else { return (kind, 0) };
        // Beside another event, only wall-clock samples have a state.
        if kind == Kind::Wall || event == Kind::Wall || (self.wall.is_some() && has_state) {
            return (Kind::Wall, or(self.wall.unwrap_or(self.interval), DEFAULT_WALL_PERIOD));
        }
        (event, if event == Kind::Other { 0 } else { or(self.interval, DEFAULT_CPU_PERIOD) })
    }

    fn interval_of(&self, type_id: Key) -> u64 {
        self.intervals.iter().find(|(id, _)| *id == type_id).map_or(0, |(_, interval)| *interval)
    }
}

/// Returns the [`Sample::span`] of another producer's run of `count` samples, which ends one interval
/// after the last. `first_to_last` is async-profiler's `timeSpan`, or zero if the event has none.
fn get_run_span(count: u32, first_to_last: u64, period: u64) -> u64 {
    match (u64::from(count), first_to_last) {
        (..2, _) => 0,
        (count, 0) => period.saturating_mul(count),
        (count, _) => first_to_last.saturating_add(first_to_last / (count - 1)),
    }
}

impl Decoder<'_, '_> {
    /// The slot of a sample's cause of failure.
    pub const FAILURE: usize = 5;
    const DETAIL: usize = 7;

    #[inline]
    pub fn sample(&self, type_id: Key, meaning: Meaning, values: &Values) -> Sample<'static> {
        let [time, thread, stack, labels, biased, _, amount, detail, extra, further, born, ..] =
            values.numbers;
        let (clock, imprecise, class) = (&self.chunk.header, biased != 0, detail);
        let one = Sample {
            time: clock.time(time),
            count: 1,
            thread,
            stack,
            labels,
            imprecise,
            ..Sample::default()
        };
        let state = || self.chunk.constants.states.get(&detail).copied();
        match meaning {
            Meaning::CpuTime => {
                let failure = (detail != 0).then_some("failed walk");
                Sample { weight: clock.nanos(amount), failure, ..one }
            }
            Meaning::Seen(kind) => {
                let (count, state) = ((extra as u32).max(1), state());
                let span = clock.duration_nanos(further);
                let (kind, weight, span) = match clock.nanos(amount) {
                    0 => {
                        let (kind, period) = self.settings.measure(kind, state != Some(None));
                        (
                            kind,
                            period.saturating_mul(count.into()),
                            get_run_span(count, span, period),
                        )
                    }
                    weight => (kind, weight, span),
                };
                Sample {
                    kind,
                    span,
                    count,
                    weight,
                    state: state.flatten().unwrap_or_default(),
                    ..one
                }
            }
            Meaning::Counted(kind) => {
                let (count, state) =
                    ((amount as u32).max(1), state().flatten().unwrap_or_default());
                let period = self.settings.interval_of(type_id);
                let weight = period.saturating_mul(count.into());
                // The count includes the samples that were skipped before this one.
                let time = one.time.saturating_sub(weight - period);
                Sample {
                    kind,
                    time,
                    span: get_run_span(count, 0, period),
                    count,
                    weight,
                    state,
                    ..one
                }
            }
            Meaning::Lasted(kind, state) => {
                // Profilers record only those parks that wait for a lock.
                let is_lock = kind == Kind::Park && (extra != 0 || self.settings.event.is_some());
                let kind = if is_lock { Kind::Lock } else { kind };
                let span = clock.duration_nanos(amount);
                let weight = if extra == 0 { span } else { clock.nanos(extra) };
                Sample { kind, span, weight, class, holder: further, state, ..one }
            }
            Meaning::Sized(kind) => {
                let weight = if extra == 0 { amount } else { extra };
                Sample { kind, weight, size: amount, class, id: further, born: born as u32, ..one }
            }
            Meaning::Survived => {
                let time = if extra == 0 { one.time } else { clock.time(extra) };
                Sample { kind: Kind::Live, time, weight: amount, size: amount, class, ..one }
            }
            Meaning::Scaled(kind) => {
                let weight = amount as f64 * f64::from(f32::from_bits(extra as u32));
                Sample { kind, weight: weight as u64, size: amount, class, ..one }
            }
            Meaning::Thrown => Sample { kind: Kind::Exception, class, ..one },
            Meaning::Overflowed => {
                let name = values.text(Self::DETAIL);
                let kind = self.chunk.constants.text(&name).and_then(Kind::named);
                Sample { kind: kind.unwrap_or(Kind::Other), weight: amount, ..one }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::get_run_span;

    #[test]
    fn a_run_ends_one_interval_after_its_last_sample() {
        assert_eq!(get_run_span(1, 0, 50), 0);
        assert_eq!(get_run_span(4, 0, 50), 200);
        // The real interval, 60, is longer than the configured one.
        assert_eq!(get_run_span(4, 180, 50), 240);
    }
}
