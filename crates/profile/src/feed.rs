//! Reads a recording into pieces that own their data, so that another thread can take them in.

use std::io::{Read, Seek};
use std::mem::take;
use std::ops::Range;

use cupper_jfr::{
    Chunk, Damage, Error, Event, Frame, Key, Label, Loss, Method, Outer, Reader, Sample, Survey,
    Thread,
};
use rustc_hash::{FxHashMap, FxHashSet};

/// The most that is said about one recording.
const MOST_NOTES: usize = 20;
/// Pieces stay below 128 KB, from where allocators map and unmap each block.
const FRAMES_IN_A_PIECE: usize = 30_000;
const EVENTS_IN_A_PIECE: usize = 1 << 10;

/// A chunk comes as its opening, its stacks, and then its events.
pub(crate) enum Piece {
    Opening(Opening),
    Stacks(StackBatch),
    Events(EventBatch),
}

#[derive(Default)]
pub(crate) struct Opening {
    pub span: Range<u64>,
    pub is_cut: bool,
    /// Whether cupper wrote it.
    pub is_own: bool,
    pub stack_count: usize,
    pub methods: Vec<Method>,
    pub threads: FxHashMap<Key, Thread>,
    pub labels: FxHashMap<Key, Vec<Label>>,
}

#[derive(Default)]
pub(crate) struct StackBatch {
    /// More for the chunk's table of frames.
    pub new_frames: Vec<Frame>,
    /// Indexes of that table.
    pub frames: Vec<u32>,
    pub stacks: Vec<Heading>,
}

/// What is said of a stack besides its own frames.
pub(crate) struct Heading {
    pub key: Key,
    pub is_truncated: bool,
    pub length: usize,
    pub outer: Option<Outer>,
}

#[derive(Default)]
pub(crate) struct EventBatch {
    pub new_classes: Vec<(Key, String)>,
    pub samples: Vec<Sample<'static>>,
    /// The rest, each with its cause of failure or loss beside it.
    pub others: Vec<(Event<'static>, String)>,
}

/// Passes `each` what can be read of a recording, and returns notes on what cannot. If that is all of
/// it, the first fault is the error. With a `survey`, stacks are passed over where they can be.
pub(crate) fn read(
    mut reader: Reader<impl Read + Seek>,
    mut survey: Option<&mut Survey>,
    each: &mut dyn FnMut(Piece),
) -> Result<Vec<String>, Error> {
    let mut notes = Vec::new();
    let (mut has_chunks, mut first_damage) = (false, None::<Damage>);
    loop {
        let start = reader.offset();
        let result = reader.next_chunk_without_stacks().and_then(|chunk| {
            has_chunks |= chunk.is_some();
            chunk.map_or(Ok(()), |chunk| read_chunk(chunk, survey.as_deref_mut(), each))
        });
        let end = reader.offset();
        notes.extend(reader.take_gaps().iter().map(ToString::to_string));
        match result {
            Err(Error::Damaged(damage)) if end > start => {
                notes.push(format!("{damage}; skipped to byte {end}"));
                first_damage.get_or_insert(damage);
            }
            result => result?,
        }
        notes.truncate(MOST_NOTES);
        if end == start {
            return first_damage
                .filter(|_| !has_chunks)
                .map_or(Ok(notes), |damage| Err(damage.into()));
        }
    }
}

fn read_chunk(
    mut chunk: Chunk,
    survey: Option<&mut Survey>,
    each: &mut dyn FnMut(Piece),
) -> Result<(), Error> {
    // Any damage is met again below.
    let is_surveyed = survey.map(|survey| survey.add(&chunk)).is_some();
    let ((methods, threads), is_cut) = (chunk.take_names(), chunk.is_cut());
    let wants_stacks = is_cut || !is_surveyed;
    let stack_count = if wants_stacks { chunk.stack_count() } else { 0 };
    let (span, is_own, labels) =
        (chunk.span(), chunk.foreign_bytes().is_none(), chunk.take_labels());
    each(Piece::Opening(Opening { span, is_cut, is_own, stack_count, methods, threads, labels }));
    if wants_stacks {
        read_stacks(&chunk, each)?;
    }
    read_events(&chunk, !wants_stacks, each)
}

fn read_stacks(chunk: &Chunk, each: &mut dyn FnMut(Piece)) -> Result<(), Error> {
    let (batch, mut count) = (std::cell::RefCell::new(StackBatch::default()), 0);
    let number = |frame| {
        batch.borrow_mut().new_frames.push(frame);
        count += 1;
        count - 1
    };
    let result = chunk.for_each_stack(number, |key, stack, outer| {
        let batch = &mut *batch.borrow_mut();
        batch.frames.extend_from_slice(stack.frames);
        batch.stacks.push(Heading {
            key,
            is_truncated: stack.truncated,
            length: stack.frames.len(),
            outer,
        });
        if batch.frames.len() + 8 * batch.stacks.len() >= FRAMES_IN_A_PIECE {
            each(Piece::Stacks(take(batch)));
            batch.frames.reserve(FRAMES_IN_A_PIECE);
        }
    });
    each(Piece::Stacks(batch.take()));
    result
}

/// With `sums_suffice`, like samples that follow one another may come as one.
fn read_events(
    chunk: &Chunk,
    sums_suffice: bool,
    each: &mut dyn FnMut(Piece),
) -> Result<(), Error> {
    let (mut batch, mut classes) = (EventBatch::default(), FxHashSet::default());
    let result = chunk.for_each_event(|event| {
        if let Event::Sample(Sample { class: class @ 1.., .. }) = event
            && classes.insert(class)
        {
            batch.new_classes.extend(chunk.class(class).map(|name| (class, name.into())));
        }
        let mut other = |event, cause: &str| batch.others.push((event, cause.into()));
        match event {
            Event::Sample(sample @ Sample { failure: Some(cause), .. }) => {
                other(Event::Sample(sample.without_failure()), cause)
            }
            Event::Sample(sample) => match batch.samples.last_mut() {
                Some(sum) if sums_suffice && adds_up(sum, &sample) => {
                    sum.count += sample.count;
                    sum.weight = sum.weight.saturating_add(sample.weight);
                }
                _ => batch.samples.push(sample.without_failure()),
            },
            Event::Loss(Loss { kind, time, thread, samples, weight, cause }) => {
                other(Event::Loss(Loss { kind, time, thread, samples, weight, cause: "" }), cause)
            }
            Event::Accounting(span) => other(Event::Accounting(span), ""),
            Event::ThreadTime(spent) => other(Event::ThreadTime(spent), ""),
            Event::Pause(pause) => other(Event::Pause(pause), ""),
            Event::Release(release) => other(Event::Release(release), ""),
            Event::Collections(so_far) => other(Event::Collections(so_far), ""),
            _ => {}
        }
        if batch.samples.len() + batch.others.len() >= EVENTS_IN_A_PIECE {
            each(Piece::Events(take(&mut batch)));
            batch.samples.reserve(EVENTS_IN_A_PIECE);
        }
    });
    each(Piece::Events(batch));
    result
}

fn adds_up(sum: &Sample, next: &Sample) -> bool {
    let what = |sample: &Sample| (sample.kind, sample.weight == 0, sample.labels, sample.holder);
    what(sum) == what(next)
        && sum.size | next.size | sum.id | next.id == 0
        && sum.count.checked_add(next.count).is_some()
        // The effective sample count needs each distinct weight.
        && u128::from(sum.weight) * u128::from(next.count) == u128::from(next.weight) * u128::from(sum.count)
}
