//! The handler, on real timers. It is installed once in a process, so the tests take turns.

#![cfg(target_env = "gnu")]

use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::Duration;
use std::{mem, ptr};

use cupper_capture::{
    Activity, Consumer, LiveMemory, PerfEvent, PerfPlace, Purpose, SampleRequester, Settings, Slot,
    cpu_time_of, handler_cycles, install,
};

const PAGE: usize = 4096;
const WAIT_MILLIS: i32 = 500;

fn queue() -> MutexGuard<'static, Consumer> {
    static QUEUE: LazyLock<Mutex<Consumer>> = LazyLock::new(|| {
        Settings { stack_limit: 1 << 20, queue_limit: 1 << 24 }.apply();
        // The Rust runtime's stack overflow handler stands in for HotSpot's.
        Mutex::new(install(LiveMemory::guard().unwrap()).unwrap().1)
    });
    QUEUE.lock().unwrap_or_else(PoisonError::into_inner)
}

fn tid() -> i32 {
    // SAFETY: the call has no arguments.
    unsafe { libc::gettid() }
}

/// Signals the thread that has started it every millisecond, until it is dropped.
struct PeriodicRequests(Arc<AtomicBool>, Option<JoinHandle<()>>);

impl PeriodicRequests {
    fn start(slot: &'static Slot) -> Self {
        slot.set_thread(1, tid());
        let requester = SampleRequester::new(slot, 1, tid()).unwrap();
        let is_running = Arc::new(AtomicBool::new(true));
        let keep_running = is_running.clone();
        let thread = std::thread::spawn(move || {
            while keep_running.load(Ordering::Relaxed) {
                requester.request(Purpose::Cpu, Activity::Running, 1).unwrap();
                std::thread::sleep(Duration::from_millis(1));
            }
        });
        Self(is_running, Some(thread))
    }
}

impl Drop for PeriodicRequests {
    fn drop(&mut self) {
        self.0.store(false, Ordering::Relaxed);
        self.1.take().unwrap().join().unwrap();
    }
}

extern "C" fn spin_until_signalled() {
    let before = handler_cycles();
    while handler_cycles() == before {}
}

#[test]
fn a_request_is_ignored_once_its_thread_has_released_the_slot() {
    let (queue, slot) = (&mut *queue(), Slot::cleared(0).unwrap());
    let requester = SampleRequester::new(slot, 1, tid()).unwrap();
    let mut captured_as = |number| {
        slot.set_thread(number, tid());
        let (before, mut threads) = (handler_cycles(), Vec::new());
        requester.request(Purpose::Wall, Activity::Running, 1).unwrap();
        while handler_cycles() == before {}
        queue.drain(|capture| threads.push(capture.tag.thread));
        threads
    };
    assert_eq!([1, 0, 2].map(&mut captured_as), [vec![1], vec![], vec![]]);
}

#[test]
fn an_old_kernels_overflow_is_not_taken_for_a_breakpoint() {
    let (queue, slot) = (&mut *queue(), Slot::cleared(2).unwrap());
    let (place, descriptor) = (PerfPlace::new(slot, 0), 77);
    slot.set_thread(3, tid());
    PerfPlace::prepare().unwrap();
    // The signal, its code, its band and the descriptor.
    let mut info = [0; 32];
    [info[0], info[2], info[4], info[6]] = [libc::SIGTRAP, 1, 0x41, descriptor];
    let (purpose, ring) = (Purpose::Counter(0), (0, 0));
    // SAFETY: the descriptor of such an event is never used, and `info` is as long as a `siginfo_t`.
    unsafe {
        place.occupy(PerfEvent { purpose, period: 61, descriptor, counts_kernel: false, ring });
        libc::syscall(libc::SYS_rt_tgsigqueueinfo, libc::getpid(), tid(), libc::SIGTRAP, &info);
    }
    let mut weights = Vec::new();
    queue.drain(|capture| weights.push(capture.tag.weight));
    assert_eq!(weights, [61]);
}

