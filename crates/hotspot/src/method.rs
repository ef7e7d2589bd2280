//! Reads a `Method`: its names, its line numbers, and what it calls (`share/oops`).

use std::hash::BuildHasher;

use cupper_snapshot::{Fault, Memory, WORD};
use rustc_hash::FxBuildHasher;

use crate::layout::{MethodLayout, SourceIndex};
use crate::names::Names;
use crate::opcodes::{
    BREAKPOINT, IF_ACMPEQ, IF_ACMPNE, INVOKEDYNAMIC, INVOKEHANDLE, INVOKEINTERFACE, INVOKEVIRTUAL,
    normalize_opcode,
};
use crate::stream::Stream;
use crate::{Frame, FrameKind, Layout};

const ACC_SYNCHRONIZED: u16 = 0x20;
const ACC_NATIVE: u16 = 0x100;
/// The access flags that a class file can hold; the VM keeps its own beside them.
const MODIFIERS: u16 = 0x1dff;
const HAS_LINE_NUMBERS: u16 = 1;
const MOST_LINE_ENTRIES: usize = 1 << 16;

/// What the walker needs of a method.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Method {
    pub function: u32,
    /// The address of its name's `Symbol`. The VM has one for each text.
    pub name: u64,
    pub bytecodes: Bytecodes,
    pub is_native: bool,
    pub is_synchronized: bool,
    /// Unlike other native methods, this one calls Java code with no entry frame between.
    pub enters_continuation: bool,
    /// This one returns to the caller of that one.
    pub leaves_continuation: bool,
    /// Graal writes what stands for a bytecode, such as `new`, in Java. The program never called it.
    pub is_snippet: bool,
    has_lines: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Bytecodes {
    pub start: u64,
    pub size: u16,
    pool: u64,
}

/// Which Java method can be the next frame inwards: the address of its name's `Symbol`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Callee(u64);

/// What was read to learn a method's names.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Provenance {
    addresses: [u64; 7],
    texts_hash: u64,
}

impl Method {
    /// Reads the method at `address`, where `earlier` may be what was found there before. `texts` is
    /// scratch space.
    pub fn read(
        memory: &impl Memory,
        layout: &MethodLayout,
        address: u64,
        earlier: Option<(&Self, &Provenance)>,
        names: &mut Names,
        texts: &mut Vec<u8>,
    ) -> Result<(Self, Provenance), Fault> {
        earlier
            .iter()
            .flat_map(|(_, earlier)| earlier.addresses)
            .for_each(|address| memory.prefetch(address));
        let const_method = pointer(memory, address, layout.const_method)?;
        let pool = pointer(memory, const_method, layout.constants)?;
        let slot = |index_field| {
            Ok(constant_address(layout, pool, memory.u16(const_method + index_field)?))
        };
        let name_slot = slot(layout.name_index)?;
        let (name, descriptor) =
            (memory.word(name_slot)?, memory.word(slot(layout.signature_index)?)?);
        let holder = pointer(memory, pool, layout.pool_holder)?;
        [name, descriptor].into_iter().for_each(|symbol| memory.prefetch(symbol));
        let class = pointer(memory, holder, layout.klass_name)?;

        texts.clear();
        append_symbol(memory, layout, class, texts)?;
        append_symbol(memory, layout, name, texts)?;

        append_symbol(memory, layout, descriptor, texts)?;
        match read_source_symbol(memory, layout, pool, holder)? {
            Some(source) => append_symbol(memory, layout, source, texts)?,
            None => texts.push(0),
        }
        let addresses =
            [const_method, pool, name_slot, holder + layout.klass_name, class, name, descriptor];
        let provenance = Provenance { addresses, texts_hash: FxBuildHasher.hash_one(&texts) };
        let modifiers = memory.u16(address + layout.access_flags)? & MODIFIERS;
        let function = match earlier {
            Some((method, earlier))
                if (earlier.addresses, earlier.texts_hash)
                    == (addresses, provenance.texts_hash) =>
            {
                method.function
            }
            _ => names.method(texts, modifiers).ok_or(Fault)?,
        };
        let size = memory.u16(const_method + layout.code_size)?;
        let method = Self {
            function,
            name,
            bytecodes: Bytecodes { start: const_method + layout.const_method_size, size, pool },
            is_native: modifiers & ACC_NATIVE != 0,
            is_synchronized: modifiers & ACC_SYNCHRONIZED != 0,
            enters_continuation: texts.starts_with(b"jdk/internal/vm/Continuation\0enterSpecial\0"),
            leaves_continuation: texts.starts_with(b"jdk/internal/vm/Continuation\0doYield\0"),
            is_snippet: is_snippet(texts),
            has_lines: memory.u16(const_method + layout.flags)? & HAS_LINE_NUMBERS != 0,
        };
        Ok((method, provenance))
    }

