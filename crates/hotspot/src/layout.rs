//! Where the VM keeps what we read. Only this and its like for threads and the heap know how JDKs differ.
//!
//! Behaviour is chosen by which fields exist, never by version number. What has changed:
//!
//! | JDK | Change |
//! |---|---|
//! | 9 | Several code heaps. Blobs hold addresses of their parts. Interpreted frames gain the mirror. |
//! | 19 | Virtual threads. |
//! | 20 | The code sweeper is gone. Compressed streams no longer use the zero byte. |
//! | 21 | Stub blobs have names instead of numbers. Fields are described by a compressed stream. |
//! | 22 | Calls are resolved into `ResolvedMethodEntry`, not `ConstantPoolCacheEntry`. |
//! | 23 | Blobs hold offsets again. Debug information moves out, to `_immutable_data`. |
//! | 25 | The table of methods moves out, to `_mutable_data`. |
//! | 28 | Value types: internal bytecodes, field flags and field ids are renumbered, and compiled frames can be extended. Thread states are renumbered. |

use cupper_snapshot::{Fault, Memory, WORD};

use crate::cpu::MIRROR_SLOTS;
use crate::thread::ThreadLayout;
use crate::{Unsupported, VmStructs};

/// Offsets of fields, addresses of static fields, and sizes, for one JVM.
#[derive(Clone, Debug)]
pub struct Layout {
    pub(crate) code: CodeLayout,
    pub(crate) blob: BlobLayout,
    pub(crate) nmethod: NmethodLayout,
    pub(crate) method: MethodLayout,
    pub(crate) thread: ThreadLayout,
    /// Where a `JavaCallWrapper` keeps the anchor that its call hid.
    pub(crate) call_wrapper_anchor: u64,
    pub(crate) slots: InterpretedSlots,
    pub(crate) streams_skip_zero: bool,
    /// Whether compiled code can be freed at any time, not only after a collection.
    pub has_sweeper: bool,
}

/// The slots of an interpreted frame that depend on the JDK, as distances below its frame pointer.
#[derive(Clone, Copy, Debug)]
pub(crate) struct InterpretedSlots {
    pub pool_cache: u64,
    pub locals: u64,
    pub bcp: u64,
    /// The last one that method entry fills.
    pub last: u64,
}

#[derive(Clone, Debug)]
pub(crate) struct CodeLayout {
    pub heaps: Heaps,
    pub memory_low: u64,
    pub memory_high: u64,
    pub segmap_low: u64,
    pub log2_segment_size: u64,
    pub block_length: u64,
    pub block_used: u64,
    pub block_size: u64,
    pub interpreter: u64,
    pub stub_buffer: u64,
    pub buffer_limit: u64,
    pub call_stub_return_address: u64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Heaps {
    One { pointer: u64 },
    Array { pointer: u64, length: u64, data: u64 },
}

/// How a blob gives the address of one of its parts.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Part {
    /// A field holds it.
    Address(u64),
    /// A field holds its offset from the blob.
    Offset(u64),
    /// One field points to a separate block, and another holds the offset in that.
    Outside { block: u64, offset: u64 },
    /// One field holds the offset of the blob's data, and another 16 bits of offset in that.
    InData { data: u64, offset: u64 },
}

#[derive(Clone, Debug)]
pub(crate) struct BlobLayout {
    pub name: u64,
    pub size: u64,
    pub frame_size: u64,
    pub code: Part,
    pub code_end: Part,
    header_size: u64,
    /// The field that says where an upcall stub's frame keeps the older anchor. It is exported from JDK 24 on.
    upcall_frame_data: Option<u64>,
}

#[derive(Clone, Debug)]
pub(crate) struct NmethodLayout {
    pub method: u64,
    pub compile_id: u64,
    pub comp_level: u64,
    pub state: u64,
    pub entry_bci: u64,
    pub orig_pc_offset: u64,
    pub stubs: Part,
    pub deopt_handlers: [Option<Part>; 2],
    pub metadata: Part,
    pub scopes_data: Part,
    pub pcs: Part,
    pub pcs_end: Part,
    pub pc_desc_size: u64,
    pub pc_offset: u64,
    pub scope_decode_offset: u64,
    /// The byte that has the `NEEDS_STACK_REPAIR` bit, if the JDK has value types.
    flags: Option<u64>,
    aot_code_entry: Option<u64>,
}

