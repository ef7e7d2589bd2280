//! Sees threads park for `java.util.concurrent` locks, of which JVMTI tells nothing. A platform thread
//! does so in `Unsafe.park`, which is bound to a hook here. A virtual thread is unmounted.

use std::ffi::CStr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, ensure};
use cupper_capture::Purpose;
use cupper_hotspot::Holder;
use jvmti_bindings::jni_call;
use jvmti_bindings::sys::jni::{
    JNI_OK, JNIEnv, JNINativeInterface_, JNINativeMethod, jboolean, jclass, jint, jlong, jobject,
    jthread,
};
use jvmti_bindings::sys::jvmti::{jvmtiCapabilities, jvmtiEnv, jvmtiExtensionEvent};

use super::current::Current;
use super::locks::{SIEVE, Wait};
use crate::Agent;
use crate::contain::hook;
use crate::java::{Field, Java, Object};

type Park = unsafe extern "system" fn(*mut JNIEnv, jobject, jboolean, jlong);
type Register =
    unsafe extern "system" fn(*mut JNIEnv, jclass, *const JNINativeMethod, jint) -> jint;
type Switch = unsafe extern "C" fn(*mut jvmtiEnv, *mut JNIEnv, jthread);

const SWITCHES: [(&str, Switch); 2] = [
    ("com.sun.hotspot.events.VirtualThreadMount", on_mount),
    ("com.sun.hotspot.events.VirtualThreadUnmount", on_unmount),
];

static CLASSES: OnceLock<Option<Classes>> = OnceLock::new();
static PARK: OnceLock<Park> = OnceLock::new();
static REGISTER: OnceLock<Register> = OnceLock::new();
static IS_NESTED: AtomicBool = AtomicBool::new(false);
static IS_WANTED: AtomicBool = AtomicBool::new(false);

struct Classes {
    synchronizer: Object,
    stamped_lock: Object,
    blocker: Field,
    owner: Field,
}

impl Classes {
    fn find(java: &Java) -> Option<Self> {
        let synchronizer =
            java.global(java.class(c"java/util/concurrent/locks/AbstractOwnableSynchronizer")?)?;
        Some(Self {
            synchronizer,
            stamped_lock: java.global(java.class(c"java/util/concurrent/locks/StampedLock")?)?,
            blocker: java.field(
                java.class(c"java/lang/Thread")?,
                c"parkBlocker",
                c"Ljava/lang/Object;",
            )?,
            owner: java.field(synchronizer, c"exclusiveOwnerThread", c"Ljava/lang/Thread;")?,
        })
    }
}

pub fn set(agent: &Agent, java: &Java, is_on: bool) -> Result<()> {
    let lacking = "waits for java.util.concurrent locks are not recorded";
    CLASSES.get_or_init(|| Classes::find(java)).as_ref().context(lacking)?;
    rebind(agent, java, is_on).context(lacking)?;
    if agent.live.get().is_some_and(|live| live.virtual_threads.is_some()) {
        agent.jvmti.hold(jvmtiCapabilities::set_can_support_virtual_threads, true)?;
        for (name, callback) in SWITCHES {
            // SAFETY: the JVM calls these with an environment of each kind, and the thread.
            unsafe {
                agent.jvmti.listen_to_extension(
                    name,
                    is_on.then(|| std::mem::transmute::<Switch, jvmtiExtensionEvent>(callback)),
                )
            }?;
        }
        agent.jvmti.hold(jvmtiCapabilities::set_can_support_virtual_threads, is_on)?;
    }
    Ok(())
}

/// The VM tells its own function only when `Unsafe` registers its methods. So `Unsafe` does that again,
/// while this thread alone has a `RegisterNatives` of ours.
fn rebind(agent: &Agent, java: &Java, is_on: bool) -> Result<()> {
    IS_WANTED.store(is_on, Ordering::Relaxed);
    // SAFETY: the function has that type, and passes on all that is not about `park`.
    unsafe {
        let patch = |table: *mut JNINativeInterface_| {
            _ = REGISTER.set(std::mem::replace(&mut (*table).RegisterNatives, register))
        };
        agent.jvmti.with_own_jni(java.jni, patch, || register_natives(agent, java))
    }??;
    ensure!(PARK.get().is_some(), "this JVM does not register Unsafe.park");
    Ok(())
}

fn register_natives(agent: &Agent, java: &Java) -> Result<()> {
    let class =
        if agent.jvmti.version() > 1 { c"jdk/internal/misc/Unsafe" } else { c"sun/misc/Unsafe" };
    // SAFETY: the method takes nothing.
    unsafe { java.invoke((class, None), c"registerNatives", c"()V", &[]) }.map(drop)
}

