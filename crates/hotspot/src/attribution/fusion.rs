//! Finds the inlined method whose load was fused into another bytecode's instruction.
//!
//! An optimising compiler turns `sum += getValue()` into one instruction with a memory operand, and gives it
//! the scope of the addition. Its time is that of the load, which the bytecodes before the addition tell.

use cupper_snapshot::{Fault, Memory};

use super::{Analyzer, Attribution};
use crate::cpu::Instruction;
use crate::machine_code::Control;
use crate::nmethod::Scope;
use crate::opcodes;

/// How many entries before the instruction are searched for a scope within the inlined call.
const MAX_ENTRY_DISTANCE: usize = 32;

/// The last load or call before a bytecode.
struct OperandSource {
    bci: u16,
    is_call: bool,
    /// Whether only pushes and computations follow it, so that it is in the same expression.
    is_direct: bool,
}

impl<M: Memory> Analyzer<'_, M> {
    /// Returns the attribution of the load in `instruction`, if that may belong to another method than `scope`.
    pub(super) fn attribute_fused_load(
        &mut self,
        instruction: &Instruction,
        scope: u32,
    ) -> Result<Option<Attribution>, Fault> {
        if let Control::Branch(_) = instruction.control() {
            // A comparison and its branch retire together, so the wait can be for either.
            let previous = self.find_previous(instruction.address())?;
            let Some(comparison) = previous.filter(Instruction::may_have_fused_load) else {
                return Ok(None);
            };
            let load = self.attribute_fused_load(&comparison, scope)?;
            return Ok(load.map(|load| Attribution { is_imprecise: true, ..load }));
        } else if !instruction.may_have_fused_load() {
            return Ok(None);
        }
        let mut chain = self.read_chain(scope)?;
        let Some(consumer) = chain.last() else { return Ok(None) };
        if !self.read_bytecodes(consumer)?.is_some_and(|[opcode]| opcodes::is_computation(opcode)) {
            return Ok(None);
        }
        // Without a source in its own method, the operand is an argument of an inlined call.
        let mut offset = scope;
        while let Some(consumer) = chain.pop() {
            let Some(source) = self.find_operand_source(&consumer)? else {
                offset = consumer.sender;
                continue;
            };
            let is_imprecise = offset != scope || !source.is_direct;
            if !source.is_call {
                return Ok(is_imprecise.then_some(Attribution { scope: offset, is_imprecise }));
            }
            chain.push(Scope { bci: Some(source.bci), ..consumer });
            // A getter that has no other instruction has no scope.
            let unknown = Attribution { scope: offset, is_imprecise: true };
            let mut attribution = self.find_load_in_call(instruction, &chain)?.unwrap_or(unknown);
            attribution.is_imprecise |= is_imprecise;
            return Ok(Some(attribution));
        }
        // The load has no entry of its own, as in the copies of an unrolled loop's body.
        Ok(Some(Attribution { scope, is_imprecise: true }))
    }

    fn find_operand_source(&mut self, consumer: &Scope) -> Result<Option<OperandSource>, Fault> {
        let bytecodes = self.sites.method_in(self.blob, consumer.method)?.bytecodes;
        let mut code = vec![0; consumer.bci.unwrap_or(0).min(bytecodes.size).into()];
        self.sites.memory.bytes(bytecodes.start, &mut code)?;
        let instructions = opcodes::decode_opcodes(&code, self.sites.layout.method.has_value_types);
        let mut is_direct = true;
        for (bci, opcode) in instructions.unwrap_or_default().into_iter().rev() {
            let is_call = opcodes::is_invoke(opcode);
            if is_call || opcodes::is_heap_load(opcode) {
                return Ok(Some(OperandSource { bci, is_call, is_direct }));
            }
            is_direct &= opcodes::is_push(opcode) || opcodes::is_computation(opcode);
        }
        Ok(None)
    }

    /// Searches the entries before `instruction` for the load whose value the inlined call at the end of
    /// `call_chain` returns. An array load has the entry of its range check. Failing that, any entry within
    /// the call names the callee.
    fn find_load_in_call(
        &mut self,
        instruction: &Instruction,
        call_chain: &[Scope],
    ) -> Result<Option<Attribution>, Fault> {
        let mut fallback = None;
        let mut desc = self.find_desc(instruction.address())?;
        for _ in 0..MAX_ENTRY_DISTANCE {
            let chain = self.read_chain(desc.scope)?;
            let is_in_call = chain.len() > call_chain.len()
                && (chain.iter().zip(call_chain))
                    .all(|(left, right)| (left.method, left.bci) == (right.method, right.bci));
            if is_in_call {
                let callees = &chain[call_chain.len()..];
                if self.is_returned_load(callees)? {
                    return Ok(Some(Attribution { scope: desc.scope, is_imprecise: false }));
                }
                let scope = callees.get(1).map_or(desc.scope, |inner| inner.sender);
                fallback.get_or_insert(Attribution { scope, is_imprecise: true });
            }
            if desc.start <= self.code.start {
                break;
            }
            desc = self.find_desc(desc.start)?;
        }
        Ok(fallback)
    }

    /// Returns whether the innermost of `scopes` is at a load, and each of them returns that value next.
    fn is_returned_load(&mut self, scopes: &[Scope]) -> Result<bool, Fault> {
        for (index, scope) in scopes.iter().enumerate() {
            let Some([opcode]) = self.read_bytecodes(scope)? else { return Ok(false) };
            let lengths = scope.bci.zip(opcodes::get_fixed_length(opcode));
            let next =
                Scope { bci: lengths.and_then(|(bci, length)| bci.checked_add(length)), ..*scope };
            let is_returned =
                self.read_bytecodes(&next)?.is_some_and(|[next]| opcodes::is_value_return(next));
            if !is_returned || index + 1 == scopes.len() && !opcodes::is_heap_load(opcode) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
