//! One event of the page: its call tree, its weights and its timeline.

use std::ops::Range;

use cupper_profile::{Kind, Series, Timeline, Unit};
use serde_json::{Value, json};

use super::catalog::Catalog;
use super::packed::{Packed, weights};
use super::tree::Nodes;
use super::with;

pub(super) fn single(catalog: &mut Catalog, series: &Series, span: &Range<u64>) -> Value {
    let nodes = Nodes::of(catalog, &[series]);
    let tree = nodes.pack(catalog).into();
    let timeline = series.timeline().map(|cells| timeline(catalog, series, cells, span));
    let labels = series.sites().any(|(site, _)| site.labels != 0).then(|| {
        Value::from(series.sites().map(|(site, _)| catalog.labels(site.labels)).collect::<Packed>())
    });
    let fields = [
        ("tree", tree),
        ("sites", sites(series, &nodes)),
        ("labels", labels.into()),
        ("timeline", timeline.into()),
    ];
    with(heading(series, series.trust.to_string()), fields)
}

pub(super) fn heading(series: &Series, trust: String) -> Value {
    let is_periodic = series.kind().is_periodic() && series.unit() == Unit::Nanoseconds;
    let mean_weight = series.timeline().and_then(|timeline| timeline.mean_sample_weight);
    let period = mean_weight.or(series.trust.period()).filter(|_| is_periodic);
    json!({
        "name": series.name,
        "label": series.title(),
        "unit": series.unit().name(),
        "trust": trust,
        "period": period.unwrap_or(0),
        "isWall": series.kind() == Kind::Wall,
        "labels": null,
        "timeline": null,
        "comparison": null,
    })
}

fn sites(series: &Series, nodes: &Nodes) -> Value {
    let leaves: Packed = series.sites().map(|(site, _)| nodes.number(site.stack)).collect();
    let amounts = weights(|| series.sites().map(|(_, weight)| weight.amount));
    with(json!({}), [("nodes", leaves.into()), ("weights", amounts)])
}

fn timeline(
    catalog: &mut Catalog,
    series: &Series,
    timeline: Timeline,
    span: &Range<u64>,
) -> Value {
    let step = timeline.bucket_nanos;
    let owners = series
        .sites()
        .flat_map(|(site, _)| [catalog.thread(site.thread), Catalog::state(site.state)]);
    let (mut cells, mut previous) = (Packed::default(), 0);
    for cell in timeline.earlier_cells() {
        cells.push(0u32);
        cells.push(cell.site_number);
    }
    for cell in timeline.cells() {
        let slot = (timeline.start - span.start) / step + u64::from(cell.bucket);
        cells.push(slot - std::mem::replace(&mut previous, slot));
        cells.push(cell.site_number);
    }
    let fields = [
        ("owners", owners.collect::<Packed>().into()),
        ("cells", cells.into()),
        (
            "weights",
            weights(|| timeline.earlier_cells().chain(timeline.cells()).map(|cell| cell.amount)),
        ),
        ("earlierCells", timeline.earlier_cells().len().into()),
    ];
    with(json!({ "step": step, "slots": (span.end - span.start).div_ceil(step) }), fields)
}
