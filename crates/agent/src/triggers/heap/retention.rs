//! Bounds the memory that weak references keep alive under generational ZGC.
//!
//! There a sampled object is not freed before it is old and a major collection has run. So the objects that
//! await one have a budget. A class and size that uses much of it is followed with a lower probability and a
//! higher weight, which leaves the others' precision alone.
//!
//! A reference retains more than its object's size in two ways. It keeps all that the object refers to, so
//! objects with references are thinned further while much of the young generation survives. And ZGC keeps a page
//! of each size for each age, so medium objects are followed in only as many collections as the budget has pages.

use std::hash::BuildHasher;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU16, AtomicU64};

use rustc_hash::FxBuildHasher;

use crate::contain::lock;

pub const BUCKET_COUNT: usize = 256;
/// The budget, and the maximum weight of a thinned sample, is the maximum heap size divided by this.
const HEAP_DIVISOR: u64 = 16;
/// A reference counts as at least the budget divided by this, which also bounds their number.
const MAX_REFERENCE_COUNT: u64 = 1 << 18;
/// A bucket's probability is halved this many times over the whole budget.
const BUCKET_HALVINGS: u64 = 32;
/// Every probability is halved this many times over the second half of the budget.
const TOTAL_HALVINGS: u64 = 8;
/// Objects with references have their probability halved once for each such fraction of the heap that survives
/// a young collection, beyond the first `FREE_SURVIVOR_STEPS`.
const SURVIVOR_STEP_DIVISOR: u64 = 64;
const FREE_SURVIVOR_STEPS: u64 = 2;
/// Promoted bytes count this many times, since they accumulate until a major collection.
const PROMOTION_WEIGHT: u64 = 4;
/// The halvings before anything is known of the survivors, and their maximum.
const INITIAL_SURVIVOR_HALVINGS: u64 = 4;
const MAX_SURVIVOR_HALVINGS: u64 = 12;
/// Beyond this many, even heavily thinned objects could retain too much, and only one in each
/// collection is followed, with its own weight. Its death shows how far a major collection has examined the others.
const SUSPENDING_HALVINGS: u64 = 6;
/// One halving is undone in this many collections.
const RECOVERY_COLLECTIONS: u32 = 8;
/// The sizes of ZGC's pages and of the objects in them (`share/gc/z/zGlobals.hpp`, `zHeuristics.cpp`).
const GRANULE_BYTES: u64 = 2 << 20;
const MAX_SMALL_OBJECT_BYTES: u64 = GRANULE_BYTES / 8;
const MAX_MEDIUM_PAGE_BYTES: u64 = 16 * GRANULE_BYTES;

pub static RETENTION: RetentionBudget = RetentionBudget::new();

pub struct RetentionBudget {
    buckets: [Usage; BUCKET_COUNT],
    total: Usage,
    /// How many times the probability of objects with references is halved.
    survivor_halvings: AtomicU64,
    /// The weight of all samples since the last collection began.
    allocated_bytes: AtomicU64,
    /// A bit for each age in the young generation, set if a medium object of that age is followed.
    medium_ages: AtomicU16,
    /// Whether the one object of [`SUSPENDING_HALVINGS`] has been admitted since the last collection began.
    has_sentinel: AtomicBool,
    /// The number of collections, and the size of the old generation when the last one began.
    last_collection: Mutex<Option<(u32, u64)>>,
}

/// A sampled object.
#[derive(Clone, Copy)]
pub struct Candidate {
    pub bucket: u8,
    pub size: u64,
    pub weight: u64,
    pub has_references: bool,
}

/// The bytes that await a major collection.
struct Usage {
    /// As of the last flush.
    flushed: AtomicU64,
    /// Admitted since then.
    recent: AtomicU64,
}

/// Whether a sampled object is followed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Admission {
    /// It is, and its weight is multiplied by two to the power of `weight_shift`.
    Admitted { weight_shift: u8 },
    /// Others' weights make up for it.
    Thinned,
    /// The budget is used up, and thinning further would make single weights too large to mean anything.
    OverBudget,
}

impl Candidate {
    /// `class_name` is such as `java/lang/String` or `[I`.
    pub fn new(class_name: &[u8], size: u64, weight: u64) -> Self {
        Self {
            bucket: FxBuildHasher.hash_one((class_name, size.checked_ilog2())) as u8,
            size,
            weight,
            has_references: !matches!(class_name, [b'[', _] | b"java/lang/String"),
        }
    }
}

/// Returns the bytes that an object of `size` bytes counts as.
pub fn get_charge(size: u64, max_heap_bytes: u64) -> u64 {
    if size > get_medium_page_bytes(max_heap_bytes) / 8 {
        // It has a page of its own.
        return size.next_multiple_of(GRANULE_BYTES);
    }
    size.max(max_heap_bytes / HEAP_DIVISOR / MAX_REFERENCE_COUNT)
}

