//! Notices JVMs as they start, for one system call a process.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant};

use procfs::process::Process;

use crate::Jvm;

/// Even the smallest JVM has more, so the maps of most processes need never be read.
const LEAST_THREADS: u64 = 4;
/// A program may load a JVM at any time. It is looked at again after half its age, or this long.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// The processes that have been seen so far.
#[derive(Default)]
pub struct Arrivals {
    seen: HashMap<i32, Seen>,
}

enum Seen {
    Jvm,
    Other { since: Instant, next_look: Instant },
}

impl Arrivals {
    /// The JVMs that no earlier call has returned.
    pub fn scan(&mut self) -> Vec<Jvm> {
        let (mut earlier, mut found, now) =
            (std::mem::take(&mut self.seen), Vec::new(), Instant::now());
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        for pid in pids.filter(|&pid| threads_of(pid) >= LEAST_THREADS) {
            let seen =
                match earlier.remove(&pid).unwrap_or(Seen::Other { since: now, next_look: now }) {
                    Seen::Other { since, next_look } if next_look <= now => {
                        match Process::new(pid).ok().and_then(|process| Jvm::of(process).ok()) {
                            Some(jvm) => {
                                found.push(jvm);
                                Seen::Jvm
                            }
                            None => Seen::Other {
                                since,
                                next_look: now + ((now - since) / 2).min(LONGEST_PAUSE),
                            },
                        }
                    }
                    seen => seen,
                };
            self.seen.insert(pid, seen);
        }
        found
    }
}

/// The folder has a link from each thread's, and two more.
fn threads_of(pid: i32) -> u64 {
    fs::metadata(format!("/proc/{pid}/task")).map_or(0, |folder| folder.nlink().saturating_sub(2))
}
