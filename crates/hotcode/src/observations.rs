//! A recording's code samples and censuses.

use std::collections::BTreeMap;
use std::io::{Read, Seek};

use cupper_jfr::{Body, CodeHeap, Event, Reader};
use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use serde::Serialize;

/// HotSpot's `HotCodeStablePercent`.
const STABLE_PERCENT: u64 = 5;
pub(crate) const SECOND: u64 = 1_000_000_000;
/// A shorter time can be steady by chance.
const SHORTEST_STEADY_TIME: u64 = 3 * SECOND / 2;

/// Why there is no report.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The recording could not be read.
    #[error(transparent)]
    Read(#[from] cupper_jfr::Error),
    /// It was made for another purpose.
    #[error(
        "it has no code samples: make one with `cupper hotcode -o FILE.jfr`, or record with -e cpu,code"
    )]
    NoCensus,
    /// Addresses mean nothing across processes.
    #[error("it holds the code of more than one JVM")]
    SeveralJvms,
}

/// All that one JVM's recording says of its code.
#[derive(Default)]
pub struct Observations {
    /// By the method's name and descriptor, and its code. Interpreted code is all zeroes.
    pub(crate) seen: IndexMap<(String, Body), Seen, FxBuildHasher>,
    /// Samples in stubs, in the VM and in libraries.
    pub(crate) elsewhere: u64,
    /// As last counted, by name.
    pub(crate) heaps: BTreeMap<String, Heap>,
    pub(crate) flags: BTreeMap<String, u64>,
    /// By time: the optimised methods outside the hot heap, and how many of them were new.
    censuses: BTreeMap<u64, (u64, u64)>,
    /// When the samples that count begin.
    since: u64,
}

#[derive(Clone, Copy)]
pub(crate) struct Seen {
    pub samples: u64,
    pub first: u64,
    pub last: u64,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Heap {
    pub name: String,
    pub address: u64,
    pub reserved: u64,
    pub extent: u64,
    pub used: u64,
}

impl Heap {
    pub fn is_hot(&self) -> bool {
        self.name.starts_with("hot")
    }
}

/// Whether compilation has settled, by the test that HotSpot makes before it moves code.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Steadiness {
    /// Whether few enough of the optimised methods are new.
    pub is_steady: bool,
    /// How many there are at the end, outside the hot heap.
    pub optimized: u64,
    /// How many were installed in the time that was watched.
    pub new: u64,
    /// That time.
    pub seconds: f64,
}

impl Observations {
    /// Reads a recording, leaving out the samples before the time `since`.
    pub fn load(recording: impl Read + Seek, since: u64) -> Result<Self, Error> {
        let (mut observations, mut reader) =
            (Self { since, ..Self::default() }, Reader::new(recording));
        let mut is_mixed = false;
        while let Some(chunk) = reader.next_chunk()? {
            chunk.for_each_event(|event| match event {
                Event::CodeSample(sample) if sample.time >= since => {
                    let method = chunk
                        .stack(sample.stack)
                        .frames
                        .first()
                        .map(|frame| &chunk.methods()[frame.method as usize]);
                    let name = method.map(|method| {
                        format!(
                            "{}.{}{}",
                            method.class.replace('/', "."),
                            method.name,
                            method.descriptor
                        )
                    });
                    observations.add(name, sample.body, sample.time);
                }
                Event::CodeHeap(heap) => is_mixed |= !observations.add_heap(heap),
                Event::VmFlag(flag) => _ = observations.flags.insert(flag.name.into(), flag.value),
                _ => {}
            })?;
        }
        match observations.censuses.is_empty() {
            _ if is_mixed => Err(Error::SeveralJvms),
            true => Err(Error::NoCensus),
            false => Ok(observations),
        }
    }

    pub(crate) fn add(&mut self, method: Option<String>, body: Body, time: u64) {
        let Some(method) = method else { return self.elsewhere += 1 };
        let seen =
            self.seen.entry((method, body)).or_insert(Seen { samples: 0, first: time, last: time });
        *seen = Seen {
            samples: seen.samples + 1,
            first: seen.first.min(time),
            last: seen.last.max(time),
        };
    }

    /// Returns false if the heap has been somewhere else.
    pub(crate) fn add_heap(&mut self, counted: CodeHeap) -> bool {
        let CodeHeap { address, reserved, extent, used, .. } = counted;
        let heap = Heap {
            name: counted.name.into(),
            address,
            reserved,
            extent: extent.min(reserved),
            used,
        };
        let (optimized, new) = self.censuses.entry(counted.time).or_default();
        if !heap.is_hot() {
            (*optimized, *new) = (
                *optimized + u64::from(counted.optimized),
                *new + u64::from(counted.newly_optimized),
            );
        }
        self.heaps.insert(heap.name.clone(), heap).is_none_or(|before| before.address == address)
    }

    /// How many samples there are.
    pub fn samples(&self) -> u64 {
        self.seen.values().map(|seen| seen.samples).sum::<u64>() + self.elsewhere
    }

    /// Over the time whose samples were loaded.
    pub fn steadiness(&self) -> Steadiness {
        self.steadiness_by_start()
            .take_while(|(start, _)| *start >= self.since)
            .last()
            .map_or(self.steadiness_of(0, 0), |(_, steadiness)| steadiness)
    }

    /// The earliest time from which compilation is steady to the end, if there is one.
    pub fn steady_since(&self) -> Option<u64> {
        let end = *self.censuses.keys().next_back()?;
        let (start, _) =
            self.steadiness_by_start().take_while(|(_, steadiness)| steadiness.is_steady).last()?;
        (end - start >= SHORTEST_STEADY_TIME).then_some(start)
    }

    /// For ever longer times up to the last census.
    fn steadiness_by_start(&self) -> impl Iterator<Item = (u64, Steadiness)> {
        let end = self.censuses.keys().next_back().copied().unwrap_or(0);
        self.censuses.iter().rev().scan(0, move |later, (&time, (_, new))| {
            let steadiness = self.steadiness_of(*later, end - time);
            *later += new;
            Some((time, steadiness))
        })
    }

    fn steadiness_of(&self, new: u64, nanos: u64) -> Steadiness {
        let optimized = self.censuses.values().next_back().map_or(0, |(optimized, _)| *optimized);
        let is_steady = optimized > 0 && 100 * new <= STABLE_PERCENT * optimized;
        Steadiness { is_steady, optimized, new, seconds: nanos as f64 / SECOND as f64 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_steady_time_begins_after_the_warm_up() {
        let mut observations = Observations::default();
        for (second, (optimized, newly_optimized)) in
            (1..).zip([(10, 0), (90, 80), (97, 7), (99, 2), (100, 1)])
        {
            observations.add_heap(CodeHeap {
                time: second * SECOND,
                optimized,
                newly_optimized,
                ..CodeHeap::default()
            });
        }
        assert!(!observations.steadiness().is_steady);
        observations.since = observations.steady_since().unwrap();
        let Steadiness { is_steady, new, seconds, .. } = observations.steadiness();
        assert_eq!((observations.since, is_steady, new, seconds), (3 * SECOND, true, 3, 2.0));
    }
}
