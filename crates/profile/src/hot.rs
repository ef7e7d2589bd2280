//! Sums over stacks: what is hot, who calls it, and what it calls.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use crate::{Frame, FrameId, Function, FunctionKind, Kind, Profile, Series, StackId};

/// async-profiler puts `_hook` after these names.
const ALLOCATORS: [&str; 6] =
    ["malloc", "calloc", "realloc", "memalign", "posix_memalign", "aligned_alloc"];

/// What was spent in something, in a series' unit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// In its own code.
    pub own: u64,
    /// There and in all that it called. Recursion counts once.
    pub total: u64,
}

/// What was spent in a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HotFunction<'a> {
    /// Which.
    pub function: &'a Function,
    /// In its own code.
    pub own: u64,
    /// There and in all that it called. Recursion counts once.
    pub total: u64,
}

impl Profile {
    /// Sums by group, such as function or package. `group` gives a frame's, which is below `groups`.
    pub fn tally(
        &self,
        series: &Series,
        groups: usize,
        group: impl Fn(Frame) -> usize,
    ) -> Vec<Tally> {
        let of_frame: Vec<u32> = self.frames().map(|frame| group(frame) as u32).collect();
        let (mut tallies, mut index) = (vec![(Tally::default(), 0u32); groups], 0);
        self.for_each_site(series, |site, weight, frames| {
            index += 1;
            for &frame in frames {
                let (tally, last_counted_in) = &mut tallies[of_frame[frame as usize] as usize];
                let is_first = std::mem::replace(last_counted_in, index) != index;
                tally.total = tally.total.saturating_add(u64::from(is_first) * weight.amount);
            }
            let own = &mut tallies
                [of_frame[self.innermost_code(series, site.stack) as usize] as usize]
                .0
                .own;
            *own = own.saturating_add(weight.amount);
        });
        tallies.into_iter().map(|(tally, _)| tally).collect()
    }

    /// The frame that a sample of `series` is charged to: the leaf, unless that is a class, or is the
    /// allocator or the lock that all such samples end in.
    pub fn innermost_code(&self, series: &Series, stack: StackId) -> FrameId {
        let is_code = |id: &FrameId| {
            let Function { name, kind } = self.function(self.frame(*id).function);
            match series.kind() {
                _ if *kind == FunctionKind::Class => false,
                Kind::Malloc | Kind::Leak => !ALLOCATORS.contains(&name.trim_end_matches("_hook")),
                Kind::NativeLock => !name.starts_with("pthread_"),
                _ => true,
            }
        };
        self.stacks.frames(stack).find(is_code).unwrap_or(self.stacks.frame(stack))
    }

    /// The functions that have samples, by falling weight in their own code.
    pub fn hot_functions(&self, series: &Series) -> Vec<HotFunction<'_>> {
        let tallies = self.tally(series, self.functions.len(), |frame| frame.function as usize);
        let rows = self.functions().zip(tallies).filter(|(_, tally)| tally.total > 0);
        let mut rows: Vec<_> = rows
            .map(|(function, Tally { own, total })| HotFunction { function, own, total })
            .collect();
        rows.sort_unstable_by_key(|row| (Reverse(row.own), Reverse(row.total), row.function));
        rows
    }

    /// Those that call `callee` directly, each with the weight of those calls, heaviest first. Of
    /// recursive calls, the outermost counts.
    pub fn callers(&self, series: &Series, callee: &Function) -> Vec<(&Function, u64)> {
        self.rank(series, callee, |stack, callee| {
            stack.get(stack.iter().rposition(|&function| function == callee)? + 1)
        })
    }

    /// Likewise, those that `caller` calls. Of its recursive frames, the innermost counts.
    pub fn callees(&self, series: &Series, caller: &Function) -> Vec<(&Function, u64)> {
        self.rank(series, caller, |stack, caller| {
            stack.get(stack.iter().position(|&function| function == caller)?.checked_sub(1)?)
        })
    }

    /// The functions that run under `caller`, each with its own weight there, heaviest first.
    pub fn leaves_under(&self, series: &Series, caller: &Function) -> Vec<(&Function, u64)> {
        self.rank(series, caller, |stack, caller| stack.first().filter(|_| stack.contains(&caller)))
    }

    /// Gives each stack's weight to the function that `pick` chooses from it, innermost first.
    fn rank(
        &self,
        series: &Series,
        subject: &Function,
        pick: impl Fn(&[u32], u32) -> Option<&u32>,
    ) -> Vec<(&Function, u64)> {
        let Some(subject) = self.number_of(subject) else { return Vec::new() };
        let of_frame: Vec<_> = self.frames().map(|frame| frame.function).collect();
        let (mut sums, mut stack) = (FxHashMap::<u32, u64>::default(), Vec::new());
        self.for_each_site(series, |_, weight, frames| {
            stack.clear();
            stack.extend(frames.iter().map(|&frame| of_frame[frame as usize]));
            if let Some(&function) = pick(&stack, subject) {
                let sum = sums.entry(function).or_default();
                *sum = sum.saturating_add(weight.amount);
            }
        });
        let mut ranked: Vec<_> =
            sums.into_iter().map(|(number, sum)| (self.function(number), sum)).collect();
        ranked.sort_unstable_by_key(|&(function, sum)| (Reverse(sum), function));
        ranked
    }
}

#[cfg(test)]
mod tests {
    use crate::Profile;

    #[test]
    fn recursion_counts_once() {
        let profile = Profile::of_names(&[(&["main", "fib", "fib", "add"], 7), (&["main"], 2)]);
        let hot = profile.hot_functions(profile.main());
        let rows: Vec<_> =
            hot.iter().map(|row| (&*row.function.name, row.own, row.total)).collect();
        assert_eq!(rows, [("add", 7, 7), ("main", 2, 9), ("fib", 0, 7)]);
        let [add, main, fib] = [0, 1, 2].map(|row| hot[row].function);
        assert_eq!(profile.callers(profile.main(), fib), [(main, 7)]);
        assert_eq!(profile.callees(profile.main(), fib), [(add, 7)]);
        assert_eq!(profile.leaves_under(profile.main(), main), [(add, 7), (main, 2)]);
    }
}
