//! The messages of pprof's `profile.proto`. The profile itself is read and written a field at a time.

/// The numbers of the profile's fields.
pub mod field {
    pub const SAMPLE_TYPE: u8 = 1;
    pub const SAMPLE: u8 = 2;
    pub const LOCATION: u8 = 4;
    pub const FUNCTION: u8 = 5;
    pub const STRING: u8 = 6;
    pub const TIME: u8 = 9;
    pub const DURATION: u8 = 10;
    pub const PERIOD_TYPE: u8 = 11;
    pub const PERIOD: u8 = 12;
    pub const COMMENT: u8 = 13;
    pub const DEFAULT_SAMPLE_TYPE: u8 = 14;
    pub const LAST: u8 = 15;
}

/// The labels that say a sample's thread and its state.
pub const THREAD: &str = "thread";
pub const STATE: &str = "state";
/// The program's own labels that have those keys, and their keys in pprof.
pub const RENAMED: [(&str, &str); 2] = [(THREAD, "label.thread"), (STATE, "label.state")];

/// How a field's value is encoded, in the low three bits of its key.
pub const NUMBER: u8 = 0;
pub const BYTES: u8 = 2;

#[derive(Clone, PartialEq, prost::Message)]
pub struct ValueType {
    #[prost(uint64, tag = "1")]
    pub name: u64,
    #[prost(uint64, tag = "2")]
    pub unit: u64,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Sample {
    /// Innermost first.
    #[prost(uint64, repeated, tag = "1")]
    pub locations: Vec<u64>,
    #[prost(int64, repeated, tag = "2")]
    pub values: Vec<i64>,
    #[prost(message, repeated, tag = "3")]
    pub labels: Vec<Label>,
}

impl Sample {
    /// The number of that field.
    pub const LOCATIONS: u8 = 1;
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Label {
    #[prost(uint64, tag = "1")]
    pub key: u64,
    #[prost(uint64, tag = "2")]
    pub text: u64,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Location {
    #[prost(uint64, tag = "1")]
    pub id: u64,
    #[prost(uint64, tag = "3")]
    pub address: u64,
    /// Innermost first: all but the last are inlined.
    #[prost(message, repeated, tag = "4")]
    pub lines: Vec<Line>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Line {
    #[prost(uint64, tag = "1")]
    pub function: u64,
    #[prost(int64, tag = "2")]
    pub line: i64,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Function {
    #[prost(uint64, tag = "1")]
    pub id: u64,
    #[prost(uint64, tag = "2")]
    pub name: u64,
    #[prost(uint64, tag = "3")]
    pub system_name: u64,
}
