//! Finds the instructions that can have run right before a pc.

use cupper_snapshot::{Fault, Memory, Registers};

use super::{Analyzer, Candidate, PcKind};
use crate::cpu::{Instruction, find_jump_candidates};
use crate::machine_code::{Control, Latency};
use crate::sites::Blob;

/// How many moves may lie between an instruction with a long skid and its successor.
const MAX_SKIPPED_MOVES: usize = 2;
/// More instructions of padding than any alignment takes.
const MAX_PADDING: usize = 16;

/// What the registers say of a path to the pc.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Evidence {
    Excluded,
    Possible,
    Confirmed,
}

/// A branch on a path to the pc. It changes no register, so they still show which way it went.
#[derive(Clone, Copy, Debug)]
pub(super) struct Edge {
    branch: Predecessor,
    /// The instruction before it, which may be its comparison.
    previous: Option<Instruction>,
    /// A single-cycle instruction that has run since. The path then counts only if it is confirmed.
    intervening: Option<Instruction>,
}

impl Edge {
    pub fn check(
        &self,
        memory: &impl Memory,
        blob: &Blob,
        mut registers: Registers,
    ) -> Result<Evidence, Fault> {
        if let Some(intervening) = self.intervening {
            intervening.forget_outputs(&mut registers);
        }
        let Predecessor { instruction, successor } = self.branch;
        let Control::Branch(target) = instruction.control() else {
            // A jump table is among the constants of its method.
            let entry =
                instruction.get_table_entry(&registers).filter(|&entry| blob.contains(entry));
            let loaded = entry.map(|entry| memory.word(entry)).transpose()?;
            let is_confirmed =
                loaded.or(instruction.get_register_target(&registers)) == Some(successor);
            return Ok(if is_confirmed { Evidence::Confirmed } else { Evidence::Excluded });
        };
        let matches_direction =
            instruction.is_taken(&registers).map(|is_taken| is_taken == (target == successor));
        let matches_flags = self.previous.and_then(|previous| previous.matches_flags(&registers));
        Ok(match (matches_direction, matches_flags) {
            (Some(true), Some(true)) => Evidence::Confirmed,
            (Some(false), _) | (_, Some(false)) => Evidence::Excluded,
            _ if self.intervening.is_some() => Evidence::Excluded,
            _ => Evidence::Possible,
        })
    }
}

/// An instruction that a pc may stand for, and the branch that it depends on.
type Cause = (Instruction, Option<Edge>);

/// An instruction, and the address of the one that runs after it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Predecessor {
    pub instruction: Instruction,
    successor: u64,
}

impl Predecessor {
    /// Orders the paths to a pc by how likely each is to have delayed an interrupt.
    fn get_rank(&self) -> u8 {
        match self.instruction.control() {
            Control::Next | Control::Call if self.instruction.latency() == Latency::MultiCycle => 0,
            Control::Branch(_) | Control::IndirectJump => 1,
            Control::Jump(_) => 3,
            _ => 2,
        }
    }
}

