//! The hot set, and the methods that the compilers have not settled. Its fields are the keys of the JSON.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use cupper_jfr::Body;
use serde::Serialize;

use crate::advice::Advice;
use crate::observations::{Heap, Observations, SECOND, Seen, Steadiness};
use crate::pages::Pages;

const C2: u8 = 4;
/// C1's code with no profiling, which is as final as C2's.
const C1_FINAL: u8 = 1;
/// A method with less of all samples is not worth a warning.
const LEAST_SHARE: f64 = 0.005;
/// A method that is seen in slow code for this long, and never in C2's afterwards, is stuck there.
const TIME_TO_COMPILE: u64 = SECOND;
const MANY_COMPILATIONS: usize = 3;

/// What `cupper hotcode` says.
#[derive(Serialize)]
pub struct Report {
    pub(crate) samples: Samples,
    pub(crate) compilation: Steadiness,
    /// The percentage of the candidates' samples that was asked for, and that the hot set has.
    pub(crate) coverage_wanted: f64,
    pub(crate) coverage: f64,
    pub(crate) hot: Vec<Code>,
    pub(crate) pages_now: Pages,
    pub(crate) pages_grouped: Pages,
    pub(crate) stuck: Vec<Stuck>,
    pub(crate) recompiled: Vec<Recompiled>,
    pub(crate) heaps: Vec<Heap>,
    #[serde(flatten)]
    pub(crate) advice: Advice,
    /// The other compiled code that was seen, for the map.
    #[serde(skip)]
    pub(crate) warm: Vec<Code>,
}

/// Where the samples fell.
#[derive(Default, Serialize)]
pub(crate) struct Samples {
    pub total: u64,
    /// In code that no better will replace: C2's, and C1's of trivial methods.
    pub candidates: u64,
    pub in_hot_heap: u64,
    pub profiled: u64,
    pub interpreted: u64,
    pub elsewhere: u64,
}

#[derive(Serialize)]
pub(crate) struct Code {
    pub method: String,
    pub samples: u64,
    pub heap: String,
    pub in_hot_heap: bool,
    #[serde(flatten, with = "BodyKeys")]
    pub body: Body,
}

#[derive(Serialize)]
#[serde(remote = "Body")]
struct BodyKeys {
    compile_id: u32,
    tier: u8,
    is_osr: bool,
    address: u64,
    size: u32,
    code_start: u64,
    code_size: u32,
}

#[derive(Serialize)]
pub(crate) struct Stuck {
    pub method: String,
    pub samples: u64,
    /// Where it was last seen. Zero is the interpreter.
    pub tier: u8,
}

#[derive(Serialize)]
pub(crate) struct Recompiled {
    pub method: String,
    pub samples: u64,
    /// By C2, as far as samples have met them.
    pub compilations: usize,
}

type Sightings = Vec<(Body, Seen)>;

impl Report {
    /// Selects the hottest code until it has `coverage` percent of the candidates' samples.
    pub fn new(observations: &Observations, coverage: f64) -> Self {
        let mut methods = BTreeMap::<&str, Sightings>::new();
        observations.seen.iter().for_each(|((method, body), seen)| {
            methods.entry(method).or_default().push((*body, *seen))
        });
        methods.values_mut().for_each(|sightings| sightings.sort_by_key(|(_, seen)| seen.last));
        let heaps: Vec<_> = observations.heaps.values().cloned().collect();
        let mut code: Vec<_> = methods
            .iter()
            .flat_map(|(method, sightings)| current_code(method, sightings, &heaps))
            .collect();
        code.sort_by_key(|code| Reverse(code.samples));

        let samples = Samples::of(observations, &code);
        let mut covered = samples.in_hot_heap;
        let (hot, warm): (Vec<_>, Vec<_>) = code.into_iter().partition(|code| {
            let is_selected = !code.in_hot_heap
                && is_final(&code.body)
                && (covered as f64) < coverage / 100.0 * samples.candidates as f64;
            covered += if is_selected { code.samples } else { 0 };
            is_selected || code.in_hot_heap
        });
        let bodies: Vec<_> = hot.iter().map(|code| code.body).collect();
        let matters = |count: u64| count as f64 >= LEAST_SHARE * samples.total as f64;
        let mut stuck: Vec<_> = methods
            .iter()
            .filter_map(|(method, sightings)| Stuck::of(method, sightings))
            .filter(|stuck| matters(stuck.samples))
            .collect();
        let mut recompiled: Vec<_> = methods
            .iter()
            .filter_map(|(method, sightings)| Recompiled::of(method, sightings))
            .filter(|again| matters(again.samples))
            .collect();
        stuck.sort_by_key(|stuck| Reverse(stuck.samples));
        recompiled.sort_by_key(|again| Reverse(again.samples));
        Self {
            compilation: observations.steadiness(),
            coverage_wanted: coverage,
            coverage: 100.0 * covered as f64 / samples.candidates.max(1) as f64,
            pages_now: Pages::now(&bodies),
            pages_grouped: Pages::grouped(&bodies),
            advice: Advice::new(observations, &bodies, coverage),
            samples,
            hot,
            stuck,
            recompiled,
            heaps,
            warm,
        }
    }
}

fn is_final(body: &Body) -> bool {
    [C1_FINAL, C2].contains(&body.tier)
}

fn total<'a>(sightings: impl IntoIterator<Item = &'a (Body, Seen)>) -> u64 {
    sightings.into_iter().map(|(_, seen)| seen.samples).sum()
}

