//! Where recordings of running JVMs are kept when the user names no `.jfr`: on the caller's side, so
//! that they outlive the JVM and its container.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};
use cupper_control::{Keep, create_ring};

use crate::folders;
use crate::outputs::{Outputs, open_for_agent};

/// Where an agent records.
pub struct Place {
    pub path: PathBuf,
    /// Whether that is the user's own `.jfr`, not a folder in the store.
    pub is_users: bool,
}

impl Place {
    /// Opens the `.jfr` among `outputs`, or else makes the folder `PID.NAME.TIME` and files in it.
    pub fn open(
        pid: i32,
        name: &str,
        keep: Option<Keep>,
        outputs: Option<&Outputs>,
    ) -> Result<(Self, Vec<File>)> {
        if let (None, Some(path)) = (keep, outputs.and_then(Outputs::recording)) {
            return Ok((
                Self { path: std::path::absolute(path)?, is_users: true },
                vec![open_for_agent(path)?],
            ));
        }
        let create = |store: &Path| {
            folders::make_own(store)?;
            let time = humantime::format_rfc3339_micros(SystemTime::now())
                .to_string()
                .replace(['-', ':', '.'], "");
            let path = store.join(format!("{pid}.{name}.{time}"));
            Ok((Self { path: path.clone(), is_users: false }, create_ring(&path, keep)?))
        };
        folders::first_usable(folders::STATE, create).context("no place for the recording")
    }

    /// Removes it, unless it is the user's.
    pub fn discard(&self) {
        if !self.is_users {
            let _ = fs::remove_dir_all(&self.path);
        }
    }
}

/// The folders of the process's recordings with this name, or with any, newest first.
pub fn find(pid: i32, name: Option<&str>) -> Vec<PathBuf> {
    let prefix = name.map_or(format!("{pid}."), |name| format!("{pid}.{name}."));
    folders_named(|folder| folder.starts_with(&prefix))
}

/// The newest folder whose process has gone.
pub fn newest_orphan() -> Option<PathBuf> {
    let has_gone = |pid: u32| !Path::new(&format!("/proc/{pid}")).exists();
    let pid_in = |folder: &str| folder.split_once('.')?.0.parse().ok();
    folders_named(|folder| pid_in(folder).is_some_and(has_gone)).into_iter().next()
}

fn folders_named(matches: impl Fn(&str) -> bool) -> Vec<PathBuf> {
    let entries = folders::candidates(folders::STATE)
        .filter(|store| folders::is_own(store))
        .flat_map(fs::read_dir)
        .flatten()
        .flatten();
    let mut found: Vec<_> = entries
        .filter(|entry| matches(&entry.file_name().to_string_lossy()))
        .map(|entry| entry.path())
        .collect();
    found.sort_by(|left, right| right.extension().cmp(&left.extension()));
    found
}

/// The recording at `path`: a file, or a folder of them. Those that are still empty are left out.
pub fn parts(path: &Path) -> Result<Vec<PathBuf>> {
    let mut parts = match fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| Ok(entry?.path())).collect::<Result<_>>()?,
        Err(_) => vec![path.to_owned()],
    };
    parts.retain(|part| part.metadata().is_ok_and(|file| file.is_file() && file.len() > 0));
    parts.sort();
    Ok(parts)
}

/// Removes the folder that holds `files`, if it is one of ours. The JVM's word for where they are is
/// not taken.
pub fn remove(pid: i32, files: &[File]) {
    let identity = |file: fs::Metadata| (file.dev(), file.ino());
    let sent: Vec<_> = files.iter().flat_map(File::metadata).map(identity).collect();
    let holds_them = |folder: &PathBuf| {
        folder.join("0.jfr").metadata().is_ok_and(|file| sent.contains(&identity(file)))
    };
    find(pid, None)
        .into_iter()
        .filter(holds_them)
        .for_each(|folder| _ = fs::remove_dir_all(folder));
}
