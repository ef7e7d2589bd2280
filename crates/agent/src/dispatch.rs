//! Gives the resolver's samples their names, states and threads, and hands them out.

use std::borrow::Cow;

use cupper_capture::{Purpose, Role, Tag};
use cupper_hotspot::{Compilation, Holder};
use cupper_jfr::{Frame, FrameKind, Label, Method, State, Thread};
use jvmti_bindings::mutf8;
use rustc_hash::FxHashMap;

use crate::catalog::Catalog;
use crate::clock::Clock;
use crate::contain::lock;
use crate::holders::Holders;
use crate::resolver::{Batch, Sample};
use crate::state::state_of;
use crate::thread_names::apply_name;
use crate::threads::Threads;
use crate::triggers::heap::Tracking;
use crate::{Agent, labels, vm};

const UNMOUNTED: &str = "unmounted virtual threads";

#[derive(Default)]
pub struct Dispatch {
    catalog: Catalog,
    /// The stacks that tallies are for, by the number of a thread or of an unmounted pick.
    held: FxHashMap<(u32, Purpose), Sighting>,
}

/// A thread at one moment.
#[derive(Clone, Default)]
pub struct Sighting {
    /// Innermost first.
    pub frames: Vec<Frame>,
    pub state: State,
    pub truncated: bool,
    pub imprecise: bool,
    pub failure: Option<&'static str>,
    pub labels: Vec<Label>,
    /// The virtual thread, or for a held sighting the platform thread under its name at the time.
    thread: Option<Thread>,
}

/// One or more samples of a sighting.
pub struct NamedSample<'a> {
    pub tag: Tag,
    /// When they began, and how long they went on.
    pub time: u64,
    pub span: u64,
    pub thread: &'a Thread,
    pub sighting: &'a Sighting,
    pub compilation: Option<&'a Compilation>,
    pub methods: &'a [Method],
    pub sources: &'a FxHashMap<String, String>,
    pub subject: Subject<'a>,
}

/// What was allocated or waited for.
#[derive(Default)]
pub struct Subject<'a> {
    pub class: Option<Cow<'a, str>>,
    pub size: u64,
    pub holder: Option<Thread>,
    /// If a block is followed: its cell and turn.
    pub token: u64,
    /// How an object is followed.
    pub tracking: Tracking,
    /// The number of collections before it.
    pub born: u32,
}

impl Dispatch {
    pub fn hand_out(
        &mut self,
        agent: &Agent,
        batch: &mut Batch,
        clock: &Clock,
        mut each: impl FnMut(&NamedSample),
    ) {
        self.catalog.learn(batch);
        batch.fill_in_thread_names();
        let (mut threads, mut latest) = (FxHashMap::default(), Sighting::default());
        let mut holders = Holders::default();
        for sample @ &Sample { tag, .. } in &batch.samples {
            let key = (tag.thread, tag.purpose);
            let (platform_thread, is_renamed) = threads
                .entry(tag.thread)
                .or_insert_with(|| (Threads::identity(&agent.threads, tag.thread), false));
            if let Some(name) = sample.get_thread_name(batch) {
                *is_renamed |= apply_name(platform_thread, name);
                // The pause in which the thread's stack was captured may have outlasted a flush.
                if tag.role == Role::Tally
                    && let Some(Sighting { thread: Some(thread), .. }) = self.held.get_mut(&key)
                    && !thread.is_virtual
                {
                    apply_name(thread, name);
                }
            }
            let (sighting, span) = match tag.role {
                Role::Tally | Role::LastTally => (self.held.get(&key), sample.numbers[0]),
                Role::Hold => {
                    self.look_at(batch, sample, &mut latest);
                    let mut held = latest.clone();
                    // A thread that has no Java id yet may get one, with a new name, during the run.
                    if held.thread.is_none() && platform_thread.java_id.is_some() {
                        held.thread = Some(platform_thread.clone());
                    }
                    self.held.insert(key, held);
                    (None, 0)
                }
                _ => {
                    self.look_at(batch, sample, &mut latest);
                    let is_wait = matches!(
                        tag.purpose,
                        Purpose::Monitor | Purpose::Park | Purpose::NativeLock
                    );
                    (Some(&latest), if is_wait { sample.numbers[0] } else { 0 })
                }
            };
            if let Some(sighting) = sighting.filter(|_| tag.count > 0) {
                let thread = sighting.thread.as_ref().unwrap_or(platform_thread);
                let time = clock.time(tag.cycles).saturating_sub(span);
                let began = || clock.cycles_before(tag.cycles, span);
                each(&NamedSample {
                    subject: Subject::of(batch, sample, |holder| {
                        holders.find(agent, holder, began())
                    }),
                    tag,
                    time,
                    span,
                    thread,
                    sighting,
                    compilation: sample.compilation.as_deref(),
                    methods: &self.catalog.methods,
                    sources: &self.catalog.sources,
                });
            }
            if tag.role == Role::LastTally {
                self.held.remove(&key);
            }
        }
        for (number, (thread, is_renamed)) in threads {
            if is_renamed {
                lock(&agent.threads).set_name(number, thread);
            }
        }
    }

