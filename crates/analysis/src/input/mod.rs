//! Inputs of every format, which their contents tell apart.

mod collapsed;
mod hprof;
mod names;
mod pprof;
mod pprof_period;
mod text;

use std::fmt;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read, Seek, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use cupper_jfr::{FromStart, Reader};
use cupper_profile::{Loader, Series};
use flate2::bufread::MultiGzDecoder;
use rustc_hash::FxHashMap;

use crate::progress::{self, Counted};

/// How much of an input shows its format.
const HEAD: u64 = 1024;
/// An unpacked recording up to this size stays in memory.
const SMALL_RECORDING: usize = 16 << 20;

/// The largest sum of an event's weights or counts. pprof and Parquet have signed 64-bit values.
const MAX_TOTAL: u64 = i64::MAX as u64;

/// The first bytes of archives that profiles come in, and their names.
const ARCHIVES: [(&[u8], &str); 4] = [
    (b"PK\x03\x04", "zip"),
    (b"\x04\x22\x4d\x18", "LZ4"),
    (b"\x28\xb5\x2f\xfd", "zstd"),
    (b"\xfd7zXZ", "xz"),
];

/// An input, which can be read any number of times.
pub struct Source {
    path: PathBuf,
    /// What came through a pipe.
    copy: Option<File>,
}

pub(crate) trait Seekable: Read + Seek {}

impl<T: Read + Seek> Seekable for T {}

pub(crate) enum Content<'a> {
    Recording(Box<dyn Seekable + 'a>),
    Stream(Kind, Box<dyn BufRead + 'a>),
}

#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Pprof,
    HprofBinary,
    HprofText,
    Collapsed,
}

impl Kind {
    pub fn read(self, stream: impl Read, loader: &mut Loader) -> Result<Vec<String>> {
        match self {
            Self::Pprof => pprof::read(stream, loader),
            Self::HprofBinary => hprof::read_binary(stream, loader),
            Self::HprofText => hprof::read_text(stream, loader),
            Self::Collapsed => collapsed::read(stream, loader),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Pprof => "pprof",
            Self::HprofBinary => "HPROF, binary",
            Self::HprofText => "HPROF, text",
            Self::Collapsed => "collapsed stacks",
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:?}", self.path)
    }
}

impl Source {
    /// Each of `paths`, of which `-` is standard input.
    pub fn all(paths: &[PathBuf]) -> Result<Vec<Self>> {
        paths
            .iter()
            .map(|path| Self::new(path).with_context(|| format!("cannot read {path:?}")))
            .collect()
    }

    fn new(path: &Path) -> Result<Self> {
        let mut pipe: Box<dyn Read> = if path == "-" {
            Box::new(io::stdin())
        } else {
            let metadata = path.metadata()?;
            ensure!(!metadata.is_dir(), "it is a folder; name the files in it");
            if metadata.is_file() {
                return Ok(Self { path: path.into(), copy: None });
            }
            Box::new(File::open(path)?)
        };
        let mut copy = tempfile::tempfile().context("cannot make a temporary file")?;
        io::copy(&mut pipe, &mut copy)?;
        Ok(Self { path: path.into(), copy: Some(copy) })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// What it holds, unpacked. `notes` takes what is wrong with the packing.
    pub(crate) fn open(&self, notes: &mut Vec<String>) -> Result<Content<'_>> {
        let mut file: Box<dyn Seekable> = match &self.copy {
            Some(copy) => Box::new(Counted(FromStart::of(copy))),
            None => Box::new(Counted(File::open(&self.path)?)),
        };
        let head = head_of(&mut file)?;
        file.rewind()?;
        if !head.starts_with(b"\x1f\x8b") {
            return Ok(match kind_of(&head)? {
                Some(kind) => {
                    Content::Stream(kind, Box::new(BufReader::with_capacity(1 << 16, file)))
                }
                None => Content::Recording(file),
            });
        }
        let mut unpacked =
            Unpacked(MultiGzDecoder::new(BufReader::with_capacity(1 << 16, file)), 0);
        let head = head_of(&mut unpacked)?;
        let (kind, mut whole) =
            (kind_of(&head)?, BufReader::with_capacity(1 << 16, Cursor::new(head).chain(unpacked)));
        if let Some(kind) = kind {
            return Ok(Content::Stream(kind, Box::new(whole)));
        }
        // A recording is read back and forth.
        let mut copy = tempfile::spooled_tempfile(SMALL_RECORDING);
        while let Ok(bytes @ [_, ..]) =
            whole.fill_buf().inspect_err(|error| notes.push(error.to_string()))
        {
            let length = bytes.len();
            copy.write_all(bytes).context("cannot unpack it into a temporary file")?;
            whole.consume(length);
        }
        progress::step(&format!("reading {self}"));
        Ok(Content::Recording(Box::new(Counted(copy))))
    }

