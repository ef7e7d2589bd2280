//! What a stack walk starts from: a thread's registers, a copy of its stack, and a way to read the
//! rest of the process. The signal handler produces these and the walkers consume them.

#![no_std]
#![forbid(unsafe_code)]

#[cfg_attr(any(target_arch = "aarch64", feature = "aarch64"), path = "aarch64.rs")]
#[cfg_attr(not(any(target_arch = "aarch64", feature = "aarch64")), path = "x86_64.rs")]
mod cpu;
mod heap;
mod memory;
mod registers;
mod stack;
mod zgc;

pub use cpu::code_address;
pub use heap::{Heap, References, VirtualThreads};
pub use memory::{Fault, Memory};
pub use registers::{Register, Registers};
pub use stack::{Gap, Stack};
pub use zgc::Zgc;

/// Bytes in a machine word.
pub const WORD: u64 = 8;

/// A thread at one instant.
#[derive(Clone, Copy, Debug)]
pub struct Snapshot<'a> {
    /// The registers where it was interrupted. With a pc of zero, it was not, and `anchor` is the start.
    pub registers: Registers,
    /// Its last Java frame as the VM had noted it. May be garbage, so check it against `stack`.
    pub anchor: Anchor,
    /// The used part of its stack.
    pub stack: Stack<'a>,
    /// The virtual thread that it was carrying.
    pub carried: Option<Carried<'a>>,
}

/// A virtual thread, and a copy of the frames that it has in the heap.
#[derive(Clone, Copy, Debug, Default)]
pub struct Carried<'a> {
    /// Where its frames end on the carrier's stack. Zero if it is not mounted.
    pub entry: u64,
    /// Its Java thread id, or zero if that could not be read.
    pub id: u64,
    /// Its name, as Java stores it: in Latin-1, or else in UTF-16.
    pub name: &'a [u8],
    /// Which of the two.
    pub is_latin1: bool,
    /// For each stack chunk, youngest first: its length as a word, and then its frames, from the
    /// frame pointer and pc of the innermost.
    pub chunks: &'a [u8],
    /// What lies beyond those.
    pub rest: Rest,
}

/// What a copy of stack chunks leaves out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Rest {
    /// Nothing.
    Nothing,
    /// Chunks that did not fit.
    Capped,
    /// Chunks that a collector may have been moving.
    #[default]
    Unreadable,
}

impl<'a> Carried<'a> {
    /// Each chunk, as a stack of its own.
    pub fn stacks(&self) -> impl Iterator<Item = Stack<'a>> {
        let mut rest = self.chunks;
        core::iter::from_fn(move || {
            let length = u64::from_ne_bytes(*rest.split_off(..WORD as usize)?.first_chunk()?);
            Some(Stack::new(0, rest.split_off(..length as usize)?))
        })
    }
}

/// HotSpot's `JavaFrameAnchor`: the frame through which a thread left Java code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Anchor {
    /// Zero while the thread runs Java code.
    pub sp: u64,
    /// Zero if it is the word below `sp`. Where that is zero, a capture notes here the last safepoint
    /// poll that has stopped the thread.
    pub pc: u64,
    /// Set for interpreted frames.
    pub fp: u64,
}

/// A place in a walk: the registers, as far as they are known, in one frame.
#[derive(Clone, Copy, Debug)]
pub struct Position {
    /// The frame's registers.
    pub registers: Registers,
    /// Whether a signal stopped the frame at its pc. Otherwise the pc is a return address.
    pub interrupted: bool,
}

/// Steps over frames of C, C++ and Rust code.
pub trait NativeUnwinder {
    /// Identifies the function at `position`, if a library holds it, and finds its caller.
    fn step(&mut self, position: &Position, stack: &Stack) -> (Option<u32>, Caller);
}

/// What lies beyond a native frame.
#[derive(Clone, Copy, Debug)]
#[allow(
    clippy::large_enum_variant,
    reason = "nearly every one is a frame, and this crate has no heap"
)]
pub enum Caller {
    /// Another frame.
    At(Position),
    /// Nothing: this frame started the thread.
    None,
    /// Frames that were not copied.
    NotCopied,
    /// The code has no usable unwind information.
    Unknown,
}
