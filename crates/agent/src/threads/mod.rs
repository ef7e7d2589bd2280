//! The process's threads: their perf events, and who they are.

mod cpu_time;

use std::ffi::CStr;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::time::Duration;
use std::{fs, io, mem};

use cupper_capture::{Loss, Slot, Tag, cpu_time_of, cycles, forget_labels};
use cupper_hotspot::JavaThread;
use cupper_jfr::Thread;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::contain::lock;
use crate::cpu_events::OpenCpuEvent;
use crate::hprof::Lifecycle;
use crate::jvmti::ThreadObject;
use crate::triggers::perf::{Running, Spec};

pub const TASKS: &str = "/proc/self/task";
/// With a thread's id, the number of one that has not been found yet.
pub const UNLISTED: u32 = 1 << 31;
pub const QUEUE_FULL: &str = "queue full";
pub const NO_SAMPLE_REACHED: &str = "no sample reached the thread";
pub const SIGNAL_BLOCKED: &str = "signal blocked";

static SLOTS_MADE: AtomicUsize = AtomicUsize::new(0);
static SLOTS_VERSION: AtomicU64 = AtomicU64::new(0);

/// Captures carry a thread's *number*, which is never reused, and which changes with its Java name.
#[derive(Default)]
pub struct Threads {
    /// Of `cpu`, if that is sampled.
    period: Option<Duration>,
    /// How many threads have a perf event for it, and how many may.
    cpu_event_count: usize,
    max_cpu_event_count: usize,
    perf_events: Vec<Spec>,
    /// Whether any sampler runs, and so whether there are flushes.
    pub is_sampled: bool,
    /// Whether threads that have no samples are remembered after their end too, as holders of locks.
    pub remembers_all: bool,
    live: FxHashMap<i32, Live>,
    /// By number. A thread that is not a Java thread has no name until it is asked for.
    identities: FxHashMap<u32, Identity>,
    /// Numbers that are out of use, but may still be in the queue: since the last flush, and before.
    retired: [Vec<u32>; 2],
    last_number: u32,
    free_slots: Vec<&'static Slot>,
    /// The agent's threads, which are not sampled.
    own: Vec<i32>,
    losses: Vec<(Tag, &'static str)>,
    unsampled: u64,
    refusal: Option<String>,
    /// Since the last flush, if HPROF's sampler runs.
    journal: Option<Vec<Lifecycle>>,
}

/// Who had a number, where the VM had it, and between which cycle counts.
#[derive(Clone, Default)]
pub struct Identity {
    pub thread: Thread,
    pub in_vm: Option<JavaThread>,
    pub life: Range<u64>,
}

struct Live {
    number: u32,
    slot: &'static Slot,
    cpu_event: Option<OpenCpuEvent>,
    is_blocking_signals: bool,
    perf_events: Vec<Running>,
    /// Whether it will call [`Threads::exit`].
    reports_exit: bool,
}

/// What has gone wrong since the last flush.
pub struct Shortfall {
    pub losses: Vec<(Tag, &'static str)>,
    pub unsampled_threads: u64,
    /// Why the last of those is not sampled.
    pub refusal: Option<String>,
}

/// How many slots have ever been used.
pub fn slots_made() -> usize {
    SLOTS_MADE.load(Ordering::Acquire)
}

/// Changes whenever a slot gains or loses a thread or its perf event.
pub fn get_slots_version() -> u64 {
    SLOTS_VERSION.load(Ordering::Acquire)
}

fn note_slot_change() {
    SLOTS_VERSION.fetch_add(1, Ordering::Release);
}

pub fn current_tid() -> i32 {
    // SAFETY: the call has no arguments. Old glibc has no wrapper for it.
    unsafe { libc::syscall(libc::SYS_gettid) as i32 }
}

impl Threads {
    /// Adds the current thread. `anchor` is zero if it is unknown.
    pub fn enter(&mut self, tid: i32, anchor: u64) {
        self.remove(tid);
        if !self.own.contains(&tid) {
            self.add(tid, anchor, true);
        }
    }

