//! What differs between the runs of two sides.

use cupper_export::{Change, Differences};
use cupper_profile::{Function, FunctionKind, Profile, SampleCount, Series, Tally, Trust};
use serde_json::{Value, json};

use super::noise::{Shares, Side, Test, Verdict, mean};
use crate::table::{Markup, Table, prose};

/// What the row for all samples is called.
const EVERYTHING: &str = "[all]";

pub struct Difference<'a> {
    pub name: &'a str,
    /// Whether it is in the method's own code, or in that and all that it calls.
    is_own: bool,
    pub verdict: Verdict,
}

pub struct Comparison<'a> {
    runs: [Vec<&'a Series>; 2],
    is_absolute: bool,
    /// Changes first, and the clearest of them first.
    pub differences: Vec<Difference<'a>>,
    /// About runs whose CPU coverage is far from 100%.
    pub warnings: Vec<String>,
}

impl Difference<'_> {
    /// As a part of what it was. Infinite for a new method.
    pub fn growth(&self) -> f64 {
        self.verdict.means[1] / self.verdict.means[0] - 1.0
    }

    fn measure(&self) -> &'static str {
        if self.is_own { "self" } else { "total" }
    }

    fn cells(&self) -> Vec<String> {
        let [base, new] = self.verdict.means;
        let growth = match (base, new) {
            (0.0, _) => "new".into(),
            (_, 0.0) => "gone".into(),
            _ => format!("{:+.1}%", 100.0 * self.growth()),
        };
        let [base, new] = [base, new].map(|share| format!("{:.1}%", 100.0 * share));
        vec![growth, base, new, self.measure().into(), self.name.into()]
    }

    fn json(&self) -> Value {
        let Verdict { means: [base, new], score, .. } = self.verdict;
        json!({ "name": self.name, "measure": self.measure(), "base": base, "new": new, "growth": self.growth(), "score": score })
    }
}

impl<'a> Comparison<'a> {
    pub fn new(
        profile: &'a Profile,
        runs: [Vec<&'a Series>; 2],
        is_absolute: bool,
        least_change: f64,
    ) -> Self {
        let mut comparison =
            Self { runs, is_absolute, differences: Vec::new(), warnings: Vec::new() };
        let (subjects, shares): (Vec<_>, Vec<_>) = comparison.shares(profile).into_iter().unzip();
        // A run without sample counts has at least one sample for each of its rows.
        let samples = |run: &&Series| {
            run.sample_count().map_or(run.total().samples as f64, |count| count.effective)
        };
        let sides = comparison
            .runs
            .each_ref()
            .map(|runs| Side { samples: runs.iter().map(samples).collect() });
        let verdicts = Test { sides, is_relative: !is_absolute, least_change }
            .judge(&shares.iter().collect::<Vec<_>>());
        let [base, new] = comparison.totals();
        let mut differences: Vec<_> = subjects
            .into_iter()
            .zip(verdicts)
            .map(|((name, is_own), verdict)| Difference { name, is_own, verdict })
            .collect();
        for Difference { verdict, .. } in differences.iter_mut().filter(|_| !is_absolute) {
            // When one method gets faster, the shares of all others grow though their weights stay.
            let of_share = (verdict.means[1] / verdict.means[0]).ln();
            verdict.is_change &= (of_share + (new / base).ln()).abs() >= of_share.abs() / 3.0;
        }
        differences.retain(|difference| difference.verdict.score != 0.0);
        let size = |Difference { verdict, .. }: &Difference| match verdict.is_change {
            true => (true, verdict.score.abs()),
            false => (false, (verdict.means[1] - verdict.means[0]).abs()),
        };
        differences.sort_by(|left, right| {
            let (larger, smaller) = (size(right), size(left));
            larger
                .0
                .cmp(&smaller.0)
                .then(larger.1.total_cmp(&smaller.1))
                .then(left.name.cmp(right.name))
        });
        comparison.differences = differences;
        comparison
    }

    /// The mean of each side's runs.
    fn totals(&self) -> [f64; 2] {
        self.runs
            .each_ref()
            .map(|runs| mean(&runs.iter().map(|run| run.total().amount as f64).collect::<Vec<_>>()))
    }

    /// Of each function, and of its own code where that is not all of it.
    fn shares(&self, profile: &'a Profile) -> Vec<((&'a str, bool), Shares)> {
        let count = profile.functions().len();
        let tally = |run: &&Series| profile.tally(run, count, |frame| frame.function as usize);
        let tallies = self.runs.each_ref().map(|runs| runs.iter().map(tally).collect::<Vec<_>>());
        let base_total = self.totals()[0];
        let whole =
            |run: &Series| if self.is_absolute { base_total } else { run.total().amount as f64 };
        let shares = |amount: &dyn Fn(&Series, &[Tally]) -> u64| -> Shares {
            [0, 1].map(|side| {
                let runs = self.runs[side].iter().zip(&tallies[side]);
                runs.map(|(run, tallies)| amount(run, tallies) as f64 / whole(run)).collect()
            })
        };
        let mut all = vec![((EVERYTHING, false), shares(&|run, _| run.total().amount))];
        for (number, Function { name, kind }) in profile.functions().enumerate() {
            let (total, own) =
                (shares(&|_, run| run[number].total), shares(&|_, run| run[number].own));
            if *kind != FunctionKind::Thread {
                all.extend((own != total).then_some(((name.as_str(), false), total)));
                all.push(((name, true), own));
            }
        }
        all
    }

