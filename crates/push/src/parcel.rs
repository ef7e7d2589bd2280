//! A request that is ready to go.

use std::io::{self, Read};

use flate2::read::GzDecoder;

/// One profile in a back end's format. It holds no credentials.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Parcel {
    /// When its profile begins, in nanoseconds since the Unix epoch.
    pub(crate) time: u64,
    /// How many samples it stands for.
    pub samples: u64,
    /// What it adds to the URL.
    pub(crate) query: String,
    /// Gzipped.
    pub(crate) body: Vec<u8>,
}

impl Parcel {
    pub(crate) fn unpacked(&self) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        GzDecoder::new(&self.body[..]).read_to_end(&mut bytes).map(|_| bytes)
    }

    /// A gzip stream ends with this.
    pub(crate) fn unpacked_size(&self) -> u32 {
        self.body.last_chunk().copied().map_or(0, u32::from_le_bytes)
    }

    /// A line of text, and then the body.
    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        let Self { time, samples, query, body } = self;
        [format!("{time} {samples} {} {query}\n", body.len()).as_bytes(), body].concat()
    }

    /// Nothing for a file that a power cut has cut short.
    pub(crate) fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (line, body) = bytes.split_at(bytes.iter().position(|byte| *byte == b'\n')?);
        let (mut words, body) = (str::from_utf8(line).ok()?.splitn(4, ' '), body[1..].to_vec());
        let mut number = || words.next()?.parse::<u64>().ok();
        let (time, samples, length) = (number()?, number()?, number()?);
        let query = words.next()?.into();
        (length == body.len() as u64).then_some(Self { time, samples, query, body })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn a_whole_file_reads_back_and_a_part_does_not(
            (time, samples, body) in any::<(u64, u64, Vec<u8>)>(),
            query in "[!-~]*",
            cut in any::<prop::sample::Index>(),
        ) {
            let parcel = Parcel { time, samples, query, body };
            let bytes = parcel.to_bytes();
            prop_assert_eq!(Parcel::from_bytes(&bytes), Some(parcel));
            prop_assert_eq!(Parcel::from_bytes(&bytes[..cut.index(bytes.len())]), None);
        }
    }
}
