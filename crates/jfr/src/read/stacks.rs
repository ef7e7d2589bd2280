//! The stacks of a chunk.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::constants::UNKNOWN_METHOD;
use super::cursor::Cursor;
use super::outer::{Ends, Hashed, Outer, Shared};
use super::types::Plan;
use super::{Chunk, Damage, Error};
use crate::{Frame, FrameKind, Key};

const HIGH_BITS: u128 = u128::from_le_bytes([0x80; 16]);
/// The most frames that are remembered, which take 10 MB.
const MOST_KNOWN: usize = 220_000;
/// How many stacks are looked up at once, so that the waits for memory overlap.
const GROUP: usize = 16;

/// A stack in a [`Chunk`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stack<'a, F = Frame> {
    /// Innermost first. A [`Frame`] indexes [`Chunk::methods`].
    pub frames: &'a [F],
    /// Whether the outermost frames were cut off.
    pub truncated: bool,
}

/// All stacks of a chunk, in memory.
#[derive(Default)]
pub(super) struct Stacks {
    frames: Vec<Frame>,
    /// Each stack's part of `frames`, and whether it is truncated.
    places: FxHashMap<Key, (Range<usize>, bool)>,
}

impl Stacks {
    pub fn read(chunk: &Chunk) -> Result<Self, Error> {
        let (mut stacks, mut in_order) = (Self::default(), Vec::<Range<usize>>::new());
        chunk.for_each_stack(
            |frame| frame,
            |key, stack, outer| {
                let start = stacks.frames.len();
                stacks.frames.extend(stack.frames);
                if let Some(Outer { stack, skipped }) = outer {
                    let Range { start, end } = in_order[stack as usize];
                    stacks.frames.extend_from_within(start + usize::from(skipped)..end);
                }
                in_order.push(start..stacks.frames.len());
                stacks.places.entry(key).or_insert((start..stacks.frames.len(), stack.truncated));
            },
        )?;
        Ok(stacks)
    }

    pub fn get(&self, key: Key) -> Stack<'_> {
        let (frames, truncated) = self.places.get(&key).cloned().unwrap_or_default();
        Stack { frames: &self.frames[frames], truncated }
    }
}

/// Reads frames. A few thousand of them make up most of a file, so each is remembered by its bytes.
struct Frames<'c, 'r, F, C> {
    chunk: &'c Chunk<'r>,
    plan: Plan<'c>,
    known: FxHashMap<(u64, u64), F>,
    convert: C,
    /// The current stack's frames so far, and where in its bytes they start.
    stack: Vec<F>,
    starts: Vec<usize>,
    lacks_a_method: bool,
}

impl Chunk<'_> {
    /// Passes `each` the stacks, none of which is kept, with their frames as `convert` makes them.
    /// That is not called for every repeat of a frame.
    ///
    /// A stack that comes with an [`Outer`] has only the frames that are on top of those.
    pub fn for_each_stack<F: Copy>(
        &self,
        convert: impl FnMut(Frame) -> F,
        mut each: impl FnMut(Key, Stack<F>, Option<Outer>),
    ) -> Result<(), Error> {
        let mut frames = Frames {
            chunk: self,
            plan: self.types.plan("jdk.types.StackFrame", "method lineNumber bytecodeIndex type"),
            known: FxHashMap::default(),
            convert,
            stack: Vec::new(),
            starts: Vec::new(),
            lacks_a_method: false,
        };
        let plan = self.types.plan("jdk.types.StackTrace", "truncated frames");
        let (mut ends, mut passed) = (Ends::for_stacks(self.stack_count()), 0);
        let mut read_some = |cursor: &mut Cursor| {
            ends.forget_hashes();
            let mut group = Vec::with_capacity(GROUP);
            group.push(Located::at(cursor, &plan, &frames.plan, &mut ends)?);
            // One that fails here is the first of the next group, with more bytes at hand.
            let mut ahead = *cursor;
            while group.len() < GROUP
                && let Ok(stack) = Located::at(&mut ahead, &plan, &frames.plan, &mut ends)
            {
                group.push(stack);
                *cursor = ahead;
            }
            ends.fetch();
            for Located { key, truncated, count, first, hashed } in group {
                let outer = frames.read(first, count, ends.find(&hashed))?;
                if !frames.lacks_a_method {
                    ends.add(&hashed, passed, count, &frames.starts);
                    each(key, Stack { frames: &frames.stack, truncated }, outer);
                    passed += 1;
                }
            }
            Ok(())
        };
        let window = &mut *self.window.borrow_mut();
        for mut rest in self.constants.stack_pools.iter().cloned() {
            while !rest.is_empty() {
                window.take(&mut rest, &mut read_some)?;
            }
        }
        Ok(())
    }
}

