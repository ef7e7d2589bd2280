//! What samples measure.

/// What a sample measures.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    /// `jdk.CPUTimeSample`: CPU time.
    #[default]
    Cpu,
    /// `profiler.WallClockSample`: wall time, whatever the thread does.
    Wall,
    /// `jdk.ExecutionSample`: wall time in Java code.
    Java,
    /// `jdk.NativeMethodSample`: wall time in native methods.
    Native,
    /// `jdk.SafepointLatency`: the time that the thread took to reach a safepoint poll.
    Safepoint,
    /// `jdk.ObjectAllocationSample`: bytes allocated.
    Alloc,
    /// `jdk.ObjectAllocationInNewTLAB` and `jdk.ObjectAllocationOutsideTLAB`: the same bytes.
    Tlab,
    /// `datadog.ObjectSample`: the same again.
    DatadogAlloc,
    /// `cupper.LiveObject`, `profiler.LiveObject` and `datadog.HeapLiveObject`: bytes that have
    /// survived a collection.
    Live,
    /// `jdk.JavaMonitorEnter`, and a profiler's `jdk.ThreadPark`: time spent waiting for locks.
    Lock,
    /// The JDK's `jdk.ThreadPark`: time spent parked.
    Park,
    /// `profiler.Malloc`: bytes of native memory allocated.
    Malloc,
    /// `cupper.LiveBlock`: bytes of native memory that have not been freed.
    Leak,
    /// `profiler.NativeLock`: time spent waiting for native locks.
    NativeLock,
    /// `cupper.CounterSample`: what the kernel or the CPU counts.
    Counter(Counter),
    /// `jdk.MethodTrace`: time spent in calls of chosen methods.
    Trace,
    /// `jdk.JavaExceptionThrow` and `datadog.ExceptionSample`: exceptions.
    Exception,
    /// Something else.
    Other,
}

impl Kind {
    /// Each kind that cupper samples by a clock, and its name in files.
    pub const CLOCKED: [(Self, &str); 5] = [
        (Self::Cpu, "cpu"),
        (Self::Wall, "wall"),
        (Self::Java, "java"),
        (Self::Native, "native"),
        (Self::Safepoint, "safepoint"),
    ];

    /// Each kind that cupper records, and its name in files.
    pub fn recorded() -> impl Iterator<Item = (Self, &'static str)> {
        let triggered = [
            (Self::Alloc, "alloc"),
            (Self::Live, "live"),
            (Self::Lock, "lock"),
            (Self::Malloc, "nativemem"),
            (Self::Leak, "nativeleak"),
            (Self::NativeLock, "nativelock"),
        ];
        let counters = Counter::all().map(|counter| (Self::Counter(counter), counter.name()));
        Self::CLOCKED.into_iter().chain(triggered).chain(counters)
    }

    /// Whether each sample stands for a period of a clock.
    pub fn is_periodic(self) -> bool {
        matches!(self, Self::Cpu | Self::Wall | Self::Java | Self::Native)
    }

    /// Its name in files, if cupper records it.
    pub fn recorded_name(self) -> Option<&'static str> {
        Self::recorded().find(|(kind, _)| *kind == self).map(|(_, name)| name)
    }

    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::recorded().find(|(_, known)| *known == name).map(|(kind, _)| kind)
    }
}

/// A set of the kinds that cupper records.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Kinds(u32);

impl Kinds {
    /// Each of them, and its name in files.
    pub fn iter(self) -> impl Iterator<Item = (Kind, &'static str)> {
        Kind::recorded()
            .zip(0..)
            .filter(move |(_, bit)| self.0 >> bit & 1 != 0)
            .map(|(kind, _)| kind)
    }
}

impl FromIterator<Kind> for Kinds {
    fn from_iter<T: IntoIterator<Item = Kind>>(kinds: T) -> Self {
        let bit = |kind| Kind::recorded().position(|(known, _)| known == kind);
        Self(kinds.into_iter().filter_map(bit).fold(0, |set, bit| set | 1 << bit))
    }
}

/// A perf event that counts something other than time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Counter(u8);

impl Counter {
    /// As `perf list` has them. The first two are the kernel's, and the rest the CPU's.
    pub const NAMES: [&str; 13] = [
        "page-faults",
        "context-switches",
        "cycles",
        "instructions",
        "cache-references",
        "cache-misses",
        "branch-instructions",
        "branch-misses",
        "bus-cycles",
        "ref-cycles",
        "L1-dcache-load-misses",
        "LLC-load-misses",
        "dTLB-load-misses",
    ];

    /// Each of them, in order.
    pub fn all() -> impl Iterator<Item = Self> {
        (0..Self::NAMES.len() as u8).map(Self)
    }

    /// Its place in [`NAMES`](Self::NAMES).
    pub fn index(self) -> usize {
        self.0.into()
    }

    /// Such as `page-faults`.
    pub fn name(self) -> &'static str {
        Self::NAMES[self.index()]
    }
}
