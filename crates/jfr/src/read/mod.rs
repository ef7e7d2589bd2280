//! Reads recordings a chunk at a time, whoever wrote them.

mod bodies;
mod constants;
mod cursor;
mod events;
mod file;
mod layout;
mod metadata;
mod outer;
mod samples;
mod stacks;
mod survey;
mod types;
mod window;

use std::cell::RefCell;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;

use rustc_hash::FxHashMap;

use self::constants::{Constants, Wanted};
pub use self::file::FromStart;
use self::layout::Layout;
pub use self::outer::Outer;
use self::samples::Settings;
pub use self::stacks::Stack;
use self::stacks::Stacks;
pub use self::survey::Survey;
use self::types::Types;
use self::window::{Input, Window};
use crate::header::Header;
use crate::{Key, Label, Method, Thread};

/// A chunk up to this size is read in one piece. The JDK ends its chunks at about 12 MB.
const SMALL_CHUNK: u64 = 16 << 20;

/// Why a recording could not be read.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The file could not be read.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The file does not start with a chunk.
    #[error("not a JFR recording")]
    NotJfr,
    /// The file is in a format that is too old or too new.
    #[error(
        "it is in JFR format {0}.{1}, and cupper reads 1.0 to 2.1{hint}",
        hint = if *.0 == 0 { ". Oracle JDK 7 and 8 wrote it, and JDK Mission Control opens it" } else { "" }
    )]
    Version(u16, u16),
    /// A chunk breaks the format. The next one can still be read.
    #[error(transparent)]
    Damaged(#[from] Damage),
}

/// A place that breaks the format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("damaged at byte {offset}: {what}")]
pub struct Damage {
    /// Where in the file.
    pub offset: u64,
    /// How.
    pub what: &'static str,
}

/// Bytes that were passed over.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("skipped {} bytes at byte {}: {why}", bytes.end - bytes.start, bytes.start)]
pub struct Gap {
    /// Which.
    pub bytes: Range<u64>,
    /// Why.
    pub why: &'static str,
}

/// Yields the chunks of a recording, and as much as can be read of one that is cut short.
///
/// What is no part of a chunk is passed over: a writer that is still running, or was killed during a
/// flush, leaves such a tail.
pub struct Reader<R> {
    /// Where the next chunk is expected.
    offset: u64,
    length: Option<u64>,
    gaps: Vec<Gap>,
    wanted: Wanted,
    /// async-profiler 2 writes its settings in the first chunk only.
    settings: RefCell<Settings>,
    window: RefCell<Window<R>>,
}

/// A chunk's header and bytes, which end early if it is cut.
struct Place {
    header: Header,
    bytes: Range<u64>,
    is_cut: bool,
}

impl<R: Read + Seek> Reader<R> {
    /// A reader of `input`, which needs no buffering.
    pub fn new(input: R) -> Self {
        Self {
            offset: 0,
            length: None,
            gaps: Vec::new(),
            wanted: Wanted { labels: true, code: true },
            settings: RefCell::default(),
            window: Window::new(input).into(),
        }
    }

    /// The same, but unless they are wanted, its chunks have no labels.
    pub fn with_labels(self, wants_labels: bool) -> Self {
        Self { wanted: Wanted { labels: wants_labels, ..self.wanted }, ..self }
    }

    /// The same, but unless they are wanted, whole chunks may lack their stacks, methods and classes.
    pub fn with_code(self, wants_code: bool) -> Self {
        Self { wanted: Wanted { code: wants_code, ..self.wanted }, ..self }
    }