    /// Removes the current thread.
    pub fn exit(&mut self, tid: i32) {
        let sampled = self.live.get(&tid).filter(|live| live.slot.was_sampled());
        if let Some(identity) = sampled.and_then(|live| self.identities.get_mut(&live.number))
            && identity.thread.java_id.is_none()
        {
            identity.thread.name = current_name();
        }
        self.remove(tid);
    }

    /// Notes that a thread is the Java thread that `object` describes. `entry` is for its slot.
    pub fn identify(&mut self, thread: &JavaThread, entry: u16, object: ThreadObject) {
        let ThreadObject { name, groups, id: java_id, .. } = object;
        let Some(live) = self.live.get_mut(&thread.tid) else { return };
        live.slot.set_anchor(thread.anchor);
        live.slot.set_entry(entry);
        if live.slot.java_id() != java_id {
            forget_labels(live.slot.java_id());
        }
        live.slot.set_java_id(java_id);
        live.slot.set_stack(thread.stack.clone());
        // One native thread can be several Java threads in turn, as `main` and `DestroyJavaVM` are.
        let known_id = self.identities.get(&live.number).and_then(|known| known.thread.java_id);
        let (old_number, slot) = (live.number, live.slot);
        if known_id.is_some_and(|known| known != java_id) {
            self.last_number = next(self.last_number);
            live.number = self.last_number;
            slot.set_thread(live.number, thread.tid);
            note_slot_change();
        }
        let number = live.number;
        if number != old_number {
            self.retire(old_number, slot);
        }
        if let Some(journal) = self.journal.as_mut().filter(|_| known_id != Some(java_id)) {
            journal.push(Lifecycle::Started(cupper_hprof::Thread {
                number,
                name: name.clone(),
                groups,
            }));
        }
        let known = self.identities.entry(number).or_insert_with(|| Identity::of(thread.tid));
        known.thread = Thread { name, java_id: Some(java_id), ..known.thread };
        known.in_vm = Some(thread.clone());
    }

    /// Sets the name under which the losses, thread times and locks of thread `number` are reported.
    pub fn set_name(&mut self, number: u32, thread: Thread) {
        let known = self.identities.get_mut(&number);
        if let Some(known) = known.filter(|known| known.thread.java_id == thread.java_id) {
            known.thread.name = thread.name;
        }
    }

    /// Keeps one of the agent's threads from being sampled.
    pub fn exclude(&mut self, tid: i32) {
        self.remove(tid);
        self.own.push(tid);
    }

    /// Undoes [`exclude`](Self::exclude), for a thread that is ending.
    pub fn forget_excluded(&mut self, tid: i32) {
        self.own.retain(|&own| own != tid);
    }

    pub fn keep_journal(&mut self) {
        self.journal = Some(Vec::new());
    }

    pub fn keeps_journal(&self) -> bool {
        self.journal.is_some()
    }

    pub fn take_journal(&mut self) -> Vec<Lifecycle> {
        self.journal.as_mut().map(mem::take).unwrap_or_default()
    }

    /// All Java threads that are remembered.
    pub fn java_threads(&self) -> Vec<Identity> {
        self.identities.values().filter(|known| known.in_vm.is_some()).cloned().collect()
    }

    /// Closes all perf events.
    pub fn stop(&mut self) {
        (self.period, self.perf_events) = Default::default();
        self.cpu_event_count = 0;
        for live in self.live.values_mut() {
            live.cpu_event = None;
            live.perf_events.clear();
        }
    }

