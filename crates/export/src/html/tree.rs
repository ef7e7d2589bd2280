//! The part of a profile's tree that some series use.

use cupper_profile::{Series, StackId};

use super::catalog::Catalog;
use super::packed::Packed;

/// The page's numbers for those stacks: from one up, in the order of their ids.
pub(super) struct Nodes {
    /// A bit for each id, and how many are set before each word. Ids are many, so a number each is not kept.
    words: Vec<(u64, u32)>,
    pub count: u32,
}

impl Nodes {
    pub fn of(catalog: &Catalog, all: &[&Series]) -> Self {
        let stacks = catalog.profile.stacks();
        let mut nodes = Self { words: vec![(0, 0); stacks.id_limit().div_ceil(64)], count: 0 };
        all.iter().flat_map(|series| series.sites()).for_each(|(site, _)| nodes.add(site.stack));
        for stack in stacks.nodes_from(0).rev() {
            if nodes.has(stack) && stacks.caller(stack) != StackId::ROOT {
                nodes.add(stacks.caller(stack));
            }
        }
        for (bits, before) in &mut nodes.words {
            *before = nodes.count;
            nodes.count += bits.count_ones();
        }
        nodes
    }

    /// Zero for the root.
    pub fn number(&self, stack: StackId) -> u32 {
        let (bits, before) = self.words[stack.index() / 64];
        before + (bits << (63 - stack.index() % 64)).count_ones()
    }

    pub fn pack(&self, catalog: &mut Catalog) -> Packed {
        let stacks = catalog.profile.stacks();
        let (mut packed, mut previous) = (Packed::default(), StackId::ROOT);
        for stack in stacks.nodes_from(0).filter(|stack| self.has(*stack)) {
            if stacks.caller(stack) != previous {
                packed.push(0u32);
                packed.push(self.number(stacks.caller(stack)));
            }
            packed.push(catalog.frame(stacks.frame(stack)) + 1);
            previous = stack;
        }
        packed
    }

    #[inline]
    fn add(&mut self, stack: StackId) {
        self.words[stack.index() / 64].0 |= 1 << (stack.index() % 64);
    }

    #[inline]
    fn has(&self, stack: StackId) -> bool {
        self.words[stack.index() / 64].0 >> (stack.index() % 64) & 1 != 0
    }
}
