//! Turns the resolver's numbered frames into a recording's named ones.

use cupper_hotspot::{self as hotspot, Name};
use cupper_jfr::{Frame, FrameKind, Method};
use cupper_native::{KernelSymbols, Symbolizer};
use jvmti_bindings::mutf8;
use rustc_hash::FxHashMap;

use crate::resolver::{Batch, Sample};

#[derive(Default)]
pub struct Catalog {
    pub methods: Vec<Method>,
    /// Each class's source file, if the walker reads those.
    pub sources: FxHashMap<String, String>,
    /// The index in `methods` of each of the walker's numbers, and of the native unwinder's.
    names: Vec<u32>,
    functions: Vec<u32>,
    markers: FxHashMap<String, u32>,
    kernel_functions: FxHashMap<String, u32>,
    kernel: Option<KernelSymbols>,
    symbolizer: Symbolizer,
}

impl Catalog {
    /// Takes in what `batch` has numbered. This may read libraries' files.
    pub fn learn(&mut self, batch: &mut Batch) {
        for name in batch.new_names.drain(..) {
            self.names.push(self.methods.len() as u32);
            self.methods.push(match name {
                Name::Stub(name) => Method::native(String::new(), name),
                Name::Method { class, name, descriptor, modifiers, source } => {
                    let [class, name, descriptor, source] =
                        [class, name, descriptor, source].map(|text| {
                            String::from_utf8(text)
                                .unwrap_or_else(|other| mutf8::decode_lossy(other.as_bytes()))
                        });
                    if !source.is_empty() {
                        self.sources.insert(class.clone(), source);
                    }
                    Method { class, name, descriptor, modifiers }
                }
            });
        }
        for function in batch.new_functions.drain(..) {
            let (library, name) = self.symbolizer.name(&function);
            self.functions.push(self.methods.len() as u32);
            self.methods.push(Method::native(library, name));
        }
    }

    /// The frames of `sample`.
    pub fn frames(&self, batch: &Batch, sample: &Sample) -> impl Iterator<Item = Frame> {
        batch.frames[sample.frames.clone()].iter().map(|frame| self.frame(frame))
    }

    /// A frame that is no code but a note, which any tool then shows.
    pub fn marker(&mut self, note: String) -> Frame {
        let method = *self.markers.entry(note).or_insert_with_key(|note| {
            self.methods.push(Method::native(String::new(), note.clone()));
            self.methods.len() as u32 - 1
        });
        Frame { method, line: 0, bci: 0, kind: FrameKind::NativeCode }
    }

    /// The frame of the kernel that `address` is in.
    pub fn kernel_frame(&mut self, address: u64) -> Frame {
        let name =
            self.kernel.get_or_insert_with(KernelSymbols::read).name(address).unwrap_or("[kernel]");
        let method = *self.kernel_functions.entry(name.into()).or_insert_with(|| {
            self.methods.push(Method::kernel(name.into()));
            self.methods.len() as u32 - 1
        });
        Frame { method, line: 0, bci: 0, kind: FrameKind::NativeCode }
    }

    /// Starts afresh, keeping only the methods of `frames`, which are renumbered.
    pub fn restart<'a>(&mut self, frames: impl Iterator<Item = &'a mut Frame>) {
        let (old, mut kept) = (std::mem::take(self), FxHashMap::default());
        for frame in frames {
            frame.method = *kept.entry(frame.method).or_insert_with(|| {
                let method = &old.methods[frame.method as usize];
                self.sources.extend(
                    old.sources
                        .get(&method.class)
                        .map(|source| (method.class.clone(), source.clone())),
                );
                self.methods.push(method.clone());
                self.methods.len() as u32 - 1
            });
        }
    }

    fn frame(&self, frame: &hotspot::Frame) -> Frame {
        let indexes =
            if frame.kind == hotspot::FrameKind::Native { &self.functions } else { &self.names };
        let kind = match frame.kind {
            hotspot::FrameKind::Interpreted => FrameKind::Interpreted,
            hotspot::FrameKind::C1 => FrameKind::C1,
            hotspot::FrameKind::C2 => FrameKind::Compiled,
            hotspot::FrameKind::Inlined => FrameKind::Inlined,
            hotspot::FrameKind::NativeMethod => FrameKind::NativeMethod,
            hotspot::FrameKind::Stub | hotspot::FrameKind::Native => FrameKind::NativeCode,
        };
        Frame {
            method: indexes[frame.function as usize],
            line: frame.line.into(),
            bci: frame.bci.into(),
            kind,
        }
    }
}