    /// Samples every thread once per `period` of its CPU time, and by `perf_events`.
    ///
    /// Here and below, the lock is taken thread by thread, so that no thread's start waits for long.
    pub fn arm(threads: &Mutex<Self>, period: Option<Duration>, perf_events: Vec<Spec>) {
        let mut all = lock(threads);
        let previous_period = mem::replace(&mut all.period, period);
        let has_new_period = previous_period != period;
        let has_new_events = mem::replace(&mut all.perf_events, perf_events) != all.perf_events;
        let tids: Vec<i32> =
            all.live.keys().copied().take_while(|_| has_new_period || has_new_events).collect();
        drop(all);
        for tid in tids {
            let mut threads = lock(threads);
            if has_new_period {
                if previous_period.is_some() {
                    threads.record_unreached_cpu(tid);
                }
                threads.restart_cpu_sampling(tid);
            }
            if has_new_events {
                threads.restart_perf_events(tid);
            }
        }
    }

    /// Finds threads that the VM did not start, and forgets those of them that have ended.
    pub fn scan(threads: &Mutex<Self>) {
        let tids = fs::read_dir(TASKS)
            .into_iter()
            .flatten()
            .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        let tids: FxHashSet<i32> = tids.collect();
        let is_gone = |(tid, live): &(&i32, &Live)| !live.reports_exit && !tids.contains(tid);
        let gone: Vec<i32> =
            lock(threads).live.iter().filter(is_gone).map(|(tid, _)| *tid).collect();
        // The kernel's list can skip a thread while an older one ends.
        let gone = gone.into_iter().filter(|&tid| cpu_time_of(tid).is_none());
        gone.for_each(|tid| lock(threads).remove_if_silent(tid));
        for tid in tids {
            let mut threads = lock(threads);
            if !threads.live.contains_key(&tid) && !threads.own.contains(&tid) {
                threads.add(tid, 0, false);
            }
        }
    }

    /// Whether the kernel counts other threads than we do. This is far cheaper than a scan.
    pub fn count_differs(threads: &Mutex<Self>) -> bool {
        let links = fs::metadata(TASKS).map_or(0, |tasks| tasks.nlink());
        let threads = lock(threads);
        links != (threads.live.len() + threads.own.len()) as u64 + 2
    }

    /// Who had `number`.
    pub fn identity(threads: &Mutex<Self>, number: u32) -> Thread {
        let known = lock(threads).identities.get(&number).map(|known| known.thread.clone());
        let tid = number.saturating_sub(UNLISTED).into();
        let mut identity = known.unwrap_or(Thread { tid, ..Thread::default() });
        if identity.java_id.is_none() && identity.name.is_empty() {
            let name = fs::read(format!("{TASKS}/{}/comm", identity.tid)).unwrap_or_default();
            identity.name = String::from_utf8_lossy(&name).trim_end_matches('\n').into();
            if let Some(known) = lock(threads)
                .identities
                .get_mut(&number)
                .filter(|known| known.thread.name.is_empty())
            {
                known.thread.name.clone_from(&identity.name);
            }
        }
        identity
    }

    /// Called once per flush, before the queue is drained.
    pub fn take_shortfall(&mut self) -> Shortfall {
        if cupper_capture::take_any_lost() {
            self.losses.extend(self.live.values().filter_map(Live::take_loss));
        }
        self.losses.extend(cupper_capture::take_losses().map(|tag| (tag, QUEUE_FULL)));
        let [recent, old] = &mut self.retired;
        mem::replace(old, mem::take(recent))
            .iter()
            .for_each(|number| _ = self.identities.remove(number));
        Shortfall {
            losses: mem::take(&mut self.losses),
            unsampled_threads: mem::take(&mut self.unsampled),
            refusal: self.refusal.take(),
        }
    }

    fn add(&mut self, tid: i32, anchor: u64, reports_exit: bool) {
        let index = self.free_slots.pop().map_or(slots_made(), Slot::index);
        let Some(slot) = Slot::cleared(index) else {
            return self.note_unsampled(format!("there are more than {}", Slot::COUNT));
        };
        SLOTS_MADE.fetch_max(index + 1, Ordering::Release);
        self.last_number = next(self.last_number);
        slot.set_anchor(anchor);
        slot.set_thread(self.last_number, tid);
        self.identities.insert(self.last_number, Identity::of(tid));
        self.live.insert(
            tid,
            Live {
                number: self.last_number,
                slot,
                cpu_event: None,
                is_blocking_signals: false,
                perf_events: Vec::new(),
                reports_exit,
            },
        );
        self.start_cpu_sampling(tid);
        self.restart_perf_events(tid);
        note_slot_change();
    }

