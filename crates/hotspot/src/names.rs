//! Numbers for the names of methods and stubs.

use rustc_hash::FxHashMap;

/// What a frame's number stands for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Name {
    /// A Java method. Its texts are in modified UTF-8, as in a class file.
    Method {
        /// Such as `java/util/HashMap`.
        class: Vec<u8>,
        /// Such as `put`.
        name: Vec<u8>,
        /// Such as `(I)V`.
        descriptor: Vec<u8>,
        /// Its access flags.
        modifiers: u16,
        /// Such as `HashMap.java`, or empty.
        source: Vec<u8>,
    },
    /// Code that the VM generated for itself.
    Stub(String),
}

/// Numbers names from zero.
#[derive(Default)]
pub(crate) struct Names {
    count: u32,
    new: Vec<Name>,
    stubs: FxHashMap<String, u32>,
}

impl Names {
    /// A new number. `texts` holds the class, name, descriptor and source file, each followed by a
    /// zero byte, which modified UTF-8 never uses.
    pub fn method(&mut self, texts: &[u8], modifiers: u16) -> Option<u32> {
        let mut texts = texts.split(|&byte| byte == 0);
        let mut next = || texts.next().map(<[u8]>::to_vec);
        let (class, name, descriptor, source) = (next()?, next()?, next()?, next()?);
        let is_sound = descriptor.starts_with(b"(") && texts.count() == 1;
        is_sound.then(|| self.number(Name::Method { class, name, descriptor, modifiers, source }))
    }

    /// The same number each time.
    pub fn stub(&mut self, name: &str) -> u32 {
        self.stubs.get(name).copied().unwrap_or_else(|| {
            let number = self.number(Name::Stub(name.into()));
            self.stubs.insert(name.into(), number);
            number
        })
    }

    pub fn len(&self) -> usize {
        self.count as usize
    }

    pub fn take_new(&mut self) -> Vec<Name> {
        std::mem::take(&mut self.new)
    }

    fn number(&mut self, name: Name) -> u32 {
        self.new.push(name);
        self.count += 1;
        self.count - 1
    }
}
