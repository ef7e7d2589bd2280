//! What weights count, and how they are written for people.

/// What the weights of a series count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Unit {
    /// Time.
    #[default]
    Nanoseconds,
    /// Memory.
    Bytes,
    /// Things that happened or were made, such as page faults or objects.
    Count,
    /// Only the samples, since the input does not say what one stands for.
    Samples,
}

impl Unit {
    /// `nanoseconds`, `bytes`, `count` or `samples`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Nanoseconds => "nanoseconds",
            Self::Bytes => "bytes",
            Self::Count => "count",
            Self::Samples => "samples",
        }
    }

    /// What a column of its amounts is headed.
    pub fn heading(self) -> &'static str {
        match self {
            Self::Nanoseconds => "Time",
            Self::Bytes => "Size",
            Self::Count => "Count",
            Self::Samples => "Samples",
        }
    }

    /// Such as `3.25 s`, `12.0 MB` or `17`.
    pub fn format(self, amount: u64) -> String {
        match (self, amount as f64) {
            (Self::Nanoseconds, _) => format_nanos(amount),
            (Self::Bytes, ..1e3) => format!("{amount} B"),
            (Self::Bytes, bytes @ ..999.95e3) => format!("{:.1} kB", bytes / 1e3),
            (Self::Bytes, bytes @ ..999.95e6) => format!("{:.1} MB", bytes / 1e6),
            (Self::Bytes, bytes) => format!("{:.2} GB", bytes / 1e9),
            (Self::Count | Self::Samples, _) => amount.to_string(),
        }
    }
}

/// A span of time for people, such as `10.0 ms` or `3.25 s`.
pub fn format_nanos(nanos: u64) -> String {
    match nanos as f64 {
        nanos @ 1.0..99.95e3 => format!("{:.1} µs", nanos / 1e3),
        nanos @ ..999.95e6 => format!("{:.1} ms", nanos / 1e6),
        nanos => format!("{:.2} s", nanos / 1e9),
    }
}
