//! Joins recordings. Concatenating them would not do: the JDK's reader would show the first one's
//! stacks for the keys of all.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::time::Duration;

use crate::write::write_at;
use crate::{Accounting, Chunk, Error, Event, FromStart, Key, Reader, Sample, Thread, Writer};

/// Why recordings could not be joined.
#[derive(Debug, thiserror::Error)]
pub enum MergeError {
    /// An input could not be read.
    #[error(transparent)]
    Read(#[from] Error),
    /// The output could not be written.
    #[error(transparent)]
    Write(io::Error),
}

/// Writes the events of `inputs` to the empty file `output`, under new keys and on one clock.
///
/// Chunks of other producers follow those, as they are.
///
/// Inputs are opened one at a time, and empty ones are passed over. With `last`, only that much time
/// before their end is kept.
pub fn merge<T>(
    inputs: &[T],
    open: impl Fn(&T) -> io::Result<File>,
    last: Option<Duration>,
    output: File,
) -> Result<(), MergeError> {
    let open = |input| open(input).map_err(Error::Io);
    let mut spans = Vec::new();
    for input in inputs {
        spans.extend(Reader::new(FromStart::of(&open(input)?)).span()?.map(|span| (span, input)));
    }
    spans.sort_by_key(|(span, _)| span.start);
    let end = spans.iter().map(|(span, _)| span.end).max().ok_or(Error::NotJfr)?;
    let since =
        last.map_or(0, |last| end.saturating_sub(last.as_nanos().try_into().unwrap_or(u64::MAX)));

    let mut writer = Writer::new(output.try_clone().map_err(MergeError::Write)?, spans[0].0.start);
    let mut foreign = Vec::new();
    for (_, input) in spans.iter().filter(|(span, _)| span.end >= since) {
        let file = open(input)?;
        let (mut reader, mut has_foreign) = (Reader::new(FromStart::of(&file)), false);
        while let Some(chunk) = reader.next_chunk()? {
            // A reader that is slower than the writer would never catch up.
            if chunk.span().start > end {
                break;
            } else if chunk.span().end < since {
                continue;
            } else if chunk.foreign_bytes().is_some() {
                has_foreign = true;
            } else {
                writer.end_chunk(chunk.span().start.max(since));
                chunk.for_each_event(|event| copy(&chunk, event, since, &mut writer))?;
                writer.flush(chunk.span().end).map_err(MergeError::Write)?;
            }
        }
        foreign.extend(has_foreign.then_some(*input));
    }
    foreign.into_iter().try_for_each(|input| append_foreign(&open(input)?, &[], &output))
}

/// Appends to `output` the chunks of `input` that cupper did not write. Events of the types that `blanked`
/// lists become zeroes, which readers pass over as metadata that the header does not point to.
pub fn append_foreign(input: &File, blanked: &[&str], output: &File) -> Result<(), MergeError> {
    let mut reader = Reader::new(FromStart::of(input));
    while let Some(chunk) = reader.next_chunk_without_stacks()? {
        let Some(place) = chunk.foreign_bytes().filter(|_| !chunk.is_cut()) else { continue };
        let mut bytes = vec![0; (place.end - place.start) as usize];
        let mut source = FromStart::of(input);
        source
            .seek(SeekFrom::Start(place.start))
            .and_then(|_| source.read_exact(&mut bytes))
            .map_err(Error::Io)?;
        for body in chunk.bodies_of(blanked)? {
            bytes[(body.start - place.start) as usize..(body.end - place.start) as usize].fill(0);
        }
        let end = output.metadata().map_err(MergeError::Write)?.len();
        write_at(output, &bytes, end)
            .inspect_err(|_| _ = output.set_len(end))
            .map_err(MergeError::Write)?;
    }
    Ok(())
}

fn copy(chunk: &Chunk, mut event: Event, since: u64, writer: &mut Writer) {
    match &mut event {
        Event::Sample(sample) if sample.time >= since || since - sample.time < sample.span => {
            *sample = writer.adopt(rest_of_run(*sample, since), chunk)
        }
        Event::Loss(loss) if loss.time >= since => {
            loss.thread = writer.adopt_thread(loss.thread, chunk)
        }
        Event::ThreadTime(spent) if spent.time >= since => {
            spent.thread = writer.adopt_thread(spent.thread, chunk)
        }
        Event::ThreadTime(spent) if since - spent.time < spent.duration() => {
            *spent = spent.clip_to(since..spent.time.saturating_add(spent.duration()));
            spent.thread = writer.adopt_thread(spent.thread, chunk)
        }
        Event::CodeSample(sample) if sample.time >= since => {
            sample.stack = writer.adopt_stack(sample.stack, chunk)
        }
        Event::CodeHeap(heap) if heap.time >= since => {}
        Event::Pause(pause) if pause.time >= since => {}
        Event::Pause(pause) if since - pause.time < pause.duration => {
            pause.duration -= since - pause.time;
            pause.time = since
        }
        Event::Release(release) if release.time >= since => {}
        Event::VmFlag(_) | Event::Collections(_) => {}
        Event::Accounting(span) if span.time >= since => {}
        Event::Accounting(span) if since - span.time < span.duration => {
            *span = rest_of(*span, since)
        }
        _ => return,
    }
    writer.event(&event);
}

impl Writer {
    /// Repeats, as of `time`, the live objects and blocks in `file` whose ids are wanted, so that they
    /// outlast that file.
    pub fn carry_over(
        &mut self,
        file: &File,
        time: u64,
        is_wanted: impl Fn(u64) -> bool,
    ) -> Result<(), Error> {
        let mut reader = Reader::new(FromStart::of(file));
        while let Some(chunk) = reader.next_chunk()? {
            self.forget_methods();
            let result = chunk.for_each_event(|event| {
                if let Event::Sample(sample @ Sample { id: 1.., .. }) = event
                    && is_wanted(sample.id)
                {
                    let sample = self.adopt(Sample { time, ..sample }, &chunk);
                    self.event(&Event::Sample(sample));
                }
            });
            self.forget_methods();
            result?;
        }
        Ok(())
    }

