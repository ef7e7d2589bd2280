//! The files of one recording.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use cupper_control::{
    Destination, Files, Options, SPOOL_OUTPUT, create_ring, expand_file_name, unused_stem,
};
use cupper_export::{Format, check_writable, open_private};

use crate::results::{derive, format_of};

pub struct Output {
    pub description: Files,
    /// Where the recording is written: one file, or a ring.
    pub storage: Vec<File>,
    /// What is derived from it at the end.
    results: Vec<(Format, File)>,
    /// A file or folder of ours, to be removed once the results are written.
    scratch: Option<PathBuf>,
    /// What `cupper record` removes when it has collected the recording.
    pub spooled: Option<PathBuf>,
}

impl Output {
    /// Refuses a file that the user has named and that will not work.
    pub fn check(options: &Options) -> Result<()> {
        if let Destination::File(pattern) = &options.destination {
            let path = expand_file_name(pattern, std::process::id(), SystemTime::now());
            format_of(&path, options)?;
            check_writable(&path).with_context(|| format!("cannot write {path:?}"))?;
        }
        Ok(())
    }

    /// Takes the files that the command line has sent.
    pub fn given(description: Files, files: Vec<File>) -> Result<Self> {
        Self::new(description, files, &Options::default())
    }

    /// Files that have no name, for a recording that is only ever dumped.
    pub fn anonymous(options: &Options) -> Result<Self> {
        let folder = tempfile::tempdir().context("cannot make a temporary folder")?;
        let files = create_ring(&folder.path().join("parts"), options.keep)?;
        Self::given(Files { is_users: false, ..describe("a temporary file".as_ref(), None) }, files)
    }

    fn new(description: Files, mut files: Vec<File>, options: &Options) -> Result<Self> {
        ensure!(files.len() > description.results.len(), "the request lacks files");
        let results = files.split_off(files.len() - description.results.len());
        let formats = description.results.iter().map(|name| format_of(name.as_ref(), options));
        let results = formats
            .zip(results)
            .map(|(format, file)| Ok((format?, file)))
            .collect::<Result<_>>()?;
        Ok(Self { description, storage: files, results, scratch: None, spooled: None })
    }

    /// Creates the files that `options` name, for a recording that begins at `time`.
    pub fn create(options: &Options, time: u64) -> Result<Self> {
        let expand = |pattern: &Path| {
            expand_file_name(
                pattern,
                std::process::id(),
                SystemTime::UNIX_EPOCH + Duration::from_nanos(time),
            )
        };
        // Process ids repeat in long builds, and when a container is started again.
        let unique = |ending| format!("{}-{:x}.{ending}", std::process::id(), fastrand::u32(..));
        let path = match &options.destination {
            Destination::NewFile => unused_stem("cupper-%t-%p", &["jfr"]).with_extension("jfr"),
            Destination::File(pattern) => expand(pattern),
            Destination::Spool(folder) => {
                return Self::spooled(options, &Path::new(folder).join(unique("jfr")));
            }
        };
        let (format, (path, file)) = (format_of(&path, options)?, open_alone(path)?);
        if format == Format::Recording && options.keep.is_none() {
            return Self::given(describe(&path, None), vec![file]);
        }
        let folder = path.with_added_extension(unique("parts"));
        let mut files = create_ring(&folder, options.keep)
            .with_context(|| format!("cannot write {folder:?}"))?;
        files.push(file);
        Ok(Self {
            scratch: Some(folder.clone()),
            ..Self::new(describe(&folder, Some(&path)), files, options)?
        })
    }

    fn spooled(options: &Options, path: &Path) -> Result<Self> {
        let files = if options.keep.is_some() {
            create_ring(path, options.keep)
        } else {
            let _ = fs::rename(path.with_file_name(SPOOL_OUTPUT), path);
            // The lock tells `cupper record` that the file is still being written.
            open_private(path).inspect(|file| _ = file.try_lock()).map(|file| vec![file])
        };
        let files = files.with_context(|| format!("cannot write {path:?}"))?;
        Ok(Self { spooled: Some(path.into()), ..Self::given(describe(path, None), files)? })
    }

    /// Whether `cupper record` has collected the recording from a JVM that outlives its command.
    pub fn is_abandoned(&self) -> bool {
        self.spooled.as_ref().is_some_and(|path| path.symlink_metadata().is_err())
    }

    /// Derives the results from the finished recording.
    pub fn finish(&self, options: &Options) -> Result<()> {
        let place = &self.description.place;
        // Copies of these files may stay open for a while, and with them the lock.
        self.storage
            .iter()
            .chain(self.results.iter().map(|(_, file)| file))
            .for_each(|file| _ = file.unlock());
        for ((format, file), name) in self.results.iter().zip(&self.description.results) {
            derive(&self.storage, *format, file, options).with_context(|| {
                format!("cannot write {name:?}, but the recording is in {place:?}")
            })?;
        }
        self.scratch.as_ref().map(fs::remove_dir_all);
        Ok(())
    }
}

fn describe(place: &Path, result: Option<&Path>) -> Files {
    let text = |path: &Path| path.display().to_string();
    Files { place: text(place), results: result.map(text).into_iter().collect(), is_users: true }
}

/// Child JVMs inherit `JAVA_TOOL_OPTIONS`. One that finds the file in use puts its id in the name.
fn open_alone(path: PathBuf) -> Result<(PathBuf, File)> {
    let file = open_private(&path).with_context(|| format!("cannot write {path:?}"))?;
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => {
            let ending = format!(
                "{}.{}",
                std::process::id(),
                path.extension().unwrap_or_default().display()
            );
            open_alone(path.with_extension(ending))
        }
        _ => Ok((path, file)),
    }
}
