//! `cupper push`, `record --push` and `record --all`. Each test has its own back end on loopback.

mod all;
mod collector;
mod credentials;
mod files;
mod outages;
mod receiver;
mod recording;

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::process::Command;

use cupper_jfr::{Event, Frame, FrameKind, Kind, Method, Sample, Thread, Writer};

use crate::rig::{Comparisons, Folder, Jdk, Running, SPANS_PER_THREAD, Weights};

const SECOND: u64 = 1_000_000_000;
const START: u64 = 1_798_903_800 * SECOND;
const TRACE: &str = "0102030405060708090a0b0c0d0e0f10";
const SPAN: &str = "1112131415161718";

/// Without the variables of whoever runs the tests, which name their own servers.
fn isolated(mut command: Command) -> Command {
    for (name, _) in std::env::vars() {
        if name.starts_with("OTEL_")
            || name.starts_with("CUPPER_PUSH")
            || name.to_lowercase().ends_with("_proxy")
        {
            command.env_remove(name);
        }
    }
    command
}

fn cupper(folder: &Folder, arguments: &str) -> Command {
    isolated(folder.cupper(arguments))
}

/// A sample of the thread `worker`.
#[derive(Clone, Default)]
struct Made<'a> {
    kind: Kind,
    second: u64,
    /// Methods of the class `App`, from root to leaf.
    stack: &'a str,
    weight: u64,
    labels: &'a [(&'a str, &'a str)],
}

/// Writes `made.jfr`, which lasts for `seconds`.
fn make_recording(folder: &Folder, seconds: u64, samples: &[Made]) {
    let (mut writer, mut methods) =
        (Writer::new(File::create(folder.file("made.jfr")).unwrap(), START), Vec::new());
    let thread = writer.thread(&Thread {
        name: "worker".into(),
        tid: 7,
        java_id: Some(3),
        is_virtual: false,
    });
    for made in samples {
        let frames = made.stack.rsplit(';').map(|name| {
            methods.push(Method {
                class: "App".into(),
                name: name.into(),
                descriptor: "()V".into(),
                modifiers: 0,
            });
            Frame { method: methods.len() as u32 - 1, line: 5, bci: 0, kind: FrameKind::Compiled }
        });
        let frames: Vec<_> = frames.collect();
        let labels: Vec<_> =
            made.labels.iter().map(|&(key, value)| (key.into(), value.into())).collect();
        let sample = Sample {
            kind: made.kind,
            time: START + made.second * SECOND,
            count: 1,
            weight: made.weight,
            size: 16,
            thread,
            stack: writer.stack(&frames, false, &methods),
            labels: writer.labels(&labels),
            ..Sample::default()
        };
        writer.event(&Event::Sample(sample));
    }
    writer.flush(START + seconds * SECOND).unwrap();
}

/// A folder whose `made.jfr` makes one request.
fn with_one_sample() -> Folder {
    let folder = Folder::new();
    make_recording(&folder, 1, &[Made { stack: "main", weight: 10, ..Made::default() }]);
    folder
}

/// A folder whose `made.jfr` has 30 ns in `idle`, and 20 ns in `serve` under a span and a label.
fn with_labels() -> Folder {
    let (folder, odd) = (Folder::new(), "a,b=\"c\"}\n");
    let labels = [("trace_id", TRACE), ("span_id", SPAN), ("http.route", odd)];
    let plain = Made { stack: "main;idle", weight: 30, ..Made::default() };
    let traced = Made { stack: "main;serve", weight: 10, labels: &labels, ..Made::default() };
    make_recording(&folder, 2, &[plain, traced.clone(), traced]);
    folder
}

fn burner(folder: &Folder, options: &[&str]) -> Running {
    Running::ready(&mut isolated(
        folder.command(&Jdk::any().java(&[options, &["Burner"]].concat())),
    ))
}

fn begin_burning(burner: &mut Running, millis: u64) {
    writeln!(burner.child.stdin.as_ref().unwrap(), "{millis}").unwrap();
}

fn await_burning(burner: &mut Running) {
    assert_eq!(burner.next_line(), "done\n");
}

fn burn(burner: &mut Running, millis: u64) {
    begin_burning(burner, millis);
    await_burning(burner);
}

/// Reads up to the line of its standard error that has `text`.
#[track_caller]
fn await_message(process: &mut Running, text: &str) -> String {
    line_with(process.child.stderr.as_mut().unwrap(), text)
}

#[track_caller]
fn line_with(pipe: impl Read, text: &str) -> String {
    let mut before = Vec::new();
    for line in BufReader::with_capacity(1, pipe).lines().map(Result::unwrap) {
        if line.contains(text) {
            return line;
        }
        before.push(line);
    }
    panic!("no {text:?} in {before:#?}");
}

/// Asserts that each observed CPU time is within 80 ms of the expected one, at the default interval.
#[track_caller]
fn assert_millis(observed_millis: &[f64], expected_millis: u32) {
    let expected = f64::from(expected_millis);
    let mut comparisons = Comparisons::new();
    for observed in observed_millis {
        comparisons
            .add_total("burn", Weights::uniform(observed / 10.0, 10.0), expected, 80.0 / expected)
            .periodic(SPANS_PER_THREAD)
            .allow(14.0 / expected, "samples that stand for several intervals on a busy machine");
    }
    comparisons.assert_all();
}
