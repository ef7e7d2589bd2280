//! Finds the outer frames that a stack shares with an earlier one, without decoding them.
//!
//! They are five sixths of a large recording, and they are the end of a stack's bytes.

use std::hash::Hasher;
use std::ops::Range;

use rustc_hash::FxHasher;

/// Ends are compared in steps of this many bytes, or about five frames.
const STEP: usize = 32;
const MOST_SLOTS: usize = 1 << 18;

/// The outer frames of an earlier stack of the chunk, which is truncated if this one is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Outer {
    /// How many stacks came before that one.
    pub stack: u32,
    /// How many of its innermost frames are left out. Some always remain.
    pub skipped: u8,
}

/// The whole frames within the last steps of a stack.
#[derive(Clone, Copy, Default)]
struct Slot {
    hash: u64,
    stack: u32,
    skipped: u8,
    /// The bytes of those steps that come before the frames.
    slack: u8,
    frames: u16,
}

/// What a stack seems to share. It does if its other frames end where these start.
#[derive(Clone, Copy)]
pub(super) struct Shared {
    pub outer: Outer,
    pub frames: usize,
    pub start: usize,
}

/// The bytes of a stack's frames, as [`Ends`] knows them.
pub(super) struct Hashed {
    length: usize,
    /// The place of the hashes of its last step, its last two, and so on.
    hashes: Range<usize>,
}

/// Ends of stacks, by a 64-bit hash of their bytes. A new one takes the slot of an old one.
pub(super) struct Ends {
    slots: Vec<Slot>,
    hashes: Vec<u64>,
}

impl Ends {
    pub fn for_stacks(count: usize) -> Self {
        let slots = vec![Slot::default(); (2 * count).next_power_of_two().min(MOST_SLOTS)];
        Self { slots, hashes: Vec::new() }
    }

    /// The result holds until [`forget_hashes`](Self::forget_hashes).
    pub fn hash(&mut self, bytes: &[u8], truncated: bool) -> Hashed {
        let (mut hash, start) = (u64::from(truncated), self.hashes.len());
        self.hashes.extend(bytes.as_rchunks::<STEP>().1.iter().rev().map(|step| {
            let mut hasher = FxHasher::with_seed(hash as usize);
            hasher.write(step);
            hash = hasher.finish();
            hash
        }));
        Hashed { length: bytes.len(), hashes: start..self.hashes.len() }
    }

    pub fn forget_hashes(&mut self) {
        self.hashes.clear();
    }

    /// Brings the slots of all hashes into the CPU's cache at once.
    pub fn fetch(&self) {
        let slots = self.hashes.iter().map(|&hash| &self.slots[self.index(hash)]);
        std::hint::black_box(slots.fold(0, |all, slot| all | slot.hash));
    }

    /// The longest end of `stack` that is known.
    pub fn find(&self, stack: &Hashed) -> Option<Shared> {
        let mut hashes = self.hashes[stack.hashes.clone()].iter().enumerate().rev();
        let (index, Slot { stack: earlier, skipped, slack, frames, .. }) =
            hashes.find_map(|(index, &hash)| {
                Some((index, self.slots[self.index(hash)]))
                    .filter(|(_, slot)| slot.hash == hash && slot.frames > 0)
            })?;
        let start = stack.length - STEP * (index + 1) + usize::from(slack);
        Some(Shared { outer: Outer { stack: earlier, skipped }, frames: frames.into(), start })
    }

    /// Remembers the ends of `stack` that begin among its own frames, which are at `starts`. It has `count`
    /// frames in all, and `number` stacks came before it.
    pub fn add(&mut self, stack: &Hashed, number: u32, count: usize, starts: &[usize]) {
        let Some(last) = starts.last() else { return };
        let mut skipped = 0;
        for (index, &hash) in self.hashes[stack.hashes.clone()].iter().enumerate().rev() {
            let start = stack.length - STEP * (index + 1);
            if start > *last {
                break;
            }
            skipped += starts[skipped..].iter().take_while(|&&frame| frame < start).count();
            if let (Ok(slack), Ok(frames), Ok(skipped)) = (
                (starts[skipped] - start).try_into(),
                (count - skipped).try_into(),
                skipped.try_into(),
            ) {
                let index = self.index(hash);
                self.slots[index] = Slot { hash, stack: number, skipped, slack, frames };
            }
        }
    }

    #[inline]
    fn index(&self, hash: u64) -> usize {
        hash as usize & (self.slots.len() - 1)
    }
}
