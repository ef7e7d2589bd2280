//! A file's full symbol table, which also names the functions that are not exported.

use std::ffi::CStr;
use std::os::unix::fs::FileExt;

use object::Endianness;
use object::elf::{SHT_SYMTAB, Sym64};
use object::read::elf::SectionHeader;

use crate::elf_file::{ENDIAN, ElfFile, Section};
use crate::image::STT_FUNC;

type Symbol = Sym64<Endianness>;
const SYMBOLS_PER_READ: usize = 2048;
/// How far a function is taken to reach if it has no size, as in assembly code.
const UNSIZED_REACH: u64 = 1024;
/// Longer names are left out.
const LONGEST_NAME: usize = 8192;

pub(crate) struct SymbolTable {
    elf: ElfFile,
    /// The section that has the symbols' names.
    names: Section,
    /// Each function's address in the high half and its index in `extents` in the low, sorted.
    by_address: Vec<u64>,
    /// Each function's size and the offset of its name.
    extents: Vec<(u32, u32)>,
}

impl SymbolTable {
    /// Reads the table of `elf`, or else that of its installed debug file.
    pub fn read(elf: ElfFile) -> Option<Self> {
        let elf = if find_symtab(&elf).is_some() { elf } else { elf.open_debug_file()? };
        let (symtab, names) = find_symtab(&elf)?;
        let (offset, size) = (symtab.sh_offset(ENDIAN), symtab.sh_size(ENDIAN));
        let most = (size as usize / size_of::<Symbol>()).min(1 << 20);
        let (mut by_address, mut extents) = (Vec::with_capacity(most), Vec::with_capacity(most));
        let mut buffer = vec![0u64; SYMBOLS_PER_READ * size_of::<Symbol>() / 8];
        let buffer = object::bytes_of_slice_mut(&mut buffer);
        for start in (0..size).step_by(buffer.len()) {
            let length = buffer.len().min((size - start) as usize);
            elf.file.read_exact_at(&mut buffer[..length], offset + start).ok()?;
            for symbol in object::slice_from_all_bytes::<Symbol>(&buffer[..length]).ok()? {
                let (address, size) = (symbol.st_value.get(ENDIAN), symbol.st_size.get(ENDIAN));
                if symbol.st_info.0 & 0xf == STT_FUNC && address > 0 && (address | size) >> 32 == 0
                {
                    by_address.push(address << 32 | extents.len() as u64);
                    extents.push((size as u32, symbol.st_name.get(ENDIAN)));
                }
            }
        }
        by_address.sort_unstable();
        Some(Self { elf, names, by_address, extents })
    }

    /// Calls `visit` with the address and name of each function. Returns None if the names are unreadable.
    pub fn for_each_function(&self, mut visit: impl FnMut(u64, &str)) -> Option<()> {
        let names = self.elf.read_section(&self.names)?;
        for &entry in &self.by_address {
            let (_, name_offset) = self.extents[entry as u32 as usize];
            let name = CStr::from_bytes_until_nul(names.get(name_offset as usize..)?).ok()?;
            visit(entry >> 32, &name.to_string_lossy());
        }
        Some(())
    }

    /// The name of the function that holds `address`.
    pub fn name(&self, address: u64) -> Option<Box<CStr>> {
        let after = self.by_address.partition_point(|entry| entry >> 32 <= address);
        let entry = *self.by_address[..after].last()?;
        let (size, name) = self.extents[entry as u32 as usize];
        if address - (entry >> 32) >= if size == 0 { UNSIZED_REACH } else { size.into() } {
            return None;
        }
        [256, LONGEST_NAME].into_iter().find_map(|length| {
            let mut bytes = vec![0; length];
            let offset = self.names.sh_offset(ENDIAN).checked_add(name.into())?;
            let read = self.elf.file.read_at(&mut bytes, offset).ok()?;
            CStr::from_bytes_until_nul(&bytes[..read]).ok().map(Box::from)
        })
    }
}

/// Returns the headers of the symbol table and of its string table.
fn find_symtab(elf: &ElfFile) -> Option<(Section, Section)> {
    let (_, symtab) =
        elf.sections.iter().find(|(_, section)| section.sh_type(ENDIAN) == SHT_SYMTAB)?;
    let (_, names) = elf.sections.get(symtab.sh_link(ENDIAN) as usize)?;
    Some((*symtab, *names))
}
