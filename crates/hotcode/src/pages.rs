//! How many pages instructions lie on.

use std::ops::Range;

use cupper_jfr::Body;
use serde::Serialize;

pub(crate) const SMALL_PAGE: u64 = 4 << 10;
pub(crate) const LARGE_PAGE: u64 = 2 << 20;
/// A blob follows a header, in whole segments (`share/memory/heap.hpp`).
const BLOCK_HEADER: u64 = 16;
const SEGMENT: u64 = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Pages {
    #[serde(rename = "4k")]
    pub small: u64,
    #[serde(rename = "2m")]
    pub large: u64,
}

/// The numbers of the pages that `bytes` from `start` on touch.
pub(crate) fn touched(start: u64, bytes: u32, page: u64) -> Range<u64> {
    start / page..start.saturating_add(bytes.into()).div_ceil(page)
}

/// The bytes that `body` takes in a heap.
pub(crate) fn block_size(body: &Body) -> u64 {
    (BLOCK_HEADER + u64::from(body.size)).next_multiple_of(SEGMENT)
}

impl Pages {
    /// Where `bodies` lie.
    pub fn now(bodies: &[Body]) -> Self {
        Self::of(bodies.iter().map(|body| (body.code_start, body.code_size)).collect())
    }

    /// If they were moved to an empty heap, one after the other.
    pub fn grouped(bodies: &[Body]) -> Self {
        let placed = bodies.iter().scan(0, |next, body| {
            let start = *next
                + BLOCK_HEADER
                + body.code_start.saturating_sub(body.address).min(body.size.into());
            *next += block_size(body);
            Some((start, body.code_size))
        });
        Self::of(placed.collect())
    }

    fn of(mut code: Vec<(u64, u32)>) -> Self {
        code.sort_unstable();
        let count = |page| {
            let ranges = code.iter().map(|&(start, bytes)| touched(start, bytes, page));
            ranges
                .fold((0, 0), |(count, end), pages| {
                    (count + pages.end.saturating_sub(pages.start.max(end)), pages.end.max(end))
                })
                .0
        };
        Self { small: count(SMALL_PAGE), large: count(LARGE_PAGE) }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]
        #[test]
        fn each_page_counts_once(code in prop::collection::vec((0..100_000u64, 1..9000u32), 0..12)) {
            let bytes = code.iter().flat_map(|&(start, length)| start..start + u64::from(length));
            let pages: BTreeSet<_> = bytes.map(|address| address / SMALL_PAGE).collect();
            prop_assert_eq!(Pages::of(code).small, pages.len() as u64);
        }
    }
}
