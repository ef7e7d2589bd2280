//! What callbacks and hooks know about the thread that they run on. Nothing here takes a lock.

use std::cell::Cell;

use cupper_capture::{Consumer, Purpose, Slot, Tag, cycles};

use super::heap::WeightCalibration;
use crate::threads::{UNLISTED, current_tid, slots_made};

/// Above this fraction of the queue, hooks are thinned, so that they seldom reach their limit in it.
const THINNING_LOAD: f64 = 0.25;
/// Their probability is halved this many times for a whole queue's worth beyond that.
const HALVINGS_PER_LOAD: f64 = 16.0;

pub struct Current {
    /// With the thread's id, since a slot can pass to another.
    slot: Cell<Option<(&'static Slot, i32)>>,
    random: Cell<u64>,
    /// Set on the agent's own threads.
    is_spared: Cell<bool>,
    /// The bytes until its next sample of `malloc`, and the mean that they were drawn with.
    pub until_sample: Cell<(u64, u64)>,
    pub wait: Cell<Option<super::locks::Wait>>,
    pub calibration: Cell<WeightCalibration>,
}

thread_local! {
    /// It has no destructor, so it lasts as long as its thread.
    static CURRENT: Current = const {
        Current {
            slot: Cell::new(None),
            random: Cell::new(0),
            is_spared: Cell::new(false),
            until_sample: Cell::new((0, 0)),
            wait: Cell::new(None),
            calibration: Cell::new(WeightCalibration::new(0)),
        }
    };
}

/// Keeps the triggers from sampling this thread.
pub fn spare_current_thread() {
    CURRENT.with(|current| current.is_spared.set(true));
}

impl Current {
    /// Runs `work`, unless this is one of the agent's threads.
    #[inline]
    pub fn with<T>(work: impl FnOnce(&Self) -> Option<T>) -> Option<T> {
        CURRENT.with(|current| if current.is_spared.get() { None } else { work(current) })
    }

    /// Its slot, and the number that its captures carry.
    #[inline]
    pub fn slot(&self) -> (&'static Slot, u32) {
        match self.slot.get().map(|(slot, tid)| (slot, slot.thread(), tid)) {
            Some((slot, (number @ 1.., owner), tid)) if owner == tid => (slot, number),
            _ => self.find_slot(),
        }
    }

    #[cold]
    fn find_slot(&self) -> (&'static Slot, u32) {
        let tid = current_tid();
        let found = (0..slots_made()).filter_map(Slot::at).find(|slot| slot.thread().1 == tid);
        self.slot.set(found.map(|slot| (slot, tid)));
        found.map_or((Slot::unlisted(), UNLISTED | tid as u32), |slot| (slot, slot.thread().0))
    }

    /// Has `capture` take a sample of it now, and counts that as lost if the queue is full. While the resolver
    /// is behind, it takes fewer samples of a higher weight. Returns whether one was taken.
    #[inline]
    pub fn sample(
        &self,
        purpose: Purpose,
        weight: u64,
        capture: impl FnOnce(&Slot, Tag) -> bool,
    ) -> bool {
        let factor = 1 << ((Consumer::get_queue_load() - THINNING_LOAD) * HALVINGS_PER_LOAD) as u32;
        if factor > 1 && self.random() * factor as f64 > 1.0 {
            return false;
        }
        let weight = weight.saturating_mul(factor);
        let (slot, thread) = self.slot();
        let tag = Tag { thread, count: 1, weight, cycles: cycles(), purpose, ..Tag::default() };
        let is_taken = capture(slot, tag);
        if !is_taken {
            cupper_capture::lose(tag);
        }
        is_taken
    }

    /// Uniform above 0 and up to 1. The library's own generator may allocate on first use.
    #[inline]
    pub fn random(&self) -> f64 {
        let seed = Some(self.random.get()).filter(|&seed| seed != 0).unwrap_or_else(cycles);
        let mut generator = fastrand::Rng::with_seed(seed);
        let random = 1.0 - generator.f64();
        self.random.set(generator.get_seed());
        random
    }
}