    /// `sample` of `chunk`, with keys of this writer's.
    pub fn adopt<'a>(&mut self, sample: Sample<'a>, chunk: &Chunk) -> Sample<'a> {
        Sample {
            thread: self.adopt_thread(sample.thread, chunk),
            stack: self.adopt_stack(sample.stack, chunk),
            class: chunk.class(sample.class).map_or(0, |name| self.class(name)),
            labels: self.labels(chunk.labels(sample.labels)),
            holder: chunk.thread(sample.holder).map_or(0, |holder| self.thread(holder)),
            ..sample
        }
    }

    fn adopt_thread(&mut self, key: Key, chunk: &Chunk) -> Key {
        self.thread(chunk.thread(key).unwrap_or(&Thread::default()))
    }

    fn adopt_stack(&mut self, key: Key, chunk: &Chunk) -> Key {
        let stack = chunk.stack(key);
        self.stack(stack.frames, stack.truncated, chunk.methods())
    }
}

/// The part of `span` from `time` on, as if its CPU time had been used evenly.
fn rest_of(span: Accounting, time: u64) -> Accounting {
    let duration = span.duration - (time - span.time);
    let [process_cpu, profiler_cpu, excluded_cpu] =
        [span.process_cpu, span.profiler_cpu, span.excluded_cpu]
            .map(|cpu| (u128::from(cpu) * u128::from(duration) / u128::from(span.duration)) as u64);
    Accounting { time, duration, process_cpu, profiler_cpu, excluded_cpu, ..span }
}

/// The part of a run of samples from `time` on.
fn rest_of_run(run: Sample, time: u64) -> Sample {
    if run.time >= time {
        return run;
    }
    let span = run.span - (time - run.time);
    let part = |whole: u64| (u128::from(whole) * u128::from(span) / u128::from(run.span)) as u64;
    Sample {
        time,
        span,
        count: (part(run.count.into()) as u32).max(1),
        weight: part(run.weight),
        ..run
    }
}