    /// The time that it covers, if its samples have times.
    pub(crate) fn span(&self) -> Result<Option<Range<u64>>> {
        match self.open(&mut Vec::new())? {
            Content::Recording(recording) => Ok(Reader::new(recording).span()?),
            Content::Stream(..) => Ok(None),
        }
    }
}

/// Adds the samples of `source` to `loader`, and returns notes on what could not be read.
pub fn read(source: &Source, loader: &mut Loader) -> Result<Vec<String>> {
    read_any(source, loader).map(|(_, notes)| notes)
}

/// Likewise, and returns its format unless that is JFR.
pub(crate) fn read_any(
    source: &Source,
    loader: &mut Loader,
) -> Result<(Option<Kind>, Vec<String>)> {
    let mut notes = Vec::new();
    let (kind, more) = match source.open(&mut notes)? {
        Content::Recording(recording) => (None, loader.load(recording).map_err(Into::into)),
        Content::Stream(kind, stream) => (Some(kind), kind.read(stream, loader)),
    };
    match more {
        Ok(more) => check_totals(loader.all_series()).map(|()| (kind, [notes, more].concat())),
        Err(error) => Err(notes.into_iter().fold(error, anyhow::Error::context)),
    }
}

/// Fails if the weights or the samples of an event, over all runs, exceed [`MAX_TOTAL`]. Sums saturate
/// while loading, and no other sum exceeds these.
pub(crate) fn check_totals(all_series: &[Series]) -> Result<()> {
    let mut totals = FxHashMap::<_, u64>::default();
    for series in all_series {
        let total = totals.entry((&series.name, series.unit())).or_default();
        *total = total.saturating_add(series.trust.due().max(series.trust.samples));
        ensure!(
            *total <= MAX_TOTAL,
            "the values of the event {:?} add up to more than the limit of {MAX_TOTAL}",
            series.name
        );
    }
    Ok(())
}

fn head_of(input: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    input.take(HEAD).read_to_end(&mut head).map(|_| head)
}

/// Nothing for a JFR recording.
fn kind_of(head: &[u8]) -> Result<Option<Kind>> {
    if let Some((_, name)) = ARCHIVES.iter().find(|(magic, _)| head.starts_with(magic)) {
        bail!("it is packed with {name}; unpack it first");
    }
    let mut lines = text::Lines::of(head);
    let first_line = lines.next().ok().flatten().unwrap_or_default();
    Ok(Some(match first_line.strip_prefix(hprof::MAGIC) {
        _ if head.starts_with(b"FLR\0") => return Ok(None),
        Some(rest) if rest.as_bytes().get(1) == Some(&0) => Kind::HprofBinary,
        Some(_) => Kind::HprofText,
        None if pprof::may_begin(head) => Kind::Pprof,
        None => Kind::Collapsed,
    }))
}

/// A gzip stream whose errors say where they are.
struct Unpacked<R>(MultiGzDecoder<R>, u64);

impl<R: BufRead> Read for Unpacked<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer).map_err(|error| {
            io::Error::other(format!(
                "the gzip stream fails after {} unpacked bytes: {error}",
                self.1
            ))
        })?;
        self.1 += count as u64;
        Ok(count)
    }
}
