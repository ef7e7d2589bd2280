//! What is written reads back, and what is damaged ends in an error.

use std::cell::RefCell;
use std::io::{Cursor, Read, Seek, Write};
use std::time::Duration;

use cupper_jfr::{
    Error, Event, Frame, FrameKind, Key, Method, Pause, Reader, Thread, ThreadTime, Writer, merge,
};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

const START: u64 = 1_800_000_000_000_000_000;

const END: u64 = START + (1 << 50);

/// A sample with its constants spelt out: each frame's method and line.
#[derive(Clone, Debug, PartialEq)]
struct Sample {
    time: u64,
    thread: String,
    frames: Vec<(String, u32)>,
    weight: u64,
}

fn samples() -> impl Strategy<Value = Vec<Sample>> {
    let frames = vec(("[a-c]|.{0,200}", 0..70_000u32), 0..12);
    let sample = (0..1u64 << 50, ".{0,3}", frames, any::<u64>());
    vec(
        sample.prop_map(|(time, thread, frames, weight)| Sample {
            time: START + time,
            thread,
            frames,
            weight,
        }),
        1..20,
    )
}

/// Flushes after every third sample, and ends the chunk after every sixth.
fn write(samples: &[Sample]) -> Vec<u8> {
    let mut file = tempfile::tempfile().unwrap();
    let mut writer = Writer::new(file.try_clone().unwrap(), START);
    let mut methods = Vec::new();
    for (index, batch) in samples.chunks(3).enumerate() {
        for sample in batch {
            let frames = sample.frames.iter().map(|(name, line)| {
                methods.push(Method::native("lib".into(), name.clone()));
                Frame { method: methods.len() as u32 - 1, line: *line, bci: 7, kind: FrameKind::C1 }
            });
            let frames: Vec<_> = frames.collect();
            let stack = writer.stack(&frames, false, &methods);
            let thread = writer.thread(&Thread {
                name: sample.thread.clone(),
                tid: 1,
                java_id: Some(2),
                is_virtual: false,
            });
            let (time, weight) = (sample.time, sample.weight);
            writer.event(&Event::Sample(cupper_jfr::Sample {
                time,
                thread,
                stack,
                weight,
                ..Default::default()
            }));
        }
        writer.flush(END).unwrap();
        if index % 2 == 1 {
            writer.end_chunk(START + 1);
        }
    }
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes).unwrap();
    bytes
}

fn read(bytes: impl Read + Seek) -> Result<Vec<Sample>, Error> {
    let mut samples = Vec::new();
    read_into(&mut samples, bytes).map(|()| samples)
}

fn read_into(samples: &mut Vec<Sample>, bytes: impl Read + Seek) -> Result<(), Error> {
    let mut reader = Reader::new(bytes);
    while let Some(chunk) = reader.next_chunk()? {
        chunk.for_each_event(|event| {
            let Event::Sample(sample) = event else { return };
            let spell =
                |frame: &Frame| (chunk.methods()[frame.method as usize].name.clone(), frame.line);
            samples.push(Sample {
                time: sample.time,
                thread: chunk.thread(sample.thread).cloned().unwrap_or_default().name,
                frames: chunk.stack(sample.stack).frames.iter().map(spell).collect(),
                weight: sample.weight,
            });
        })?;
    }
    Ok(())
}

