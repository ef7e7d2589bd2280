//! The agent library, which this binary carries, as a file that a JVM can load.

use std::fs::{self, File, Permissions};
use std::io::{ErrorKind, Read, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use cupper_attach::Library;
use rustix::fs::{StatVfsMountFlags, statvfs};

use crate::folders;

const SHELL: &str = "/bin/sh";

/// Named by content, so that a copy which a JVM has loaded is never written over.
macro_rules! library {
    ($path:literal, $hash:literal) => {
        Library {
            bytes: include_bytes!(env!($path)),
            file_name: concat!("libcupper-", env!("CARGO_PKG_VERSION"), "-", env!($hash), ".so"),
            unpack: path,
        }
    };
}

/// Either may be empty. Releases have both.
static FOR_GLIBC: Library = library!("CUPPER_GNU_AGENT", "CUPPER_GNU_HASH");
static FOR_MUSL: Library = library!("CUPPER_MUSL_AGENT", "CUPPER_MUSL_HASH");

/// The one for a JVM on musl, or on glibc.
pub fn library(uses_musl: bool) -> Result<&'static Library> {
    let (library, name) = if uses_musl { (&FOR_MUSL, "musl") } else { (&FOR_GLIBC, "glibc") };
    ensure!(
        !library.bytes.is_empty(),
        "this build of cupper has no agent for {name}; a release has"
    );
    Ok(library)
}

/// The one for the JVMs that `program` starts. A script goes by the shell.
pub fn library_for(program: &Path) -> Result<&'static Library> {
    const HEADERS: u64 = 4096;
    let uses_musl = |program: &Path| {
        let mut start = Vec::new();
        File::open(program).and_then(|file| file.take(HEADERS).read_to_end(&mut start)).ok()?;
        let names = |loader: &[u8]| start.windows(loader.len()).any(|bytes| bytes == loader);
        (start.starts_with(b"\x7fELF") && names(b"/ld-")).then(|| names(b"/ld-musl-"))
    };
    library(
        uses_musl(program)
            .or_else(|| uses_musl(SHELL.as_ref()))
            .unwrap_or(FOR_GLIBC.bytes.is_empty()),
    )
}

/// The one for this machine's own JVMs.
pub fn local_library() -> Result<&'static Library> {
    library_for(SHELL.as_ref())
}

/// Unpacks `library` if need be, and returns its path.
pub fn path(library: &Library) -> Result<String> {
    folders::first_usable(folders::CACHE, |folder| unpack(library, folder))
        .context("no place for the agent library")
}

/// Makes a folder that holds `library` under HPROF's name, and returns its path.
pub fn hprof_folder(library: &Library) -> Result<String> {
    let folder = format!("{}-hprof", path(library)?.trim_end_matches(".so"));
    let link = fs::create_dir_all(&folder).and_then(|()| {
        symlink(format!("../{}", library.file_name), format!("{folder}/libhprof.so"))
    });
    match link {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => {
            Err(error).with_context(|| format!("cannot write {folder:?}"))
        }
        _ => Ok(folder),
    }
}

fn unpack(library: &Library, folder: &Path) -> Result<String> {
    let path = std::path::absolute(folder.join(library.file_name))?;
    let fits_option =
        |path: &&str| !path.contains(|c: char| c.is_whitespace() || "='\"".contains(c));
    let text = path.to_str().filter(fits_option).context("-agentpath cannot take this name")?;
    folders::make_own(folder)?;
    ensure!(!statvfs(folder)?.f_flag.contains(StatVfsMountFlags::NOEXEC), "it is mounted noexec");
    if !fs::metadata(&path).is_ok_and(|file| file.len() == library.bytes.len() as u64) {
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(library.bytes)?;
        file.as_file().set_permissions(Permissions::from_mode(0o644))?;
        file.as_file().sync_data()?;
        file.persist(&path)?;
    }
    Ok(text.into())
}
