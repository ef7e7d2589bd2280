//! The samplers that must call into the VM. Each has a Java thread of its own while it runs, since
//! such a call can wait for a collection.

mod safepoint;
mod unmounted;

use std::sync::Mutex;
use std::time::{Duration, Instant};

use cupper_capture::Purpose;

use self::unmounted::Picks;
use crate::contain::{callback, lock, say};
use crate::java::Java;
use crate::periods::Periods;
use crate::{Agent, own_thread};

const PURPOSES: [Purpose; 2] = [Purpose::Safepoint, Purpose::Unmounted];
/// How soon a probe notices that it is no longer wanted.
const LONGEST_SLEEP: Duration = Duration::from_millis(50);
/// A probe pauses at least this many times as long as it has computed.
const REST: u32 = 50;

#[derive(Default)]
pub struct Probes {
    /// What is wanted, and which probes have a thread.
    state: Mutex<(Periods, [bool; PURPOSES.len()])>,
    picks: Mutex<Picks>,
}

/// Takes one round.
type Round<'a> = Box<dyn FnMut() + 'a>;

impl Probes {
    pub fn set_periods(&self, agent: &'static Agent, periods: Periods) {
        let (wanted, running) = &mut *lock(&self.state);
        if std::mem::replace(wanted, periods).get(Purpose::Unmounted).is_none() {
            *lock(&self.picks) = Picks::default();
        }
        for (index, purpose) in PURPOSES.into_iter().enumerate() {
            if periods.get(purpose).is_some() && !running[index] {
                let spawned = own_thread::spawn(agent, "cupper probe", move || run(agent, index));
                running[index] = spawned
                    .inspect_err(|error| say(format_args!("cannot start a thread: {error}")))
                    .is_ok();
            }
        }
    }

    /// Queues the weights that have gathered since the last round.
    pub fn settle(&self, agent: &Agent) {
        if lock(&self.state).0.get(Purpose::Unmounted).is_some() {
            lock(&self.picks).tally(agent);
        }
    }

    /// With none, the probe must end.
    fn period(&self, index: usize) -> Option<Duration> {
        let (wanted, running) = &mut *lock(&self.state);
        let period = wanted.get(PURPOSES[index]);
        running[index] = period.is_some();
        period
    }
}

fn run(agent: &'static Agent, index: usize) {
    let java = Java::attach(agent);
    let round = java.as_ref().and_then(|java| match PURPOSES[index] {
        Purpose::Safepoint => Some(safepoint::probe(agent, java)),
        _ => unmounted::probe(agent, java),
    });
    let mut round = round.unwrap_or(Box::new(|| {}));
    let mut due = Instant::now();
    while let Some(period) = agent.probes.period(index) {
        if Instant::now() >= due {
            let cpu = crate::clock::thread_cpu();
            callback(|_| round());
            let rest = Duration::from_nanos(crate::clock::thread_cpu() - cpu) * REST;
            due = Instant::now() + period.max(rest).mul_f64(0.5 + fastrand::f64());
        }
        std::thread::sleep(due.saturating_duration_since(Instant::now()).min(LONGEST_SLEEP));
    }
}
