//! Sends profiles to an OpenTelemetry Collector or to Pyroscope.
//!
//! ```text
//! Inbox ───────► Batch ─────────► Parcel ────► Queue ──────► Courier ───► Client
//! finished       one event, one   a request's  on disk,      retries,     one HTTP
//! recordings     stretch of time  bytes        bounded       and counts   exchange
//! ```
//!
//! The inbox and the queue are folders that several processes may share. Whoever holds a file's lock
//! owns it, so what a dead process has left goes to the next one. Credentials are added by the client,
//! and are in no file.

#![forbid(unsafe_code)]

mod backoff;
mod batch;
mod client;
mod courier;
mod endpoint;
mod headers;
mod inbox;
mod measure;
mod metrics;
mod otlp;
mod parcel;
mod protocol;
mod pyroscope;
mod queue;
mod resource;
mod settings;
mod tls;
mod variables;

pub use batch::{Batches, Timing};
pub use client::Client;
pub use courier::Courier;
pub use endpoint::Endpoint;
pub use headers::TOKEN_VARIABLE;
pub use inbox::{Inbox, Origin, Take};
pub use metrics::{Metrics, Tally};
pub use parcel::Parcel;
pub use protocol::Protocol;
pub use resource::Resource;
pub use settings::Settings;
pub use variables::Variables;

/// The same bytes give the same id, by which a back end can know a request that it has seen before.
fn fingerprint(parts: &[&[u8]]) -> [u8; 16] {
    let mut digest = ring::digest::Context::new(&ring::digest::SHA256);
    for part in parts {
        digest.update(&(part.len() as u64).to_le_bytes());
        digest.update(part);
    }
    *digest.finish().as_ref().first_chunk().expect("SHA-256 has 32 bytes")
}

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        cases: 64,
        ..Default::default()
    }
}