unsafe extern "system" fn register(
    jni: *mut JNIEnv,
    class: jclass,
    methods: *const JNINativeMethod,
    count: jint,
) -> jint {
    // SAFETY: the arguments are those of `RegisterNatives`, and the function of that name and
    // descriptor has the type `Park`.
    unsafe {
        let Some(register) = REGISTER.get() else { return JNI_OK };
        let is_park = |method: &&JNINativeMethod| {
            (CStr::from_ptr(method.name), CStr::from_ptr(method.signature)) == (c"park", c"(ZJ)V")
        };
        // Finding `Unsafe` can run Java code, which may initialise other classes.
        let Some(park) = std::slice::from_raw_parts(methods, count as usize).iter().find(is_park)
        else {
            return register(jni, class, methods, count);
        };
        // The VM prints a warning unless the caller's caller is one of the JDK's classes too.
        if !IS_NESTED.swap(true, Ordering::Relaxed) {
            hook(|agent| register_natives(agent, &Java::of(jni)).ok());
            IS_NESTED.store(false, Ordering::Relaxed);
            return JNI_OK;
        }
        let own = *PARK.get_or_init(|| std::mem::transmute::<*mut _, Park>(park.fnPtr));
        let function = if IS_WANTED.load(Ordering::Relaxed) { on_park } else { own };
        register(jni, class, &JNINativeMethod { fnPtr: function as *mut _, ..*park }, 1)
    }
}

/// What `thread` is parking for.
///
/// # Safety
/// It must be a reference to a thread.
#[inline]
unsafe fn blocker_of(java: &Java, thread: jthread) -> Option<Object> {
    // SAFETY: by the caller's promise.
    unsafe { java.object_in(Object::of(thread)?, CLASSES.get()?.as_ref()?.blocker) }
}

/// Nothing unless `blocker` may be a lock.
#[inline]
fn wait_for(agent: &Agent, java: &Java, blocker: Object) -> Option<Wait> {
    let classes = CLASSES.get()?.as_ref()?;
    if !java.is_instance(blocker, classes.synchronizer) {
        return java
            .is_instance(blocker, classes.stamped_lock)
            .then(|| Wait::begin(Purpose::Park, None));
    }
    // SAFETY: it has that field, which holds a thread.
    let id = unsafe {
        java.object_in(blocker, classes.owner).map(|owner| agent.jvmti.id_of(java.jni, owner.raw()))
    };
    Some(Wait::begin(Purpose::Park, id.map(Holder::Id)))
}

unsafe extern "system" fn on_park(
    jni: *mut JNIEnv,
    receiver: jobject,
    is_absolute: jboolean,
    time: jlong,
) {
    // SAFETY: the JVM passes this thread's environment.
    let java = &unsafe { Java::of(jni) };
    let begun = hook(|agent| {
        let thread = SIEVE.least().and_then(|_| agent.jvmti.current_thread())?;
        // SAFETY: the reference has just been made.
        let blocker = unsafe { blocker_of(java, thread) }?;
        Some((wait_for(agent, java, blocker)?, blocker))
    });
    // SAFETY: the VM's own function gets the arguments that were meant for it.
    PARK.get().inspect(|park| unsafe { park(jni, receiver, is_absolute, time) });
    // `Thread.stop` throws even in a parked thread, and then no more JNI may be called.
    // SAFETY: this call is allowed while an exception is pending.
    if let Some((wait, blocker)) = begun.filter(|_| unsafe { jni_call!(jni, ExceptionCheck) } == 0)
    {
        hook(|agent| Current::with(|current| wait.end(agent, java, current, || Some(blocker))));
    }
}

unsafe extern "C" fn on_unmount(_: *mut jvmtiEnv, jni: *mut JNIEnv, thread: jthread) {
    // SAFETY: the JVM passes this thread's environment and object.
    hook(|agent| unsafe {
        let java = &Java::of(jni);
        wait_for(agent, java, blocker_of(java, thread)?)
            .map(|wait| wait.put_aside(agent.jvmti.id_of(jni, thread)))
    });
}

unsafe extern "C" fn on_mount(_: *mut jvmtiEnv, jni: *mut JNIEnv, thread: jthread) {
    // SAFETY: the JVM passes this thread's environment and object.
    hook(|agent| unsafe {
        let (java, wait) =
            (&Java::of(jni), Wait::take_up(agent.jvmti.id_of(jni, thread), Purpose::Park)?);
        Current::with(|current| wait.end(agent, java, current, || blocker_of(java, thread)))
    });
}
