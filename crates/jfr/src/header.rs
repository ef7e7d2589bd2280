//! A chunk's header, the only part of a file in fixed-width, big-endian numbers.

const MAGIC: &[u8; 4] = b"FLR\0";
const VERSION: [u8; 4] = [0, 2, 0, 1];
/// The state byte is always "finished", since the JDK's tools show nothing of an unfinished chunk.
/// The flag says that integers are compressed.
const STATE_AND_FLAGS: [u8; 4] = [0, 0, 0, 1];

pub(crate) const METADATA_EVENT: u64 = 0;
pub(crate) const CHECKPOINT_EVENT: u64 = 1;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Header {
    /// The major and minor numbers, as read.
    pub version: (u16, u16),
    pub size: u64,
    /// The offset of the last checkpoint, which links to the one before it.
    pub checkpoint: u64,
    pub metadata: u64,
    pub start_nanos: u64,
    pub duration_nanos: u64,
    pub start_ticks: u64,
    pub ticks_per_second: u64,
}

impl Header {
    pub const LENGTH: usize = 68;

    /// The format of the chunk that `bytes` begin, if they begin one.
    pub fn version(bytes: &[u8]) -> Option<(u16, u16)> {
        let ([major, minor, ..], _) = bytes.strip_prefix(MAGIC)?.as_chunks() else { return None };
        Some((u16::from_be_bytes(*major), u16::from_be_bytes(*minor)))
    }

    /// The header in `bytes`, if they are one that this crate can read.
    pub fn decode(bytes: &[u8; Self::LENGTH]) -> Option<Self> {
        let version = Self::version(bytes).filter(|(major, _)| (1..=2).contains(major))?;
        let (numbers, _) = bytes[MAGIC.len() + VERSION.len()..].as_chunks();
        let [
            size,
            checkpoint,
            metadata,
            start_nanos,
            duration_nanos,
            start_ticks,
            ticks_per_second,
        ] = std::array::from_fn(|index| u64::from_be_bytes(numbers[index]));
        Some(Self {
            version,
            size,
            checkpoint,
            metadata,
            start_nanos,
            duration_nanos,
            start_ticks,
            ticks_per_second,
        })
    }

    pub fn encode(&self) -> Vec<u8> {
        let Self {
            size,
            checkpoint,
            metadata,
            start_nanos,
            duration_nanos,
            start_ticks,
            ticks_per_second,
            ..
        } = *self;
        let numbers = [
            size,
            checkpoint,
            metadata,
            start_nanos,
            duration_nanos,
            start_ticks,
            ticks_per_second,
        ];
        [MAGIC, &VERSION[..], numbers.map(u64::to_be_bytes).as_flattened(), &STATE_AND_FLAGS]
            .concat()
    }

    pub fn span(&self) -> std::ops::Range<u64> {
        self.start_nanos..self.start_nanos.saturating_add(self.duration_nanos)
    }

    pub fn nanos(&self, ticks: u64) -> u64 {
        match self.ticks_per_second {
            1_000_000_000 => ticks,
            rate => (ticks as i64 as f64 * (1e9 / rate.max(1) as f64)) as i64 as u64,
        }
    }

    /// Converts a signed duration. A negative one, from a clock that went back, is zero.
    pub fn duration_nanos(&self, ticks: u64) -> u64 {
        self.nanos((ticks as i64).max(0) as u64)
    }

    pub fn time(&self, ticks: u64) -> u64 {
        self.start_nanos.wrapping_add(self.nanos(ticks.wrapping_sub(self.start_ticks)))
    }
}