    pub fn changes(&self) -> &[Difference<'a>] {
        &self.differences
            [..self.differences.partition_point(|difference| difference.verdict.is_change)]
    }

    pub fn for_page(&self) -> Differences<'_> {
        let change = |&Difference { name, is_own, ref verdict }: &Difference<'a>| Change {
            name: Some(name).filter(|name| *name != EVERYTHING),
            is_own,
            has_grown: verdict.score > 0.0,
        };
        let changes = self.changes().iter().map(change).collect();
        Differences { runs: &self.runs, is_absolute: self.is_absolute, changes }
    }

    pub fn text(&self, markup: Markup, rows: usize) -> String {
        let (series, totals) = (self.runs[0][0], self.totals());
        let [base, new] = [0, 1].map(|side| {
            let runs = self.runs[side].len();
            let samples = self
                .sum_sample_counts(side)
                .map_or("sample count unknown".into(), |count| count.to_string());
            let total = series.unit().format(totals[side] as u64);
            if runs == 1 {
                format!("{total} ({samples})")
            } else {
                format!("{total} a run ({runs} runs, {samples})")
            }
        });
        let whole = if self.is_absolute { "the base's total" } else { "each run" };
        let mut lines =
            vec![format!("{}: base {base}, new {new}. Shares are of {whole}.", series.title())];
        lines.extend(self.warnings.iter().map(|warning| format!("Warning: {warning}")));
        if self.runs.iter().all(|runs| runs.len() == 1) {
            lines.push(
                "One run a side does not show how runs differ by themselves; three do.".into(),
            );
        }
        lines.extend(
            self.changes().is_empty().then(|| "No change stands out from the noise.".into()),
        );
        let mut text: String = lines.iter().map(|line| prose(markup, line) + "\n").collect();
        let (changes, others) = self.differences.split_at(self.changes().len());
        for (title, differences) in
            [("Changes", changes), ("The largest differences that may be noise", others)]
        {
            let headings = ["Change", "Base", "New", "Of", "Method"].map(String::from).into();
            let table = Table {
                title: title.into(),
                headings,
                rows: differences.iter().take(rows).map(Difference::cells).collect(),
            };
            text.extend((!table.rows.is_empty()).then(|| table.render(markup, rows)));
        }
        text
    }

    pub fn json(&self, rows: usize) -> Value {
        let totals = self.totals();
        let [base, new] = [0, 1].map(|side| {
            json!({
                "runs": self.runs[side].len(),
                "samples": self.samples(side),
                "effective_samples": self.sum_sample_counts(side).map(|count| count.effective),
                "coverage": Trust::sum(self.runs[side].iter().map(|run| &run.trust)).coverage(),
                "total": totals[side],
            })
        });
        let (series, (changes, others)) =
            (self.runs[0][0], self.differences.split_at(self.changes().len()));
        let [changes, noise] = [changes, &others[..rows.min(others.len())]]
            .map(|all| all.iter().map(Difference::json).collect::<Value>());
        json!({ "event": series.name, "unit": series.unit().name(), "base": base, "new": new, "changes": changes, "noise": noise, "warnings": self.warnings })
    }

    fn sum_sample_counts(&self, side: usize) -> Option<SampleCount> {
        self.runs[side].iter().map(|run| run.sample_count()).sum()
    }

    fn samples(&self, side: usize) -> u64 {
        self.runs[side].iter().fold(0, |sum, run| sum.saturating_add(run.total().samples))
    }
}
