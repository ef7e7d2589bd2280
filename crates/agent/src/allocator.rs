//! Keeps the agent's large buffers out of the application's `malloc`.
//!
//! glibc would hold on to them in each of its arenas after a recording ends. And once it has seen a
//! large block freed, it raises the size from which it maps blocks, for the whole process.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ffi::c_void;
use std::ptr::null_mut;

const LEAST_MAPPED: usize = 32 << 10;
const PAGE: usize = 4096;

struct Allocator;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

fn is_mapped(size: usize, layout: Layout) -> bool {
    size >= LEAST_MAPPED && layout.align() <= PAGE
}

fn checked(mapping: *mut c_void) -> *mut u8 {
    if mapping == libc::MAP_FAILED { null_mut() } else { mapping.cast() }
}

// SAFETY: a block's size and alignment say where it came from, and it goes back the same way. New
// mappings are zeroed and aligned to a page.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise is passed on.
        unsafe {
            if is_mapped(layout.size(), layout) {
                self.alloc_zeroed(layout)
            } else {
                System.alloc(layout)
            }
        }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        let (access, flags) =
            (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: a new anonymous mapping, or the caller's promise passed on.
        unsafe {
            match is_mapped(layout.size(), layout) {
                true => checked(libc::mmap(null_mut(), layout.size(), access, flags, -1, 0)),
                false => System.alloc_zeroed(layout),
            }
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the block came from here with this layout.
        unsafe {
            match is_mapped(layout.size(), layout) {
                true => _ = libc::munmap(block.cast(), layout.size()),
                false => System.dealloc(block, layout),
            }
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the block came from here with this layout, and the new size is valid for it.
        unsafe {
            match (is_mapped(layout.size(), layout), is_mapped(size, layout)) {
                (false, false) => System.realloc(block, layout, size),
                (true, true) => {
                    checked(libc::mremap(block.cast(), layout.size(), size, libc::MREMAP_MAYMOVE))
                }
                _ => {
                    let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
                    if !moved.is_null() {
                        moved.copy_from_nonoverlapping(block, size.min(layout.size()));
                        self.dealloc(block, layout);
                    }
                    moved
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn contents_survive_growing_and_shrinking_across_the_threshold() {
        let mut numbers = Vec::new();
        (0..1 << 18).for_each(|number: u32| numbers.push(number));
        assert!(numbers.iter().copied().eq(0..1 << 18));
        numbers.truncate(100);
        numbers.shrink_to_fit();
        assert!(numbers.into_iter().eq(0..100));
    }
}
