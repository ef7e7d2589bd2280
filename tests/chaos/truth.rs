//! Holds samples against the traces that the JVM itself gave for each maze.

use std::collections::HashMap;

use cupper_jfr::{FrameKind, Method};

use crate::rig::{NamedFrame, Sample};

/// Each maze's methods and lines, from its entrance to its end.
pub struct Truth<'a>(HashMap<&'a str, Vec<(&'a str, u32)>>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    /// No truth is known for it.
    Unchecked,
    Right,
    /// Right up to the innermost compiled frame, which shows an inlined method that is not called
    /// there: the compiler has moved one of its instructions ahead of the branch that leads to it.
    Misplaced,
    Wrong,
}

impl<'a> Truth<'a> {
    pub fn read(output: &'a str) -> Self {
        let frame = |frame: &'a str| {
            frame.split_once(':').map(|(name, line)| (name, line.parse().unwrap())).unwrap()
        };
        // A line without its full stop was cut by the JVM's end.
        let traces = (output.lines().filter(|line| line.starts_with("Maze")))
            .filter_map(|line| line.strip_suffix(" .")?.split_once(' '));
        Self(
            traces.map(|(class, frames)| (class, frames.split(' ').map(frame).collect())).collect(),
        )
    }

    pub fn judge(&self, sample: &Sample) -> Verdict {
        if is_in_wrong_library(sample) {
            return Verdict::Wrong;
        }
        let frames: Vec<_> = sample.frames.iter().rev().collect();
        let is_mazes =
            |method: &Method| method.class.starts_with("Maze") && method.class.len() == 11;
        let Some((entrance, _)) = frames.iter().find(|(method, _)| is_mazes(method)) else {
            return Verdict::Unchecked;
        };
        // A dying VM tells of no new threads, so their virtual ones stay part of them.
        let is_on_own_thread = entrance.class.ends_with(&sample.thread)
            || sample.java_id.is_none()
            || sample.thread.starts_with("unmounted");
        let Some(trace) = self.0.get(&*entrance.class).filter(|_| !entrance.name.starts_with('<'))
        else {
            return Verdict::Unchecked;
        };
        let fits = |frames: &[&NamedFrame]| {
            let in_maze: Vec<_> =
                frames.iter().filter(|(method, _)| is_mazes(method)).copied().collect();
            let has_arrived = frames.iter().any(|(method, _)| method.name.starts_with("take"));
            let starts = if sample.is_whole { 0..1 } else { 0..trace.len() };
            in_maze.iter().all(|(method, _)| method.class == entrance.class)
                && starts.into_iter().any(|start| follows(&in_maze, &trace[start..], has_arrived))
        };
        let has_root = !sample.is_whole
            || frames.iter().any(|(method, _)| method.class == "Spawn" && method.name == "orHalt");
        let innermost = frames.iter().rposition(|(method, _)| method.is_java()).unwrap();
        let outermost_of_top =
            frames[..=innermost].iter().rposition(|(_, frame)| frame.kind != FrameKind::Inlined);
        if !is_on_own_thread || !has_root {
            Verdict::Wrong
        } else if fits(&frames) {
            Verdict::Right
        } else if outermost_of_top.is_some_and(|top| top < innermost && fits(&frames[..=top])) {
            Verdict::Misplaced
        } else {
            Verdict::Wrong
        }
    }
}

/// Whether `frames` begin `trace`, or are all of it if they have arrived at its end.
fn follows(frames: &[&NamedFrame], trace: &[(&str, u32)], has_arrived: bool) -> bool {
    // These are called once, from the entrance and from the end.
    let is_aside = |method: &Method| method.name == "prepare" || method.name.starts_with("lambda$");
    let length = frames.iter().take_while(|(method, _)| !is_aside(method)).count();
    length <= trace.len()
        && (length == trace.len() || !has_arrived)
        && frames[..length].iter().zip(trace).enumerate().all(|(depth, (found, &(name, line)))| {
            found.0.name == name && (found.1.line == line || depth + 1 == length)
        })
}

/// `Chaos.left` runs only `libleft.so`, and `Chaos.right` only the other.
fn is_in_wrong_library(sample: &Sample) -> bool {
    let has = |class: &str, name: &str| {
        sample.frames.iter().any(|(method, _)| method.class == class && method.name.contains(name))
    };
    has("Chaos", "left") && has("libright.so", "") || has("Chaos", "right") && has("libleft.so", "")
}