    pub fn frame(
        &self,
        memory: &impl Memory,
        layout: &Layout,
        bci: u16,
        kind: FrameKind,
    ) -> Result<Frame, Fault> {
        if self.is_native {
            return Ok(Frame::without_position(self.function, FrameKind::NativeMethod));
        }
        // For `callee`, which usually comes next.
        [self.bytecodes.start + u64::from(bci), self.bytecodes.pool]
            .into_iter()
            .for_each(|address| memory.prefetch(address));
        let line =
            if self.has_lines { self.line(memory, layout.streams_skip_zero, bci)? } else { 0 };
        Ok(Frame { function: self.function, line, bci, kind })
    }

    /// What it can be calling while it stands at `bci`.
    pub fn callee(
        &self,
        memory: &impl Memory,
        layout: &MethodLayout,
        bci: Option<u16>,
    ) -> Result<Callee, Fault> {
        match bci {
            _ if self.is_native && !self.enters_continuation => Ok(Callee::NONE),
            Some(bci) if !self.is_native => self.bytecodes.callee(memory, layout, bci),
            // It takes or leaves its monitor.
            None if self.is_synchronized && !self.is_native => Ok(Callee::NONE),
            _ => Ok(Callee::ANY),
        }
    }

    /// The table follows the bytecodes. It holds differences of (first bci, line), in any order.
    fn line(&self, memory: &impl Memory, skip_zero: bool, wanted: u16) -> Result<u16, Fault> {
        let mut table = Stream::new(memory, self.bytecodes.start + u64::from(self.bytecodes.size))?;
        let (mut bci, mut line, mut best) = (0i32, 0i32, (0, 0));
        for _ in 0..MOST_LINE_ENTRIES {
            let (bci_step, line_step) = match table.byte()? {
                0 => return Ok(best.1 as u16),
                0xff => (table.signed(skip_zero)?, table.signed(skip_zero)?),
                both => (i32::from(both >> 3), i32::from(both & 7)),
            };
            (bci, line) = (bci.wrapping_add(bci_step), line.wrapping_add(line_step));
            if bci == wanted.into() {
                return Ok(line as u16);
            } else if (best.0..wanted.into()).contains(&bci) {
                best = (bci, line);
            }
        }
        Err(Fault)
    }
}

impl Bytecodes {
    /// The index of the bytecode at `address`, if it is one of these.
    pub fn index_of(&self, address: u64) -> Option<u16> {
        u16::try_from(address.wrapping_sub(self.start)).ok().filter(|&bci| bci < self.size)
    }

    pub fn pool_cache(&self, memory: &impl Memory, layout: &MethodLayout) -> Result<u64, Fault> {
        memory.word(self.pool + layout.pool_cache)
    }

    /// What the bytecode at `bci` calls.
    fn callee(
        &self,
        memory: &impl Memory,
        layout: &MethodLayout,
        bci: u16,
    ) -> Result<Callee, Fault> {
        let mut bytes = Stream::new(memory, self.start + u64::from(bci))?;
        match normalize_opcode(bytes.byte()?, layout.has_value_types) {
            INVOKEVIRTUAL..=INVOKEINTERFACE => {}
            INVOKEDYNAMIC | INVOKEHANDLE | BREAKPOINT => return Ok(Callee::ANY),
            // C2 compares value objects with a direct call of `ValueObjectMethods.isSubstitutable`.
            IF_ACMPEQ | IF_ACMPNE if layout.has_value_types => return Ok(Callee::ANY),
            _ => return Ok(Callee::NONE),
        }
        let entry = u64::from(u16::from_ne_bytes([bytes.byte()?, bytes.byte()?]));
        let (calls, cache) = (layout.calls, pointer(memory, self.pool, layout.pool_cache)?);
        let entries = calls.array.map_or(Ok(cache), |field| pointer(memory, cache, field))?;
        let constant = |index| memory.word(constant_address(layout, self.pool, index));
        let method_ref =
            constant(memory.u16(entries + calls.first + entry * calls.size + calls.pool_index)?)?;
        let name_and_type = constant((method_ref >> 16) as u16)?;
        constant(name_and_type as u16).map(Callee)
    }
}

