//! DWARF call frame information: from a pc to the rule that finds its caller.

use std::borrow::Cow;

use cupper_snapshot::{Caller, Position, Register, Registers, Stack, code_address};
use gimli::{
    BaseAddresses, CfaRule, CieOrFde, DebugFrame, EhFrame, EhFrameHdr, Encoding, EndianSlice,
    EvaluationResult, FrameDescriptionEntry, Location, NativeEndian, RegisterRule, UnwindContext,
    UnwindExpression, UnwindSection, UnwindTableRow, Value, Vendor,
};

use crate::function_index::{FunctionIndex, HeaderIndex};

type Slice<'a> = EndianSlice<'a, NativeEndian>;
const VENDOR: Vendor = if Register::LINK.is_some() { Vendor::AArch64 } else { Vendor::Default };
const RETURN_ADDRESS: gimli::Register = gimli::Register(Register::RETURN_ADDRESS.0 as u16);

pub(crate) type Context = UnwindContext<usize>;

/// The two sections that hold call frame information.
#[derive(Clone, Copy)]
pub(crate) enum Format {
    EhFrame,
    DebugFrame,
}

/// A library's `.eh_frame` or `.debug_frame`, and its index.
pub(crate) struct UnwindTables {
    format: Format,
    /// What to add to an address in the tables to get one in memory.
    bias: u64,
    /// Rules that replace those of the functions that start at these addresses.
    overrides: Vec<(u64, Rule)>,
    bases: BaseAddresses,
    index: FunctionIndex,
    frames: Cow<'static, [u8]>,
}

/// How to find the caller from one pc.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Rule {
    /// Nearly all frames: a base address, and registers saved at fixed offsets from it.
    Offsets(Offsets),
    /// Needs [`UnwindTables::evaluate`]: signal frames, PLT entries, realigned stacks.
    Expressions,
    Outermost,
    Unknown,
}

/// An offset of zero means that the value is still in its register.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Offsets {
    base: Register,
    offset: i32,
    return_address: i16,
    saved: [i16; Register::CALLEE_SAVED.len()],
}

impl UnwindTables {
    /// `frames_at` is asked for the bytes of `.eh_frame`, whose address only the index knows.
    pub fn from_header(
        header_address: u64,
        header: Cow<'static, [u8]>,
        frames_at: impl FnOnce(u64) -> Option<Cow<'static, [u8]>>,
    ) -> Option<Self> {
        let bases = BaseAddresses::default().set_eh_frame_hdr(header_address);
        let parsed = EhFrameHdr::new(&header, NativeEndian).parse(&bases, 8).ok()?;
        let address = parsed.eh_frame_ptr().direct().ok()?;
        Some(Self {
            format: Format::EhFrame,
            bias: 0,
            overrides: Vec::new(),
            bases: bases.set_eh_frame(address),
            frames: frames_at(address)?,
            index: FunctionIndex::Header(HeaderIndex::new(header, header_address, address)?),
        })
    }

    /// Indexes a section from a library's file. `address` is the section's address in that file, and
    /// `bias` is what the loader added to such addresses.
    pub fn from_section(format: Format, bytes: Vec<u8>, address: u64, bias: u64) -> Self {
        let bases = BaseAddresses::default().set_eh_frame(address);
        let entries = match format {
            Format::EhFrame => list_entries(&parse_eh_frame(&bytes), &bases),
            Format::DebugFrame => list_entries(&parse_debug_frame(&bytes), &bases),
        };
        let index = FunctionIndex::Sorted(entries);
        Self { format, bias, overrides: Vec::new(), bases, index, frames: bytes.into() }
    }

    /// Uses `rule` for all of the function that starts at `file_address`.
    pub fn override_rule(&mut self, file_address: u64, rule: Rule) {
        self.overrides.push((file_address, rule));
    }

