//! Detects instructions that run ahead of the `if` or `switch` that guards them in the bytecode.
//!
//! An optimising compiler computes a value that both arms need only once, before the branch, and gives
//! it the scope of one arm. That arm may never run.

use std::ops::Range;

use cupper_snapshot::{Fault, Memory};

use super::Analyzer;
use super::predecessors::count_direct;
use crate::cpu::{Instruction, call_target};
use crate::machine_code::Control;
use crate::nmethod::Scope;
use crate::opcodes::GOTO;
use crate::sites::StubRole;

/// How many instructions are searched for the branch, and for the call of an uncommon trap.
const MAX_DISTANCE: usize = 24;

/// The length of a `goto` and of an `if`.
pub(super) const BRANCH_LENGTH: u16 = 3;

impl<M: Memory> Analyzer<'_, M> {
    /// Returns the scope of a branch that follows `instruction` and decides whether its `scope` is entered.
    pub(super) fn find_skipped_guard(
        &mut self,
        instruction: &Instruction,
        scope: u32,
    ) -> Result<Option<u32>, Fault> {
        if instruction.control() != Control::Next {
            return Ok(None);
        }
        let chain = self.read_chain(scope)?;
        let code = self.code;
        let following = || code.decode_from(instruction.end()).take(MAX_DISTANCE);
        for branch in following() {
            let target = match branch.control() {
                Control::Next => continue,
                Control::Branch(target) => Some(target),
                Control::IndirectJump => None,
                _ => break,
            };
            let desc = self.find_desc(branch.end())?;
            let is_guard = self.is_guard_of(desc.scope, &chain)?;
            match target {
                None if !is_guard => break,
                Some(_) if !is_guard => continue,
                // A branch to an uncommon trap has one compiled arm, which always runs.
                Some(target)
                    if [target, branch.end()]
                        .into_iter()
                        .any(|arm| self.find_uncommon_trap(arm).is_some()) =>
                {
                    continue;
                }
                _ => {}
            }
            // After a merge, the branch is that of the next iteration of an unrolled loop.
            for next in following().take_while(|next| next.address() <= branch.address()) {
                if count_direct(&self.list_predecessors(next.address())?) > 1 {
                    return Ok(None);
                }
            }
            return Ok(Some(desc.scope));
        }
        Ok(None)
    }

    /// Returns whether the scope at `offset` is a branch that has the scopes `chain` in one of its arms.
    fn is_guard_of(&mut self, offset: u32, chain: &[Scope]) -> Result<bool, Fault> {
        let guard_chain = self.read_chain(offset)?;
        let Some((guard, callers)) = guard_chain.split_last() else { return Ok(false) };
        let Some(guarded) = chain.get(callers.len()).filter(|scope| scope.method == guard.method)
        else {
            return Ok(false);
        };
        let has_same_callers = callers
            .iter()
            .zip(chain)
            .all(|(left, right)| (left.method, left.bci) == (right.method, right.bci));
        match guarded.bci.filter(|_| has_same_callers && guarded.bci > guard.bci) {
            Some(bci) => Ok(self.find_arms(guard)?.is_some_and(|arms| arms.contains(&bci))),
            None => Ok(false),
        }
    }

    /// Returns the bcis of all arms, if `guard` is at a `switch` or at an `if` that does not leave a loop.
    fn find_arms(&mut self, guard: &Scope) -> Result<Option<Range<u16>>, Fault> {
        if self.is_switch(guard)? {
            // Nothing marks the end of its last arm.
            return Ok(guard.bci.map(|bci| bci..u16::MAX));
        }
        // `ifeq` to `if_acmpne`, `ifnull` and `ifnonnull`.
        let (Some(bci), Some([153..=166 | 198 | 199, high, low])) =
            (guard.bci, self.read_bytecodes(guard)?)
        else {
            return Ok(None);
        };
        let mut end = bci.saturating_add_signed(i16::from_be_bytes([high, low]));
        // A `goto` at the end of an arm skips the `else` arm, or else is the back edge of a loop.
        for _arm in 0..2 {
            let last_bci = end.saturating_sub(BRANCH_LENGTH);
            match self.read_bytecodes(&Scope { bci: Some(last_bci), ..*guard })? {
                Some([GOTO, 0x80..=0xff, _]) => return Ok(None),
                Some([GOTO, high, low]) => {
                    end = last_bci.saturating_add(u16::from_be_bytes([high, low]))
                }
                _ => break,
            }
        }
        Ok(Some(bci..end))
    }

    /// Returns the return address of the uncommon trap that the code at `address` leads straight to.
    pub(super) fn find_uncommon_trap(&mut self, address: u64) -> Option<u64> {
        let find_exit = |address| {
            let mut run = self.code.decode_from(address).take(MAX_DISTANCE);
            run.find(|next| next.control() != Control::Next)
        };
        let exit = find_exit(address).and_then(|exit| match exit.control() {
            Control::Jump(target) => find_exit(target),
            _ => Some(exit),
        });
        let call = exit.filter(|exit| exit.control() == Control::Call)?;
        let callee = self.sites.blob_at(call_target(&self.sites.memory, call.end())?)?;
        (callee.role() == Some(StubRole::Deoptimizes)).then_some(call.end())
    }
}
