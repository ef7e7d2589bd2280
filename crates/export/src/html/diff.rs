//! The page that compares two sides. It judges nothing itself, so it cannot disagree with the table.

use std::io::{self, Write};

use cupper_profile::{Profile, Series, Trust};
use serde_json::{Value, json};

use super::catalog::Catalog;
use super::event::heading;
use super::packed::Packed;
use super::tree::Nodes;
use super::{with, write_page};
use crate::Style;

/// A share is a whole number of this many parts.
const PARTS: f64 = (1u64 << 32) as f64;

/// What a comparison has found.
pub struct Differences<'a> {
    /// The runs of the base and of the new, which have one event and one unit.
    pub runs: &'a [Vec<&'a Series>; 2],
    /// Whether weights were compared, and not shares.
    pub is_absolute: bool,
    /// All else is noise.
    pub changes: Vec<Change<'a>>,
}

/// A function whose weight has changed.
pub struct Change<'a> {
    /// None for all samples together.
    pub name: Option<&'a str>,
    /// Whether that is in its own code, or in that and all that it calls.
    pub is_own: bool,
    /// Whether it is more now, or less.
    pub has_grown: bool,
}

/// Writes a differential flame graph of two sides of `profile`.
pub fn write_diff(
    profile: &Profile,
    Differences { runs, is_absolute, changes }: Differences,
    style: Style,
    output: &mut impl Write,
) -> io::Result<()> {
    let mut catalog = Catalog::new(profile);
    let nodes = Nodes::of(&catalog, &runs.concat());
    let tree = nodes.pack(&mut catalog).into();
    let [base, new] = runs.each_ref().map(|runs| mean_run(runs, is_absolute, &nodes));
    let [base_trust, trust] =
        runs.each_ref().map(|runs| Trust::sum(runs.iter().map(|run| &run.trust)));
    let changes = changes.iter().map(|change| {
        json!([
            change.name,
            if change.is_own { "own" } else { "total" },
            if change.has_grown { 1 } else { -1 }
        ])
    });
    let comparison = json!({ "isAbsolute": is_absolute, "changes": changes.collect::<Value>() });
    let fields =
        [("tree", tree), ("sites", new), ("comparison", with(comparison, [("base", base)]))];
    let event = with(heading(runs[1][0], format!("Base: {base_trust}\nNew: {trust}")), fields);
    write_page(&catalog, vec![event], Packed::default(), style, output)
}

/// The sites of a side's mean run. Where shares are compared, each run has the same say in them.
fn mean_run(runs: &[&Series], is_absolute: bool, nodes: &Nodes) -> Value {
    let total = |run: &Series| run.total().amount as f64;
    let mean = runs.iter().map(|run| total(run)).sum::<f64>() / runs.len() as f64;
    let mut shares = vec![0.0; nodes.count as usize + 1];
    for run in runs {
        let whole = if is_absolute { mean } else { total(run) } * runs.len() as f64;
        for (site, weight) in run.sites() {
            shares[nodes.number(site.stack) as usize] += weight.amount as f64 / whole;
        }
    }
    let used = || (0u32..).zip(&shares).filter(|(_, share)| **share > 0.0);
    let parts: Packed = used().map(|(_, share)| ((share * PARTS).round() as u64).max(1)).collect();
    let weights = with(json!({ "quantum": mean / PARTS }), [("packed", parts.into())]);
    let nodes: Packed = used().map(|(node, _)| node).collect();
    with(json!({}), [("nodes", nodes.into()), ("weights", weights)])
}
