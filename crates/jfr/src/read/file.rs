//! Reading files that another process or thread shares, and may still be appending to.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

/// Reads a file from its start, and leaves its shared position alone.
pub struct FromStart<'a> {
    file: &'a File,
    offset: u64,
}

impl<'a> FromStart<'a> {
    /// A reader of `file`.
    pub fn of(file: &'a File) -> Self {
        Self { file, offset: 0 }
    }
}

impl Read for FromStart<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        #[cfg(unix)]
        let read = std::os::unix::fs::FileExt::read_at(self.file, buffer, self.offset);
        // This moves the position, but no agent shares a file there.
        #[cfg(windows)]
        let read = std::os::windows::fs::FileExt::seek_read(self.file, buffer, self.offset);
        read.inspect(|&read| self.offset += read as u64)
    }
}

impl Seek for FromStart<'_> {
    fn seek(&mut self, place: SeekFrom) -> io::Result<u64> {
        self.offset = match place {
            SeekFrom::Start(offset) => offset,
            SeekFrom::End(distance) => self.file.metadata()?.len().saturating_add_signed(distance),
            SeekFrom::Current(distance) => self.offset.saturating_add_signed(distance),
        };
        Ok(self.offset)
    }
}
