//! Reads sections from a loaded library's file, or from its separate debug file.

use std::fs::File;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use miniz_oxide::inflate::decompress_to_vec_zlib_with_limit;
use object::elf::{
    CompressionHeader64, ELFCOMPRESS_ZLIB, FileHeader64, SHF_COMPRESSED, SHT_NOBITS,
    SectionHeader64,
};
use object::read::elf::{FileHeader, SectionHeader};
use object::{Endianness, ReadCache};

use crate::image::Fingerprint;

pub(crate) const ENDIAN: Endianness = Endianness::Little;
/// The largest section that is read into memory, before and after decompression.
const MAX_SECTION_SIZE: usize = 16 << 20;
/// What precedes the zlib stream in a `.zdebug_*` section: `ZLIB` and the 64-bit size.
const ZDEBUG_HEADER_SIZE: usize = 12;

pub(crate) type Section = SectionHeader64<Endianness>;

/// The file is read, not mapped: a mapping would crash the process if the file were truncated.
pub(crate) struct ElfFile {
    pub file: File,
    /// The name and header of each section, by section index.
    pub sections: Vec<(Vec<u8>, Section)>,
    build_id: Option<Vec<u8>>,
}

impl ElfFile {
    /// Opens `path`, unless it has been replaced by a build that does not match `fingerprint`.
    pub fn open_matching(path: &Path, fingerprint: &Fingerprint) -> Option<Self> {
        let file = open_file(path)?;
        let mut actual_bytes = vec![0; fingerprint.bytes.len()];
        file.read_exact_at(&mut actual_bytes, fingerprint.file_offset).ok()?;
        (actual_bytes == fingerprint.bytes).then(|| Self::parse(file))?
    }

    /// Opens the installed debug file that has this file's build id.
    pub fn open_debug_file(&self) -> Option<Self> {
        let id: String = self.build_id.as_ref()?.iter().map(|byte| format!("{byte:02x}")).collect();
        let (directory, name) = id.split_at_checked(2)?;
        Self::parse(open_file(
            format!("/usr/lib/debug/.build-id/{directory}/{name}.debug").as_ref(),
        )?)
    }

    fn parse(file: File) -> Option<Self> {
        let data = &ReadCache::new(&file);
        let table = FileHeader64::<Endianness>::parse(data).ok()?.sections(ENDIAN, data).ok()?;
        let sections = table
            .iter()
            .map(|section| {
                (table.section_name(ENDIAN, section).unwrap_or_default().into(), *section)
            })
            .collect();
        let build_id =
            table.section_by_name(ENDIAN, b".note.gnu.build-id").and_then(|(_, section)| {
                Some(section.notes(ENDIAN, data).ok()??.next().ok()??.desc().to_vec())
            });
        Some(Self { file, sections, build_id })
    }

    /// Returns whether the Go toolchain built this file.
    pub fn is_go(&self) -> bool {
        self.find_section(".note.go.buildid").or(self.find_section(".go.buildinfo")).is_some()
    }

    /// Returns the header of the section `name`, if the file has its contents.
    pub fn find_section(&self, name: &str) -> Option<&Section> {
        let (_, section) = self.sections.iter().find(|(other, _)| other == name.as_bytes())?;
        (section.sh_type(ENDIAN) != SHT_NOBITS).then_some(section)
    }

    /// Returns the decompressed contents of `section`. Only zlib compression is supported.
    pub fn read_section(&self, section: &Section) -> Option<Vec<u8>> {
        let size = usize::try_from(section.sh_size(ENDIAN)).ok()?;
        let mut bytes = vec![0; (size <= MAX_SECTION_SIZE).then_some(size)?];
        self.file.read_exact_at(&mut bytes, section.sh_offset(ENDIAN)).ok()?;
        if !section.sh_flags(ENDIAN).contains(SHF_COMPRESSED) {
            return Some(bytes);
        }
        let (header, stream) =
            object::from_bytes::<CompressionHeader64<Endianness>>(&bytes).ok()?;
        (header.ch_type.get(ENDIAN) == ELFCOMPRESS_ZLIB).then(|| decompress_zlib(stream))?
    }

    /// Returns the contents of `.debug_frame`, or of its GNU-style compressed form.
    pub fn read_debug_frame(&self) -> Option<Vec<u8>> {
        if let Some(section) = self.find_section(".debug_frame") {
            return self.read_section(section);
        }
        let bytes = self.read_section(self.find_section(".zdebug_frame")?)?;
        decompress_zlib(bytes.get(ZDEBUG_HEADER_SIZE..)?)
    }
}

/// `O_NONBLOCK` keeps the call from waiting if `path` has become a FIFO.
fn open_file(path: &Path) -> Option<File> {
    File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path).ok()
}

fn decompress_zlib(stream: &[u8]) -> Option<Vec<u8>> {
    let mut bytes = decompress_to_vec_zlib_with_limit(stream, MAX_SECTION_SIZE).ok()?;
    bytes.shrink_to_fit();
    Some(bytes)
}
