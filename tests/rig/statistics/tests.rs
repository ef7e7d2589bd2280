//! The false alarm rate and the power of the comparisons, exactly and by seeded simulation.

use fastrand::Rng;

use super::{Comparisons, FALSE_ALARM_RATE, Share, Verdict, Weights};

/// Simulations use this rate, which takes fewer trials to verify than `FALSE_ALARM_RATE`.
const SIMULATED_ALPHA: f64 = 0.005;
const TRIAL_COUNT: usize = 4000;
const UNLIMITED: f64 = f64::INFINITY;

fn get_verdict(alpha: f64, add_comparison: impl FnOnce(&mut Comparisons)) -> Verdict {
    let mut comparisons = Comparisons::new();
    add_comparison(&mut comparisons);
    comparisons.0.pop().unwrap().evaluate(alpha).0
}

#[track_caller]
fn assert_false_alarms_are_rare(mut add_comparison: impl FnMut(&mut Rng, &mut Comparisons)) {
    let mut random = Rng::with_seed(1);
    let verdicts = (0..TRIAL_COUNT).map(|_| {
        get_verdict(SIMULATED_ALPHA, |comparisons| add_comparison(&mut random, comparisons))
    });
    let alarm_count = verdicts.filter(|verdict| *verdict != Verdict::Passed).count();
    assert!(alarm_count as f64 <= SIMULATED_ALPHA * TRIAL_COUNT as f64, "{alarm_count} alarms");
}

fn draw_exponential(random: &mut Rng) -> f64 {
    -(1.0 - random.f64()).ln()
}

/// The weights of a Poisson process with `mean_count` samples on average.
fn draw_weights(random: &mut Rng, mean_count: f64, draw_weight: fn(&mut Rng) -> f64) -> Weights {
    let mut time = 0.0;
    let draw_next = || {
        time += draw_exponential(random);
        (time < mean_count).then(|| draw_weight(random))
    };
    std::iter::from_fn(draw_next).collect()
}

fn draw_share(random: &mut Rng, probability: f64, count: usize) -> Share {
    let part_count = (0..count).filter(|_| random.f64() < probability).count();
    Share::from_counts(part_count as f64, count as f64)
}

#[test]
fn the_exact_false_alarm_rate_of_a_share_is_below_the_limit() {
    for count in [5, 40, 600] {
        for expected in [0.001_f64, 0.02, 0.3, 0.5, 0.99] {
            let mut log_probability = f64::from(count) * (1.0 - expected).ln();
            let mut alarm_rate = 0.0;
            for part_count in 0..=count {
                let share = Share::from_counts(part_count.into(), count.into());
                let verdict = get_verdict(FALSE_ALARM_RATE, |comparisons| {
                    comparisons.add_share("", share, expected, UNLIMITED);
                });
                if verdict != Verdict::Passed {
                    alarm_rate += log_probability.exp();
                }
                let odds = expected / (1.0 - expected);
                log_probability +=
                    (odds * f64::from(count - part_count) / f64::from(part_count + 1)).ln();
            }
            assert!(alarm_rate < FALSE_ALARM_RATE, "{alarm_rate} for {expected} of {count}");
        }
    }
}

#[test]
fn the_exact_false_alarm_rate_of_a_total_is_below_the_limit() {
    for expected in [12.0_f64, 50.0, 600.0] {
        let mut log_probability = -expected;
        let mut alarm_rate = 0.0;
        for count in (0..1000).map(f64::from) {
            let verdict = get_verdict(FALSE_ALARM_RATE, |comparisons| {
                comparisons.add_total("", Weights::uniform(count, 1.0), expected, UNLIMITED);
            });
            if verdict != Verdict::Passed {
                alarm_rate += log_probability.exp();
            }
            log_probability += (expected / (count + 1.0)).ln();
        }
        assert!(alarm_rate < FALSE_ALARM_RATE, "{alarm_rate} for {expected}");
    }
}

#[test]
fn totals_of_unequal_weights_raise_few_false_alarms() {
    assert_false_alarms_are_rare(|random, comparisons| {
        comparisons.add_total("", draw_weights(random, 100.0, draw_exponential), 100.0, UNLIMITED);
    });
    assert_false_alarms_are_rare(|random, comparisons| {
        let weights = draw_weights(random, 200.0, |_| 1.0) + draw_weights(random, 20.0, |_| 30.0);
        comparisons.add_total("", weights, 800.0, UNLIMITED);
    });
}

#[test]
fn shares_of_unequal_weights_raise_few_false_alarms() {
    assert_false_alarms_are_rare(|random, comparisons| {
        let part = draw_weights(random, 20.0, |_| 10.0);
        let whole = part + draw_weights(random, 200.0, draw_exponential);
        comparisons.add_share("", Share { part, whole }, 0.5, UNLIMITED);
    });
}

