//! The tables that group by a label: the program's own, a lock's holder, and a live object's age.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use cupper_profile::{AGE, HOLDER, Site, Weight};

use super::section::{Row, Section};
use super::sections::Sections;

/// The key in JSON under which each label has its table.
pub const LABELS: &str = "labels";

impl Sections<'_> {
    /// None if no sample of the event has the label.
    pub fn label(&self, key: &str) -> Option<Section> {
        let sums = self.sum_by(|site| self.profile.label(site.labels, key));
        sums.keys().find(|value| value.is_some())?;
        let rows = |none: &'static str| {
            sums.iter().map(move |(value, sum)| (value.unwrap_or(none).to_owned(), *sum))
        };
        Some(match key {
            HOLDER => self.shares("holders", "Who held the lock", "Thread", rows("[unknown]")),
            AGE => self.ages(),
            _ => self.shares(LABELS, &format!("By {key}"), key, rows("[none]")),
        })
    }

    /// The oldest first, in steps that double.
    fn ages(&self) -> Section {
        let sums = self.sum_by(|site| self.age_at(site).and_then(u64::checked_ilog2));
        let rows = BTreeMap::from_iter(sums).into_iter().rev().map(|(step, sum)| {
            let name = match step {
                None => "[unknown]".into(),
                Some(0) => "1".into(),
                Some(step) => format!("{} to {}", 1u64 << step, u64::MAX >> (63 - step)),
            };
            self.share(name, sum)
        });
        Section { rows: rows.collect(), ..self.shares("ages", "Ages", "Collections survived", []) }
    }

    /// What was made once has one age, and what is in use has a few low ones. A leak has ever more.
    /// So has garbage in the old generation, but not among the objects that a whole-heap collection has confirmed.
    pub fn generations(&self) -> Section {
        if !self.profile.label_keys().contains(&AGE) {
            return Section::default();
        }
        let sums = self.sum_by(|site| {
            // Most of what leaks is made in a few of the JDK's methods, such as `Arrays.copyOf`.
            let frame =
                self.program_at(site).map_or_else(|| self.code_at(site), |(frame, _)| frame);
            let method = self.profile.function(frame.function).name.as_str();
            ((method, self.class_at(site)), self.age_at(site))
        });
        let mut places = BTreeMap::<_, (Weight, BTreeSet<u64>)>::new();
        for ((place, age), weight) in sums.into_iter().filter(|((_, age), _)| age.is_some()) {
            let (sum, ages) = places.entry(place).or_default();
            *sum += weight;
            ages.extend(age);
        }
        let series = self.profile.series().iter();
        let min_confirmed_age = series.filter_map(|series| series.trust.min_confirmed_age).max();
        let count_confirmed = |ages: &BTreeSet<u64>| {
            min_confirmed_age.map_or(0, |min_age| ages.range(min_age..).count() as u64)
        };
        let rows = places.into_iter().map(|((method, class), (sum, ages))| Row {
            name: format!("{} in {method}", class.unwrap_or("objects")),
            amounts: vec![sum.amount],
            counts: vec![
                ages.len() as u64,
                ages.last().copied().unwrap_or(0),
                count_confirmed(&ages),
            ],
            ..Row::default()
        });
        let mut rows: Vec<_> = rows.collect();
        rows.sort_by_key(|row| Reverse((row.counts[2], row.counts[0], row.amounts[0])));
        rows.truncate(self.rows);
        Section {
            counts: &[("ages", "Ages"), ("oldest", "Oldest"), ("confirmed_ages", "Confirmed")],
            rows,
            ..self.shares(
                "generations",
                "Live objects of many ages",
                "What, and where it was made",
                [],
            )
        }
    }

    fn age_at(&self, site: Site) -> Option<u64> {
        self.profile.label(site.labels, AGE)?.parse().ok()
    }
}
