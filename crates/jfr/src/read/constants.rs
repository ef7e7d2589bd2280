//! The constants in a chunk's checkpoints. Stacks are only located here: they are most of a file,
//! and are read once the methods that they name are known.

use std::borrow::Cow;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::cursor::{Cursor, Text};
use super::types::{Plan, Types, Values};
use super::window::{Input, Window};
use super::{Damage, Error};
use crate::{FrameKind, Key, Label, Method, State, Thread};

/// The index of the method that stands in for those that a chunk lacks.
pub(crate) const UNKNOWN_METHOD: u32 = 0;
const UNKNOWN: &str = "[unknown]";

const STACK: &str = "jdk.types.StackTrace";
const LABELS: &str = "cupper.types.Labels";

/// The constants that take long to read, and that not every use needs.
#[derive(Clone, Copy)]
pub(crate) struct Wanted {
    pub labels: bool,
    pub code: bool,
}

/// How the constants of one pool are read.
#[derive(Clone, Copy)]
enum Pool<'a> {
    Planned(&'a (Plan<'a>, Keep)),
    Strings,
    Labels,
    Skipped(u64),
}

/// A chunk's constants, with the references between them followed.
#[derive(Default)]
pub(crate) struct Constants {
    pub methods: Vec<Method>,
    pub method_indexes: FxHashMap<Key, u32>,
    pub threads: FxHashMap<Key, Thread>,
    pub labels: FxHashMap<Key, Vec<Label>>,
    pub frame_kinds: FxHashMap<Key, FrameKind>,
    /// `None` is async-profiler's state for a sample of CPU time.
    pub states: FxHashMap<Key, Option<State>>,
    /// The bytes of each pool of stacks.
    pub stack_pools: Vec<Range<u64>>,
    pub stack_count: usize,
    strings: FxHashMap<Key, Text<'static>>,
    symbols: FxHashMap<Key, Text<'static>>,
    class_names: FxHashMap<Key, Key>,
}

