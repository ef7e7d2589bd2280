//! How long to wait before trying again.

use std::time::{Duration, SystemTime};

const FIRST: Duration = Duration::from_millis(500);
const LONGEST: Duration = Duration::from_secs(15);
/// A server's wish for a longer pause is cut to this.
const LONGEST_ASKED: Duration = Duration::from_secs(600);

/// Pauses that double, each at random from half to all of its length.
#[derive(Default)]
pub(crate) struct Backoff {
    failures: u32,
}

impl Backoff {
    pub fn next(&mut self) -> Duration {
        let pause = FIRST.saturating_mul(2u32.saturating_pow(self.failures)).min(LONGEST);
        self.failures = self.failures.saturating_add(1);
        pause.mul_f64(0.5 + fastrand::f64() / 2.0)
    }
}

/// Reads a `Retry-After` header: seconds, or a date.
pub(crate) fn retry_after(value: &str, now: SystemTime) -> Option<Duration> {
    let until = || httpdate::parse_http_date(value.trim()).ok()?.duration_since(now).ok();
    let pause = value.trim().parse().ok().map(Duration::from_secs).or_else(until)?;
    Some(pause.min(LONGEST_ASKED))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_up_to_a_limit_and_vary() {
        fastrand::seed(1);
        let mut backoff = Backoff::default();
        let pauses: Vec<_> = (0..100).map(|_| backoff.next().as_secs_f64()).collect();
        for (pause, most) in pauses.iter().zip([0.5, 1.0, 2.0, 4.0, 8.0, 15.0, 15.0]) {
            assert!((most / 2.0..=most).contains(pause), "{pauses:?}");
        }
        assert!(pauses[99] <= 15.0 && pauses[98] != pauses[99]);
    }

    #[test]
    fn a_server_may_give_seconds_or_a_date() {
        let now = httpdate::parse_http_date("Sat, 02 Jan 2027 15:30:00 GMT").unwrap();
        let found = ["7", "Sat, 02 Jan 2027 15:31:00 GMT", "99999", "soon"]
            .map(|value| retry_after(value, now).map(|pause| pause.as_secs()));
        assert_eq!(found, [Some(7), Some(60), Some(600), None]);
    }
}
