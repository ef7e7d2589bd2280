//! Names native functions.

use std::ffi::CStr;
use std::path::Path;
use std::sync::{Arc, Weak};

use crate::Function;
use crate::demangle::{Language, demangle};
use crate::elf_file::ElfFile;
use crate::image::{EXECUTABLE, Image};
use crate::symtab::SymbolTable;

/// Names functions, reading each library's symbol table on first need.
#[derive(Default)]
pub struct Symbolizer {
    libraries: Vec<Library>,
}

struct Library {
    image: Weak<Image>,
    name: String,
    table: Option<SymbolTable>,
    language: Language,
}

impl Symbolizer {
    /// The file name of `function`'s library, and the function's demangled name without its
    /// parameters. One that has no symbol is called `libname.so+0x1234`.
    pub fn name(&mut self, function: &Function) -> (String, String) {
        let Function { image, address } = function;
        let library = self.library(image);
        let symbol = exported(image, *address).or_else(|| library.table.as_ref()?.name(*address));
        let name = match symbol {
            Some(symbol) => demangle(&symbol.to_string_lossy(), library.language),
            None => format!("{}+{address:#x}", library.name),
        };
        (library.name.clone(), name)
    }

    fn library(&mut self, image: &Arc<Image>) -> &Library {
        self.libraries.retain(|library| library.image.strong_count() > 0);
        let known =
            self.libraries.iter().position(|library| library.image.as_ptr() == Arc::as_ptr(image));
        let index = known.unwrap_or_else(|| {
            let path = &image.placement.path;
            let file = (image.fingerprint.as_ref())
                .and_then(|fingerprint| ElfFile::open_matching(path, fingerprint));
            let is_go = file.as_ref().is_some_and(ElfFile::is_go);
            self.libraries.push(Library {
                image: Arc::downgrade(image),
                name: file_name(path),
                table: file.and_then(SymbolTable::read),
                language: if is_go { Language::Go } else { Language::Other },
            });
            self.libraries.len() - 1
        });
        &self.libraries[index]
    }
}

fn exported(image: &Image, address: u64) -> Option<Box<CStr>> {
    let after = image.exports.partition_point(|(addresses, _)| addresses.start <= address);
    let (addresses, name) = image.exports[..after].last()?;
    addresses.contains(&address).then(|| name.clone())
}

fn file_name(path: &Path) -> String {
    let target = (path == Path::new(EXECUTABLE)).then(|| path.read_link().ok()).flatten();
    target.as_deref().unwrap_or(path).file_name().unwrap_or_default().to_string_lossy().into_owned()
}
