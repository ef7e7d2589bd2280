//! The thread that empties the queue. Only it ever waits for the back end.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use cupper_analysis::say;

use crate::backoff::Backoff;
use crate::client::{Setback, Verdict};
use crate::metrics::Loss;
use crate::queue::{Claim, Queue};
use crate::{Client, Metrics, Parcel};

/// How often to look for what other processes have left, and the most often that trouble is logged.
const MINUTE: Duration = Duration::from_secs(60);

/// Sends parcels in the background, from a folder that outlives the process.
pub struct Courier(Arc<Post>);

struct Post {
    state: Mutex<State>,
    changed: Condvar,
    metrics: Metrics,
}

struct State {
    queue: Queue,
    backoff: Backoff,
    /// Nothing is sent before the end of our own pause, nor of the one that the server has asked for.
    own_pause: Instant,
    asked_pause: Instant,
    is_failing: bool,
    /// When each kind of trouble was last logged.
    complaints: HashMap<&'static str, Instant>,
}

impl Courier {
    /// Starts on what `folder` holds already. Beyond `limit` bytes there, the oldest is dropped.
    pub fn start(client: Client, folder: &Path, limit: u64, metrics: Metrics) -> Result<Self> {
        let queue = Queue::open(folder, limit, metrics.clone())
            .with_context(|| format!("cannot use {folder:?}"))?;
        let state = Mutex::new(State {
            queue,
            backoff: Backoff::default(),
            own_pause: Instant::now(),
            asked_pause: Instant::now(),
            is_failing: false,
            complaints: HashMap::new(),
        });
        let post = Arc::new(Post { state, changed: Condvar::new(), metrics });
        let courier = Self(post.clone());
        std::thread::Builder::new().name("cupper push".into()).spawn(move || post.run(&client))?;
        Ok(courier)
    }

    /// Queues `parcel`, or else counts it as dropped.
    pub fn post(&self, parcel: &Parcel) {
        let mut state = self.0.state();
        if let Err(error) = state.queue.put(parcel) {
            self.0.metrics.count_loss(Loss::WriteFailed, parcel.samples);
            state.complain(
                "cannot write to the spool, so a profile is dropped",
                format_args!("{error}"),
            );
        }
        self.0.changed.notify_all();
    }

    /// Counts a recording that could not be read as dropped.
    pub fn give_up(&self, cause: &anyhow::Error) {
        self.0.metrics.count_loss(Loss::Damaged, 0);
        self.0.state().complain("a recording is dropped", format_args!("{cause:#}"));
    }

    /// Tries at once, and waits at most `patience` for the queue to empty. Returns how many still wait.
    pub fn flush(&self, patience: Duration) -> usize {
        let mut state = self.0.state();
        (state.backoff, state.own_pause) = (Backoff::default(), Instant::now());
        self.0.changed.notify_all();
        let patience = match state.asked_pause.saturating_duration_since(Instant::now()) {
            pause if pause > patience => Duration::ZERO,
            _ => patience,
        };
        let waited =
            self.0.changed.wait_timeout_while(state, patience, |state| state.queue.len() > 0);
        waited.unwrap_or_else(PoisonError::into_inner).0.queue.len()
    }
}

impl Post {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn run(&self, client: &Client) {
        let mut next_survey = Instant::now() + MINUTE;
        loop {
            let (mut state, now) = (self.state(), Instant::now());
            if now >= next_survey {
                let _ = state.queue.survey();
                next_survey = now + MINUTE;
            }
            let resumption = Some(state.own_pause.max(state.asked_pause)).filter(|end| *end > now);
            match resumption.is_none().then(|| state.queue.next()).flatten() {
                Some(claim) => {
                    drop(state);
                    let verdict = client.send(&claim.parcel);
                    self.settle(client, claim, verdict);
                }
                None => {
                    self.changed.notify_all();
                    drop(self.changed.wait_timeout(state, resumption.unwrap_or(next_survey) - now));
                }
            }
        }
    }

    fn settle(&self, client: &Client, claim: Claim, verdict: Verdict) {
        let (state, endpoint) = (&mut *self.state(), &client.endpoint);
        match verdict {
            Verdict::Later(Setback { cause, pause, is_suspect }) => {
                self.metrics.count_retry();
                state.own_pause = Instant::now() + state.backoff.next();
                state.asked_pause = Instant::now() + pause.unwrap_or_default();
                state.is_failing |= state
                    .complain("profiles wait in the spool", format_args!("{endpoint}: {cause}"));
                return state.queue.put_back(claim, is_suspect);
            }
            Verdict::Refused(cause) => {
                self.metrics.count_loss(Loss::Refused, claim.parcel.samples);
                state.complain(
                    "a profile is refused and dropped",
                    format_args!("{endpoint}: {cause}"),
                );
            }
            Verdict::Accepted(warning) => {
                self.metrics.count_delivery(&claim.parcel);
                if std::mem::take(&mut state.is_failing) {
                    say(format_args!("{endpoint} takes profiles again"));
                }
                warning
                    .map(|warning| state.complain("the back end warns", format_args!("{warning}")));
            }
        }
        state.backoff = Backoff::default();
        state.queue.remove(claim);
    }
}

impl State {
    /// The log is often the application's, so this is sparing. Returns whether it has said anything.
    fn complain(&mut self, trouble: &'static str, cause: std::fmt::Arguments) -> bool {
        let is_due = self.complaints.get(trouble).is_none_or(|time| time.elapsed() >= MINUTE);
        if is_due {
            self.complaints.insert(trouble, Instant::now());
            say(format_args!("{trouble}: {cause}"));
        }
        is_due
    }
}
