//! How this JVM's heap is read, and where virtual threads keep their frames. Both are known only once
//! the VM has started.

use cupper_snapshot::{Heap, Memory, References, VirtualThreads, WORD, Zgc};

use crate::classes::Classes;
use crate::code_cache::{CodeCache, is_continuation_blob};
use crate::cpu::stack_pointer_source;
use crate::stream::c_string;
use crate::{Layout, VmStructs};

fn is_on(vm: &VmStructs, memory: &impl Memory, flag: &str) -> bool {
    vm.flag_address(memory, flag).is_ok_and(|address| memory.u8(address) == Ok(1))
}

/// Nothing if the JVM does not describe enough of it.
pub fn heap(vm: &VmStructs, memory: &impl Memory) -> Option<Heap> {
    let variable = |names| memory.word(vm.find(names)?).ok();
    let collector = variable("Universe::_collectedHeap")?;
    let references = if is_on(vm, memory, "UseCompressedOops") {
        let base = variable(
            "CompressedOops::_base|CompressedOops::_narrow_oop._base|Universe::_narrow_oop._base",
        )?;
        let shift = vm.find("CompressedOops::_shift|CompressedOops::_narrow_oop._shift|Universe::_narrow_oop._shift")?;
        References::Compressed { base, shift: memory.u32(shift).ok()? }
    } else if is_on(vm, memory, "UseZGC") {
        References::Coloured(zgc(vm, memory, collector)?)
    } else {
        References::Plain
    };
    Some(Heap {
        references,
        forwards: is_on(vm, memory, "UseShenandoahGC"),
        pausing: collector
            + vm.find("CollectedHeap::_is_stw_gc_active|CollectedHeap::_is_gc_active")?,
        collections: collector + vm.find("CollectedHeap::_total_collections")?,
    })
}

fn zgc(vm: &VmStructs, memory: &impl Memory, collector: u64) -> Option<Zgc> {
    // From JDK 21 to 23 the ZGC without generations is there too, under the letter X.
    let z =
        if vm.find("XHeap").is_some() && !is_on(vm, memory, "ZGenerational") { "X" } else { "Z" };
    let (find, word) =
        (|name: &str| vm.find(&format!("{z}{name}")), |address| memory.word(address).ok());
    let global = |name: &str| {
        word(
            word(find("GlobalsForVMStructs::_instance_p")?)?
                + find(&format!("GlobalsForVMStructs::_{z}{name}"))?,
        )
    };
    let (heap, map) =
        (collector + find("CollectedHeap::_heap")?, find("GranuleMapForForwarding::_map")?);
    // A generation is not described, but begins with its id, two pointers into the heap, and its table.
    let generation = |id: u8| {
        let pointers =
            [Some(heap + find("Heap::_page_allocator")?), Some(heap + find("Heap::_page_table")?)];
        let mut places = (heap..heap + find("Heap")?).step_by(WORD as usize);
        let start = places.find(|&place| {
            [word(place + WORD), word(place + 2 * WORD)] == pointers && memory.u8(place) == Ok(id)
        })?;
        word(start + 3 * WORD + map)
    };
    let (young, old) = match find("Heap::_forwarding_table") {
        Some(table) => (word(heap + table + map)?, None),
        None => (generation(0)?, Some(generation(1)?)),
    };
    Some(Zgc {
        good_mask: global("PointerLoadGoodMask").or(global("AddressGoodMask"))?,
        offset_mask: word(global("AddressOffsetMask")?)?,
        young,
        old,
        alignment_shift: find("Forwarding::_object_alignment_shift")?,
        entry_count: find("Forwarding::_entries")?,
        entries: find("Forwarding")?,
    })
}

