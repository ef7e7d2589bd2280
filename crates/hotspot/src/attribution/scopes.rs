//! Finds the scope of an instruction in the compiler's table.
//!
//! A `PcDesc` lies at the end of the code that it describes. The exception is one with a frame state
//! that follows no call: it lies at the start of a safepoint poll or of an implicit check, and replaces
//! the entry of the instruction before (`share/opto/output.cpp`, `share/c1/c1_LIRAssembler.cpp`).

use std::hash::BuildHasher;

use cupper_snapshot::{Fault, Memory};
use rustc_hash::FxBuildHasher;

use super::{Analyzer, Attribution};
use crate::cpu::Instruction;
use crate::machine_code::{Control, Latency};
use crate::nmethod::{PcDesc, Scope};
use crate::{FrameKind, opcodes};

/// How many jumps and entries are passed in search of a scope.
const MAX_STEPS: usize = 8;
/// How many instructions are searched for a jump before a `PcDesc`.
const MAX_RUN_LENGTH: usize = 128;

impl<M: Memory> Analyzer<'_, M> {
    pub(super) fn attribute_instruction(
        &mut self,
        instruction: &Instruction,
    ) -> Result<Attribution, Fault> {
        let at_start = self.find_desc(instruction.address())?;
        if at_start.pc == instruction.address()
            && self.is_leading(&at_start)?
            && self.is_reliable(&at_start)
        {
            return Ok(Attribution { scope: at_start.scope, is_imprecise: false });
        }
        let mut attribution = self.find_reached_scope(instruction.address())?;
        if self.nmethod.kind == FrameKind::C1 {
            attribution.is_imprecise |=
                self.may_hide_inlined_method(instruction, attribution.scope)?;
        } else if let Some(guard) = self.find_skipped_guard(instruction, attribution.scope)? {
            attribution = Attribution { scope: guard, is_imprecise: true };
        } else if let Some(test) = self.find_contradicting_loop(instruction, attribution.scope)? {
            attribution = Attribution { scope: test, is_imprecise: true };
        } else if let Some(load) = self.attribute_fused_load(instruction, attribution.scope)? {
            attribution.scope = load.scope;
            attribution.is_imprecise |= load.is_imprecise;
        }
        Ok(attribution)
    }

    /// Epilogues, spills and jumps between blocks have no true `PcDesc`, and the next one in memory may
    /// belong to a branch that is never taken. So this takes the next one that the code will reach.
    /// On the way to an exit, a loop is taken to go round again: what follows it may never have run.
    pub(super) fn find_reached_scope(&mut self, mut address: u64) -> Result<Attribution, Fault> {
        let mut is_imprecise = false;
        for _ in 0..MAX_STEPS {
            let desc = self.find_desc(address + 1)?;
            let mut loop_head = None;
            let mut exit = None;
            let run = self.code.decode_from(address).take_while(|next| next.address() < desc.pc);
            for next in run.take(MAX_RUN_LENGTH) {
                match next.control() {
                    // A loop with no `PcDesc` in it, such as an intrinsic's, has nothing to tell.
                    Control::Branch(target) if target < desc.start => {
                        loop_head = loop_head.or(Some(target))
                    }
                    control if control.falls_through() => {}
                    _ => {
                        exit = Some(next);
                        break;
                    }
                }
            }
            let target = match exit {
                None if self.is_leading(&desc)? && !self.is_reliable(&desc) => {
                    let after = self.find_desc(desc.pc + 1)?;
                    is_imprecise |= self.hash_methods(self.find_desc(desc.start)?.scope)?
                        != self.hash_methods(after.scope)?;
                    address = desc.pc;
                    continue;
                }
                None => return Ok(Attribution { scope: desc.scope, is_imprecise }),
                Some(exit) if self.describes_exit(&desc, &exit)? => {
                    return Ok(Attribution { scope: desc.scope, is_imprecise });
                }
                Some(exit) => match (loop_head, exit.control()) {
                    (Some(target), _) | (None, Control::Jump(target)) => target,
                    (None, control) => {
                        is_imprecise |= control == Control::IndirectJump;
                        break;
                    }
                },
            };
            if !self.code.contains(target) {
                break;
            }
            // Slow paths, such as those of GC barriers, lie past the last `PcDesc` and return to the
            // end of the instruction that they belong to.
            let is_slow_path = desc.scope == 0 && target < desc.start && target > self.code.start;
            address = match is_slow_path {
                true => self
                    .find_previous(target)?
                    .filter(|previous| previous.control().falls_through())
                    .map_or(target, |previous| previous.address()),
                false => target,
            };
        }
        Ok(Attribution { scope: 0, is_imprecise })
    }

    /// Returns whether `desc`, the next entry in memory, is that of the jump `exit`.
    fn describes_exit(&mut self, desc: &PcDesc, exit: &Instruction) -> Result<bool, Fault> {
        Ok(match exit.control() {
            _ if desc.scope == 0 => false,
            Control::IndirectJump if desc.pc == exit.end() && !self.is_leading(desc)? => true,
            // Graal puts the jump table between the jump and its entry.
            Control::IndirectJump => self.is_switch(&self.read_scope(desc.scope)?)?,
            Control::Jump(_) => {
                self.nmethod.kind == FrameKind::C1
                    && desc.pc == exit.end()
                    && !self.is_leading(desc)?
            }
            _ => false,
        })
    }

    pub(super) fn is_switch(&mut self, scope: &Scope) -> Result<bool, Fault> {
        Ok(self.read_bytecodes(scope)?.is_some_and(|[opcode]| opcodes::is_switch(opcode)))
    }

    /// Returns whether `desc` lies at the start of the instruction that it describes.
    fn is_leading(&self, desc: &PcDesc) -> Result<bool, Fault> {
        if !self.nmethod.has_frame_state(&self.sites.memory, &self.sites.layout, desc.scope)? {
            return Ok(false);
        }
        Ok(self.find_previous(desc.pc)?.is_none_or(|previous| previous.control() != Control::Call))
    }

    /// Returns whether the leading `desc` has its instruction's position. At an implicit check, Graal
    /// gives the earlier position from which the interpreter would resume.
    fn is_reliable(&self, desc: &PcDesc) -> bool {
        self.nmethod.kind == FrameKind::C1
            || self.code.decode_from(desc.pc).next().is_some_and(|next| next.is_safepoint_poll())
    }

    /// C1 gives no entry to arithmetic and to some intrinsics, so they get the `scope` of a later
    /// instruction. That has the right methods unless a call was inlined since the entry before.
    fn may_hide_inlined_method(
        &mut self,
        instruction: &Instruction,
        scope: u32,
    ) -> Result<bool, Fault> {
        let desc = self.find_desc(instruction.end())?;
        let run =
            self.code.decode_from(instruction.end()).take_while(|next| next.address() < desc.pc);
        let is_last = run.take(MAX_RUN_LENGTH).all(|next| next.latency() == Latency::Nop);
        if scope == 0 || is_last && desc.scope == scope && !self.is_leading(&desc)? {
            return Ok(false);
        }
        let later = self.read_scope(scope)?;
        let earlier_scope = self.find_desc(desc.start)?.scope;
        let first_bci = match earlier_scope {
            0 if later.sender == 0 => 0,
            _ if self.hash_methods(earlier_scope)? != self.hash_methods(scope)? => return Ok(true),
            _ => self.read_scope(earlier_scope)?.bci.map_or(0, |bci| bci.saturating_add(1)),
        };
        let bytecodes = self.sites.method_in(self.blob, later.method)?.bytecodes;
        // An operand can look like an opcode, which only errs towards imprecise.
        for bci in first_bci..later.bci.unwrap_or(0).min(bytecodes.size) {
            let opcode = self.sites.memory.u8(bytecodes.start + u64::from(bci))?;
            if opcodes::is_invoke(self.normalize_opcode(opcode)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Returns the first `PcDesc` at or after `pc`.
    pub(super) fn find_desc(&self, pc: u64) -> Result<PcDesc, Fault> {
        self.nmethod.pc_desc(&self.sites.memory, &self.sites.layout.nmethod, pc)
    }

    fn read_scope(&self, offset: u32) -> Result<Scope, Fault> {
        self.nmethod.scope(&self.sites.memory, &self.sites.layout, offset)
    }

    /// Returns the scopes from the compiled method to the one at `offset`.
    pub(super) fn read_chain(&self, mut offset: u32) -> Result<Vec<Scope>, Fault> {
        let mut chain = Vec::new();
        while offset != 0 {
            let scope = self.read_scope(offset)?;
            offset = scope.sender;
            chain.push(scope);
        }
        chain.reverse();
        Ok(chain)
    }

    /// Hashes the inlined methods of the scope at `offset`.
    pub(super) fn hash_methods(&self, offset: u32) -> Result<u64, Fault> {
        let inlined = self.read_chain(offset)?.into_iter().skip(1);
        Ok(inlined.fold(0, |hash, scope| FxBuildHasher.hash_one((hash, scope.method))))
    }

    /// Returns the `N` bytes at the bci of `scope`, if its method has them. The opcode is a standard one.
    pub(super) fn read_bytecodes<const N: usize>(
        &mut self,
        scope: &Scope,
    ) -> Result<Option<[u8; N]>, Fault> {
        let Some(bci) = scope.bci else { return Ok(None) };
        let bytecodes = self.sites.method_in(self.blob, scope.method)?.bytecodes;
        if usize::from(bci) + N > bytecodes.size.into() {
            return Ok(None);
        }
        let mut bytes = [0; N];
        self.sites.memory.bytes(bytecodes.start + u64::from(bci), &mut bytes)?;
        bytes[0] = self.normalize_opcode(bytes[0]);
        Ok(Some(bytes))
    }

    fn normalize_opcode(&self, opcode: u8) -> u8 {
        opcodes::normalize_opcode(opcode, self.sites.layout.method.has_value_types)
    }
}
