//! How the cap on the agent's memory is shared out.

#[derive(Clone, Copy, Debug, Default)]
pub struct Limits {
    /// The most frames that a stack keeps.
    pub depth: usize,
    /// The most bytes that are copied of a stack.
    pub stack_bytes: usize,
    pub queue_bytes: usize,
    /// With this many frames waiting for a stalled flush, captures are left in the queue.
    pub waiting_frames: usize,
    /// With this many entries in a cache, all start afresh.
    pub cache_entries: usize,
    /// The most objects and blocks that are followed.
    pub followed: usize,
    /// A writer remembers its chunk's constants.
    pub chunk_bytes: u64,
}

/// What an entry of the largest cache takes, with all that grows beside it.
const BYTES_PER_CACHE_ENTRY: usize = 600;
/// In the resolver's batch and in the one being written.
const BYTES_PER_WAITING_FRAME: usize = 24;
const BYTES_PER_FOLLOWED: usize = 40;
const STACK_BYTES_PER_FRAME: usize = 256;
const LEAST_STACK_BYTES: usize = 128 << 10;
const LARGEST_CHUNK: usize = 8 << 20;

impl Limits {
    pub fn new(memory: u64, depth: usize, recordings: usize) -> Self {
        let eighth = memory as usize / 8;
        Self {
            depth,
            stack_bytes: (depth * STACK_BYTES_PER_FRAME).max(LEAST_STACK_BYTES).min(eighth / 4),
            queue_bytes: 2 * eighth,
            waiting_frames: 2 * eighth / BYTES_PER_WAITING_FRAME,
            cache_entries: 3 * eighth / BYTES_PER_CACHE_ENTRY,
            followed: eighth / BYTES_PER_FOLLOWED,
            chunk_bytes: (eighth / 2 / recordings.max(1)).min(LARGEST_CHUNK) as u64,
        }
    }
}
