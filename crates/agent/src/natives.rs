//! The native methods that Java code calls: those of cupper's API, which the VM finds in any agent, and
//! async-profiler's, which are bound to the class that loads this library, as JMH expects.

use std::ffi::{CStr, c_void};
use std::ptr::null_mut;

use anyhow::{Context, Result, anyhow};
use cupper_capture::{SPAN_BYTES, set_labels};
use jvmti_bindings::sys::jni::{
    JNI_VERSION_1_6, JNIEnv, JNINativeMethod, JavaVM, jboolean, jbyteArray, jclass, jint, jlong,
    jobject, jstring, jthread,
};
use jvmti_bindings::{jni_call, jvm_call, mutf8};

use crate::contain::{self, contained, hook, lock};
use crate::java::{Java, Object};
use crate::jvmti::Jvmti;
use crate::{AGENT, Agent, commands};

/// # Safety
/// Only the JVM may call it, and `thread` must be the current one.
#[unsafe(no_mangle)]
pub unsafe extern "system" fn Java_cupper_Agent_setLabels(
    jni: *mut JNIEnv,
    _: jclass,
    thread: jthread,
    high: jlong,
    low: jlong,
    span: jlong,
    pairs: jbyteArray,
) {
    let mut ids = [0; SPAN_BYTES];
    ids.copy_from_slice([high, low, span].map(jlong::to_be_bytes).as_flattened());
    // SAFETY: by the caller's promise, and no more is copied than both arrays have.
    hook(|agent| unsafe {
        let id = Some(agent.jvmti.id_of(jni, thread)).filter(|&id| id != 0)?;
        set_labels(id, ids, |room| {
            let length = (!pairs.is_null())
                .then(|| jni_call!(jni, GetArrayLength, pairs).min(room.len() as jint))?;
            jni_call!(jni, GetByteArrayRegion, pairs, 0, length, room.as_mut_ptr().cast());
            Some(length as usize)
        });
        Some(())
    });
}

/// # Safety
/// Only the JVM may call it.
#[unsafe(no_mangle)]
pub unsafe extern "system" fn Java_cupper_Agent_execute(
    jni: *mut JNIEnv,
    _: jobject,
    command: jstring,
) -> jstring {
    // SAFETY: the JVM passes this thread's environment, and a string or null.
    unsafe { reply(jni, |java| Object::of(command).and_then(|command| java.text(command))) }
}

/// Called for `System.load`.
///
/// # Safety
/// Only the JVM may call it.
#[unsafe(no_mangle)]
pub unsafe extern "system" fn JNI_OnLoad(vm: *mut JavaVM, _: *mut c_void) -> jint {
    let methods: [(&CStr, &CStr, *const ()); 4] = [
        (c"execute0", c"(Ljava/lang/String;)Ljava/lang/String;", Java_cupper_Agent_execute as _),
        (c"start0", c"(Ljava/lang/String;JZ)V", start as _),
        (c"stop0", c"()V", stop as _),
        (c"getSamples", c"()J", samples as _),
    ];
    contain::report_panics();
    // SAFETY: the JVM passes itself, on a Java thread, and each function fits its descriptor.
    contained(|| unsafe {
        let mut jni = null_mut();
        jvm_call!(vm, GetEnv, &mut jni, JNI_VERSION_1_6);
        let (jni, class) = (jni.cast::<JNIEnv>(), Jvmti::new(vm).ok()?.loading_class()?);
        for (name, signature, function) in methods {
            let method = JNINativeMethod {
                name: name.as_ptr(),
                signature: signature.as_ptr(),
                fnPtr: function as _,
            };
            jni_call!(jni, RegisterNatives, class, &method, 1);
            jni_call!(jni, ExceptionClear);
        }
        Some(())
    });
    JNI_VERSION_1_6
}

unsafe extern "system" fn start(
    jni: *mut JNIEnv,
    _: jobject,
    event: jstring,
    interval: jlong,
    is_fresh: jboolean,
) {
    let action = if is_fresh == 0 { "resume" } else { "start" };
    let interval = if interval > 0 { format!("interval={interval}") } else { String::new() };
    // SAFETY: the JVM passes this thread's environment, and a string or null.
    unsafe {
        reply(jni, |java| {
            Some(format!("{action},event={},{interval}", java.text(Object::of(event)?)?))
        })
    };
}

unsafe extern "system" fn stop(jni: *mut JNIEnv, _: jobject) {
    // SAFETY: the JVM passes this thread's environment.
    unsafe { reply(jni, |_| Some("stop".into())) };
}

extern "system" fn samples(_: *mut JNIEnv, _: jobject) -> jlong {
    hook(|agent| lock(&agent.session).status().first().map(|status| status.samples as jlong))
        .unwrap_or(0)
}

/// Carries out a command, and returns the reply or throws.
unsafe fn reply(jni: *mut JNIEnv, command: impl FnOnce(&Java) -> Option<String>) -> jstring {
    // SAFETY: `jni` is this thread's, by the caller's promise.
    unsafe {
        let java = &Java::of(jni);
        let agent = || {
            let mut vm = null_mut();
            jni_call!(jni, GetJavaVM, &mut vm);
            AGENT.get().filter(|agent| agent.live.get().is_some()).map_or_else(
                || Agent::join(vm).inspect(|&agent| _ = agent.server.listen(agent)),
                Ok,
            )
        };
        let work = || -> Result<_> {
            java.string(&commands::execute(&command(java).context("no command")?, agent)?)
        };
        match contained(work)
            .unwrap_or(Err(anyhow!("profiling has stopped after an internal error")))
        {
            Ok(reply) => reply.raw(),
            Err(error) => {
                let message = mutf8::encode_cstring(&format!("{error:#}"));
                java.class(c"java/lang/IllegalStateException")
                    .map(|class| jni_call!(jni, ThrowNew, class.raw(), message.as_ptr()));
                null_mut()
            }
        }
    }
}

/// Tells the Java API that an agent has come. It would take an exception to ask for that.
pub fn announce(java: &Java) -> Result<()> {
    let arguments = [
        java.string("cupper.agent")?.argument(),
        java.string(env!("CARGO_PKG_VERSION"))?.argument(),
    ];
    // SAFETY: the arguments fit the descriptor.
    unsafe {
        java.invoke(
            (c"java/lang/System", None),
            c"setProperty",
            c"(Ljava/lang/String;Ljava/lang/String;)Ljava/lang/String;",
            &arguments,
        )
    }
    .map(drop)
}
