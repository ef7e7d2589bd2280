//! Where agents record: a folder for each origin, and in it a file for each turn.
//!
//! An agent holds its file's lock until the file is finished or the JVM dies. The process that has made
//! an origin holds the lock of its description. An origin whose maker has gone is adopted.

use std::fs::{self, File, Metadata};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::Resource;

const DESCRIPTION: &str = "resource.json";
/// Something that has been half made for this long has lost its maker.
const STALE: Duration = Duration::from_secs(60);

/// The origins that this process collects from.
pub struct Inbox {
    folder: PathBuf,
    origins: Mutex<Vec<Arc<Origin>>>,
}

/// A JVM, or a command that starts JVMs. Its folder goes once it is dropped and empty.
pub struct Origin {
    /// Where its recordings are, each under a name such as `PID-….jfr`.
    pub folder: PathBuf,
    /// Whether another process has made it.
    pub is_adopted: bool,
    resource: Resource,
    _lock: File,
}

/// A finished recording.
pub struct Take<'a> {
    /// Its file, which is removed afterwards.
    pub path: &'a Path,
    /// Where it came from.
    pub origin: &'a Origin,
    /// The JVM's process id.
    pub pid: i32,
}

impl Take<'_> {
    /// Whose it is.
    pub fn resource(&self) -> Resource {
        self.origin.resource.clone().or_pid(self.pid)
    }
}

impl Inbox {
    /// Makes `folder` if need be.
    pub fn open(folder: &Path) -> io::Result<Self> {
        fs::create_dir_all(folder)?;
        Ok(Self { folder: std::path::absolute(folder)?, origins: Mutex::default() })
    }

    /// Makes a folder for the recordings of `resource`.
    pub fn add(&self, resource: Resource) -> io::Result<Arc<Origin>> {
        let folder = tempfile::Builder::new().prefix("origin-").tempdir_in(&self.folder)?;
        let mut description = tempfile::NamedTempFile::new_in(&folder)?;
        description.as_file().lock()?;
        description.write_all(&serde_json::to_vec(&resource.0)?)?;
        let lock = description.persist(folder.path().join(DESCRIPTION))?;
        let origin = Origin { folder: folder.keep(), is_adopted: false, resource, _lock: lock };
        let origin = Arc::new(origin);
        self.origins().push(origin.clone());
        Ok(origin)
    }

    /// Takes over the origins of processes that have gone.
    pub fn adopt(&self) {
        for folder in entries(&self.folder) {
            let description = folder.join(DESCRIPTION);
            if let Some(lock) = lock(&description) {
                let resource = Resource(serde_json::from_reader(&lock).unwrap_or_default());
                self.origins()
                    .push(Origin { folder, is_adopted: true, resource, _lock: lock }.into());
            } else if !description.exists() && folder.metadata().is_ok_and(|found| is_stale(&found))
            {
                let _ = fs::remove_dir_all(folder);
            }
        }
    }

    /// Passes on each finished recording, and removes it. The `last` time, our own go as they are, and
    /// an agent whose file is gone stops.
    pub fn collect(&self, is_last: bool, mut each: impl FnMut(&Take)) {
        let origins = self.origins().clone();
        for origin in origins {
            // The list and this loop hold it too.
            let (is_let_go, is_closing) =
                (Arc::strong_count(&origin) == 2, is_last && !origin.is_adopted);
            for path in origin.recordings() {
                match path.metadata() {
                    // It may not be locked yet.
                    Ok(file) if file.len() == 0 && !is_stale(&file) => continue,
                    _ if !is_closing && lock(&path).is_none() => continue,
                    Ok(file) if file.len() > 0 => each(&Take {
                        path: &path,
                        origin: &origin,
                        pid: pid_of(&path).unwrap_or(0),
                    }),
                    _ => {}
                }
                let _ = fs::remove_file(&path);
            }
            if is_closing || is_let_go && origin.recordings().is_empty() {
                let _ = fs::remove_dir_all(&origin.folder);
                self.origins().retain(|other| !Arc::ptr_eq(other, &origin));
            }
        }
    }

    fn origins(&self) -> MutexGuard<'_, Vec<Arc<Origin>>> {
        self.origins.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Origin {
    /// Makes a locked file for the JVM with this id to record into.
    pub fn new_recording(&self, pid: i32) -> io::Result<(File, PathBuf)> {
        let prefix = format!("{pid}-");
        let file =
            tempfile::Builder::new().prefix(&prefix).suffix(".jfr").tempfile_in(&self.folder)?;
        file.as_file().lock()?;
        Ok(file.keep()?)
    }

    fn recordings(&self) -> Vec<PathBuf> {
        let mut found: Vec<_> =
            entries(&self.folder).filter(|path| pid_of(path).is_some()).collect();
        found.sort_by_cached_key(|path| path.metadata().and_then(|file| file.modified()).ok());
        found
    }
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn pid_of(recording: &Path) -> Option<i32> {
    recording.file_name()?.to_str()?.strip_suffix(".jfr")?.split_once('-')?.0.parse().ok()
}

/// Opens and locks a file, unless it is another's. Its last owner may have removed it meanwhile.
pub(crate) fn lock(path: &Path) -> Option<File> {
    File::open(path).ok().filter(|file| file.try_lock().is_ok() && path.exists())
}

pub(crate) fn is_stale(file: &Metadata) -> bool {
    file.modified().is_ok_and(|time| time.elapsed().is_ok_and(|age| age > STALE))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_recording_is_collected_once_it_is_finished_even_by_the_next_process() {
        let folder = tempfile::tempdir().unwrap();
        let [first, second] = [(); 2].map(|()| Inbox::open(folder.path()).unwrap());
        let collected = |inbox: &Inbox| {
            let mut found = Vec::new();
            inbox.adopt();
            inbox.collect(false, |take| found.push(take.resource()));
            found
        };
        let shop = Resource::default().or_service("shop");
        let origin = first.add(shop.clone()).unwrap();
        let [mut finished, mut running] = [7, 8].map(|pid| origin.new_recording(pid).unwrap().0);
        finished.write_all(b"x").and(running.write_all(b"x")).unwrap();
        drop(finished);
        assert_eq!((collected(&second), collected(&first)), (vec![], vec![shop.clone().or_pid(7)]));
        drop((first, origin));
        assert_eq!(collected(&second), []);
        drop(running);
        assert_eq!(collected(&second), [shop.or_pid(8)]);
        assert_eq!(entries(folder.path()).count(), 0);
    }
}
