//! A compiled method's debug information (`share/code/nmethod.hpp`, `scopeDesc.cpp`).

use cupper_snapshot::{Fault, Memory, WORD};

use crate::layout::NmethodLayout;
use crate::stream::Stream;
use crate::{FrameKind, Layout};

const HIGHEST_C1_LEVEL: u8 = 3;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Nmethod {
    pub compile_id: u32,
    pub method: u64,
    pub kind: FrameKind,
    /// Past this, the code is not the method's body but helpers that run in no frame of their own.
    pub stubs: u64,
    /// A deoptimised frame returns to one of these, and keeps its real pc at `orig_pc_offset`.
    pub deopt_handlers: [u64; 2],
    pub orig_pc_offset: u32,
    pub code: u64,
    metadata: u64,
    scopes_data: u64,
    pcs: u64,
    pc_count: u64,
}

/// A `PcDesc`: describes the instructions that end at or before its pc.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PcDesc {
    /// The pc of the one before.
    pub start: u64,
    pub pc: u64,
    /// The offset of the innermost scope, or zero for none.
    pub scope: u32,
}

/// One method in a chain of inlined calls.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Scope {
    pub method: u64,
    /// Nothing at the method's entry, and where the compiler has lost track.
    pub bci: Option<u16>,
    /// The offset of the caller's scope, or zero for none.
    pub sender: u32,
}

impl Nmethod {
    pub fn read(memory: &impl Memory, layout: &Layout, address: u64) -> Result<Self, Fault> {
        let fields = &layout.nmethod;
        let pcs = fields.pcs.of(memory, address)?;
        let is_c1 = memory.u8(address + fields.comp_level)? <= HIGHEST_C1_LEVEL;
        Ok(Self {
            compile_id: memory.u32(address + fields.compile_id)?,
            method: memory.word(address + fields.method)?,
            kind: if is_c1 { FrameKind::C1 } else { FrameKind::C2 },
            stubs: fields.stubs.of(memory, address)?,
            deopt_handlers: fields
                .deopt_handlers
                .map(|part| part.and_then(|part| part.of(memory, address).ok()).unwrap_or(0)),
            orig_pc_offset: memory.u32(address + fields.orig_pc_offset)?,
            code: layout.blob.code.of(memory, address)?,
            metadata: fields.metadata.of(memory, address)?,
            scopes_data: fields.scopes_data.of(memory, address)?,
            pcs,
            pc_count: fields.pcs_end.of(memory, address)?.saturating_sub(pcs) / fields.pc_desc_size,
        })
    }

    /// The first `PcDesc` at or after `pc`.
    pub fn pc_desc(
        &self,
        memory: &impl Memory,
        layout: &NmethodLayout,
        pc: u64,
    ) -> Result<PcDesc, Fault> {
        let wanted = pc.wrapping_sub(self.code) as i32;
        let field =
            |index: u64, offset| memory.u32(self.pcs + index * layout.pc_desc_size + offset);
        let (mut low, mut high, mut start) = (0, self.pc_count, self.code);
        memory.prefetch(self.metadata);
        memory.prefetch(self.scopes_data);
        while low < high {
            if high - low > 4 {
                (1..8).for_each(|eighth| {
                    memory.prefetch(
                        self.pcs + (low + (high - low) * eighth / 8) * layout.pc_desc_size,
                    )
                });
            }
            let middle = low.midpoint(high);
            let offset = field(middle, layout.pc_offset)? as i32;
            if offset < wanted {
                (low, start) = (middle + 1, self.code.wrapping_add_signed(offset.into()));
            } else {
                high = middle;
            }
        }
        if low == self.pc_count {
            return Ok(PcDesc { start, pc: u64::MAX, scope: 0 });
        }
        Ok(PcDesc {
            start,
            pc: self.code.wrapping_add(field(low, layout.pc_offset)?.into()),
            scope: field(low, layout.scope_decode_offset)?,
        })
    }

    /// Returns whether the scope at `offset` or a caller's has values for deoptimisation, as only those
    /// of safepoints do.
    pub fn has_frame_state(
        &self,
        memory: &impl Memory,
        layout: &Layout,
        mut offset: u32,
    ) -> Result<bool, Fault> {
        while offset != 0 {
            let mut stream = Stream::new(memory, self.scopes_data.wrapping_add(offset.into()))?;
            let mut fields = [0; 6];
            for field in &mut fields {
                *field = stream.unsigned(layout.streams_skip_zero)?;
            }
            match fields {
                // The sender, method and bci, and then the offsets of locals, expressions and monitors.
                [sender, _, _, 0, 0, 0] if sender < offset => offset = sender,
                _ => return Ok(true),
            }
        }
        Ok(false)
    }

    pub fn scope(
        &self,
        memory: &impl Memory,
        layout: &Layout,
        offset: u32,
    ) -> Result<Scope, Fault> {
        let mut stream = Stream::new(memory, self.scopes_data.wrapping_add(offset.into()))?;
        let mut next = || stream.unsigned(layout.streams_skip_zero);
        let (sender, method_index, bci) = (next()?, next()?, next()?);
        // A caller's scope is written before its callee's, so the chain cannot loop.
        if sender >= offset || method_index == 0 {
            return Err(Fault);
        }
        Ok(Scope {
            method: memory.word(self.metadata.wrapping_add(u64::from(method_index - 1) * WORD))?,
            // Stored plus one, since -1 stands for the method's entry.
            bci: bci.wrapping_sub(1).try_into().ok(),
            sender,
        })
    }
}

#[cfg(test)]
impl Nmethod {
    /// Returns a C2 method with its parts at the given addresses.
    pub fn from_parts(
        code: std::ops::Range<u64>,
        metadata: u64,
        scopes_data: u64,
        pcs: u64,
        pc_count: u64,
    ) -> Self {
        Self {
            compile_id: 1,
            method: 0,
            kind: FrameKind::C2,
            stubs: code.end,
            deopt_handlers: [0; 2],
            orig_pc_offset: 0,
            code: code.start,
            metadata,
            scopes_data,
            pcs,
            pc_count,
        }
    }
}
