//! `cupper report`

mod calls;
mod class_file;
mod findings;
mod labels;
mod section;
mod sections;
mod smap;
mod sources;

use std::path::PathBuf;

use anyhow::{Result, bail};
use cupper_profile::{Detail, Function, HotFunction, Kind, Labelling, Profile, Series};
use serde_json::{Value, json};

use self::labels::LABELS;
use self::section::Section;
use self::sections::Sections;
use self::sources::Sources;
use crate::filters::{Filters, Loading};
use crate::input::Source;
use crate::pattern::Pattern;
use crate::progress::{self, Progress};
use crate::table::{Markup, Printing, heading, percent, prose};
use crate::{Conversion, say, show};

/// The most rows in a table of the short report.
const FEW_ROWS: usize = 10;

/// Show hot methods, their callers, lines, threads and packages
#[derive(clap::Args)]
pub struct Report {
    /// JFR, collapsed stacks, pprof or HPROF, gzipped or not; several are merged
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// Show the callers, callees and lines of the hottest method that matches
    #[arg(short, long, value_name = "PATTERN", value_parser = Pattern::parse, visible_aliases = ["callers", "callees"])]
    method: Option<Pattern>,
    /// Show only these tables
    #[arg(
        long,
        value_name = "TABLE",
        value_delimiter = ',',
        ignore_case = true,
        conflicts_with = "method"
    )]
    show: Vec<Part>,
    /// Begin with a table of this label's values, such as trace_id; may be repeated
    #[arg(long, value_name = "KEY", value_delimiter = ',', conflicts_with = "method")]
    by: Vec<String>,
    /// A folder of source files, to show beside lines; may be repeated
    #[arg(long, value_name = "FOLDER")]
    source: Vec<PathBuf>,
    /// Jars and folders of classes, which know their source files and where Kotlin's inlined lines are from
    #[arg(long, value_name = "PATH", value_delimiter = ':')]
    classpath: Vec<PathBuf>,
    #[command(flatten)]
    printing: Printing,
    #[command(flatten)]
    filters: Filters,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Part {
    Findings,
    Methods,
    Calls,
    Total,
    Lines,
    Classes,
    Labels,
    Packages,
    Threads,
    States,
}

struct Answer<'a> {
    profile: &'a Profile,
    findings: Vec<findings::Finding>,
    sections: Vec<Section>,
}

impl Report {
    pub fn run(self) -> Result<()> {
        let working = Progress::start();
        let sources = Sources::open(&self.source, &self.classpath)?;
        let wants_labels =
            self.method.is_none() && (self.wants(Part::Labels) || self.wants(Part::Findings));
        let detail = Detail {
            threads: true,
            lines: self.wants(Part::Lines) || self.wants(Part::Calls),
            kinds: self.wants(Part::Findings),
            labels: if wants_labels { Labelling::WithoutIds } else { Labelling::None },
            ..Detail::default()
        };
        let profile = self.filters.load(
            &Source::all(&self.files)?,
            Loading { detail, label_keys: &self.by, ..Loading::default() },
        )?;
        progress::step("summing up");
        let answer = self.answer(&profile, sources)?;
        drop(working);
        show(&match self.printing.json {
            true => format!("{:#}\n", answer.json()),
            false => self.printing.text(|markup, rows| answer.text(markup, rows)),
        })
    }

    fn wants(&self, part: Part) -> bool {
        self.show.is_empty() || self.show.contains(&part)
    }

    fn answer<'a>(&self, profile: &'a Profile, sources: Sources) -> Result<Answer<'a>> {
        let hot = profile.hot_functions(profile.main());
        let mut make = Sections::new(profile, &hot, sources, self.printing.most_rows());
        if let Some(pattern) = &self.method {
            return Ok(Answer {
                profile,
                findings: Vec::new(),
                sections: make.method(choose(&hot, pattern)?),
            });
        }
        let mut sections: Vec<_> = self.by.iter().filter_map(|key| make.label(key)).collect();
        let keys = profile.label_keys();
        let generations = make.generations();
        let needs_calls = self.wants(Part::Calls) || self.wants(Part::Findings);
        let mut calls = if needs_calls { make.calls() } else { Section::default() };
        let findings = if self.wants(Part::Findings) {
            findings::of(profile, &hot, &calls, &generations)
        } else {
            Vec::new()
        };
        sections.extend(
            (self.wants(Part::Labels) && !generations.rows.is_empty()).then_some(generations),
        );
        for part in
            <Part as clap::ValueEnum>::value_variants().iter().filter(|part| self.wants(**part))
        {
            match part {
                Part::Findings => {}
                Part::Methods => sections.push(make.by_own()),
                Part::Calls => sections.push(std::mem::take(&mut calls)),
                Part::Total => {
                    sections.push(make.by_total(self.printing.json || make.rows == usize::MAX))
                }
                Part::Lines => sections.push(make.lines()),
                Part::Classes => sections.push(make.classes()),
                Part::Packages => sections.push(make.packages()),
                Part::Threads => {
                    sections.extend([make.pools(), make.threads()]);
                    let is_wall = profile.main().kind() == Kind::Wall;
                    sections.extend(is_wall.then(|| make.thread_times()));
                }
                Part::States => sections.push(make.states()),
                Part::Labels => {
                    let others = keys.iter().filter(|key| !self.by.iter().any(|by| by == *key));
                    sections.extend(others.filter_map(|key| make.label(key)))
                }
            }
        }
        Ok(Answer { profile, findings, sections })
    }
}

