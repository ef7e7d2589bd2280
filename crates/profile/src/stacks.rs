//! All stacks of a profile, as one tree in which they share their callers.

use rustc_hash::FxHashMap;

use crate::FrameId;

/// Marks a word that holds a caller's id, not a frame.
const LINK: u32 = 1 << 31;
/// How many stacks go down the tree together.
const ABREAST: usize = 64;

/// A node of the tree, and the stack that leads to it. A caller's id is below its callees'.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StackId(pub(crate) u32);

impl StackId {
    /// The stack of no frames.
    pub const ROOT: Self = Self(0);

    /// Its place in a table of [`Stacks::id_limit`] entries.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// The tree. It may have nodes that no sample is at or under.
///
/// Most nodes have one callee, so a node is one word, whose caller is the word before it. Only where
/// a stack leaves the known ones is there a link back, and an entry in a hash table.
#[derive(Debug)]
pub struct Stacks {
    words: Vec<u32>,
    branches: FxHashMap<(StackId, FrameId), StackId>,
}

impl Default for Stacks {
    fn default() -> Self {
        Self { words: vec![LINK], branches: FxHashMap::default() }
    }
}

impl Stacks {
    /// All ids are below this. Some numbers below it are no ids.
    pub fn id_limit(&self) -> usize {
        self.words.len()
    }

    /// The innermost frame of `stack`, which is not the root.
    #[inline]
    pub fn frame(&self, stack: StackId) -> FrameId {
        self.words[stack.index()]
    }

    /// `stack`, which is not the root, without its innermost frame.
    #[inline]
    pub fn caller(&self, stack: StackId) -> StackId {
        match self.words[stack.index() - 1] {
            link if link & LINK != 0 => StackId(link & !LINK),
            _ => StackId(stack.0 - 1),
        }
    }

    /// `stack` and each of its callers in turn, without the root.
    pub fn upwards(&self, stack: StackId) -> impl Iterator<Item = StackId> {
        let not_root = |stack: &StackId| *stack != StackId::ROOT;
        std::iter::successors(Some(stack).filter(not_root), move |&stack| {
            Some(self.caller(stack)).filter(not_root)
        })
    }

    /// The frames of `stack`, innermost first.
    pub fn frames(&self, stack: StackId) -> impl Iterator<Item = FrameId> {
        let mut next = stack.index();
        std::iter::from_fn(move || {
            if self.words[next] & LINK != 0 {
                next = Some((self.words[next] & !LINK) as usize).filter(|&caller| caller != 0)?;
            }
            next -= 1;
            Some(self.words[next + 1])
        })
    }

    /// Passes `each` the items of `all`, in order, with the frames of their stacks, innermost first.
    ///
    /// Stacks go up the tree together, which is faster than [`frames`](Self::frames) for many.
    pub fn for_each_of<T>(
        &self,
        all: impl IntoIterator<Item = (StackId, T)>,
        mut each: impl FnMut(T, &[FrameId]),
    ) {
        let (mut all, mut group) = (all.into_iter().peekable(), Vec::new());
        let mut lists = vec![Vec::new(); ABREAST];
        while all.peek().is_some() {
            group.extend(all.by_ref().take(ABREAST));
            let mut moving: Vec<_> =
                group.iter().map(|(stack, _)| stack.index()).zip(&mut lists).collect();
            while !moving.is_empty() {
                self.fetch(moving.iter().flat_map(|(next, _)| [*next, next.saturating_sub(8)]));
                moving.retain_mut(|(next, frames)| {
                    for &word in self.words[..=*next].iter().rev() {
                        if word & LINK != 0 {
                            *next = (word & !LINK) as usize;
                            break;
                        }
                        frames.push(word);
                    }
                    *next != 0
                });
            }
            for ((_, item), frames) in group.drain(..).zip(&mut lists) {
                each(item, frames);
                frames.clear();
            }
        }
    }

