//! Runs the user's command as if cupper were not in between.

use std::ffi::c_int;
use std::mem::zeroed;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitCode, ExitStatus};
use std::ptr::null_mut;

use anyhow::{Context, Result};
use rustix::process::{Pid, WaitOptions, wait};

const PASSED_ON: [c_int; 6] =
    [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGUSR1, libc::SIGUSR2];

/// Runs `command` to its end, passing on the signals that are sent to us. They stay blocked
/// afterwards, so that a second Ctrl-C does not cost the profile.
pub fn run(mut command: Command) -> Result<ExitStatus> {
    // SAFETY: the sets are locals, and the closure makes only an async-signal-safe call.
    let awaited = unsafe {
        let (mut awaited, mut inherited) = (zeroed(), zeroed());
        PASSED_ON
            .iter()
            .chain(&[libc::SIGCHLD])
            .for_each(|&signal| _ = libc::sigaddset(&mut awaited, signal));
        libc::sigprocmask(libc::SIG_BLOCK, &awaited, &mut inherited);
        // If our parent ignores this signal, the kernel would discard the child's status.
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        command.pre_exec(move || {
            libc::sigprocmask(libc::SIG_SETMASK, &inherited, null_mut());
            Ok(())
        });
        awaited
    };
    let child =
        command.spawn().with_context(|| format!("cannot run {:?}", command.get_program()))?;
    loop {
        // As a container's first process, we inherit all orphans.
        while let Some((pid, status)) = wait(WaitOptions::NOHANG)? {
            if pid == Pid::from_child(&child) {
                return Ok(ExitStatus::from_raw(status.as_raw()));
            }
        }
        // SAFETY: `info` is a local. The child has not been reaped, so the id is still its own.
        unsafe {
            let mut info: libc::siginfo_t = zeroed();
            let signal = libc::sigwaitinfo(&awaited, &mut info);
            // The terminal sends its keys' signals to the whole group, and so to the child already.
            let from_keyboard = info.si_code == libc::SI_KERNEL && signal != libc::SIGHUP;
            if PASSED_ON.contains(&signal) && !from_keyboard {
                libc::kill(child.id() as libc::pid_t, signal);
            }
        }
    }
}

/// Runs `work` so that the threads which it starts take no signal, and [`run`] sees them all.
pub fn without_signals<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: the sets are locals.
    let before = unsafe {
        let (mut all, mut before) = (zeroed(), zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_BLOCK, &all, &mut before);
        before
    };
    let result = work();
    // SAFETY: likewise.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &before, null_mut()) };
    result
}

/// Ends as the child did: by its signal, or else with the code that this returns.
pub fn pass_on(status: ExitStatus) -> ExitCode {
    let Some(signal) = status.signal() else {
        return ExitCode::from(status.code().unwrap_or(1) as u8);
    };
    // SAFETY: the pointers are to locals, and all output has been written.
    unsafe {
        libc::setrlimit(libc::RLIMIT_CORE, &zeroed());
        libc::signal(signal, libc::SIG_DFL);
        let mut only = zeroed();
        libc::sigaddset(&mut only, signal);
        libc::sigprocmask(libc::SIG_UNBLOCK, &only, null_mut());
        libc::raise(signal);
    }
    ExitCode::from(128 + signal as u8)
}
