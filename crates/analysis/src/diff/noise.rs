//! Tells a change from noise.
//!
//! A method's share varies with where samples happen to fall, and from one run of a JVM to the next.
//! A few runs measure that badly, so the variance is the largest of what is usual among all methods,
//! what this method's own runs show, and a floor. Hundreds of methods are tested at once, so they
//! divide the chance of a false alarm among them, by their size (a weighted Bonferroni correction).

/// How often identical programs may be said to differ.
const FALSE_ALARMS: f64 = 0.05;
/// How much of itself a share is taken to vary between runs at least, and when there are no runs to tell.
const LEAST_DRIFT: f64 = 0.02;
const ASSUMED_DRIFT: f64 = 0.05;

/// How many methods of a like size are searched for one that a method repeats.
const NEIGHBOURS: usize = 32;

/// The runs of one side.
pub struct Side {
    /// The effective sample count of each.
    pub samples: Vec<f64>,
}

/// A method's share of each run of the base, and of the new.
pub type Shares = [Vec<f64>; 2];

pub struct Test {
    pub sides: [Side; 2],
    /// Whether the shares are of each run's own total, and so cannot vary as they near the whole.
    pub is_relative: bool,
    /// The least difference in share that counts. Inlining moves small methods by up to half of it.
    pub least_change: f64,
}

pub struct Verdict {
    pub means: [f64; 2],
    /// The difference in standard errors.
    pub score: f64,
    pub is_change: bool,
}

impl Test {
    pub fn judge(&self, all: &[&Shares]) -> Vec<Verdict> {
        let distinct = self.distinct(all);
        let all_tests: f64 = distinct.iter().map(|shares| self.scale(shares)).sum();
        let usual = self.usual_dispersion(&distinct);
        let drift = if self.degrees_of_freedom() > 0.0 { LEAST_DRIFT } else { ASSUMED_DRIFT };
        let judge = |shares: &&Shares| {
            let (means, scale) = (shares.each_ref().map(|side| mean(side)), self.scale(shares));
            let drift = (drift * scale).max(self.least_change / 2.0);
            let variance = (usual * self.sampling_variance(shares))
                .max(drift.powi(2))
                .max(self.spread(shares));
            let runs: f64 = shares.iter().map(|side| 1.0 / side.len() as f64).sum();
            let difference = means[1] - means[0];
            let score = if difference == 0.0 { 0.0 } else { difference / (variance * runs).sqrt() };
            let chance = libm::erfc(score.abs() / std::f64::consts::SQRT_2);
            let is_clear = chance < FALSE_ALARMS * scale / all_tests.max(scale);
            Verdict { means, score, is_change: is_clear && difference.abs() >= self.least_change }
        };
        all.iter().map(judge).collect()
    }