    /// The start of the function that holds `pc`, and the rule there.
    pub fn lookup(&self, pc: u64, context: &mut Context) -> Option<(u64, Rule)> {
        let (function, row) = self.row(pc, context)?;
        let start = function.initial_address().wrapping_add(self.bias);
        let is_overridden = |(address, _): &&(u64, Rule)| *address == function.initial_address();
        if let Some((_, rule)) = self.overrides.iter().find(is_overridden) {
            return Some((start, *rule));
        }
        let rule = match row.register(RETURN_ADDRESS) {
            Some(RegisterRule::Undefined) => Rule::Outermost,
            None if Register::LINK.is_none() => Rule::Outermost,
            _ => offsets(row)
                .filter(|_| !function.is_signal_trampoline())
                .unwrap_or(Rule::Expressions),
        };
        Some((start, rule))
    }

    /// Finds the caller in the general way.
    pub fn evaluate(
        &self,
        pc: u64,
        callee: &Registers,
        stack: &Stack,
        context: &mut Context,
    ) -> Option<Position> {
        let (function, row) = self.row(pc, context)?;
        let compute = |expression: &_, cfa| {
            self.compute(expression, cfa, function.cie().encoding(), callee, stack)
        };
        let cfa = match row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => {
                value(callee, *register)?.wrapping_add_signed(*offset)
            }
            CfaRule::Expression(expression) => compute(expression, None)?,
        };
        let restore = |rule: &RegisterRule<usize>| match rule {
            RegisterRule::Offset(offset) => stack.word(cfa.wrapping_add_signed(*offset)),
            RegisterRule::ValOffset(offset) => Some(cfa.wrapping_add_signed(*offset)),
            RegisterRule::Register(other) => value(callee, *other),
            RegisterRule::Expression(expression) => stack.word(compute(expression, Some(cfa))?),
            RegisterRule::ValExpression(expression) => compute(expression, Some(cfa)),
            _ => None,
        };
        let mut registers = *callee;
        registers.forget_caller_saved();
        registers.set(Register::SP, Some(cfa));
        for (register, rule) in row.registers().filter(|(_, rule)| *rule != RegisterRule::SameValue)
        {
            registers.set(Register(u8::try_from(register.0).ok()?), restore(rule));
        }
        let saved = row.register(RETURN_ADDRESS).filter(|rule| *rule != RegisterRule::SameValue);
        registers.pc =
            code_address(saved.map_or_else(|| callee.get(Register::LINK?), |rule| restore(&rule))?);
        Some(Position { registers, interrupted: function.is_signal_trampoline() })
    }

    fn row<'c>(
        &self,
        pc: u64,
        context: &'c mut Context,
    ) -> Option<(FrameDescriptionEntry<Slice<'_>>, &'c UnwindTableRow<usize>)> {
        let pc = pc.wrapping_sub(self.bias);
        match self.format {
            Format::EhFrame => self.find_row_in(&parse_eh_frame(&self.frames), pc, context),
            Format::DebugFrame => self.find_row_in(&parse_debug_frame(&self.frames), pc, context),
        }
    }

    fn find_row_in<'a, 'c, S: UnwindSection<Slice<'a>>>(
        &self,
        section: &S,
        pc: u64,
        context: &'c mut Context,
    ) -> Option<(FrameDescriptionEntry<Slice<'a>>, &'c UnwindTableRow<usize>)> {
        let offset = self.index.find_entry_before(pc)?;
        let function =
            section.fde_from_offset(&self.bases, offset.into(), S::cie_from_offset).ok()?;
        let row = function.unwind_info_for_address(section, &self.bases, context, pc).ok()?;
        Some((function, row))
    }

    fn compute(
        &self,
        expression: &UnwindExpression<usize>,
        cfa: Option<u64>,
        encoding: Encoding,
        registers: &Registers,
        stack: &Stack,
    ) -> Option<u64> {
        let expression = match self.format {
            Format::EhFrame => expression.get(&parse_eh_frame(&self.frames)),
            Format::DebugFrame => expression.get(&parse_debug_frame(&self.frames)),
        };
        let mut evaluation = expression.ok()?.evaluation(encoding);
        evaluation.set_max_iterations(100);
        if let Some(cfa) = cfa {
            evaluation.set_initial_value(cfa);
        }
        let mut state = evaluation.evaluate();
        loop {
            state = match state.ok()? {
                EvaluationResult::Complete => break,
                EvaluationResult::RequiresMemory { address, size: 8, .. } => {
                    evaluation.resume_with_memory(Value::Generic(stack.word(address)?))
                }
                EvaluationResult::RequiresRegister { register, .. } => {
                    evaluation.resume_with_register(Value::Generic(value(registers, register)?))
                }
                _ => return None,
            };
        }
        match evaluation.as_result().first()?.location {
            Location::Address { address } => Some(address),
            _ => None,
        }
    }
}

