//! JFR's compressed integers and strings.

use std::borrow::Cow;

use super::Damage;
use crate::Key;

const CUT_OFF: &str = "a value is cut off";
const HIGH_BITS: u64 = 0x8080_8080_8080_8080;

/// Reads forward through bytes of a file.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cursor<'a> {
    pub rest: &'a [u8],
    /// The file offset just past `rest`.
    end: u64,
}

pub(crate) enum Text<'a> {
    Null,
    Inline(Cow<'a, str>),
    /// In the chunk's pool of strings.
    Pooled(Key),
}

impl Damage {
    /// Whether more bytes might have put it right.
    pub(crate) fn is_cut_off(&self) -> bool {
        self.what == CUT_OFF
    }
}

impl<'a> Cursor<'a> {
    pub fn new(bytes: &'a [u8], file_offset: u64) -> Self {
        Self { rest: bytes, end: file_offset + bytes.len() as u64 }
    }

    pub fn offset(&self) -> u64 {
        self.end - self.rest.len() as u64
    }

    #[cold]
    pub fn damage(&self, what: &'static str) -> Damage {
        Damage { offset: self.offset(), what }
    }

    pub fn bytes(&mut self, length: u64) -> Result<&'a [u8], Damage> {
        let length = usize::try_from(length).unwrap_or(usize::MAX);
        self.rest.split_off(..length).ok_or_else(|| self.damage(CUT_OFF))
    }

    /// Seven bits a byte, lowest first. The ninth byte holds eight.
    #[inline]
    pub fn number(&mut self) -> Result<u64, Damage> {
        let Some(word) = self.rest.first_chunk().copied().map(u64::from_le_bytes) else {
            return self.number_by_bytes();
        };
        if word & 0x80 == 0 {
            self.rest = &self.rest[1..];
            return Ok(word & 0x7f);
        }
        // Lengths vary too much for the CPU to predict the end of a loop.
        let last_bytes @ 1.. = !word & HIGH_BITS else { return self.number_by_bytes() };
        self.rest = &self.rest[last_bytes.trailing_zeros() as usize / 8 + 1..];
        let bits = word & !HIGH_BITS & (last_bytes ^ (last_bytes - 1));
        let bits = bits & 0x007f_007f_007f_007f | (bits & 0x7f00_7f00_7f00_7f00) >> 1;
        let bits = bits & 0x0000_3fff_0000_3fff | (bits & 0x3fff_0000_3fff_0000) >> 2;
        Ok(bits & 0x0fff_ffff | bits >> 32 << 28)
    }

    #[inline(never)]
    fn number_by_bytes(&mut self) -> Result<u64, Damage> {
        let mut value = 0;
        for (index, &byte) in self.rest.iter().enumerate() {
            let is_last = byte < 0x80 || index == 8;
            value |= u64::from(if is_last { byte } else { byte & 0x7f }) << (7 * index);
            if is_last {
                self.rest = &self.rest[index + 1..];
                return Ok(value);
            }
        }
        Err(self.damage(CUT_OFF))
    }

    /// Moves past `count` numbers by counting their last bytes, eight bytes at a time.
    pub fn skip_numbers(&mut self, count: usize) -> Result<(), Damage> {
        let (mut left, mut length, mut before) = (count, 0, HIGH_BITS);
        for word in self.rest.as_chunks().0.iter().take(count) {
            let last_bytes = !u64::from_le_bytes(*word) & HIGH_BITS;
            let ends = ((last_bytes >> 7).wrapping_mul(HIGH_BITS >> 7) >> 56) as usize;
            // A ninth byte ends its number whatever its high bit. It follows eight that end nothing,
            // so this word's first end lies higher than the last in the word before.
            if last_bytes == 0 || before < last_bytes & last_bytes.wrapping_neg() {
                break;
            }
            if ends >= left {
                let last = (1..left).fold(last_bytes, |rest, _| rest & (rest - 1));
                self.rest = &self.rest[length + last.trailing_zeros() as usize / 8 + 1..];
                return Ok(());
            }
            (left, length, before) = (left - ends, length + 8, last_bytes);
        }
        self.rest = &self.rest[length - before.leading_zeros() as usize / 8..];
        (0..left).try_for_each(|_| self.number().map(drop))
    }

    /// A number of things that each take at least a byte.
    pub fn count(&mut self) -> Result<usize, Damage> {
        let count = self.number()?;
        if count <= self.rest.len() as u64 { Ok(count as usize) } else { Err(self.damage(CUT_OFF)) }
    }

    pub fn text(&mut self) -> Result<Text<'a>, Damage> {
        Ok(Text::Inline(match self.number()? {
            0 => return Ok(Text::Null),
            1 => "".into(),
            2 => return self.number().map(Text::Pooled),
            3 => {
                // The strict check is much the faster.
                let bytes = self.counted_bytes()?;
                str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::from)
            }
            4 => {
                let units = (0..self.count()?).map(|_| self.number().map(|unit| unit as u16));
                String::from_utf16_lossy(&units.collect::<Result<Vec<_>, _>>()?).into()
            }
            5 => self.counted_bytes()?.iter().copied().map(char::from).collect(),
            _ => return Err(self.damage("a string has an unknown encoding")),
        }))
    }

    fn counted_bytes(&mut self) -> Result<&'a [u8], Damage> {
        let length = self.number()?;
        self.bytes(length)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn each_encoding_of_a_string_is_read() {
        for bytes in [&[3, 2, 0xc3, 0xa9][..], &[4, 1, 0xe9, 1], &[5, 1, 0xe9]] {
            assert!(matches!(Cursor::new(bytes, 0).text(), Ok(Text::Inline(text)) if text == "é"));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]
        #[test]
        fn skipping_numbers_ends_where_reading_them_does(
            bytes in prop::collection::vec(prop_oneof![1 => 0..0x80u8, 3 => 0x80..=0xffu8], 0..200),
            count in 0..50usize,
        ) {
            let (mut skipping, mut reading) = (Cursor::new(&bytes, 0), Cursor::new(&bytes, 0));
            prop_assert_eq!({ reading }.number(), { reading }.number_by_bytes());
            let read = (0..count).try_for_each(|_| reading.number().map(drop));
            prop_assert_eq!(skipping.skip_numbers(count), read);
            prop_assert_eq!(skipping.offset(), reading.offset());
        }
    }
}
