//! Samples allocations in the Java heap, where the VM picks them (`share/runtime/threadHeapSampler.cpp`).

mod collector;
mod retention;
mod threshold;
mod tlab;
mod tracking;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use cupper_capture::{Note, Purpose, capture_own_java};
use cupper_snapshot::Memory;
use jvmti_bindings::jni_call;
use jvmti_bindings::sys::jni::{JNIEnv, jclass, jlong, jobject, jthread};
use jvmti_bindings::sys::jvmti::{JVMTI_EVENT_SAMPLED_OBJECT_ALLOC, jvmtiCapabilities, jvmtiEnv};

pub use self::collector::{Collector, Progress};
use self::retention::{Admission, Candidate};
pub use self::retention::{BUCKET_COUNT, RETENTION, get_charge};
use self::threshold::{locate_threshold, redraw_threshold};
pub use self::tlab::WeightCalibration;
use self::tlab::{OVERSAMPLING, TlabLayout};
pub use self::tracking::{Tracking, TrackingStatus};
use super::current::Current;
use super::sieve::{Sieve, weight_of_allocation};
use crate::Agent;
use crate::contain::{hook, lock};
use crate::java::{Java, Object};

const CAPABILITY: fn(&mut jvmtiCapabilities, bool) =
    jvmtiCapabilities::set_can_generate_sampled_object_alloc_events;
/// What the VM starts with, and another agent may count on.
const DEFAULT_INTERVAL: u64 = 512 << 10;
/// The first JDK whose allocation sampling needs no correction.
const FIRST_UNBIASED_JDK: i32 = 25;

pub static SIEVE: Sieve = Sieve::off();
static IS_HELD: AtomicBool = AtomicBool::new(false);
static IS_TRACKING: AtomicBool = AtomicBool::new(false);
static COLLECTOR: OnceLock<Option<Collector>> = OnceLock::new();
/// Set if the VM's sampling needs a correction.
static TLAB_LAYOUT: OnceLock<Option<TlabLayout>> = OnceLock::new();
static JNI_OFFSET: OnceLock<u64> = OnceLock::new();
/// Changes whenever the VM's sampling is reconfigured.
static GENERATION: AtomicU32 = AtomicU32::new(0);
/// Weak references that are done with. Only a Java thread can delete them.
static SPENT: Mutex<Vec<u64>> = Mutex::new(Vec::new());

/// Called once the VM has started.
pub fn inspect_collector(agent: &Agent) {
    COLLECTOR.get_or_init(|| Collector::inspect(agent));
}

pub fn get_collector() -> Option<&'static Collector> {
    COLLECTOR.get()?.as_ref()
}

/// Takes the VM's allocation sampling, which only one agent can hold.
pub fn take(agent: &Agent) -> Result<()> {
    ensure!(agent.jvmti.version() >= 11, "the events alloc and live need JDK 11 or later");
    agent.jvmti.hold(CAPABILITY, true).ok().context(
        "another agent, such as async-profiler, holds this JVM's allocation sampling, and only one can",
    )?;
    IS_HELD.store(true, Relaxed);
    Ok(())
}

pub fn set(agent: &Agent, interval: Option<u64>, is_tracking: bool, gap: Duration) -> Result<()> {
    IS_TRACKING.store(is_tracking, Relaxed);
    let is_settled = SIEVE.least() == interval && IS_HELD.load(Relaxed) == interval.is_some();
    if is_settled && (is_tracking || lock(&SPENT).is_empty()) {
        SIEVE.set(interval, gap);
        return Ok(());
    }
    let Some(java) = Java::enter(agent) else { return Ok(()) };
    SIEVE.set(interval, gap);
    std::mem::take(&mut *lock(&SPENT)).into_iter().for_each(|spent| delete(&java, spent));
    if interval.is_some() {
        take(agent)?;
    }
    if IS_HELD.load(Relaxed) {
        let is_biased = agent.jvmti.version() < FIRST_UNBIASED_JDK;
        TLAB_LAYOUT.get_or_init(|| TlabLayout::new(&agent.structs).filter(|_| is_biased));
        GENERATION.fetch_add(1, Relaxed);
        let vm_interval = interval.map_or(DEFAULT_INTERVAL, get_vm_interval);
        // SAFETY: the JVM has granted the capability.
        unsafe { agent.jvmti.set_heap_sampling_interval(vm_interval as i32) }?;
        agent.jvmti.set_enabled(&[JVMTI_EVENT_SAMPLED_OBJECT_ALLOC], interval.is_some())?;
        agent.jvmti.hold(CAPABILITY, interval.is_some())?;
        IS_HELD.store(interval.is_some(), Relaxed);
    }
    Ok(())
}

/// Takes back a reference that a sample has noted.
pub fn dispose(reference: u64) {
    lock(&SPENT).push(reference);
}

fn delete(java: &Java, reference: u64) {
    // SAFETY: each weak reference gets here once.
    unsafe { jni_call!(java.jni, DeleteWeakGlobalRef, reference as jobject) }
}