/// As under Go, whose stacks lie low in memory, and whose fault handler passes nothing on.
#[test]
fn a_small_stack_is_sampled_with_no_overflow_and_no_fault() {
    const LOW: usize = 0xc_0000_0000;
    const UNTOUCHED: u8 = 0xa5;
    let (queue, slot) = (&mut *queue(), Slot::cleared(1).unwrap());
    let mut signal_stack = vec![0u8; 32 << 10];
    // SAFETY: the mapping is new, and all else is local and is put back before it goes.
    let memory = unsafe {
        let (access, flags) =
            (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        let start = libc::mmap(LOW as _, 8 * PAGE, access, flags, -1, 0);
        assert_eq!(start as usize, LOW);
        start.write_bytes(UNTOUCHED, 8 * PAGE);

        let [mut small, mut own]: [libc::ucontext_t; 2] = mem::zeroed();
        libc::getcontext(&mut small);
        (small.uc_stack.ss_sp, small.uc_stack.ss_size) = (start, 8 * PAGE);
        small.uc_link = &raw mut own;

        let (mut stack, mut action) = mem::zeroed();
        let (ss_sp, ss_size) = (signal_stack.as_mut_ptr().cast(), signal_stack.len());
        libc::sigaltstack(&libc::stack_t { ss_sp, ss_size, ss_flags: 0 }, &mut stack);
        libc::sigaction(libc::SIGSEGV, &mem::zeroed(), &mut action);
        let requests = PeriodicRequests::start(slot);
        let end = cpu_time_of(tid()).unwrap() + 50_000_000;
        while cpu_time_of(tid()).unwrap() < end {
            libc::makecontext(&mut small, spin_until_signalled, 0);
            libc::swapcontext(&raw mut own, &small);
        }
        drop(requests);
        libc::sigaction(libc::SIGSEGV, &action, ptr::null_mut());
        libc::sigaltstack(&stack, ptr::null_mut());
        std::slice::from_raw_parts(start.cast::<u8>(), 8 * PAGE)
    };
    let used = memory.iter().skip_while(|&&byte| byte == UNTOUCHED).count();
    assert!(used < 1024, "{used} bytes");
    let mut ends = Vec::new();
    queue.drain(|capture| ends.push(capture.snapshot.stack.end() as usize));
    assert!(ends.contains(&(LOW + 8 * PAGE)), "{ends:x?}");
}

#[test]
#[cfg(target_arch = "x86_64")]
fn code_that_has_alignment_checked_is_sampled_and_keeps_the_check() {
    const ALIGNMENT_CHECK: u64 = 1 << 18;
    let (queue, slot) = (&mut *queue(), Slot::cleared(3).unwrap());
    let requests = PeriodicRequests::start(slot);
    let mut samples = 0;
    while samples < 10 {
        let flags: u64;
        // SAFETY: the flag is set only for a loop that touches no memory.
        unsafe {
            std::arch::asm!(
                "pushfq", "or qword ptr [rsp], {check}", "popfq",
                "2: dec {turns}", "jnz 2b",
                "pushfq", "mov {flags}, [rsp]", "xor qword ptr [rsp], {check}", "popfq",
                check = const ALIGNMENT_CHECK, turns = inout(reg) 10_000_000u64 => _, flags = out(reg) flags,
            )
        };
        assert_ne!(flags & ALIGNMENT_CHECK, 0);
        queue.drain(|_| samples += 1);
    }
    drop(requests);
    queue.drain(|_| {});
}

/// Sends the sampling signal while `wait` blocks on an empty epoll descriptor. Returns the result of `wait`.
fn signal_during_wait(slot: &'static Slot, wait: impl Fn(i32) -> i64) -> i64 {
    let queue = &mut *queue();
    let target = tid();
    slot.set_thread(1, target);
    let requester = SampleRequester::new(slot, 1, target).unwrap();
    // SAFETY: the call takes no pointer, and its descriptor is new.
    let epoll = unsafe { OwnedFd::from_raw_fd(libc::epoll_create1(0)) };
    let result = std::thread::scope(|scope| {
        scope.spawn(|| {
            let syscall_file = format!("/proc/self/task/{target}/syscall");
            let descriptor = format!(" {:#x} ", epoll.as_raw_fd());
            while !std::fs::read_to_string(&syscall_file).unwrap().contains(&descriptor) {
                std::thread::yield_now();
            }
            requester.request(Purpose::Cpu, Activity::Running, 1).unwrap();
        });
        wait(epoll.as_raw_fd())
    });
    let mut sample_count = 0;
    queue.drain(|_| sample_count += 1);
    assert_eq!(sample_count, 1);
    result
}

/// Issues `epoll_wait` as glibc up to 2.40 does.
#[cfg(target_arch = "x86_64")]
fn wait_with_constant_number(epoll: i32) -> i64 {
    let mut event = [0u64; 2];
    let result;
    // SAFETY: the buffer has room for one event.
    unsafe {
        std::arch::asm!(
            "nop", "mov eax, {number}", "syscall",
            number = const libc::SYS_epoll_wait, out("rax") result, in("rdi") epoll,
            in("rsi") event.as_mut_ptr(), in("rdx") 1, in("r10") WAIT_MILLIS, out("rcx") _, out("r11") _,
        )
    };
    result
}

#[test]
#[cfg(target_arch = "x86_64")]
fn an_interrupted_wait_is_restarted() {
    let slot = Slot::cleared(4).unwrap();
    assert_eq!(signal_during_wait(slot, wait_with_constant_number), 0);
    assert!(!slot.is_deferred_to_tick());
}

#[test]
fn a_wait_that_cannot_be_restarted_defers_the_threads_samples() {
    let slot = Slot::cleared(5).unwrap();
    let wait_with_variable_number = |epoll: i32| {
        let mut event = [0u64; 2];
        // SAFETY: the buffer has room for one event, and there is no signal mask.
        unsafe {
            libc::syscall(libc::SYS_epoll_pwait, epoll, event.as_mut_ptr(), 1, WAIT_MILLIS, 0usize)
        }
    };
    assert_eq!(signal_during_wait(slot, wait_with_variable_number), -1);
    assert!(slot.is_deferred_to_tick());
}
