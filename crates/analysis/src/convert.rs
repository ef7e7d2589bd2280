//! `cupper convert`, and the outputs of the commands that record.

use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use cupper_export::{Style, check_writable};
use cupper_jfr::{Reader, Survey};
use cupper_profile::{Detail, Entry, Profile};

use crate::filters::{Filters, Loading};
use crate::formats::{Format, firefox, hprof, parquet, pprof, recording, speedscope, svg};
use crate::input::Source;
use crate::progress::{self, Counted, Progress};
use crate::{say, unless_closed};

/// Turn profiles into a flame graph, or into another format
#[derive(clap::Args)]
pub struct Convert {
    /// JFR, collapsed stacks, pprof or HPROF, gzipped or not; several are merged
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// A file to write, or -; may be repeated. Its ending picks the format: .html .svg .collapsed .txt
    /// .pb.gz .speedscope.json .firefox.json .parquet .hprof.txt .jfr
    #[arg(short, long, value_name = "FILE", required = true)]
    output: Vec<PathBuf>,
    /// The format, whatever the ending
    #[arg(short, long, ignore_case = true)]
    format: Option<Format>,
    /// Root each stack at its thread
    #[arg(short, long)]
    threads: bool,
    /// Root each stack at its value of this label; may be repeated
    #[arg(long, value_name = "KEY", value_delimiter = ',')]
    by: Vec<String>,
    /// Count nanoseconds or bytes in collapsed stacks, not intervals
    #[arg(long)]
    total: bool,
    /// Tell a method's lines apart in collapsed stacks, SVG and speedscope
    #[arg(long)]
    lines: bool,
    /// Write JFR with equal-weight jdk.ExecutionSample events, for tools that know no weights
    #[arg(long)]
    compat: bool,
    /// The heading of the result
    #[arg(long)]
    title: Option<String>,
    #[command(flatten)]
    filters: Filters,
}

impl Convert {
    pub fn run(self) -> Result<()> {
        let check = |path: &PathBuf| {
            let format = self.format.or((path == "-").then_some(Format::Collapsed));
            let format = format.map_or_else(|| Format::of(path), Ok)?;
            check_output(path, &self.files)?;
            Ok((path.clone(), format))
        };
        let outputs = self.output.iter().map(check).collect::<Result<Vec<_>>>()?;
        ensure!(
            !self.compat || outputs.iter().any(|(_, format)| *format == Format::Jfr),
            "--compat needs a .jfr to write"
        );
        let Self { title, filters, threads, by, total, lines, compat, .. } = self;
        let sources = Source::all(&self.files)?;
        let mut conversion = Conversion {
            title,
            sources,
            filters,
            threads,
            by,
            total,
            lines,
            compat,
            ..Conversion::default()
        };
        outputs.iter().try_for_each(|(path, format)| conversion.write(path, *format))?;
        let names: Vec<_> = self
            .output
            .iter()
            .filter(|path| *path != "-")
            .map(|path| path.display().to_string())
            .collect();
        if !names.is_empty() {
            say(format_args!("wrote {}", names.join(", ")));
        }
        Ok(())
    }
}

/// Refuses a file that cannot be written, or that is one of `inputs`.
pub(crate) fn check_output(path: &Path, inputs: &[PathBuf]) -> Result<()> {
    if path == "-" || path.exists() && !path.is_file() && !path.is_dir() {
        return Ok(());
    }
    let is_input =
        |input: &PathBuf| input.is_file() && same_file::is_same_file(input, path).unwrap_or(false);
    ensure!(!inputs.iter().any(is_input), "{path:?} is an input, and would be written over");
    check_writable(path).with_context(|| format!("cannot write {path:?}"))
}

