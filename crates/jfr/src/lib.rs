//! The JFR file format: reader and writer.
//!
//! A file is a run of chunks. Each has a header, a metadata event that declares its types,
//! checkpoint events that hold constants (threads, stacks, methods) by key, and the events proper.
//! `docs/recording.md` lists the types that cupper writes.

#![forbid(unsafe_code)]

mod code;
mod header;
mod kind;
mod merge;
mod model;
mod read;
mod write;

pub use code::{Body, CodeHeap, CodeSample, VmFlag};
pub use kind::{Counter, Kind, Kinds};
pub use merge::{MergeError, append_foreign, merge};
pub use model::{
    Accounting, Collections, Event, Frame, FrameKind, Key, Label, Loss, Method, Pause, Release,
    SPAN_ID, Sample, State, TRACE_ID, Thread, ThreadTime, widen,
};
pub use read::{Chunk, Damage, Error, FromStart, Gap, Outer, Reader, Stack, Survey};
pub use write::Writer;
