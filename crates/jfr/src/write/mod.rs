//! Writes a file that is valid after every flush.

mod encode;
mod events;
mod plain;
mod pool;
mod samples;
mod schema;

use std::fs::File;
use std::io;

use self::encode::Encode;
use self::plain::ON_CPU;
use self::pool::Pool;
use self::samples::IN_JAVA;
use self::schema::Type;
use crate::header::{CHECKPOINT_EVENT, Header, METADATA_EVENT};
use crate::{Event, Frame, FrameKind, Key, Label, Method, State, Thread};

/// The line number of a frame that has none: -1 as a 32-bit integer.
const NO_LINE: u64 = u32::MAX as u64;
/// How many pools of fixed names a chunk's first checkpoint has.
const ENUMERATIONS: u64 = 3;

/// Appends events to a recording.
///
/// Its memory grows with the current chunk, so call [`end_chunk`](Self::end_chunk) now and then.
/// Keys hold until then.
pub struct Writer {
    file: File,
    /// The time of tick zero. Ticks are nanoseconds, on one clock for all chunks.
    origin: u64,
    chunk_offset: u64,
    /// As last written. Its size is zero before a chunk's first flush.
    header: Header,
    metadata: Vec<u8>,
    pools: Pools,
    /// The key of each of the caller's methods, or zero.
    method_keys: Vec<Key>,
    events: Vec<u8>,
    scratch: Vec<u8>,
}

struct Pools {
    symbols: Pool,
    classes: Pool,
    methods: Pool,
    stacks: Pool,
    threads: Pool,
    labels: Pool,
}

impl Pools {
    /// Labels come last, since jfrconv loses its place in them.
    fn all(&mut self) -> [&mut Pool; 6] {
        [
            &mut self.symbols,
            &mut self.classes,
            &mut self.methods,
            &mut self.stacks,
            &mut self.threads,
            &mut self.labels,
        ]
    }

    fn symbol(&mut self, text: &str) -> Key {
        self.symbols.key(|bytes| bytes.utf8(text))
    }

    fn class(&mut self, name: &str) -> Key {
        let name = self.symbol(name);
        self.classes.key(|bytes| _ = bytes.numbers(&[0, name, 0, 0, 0]))
    }

    fn method(&mut self, method: &Method) -> Key {
        let class = self.class(&method.class);
        let [name, descriptor] = [&method.name, &method.descriptor].map(|text| self.symbol(text));
        self.methods
            .key(|bytes| _ = bytes.numbers(&[class, name, descriptor, method.modifiers.into(), 0]))
    }
}

impl Writer {
    /// A writer of the empty `file`, for a recording that starts at `time`.
    pub fn new(file: File, time: u64) -> Self {
        let pools = Pools {
            symbols: Pool::new(Type::Symbol),
            classes: Pool::new(Type::Class),
            methods: Pool::new(Type::Method),
            stacks: Pool::new(Type::StackTrace),
            threads: Pool::new(Type::Thread),
            labels: Pool::new(Type::Labels),
        };
        let mut writer = Self {
            file,
            origin: time,
            chunk_offset: 0,
            header: Header::default(),
            metadata: schema::metadata(events::types()),
            pools,
            method_keys: Vec::new(),
            events: Vec::new(),
            scratch: Vec::new(),
        };
        writer.end_chunk(time);
        writer
    }

    /// The key of `thread`.
    pub fn thread(&mut self, thread: &Thread) -> Key {
        let name = Some(thread.name.as_str());
        self.pools.threads.key(|bytes| {
            bytes.text(name).number(thread.tid).text(thread.java_id.and(name));
            bytes.numbers(&[thread.java_id.unwrap_or(0), 0, thread.is_virtual.into()]);
        })
    }

    /// The key of the class with a `name` such as `java/lang/String` or `[I`.
    pub fn class(&mut self, name: &str) -> Key {
        self.pools.class(name)
    }

    /// The key of `labels`, which is zero if there are none.
    pub fn labels(&mut self, labels: &[Label]) -> Key {
        if labels.is_empty() {
            return 0;
        }
        self.pools.labels.key(|bytes| {
            bytes.number(labels.len() as u64);
            labels.iter().for_each(|(key, value)| _ = bytes.text(Some(key)).text(Some(value)));
        })
    }

    /// The key of the stack of `frames`, innermost first, which index `methods`. That table may only
    /// grow between calls, until [`forget_methods`](Self::forget_methods).
    pub fn stack(&mut self, frames: &[Frame], truncated: bool, methods: &[Method]) -> Key {
        self.method_keys.resize(methods.len(), 0);
        for frame in frames {
            let key = &mut self.method_keys[frame.method as usize];
            if *key == 0 {
                *key = self.pools.method(&methods[frame.method as usize]);
            }
        }
        self.pools.stacks.key(|bytes| {
            bytes.numbers(&[truncated.into(), frames.len() as u64]);
            for frame in frames {
                let line = if frame.line == 0 { NO_LINE } else { frame.line.into() };
                bytes.small_numbers([
                    self.method_keys[frame.method as usize],
                    line,
                    frame.bci.into(),
                    frame.kind as u64,
                ]);
            }
        })
    }

    /// Lets the next stacks use another table of methods.
    pub fn forget_methods(&mut self) {
        self.method_keys.clear();
    }