#[test]
fn pairs_of_shares_raise_few_false_alarms() {
    for probability in [0.1, 0.5] {
        assert_false_alarms_are_rare(|random, comparisons| {
            let share = draw_share(random, probability, 400);
            let reference = draw_share(random, probability, 150);
            comparisons.add_share_pair("", share, reference, UNLIMITED);
        });
    }
}

#[test]
fn periodic_samples_raise_few_false_alarms_with_a_small_tolerance() {
    const SPAN_COUNT: usize = 50;
    const SPAN_LENGTH: f64 = 20.5;
    assert_false_alarms_are_rare(|random, comparisons| {
        let count = (0..SPAN_COUNT).map(|_| (random.f64() + SPAN_LENGTH).floor()).sum();
        let expected = SPAN_COUNT as f64 * SPAN_LENGTH;
        comparisons
            .add_total("", Weights::uniform(count, 1.0), expected, 0.02)
            .periodic(SPAN_COUNT);
    });
}

#[test]
fn a_bias_of_twice_the_tolerance_is_detected() {
    let mut random = Rng::with_seed(2);
    for _ in 0..50 {
        let share = draw_share(&mut random, 0.56, 4500);
        let verdict = get_verdict(FALSE_ALARM_RATE, |comparisons| {
            comparisons.add_share("", share, 0.5, 0.03);
        });
        assert_eq!(verdict, Verdict::OutOfRange);
    }
}

#[test]
fn too_few_effective_samples_are_refused() {
    let get_total_verdict = |weights: Weights| {
        get_verdict(FALSE_ALARM_RATE, |comparisons| {
            comparisons.add_total("", weights, 10_000.0, 0.05);
        })
    };
    assert_eq!(get_total_verdict(Weights::uniform(10_000.0, 1.0)), Verdict::Passed);
    let skewed = Weights::uniform(9000.0, 1.0) + Weights::uniform(10.0, 100.0);
    for weights in [Weights::default(), Weights::uniform(100.0, 100.0), skewed] {
        assert_eq!(get_total_verdict(weights), Verdict::TooFewSamples);
    }
    for count in [0.0, 600.0] {
        let verdict = get_verdict(FALSE_ALARM_RATE, |comparisons| {
            comparisons.add_share("", Share::from_counts(count / 2.0, count), 0.5, 0.03);
        });
        assert_eq!(verdict, Verdict::TooFewSamples);
    }
}

#[test]
fn allowances_and_one_sided_bounds_widen_the_range() {
    let share = Share::from_counts(53_000.0, 100_000.0);
    let verdicts = [
        get_verdict(1e-4, |all| _ = all.add_share("", share, 0.5, 0.05)),
        get_verdict(1e-4, |all| _ = all.add_share("", share, 0.5, 0.05).allow(0.03, "a bias")),
        get_verdict(1e-4, |all| _ = all.add_share("", share, 0.5, 0.05).allow(0.05, "a bias")),
        get_verdict(1e-4, |all| _ = all.add_share("", share, 0.5, 0.05).at_least()),
        get_verdict(1e-4, |all| _ = all.add_share("", share, 0.5, 0.05).at_most()),
    ];
    let (passed, failed) = (Verdict::Passed, Verdict::OutOfRange);
    assert_eq!(verdicts, [failed, passed, Verdict::TooFewSamples, passed, failed]);
}

#[test]
fn the_remainder_is_allowed_only_with_enough_samples() {
    let verdicts = [(0.528, 100_000.0), (0.532, 100_000.0), (0.5, 5000.0)].map(|(share, count)| {
        get_verdict(FALSE_ALARM_RATE, |comparisons| {
            let share = Share::from_counts(share * count, count);
            comparisons.add_share("", share, 0.5, 0.03).allow_remainder("a bias");
        })
    });
    assert_eq!(verdicts, [Verdict::Passed, Verdict::OutOfRange, Verdict::TooFewSamples]);
}

/// Asserts `comparison_count` comparisons that are each 4.2 standard deviations off.
fn assert_outliers(comparison_count: usize) {
    let mut comparisons = Comparisons::new();
    for _ in 0..comparison_count {
        comparisons.add_share("outlier", Share::from_counts(5210.0, 10_000.0), 0.5, 0.03);
    }
    comparisons.assert_all();
}

#[test]
#[should_panic(expected = "OutOfRange: outlier: 52.10%, expected 50.00%")]
fn a_single_comparison_has_the_whole_false_alarm_rate() {
    assert_outliers(1);
}

#[test]
fn several_comparisons_divide_the_false_alarm_rate() {
    assert_outliers(10);
}

#[test]
#[should_panic(expected = "assert_all was not called")]
fn comparisons_cannot_be_dropped_unchecked() {
    Comparisons::new().add_total("", Weights::uniform(1.0, 1.0), 1.0, UNLIMITED);
}