    /// The next chunk, if there is one, with its stacks in memory.
    pub fn next_chunk(&mut self) -> Result<Option<Chunk<'_>>, Error> {
        let Some(chunk) = self.next_chunk_without_stacks()? else { return Ok(None) };
        Ok(Some(Chunk { stacks: Stacks::read(&chunk)?, ..chunk }))
    }

    /// Likewise, with its stacks left to [`Chunk::for_each_stack`].
    pub fn next_chunk_without_stacks(&mut self) -> Result<Option<Chunk<'_>>, Error> {
        let Some(Place { header, bytes, is_cut }) = self.next_place()? else { return Ok(None) };
        let window = self.window.get_mut();
        if bytes.end - bytes.start <= SMALL_CHUNK {
            window.bytes(bytes.clone(), SMALL_CHUNK)?;
        }
        let Layout { mut metadata, checkpoints, events } = if is_cut {
            let what = "the chunk ends before its stacks and names were written";
            let layout = window.salvaged_layout(bytes.clone())?;
            let layout = layout.ok_or(Damage { offset: bytes.end, what })?;
            self.gaps
                .push(Gap { bytes: layout.events.end..bytes.end, why: "the chunk is cut short" });
            layout
        } else {
            window.linked_layout(bytes, &header)?
        };
        let types = window.take(&mut metadata, Types::read)?;
        let wanted = Wanted { code: self.wanted.code || is_cut, ..self.wanted };
        let constants = Constants::read(window, &types, &checkpoints, wanted)?;
        if !types.names().any(|name| name == "profiler.Log") {
            self.settings.take();
        }
        let (window, settings, stacks) = (&self.window, &self.settings, Stacks::default());
        Ok(Some(Chunk { header, is_cut, events, types, constants, stacks, settings, window }))
    }

    /// How far the chunks so far have reached.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// What has been passed over since the last call.
    pub fn take_gaps(&mut self) -> Vec<Gap> {
        std::mem::take(&mut self.gaps)
    }

    /// The length of the whole chunks, which is the file's unless it has a tail.
    pub fn whole_length(mut self) -> Result<u64, Error> {
        let mut length = None;
        while let Some(place) = self.next_place()? {
            length = if place.is_cut { length } else { Some(place.bytes.end) };
        }
        length.ok_or(Error::NotJfr)
    }

    /// The time that the recording covers, from its headers alone. An empty file covers none.
    pub fn span(mut self) -> Result<Option<Range<u64>>, Error> {
        let mut span = None;
        while self.length()? > 0
            && let Some(place) = self.next_place()?
        {
            span = Some(crate::widen(span, place.header.span()));
        }
        Ok(span)
    }

    fn length(&mut self) -> io::Result<u64> {
        let input = &mut self.window.get_mut().input;
        Ok(*self.length.insert(self.length.map_or_else(|| input.seek(SeekFrom::End(0)), Ok)?))
    }

    fn next_place(&mut self) -> Result<Option<Place>, Error> {
        let (mut start, mut length) = (self.offset, self.length()?);
        if self.window.get_mut().header(start, length)?.is_none() {
            let window = self.window.get_mut();
            if start == 0 {
                let version = Header::version(window.bytes(0..length, 8)?);
                return Err(match version {
                    Some((1 | 2, _)) => {
                        Damage { offset: length, what: "it ends in its header" }.into()
                    }
                    Some((major, minor)) => Error::Version(major, minor),
                    None => Error::NotJfr,
                });
            }
            start = window.next_header(start..length)?;
            let gap = Gap { bytes: self.offset..start, why: "they are in no finished chunk" };
            self.gaps.extend(Some(gap).filter(|gap| !gap.bytes.is_empty()));
            self.offset = start;
        }
        let Some(header) = self.window.get_mut().header(start, length)? else { return Ok(None) };
        let (body, claimed) = (start + Header::LENGTH as u64, start.saturating_add(header.size));
        if claimed > length {
            // The writer may have gone on since the length was taken.
            self.length = None;
            length = self.length()?.max(body);
        }
        let window = self.window.get_mut();
        let is_plausible = (body..=length).contains(&claimed) && header.checkpoint != 0;
        let is_followed =
            is_plausible && (claimed == length || window.header(claimed, length)?.is_some());
        // A chunk that was cut may claim bytes of a recording that was appended to it.
        let end = if is_followed { claimed } else { window.next_header(body..length)? };
        let is_cut = !is_plausible || end < claimed;
        self.offset = if is_cut { end } else { claimed };
        Ok(Some(Place { header, bytes: start..self.offset, is_cut }))
    }
}

/// A part of a recording that stands alone.
pub struct Chunk<'r> {
    header: Header,
    is_cut: bool,
    events: Range<u64>,
    types: Types,
    constants: Constants,
    stacks: Stacks,
    settings: &'r RefCell<Settings>,
    window: &'r RefCell<Window<dyn Input + 'r>>,
}

impl Chunk<'_> {
    /// The time that it covers.
    pub fn span(&self) -> Range<u64> {
        self.header.span()
    }

    /// Where it lies in the file, if another profiler or the JDK wrote it.
    pub fn foreign_bytes(&self) -> Option<Range<u64>> {
        let is_own = self.types.names().any(|name| name.starts_with("cupper."));
        (!is_own).then(|| self.events.start - Header::LENGTH as u64..self.events.end)
    }

    /// Whether its end is missing, and with it perhaps the stacks of its last samples.
    pub fn is_cut(&self) -> bool {
        self.is_cut
    }

    /// The methods that its frames index.
    pub fn methods(&self) -> &[Method] {
        &self.constants.methods
    }

    /// Takes away its methods, and its threads by their keys.
    pub fn take_names(&mut self) -> (Vec<Method>, FxHashMap<Key, Thread>) {
        (std::mem::take(&mut self.constants.methods), std::mem::take(&mut self.constants.threads))
    }

    /// Takes away its labels, by their keys.
    pub fn take_labels(&mut self) -> FxHashMap<Key, Vec<Label>> {
        std::mem::take(&mut self.constants.labels)
    }

    /// The thread with this key.
    pub fn thread(&self, key: Key) -> Option<&Thread> {
        self.constants.threads.get(&key)
    }

    /// The name of the class with this key, such as `java/lang/String` or `[I`.
    pub fn class(&self, key: Key) -> Option<&str> {
        self.constants.class(key)
    }

    /// The labels with this key.
    pub fn labels(&self, key: Key) -> &[Label] {
        self.constants.labels.get(&key).map_or(&[], Vec::as_slice)
    }

    /// How many stacks it has.
    pub fn stack_count(&self) -> usize {
        self.constants.stack_count
    }

    /// The stack with this key, or an empty one.
    pub fn stack(&self, key: Key) -> Stack<'_> {
        self.stacks.get(key)
    }
}
