//! What a recording holds. Times are nanoseconds since the Unix epoch, and spans are nanoseconds.

use std::ops::Range;

use crate::{CodeHeap, CodeSample, Kind, Kinds, VmFlag};

/// Names a constant within a chunk. Zero means none.
pub type Key = u64;

/// The shortest span of time that covers both.
pub fn widen(span: Option<Range<u64>>, other: Range<u64>) -> Range<u64> {
    span.map_or(other.clone(), |span| span.start.min(other.start)..span.end.max(other.end))
}

/// A Java method, or a native function dressed as one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Method {
    /// Such as `java/util/HashMap`. For a native function, its library; for a stub, empty.
    pub class: String,
    /// Such as `put`.
    pub name: String,
    /// Such as `(I)V`.
    pub descriptor: String,
    /// Its access flags.
    pub modifiers: u16,
}

impl Method {
    /// No Java method has this descriptor. async-profiler marks native functions with it too.
    const NOT_JAVA: &str = "()L;";
    /// What async-profiler marks the kernel's functions with.
    const KERNEL: &str = "(Lk;)L;";

    /// A function of `library`, or a stub or marker if that is empty.
    pub fn native(library: String, name: String) -> Self {
        Self { class: library, name, descriptor: Self::NOT_JAVA.into(), modifiers: 0 }
    }

    /// Whether it is a real Java method.
    pub fn is_java(&self) -> bool {
        self.descriptor != Self::NOT_JAVA && !self.is_kernel()
    }

    /// A function of the kernel.
    pub fn kernel(name: String) -> Self {
        Self { name, descriptor: Self::KERNEL.into(), ..Self::default() }
    }

    /// Whether it is a function of the kernel.
    pub fn is_kernel(&self) -> bool {
        self.descriptor == Self::KERNEL
    }
}

/// One frame of a stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame {
    /// An index into a table of methods.
    pub method: u32,
    /// The source line, or zero if it is unknown.
    pub line: u32,
    /// The bytecode index.
    pub bci: u32,
    /// What kind of code it ran.
    pub kind: FrameKind,
}

/// The kinds of code that a frame can run. The numbers are the keys that jfrconv expects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FrameKind {
    /// A Java method in the interpreter.
    Interpreted = 0,
    /// A Java method, fully optimised.
    Compiled = 1,
    /// A Java method inlined into its caller.
    Inlined = 2,
    /// A Java method that is declared `native`.
    NativeMethod = 3,
    /// A native function, or a stub.
    NativeCode = 4,
    /// A Java method compiled by C1.
    C1 = 6,
}

impl FrameKind {
    pub(crate) const ALL: [(Self, &str); 6] = [
        (Self::Interpreted, "Interpreted"),
        (Self::Compiled, "JIT compiled"),
        (Self::Inlined, "Inlined"),
        (Self::NativeMethod, "Native"),
        (Self::NativeCode, "C++"),
        (Self::C1, "C1 compiled"),
    ];
}

/// A thread under one name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Thread {
    /// Its Java name, or else the kernel's name for it.
    pub name: String,
    /// Its Linux thread id.
    pub tid: u64,
    /// Its Java thread id, if it is a Java thread.
    pub java_id: Option<u64>,
    /// Whether it is a virtual thread, which has no Linux thread id.
    pub is_virtual: bool,
}

/// Something that happened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event<'a> {
    /// One of the types that [`Kind`] names.
    Sample(Sample<'a>),
    /// `jdk.CPUTimeSamplesLost`, or `cupper.SamplesLost` for the other kinds.
    Loss(Loss<'a>),
    /// `cupper.Accounting`
    Accounting(Accounting),
    /// `cupper.ThreadTime`
    ThreadTime(ThreadTime),
    /// `cupper.CodeSample`
    CodeSample(CodeSample),
    /// `cupper.CodeHeap`
    CodeHeap(CodeHeap<'a>),
    /// `cupper.VmFlag`
    VmFlag(VmFlag<'a>),
    /// `jdk.GCPhasePause`
    Pause(Pause),
    /// `cupper.Release`
    Release(Release),
    /// `cupper.Collections`
    Collections(Collections),
}

/// What a thread was doing. The numbers are the keys in files.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum State {
    /// On a CPU, or ready for one.
    #[default]
    Running = 1,
    /// In native code and off the CPU, as in I/O.
    Native,
    /// Waiting to enter a monitor.
    Blocked,
    /// In `Object.wait`, or idle within the VM.
    Waiting,
    /// In `LockSupport.park`.
    Parked,
    /// In `Thread.sleep`.
    Sleeping,
    /// Held by the VM, for a collection or another safepoint.
    Stopped,
}

impl State {
    /// Each state, and its name in files: the JDK's, where that has one.
    pub const ALL: [(Self, &str); 7] = [
        (Self::Running, "STATE_RUNNABLE"),
        (Self::Native, "STATE_IN_NATIVE"),
        (Self::Blocked, "STATE_BLOCKED_ON_MONITOR_ENTER"),
        (Self::Waiting, "STATE_IN_OBJECT_WAIT"),
        (Self::Parked, "STATE_PARKED"),
        (Self::Sleeping, "STATE_SLEEPING"),
        (Self::Stopped, "STATE_STOPPED_BY_VM"),
    ];
}

/// A thread was seen with a stack, once or several times in a row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sample<'a> {
    /// What `weight` measures.
    pub kind: Kind,
    /// When it was first seen.
    pub time: u64,
    /// The time from `time` on over which a run of samples is spread, or that a wait lasted.
    pub span: u64,
    /// How many samples it stands for.
    pub count: u32,
    /// What they stand for together. Zero if the producer does not say.
    pub weight: u64,
    /// Which thread.
    pub thread: Key,
    /// Its stack.
    pub stack: Key,
    /// The class that it allocated, locked or threw.
    pub class: Key,
    /// The labels that were in force.
    pub labels: Key,
    /// The thread that held the lock, if that is known.
    pub holder: Key,
    /// The bytes of the one object or block that was sampled, if they are known.
    pub size: u64,
    /// Of a live object or block: what a [`Release`] calls it, or zero if none can follow. The upper
    /// half is the same throughout one JVM.
    pub id: u64,
    /// Of a live object: how many collections its JVM had made when it was allocated.
    pub born: u32,
    /// What it was doing.
    pub state: State,
    /// Whether some of the innermost frames may be missing.
    pub imprecise: bool,
    /// Why the stack does not reach its root, if it is broken.
    pub failure: Option<&'a str>,
}

impl Sample<'_> {
    /// The same with no cause of failure, which is all that it borrows.
    pub fn without_failure(self) -> Sample<'static> {
        let Self { kind, time, span, count, weight, thread, stack, class, labels, .. } = self;
        let Self { holder, size, id, born, state, imprecise, .. } = self;
        Sample {
            kind,
            time,
            span,
            count,
            weight,
            thread,
            stack,
            class,
            labels,
            holder,
            size,
            id,
            born,
            state,
            imprecise,
            failure: None,
        }
    }
}

