//! Where each thread's wall time went.
//!
//! The kernel knows exactly how long a thread ran and how long it was ready to. The rest is shared out
//! among the states in which samples found it off the CPU.

use cupper_jfr::{State, ThreadTime};
use rustc_hash::FxHashMap;

use crate::patrol::Spent;

type Parts = [u64; ThreadTime::PARTS.len()];
const ON_CPU: usize = 0;
const WAITING_FOR_CPU: usize = 1;

/// The weight of each thread's samples since its time was last shared out.
#[derive(Default)]
pub struct Breakdown(FxHashMap<u32, Parts>);

impl Breakdown {
    pub fn add(&mut self, thread: u32, state: State, weight: u64) {
        let part = match state {
            State::Running => ON_CPU,
            State::Stopped => 2,
            State::Blocked => 3,
            State::Waiting | State::Parked | State::Sleeping => 4,
            State::Native => 5,
        };
        self.0.entry(thread).or_default()[part] += weight;
    }

    /// Parts that add up to `spent.wall`.
    pub fn share_out(&mut self, spent: &Spent) -> Parts {
        let mut parts = self.0.remove(&spent.thread).unwrap_or_default();
        let running = std::mem::take(&mut parts[ON_CPU]);
        let on_cpu = spent.cpu.min(spent.wall);
        let queued =
            spent.queued.unwrap_or(running.saturating_sub(on_cpu)).min(spent.wall - on_cpu);
        let (rest, sampled) = (spent.wall - on_cpu - queued, parts.iter().sum::<u64>().max(1));
        parts = parts
            .map(|weight| (u128::from(weight) * u128::from(rest) / u128::from(sampled)) as u64);
        parts[ON_CPU] = on_cpu;
        // This also takes what a hypervisor has stolen from a thread that was never seen to wait.
        parts[WAITING_FOR_CPU] = spent.wall - parts.iter().sum::<u64>();
        parts
    }

    /// Drops the weights of threads that had no account.
    pub fn clear(&mut self) {
        self.0.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_kernels_figures_come_first() {
        let mut breakdown = Breakdown::default();
        for (state, weight) in [(State::Running, 200), (State::Sleeping, 600), (State::Native, 200)]
        {
            breakdown.add(7, state, weight);
        }
        let spent = Spent { thread: 7, wall: 1000, cpu: 150, queued: Some(450) };
        assert_eq!(breakdown.share_out(&spent), [150, 450, 0, 0, 300, 100]);
        assert_eq!(breakdown.share_out(&spent), [150, 850, 0, 0, 0, 0]);
    }
}