    /// Those that are large enough to change, less each that only repeats another, as a caller does
    /// that has little but one callee.
    fn distinct<'a>(&self, all: &[&'a Shares]) -> Vec<&'a Shares> {
        let mut large = all.to_vec();
        large.retain(|shares| shares.iter().any(|side| mean(side) >= self.least_change));
        large.sort_by(|left, right| mean(&left[0]).total_cmp(&mean(&right[0])));
        let mut distinct: Vec<&Shares> = Vec::new();
        for shares in large {
            let repeats = |other: &&Shares| {
                let gaps = [0, 1].map(|side| {
                    shares[side]
                        .iter()
                        .zip(&other[side])
                        .map(|(this, that)| this - that)
                        .collect::<Vec<_>>()
                });
                let gap = (mean(&gaps[0]) - mean(&gaps[1])).powi(2) + self.spread(&gaps);
                gap <= self.sampling_variance(shares) / 4.0
                    && mean(&gaps[0]) <= self.scale(shares) / 4.0
            };
            if !distinct.iter().rev().take(NEIGHBOURS).any(repeats) {
                distinct.push(shares);
            }
        }
        distinct
    }

    /// How many times the variance of sampling the median method's runs have.
    fn usual_dispersion(&self, all: &[&Shares]) -> f64 {
        let mut dispersions: Vec<_> =
            all.iter().map(|shares| self.spread(shares) / self.sampling_variance(shares)).collect();
        dispersions.retain(|dispersion| dispersion.is_finite());
        dispersions.sort_by(f64::total_cmp);
        let median = dispersions.get(dispersions.len() / 2).unwrap_or(&0.0);
        (median / self.median_if_sampling()).max(1.0)
    }

    fn degrees_of_freedom(&self) -> f64 {
        (self.sides[0].samples.len() + self.sides[1].samples.len() - 2) as f64
    }

    /// The median dispersion if sampling were all the noise, by Wilson and Hilferty's approximation.
    fn median_if_sampling(&self) -> f64 {
        (1.0 - 2.0 / (9.0 * self.degrees_of_freedom().max(1.0))).powi(3)
    }

    /// The variance of one sample's being in the method.
    fn scale(&self, shares: &Shares) -> f64 {
        let share = (mean(&shares[0]) + mean(&shares[1])) / 2.0;
        if self.is_relative { share * (1.0 - share).max(0.0) } else { share }
    }

    /// Of one run's share.
    fn sampling_variance(&self, shares: &Shares) -> f64 {
        let per_sample = self.sides.each_ref().map(|side| {
            side.samples.iter().map(|samples| 1.0 / samples.max(1.0)).collect::<Vec<_>>()
        });
        // The side with fewer runs has more of the error.
        let weights = per_sample.each_ref().map(|side| 1.0 / side.len() as f64);
        self.scale(shares) * (mean(&per_sample[0]) * weights[0] + mean(&per_sample[1]) * weights[1])
            / (weights[0] + weights[1])
    }

    /// The variance between the runs of a side.
    fn spread(&self, shares: &Shares) -> f64 {
        let squares = shares.iter().flat_map(|side| {
            let mean = mean(side);
            side.iter().map(move |share| (share - mean).powi(2))
        });
        squares.sum::<f64>() / self.degrees_of_freedom().max(1.0)
    }
}

pub fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Three runs a side of a hundred methods, whose costs drift by up to a tenth between runs. The
    /// first has a tenth of the whole, and is `slower` times as slow on the new side.
    fn changes(random: &mut fastrand::Rng, samples: usize, slower: f64) -> Vec<usize> {
        let mut all = vec![Shares::default(); 100];
        for side in [0, 0, 0, 1, 1, 1] {
            let (mut sum, mut counts) = (0.0, [0.0; 100]);
            let ends: [f64; 100] = std::array::from_fn(|method| {
                let cost = if method == 0 {
                    0.465 * [1.0, slower][side]
                } else {
                    1.0 / (method + 1) as f64
                };
                sum += cost * (0.95 + 0.1 * random.f64());
                sum
            });
            for _ in 0..samples {
                let place = random.f64() * sum;
                counts[ends.partition_point(|&end| end < place)] += 1.0;
            }
            all.iter_mut()
                .zip(counts)
                .for_each(|(shares, count)| shares[side].push(count / samples as f64));
        }
        let sides = [(); 2].map(|()| Side { samples: vec![samples as f64; 3] });
        let verdicts = Test { sides, is_relative: true, least_change: 0.01 }
            .judge(&all.iter().collect::<Vec<_>>());
        (0..100).filter(|&method| verdicts[method].is_change).collect()
    }

    #[test]
    fn noise_is_rarely_a_change_however_many_samples_there_are() {
        let mut random = fastrand::Rng::with_seed(1);
        for samples in [100, 2_000, 20_000] {
            let alarms = (0..40).filter(|_| !changes(&mut random, samples, 1.0).is_empty()).count();
            assert!(alarms <= 2, "{alarms} with {samples} samples");
        }
    }

    #[test]
    fn a_tenth_that_is_30_percent_slower_is_found() {
        let mut random = fastrand::Rng::with_seed(2);
        let found = (0..40).filter(|_| changes(&mut random, 6_000, 1.3).contains(&0)).count();
        assert!(found >= 38, "{found}");
    }
}
