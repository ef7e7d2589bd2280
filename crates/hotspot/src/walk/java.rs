//! Frames that are whole and stopped at a call: all but the innermost (`cpu/x86/frame_x86.cpp`).

use cupper_snapshot::{Anchor, Memory, NativeUnwinder, Position, Registers, WORD, code_address};

use super::{Link, NativeCaller, Step, Walk};
use crate::cpu::{CALL_WRAPPER_SLOT, METHOD_SLOT, SENDER_SP_SLOT, follows_call};
use crate::emulator::PatchedStack;
use crate::frame_size::FrameSize;
use crate::method::{Callee, Method};
use crate::sites::{Blob, BlobKind, CallSite, StubRole};
use crate::{Cause, End, Frame, FrameKind};

const BAD_RETURN: End = End::Broken(Cause::ReturnAddress);
const BAD_METADATA: End = End::Broken(Cause::Metadata);
/// The most interpreted frames that replace one compiled frame.
const MOST_INLINED: usize = 256;

/// What is at a return address, and how its caller is found. `name` is that of its outermost method.
pub(super) enum Found {
    Interpreted {
        name: u64,
    },
    Sized {
        size: FrameSize,
        name: Option<u64>,
    },
    Deoptimizer {
        size: FrameSize,
    },
    CallStub,
    Upcall(Blob),
    /// The stubs that bring a virtual thread's frames back from the heap.
    Thawer,
}

