//! What the keys of a chunk's stacks stand for.

use cupper_jfr::Key;
use rustc_hash::FxHashMap;

use crate::StackId;

/// How many keys on either side of the first have a place in the array, for each stack.
const REACH: usize = 4;

/// Producers count their keys up, so most are near one another. An array of those is several times as
/// fast as a hash table of millions.
#[derive(Default)]
pub(crate) struct StackKeys {
    /// The key of the array's first place.
    least: Option<Key>,
    /// Twice the id, and one if the stack is truncated, all inverted: zero is none, and takes no memory.
    near: Vec<u32>,
    far: FxHashMap<Key, u32>,
}

impl StackKeys {
    pub fn for_stacks(count: usize) -> Self {
        Self { near: vec![0; 2 * REACH * count], ..Self::default() }
    }

    /// Of two stacks with one key, the first counts.
    pub fn insert(&mut self, key: Key, stack: StackId, is_truncated: bool) {
        self.least.get_or_insert(key.saturating_sub(self.near.len() as u64 / 2));
        let index = self.index(key);
        let place = self.near.get_mut(index).unwrap_or_else(|| self.far.entry(key).or_default());
        if *place == 0 {
            *place = !(stack.0 << 1 | u32::from(is_truncated));
        }
    }

    /// The stack, and whether it is truncated.
    #[inline]
    pub fn get(&self, key: Key) -> Option<(StackId, bool)> {
        let found = *self.near.get(self.index(key)).or_else(|| self.far.get(&key))?;
        (found != 0).then_some((StackId(!found >> 1), !found & 1 != 0))
    }

    #[inline]
    fn index(&self, key: Key) -> usize {
        key.wrapping_sub(self.least.unwrap_or(0)).try_into().unwrap_or(usize::MAX)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_found_near_and_far() {
        let (mut keys, all) = (StackKeys::for_stacks(4), [1000, 990, 1015, 1016, 0, Key::MAX]);
        for (id, key) in (0..).zip(all.repeat(2)) {
            keys.insert(key, StackId(id), id % 2 == 1);
        }
        for (id, key) in (0..).zip(all) {
            assert_eq!(keys.get(key), Some((StackId(id), id % 2 == 1)));
        }
        assert_eq!([1001, 5].map(|key| keys.get(key)), [None; 2]);
    }
}
