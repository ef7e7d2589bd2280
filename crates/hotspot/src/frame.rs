//! What a walk yields.

use cupper_snapshot::Fault;

/// One frame of a stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame {
    /// For [`FrameKind::Native`], the native unwinder's number of the function. Otherwise the
    /// walker's number of a [`Name`](crate::Name).
    pub function: u32,
    /// The source line, or zero if it is unknown.
    pub line: u16,
    /// The bytecode index.
    pub bci: u16,
    /// What kind of code it ran.
    pub kind: FrameKind,
}

impl Frame {
    pub(crate) fn without_position(function: u32, kind: FrameKind) -> Self {
        Self { function, line: 0, bci: 0, kind }
    }
}

/// The kinds of code that a frame can run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameKind {
    /// A Java method in the interpreter.
    Interpreted,
    /// A Java method compiled by C1.
    C1,
    /// A Java method compiled by C2 or through JVMCI.
    C2,
    /// A Java method inlined into its caller.
    Inlined,
    /// A Java method that is declared `native`.
    NativeMethod,
    /// Code that the VM generated for itself.
    Stub,
    /// A function in a library.
    Native,
}

/// How a walk went.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outcome {
    /// Where it ended.
    pub end: End,
    /// Whether some of the innermost frames may be missing.
    pub imprecise: bool,
    /// Whether it read VM metadata, which is only right until a collection frees it.
    pub read_metadata: bool,
    /// Whether the frames are the virtual thread's, not those of its carrier.
    pub is_virtual: bool,
}

/// Where a walk ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    /// At the thread's first frame: its first Java frame, if it has any.
    Root,
    /// At the limit on frames or on copied bytes.
    Truncated,
    /// At something that did not check out. The frames that are left are certain.
    Broken(Cause),
}

/// Why a walk broke.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// Native code without unwind information, and no Java frame to resume from.
    NoUnwindInfo,
    /// No reading of the innermost generated frame checked out.
    TopFrame,
    /// A return address that is no call site, as when the code has been freed since.
    ReturnAddress,
    /// A method or compiled method that could not be read, or did not fit its frame.
    Metadata,
    /// A virtual thread's older frames are in the heap, and could not be read there.
    VirtualThread,
}

impl Cause {
    /// A few words for users.
    pub fn describe(self) -> &'static str {
        match self {
            Self::NoUnwindInfo => "no unwind info",
            Self::TopFrame => "unknown top frame",
            Self::ReturnAddress => "unknown return address",
            Self::Metadata => "unreadable method",
            Self::VirtualThread => "partial virtual thread",
        }
    }
}

impl From<Fault> for End {
    fn from(_: Fault) -> Self {
        Self::Broken(Cause::Metadata)
    }
}