impl<M: Memory> Analyzer<'_, M> {
    pub(super) fn list_candidates(
        &mut self,
        pc: u64,
        kind: PcKind,
    ) -> Result<Vec<Candidate>, Fault> {
        let mut causes = match kind {
            PcKind::Exact => Vec::new(),
            PcKind::ReturnAddress => {
                Vec::from_iter(self.find_previous(pc)?.map(|call| (call, None)))
            }
            PcKind::Skidded => self.list_skid_causes(pc)?,
        };
        // At an entry of the method, or of an exception handler, no instruction of the method ran before.
        let cause_count = causes.len();
        if causes.iter().all(|(_, edge)| edge.is_some()) {
            causes.push((self.code.decode_from(pc).next().ok_or(Fault)?, None));
        }
        let create_candidate = |(index, (instruction, edge))| {
            let attribution = self.attribute_instruction(&instruction)?;
            let methods_hash = self.hash_methods(attribution.scope)?;
            Ok(Candidate { attribution, methods_hash, edge, is_fallback: index == cause_count })
        };
        causes.into_iter().enumerate().map(create_candidate).collect()
    }

    fn list_skid_causes(&self, pc: u64) -> Result<Vec<Cause>, Fault> {
        let mut predecessors = self.list_predecessors(pc)?;
        predecessors.sort_by_key(Predecessor::get_rank);
        let is_unique = count_direct(&predecessors) == 1;
        let mut causes = Vec::new();
        for predecessor in predecessors {
            let instruction = predecessor.instruction;
            match instruction.control() {
                // A jump has no scope of its own, so it stands for the end of its block.
                Control::Jump(_) if !is_unique => {
                    let successor = instruction.address();
                    let previous = self
                        .find_previous(successor)?
                        .filter(|previous| previous.control().falls_through());
                    let last = previous
                        .map_or(predecessor, |instruction| Predecessor { instruction, successor });
                    causes.push((last.instruction, self.create_edge(last, None)?));
                }
                control if is_unique && control != Control::IndirectJump => {
                    causes.extend(self.list_delaying_instructions(instruction)?);
                }
                _ => causes.push((instruction, self.create_edge(predecessor, None)?)),
            }
        }
        Ok(causes)
    }

    /// Lists what can have delayed the interrupt, given the `last` instruction to retire.
    fn list_delaying_instructions(&self, last: Instruction) -> Result<Vec<Cause>, Fault> {
        let mut causes = vec![(last, None)];
        if last.latency() == Latency::MultiCycle {
            return Ok(causes);
        }
        // The first instruction after a mispredicted branch waits to be fetched.
        let mut predecessors = self.list_predecessors(last.address())?;
        for &predecessor in &predecessors {
            let branch = predecessor.instruction;
            if matches!(branch.control(), Control::Branch(_)) && count_direct(&predecessors) == 1 {
                return Ok(vec![(branch, None)]);
            } else if let Some(edge) = self.create_edge(predecessor, Some(last))? {
                causes.push((branch, Some(edge)));
            }
        }
        for skipped_count in 0..=MAX_SKIPPED_MOVES {
            if count_direct(&predecessors) != 1 {
                break;
            }
            let earlier = predecessors[0].instruction;
            if earlier.has_long_skid() {
                causes[0] = (earlier, None);
            }
            if earlier.latency() != Latency::Move || skipped_count == MAX_SKIPPED_MOVES {
                break;
            }
            predecessors = self.list_predecessors(earlier.address())?;
        }
        Ok(causes)
    }

    /// Returns None unless `branch` is a conditional branch or an indirect jump.
    fn create_edge(
        &self,
        branch: Predecessor,
        intervening: Option<Instruction>,
    ) -> Result<Option<Edge>, Fault> {
        let previous = match branch.instruction.control() {
            Control::Branch(_) => self.find_previous(branch.instruction.address())?,
            Control::IndirectJump => None,
            _ => return Ok(None),
        };
        Ok(Some(Edge { branch, previous, intervening }))
    }

    /// Lists what can run right before `address`, ignoring padding. All indirect jumps come last.
    pub(super) fn list_predecessors(&self, address: u64) -> Result<Vec<Predecessor>, Fault> {
        let mut predecessors = Vec::new();
        let mut indirect_jumps = Vec::new();
        let mut successor = address;
        for _ in 0..MAX_PADDING {
            for candidate in find_jump_candidates(self.code, successor) {
                let Some(instruction) = self.find_instruction_at(candidate)? else { continue };
                match instruction.control() {
                    Control::Branch(target) | Control::Jump(target) if target == successor => {
                        predecessors.push(Predecessor { instruction, successor });
                    }
                    Control::IndirectJump => {
                        indirect_jumps.push(Predecessor { instruction, successor })
                    }
                    _ => {}
                }
            }
            let previous = self.find_previous(successor)?;
            match previous.filter(|previous| previous.control().falls_through()) {
                Some(padding) if padding.latency() == Latency::Nop => successor = padding.address(),
                Some(instruction) => {
                    predecessors.push(Predecessor { instruction, successor });
                    break;
                }
                None => break,
            }
        }
        predecessors.extend(indirect_jumps);
        Ok(predecessors)
    }

    /// Returns the instruction that ends at `address`.
    pub(super) fn find_previous(&self, address: u64) -> Result<Option<Instruction>, Fault> {
        let previous = self.find_instruction_at(address.wrapping_sub(1))?;
        Ok(previous.filter(|previous| previous.end() == address))
    }

    /// Returns the instruction that contains `address`. It decodes from the last `PcDesc`, which is
    /// known to be between two instructions.
    fn find_instruction_at(&self, address: u64) -> Result<Option<Instruction>, Fault> {
        if !self.code.contains(address) {
            return Ok(None);
        }
        let start = self.find_desc(address + 1)?.start.max(self.code.start);
        Ok(self.code.decode_from(start).find(|instruction| instruction.end() > address))
    }
}

/// Counts those that are no indirect jump.
pub(super) fn count_direct(predecessors: &[Predecessor]) -> usize {
    let is_direct = |found: &&Predecessor| found.instruction.control() != Control::IndirectJump;
    predecessors.iter().filter(is_direct).count()
}
