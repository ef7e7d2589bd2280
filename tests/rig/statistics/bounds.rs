//! Two-sided bounds that an estimate exceeds with probability `alpha` at most.
//!
//! The binomial and Poisson bounds are where the signed root of the deviance reaches the normal
//! quantile. Unlike a multiple of the standard deviation, that also holds for small counts.

use std::f64::consts::TAU;

/// Bounds on the proportion of successes in `count` trials, each with probability `mean`.
pub fn get_binomial_bounds(mean: f64, count: f64, alpha: f64) -> (f64, f64) {
    let limit = get_deviance_limit(alpha);
    let is_accepted = |value: f64| {
        2.0 * count * (get_entropy(value, mean) + get_entropy(1.0 - value, 1.0 - mean)) <= limit
    };
    (find_boundary(mean, 0.0, is_accepted), find_boundary(mean, 1.0, is_accepted))
}

/// Bounds on `X / scale`, where `X` is a Poisson variable with expectation `mean * scale`.
pub fn get_poisson_bounds(mean: f64, scale: f64, alpha: f64) -> (f64, f64) {
    let limit = get_deviance_limit(alpha);
    let is_accepted = |value: f64| 2.0 * scale * (get_entropy(value, mean) - value + mean) <= limit;
    let rejected = 8.0 * mean + limit / scale;
    (find_boundary(mean, 0.0, is_accepted), find_boundary(mean, rejected, is_accepted))
}

/// A bound, in sampling periods, on the error of periodic samples in `span_count` spans.
///
/// Each end of a span adds an error with a range of one period, so Hoeffding's inequality applies.
pub fn get_periodic_error(span_count: usize, alpha: f64) -> f64 {
    let span_count = span_count as f64;
    (span_count * (2.0 / alpha).ln()).sqrt().min(2.0 * span_count)
}

/// The square of the two-sided normal quantile, from the tail bound `pdf(z) / z`.
fn get_deviance_limit(alpha: f64) -> f64 {
    (0..8).fold(16.0, |square: f64, _| -2.0 * (alpha / 2.0 * (TAU * square).sqrt()).ln())
}

/// One term of the relative entropy.
fn get_entropy(value: f64, mean: f64) -> f64 {
    if value > 0.0 { value * (value / mean).ln() } else { 0.0 }
}

/// Bisects between `accepted` and `rejected`.
fn find_boundary(mut accepted: f64, mut rejected: f64, is_accepted: impl Fn(f64) -> bool) -> f64 {
    for _ in 0..32 {
        let middle = (accepted + rejected) / 2.0;
        if is_accepted(middle) {
            accepted = middle;
        } else {
            rejected = middle;
        }
    }
    rejected
}
