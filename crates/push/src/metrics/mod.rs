//! What has been sent and dropped, and how the agents are doing.

mod exposition;

use std::collections::BTreeMap;
use std::fmt;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, anyhow};
use cupper_profile::Profile;
use tiny_http::{Header, Response, Server};

use crate::Parcel;

/// Counters that all threads share.
#[derive(Clone, Default)]
pub struct Metrics(Arc<Mutex<Counters>>);

/// A number of profiles, and of the samples in them.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    /// Each is one request.
    pub profiles: u64,
    /// Those of a damaged file are not known.
    pub samples: u64,
}

/// Why a profile was dropped.
#[derive(Clone, Copy)]
pub(crate) enum Loss {
    Refused,
    SpoolFull,
    WriteFailed,
    Damaged,
}

impl Loss {
    const NAMES: [&str; 4] = ["refused", "spool_full", "write_failed", "damaged"];
}

#[derive(Default)]
struct Counters {
    sent: Tally,
    sent_bytes: u64,
    last_success: Duration,
    retries: u64,
    dropped: [Tally; Loss::NAMES.len()],
    waiting: usize,
    waiting_bytes: u64,
    attach_failures: u64,
    /// By service and process id.
    jvms: BTreeMap<(String, i32), Health>,
}

/// Sums over the recordings of one JVM.
struct Health {
    expiry: Instant,
    process_cpu: u64,
    profiler_cpu: u64,
    events: BTreeMap<String, EventHealth>,
}

#[derive(Default)]
struct EventHealth {
    samples: u64,
    /// These are in the event's unit.
    sampled: u64,
    lost: u64,
    broken: u64,
}

impl Tally {
    /// Counts one more profile.
    pub fn add(&mut self, samples: u64) {
        (self.profiles, self.samples) = (self.profiles + 1, self.samples.saturating_add(samples));
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let ending = |count| if count == 1 { "" } else { "s" };
        let Self { profiles, samples } = *self;
        write!(f, "{profiles} profile{} of {samples} sample{}", ending(profiles), ending(samples))
    }
}

impl Metrics {
    /// Answers `GET /metrics` at `address` from now on, and returns where that is.
    pub fn serve(&self, address: SocketAddr) -> Result<SocketAddr> {
        let server = Server::http(address)
            .map_err(|cause| anyhow!("cannot serve metrics at {address}: {cause}"))?;
        let (metrics, bound) = (self.clone(), server.server_addr().to_ip().unwrap_or(address));
        let media_type: Header = exposition::CONTENT_TYPE.parse().expect("a valid header");
        std::thread::Builder::new().name("cupper metrics".into()).spawn(move || {
            for request in server.incoming_requests() {
                let response = match request.url().split('?').next() {
                    Some("/metrics") => Response::from_string(exposition::of(&metrics.counters()))
                        .with_header(media_type.clone()),
                    _ => Response::from_string("see /metrics\n").with_status_code(404),
                };
                let _ = request.respond(response);
            }
        })?;
        Ok(bound)
    }

    /// What the back end has accepted.
    pub fn sent(&self) -> Tally {
        self.counters().sent
    }

    /// What will never arrive.
    pub fn dropped(&self) -> Tally {
        self.counters().dropped.iter().fold(Tally::default(), |sum, part| Tally {
            profiles: sum.profiles + part.profiles,
            samples: sum.samples.saturating_add(part.samples),
        })
    }

    /// Counts a JVM that could not be recorded.
    pub fn count_attach_failure(&self) {
        self.counters().attach_failures += 1;
    }

    /// Takes in a JVM's latest recording. The JVM is forgotten unless another comes within `lifetime`.
    pub fn observe(&self, service: &str, pid: i32, profile: &Profile, lifetime: Duration) {
        let (expiry, jvms) = (Instant::now() + lifetime, &mut self.counters().jvms);
        let new = Health { expiry, process_cpu: 0, profiler_cpu: 0, events: BTreeMap::new() };
        let health = jvms.entry((service.into(), pid)).or_insert(new);
        let add = |sum: &mut u64, amount| *sum = sum.saturating_add(amount);
        health.expiry = expiry;
        add(&mut health.process_cpu, profile.main().trust.charged);
        add(&mut health.profiler_cpu, profile.main().trust.profiler);
        for series in profile.series() {
            let (event, trust) =
                (health.events.entry(series.name.clone()).or_default(), &series.trust);
            add(&mut event.samples, trust.samples);
            add(&mut event.sampled, trust.sampled);
            add(&mut event.lost, trust.due() - trust.sampled);
            add(&mut event.broken, trust.broken());
        }
    }

    pub(crate) fn count_delivery(&self, parcel: &Parcel) {
        let counters = &mut *self.counters();
        counters.sent.add(parcel.samples);
        counters.sent_bytes += parcel.body.len() as u64;
        counters.last_success = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    }

    pub(crate) fn count_retry(&self) {
        self.counters().retries += 1;
    }

    pub(crate) fn count_loss(&self, loss: Loss, samples: u64) {
        self.counters().dropped[loss as usize].add(samples);
    }

    pub(crate) fn set_waiting(&self, profiles: usize, bytes: u64) {
        let counters = &mut *self.counters();
        (counters.waiting, counters.waiting_bytes) = (profiles, bytes);
    }

    fn counters(&self) -> MutexGuard<'_, Counters> {
        let (mut counters, now) =
            (self.0.lock().unwrap_or_else(PoisonError::into_inner), Instant::now());
        counters.jvms.retain(|_, health| health.expiry > now);
        counters
    }
}
