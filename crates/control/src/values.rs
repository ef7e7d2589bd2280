//! The small values that options take.

use std::str::FromStr;
use std::time::Duration;

use bytesize::ByteSize;
use cupper_jfr::Label;
use wildmatch::WildMatch;

use crate::{BadOption, refuse};

/// The most frames that a stack can keep.
pub const DEEPEST: usize = 65_536;
/// A century, so that sums of nanoseconds fit 64 bits.
const LONGEST: Duration = Duration::from_secs(36_525 * 86_400);
const LEAST_MEMORY: u64 = 16_000_000;

/// A span of time with its unit, such as `30s`, `1.5 ms` or `1h 30m`.
pub fn parse_duration(text: &str) -> Result<Duration, BadOption> {
    let text = text.trim().to_lowercase();
    if text.parse::<f64>().is_ok() {
        refuse!("{text:?} needs a unit, as in {text}ms or {text}s");
    }
    match humantime::parse_duration(&text) {
        Ok(duration) if duration.is_zero() => refuse!("{text:?} is no time at all"),
        Ok(duration) if duration > LONGEST => refuse!("{text:?} is more than 100 years"),
        Ok(duration) => Ok(duration),
        Err(_) => refuse!("{text:?} is not a span of time such as 10ms, 30s or 5m"),
    }
}

/// The most frames that a stack keeps.
pub fn parse_depth(text: &str) -> Result<usize, BadOption> {
    match text.trim().parse() {
        Ok(depth @ 1..=DEEPEST) => Ok(depth),
        _ => refuse!("{text:?} is not a number of frames from 1 to {DEEPEST}"),
    }
}

/// How often files rotate. Their names count in seconds.
pub fn parse_every(text: &str) -> Result<Duration, BadOption> {
    match parse_duration(text)? {
        every if every.as_secs() >= 1 => Ok(every),
        _ => refuse!("files cannot rotate faster than every 1s"),
    }
}

/// A number of bytes with its unit, such as `200MB` or `1.5 GiB`.
pub(crate) fn parse_size(text: &str) -> Option<u64> {
    text.trim().parse::<ByteSize>().ok().map(|size| size.0)
}

/// How many of a counter's events make a sample, such as `500` or `10k`.
pub(crate) fn parse_count(text: &str) -> Result<u64, BadOption> {
    match parse_size(text) {
        Some(count @ 1..0x1_0000_0000_0000) if !text.trim().ends_with(['b', 'B']) => Ok(count),
        _ => refuse!("{text:?} is not a count such as 500 or 10k"),
    }
}

/// A key and its value, with `=` or `:` between them.
pub fn parse_label(text: &str) -> Result<Label, BadOption> {
    match text.split_once(['=', ':']).map(|(key, value)| (key.trim(), value.trim())) {
        Some((key, value)) if !key.is_empty() => Ok((key.into(), value.into())),
        _ => refuse!("{text:?} is not a label such as region=eu"),
    }
}

/// Patterns in which `*` stands for any text and `?` for any character, as one test.
pub fn matcher(patterns: &[String]) -> impl Fn(&str) -> bool + use<> {
    let patterns: Vec<_> =
        patterns.iter().map(|pattern| WildMatch::new_case_insensitive(pattern)).collect();
    move |name| patterns.iter().any(|pattern| pattern.matches(name))
}

/// The cap on the agent's memory.
pub fn parse_memory(text: &str) -> Result<u64, BadOption> {
    match parse_size(text) {
        Some(bytes @ LEAST_MEMORY..) => Ok(bytes),
        _ => refuse!("{text:?} is not a size of 16MB or more"),
    }
}

/// A recording's name, which is fit to be part of a file's.
pub fn parse_name(text: &str) -> Result<String, BadOption> {
    let name = text.trim();
    if !(1..=64).contains(&name.len())
        || !name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
    {
        refuse!("{text:?} is not a name of 1 to 64 letters, digits, - and _");
    }
    Ok(name.into())
}

/// The most that the profiler may cost, as a percentage of the process's CPU time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Budget(pub f64);

impl FromStr for Budget {
    type Err = BadOption;

    fn from_str(text: &str) -> Result<Self, BadOption> {
        match text.trim().strip_suffix('%').map(|number| number.trim().parse()) {
            Some(Ok(percent @ 0.01..=100.0)) => Ok(Self(percent)),
            _ => refuse!("{text:?} is not a percentage from 0.01% to 100%, such as 0.5%"),
        }
    }
}

/// Patterns of thread names, in which `*` stands for any text and `?` for any character.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ThreadFilter {
    /// If there are any, a thread must match one.
    pub include: Vec<String>,
    /// A thread must match none.
    pub exclude: Vec<String>,
}

impl ThreadFilter {
    /// Whether a thread of this name is recorded.
    pub fn admits(&self, name: &str) -> bool {
        (self.include.is_empty() || matcher(&self.include)(name)) && !matcher(&self.exclude)(name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exclusion_wins_over_inclusion() {
        let filter = ThreadFilter {
            include: vec!["HTTP-*".into(), "main".into()],
            exclude: vec!["*-?9".into()],
        };
        let names = ["http-nio-10", "http-nio-19", "main", "domain"];
        assert_eq!(names.map(|name| filter.admits(name)), [true, false, true, false]);
    }

    #[test]
    fn a_budget_needs_its_percent_sign() {
        assert_eq!(" 0.5 %".parse(), Ok(Budget(0.5)));
        assert!(["0.5", "0%", "NaN%", "101%"].iter().all(|text| text.parse::<Budget>().is_err()));
    }
}
