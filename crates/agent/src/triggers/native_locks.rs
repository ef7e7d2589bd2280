//! Times waits for pthread mutexes and read-write locks. One that is free is taken with no more ado.

use std::ffi::c_int;
use std::time::Duration;

use cupper_capture::Purpose;
use libc::{pthread_mutex_t, pthread_rwlock_t};

use super::current::Current;
use super::native::{self, detour};
use super::sieve::Sieve;
use crate::clock;
use crate::imports::Detour;

pub static SIEVE: Sieve = Sieve::off();

pub fn set(threshold: Option<u64>, gap: Duration) {
    SIEVE.set(threshold, gap);
}

pub fn detours() -> Vec<Detour> {
    [mutex::detour, read::detour, write::detour].into_iter().filter_map(|detour| detour()).collect()
}

detour!(fn mutex(lock: *mut pthread_mutex_t) -> c_int = c"pthread_mutex_lock", |real| {
    unless_busy(libc::pthread_mutex_trylock(lock), "pthread_mutex_lock", || real(lock))
});
detour!(fn read(lock: *mut pthread_rwlock_t) -> c_int = c"pthread_rwlock_rdlock", |real| {
    unless_busy(libc::pthread_rwlock_tryrdlock(lock), "pthread_rwlock_rdlock", || real(lock))
});
detour!(fn write(lock: *mut pthread_rwlock_t) -> c_int = c"pthread_rwlock_wrlock", |real| {
    unless_busy(libc::pthread_rwlock_trywrlock(lock), "pthread_rwlock_wrlock", || real(lock))
});

/// Notes how long the wait has lasted.
#[inline]
fn unless_busy(tried: c_int, name: &str, wait: impl FnOnce() -> c_int) -> c_int {
    if tried != libc::EBUSY {
        return tried;
    }
    // A thread's variables are allocated on first use, which must not happen under an allocator's lock.
    let is_sampled = Current::with(|_| SIEVE.least()).is_some();
    let (start, result) = (clock::monotonic(), wait());
    Current::with(|current| {
        let lasted = is_sampled.then(|| clock::monotonic() - start)?;
        let weight = SIEVE.admit(lasted, || current.random())?;
        Some(native::sample(current, Purpose::NativeLock, weight, name, [lasted, 0, 0]))
    });
    result
}
