//! One table of a report, for people and for scripts.

use cupper_profile::{Series, Unit, format_nanos};
use serde_json::{Map, Value, json};

use crate::table::{Table, percent};

/// Each column's key in JSON, and its heading.
pub type Columns = &'static [(&'static str, &'static str)];

#[derive(Default)]
pub struct Section {
    pub key: &'static str,
    pub title: String,
    /// The heading of the names.
    pub subject: String,
    /// Those that are shown as shares.
    pub columns: Columns,
    /// The one that is also shown as an amount. Without one, each row is its own whole.
    pub leading: Option<usize>,
    /// Those that are plain numbers.
    pub counts: Columns,
    pub rows: Vec<Row>,
}

#[derive(Default)]
pub struct Row {
    pub name: String,
    pub amounts: Vec<u64>,
    pub counts: Vec<u64>,
    /// Its file and line, and the text there.
    pub place: Option<(String, u32, Option<String>)>,
    /// What is called there.
    pub callee: Option<String>,
}

impl Row {
    fn title(&self) -> String {
        let mut title = self.name.clone();
        title.extend(self.place.iter().map(|(file, line, _)| format!(" ({file}:{line})")));
        title.extend(self.callee.iter().map(|callee| format!(" → {callee}")));
        title.extend(self.place.iter().flat_map(|(.., text)| text).map(|text| format!("  {text}")));
        title
    }
}

impl Section {
    pub fn table(&self, series: &Series) -> Table {
        let amount = self.leading.map_or(Unit::Nanoseconds, |_| series.unit()).heading();
        let [shares, counts] =
            [self.columns, self.counts].map(|columns| columns.iter().map(|(_, heading)| *heading));
        let headings = shares.chain([amount]).chain(counts).chain([self.subject.as_str()]);
        let cells = |row: &Row| {
            let sum = row.amounts.iter().fold(0, |sum: u64, amount| sum.saturating_add(*amount));
            let (whole, amount) = match self.leading {
                Some(column) => (series.total().amount, series.unit().format(row.amounts[column])),
                None => (sum, format_nanos(sum)),
            };
            let shares = row.amounts.iter().map(|&part| percent(part, whole));
            shares
                .chain([amount])
                .chain(row.counts.iter().map(u64::to_string))
                .chain([row.title()])
                .collect()
        };
        Table {
            title: self.title.clone(),
            headings: headings.map(String::from).collect(),
            rows: self.rows.iter().map(cells).collect(),
        }
    }

    pub fn json(&self) -> Value {
        let object = |row: &Row| {
            let amounts = self
                .columns
                .iter()
                .zip(&row.amounts)
                .chain(self.counts.iter().zip(&row.counts))
                .map(|((key, _), amount)| (*key, json!(amount)));
            let place = row.place.iter().flat_map(|(file, line, text)| {
                [("file", json!(file)), ("line", json!(line)), ("source", json!(text))]
            });
            let callee = row.callee.iter().map(|callee| ("callee", json!(callee)));
            let fields =
                [("name", json!(row.name))].into_iter().chain(amounts).chain(place).chain(callee);
            fields.map(|(key, value)| (key.into(), value)).collect::<Map<_, _>>()
        };
        self.rows.iter().map(object).collect()
    }
}