impl Callee {
    pub const NONE: Self = Self(0);
    const ANY: Self = Self(1);

    /// Whether it can be a method whose name is the `Symbol` at `name`.
    #[inline]
    pub fn admits(self, memory: &impl Memory, layout: &MethodLayout, name: u64) -> bool {
        // `MethodHandle.linkToStatic` and its kin jump to any method, and leave no frame.
        let is_linker = || {
            let mut prefix = [0; 6];
            memory.bytes(self.0.wrapping_add(layout.symbol_body), &mut prefix).is_ok()
                && &prefix == b"linkTo"
        };
        self.0 == name || self == Self::ANY || self != Self::NONE && is_linker()
    }
}

/// A field that must point to metadata. Bounding it keeps sums of addresses from overflowing.
fn pointer(memory: &impl Memory, object: u64, field: u64) -> Result<u64, Fault> {
    let value = memory.word(object.wrapping_add(field))?;
    if value.is_multiple_of(WORD) && value >> 56 == 0 { Ok(value) } else { Err(Fault) }
}

/// Returns the `Symbol` of the source file's name, if it is requested and the class has one.
fn read_source_symbol(
    memory: &impl Memory,
    layout: &MethodLayout,
    method_pool: u64,
    holder: u64,
) -> Result<Option<u64>, Fault> {
    if !layout.reads_sources {
        return Ok(None);
    }
    let (pool, index) = match layout.source_index {
        SourceIndex::InPool(field) => (method_pool, memory.u16(method_pool + field)?),
        // `linkTo*`, `invokeBasic` and redefined methods have a pool other than their holder's.
        SourceIndex::InClass { index, constants } => {
            (pointer(memory, holder, constants)?, memory.u16(holder + index)?)
        }
    };
    (index != 0).then(|| memory.word(constant_address(layout, pool, index))).transpose()
}

fn constant_address(layout: &MethodLayout, pool: u64, index: u16) -> u64 {
    pool + layout.pool_size + u64::from(index) * WORD
}

/// Appends the text of the `Symbol` at `symbol`, and a zero byte.
pub(crate) fn append_symbol(
    memory: &impl Memory,
    layout: &MethodLayout,
    symbol: u64,
    texts: &mut Vec<u8>,
) -> Result<(), Fault> {
    let length = usize::from(memory.u16(symbol.wrapping_add(layout.symbol_length))?);
    let start = texts.len();
    texts.resize(start + length + 1, 0);
    memory.bytes(symbol.wrapping_add(layout.symbol_body), &mut texts[start..start + length])
}

/// `texts` begin with the class's name, which ends in a zero.
fn is_snippet(texts: &[u8]) -> bool {
    let class = texts.split(|&byte| byte == 0).next().unwrap_or_default();
    class.ends_with(b"Snippets")
        && [&b"org/graalvm/compiler/"[..], b"jdk/graal/compiler/"]
            .iter()
            .any(|package| class.starts_with(package))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tape::TAPES;

    /// On AArch64, C1 jumps to `monitorexit` with the link register set to such a place in the frame that is
    /// on top. Taken for a call, that frame would be its own caller.
    #[test]
    fn a_method_that_is_at_its_monitor_calls_no_other() {
        let (memory, layout) = (&TAPES[0].memory, &TAPES[0].layout.method);
        let method = Method {
            function: 0,
            name: 8,
            bytecodes: Bytecodes { start: 0, size: 1, pool: 0 },
            is_native: false,
            is_synchronized: true,
            enters_continuation: false,
            leaves_continuation: false,
            is_snippet: false,
            has_lines: false,
        };
        let callee = method.callee(&memory, layout, None).unwrap();
        assert!(!callee.admits(&memory, layout, method.name));
    }
}