impl<M: Memory, N: NativeUnwinder> Walk<'_, M, N> {
    /// Appends the frames from `link` to the native code that called them. `callee` is the name of
    /// the Java method that the first of them is calling, if it is calling one. Every frame must be
    /// stopped at a call of the one before.
    pub(super) fn java_frames(
        &mut self,
        mut link: Link,
        mut callee: Option<u64>,
        stack: &PatchedStack,
    ) -> Step<NativeCaller> {
        loop {
            let (caller, name) = match self.whole_frame(link, callee, stack)? {
                Found::Interpreted { name } => (interpreted_caller(link.fp, stack)?, Some(name)),
                Found::Sized { size, name } => (sized_caller(link.sp, size, stack)?, name),
                Found::Deoptimizer { size } => {
                    (self.past_unfilled_frames(sized_caller(link.sp, size, stack)?, stack)?, None)
                }
                Found::CallStub => {
                    let wrapper = slot(stack, link.fp.wrapping_sub(CALL_WRAPPER_SLOT))?;
                    let anchor = wrapper.wrapping_add(self.walker.sites.layout.call_wrapper_anchor);
                    return native_caller(anchor, framed_caller(link.fp, stack)?, stack);
                }
                Found::Upcall(blob) => return self.upcall_frame(&blob, link, stack),
                Found::Thawer if follows_call(&self.walker.sites.memory, link.pc) => {
                    return self.carrier_frames(link.pc, stack);
                }
                Found::Thawer => return Err(self.chunk_frames(callee)),
            };
            // An interpreted frame's stack pointer is not kept up to date, but its frame pointer is.
            if caller.sp <= link.sp && caller.fp <= link.fp {
                return Err(BAD_RETURN);
            }
            (link, callee) = (caller, name);
        }
    }

    /// Appends the methods of the frame at `link`, if it has any, and checks that it calls `callee`.
    #[inline]
    pub(super) fn whole_frame(
        &mut self,
        link: Link,
        callee: Option<u64>,
        stack: &PatchedStack,
    ) -> Step<Found> {
        self.check_depth()?;
        let sites = &mut self.walker.sites;
        if sites.code.interpreter.contains(&link.pc) {
            let (method, bci) = self.interpreted_frame(link.fp, None, stack)?;
            self.check_call_in(&method, Some(bci), callee)?;
            return Ok(Found::Interpreted { name: method.name });
        } else if let Some(site) = sites.call_site(link.pc) {
            return self.compiled_frame(&site, callee);
        } else if link.pc == sites.code.call_stub_return {
            return Ok(Found::CallStub);
        }
        let blob = sites.blob_at(link.pc).ok_or(BAD_RETURN)?;
        match blob.kind {
            BlobKind::Compiled(nmethod) if nmethod.deopt_handlers.contains(&link.pc) => {
                let pc = slot(stack, link.sp.wrapping_add(nmethod.orig_pc_offset.into()))?;
                let site = sites.call_site(pc).filter(|_| blob.contains(pc)).ok_or(BAD_RETURN)?;
                self.compiled_frame(&site, callee)
            }
            BlobKind::Compiled(_) => Err(BAD_RETURN),
            BlobKind::Stub { role: StubRole::Upcall, .. } => Ok(Found::Upcall(blob)),
            BlobKind::Stub { role: StubRole::Continuations, .. } => Ok(Found::Thawer),
            _ => self.fixed_frame(&blob, link, callee),
        }
    }

    #[inline]
    fn compiled_frame(&mut self, site: &CallSite, callee: Option<u64>) -> Step<Found> {
        self.frames.extend_from_slice(self.walker.sites.frames_of(site));
        self.check_call(site.callee, callee)?;
        Ok(Found::Sized { size: site.frame_size, name: Some(site.name) })
    }

    /// Appends the interpreted frame at `fp`. `live_bcp` is the register's value, if it may be newer
    /// than the frame's.
    pub(super) fn interpreted_frame(
        &mut self,
        fp: u64,
        live_bcp: Option<u64>,
        stack: &PatchedStack,
    ) -> Step<(Method, u16)> {
        let sites = &mut self.walker.sites;
        let slots = sites.layout.slots;
        let below_fp = |distance| slot(stack, fp.wrapping_sub(distance));
        let method = sites.method(below_fp(METHOD_SLOT)?)?;
        let code = method.bytecodes;
        // The frame, the method and its bytecodes must agree, which a reused address would not.
        if below_fp(slots.pool_cache)? != code.pool_cache(&sites.memory, &sites.layout.method)? {
            return Err(BAD_METADATA);
        }
        let saved = below_fp(slots.bcp)?;
        let bci = live_bcp.and_then(|bcp| code.index_of(bcp)).or(code.index_of(saved));
        // During a full collection, JDK 8 keeps the index in place of the pointer.
        let bci = bci
            .or(code.index_of(code.start.wrapping_add(saved)))
            .or(method.is_native.then_some(0))
            .ok_or(BAD_METADATA)?;
        self.frames.push(method.frame(
            &sites.memory,
            &sites.layout,
            bci,
            FrameKind::Interpreted,
        )?);
        Ok((method, bci))
    }

    #[inline]
    fn check_call(&self, expected: Callee, callee: Option<u64>) -> Step<()> {
        let sites = &self.walker.sites;
        let fits =
            callee.is_none_or(|name| expected.admits(&sites.memory, &sites.layout.method, name));
        if fits { Ok(()) } else { Err(BAD_RETURN) }
    }

    fn check_call_in(&self, method: &Method, bci: Option<u16>, callee: Option<u64>) -> Step<()> {
        let sites = &self.walker.sites;
        callee.map_or(Ok(()), |_| {
            self.check_call(method.callee(&sites.memory, &sites.layout.method, bci)?, callee)
        })
    }

    /// Appends the frame of a native method's wrapper or of a runtime stub.
    fn fixed_frame(&mut self, blob: &Blob, link: Link, callee: Option<u64>) -> Step<Found> {
        let (was_carrying, method) = (self.carried, self.push_blob(blob, link.pc)?);
        match &method {
            // A virtual thread's first frame has been passed, and the rest are its carrier's.
            Some(method)
                if method.enters_continuation && callee.is_some() && was_carrying.is_some() =>
            {
                self.frames.pop();
                self.carried = was_carrying;
                return Err(End::Root);
            }
            Some(method) => self.check_call_in(method, None, callee)?,
            None => self.check_call(Callee::NONE, callee)?,
        }
        let size = blob.frame_size;
        Ok(match blob.role() {
            Some(StubRole::Deoptimizes) => Found::Deoptimizer { size },
            _ => Found::Sized { size, name: method.map(|method| method.name) },
        })
    }

    /// Appends the one frame of a stub or of a native method's wrapper, and returns that method.
    pub(super) fn push_blob(&mut self, blob: &Blob, pc: u64) -> Step<Option<Method>> {
        self.push_stub(blob, pc);
        let BlobKind::NativeWrapper(nmethod) = blob.kind else { return Ok(None) };
        let method = self.walker.sites.method_in(blob, nmethod.method)?;
        self.frames.push(Frame::without_position(method.function, FrameKind::NativeMethod));
        self.carried.take_if(|_| method.enters_continuation);
        Ok(Some(method))
    }

    /// Deoptimisation pushes interpreted frames first, and fills them in afterwards. Until then they
    /// hold whatever was on the stack, so only those that fit their callers are kept.
    pub(super) fn past_unfilled_frames(
        &mut self,
        mut link: Link,
        stack: &PatchedStack,
    ) -> Step<Link> {
        for _ in 0..MOST_INLINED {
            if !self.walker.sites.code.interpreter.contains(&link.pc) {
                break;
            }
            let length = self.frames.len();
            let is_filled = super::checks_out(&self.interpreted_run(link.fp, None, stack));
            self.frames.truncate(length);
            if is_filled {
                break;
            }
            self.imprecise = true;
            link = interpreted_caller(link.fp, stack)?;
        }
        Ok(link)
    }

    /// Appends the interpreted frame at `fp`, and its callers if the first of them can have called it.
    pub(super) fn interpreted_run(
        &mut self,
        fp: u64,
        live_bcp: Option<u64>,
        stack: &PatchedStack,
    ) -> Step<NativeCaller> {
        let (method, _) = self.interpreted_frame(fp, live_bcp, stack)?;
        self.java_frames(interpreted_caller(fp, stack)?, Some(method.name), stack)
    }

    /// Like the call stub's frame, an upcall stub's holds the anchor that it hid.
    fn upcall_frame(
        &mut self,
        blob: &Blob,
        link: Link,
        stack: &PatchedStack,
    ) -> Step<NativeCaller> {
        let sites = &self.walker.sites;
        let anchor_offset =
            sites.layout.blob.read_upcall_anchor_offset(&sites.memory, blob.address)?;
        native_caller(
            link.sp.wrapping_add(anchor_offset.into()),
            framed_caller(link.fp, stack)?,
            stack,
        )
    }
}

