use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

use crate::{BadOption, parse_duration, refuse};

const PERIODS: RangeInclusive<Duration> = Duration::from_micros(10)..=Duration::from_secs(10);

/// How often to sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interval {
    /// Once in this much time: for CPU samples, of each thread's CPU time.
    Period(Duration),
    /// Once in this much wall time for the whole process, when it keeps every CPU busy.
    Rate(Duration),
}

impl Interval {
    /// The CPU time between a thread's samples, when the process can use `cpus` CPUs.
    pub fn period(self, cpus: impl FnOnce() -> usize) -> Duration {
        match self {
            Self::Period(period) => period,
            Self::Rate(gap) => gap * cpus() as u32,
        }
    }
}

impl FromStr for Interval {
    type Err = BadOption;

    fn from_str(text: &str) -> Result<Self, BadOption> {
        let interval = match text.split_once('/') {
            None => Self::Period(parse_duration(text)?),
            Some((count, unit)) => {
                let unit =
                    parse_duration(unit).or_else(|_| parse_duration(&format!("1{}", unit.trim())));
                match (count.trim().parse::<u32>(), unit) {
                    (Ok(count @ 1..), Ok(unit)) => Self::Rate(unit / count),
                    _ => refuse!("{text:?} is not a rate such as 500/s"),
                }
            }
        };
        if !PERIODS.contains(&interval.period(|| 1)) {
            refuse!("{text:?} is outside the range from 10us to 10s, or from 6/m to 100000/s");
        }
        Ok(interval)
    }
}

impl fmt::Display for Interval {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Period(period) => write!(f, "{}ns", period.as_nanos()),
            Self::Rate(gap) => write!(f, "1/{}ns", gap.as_nanos()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn intervals_read_as_people_type_them() {
        for (text, micros) in [
            ("10ms", 10_000),
            (" 10 MS ", 10_000),
            ("1.5ms", 1500),
            ("500us", 500),
            ("500/s", 4000),
            ("500 / S", 4000),
            ("60/m", 2_000_000),
        ] {
            assert_eq!(
                text.parse::<Interval>().unwrap().period(|| 2).as_micros(),
                micros,
                "{text}"
            );
        }
    }

    #[test]
    fn refusals_name_the_cause() {
        for (text, cause) in [
            ("10", "needs a unit"),
            ("10m", "outside the range"),
            ("0/s", "not a rate"),
            ("0ms", "no time"),
            ("fast", "such as 10ms"),
        ] {
            let message = text.parse::<Interval>().unwrap_err().to_string();
            assert!(message.contains(cause), "{message}");
        }
    }
}
