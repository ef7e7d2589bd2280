//! JFR's compressed integers and strings.

const NULL_STRING: u8 = 0;
const EMPTY_STRING: u8 = 1;
const UTF8_STRING: u8 = 3;

pub(crate) trait Encode {
    /// Seven bits a byte, lowest first. The ninth byte holds eight.
    fn number(&mut self, value: u64) -> &mut Self;
    /// The same bytes as `numbers`, without the branches that are mispredicted in a stack's frames.
    fn small_numbers(&mut self, values: [u64; 4]);
    fn text(&mut self, text: Option<&str>) -> &mut Self;
    /// In the only encoding that jfrconv takes for a symbol, even if it is empty.
    fn utf8(&mut self, text: &str);
    /// An event, which starts with its whole size.
    fn event(&mut self, type_id: u64, parts: &[&[u8]]);
    /// The few bytes that `encode` writes, after their size as an event has it.
    fn sized(&mut self, encode: impl FnOnce(&mut Self));

    fn numbers(&mut self, values: &[u64]) -> &mut Self {
        values.iter().fold(self, |bytes, &value| bytes.number(value))
    }
}

impl Encode for Vec<u8> {
    #[inline]
    fn number(&mut self, mut value: u64) -> &mut Self {
        for _ in 0..8 {
            if value < 0x80 {
                break;
            }
            self.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.push(value as u8);
        self
    }

    #[inline]
    fn small_numbers(&mut self, values: [u64; 4]) {
        if values.iter().fold(0, |all, value| all | value) >> 35 != 0 {
            self.numbers(&values);
            return;
        }
        for value in values {
            let spread = (0..5)
                .fold(0, |spread, place| spread | (value >> (7 * place) & 0x7f) << (8 * place));
            let length = length(value);
            let continued = 0x80_8080_8080 & ((1 << (8 * (length - 1))) - 1);
            let end = self.len() + length as usize;
            self.extend_from_slice(&(spread | continued).to_le_bytes());
            self.truncate(end);
        }
    }

    fn text(&mut self, text: Option<&str>) -> &mut Self {
        match text {
            None => self.push(NULL_STRING),
            // The JDK's reader takes UTF-8 of no length for null, if it is the first string that it meets.
            Some("") => self.push(EMPTY_STRING),
            Some(text) => self.utf8(text),
        }
        self
    }

    fn utf8(&mut self, text: &str) {
        self.numbers(&[UTF8_STRING.into(), text.len() as u64]).extend(text.as_bytes())
    }

    fn event(&mut self, type_id: u64, parts: &[&[u8]]) {
        let rest = length(type_id) + parts.iter().map(|part| part.len() as u64).sum::<u64>();
        self.numbers(&[whole_size(rest), type_id]);
        parts.iter().for_each(|part| self.extend_from_slice(part));
    }

    fn sized(&mut self, encode: impl FnOnce(&mut Self)) {
        let start = self.len();
        encode(self);
        let rest = self.len() - start;
        self.number(whole_size(rest as u64))[start..].rotate_left(rest);
    }
}

/// A size counts its own bytes too.
fn whole_size(rest: u64) -> u64 {
    rest + length(rest + length(rest))
}

fn length(value: u64) -> u64 {
    u64::from((value | 1).ilog2() / 7 + 1)
}

#[cfg(test)]
mod tests {
    use super::Encode;

    #[test]
    fn the_empty_string_has_its_own_encoding() {
        assert_eq!(*Vec::new().text(None).text(Some("")).text(Some("a")), [0, 1, 3, 1, b'a']);
    }
}
