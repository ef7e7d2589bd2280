//! Redirects libraries' calls of functions in other libraries.

use std::ffi::{CStr, CString};
use std::iter::repeat;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result, ensure};
use libdd_gotter::{
    DynamicInfo, PageProtGuard, elf64_r_sym, elf64_r_type, is_got_pointer_reloc, iterate_libraries,
};

/// A loaded library.
struct Library {
    addresses: Range<u64>,
    imports: Vec<Import>,
}

/// A word in a library that holds the address of a function.
struct Import {
    entry: usize,
    /// The function's place among those that were asked for.
    function: usize,
    /// Whether the library has a function of that name too.
    is_defined: bool,
    /// Whether the loader may fill it only at the first call. Others may be the library's own variables.
    is_lazy: bool,
}

impl Import {
    /// # Safety
    /// Its library must be loaded.
    unsafe fn value(&self) -> u64 {
        // SAFETY: it is an aligned word of the library.
        unsafe { (self.entry as *const u64).read_volatile() }
    }

    /// Puts `new` in the place of `old`. Returns false if the page cannot be written to.
    ///
    /// # Safety
    /// Its library must be fully loaded, and `new` must behave as the function does.
    unsafe fn replace(&self, pages: &mut PageProtGuard, old: u64, new: u64) -> bool {
        match pages.original_prot(self.entry) {
            // With no descriptor left to read the maps by, the guard would make the page read-only.
            None => false,
            Some(access) if access & libc::PROT_WRITE != 0 => {
                // SAFETY: it is an aligned word that may be written to.
                let entry = unsafe { AtomicU64::from_ptr(self.entry as *mut u64) };
                // The library may be setting it to a function of its own.
                let _ = entry.compare_exchange(old, new, Ordering::Release, Ordering::Relaxed);
                true
            }
            // SAFETY: by the caller's promise.
            Some(_) => unsafe { pages.override_entry(self.entry, new as usize) },
        }
    }
}

/// A function, and what takes its calls.
#[derive(Clone, Copy)]
pub struct Detour {
    pub name: &'static CStr,
    pub real: u64,
    pub hook: u64,
}

impl Library {
    /// The first for which `is_it` holds, given its name and addresses, with its imports of `functions`.
    fn find(is_it: impl Fn(&CStr, &Range<u64>) -> bool, functions: &[&CStr]) -> Option<Self> {
        let mut found = None;
        iterate_libraries(|library, _| {
            // SAFETY: the loader keeps the library, its name and its headers mapped during this call.
            let (name, addresses) = unsafe { (name_of(library), get_addresses(library)) };
            // SAFETY: likewise.
            let dynamic = || unsafe { DynamicInfo::from_phdr(library) };
            if let Some(dynamic) = is_it(name, &addresses).then(dynamic).flatten() {
                // The linker puts the many relocations without a symbol first.
                let named =
                    dynamic.relas().iter().rev().take_while(|entry| elf64_r_sym(entry.r_info) != 0);
                let lazy = dynamic.jmprels().iter().zip(repeat(true));
                let imports =
                    named.zip(repeat(false)).chain(lazy).filter_map(|(entry, is_lazy)| {
                        let (symbol, name) = dynamic.sym_entry(elf64_r_sym(entry.r_info))?;
                        let function = functions.iter().position(|&function| function == name)?;
                        let address = library.dlpi_addr.wrapping_add(entry.r_offset) as usize;
                        (is_got_pointer_reloc(elf64_r_type(entry.r_info))
                            && address.is_multiple_of(size_of::<usize>()))
                        .then_some(Import {
                            entry: address,
                            function,
                            is_defined: symbol.st_shndx != 0,
                            is_lazy,
                        })
                    });
                found = Some(Self { addresses, imports: imports.collect() });
            }
            found.is_some()
        });
        found
    }

    /// Points its imports at the hooks, or back. Returns false if it is to be tried again.
    ///
    /// # Safety
    /// It must be fully loaded and stay so, and each hook must behave as its function does.
    unsafe fn redirect(&self, detours: &[Detour], is_on: bool) -> bool {
        let within = |address| self.addresses.contains(&address);
        // SAFETY: by the caller's promise.
        let values = self.imports.iter().map(|import| (import, unsafe { import.value() }));
        let values: Vec<_> = values.collect();
        // Calls that have yet to be bound lead into the library. Were some bound to another allocator
        // and others to ours, a block could go back to the wrong one.
        let is_plain = |&(import, value): &(&Import, u64)| {
            let Detour { real, hook, .. } = detours[import.function];
            let is_unbound =
                import.is_lazy && within(value) && (!import.is_defined || within(real));
            // A program can stand in for a function, by passing its calls on through this very entry.
            (is_unbound || [real, hook].contains(&value)) && (import.is_defined || !within(real))
        };
        if is_on && !values.iter().all(is_plain) {
            return true;
        }
        let mut pages = None;
        values.into_iter().all(|(import, value)| {
            let Detour { real, hook, .. } = detours[import.function];
            let new = if is_on { hook } else { real };
            is_on == (value == hook)
                // SAFETY: by the caller's promise.
                || unsafe { import.replace(pages.get_or_insert_with(PageProtGuard::new), value, new) }
        })
    }
}

