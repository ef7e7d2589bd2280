//! The counters that the VM keeps for `jstat` (`share/runtime/perfMemory.hpp`).
//! `-XX:-UsePerfData` hides them.

use cupper_snapshot::Memory;

use crate::VmStructs;
use crate::stream::c_string;

const MOST_COUNTERS: u32 = 10_000;

/// The address of a word that grows with each class that is unloaded, before its memory is freed
/// (`InstanceKlass::unload_class`).
pub fn unloaded_classes(structs: &VmStructs, memory: &impl Memory) -> Option<u64> {
    structs.find_counter(memory, "java.cls.unloadedClasses")
}

/// The address of a word that sums the nanoseconds from the start of each safepoint until all threads
/// have arrived (`RuntimeService::record_safepoint_synchronized`).
pub fn time_to_safepoints(structs: &VmStructs, memory: &impl Memory) -> Option<u64> {
    structs.find_counter(memory, "sun.rt.safepointSyncTime")
}

impl VmStructs {
    /// Returns the address of the value of the counter `name`.
    pub fn find_counter(&self, memory: &impl Memory, name: &str) -> Option<u64> {
        counter(self, memory, name)
    }
}

fn counter(structs: &VmStructs, memory: &impl Memory, wanted: &str) -> Option<u64> {
    let field = |object: u64, name| memory.u32(object + structs.find(name)?).ok();
    let at = |object: u64, name| Some(object + u64::from(field(object, name)?));
    let start =
        memory.word(structs.find("PerfMemory::_start")?).ok().filter(|&start| start != 0)?;
    let count = field(start, "PerfDataPrologue::num_entries")?.min(MOST_COUNTERS);
    let first = at(start, "PerfDataPrologue::entry_offset");
    let entries = std::iter::successors(first, |&entry| at(entry, "PerfDataEntry::entry_length"));
    let mut name = Vec::new();
    let entry = entries.take(count as usize).find(|&entry| {
        let text = at(entry, "PerfDataEntry::name_offset");
        text.is_some_and(|text| c_string(memory, text, &mut name).is_ok())
            && name == wanted.as_bytes()
    });
    at(entry?, "PerfDataEntry::data_offset")
}
