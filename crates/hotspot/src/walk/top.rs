//! The innermost generated frame, which may be half built, half gone, or missing altogether.
//!
//! The emulator proposes readings of it. One is accepted when its caller's bytecode is a call of the
//! right name, and every return address from there to the entry frame is a real call site.

use cupper_snapshot::{Memory, NativeUnwinder, Position, Register, Registers, WORD};

use super::java::{framed_caller, sized_caller};
use super::{Link, NativeCaller, Step, Walk, checks_out};
use crate::attribution::{Attribution, PcKind};
use crate::cpu::{self, BCP, EXCEPTION_PC, call_target};
use crate::emulator::{Emulator, Event, PatchedStack};
use crate::nmethod::Nmethod;
use crate::sites::{Blob, BlobKind, StubRole};
use crate::{Cause, End, Frame, FrameKind};

const NO_READING: Step<NativeCaller> = Err(End::Broken(Cause::TopFrame));
/// How many stubs may call one another below a frame that the VM describes.
const MOST_NESTED_STUBS: usize = 4;
/// How many calls the emulator passes in search of one that checks out.
const MOST_CALLS: usize = 24;

/// Returns from the function if the reading checks out.
macro_rules! accept {
    ($walk:ident, $reading:expr) => {
        let step = $walk.attempt(|$walk| $reading);
        if checks_out(&step) {
            return step;
        }
    };
}