#[derive(Clone, Debug)]
pub(crate) struct MethodLayout {
    pub const_method: u64,
    pub access_flags: u64,
    pub constants: u64,
    pub flags: u64,
    pub code_size: u64,
    pub name_index: u64,
    pub signature_index: u64,
    pub const_method_size: u64,
    pub pool_holder: u64,
    pub pool_cache: u64,
    pub pool_size: u64,
    pub klass_name: u64,
    pub symbol_length: u64,
    pub symbol_body: u64,
    pub calls: CallEntries,
    pub source_index: SourceIndex,
    pub reads_sources: bool,
    pub has_value_types: bool,
}

/// The field that has the constant pool index of a class's source file name.
#[derive(Clone, Copy, Debug)]
pub(crate) enum SourceIndex {
    InPool(u64),
    /// The index is into the pool that the class's field `constants` points to.
    InClass {
        index: u64,
        constants: u64,
    },
}

/// Where a constant pool cache notes which constant each rewritten call came from.
#[derive(Clone, Copy, Debug)]
pub(crate) struct CallEntries {
    /// The field that points to the entries, unless they follow the cache itself.
    pub array: Option<u64>,
    pub first: u64,
    pub size: u64,
    pub pool_index: u64,
}

impl Layout {
    /// Finds all that we need, or names the first thing that is missing.
    pub fn new(vm: &VmStructs) -> Result<Self, Unsupported> {
        let anchor =
            ["sp", "pc", "fp"].map(|part| vm.find(&format!("JavaFrameAnchor::_last_Java_{part}")));
        if anchor != [Some(0), Some(WORD), Some(2 * WORD)] {
            return Err(Unsupported("a JavaFrameAnchor of sp, pc and fp".into()));
        }
        let has_sweeper = vm.find("nmethod::_stack_traversal_mark").is_some();
        Ok(Self {
            code: CodeLayout::new(vm)?,
            blob: BlobLayout {
                name: vm.get("CodeBlob::_name")?,
                size: vm.get("CodeBlob::_size")?,
                frame_size: vm.get("CodeBlob::_frame_size")?,
                code: Part::new(vm, "CodeBlob::_code_begin", "CodeBlob::_code_offset")?,
                code_end: Part::new(vm, "CodeBlob::_code_end", "CodeBlob::_data_offset")?,
                header_size: vm.get("CodeBlob::_header_size")?,
                upcall_frame_data: vm.find("UpcallStub::_frame_data_offset"),
            },
            nmethod: NmethodLayout::new(vm)?,
            method: MethodLayout::new(vm)?,
            thread: ThreadLayout::new(vm)?,
            call_wrapper_anchor: vm.get("JavaCallWrapper::_anchor")?,
            slots: InterpretedSlots::new(vm.find("CodeCache::_heaps").is_some()),
            streams_skip_zero: !has_sweeper,
            has_sweeper,
        })
    }

    /// Converts the `jfieldID` of an instance field to its offset (`share/runtime/jfieldIDWorkaround.hpp`).
    pub(crate) fn decode_field_id(&self, field_id: u64) -> u64 {
        let tag_bit_count = if self.method.has_value_types { 3 } else { 2 };
        field_id >> tag_bit_count
    }
}

/// Returns whether the JDK implements value types, with or without `--enable-preview`.
fn has_value_types(vm: &VmStructs) -> bool {
    vm.find("FlatArrayKlass").is_some()
}

impl BlobLayout {
    /// Returns the offset of the saved anchor in a frame of the upcall stub at `blob`.
    pub fn read_upcall_anchor_offset(&self, memory: &impl Memory, blob: u64) -> Result<u32, Fault> {
        let field = match self.upcall_frame_data {
            Some(field) => field,
            // It is the last field of the blob's header, an `int` that is padded to a word.
            None => u64::from(memory.u16(blob + self.header_size)?).saturating_sub(WORD),
        };
        memory.u32(blob + field)
    }
}

impl InterpretedSlots {
    fn new(with_mirror: bool) -> Self {
        let pool_cache = 5 * WORD + if with_mirror { MIRROR_SLOTS } else { 0 };
        Self {
            pool_cache,
            locals: pool_cache + WORD,
            bcp: pool_cache + 2 * WORD,
            last: pool_cache + 3 * WORD,
        }
    }
}

