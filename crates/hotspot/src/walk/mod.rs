//! One walk. It alternates between runs of native frames and runs of generated ones.

mod chunks;
mod java;
mod native;
mod top;

use cupper_snapshot::{Anchor, Carried, Memory, NativeUnwinder, Position, Snapshot};

use crate::emulator::PatchedStack;
use crate::sites::{Blob, BlobKind, StubRole};
use crate::{Cause, End, Frame, FrameKind, Outcome, Walker};

pub(crate) struct Walk<'a, M, N> {
    walker: &'a mut Walker<M>,
    native: &'a mut N,
    frames: &'a mut Vec<Frame>,
    /// The length that `frames` may reach.
    limit: usize,
    imprecise: bool,
    /// The virtual thread, unless the frames have turned out to be its carrier's.
    carried: Option<Carried<'a>>,
    /// The last safepoint poll that has stopped the thread, if it is in Java code.
    poll: Option<u64>,
}

/// A frame that is whole and stopped at a call.
#[derive(Clone, Copy, Debug)]
struct Link {
    pc: u64,
    sp: u64,
    fp: u64,
}

/// The native code that called a run of generated frames.
#[derive(Clone, Copy, Debug)]
struct NativeCaller {
    position: Position,
    /// Where the next run of generated frames starts.
    anchor: Option<Anchor>,
}

/// Where a run of generated frames starts.
#[derive(Clone, Copy)]
#[allow(clippy::large_enum_variant, reason = "a box would cost each sample an allocation")]
enum Start {
    Anchored(Link),
    Loose(Position),
}

/// A walk goes on until it has an [`End`], good or bad.
type Step<T> = Result<T, End>;

impl<'a, M: Memory, N: NativeUnwinder> Walk<'a, M, N> {
    pub fn run(
        walker: &'a mut Walker<M>,
        snapshot: &Snapshot<'a>,
        native: &'a mut N,
        depth: usize,
        frames: &'a mut Vec<Frame>,
    ) -> Outcome {
        let limit = frames.len() + depth;
        let poll = (snapshot.anchor.sp == 0).then_some(snapshot.anchor.pc);
        let mut walk = Self {
            walker,
            native,
            frames,
            limit,
            imprecise: false,
            carried: snapshot.carried,
            poll,
        };
        let mut read_metadata = snapshot.carried.is_some();
        let end = match snapshot.carried {
            Some(Carried { entry: 0, .. }) => walk.chunk_frames(None),
            _ => walk.stack_frames(snapshot, &mut read_metadata),
        };
        let end = if end == End::Root && walk.frames.len() > limit { End::Truncated } else { end };
        walk.frames.truncate(limit);
        Outcome {
            end,
            imprecise: walk.imprecise,
            read_metadata,
            is_virtual: walk.carried.is_some(),
        }
    }

    fn stack_frames(&mut self, snapshot: &Snapshot, read_metadata: &mut bool) -> End {
        let stack = PatchedStack::new(snapshot.stack);
        let position = Position { registers: snapshot.registers, interrupted: true };
        let mut next = NativeCaller { position, anchor: Some(snapshot.anchor) };
        loop {
            let step = self.native_frames(next, &stack).and_then(|start| {
                *read_metadata = true;
                self.generated_frames(start, &stack)
            });
            // A signal may have come on another stack; from there on, a walk only goes up.
            let least_sp = if next.position.interrupted { 0 } else { next.position.registers.sp() };
            match step {
                Ok(caller) if caller.position.registers.sp() > least_sp => next = caller,
                Ok(_) => return End::Broken(Cause::ReturnAddress),
                Err(end) => return end,
            }
        }
    }

    fn generated_frames(&mut self, start: Start, stack: &PatchedStack) -> Step<NativeCaller> {
        let position = match start {
            Start::Loose(position) => position,
            Start::Anchored(link) => {
                let step = self.attempt(|walk| walk.java_frames(link, None, stack));
                // A few stubs set the anchor although their call has no debug information.
                if checks_out(&step) || self.walker.sites.code.interpreter.contains(&link.pc) {
                    return step;
                }
                link.position()
            }
        };
        let step = self.attempt(|walk| walk.top_frame(position, stack, 0));
        if !checks_out(&step) {
            self.push_stub_at(position.registers.pc);
        }
        step
    }

    /// Runs `reading`, and takes back its frames if they do not check out.
    fn attempt(
        &mut self,
        reading: impl FnOnce(&mut Self) -> Step<NativeCaller>,
    ) -> Step<NativeCaller> {
        let (length, imprecise, carried) = (self.frames.len(), self.imprecise, self.carried);
        let step = reading(self);
        if !checks_out(&step) {
            self.frames.truncate(length);
            (self.imprecise, self.carried) = (imprecise, carried);
        }
        step
    }

    fn check_depth(&self) -> Step<()> {
        if self.frames.len() > self.limit { Err(End::Truncated) } else { Ok(()) }
    }

    fn push_stub_at(&mut self, pc: u64) {
        if let Some(blob) = self.walker.sites.blob_at(pc) {
            self.push_stub(&blob, pc);
        }
    }

    fn push_stub(&mut self, blob: &Blob, pc: u64) {
        let BlobKind::Stub { function, role } = blob.kind else { return };
        let Walker { routines, sites, .. } = self.walker;
        let function = match routines.range(..=pc).next_back() {
            Some((_, (end, name)))
                if matches!(role, StubRole::Routines | StubRole::Dispatch) && pc < *end =>
            {
                sites.names.stub(name)
            }
            _ => function,
        };
        self.frames.push(Frame::without_position(function, FrameKind::Stub));
    }
}

/// Whether a reading of generated frames reached a place where such frames really end.
fn checks_out(step: &Step<NativeCaller>) -> bool {
    !matches!(step, Err(End::Broken(cause)) if *cause != Cause::VirtualThread)
}
