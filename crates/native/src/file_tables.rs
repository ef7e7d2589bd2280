//! Unwind tables that the loaded image does not expose: `.debug_frame`, which is never mapped, and an
//! `.eh_frame` that has no `.eh_frame_hdr` to locate it.

use object::read::elf::SectionHeader;

use crate::cfi::{Format, Rule, UnwindTables};
use crate::elf_file::{ENDIAN, ElfFile};
use crate::image::{self, Placement};
use crate::symtab::SymbolTable;

/// The functions of Go's runtime that start a stack, without their `.abi0` suffix.
const GO_ROOT_FUNCTIONS: [&str; 3] = ["runtime.goexit", "runtime.mcall", "runtime.rt0_go"];
/// Those that switch stacks. Go's `.debug_frame` ignores that, so its rules would find false callers.
const GO_STACK_SWITCHING_FUNCTIONS: [&str; 12] = [
    "gogo",
    "runtime.asmcgocall",
    "runtime.callCgoMmap",
    "runtime.callCgoMunmap",
    "runtime.callCgoSigaction",
    "runtime.cgocallback",
    "runtime.clone",
    "runtime.morestack",
    "runtime.nanotime1",
    "runtime.systemstack",
    "runtime.walltime",
    "time.now",
];

/// A library whose file is yet to be searched for unwind tables.
pub struct TableRequest {
    pub(crate) library_id: u64,
    pub(crate) placement: Placement,
}

/// The result of a [`TableRequest`].
pub struct LoadedTables {
    pub(crate) library_id: u64,
    pub(crate) tables: Vec<UnwindTables>,
}

impl TableRequest {
    /// Reads the library's file, so it must not run while the VM waits. Returns None if the file has no
    /// unwind tables beyond those of the loaded image.
    pub fn load(self) -> Option<LoadedTables> {
        let (fingerprint, has_index) = image::read_fingerprint(&self.placement)?;
        let file = ElfFile::open_matching(&self.placement.path, &fingerprint)?;
        let bias = self.placement.bias;
        let mut tables = Vec::new();
        if !has_index {
            tables.extend(load_eh_frame(&file, bias));
        }
        tables.extend(load_debug_frame(file, bias));
        (!tables.is_empty()).then_some(LoadedTables { library_id: self.library_id, tables })
    }
}

fn load_eh_frame(file: &ElfFile, bias: u64) -> Option<UnwindTables> {
    let section = file.find_section(".eh_frame")?;
    let bytes = file.read_section(section)?;
    Some(UnwindTables::from_section(Format::EhFrame, bytes, section.sh_addr(ENDIAN), bias))
}

fn load_debug_frame(file: ElfFile, bias: u64) -> Option<UnwindTables> {
    let bytes = file.read_debug_frame().or_else(|| file.open_debug_file()?.read_debug_frame())?;
    let mut tables = UnwindTables::from_section(Format::DebugFrame, bytes, 0, bias);
    if file.is_go() {
        SymbolTable::read(file)?.for_each_function(|address, name| {
            let name = name.trim_end_matches(".abi0");
            if GO_ROOT_FUNCTIONS.contains(&name) {
                tables.override_rule(address, Rule::Outermost);
            } else if GO_STACK_SWITCHING_FUNCTIONS.contains(&name) {
                tables.override_rule(address, Rule::Unknown);
            }
        })?;
    }
    Some(tables)
}
