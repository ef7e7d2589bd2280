//! Detects instructions in a loop whose entries name code outside that loop.
//!
//! C2 gives the nodes that it makes while unrolling the position at which parsing ended, which can be in a
//! caller of the inlined method that has the loop.

use cupper_snapshot::{Fault, Memory};

use super::Analyzer;
use super::hoisting::BRANCH_LENGTH;
use crate::cpu::Instruction;
use crate::machine_code::Control;
use crate::nmethod::Scope;
use crate::opcodes::GOTO;

/// The most instructions in such a loop.
const MAX_LOOP_LENGTH: usize = 256;
/// The most instructions from a back edge to the safepoint poll of the loop around it.
const MAX_POLL_DISTANCE: usize = 4;

impl<M: Memory> Analyzer<'_, M> {
    /// Returns the scope of the loop's test, if `instruction` is in a loop of one basic block that belongs to
    /// an inlined method, and its own `scope` is outside that method.
    pub(super) fn find_contradicting_loop(
        &mut self,
        instruction: &Instruction,
        scope: u32,
    ) -> Result<Option<u32>, Fault> {
        let find_branch = |address| {
            let mut run = self.code.decode_from(address).take(MAX_LOOP_LENGTH);
            run.find(|next| next.control() != Control::Next)
        };
        let Some(back_edge) = find_branch(instruction.address()) else { return Ok(None) };
        let Control::Branch(head) = back_edge.control() else { return Ok(None) };
        let is_one_block = head <= instruction.address()
            && self.code.contains(head)
            && find_branch(head).is_some_and(|first| first.address() == back_edge.address());
        if !is_one_block {
            return Ok(None);
        }
        // The back edge's own entry can be as wrong, but that of a strip-mined loop's poll is exact.
        let poll = (self.code.decode_from(back_edge.end()).take(MAX_POLL_DISTANCE))
            .take_while(|next| next.control() == Control::Next)
            .find(|next| next.is_safepoint_poll());
        let entry_pc = poll.map_or(back_edge.end(), |poll| poll.address());
        let desc = self.find_desc(entry_pc)?;
        if desc.pc != entry_pc {
            return Ok(None);
        }
        let test_chain = self.read_chain(desc.scope)?;
        let chain = self.read_chain(scope)?;
        let is_inside = chain.len() >= test_chain.len()
            && test_chain.iter().zip(&chain).all(|(left, right)| left.method == right.method);
        match test_chain.last() {
            Some(test) if !is_inside && self.is_loop_test(test)? => Ok(Some(desc.scope)),
            _ => Ok(None),
        }
    }

    /// Returns whether `scope` is at a backward branch, or at an `if` that skips a body which ends with one.
    /// Otherwise the test was inlined into a caller's loop, as `hasNext` is.
    fn is_loop_test(&mut self, scope: &Scope) -> Result<bool, Fault> {
        // `ifeq` to `goto`, `ifnull` and `ifnonnull`.
        let (Some(bci), Some([153..=GOTO | 198 | 199, high, low])) =
            (scope.bci, self.read_bytecodes(scope)?)
        else {
            return Ok(false);
        };
        let Ok(offset) = u16::try_from(i16::from_be_bytes([high, low])) else { return Ok(true) };
        let last_bci = bci.saturating_add(offset).saturating_sub(BRANCH_LENGTH);
        let last = self.read_bytecodes(&Scope { bci: Some(last_bci), ..*scope })?;
        Ok(matches!(last, Some([GOTO, 0x80..=0xff, _])))
    }
}
