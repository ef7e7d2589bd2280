//! Tells which captures may point to classes that have been unloaded since.
//!
//! A class on a captured stack was alive then, so only a collection that paused later can unload it.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use cupper_capture::{LiveMemory, cycles};
use cupper_snapshot::Memory;

pub struct Unloading {
    memory: LiveMemory,
    /// The address of the VM's count of unloaded classes. Without it, every pause is taken to unload some.
    counter: OnceLock<u64>,
    last_count: AtomicU64,
    /// When the last pause began, and the last one before an unloading, in cycles.
    last_pause: AtomicU64,
    last_unloading_pause: AtomicU64,
}

impl Unloading {
    pub fn new(memory: LiveMemory) -> Self {
        let [last_count, last_pause, last_unloading_pause] = Default::default();
        Self { memory, counter: OnceLock::new(), last_count, last_pause, last_unloading_pause }
    }

    pub fn count_by(&self, address: u64) {
        self.counter.get_or_init(|| address);
    }

    pub fn begin_pause(&self) {
        self.catch_up();
        self.last_pause.store(cycles(), SeqCst);
    }

    /// Whether all that a capture of that time points to has been there until now.
    pub fn has_spared(&self, captured: u64) -> bool {
        self.catch_up();
        captured > self.last_unloading_pause.load(SeqCst)
    }

    fn catch_up(&self) {
        let count = self.counter.get().and_then(|&address| self.memory.word(address).ok());
        if count != Some(self.last_count.load(SeqCst)) {
            self.last_unloading_pause.fetch_max(self.last_pause.load(SeqCst), SeqCst);
            self.last_count.store(count.unwrap_or(0), SeqCst);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_capture_before_the_pause_before_an_unloading_is_in_doubt() {
        let (unloading, count) = (Unloading::new(LiveMemory::guard().unwrap()), AtomicU64::new(0));
        unloading.count_by(count.as_ptr() as u64);
        let before = cycles();
        unloading.begin_pause();
        assert!(unloading.has_spared(before));
        let after = cycles() + 1;
        count.store(1, SeqCst);
        unloading.begin_pause();
        assert!(!unloading.has_spared(before) && unloading.has_spared(after));
    }
}
