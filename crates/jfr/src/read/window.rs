//! A buffer that moves over the input, so that a chunk of any size is read in little memory.

use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;

use super::cursor::Cursor;
use super::{Damage, Error};

const STRIDE: u64 = 256 << 10;
/// What most events and constants fit in.
const USUAL_ITEM: u64 = 16 << 10;
const LARGEST_ITEM: u64 = 64 << 20;

pub(crate) trait Input: Read + Seek {}

impl<R: Read + Seek> Input for R {}

pub(crate) struct Window<R: ?Sized> {
    buffer: Vec<u8>,
    /// The part of the input that the buffer begins with.
    held: Range<u64>,
    pub input: R,
}

impl<R> Window<R> {
    pub fn new(input: R) -> Self {
        Self { buffer: Vec::new(), held: 0..0, input }
    }
}

impl<R: Input + ?Sized> Window<R> {
    /// The bytes from the start of `range`: all of them, or at least `wanted`.
    #[inline]
    pub fn bytes(&mut self, range: Range<u64>, wanted: u64) -> io::Result<&[u8]> {
        let (start, length) = (range.start, range.end.saturating_sub(range.start));
        if start < self.held.start || start + wanted.min(length) > self.held.end {
            self.load(start, wanted.max(STRIDE).min(length))?;
        }
        let length = length.min(self.held.end - start) as usize;
        Ok(&self.buffer[(start - self.held.start) as usize..][..length])
    }

    #[cold]
    fn load(&mut self, start: u64, length: u64) -> io::Result<()> {
        self.held = 0..0;
        if self.buffer.len() < length as usize {
            self.buffer = vec![0; length as usize];
        }
        self.input.seek(SeekFrom::Start(start))?;
        self.input.read_exact(&mut self.buffer[..length as usize])?;
        self.held = start..start + length;
        Ok(())
    }

    /// Parses the item that `range` starts with, and moves its start past that. `parse` is run again
    /// on more bytes if it runs out of them.
    #[inline]
    pub fn take<T>(
        &mut self,
        range: &mut Range<u64>,
        mut parse: impl FnMut(&mut Cursor) -> Result<T, Damage>,
    ) -> Result<T, Error> {
        let mut wanted = USUAL_ITEM;
        loop {
            let mut cursor = Cursor::new(self.bytes(range.clone(), wanted)?, range.start);
            let length = cursor.rest.len() as u64;
            match parse(&mut cursor) {
                Ok(item) => {
                    range.start = cursor.offset();
                    return Ok(item);
                }
                Err(damage) if !damage.is_cut_off() || range.start + length >= range.end => {
                    return Err(damage.into());
                }
                Err(_) if length >= LARGEST_ITEM => {
                    let what = "an event or a constant is larger than 64 MB";
                    return Err(Damage { offset: range.start, what }.into());
                }
                Err(_) => wanted = (length * 4).min(LARGEST_ITEM),
            }
        }
    }

    /// The type and the body of the event that `range` starts with, whose start moves past it.
    #[inline]
    pub fn event(&mut self, range: &mut Range<u64>) -> Result<(u64, Range<u64>), Error> {
        let start = range.start;
        let (size, type_id) =
            self.take(range, |cursor| Ok((cursor.number()?, cursor.number()?)))?;
        let body = range.start..start.saturating_add(size);
        if body.end < body.start || body.end > range.end {
            return Err(Damage { offset: start, what: "an event's size is wrong" }.into());
        }
        range.start = body.end;
        Ok((type_id, body))
    }
}
