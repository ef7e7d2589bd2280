//! What the dynamic loader has mapped.

use std::borrow::Cow;
use std::ffi::{CStr, OsStr};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use libc::{Elf64_Phdr, dl_phdr_info};
use libdd_gotter::{DynamicInfo, iterate_libraries};

use crate::cfi::UnwindTables;
use crate::function_index::HeaderIndex;

/// Where a library is loaded.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Placement {
    pub path: PathBuf,
    /// What the loader added to the file's addresses.
    pub bias: u64,
    pub addresses: Range<u64>,
}

/// What is needed of a library, kept so that it outlives an unload.
pub(crate) struct Image {
    pub placement: Placement,
    pub tables: Option<UnwindTables>,
    /// The functions in `.dynsym`, by their addresses in the file, in order.
    pub exports: Vec<(Range<u64>, Box<CStr>)>,
    pub fingerprint: Option<Fingerprint>,
}

/// Bytes of a library's file that tell its build from others.
pub(crate) struct Fingerprint {
    pub file_offset: u64,
    pub bytes: Vec<u8>,
}

const MAX_FINGERPRINT_SIZE: usize = 4096;

/// How many libraries the loader has ever loaded and unloaded.
pub(crate) fn loads_and_unloads() -> (u64, u64) {
    let mut counts = (0, 0);
    iterate_libraries(|info, _| {
        counts = (info.dlpi_adds, info.dlpi_subs);
        true
    });
    counts
}

/// All loaded libraries in the order of their loading, and those two counts at the same moment.
pub(crate) fn placements() -> (Vec<Placement>, (u64, u64)) {
    let (mut placements, mut counts) = (Vec::new(), (0, 0));
    iterate_libraries(|info, _| {
        counts = (info.dlpi_adds, info.dlpi_subs);
        placements.extend(Loaded(info).placement());
        false
    });
    (placements, counts)
}

impl Image {
    /// Reads the library at `placement`, unless it has gone. The tables of one that is `resident`,
    /// and so never unloaded, are used in place.
    pub fn read(placement: &Placement, resident: bool) -> Option<Self> {
        inspect_library(placement, |loaded| Self {
            placement: placement.clone(),
            tables: loaded.tables(resident),
            exports: loaded.exports(),
            fingerprint: loaded.fingerprint(),
        })
    }
}

/// Returns the fingerprint of the library at `placement`, and whether it has a usable `.eh_frame_hdr`.
pub(crate) fn read_fingerprint(placement: &Placement) -> Option<(Fingerprint, bool)> {
    inspect_library(placement, |loaded| {
        let has_index =
            loaded.eh_frame_hdr().is_some_and(|(_, header)| HeaderIndex::is_supported(header));
        Some((loaded.fingerprint()?, has_index))
    })?
}

/// Calls `inspect` under the loader's lock. Returns None if no library is at `placement`.
fn inspect_library<T>(placement: &Placement, inspect: impl Fn(&Loaded) -> T) -> Option<T> {
    let mut result = None;
    iterate_libraries(|info, _| {
        let loaded = Loaded(info);
        if info.dlpi_addr == placement.bias && loaded.placement().as_ref() == Some(placement) {
            result = Some(inspect(&loaded));
        }
        result.is_some()
    });
    result
}

/// A library while `dl_iterate_phdr` shows it, and the loader's lock keeps it mapped.
struct Loaded<'a>(&'a dl_phdr_info);

