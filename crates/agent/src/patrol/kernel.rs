//! What the kernel says of a thread, in `/proc/self/task` (`proc_pid_syscall(5)`, `sched-stats.rst`).

use std::fs::File;
use std::io::Read;

use crate::threads::TASKS;

/// What a thread is doing, by the scheduler's account.
pub enum Doing {
    /// It is on a CPU, or ready for one.
    Running,
    /// It waits at this stack pointer and pc, if the kernel tells them.
    Waiting(Option<(u64, u64)>),
    /// It waits outside any system call, for a page to be read.
    Faulting,
}

fn read<T>(tid: i32, name: &str, parse: impl FnOnce(&[u8]) -> Option<T>) -> Option<T> {
    let mut text = [0; 256];
    let length = File::open(format!("{TASKS}/{tid}/{name}"))
        .and_then(|mut file| file.read(&mut text))
        .ok()?;
    parse(&text[..length])
}

/// Nothing if the thread has ended.
pub fn doing(tid: i32) -> Option<Doing> {
    let in_call = |text: &[u8]| {
        if text.starts_with(b"-1 ") {
            return Some(Doing::Faulting);
        }
        let mut words = str::from_utf8(text).ok()?.split_ascii_whitespace().rev();
        let mut address = || u64::from_str_radix(words.next()?.strip_prefix("0x")?, 16).ok();
        Some(
            address()
                .zip(address())
                .map_or(Doing::Running, |(pc, sp)| Doing::Waiting(Some((sp, pc)))),
        )
    };
    // A process that has changed its user or has capabilities may not read its own `syscall`.
    let by_state = |text: &[u8]| {
        let state = text.get(text.iter().rposition(|&byte| byte == b')')? + 2)?;
        Some(match state {
            b'R' => Doing::Running,
            b'D' => Doing::Faulting,
            _ => Doing::Waiting(None),
        })
    };
    read(tid, "syscall", in_call).or_else(|| read(tid, "stat", by_state))
}

/// Whether the thread blocks one of the sampling signals.
pub fn is_blocking_signals(tid: i32) -> bool {
    let status = std::fs::read_to_string(format!("{TASKS}/{tid}/status")).unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigBlk:"));
    let mask = mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok()).unwrap_or(0);
    mask & cupper_capture::get_sampling_signals() != 0
}

/// The nanoseconds that the thread has waited for a CPU, if the kernel counts them.
pub fn time_in_queue(tid: i32) -> Option<u64> {
    read(tid, "schedstat", |text| {
        let mut numbers = str::from_utf8(text).ok()?.split(' ').map(str::parse::<u64>);
        let (has_run, queued) = (numbers.next()? != Ok(0), numbers.next()?.ok()?);
        has_run.then_some(queued)
    })
}