/// The VM moves the code that a method has now, so that also stands for what it has replaced, and for
/// its own earlier places. Code for the middle of a loop stands alone.
fn current_code(method: &str, sightings: &Sightings, heaps: &[Heap]) -> impl Iterator<Item = Code> {
    let mut current = BTreeMap::<_, (Body, u64)>::new();
    for (body, seen) in sightings.iter().filter(|(body, _)| body.tier > 0) {
        let (latest, samples) = current
            .entry((is_final(body), if body.is_osr { body.compile_id } else { 0 }))
            .or_default();
        (*latest, *samples) = (*body, *samples + seen.samples);
    }
    current.into_values().map(move |(body, samples)| {
        let heap =
            heaps.iter().find(|heap| body.address.wrapping_sub(heap.address) < heap.reserved);
        Code {
            method: method.into(),
            samples,
            heap: heap.map(|heap| heap.name.clone()).unwrap_or_default(),
            in_hot_heap: heap.is_some_and(Heap::is_hot),
            body,
        }
    })
}

impl Samples {
    fn of(observations: &Observations, code: &[Code]) -> Self {
        let sum = |wanted: fn(&Code) -> bool| {
            code.iter().filter(|code| wanted(code)).map(|code| code.samples).sum()
        };
        let (total, elsewhere) = (observations.samples(), observations.elsewhere);
        let (candidates, profiled): (u64, u64) =
            (sum(|code| is_final(&code.body)), sum(|code| !is_final(&code.body)));
        Self {
            total,
            candidates,
            in_hot_heap: sum(|code| code.in_hot_heap),
            profiled,
            interpreted: total - elsewhere - candidates - profiled,
            elsewhere,
        }
    }
}

impl Stuck {
    fn of(method: &str, sightings: &Sightings) -> Option<Self> {
        let slow = sightings.rsplit(|(body, _)| body.tier == C2).next()?;
        let ((body, latest), first) =
            (slow.last()?, slow.iter().map(|(_, seen)| seen.first).min()?);
        let in_c2_until =
            sightings.iter().rfind(|(body, _)| body.tier == C2).map_or(0, |(_, seen)| seen.last);
        (latest.last - first.max(in_c2_until) >= TIME_TO_COMPILE).then(|| Self {
            method: method.into(),
            samples: total(slow),
            tier: body.tier,
        })
    }
}

impl Recompiled {
    fn of(method: &str, sightings: &Sightings) -> Option<Self> {
        let ids: BTreeSet<_> = sightings
            .iter()
            .filter(|(body, _)| body.tier == C2 && !body.is_osr)
            .map(|(body, _)| body.compile_id)
            .collect();
        (ids.len() >= MANY_COMPILATIONS).then(|| Self {
            method: method.into(),
            samples: total(sightings),
            compilations: ids.len(),
        })
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use cupper_jfr::CodeHeap;

    use super::*;

    /// Each line is a method, its compile id, tier and address, and its samples, one each 100 ms.
    pub fn report(code: &[(&str, u32, u8, u64, u64)]) -> Report {
        let (mut observations, mut time) = (Observations::default(), 0);
        for (name, address) in
            [("hot nmethods", 0x1000_0000), ("non-profiled nmethods", 0x2000_0000)]
        {
            observations.add_heap(CodeHeap {
                name,
                address,
                reserved: 1 << 24,
                extent: 1 << 20,
                ..CodeHeap::default()
            });
        }
        for &(method, compile_id, tier, address, samples) in code {
            for _ in 0..samples {
                time += SECOND / 10;
                let body = Body {
                    compile_id,
                    tier,
                    address,
                    size: 1000,
                    code_start: address + 200,
                    code_size: 700,
                    is_osr: false,
                };
                observations.add(Some(method.into()), body, time);
            }
        }
        Report::new(&observations, 80.0)
    }

    fn names(code: &[Code]) -> Vec<(&str, u64)> {
        code.iter().map(|code| (&*code.method, code.samples)).collect()
    }

    #[test]
    fn what_lies_in_the_hot_heap_counts_first() {
        let report = report(&[
            ("a", 1, 4, 0x2000_0000, 45),
            ("b", 2, 4, 0x2010_0000, 10),
            ("c", 3, 4, 0x1000_0000, 40),
            ("d", 4, 4, 0x2020_0000, 5),
        ]);
        assert_eq!((names(&report.hot), report.coverage), (vec![("a", 45), ("c", 40)], 85.0));
        assert_eq!((report.pages_now.large, report.pages_grouped.large), (2, 1));
    }

    #[test]
    fn two_that_shared_an_address_are_told_apart() {
        let report = report(&[("a", 1, 4, 0x2000_0000, 60), ("b", 2, 4, 0x2000_0000, 40)]);
        assert_eq!(names(&report.hot), [("a", 60), ("b", 40)]);
    }

    #[test]
    fn warming_up_is_not_being_stuck() {
        let warms_up = [("warm", 0, 0, 0, 20), ("warm", 1, 4, 0x2000_0000, 5)];
        let flaps = [
            ("flaps", 2, 4, 0x2000_1000, 5),
            ("flaps", 3, 4, 0x2000_2000, 5),
            ("flaps", 4, 4, 0x2000_3000, 5),
        ];
        let report = report(
            &[&warms_up[..], &flaps, &[("huge", 0, 0, 0, 30), ("slow", 5, 3, 0x3000_0000, 20)]]
                .concat(),
        );
        assert_eq!(
            report.stuck.iter().map(|stuck| (&*stuck.method, stuck.tier)).collect::<Vec<_>>(),
            [("huge", 0), ("slow", 3)]
        );
        assert_eq!((report.recompiled.len(), report.recompiled[0].compilations), (1, 3));
        assert_eq!((names(&report.hot)[0], report.hot[0].body.compile_id), (("flaps", 15), 4));
    }
}