    /// Follows the resolver, whose numbers start from zero again.
    pub fn restart(&mut self) {
        self.catalog.restart(self.held.values_mut().flat_map(|held| &mut held.frames));
    }

    fn look_at(&mut self, batch: &Batch, sample: &Sample, sighting: &mut Sighting) {
        let purpose = sample.tag.purpose;
        let (text, frames) = (&batch.texts[sample.text.clone()], &mut sighting.frames);
        let is_by_perf = matches!(purpose, Purpose::Cpu | Purpose::Counter(_));
        let is_by_hook = matches!(purpose, Purpose::Malloc | Purpose::NativeLock);
        frames.clear();
        if is_by_perf {
            // All but the first are return addresses, which may lie past their functions.
            let addresses =
                text.as_chunks().0.iter().map(|&bytes| u64::from_ne_bytes(bytes)).enumerate();
            frames.extend(
                addresses.map(|(depth, address)| {
                    self.catalog.kernel_frame(address - u64::from(depth > 0))
                }),
            );
        } else if is_by_hook {
            frames.push(self.catalog.marker(String::from_utf8_lossy(text).into()));
        }
        let is_hooks = |frame: &Frame| {
            is_by_hook && self.catalog.methods[frame.method as usize].class == *vm::OWN_LIBRARY
        };
        let has_native_frames = is_by_perf || is_by_hook || purpose == Purpose::Wall;
        let is_kept = |frame: &Frame| has_native_frames || frame.kind != FrameKind::NativeCode;
        frames.extend(self.catalog.frames(batch, sample).skip_while(is_hooks).filter(is_kept));
        sighting.labels = labels::decode(&batch.texts[sample.labels.clone()]);
        let methods = frames.iter().map(|frame| &self.catalog.methods[frame.method as usize]);
        sighting.state = state_of(sample.tag, methods);
        let virtual_thread = match purpose {
            Purpose::Unmounted => Some((0, UNMOUNTED)),
            _ => sample.virtual_thread.as_ref().map(|(id, name)| (*id, &**name)),
        };
        sighting.thread = virtual_thread.map(|(id, name)| Thread {
            name: name.into(),
            tid: 0,
            java_id: Some(id),
            is_virtual: true,
        });
        let is_waiting = matches!(
            sighting.state,
            State::Blocked | State::Waiting | State::Parked | State::Sleeping
        );
        if is_waiting && purpose == Purpose::Wall && virtual_thread.is_some() {
            frames.push(self.catalog.marker("[pinned]".into()));
        }
        frames
            .extend(sample.failure.map(|cause| self.catalog.marker(format!("[broken: {cause}]"))));
        (sighting.truncated, sighting.imprecise, sighting.failure) =
            (sample.truncated, sample.imprecise, sample.failure);
    }
}

impl<'a> Subject<'a> {
    fn of(batch: &'a Batch, sample: &Sample, find: impl FnOnce(Holder) -> Option<Thread>) -> Self {
        let text = &batch.texts[sample.text.clone()];
        let class =
            || Some(mutf8::decode_cow(text).unwrap_or_else(|_| mutf8::decode_lossy(text).into()));
        match (sample.tag.purpose, sample.numbers) {
            (Purpose::Alloc, [size, tracking @ ..]) => {
                let tracking = Tracking::decode(tracking);
                Self {
                    class: class(),
                    size,
                    tracking,
                    born: tracking.collection_count,
                    ..Self::default()
                }
            }
            (Purpose::Malloc, [size, token, _]) => Self { size, token, ..Self::default() },
            (Purpose::Monitor | Purpose::Park, [_, id, address]) => {
                let holder = if id != 0 { Holder::Id(id) } else { Holder::Address(address) };
                Self {
                    class: class(),
                    holder: (id | address != 0).then(|| find(holder)).flatten(),
                    ..Self::default()
                }
            }
            _ => Self::default(),
        }
    }
}
