//! The tables of a report.

use std::cmp::Reverse;
use std::hash::Hash;

use cupper_profile::{
    Frame, Function, FunctionKind, HotFunction, Profile, Site, State, Tally, ThreadTime, Weight,
    state_name,
};
use rustc_hash::FxHashMap;

use super::calls::is_program;
use super::calls::passers;
use super::section::{Columns, Row, Section};
use super::sources::Sources;

const OWN_AND_TOTAL: Columns = &[("self", "Self"), ("total", "Total")];
const SHARE: Columns = &[("total", "Share")];
const OBJECTS: Columns = &[("objects", "Objects")];

/// Makes them, of the profile's main series.
pub struct Sections<'a> {
    pub profile: &'a Profile,
    pub hot: &'a [HotFunction<'a>],
    pub sources: Sources,
    pub rows: usize,
    /// For each frame, whether it is the program's.
    pub is_program: Vec<bool>,
}

impl<'a> Sections<'a> {
    pub fn new(
        profile: &'a Profile,
        hot: &'a [HotFunction<'a>],
        sources: Sources,
        rows: usize,
    ) -> Self {
        let is_program =
            profile.frames().map(|frame| is_program(profile.function(frame.function))).collect();
        Self { profile, hot, sources, rows, is_program }
    }

    pub fn by_own(&self) -> Section {
        let mut section =
            self.tallies("methods", "Hot methods", "Method", 0, tallies_of(self.code()));
        section.counts = self.objects();
        if !section.counts.is_empty() {
            let sums = self.sum_by(|site| &self.profile.function(self.code_at(site).function).name);
            for row in &mut section.rows {
                row.counts = vec![sums.get(&row.name).map_or(0, |sum| sum.objects)];
            }
        }
        section
    }

    /// Unless it `is_complete`, it lacks the chains of a framework's methods that would fill it.
    pub fn by_total(&self, is_complete: bool) -> Section {
        let (title, left_out) = match is_complete {
            true => ("Hot methods, with what they call", Default::default()),
            false => (
                "Hot methods, with what they call (but those that only call the next)",
                passers(self.profile),
            ),
        };
        let rows = tallies_of(self.code().filter(|row| !left_out.contains(row.function)));
        self.tallies("methods_by_total", title, "Method", 1, rows)
    }

    pub fn classes(&self) -> Section {
        let classes = self.sum_by(|site| self.class_at(site)).into_iter();
        let rows = classes.filter_map(|(class, sum)| Some((class?.to_owned(), sum)));
        self.shares("classes", "Classes", "Class", rows)
    }

    pub fn packages(&self) -> Section {
        let mut numbers = FxHashMap::default();
        let mut number_of = |function| {
            let next = numbers.len();
            *numbers.entry(package(function)).or_insert(next)
        };
        let of_function: Vec<_> = self.profile.functions().map(&mut number_of).collect();
        let tallies = self.profile.tally(self.profile.main(), numbers.len(), |frame| {
            of_function[frame.function as usize]
        });
        let rows = numbers.into_iter().map(|(name, number)| (name.to_owned(), tallies[number]));
        self.tallies("packages", "Packages", "Package", 0, rows)
    }

    pub fn threads(&self) -> Section {
        let sums = self.sum_by(|site| site.thread);
        let is_known = sums.keys().any(|&thread| thread != 0);
        let rows = sums
            .into_iter()
            .filter(|_| is_known)
            .map(|(thread, sum)| (self.thread_name(thread), sum));
        self.shares("threads", "Threads", "Thread", rows)
    }

    /// Threads whose names are the same but for a number at the end.
    pub fn pools(&self) -> Section {
        let mut pools = FxHashMap::<_, (u64, u64)>::default();
        for (thread, weight) in self.sum_by(|site| site.thread) {
            let stem =
                self.profile.thread(thread).name.trim_end_matches(|c: char| c.is_ascii_digit());
            let is_numbered = stem != self.profile.thread(thread).name;
            let (sum, threads) = pools.entry((stem, is_numbered)).or_default();
            (*sum, *threads) = (sum.saturating_add(weight.amount), *threads + 1);
        }
        let pools = pools.into_iter().filter(|(_, (_, threads))| *threads > 1);
        let rows = pools.map(|((stem, is_numbered), (sum, threads))| Row {
            name: if is_numbered { format!("{stem}*") } else { stem.into() },
            amounts: vec![sum],
            counts: vec![threads],
            ..Row::default()
        });
        Section {
            counts: &[("threads", "Threads")],
            rows: self.ranked(0, rows.collect()),
            ..self.shares("pools", "Thread pools", "Name", [])
        }
    }

    pub fn states(&self) -> Section {
        let sums = self.sum_by(|site| site.state);
        let is_telling = sums.keys().any(|&state| state != State::Running);
        let rows = sums
            .into_iter()
            .filter(|_| is_telling)
            .map(|(state, sum)| (state_name(state).into(), sum));
        self.shares("states", "Thread states", "State", rows)
    }

    /// Of the threads that have samples, the busiest first. It is all their time, whichever of it
    /// the filters have kept.
    pub fn thread_times(&self) -> Section {
        let sampled = self.sum_by(|site| site.thread);
        let times =
            self.profile.thread_times.iter().filter(|(thread, _)| sampled.contains_key(thread));
        let row = |(&thread, parts): (&u32, &[u64; _])| Row {
            name: self.thread_name(thread),
            amounts: parts.into(),
            ..Row::default()
        };
        Section {
            key: "thread_times",
            title: "Where all of each thread's wall time went".into(),
            subject: "Thread".into(),
            columns: &ThreadTime::PARTS,
            rows: self.ranked(0, times.map(row).collect()),
            ..Section::default()
        }
    }

    pub fn lines(&mut self) -> Section {
        let sums = self.sum_by(|site| Frame { kind: None, ..self.code_at(site) });
        let mut lines: Vec<_> = sums.into_iter().filter(|(frame, _)| frame.line > 0).collect();
        lines.sort_by_key(|(frame, sum)| {
            (Reverse(sum.amount), self.profile.function(frame.function), frame.line)
        });
        lines.truncate(self.rows);
        let row = |(frame, sum): (Frame, Weight)| Row {
            counts: self.objects_in(sum),
            ..self.line(frame, vec![sum.amount])
        };
        Section {
            rows: lines.into_iter().map(row).collect(),
            key: "lines",
            title: "Hot lines".into(),
            subject: "Line".into(),
            columns: &OWN_AND_TOTAL[..1],
            leading: Some(0),
            counts: self.objects(),
        }
    }

    /// The method itself, its callers and callees, and its lines in the order of the source.
    pub fn method(&mut self, hot: &HotFunction) -> Vec<Section> {
        let (profile, series) = (self.profile, self.profile.main());
        let named = |rows: Vec<(&Function, u64)>| {
            let row = |(function, sum): (&Function, u64)| Row {
                name: function.name.clone(),
                amounts: vec![sum],
                ..Row::default()
            };
            rows.into_iter().map(row).collect()
        };
        let mut lines: Vec<_> = profile
            .frames()
            .filter(|frame| frame.line > 0 && profile.function(frame.function) == hot.function)
            .collect();
        lines.sort_by_key(|frame| frame.line);
        lines.dedup_by_key(|frame| frame.line);
        let group = |frame: Frame| {
            lines
                .binary_search_by_key(&frame.line, |frame| frame.line)
                .ok()
                .filter(|&index| lines[index].function == frame.function)
        };
        let tallies =
            profile.tally(series, lines.len() + 1, |frame| group(frame).unwrap_or(lines.len()));
        let mut lines: Vec<_> =
            lines.iter().zip(tallies).filter(|(_, tally)| tally.total > 0).collect();
        lines.sort_by_key(|(_, tally)| Reverse(tally.total));
        lines.truncate(self.rows);
        lines.sort_by_key(|(frame, _)| frame.line);
        let rows = lines
            .into_iter()
            .map(|(frame, tally)| self.line(*frame, vec![tally.own, tally.total]))
            .collect();
        let relatives = |key, title, rows| Section {
            counts: &[],
            rows: self.ranked(0, named(rows)),
            ..self.shares(key, title, "Method", [])
        };
        vec![
            self.tallies("methods", "Method", "Method", 1, tallies_of([hot])),
            relatives("callers", "Callers", profile.callers(series, hot.function)),
            relatives("callees", "Callees", profile.callees(series, hot.function)),
            Section { rows, ..self.tallies("lines", "Lines", "Line", 1, []) },
        ]
    }

    pub fn code_at(&self, site: Site) -> Frame {
        self.profile.frame(self.profile.innermost_code(self.profile.main(), site.stack))
    }

    /// The class that was allocated, locked or thrown.
    pub fn class_at(&self, site: Site) -> Option<&str> {
        let leaf = self.profile.frame(self.profile.stacks().frame(site.stack));
        let Function { name, kind } = self.profile.function(leaf.function);
        (*kind == FunctionKind::Class).then_some(name)
    }

    /// The column for the number of objects, if that says more than the amounts do.
    fn objects(&self) -> Columns {
        let series = self.profile.main();
        if series.has_objects() && !series.counts_objects { OBJECTS } else { &[] }
    }

    pub fn objects_in(&self, weight: Weight) -> Vec<u64> {
        self.objects().iter().map(|_| weight.objects).collect()
    }

    fn code(&self) -> impl Iterator<Item = &HotFunction<'_>> {
        self.hot
            .iter()
            .filter(|row| !matches!(row.function.kind, FunctionKind::Thread | FunctionKind::Class))
    }

    pub fn line(&mut self, frame: Frame, amounts: Vec<u64>) -> Row {
        let place = (frame.line > 0)
            .then(|| self.sources.place(self.profile.method(frame.function), frame.line));
        Row {
            name: self.profile.function(frame.function).name.clone(),
            amounts,
            place,
            ..Row::default()
        }
    }

    fn thread_name(&self, number: u32) -> String {
        Function::thread_name(self.profile.thread(number))
    }

    pub fn sum_by<K: Eq + Hash>(&self, key: impl Fn(Site) -> K) -> FxHashMap<K, Weight> {
        let mut sums = FxHashMap::<K, Weight>::default();
        for (site, weight) in self.profile.main().sites() {
            *sums.entry(key(site)).or_default() += weight;
        }
        sums
    }

    fn tallies(
        &self,
        key: &'static str,
        title: &str,
        subject: &str,
        leading: usize,
        rows: impl IntoIterator<Item = (String, Tally)>,
    ) -> Section {
        let rows = rows.into_iter().map(|(name, tally)| Row {
            name,
            amounts: vec![tally.own, tally.total],
            ..Row::default()
        });
        let rows = self.ranked(leading, rows.filter(|row| row.amounts[leading] > 0).collect());
        Section {
            key,
            title: title.into(),
            subject: subject.into(),
            columns: OWN_AND_TOTAL,
            counts: &[],
            leading: Some(leading),
            rows,
        }
    }

    pub fn shares(
        &self,
        key: &'static str,
        title: &str,
        subject: &str,
        rows: impl IntoIterator<Item = (String, Weight)>,
    ) -> Section {
        let rows = rows.into_iter().map(|(name, sum)| self.share(name, sum));
        Section {
            key,
            title: title.into(),
            subject: subject.into(),
            columns: SHARE,
            leading: Some(0),
            counts: self.objects(),
            rows: self.ranked(0, rows.collect()),
        }
    }

    pub fn share(&self, name: String, sum: Weight) -> Row {
        Row { name, amounts: vec![sum.amount], counts: self.objects_in(sum), ..Row::default() }
    }

    fn ranked(&self, column: usize, mut rows: Vec<Row>) -> Vec<Row> {
        rows.sort_by(|left, right| {
            let key = |row: &Row| (row.amounts[column], row.amounts.iter().max().copied());
            key(right).cmp(&key(left)).then_with(|| left.name.cmp(&right.name))
        });
        rows.truncate(self.rows);
        rows
    }
}

fn tallies_of<'a>(
    rows: impl IntoIterator<Item = &'a HotFunction<'a>>,
) -> impl Iterator<Item = (String, Tally)> {
    rows.into_iter()
        .map(|row| (row.function.name.clone(), Tally { own: row.own, total: row.total }))
}

pub fn package(function: &Function) -> &str {
    match function.kind {
        FunctionKind::Java => {
            match function.name.split('(').next().unwrap_or_default().split_once('/') {
                Some((namespace, _)) if !namespace.ends_with('.') => namespace,
                _ => function
                    .name
                    .split('(')
                    .next()
                    .and_then(|name| name.rsplitn(3, '.').nth(2))
                    .unwrap_or("[default package]"),
            }
        }
        FunctionKind::Vm => "[JVM]",
        FunctionKind::Native => "[native]",
        FunctionKind::Kernel => "[kernel]",
        FunctionKind::Marker | FunctionKind::Thread | FunctionKind::Class => "[no code]",
    }
}