impl CodeLayout {
    fn new(vm: &VmStructs) -> Result<Self, Unsupported> {
        let heaps = match vm.find("CodeCache::_heap") {
            Some(pointer) => Heaps::One { pointer },
            None => Heaps::Array {
                pointer: vm.get("CodeCache::_heaps")?,
                length: vm.get("GrowableArrayBase::_len|GenericGrowableArray::_len")?,
                data: vm.get("GrowableArray<int>::_data")?,
            },
        };
        let (memory, low) = (vm.get("CodeHeap::_memory")?, vm.get("VirtualSpace::_low")?);
        Ok(Self {
            heaps,
            memory_low: memory + low,
            memory_high: memory + vm.get("VirtualSpace::_high_boundary")?,
            segmap_low: vm.get("CodeHeap::_segmap")? + low,
            log2_segment_size: vm.get("CodeHeap::_log2_segment_size")?,
            block_used: vm.get("HeapBlock::_header")? + vm.get("HeapBlock::Header::_used")?,
            block_length: vm.get("HeapBlock::_header")? + vm.get("HeapBlock::Header::_length")?,
            block_size: vm.get("HeapBlock")?,
            interpreter: vm.get("AbstractInterpreter::_code")?,
            stub_buffer: vm.get("StubQueue::_stub_buffer")?,
            buffer_limit: vm.get("StubQueue::_buffer_limit")?,
            call_stub_return_address: vm.get("StubRoutines::_call_stub_return_address")?,
        })
    }
}

impl Part {
    fn new(vm: &VmStructs, address: &str, offset: &str) -> Result<Self, Unsupported> {
        vm.find(address)
            .map_or_else(|| vm.get(offset).map(Self::Offset), |field| Ok(Self::Address(field)))
    }

    pub fn of(self, memory: &impl Memory, blob: u64) -> Result<u64, Fault> {
        let plus = |base: u64, field| {
            Ok(base.wrapping_add_signed((memory.u32(blob + field)? as i32).into()))
        };
        match self {
            Self::Address(field) => memory.word(blob + field),
            Self::Offset(field) => plus(blob, field),
            Self::Outside { block, offset } => plus(memory.word(blob + block)?, offset),
            Self::InData { data, offset } => {
                Ok(plus(blob, data)?.wrapping_add(memory.u16(blob + offset)?.into()))
            }
        }
    }
}

impl NmethodLayout {
    fn new(vm: &VmStructs) -> Result<Self, Unsupported> {
        let inside = |field| vm.get(field).map(Part::Offset);
        let outside = |block, field| vm.get(field).map(|offset| Part::Outside { block, offset });
        let (scopes_data, pcs, pcs_end) = match vm.find("nmethod::_immutable_data") {
            Some(block) => {
                let scopes_data = outside(block, "nmethod::_scopes_data_offset")?;
                (scopes_data, outside(block, "nmethod::_scopes_pcs_offset")?, scopes_data)
            }
            None => (
                Part::new(
                    vm,
                    "CompiledMethod::_scopes_data_begin",
                    "nmethod::_scopes_data_offset",
                )?,
                inside("nmethod::_scopes_pcs_offset")?,
                inside("nmethod::_dependencies_offset")?,
            ),
        };
        let metadata = match vm.find("CodeBlob::_mutable_data") {
            Some(block) => outside(block, "CodeBlob::_relocation_size")?,
            None if vm.find("nmethod::_immutable_data").is_some() => Part::InData {
                data: vm.get("CodeBlob::_data_offset")?,
                offset: vm.get("nmethod::_metadata_offset")?,
            },
            None => inside("nmethod::_metadata_offset")?,
        };
        let deopt_handler = Part::new(
            vm,
            "CompiledMethod::_deopt_handler_begin",
            "nmethod::_deopt_handler_entry_offset|nmethod::_deopt_handler_offset|nmethod::_deoptimize_offset",
        )?;
        let deopt_mh_handler = Part::new(
            vm,
            "CompiledMethod::_deopt_mh_handler_begin",
            "nmethod::_deopt_mh_handler_offset|nmethod::_deoptimize_mh_offset",
        );
        Ok(Self {
            method: vm.get("nmethod::_method|CompiledMethod::_method")?,
            compile_id: vm.get("nmethod::_compile_id")?,
            comp_level: vm.get("nmethod::_comp_level")?,
            state: vm.get("nmethod::_state")?,
            entry_bci: vm.get("nmethod::_entry_bci")?,
            orig_pc_offset: vm.get("nmethod::_orig_pc_offset")?,
            stubs: inside("nmethod::_stub_offset")?,
            deopt_handlers: [Some(deopt_handler), deopt_mh_handler.ok()],
            metadata,
            scopes_data,
            pcs,
            pcs_end,
            pc_desc_size: vm.get("PcDesc")?,
            pc_offset: vm.get("PcDesc::_pc_offset")?,
            scope_decode_offset: vm.get("PcDesc::_scope_decode_offset")?,
            // `nmethod::_flags` is not exported, but directly follows the one-byte `_state`.
            flags: vm
                .find("nmethod::_state")
                .filter(|_| has_value_types(vm))
                .map(|state| state + 1),
            aot_code_entry: vm.find("nmethod::_aot_code_entry"),
        })
    }