    /// Adds `event`, to be written by the next flush, unless it is of a kind that is only read.
    pub fn event(&mut self, event: &Event) {
        self.scratch.clear();
        if let Some(kind) = events::encode(event, self.origin, &mut self.scratch) {
            self.events.event(kind as u64, &[&self.scratch]);
        }
    }

    /// Appends all that is new, and then takes it in with one write of the header.
    ///
    /// After an error the file is as the last flush left it, and the writer is of no more use.
    pub fn flush(&mut self, time: u64) -> io::Result<()> {
        let mut header = self.header;
        let (is_first, start) = (header.size == 0, self.chunk_offset + header.size);
        let mut bytes = std::mem::take(&mut self.events);
        if is_first {
            let mut opening = vec![0; Header::LENGTH];
            opening.event(METADATA_EVENT, &[&self.metadata]);
            bytes.splice(..0, opening);
        }
        header.duration_nanos = time.saturating_sub(header.start_nanos);
        let checkpoint = header.size + bytes.len() as u64;
        if self.checkpoint(time, checkpoint, &mut bytes) {
            header.checkpoint = checkpoint;
        }
        header.size += bytes.len() as u64;

        let written = if is_first {
            bytes[..Header::LENGTH].copy_from_slice(&header.encode());
            write_at(&self.file, &bytes, start)
        } else {
            write_at(&self.file, &bytes, start)
                .and_then(|()| write_at(&self.file, &header.encode(), self.chunk_offset))
        };
        bytes.clear();
        self.events = bytes;
        // The JDK's tools show nothing of a file with stray bytes at its end.
        written.inspect(|()| self.header = header).inspect_err(|_| _ = self.file.set_len(start))
    }

    /// The bytes that the current chunk has in the file.
    pub fn chunk_size(&self) -> u64 {
        self.header.size
    }

    /// The bytes that the file has.
    pub fn file_size(&self) -> u64 {
        self.chunk_offset + self.header.size
    }

    /// Ends the chunk like [`end_chunk`](Self::end_chunk), and goes on in the empty `file`.
    pub fn switch_to(&mut self, file: File, time: u64) {
        self.end_chunk(time);
        (self.file, self.chunk_offset) = (file, 0);
    }

    /// When the current chunk began.
    pub fn chunk_start(&self) -> u64 {
        self.header.start_nanos
    }

    /// Ends the chunk, which must have been flushed. The next one begins at `time`.
    pub fn end_chunk(&mut self, time: u64) {
        self.chunk_offset += self.header.size;
        self.header = Header {
            metadata: Header::LENGTH as u64,
            start_nanos: time.max(self.origin),
            start_ticks: time.saturating_sub(self.origin),
            ticks_per_second: 1_000_000_000,
            ..Header::default()
        };
        self.pools.all().into_iter().for_each(Pool::clear);
        // The empty symbol must follow another in its checkpoint, or the JDK's reader takes it for null.
        for text in ["()V", ""] {
            self.pools.symbol(text);
        }
        self.forget_methods();
    }

    /// Appends a checkpoint that will lie at `offset` in the chunk, if there are new constants.
    fn checkpoint(&mut self, time: u64, offset: u64, bytes: &mut Vec<u8>) -> bool {
        let pools: Vec<_> = self.pools.all().into_iter().filter_map(Pool::take_new).collect();
        let is_first = self.header.checkpoint == 0;
        if pools.is_empty() && !is_first {
            return false;
        }
        let to_previous = if is_first { 0 } else { self.header.checkpoint.wrapping_sub(offset) };
        let (duration, flags, count) =
            (0, 0, pools.len() as u64 + ENUMERATIONS * u64::from(is_first));
        let mut opening = Vec::new();
        opening.numbers(&[time.saturating_sub(self.origin), duration, to_previous, flags, count]);
        if is_first {
            enumeration(
                Type::FrameKind,
                &FrameKind::ALL.map(|(kind, name)| (kind as u64, name)),
                &mut opening,
            );
            enumeration(
                Type::State,
                &[
                    &[(ON_CPU, "STATE_DEFAULT")][..],
                    &State::ALL.map(|(state, name)| (state as u64, name)),
                ]
                .concat(),
                &mut opening,
            );
            enumeration(Type::VmState, &[(IN_JAVA, "_thread_in_Java")], &mut opening);
        }
        let pools = pools.iter().flat_map(|(heading, constants)| [heading, *constants]);
        bytes.event(CHECKPOINT_EVENT, &[&opening[..]].into_iter().chain(pools).collect::<Vec<_>>());
        true
    }
}

/// Where it can, it leaves alone the position that copies of `file` share.
pub(crate) fn write_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    #[cfg(unix)]
    return std::os::unix::fs::FileExt::write_all_at(file, bytes, offset);
    #[cfg(not(unix))]
    io::Seek::seek(&mut &*file, io::SeekFrom::Start(offset))
        .and_then(|_| io::Write::write_all(&mut &*file, bytes))
}

fn enumeration(kind: Type, names: &[(Key, &str)], bytes: &mut Vec<u8>) {
    bytes.numbers(&[kind as u64, names.len() as u64]);
    names.iter().for_each(|&(key, name)| _ = bytes.number(key).text(Some(name)));
}
