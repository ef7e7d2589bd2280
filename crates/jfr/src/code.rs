//! The events that tell where compiled code lies, and which of it is hot.

use crate::Key;

/// A thread's program counter was seen in a method.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CodeSample {
    /// When.
    pub time: u64,
    /// One frame: the method, which is the outermost if others are inlined.
    pub stack: Key,
    /// The compiled code. All zeroes in the interpreter.
    pub body: Body,
}

/// One compilation of a method, at one place.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Body {
    /// Tells it from others that have had its address.
    pub compile_id: u32,
    /// 1 to 3 for C1, and 4 for C2.
    pub tier: u8,
    /// Whether it is entered in the middle of a loop.
    pub is_osr: bool,
    /// Where its blob begins.
    pub address: u64,
    /// The blob's length.
    pub size: u32,
    /// Where its instructions begin.
    pub code_start: u64,
    /// Their length.
    pub code_size: u32,
}

/// A part of the code cache, at one moment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CodeHeap<'a> {
    /// When.
    pub time: u64,
    /// What the VM calls it.
    pub name: &'a str,
    /// Where it begins.
    pub address: u64,
    /// The bytes that are reserved for it.
    pub reserved: u64,
    /// The bytes from its start to the end of its last blob.
    pub extent: u64,
    /// The bytes that its blobs take.
    pub used: u64,
    /// How many of them are fully optimised methods.
    pub optimized: u32,
    /// How many of those are new since the last such event.
    pub newly_optimized: u32,
}

/// The value of a `-XX` flag that the JVM has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct VmFlag<'a> {
    /// When it was read.
    pub time: u64,
    /// Such as `SegmentedCodeCache`.
    pub name: &'a str,
    /// A number, or 1 for true.
    pub value: u64,
}
