//! Finds the threads that held locks.

use cupper_hotspot::Holder;
use cupper_jfr::Thread;
use rustc_hash::FxHashMap;

use crate::Agent;
use crate::contain::lock;
use crate::threads::Identity;

/// Good for one batch of samples.
#[derive(Default)]
pub struct Holders {
    threads: Option<Vec<Identity>>,
    /// The threads that each can mean, since addresses are used again.
    matches: FxHashMap<Holder, Vec<usize>>,
}

impl Holders {
    /// The thread that was `holder` at a cycle count.
    pub fn find(&mut self, agent: &Agent, holder: Holder, cycles: u64) -> Option<Thread> {
        let threads = self.threads.get_or_insert_with(|| lock(&agent.threads).java_threads());
        let is_meant = |known: &Identity| match holder {
            Holder::Id(id) => known.thread.java_id == Some(id),
            Holder::Address(address) => known.in_vm.as_ref().is_some_and(|thread| {
                thread.anchor == agent.layout.anchor_of(address) || thread.stack.contains(&address)
            }),
        };
        let matches = self.matches.entry(holder).or_insert_with(|| {
            (0..threads.len()).filter(|&index| is_meant(&threads[index])).collect()
        });
        let mut matches = matches.iter().map(|&index| &threads[index]);
        match holder {
            // A virtual thread's name is out of reach.
            Holder::Id(id) => Some(matches.next().map_or_else(
                || Thread { name: format!("#{id}"), java_id: Some(id), ..Thread::default() },
                |known| known.thread.clone(),
            )),
            Holder::Address(_) => {
                matches.find(|known| known.life.contains(&cycles)).map(|known| known.thread.clone())
            }
        }
    }
}
