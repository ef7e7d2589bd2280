/// A read of an address that is not mapped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fault;

/// The profiled process's memory. Any address may be asked for: a bad one is an error.
pub trait Memory {
    /// Fills `into` from `address`.
    fn bytes(&self, address: u64, into: &mut [u8]) -> Result<(), Fault>;

    /// The 64-bit word at `address`.
    fn word(&self, address: u64) -> Result<u64, Fault> {
        let mut bytes = [0; 8];
        self.bytes(address, &mut bytes).map(|()| u64::from_ne_bytes(bytes))
    }

    /// Hints that `address` will be read soon. A walk mostly waits for memory, so it pays to ask
    /// for several things at once.
    fn prefetch(&self, _address: u64) {}

    /// The aligned 32-bit value at `address`.
    #[inline]
    fn u32(&self, address: u64) -> Result<u32, Fault> {
        rest_of_word(self, address).map(|value| value as u32)
    }

    /// The aligned 16-bit value at `address`.
    #[inline]
    fn u16(&self, address: u64) -> Result<u16, Fault> {
        rest_of_word(self, address).map(|value| value as u16)
    }

    /// The byte at `address`.
    #[inline]
    fn u8(&self, address: u64) -> Result<u8, Fault> {
        rest_of_word(self, address).map(|value| value as u8)
    }
}

/// An aligned word never crosses a page, so it is readable whenever any of its bytes is.
#[inline]
fn rest_of_word<M: Memory + ?Sized>(memory: &M, address: u64) -> Result<u64, Fault> {
    Ok(memory.word(address & !7)? >> (address % 8 * 8))
}
