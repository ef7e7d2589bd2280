//! Reads a stack that is known, before any other is believed.
//!
//! The agent calls `Class.forName`, whose native half asks JNI for the length of the name. For that
//! call alone, this thread has a function of ours there.

use std::cell::Cell;

use anyhow::Result;
use cupper_hotspot::{Unsupported, Walker};
use cupper_snapshot::{Anchor, Memory, Registers, Snapshot, Stack, WORD};
use jvmti_bindings::sys::jni::{JNIEnv, JNINativeInterface_, jsize, jstring, jvalue};

use crate::contain::contained;
use crate::java::Java;
use crate::{AGENT, Agent};

const FRAMES: [&str; 2] = ["java/lang/Class.forName0", "java/lang/Class.forName"];
const MOST_BYTES: u64 = 1 << 20;

type Length = unsafe extern "system" fn(*mut JNIEnv, jstring) -> jsize;

thread_local! {
    /// JNI's own function, and this thread's `JavaThread`.
    static ASKED: Cell<Option<(Length, u64)>> = const { Cell::new(None) };
    static VERDICT: Cell<Option<Result<(), String>>> = const { Cell::new(None) };
}

/// Passes too if the JDK's `forName` has not come by.
pub fn run(agent: &Agent, java: &Java) -> Result<()> {
    // SAFETY: the reference is new. The table has the same functions but for one of the same type, and
    // the arguments fit the descriptor.
    java.scope(|| unsafe {
        let own = agent.jvmti.thread(java.jni, agent.jvmti.current_thread()?, false)?.vm_thread;
        let (class, name) =
            (java.class(c"java/lang/Class")?, java.string("java.lang.Object").ok()?);
        let (descriptor, arguments) = (
            c"(Ljava/lang/String;ZLjava/lang/ClassLoader;)Ljava/lang/Class;",
            [name.argument(), jvalue { j: 0 }, jvalue { j: 0 }],
        );
        let for_name = java.static_method(class, c"forName", descriptor)?;
        let patch = |table: *mut JNINativeInterface_| {
            ASKED.set(Some((std::mem::replace(&mut (*table).GetStringLength, length), own)))
        };
        agent
            .jvmti
            .with_own_jni(java.jni, patch, || java.call_static(class, for_name, &arguments))
            .ok()
    });
    let verdict = VERDICT.take().unwrap_or(Ok(()));
    Ok(verdict.map_err(|fault| Unsupported(format!("its stacks as cupper reads them: {fault}")))?)
}

unsafe extern "system" fn length(jni: *mut JNIEnv, string: jstring) -> jsize {
    let Some((real, thread)) = ASKED.get() else { return 0 };
    // A security manager runs Java code of its own, which may come here before `forName` does.
    VERDICT.set(contained(|| Some(walk(AGENT.get()?, thread))).flatten());
    // SAFETY: the arguments are passed on.
    unsafe { real(jni, string) }
}

fn walk(agent: &Agent, thread: u64) -> Result<(), String> {
    let read = || {
        let thread = agent.layout.java_thread(&agent.memory, thread).ok()?;
        let [sp, pc, fp] =
            [0, 1, 2].map(|index| agent.memory.word(thread.anchor + index * WORD).unwrap_or(0));
        let start = thread.stack.contains(&sp).then(|| sp - WORD)?;
        let mut bytes = vec![0; (thread.stack.end - start).min(MOST_BYTES) as usize];
        agent.memory.bytes(start, &mut bytes).ok().map(|()| (Anchor { sp, pc, fp }, start, bytes))
    };
    let (anchor, start, bytes) =
        read().ok_or("this thread's last Java frame is not in its stack")?;
    let stack = Stack { capped: bytes.len() as u64 == MOST_BYTES, ..Stack::new(start, &bytes) };
    let snapshot =
        Snapshot { registers: Registers::of_frame(0, 0, None), anchor, stack, carried: None };
    Walker::new(agent.memory, agent.layout.clone()).prove(&snapshot, &FRAMES)
}
