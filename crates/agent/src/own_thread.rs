//! The agent's own threads.

use std::io;

use crate::Agent;
use crate::contain::{contained, lock};
use crate::threads::current_tid;
use crate::triggers::spare_current_thread;

/// Runs `work` on a thread that is not sampled and takes none of the application's signals.
pub fn spawn(
    agent: &'static Agent,
    name: &str,
    work: impl FnOnce() + Send + 'static,
) -> io::Result<()> {
    let run = move || {
        spare_current_thread();
        lock(&agent.threads).exclude(current_tid());
        work();
        lock(&agent.threads).forget_excluded(current_tid());
    };
    // It inherits the mask, so no signal meets it before it has excluded itself.
    let callers = replace_blocked_signals(&all_but_faults());
    let spawned = std::thread::Builder::new().name(name.into()).spawn(|| contained(run));
    replace_blocked_signals(&callers);
    spawned.map(drop)
}

/// Signals that are sent to the process are the application's. Faults must get through.
fn all_but_faults() -> libc::sigset_t {
    // SAFETY: the set is a local.
    unsafe {
        let mut signals = std::mem::zeroed();
        libc::sigfillset(&mut signals);
        libc::sigdelset(&mut signals, libc::SIGSEGV);
        libc::sigdelset(&mut signals, libc::SIGBUS);
        signals
    }
}

fn replace_blocked_signals(signals: &libc::sigset_t) -> libc::sigset_t {
    // SAFETY: both sets are valid, and only this thread's mask changes.
    unsafe {
        let mut before = std::mem::zeroed();
        libc::pthread_sigmask(libc::SIG_SETMASK, signals, &mut before);
        before
    }
}

/// JDK 27 leaves its guard pages in the stack of a thread that has detached. libc would hand that stack to
/// a Java thread, whose own guard lies a page lower, and a `StackOverflowError` there would kill the JVM.
pub fn unguard_stack() {
    let (mut low, mut size) = (std::ptr::null_mut(), 0);
    // SAFETY: the pointers are to locals, and the range is this thread's own stack.
    unsafe {
        let mut attributes = std::mem::zeroed();
        if libc::pthread_getattr_np(libc::pthread_self(), &mut attributes) == 0 {
            libc::pthread_attr_getstack(&attributes, &mut low, &mut size);
            libc::pthread_attr_destroy(&mut attributes);
            libc::mprotect(low, size, libc::PROT_READ | libc::PROT_WRITE);
        }
    }
}
