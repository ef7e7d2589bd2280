//! Keeps our signals out of the VM's report of a crash.
//!
//! For that report, HotSpot takes over all signals of faults, and `SIGTRAP`. It would see each of our guarded
//! reads and perf samples as another crash, and stop that thread for good with whatever locks it holds.
//! So `libjvm.so`'s calls of `sigaction` are redirected here, and its new handler goes behind ours.

use std::ffi::c_int;
use std::sync::OnceLock;

use anyhow::{Context, Result};

use crate::imports::redirect_one;

type SetAction = unsafe extern "C" fn(c_int, *const libc::sigaction, *mut libc::sigaction) -> c_int;

static REAL: OnceLock<SetAction> = OnceLock::new();

pub fn install(address_in_libjvm: u64) -> Result<()> {
    let remember = |bound: Option<u64>| {
        // SAFETY: the import leads to a function of this type.
        _ = bound.map(|bound| REAL.set(unsafe { std::mem::transmute::<u64, SetAction>(bound) }));
    };
    // SAFETY: the hook passes its calls on, or has the same effect.
    unsafe {
        redirect_one(address_in_libjvm, c"sigaction", set_action as *const () as u64, remember)
    }
    .context("cannot share the JVM's signals")
}

/// It runs in a signal handler.
unsafe extern "C" fn set_action(
    signal: c_int,
    new: *const libc::sigaction,
    old: *mut libc::sigaction,
) -> c_int {
    let real = REAL.get().copied().unwrap_or(libc::sigaction);
    let has_info = |new: &&libc::sigaction| {
        new.sa_sigaction > libc::SIG_IGN && new.sa_flags & libc::SA_SIGINFO != 0
    };
    // SAFETY: the VM passes valid actions or null, and a handler with that flag takes what ours do.
    unsafe {
        let behind =
            |new: &libc::sigaction| cupper_capture::put_behind_ours(signal, new.sa_sigaction);
        let Some(previous) = new.as_ref().filter(has_info).and_then(behind) else {
            return real(signal, new, old);
        };
        let status = real(signal, std::ptr::null(), old);
        if let Some(old) = old.as_mut() {
            old.sa_sigaction = previous;
        }
        status
    }
}