fn get_medium_page_bytes(max_heap_bytes: u64) -> u64 {
    1 << (max_heap_bytes / 32).clamp(GRANULE_BYTES, MAX_MEDIUM_PAGE_BYTES).ilog2()
}

impl Usage {
    const fn new() -> Self {
        Self { flushed: AtomicU64::new(0), recent: AtomicU64::new(0) }
    }

    fn get_bytes(&self) -> u64 {
        self.flushed.load(Relaxed) + self.recent.load(Relaxed)
    }

    /// The recent samples are not in `tracked_bytes` yet, so they count until the next flush.
    fn set_tracked_bytes(&self, tracked_bytes: u64) {
        let recent = self.recent.load(Relaxed);
        self.flushed.store(tracked_bytes + recent, Relaxed);
        self.recent.fetch_sub(recent, Relaxed);
    }
}

impl RetentionBudget {
    const fn new() -> Self {
        Self {
            buckets: [const { Usage::new() }; BUCKET_COUNT],
            total: Usage::new(),
            survivor_halvings: AtomicU64::new(INITIAL_SURVIVOR_HALVINGS),
            allocated_bytes: AtomicU64::new(0),
            medium_ages: AtomicU16::new(0),
            has_sentinel: AtomicBool::new(false),
            last_collection: Mutex::new(None),
        }
    }

    /// Decides whether to follow `object`. `random` is uniform in (0, 1].
    pub fn admit_object(&self, object: Candidate, max_heap_bytes: u64, random: f64) -> Admission {
        let Candidate { bucket, size, weight, has_references } = object;
        let budget = (max_heap_bytes / HEAP_DIVISOR).max(1);
        let charge = get_charge(size, max_heap_bytes);
        let bucket = &self.buckets[usize::from(bucket)];
        let bucket_bytes = bucket.get_bytes();
        let total_bytes = self.total.get_bytes();
        self.allocated_bytes.fetch_add(weight, Relaxed);
        let medium_page_bytes = get_medium_page_bytes(max_heap_bytes);
        let is_medium = size > MAX_SMALL_OBJECT_BYTES && size <= medium_page_bytes / 8;
        let page_count = u64::from((self.medium_ages.load(Relaxed) | 1).count_ones());
        let survivor_halvings =
            if has_references { self.survivor_halvings.load(Relaxed) } else { 0 };
        let is_suspended = survivor_halvings > SUSPENDING_HALVINGS;
        if is_suspended && self.has_sentinel.swap(true, Relaxed)
            || total_bytes + charge > budget
            || bucket_bytes > budget / 2
            || is_medium && page_count * medium_page_bytes > budget
        {
            return Admission::OverBudget;
        }
        let halvings = survivor_halvings
            + (BUCKET_HALVINGS * bucket_bytes
                + TOTAL_HALVINGS * (2 * total_bytes).saturating_sub(budget))
                / budget;
        let max_shift = (budget / weight.max(1)).checked_ilog2().unwrap_or(0);
        let weight_shift = if is_suspended { 0 } else { halvings.min(max_shift.into()) as u8 };
        if random * (1u64 << weight_shift) as f64 > 1.0 {
            return Admission::Thinned;
        }
        if is_medium {
            self.medium_ages.fetch_or(1, Relaxed);
        }
        bucket.recent.fetch_add(charge, Relaxed);
        self.total.recent.fetch_add(charge, Relaxed);
        Admission::Admitted { weight_shift }
    }

    /// Called at the end of each pause, with the sizes of the young and the old generation if they are known.
    pub fn record_pause(
        &self,
        collection_count: u32,
        sizes: Option<[u64; 2]>,
        max_heap_bytes: u64,
    ) {
        let last_collection = &mut *lock(&self.last_collection);
        if last_collection.is_some_and(|(count, _)| count == collection_count) {
            return;
        }
        self.medium_ages.store(self.medium_ages.load(Relaxed) << 1, Relaxed);
        self.has_sentinel.store(false, Relaxed);
        let allocated_bytes = self.allocated_bytes.swap(0, Relaxed);
        let [young_bytes, old_bytes] = sizes.unwrap_or_default();
        let previous = last_collection.replace((collection_count, old_bytes));
        // With no samples, as while nothing records, the bytes allocated are unknown.
        let Some((_, previous_old_bytes)) =
            previous.filter(|_| sizes.is_some() && allocated_bytes > 0)
        else {
            return;
        };
        let promoted_bytes = old_bytes.saturating_sub(previous_old_bytes);
        let survivor_bytes =
            young_bytes.saturating_sub(allocated_bytes) + PROMOTION_WEIGHT * promoted_bytes;
        let steps = survivor_bytes * SURVIVOR_STEP_DIVISOR / max_heap_bytes.max(1);
        let target = steps.saturating_sub(FREE_SURVIVOR_STEPS).min(MAX_SURVIVOR_HALVINGS);
        let recovery = collection_count.is_multiple_of(RECOVERY_COLLECTIONS).into();
        let halvings = self.survivor_halvings.load(Relaxed).saturating_sub(recovery);
        self.survivor_halvings.store(halvings.max(target), Relaxed);
    }

