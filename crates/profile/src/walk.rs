//! Going through a series' stacks in the order of their names.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use crate::{Frame, Profile, Series, StackId, Weight};

/// A stack that has samples.
#[derive(Clone, Copy, Debug)]
pub struct Path<'a> {
    /// From root to leaf. Frames that differ only in their kind count as one, which has none.
    pub frames: &'a [Frame],
    /// How many of them the path before this one began with.
    pub shared: usize,
    /// Of all threads and states together.
    pub weight: Weight,
}

impl Path<'_> {
    /// The innermost frame.
    pub fn leaf(&self) -> Frame {
        self.frames[self.frames.len() - 1]
    }
}

const IS_USED: u8 = 1;
const HAS_WEIGHT: u8 = 2;
const HAS_BRANCHES: u8 = 4;

/// The part of the tree that one series uses.
struct Used {
    flags: Vec<u8>,
    weights: FxHashMap<StackId, Weight>,
    /// Callers, and those of their callees that are not stored next to them.
    branches: Vec<(StackId, StackId)>,
    first_branch: FxHashMap<StackId, u32>,
}

impl Used {
    fn of(profile: &Profile, series: &Series) -> Self {
        let (stacks, mut branches) = (profile.stacks(), Vec::new());
        let mut flags = vec![0; stacks.id_limit()];
        let mut weights = FxHashMap::<_, Weight>::default();
        weights.reserve(series.sites().len());
        for (site, weight) in series.sites() {
            *weights.entry(site.stack).or_default() += weight;
            flags[site.stack.index()] |= HAS_WEIGHT | IS_USED;
        }
        for stack in stacks.nodes_from(0).rev() {
            if flags[stack.index()] & IS_USED != 0 {
                let caller = stacks.caller(stack);
                flags[caller.index()] |= IS_USED;
                if caller.0 + 1 != stack.0 {
                    flags[caller.index()] |= HAS_BRANCHES;
                    branches.push((caller, stack));
                }
            }
        }
        branches.sort_unstable();
        let first_branch =
            (0..branches.len() as u32).rev().map(|index| (branches[index as usize].0, index));
        Self { flags, weights, first_branch: first_branch.collect(), branches }
    }

    #[inline]
    fn for_each_callee(&self, profile: &Profile, stack: StackId, mut each: impl FnMut(StackId)) {
        let adjacent = profile.stacks().adjacent_callee(stack);
        adjacent.filter(|callee| self.flags[callee.index()] & IS_USED != 0).map(&mut each);
        if self.flags[stack.index()] & HAS_BRANCHES != 0 {
            let branches = self.branches[self.first_branch[&stack] as usize..].iter();
            branches
                .take_while(|(caller, _)| *caller == stack)
                .for_each(|(_, callee)| each(*callee));
        }
    }
}

impl Profile {
    /// Passes `each` the stacks of `series`, ordered by their frames' names, so that those with the
    /// same callers are together and a caller comes before its callees.
    pub fn walk(&self, series: &Series, mut each: impl FnMut(Path)) {
        let (used, ranks) = (Used::of(self, series), self.frame_ranks());
        let (mut frames, mut shared) = (Vec::new(), 0);
        // Nodes that are still to be seen, with their depth and rank. The last that are alike are next.
        let (mut pending, mut alike) = (Vec::<(u32, u32, StackId)>::new(), vec![StackId::ROOT]);
        loop {
            let (before, depth) = (pending.len(), frames.len() as u32);
            let mut weight = None;
            for stack in alike.drain(..) {
                if used.flags[stack.index()] & HAS_WEIGHT != 0 {
                    *weight.get_or_insert_default() += used.weights[&stack];
                }
                used.for_each_callee(self, stack, |callee| {
                    pending.push((depth, ranks[self.stacks.frame(callee) as usize], callee))
                });
            }
            if let Some(weight) = weight {
                each(Path { frames: &frames, shared, weight });
                shared = frames.len();
            }
            pending[before..].sort_unstable_by_key(|&(_, rank, _)| Reverse(rank));
            let Some(&(depth, rank, next)) = pending.last() else { return };
            while let Some((_, _, stack)) =
                pending.pop_if(|other| (other.0, other.1) == (depth, rank))
            {
                alike.push(stack);
            }
            frames.truncate(depth as usize);
            frames.push(Frame { kind: None, ..self.frame(self.stacks.frame(next)) });
            shared = shared.min(depth as usize);
        }
    }

    /// For each frame, the place of its function and line among all.
    fn frame_ranks(&self) -> Vec<u32> {
        let key = |id: &u32| {
            let frame = self.frame(*id);
            (self.function(frame.function), frame.line)
        };
        let mut order: Vec<u32> = (0..self.frames.len() as u32).collect();
        order.sort_unstable_by_key(key);
        let mut ranks = vec![0; order.len()];
        for (rank, alike) in order.chunk_by(|left, right| key(left) == key(right)).enumerate() {
            alike.iter().for_each(|&id| ranks[id as usize] = rank as u32);
        }
        ranks
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use crate::{Detail, Entry, FrameKind, Kind, Loader, Method, Options, StackId, Unit};

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]
        #[test]
        fn stacks_come_once_in_order_whatever_their_frames_kinds(all in vec((vec(("[a-c]", any::<bool>()), 1..5), 0..3u64), 0..40)) {
            let mut loader = Loader::new(Options { detail: Detail { kinds: true, ..Detail::default() }, ..Options::default() });
            let (series, mut expected) = (loader.series(Kind::Cpu, Unit::Nanoseconds), BTreeMap::<Vec<String>, u64>::new());
            for (frames, amount) in all {
                let stack = frames.iter().fold(StackId::ROOT, |caller, (name, is_inlined)| {
                    let function = loader.function(&Method { name: name.clone(), ..Method::default() });
                    let frame = loader.frame(function, 0, is_inlined.then_some(FrameKind::Inlined));
                    loader.stack(caller, &[frame])
                });
                if amount > 0 {
                    loader.add(Entry::new(series, stack, amount, 1));
                    *expected.entry(frames.into_iter().map(|(name, _)| name).collect()).or_default() += amount;
                }
            }
            let (profile, mut found) = (loader.finish(), Vec::<(Vec<String>, u64)>::new());
            profile.walk(profile.main(), |path| {
                let names: Vec<_> = path.frames.iter().map(|frame| profile.function(frame.function).name.clone()).collect();
                let before = found.last().map_or(&[][..], |(names, _)| names);
                assert_eq!(path.shared, names.iter().zip(before).take_while(|(this, that)| this == that).count());
                found.push((names, path.weight.amount));
            });
            prop_assert_eq!(found, expected.into_iter().collect::<Vec<_>>());
        }
    }
}
