//! Threads' CPU clocks, and the timers on them that send the sampling signal.

use core::time::Duration;

use crate::cpu::syscall;
use crate::{Errno, handler};

/// A one-shot POSIX timer on a thread's CPU clock, which sends that thread the sampling signal.
#[derive(Debug)]
pub(crate) struct SignalTimer {
    pub id: i32,
    tid: i32,
    cookie: u64,
}

impl SignalTimer {
    pub fn new(tid: i32, cookie: u64) -> Result<Self, Errno> {
        // SAFETY: all zeroes is a valid `sigevent`.
        let mut event: libc::sigevent = unsafe { core::mem::zeroed() };
        event.sigev_notify = libc::SIGEV_THREAD_ID;
        event.sigev_notify_thread_id = tid;
        event.sigev_signo = handler::signal().ok_or(Errno(libc::EINVAL))?;
        event.sigev_value.sival_ptr = cookie as *mut _;
        let mut id = 0;
        let arguments =
            [cpu_clock(tid) as usize, &raw const event as usize, &raw mut id as usize, 0];
        // SAFETY: both pointers are to locals of the types that the call takes.
        unsafe { syscall(libc::SYS_timer_create, arguments) }.map(|_| Self { id, tid, cookie })
    }

    /// The kernel signals during the call if the expiry time has passed (`posix_cpu_timer_set`).
    pub fn fire_now(&self) -> Result<(), Errno> {
        arm_for_one_nanosecond(self.id, libc::TIMER_ABSTIME)
    }

    /// Queues the signal that the timer would send, for a thread whose coarse CPU clock may still be zero.
    pub fn queue_signal(&self) -> Result<(), Errno> {
        const SIGINFO_WORDS: usize = 16;
        let signal = handler::signal().ok_or(Errno(libc::EINVAL))?;
        let mut info = [0u64; SIGINFO_WORDS];
        // The signal, its code, the timer and the value, as in the handler's `TimerInfo`.
        info[..4].copy_from_slice(&[
            signal as u64,
            libc::SI_TIMER as u32 as u64,
            self.id as u64,
            self.cookie,
        ]);
        // SAFETY: the pointer is to a local of the size of a `siginfo_t`.
        unsafe {
            let pid = syscall(libc::SYS_getpid, [0; 4])?;
            let arguments = [pid, self.tid as usize, signal as usize, info.as_ptr() as usize];
            syscall(libc::SYS_rt_tgsigqueueinfo, arguments).map(drop)
        }
    }
}

impl Drop for SignalTimer {
    fn drop(&mut self) {
        // SAFETY: the call takes no pointer.
        let _ = unsafe { syscall(libc::SYS_timer_delete, [self.id as usize, 0, 0, 0]) };
    }
}

/// The kernel checks a future expiry time only on a scheduler tick that finds the thread running.
pub(crate) fn fire_on_next_tick(id: i32) -> Result<(), Errno> {
    arm_for_one_nanosecond(id, 0)
}

/// The nanoseconds that thread `tid` of this process has run, unless it has ended. Linux counts
/// up to the moment, so two equal readings prove that the thread has not run between them.
#[inline]
pub fn cpu_time_of(tid: i32) -> Option<u64> {
    let mut time = timespec(Duration::ZERO);
    // SAFETY: the pointer is to a local of the type that the call takes.
    unsafe {
        syscall(libc::SYS_clock_gettime, [cpu_clock(tid) as usize, &raw mut time as usize, 0, 0])
    }
    .ok()?;
    Some(time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
}

/// The kernel's `MAKE_THREAD_CPUCLOCK(tid, CPUCLOCK_SCHED)`.
fn cpu_clock(tid: i32) -> libc::clockid_t {
    !tid << 3 | 6
}

fn arm_for_one_nanosecond(id: i32, flags: i32) -> Result<(), Errno> {
    let times = libc::itimerspec {
        it_value: timespec(Duration::from_nanos(1)),
        it_interval: timespec(Duration::ZERO),
    };
    let arguments = [id as usize, flags as usize, &raw const times as usize, 0];
    // SAFETY: the pointer is to a local of the type that the call takes.
    unsafe { syscall(libc::SYS_timer_settime, arguments) }.map(drop)
}

pub(crate) fn timespec(time: Duration) -> libc::timespec {
    libc::timespec { tv_sec: time.as_secs() as i64, tv_nsec: time.subsec_nanos().into() }
}