impl<M: Memory, N: NativeUnwinder> Walk<'_, M, N> {
    /// Appends the frames from `position` to the native code that called them.
    pub(super) fn top_frame(
        &mut self,
        position: Position,
        stack: &PatchedStack,
        nesting: usize,
    ) -> Step<NativeCaller> {
        let walk = self;
        let registers = position.registers;
        let code = &walk.walker.sites.code;
        if !code.contains(registers.pc) {
            return Ok(NativeCaller { position, anchor: None });
        } else if nesting > MOST_NESTED_STUBS {
            return NO_READING;
        } else if code.interpreter.contains(&registers.pc) {
            return walk.in_interpreter(registers, stack, nesting);
        } else if !position.interrupted {
            accept!(walk, walk.java_frames(link(&registers), None, stack));
        }
        let Some(blob) = walk.walker.sites.blob_at(registers.pc) else { return NO_READING };
        if blob.role() == Some(StubRole::Continuations) {
            return walk.carrier_frames(registers.pc, stack);
        }
        let callee = match &blob.kind {
            BlobKind::Compiled(nmethod) => walk.push_compiled(&blob, nmethod, &position)?,
            _ => match walk.push_blob(&blob, registers.pc)? {
                Some(method) if method.leaves_continuation => {
                    // It is about to return to a frame that never called it.
                    walk.frames.pop();
                    if walk.carried.is_some() {
                        return walk.carrier_frames(registers.pc, stack);
                    }
                    None
                }
                method => method.map(|method| method.name),
            },
        };
        // While it fills in interpreted frames, this stub has aligned its stack and cleared the anchor.
        if blob.role() == Some(StubRole::Deoptimizes) && !position.interrupted {
            let caller = walk.past_unfilled_frames(framed_caller(registers.fp(), stack)?, stack)?;
            return walk.java_frames(caller, None, stack);
        }
        walk.callers_of_blob(&blob, registers, callee, stack, nesting)
    }

    /// Appends the methods that are running at `position`, and returns the name of the outermost.
    fn push_compiled(
        &mut self,
        blob: &Blob,
        nmethod: &Nmethod,
        position: &Position,
    ) -> Step<Option<u64>> {
        let pc = position.registers.pc;
        if pc >= nmethod.stubs {
            return Ok(None);
        }
        let sites = &mut self.walker.sites;
        let Attribution { scope, is_imprecise } = sites.attribute_pc(
            blob,
            nmethod,
            &position.registers,
            PcKind::of(position),
            self.walker.may_have_scrambled_tables,
        )?;
        self.imprecise |= is_imprecise || nmethod.compile_id <= self.walker.last_coarse_compile_id;
        self.imprecise |= sites.layout.nmethod.is_from_aot_cache(&sites.memory, blob.address);
        let method = match scope {
            0 => {
                let method = sites.method_in(blob, nmethod.method)?;
                self.frames.push(Frame::without_position(method.function, nmethod.kind));
                method
            }
            scope => sites.scopes(blob, nmethod, scope, self.frames)?.outermost,
        };
        Ok(Some(method.name))
    }

    fn callers_of_blob(
        &mut self,
        blob: &Blob,
        registers: Registers,
        callee: Option<u64>,
        stack: &PatchedStack,
        nesting: usize,
    ) -> Step<NativeCaller> {
        let walk = self;
        // Routines are long, but most keep a frame pointer. They call no Java code, so a frame that
        // was called into their blob is their own.
        if blob.role() == Some(StubRole::Routines)
            && let Ok(caller) = framed_caller(registers.fp(), stack)
            && registers.fp() >= registers.sp()
            && call_target(&walk.walker.sites.memory, caller.pc)
                .is_some_and(|target| blob.contains(target))
        {
            accept!(walk, walk.top_frame(caller.position(), stack, nesting + 1));
        }
        if let Some(caller) = walk.evident_caller(blob, &registers, stack) {
            accept!(walk, walk.java_frames(caller, callee, stack));
        }
        let mut emulator = Emulator::new(registers, stack.clone());
        for _ in 0..MOST_CALLS {
            let event = emulator.run(&walk.walker.sites.memory);
            let pc = emulator.registers.pc;
            // Without its code, a frame that is yet to be built cannot be told from a whole one.
            if event.is_none() && walk.walker.sites.memory.u32(pc).is_err() {
                return NO_READING;
            }
            // A poll's fault is no call: the stub fetches its return address from the thread.
            if blob.role() == Some(StubRole::Polls) && event == Some(Event::Called) {
                let place = emulator
                    .registers
                    .sp()
                    .wrapping_add(blob.frame_size.bytes.into())
                    .wrapping_sub(WORD);
                emulator.stack.write(place, emulator.stack.word(place).or(walk.poll));
            }
            let here = if blob.contains(pc) { Some(*blob) } else { walk.walker.sites.blob_at(pc) };
            accept!(walk, walk.callers_at(event, here, &emulator, callee, nesting));
            if !matches!(event, Some(Event::Called | Event::Entered | Event::Left)) {
                break;
            }
        }
        // A routine that jumps into its own unrolled loop has lost the emulator, but not its link.
        if Register::LINK.is_some()
            && blob.role() == Some(StubRole::Routines)
            && let Some((pc, sp)) = cpu::frameless_caller(&registers, stack)
            && call_target(&walk.walker.sites.memory, pc)
                .is_some_and(|target| blob.contains(target))
        {
            accept!(walk, walk.java_frames(Link { pc, sp, fp: registers.fp() }, None, stack));
        }
        accept!(walk, {
            // If a method has no frame yet, this skips a caller whose frame is of the same size.
            walk.imprecise |= blob.has_body_at(registers.pc);
            walk.java_frames(sized_caller(registers.sp(), blob.frame_size, stack)?, callee, stack)
        });
        NO_READING
    }

    /// Spares most samples the emulator.
    fn evident_caller(
        &self,
        blob: &Blob,
        registers: &Registers,
        stack: &PatchedStack,
    ) -> Option<Link> {
        let sites = &self.walker.sites;
        let has_frame = match blob.role() {
            Some(StubRole::Dispatch) => false,
            _ if !blob.has_body_at(registers.pc) => return None,
            _ => cpu::has_frame(&sites.memory, registers, stack, |pc| sites.code.contains(pc))?,
        };
        if has_frame {
            return sized_caller(registers.sp(), blob.frame_size, stack).ok();
        }
        cpu::frameless_caller(registers, stack).map(|(pc, sp)| Link { pc, sp, fp: registers.fp() })
    }

    /// Appends the callers as they appear when the emulator has reached `event`, in the blob `here`.
    fn callers_at(
        &mut self,
        event: Option<Event>,
        here: Option<Blob>,
        emulator: &Emulator,
        callee: Option<u64>,
        nesting: usize,
    ) -> Step<NativeCaller> {
        let (now, stack) = (emulator.registers, &emulator.stack);
        let is_whole = match (event, here) {
            (Some(Event::Returned), _) if callee.is_some() => {
                return self.java_frames(link(&now), callee, stack);
            }
            (Some(Event::Returned), _) => {
                return self.top_frame(
                    Position { registers: now, interrupted: false },
                    stack,
                    nesting + 1,
                );
            }
            (Some(Event::Entered | Event::Left), _) | (_, None) => false,
            // Calls of the runtime's helpers may have registers pushed around them.
            (Some(Event::Called), Some(blob)) => match blob.kind {
                BlobKind::Compiled(nmethod) => {
                    let sites = &self.walker.sites;
                    nmethod.pc_desc(&sites.memory, &sites.layout.nmethod, now.pc)?.pc == now.pc
                }
                BlobKind::NativeWrapper(_) => false,
                BlobKind::Stub { .. } => true,
            },
            (Some(Event::Jumps(target)), Some(blob)) if !blob.has_body_at(now.pc) => {
                return self.after_jump(&now, target, blob.role(), callee, stack, nesting);
            }
            // At a switch, or lost in a loop.
            (_, Some(blob)) => blob.has_body_at(now.pc),
        };
        match here.filter(|_| is_whole) {
            Some(blob) => {
                self.java_frames(sized_caller(now.sp(), blob.frame_size, stack)?, callee, stack)
            }
            None => NO_READING,
        }
    }

    /// Code that jumps away has no frame left. It passes an exception on, or makes a tail call.
    fn after_jump(
        &mut self,
        now: &Registers,
        target: Option<u64>,
        role: Option<StubRole>,
        callee: Option<u64>,
        stack: &PatchedStack,
        nesting: usize,
    ) -> Step<NativeCaller> {
        let walk = self;
        let (sp, fp) = (now.sp(), now.fp());
        let was_popped =
            |&pc: &u64| (1..=2).any(|words| stack.word(sp.wrapping_sub(words * WORD)) == Some(pc));
        if let Some(pc) = now.get(EXCEPTION_PC).filter(was_popped) {
            accept!(walk, walk.java_frames(Link { pc, sp, fp }, callee, stack));
        }
        if role == Some(StubRole::Exceptions) {
            // The handler is in the frame that is now on top.
            let Some(handler) = target.filter(|&pc| walk.walker.sites.code.contains(pc)) else {
                return NO_READING;
            };
            let mut registers = *now;
            registers.pc = handler;
            registers.forget_flags();
            return walk.top_frame(Position { registers, interrupted: true }, stack, nesting + 1);
        }
        let Some((pc, caller_sp)) = cpu::frameless_caller(now, stack) else { return NO_READING };
        if let Some(sp) = now
            .get(cpu::sender_sp(&walk.walker.sites.layout))
            .filter(|&sender_sp| role == Some(StubRole::Adapters) && sender_sp > sp)
        {
            accept!(walk, walk.java_frames(Link { pc, sp, fp }, callee, stack));
        }
        walk.java_frames(Link { pc, sp: caller_sp, fp }, callee, stack)
    }

    /// The frame pointer is the current method's, except while a method is entered or left.
    fn in_interpreter(
        &mut self,
        registers: Registers,
        stack: &PatchedStack,
        nesting: usize,
    ) -> Step<NativeCaller> {
        let walk = self;
        let mut emulator = Emulator::new(registers, stack.clone());
        loop {
            let event = emulator.run(&walk.walker.sites.memory);
            let (now, patched) = (emulator.registers, &emulator.stack);
            match event {
                Some(Event::Called) => continue,
                Some(Event::Entered) => {
                    accept!(walk, walk.entering(&now, patched));
                    // The method that is being entered may be missing.
                    walk.imprecise = true;
                }
                Some(Event::Returned) => {
                    accept!(
                        walk,
                        walk.top_frame(
                            Position { registers: now, interrupted: false },
                            patched,
                            nesting + 1
                        )
                    );
                }
                Some(Event::Jumps(target)) => {
                    if let Some(pc) = target {
                        accept!(walk, walk.java_frames(Link { pc, ..link(&now) }, None, patched));
                    }
                    accept!(walk, walk.after_jump(&now, None, None, None, patched, nesting));
                }
                None => walk.imprecise |= walk.walker.sites.memory.u32(now.pc).is_err(),
                Some(Event::Left | Event::Dispatches) => {}
            }
            break;
        }
        let slots = walk.walker.sites.layout.slots;
        if registers.fp().wrapping_sub(registers.sp()) >= slots.last {
            accept!(walk, walk.interpreted_run(registers.fp(), registers.get(BCP), stack));
            walk.imprecise = true;
        }
        // The frame can look whole when it is not: a GC barrier pushes registers in the middle of it.
        walk.entering(&registers, stack)
    }

    /// An interpreted frame whose frame pointer is set, and whose slots are still being pushed.
    fn entering(&mut self, registers: &Registers, stack: &PatchedStack) -> Step<NativeCaller> {
        let (fp, sites) = (registers.fp(), &mut self.walker.sites);
        let Some((method, sp)) = cpu::entering(&sites.layout, registers, stack) else {
            return NO_READING;
        };
        let method = sites.method(method)?;
        self.frames.push(method.frame(&sites.memory, &sites.layout, 0, FrameKind::Interpreted)?);
        self.java_frames(Link { sp, ..framed_caller(fp, stack)? }, Some(method.name), stack)
    }
}

fn link(registers: &Registers) -> Link {
    Link { pc: registers.pc, sp: registers.sp(), fp: registers.fp() }
}
