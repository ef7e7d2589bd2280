//! The JVMTI events that the agent listens to.
//!
//! `ThreadEnd` is not among them: enabling it makes the VM keep state for every virtual thread.

use std::ffi::{CStr, c_char, c_void};

use anyhow::{Result, ensure};
use jvmti_bindings::jvm_call;
use jvmti_bindings::sys::jni::{JNI_OK, JNI_VERSION_1_6, JNIEnv, JavaVM, jint, jthread};
use jvmti_bindings::sys::jvmti::{self, jvmtiEnv, jvmtiEventCallbacks};

use crate::contain::{callback, give_up, lock, say};
use crate::hprof::Hprof;
use crate::java::Java;
use crate::jvmti::{Jvmti, ThreadObject};
use crate::threads::{Threads, slots_made};
use crate::triggers::{heap, locks, native};
use crate::vm::Live;
use crate::{Agent, self_check, thread_hook, thread_names};

pub fn listen(jvmti: &Jvmti) -> Result<()> {
    let mut callbacks = jvmtiEventCallbacks::default();
    callbacks.VMInit = Some(vm_init);
    callbacks.VMDeath = Some(vm_death);
    callbacks.DataDumpRequest = Some(dump_requested);
    callbacks.ThreadStart = Some(thread_start);
    callbacks.DynamicCodeGenerated = Some(code_generated);
    callbacks.GarbageCollectionStart = Some(collection_start);
    callbacks.GarbageCollectionFinish = Some(collection_finish);
    // The triggers turn these on and off.
    callbacks.SampledObjectAlloc = Some(heap::on_sample);
    callbacks.MonitorContendedEnter = Some(locks::on_contention);
    callbacks.MonitorContendedEntered = Some(locks::on_entry);
    callbacks.NativeMethodBind = Some(native::on_bind);
    let events = [
        jvmti::JVMTI_EVENT_VM_INIT,
        jvmti::JVMTI_EVENT_VM_DEATH,
        jvmti::JVMTI_EVENT_THREAD_START,
        jvmti::JVMTI_EVENT_DYNAMIC_CODE_GENERATED,
        jvmti::JVMTI_EVENT_GARBAGE_COLLECTION_START,
        jvmti::JVMTI_EVENT_GARBAGE_COLLECTION_FINISH,
    ];
    jvmti.listen(&callbacks, &events)
}

/// Learns what the events would have told, had the agent been there from the start.
///
/// # Safety
/// `vm` must come from the JVM, and the current thread must be one of its Java threads.
pub unsafe fn catch_up(agent: &Agent, vm: *mut JavaVM) -> Result<()> {
    let mut jni = std::ptr::null_mut();
    // SAFETY: by the caller's promise.
    let status = unsafe { jvm_call!(vm, GetEnv, &mut jni, JNI_VERSION_1_6) };
    ensure!(status == JNI_OK, "the JVM has loaded the agent on a thread without JNI");
    Threads::scan(&agent.threads);
    // SAFETY: it is this thread's environment.
    unsafe { identify_all(agent, jni.cast()) };
    agent.jvmti.report_generated_code()
}

/// The first Java threads start before any event can tell of them.
unsafe extern "system" fn vm_init(_: *mut jvmtiEnv, jni: *mut JNIEnv, _: jthread) {
    // SAFETY: the JVM passes this thread's JNI environment.
    callback(|agent| unsafe { identify_all(agent, jni) });
    // SAFETY: likewise.
    callback(|agent| match self_check::run(agent, &unsafe { Java::of(jni) }) {
        Ok(()) => lock(&agent.session).go_live(agent),
        Err(cause) => {
            say(format_args!("{cause:#}. The JVM runs on unprofiled."));
            agent.server.close();
            lock(&agent.session).abandon(agent);
            give_up();
        }
    });
}

unsafe fn identify_all(agent: &Agent, jni: *mut JNIEnv) {
    agent.live.get_or_init(|| Live::inspect(&agent.structs, &agent.memory, &agent.layout));
    heap::inspect_collector(agent);
    cupper_hotspot::unloaded_classes(&agent.structs, &agent.memory)
        .inspect(|&counter| agent.resolver.unloading.count_by(counter));
    // SAFETY: passed on from the JVM.
    let threads = unsafe { agent.jvmti.all_threads(jni, wants_groups(agent)) };
    // SAFETY: likewise.
    let java = unsafe { Java::of(jni) };
    for thread in threads {
        identify(agent, &java, thread);
    }
}

unsafe extern "system" fn thread_start(_: *mut jvmtiEnv, jni: *mut JNIEnv, thread: jthread) {
    callback(|agent| {
        // A native thread that attaches itself to the VM has not passed through the hook.
        thread_hook::enlist_current_thread(agent);
        // SAFETY: the JVM passes this thread's JNI environment and object.
        if let Some(thread) = unsafe { agent.jvmti.thread(jni, thread, wants_groups(agent)) } {
            // SAFETY: likewise.
            let java = unsafe { Java::of(jni) };
            identify(agent, &java, thread);
            heap::on_thread_start(agent, &java);
        }
    });
}

fn wants_groups(agent: &Agent) -> bool {
    lock(&agent.threads).keeps_journal()
}

fn identify(agent: &Agent, java: &Java, thread: ThreadObject) {
    thread_names::discover_layout(agent, java, &thread);
    heap::locate_jni_environment(agent, java, thread.vm_thread);
    if let Ok(vm_thread) = agent.layout.java_thread(&agent.memory, thread.vm_thread) {
        let entry =
            agent.live.get().and_then(|live| live.virtual_threads).map_or(0, |fields| fields.entry);
        lock(&agent.threads).identify(&vm_thread, entry, thread);
    }
}

unsafe extern "system" fn code_generated(
    _: *mut jvmtiEnv,
    name: *const c_char,
    start: *const c_void,
    length: jint,
) {
    // SAFETY: the JVM passes a C string.
    let name = unsafe { CStr::from_ptr(name) };
    let addresses = start as u64..start as u64 + length as u64;
    callback(|agent| agent.resolver.name_routine(addresses, name.to_string_lossy().into()));
}

/// Runs on the VM's thread with the application stopped, where JNI and JVMTI are forbidden.
unsafe extern "system" fn collection_start(_: *mut jvmtiEnv) {
    callback(|agent| {
        agent.pauses.begin();
        agent.resolver.drain_before_collection()
    });
}

unsafe extern "system" fn collection_finish(_: *mut jvmtiEnv) {
    callback(|agent| {
        if let Some(layout) = cupper_capture::get_thread_name_layout() {
            layout.capture_pending_names(slots_made());
        }
        agent.patrol.end_of_pause();
        if let Some(collector) = heap::get_collector() {
            collector.update_state(&agent.memory, agent.collections());
        }
        agent.pauses.end(agent.collections().saturating_sub(1))
    });
}

/// SIGQUIT, if HPROF's sampler has asked for it.
unsafe extern "system" fn dump_requested(_: *mut jvmtiEnv) {
    callback(|agent| lock(&agent.session).with_hprof(agent, Hprof::dump));
}

unsafe extern "system" fn vm_death(_: *mut jvmtiEnv, _: *mut JNIEnv) {
    callback(|agent| {
        agent.server.close();
        lock(&agent.session).close(agent);
        #[cfg(feature = "tape")]
        crate::tape::write();
    });
}