    /// Returns whether the compiled method at `address` extends its frame to unpack value arguments.
    pub fn needs_stack_repair(&self, memory: &impl Memory, address: u64) -> Result<bool, Fault> {
        const NEEDS_STACK_REPAIR: u8 = 1 << 4;
        let Some(flags) = self.flags else { return Ok(false) };
        Ok(memory.u8(address + flags)? & NEEDS_STACK_REPAIR != 0)
    }

    /// Returns whether the compiled method at `address` was loaded from an AOT cache. Another JVM
    /// compiled it, so our `DebugNonSafepoints` setting did not apply.
    pub fn is_from_aot_cache(&self, memory: &impl Memory, address: u64) -> bool {
        self.aot_code_entry.is_some_and(|field| memory.word(address + field) != Ok(0))
    }
}

impl MethodLayout {
    fn new(vm: &VmStructs) -> Result<Self, Unsupported> {
        let calls = match vm.find("ConstantPoolCache::_resolved_method_entries") {
            Some(array) => CallEntries {
                array: Some(array),
                first: vm.get("Array<ResolvedMethodEntry>::_data")?,
                size: vm.get("ResolvedMethodEntry")?,
                pool_index: vm.get("ResolvedMethodEntry::_cpool_index")?,
            },
            None => CallEntries {
                array: None,
                first: vm.get("ConstantPoolCache")?,
                size: vm.get("ConstantPoolCacheEntry")?,
                pool_index: vm.get("ConstantPoolCacheEntry::_indices")?,
            },
        };
        let source_index = match vm.find("ConstantPool::_source_file_name_index") {
            Some(field) => SourceIndex::InPool(field),
            None => SourceIndex::InClass {
                index: vm.get("InstanceKlass::_source_file_name_index")?,
                constants: vm.get("InstanceKlass::_constants")?,
            },
        };
        Ok(Self {
            const_method: vm.get("Method::_constMethod")?,
            access_flags: vm.get("Method::_access_flags")?,
            constants: vm.get("ConstMethod::_constants")?,
            flags: vm.get("ConstMethod::_flags._flags|ConstMethod::_flags")?,
            code_size: vm.get("ConstMethod::_code_size")?,
            name_index: vm.get("ConstMethod::_name_index")?,
            signature_index: vm.get("ConstMethod::_signature_index")?,
            const_method_size: vm.get("ConstMethod")?,
            pool_holder: vm.get("ConstantPool::_pool_holder")?,
            pool_cache: vm.get("ConstantPool::_cache")?,
            pool_size: vm.get("ConstantPool")?,
            klass_name: vm.get("Klass::_name")?,
            symbol_length: vm.get("Symbol::_length")?,
            symbol_body: vm.get("Symbol::_body")?,
            calls,
            source_index,
            reads_sources: false,
            has_value_types: has_value_types(vm),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unknown_jvm_is_refused_by_naming_what_it_lacks() {
        let message = Layout::new(&VmStructs::default()).unwrap_err().to_string();
        assert!(
            message.contains("not supported") && message.contains("JavaFrameAnchor"),
            "{message}"
        );
    }
}
