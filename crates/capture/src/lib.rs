//! All that runs in a signal handler, and the queue that it fills.
//!
//! A [`CpuEvent`] or a [`SampleRequester`] sends a thread a signal. The handler copies the registers
//! and the used stack into the queue and returns; one [`Consumer`] takes the copies out in batches.
//! [`capture_blocked`] takes a copy with no signal.
//! Other perf events signal through a [`PerfPlace`], and callbacks use [`capture_own`].
//!
//! Code here does not allocate, block, log, use thread-local storage or touch `errno`, and every
//! loop has a bound. The memory that a handler uses is never unmapped and the handler is never
//! removed, so a signal that arrives after a stop finds nothing freed.

#![cfg_attr(not(test), no_std)]

mod buckets;
mod carried;
mod claims;
mod copy;
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
mod cpu;
mod cpu_event;
mod doorbell;
mod exclusive_cell;
mod guard;
mod handler;
mod inside;
mod interrupted_call;
mod labels;
mod losses;
mod outside;
mod overflow;
mod queue;
mod record;
mod sample_request;
mod slot;
mod stack_range;
mod thread_name;
mod timer;

use core::sync::atomic;

pub use buckets::{Buckets, Cell};
pub use carried::{Moment, describe_virtual_threads};
pub use cpu::cycles;
pub use cpu_event::CpuEvent;
pub use doorbell::Doorbell;
pub use guard::{LiveMemory, put_behind_ours};
pub use handler::{
    BACKLOG, Settings, get_sampling_signals, handler_cycles, install, note_poll_field,
    still_installed, take_any_lost,
};
pub use inside::{capture_own, capture_own_java};
pub use interrupted_call::set_retrying_libraries;
pub use labels::{MOST_PAIR_BYTES, SPAN_BYTES, forget_labels, labels_version, set_labels};
pub use losses::{lose, take_losses};
pub use outside::{Refusal, capture_blocked, capture_unmounted, push_tally};
pub use overflow::{MOST_PERF_EVENTS, PerfEvent, PerfPlace};
pub use queue::Consumer;
pub use record::{Activity, Capture, Note, Purpose, Role, Tag};
pub use sample_request::{SAFEPOINT_SAMPLE_READY, SampleRequester, set_state_layout};
pub use slot::{Loss, Slot};
pub use stack_range::note_first_frame;
pub use thread_name::{
    MAX_NAME_BYTES, NameEncoding, RenameDetector, ThreadName, ThreadNameLayout,
    get_thread_name_layout, set_thread_name_layout,
};
pub use timer::cpu_time_of;

/// A failed system call's error number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Errno(pub i32);
