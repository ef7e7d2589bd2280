//! The triggers that are no clock: allocations, locks and perf events. Each is in the JVM's way only
//! while a recording wants it.

mod current;
pub mod heap;
pub mod locks;
pub mod malloc;
pub mod native;
mod native_locks;
mod park;
pub mod perf;
mod sieve;

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use cupper_capture::Purpose;
use cupper_control::{Event, Options};
use cupper_jfr::{Counter, Kind};

pub use self::current::spare_current_thread;
use crate::Agent;
use crate::contain::say;
use crate::java::Java;

/// Each trigger is thinned to about one sample in this time.
pub const LEAST_GAP: Duration = Duration::from_micros(250);

/// What one or more recordings want.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Triggers {
    /// How much makes a sample. [`Event::Live`] counts as [`Event::Alloc`].
    amounts: BTreeMap<Event, u64>,
    /// Whether sampled objects and blocks are followed to their end. A pause does not stop that.
    pub tracks_objects: bool,
    pub tracks_blocks: bool,
    /// Whether a perf event takes the place of the CPU timers.
    pub has_cpu_clock: bool,
    has_kernel: bool,
    gap: Option<Duration>,
}

/// What the samples for `purpose` measure, if no clock triggers them.
pub fn kind_of(purpose: Purpose) -> Option<Kind> {
    Some(match purpose {
        Purpose::Alloc => Kind::Alloc,
        Purpose::Monitor | Purpose::Park => Kind::Lock,
        Purpose::Malloc => Kind::Malloc,
        Purpose::NativeLock => Kind::NativeLock,
        Purpose::Counter(index) => Kind::Counter(Counter::all().nth(index.into())?),
        _ => return None,
    })
}

/// Makes a sample of `frame_count` frames count as several against its trigger's rate limit, since the cost
/// of a sample grows with its depth.
pub fn charge_for_depth(purpose: Purpose, frame_count: usize) {
    const FRAMES_PER_SAMPLE: usize = 128;
    let sieve = match purpose {
        _ if frame_count < FRAMES_PER_SAMPLE => return,
        Purpose::Alloc => &heap::SIEVE,
        Purpose::Monitor | Purpose::Park => &locks::SIEVE,
        Purpose::Malloc => &malloc::SIEVE,
        Purpose::NativeLock => &native_locks::SIEVE,
        _ => return,
    };
    sieve.add_cost((frame_count / FRAMES_PER_SAMPLE) as u64);
}

/// Those of its kinds of sample that no clock triggers.
pub fn kinds_of(options: &Options) -> impl Iterator<Item = Kind> {
    let kinds = options.events.iter().filter_map(|&event| match event {
        Event::Alloc => Some(Kind::Alloc),
        Event::Live => Some(Kind::Live),
        Event::Lock => Some(Kind::Lock),
        Event::NativeMem => Some(Kind::Malloc),
        Event::NativeLock => Some(Kind::NativeLock),
        Event::Counter(counter) => Some(Kind::Counter(counter)),
        _ => None,
    });
    kinds.chain((options.wants(Event::NativeMem) && !options.no_free).then_some(Kind::Leak))
}

impl Triggers {
    /// `gap` is what the budget affords.
    pub fn of(options: &Options, is_paused: bool, gap: Duration) -> Self {
        let mut triggers = Self {
            tracks_objects: options.wants(Event::Live),
            tracks_blocks: kinds_of(options).any(|kind| kind == Kind::Leak),
            has_cpu_clock: options.wants(Event::CpuClock) && !is_paused,
            ..Self::default()
        };
        options
            .triggers()
            .filter(|_| !is_paused)
            .for_each(|(event, amount)| triggers.add(event, amount));
        triggers.has_kernel = !options.user_only && triggers.perf_events().next().is_some();
        triggers.gap = (!triggers.amounts.is_empty()).then_some(gap.max(LEAST_GAP));
        triggers
    }

    /// What serves both.
    pub fn finest(mut self, other: &Self) -> Self {
        other.amounts.iter().for_each(|(&event, &amount)| self.add(event, amount));
        self.tracks_objects |= other.tracks_objects;
        self.tracks_blocks |= other.tracks_blocks;
        self.has_cpu_clock |= other.has_cpu_clock;
        self.has_kernel |= other.has_kernel;
        Self { gap: self.gap.into_iter().chain(other.gap).min(), ..self }
    }

    /// The least time between two samples of a trigger, on average, if any is on.
    pub fn gap(&self) -> Option<Duration> {
        self.gap
    }

    pub fn is_on(&self) -> bool {
        *self != Self::default()
    }

    /// Refuses what this JVM or this machine will not give. Call [`replace`](Self::replace) afterwards
    /// in any case.
    pub fn prepare(&self, agent: &Agent, running: &Self) -> Result<()> {
        perf::specs(&running.clone().finest(self), Some(Duration::from_secs(1)))?;
        if self.amounts.contains_key(&Event::Alloc) {
            let _attached = Java::enter(agent);
            heap::take(agent)?;
        }
        Ok(())
    }

    /// Sets the hooks that `wanted` needs, and takes out the others. Those in the VM wait for its start.
    pub fn replace(&mut self, agent: &Agent, wanted: Self) {
        let amount = |event| wanted.amounts.get(&event).copied();
        let gap = wanted.gap.unwrap_or(LEAST_GAP);
        malloc::set(amount(Event::NativeMem), wanted.tracks_blocks, gap);
        native_locks::set(amount(Event::NativeLock), gap);
        let has_malloc = amount(Event::NativeMem).is_some() || wanted.tracks_blocks;
        let results = [
            native::set(agent, [has_malloc, amount(Event::NativeLock).is_some()]),
            heap::set(agent, amount(Event::Alloc), wanted.tracks_objects, gap),
            locks::set(agent, amount(Event::Lock), gap),
        ];
        results
            .into_iter()
            .filter_map(Result::err)
            .for_each(|error| say(format_args!("{error:#}")));
        *self = wanted;
    }

    /// Called once a second.
    pub fn keep_up(&self) {
        [&heap::SIEVE, &locks::SIEVE, &malloc::SIEVE, &native_locks::SIEVE]
            .iter()
            .for_each(|sieve| sieve.relax());
        native::catch_up();
    }

    fn add(&mut self, event: Event, amount: u64) {
        let known = self.amounts.entry(if event == Event::Live { Event::Alloc } else { event });
        known.and_modify(|known| *known = amount.min(*known)).or_insert(amount);
    }

    /// With their periods, of which the CPU clock's is not known here.
    fn perf_events(&self) -> impl Iterator<Item = (Event, Option<u64>)> {
        let counters = self.amounts.iter().filter(|(event, _)| matches!(event, Event::Counter(_)));
        let clock = self.has_cpu_clock.then_some((Event::CpuClock, None));
        clock.into_iter().chain(counters.map(|(&event, &period)| (event, Some(period))))
    }
}
