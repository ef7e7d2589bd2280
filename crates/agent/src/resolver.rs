//! Drains the queue and walks the captures. Under its lock it calls no JNI or JVMTI function and touches
//! no file, so a collection can safely wait for it.

use std::mem;
use std::ops::Range;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use cupper_capture::{
    BACKLOG, Capture, Consumer, LiveMemory, NameEncoding, Purpose, Role, Tag, ThreadName, cycles,
};
use cupper_hotspot::{Compilation, End, Frame, Name, Outcome, Walker};
use cupper_native::{Function, TableRequest, Unwinder};
use cupper_snapshot::Carried;
use rustc_hash::FxHashMap;

use crate::contain::lock;
use crate::limits::Limits;
use crate::thread_names::decode_name;
use crate::triggers::charge_for_depth;
use crate::unloading::Unloading;
use crate::vm::Vm;

/// The longest that a flush waits for a handler to finish its capture.
const PATIENCE: Duration = Duration::from_millis(10);
/// After this much of a collection's pause, no more walks begin in it.
const SHARE_OF_PAUSE: Duration = Duration::from_micros(600);
/// The failure of a sample whose methods a collection may have freed before it was walked.
const LATE: &str = "resolved too late";
/// The first of `Counter::NAMES`.
const PAGE_FAULTS: Purpose = Purpose::Counter(0);

pub struct SharedResolver {
    resolver: Mutex<Resolver>,
    /// Has a lock of its own, since the VM reports routines while it holds its locks.
    new_routines: Mutex<FxHashMap<u64, (u64, String)>>,
    pub unloading: Unloading,
}

struct Resolver {
    queue: Consumer,
    walker: Walker<LiveMemory>,
    unwinder: Unwinder,
    limits: Limits,
    samples: Vec<Sample>,
    frames: Vec<Frame>,
    texts: Vec<u8>,
}

/// A walked capture, or a tally.
pub struct Sample {
    pub tag: Tag,
    /// The id and name of the virtual thread whose frames these are.
    pub virtual_thread: Option<(u64, String)>,
    /// For a code sample, the code of its one frame.
    pub compilation: Option<Box<Compilation>>,
    /// Its part of [`Batch::frames`].
    pub frames: Range<usize>,
    /// What its trigger has noted, and the thread's labels, with their parts of [`Batch::texts`].
    pub numbers: [u64; 3],
    pub text: Range<usize>,
    pub labels: Range<usize>,
    /// The Java id and encoding of the platform thread's name, with its part of [`Batch::texts`].
    thread_name: Option<(u64, NameEncoding, Range<usize>)>,
    pub truncated: bool,
    pub imprecise: bool,
    pub failure: Option<&'static str>,
}

/// All that has been resolved since the last flush.
#[derive(Default)]
pub struct Batch {
    pub samples: Vec<Sample>,
    pub frames: Vec<Frame>,
    pub texts: Vec<u8>,
    /// What the frames' numbers stand for, carrying on from the last batch.
    pub new_names: Vec<Name>,
    pub new_functions: Vec<Function>,
    /// Whether numbers start from zero again in the next batch.
    pub is_last_of_numbering: bool,
}

impl SharedResolver {
    pub fn new(queue: Consumer, vm: &Vm) -> Self {
        let residents = vec![
            vm.address_in_libjvm,
            libc::getpid as *const () as u64,
            Self::new as *const () as u64,
        ];
        let mut walker = Walker::new(vm.memory, vm.layout.clone());
        walker.detect_scrambled_tables(&vm.structs);
        // Until the worker has looked.
        walker.last_coarse_compile_id = u32::MAX;
        let resolver = Resolver {
            queue,
            walker,
            unwinder: Unwinder::new(residents),
            limits: Limits::default(),
            samples: Vec::new(),
            frames: Vec::new(),
            texts: Vec::new(),
        };
        Self {
            resolver: Mutex::new(resolver),
            new_routines: Mutex::default(),
            unloading: Unloading::new(vm.memory),
        }
    }

    pub fn set_limits(&self, limits: Limits) {
        lock(&self.resolver).limits = limits;
    }

    pub fn read_sources(&self) {
        lock(&self.resolver).walker.read_sources();
    }

