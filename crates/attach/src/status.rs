//! The fields of `/proc/PID/status` that attaching needs. gVisor omits many that `procfs` requires.

use std::io::Read;

use anyhow::{Context, Result};
use procfs::process::Process;

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Status {
    pub thread_group_id: i32,
    /// Its id in its own PID namespace, if the kernel tells.
    pub namespace_pid: Option<u32>,
    pub effective_uid: u32,
    pub effective_gid: u32,
    pub thread_count: u64,
    /// The set of the signals that have handlers, with bit 0 for signal 1, if the kernel tells.
    pub caught_signals: Option<u64>,
}

impl Status {
    pub fn read(process: &Process) -> Result<Self> {
        let pid = process.pid;
        let mut bytes = Vec::new();
        process.open_relative("status")?.read_to_end(&mut bytes)?;
        Self::parse(&String::from_utf8_lossy(&bytes))
            .with_context(|| format!("cannot parse /proc/{pid}/status"))
    }

    fn parse(text: &str) -> Option<Self> {
        let get_values = |name: &str| {
            let line = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
            line.unwrap_or_default().split_ascii_whitespace()
        };
        Some(Self {
            thread_group_id: get_values("Tgid").next()?.parse().ok()?,
            namespace_pid: get_values("NSpid").next_back().and_then(|id| id.parse().ok()),
            effective_uid: get_values("Uid").nth(1)?.parse().ok()?,
            effective_gid: get_values("Gid").nth(1)?.parse().ok()?,
            thread_count: get_values("Threads").next()?.parse().ok()?,
            caught_signals: get_values("SigCgt")
                .next()
                .and_then(|set| u64::from_str_radix(set, 16).ok()),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_that_gvisor_omits_are_optional() {
        let gvisor =
            "Name:\tjava\nTgid:\t3\nPid:\t3\nUid:\t0\t5\t0\t0\nGid:\t0\t6\t0\t0\nThreads:\t19\n";
        let expected = Status {
            thread_group_id: 3,
            namespace_pid: None,
            effective_uid: 5,
            effective_gid: 6,
            thread_count: 19,
            caught_signals: None,
        };
        assert_eq!(Status::parse(gvisor).as_ref(), Some(&expected));

        let linux = format!("{gvisor}NSpid:\t3\t1\nSigCgt:\t2000000101005ccf\n");
        let caught_signals = Some(0x2000_0001_0100_5ccf);
        assert_eq!(
            Status::parse(&linux),
            Some(Status { namespace_pid: Some(1), caught_signals, ..expected })
        );
    }
}
