//! What has been learnt about the VM's code and methods, keyed by address.
//!
//! The VM frees both and reuses their addresses, so an entry is checked again on its first use in
//! each batch: a compiled method by its compile id, and a method by reading its names anew.

use cupper_snapshot::{Fault, Memory, WORD};
use rustc_hash::FxHashMap;

use crate::attribution::AttributionCache;
use crate::code_cache::{self, CodeCache};
use crate::frame_size::FrameSize;
use crate::method::{Callee, Method, Provenance};
use crate::names::Names;
use crate::nmethod::Nmethod;
use crate::stream::c_string;
use crate::{Frame, FrameKind, Layout};

/// A piece of generated code.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Blob {
    pub address: u64,
    pub size: u32,
    pub frame_size: FrameSize,
    pub kind: BlobKind,
    /// The batch in which it was first met.
    pub first_batch: u32,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum BlobKind {
    Compiled(Nmethod),
    /// The wrapper of a native method, or a method handle intrinsic.
    NativeWrapper(Nmethod),
    Stub {
        function: u32,
        role: StubRole,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum StubRole {
    /// Holds many routines, which the VM names one by one.
    Routines,
    /// Holds the routines that pick the target of a virtual call.
    Dispatch,
    /// Finds an exception's handler, and jumps to it.
    Exceptions,
    /// Moves arguments between the interpreter's convention and compiled code's.
    Adapters,
    /// Stops a thread that has met a safepoint poll.
    Polls,
    /// Replaces a compiled frame with interpreted ones.
    Deoptimizes,
    /// Brings a virtual thread's older frames back from the heap when the younger ones return.
    Continuations,
    /// Lets native code call a Java method through `java.lang.foreign`.
    Upcall,
    Other,
}

impl Blob {
    pub fn role(&self) -> Option<StubRole> {
        match self.kind {
            BlobKind::Stub { role, .. } => Some(role),
            _ => None,
        }
    }

    /// Whether `pc` is in the body of a compiled method.
    pub fn has_body_at(&self, pc: u64) -> bool {
        matches!(self.kind, BlobKind::Compiled(nmethod) if pc < nmethod.stubs)
    }

    pub fn contains(&self, pc: u64) -> bool {
        pc.wrapping_sub(self.address) < self.size.into()
    }
}

/// A return address in a compiled method.
#[derive(Clone, Copy, Debug)]
pub(crate) struct CallSite {
    pub frame_size: FrameSize,
    /// The name of the compiled method.
    pub name: u64,
    pub callee: Callee,
    first_frame: u32,
    frame_count: u32,
    offset_in_blob: u32,
    compile_id: u32,
    checked_batch: u32,
}

/// The ends of a chain of inlined calls.
pub(crate) struct Scopes {
    pub innermost: (Method, Option<u16>),
    pub outermost: Method,
}

#[derive(Clone, Copy)]
struct KnownMethod {
    method: Method,
    /// When it was last read.
    batch: u32,
    provenance: u32,
}

pub(crate) struct Sites<M> {
    pub memory: M,
    pub layout: Layout,
    pub code: CodeCache,
    pub names: Names,
    pub attributions: AttributionCache,
    batch: u32,
    /// By compile id.
    first_batches: FxHashMap<u32, u32>,
    call_sites: FxHashMap<u64, CallSite>,
    /// The frames of all call sites.
    frames: Vec<Frame>,
    methods: FxHashMap<u64, KnownMethod>,
    provenances: Vec<Provenance>,
    scratch: Vec<u8>,
}

impl<M: Memory> Sites<M> {
    pub fn new(memory: M, layout: Layout) -> Self {
        Self {
            memory,
            layout,
            code: CodeCache::default(),
            names: Names::default(),
            attributions: AttributionCache::default(),
            batch: 0,
            first_batches: FxHashMap::default(),
            call_sites: FxHashMap::default(),
            frames: Vec::new(),
            methods: FxHashMap::default(),
            provenances: Vec::new(),
            scratch: Vec::new(),
        }
    }

    pub fn begin_batch(&mut self) {
        self.batch += 1;
        self.code = CodeCache::read(&self.memory, &self.layout.code);
    }

    /// The size of the largest cache, weighted by what an entry takes.
    pub fn cached(&self) -> usize {
        let sizes = [
            self.first_batches.len(),
            self.call_sites.len(),
            self.attributions.len() * 2,
            self.frames.len() / 8,
            self.methods.len(),
            self.names.len(),
        ];
        sizes.into_iter().max().unwrap_or(0)
    }

    /// The method at `address`, read in this batch.
    pub fn method(&mut self, address: u64) -> Result<Method, Fault> {
        self.method_since(address, self.batch)
    }

    /// A method that `blob` refers to. It cannot have been freed while the blob has lived.
    pub fn method_in(&mut self, blob: &Blob, address: u64) -> Result<Method, Fault> {
        self.method_since(address, blob.first_batch)
    }

    fn method_since(&mut self, address: u64, batch: u32) -> Result<Method, Fault> {
        let known = self.methods.get(&address).copied();
        if let Some(known) = known.filter(|known| known.batch >= batch) {
            return Ok(known.method);
        }
        let earlier = known
            .as_ref()
            .map(|known| (&known.method, &self.provenances[known.provenance as usize]));
        let (method, provenance) = Method::read(
            &self.memory,
            &self.layout.method,
            address,
            earlier,
            &mut self.names,
            &mut self.scratch,
        )?;
        let index = known.map_or(self.provenances.len(), |known| known.provenance as usize);
        self.provenances.resize(self.provenances.len().max(index + 1), provenance);
        self.provenances[index] = provenance;
        self.methods
            .insert(address, KnownMethod { method, batch: self.batch, provenance: index as u32 });
        Ok(method)
    }

    pub fn blob_at(&mut self, pc: u64) -> Option<Blob> {
        let address = self.code.blob_at(&self.memory, &self.layout.code, pc)?;
        (0..6).for_each(|line| {
            self.memory.prefetch(address - self.layout.code.block_size + line * 64)
        });
        code_cache::is_allocated(&self.memory, &self.layout.code, address).then_some(())?;
        self.read_blob(address).ok().filter(|blob| blob.contains(pc))
    }

    /// Blobs are told apart by the names that `share/code/codeBlob.cpp` gives them.
    fn read_blob(&mut self, address: u64) -> Result<Blob, Fault> {
        let (memory, layout) = (&self.memory, &self.layout);
        let name = &mut self.scratch;
        c_string(memory, memory.word(address + layout.blob.name)?, name)?;
        let mut stub = |role| BlobKind::Stub {
            function: self.names.stub(&String::from_utf8_lossy(name)),
            role,
        };
        let kind = match &name[..] {
            b"nmethod" => BlobKind::Compiled(Nmethod::read(memory, layout, address)?),
            b"native nmethod" => BlobKind::NativeWrapper(Nmethod::read(memory, layout, address)?),
            b"I2C/C2I adapters" => stub(StubRole::Adapters),
            b"DeoptimizationBlob" | b"UncommonTrapBlob" => stub(StubRole::Deoptimizes),
            b"SafepointBlob" => stub(StubRole::Polls),
            b"vtable chunks" => stub(StubRole::Dispatch),
            name if name.starts_with(b"polling_page_") => stub(StubRole::Polls),
            name if code_cache::is_continuation_blob(name) => stub(StubRole::Continuations),
            name if name.starts_with(b"StubRoutines") => stub(StubRole::Routines),
            name if name.starts_with(b"upcall_stub") || name == b"optimized_upcall_stub" => {
                stub(StubRole::Upcall)
            }
            name if name.windows(8).any(|part| part == b"xception") => stub(StubRole::Exceptions),
            _ => stub(StubRole::Other),
        };
        let words = u16::try_from(memory.u32(address + layout.blob.frame_size)?).unwrap_or(0);
        let first_batch = match &kind {
            BlobKind::Compiled(nmethod) | BlobKind::NativeWrapper(nmethod) => {
                *self.first_batches.entry(nmethod.compile_id).or_insert(self.batch)
            }
            BlobKind::Stub { .. } => self.batch,
        };
        let is_extensible = matches!(kind, BlobKind::Compiled(_))
            && layout.nmethod.needs_stack_repair(memory, address)?;
        Ok(Blob {
            address,
            size: memory.u32(address + layout.blob.size)?,
            frame_size: FrameSize { bytes: u32::from(words) * WORD as u32, is_extensible },
            kind,
            first_batch,
        })
    }

    /// The call in a compiled method that returns to exactly `pc`.
    #[inline]
    pub fn call_site(&mut self, pc: u64) -> Option<CallSite> {
        if let Some(site) = self.call_sites.get_mut(&pc) {
            let (memory, layout, blob) =
                (&self.memory, &self.layout, pc - u64::from(site.offset_in_blob));
            if site.checked_batch == self.batch
                || code_cache::is_allocated(memory, &layout.code, blob)
                    & (memory.u32(blob + layout.nmethod.compile_id) == Ok(site.compile_id))
            {
                site.checked_batch = self.batch;
                return Some(*site);
            }
        }
        self.read_call_site(pc).inspect(|site| _ = self.call_sites.insert(pc, *site))
    }

    /// A call site's frames, innermost first.
    #[inline]
    pub fn frames_of(&self, site: &CallSite) -> &[Frame] {
        &self.frames[site.first_frame as usize..][..site.frame_count as usize]
    }

    fn read_call_site(&mut self, pc: u64) -> Option<CallSite> {
        let blob = self.blob_at(pc)?;
        let BlobKind::Compiled(nmethod) = &blob.kind else { return None };
        let desc = nmethod.pc_desc(&self.memory, &self.layout.nmethod, pc).ok()?;
        (desc.pc == pc && desc.scope != 0).then_some(())?;
        let mut frames = std::mem::take(&mut self.frames);
        let first_frame = frames.len();
        let scopes = self
            .scopes(&blob, nmethod, desc.scope, &mut frames)
            .inspect_err(|_| frames.truncate(first_frame));
        self.frames = frames;
        let Scopes { innermost: (caller, bci), outermost } = scopes.ok()?;
        // It waits for its monitor before the first bytecode, where the VM shows the first line.
        if bci.is_none() && caller.is_synchronized {
            let frame = &mut self.frames[first_frame];
            *frame = caller.frame(&self.memory, &self.layout, 0, frame.kind).ok()?;
        }
        Some(CallSite {
            frame_size: blob.frame_size,
            name: outermost.name,
            callee: caller.callee(&self.memory, &self.layout.method, bci).ok()?,
            first_frame: first_frame as u32,
            frame_count: (self.frames.len() - first_frame) as u32,
            offset_in_blob: (pc - blob.address) as u32,
            compile_id: nmethod.compile_id,
            checked_batch: self.batch,
        })
    }

    /// Appends the frames from the scope at `offset` outwards.
    pub fn scopes(
        &mut self,
        blob: &Blob,
        nmethod: &Nmethod,
        mut offset: u32,
        frames: &mut Vec<Frame>,
    ) -> Result<Scopes, Fault> {
        let (mut innermost, first) = (None, frames.len());
        loop {
            let mut scope = nmethod.scope(&self.memory, &self.layout, offset)?;
            let mut method = self.method_in(blob, scope.method)?;
            if method.is_snippet && scope.method != nmethod.method {
                frames.truncate(first);
                (innermost, offset) = (None, scope.sender);
                if offset != 0 {
                    continue;
                }
                // Some of them have lost the way back to their place.
                (method, scope.bci) = (self.method_in(blob, nmethod.method)?, None);
            }
            let kind = if scope.sender == 0 { nmethod.kind } else { FrameKind::Inlined };
            frames.push(match scope.bci {
                Some(bci) => method.frame(&self.memory, &self.layout, bci, kind)?,
                None => Frame::without_position(method.function, kind),
            });
            let innermost = *innermost.get_or_insert((method, scope.bci));
            if scope.sender == 0 {
                return Ok(Scopes { innermost, outermost: method });
            }
            offset = scope.sender;
        }
    }
}
