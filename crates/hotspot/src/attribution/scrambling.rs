//! JDK-8201516: when C2 renumbers the nodes of a large method, it leaves each node's source position
//! under the old number. Only the entries of safepoints are then right. Release builds of the JDK
//! cannot turn `RenumberLiveNodes` off, so such a table is detected instead.

use cupper_snapshot::{Fault, Memory};

use super::Analyzer;
use crate::machine_code::Control;
use crate::{VmStructs, Walker};

/// How many branches to uncommon traps are needed for a verdict, and how many are enough.
const MIN_TRAP_COUNT: usize = 3;
const MAX_TRAP_COUNT: usize = 24;
/// How many instructions are searched for a safepoint.
const MAX_DISTANCE: usize = 256;

impl<M: Memory> Walker<M> {
    /// Makes the walker check C2's tables, unless this JDK has the fix. No field marks that fix, so
    /// this goes by the version number.
    pub fn detect_scrambled_tables(&mut self, vm: &VmStructs) {
        let read_version = |part: &str| {
            self.sites
                .memory
                .u32(vm.find(&format!("Abstract_VM_Version::_vm_{part}_version"))?)
                .ok()
        };
        // JDK 8 has no security version, and its major version is HotSpot's 25.
        let version = read_version("major").zip(read_version("security"));
        self.may_have_scrambled_tables =
            !matches!(version, Some((11, 20..) | (17, 8..) | (21.., _)));
    }
}

impl<M: Memory> Analyzer<'_, M> {
    /// Returns whether the method's table is scrambled, which is decided once.
    pub(super) fn check_scrambled(&mut self) -> Result<bool, Fault> {
        let compile_id = self.nmethod.compile_id;
        if let Some(&is_scrambled) = self.sites.attributions.is_scrambled.get(&compile_id) {
            return Ok(is_scrambled);
        }
        let is_scrambled = self.is_table_scrambled()?;
        self.sites.attributions.is_scrambled.insert(compile_id, is_scrambled);
        Ok(is_scrambled)
    }

    /// A branch to an uncommon trap is mostly in the same inlined method as the trap, which is a
    /// safepoint. In a scrambled table it hardly ever is.
    fn is_table_scrambled(&mut self) -> Result<bool, Fault> {
        let mut trap_count = 0;
        let mut match_count = 0;
        let code = self.code;
        for branch in code.decode_from(code.start) {
            let Control::Branch(target) = branch.control() else { continue };
            let Some(return_address) = self.find_uncommon_trap(target) else { continue };
            let hash_methods_at = |pc| self.hash_methods(self.find_desc(pc)?.scope);
            trap_count += 1;
            match_count +=
                usize::from(hash_methods_at(branch.end())? == hash_methods_at(return_address)?);
            if trap_count == MAX_TRAP_COUNT {
                break;
            }
        }
        Ok(trap_count >= MIN_TRAP_COUNT && 3 * match_count < trap_count)
    }

    /// Returns the scope of the first call, or branch to an uncommon trap, from `pc` on, or else zero.
    pub(super) fn find_safepoint_scope(&mut self, mut pc: u64) -> Result<u32, Fault> {
        for _ in 0..MAX_DISTANCE {
            let Some(instruction) = self.code.decode_from(pc).next() else { break };
            pc = instruction.end();
            let safepoint = match instruction.control() {
                Control::Next => None,
                Control::Call => Some(pc),
                Control::Branch(target) => self.find_uncommon_trap(target),
                Control::Jump(target) => {
                    pc = target;
                    None
                }
                Control::IndirectJump | Control::Exit => break,
            };
            if let Some(safepoint) = safepoint {
                let desc = self.find_desc(safepoint)?;
                if desc.pc == safepoint
                    && self.nmethod.has_frame_state(
                        &self.sites.memory,
                        &self.sites.layout,
                        desc.scope,
                    )?
                {
                    return Ok(desc.scope);
                }
            }
        }
        Ok(0)
    }
}
