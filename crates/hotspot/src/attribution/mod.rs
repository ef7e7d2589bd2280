//! Chooses the scope, and so the inlined methods and the line, that a pc in a compiled method stands for.
//!
//! An interrupt waits for the slow instruction to retire, so its pc is that of the instruction that
//! runs next. `predecessors` finds what can have run before a pc, `scopes` finds an instruction's
//! scope, and `hoisting` detects instructions that run ahead of the branch that guards them.
//! `fusion` finds the method of a load that is an operand of another bytecode's instruction. `loops` detects
//! entries that contradict their loop, and `scrambling` the tables that older JDKs get wrong altogether.

mod fusion;
mod hoisting;
mod loops;
mod predecessors;
mod scopes;
mod scrambling;
#[cfg(test)]
mod tests;

use cupper_snapshot::{Fault, Memory, Position, Registers};
use rustc_hash::FxHashMap;

use self::predecessors::{Edge, Evidence};
use crate::machine_code::MachineCode;
use crate::nmethod::Nmethod;
use crate::sites::{Blob, Sites};
use crate::{FrameKind, cpu};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Attribution {
    /// The offset of the innermost scope, or zero for none.
    pub scope: u32,
    /// Whether the time may belong to another inlined method.
    pub is_imprecise: bool,
}

/// Which instruction a pc stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum PcKind {
    /// The one at the pc: it has faulted, or the thread was not stopped by a signal.
    Exact,
    /// The call that ends at the pc.
    ReturnAddress,
    /// One that ran before the pc.
    Skidded,
}

impl PcKind {
    pub fn of(position: &Position) -> Self {
        match position.registers.flags() {
            _ if !position.interrupted => Self::ReturnAddress,
            Some(flags) if !cpu::is_restarting(flags) => Self::Skidded,
            _ => Self::Exact,
        }
    }
}

/// An instruction that a pc may stand for.
#[derive(Clone, Copy, Debug)]
struct Candidate {
    attribution: Attribution,
    /// A hash of its inlined methods.
    methods_hash: u64,
    /// The branch that leads from it to the pc, if registers can confirm or exclude that.
    edge: Option<Edge>,
    /// Whether it counts only if all others are excluded. Such a candidate comes last.
    is_fallback: bool,
}

/// The VM never reuses a compile id, so entries stay valid.
#[derive(Default)]
pub(crate) struct AttributionCache {
    /// Most probable first, by compile id and pc.
    candidates: FxHashMap<(u32, u64, PcKind), Box<[Candidate]>>,
    /// By compile id.
    is_scrambled: FxHashMap<u32, bool>,
}

impl AttributionCache {
    pub fn len(&self) -> usize {
        self.candidates.len()
    }
}

/// Reads one compiled method's instructions and debug information.
struct Analyzer<'a, M> {
    sites: &'a mut Sites<M>,
    blob: &'a Blob,
    nmethod: &'a Nmethod,
    code: &'a MachineCode,
}

impl<M: Memory> Sites<M> {
    /// Returns the scope for `registers.pc`, which is in the body of `nmethod`.
    pub fn attribute_pc(
        &mut self,
        blob: &Blob,
        nmethod: &Nmethod,
        registers: &Registers,
        kind: PcKind,
        may_be_scrambled: bool,
    ) -> Result<Attribution, Fault> {
        let pc = registers.pc;
        if kind == PcKind::ReturnAddress {
            let desc = nmethod.pc_desc(&self.memory, &self.layout.nmethod, pc)?;
            if desc.pc == pc {
                return Ok(Attribution { scope: desc.scope, is_imprecise: false });
            }
        }
        let key = (nmethod.compile_id, pc, kind);
        if !self.attributions.candidates.contains_key(&key) {
            let code = &MachineCode::read(&self.memory, nmethod.code..nmethod.stubs)?;
            let mut analyzer = Analyzer { sites: self, blob, nmethod, code };
            let candidates = if may_be_scrambled
                && nmethod.kind == FrameKind::C2
                && analyzer.check_scrambled()?
            {
                let attribution =
                    Attribution { scope: analyzer.find_safepoint_scope(pc)?, is_imprecise: true };
                vec![Candidate { attribution, methods_hash: 0, edge: None, is_fallback: false }]
            } else {
                analyzer.list_candidates(pc, kind)?
            };
            self.attributions.candidates.insert(key, candidates.into());
        }
        choose_candidate(&self.attributions.candidates[&key], |edge| {
            edge.check(&self.memory, blob, *registers)
        })
    }
}

/// Takes the first of the candidates with the best evidence. It is imprecise if those disagree.
fn choose_candidate(
    candidates: &[Candidate],
    check_edge: impl Fn(&Edge) -> Result<Evidence, Fault>,
) -> Result<Attribution, Fault> {
    let mut best_evidence = Evidence::Excluded;
    let mut best: Option<Candidate> = None;
    for candidate in candidates {
        if candidate.is_fallback && best.is_some() {
            break;
        }
        let evidence = candidate.edge.as_ref().map_or(Ok(Evidence::Possible), &check_edge)?;
        if evidence > best_evidence {
            best_evidence = evidence;
            best = Some(*candidate);
        } else if let Some(best) = best.as_mut().filter(|_| evidence == best_evidence) {
            best.attribution.is_imprecise |= best.methods_hash != candidate.methods_hash;
        }
    }
    best.map(|best| best.attribution).ok_or(Fault)
}
