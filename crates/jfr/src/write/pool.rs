//! The constants of one type that a chunk holds.

use std::hash::BuildHasher;

use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;

use super::encode::Encode;
use super::schema::Type;
use crate::Key;

/// Gives equal constants one key within a chunk. Keys are never reused in later chunks, since the
/// JDK's reader carries constants over.
pub(crate) struct Pool {
    kind: Type,
    /// Each constant's key and value, as they go in a checkpoint.
    bytes: Vec<u8>,
    entries: HashTable<Entry>,
    last_key: Key,
    /// The bytes and the last key that checkpoints have taken.
    written: (usize, Key),
}

struct Entry {
    hash: u64,
    key: Key,
    start: u32,
    end: u32,
}

impl Pool {
    pub fn new(kind: Type) -> Self {
        Self { kind, bytes: Vec::new(), entries: HashTable::new(), last_key: 0, written: (0, 0) }
    }

    /// The key of the constant that `encode` writes.
    pub fn key(&mut self, encode: impl FnOnce(&mut Vec<u8>)) -> Key {
        let before = self.bytes.len();
        let start = self.bytes.number(self.last_key + 1).len();
        encode(&mut self.bytes);
        let value = &self.bytes[start..];
        let hash = FxBuildHasher.hash_one(value);
        let is_same = |entry: &Entry| {
            entry.hash == hash && self.bytes[entry.start as usize..entry.end as usize] == *value
        };
        if let Some(key) = self.entries.find(hash, is_same).map(|entry| entry.key) {
            self.bytes.truncate(before);
            return key;
        }
        self.last_key += 1;
        let entry =
            Entry { hash, key: self.last_key, start: start as u32, end: self.bytes.len() as u32 };
        self.entries.insert_unique(hash, entry, |entry| entry.hash);
        self.last_key
    }

    /// The pool's heading and its constants that are not yet written, if there are any. The JDK's
    /// reader rejects an empty pool.
    pub fn take_new(&mut self) -> Option<(Vec<u8>, &[u8])> {
        let (start, last_written) =
            std::mem::replace(&mut self.written, (self.bytes.len(), self.last_key));
        let mut heading = Vec::new();
        heading.numbers(&[self.kind as u64, self.last_key - last_written]);
        (self.last_key > last_written).then(|| (heading, &self.bytes[start..]))
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.entries.clear();
        self.written = (0, self.last_key);
    }
}
