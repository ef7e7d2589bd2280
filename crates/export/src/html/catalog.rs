//! The frames, threads and labels that a page's events refer to. What a filter has left out is not among them.

use cupper_profile::{FrameId, FrameKind, FunctionKind, Profile, State, ThreadTime, state_name};
use serde_json::{Value, json};

use super::packed::Packed;

/// In the order of the legend.
const KINDS: [&str; 11] = [
    "Java",
    "Compiled",
    "C1",
    "Inlined",
    "Interpreted",
    "JVM",
    "Native",
    "Kernel",
    "Class",
    "Thread",
    "Note",
];

/// Gives ids new numbers, in the order of their first use.
#[derive(Default)]
struct Numbering {
    numbers: Vec<Option<u32>>,
    ids: Vec<u32>,
}

impl Numbering {
    #[inline]
    fn number(&mut self, id: u32) -> u32 {
        if self.numbers.len() <= id as usize {
            self.numbers.resize(id as usize + 1, None);
        }
        *self.numbers[id as usize].get_or_insert_with(|| {
            self.ids.push(id);
            self.ids.len() as u32 - 1
        })
    }
}

pub(super) struct Catalog<'a> {
    pub profile: &'a Profile,
    frames: Numbering,
    threads: Numbering,
    label_sets: Numbering,
}

impl<'a> Catalog<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        let (frames, threads, label_sets) = Default::default();
        Self { profile, frames, threads, label_sets }
    }

    #[inline]
    pub fn frame(&mut self, id: FrameId) -> u32 {
        self.frames.number(id)
    }

    pub fn thread(&mut self, number: u32) -> u32 {
        self.threads.number(number)
    }

    pub fn labels(&mut self, number: u32) -> u32 {
        self.label_sets.number(number)
    }

    pub fn state(state: State) -> u32 {
        State::ALL.iter().take_while(|(other, _)| *other != state).count() as u32
    }

    /// The fields of the page's data that all events share.
    pub fn tables(&self) -> Value {
        let frames = self.frames.ids.iter().map(|&id| self.profile.frame(id));
        let frames = frames.map(|frame| (self.profile.function(frame.function), frame.kind));
        let mut functions: Vec<_> = frames.clone().map(|(function, _)| function).collect();
        functions.sort_unstable();
        functions.dedup_by_key(|function| &function.name);
        let frames = frames.flat_map(|(function, ran)| {
            let name = functions.partition_point(|other| other.name < function.name);
            [name as u32, kind_number(function.kind, ran)]
        });
        let kinds = functions.iter().map(|function| kind_number(function.kind, None));
        let sets = || self.label_sets.ids.iter().map(|&id| self.profile.labels(id));
        let mut labels: Vec<_> = sets().flatten().collect();
        labels.sort_unstable();
        labels.dedup();
        let number = |label| labels.partition_point(|other| *other < label) as u32 + 1;
        let sets = sets().flat_map(|set| set.map(number).chain([0]));
        json!({
            "labels": labels,
            "labelSets": Value::from(sets.collect::<Packed>()),
            "names": functions.iter().map(|function| &function.name).collect::<Vec<_>>(),
            "kindLabels": KINDS,
            "kinds": Value::from(kinds.collect::<Packed>()),
            "frames": Value::from(frames.collect::<Packed>()),
            "states": State::ALL.map(|(state, _)| state_name(state)),
            "threads": self.threads.ids.iter().map(|&id| self.describe_thread(id)).collect::<Value>(),
        })
    }

    fn describe_thread(&self, number: u32) -> Value {
        let thread = self.profile.thread(number);
        let id = match (thread.is_virtual, thread.java_id, thread.tid) {
            (true, Some(id @ 1..), _) => format!("virtual {id}"),
            (true, ..) => "virtual".into(),
            (false, _, 0) => String::new(),
            (false, _, tid) => format!("tid {tid}"),
        };
        let times = self.profile.thread_times.get(&number).into_iter().flatten();
        let breakdown: Vec<_> =
            ThreadTime::PARTS.iter().map(|(_, label)| label).zip(times).collect();
        json!({ "name": thread.name, "id": id, "breakdown": breakdown })
    }
}

fn kind_number(kind: FunctionKind, ran: Option<FrameKind>) -> u32 {
    let label = match (kind, ran) {
        (FunctionKind::Java, Some(FrameKind::Compiled)) => "Compiled",
        (FunctionKind::Java, Some(FrameKind::C1)) => "C1",
        (FunctionKind::Java, Some(FrameKind::Inlined)) => "Inlined",
        (FunctionKind::Java, Some(FrameKind::Interpreted)) => "Interpreted",
        (FunctionKind::Java, Some(FrameKind::NativeMethod)) | (FunctionKind::Native, _) => "Native",
        (FunctionKind::Java, _) => "Java",
        (FunctionKind::Vm, _) => "JVM",
        (FunctionKind::Kernel, _) => "Kernel",
        (FunctionKind::Class, _) => "Class",
        (FunctionKind::Thread, _) => "Thread",
        (FunctionKind::Marker, _) => "Note",
    };
    KINDS.iter().take_while(|other| **other != label).count() as u32
}
