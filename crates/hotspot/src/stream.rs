//! Bytes and compressed integers in the VM's memory.

use cupper_snapshot::{Fault, Memory, WORD};

const LONGEST_C_STRING: usize = 256;

/// Reads forward a byte at a time, loading each word once.
pub(crate) struct Stream<'a, M> {
    memory: &'a M,
    address: u64,
    /// The rest of the word at `address`, unless that starts a word.
    buffered: u64,
}

impl<'a, M: Memory> Stream<'a, M> {
    pub fn new(memory: &'a M, address: u64) -> Result<Self, Fault> {
        Ok(Self {
            memory,
            address,
            buffered: memory.word(address & !(WORD - 1))? >> (address % WORD * 8),
        })
    }

    #[inline]
    pub fn byte(&mut self) -> Result<u8, Fault> {
        if self.address.is_multiple_of(WORD) {
            self.buffered = self.memory.word(self.address)?;
        }
        let byte = self.buffered as u8;
        self.buffered >>= 8;
        self.address = self.address.wrapping_add(1);
        Ok(byte)
    }

    /// An integer in the UNSIGNED5 coding (`share/utilities/unsigned5.hpp`): up to five digits in
    /// base 64, of which any below 192 is the last.
    #[inline]
    pub fn unsigned(&mut self, skip_zero: bool) -> Result<u32, Fault> {
        let mut sum = 0u32;
        for place in 0..5 {
            let byte = self.byte()?;
            let digit = byte.checked_sub(skip_zero.into()).ok_or(Fault)?;
            sum = sum.wrapping_add(u32::from(digit) << (6 * place));
            if byte < 192 {
                break;
            }
        }
        Ok(sum)
    }

    /// Likewise, with the sign in the lowest bit.
    pub fn signed(&mut self, skip_zero: bool) -> Result<i32, Fault> {
        self.unsigned(skip_zero).map(|value| (value >> 1) as i32 ^ -((value & 1) as i32))
    }
}

/// Replaces `text` with the start of the C string at `address`.
pub(crate) fn c_string(
    memory: &impl Memory,
    address: u64,
    text: &mut Vec<u8>,
) -> Result<(), Fault> {
    let mut stream = Stream::new(memory, address)?;
    text.clear();
    while text.len() < LONGEST_C_STRING {
        match stream.byte()? {
            0 => break,
            byte => text.push(byte),
        }
    }
    Ok(())
}

#[cfg(test)]
pub(crate) mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Memory that starts at address zero.
    pub struct Bytes(pub Vec<u8>);

    impl Memory for Bytes {
        fn bytes(&self, address: u64, into: &mut [u8]) -> Result<(), Fault> {
            let rest = self.0.get(address as usize..).ok_or(Fault)?;
            into.copy_from_slice(rest.get(..into.len()).ok_or(Fault)?);
            Ok(())
        }
    }

    pub fn seeded() -> ProptestConfig {
        ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..Default::default()
        }
    }

    fn encode(mut value: u32, skipped: u32, bytes: &mut Vec<u8>) {
        let low = 192 - skipped;
        for _ in 0..4 {
            if value < low {
                break;
            }
            bytes.push((192 + (value - low) % 64) as u8);
            value = (value - low) / 64;
        }
        bytes.push((value + skipped) as u8);
    }

    proptest! {
        #![proptest_config(seeded())]
        #[test]
        fn integers_read_back(values: Vec<(u32, u8)>, skip_zero: bool, start in 0..8usize) {
            let values: Vec<u32> = values.iter().map(|(value, shift)| value >> (shift % 32)).collect();
            let mut bytes = vec![0; start];
            values.iter().for_each(|&value| encode(value, skip_zero.into(), &mut bytes));
            bytes.extend([0; 8]);
            let memory = Bytes(bytes);
            let mut stream = Stream::new(&memory, start as u64).unwrap();
            for value in values {
                prop_assert_eq!(stream.unsigned(skip_zero), Ok(value));
            }
        }
    }
}