    /// Each stack without that many of its innermost frames.
    pub(crate) fn callers_of(&self, all: &[(StackId, u8)]) -> Vec<StackId> {
        self.fetch(all.iter().map(|(stack, _)| stack.index()));
        all.iter()
            .map(|&(stack, skipped)| (0..skipped).fold(stack, |stack, _| self.caller(stack)))
            .collect()
    }

    /// Brings the words at `indexes` into the CPU's cache, all at once.
    #[inline]
    fn fetch(&self, indexes: impl Iterator<Item = usize>) {
        let words = indexes.filter_map(|index| self.words.get(index));
        std::hint::black_box(words.fold(0, |all, word| all | word));
    }

    /// The nodes whose ids are at least `start`, each after its caller.
    pub fn nodes_from(&self, start: usize) -> impl DoubleEndedIterator<Item = StackId> {
        (start..self.words.len())
            .filter(|&id| self.words[id] & LINK == 0)
            .map(|id| StackId(id as u32))
    }

    /// The callee of `stack` that was stored right after it.
    #[inline]
    pub(crate) fn adjacent_callee(&self, stack: StackId) -> Option<StackId> {
        let word = self.words.get(stack.index() + 1)?;
        (word & LINK == 0).then_some(StackId(stack.0 + 1))
    }

    /// The stack of `frames`, innermost first, on top of `base`.
    pub(crate) fn intern(&mut self, base: StackId, frames: &[FrameId]) -> StackId {
        let (mut stack, mut rest) = (base, frames);
        while let Some((&frame, inner)) = rest.split_last() {
            if self.words.get(stack.index() + 1) == Some(&frame) {
                stack.0 += 1;
            } else if let Some(&callee) = self.branches.get(&(stack, frame)) {
                stack = callee;
            } else {
                if stack.index() + 1 < self.words.len() {
                    self.words.push(LINK | stack.0);
                    self.branches.insert((stack, frame), StackId(self.words.len() as u32));
                }
                self.words.extend(rest.iter().rev());
                assert!(self.words.len() < LINK as usize, "a profile holds at most 2³¹ frames");
                return StackId(self.words.len() as u32 - 1);
            }
            rest = inner;
        }
        stack
    }

    /// Likewise for many stacks, each of which takes the place of its base.
    ///
    /// Each step down the tree waits for memory. They take their steps in turn, so that the waits overlap.
    pub(crate) fn intern_all(&mut self, all: &mut [(StackId, &[FrameId])]) {
        for group in all.chunks_mut(ABREAST) {
            let mut moving: Vec<_> = group.iter_mut().collect();
            while !moving.is_empty() {
                self.fetch(moving.iter().map(|(stack, _)| stack.index() + 1));
                for (stack, rest) in &mut moving {
                    let known = self.words[stack.index() + 1..].iter().zip(rest.iter().rev());
                    let length = known.take_while(|(word, frame)| word == frame).count();
                    (stack.0, *rest) = (stack.0 + length as u32, &rest[..rest.len() - length]);
                }
                moving.retain_mut(|(stack, rest)| {
                    let step = rest.split_last().and_then(|(&frame, inner)| {
                        Some((*self.branches.get(&(*stack, frame))?, inner))
                    });
                    step.map(|step| (*stack, *rest) = step).is_some()
                });
            }
            group.iter_mut().for_each(|(stack, rest)| *stack = self.intern(*stack, rest));
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]
        #[test]
        fn a_stack_has_one_id_and_reads_back(all in vec(vec(0..3u32, 0..6), 0..40)) {
            let mut stacks = Stacks::default();
            let mut ids: Vec<_> = all.iter().map(|frames| (StackId::ROOT, &frames[..])).collect();
            ids.chunks_mut(7).for_each(|some| stacks.intern_all(some));
            let mut read = Vec::new();
            stacks.for_each_of(ids.repeat(2), |_, frames| read.push(frames.to_vec()));
            prop_assert_eq!(read, [&all[..], &all].concat());
            for (frames, (id, _)) in all.iter().zip(ids) {
                prop_assert_eq!(stacks.intern(StackId::ROOT, frames), id);
                prop_assert_eq!(&stacks.frames(id).collect::<Vec<_>>(), frames);
            }
        }
    }
}
