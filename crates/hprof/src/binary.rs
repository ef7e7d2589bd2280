//! `format=b`: records of big-endian numbers, each of which follows those that it refers to.

use std::time::{Instant, SystemTime};

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashSet};

use crate::report::{NO_TRACE, Records, Row};
use crate::{Frame, Thread};

const STRING: u8 = 0x01;
const CLASS: u8 = 0x02;
const FRAME: u8 = 0x04;
const TRACE: u8 = 0x05;
const THREAD_START: u8 = 0x0a;
const THREAD_END: u8 = 0x0b;
const SAMPLES: u8 = 0x0d;
const SETTINGS: u8 = 0x0e;

const ID_SIZE: u32 = 4;
const IS_SAMPLING: u32 = 2;
const UNKNOWN_LINE: u32 = -1i32 as u32;
/// Each kind of id has a range of its own.
const FIRST_CLASS_SERIAL: u32 = 100_001;
const FIRST_CLASS_OBJECT: u32 = 0x4000_0001;
const FIRST_FRAME: u32 = 0x7000_0001;
const FIRST_STRING: u32 = 0xa000_0001;

pub(crate) struct Binary {
    bytes: Vec<u8>,
    start: Instant,
    strings: IndexSet<String, FxBuildHasher>,
    /// By the id of the name.
    classes: IndexSet<u32, FxBuildHasher>,
    frames: FxHashSet<u32>,
}

impl Binary {
    pub fn new(created: SystemTime, depth: usize, is_sampling: bool) -> Self {
        let millis =
            created.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_millis() as u64;
        let bytes =
            [&b"JAVA PROFILE 1.0.1\0"[..], &ID_SIZE.to_be_bytes(), &millis.to_be_bytes()].concat();
        let mut binary = Self {
            bytes,
            start: Instant::now(),
            strings: IndexSet::default(),
            classes: IndexSet::default(),
            frames: FxHashSet::default(),
        };
        binary.record(
            SETTINGS,
            &[if is_sampling { IS_SAMPLING } else { 0 }],
            &u16::try_from(depth).unwrap_or(u16::MAX).to_be_bytes(),
        );
        binary
    }

    fn record(&mut self, tag: u8, numbers: &[u32], rest: &[u8]) {
        let heading =
            [self.start.elapsed().as_micros() as u32, (size_of_val(numbers) + rest.len()) as u32];
        self.bytes.push(tag);
        self.bytes.extend(heading.iter().chain(numbers).flat_map(|number| number.to_be_bytes()));
        self.bytes.extend(rest);
    }

    fn string(&mut self, text: &str) -> u32 {
        let (index, is_new) = self.strings.insert_full(text.into());
        if is_new {
            self.record(STRING, &[FIRST_STRING + index as u32], text.as_bytes());
        }
        FIRST_STRING + index as u32
    }

    fn class(&mut self, name: &str) -> u32 {
        let name = self.string(name);
        let (index, is_new) = self.classes.insert_full(name);
        let serial = FIRST_CLASS_SERIAL + index as u32;
        if is_new {
            self.record(CLASS, &[serial, FIRST_CLASS_OBJECT + index as u32, NO_TRACE, name], &[]);
        }
        serial
    }

    fn frame(&mut self, number: u32, frame: &Frame) -> u32 {
        if self.frames.insert(number) {
            let source = if frame.source.is_empty() { "<Unknown Source>" } else { &frame.source };
            let [method, descriptor, source] =
                [&frame.method, &frame.descriptor, source].map(|text| self.string(text));
            let (class, line) =
                (self.class(&frame.class), if frame.line == 0 { UNKNOWN_LINE } else { frame.line });
            self.record(
                FRAME,
                &[FIRST_FRAME + number, method, descriptor, source, class, line],
                &[],
            );
        }
        FIRST_FRAME + number
    }
}

impl Records for Binary {
    fn thread_start(&mut self, serial: u32, object: u32, thread: &Thread) {
        let [name, group, parent] =
            [&thread.name, &thread.groups[0], &thread.groups[1]].map(|text| self.string(text));
        self.record(THREAD_START, &[serial, object, NO_TRACE, name, group, parent], &[]);
    }

    fn thread_end(&mut self, serial: u32) {
        self.record(THREAD_END, &[serial], &[]);
    }

    fn trace(&mut self, serial: u32, thread: Option<u32>, frames: &[(u32, &Frame)]) {
        let mut numbers = vec![serial, thread.unwrap_or(0), frames.len() as u32];
        numbers.extend(frames.iter().map(|&(number, frame)| self.frame(number, frame)));
        self.record(TRACE, &numbers, &[]);
    }

    fn samples(&mut self, total: u64, rows: &[Row], _: &str) {
        let narrow = |count: u64| count.try_into().unwrap_or(u32::MAX);
        let mut numbers = vec![narrow(total), rows.len() as u32];
        numbers.extend(rows.iter().flat_map(|row| [narrow(row.hits), row.trace]));
        self.record(SAMPLES, &numbers, &[]);
    }

    fn take_bytes(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.bytes)
    }
}
