//! A set of numbers that any thread or handler can search, with no lock and no allocation.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed};

/// A number lies in one of the `WAYS` cells of its bucket. Zero marks a free cell, so only the pages in
/// use cost memory.
#[repr(align(64))]
pub struct Buckets<const COUNT: usize, const WAYS: usize>([[AtomicU64; WAYS]; COUNT]);

/// A cell that holds a number.
#[derive(Clone, Copy)]
pub struct Cell<'a> {
    /// Its word. Storing zero frees it.
    pub word: &'a AtomicU64,
    /// Its place among all cells. The lowest are used first.
    pub index: usize,
}

impl<const COUNT: usize, const WAYS: usize> Buckets<COUNT, WAYS> {
    /// With no numbers.
    pub const fn empty() -> Self {
        Self([const { [const { AtomicU64::new(0) }; WAYS] }; COUNT])
    }

    /// The cell that holds `number`, which is not zero.
    #[inline]
    pub fn find(&self, number: u64) -> Option<Cell<'_>> {
        self.cells(number).find(|cell| cell.word.load(Acquire) == number)
    }

    /// Puts `number` in a free cell, if its bucket has one.
    #[inline]
    pub fn claim(&self, number: u64) -> Option<Cell<'_>> {
        self.cells(number).find(|cell| {
            cell.word.load(Relaxed) == 0
                && cell.word.compare_exchange(0, number, Acquire, Relaxed).is_ok()
        })
    }

    /// Whether the cell with this index holds no number.
    pub fn is_free(&self, index: usize) -> bool {
        self.0[index % COUNT].get(index / COUNT).is_none_or(|word| word.load(Acquire) == 0)
    }

    /// Frees all cells.
    pub fn clear(&self) {
        self.0
            .as_flattened()
            .iter()
            .filter(|word| word.load(Relaxed) != 0)
            .for_each(|word| word.store(0, Relaxed));
    }

    #[inline]
    fn cells(&self, number: u64) -> impl Iterator<Item = Cell<'_>> {
        let bucket = (number.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - COUNT.ilog2())) as usize;
        self.0[bucket]
            .iter()
            .enumerate()
            .map(move |(way, word)| Cell { word, index: way * COUNT + bucket })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn consecutive_numbers_fill_most_cells_and_are_found() {
        static SET: Buckets<64, 8> = Buckets::empty();
        let indexes: Vec<_> = (1000..1400).map(|number| SET.claim(number).unwrap().index).collect();
        assert!((1000..1400).map(|number| SET.find(number).unwrap().index).eq(indexes));
        assert!(SET.find(1400).is_none() && (1400..1600).any(|number| SET.claim(number).is_none()));
        SET.clear();
        assert!(SET.find(1000).is_none());
    }
}