/// Constants that refer to others, which may come later.
#[derive(Default)]
struct Unlinked {
    /// The keys of the class, name and descriptor, and the modifiers.
    methods: Vec<(Key, [u64; 4])>,
    /// The system's name, and the Java name.
    threads: Vec<(Key, [Text<'static>; 2], Thread)>,
    frame_kinds: Vec<(Key, Text<'static>)>,
    states: Vec<(Key, Text<'static>)>,
}

type Keep = fn(&mut Constants, &mut Unlinked, Key, &Values);

/// Each type, the fields that are wanted of it, and what keeps them. Of two constants with one key
/// the first counts, as in the JDK's reader.
const KEPT: [(&str, &str, Keep); 6] = [
    ("jdk.types.Symbol", "string", |constants, _, key, values| {
        constants.symbols.entry(key).or_insert_with(|| owned(values.text(0)));
    }),
    ("java.lang.Class", "name", |constants, _, key, values| {
        constants.class_names.entry(key).or_insert(values.numbers[0]);
    }),
    ("jdk.types.Method", "type name descriptor modifiers", |_, unlinked, key, values| {
        unlinked.methods.push((key, std::array::from_fn(|slot| values.numbers[slot])));
    }),
    (
        "java.lang.Thread",
        "osName javaName osThreadId javaThreadId virtual",
        |_, unlinked, key, values| {
            let [_, _, tid, java_id, is_virtual, ..] = values.numbers;
            let (name, java_id, is_virtual) = (String::new(), Some(java_id), is_virtual != 0);
            let names = [0, 1].map(|slot| owned(values.text(slot)));
            unlinked.threads.push((key, names, Thread { name, tid, java_id, is_virtual }));
        },
    ),
    ("jdk.types.FrameType", "description", |_, unlinked, key, values| {
        unlinked.frame_kinds.push((key, owned(values.text(0))));
    }),
    ("jdk.types.ThreadState", "name", |_, unlinked, key, values| {
        unlinked.states.push((key, owned(values.text(0))));
    }),
];

impl Constants {
    pub fn read(
        window: &mut Window<dyn Input + '_>,
        types: &Types,
        checkpoints: &[Range<u64>],
        wanted: Wanted,
    ) -> Result<Self, Error> {
        let plans = KEPT.map(|(name, fields, keep)| (types.plan(name, fields), keep));
        let (mut constants, mut unlinked) = (Self::default(), Unlinked::default());
        let has_labels = wanted.labels && types.names().any(|name| name == LABELS);
        for checkpoint in checkpoints {
            let rest = &mut checkpoint.clone();
            let pools = window.take(rest, |cursor| {
                let (_times_and_link, _flags) = (cursor.skip_numbers(3)?, cursor.bytes(1)?);
                cursor.number()
            })?;
            for _ in 0..pools {
                let (id, count) =
                    window.take(rest, |cursor| Ok((cursor.number()?, cursor.number()?)))?;
                let pool =
                    match (plans.iter().find(|(of, _)| of.type_id == Some(id)), types.name(id)) {
                        (Some(plan), _) => Pool::Planned(plan),
                        (_, Some("java.lang.String")) => Pool::Strings,
                        (_, Some(LABELS)) if wanted.labels => Pool::Labels,
                        // Of what follows the stacks in a checkpoint, only cupper's labels are not about code.
                        (_, Some(STACK)) if !wanted.code && !has_labels => break,
                        _ => Pool::Skipped(id),
                    };
                let start = rest.start;
                for _ in 0..count {
                    window.take(rest, |cursor| {
                        constants.read_one(&mut unlinked, types, pool, cursor)
                    })?;
                }
                if types.name(id) == Some(STACK) {
                    constants.stack_pools.push(start..rest.start);
                    constants.stack_count += count as usize;
                }
            }
        }
        let size = checkpoints.iter().map(|checkpoint| checkpoint.end - checkpoint.start).sum();
        let offset = checkpoints.first().map_or(0, |first| first.start);
        let too_long = Damage { offset, what: "the names are out of all proportion to the chunk" };
        constants.link(unlinked, size).ok_or(too_long)?;
        Ok(constants)
    }

    fn read_one(
        &mut self,
        unlinked: &mut Unlinked,
        types: &Types,
        pool: Pool,
        cursor: &mut Cursor,
    ) -> Result<(), Damage> {
        let key = cursor.number()?;
        match pool {
            Pool::Planned((plan, keep)) => keep(self, unlinked, key, &plan.read(cursor)?),
            Pool::Strings => {
                self.strings.entry(key).or_insert(owned(cursor.text()?));
            }
            Pool::Labels => {
                let count = cursor.count()?;
                let mut text = || {
                    Ok::<_, Damage>(match cursor.text()? {
                        Text::Inline(text) => text.into_owned(),
                        _ => String::new(),
                    })
                };
                let labels =
                    (0..count).map(|_| Ok((text()?, text()?))).collect::<Result<_, Damage>>()?;
                self.labels.entry(key).or_insert(labels);
            }
            Pool::Skipped(type_id) => types.skip(type_id, cursor)?,
        }
        Ok(())
    }

    /// Many constants may share one long name, so their copies are held to a multiple of `size`.
    fn link(&mut self, unlinked: Unlinked, size: u64) -> Option<()> {
        let mut budget = (16 << 20) + 64 * size;
        let mut copy = |text: &str| {
            budget = budget.checked_sub(text.len() as u64)?;
            Some(text.to_owned())
        };
        self.methods.push(Method::native(String::new(), UNKNOWN.into()));
        for (key, [class, name, descriptor, modifiers]) in unlinked.methods {
            let index = self.methods.len() as u32;
            if *self.method_indexes.entry(key).or_insert(index) == index {
                let class = copy(self.class(class).unwrap_or(UNKNOWN))?;
                let name = copy(self.symbol(name).unwrap_or(UNKNOWN))?;
                let descriptor = copy(self.symbol(descriptor).unwrap_or_default())?;
                self.methods.push(Method { class, name, descriptor, modifiers: modifiers as u16 });
            }
        }
        for (key, [os_name, java_name], thread) in unlinked.threads {
            let java_name = self.text(&java_name);
            let name = copy(java_name.or(self.text(&os_name)).unwrap_or_default())?;
            let java_id = java_name.and(thread.java_id);
            self.threads.entry(key).or_insert(Thread { name, java_id, ..thread });
        }
        for (key, name) in unlinked.frame_kinds {
            self.frame_kinds.insert(key, frame_kind(self.text(&name).unwrap_or_default()));
        }
        for (key, name) in unlinked.states {
            self.states.insert(key, state(self.text(&name).unwrap_or_default()));
        }
        Some(())
    }

    pub fn text<'a>(&'a self, text: &'a Text) -> Option<&'a str> {
        let text = if let Text::Pooled(key) = text { self.strings.get(key)? } else { text };
        if let Text::Inline(text) = text { Some(text) } else { None }
    }

    fn symbol(&self, key: Key) -> Option<&str> {
        self.text(self.symbols.get(&key)?)
    }

    pub fn class(&self, key: Key) -> Option<&str> {
        self.symbol(*self.class_names.get(&key)?)
    }
}

fn owned(text: Text) -> Text<'static> {
    match text {
        Text::Null => Text::Null,
        Text::Inline(text) => Text::Inline(Cow::Owned(text.into_owned())),
        Text::Pooled(key) => Text::Pooled(key),
    }
}

fn frame_kind(description: &str) -> FrameKind {
    match FrameKind::ALL.into_iter().find(|(_, known)| *known == description) {
        Some((kind, _)) => kind,
        None if description == "AOT compiled" => FrameKind::Compiled,
        None => FrameKind::NativeCode,
    }
}

/// From the name that the JDK, async-profiler, Datadog or cupper gives it.
fn state(name: &str) -> Option<State> {
    Some(match name.trim_start_matches("STATE_").trim_end_matches("_TIMED") {
        "DEFAULT" => return None,
        "IN_NATIVE" | "SYSCALL" => State::Native,
        "BLOCKED_ON_MONITOR_ENTER" | "CONTENDED" => State::Blocked,
        "IN_OBJECT_WAIT" | "WAITING" => State::Waiting,
        "PARKED" => State::Parked,
        "SLEEPING" => State::Sleeping,
        "STOPPED_BY_VM" => State::Stopped,
        _ => State::Running,
    })
}