/// A stack whose frames have not been decoded.
struct Located<'a> {
    key: Key,
    truncated: bool,
    count: usize,
    /// At its first frame.
    first: Cursor<'a>,
    hashed: Hashed,
}

impl<'a> Located<'a> {
    #[inline]
    fn at(
        cursor: &mut Cursor<'a>,
        stack: &Plan,
        frame: &Plan,
        ends: &mut Ends,
    ) -> Result<Self, Damage> {
        let (key, mut count, mut first, mut length) = (cursor.number()?, 0, *cursor, 0);
        let values = stack.read_with(cursor, |cursor| {
            (count, first) = (cursor.count()?, *cursor);
            frame.skip(count, cursor).map(|()| length = first.rest.len() - cursor.rest.len())
        })?;
        let truncated = values.numbers[0] != 0;
        Ok(Self {
            key,
            truncated,
            count,
            first,
            hashed: ends.hash(&first.rest[..length], truncated),
        })
    }
}

impl<F: Copy, C: FnMut(Frame) -> F> Frames<'_, '_, F, C> {
    /// Reads `count` frames, except for those that are truly `shared`.
    fn read(
        &mut self,
        mut cursor: Cursor,
        count: usize,
        shared: Option<Shared>,
    ) -> Result<Option<Outer>, Damage> {
        self.stack.clear();
        self.starts.clear();
        self.lacks_a_method = false;
        let length = cursor.rest.len();
        for left in (1..=count).rev() {
            let (rest, start) = (cursor.rest, length - cursor.rest.len());
            if let Some(shared) =
                shared.filter(|shared| (shared.frames, shared.start) == (left, start))
            {
                return Ok(Some(shared.outer));
            }
            self.starts.push(start);
            let (bytes, length) = four_numbers(rest);
            if let Some(&frame) = self.known.get(&bytes) {
                cursor.rest = &rest[length..];
                self.stack.push(frame);
                continue;
            }
            let frame = self.decode(&mut cursor)?;
            if rest.len() - cursor.rest.len() == length
                && !self.lacks_a_method
                && self.known.len() < MOST_KNOWN
            {
                self.known.insert(bytes, frame);
            }
            self.stack.push(frame);
        }
        Ok(None)
    }

    #[inline(never)]
    fn decode(&mut self, cursor: &mut Cursor) -> Result<F, Damage> {
        let [method, line, bci, kind, ..] = self.plan.read(cursor)?.numbers;
        let constants = &self.chunk.constants;
        let method = constants.method_indexes.get(&method).copied();
        self.lacks_a_method |= method.is_none() && self.chunk.is_cut;
        Ok((self.convert)(Frame {
            method: method.unwrap_or(UNKNOWN_METHOD),
            line: (line as i32).max(0) as u32,
            bci: bci as u32,
            kind: constants.frame_kinds.get(&kind).copied().unwrap_or(FrameKind::NativeCode),
        }))
    }
}

/// The bytes up to the fourth that can end a number, and how many they are. If they are not within
/// the next sixteen, bytes that no frame has.
#[inline]
fn four_numbers(bytes: &[u8]) -> ((u64, u64), usize) {
    const NO_FRAME: ((u64, u64), usize) = ((u64::MAX, u64::MAX), 0);
    let Some(bytes) = bytes.first_chunk().copied().map(u128::from_le_bytes) else {
        return NO_FRAME;
    };
    let ends = !bytes & HIGH_BITS;
    // Most frames fit in a word, where this takes half the time.
    if let from_fourth @ 1.. = (0..3).fold(ends as u64, |ends, _| ends & ends.wrapping_sub(1)) {
        return (
            (bytes as u64 & (from_fourth ^ (from_fourth - 1)), 0),
            from_fourth.trailing_zeros() as usize / 8 + 1,
        );
    }
    let from_fourth = (0..3).fold(ends, |ends, _| ends & ends.wrapping_sub(1));
    if from_fourth == 0 {
        return NO_FRAME;
    }
    let bytes = bytes & (from_fourth ^ (from_fourth - 1));
    ((bytes as u64, (bytes >> 64) as u64), from_fourth.trailing_zeros() as usize / 8 + 1)
}
