//! HotSpot's layout, and the walker of Java frames.
//!
//! `libjvm.so` describes its own structures ([`VmStructs`]). [`Layout`] picks what we need from that,
//! and is the only place that knows how JDKs differ. A [`Walker`] then turns a
//! [`Snapshot`](cupper_snapshot::Snapshot) into [`Frame`]s. It reads the VM only through
//! [`Memory`](cupper_snapshot::Memory), while the VM runs on, so any read may fail or return garbage:
//! what does not check out ends the walk with a [`Cause`].
//!
//! File names in comments are relative to OpenJDK's `src/hotspot`.

#![forbid(unsafe_code)]

mod attribution;
mod census;
mod classes;
mod code_cache;
mod counters;
#[cfg_attr(any(target_arch = "aarch64", feature = "aarch64"), path = "aarch64/mod.rs")]
#[cfg_attr(not(any(target_arch = "aarch64", feature = "aarch64")), path = "x86_64/mod.rs")]
mod cpu;
mod emulator;
mod frame;
mod frame_size;
mod heap;
mod imprint;
mod layout;
mod machine_code;
mod method;
mod names;
mod nmethod;
mod opcodes;
mod proof;
mod sites;
mod stream;
mod structs;
#[cfg(any(test, feature = "tape"))]
pub mod tape;
mod thread;
mod walk;
mod walker;

pub use census::{Compilation, HeapCensus, census, last_compile_id};
pub use counters::{time_to_safepoints, unloaded_classes};
pub use frame::{Cause, End, Frame, FrameKind, Outcome};
pub use heap::{heap, virtual_threads};
pub use imprint::{Imprint, LONGEST_IMPRINT};
pub use layout::Layout;
pub use names::Name;
pub use structs::{Unsupported, VmStructs};
pub use thread::{Holder, JavaThread, StateValues, ThreadState};
pub use walker::Walker;