    /// Called at each flush with the charges of the tracked objects that still await a major collection.
    pub fn set_tracked_bytes(&self, tracked_bytes: &[u64; BUCKET_COUNT]) {
        for (bucket, &bytes) in self.buckets.iter().zip(tracked_bytes) {
            bucket.set_tracked_bytes(bytes);
        }
        self.total.set_tracked_bytes(tracked_bytes.iter().sum());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HEAP_BYTES: u64 = 4 << 30;
    const WEIGHT: u64 = 512 << 10;

    fn create_array(bucket: u8, size: u64) -> Candidate {
        Candidate { bucket, size, weight: WEIGHT.max(size), has_references: false }
    }

    #[test]
    fn objects_with_references_are_thinned_while_much_survives() {
        let budget = RetentionBudget::new();
        let admit =
            |name: &[u8]| budget.admit_object(Candidate::new(name, 24, WEIGHT), HEAP_BYTES, 0.0);
        for collection_count in 1..=40 {
            admit(b"[B");
            budget.record_pause(collection_count, Some([WEIGHT, 0]), HEAP_BYTES);
        }
        assert_eq!(admit(b"Node"), Admission::Admitted { weight_shift: 0 });
        budget.record_pause(41, Some([WEIGHT + HEAP_BYTES / 16, HEAP_BYTES / 64]), HEAP_BYTES);
        assert_eq!(admit(b"Node"), Admission::Admitted { weight_shift: 6 });
        budget.record_pause(42, Some([HEAP_BYTES / 4, HEAP_BYTES / 64]), HEAP_BYTES);
        assert_eq!(admit(b"Node"), Admission::Admitted { weight_shift: 0 });
        assert_eq!(admit(b"Node"), Admission::OverBudget);
        assert_eq!(admit(b"[B"), Admission::Admitted { weight_shift: 0 });
    }

    #[test]
    fn medium_objects_occupy_no_more_ages_than_the_budget_has_pages() {
        const SMALL_HEAP_BYTES: u64 = 512 << 20;
        let budget = RetentionBudget::new();
        let mut admitting_collections = Vec::new();
        for collection_count in 0..20 {
            budget.record_pause(collection_count, None, SMALL_HEAP_BYTES);
            if budget.admit_object(create_array(0, 300_000), SMALL_HEAP_BYTES, 0.0)
                != Admission::OverBudget
            {
                admitting_collections.push(collection_count);
            }
        }
        assert_eq!(admitting_collections, [0, 1, 16, 17]);
    }

    #[test]
    fn thinning_is_unbiased_and_leaves_other_buckets_alone() {
        const SAMPLE_COUNT: u64 = 200_000;
        let budget = RetentionBudget::new();
        let mut random = fastrand::Rng::with_seed(1);
        let mut estimated_count = 0;
        for _ in 0..SAMPLE_COUNT {
            match budget.admit_object(create_array(1, 4096), HEAP_BYTES, 1.0 - random.f64()) {
                Admission::Admitted { weight_shift } => estimated_count += 1u64 << weight_shift,
                Admission::Thinned => {}
                Admission::OverBudget => panic!("over budget at {}", budget.total.get_bytes()),
            }
        }
        assert!(estimated_count.abs_diff(SAMPLE_COUNT) < SAMPLE_COUNT / 20, "{estimated_count}");
        assert!(budget.total.get_bytes() < SAMPLE_COUNT * 4096 / 10);
        let other = budget.admit_object(create_array(2, 4096), HEAP_BYTES, 1.0);
        assert_eq!(other, Admission::Admitted { weight_shift: 0 });
    }

    #[test]
    fn retained_bytes_and_weights_stay_within_the_budget_until_a_major_collection() {
        let budget = RetentionBudget::new();
        let mut random = fastrand::Rng::with_seed(1);
        let mut retained_bytes = 0;
        for _ in 0..1_000_000 {
            let size = 16 << random.u32(..20);
            let weight = WEIGHT.max(size);
            let admission =
                budget.admit_object(create_array(random.u8(..), size), HEAP_BYTES, random.f64());
            if let Admission::Admitted { weight_shift } = admission {
                retained_bytes += size;
                assert!(weight << weight_shift <= HEAP_BYTES / HEAP_DIVISOR);
            }
        }
        assert!(retained_bytes <= HEAP_BYTES / HEAP_DIVISOR, "{retained_bytes}");
        assert_eq!(
            budget.admit_object(create_array(0, 1 << 20), HEAP_BYTES, 0.0),
            Admission::OverBudget
        );
        for _flush in 0..2 {
            budget.set_tracked_bytes(&[0; BUCKET_COUNT]);
        }
        let admission = budget.admit_object(create_array(0, 1 << 20), HEAP_BYTES, 1.0);
        assert_eq!(admission, Admission::Admitted { weight_shift: 0 });
    }
}
