//! What users call the kinds of sample, and the states of threads.

use cupper_jfr::{Kind, State};

use crate::Unit;

/// A kind's name, its heading, and the unit of its weights.
pub(crate) fn describe(kind: Kind) -> (&'static str, &'static str, Unit) {
    use Unit::{Bytes, Count, Nanoseconds, Samples};
    match kind {
        Kind::Cpu => ("cpu", "CPU time", Nanoseconds),
        Kind::Wall => ("wall", "Wall time", Nanoseconds),
        Kind::Java => ("java", "Time in Java code", Nanoseconds),
        Kind::Native => ("native", "Time in native methods", Nanoseconds),
        Kind::Safepoint => ("safepoint", "Safepoint latency", Nanoseconds),
        Kind::Alloc => ("alloc", "Allocation", Bytes),
        Kind::Tlab => ("alloc-tlab", "Allocation (TLABs)", Bytes),
        Kind::DatadogAlloc => ("alloc-datadog", "Allocation (Datadog)", Bytes),
        Kind::Live => ("live", "Live objects", Bytes),
        Kind::Lock => ("lock", "Lock contention", Nanoseconds),
        Kind::Park => ("park", "Time parked", Nanoseconds),
        Kind::Malloc => ("nativemem", "Native allocation", Bytes),
        Kind::Leak => ("nativeleak", "Native memory never freed", Bytes),
        Kind::Counter(counter) => (counter.name(), counter.name(), Count),
        Kind::NativeLock => ("nativelock", "Native lock contention", Nanoseconds),
        Kind::Trace => ("trace", "Traced calls", Nanoseconds),
        Kind::Exception => ("exception", "Exceptions", Samples),
        Kind::Other => ("samples", "Samples", Samples),
    }
}

/// The unit of a kind's weights.
pub fn unit_of(kind: Kind) -> Unit {
    describe(kind).2
}

/// The kind whose series have this name, of those that can be written as pprof and read back.
pub fn kind_named(name: &str) -> Option<Kind> {
    let foreign = [Kind::Tlab, Kind::DatadogAlloc, Kind::Park, Kind::Trace];
    Kind::recorded().map(|(kind, _)| kind).chain(foreign).find(|kind| describe(*kind).0 == name)
}

/// What users call a state.
pub fn state_name(state: State) -> &'static str {
    match state {
        State::Running => "running",
        State::Native => "native",
        State::Blocked => "blocked",
        State::Waiting => "waiting",
        State::Parked => "parked",
        State::Sleeping => "sleeping",
        State::Stopped => "stopped",
    }
}
