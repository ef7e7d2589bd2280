//! Time, in nanoseconds.

use std::sync::LazyLock;
use std::time::{Instant, SystemTime};

use cupper_capture::{Errno, cycles};

/// Turns the handler's cycle counts into times since the Unix epoch. It follows the monotonic clock,
/// so setting the system's clock does not disturb a recording.
pub struct Clock {
    origin: (Instant, u64),
    /// Cycles and time at the last two readings.
    marks: [(u64, u64); 2],
}

impl Default for Clock {
    fn default() -> Self {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64;
        Self { origin: (Instant::now(), now), marks: [(cycles(), now); 2] }
    }
}

impl Clock {
    pub fn now(&self) -> u64 {
        self.origin.1 + self.origin.0.elapsed().as_nanos() as u64
    }

    /// Reads both clocks, and returns the span since the last reading.
    pub fn mark(&mut self) -> std::ops::Range<u64> {
        self.marks = [self.marks[1], (cycles(), self.now())];
        self.marks[0].1..self.marks[1].1
    }

    /// The time of a cycle count within the last span.
    pub fn time(&self, cycles: u64) -> u64 {
        (self.marks[0].1 + self.nanos(cycles.saturating_sub(self.marks[0].0))).min(self.marks[1].1)
    }

    /// The cycle count some nanoseconds before another, at the last span's rate.
    pub fn cycles_before(&self, cycles: u64, nanos: u64) -> u64 {
        const MANY: u64 = 1 << 30;
        cycles.saturating_sub((nanos as f64 * MANY as f64 / self.nanos(MANY).max(1) as f64) as u64)
    }

    /// The length of a number of cycles, at the last span's rate.
    pub fn nanos(&self, cycles: u64) -> u64 {
        let [(first_cycles, first_time), (last_cycles, last_time)] = self.marks;
        (cycles as f64 * (last_time - first_time) as f64
            / last_cycles.wrapping_sub(first_cycles).max(1) as f64) as u64
    }
}

/// The time since some moment in the past.
#[inline]
pub fn monotonic() -> u64 {
    read(libc::CLOCK_MONOTONIC)
}

/// The CPU time of the whole process.
pub fn process_cpu() -> u64 {
    read(libc::CLOCK_PROCESS_CPUTIME_ID)
}

/// The CPU time of the current thread.
pub fn thread_cpu() -> u64 {
    read(libc::CLOCK_THREAD_CPUTIME_ID)
}

/// Whether CPU clocks advance in steps, as gVisor's do by 10 ms although `clock_getres` says 1 ns. Equal
/// readings then do not prove that a thread has not run.
pub fn has_coarse_cpu_clocks() -> bool {
    static IS_COARSE: LazyLock<bool> = LazyLock::new(|| {
        let readings: [u64; 8] = std::array::from_fn(|_| thread_cpu());
        readings.windows(2).filter(|pair| pair[0] == pair[1]).count() > readings.len() / 2
    });
    *IS_COARSE
}

#[inline]
fn read(clock: libc::clockid_t) -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call only fills `time`.
    unsafe { libc::clock_gettime(clock, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

pub fn os_error(Errno(code): Errno) -> std::io::Error {
    std::io::Error::from_raw_os_error(code)
}