    fn restart_perf_events(&mut self, tid: i32) {
        let Some(live) = self.live.get_mut(&tid) else { return };
        live.finish_perf_events(&mut self.losses, "interval changed");
        let started = self
            .perf_events
            .iter()
            .enumerate()
            .map(|(index, &spec)| Running::start(spec, live.slot, index, tid));
        match started.collect() {
            Ok(events) => live.perf_events = events,
            Err(error) if live.has_ended(&error) => {}
            Err(error) => self.note_unsampled(format!(
                "they got no perf event: {error}. Those may take half of `ulimit -n`"
            )),
        }
    }

    pub fn note_unsampled(&mut self, cause: String) {
        self.unsampled += 1;
        self.refusal = Some(cause);
    }

    fn remove_if_silent(&mut self, tid: i32) {
        if self.live.get(&tid).is_some_and(|live| !live.reports_exit) {
            self.remove(tid);
        }
    }

    fn remove(&mut self, tid: i32) {
        if self.period.is_some() {
            self.record_unreached_cpu(tid);
        }
        self.close_cpu_event(tid);
        let Some(mut live) = self.live.remove(&tid) else { return };
        let (number, slot) = (live.number, live.slot);
        live.finish_perf_events(&mut self.losses, "ended between samples");
        slot.set_thread(0, 0);
        note_slot_change();
        forget_labels(slot.java_id());
        self.losses.extend(live.take_loss());
        self.retire(number, slot);
        self.free_slots.push(slot);
    }

    /// Forgets who had `number`, once no capture can carry it. Without samplers there are no flushes
    /// to wait for.
    fn retire(&mut self, number: u32, slot: &Slot) {
        self.journal.iter_mut().for_each(|journal| journal.push(Lifecycle::Ended(number)));
        if (slot.was_sampled() || self.remembers_all) && self.is_sampled {
            self.identities.entry(number).and_modify(|known| known.life.end = cycles());
            self.retired[0].push(number);
        } else {
            self.identities.remove(&number);
        }
    }
}

impl Identity {
    fn of(tid: i32) -> Self {
        Self {
            thread: Thread { tid: tid as u64, ..Thread::default() },
            in_vm: None,
            life: cycles()..u64::MAX,
        }
    }
}

impl Live {
    /// Closes its perf events, and counts what they have counted since their last samples as lost.
    fn finish_perf_events(&mut self, losses: &mut Vec<(Tag, &'static str)>, cause: &'static str) {
        for (purpose, weight) in self.perf_events.drain(..).map(Running::finish) {
            if weight > 0 {
                self.slot.note_sampled();
                losses
                    .push((Tag { thread: self.number, weight, purpose, ..Tag::default() }, cause));
            }
        }
    }

    fn take_loss(&self) -> Option<(Tag, &'static str)> {
        let Loss { samples: count, weight } = self.slot.take_loss()?;
        Some((Tag { thread: self.number, count, weight, ..Tag::default() }, QUEUE_FULL))
    }

    fn has_ended(&self, error: &io::Error) -> bool {
        !self.reports_exit && matches!(error.raw_os_error(), Some(libc::EINVAL | libc::ESRCH))
    }
}

/// Zero marks a free slot.
fn next(number: u32) -> u32 {
    ((number + 1) % UNLISTED).max(1)
}

fn current_name() -> String {
    let mut name = [0u8; 16];
    // SAFETY: the kernel writes at most 16 bytes.
    unsafe { libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr()) };
    CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into()
}