    pub fn set_last_coarse_compile_id(&self, id: u32) {
        lock(&self.resolver).walker.last_coarse_compile_id = id;
    }

    /// Drops all captures and caches, and gives back their memory. Numbers start from zero again.
    pub fn release(&self) {
        let resolver = &mut *lock(&self.resolver);
        for _both_halves in 0..2 {
            resolver.queue.drain(|_| {});
            resolver.queue.release_idle_half();
        }
        resolver.walker.forget();
        resolver.unwinder.forget();
        (resolver.samples, resolver.frames, resolver.texts) = Default::default();
    }

    pub fn name_routine(&self, addresses: Range<u64>, name: String) {
        lock(&self.new_routines).insert(addresses.start, (addresses.end, name));
    }

    /// Whether so many frames await a flush that resolving would soon stop, and the queue fill up.
    pub fn needs_flush(&self) -> bool {
        let resolver = lock(&self.resolver);
        resolver.frames.len() > resolver.limits.waiting_frames / 2
    }

    /// Reads the unwind tables that only the files of new libraries have. Never call it during a pause.
    pub fn load_unwind_tables(&self) {
        let mut resolver = lock(&self.resolver);
        if resolver.queue.is_empty() && resolver.samples.is_empty() {
            return;
        }
        resolver.unwinder.begin_batch(cycles);
        let requests = resolver.unwinder.take_table_requests();
        drop(resolver);
        for tables in requests.into_iter().filter_map(TableRequest::load) {
            lock(&self.resolver).unwinder.install_tables(tables);
        }
    }

    /// Resolves what is in the queue.
    pub fn drain(&self) {
        let mut resolver = lock(&self.resolver);
        if !resolver.queue.is_empty() {
            self.resolve(&mut resolver, None);
            resolver.queue.warm_idle_half();
        }
    }

    /// A collection may free the methods and code that captures point to, so resolve them first. It waits
    /// for no other thread, and what does not fit in is left to the worker, which usually wins the race.
    pub fn drain_before_collection(&self) {
        let deadline = Some(Instant::now() + SHARE_OF_PAUSE);
        let resolver = self.resolver.try_lock();
        let is_complete = resolver.is_ok_and(|mut resolver| {
            self.resolve(&mut resolver, deadline)
                && (resolver.samples.is_empty() || !resolver.unwinder.has_table_requests())
        });
        if !is_complete {
            BACKLOG.ring();
        }
        self.unloading.begin_pause();
    }

    /// Resolves what is in the queue, and hands over all samples. `spent` is the last batch, whose
    /// memory is used again.
    pub fn take_batch(&self, mut spent: Batch) -> Batch {
        self.load_unwind_tables();
        retry_until(Instant::now() + PATIENCE, || {
            let mut resolver = lock(&self.resolver);
            self.resolve(&mut resolver, None)
                || resolver.frames.len() > resolver.limits.waiting_frames
        });
        spent.samples.clear();
        spent.frames.clear();
        spent.texts.clear();
        let resolver = &mut *lock(&self.resolver);
        let batch = Batch {
            samples: mem::replace(&mut resolver.samples, spent.samples),
            frames: mem::replace(&mut resolver.frames, spent.frames),
            texts: mem::replace(&mut resolver.texts, spent.texts),
            new_names: resolver.walker.take_new_names(),
            new_functions: resolver.unwinder.take_new_functions(),
            is_last_of_numbering: resolver.walker.cached().max(resolver.unwinder.cached())
                > resolver.limits.cache_entries,
        };
        if batch.is_last_of_numbering {
            resolver.walker.forget();
            resolver.unwinder.forget();
        }
        batch
    }