/// Notes the object's size and its [`Tracking`]. `object` is null for a value object.
pub unsafe extern "system" fn on_sample(
    _: *mut jvmtiEnv,
    jni: *mut JNIEnv,
    _: jthread,
    object: jobject,
    class: jclass,
    size: jlong,
) {
    // SAFETY: the JVM passes this thread's environment.
    let java = &unsafe { Java::of(jni) };
    let object = Object::of(object);
    let size = size as u64;
    hook(|agent| {
        Current::with(|current| {
            let interval = get_vm_interval(SIEVE.least()?);
            let thread = get_vm_thread(java);
            if let Some(thread) = thread {
                // SAFETY: it is the current thread's.
                unsafe { redraw_threshold(thread, interval, || current.random()) };
            }
            let weight = calibrate_weight(agent, current, thread, object, size, interval)
                .unwrap_or_else(|| weight_of_allocation(size, interval));
            let weight = SIEVE.admit(weight, || current.random())?;
            let sample = |text: &[u8]| {
                let mut tracking = Tracking::default();
                if IS_TRACKING.load(Relaxed) {
                    let candidate = Candidate::new(text, size, weight);
                    tracking = track_object(agent, java, current, object, candidate);
                }
                let [reference, details] = tracking.encode();
                let is_taken = current.sample(Purpose::Alloc, weight, |slot, tag| {
                    capture_own_java(slot, tag, Note { numbers: [size, reference, details], text })
                });
                if !is_taken && reference != 0 {
                    delete(java, reference);
                }
            };
            // SAFETY: the JVM passes a reference to its class.
            unsafe { agent.jvmti.with_class_name(class, sample) }
        })
    });
}

/// Learns where a `JavaThread` holds its JNI environment, if the one at `thread` is the current thread's.
pub fn locate_jni_environment(agent: &Agent, java: &Java, thread: u64) {
    let offset = (java.jni as u64).wrapping_sub(thread);
    if JNI_OFFSET.get().is_none()
        && agent.structs.find("JavaThread").is_some_and(|size| offset < size)
    {
        let _ = JNI_OFFSET.set(offset);
    }
}

/// Returns the address of the current thread's `JavaThread`. Unlike its slot, this is never that of an earlier
/// attachment to the VM.
fn get_vm_thread(java: &Java) -> Option<u64> {
    Some(java.jni as u64 - JNI_OFFSET.get()?)
}

/// Called on each Java thread as it starts.
pub fn on_thread_start(agent: &Agent, java: &Java) {
    Current::with(|current| {
        // A native thread that attaches again has new counters.
        current.calibration.set(WeightCalibration::new(0));
        let interval = get_vm_interval(SIEVE.least()?);
        let thread = get_vm_thread(java)?;
        locate_threshold(agent, thread, interval);
        // SAFETY: it is the current thread's.
        unsafe { redraw_threshold(thread, interval, || current.random()) };
        Some(())
    });
}

/// Returns the mean number of bytes between the VM's samples, for a requested `interval`.
fn get_vm_interval(interval: u64) -> u64 {
    if get_tlab_layout().is_some() { interval.div_ceil(OVERSAMPLING) } else { interval }
}

fn get_tlab_layout() -> Option<&'static TlabLayout> {
    TLAB_LAYOUT.get()?.as_ref()
}

/// Returns the bytes that the VM's sample of an object of `size` bytes stands for, if that needs a correction.
fn calibrate_weight(
    agent: &Agent,
    current: &Current,
    thread: Option<u64>,
    object: Option<Object>,
    size: u64,
    interval: u64,
) -> Option<u64> {
    let layout = get_tlab_layout()?;
    let address = agent.memory.word(object?.handle()).ok()?;
    let counters = layout.read_counters(&agent.memory, thread?, address, agent.collections())?;
    let mut calibration = current.calibration.get();
    let weight = calibration.calibrate_weight(GENERATION.load(Relaxed), counters, size, interval);
    current.calibration.set(calibration);
    Some(weight)
}

/// Makes a weak reference to `object`, if the collector can afford one.
fn track_object(
    agent: &Agent,
    java: &Java,
    current: &Current,
    object: Option<Object>,
    candidate: Candidate,
) -> Tracking {
    let spent = SPENT.try_lock().map_or([None; 2], |mut spent| [spent.pop(), spent.pop()]);
    for reference in spent.into_iter().flatten() {
        delete(java, reference);
    }
    let not_followed = |status| Tracking { status, ..Tracking::default() };
    let Some(object) = object else { return not_followed(TrackingStatus::ValueObject) };
    let admission = match get_collector() {
        Some(collector) if collector.has_strong_young_references() => {
            RETENTION.admit_object(candidate, collector.max_heap_bytes, current.random())
        }
        _ => Admission::Admitted { weight_shift: 0 },
    };
    let weight_shift = match admission {
        Admission::Admitted { weight_shift } => weight_shift,
        Admission::Thinned => return not_followed(TrackingStatus::Skipped),
        Admission::OverBudget => return not_followed(TrackingStatus::OverBudget),
    };
    // SAFETY: this thread's environment, and a reference.
    let reference = unsafe { jni_call!(java.jni, NewWeakGlobalRef, object.raw()) } as u64;
    Tracking {
        status: if reference == 0 { TrackingStatus::OverBudget } else { TrackingStatus::Followed },
        reference,
        collection_count: agent.collections(),
        weight_shift,
        bucket: candidate.bucket,
    }
}
