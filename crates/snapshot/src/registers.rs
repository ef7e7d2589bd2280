use crate::cpu;

/// This bit is always set in `RFLAGS`, and reserved in the `PSTATE` of user code.
const FLAGS_KNOWN: u32 = 1 << 1;

/// A general register, by its DWARF number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Register(pub u8);

/// The program counter and those general registers whose values are known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Registers {
    /// The program counter.
    pub pc: u64,
    values: [u64; Self::COUNT],
    known: u32,
    /// Zero if unknown.
    flags: u32,
}

impl Registers {
    /// How many general registers there are.
    pub const COUNT: usize = cpu::REGISTERS;

    /// All registers, in DWARF order.
    pub fn all(pc: u64, values: [u64; Self::COUNT]) -> Self {
        Self { pc, values, known: u32::MAX >> (32 - Self::COUNT), flags: 0 }
    }

    /// Adds the status register (`RFLAGS` or `PSTATE`) of a signal's context.
    #[inline]
    pub fn with_flags(self, flags: u64) -> Self {
        Self { flags: flags as u32 | FLAGS_KNOWN, ..self }
    }

    /// Returns the status register, which is known only at the pc where a signal interrupted the thread.
    #[inline]
    pub fn flags(&self) -> Option<u32> {
        (self.flags != 0).then_some(self.flags)
    }

    /// Marks the status register as unknown.
    #[inline]
    pub fn forget_flags(&mut self) {
        self.flags = 0;
    }

    /// Those of `values` that a call preserves.
    #[inline]
    pub fn at_call(pc: u64, values: [u64; Self::COUNT]) -> Self {
        let mut registers = Self::all(pc, values);
        registers.forget_caller_saved();
        registers
    }

    /// Only what identifies a frame.
    pub fn of_frame(pc: u64, sp: u64, fp: Option<u64>) -> Self {
        let mut registers = Self { pc, values: [0; Self::COUNT], known: 0, flags: 0 };
        registers.set(Register::SP, Some(sp));
        registers.set(Register::FP, fp);
        registers
    }

    /// The value of `register`, if known.
    #[inline]
    pub fn get(&self, register: Register) -> Option<u64> {
        let value = *self.values.get(usize::from(register.0))?;
        (self.known >> register.0 & 1 == 1).then_some(value)
    }

    /// Sets `register`, or marks it as unknown.
    #[inline]
    pub fn set(&mut self, register: Register, value: Option<u64>) {
        if let Some(slot) = self.values.get_mut(usize::from(register.0)) {
            *slot = value.unwrap_or(0);
            self.known = self.known & !(1 << register.0) | u32::from(value.is_some()) << register.0;
        }
    }

    /// Marks as unknown what a call may overwrite.
    #[inline]
    pub fn forget_caller_saved(&mut self) {
        let saved = Register::CALLEE_SAVED.iter().fold(0, |mask, saved| mask | 1 << saved.0);
        self.known &= saved | 1 << Register::SP.0;
        self.forget_flags();
    }

    /// The stack pointer, or zero if it is unknown.
    #[inline]
    pub fn sp(&self) -> u64 {
        self.get(Register::SP).unwrap_or(0)
    }

    /// The frame pointer, or zero if it is unknown.
    #[inline]
    pub fn fp(&self) -> u64 {
        self.get(Register::FP).unwrap_or(0)
    }
}
