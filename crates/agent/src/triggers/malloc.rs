//! Samples native allocations at random points in each thread's bytes, and notices when those are freed.

use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::Duration;

use cupper_capture::{Buckets, Purpose};

use super::current::Current;
use super::native::{self, detour};
use super::sieve::{Sieve, weight_of_allocation};
use crate::imports::Detour;
use crate::vm::library_at;

const BUCKETS: usize = 1 << 15;
const WAYS: usize = 8;

pub static SIEVE: Sieve = Sieve::off();
static IS_TRACKING: AtomicBool = AtomicBool::new(false);
/// The addresses of sampled blocks.
static BLOCKS: Buckets<BUCKETS, WAYS> = Buckets::empty();
/// How many blocks each of its cells has held, since a loop can get one address over and over.
static TURNS: [AtomicU32; BUCKETS * WAYS] = [const { AtomicU32::new(0) }; _];

pub fn set(interval: Option<u64>, is_tracking: bool, gap: Duration) {
    SIEVE.set(interval, gap);
    if IS_TRACKING.swap(is_tracking, Relaxed) && !is_tracking {
        BLOCKS.clear();
    }
}

/// Whether the block that a sample has noted as `token` has been freed.
pub fn is_freed(token: u64) -> bool {
    let index = token as u32 as usize;
    BLOCKS.is_free(index)
        || TURNS.get(index).is_none_or(|turn| turn.load(Relaxed) != (token >> 32) as u32)
}

pub fn detours() -> Vec<Detour> {
    let of_c = [
        free::detour,
        realloc::detour,
        malloc::detour,
        calloc::detour,
        memalign::detour,
        aligned_alloc::detour,
        posix_memalign::detour,
    ];
    let of_cpp = [
        delete::detour,
        delete_array::detour,
        delete_sized::detour,
        delete_sized_array::detour,
        new::detour,
        new_array::detour,
    ];
    // C++'s own library calls `malloc`, but one such as jemalloc has its operators too.
    let allocator = library_at(libc::malloc as *const () as u64);
    let of_cpp = of_cpp
        .into_iter()
        .filter_map(|detour| detour())
        .filter(|detour| library_at(detour.real) == allocator);
    of_c.into_iter().filter_map(|detour| detour()).chain(of_cpp).collect()
}

type Block = *mut c_void;

detour!(fn malloc(size: usize) -> Block = c"malloc", |real| allocated(real(size), size, "malloc"));
detour!(fn calloc(count: usize, size: usize) -> Block = c"calloc", |real| allocated(real(count, size), count.wrapping_mul(size), "calloc"));
detour!(fn realloc(block: Block, size: usize) -> Block = c"realloc", |real| allocated(real(freed(block), size), size, "realloc"));
detour!(fn memalign(align: usize, size: usize) -> Block = c"memalign", |real| allocated(real(align, size), size, "memalign"));
detour!(fn aligned_alloc(align: usize, size: usize) -> Block = c"aligned_alloc", |real| allocated(real(align, size), size, "aligned_alloc"));
detour!(fn posix_memalign(block: *mut Block, align: usize, size: usize) -> c_int = c"posix_memalign", |real| {
    let error = real(block, align, size);
    (error == 0).then(|| allocated(*block, size, "posix_memalign"));
    error
});
detour!(fn free(block: Block) = c"free", |real| real(freed(block)));
detour!(fn new(size: usize) -> Block = c"_Znwm", |real| allocated(real(size), size, "operator new"));
detour!(fn new_array(size: usize) -> Block = c"_Znam", |real| allocated(real(size), size, "operator new[]"));
detour!(fn delete(block: Block) = c"_ZdlPv", |real| real(freed(block)));
detour!(fn delete_array(block: Block) = c"_ZdaPv", |real| real(freed(block)));
detour!(fn delete_sized(block: Block, size: usize) = c"_ZdlPvm", |real| real(freed(block), size));
detour!(fn delete_sized_array(block: Block, size: usize) = c"_ZdaPvm", |real| real(freed(block), size));

#[inline]
fn freed(block: Block) -> Block {
    if !block.is_null()
        && IS_TRACKING.load(Relaxed)
        && let Some(cell) = BLOCKS.find(block as u64)
    {
        let _ = cell.word.compare_exchange(block as u64, 0, Release, Relaxed);
    }
    block
}

#[inline]
fn allocated(block: Block, size: usize, name: &str) -> Block {
    // A sampled block that had this address has been freed in a way that no hook sees.
    if !freed(block).is_null() {
        Current::with(|current| {
            let (rest, mean) = current.until_sample.get();
            match rest.checked_sub(size as u64) {
                Some(rest) => current.until_sample.set((rest, mean)),
                None => _ = pass_sampling_point(current, block as u64, size as u64, name),
            }
            Some(())
        });
    }
    block
}

/// Notes the block's size, and its cell and turn if it is to be followed.
#[cold]
fn pass_sampling_point(current: &Current, block: u64, size: u64, name: &str) -> Option<()> {
    let interval = SIEVE.least()?;
    let draw = || (-current.random().ln() * interval as f64) as u64;
    let mean = match current.until_sample.replace((draw(), interval)) {
        // A thread's first allocation has had no point drawn for it yet.
        (_, 0) => (draw() < size).then_some(interval)?,
        (_, mean) => mean,
    };
    let weight = SIEVE.admit(weight_of_allocation(size, mean), || current.random())?;
    let cell = IS_TRACKING.load(Relaxed).then(|| BLOCKS.claim(block)).flatten();
    let turn = |index: usize| u64::from(TURNS[index].fetch_add(1, Relaxed).wrapping_add(1)) << 32;
    let token = cell.map_or(0, |cell| turn(cell.index) | cell.index as u64);
    native::sample(current, Purpose::Malloc, weight, name, [size, token, 0]).then_some(())
}
