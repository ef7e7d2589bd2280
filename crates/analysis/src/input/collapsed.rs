//! Collapsed stacks: `root;caller;leaf 12`.

use std::io::Read;
use std::num::IntErrorKind;

use anyhow::{Result, bail};
use cupper_profile::{Entry, FrameId, FrameKind, Kind, Loader, Method, Site, StackId, Unit};
use rustc_hash::FxHashMap;

use super::names;
use super::text::Lines;

/// A file with more is not one of stacks.
const MOST_BAD_LINES: usize = 20;

/// What async-profiler appends to a Java method's name.
const KINDS: [(&str, FrameKind); 4] = [
    ("_[j]", FrameKind::Compiled),
    ("_[i]", FrameKind::Inlined),
    ("_[0]", FrameKind::Interpreted),
    ("_[1]", FrameKind::C1),
];

/// Turns the text of stacks into ids.
#[derive(Default)]
struct Parser {
    frames: FxHashMap<Box<str>, FrameId>,
    /// The last stack, and where each of its frames ends. Most of the next is the same.
    last: String,
    ends: Vec<(usize, StackId)>,
    thread: u32,
}

pub fn read(input: impl Read, loader: &mut Loader) -> Result<Vec<String>> {
    let (mut lines, mut parser, mut series) = (Lines::of(input), Parser::default(), None);
    let mut bad_lines = Vec::new();
    while bad_lines.len() <= MOST_BAD_LINES
        && let Some(line) = lines.next()?
    {
        match split(line) {
            _ if line.starts_with('#') => {}
            Some((stack, count)) => {
                let series =
                    *series.get_or_insert_with(|| loader.series(Kind::Other, Unit::Samples));
                let entry = Entry::new(series, parser.stack(stack, loader), count, count);
                loader.add(Entry { site: Site { thread: parser.thread, ..entry.site }, ..entry });
            }
            None => bad_lines.push(lines.place()),
        }
    }
    match (series, bad_lines.first()) {
        (None, None) => bail!("it is empty"),
        (None, Some(first)) => bail!(
            "it is not JFR, pprof or HPROF, and {first} is no stack with a whole number after it"
        ),
        (_, Some(first)) if bad_lines.len() > MOST_BAD_LINES => {
            bail!(
                "more than {MOST_BAD_LINES} lines are no stack with a whole number after it; the first is {first}"
            )
        }
        _ => Ok(bad_lines
            .iter()
            .map(|place| format!("skipped {place}: no stack with a whole number after it"))
            .collect()),
    }
}

fn split(line: &str) -> Option<(&str, u64)> {
    let (stack, count) = line.rsplit_once([' ', '\t'])?;
    let count = match count.strip_suffix(".0").unwrap_or(count).parse::<u64>() {
        // The check of the totals then refuses the input.
        Err(error) if *error.kind() == IntErrorKind::PosOverflow => u64::MAX,
        result => result.ok()?,
    };
    Some((stack.trim_end(), count))
}

impl Parser {
    fn stack(&mut self, text: &str, loader: &mut Loader) -> StackId {
        let same = common_length(text.as_bytes(), self.last.as_bytes());
        // A frame is shared if the semicolon after it is.
        self.ends.truncate(self.ends.partition_point(|&(end, _)| end < same));
        let (mut start, mut stack) =
            self.ends.last().map_or((0, StackId::ROOT), |&(end, stack)| (end + 1, stack));
        for name in text[start..].split(';') {
            let thread = (start == 0).then(|| names::thread(name));
            if let Some(thread) = &thread {
                self.thread = thread.as_ref().map_or(0, |thread| loader.thread(thread));
            }
            let frame = match thread.flatten() {
                Some(thread) => loader.root_frame(&thread),
                None => (!name.is_empty()).then(|| self.frame(name, loader)),
            };
            stack = loader.stack(stack, frame.as_slice());
            self.ends.push((start + name.len(), stack));
            start += name.len() + 1;
        }
        text.clone_into(&mut self.last);
        stack
    }

    fn frame(&mut self, text: &str, loader: &mut Loader) -> FrameId {
        if let Some(frame) = self.frames.get(text) {
            return *frame;
        }
        let marked =
            KINDS.iter().find_map(|(suffix, kind)| Some((text.strip_suffix(suffix)?, Some(*kind))));
        let (name, kind) = marked.unwrap_or((text, None));
        let with_line = name.rsplit_once(':').and_then(|(name, line)| {
            Some((names::method(name, kind.is_some()), line.parse().ok()?))
        });
        let (method, line) = match name.strip_suffix("_[k]") {
            Some(name) => (Method::kernel(name.into()), 0),
            None => with_line
                .filter(|(method, _)| method.is_java())
                .unwrap_or_else(|| (names::method(name, kind.is_some()), 0)),
        };
        let function = loader.function(&method);
        *self.frames.entry(text.into()).or_insert(loader.frame(function, line, kind))
    }
}

fn common_length(left: &[u8], right: &[u8]) -> usize {
    let blocks = left.as_chunks::<32>().0.iter().zip(right.as_chunks().0);
    let length = 32 * blocks.take_while(|(left, right)| left == right).count();
    length
        + left[length..]
            .iter()
            .zip(&right[length..])
            .take_while(|(left, right)| left == right)
            .count()
}