fn parse_eh_frame(bytes: &[u8]) -> EhFrame<Slice<'_>> {
    let mut section = EhFrame::new(bytes, NativeEndian);
    section.set_vendor(VENDOR);
    section
}

fn parse_debug_frame(bytes: &[u8]) -> DebugFrame<Slice<'_>> {
    let mut section = DebugFrame::new(bytes, NativeEndian);
    section.set_vendor(VENDOR);
    section
}

/// Returns the start of each function and the offset of its entry, sorted. It stops at corrupt data.
fn list_entries<'a, S: UnwindSection<Slice<'a>>>(
    section: &S,
    bases: &BaseAddresses,
) -> Vec<(u64, usize)> {
    let mut functions = Vec::new();
    let mut entries = section.entries(bases);
    while let Ok(Some(entry)) = entries.next() {
        // The linker leaves the entry of a discarded function at address zero.
        if let CieOrFde::Fde(partial) = entry
            && let Ok(function) = partial.parse(S::cie_from_offset)
            && function.initial_address() != 0
        {
            functions.push((function.initial_address(), function.offset()));
        }
    }
    functions.sort_unstable();
    functions.shrink_to_fit();
    functions
}

/// Applies a [`Rule::Offsets`].
#[inline]
pub(crate) fn restore(rule: Offsets, callee: &Registers, stack: &Stack) -> Caller {
    let Offsets { base, offset, return_address, saved } = rule;
    let Some(base) = callee.get(base) else { return Caller::Unknown };
    let cfa = base.wrapping_add_signed(offset.into());
    let mut registers = *callee;
    registers.forget_caller_saved();
    registers.set(Register::SP, Some(cfa));
    for (register, offset) in Register::CALLEE_SAVED.into_iter().zip(saved) {
        if offset != 0 {
            registers.set(register, stack.word(cfa.wrapping_add_signed(offset.into())));
        }
    }
    let in_register = Register::LINK.filter(|_| return_address == 0).map(|link| callee.get(link));
    match (in_register, stack.word(cfa.wrapping_add_signed(return_address.into()))) {
        (Some(Some(pc)), _) | (None, Some(pc)) => registers.pc = code_address(pc),
        (Some(None), _) => return Caller::Unknown,
        (None, None) => return Caller::NotCopied,
    }
    Caller::At(Position { registers, interrupted: false })
}

fn offsets(row: &UnwindTableRow<usize>) -> Option<Rule> {
    let &CfaRule::RegisterAndOffset { register, offset } = row.cfa() else { return None };
    let place = |register: Register| match row.register(gimli::Register(register.0.into())) {
        None | Some(RegisterRule::SameValue) => Some(0),
        Some(RegisterRule::Offset(offset)) => offset.try_into().ok(),
        Some(_) => None,
    };
    let mut saved = [0; Register::CALLEE_SAVED.len()];
    for (slot, register) in saved.iter_mut().zip(Register::CALLEE_SAVED) {
        *slot = place(register)?;
    }
    Some(Rule::Offsets(Offsets {
        base: Register(register.0.try_into().ok()?),
        offset: offset.try_into().ok()?,
        return_address: place(Register::RETURN_ADDRESS)
            .filter(|&offset| offset != 0 || Register::LINK.is_some())?,
        saved,
    }))
}

fn value(registers: &Registers, register: gimli::Register) -> Option<u64> {
    match register {
        RETURN_ADDRESS if Register::LINK.is_none() => Some(registers.pc),
        _ => registers.get(Register(register.0.try_into().ok()?)),
    }
}
