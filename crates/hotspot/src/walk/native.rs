//! Runs of native frames, and the way from them back to generated code.

use cupper_snapshot::{
    Anchor, Caller, Memory, NativeUnwinder, Position, Register, Registers, WORD,
};

use super::java::framed_caller;
use super::{Link, NativeCaller, Start, Step, Walk};
use crate::cpu::{call_target, follows_call, frameless_caller, is_in_linkers_stub};
use crate::emulator::{Emulator, Event, PatchedStack};
use crate::sites::StubRole;
use crate::{Cause, End, Frame, FrameKind};

/// Stands for native frames that lie between known ones but could not be unwound.
const GAP: &str = "[unknown native frames]";
const LARGEST_SEARCHED_FRAME: u64 = 1024;

impl<M: Memory, N: NativeUnwinder> Walk<'_, M, N> {
    /// Appends native frames, if there are any, up to the generated code that called them.
    pub(super) fn native_frames(
        &mut self,
        from: NativeCaller,
        stack: &PatchedStack,
    ) -> Step<Start> {
        let anchor = from.anchor.and_then(|anchor| anchored_frame(anchor, stack));
        let anchor = anchor.filter(|link| self.walker.sites.code.contains(link.pc));
        if from.position.registers.pc == 0 && from.position.interrupted {
            return anchor.map(Start::Anchored).ok_or(End::Broken(Cause::ReturnAddress));
        }
        let (mut position, mut has_stepped) = (from.position, false);
        loop {
            let caller = if !self.walker.sites.code.contains(position.registers.pc) {
                self.check_depth()?;
                self.native_frame(&position, stack)
            } else if anchor.is_none_or(|link| link.sp != position.registers.sp())
                && let Some(caller) = self.step_over_upcall_stub(&position, stack)
            {
                caller
            } else {
                break;
            };
            match (caller, anchor) {
                (Caller::At(caller), _) => (position, has_stepped) = (caller, true),
                (_, Some(link)) => {
                    let gap = self.walker.sites.names.stub(GAP);
                    self.frames.push(Frame::without_position(gap, FrameKind::Stub));
                    self.imprecise = true;
                    return Ok(Start::Anchored(link));
                }
                (Caller::None, None) => return Err(End::Root),
                (Caller::NotCopied, None) if stack.copy.is_partial() => return Err(End::Truncated),
                (_, None) => return Err(End::Broken(Cause::NoUnwindInfo)),
            }
        }
        // A virtual thread's frames have just been frozen, though they still lie here.
        if let Some(entry) =
            anchor.filter(|link| self.carried.is_some_and(|carried| carried.entry == link.sp))
        {
            return Ok(Start::Anchored(entry));
        }
        // Generated code that was interrupted may have set the anchor for a call it has yet to make.
        Ok(anchor
            .filter(|_| has_stepped && !position.interrupted)
            .map_or(Start::Loose(position), Start::Anchored))
    }

    /// If `position` is a return address in an upcall stub, appends that frame and finds its caller.
    ///
    /// The stub calls native code only to enter and to leave Java. The anchor in its frame may be invalid
    /// then, and the thread's anchor lies beyond the native code that made the upcall.
    fn step_over_upcall_stub(
        &mut self,
        position: &Position,
        stack: &PatchedStack,
    ) -> Option<Caller> {
        let pc = position.registers.pc;
        if position.interrupted || self.walker.sites.code.interpreter.contains(&pc) {
            return None;
        }
        let blob = self.walker.sites.blob_at(pc)?;
        if blob.role() != Some(StubRole::Upcall) {
            return None;
        }
        self.push_stub(&blob, pc);
        Some(match framed_caller(position.registers.fp(), stack) {
            Ok(caller) if caller.sp > position.registers.sp() => Caller::At(caller.position()),
            _ => Caller::Unknown,
        })
    }

    /// Appends the frame at `position`, if a library holds it, and finds its caller.
    fn native_frame(&mut self, position: &Position, stack: &PatchedStack) -> Caller {
        let (Some(function), mut caller) = self.native.step(position, &stack.copy) else {
            return Caller::Unknown;
        };
        if matches!(caller, Caller::Unknown)
            && let Some(position) = self.with_frame_pointer(position, function, stack)
        {
            caller = self.native.step(&position, &stack.copy).1;
        }
        self.frames.push(Frame::without_position(function, FrameKind::Native));
        match caller {
            Caller::Unknown => self.emulated_return(position, stack).map_or(caller, Caller::At),
            Caller::At(Position { registers, .. }) if registers.pc == 0 => Caller::None,
            Caller::At(Position { registers, interrupted: false })
                if !is_above(&registers, position) =>
            {
                Caller::Unknown
            }
            _ => caller,
        }
    }

    /// Of a thread in a system call, the kernel tells no frame pointer. A function that keeps one has
    /// it right below the return address of the call to that function.
    fn with_frame_pointer(
        &mut self,
        position: &Position,
        function: u32,
        stack: &PatchedStack,
    ) -> Option<Position> {
        let (mut registers, sp) = (position.registers, position.registers.sp());
        registers.get(Register::FP).is_none().then_some(())?;
        let fp =
            (sp..sp.saturating_add(LARGEST_SEARCHED_FRAME)).step_by(WORD as usize).find(|&fp| {
                let is_linked =
                    stack.word(fp).is_some_and(|older| older > fp && stack.word(older).is_some());
                let called = stack
                    .word(fp + WORD)
                    .filter(|_| is_linked)
                    .and_then(|pc| call_target(&self.walker.sites.memory, pc));
                called.is_some_and(|pc| {
                    self.native
                        .step(
                            &Position {
                                registers: Registers::of_frame(pc, sp, None),
                                interrupted: true,
                            },
                            &stack.copy,
                        )
                        .0
                        == Some(function)
                })
            });
        registers.set(Register::FP, Some(fp?));
        Some(Position { registers, ..*position })
    }

    /// For assembly code without unwind information, of which `libjvm.so` has some.
    fn emulated_return(&self, position: &Position, stack: &PatchedStack) -> Option<Position> {
        let memory = &self.walker.sites.memory;
        let mut emulator = Emulator::new(position.registers, stack.clone());
        let (returned, registers) = if is_in_linkers_stub(memory, position.registers.pc) {
            let (pc, _) = frameless_caller(&position.registers, stack)?;
            let mut registers = position.registers;
            registers.pc = pc;
            (true, registers)
        } else {
            let last = std::iter::from_fn(|| emulator.run(memory)).last();
            (last == Some(Event::Returned), emulator.registers)
        };
        let is_sound =
            returned && is_above(&registers, position) && follows_call(memory, registers.pc);
        is_sound.then_some(Position { registers, interrupted: false })
    }
}

/// Only a function that has its return address in a register can do without a frame.
fn is_above(caller: &Registers, callee: &Position) -> bool {
    let is_leaf = Register::LINK.is_some_and(|link| callee.registers.get(link).is_some())
        && callee.interrupted;
    caller.sp() > callee.registers.sp() || is_leaf && caller.sp() == callee.registers.sp()
}

/// The frame that `anchor` names, if it is in this stack. Other threads' anchors, freed ones and
/// those of threads that run no Java code all fail that test.
fn anchored_frame(anchor: Anchor, stack: &PatchedStack) -> Option<Link> {
    let below = stack.word(anchor.sp.wrapping_sub(WORD))?;
    Some(Link { pc: if anchor.pc == 0 { below } else { anchor.pc }, sp: anchor.sp, fp: anchor.fp })
}
