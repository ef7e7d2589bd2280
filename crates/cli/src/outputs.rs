//! The files that the user asked for, all derived from recordings.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use cupper_analysis::{Conversion, Format};
use cupper_control::{Destination, expand_file_name, unused_stem};
use cupper_export::{check_writable, open_private};
use cupper_jfr::Reader;

use crate::say;

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub struct OutputArgs {
    /// A file to write; may be repeated. Its ending picks the format: .jfr .html .svg .collapsed .txt
    /// .pb.gz .speedscope.json .firefox.json .parquet .hprof.txt. %p stands for the process id, and %t for the time
    #[arg(short, long, value_name = "FILE")]
    pub output: Vec<PathBuf>,
    /// Root each stack at its thread
    #[arg(short, long)]
    pub threads: bool,
    /// Count nanoseconds or bytes in collapsed stacks, not intervals
    #[arg(long)]
    pub total: bool,
}

/// Outputs that are known to be writable.
pub struct Outputs {
    pub files: Vec<(PathBuf, Format)>,
    on_screen: bool,
    threads: bool,
    total: bool,
}

impl OutputArgs {
    /// Names the files that rotate, if the user has not.
    pub fn or_rotating(mut self, every: Option<Duration>) -> Self {
        if self.output.is_empty() && every.is_some() {
            self.output.push("cupper-%p-%t.jfr".into());
        }
        self
    }

    /// Whether there are names, and each has a pattern such as `%t`.
    pub fn all_have(&self, pattern: &str) -> bool {
        let has = |path: &PathBuf| path.to_string_lossy().replace("%%", "").contains(pattern);
        !self.output.is_empty() && self.output.iter().all(has)
    }

    /// For an agent that is to write the files itself, wherever its working folder is.
    pub fn destinations(&self) -> Vec<Destination> {
        let here = std::env::current_dir().unwrap_or_default().to_string_lossy().replace('%', "%%");
        self.output
            .iter()
            .map(|pattern| Destination::File(Path::new(&here).join(pattern)))
            .collect()
    }

    /// With none named, a new `.jfr` and `.html`, and a short report on screen.
    pub fn check(&self, pid: i32, time: SystemTime) -> Result<Outputs> {
        let on_screen = self.output.is_empty();
        let mut paths: Vec<_> =
            self.output.iter().map(|path| expand_file_name(path, pid as u32, time)).collect();
        if on_screen {
            let endings = ["jfr", "html"];
            let stem = unused_stem("cupper-%t", &endings);
            paths.extend(endings.map(|ending| stem.with_extension(ending)));
        }
        let check = |path: PathBuf| {
            let format = Format::of(&path)?;
            check_writable(&path).with_context(|| format!("cannot write {path:?}"))?;
            ensure!(!is_being_recorded(&path), "a running recording is writing {path:?}");
            Ok((path, format))
        };
        let files = paths.into_iter().map(check).collect::<Result<_>>()?;
        Ok(Outputs { files, on_screen, threads: self.threads, total: self.total })
    }
}

/// Opens a file for an agent to write, and takes the lock that says so. What it holds is left as it is.
pub fn open_for_agent(path: &Path) -> Result<File> {
    let file = open_private(path);
    file.inspect(|file| _ = file.try_lock()).with_context(|| format!("cannot write {path:?}"))
}

fn is_being_recorded(path: &Path) -> bool {
    path.is_file()
        && File::open(path)
            .is_ok_and(|file| matches!(file.try_lock(), Err(TryLockError::WouldBlock)))
}

impl Outputs {
    /// Refuses the formats that an agent cannot write by itself.
    pub fn check_for_agent(&self) -> Result<()> {
        Ok(self.files.iter().try_for_each(|(path, _)| cupper_export::Format::of(path).map(drop))?)
    }

    /// The first `.jfr` among them.
    pub fn recording(&self) -> Option<&Path> {
        self.files.iter().find(|(_, format)| *format == Format::Jfr).map(|(path, _)| path.as_path())
    }

    /// Writes them all from a copy of `parts`, or of their `last` stretch of time.
    pub fn write_copy(&self, parts: &[File], last: Option<Duration>, title: &str) -> Result<()> {
        if let Some(path) = self.recording() {
            replace_with(parts, File::try_clone, last, path)
                .with_context(|| format!("cannot write {path:?}"))?;
            return self.write(&[path.into()], title);
        }
        let copy = tempfile::NamedTempFile::new().context("cannot make a temporary file")?;
        cupper_jfr::merge(parts, File::try_clone, last, copy.reopen()?)
            .context("cannot copy the recording")?;
        self.write(&[copy.path().into()], title)
    }

    /// Writes them all, and the trust line. One of `recordings` may be a link to one of them.
    pub fn write(&self, recordings: &[PathBuf], title: &str) -> Result<()> {
        let mut conversion = Conversion::of_own(recordings, self.threads, self.total, title)?;
        // The recording comes last, since it may replace what the others are read from.
        let (joined, derived): (Vec<_>, Vec<_>) =
            self.files.iter().partition(|(_, format)| *format == Format::Jfr);
        derived.iter().try_for_each(|(path, format)| conversion.write(path, *format))?;
        let report = self.on_screen.then(|| conversion.short_report()).transpose()?;
        let profile = conversion.profile()?;
        for (index, (path, _)) in joined.iter().enumerate() {
            let inputs = if index == 0 { recordings } else { std::slice::from_ref(&joined[0].0) };
            join(inputs, path).with_context(|| format!("cannot write {path:?}"))?;
        }
        // The files matter more than a screen that has gone.
        let _ = report.map(|report| writeln!(io::stdout(), "{report}"));
        let names: Vec<_> = self.files.iter().map(|(path, _)| path.display().to_string()).collect();
        say(format_args!("wrote {}", names.join(", ")));
        let others = profile.series().iter().skip(1).filter(|series| !series.is_duplicate);
        // The report has the first one's.
        let unshown = [profile.main()].into_iter().filter(|_| !self.on_screen).chain(others);
        unshown.for_each(|series| say(format_args!("{}", series.trust)));
        if let Some(path) = self.recording().filter(|_| self.on_screen) {
            let event = if profile.series().len() > 1 { " [-e EVENT]" } else { "" };
            say(format_args!("for more: cupper report {}{event}", path.display()));
        }
        Ok(())
    }
}

/// Makes `output` hold all of `recordings`, in a form that the JDK's tools read.
fn join(recordings: &[PathBuf], output: &Path) -> Result<()> {
    if let [only] = recordings
        && only.canonicalize()? == resolved(output)?
    {
        // A JVM that was killed during a flush has left a tail.
        if !is_being_recorded(output) {
            let file = File::options().read(true).write(true).open(output)?;
            file.set_len(Reader::new(&file).whole_length()?)?;
        }
        return Ok(());
    }
    replace_with(recordings, |path| File::open(path), None, output)
}

/// Merges `parts`, or their `last` stretch of time, into `output`, which may be one of them.
fn replace_with<T>(
    parts: &[T],
    open: impl Fn(&T) -> io::Result<File>,
    last: Option<Duration>,
    output: &Path,
) -> Result<()> {
    let output = &resolved(output)?;
    let joined = tempfile::NamedTempFile::new_in(output.parent().unwrap_or(output))?;
    cupper_jfr::merge(parts, open, last, joined.reopen()?)?;
    joined.persist(output)?;
    Ok(())
}

fn resolved(path: &Path) -> io::Result<PathBuf> {
    fs::canonicalize(path).or_else(|_| std::path::absolute(path))
}
