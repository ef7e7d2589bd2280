//! `cupper diff`

mod comparison;
mod noise;

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use cupper_export::{DIFF_DETAIL, Style, write_diff};
use cupper_profile::{Profile, Series};

use self::comparison::Comparison;
use crate::convert::{check_output, write_to};
use crate::filters::{Filters, Loading};
use crate::input::Source;
use crate::progress::Progress;
use crate::table::Printing;
use crate::{Format, say, show};

/// Say what changed between two profiles, and whether it is noise
///
/// Ends with status 1 if a change exceeds --fail-above, and 2 if the profiles cannot be compared.
#[derive(clap::Args)]
#[command(
    override_usage = "cupper diff [OPTIONS] BASE NEW\n       cupper diff [OPTIONS] --base FILE... --new FILE..."
)]
pub struct Diff {
    /// The base and the new: each a profile, or a folder with a profile for each run
    #[arg(value_names = ["BASE", "NEW"], num_args = 2, required_unless_present = "base", conflicts_with_all = ["base", "new"])]
    sides: Vec<PathBuf>,
    /// The base's runs
    #[arg(long, value_name = "FILE", num_args = 1.., requires = "new")]
    base: Vec<PathBuf>,
    /// The new runs
    #[arg(long, value_name = "FILE", num_args = 1.., requires = "base")]
    new: Vec<PathBuf>,
    /// Write a differential flame graph to this .html file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Fail if a method has changed, and grown by more than this part of itself
    #[arg(long, value_name = "PERCENT", value_parser = percentage)]
    fail_above: Option<f64>,
    /// A smaller difference than this part of the whole is never a change
    #[arg(long, value_name = "PERCENT", value_parser = percentage, default_value = "1%")]
    min_change: f64,
    /// Compare weights and not shares, for runs that do the same work on a quiet machine
    #[arg(long)]
    absolute: bool,
    #[command(flatten)]
    printing: Printing,
    #[command(flatten)]
    filters: Filters,
}

fn percentage(text: &str) -> Result<f64> {
    let number = text.trim().trim_end_matches('%').trim_end().parse::<f64>().ok();
    Ok(number.filter(|number| *number >= 0.0).context("a percentage is a number such as 5%")?
        / 100.0)
}

impl Diff {
    pub fn run(self) -> ExitCode {
        self.compare().unwrap_or_else(|error| {
            say(format_args!("{error:#}"));
            ExitCode::from(2)
        })
    }

    fn compare(&self) -> Result<ExitCode> {
        let working = Progress::start();
        let (base, new) = if self.sides.is_empty() {
            (&self.base[..], &self.new[..])
        } else {
            self.sides.split_at(1)
        };
        let base = runs_in(base)?;
        let paths = [&base[..], &runs_in(new)?].concat();
        if let Some(path) = &self.output {
            ensure!(
                Format::of(path).is_ok_and(|format| format == Format::Html),
                "a differential flame graph is an .html file"
            );
            check_output(path, &paths)?;
        }
        let sources = Source::all(&paths)?;
        let profile = self
            .filters
            .load(&sources, Loading { detail: DIFF_DETAIL, by_run: true, ..Loading::default() })?;
        let mut runs = common_event(&profile, &sources)?;
        let warnings = runs
            .iter()
            .filter_map(|run| {
                Some(format!("{}: {}", sources[run.run], run.trust.check_coverage()?))
            })
            .collect();
        let new = runs.split_off(base.len());
        let title = &format!("What changed in {}", new[0].title());
        let mut comparison = Comparison::new(&profile, [runs, new], self.absolute, self.min_change);
        comparison.warnings = warnings;
        if let Some(path) = &self.output {
            let style = Style { title, ..Style::default() };
            write_to(path, |mut output| {
                write_diff(&profile, comparison.for_page(), style, &mut output)
            })?;
            say(format_args!("wrote {}", path.display()));
        }
        drop(working);
        show(&match self.printing.json {
            true => format!("{:#}\n", comparison.json(self.printing.most_rows())),
            false => self.printing.text(|markup, rows| comparison.text(markup, rows)),
        })?;
        let limit = self.fail_above.unwrap_or(f64::INFINITY);
        let Some(worst) = comparison.changes().iter().find(|change| change.growth() > limit) else {
            return Ok(ExitCode::SUCCESS);
        };
        say(format_args!("{} has grown by more than {}%", worst.name, (limit * 1e8).round() / 1e6));
        Ok(ExitCode::FAILURE)
    }
}

/// `paths`, with the files of each folder in its place. What cupper derives from a recording is no run.
fn runs_in(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut runs = Vec::new();
    for path in paths {
        if !path.is_dir() {
            runs.push(path.clone());
            continue;
        }
        let entries =
            fs::read_dir(path).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        let mut files: Vec<PathBuf> = entries.with_context(|| format!("cannot read {path:?}"))?;
        files.retain(|file| {
            let is_hidden =
                file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
            let is_derived = match Format::of(file) {
                Ok(Format::Jfr) | Err(_) => false,
                Ok(Format::Collapsed | Format::Text | Format::Pprof) => {
                    file.with_extension("").with_extension("jfr").exists()
                        || file.with_extension("jfr").exists()
                }
                Ok(_) => true,
            };
            file.is_file() && !is_hidden && !is_derived
        });
        ensure!(!files.is_empty(), "there are no profiles in {path:?}");
        files.sort();
        runs.extend(files);
    }
    Ok(runs)
}

/// Each run's series of the first event that all have.
fn common_event<'a>(profile: &'a Profile, sources: &[Source]) -> Result<Vec<&'a Series>> {
    let sampled = || profile.series().iter().filter(|series| series.total().amount > 0);
    let of_run = |run, like: &Series| {
        sampled().find(|series| {
            (series.run, &series.name, series.unit()) == (run, &like.name, like.unit())
        })
    };
    let of_all = |like| (0..sources.len()).map(|run| of_run(run, like)).collect::<Option<Vec<_>>>();
    sampled().find_map(of_all).with_context(|| match sampled().next() {
        Some(first) => {
            let lacking = (0..sources.len()).find(|&run| of_run(run, first).is_none()).unwrap_or(0);
            format!(
                "{} has samples of {:?}, and {} has none that compare",
                sources[first.run], first.name, sources[lacking]
            )
        }
        None => "there are no samples to compare".into(),
    })
}
