//! Gzip that packs one block while the next is being made.

use std::io::{self, Write};
use std::thread::{self, JoinHandle};

use flate2::Compression;
use flate2::write::GzEncoder;

/// A block of this size is worth a thread.
pub const BLOCK: usize = 1 << 20;

/// The encoder, and the block that it is done with.
type Tools = (GzEncoder<Vec<u8>>, Vec<u8>);

pub struct Gzip<W> {
    output: W,
    packing: Option<JoinHandle<io::Result<Tools>>>,
}

impl<W: Write> Gzip<W> {
    pub fn new(output: W) -> Self {
        Self { output, packing: None }
    }

    /// Takes the bytes of `block`, and leaves it empty.
    pub fn add(&mut self, block: &mut Vec<u8>) -> io::Result<()> {
        let (mut encoder, mut spare) = self.wait()?;
        spare.clear();
        let (block, packed) = (std::mem::replace(block, spare), std::mem::take(encoder.get_mut()));
        let pack = move || encoder.write_all(&block).map(|()| (encoder, block));
        self.packing = Some(thread::Builder::new().spawn(pack)?);
        self.output.write_all(&packed)
    }

    pub fn finish(mut self, last_block: &[u8]) -> io::Result<()> {
        let (mut encoder, _) = self.wait()?;
        encoder.write_all(last_block)?;
        self.output.write_all(&encoder.finish()?)?;
        self.output.flush()
    }

    fn wait(&mut self) -> io::Result<Tools> {
        match self.packing.take() {
            Some(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            None => Ok((GzEncoder::new(Vec::new(), Compression::fast()), Vec::new())),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::read_to_string;

    use flate2::read::GzDecoder;

    #[test]
    fn blocks_make_one_stream() {
        let (mut packed, mut block) = (Vec::new(), Vec::new());
        let mut gzip = super::Gzip::new(&mut packed);
        for text in ["one ", "two ", "three "] {
            block.extend(text.as_bytes());
            gzip.add(&mut block).unwrap();
        }
        gzip.finish(b"four").unwrap();
        assert_eq!(read_to_string(GzDecoder::new(&packed[..])).unwrap(), "one two three four");
    }
}
