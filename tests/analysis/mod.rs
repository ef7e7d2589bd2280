//! The commands that answer questions from files.

mod async_profiler;
mod calls;
mod commands;
mod diff;
mod effective_samples;
mod events;
mod foreign_formats;
mod inputs;
mod labels;
mod live;
pub mod other_readers;
mod recordings;
mod script;
mod shared_files;
mod time_ranges;
mod trust_line;

use std::fs::File;

use cupper_jfr::{
    Event, Frame, FrameKind, Kind, Method, Sample, State, Thread, ThreadTime, Writer,
};
use serde_json::Value;

use crate::rig::{Folder, Run};

const START: u64 = 1_800_000_000_000_000_000;
const MILLISECOND: u64 = 1_000_000;
/// A name that is markup, a formula, an escape and a separator somewhere.
const AWKWARD: &str = "=a\"</script>|`;\x1b[2J 7";

fn run(folder: &Folder, arguments: &str) -> Run {
    Run::of(&mut folder.cupper(arguments))
}

fn stdout(folder: &Folder, arguments: &str) -> String {
    run(folder, arguments).succeeded().stdout
}

fn json(folder: &Folder, arguments: &str) -> Value {
    serde_json::from_str(&stdout(folder, &format!("{arguments} --json"))).unwrap()
}

/// A folder with `in.jfr`, of ten seconds.
///
/// In the first six, thread `main` spends 6 s of CPU in `App.main;App.parse` at line 3. In the last four,
/// `worker` spends 3 s in `App$$Lambda.run;App.parse;HashMap.put`, in samples of 30 ms, and 1 s under
/// [`AWKWARD`]. In wall time, `main` is parked for all ten, in one run of 200 samples.
fn folder_with_recording() -> Folder {
    let folder = Folder::new();
    let mut writer = Writer::new(File::create(folder.file("in.jfr")).unwrap(), START);
    let java = |class: &str, name: &str| Method {
        class: class.into(),
        name: name.into(),
        descriptor: "()V".into(),
        modifiers: 0,
    };
    let methods = [
        java("app/App", "main"),
        java("app/App", "parse"),
        java("app/App$$Lambda+0x0000700001", "run"),
        java("java/util/HashMap", "put"),
        Method::native("libx.so".into(), AWKWARD.into()),
    ];
    let frame =
        |&(method, line): &(u32, u32)| Frame { method, line, bci: 0, kind: FrameKind::Interpreted };
    let [parse, put, awkward, idle] =
        [&[(1, 3), (0, 9)][..], &[(3, 600), (1, 4), (2, 0)], &[(4, 0)], &[(0, 8)]].map(|frames| {
            writer.stack(&frames.iter().map(frame).collect::<Vec<_>>(), false, &methods)
        });
    let [main, worker] = [("main", 1), ("worker", 2)].map(|(name, tid)| {
        writer.thread(&Thread { name: name.into(), tid, java_id: Some(tid), is_virtual: false })
    });
    for (thread, stack, span, step) in [
        (main, parse, 0..6000, 10),
        (worker, put, 6000..9000, 30),
        (worker, awkward, 9000..10_000, 10),
    ] {
        for time in span.step_by(step) {
            let (time, weight) = (START + time * MILLISECOND, step as u64 * MILLISECOND);
            writer.event(&Event::Sample(Sample {
                time,
                count: 1,
                weight,
                thread,
                stack,
                ..Sample::default()
            }));
        }
    }
    let all = 10_000 * MILLISECOND;
    let parked = Sample {
        kind: Kind::Wall,
        state: State::Parked,
        thread: main,
        stack: idle,
        ..Sample::default()
    };
    writer.event(&Event::Sample(Sample {
        time: START,
        span: all,
        count: 200,
        weight: all,
        ..parked
    }));
    writer.event(&Event::ThreadTime(ThreadTime {
        time: START,
        thread: main,
        parts: [all / 4, 0, 0, 0, all / 4 * 3, 0],
    }));
    writer.flush(START + all).unwrap();
    folder
}
