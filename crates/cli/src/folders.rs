//! Folders of cupper's own, which no other user can tamper with.

use std::env;
use std::fs::DirBuilder;
#[cfg(unix)]
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

/// A kind of folder: the variable that names it, and where it is otherwise in the user's home.
#[derive(Clone, Copy)]
pub struct Base(&'static str, &'static str);

#[cfg(target_os = "linux")]
pub const CACHE: Base = Base("XDG_CACHE_HOME", ".cache");
pub const STATE: Base = Base("XDG_STATE_HOME", ".local/state");

/// Where to look, in order: in the usual place, and then in temporary folders, for users without a home.
pub fn candidates(Base(variable, in_home): Base) -> impl Iterator<Item = PathBuf> {
    let usual = env::var_os(variable).map(PathBuf::from).filter(|folder| folder.is_absolute());
    let usual =
        usual.or_else(|| Some(env::home_dir()?.join(in_home))).map(|folder| folder.join("cupper"));
    let shared = [env::temp_dir(), "/dev/shm".into()]
        .map(|folder| folder.join(format!("cupper-{}", user())));
    usual.into_iter().chain(shared)
}

/// The result of `attempt` in the first candidate where it succeeds.
pub fn first_usable<T>(base: Base, attempt: impl Fn(&Path) -> Result<T>) -> Result<T> {
    let mut causes = Vec::new();
    for folder in candidates(base) {
        match attempt(&folder) {
            Ok(result) => return Ok(result),
            Err(cause) => causes.push(format!("{folder:?}: {cause:#}")),
        }
    }
    bail!("{}; set {} to a folder that will do", causes.join("; "), base.0)
}

/// One that goes when it is dropped.
#[cfg(target_os = "linux")]
pub fn temporary() -> Result<tempfile::TempDir> {
    use anyhow::Context;
    tempfile::TempDir::with_prefix("cupper-").context("cannot make a temporary folder")
}

/// Makes `folder` if need be, and refuses one that is not ours alone.
pub fn make_own(folder: &Path) -> Result<()> {
    make(folder, 0o755)
}

/// Likewise, for what others may not read either.
pub fn make_private(folder: &Path) -> Result<()> {
    make(folder, 0o700)
}

#[cfg_attr(not(unix), allow(unused_variables))]
fn make(folder: &Path, mode: u32) -> Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    builder.mode(mode);
    builder.recursive(true).create(folder)?;
    ensure!(is_own(folder), "others can write to it");
    Ok(())
}

pub fn is_own(folder: &Path) -> bool {
    let found = folder.symlink_metadata().ok();
    #[cfg(unix)]
    let found = found.filter(|found| found.uid() == user() && found.mode() & 0o022 == 0);
    found.is_some_and(|found| found.is_dir())
}

#[cfg(unix)]
fn user() -> u32 {
    rustix::process::geteuid().as_raw()
}

/// On Windows each user has a temporary folder already.
#[cfg(not(unix))]
fn user() -> u32 {
    0
}
