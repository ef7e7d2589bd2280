//! Converts weights to whole counts, for formats that list unweighted samples in time order.

use rustc_hash::FxHashMap;

use crate::{Site, StackId};

/// 2^64 divided by the golden ratio. Its multiples are evenly distributed modulo 2^64.
const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;

/// Carries the remainder separately for each stack and thread, so each one's count is within 1 of its
/// weight. One shared remainder would give the whole count to one of two stacks that alternate.
pub struct Quantizer {
    quantum: u64,
    remainders: FxHashMap<(StackId, u32), u64>,
}

impl Quantizer {
    /// `quantum` is the weight of a count of 1, and must not be zero.
    pub fn new(quantum: u64) -> Self {
        Self { quantum, remainders: FxHashMap::default() }
    }

    /// Adds `amount` to `site`, and returns how many quanta that completes.
    pub fn add_amount(&mut self, site: Site, amount: u64) -> u64 {
        let count = amount / self.quantum;
        let fraction = amount % self.quantum;
        if fraction == 0 {
            return count;
        }
        // Evenly distributed initial remainders keep the sum over many light stacks unbiased.
        let phase = (self.remainders.len() as u64 + 1).wrapping_mul(GOLDEN_RATIO);
        let initial = ((u128::from(phase) * u128::from(self.quantum)) >> 64) as u64;
        let remainder = self.remainders.entry((site.stack, site.thread)).or_insert(initial);
        let sum = u128::from(*remainder) + u128::from(fraction);
        *remainder = (sum % u128::from(self.quantum)) as u64;
        count + u64::from(sum >= u128::from(self.quantum))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Entry;

    fn create_site(thread: u32) -> Site {
        Site { thread, ..Entry::new(0, StackId::ROOT, 0, 0).site }
    }

    #[test]
    fn alternating_sites_keep_their_weights() {
        let mut quantizer = Quantizer::new(10);
        let mut counts = [0; 2];
        for _ in 0..100 {
            counts[0] += quantizer.add_amount(create_site(0), 3);
            counts[1] += quantizer.add_amount(create_site(1), 17);
        }
        assert_eq!(counts, [30, 170]);
    }

    #[test]
    fn sites_below_one_quantum_keep_their_sum() {
        let mut quantizer = Quantizer::new(1000);
        let sum: u64 = (0..10_000).map(|index| quantizer.add_amount(create_site(index), 100)).sum();
        assert!(sum.abs_diff(1000) <= 3, "{sum}");
    }
}
