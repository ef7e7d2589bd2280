//! Times the collector's pauses.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};

use cupper_capture::cycles;
use cupper_jfr::Pause;

use crate::clock::Clock;
use crate::contain::lock;

/// Should flushes stall.
const MOST_WAITING: usize = 1 << 14;

#[derive(Default)]
pub struct Pauses(Mutex<State>, AtomicU32);

#[derive(Default)]
struct State {
    start: Option<u64>,
    /// Each one's start and end in cycles, and its collection. None while nothing records.
    ended: Option<Vec<(u64, u64, u32)>>,
}

impl Pauses {
    pub fn set_wanted(&self, is_wanted: bool) {
        let ended = &mut lock(&self.0).ended;
        *ended = is_wanted.then(|| ended.take().unwrap_or_default());
    }

    /// How many have begun since the agent came.
    pub fn count(&self) -> u32 {
        self.1.load(Ordering::Relaxed)
    }

    pub fn begin(&self) {
        self.1.fetch_add(1, Ordering::Relaxed);
        lock(&self.0).start = Some(cycles());
    }

    pub fn end(&self, collection: u32) {
        let State { start, ended } = &mut *lock(&self.0);
        if let (Some(start), Some(ended)) = (start.take(), ended)
            && ended.len() < MOST_WAITING
        {
            ended.push((start, cycles(), collection));
        }
    }

    /// Those that have ended since the last call.
    pub fn take(&self, clock: &Clock) -> impl Iterator<Item = Pause> {
        let ended = lock(&self.0).ended.as_mut().map(std::mem::take).unwrap_or_default();
        ended.into_iter().map(|(start, end, collection)| {
            let duration = clock.nanos(end.saturating_sub(start));
            Pause { time: clock.time(end).saturating_sub(duration), duration, collection }
        })
    }
}
