//! The thread that does the work: it resolves when a backlog builds up, and flushes once a second.

use std::ffi::{c_int, c_void};
use std::io;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use cupper_capture::BACKLOG;

use crate::{Agent, clock, own_thread};

/// How long a capture may wait where compiled code can be freed without a collection.
const SWEEPER_DELAY: Duration = Duration::from_millis(100);
const BUSY_DELAY: Duration = Duration::from_millis(10);
const IDLE_DELAY: Duration = Duration::from_secs(3600);

static CPU_TIME: AtomicU64 = AtomicU64::new(0);

/// The CPU time that the thread had used when it last went to sleep.
pub fn cpu_time() -> u64 {
    CPU_TIME.load(Ordering::Relaxed)
}

/// `has_coarse_code` says that the VM may have compiled methods without noting all inlining.
pub fn spawn(agent: &'static Agent, has_coarse_code: bool) -> io::Result<()> {
    own_thread::spawn(agent, "cupper", move || {
        yield_to_application();
        first_frame_end().inspect(|&end| cupper_capture::note_first_frame(end));
        let last_coarse = if has_coarse_code {
            cupper_hotspot::last_compile_id(&agent.memory, &agent.layout)
        } else {
            0
        };
        agent.resolver.set_last_coarse_compile_id(last_coarse);
        run(agent);
    })
}

fn run(agent: &'static Agent) {
    loop {
        agent.resolver.load_unwind_tables();
        agent.resolver.drain();
        let until_due =
            agent.session.try_lock().map_or(Some(BUSY_DELAY), |mut session| session.run_due(agent));
        CPU_TIME.store(clock::thread_cpu(), Ordering::Relaxed);
        BACKLOG.wait(match until_due {
            Some(delay) if agent.layout.has_sweeper => delay.min(SWEEPER_DELAY),
            Some(delay) => delay,
            None => IDLE_DELAY,
        });
    }
}

/// Keeps the thread's fair share of the CPU, but lets it take no CPU from another by waking up.
fn yield_to_application() {
    // SAFETY: all zeroes is a valid `sched_param`, and only this thread's policy changes.
    unsafe {
        libc::pthread_setschedparam(libc::pthread_self(), libc::SCHED_BATCH, &std::mem::zeroed())
    };
}

/// Where this thread's stack really begins, by the unwinder that panics use.
fn first_frame_end() -> Option<u64> {
    const END_OF_STACK: c_int = 5;
    /// In case libc's entry point keeps a few words of its own.
    const MARGIN: u64 = 64;
    unsafe extern "C" {
        fn _Unwind_Backtrace(
            each: extern "C" fn(*mut c_void, &mut u64) -> c_int,
            end: &mut u64,
        ) -> c_int;
        fn _Unwind_GetCFA(frame: *mut c_void) -> u64;
    }
    extern "C" fn each(frame: *mut c_void, end: &mut u64) -> c_int {
        // SAFETY: the unwinder passes a valid frame.
        *end = unsafe { _Unwind_GetCFA(frame) }.max(*end);
        0
    }
    let mut end = 0;
    // SAFETY: `each` takes what is passed here.
    (unsafe { _Unwind_Backtrace(each, &mut end) } == END_OF_STACK).then_some(end + MARGIN)
}
