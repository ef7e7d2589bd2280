//! The parcels that wait on disk, a file each, oldest first.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use crate::inbox::{is_stale, lock};
use crate::metrics::Loss;
use crate::{Metrics, Parcel, fingerprint};

const ENDING: &str = ".parcel";
/// What a small file takes of a disk.
const BLOCK: u64 = 4096;

pub(crate) struct Queue {
    folder: PathBuf,
    limit: u64,
    metrics: Metrics,
    /// By file name. Those of other processes are here as of the last survey.
    sizes: BTreeMap<String, u64>,
    bytes: u64,
    /// Those that may be to blame for their failure. They go last, so that they hold up no others.
    suspects: BTreeSet<String>,
    being_sent: Option<String>,
}

/// A parcel that no other process will send while this lives.
pub(crate) struct Claim {
    pub parcel: Parcel,
    name: String,
    _lock: File,
}

impl Queue {
    pub fn open(folder: &Path, limit: u64, metrics: Metrics) -> io::Result<Self> {
        fs::create_dir_all(folder)?;
        let (sizes, suspects) = Default::default();
        let mut queue = Self {
            folder: folder.into(),
            limit,
            metrics,
            sizes,
            bytes: 0,
            suspects,
            being_sent: None,
        };
        queue.survey().map(|()| queue)
    }

    pub fn len(&self) -> usize {
        self.sizes.len()
    }

    /// Takes in what other processes have left.
    pub fn survey(&mut self) -> io::Result<()> {
        let entries = fs::read_dir(&self.folder)?.flatten();
        (self.sizes, self.bytes) = Default::default();
        for entry in entries {
            match (entry.file_name().into_string(), entry.metadata()) {
                (Ok(name), Ok(file)) if name.ends_with(ENDING) => self.note(name, file.len()),
                (_, Ok(file)) if is_stale(&file) => _ = fs::remove_file(entry.path()),
                _ => {}
            }
        }
        self.suspects.retain(|name| self.sizes.contains_key(name));
        self.trim();
        Ok(())
    }

    /// The name comes from the content, so a recording that is packed again after a crash is here once.
    pub fn put(&mut self, parcel: &Parcel) -> io::Result<()> {
        let bytes = parcel.to_bytes();
        let name = format!("{:020}-{}{ENDING}", parcel.time, hex::encode(fingerprint(&[&bytes])));
        let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
        file.write_all(&bytes)?;
        file.persist(self.folder.join(&name))?;
        self.note(name, bytes.len() as u64);
        self.trim();
        Ok(())
    }

    /// The next one to send. It must be given to [`remove`](Self::remove) or [`put_back`](Self::put_back).
    pub fn next(&mut self) -> Option<Claim> {
        loop {
            let innocent = self.sizes.keys().find(|name| !self.suspects.contains(*name));
            let suspect = || fastrand::choice(&self.suspects);
            if let Some(claim) = self.claim(innocent.or_else(suspect)?.clone()) {
                self.being_sent = Some(claim.name.clone());
                return Some(claim);
            }
        }
    }

    pub fn put_back(&mut self, claim: Claim, is_suspect: bool) {
        self.being_sent = None;
        self.suspects.extend(is_suspect.then_some(claim.name));
    }

    pub fn remove(&mut self, claim: Claim) {
        let _ = fs::remove_file(self.folder.join(&claim.name));
        self.forget(&claim.name);
    }

    /// Nothing if it is another's, gone or damaged.
    fn claim(&mut self, name: String) -> Option<Claim> {
        let (path, mut bytes) = (self.folder.join(&name), Vec::new());
        if let Some(mut file) = lock(&path) {
            match file.read_to_end(&mut bytes).ok().and_then(|_| Parcel::from_bytes(&bytes)) {
                Some(parcel) => return Some(Claim { parcel, name, _lock: file }),
                None => self.metrics.count_loss(Loss::Damaged, 0),
            }
            let _ = fs::remove_file(path);
        }
        self.forget(&name);
        None
    }

    fn trim(&mut self) {
        while self.bytes > self.limit
            && let Some(name) =
                self.sizes.keys().find(|name| self.being_sent.as_ref() != Some(name))
        {
            if let Some(claim) = self.claim(name.clone()) {
                self.metrics.count_loss(Loss::SpoolFull, claim.parcel.samples);
                self.remove(claim);
            }
        }
        self.metrics.set_waiting(self.len(), self.bytes);
    }

    fn note(&mut self, name: String, length: u64) {
        let size = length.next_multiple_of(BLOCK);
        self.bytes += size;
        self.bytes -= self.sizes.insert(name, size).unwrap_or(0);
    }

    fn forget(&mut self, name: &str) {
        self.bytes -= self.sizes.remove(name).unwrap_or(0);
        self.suspects.remove(name);
        self.being_sent.take_if(|sent| sent == name);
        self.metrics.set_waiting(self.len(), self.bytes);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn parcel(time: u64, length: usize) -> Parcel {
        Parcel { time, samples: 3, query: String::new(), body: vec![0; length] }
    }

    fn drain(queue: &mut Queue) -> Vec<u64> {
        let mut times = Vec::new();
        while let Some(claim) = queue.next() {
            times.push(claim.parcel.time);
            queue.remove(claim);
        }
        times
    }

    #[test]
    fn two_processes_send_each_parcel_once_and_a_suspect_goes_last() {
        let folder = tempfile::tempdir().unwrap();
        let open = || Queue::open(folder.path(), u64::MAX, Metrics::default()).unwrap();
        let mut first = open();
        [3, 1, 2, 4, 1].into_iter().for_each(|time| first.put(&parcel(time, 9)).unwrap());
        let (held, mut second) = (first.next().unwrap(), open());
        let suspect = second.next().unwrap();
        second.put_back(suspect, true);
        assert_eq!(drain(&mut second), [3, 4, 2]);
        first.put_back(held, false);
        assert_eq!(drain(&mut first), [1]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn the_newest_stay_within_the_limit_and_the_rest_is_counted(
            steps in prop::collection::vec((0..20_000usize, any::<bool>()), 1..20),
            limit in 25_000..80_000u64,
        ) {
            let (folder, metrics) = (tempfile::tempdir().unwrap(), Metrics::default());
            let open = || Queue::open(folder.path(), limit, metrics.clone()).unwrap();
            let mut queue = open();
            for (time, &(length, restarts)) in (0..).zip(&steps) {
                queue.put(&parcel(time, length)).unwrap();
                let files = fs::read_dir(folder.path()).unwrap();
                prop_assert!(files.map(|file| file.unwrap().metadata().unwrap().len()).sum::<u64>() <= limit);
                queue = if restarts { open() } else { queue };
            }
            let dropped = metrics.dropped();
            prop_assert_eq!(dropped.samples, 3 * dropped.profiles);
            prop_assert_eq!(drain(&mut queue), Vec::from_iter(dropped.profiles..steps.len() as u64));
            prop_assert!(dropped.profiles < steps.len() as u64);
        }
    }
}
