//! The types of the events that have a stack and a weight, and their bytes.
//!
//! Fields that the JDK or async-profiler has come in its order, for readers that go by position. Ours
//! follow them in a [`tail`].

use super::encode::Encode;
use super::events::{long, stack, thread};
use super::schema::{Element, Type, annotation, bytes, event, field, key, span};
use crate::{Key, Kind, Sample, State};

/// The key of the only VM thread state that is written.
pub(super) const IN_JAVA: Key = 8;
/// The JDK's value of a time or span that there is none of.
const NEVER: u64 = i64::MIN as u64;

pub(super) fn seen() -> [Element; 3] {
    [
        key("sampledThread", Type::Thread, "Thread"),
        stack(),
        key("state", Type::State, "Thread State"),
    ]
}

/// cupper's own fields of a sample, with `more` among them.
///
/// jfrconv takes what follows the fields that it knows for the next event. So a tail begins as an event
/// does, with its size and then a byte that is no sample's type: the encoding of a string.
fn tail(more: impl IntoIterator<Item = Element>) -> impl Iterator<Item = Element> {
    let start = [
        field("tailSize", Type::Int, "Bytes from Here On"),
        field("failure", Type::String, "Cause of Failure"),
    ];
    start.into_iter().chain(more).chain([key("labels", Type::Labels, "Labels")])
}

fn biased() -> Element {
    field("biased", Type::Boolean, "Biased")
}

pub(super) fn types() -> impl Iterator<Item = Element> {
    let counter = event(
        Type::CounterSample,
        "cupper.CounterSample",
        "Counter Sample",
        "A thread's stack when a counter overflowed",
    )
    .with([thread(), stack(), long("weight", "Count"), field("counter", Type::String, "Counter")])
    .with(tail([biased()]));
    by_clock().into_iter().chain(of_memory()).chain(of_locks()).chain([counter])
}

fn by_clock() -> [Element; 5] {
    let weight = || tail([span("weight", "Wall Time"), biased()]);
    [
        event(
            Type::CpuSample,
            "jdk.CPUTimeSample",
            "CPU Time Sample",
            "A thread's stack while it used CPU time",
        )
        .with([
            stack(),
            thread(),
            field("failed", Type::Boolean, "Failed"),
            span("samplingPeriod", "CPU Time Sampling Period").with([annotation(Type::Unsigned)]),
            biased(),
        ])
        .with(tail([])),
        event(
            Type::WallSample,
            "profiler.WallClockSample",
            "Wall Clock Sample",
            "A thread's stack, in one or more rounds",
        )
        .with(seen())
        .with([field("samples", Type::Int, "Samples"), span("timeSpan", "Time Span")])
        .with(weight()),
        event(
            Type::JavaSample,
            "jdk.ExecutionSample",
            "Java Execution Sample",
            "A thread's stack while it ran Java code",
        )
        .with(seen())
        .with(weight()),
        event(
            Type::NativeSample,
            "jdk.NativeMethodSample",
            "Native Sample",
            "A thread's stack while it was in a native method",
        )
        .with(seen())
        .with(weight()),
        event(
            Type::SafepointLatency,
            "jdk.SafepointLatency",
            "Safepoint Latency",
            "How long a thread took to reach a poll",
        )
        .with([
            span("duration", "Duration"),
            thread(),
            stack(),
            key("threadState", Type::VmState, "VM Thread State"),
        ])
        .with(tail([biased()])),
    ]
}