/// Gives `write` the file at `path`, or standard output for `-`.
pub(crate) fn write_to(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<()> {
    progress::step(&format!("writing {path:?}"));
    let written = || {
        let file: Box<dyn Write> =
            if path == "-" { Box::new(io::stdout()) } else { Box::new(File::create(path)?) };
        let mut output = BufWriter::with_capacity(1 << 18, Counted(file));
        write(&mut output).and_then(|()| output.flush())
    };
    unless_closed(written()).with_context(|| format!("cannot write {path:?}"))
}

/// Some inputs, and how to show them.
#[derive(Default)]
pub struct Conversion {
    /// The heading. Without one, it names the event and the first input.
    title: Option<String>,
    sources: Vec<Source>,
    filters: Filters,
    threads: bool,
    by: Vec<String>,
    total: bool,
    lines: bool,
    compat: bool,
    /// The last that was loaded, which may serve again.
    profile: Option<(Detail, Profile)>,
    /// Whether all has been said about the inputs.
    is_quiet: bool,
}

impl Conversion {
    /// Of recordings that cupper has just made. Nothing is said of their tails, since they may be running.
    ///
    /// With `threads`, each stack is rooted at its thread. With `total`, collapsed stacks count weights.
    pub fn of_own(recordings: &[PathBuf], threads: bool, total: bool, title: &str) -> Result<Self> {
        let (sources, title) = (Source::all(recordings)?, Some(title.into()));
        Ok(Self { title, sources, threads, total, is_quiet: true, ..Self::default() })
    }

    /// The profile, with no detail or more.
    pub fn profile(&mut self) -> Result<&Profile> {
        self.profile_with(self.profile.as_ref().map_or(Detail::default(), |(detail, _)| *detail))
    }

    /// Writes a file. One that is there is left alone unless the inputs can be read.
    pub fn write(&mut self, path: &Path, format: Format) -> Result<()> {
        let _progress = (path != "-").then(Progress::start);
        let detail = match format {
            Format::Parquet => return copy(self.rows()?, path),
            Format::Jfr => return copy(self.recording()?, path),
            Format::Pprof => pprof::detail(),
            Format::Firefox => firefox::detail(),
            Format::Hprof => hprof::detail(self.threads),
            Format::Svg | Format::Speedscope | Format::Collapsed => {
                Detail { lines: self.lines, ..Detail::default() }
            }
            Format::Html | Format::Text => {
                format.view().map(|view| view.detail()).unwrap_or_default()
            }
        };
        let (title, total) = (self.title.clone(), self.total);
        let name = self
            .sources
            .first()
            .and_then(|source| source.path().file_name())
            .unwrap_or_default()
            .display()
            .to_string();
        let others = if self.sources.len() > 1 {
            format!(" and {} more", self.sources.len() - 1)
        } else {
            String::new()
        };
        let profile = self.profile_with(detail)?;
        let title =
            &title.unwrap_or_else(|| format!("{} of {name}{others}", profile.main().title()));
        ensure!(
            format != Format::Svg || profile.main().total().amount > 0,
            "there is nothing to draw in {path:?}"
        );
        write_to(path, |output| match (format.view(), format) {
            (Some(view), _) => {
                view.write(profile, Style { title, total, ..Style::default() }, output)
            }
            (_, Format::Svg) => svg::write(profile, title, output),
            (_, Format::Pprof) => pprof::write(profile, output),
            (_, Format::Hprof) => hprof::write(profile, output),
            (_, Format::Speedscope) => speedscope::write(profile, title, output),
            _ => firefox::write(profile, title, BufWriter::new(output)),
        })
    }

    fn profile_with(&mut self, detail: Detail) -> Result<&Profile> {
        let profile = match self.profile.take().filter(|(loaded, _)| *loaded == detail) {
            Some((_, profile)) => profile,
            None => {
                let (label_keys, by_labels) = (&self.by.clone(), !self.by.is_empty());
                let by_thread = self.threads;
                self.load(Loading {
                    detail,
                    by_thread,
                    label_keys,
                    by_labels,
                    ..Loading::default()
                })?
            }
        };
        Ok(&self.profile.insert((detail, profile)).1)
    }

    fn load(&mut self, loading: Loading) -> Result<Profile> {
        let is_quiet = std::mem::replace(&mut self.is_quiet, true);
        self.filters.load(&self.sources, Loading { is_quiet, ..loading })
    }

    fn rows(&mut self) -> Result<File> {
        let file = temporary_file()?;
        let mut rows = parquet::Rows::new(file.try_clone()?)?;
        let sink = &mut |profile: &Profile, entry: &Entry| rows.add(profile, entry);
        self.load(Loading { detail: parquet::detail(), sink: Some(sink), ..Loading::default() })?;
        Ok(rows.finish().map(|()| file)?)
    }

    fn recording(&mut self) -> Result<File> {
        let file = temporary_file()?;
        let is_whole = !self.compat && self.filters.admit_all() && self.filters.event.is_empty();
        if is_whole
            && self.sources.iter().all(|source| is_whole_and_ours(source.path()).unwrap_or(false))
        {
            cupper_jfr::merge(
                &self.sources,
                |source| File::open(source.path()),
                None,
                file.try_clone()?,
            )?;
            return Ok(file);
        }
        let is_compatible = self.compat;
        let mut recording =
            recording::Recording::new(file.try_clone()?, self.profile()?, is_compatible)?;
        self.profile = None;
        let sink = &mut |profile: &Profile, entry: &Entry| recording.add(profile, entry);
        let profile = self.load(Loading {
            detail: recording::detail(),
            sink: Some(sink),
            ..Loading::default()
        })?;
        Ok(recording.finish(&profile.pauses).map(|()| file)?)
    }
}

/// Whether `path` is a sound recording of cupper's, all of whose events can be copied. The JDK's chunks
/// may follow its own.
fn is_whole_and_ours(path: &Path) -> Result<bool> {
    ensure!(path.is_file());
    let (mut reader, mut survey) = (Reader::new(File::open(path)?), Survey::default());
    while let Some(chunk) = reader.next_chunk_without_stacks()? {
        ensure!(survey.chunks > 0 || chunk.foreign_bytes().is_none());
        survey.add(&chunk)?;
    }
    Ok(reader.take_gaps().is_empty())
}

fn temporary_file() -> Result<File> {
    tempfile::tempfile().context("cannot make a temporary file")
}

fn copy(mut file: File, path: &Path) -> Result<()> {
    file.rewind()?;
    write_to(path, |output| {
        io::copy(&mut io::BufReader::with_capacity(1 << 20, file), output).map(drop)
    })
}
