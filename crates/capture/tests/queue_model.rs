//! Runs the queue's protocol through the interleavings that the memory model allows. Loom also fails a
//! run in which two accesses to a byte are not ordered.

#[path = "../src/claims.rs"]
mod claims;

use std::rc::Rc;

use loom::cell::UnsafeCell;
use loom::sync::atomic;

use crate::claims::{Claims, Reader};

const HALF: usize = 4;
const PREEMPTIONS: usize = 3;

/// A record is as many bytes as its number says, each of which holds that number.
#[derive(Default)]
struct Queue {
    claims: Claims,
    halves: [[UnsafeCell<usize>; HALF]; 2],
}

fn fill(bytes: &[UnsafeCell<usize>], value: usize) {
    // SAFETY: loom checks the access, and runs one thread at a time.
    bytes.iter().for_each(|byte| byte.with_mut(|byte| unsafe { *byte = value }));
}

impl Queue {
    fn push(&self, record: usize) -> bool {
        let write = |half: usize, start| fill(&self.halves[half][start..][..record], record);
        self.claims.claim(record, HALF, write).is_some()
    }

    /// Drains as the resolver does, which then writes to the idle half to map its pages.
    fn drain(&self, reader: &mut Reader, records: &mut Vec<usize>) -> bool {
        let is_done = reader.drain(&self.claims, |closed| {
            let bytes = self.halves[closed.half][..closed.bytes].iter();
            // SAFETY: as in `fill`.
            let bytes: Vec<_> = bytes.map(|byte| byte.with(|byte| unsafe { *byte })).collect();
            let whole: Vec<_> = bytes.chunk_by(usize::eq).collect();
            assert!(whole.iter().all(|record| record.len() == record[0]), "torn: {bytes:?}");
            assert_eq!(whole.len(), closed.records);
            records.extend(whole.iter().map(|record| record[0]));
            true
        });
        reader.idle_half().inspect(|&idle| fill(&self.halves[idle], 0));
        is_done
    }
}

/// Each list is pushed by a thread of its own, beside that many drains.
fn check(lists: &'static [&'static [usize]], drains: usize) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound.get_or_insert(PREEMPTIONS);
    model.check(move || {
        let (queue, mut reader) = (Rc::new(Queue::default()), Reader::default());
        let spawn = |list: &'static &[usize]| {
            let queue = queue.clone();
            loom::thread::spawn(move || {
                list.iter().copied().filter(|&record| queue.push(record)).collect::<Vec<_>>()
            })
        };
        let (producers, mut records): (Vec<_>, _) = (lists.iter().map(spawn).collect(), Vec::new());
        (0..drains).for_each(|_| _ = queue.drain(&mut reader, &mut records));
        let accepted: Vec<_> = producers.into_iter().map(|thread| thread.join().unwrap()).collect();
        assert!(queue.drain(&mut reader, &mut records) && reader.is_empty(&queue.claims));

        assert_eq!(records.len(), accepted.concat().len(), "{records:?} of {accepted:?}");
        for own in accepted {
            let arrived = records.iter().filter(|record| own.contains(record));
            assert!(arrived.eq(&own), "{records:?} of {own:?}");
        }
    });
}

#[test]
fn records_of_two_threads_arrive_once_and_whole() {
    check(&[&[1], &[2]], 3);
}

#[test]
fn a_threads_records_keep_their_order_across_swaps() {
    check(&[&[1, 2, 3]], 4);
}

#[test]
fn a_refused_claim_leaves_the_others_whole() {
    check(&[&[3, 1], &[2]], 2);
}
