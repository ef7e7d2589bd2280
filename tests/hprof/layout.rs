//! Readers of HPROF's two layouts, which take the real one's files as well as ours.

use std::collections::{BTreeMap, BTreeSet};

use crate::rig::Share;

/// A table of samples: each row's hits, trace and method.
#[derive(Debug)]
pub struct Table {
    pub total: u64,
    pub rows: Vec<(u64, String, String)>,
}

impl Table {
    pub fn last(text: &str) -> Self {
        let (total, rest) = text
            .rsplit_once("\nCPU SAMPLES BEGIN (total = ")
            .expect(text)
            .1
            .split_once(')')
            .unwrap();
        let row = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
            [_, _, _, hits, trace, method] => {
                Some((hits.parse().ok()?, trace.into(), method.into()))
            }
            _ => None,
        };
        Self { total: total.parse().unwrap(), rows: rest.lines().filter_map(row).collect() }
    }

    pub fn hits(&self, method: &str) -> u64 {
        self.rows.iter().filter(|row| row.2.contains(method)).map(|row| row.0).sum()
    }

    /// The hits of `method` among those of `whole`, which is empty for all methods.
    pub fn get_share(&self, method: &str, whole: &str) -> Share {
        let whole_count = if whole.is_empty() { self.total } else { self.hits(whole) };
        Share::from_counts(self.hits(method) as f64, whole_count as f64)
    }

    pub fn share(&self, method: &str) -> f64 {
        self.hits(method) as f64 / self.total as f64
    }
}

/// The kinds of line in a text, but for its preamble and frames: each run of letters or digits is one
/// `x`, and a row keeps only its columns' places.
pub fn shapes(text: &str) -> BTreeSet<String> {
    let (header, body) = (text.lines().next().unwrap(), text.split_once("\n--------\n").unwrap().1);
    let shape = |line: &str| {
        if line.contains('%') {
            return format!(
                "{:?}",
                line.match_indices('%')
                    .map(|(place, _)| place)
                    .chain(line.rfind(' '))
                    .collect::<Vec<_>>()
            );
        }
        let mut letters: Vec<_> = line
            .chars()
            .map(|c| if c.is_alphanumeric() || "-_".contains(c) { 'x' } else { c })
            .collect();
        letters.dedup_by(|next, last| next == last && *next == 'x');
        line.split([' ', ',']).next().unwrap().to_owned()
            + &String::from_iter(letters).replace("x x", "x")
    };
    body.lines()
        .chain([header])
        .filter(|line| {
            !line.starts_with('\t') && !line.contains("name=\"") | line.contains("\"main\", g")
        })
        .map(shape)
        .collect()
}

#[derive(Debug, Default)]
pub struct Binary {
    pub header: Vec<u8>,
    pub settings: Vec<u8>,
    pub tags: BTreeSet<u8>,
    /// Each one's name and groups.
    pub threads: BTreeSet<String>,
    /// The frames of the trace with most hits.
    pub hottest: Vec<String>,
}

/// Panics if a record refers to one that has not come before.
pub fn binary_records(bytes: &[u8]) -> Binary {
    let (header, mut rest) = bytes.split_at(31);
    let mut binary = Binary { header: header[..23].into(), ..Binary::default() };
    let (mut texts, mut traces) =
        (BTreeMap::from([(0, String::new())]), BTreeMap::<u32, Vec<String>>::new());
    while let [tag, _, _, _, _, a, b, c, d, after @ ..] = rest {
        let body;
        (body, rest) = after.split_at(u32::from_be_bytes([*a, *b, *c, *d]) as usize);
        let numbers: Vec<_> =
            body.as_chunks().0.iter().map(|number| u32::from_be_bytes(*number)).collect();
        let spell = |ids: &[u32]| ids.iter().map(|id| texts[id].clone()).collect::<Vec<_>>();
        binary.tags.insert(*tag);
        match tag {
            0x01 => _ = texts.insert(numbers[0], String::from_utf8_lossy(&body[4..]).into()),
            0x02 => _ = texts.insert(numbers[0], texts[&numbers[3]].clone()),
            0x04 => {
                _ = texts.insert(
                    numbers[0],
                    format!("{:?} {}", spell(&numbers[1..5]), numbers[5] as i32),
                )
            }
            0x05 => _ = traces.insert(numbers[0], spell(&numbers[3..][..numbers[2] as usize])),
            0x0a => _ = binary.threads.insert(spell(&numbers[3..]).join(" ")),
            0x0d => binary.hottest = traces[&numbers[3]].clone(),
            0x0e => binary.settings = body.into(),
            _ => {}
        }
    }
    assert!(rest.is_empty());
    binary
}