fn of_memory() -> [Element; 4] {
    let class = || key("objectClass", Type::Class, "Object Class");
    let (weight, size) = (|| bytes("weight", "Sample Weight"), || bytes("size", "Size"));
    [
        event(
            Type::Allocation,
            "jdk.ObjectAllocationSample",
            "Object Allocation Sample",
            "An object was allocated",
        )
        .with([thread(), stack(), class(), weight()])
        .with(tail([size(), biased()])),
        event(
            Type::LiveObject,
            "cupper.LiveObject",
            "Live Object",
            "An object has survived a collection, and lives until its release",
        )
        .with([
            thread(),
            stack(),
            class(),
            weight(),
            size(),
            long("id", "Id"),
            long("born", "Collections Before"),
        ])
        .with(tail([biased()])),
        event(
            Type::Malloc,
            "profiler.Malloc",
            "Native Allocation",
            "A block of native memory was allocated",
        )
        .with([thread(), stack(), long("address", "Address"), size()])
        .with(tail([weight(), biased()])),
        event(
            Type::LiveBlock,
            "cupper.LiveBlock",
            "Live Block",
            "A block of native memory lives until its release",
        )
        .with([thread(), stack(), weight(), size(), long("id", "Id")])
        .with(tail([biased()])),
    ]
}

fn of_locks() -> [Element; 3] {
    let wait = |id, name, label| {
        event(id, name, label, "A thread waited for a lock").with([
            span("duration", "Duration"),
            thread(),
            stack(),
        ])
    };
    let holder = || key("previousOwner", Type::Thread, "Previous Owner");
    let (address, weight) = (|| long("address", "Address"), || span("weight", "Sample Weight"));
    [
        wait(Type::MonitorEnter, "jdk.JavaMonitorEnter", "Java Monitor Blocked")
            .with([key("monitorClass", Type::Class, "Monitor Class"), holder(), address()])
            .with(tail([weight(), biased()])),
        wait(Type::Park, "jdk.ThreadPark", "Java Thread Park")
            .with([
                key("parkedClass", Type::Class, "Class Parked On"),
                span("timeout", "Park Timeout"),
                long("until", "Park Until"),
                address(),
            ])
            .with(tail([weight(), holder(), biased()])),
        wait(Type::NativeLock, "profiler.NativeLock", "Native Lock")
            .with([address()])
            .with(tail([weight(), biased()])),
    ]
}

/// Appends the fields after the time, if cupper has a type for `sample`. Addresses are left out.
pub(super) fn encode(sample: &Sample, body: &mut Vec<u8>) -> Option<Type> {
    let &Sample { thread, stack, weight, span, class, holder, size, id, .. } = sample;
    let (running, biased) = ([thread, stack, State::Running as u64], sample.imprecise.into());
    let (kind, head, tail): (_, &[u64], &[u64]) = match sample.kind {
        Kind::Cpu => (
            Type::CpuSample,
            &[stack, thread, sample.failure.is_some().into(), weight, biased],
            &[],
        ),
        Kind::Wall => (
            Type::WallSample,
            &[thread, stack, sample.state as u64, sample.count.into(), span],
            &[weight, biased],
        ),
        Kind::Java => (Type::JavaSample, &running, &[weight, biased]),
        Kind::Native => (Type::NativeSample, &running, &[weight, biased]),
        Kind::Safepoint => (Type::SafepointLatency, &[weight, thread, stack, IN_JAVA], &[biased]),
        Kind::Alloc => (Type::Allocation, &[thread, stack, class, weight], &[size, biased]),
        Kind::Live => (
            Type::LiveObject,
            &[thread, stack, class, weight, size, id, sample.born.into()],
            &[biased],
        ),
        Kind::Malloc => (Type::Malloc, &[thread, stack, 0, size], &[weight, biased]),
        Kind::Leak => (Type::LiveBlock, &[thread, stack, weight, size, id], &[biased]),
        Kind::Lock if sample.state == State::Parked => {
            (Type::Park, &[span, thread, stack, class, NEVER, NEVER, 0], &[weight, holder, biased])
        }
        Kind::Lock => {
            (Type::MonitorEnter, &[span, thread, stack, class, holder, 0], &[weight, biased])
        }
        Kind::NativeLock => (Type::NativeLock, &[span, thread, stack, 0], &[weight, biased]),
        Kind::Counter(_) => (Type::CounterSample, &[thread, stack, weight], &[biased]),
        _ => return None,
    };
    body.numbers(head);
    if let Kind::Counter(counter) = sample.kind {
        body.text(Some(counter.name()));
    }
    body.sized(|body| _ = body.text(sample.failure).numbers(tail).number(sample.labels));
    Some(kind)
}