/// Nothing if the JVM has no virtual threads.
///
/// JNI would find the fields too, but would initialise their classes, and with them the scheduler.
pub fn virtual_threads(
    vm: &VmStructs,
    memory: &impl Memory,
    layout: &Layout,
) -> Option<VirtualThreads> {
    let from_anchor = |field| Some(vm.find(field)? as i64 - layout.thread.anchor as i64);
    let current = from_anchor("JavaThread::_vthread")?;
    let classes = Classes { vm, memory, layout };
    let [string, thread, virtual_thread, continuation, chunk] = classes.find([
        "java/lang/String",
        "java/lang/Thread",
        "java/lang/VirtualThread",
        "jdk/internal/vm/Continuation",
        "jdk/internal/vm/StackChunk",
    ])?;
    let array_length = match () {
        _ if is_on(vm, memory, "UseCompactObjectHeaders") => 8,
        _ if vm
            .flag_address(memory, "UseCompressedClassPointers")
            .is_ok_and(|flag| memory.u8(flag) == Ok(0)) =>
        {
            16
        }
        _ => 12,
    };
    // Up to JDK 22, elements begin on a word. That changed in the release that added this field.
    let alignment = if vm.find("nmethod::_immutable_data").is_some() { 4 } else { WORD };
    Some(VirtualThreads {
        heap: heap(vm, memory)?,
        entry: entry_field(memory, layout)?.checked_sub(layout.thread.anchor)?.try_into().ok()?,
        carrier: from_anchor("JavaThread::_threadObj")?,
        current,
        current_id: from_anchor("JavaThread::_monitor_owner_id"),
        id: classes.field(thread, "tid")?,
        name: classes.field(thread, "name")?,
        continuation: classes.field(virtual_thread, "cont")?,
        string_value: classes.field(string, "value")?,
        string_coder: classes.field(string, "coder")?,
        array_length,
        array_bytes: (array_length + 4).next_multiple_of(alignment),
        tail: classes.field(continuation, "tail")?,
        is_mounted: classes.field(continuation, "mounted")?,
        parent: classes.field(chunk, "parent")?,
        sp: classes.field(chunk, "sp")?,
        bottom: match classes.field(chunk, "bottom") {
            Some(bottom) => (bottom, None),
            // JDK 22 and the early updates of 21 note the outermost frame's arguments instead.
            None => (classes.field(chunk, "size")?, Some(classes.field(chunk, "argsize")?)),
        },
        frames: u64::from(memory.u32(chunk + vm.find("Klass::_layout_helper")?).ok()?)
            & !(WORD - 1),
    })
}

/// The VM does not describe `JavaThread::_cont_entry`, but its return barrier loads the stack pointer
/// from there.
fn entry_field(memory: &impl Memory, layout: &Layout) -> Option<u64> {
    let (code, mut name) = (CodeCache::read(memory, &layout.code), Vec::new());
    let heap = code.heaps.iter().find(|heap| heap.reserved.contains(&code.call_stub_return))?;
    let stubs = heap.blobs(memory, &layout.code).find(|blob| {
        let read =
            memory.word(blob + layout.blob.name).and_then(|text| c_string(memory, text, &mut name));
        read.is_ok() && is_continuation_blob(&name)
    })?;
    let mut bytes = vec![0; memory.u32(stubs + layout.blob.size).ok()?.min(1 << 16) as usize];
    memory.bytes(stubs, &mut bytes).ok()?;
    stack_pointer_source(&bytes)
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use cupper_snapshot::Fault;
    use fastrand::Rng;

    use super::*;
    use crate::tape::TAPES;
    use crate::{Imprint, LONGEST_IMPRINT};

    /// No two reads need agree.
    struct Noise(RefCell<Rng>);

    impl Memory for Noise {
        fn bytes(&self, address: u64, into: &mut [u8]) -> Result<(), Fault> {
            let random = &mut *self.0.borrow_mut();
            let (any, small) = (random.u64(..), random.u64(..12));
            let words = [any, any >> 17 << 3, address, small, !small, 1 << (12 + small)];
            let word = words.get(random.usize(..=words.len())).ok_or(Fault)?.to_ne_bytes();
            into.iter_mut().zip(word.iter().cycle()).for_each(|(byte, value)| *byte = *value);
            Ok(())
        }
    }

    /// The signal handler does some of this, where a panic would end the process.
    #[test]
    fn references_and_threads_are_read_from_noise_with_no_panic() {
        let (memory, layout) = (&Noise(Rng::with_seed(1).into()), &TAPES[0].layout);
        let zgc = Zgc {
            good_mask: 8,
            offset_mask: (1 << 42) - 1,
            young: 1 << 40,
            old: None,
            alignment_shift: 16,
            entry_count: 24,
            entries: 64,
        };
        let all = [
            References::Plain,
            References::Compressed { base: 1 << 40, shift: 3 },
            References::Coloured(zgc),
            References::Coloured(Zgc { old: Some(1 << 41), ..zgc }),
        ];
        for (references, turn) in all.into_iter().cycle().zip(0..100_000u64) {
            let heap = Heap { references, forwards: turn % 3 == 0, pausing: 0, collections: 0 };
            let [address, stack_end] = [turn, turn].map(|place| memory.word(place).unwrap_or(0));
            assert!(heap.field(memory, address).is_none_or(|object| object >> 56 == 0));
            layout.is_interrupted(memory, address, Some((heap, (16, 24))));
            layout.holder_of_pending_monitor(memory, address);
            let _ = layout.java_thread(memory, address);
            Imprint::take(memory, layout, address, stack_end)
                .map(|imprint| imprint.matches(memory, &mut [0; LONGEST_IMPRINT]));
        }
    }
}