/// A key and its value.
pub type Label = (String, String);

/// The key of the label that holds a trace id, as 32 hexadecimal digits.
pub const TRACE_ID: &str = "trace_id";
/// The key of the label that holds a span id, as 16 hexadecimal digits.
pub const SPAN_ID: &str = "span_id";

/// An object or block that an earlier sample showed as live has been freed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Release {
    /// When that was noticed.
    pub time: u64,
    /// That sample's [`id`](Sample::id).
    pub id: u64,
}

/// How many collections a JVM has made, from which the age of its live objects follows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Collections {
    /// When.
    pub time: u64,
    /// The upper half of its samples' [`id`](Sample::id).
    pub jvm: u32,
    /// How many. An object that was allocated before them has been examined by one that could free it.
    pub count: u32,
    /// An object that was allocated before this many has also been examined by a collection of the whole heap.
    pub confirmed_count: u32,
    /// The maximum size of the heap, or zero if it is unknown.
    pub max_heap_bytes: u64,
}

/// A collection stopped all Java threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pause {
    /// When.
    pub time: u64,
    /// For how long.
    pub duration: u64,
    /// The number of the collection.
    pub collection: u32,
}

/// Samples that were due and could not be taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Loss<'a> {
    /// What they would have measured.
    pub kind: Kind,
    /// When they were counted.
    pub time: u64,
    /// Whose they were.
    pub thread: Key,
    /// How many.
    pub samples: u32,
    /// What they stood for.
    pub weight: u64,
    /// Why.
    pub cause: &'a str,
}

/// What a span of the recording should add up to, and what it cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Accounting {
    /// When the span began.
    pub time: u64,
    /// Its length.
    pub duration: u64,
    /// The CPU time that the kernel charged to the process, less that of the agent's own threads.
    pub process_cpu: u64,
    /// The part of that which the profiler used.
    pub profiler_cpu: u64,
    /// The part that was sampled in threads which the user left out.
    pub excluded_cpu: u64,
    /// What was being sampled.
    pub kinds: Kinds,
    /// The period in force for each of [`Kind::CLOCKED`], or zero.
    pub periods: [u64; Kind::CLOCKED.len()],
    /// Threads that were found in the span and could not be given a timer.
    pub unsampled_threads: u64,
}

impl Accounting {
    /// The period in force for `kind`, or zero.
    pub fn period(&self, kind: Kind) -> u64 {
        let index = Kind::CLOCKED.iter().position(|(clocked, _)| *clocked == kind);
        index.map_or(0, |index| self.periods[index])
    }
}

/// Where a thread's wall time went in a span. The parts add up to the time that it was watched.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ThreadTime {
    /// When the span began.
    pub time: u64,
    /// Which thread.
    pub thread: Key,
    /// The length of each of [`Self::PARTS`].
    pub parts: [u64; Self::PARTS.len()],
}

impl ThreadTime {
    /// Each part's field in files, and its label.
    pub const PARTS: [(&str, &str); 6] = [
        ("onCpu", "On CPU"),
        ("waitingForCpu", "CPU wait"),
        ("stopped", "GC/safepoint"),
        ("blocked", "Blocked"),
        ("waiting", "Waiting"),
        ("io", "I/O"),
    ];

    /// The length of its span.
    pub fn duration(&self) -> u64 {
        self.parts.into_iter().fold(0, u64::saturating_add)
    }

    /// Returns the part of it in `span`, which lies within its own, as if its parts were evenly spread.
    pub fn clip_to(self, span: Range<u64>) -> Self {
        let kept = u128::from(span.end - span.start);
        let duration = u128::from(self.duration().max(1));
        let parts = self.parts.map(|part| (u128::from(part) * kept / duration) as u64);
        Self { time: span.start, parts, ..self }
    }
}
