//! The lines of a text file, however it was saved.

use std::io::{self, BufRead, BufReader, Read};

use anyhow::{Result, ensure};
use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};

const LONGEST_LINE: u64 = 16 << 20;

pub struct Lines<R> {
    input: BufReader<DecodeReaderBytes<R, Vec<u8>>>,
    line: String,
    number: u64,
    /// Where the last line began, and where the next does.
    offsets: (u64, u64),
}

impl<R: Read> Lines<R> {
    pub fn of(input: R) -> Self {
        let decoded =
            DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input);
        Self {
            input: BufReader::with_capacity(1 << 16, decoded),
            line: String::new(),
            number: 0,
            offsets: (0, 0),
        }
    }

    /// The next line that is not blank, without the space around it.
    pub fn next(&mut self) -> Result<Option<&str>> {
        loop {
            let mut bytes = std::mem::take(&mut self.line).into_bytes();
            bytes.clear();
            let length = self.read_line(&mut bytes)?;
            if length == 0 {
                return Ok(None);
            }
            (self.number, self.offsets) =
                (self.number + 1, (self.offsets.1, self.offsets.1 + length));
            ensure!(length < LONGEST_LINE, "{} is longer than 16 MB", self.place());
            self.line = String::from_utf8(bytes)
                .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into());
            if !self.line.trim().is_empty() {
                return Ok(Some(self.line.trim()));
            }
        }
    }

    /// A line ends in LF, CRLF or CR. Returns its length with that.
    fn read_line(&mut self, line: &mut Vec<u8>) -> io::Result<u64> {
        while (line.len() as u64) < LONGEST_LINE && line.last() != Some(&b'\n') {
            let bytes = self.input.fill_buf()?;
            let length = match (line.last(), bytes) {
                (Some(b'\r'), [b'\n', ..]) => 1,
                (Some(b'\r'), _) | (_, []) => break,
                _ => memchr::memchr2(b'\n', b'\r', bytes).map_or(bytes.len(), |end| end + 1),
            };
            line.extend_from_slice(&bytes[..length]);
            self.input.consume(length);
        }
        Ok(line.len() as u64)
    }

    /// Where the last line is.
    pub fn place(&self) -> String {
        format!("line {} (byte {})", self.number, self.offsets.0)
    }
}