    /// Returns whether nothing is left unresolved.
    fn resolve(&self, resolver: &mut Resolver, deadline: Option<Instant>) -> bool {
        let Resolver { queue, walker, unwinder, limits, samples, frames, texts } = resolver;
        if queue.is_empty() || frames.len() > limits.waiting_frames {
            return queue.is_empty();
        }
        let has_time = || deadline.is_none_or(|deadline| Instant::now() < deadline);
        queue.drain_while(has_time, |place, capture| {
            let Capture { tag, mut snapshot, note, labels, thread_name } = capture;
            // Only now, so that the VM and the loader are seen as they were after all these captures.
            if place == 0 {
                walker.begin_batch();
                unwinder.begin_batch(cycles);
                for (start, (end, name)) in mem::take(&mut *lock(&self.new_routines)) {
                    walker.name_routine(start..end, name);
                }
            }
            let start = frames.len();
            let mut store_text = |bytes: &[u8]| {
                texts.extend_from_slice(bytes);
                texts.len() - bytes.len()..texts.len()
            };
            let mut sample = Sample {
                tag,
                virtual_thread: None,
                compilation: None,
                frames: start..start,
                numbers: note.numbers,
                text: store_text(note.text),
                labels: store_text(labels),
                thread_name: thread_name
                    .map(|name| (name.java_id, name.encoding, store_text(name.bytes))),
                truncated: false,
                imprecise: false,
                failure: None,
            };
            if matches!(tag.role, Role::Sample | Role::Hold) {
                if tag.purpose == PAGE_FAULTS {
                    // Without flags the pc counts as exact. Only x86-64 has a flag that says so.
                    snapshot.registers.forget_flags();
                }
                #[cfg(feature = "tape")]
                crate::tape::add(&snapshot);
                let libraries = &mut unwinder.as_of(tag.cycles);
                let outcome = walker.walk(&snapshot, libraries, limits.depth, frames);
                if !outcome.read_metadata || self.unloading.has_spared(tag.cycles) {
                    sample.take_in(outcome, snapshot.carried, frames.len());
                } else {
                    sample.failure = Some(LATE);
                }
                if tag.purpose == Purpose::Code {
                    let located = sample
                        .failure
                        .is_none()
                        .then(|| walker.locate(snapshot.registers.pc, &frames[start..]))
                        .flatten();
                    frames.truncate(start);
                    frames.extend(located.as_ref().map(|(frame, _)| *frame));
                    (sample.frames.end, sample.failure) = (frames.len(), None);
                    sample.compilation = located.map(|(_, compilation)| Box::new(compilation));
                }
                frames.truncate(sample.frames.end);
            }
            charge_for_depth(tag.purpose, sample.frames.len());
            samples.push(sample);
        })
    }
}

impl Batch {
    /// Gives the captures that were taken during a pause the names that were queued at its end.
    pub fn fill_in_thread_names(&mut self) {
        let mut later_names = FxHashMap::default();
        for sample in self.samples.iter_mut().rev() {
            match (sample.tag.role, &sample.thread_name) {
                (Role::Tally, Some(name)) => {
                    _ = later_names.insert(sample.tag.thread, name.clone())
                }
                (Role::Tally | Role::LastTally, None) => {}
                (_, Some(_)) => _ = later_names.remove(&sample.tag.thread),
                (_, None) => sample.thread_name = later_names.get(&sample.tag.thread).cloned(),
            }
        }
    }
}

impl Sample {
    pub fn get_thread_name<'a>(&self, batch: &'a Batch) -> Option<ThreadName<'a>> {
        let (java_id, encoding, range) = self.thread_name.clone()?;
        Some(ThreadName { java_id, encoding, bytes: &batch.texts[range] })
    }

    fn take_in(&mut self, outcome: Outcome, carried: Option<Carried>, end_of_frames: usize) {
        self.frames.end = end_of_frames;
        self.virtual_thread =
            carried.filter(|_| outcome.is_virtual).map(|carried| (carried.id, name_of(&carried)));
        if carried.is_some() && !outcome.is_virtual {
            self.labels = 0..0;
        }
        (self.truncated, self.imprecise) = (outcome.end == End::Truncated, outcome.imprecise);
        if let End::Broken(cause) = outcome.end {
            self.failure = Some(cause.describe());
        }
    }
}

fn name_of(carried: &Carried) -> String {
    let encoding = if carried.is_latin1 { NameEncoding::Latin1 } else { NameEncoding::Utf16 };
    decode_name(ThreadName { java_id: carried.id, encoding, bytes: carried.name })
}

/// Waits out a handler that is in the middle of a capture.
fn retry_until(deadline: Instant, mut attempt: impl FnMut() -> bool) -> bool {
    while !attempt() {
        if Instant::now() >= deadline {
            return false;
        }
        std::thread::sleep(Duration::from_micros(20));
    }
    true
}
