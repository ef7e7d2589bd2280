//! Makes the sampling thread run at the instants that it chooses.

/// The shortest that Linux accepts.
const TIME_SLICE_NANOS: u64 = 100_000;

/// `struct sched_attr` of `sched_setattr(2)`, in its first version.
#[derive(Default)]
#[repr(C)]
struct SchedAttr {
    size: u32,
    policy: u32,
    flags: u64,
    nice: i32,
    priority: u32,
    runtime: u64,
    deadline: u64,
    period: u64,
}

/// A late wake-up would correlate with the application: timer slack merges it with the application's timers,
/// and without preemption it waits until a thread blocks. From Linux 6.12 on, a thread with a shorter time
/// slice preempts on waking. Its share of the CPU stays the same, and neither call needs a privilege.
pub fn request_punctual_wakeups() {
    let mut attributes = SchedAttr::default();
    let size = size_of::<SchedAttr>();
    // SAFETY: the pointers are to a local of that size, and only this thread's settings change.
    unsafe {
        libc::prctl(libc::PR_SET_TIMERSLACK, 1);
        let is_read = libc::syscall(libc::SYS_sched_getattr, 0, &raw mut attributes, size, 0) == 0;
        if is_read && [libc::SCHED_OTHER, libc::SCHED_BATCH].contains(&(attributes.policy as i32)) {
            // The worker, whose policy is `SCHED_BATCH`, may have started this thread.
            attributes.policy = libc::SCHED_OTHER as u32;
            attributes.runtime = TIME_SLICE_NANOS;
            libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0);
        }
    }
}