impl<'a> Loaded<'a> {
    fn segments(&self, kind: u32) -> impl Iterator<Item = &'a Elf64_Phdr> {
        // SAFETY: the loader's own list of program headers.
        let all = unsafe { std::slice::from_raw_parts(self.0.dlpi_phdr, self.0.dlpi_phnum.into()) };
        all.iter().filter(move |segment| segment.p_type == kind)
    }

    fn addresses(&self, segment: &Elf64_Phdr) -> Range<u64> {
        let start = self.0.dlpi_addr.wrapping_add(segment.p_vaddr);
        start..start + segment.p_memsz
    }

    /// The bytes from `address` to the end of its segment, if that is readable and never written.
    fn constant_bytes(&self, address: u64) -> Option<&'a [u8]> {
        let segment = self
            .segments(libc::PT_LOAD)
            .filter(|segment| segment.p_flags & (libc::PF_R | libc::PF_W) == libc::PF_R)
            .map(|segment| self.addresses(segment))
            .find(|segment| segment.contains(&address))?;
        // SAFETY: within a read-only segment that stays mapped for 'a.
        Some(unsafe {
            std::slice::from_raw_parts(address as *const u8, (segment.end - address) as usize)
        })
    }

    fn placement(&self) -> Option<Placement> {
        let segments = self.segments(libc::PT_LOAD).map(|segment| self.addresses(segment));
        let addresses =
            segments.reduce(|all, next| all.start.min(next.start)..all.end.max(next.end))?;
        // SAFETY: the loader's own string.
        let name =
            (!self.0.dlpi_name.is_null()).then(|| unsafe { CStr::from_ptr(self.0.dlpi_name) });
        let path = match name.map(CStr::to_bytes) {
            None | Some([]) => Path::new(EXECUTABLE),
            Some(name) => Path::new(OsStr::from_bytes(name)),
        };
        Some(Placement { path: path.into(), bias: self.0.dlpi_addr, addresses })
    }

    fn eh_frame_hdr(&self) -> Option<(&'a Elf64_Phdr, &'a [u8])> {
        let segment = self.segments(libc::PT_GNU_EH_FRAME).next()?;
        let bytes = self.constant_bytes(self.addresses(segment).start)?;
        Some((segment, bytes.get(..segment.p_memsz as usize)?))
    }

    fn tables(&self, resident: bool) -> Option<UnwindTables> {
        let keep = |bytes: &[u8]| match resident {
            // SAFETY: a resident library stays mapped as long as the process lives.
            true => Cow::Borrowed(unsafe { &*std::ptr::from_ref(bytes) }),
            false => Cow::Owned(bytes.to_vec()),
        };
        let (segment, header) = self.eh_frame_hdr()?;
        UnwindTables::from_header(self.addresses(segment).start, keep(header), |address| {
            self.constant_bytes(address).map(keep)
        })
    }

    /// The start of the index of functions, which differs between builds that place them differently.
    /// Without one, the start of the file, which has the sizes of its segments and any build id.
    fn fingerprint(&self) -> Option<Fingerprint> {
        let (segment, bytes) = self.eh_frame_hdr().or_else(|| {
            let segment = self.segments(libc::PT_LOAD).next()?;
            Some((segment, self.constant_bytes(self.addresses(segment).start)?))
        })?;
        let length = bytes.len().min(segment.p_filesz as usize).min(MAX_FINGERPRINT_SIZE);
        (length > 0)
            .then(|| Fingerprint { file_offset: segment.p_offset, bytes: bytes[..length].to_vec() })
    }

    fn exports(&self) -> Vec<(Range<u64>, Box<CStr>)> {
        // SAFETY: the library stays mapped for 'a.
        let Some(dynamic) = (unsafe { DynamicInfo::from_phdr(self.0) }) else { return Vec::new() };
        let mut exports: Vec<(Range<u64>, Box<CStr>)> = (1..)
            .map_while(|index| dynamic.sym_entry(index))
            .filter(|(symbol, _)| symbol.st_info & 0xf == STT_FUNC && symbol.st_size > 0)
            .map(|(symbol, name)| (symbol.st_value..symbol.st_value + symbol.st_size, name.into()))
            .collect();
        // Of aliases such as `__libc_malloc` and `malloc`, keep the shortest.
        exports.sort_unstable_by_key(|(addresses, name)| (addresses.start, name.count_bytes()));
        exports.dedup_by_key(|(addresses, _)| addresses.start);
        exports
    }
}

/// The loader gives the main program no name.
pub(crate) const EXECUTABLE: &str = "/proc/self/exe";
pub(crate) const STT_FUNC: u8 = 2;