/// # Safety
/// `library` must come from the loader, during its call.
unsafe fn name_of(library: &libc::dl_phdr_info) -> &CStr {
    // SAFETY: the loader's name is null or a C string.
    if library.dlpi_name.is_null() { c"" } else { unsafe { CStr::from_ptr(library.dlpi_name) } }
}

/// # Safety
/// `library` must come from the loader, during its call.
unsafe fn get_addresses(library: &libc::dl_phdr_info) -> Range<u64> {
    // SAFETY: the loader keeps the headers mapped.
    let segments =
        unsafe { std::slice::from_raw_parts(library.dlpi_phdr, library.dlpi_phnum.into()) };
    let loaded = || segments.iter().filter(|segment| segment.p_type == libc::PT_LOAD);
    let start = loaded().map(|segment| segment.p_vaddr).min().unwrap_or(0);
    let end = loaded().map(|segment| segment.p_vaddr + segment.p_memsz).max().unwrap_or(0);
    library.dlpi_addr.wrapping_add(start)..library.dlpi_addr.wrapping_add(end)
}

/// The addresses of each library whose path satisfies `is_match`.
pub fn find_address_ranges(is_match: impl Fn(&str) -> bool) -> Vec<Range<u64>> {
    let mut ranges = Vec::new();
    iterate_libraries(|library, _| {
        // SAFETY: the loader keeps the name and the headers mapped during this call.
        unsafe {
            if is_match(&name_of(library).to_string_lossy()) {
                ranges.push(get_addresses(library));
            }
        }
        false
    });
    ranges
}

/// Changes whenever a library is loaded.
pub fn loads() -> u64 {
    let mut count = 0;
    iterate_libraries(|library, _| {
        count = library.dlpi_adds;
        true
    });
    count
}

/// Points one library's imports of a function at `hook`, for good. Before that, `remember` is told what the hook has to call: what they
/// led to, which may be another tool's hook, or nothing if the loader has yet to bind them.
///
/// # Safety
/// The library that holds `address` must stay loaded, and `hook` must behave as the function does.
pub unsafe fn redirect_one(
    address: u64,
    function: &CStr,
    hook: u64,
    remember: impl FnOnce(Option<u64>),
) -> Result<()> {
    let Library { addresses, imports } =
        Library::find(|_, addresses| addresses.contains(&address), &[function])
            .filter(|library| !library.imports.is_empty())
            .with_context(|| format!("it does not import {function:?}"))?;
    let pages = &mut PageProtGuard::new();
    // SAFETY: by the caller's promise.
    let is_done = unsafe {
        remember(Some(imports[0].value()).filter(|bound| !addresses.contains(bound)));
        imports.iter().all(|import| import.replace(pages, import.value(), hook))
    };
    ensure!(is_done, "its import table is locked, or /proc/self/maps cannot be read");
    Ok(())
}

/// Points all libraries' imports at the hooks or back, but for this library's, the loader's, and those of
/// the libraries that `is_spared` picks by their addresses. Returns false if it is to be tried again.
///
/// # Safety
/// Each hook must behave as its function does.
pub unsafe fn redirect_all(
    detours: &[Detour],
    is_on: bool,
    is_spared: impl Fn(&Range<u64>) -> bool,
) -> bool {
    let (mut names, functions) = (Vec::<CString>::new(), detours.iter().map(|detour| detour.name));
    iterate_libraries(|library, _| {
        // SAFETY: the loader keeps the name during this call.
        names.push(unsafe { name_of(library) }.into());
        false
    });
    // SAFETY: the call takes no pointer.
    let own = [loads as *const () as u64, unsafe { libc::getauxval(libc::AT_BASE) }];
    let functions: Vec<_> = functions.collect();
    let mut is_done = true;
    for name in names {
        let path = if name.is_empty() { std::ptr::null() } else { name.as_ptr() };
        let is_it = |other: &CStr, addresses: &Range<u64>| {
            *other == *name
                && !is_spared(addresses)
                && !own.iter().any(|own| addresses.contains(own))
        };
        // SAFETY: opening it waits until it is fully loaded, and keeps it so until it is closed.
        unsafe {
            let handle = libc::dlopen(path, libc::RTLD_LAZY | libc::RTLD_NOLOAD);
            if !handle.is_null() {
                let library = Library::find(is_it, &functions);
                is_done &= library.is_none_or(|library| library.redirect(detours, is_on));
                libc::dlclose(handle);
            }
        }
    }
    is_done
}