impl Conversion {
    /// The start of what `cupper report` says, for the end of a recording.
    pub fn short_report(&mut self) -> Result<String> {
        let profile = self.profile()?;
        let hot = &profile.hot_functions(profile.main());
        let mut make = Sections::new(profile, hot, Sources::default(), FEW_ROWS);
        let calls = make.calls();
        let findings = findings::of(profile, hot, &calls, &make.generations());
        let answer = Answer { profile, findings, sections: vec![make.by_own(), calls] };
        Ok(answer.text(Markup::Plain, FEW_ROWS))
    }
}

/// The method that `pattern` names in full, or else the hottest that it matches.
fn choose<'a>(hot: &'a [HotFunction], pattern: &Pattern) -> Result<&'a HotFunction<'a>> {
    let is_named = |Function { name, .. }: &Function| {
        name.strip_suffix(pattern.text()).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    };
    let mut found: Vec<_> = hot.iter().filter(|row| pattern.matches(&row.function.name)).collect();
    if found.iter().any(|row| is_named(row.function)) {
        found.retain(|row| is_named(row.function));
    }
    found.sort_by_key(|row| std::cmp::Reverse(row.total));
    match found[..] {
        [] => bail!("no sampled method matches {:?}", pattern.text()),
        [_, next, ..] => {
            say(format_args!("{} methods match; the next is {}", found.len(), next.function.name))
        }
        [_] => {}
    }
    Ok(found[0])
}

/// Returns the largest sampling error of a share, or None if there are no samples or their count is unknown.
fn get_margin_of_error(series: &Series) -> Option<f64> {
    series.sample_count().filter(|count| count.total > 0).map(|count| count.margin_of_error())
}

impl Answer<'_> {
    fn text(&self, markup: Markup, rows: usize) -> String {
        let series = self.profile.main();
        let (total, due) = (series.total().amount, series.trust.due());
        let mut summary = vec![format!("{}: {}", series.title(), series.unit().format(total))];
        summary.extend(
            (total < due && !series.counts_objects)
                .then(|| format!("the {} that passes the filters", percent(total, due))),
        );
        if let Some(margin) = get_margin_of_error(series) {
            summary.push(format!("sampling error up to ±{:.1} points", 100.0 * margin));
        }
        let mut lines = vec![summary.join(", "), series.trust.to_string()];
        lines.extend(series.trust.check_coverage().map(|warning| format!("Warning: {warning}")));
        let others: Vec<_> =
            self.profile.series().iter().skip(1).map(|other| other.name.as_str()).collect();
        lines.extend((!others.is_empty()).then(|| format!("Other events: {}", others.join(", "))));
        let line_end = if markup == Markup::Markdown { "  \n" } else { "\n" };
        let mut text: String = lines.iter().map(|line| prose(markup, line) + line_end).collect();
        if !self.findings.is_empty() {
            text += &heading(markup, "Findings");
            text.extend(
                self.findings.iter().map(|finding| format!("- {}\n", prose(markup, &finding.text))),
            );
        }
        let sections = self.sections.iter().filter(|section| !section.rows.is_empty() && rows > 0);
        text.extend(sections.map(|section| section.table(series).render(markup, rows)));
        text
    }

    fn json(&self) -> Value {
        let series = self.profile.main();
        let finding = |finding: &findings::Finding| json!({ "kind": finding.kind, "share": finding.share, "text": finding.text });
        let mut result = json!({
            "event": series.name,
            "unit": series.unit().name(),
            "total": series.total().amount,
            "samples": series.total().samples,
            "effective_samples": series.sample_count().map(|count| count.effective),
            "margin_of_error": get_margin_of_error(series),
            "coverage": series.trust.coverage(),
            "trust": series.trust.to_string(),
            "warnings": series.trust.check_coverage().as_slice(),
            "findings": self.findings.iter().map(finding).collect::<Vec<_>>(),
        });
        if series.has_objects() {
            result["objects"] = series.total().objects.into();
        }
        for section in &self.sections {
            match section.key {
                LABELS => result[LABELS][&section.subject] = section.json(),
                key => result[key] = section.json(),
            }
        }
        result
    }
}
