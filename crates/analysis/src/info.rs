//! `cupper info`

use std::fmt::Write;
use std::ops::Range;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use cupper_export::printable;
use cupper_jfr::Survey;
use cupper_profile::{Loader, Profile, Unit, format_nanos};
use serde_json::{Value, json};

use crate::input::{self, Source};
use crate::progress::{self, Progress};
use crate::{say, show};

/// Say who recorded a profile, when, and which events it has
#[derive(clap::Args)]
pub struct Info {
    /// JFR, collapsed stacks, pprof or HPROF, gzipped or not; several are summed
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// Print JSON, whose key `events` maps each type's name to its count
    #[arg(long)]
    json: bool,
}

struct Facts {
    formats: Vec<String>,
    survey: Survey,
    profile: Profile,
    skipped: Vec<String>,
}

impl Info {
    pub fn run(self) -> Result<()> {
        let facts = Facts::gather(&Source::all(&self.files)?)?;
        facts.skipped.iter().for_each(|note| say(format_args!("{note}")));
        show(&if self.json { format!("{:#}\n", facts.json()) } else { facts.text()? })
    }
}

impl Facts {
    fn gather(sources: &[Source]) -> Result<Self> {
        let _progress = Progress::start();
        let (mut formats, mut skipped) = (Vec::new(), Vec::new());
        let mut loader = Loader::surveying();
        for source in sources {
            progress::step(&format!("reading {source}"));
            let (kind, notes) = input::read_any(source, &mut loader)
                .with_context(|| format!("cannot read {source}"))?;
            formats.extend(kind.map(|kind| kind.name().to_owned()));
            skipped.extend(notes.iter().map(|note| format!("{source}: {note}")));
        }
        let survey = loader.take_survey();
        formats.extend(survey.formats.iter().map(|(major, minor)| format!("JFR {major}.{minor}")));
        formats.sort();
        formats.dedup();
        Ok(Self { formats, survey, profile: loader.finish(), skipped })
    }

    fn producer(&self) -> Option<String> {
        let producers: Vec<_> = self.survey.producers.iter().map(String::as_str).collect();
        (!producers.is_empty()).then(|| producers.join(", "))
    }

    fn json(&self) -> Value {
        let span = self.profile.span.as_ref();
        let profiles = self.profile.series().iter().map(|series| {
            let trust = &series.trust;
            json!({
                "event": series.name, "unit": series.unit().name(), "total": trust.due(),
                "samples": trust.samples,
                "effective_samples": trust.sample_count().map(|count| count.effective),
            })
        });
        json!({
            "format": self.formats.join(", "),
            "producer": self.producer(),
            "jvm": self.survey.jvm,
            "command": self.survey.command,
            "chunks": self.survey.chunks,
            "start": span.map(|span| timestamp(span.start)),
            "end": span.map(|span| timestamp(span.end)),
            "seconds": span.map(|span| (span.end - span.start) as f64 / 1e9),
            "events": self.survey.events,
            "profiles": profiles.collect::<Vec<_>>(),
            "labels": self.profile.label_keys(),
            "skipped": self.skipped,
        })
    }

    fn text(&self) -> Result<String> {
        let (mut text, span) = (String::new(), self.profile.span.as_ref());
        let describe = |span: &Range<u64>| {
            format!("{} for {}", timestamp(span.start), format_nanos(span.end - span.start))
        };
        for (label, value) in [
            ("Format", Some(self.formats.join(", "))),
            ("Chunks", (self.survey.chunks > 0).then(|| self.survey.chunks.to_string())),
            ("Producer", self.producer()),
            ("JVM", self.survey.jvm.clone()),
            ("Command", self.survey.command.clone()),
            ("Time", span.map(describe)),
            ("Labels", Some(self.profile.label_keys().join(", ")).filter(|keys| !keys.is_empty())),
        ] {
            value.map_or(Ok(()), |value| writeln!(text, "{label:9} {}", printable(&value)))?;
        }
        if !self.profile.series().is_empty() {
            writeln!(text, "\nProfiles, for --event")?;
        }
        for series in self.profile.series() {
            let name = printable(&series.name);
            let unit = series.unit();
            let count = series.trust.sample_count().map(|count| count.to_string());
            let total = (unit != Unit::Samples).then(|| unit.format(series.trust.due()));
            let figures = count.into_iter().chain(total).collect::<Vec<_>>().join(", ");
            writeln!(text, "  {name:18} {}: {figures}", printable(series.title()))?;
            if series.has_objects() {
                let (name, objects) = (format!("{name}-objects"), series.total().objects);
                writeln!(text, "  {name:18} The same by number: {objects}")?;
            }
        }
        let mut events: Vec<_> = self.survey.events.iter().collect();
        events.sort_by_key(|(_, count)| std::cmp::Reverse(**count));
        writeln!(text, "\n{:>10}  Type", "Events")?;
        events
            .iter()
            .try_for_each(|(name, count)| writeln!(text, "{count:10}  {}", printable(name)))?;
        Ok(text)
    }
}

fn timestamp(nanos: u64) -> String {
    humantime::format_rfc3339_millis(SystemTime::UNIX_EPOCH + Duration::from_nanos(nanos))
        .to_string()
}
