//! Draws the number of bytes until a thread's next allocation sample, in place of the VM.
//!
//! Each new thread reseeds the VM's one generator with its own address (`share/runtime/threadHeapSampler.hpp`).
//! Addresses are reused, so short-lived threads repeat the same few draws, and the bytes that they allocate are
//! misjudged by a quarter or more.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use cupper_snapshot::{Memory, WORD};

use crate::Agent;

/// The VM's logarithm comes from a table, so its draw differs from the exact one by up to this much of the interval.
const MAX_DRAW_ERROR: f64 = 0.001;

/// The offset of the threshold in a `Thread` once that has been verified, or zero.
static THRESHOLD_OFFSET: AtomicU64 = AtomicU64::new(0);

/// Locates the threshold in the `Thread` at `thread`, which has just started. The VM does not describe the field,
/// so it is used only once a thread has had there the very value that the VM draws for that address.
pub fn locate_threshold(agent: &Agent, thread: u64, interval: u64) {
    if THRESHOLD_OFFSET.load(Relaxed) != 0 {
        return;
    }
    let Some(allocated_bytes) = agent.structs.find("Thread::_allocated_bytes") else { return };
    let offset = allocated_bytes + WORD;
    let Ok(found) = agent.memory.word(thread + offset) else { return };
    if is_initial_draw(found, thread + offset, interval) {
        THRESHOLD_OFFSET.store(offset, Relaxed);
    }
}

/// Whether `value` is the first threshold of a `ThreadHeapSampler` at `address`. A small one proves nothing.
fn is_initial_draw(value: u64, address: u64, interval: u64) -> bool {
    const MULTIPLIER: u64 = 0x5_deec_e66d;
    const INCREMENT: u64 = 0xb;
    const STATE_BITS: u32 = 48;
    const DRAW_BITS: u32 = 26;
    let state = u64::from(address as u32).wrapping_mul(MULTIPLIER).wrapping_add(INCREMENT);
    let draw = (state % (1 << STATE_BITS)) >> (STATE_BITS - DRAW_BITS);
    let expected = get_threshold((draw + 1) as f64 / f64::from(1 << DRAW_BITS), interval);
    expected >= 1024 && value.abs_diff(expected) as f64 <= MAX_DRAW_ERROR * interval as f64 + 1.0
}

/// Returns an exponential variate of the mean `interval`, for `random` in (0, 1].
fn get_threshold(random: f64, interval: u64) -> u64 {
    (-random.ln() * interval as f64) as u64 + 1
}

/// Replaces the threshold, if it has been located. The VM reads it anew after a sample's callback.
///
/// # Safety
/// `thread` must be the address of the current thread's `Thread`.
pub unsafe fn redraw_threshold(thread: u64, interval: u64, random: impl FnOnce() -> f64) {
    let offset = THRESHOLD_OFFSET.load(Relaxed);
    if offset != 0 {
        // SAFETY: the field has been verified, and only its own thread uses it.
        unsafe { ((thread + offset) as *mut u64).write(get_threshold(random(), interval)) };
    }
}
