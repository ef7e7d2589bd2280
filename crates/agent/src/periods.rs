//! How often each sampler runs.

use std::num::NonZero;
use std::time::Duration;

use cupper_capture::Purpose;
use cupper_control::{Event, Options};
use cupper_jfr::Kind;

use crate::budget::Intervals;

/// Delivering a signal takes microseconds, so a shorter period would leave a thread little time of its own.
const MIN_PERIOD: Duration = Duration::from_micros(100);

/// Nothing for a sampler that is off.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Periods([Option<Duration>; Purpose::CLOCKED.len()]);

/// The samplers whose samples are each of [`Kind::CLOCKED`].
const RECORDED: [Purpose; Kind::CLOCKED.len()] =
    [Purpose::Cpu, Purpose::Wall, Purpose::Java, Purpose::Native, Purpose::Safepoint];

/// What the samples for `purpose` measure, if a clock triggers them and they are a recording's.
pub fn kind_of(purpose: Purpose) -> Option<Kind> {
    let purpose = if purpose == Purpose::Unmounted { Purpose::Wall } else { purpose };
    RECORDED.iter().position(|&recorded| recorded == purpose).map(|index| Kind::CLOCKED[index].0)
}

impl Periods {
    /// What `options` ask for with the CPUs that are usable now, but none below `min_intervals`.
    pub fn of(options: &Options, min_intervals: &Intervals) -> Self {
        let cpus = || std::thread::available_parallelism().map_or(1, NonZero::get);
        Self(Purpose::CLOCKED.map(|purpose| {
            let interval = match purpose {
                Purpose::Cpu => {
                    options.interval_of(Event::Cpu).or(options.interval_of(Event::CpuClock))
                }
                Purpose::Wall => options.interval_of(Event::Wall),
                Purpose::Unmounted => {
                    options.interval_of(Event::Wall).filter(|_| options.unmounted)
                }
                Purpose::Java => options.interval_of(Event::Exec),
                Purpose::Native => options.native_interval(),
                Purpose::Safepoint => options.interval_of(Event::Safepoint),
                Purpose::Code => options.interval_of(Event::Code),
                _ => None,
            };
            let period = interval?.period(|| if purpose == Purpose::Cpu { cpus() } else { 1 });
            Some(period.max(min_intervals.get(purpose)).max(MIN_PERIOD))
        }))
    }

    pub fn only(purpose: Purpose, period: Option<Duration>) -> Self {
        Self(Purpose::CLOCKED.map(|each| period.filter(|_| each == purpose)))
    }

    pub fn without(self, purpose: Purpose) -> Self {
        Self(Purpose::CLOCKED.map(|each| self.get(each).filter(|_| each != purpose)))
    }

    pub fn get(&self, purpose: Purpose) -> Option<Duration> {
        self.0[purpose.clock()?]
    }

    /// The shortest of all, if any sampler is on.
    pub fn shortest(&self) -> Option<Duration> {
        self.0.into_iter().flatten().min()
    }

    /// What serves both.
    pub fn finest(self, other: Self) -> Self {
        Self(
            Purpose::CLOCKED
                .map(|purpose| self.get(purpose).into_iter().chain(other.get(purpose)).min()),
        )
    }

    /// Each kind of sample that is taken, with its name and period.
    pub fn kinds(&self) -> impl Iterator<Item = (Kind, &'static str, Duration)> {
        Kind::CLOCKED
            .into_iter()
            .zip(RECORDED)
            .filter_map(|((kind, name), purpose)| Some((kind, name, self.get(purpose)?)))
    }

    /// As a recording notes them.
    pub fn nanos(&self) -> [u64; Kind::CLOCKED.len()] {
        RECORDED.map(|purpose| self.get(purpose).unwrap_or_default().as_nanos() as u64)
    }
}
