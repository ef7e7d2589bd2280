//! The viewer: the page in `viewer/src`, with its data inside. `viewer/src/data.js` describes the data.

mod catalog;
mod diff;
mod event;
mod packed;
mod source;
mod tree;

use std::io::{self, Write};
use std::ops::Range;

use cupper_profile::{Detail, Labelling, Profile, Resolution, Series};
use serde_json::{Value, json};

use self::catalog::Catalog;
pub use self::diff::{Change, Differences, write_diff};
use self::packed::Packed;
pub use self::packed::greatest_common_divisor;
use crate::Style;

/// What the page needs of a profile.
pub(crate) const DETAIL: Detail = Detail {
    kinds: true,
    threads: true,
    labels: Labelling::Bounded,
    timeline: Some(Resolution::HEAT_MAP),
    ..DIFF_DETAIL
};

/// What a differential page needs.
pub const DIFF_DETAIL: Detail = Detail {
    kinds: false,
    lines: false,
    exact: false,
    threads: false,
    labels: Labelling::None,
    timeline: None,
};

pub(crate) fn write(profile: &Profile, style: Style, output: &mut impl Write) -> io::Result<()> {
    let (mut catalog, span) = (Catalog::new(profile), common_span(profile));
    let first = style.series(profile);
    let others = profile.series().iter().filter(|series| !std::ptr::eq(*series, first));
    let all = std::iter::once(first).chain(others);
    let events = all.map(|series| event::single(&mut catalog, series, &span)).collect();
    write_page(
        &catalog,
        events,
        pauses(profile, &span),
        Style { title: subject(style.title, first), ..style },
        output,
    )
}

/// A title such as `CPU time of app.jar` without its event, since the page switches between events.
fn subject<'a>(title: &'a str, main: &Series) -> &'a str {
    match title.strip_prefix(main.title()) {
        Some("") => "Profile",
        rest => rest.and_then(|rest| rest.strip_prefix(" of ")).unwrap_or(title),
    }
}

/// For each pause, the microseconds since the last one began or `span` did, and those that it lasted.
fn pauses(profile: &Profile, span: &Range<u64>) -> Packed {
    let mut previous = 0;
    let pauses =
        profile.paused_spans().filter(|pause| span.contains(&pause.start)).flat_map(|pause| {
            let start = (pause.start - span.start) / 1000;
            [
                start - std::mem::replace(&mut previous, start),
                (pause.end - pause.start).div_ceil(1000),
            ]
        });
    pauses.collect()
}

/// The time that all timelines share, so that a selection means the same in each. It starts where a
/// bucket of each does: their lengths are doublings of one another.
fn common_span(profile: &Profile) -> Range<u64> {
    let timelines = || profile.series().iter().filter_map(Series::timeline);
    let longest = timelines().map(|timeline| timeline.bucket_nanos).max().unwrap_or(1);
    let spans = timelines().map(|timeline| {
        let length = timeline.bucket_nanos.saturating_mul(timeline.buckets.into());
        timeline.start..timeline.start.saturating_add(length)
    });
    let whole =
        spans.chain(profile.span.clone()).reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
    whole.map_or(0..0, |span| span.start / longest * longest..span.end)
}

fn write_page(
    catalog: &Catalog,
    events: Vec<Value>,
    pauses: Packed,
    style: Style,
    output: &mut impl Write,
) -> io::Result<()> {
    let data = with(
        catalog.tables(),
        [
            ("title", json!(style.title)),
            ("opensInverse", json!(style.reversed)),
            ("pauses", pauses.into()),
            ("events", Value::Array(events)),
        ],
    );
    source::write_markup(output)?;
    write!(output, "<script id=\"data\" type=\"application/json\">")?;
    serde_json::to_writer(WithinScript(&mut *output), &data)?;
    writeln!(output, "</script>")?;
    source::write_script(output)
}

/// Adds fields to an object. `json!` would copy them, and some are most of the page.
fn with<const N: usize>(mut object: Value, fields: [(&str, Value); N]) -> Value {
    fields.into_iter().for_each(|(key, value)| object[key] = value);
    object
}

/// Within a script element only `<` can end or change it, and in JSON it occurs only in strings.
struct WithinScript<W>(W);

impl<W: Write> Write for WithinScript<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if !bytes.contains(&b'<') {
            return self.0.write(bytes);
        }
        for (index, part) in bytes.split(|&byte| byte == b'<').enumerate() {
            self.0.write_all(if index == 0 { b"" } else { br"\u003c" })?;
            self.0.write_all(part)?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

#[cfg(test)]
mod tests;
