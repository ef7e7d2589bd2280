//! The flight recorder's storage: a folder of files that are written in turn, and then over again.

use std::fs::{DirBuilder, File};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;
use std::str::FromStr;
use std::time::Duration;
use std::{fmt, io};

use crate::values::parse_size;
use crate::{BadOption, parse_duration, refuse};

/// All but the one that is being written are full.
const SEGMENTS: u32 = 9;
const LEAST_SIZE: u64 = 1_000_000;

/// How much of the recent past a recording holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keep {
    /// At least this much time.
    Time(Duration),
    /// At most this many bytes.
    Size(u64),
}

impl Keep {
    /// Whether a file of the ring is full, at this age and with this size after one more flush.
    pub fn is_full(self, age: Duration, size: u64) -> bool {
        match self {
            Self::Time(time) => age >= time / (SEGMENTS - 1),
            Self::Size(bytes) => size >= bytes / u64::from(SEGMENTS),
        }
    }
}

impl FromStr for Keep {
    type Err = BadOption;

    /// `10m` is minutes: a size ends in `B`.
    fn from_str(text: &str) -> Result<Self, BadOption> {
        match (text.trim().ends_with(['b', 'B']).then(|| parse_size(text)), parse_duration(text)) {
            (Some(Some(bytes @ LEAST_SIZE..)), _) => Ok(Self::Size(bytes)),
            (None, Ok(_)) if text.trim().ends_with('M') => {
                refuse!("{text:?} is ambiguous: write m for minutes or MB for megabytes")
            }
            (None, Ok(time)) => Ok(Self::Time(time)),
            _ => refuse!(
                "{text:?} is neither a time such as 10m nor a size of 1MB or more, such as 200MB"
            ),
        }
    }
}

impl fmt::Display for Keep {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Time(time) => {
                write!(f, "{}", humantime::format_duration(*time).to_string().replace(' ', ""))
            }
            Self::Size(bytes) if bytes % 1_000_000 == 0 => write!(f, "{}MB", bytes / 1_000_000),
            Self::Size(bytes) => write!(f, "{bytes}B"),
        }
    }
}

/// Makes `folder`, and in it the files of a ring or else a single one, all private to their owner.
pub fn create_ring(folder: &Path, keep: Option<Keep>) -> io::Result<Vec<File>> {
    DirBuilder::new().mode(0o700).create(folder)?;
    let create = |index| {
        File::options()
            .read(true)
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(folder.join(format!("{index}.jfr")))
    };
    (0..keep.map_or(1, |_| SEGMENTS)).map(create).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_and_sizes_are_told_apart() {
        let minutes = Keep::Time(Duration::from_secs(600));
        for (text, keep) in [
            ("10m", minutes),
            ("10 Min", minutes),
            ("200MB", Keep::Size(200_000_000)),
            ("1.5 gib", Keep::Size(3 << 29)),
        ] {
            assert_eq!((text.parse(), keep.to_string().parse()), (Ok(keep), Ok(keep)), "{text}");
        }
        assert!("200M".parse::<Keep>().unwrap_err().to_string().contains("ambiguous"));
        assert!(["200", "1KB", "0s"].iter().all(|text| text.parse::<Keep>().is_err()));
    }
}
