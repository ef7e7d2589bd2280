//! What found the queue full, for the triggers that have no slot to note that in.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use crate::{Purpose, Tag};

const TRIGGERS: [Purpose; 7] = [
    Purpose::Cpu,
    Purpose::Unmounted,
    Purpose::Alloc,
    Purpose::Monitor,
    Purpose::Park,
    Purpose::Malloc,
    Purpose::NativeLock,
];
const MOST_COUNTERS: usize = 16;

/// Samples and their weight.
static LOST: [[AtomicU64; 2]; TRIGGERS.len() + MOST_COUNTERS] =
    [const { [const { AtomicU64::new(0) }; 2] }; _];

fn tallies() -> impl Iterator<Item = (Purpose, &'static [AtomicU64; 2])> {
    TRIGGERS.into_iter().chain((0..MOST_COUNTERS as u8).map(Purpose::Counter)).zip(&LOST)
}

/// Counts `tag` as lost.
#[cold]
pub fn lose(tag: Tag) {
    if let Some((_, [count, weight])) = tallies().find(|(purpose, _)| *purpose == tag.purpose) {
        weight.fetch_add(tag.weight, Relaxed);
        count.fetch_add(1, Relaxed);
    }
}

/// What has been lost since the last call, of no thread in particular.
pub fn take_losses() -> impl Iterator<Item = Tag> {
    tallies().filter(|(_, [count, _])| count.load(Relaxed) > 0).map(|(purpose, [count, weight])| {
        Tag {
            purpose,
            count: count.swap(0, Relaxed) as u32,
            weight: weight.swap(0, Relaxed),
            ..Tag::default()
        }
    })
}
