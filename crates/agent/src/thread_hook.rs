//! Sees every thread that the VM starts, from its first instruction to its last.
//!
//! JVMTI tells nothing of GC and compiler threads, so `libjvm.so`'s calls of `pthread_create` are
//! redirected here. A thread-specific value's destructor tells of the end.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;

use anyhow::{Context, Result, ensure};
use libc::{pthread_attr_t, pthread_t};

use crate::Agent;
use crate::contain::{callback, lock};
use crate::imports::redirect_one;
use crate::threads::current_tid;

type Routine = unsafe extern "C" fn(*mut c_void) -> *mut c_void;
type Create =
    unsafe extern "C" fn(*mut pthread_t, *const pthread_attr_t, Routine, *mut c_void) -> c_int;

struct Hook {
    create: Create,
    exit_key: libc::pthread_key_t,
    signal: c_int,
}

static HOOK: OnceLock<Hook> = OnceLock::new();

unsafe extern "C" {
    fn pthread_create(
        thread: *mut pthread_t,
        attributes: *const pthread_attr_t,
        routine: Routine,
        argument: *mut c_void,
    ) -> c_int;
}

/// Redirects the calls. `signal` is the one by which threads are sampled.
pub fn install(address_in_libjvm: u64, signal: c_int) -> Result<()> {
    let mut exit_key = 0;
    // SAFETY: the pointer is to a local.
    let status = unsafe { libc::pthread_key_create(&mut exit_key, Some(on_exit)) };
    ensure!(status == 0, "no thread-specific key is left");
    let remember = |bound: Option<u64>| {
        // SAFETY: the import leads to a function of this type.
        let bound = bound.map(|bound| unsafe { std::mem::transmute::<u64, Create>(bound) });
        HOOK.get_or_init(|| Hook { create: bound.unwrap_or(pthread_create), exit_key, signal });
    };
    let hook = create_thread as *const () as u64;
    // SAFETY: the hook passes its calls on.
    unsafe { redirect_one(address_in_libjvm, c"pthread_create", hook, remember) }
        .context("cannot watch the JVM's threads")
}

/// Samples the current thread, if that is not yet arranged.
pub fn enlist_current_thread(agent: &Agent) {
    // SAFETY: the key is ours.
    if HOOK.get().is_some_and(|hook| unsafe { libc::pthread_getspecific(hook.exit_key) }.is_null())
    {
        enlist(agent, 0);
    }
}

fn enlist(agent: &Agent, anchor: u64) {
    let Some(hook) = HOOK.get() else { return };
    // The thread has the mask of the one that started it, which may block everything, as ours do.
    unblock(hook.signal);
    // SAFETY: the key is ours, and its value is only ever compared with null.
    if unsafe { libc::pthread_setspecific(hook.exit_key, std::ptr::dangling()) } == 0 {
        lock(&agent.threads).enter(current_tid(), anchor);
        agent.patrol.resume_cpu_rounds();
    }
}

fn unblock(signal: c_int) {
    // SAFETY: the set is a local, and only this thread's mask changes.
    unsafe {
        let mut signals = std::mem::zeroed();
        libc::sigaddset(&mut signals, signal);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &signals, std::ptr::null_mut());
    }
}

#[repr(C)]
struct Call {
    routine: Routine,
    /// For HotSpot's threads, their `Thread`.
    argument: *mut c_void,
}

unsafe extern "C" fn create_thread(
    thread: *mut pthread_t,
    attributes: *const pthread_attr_t,
    routine: Routine,
    argument: *mut c_void,
) -> c_int {
    let create = HOOK.get().map_or(pthread_create as Create, |hook| hook.create);
    // SAFETY: the arguments are those of `pthread_create`. Unlike a `Box`, `malloc` may fail without
    // aborting; its block belongs to the new thread if there is one.
    unsafe {
        let call = libc::malloc(size_of::<Call>()).cast::<Call>();
        if call.is_null() {
            return create(thread, attributes, routine, argument);
        }
        call.write(Call { routine, argument });
        let error = create(thread, attributes, trampoline, call.cast());
        if error != 0 {
            libc::free(call.cast());
        }
        error
    }
}

/// Calls [`on_start`], and then jumps to the real routine, so as to leave no frame in its stacks.
#[cfg(target_arch = "x86_64")]
#[unsafe(naked)]
unsafe extern "C" fn trampoline(call: *mut c_void) -> *mut c_void {
    std::arch::naked_asm!(
        ".cfi_startproc",
        "push rax",
        ".cfi_adjust_cfa_offset 8",
        "call {on_start}",
        "pop rdi",
        ".cfi_adjust_cfa_offset -8",
        "mov rdi, rdx",
        "jmp rax",
        ".cfi_endproc",
        on_start = sym on_start,
    )
}

#[cfg(target_arch = "aarch64")]
#[unsafe(naked)]
unsafe extern "C" fn trampoline(call: *mut c_void) -> *mut c_void {
    std::arch::naked_asm!(
        ".cfi_startproc",
        "bti c",
        "stp x29, x30, [sp, -16]!",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset x30, -8",
        "bl {on_start}",
        "ldp x29, x30, [sp], 16",
        ".cfi_def_cfa_offset 0",
        ".cfi_restore x30",
        "mov x16, x0",
        "mov x0, x1",
        "br x16",
        ".cfi_endproc",
        on_start = sym on_start,
    )
}

unsafe extern "C" fn on_start(block: *mut Call) -> Call {
    // SAFETY: `create_thread` gave the block to this thread.
    let call = unsafe {
        let call = block.read();
        libc::free(block.cast());
        call
    };
    callback(|agent| enlist(agent, agent.layout.anchor_of(call.argument as u64)));
    call
}

extern "C" fn on_exit(_: *mut c_void) {
    callback(|agent| lock(&agent.threads).exit(current_tid()));
}
