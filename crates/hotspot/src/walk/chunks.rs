//! A virtual thread's frames in the heap (`cpu/x86/stackChunkFrameStream_x86.inline.hpp`), and the way
//! to its carrier's.

use cupper_snapshot::{Memory, NativeUnwinder, Rest, WORD};

use super::java::{Found, return_address, slot};
use super::{Link, NativeCaller, Step, Walk, checks_out};
use crate::cpu::SENDER_SP_SLOT;
use crate::emulator::PatchedStack;
use crate::{Cause, End};

const PARTIAL: End = End::Broken(Cause::VirtualThread);
/// The sizes that `enterSpecial`'s frame has, in words.
const ENTRY_FRAME_WORDS: [u64; 3] = [10, 8, 12];

impl<M: Memory, N: NativeUnwinder> Walk<'_, M, N> {
    /// Appends the frames of all chunks, the first of which must be calling `callee`.
    pub(super) fn chunk_frames(&mut self, mut callee: Option<u64>) -> End {
        let Some(carried) = self.carried else { return PARTIAL };
        let (length, mut chunks) = (self.frames.len(), carried.stacks().peekable());
        while let Some(mut chunk) = chunks.next() {
            chunk.capped = carried.rest == Rest::Capped && chunks.peek().is_none();
            match self.frames_in_chunk(&PatchedStack::new(chunk), callee) {
                Ok(name) => callee = name,
                Err(End::Truncated) => return End::Truncated,
                // The thread was in the middle of moving frames to or from the heap.
                Err(_) => {
                    self.frames.truncate(length);
                    return PARTIAL;
                }
            }
        }
        match carried.rest {
            Rest::Nothing if self.frames.len() > length => End::Root,
            Rest::Capped => End::Truncated,
            _ => PARTIAL,
        }
    }

    /// Returns the name of the outermost method. Here, pointers into the stack are distances in words.
    fn frames_in_chunk(
        &mut self,
        chunk: &PatchedStack,
        mut callee: Option<u64>,
    ) -> Step<Option<u64>> {
        let end = if chunk.copy.capped { u64::MAX } else { chunk.copy.end() };
        let pointer = |base: u64, place: u64| {
            Ok::<_, End>(base.wrapping_add(slot(chunk, place)?.wrapping_mul(WORD)))
        };
        let locals = self.walker.sites.layout.slots.locals;
        // A frame's pc and frame pointer lie below `top`. An interpreted callee may have moved that from `sp`.
        let (mut top, mut sp) = (2 * WORD, 2 * WORD);
        loop {
            let saved_fp = top - 2 * WORD;
            let link = Link {
                pc: return_address(chunk, top - WORD)?,
                sp,
                fp: pointer(saved_fp, saved_fp)?,
            };
            let below_fp = |distance| pointer(link.fp, link.fp.wrapping_sub(distance));
            let (next_top, is_last);
            match self.whole_frame(link, callee, chunk)? {
                Found::Interpreted { name } => {
                    is_last = below_fp(locals)?.saturating_add(WORD) >= end;
                    (next_top, sp, callee) =
                        (link.fp.wrapping_add(2 * WORD), below_fp(SENDER_SP_SLOT)?, Some(name));
                }
                Found::Sized { size, name } => {
                    // A chunk's last frame is never extended.
                    is_last = sp.wrapping_add(size.bytes.into()) >= end - 2 * WORD;
                    if !is_last {
                        sp = size
                            .find_caller_sp(sp, |address| slot(chunk, address))?
                            .ok_or(PARTIAL)?;
                    }
                    (next_top, callee) = (sp, name);
                }
                _ => return Err(PARTIAL),
            }
            if is_last {
                return Ok(callee);
            }
            top = Some(next_top).filter(|&next| next > top).ok_or(PARTIAL)?;
        }
    }

    /// While frames are switched they are neither here nor there, so that time is the carrier's. The
    /// code at `pc` runs right above the frame of `enterSpecial`.
    pub(super) fn carrier_frames(&mut self, pc: u64, stack: &PatchedStack) -> Step<NativeCaller> {
        let entry = self.carried.ok_or(PARTIAL)?.entry;
        self.push_stub_at(pc);
        for sp in ENTRY_FRAME_WORDS.map(|words| entry + words * WORD) {
            let step = self.attempt(|walk| {
                walk.carried = None;
                walk.java_frames(
                    Link {
                        pc: return_address(stack, sp - WORD)?,
                        sp,
                        fp: slot(stack, sp - 2 * WORD)?,
                    },
                    None,
                    stack,
                )
            });
            if checks_out(&step) {
                return step;
            }
        }
        Err(PARTIAL)
    }
}