fn merged(recordings: &[&[Sample]], last: Option<Duration>) -> Vec<Sample> {
    let open = |samples: &&[Sample]| {
        let mut file = tempfile::tempfile()?;
        file.write_all(&write(samples)).map(|()| file)
    };
    let output = tempfile::tempfile().unwrap();
    merge(recordings, open, last, output.try_clone().unwrap()).unwrap();
    read(output).unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn samples_read_back(samples in samples()) {
        prop_assert_eq!(read(Cursor::new(write(&samples))).unwrap(), samples);
    }

    #[test]
    fn stacks_that_share_outer_frames_read_back(all in vec((any::<Index>(), any::<Index>(), vec(0..4u32, 0..40), any::<bool>()), 1..60)) {
        let file = tempfile::tempfile().unwrap();
        let (mut writer, methods) = (Writer::new(file.try_clone().unwrap(), START), [Method::default()]);
        let mut stacks: Vec<(Key, Vec<Frame>, bool)> = vec![Default::default()];
        for (earlier, skipped, inner, truncated) in all {
            let outer = &earlier.get(&stacks).1;
            let inner = inner.iter().map(|size| Frame { method: 0, line: 1 << (7 * size), bci: 0, kind: FrameKind::C1 });
            let frames: Vec<_> = inner.chain(outer[skipped.index(outer.len() + 1)..].iter().copied()).collect();
            stacks.push((writer.stack(&frames, truncated, &methods), frames, truncated));
        }
        writer.flush(END).unwrap();
        let mut reader = Reader::new(file);
        let chunk = reader.next_chunk().unwrap().unwrap();
        let lines = |frames: &[Frame]| frames.iter().map(|frame| frame.line).collect::<Vec<_>>();
        for (key, frames, truncated) in stacks {
            let stack = chunk.stack(key);
            prop_assert_eq!((lines(stack.frames), stack.truncated), (lines(&frames), truncated));
        }
    }

    #[test]
    fn merged_recordings_keep_their_own_stacks(first in samples(), second in samples()) {
        prop_assert_eq!(merged(&[&first, &[], &second], None), [first, second].concat());
    }

    #[test]
    fn a_merge_can_keep_only_the_end(samples in samples(), last in 0..1u64 << 50) {
        let recent: Vec<_> = samples.iter().filter(|sample| sample.time >= END - last).cloned().collect();
        prop_assert_eq!(merged(&[&samples], Some(Duration::from_nanos(last))), recent);
    }

    #[test]
    fn a_tail_is_passed_over(samples in samples(), tail in vec(any::<u8>(), 0..200)) {
        let whole = write(&samples);
        let bytes = [&whole[..], &tail].concat();
        prop_assert_eq!(Reader::new(Cursor::new(&bytes)).whole_length().unwrap(), whole.len() as u64);
        prop_assert_eq!(read(Cursor::new(bytes)).unwrap(), samples);
    }

    #[test]
    fn a_cut_file_yields_its_whole_flushes(samples in samples(), cut: Index) {
        let (bytes, mut kept) = (write(&samples), Vec::new());
        let cut = cut.index(bytes.len());
        let _ = read_into(&mut kept, Cursor::new(&bytes[..cut]));
        prop_assert!(samples.starts_with(&kept));
        let whole_chunks = (6..samples.len()).step_by(6).filter(|&count| write(&samples[..count]).len() <= cut);
        prop_assert!(kept.len() >= whole_chunks.max().unwrap_or(0));
    }

    #[test]
    fn a_recording_is_found_after_one_that_is_cut(first in samples(), second in samples(), cut in 68..4000usize) {
        let bytes = [&write(&first)[..cut], &write(&second)].concat();
        let mut reader = Reader::new(Cursor::new(&bytes));
        let mut count = 0;
        while let Some(chunk) = reader.next_chunk().transpose() {
            let _ = chunk.map(|chunk| chunk.for_each_event(|_| count += 1));
        }
        prop_assert_eq!(count, second.len());
    }

    #[test]
    fn damage_is_placed_within_the_file(samples in samples(), changes in vec(any::<(Index, u8)>(), 1..8)) {
        let mut bytes = write(&samples);
        changes.iter().for_each(|(place, byte)| *place.get_mut(&mut bytes) = *byte);
        if let Err(Error::Damaged(damage)) = read(Cursor::new(&bytes)) {
            prop_assert!(damage.offset <= bytes.len() as u64);
        }
    }
}

#[test]
fn a_merge_does_not_chase_a_recording_that_goes_on() {
    let [input, output] = [(); 2].map(|()| tempfile::NamedTempFile::new().unwrap());
    let state = RefCell::new((Writer::new(input.reopen().unwrap(), START), START));
    let open_after_another_chunk = |(): &()| {
        let (writer, time) = &mut *state.borrow_mut();
        writer.event(&Event::Sample(cupper_jfr::Sample { time: *time, ..Default::default() }));
        writer.flush(*time + 1)?;
        *time += 2;
        writer.end_chunk(*time);
        input.reopen()
    };
    merge(&[()], open_after_another_chunk, None, output.reopen().unwrap()).unwrap();
    let times: Vec<_> = read(output).unwrap().iter().map(|sample| sample.time).collect();
    assert_eq!(times, [START]);
}

#[test]
fn a_merge_of_the_end_clips_pauses_and_thread_times() {
    let input = tempfile::NamedTempFile::new().unwrap();
    let mut writer = Writer::new(input.reopen().unwrap(), START);
    let thread = writer.thread(&Thread::default());
    writer.event(&Event::Pause(Pause { time: START + 50, duration: 40, collection: 1 }));
    writer.event(&Event::ThreadTime(ThreadTime {
        time: START,
        thread,
        parts: [20, 0, 0, 0, 80, 0],
    }));
    writer.flush(START + 100).unwrap();

    let output = tempfile::tempfile().unwrap();
    let last = Some(Duration::from_nanos(25));
    merge(&[input], |input| input.reopen(), last, output.try_clone().unwrap()).unwrap();
    let mut spans = Vec::new();
    let mut reader = Reader::new(output);
    while let Some(chunk) = reader.next_chunk().unwrap() {
        let add_span = |event: Event| match event {
            Event::Pause(pause) => spans.push((pause.time - START, vec![pause.duration])),
            Event::ThreadTime(spent) => spans.push((spent.time - START, spent.parts.into())),
            _ => {}
        };
        chunk.for_each_event(add_span).unwrap();
    }
    assert_eq!(spans, [(75, vec![15]), (75, vec![5, 0, 0, 0, 20, 0])]);
}
