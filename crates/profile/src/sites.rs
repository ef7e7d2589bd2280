//! The sites of a series, numbered in the order in which they came.

use std::hash::BuildHasher;

use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;

use crate::{Site, Weight};

/// Like an `IndexMap`, but its table holds the hashes. With millions of sites, that saves a wait for memory
/// in each search, and for each site whenever the table grows.
#[derive(Clone, Debug, Default)]
pub(crate) struct Sites {
    pub all: Vec<(Site, Weight)>,
    /// Each site's digest, and its number.
    table: HashTable<(u32, u32)>,
}

impl Sites {
    /// What is most likely the number of `site`, if it has one.
    #[inline]
    pub fn guess(&self, site: Site) -> Option<u32> {
        let digest = digest(site);
        self.table.find(hash(digest), |(other, _)| *other == digest).map(|(_, number)| *number)
    }

    #[inline]
    pub fn confirm(&self, site: Site, guess: Option<u32>) -> Option<u32> {
        guess.filter(|&number| self.all[number as usize].0 == site)
    }

    /// The number of `site`, which is added if it is new.
    #[inline]
    pub fn number(&mut self, site: Site) -> u32 {
        let (digest, next) = (digest(site), self.all.len() as u32);
        let is_it = |&(other, number): &_| other == digest && self.all[number as usize].0 == site;
        let place = self.table.entry(hash(digest), is_it, |(digest, _)| hash(*digest));
        let number = place.or_insert((digest, next)).get().1;
        if number == next {
            self.all.push((site, Weight::default()));
        }
        number
    }
}

#[inline]
fn digest(site: Site) -> u32 {
    FxBuildHasher.hash_one(site) as u32
}

/// The table uses the lowest bits and the highest.
#[inline]
fn hash(digest: u32) -> u64 {
    u64::from(digest) << 32 | u64::from(digest)
}
