//! Lists of numbers as short text that needs no escapes, in JSON or in HTML.

use serde_json::{Value, json};

use super::with;

/// A number is written from its lowest digit up. Its last digit comes from a range of its own.
const INNER_DIGIT: u8 = b'>';
const INNER_DIGITS: u64 = (b'\\' - INNER_DIGIT) as u64;
const LAST_DIGIT: u8 = b']';
const LAST_DIGITS: u64 = (b'~' + 1 - LAST_DIGIT) as u64;

#[derive(Default)]
pub(super) struct Packed(String);

impl Packed {
    #[inline]
    pub fn push(&mut self, number: impl Into<u64>) {
        let mut rest = number.into();
        while rest >= LAST_DIGITS {
            self.0.push((INNER_DIGIT + (rest % INNER_DIGITS) as u8).into());
            rest /= INNER_DIGITS;
        }
        self.0.push((LAST_DIGIT + rest as u8).into());
    }
}

impl<N: Into<u64>> FromIterator<N> for Packed {
    fn from_iter<I: IntoIterator<Item = N>>(numbers: I) -> Self {
        let mut packed = Self::default();
        numbers.into_iter().for_each(|number| packed.push(number));
        packed
    }
}

impl From<Packed> for Value {
    fn from(packed: Packed) -> Self {
        packed.0.into()
    }
}

/// Amounts as multiples of their greatest common divisor, which is often the sampling period.
pub(super) fn weights<I: Iterator<Item = u64>>(amounts: impl Fn() -> I) -> Value {
    let quantum = amounts().fold(0, greatest_common_divisor).max(1);
    let packed: Packed = amounts().map(|amount| amount / quantum).collect();
    with(json!({ "quantum": quantum }), [("packed", packed.into())])
}

/// The greatest common divisor. Zero is the identity.
pub fn greatest_common_divisor(known: u64, amount: u64) -> u64 {
    if known == 0 { amount } else { greatest_common_divisor(amount % known, known) }
}

#[cfg(test)]
pub(super) fn unpack(text: &Value) -> Vec<u64> {
    let numbers = text.as_str().unwrap().as_bytes().split_inclusive(|&digit| digit >= LAST_DIGIT);
    let value = |digit: u8| digit - if digit >= LAST_DIGIT { LAST_DIGIT } else { INNER_DIGIT };
    numbers
        .map(|digits| {
            digits.iter().rfold(0, |high, &digit| high * INNER_DIGITS + u64::from(value(digit)))
        })
        .collect()
}