/// The end of a run of Java frames. With no older anchor, they were the thread's first.
fn native_caller(anchor_address: u64, caller: Link, stack: &PatchedStack) -> Step<NativeCaller> {
    let field = |index| slot(stack, anchor_address.wrapping_add(index * WORD));
    match field(0)? {
        0 => Err(End::Root),
        sp => Ok(NativeCaller {
            position: caller.position(),
            anchor: Some(Anchor { sp, pc: field(1)?, fp: field(2)? }),
        }),
    }
}

impl Link {
    pub(super) fn position(self) -> Position {
        Position {
            registers: Registers::of_frame(self.pc, self.sp, Some(self.fp)),
            interrupted: false,
        }
    }
}

#[inline]
pub(super) fn slot(stack: &PatchedStack, address: u64) -> Step<u64> {
    match stack.word(address) {
        Some(value) => Ok(value),
        None if stack.copy.is_just_past_limit(address) => Err(End::Truncated),
        None => Err(BAD_RETURN),
    }
}

#[inline]
pub(super) fn return_address(stack: &PatchedStack, address: u64) -> Step<u64> {
    slot(stack, address).map(code_address)
}

/// The caller of a frame that has pushed the frame pointer and set it.
pub(super) fn framed_caller(fp: u64, stack: &PatchedStack) -> Step<Link> {
    Ok(Link {
        pc: return_address(stack, fp.wrapping_add(WORD))?,
        sp: fp.wrapping_add(2 * WORD),
        fp: slot(stack, fp)?,
    })
}

/// An interpreted method's arguments may have been moved, so it keeps its caller's stack pointer.
pub(super) fn interpreted_caller(fp: u64, stack: &PatchedStack) -> Step<Link> {
    Ok(Link { sp: slot(stack, fp.wrapping_sub(SENDER_SP_SLOT))?, ..framed_caller(fp, stack)? })
}

/// The caller of a frame of known size, which ends in the saved frame pointer and the return address.
#[inline]
pub(super) fn sized_caller(sp: u64, frame_size: FrameSize, stack: &PatchedStack) -> Step<Link> {
    let sp = frame_size.find_caller_sp(sp, |address| slot(stack, address))?.ok_or(BAD_RETURN)?;
    // A stub that never returns to this frame may not have saved the frame pointer.
    Ok(Link {
        pc: return_address(stack, sp.wrapping_sub(WORD))?,
        sp,
        fp: stack.word(sp.wrapping_sub(2 * WORD)).unwrap_or(0),
    })
}
