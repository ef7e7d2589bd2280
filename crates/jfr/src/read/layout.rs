//! Where chunks lie in a file, and their metadata and checkpoints in them.

use std::io;
use std::ops::Range;

use super::window::{Input, Window};
use super::{Damage, Error};
use crate::header::{CHECKPOINT_EVENT, Header, METADATA_EVENT};

const HEADER: u64 = Header::LENGTH as u64;
/// The most that the numbers at the start of a checkpoint can take.
const CHECKPOINT_HEADING: u64 = 5 * 9;

/// The bodies of the events that describe a chunk, and the bytes that they describe.
pub(crate) struct Layout {
    pub metadata: Range<u64>,
    /// In the order of the file.
    pub checkpoints: Vec<Range<u64>>,
    pub events: Range<u64>,
}

impl<R: Input + ?Sized> Window<R> {
    pub fn header(&mut self, offset: u64, file_end: u64) -> io::Result<Option<Header>> {
        let bytes = self.bytes(offset..file_end.min(offset + HEADER), HEADER)?;
        Ok(bytes.first_chunk().and_then(Header::decode))
    }

    /// Where the first header in `range` is, or else its end.
    pub fn next_header(&mut self, range: Range<u64>) -> io::Result<u64> {
        let mut start = range.start;
        while start + HEADER < range.end {
            let bytes = self.bytes(start - 1..range.end, 2 * HEADER)?;
            // The JDK keeps copies of a header among the constants, each after its length.
            let is_header = |bytes: &[u8]| {
                bytes[1] == b'F'
                    && u64::from(bytes[0]) != HEADER
                    && bytes.last_chunk().and_then(Header::decode).is_some()
            };
            match bytes.windows(Header::LENGTH + 1).position(is_header) {
                Some(index) => return Ok(start + index as u64),
                None => start += bytes.len() as u64 - HEADER,
            }
        }
        Ok(range.end)
    }

    /// Follows the links that start in a whole chunk's header.
    pub fn linked_layout(&mut self, chunk: Range<u64>, header: &Header) -> Result<Layout, Error> {
        let (mut checkpoints, mut offset, mut end) = (Vec::new(), header.checkpoint, chunk.end);
        let metadata = self.linked(&chunk, header.metadata, METADATA_EVENT)?;
        loop {
            let body = self.linked(&(chunk.start..end), offset, CHECKPOINT_EVENT)?;
            let heading = &mut (body.start..body.end.min(body.start + CHECKPOINT_HEADING));
            let to_previous = self.take(heading, |cursor| {
                cursor.skip_numbers(2)?;
                cursor.number()
            })?;
            checkpoints.push(body);
            if to_previous == 0 {
                break;
            }
            (end, offset) = (chunk.start + offset, offset.wrapping_add(to_previous));
        }
        checkpoints.reverse();
        Ok(Layout { metadata, checkpoints, events: chunk.start + HEADER..chunk.end })
    }

    fn linked(&mut self, chunk: &Range<u64>, offset: u64, kind: u64) -> Result<Range<u64>, Error> {
        let broken = Damage { offset: chunk.start, what: "a link within the chunk is broken" };
        if !(HEADER..chunk.end - chunk.start).contains(&offset) {
            return Err(broken.into());
        }
        match self.event(&mut (chunk.start + offset..chunk.end))? {
            (type_id, body) if type_id == kind => Ok(body),
            _ => Err(broken.into()),
        }
    }

    /// Goes through a chunk whose header cannot be trusted, as far as its events are whole. What
    /// follows the last checkpoint is left out, since its stacks would have come in the next.
    pub fn salvaged_layout(&mut self, chunk: Range<u64>) -> Result<Option<Layout>, Error> {
        let (mut metadata, mut checkpoints) = (None, Vec::new());
        let mut rest = chunk.start + HEADER..chunk.end;
        while !rest.is_empty() {
            match self.event(&mut rest) {
                Ok((METADATA_EVENT, body)) => metadata = Some(body),
                Ok((CHECKPOINT_EVENT, body)) => checkpoints.push(body),
                Ok(_) => {}
                Err(Error::Damaged(_)) => break,
                Err(error) => return Err(error),
            }
        }
        let events = checkpoints.last().map(|last| chunk.start + HEADER..last.end);
        Ok(metadata.zip(events).map(|(metadata, events)| Layout { metadata, checkpoints, events }))
    }
}
