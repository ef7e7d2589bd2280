//! Times waits for monitors, and for the locks that [`park`](super::park) sees.

use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::Result;
use cupper_capture::{Note, Purpose, capture_own_java};
use cupper_hotspot::Holder;
use jvmti_bindings::sys::jni::{JNIEnv, jobject, jthread};
use jvmti_bindings::sys::jvmti::{
    JVMTI_EVENT_MONITOR_CONTENDED_ENTER, JVMTI_EVENT_MONITOR_CONTENDED_ENTERED, jvmtiCapabilities,
    jvmtiEnv,
};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::current::Current;
use super::park;
use super::sieve::Sieve;
use crate::contain::{hook, lock};
use crate::java::{Java, Object};
use crate::{Agent, clock};

/// Any other synchronizer is a lock only while a thread holds it. A latch, for one, never is.
const LOCKS: [&[u8]; 2] = [b"java/util/concurrent/locks/", b"java/util/concurrent/Semaphore"];

pub static SIEVE: Sieve = Sieve::off();
/// When the hooks were last set. What began before that is not known to have lasted.
static SINCE: AtomicU64 = AtomicU64::new(0);
/// By thread id, since a virtual thread may end its wait on another carrier.
static VIRTUAL_WAITS: [Mutex<FxHashMap<u64, Wait>>; 64] =
    [const { Mutex::new(FxHashMap::with_hasher(FxBuildHasher)) }; _];

/// A wait that has begun.
#[derive(Clone, Copy)]
pub struct Wait {
    purpose: Purpose,
    start: u64,
    holder: Option<Holder>,
}

pub fn set(agent: &Agent, threshold: Option<u64>, gap: Duration) -> Result<()> {
    let is_on = threshold.is_some();
    if SIEVE.least().is_some() == is_on {
        SIEVE.set(threshold, gap);
        return Ok(());
    }
    let Some(java) = Java::enter(agent) else { return Ok(()) };
    SINCE.store(clock::monotonic(), Relaxed);
    SIEVE.set(threshold, gap);
    agent.jvmti.hold(jvmtiCapabilities::set_can_generate_monitor_events, true)?;
    agent.jvmti.set_enabled(
        &[JVMTI_EVENT_MONITOR_CONTENDED_ENTER, JVMTI_EVENT_MONITOR_CONTENDED_ENTERED],
        is_on,
    )?;
    let result = java.scope(|| Some(park::set(agent, &java, is_on)));
    if !is_on {
        VIRTUAL_WAITS.iter().for_each(|waits| *lock(waits) = FxHashMap::default());
    }
    result.unwrap_or(Ok(()))
}

impl Wait {
    #[inline]
    pub fn begin(purpose: Purpose, holder: Option<Holder>) -> Self {
        Self { purpose, start: clock::monotonic(), holder }
    }

    /// Keeps it for the virtual thread with this id.
    pub fn put_aside(self, id: u64) {
        lock(&VIRTUAL_WAITS[id as usize % VIRTUAL_WAITS.len()]).insert(id, self);
    }

    pub fn take_up(id: u64, purpose: Purpose) -> Option<Self> {
        let waits = &mut lock(&VIRTUAL_WAITS[id as usize % VIRTUAL_WAITS.len()]);
        waits.get(&id).filter(|wait| wait.purpose == purpose)?;
        waits.remove(&id)
    }

    /// Notes how long it has lasted, and who held the lock.
    #[inline]
    pub fn end(
        self,
        agent: &Agent,
        java: &Java,
        current: &Current,
        lock: impl FnOnce() -> Option<Object>,
    ) -> Option<bool> {
        let lasted = clock::monotonic()
            .checked_sub(self.start)
            .filter(|_| self.start >= SINCE.load(Relaxed))?;
        let weight = SIEVE.admit(lasted, || current.random())?;
        let numbers = match self.holder {
            Some(Holder::Id(id)) => [lasted, id, 0],
            Some(Holder::Address(address)) => [lasted, 0, address],
            None => [lasted, 0, 0],
        };
        let sample = |text: &[u8]| {
            let is_lock = self.purpose == Purpose::Monitor
                || self.holder.is_some()
                || LOCKS.iter().any(|name| text.starts_with(name));
            is_lock
                && current.sample(self.purpose, weight, |slot, tag| {
                    capture_own_java(slot, tag, Note { numbers, text })
                })
        };
        // SAFETY: the reference has just been made.
        unsafe { agent.jvmti.with_class_name(java.class_of(lock()?)?.raw(), sample) }
    }
}

pub unsafe extern "system" fn on_contention(
    _: *mut jvmtiEnv,
    jni: *mut JNIEnv,
    thread: jthread,
    _: jobject,
) {
    hook(|agent| {
        Current::with(|current| {
            let (slot, _) = current.slot();
            let holder = agent
                .layout
                .holder_of_pending_monitor(&agent.memory, agent.layout.thread_of(slot.anchor()));
            let wait = Wait::begin(Purpose::Monitor, holder);
            match slot.entry() {
                // SAFETY: the JVM passes this thread's environment and object.
                Some(_) => wait.put_aside(unsafe { agent.jvmti.id_of(jni, thread) }),
                None => current.wait.set(Some(wait)),
            }
            Some(())
        })
    });
}

pub unsafe extern "system" fn on_entry(
    _: *mut jvmtiEnv,
    jni: *mut JNIEnv,
    thread: jthread,
    monitor: jobject,
) {
    // SAFETY: the JVM passes this thread's environment.
    let java = &unsafe { Java::of(jni) };
    hook(|agent| {
        Current::with(|current| {
            // SAFETY: the JVM passes this thread's environment and object.
            let id = || unsafe { agent.jvmti.id_of(jni, thread) };
            let wait = match current.slot().0.entry() {
                Some(_) => Wait::take_up(id(), Purpose::Monitor),
                None => current.wait.take(),
            };
            wait?.end(agent, java, current, || Object::of(monitor))
        })
    });
}
