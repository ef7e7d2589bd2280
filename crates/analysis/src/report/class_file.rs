//! What a class file says about its source (JVMS 4.7.10 and 4.7.11).

#[derive(Default)]
pub struct Origin {
    pub file: Option<String>,
    pub smap: Option<String>,
}

struct Bytes<'a>(&'a [u8]);

impl<'a> Bytes<'a> {
    fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }

    fn number(&mut self, size: usize) -> Option<usize> {
        Some(self.take(size)?.iter().fold(0, |number, &byte| number << 8 | usize::from(byte)))
    }

    /// What follows a length of `size` bytes.
    fn counted(&mut self, size: usize) -> Option<&'a [u8]> {
        let length = self.number(size)?;
        self.take(length)
    }

    /// The constant pool, with no bytes for what is not text.
    fn texts(&mut self) -> Option<Vec<&'a [u8]>> {
        let (count, mut texts) = (self.number(2)?, vec![&[][..]]);
        while texts.len() < count {
            let (size, slots) = match self.number(1)? {
                1 => {
                    texts.push(self.counted(2)?);
                    continue;
                }
                7 | 8 | 16 | 19 | 20 => (2, 1),
                15 => (3, 1),
                3 | 4 | 9..=12 | 17 | 18 => (4, 1),
                5 | 6 => (8, 2),
                _ => return None,
            };
            self.take(size)?;
            texts.resize(texts.len() + slots, &[]);
        }
        Some(texts)
    }

    /// The index of each one's name, and its value.
    fn attributes(&mut self) -> Option<Vec<(usize, &'a [u8])>> {
        (0..self.number(2)?).map(|_| Some((self.number(2)?, self.counted(4)?))).collect()
    }
}

pub fn origin(class: &[u8]) -> Option<Origin> {
    let mut bytes = Bytes(class.strip_prefix(b"\xca\xfe\xba\xbe")?);
    let (_version, texts, _flags_and_names) = (bytes.take(4)?, bytes.texts()?, bytes.take(6)?);
    let interfaces = bytes.number(2)?;
    bytes.take(2 * interfaces)?;
    for _fields_then_methods in 0..2 {
        for _ in 0..bytes.number(2)? {
            let (_flags_and_names, _attributes) = (bytes.take(6)?, bytes.attributes()?);
        }
    }
    let (mut origin, text) =
        (Origin::default(), |bytes| Some(String::from_utf8_lossy(bytes).into_owned()));
    for (name, value) in bytes.attributes()? {
        match *texts.get(name)? {
            b"SourceFile" => origin.file = text(texts.get(Bytes(value).number(2)?)?),
            b"SourceDebugExtension" => origin.smap = text(value),
            _ => {}
        }
    }
    Some(origin)
}
