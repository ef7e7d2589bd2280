//! Recordings that say just what a test wants.

use std::fs::File;

use cupper_jfr::{Accounting, Event, Frame, FrameKind, Key, Kind, Method, Sample, Thread, Writer};

use super::{MILLISECOND, START};
use crate::rig::Folder;

/// A recording of ten seconds, which is finished when it is dropped.
pub struct Script(Writer);

impl Script {
    /// As cupper makes it when told to record `kinds`.
    pub fn new(folder: &Folder, name: &str, kinds: &[Kind]) -> Self {
        let mut script = Self(Writer::new(File::create(folder.file(name)).unwrap(), START));
        script.add(Event::Accounting(Accounting {
            time: START,
            duration: 10_000 * MILLISECOND,
            process_cpu: 10_000 * MILLISECOND,
            kinds: kinds.iter().copied().collect(),
            ..Accounting::default()
        }));
        script
    }

    /// A sample of thread `main` in `App.METHOD`, with the keys of `class` and `labels` if there are any.
    /// A native allocation is in the `malloc` that this calls.
    pub fn sample(
        &mut self,
        kind: Kind,
        (method, class): (&str, &str),
        labels: &[(&str, &str)],
    ) -> Sample<'static> {
        let methods = [method, "main"].map(|name| Method {
            class: "App".into(),
            name: name.into(),
            descriptor: "()V".into(),
            modifiers: 0,
        });
        let methods = match kind {
            Kind::Malloc => {
                [Method::native("libc.so.6".into(), "malloc".into()), methods[0].clone()]
            }
            _ => methods,
        };
        let frames =
            [0, 1].map(|method| Frame { method, line: 7, bci: 0, kind: FrameKind::Compiled });
        let labels: Vec<_> =
            labels.iter().map(|&(key, value)| (key.into(), value.into())).collect();
        self.0.forget_methods();
        Sample {
            kind,
            time: START,
            count: 1,
            thread: self.thread("main", 1),
            stack: self.0.stack(&frames, false, &methods),
            class: if class.is_empty() { 0 } else { self.0.class(class) },
            labels: self.0.labels(&labels),
            ..Sample::default()
        }
    }

    pub fn thread(&mut self, name: &str, tid: u64) -> Key {
        self.0.thread(&Thread { name: name.into(), tid, java_id: Some(tid), is_virtual: false })
    }

    pub fn add(&mut self, event: Event) {
        self.0.event(&event);
    }

    /// Adds it once for each of `milliseconds` after the start.
    pub fn repeat(&mut self, sample: Sample, milliseconds: impl IntoIterator<Item = u64>) {
        for time in milliseconds {
            self.add(Event::Sample(Sample { time: START + time * MILLISECOND, ..sample }));
        }
    }
}

impl Drop for Script {
    fn drop(&mut self) {
        self.0.flush(START + 10_000 * MILLISECOND).unwrap();
    }
}
