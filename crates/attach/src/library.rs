//! Gets the agent's library to a place where a JVM can load it, however locked down its container is.

use std::any::Any;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use anyhow::{Context, Result};
use rustix::fs::{
    MemfdFlags, Mode, OFlags, StatVfsMountFlags, fstatvfs, memfd_create, mkdirat, openat,
};
use rustix::mount::{
    self, FsMountFlags, FsOpenFlags, MountAttrFlags, MoveMountFlags, UnmountFlags,
};
use rustix::thread::{LinkNameSpaceType, UnshareFlags, move_into_link_name_space, unshare_unsafe};

use crate::territory::{Territory, Trace, on_new_thread};

/// Under a JVM's root. Docker mounts `/dev` writable and executable even when all else is not.
const FOLDERS: [&str; 5] = ["tmp", "var/tmp", "dev/shm", "run", "dev"];
const PREFIX: &str = "libcupper-";

/// A library that the command line carries.
pub struct Library {
    /// Its contents.
    pub bytes: &'static [u8],
    /// `libcupper-VERSION-HASH.so`
    pub file_name: &'static str,
    /// Puts it among our own files, and returns its path.
    pub unpack: fn(&Self) -> Result<String>,
}

/// A cupper agent that a JVM has loaded.
#[derive(Clone, Debug)]
pub struct LoadedAgent {
    /// As the JVM's user has named it.
    pub path: String,
    /// The version in that name.
    pub version: String,
}

impl LoadedAgent {
    pub(crate) fn at(path: &str) -> Option<Self> {
        let (version, _hash) = path.rsplit('/').next()?.split_once(PREFIX)?.1.rsplit_once('-')?;
        Some(Self { path: path.into(), version: version.into() })
    }
}

/// The library where a JVM can see it. What was made for that is removed when this is dropped, which
/// a JVM that has loaded it does not mind.
pub(crate) struct Staged {
    pub path: String,
    _support: Box<dyn Any + Send>,
}

impl Library {
    /// Says whether there is a way to get the library into the JVM.
    pub fn check_reaches(&self, territory: &Territory) -> Result<()> {
        self.stage(territory).map(drop)
    }

    pub(crate) fn stage(&self, territory: &Territory) -> Result<Staged> {
        let jvm = territory.jvm;
        let unique = format!(".{:x}.{}", fastrand::u64(..), self.file_name);
        let among_ours = || {
            Some(Staged {
                path: jvm.shares_our_files().then(|| (self.unpack)(self))?.ok()?,
                _support: Box::new(()),
            })
        };
        among_ours()
            .or_else(|| FOLDERS.iter().find_map(|folder| self.copy_into(territory, folder, &unique).ok()))
            .or_else(|| self.hold_in_memory(territory).ok())
            .or_else(|| self.mount(territory, &unique).ok())
            .with_context(|| format!("JVM {} has no folder that is both writable and executable; mount its /tmp without noexec, or run cupper as root", jvm.pid))
    }

    fn copy_into(&self, territory: &Territory, path: &str, name: &str) -> io::Result<Staged> {
        let folder = territory.folder(path)?;
        if fstatvfs(&folder)?
            .f_flag
            .intersects(StatVfsMountFlags::NOEXEC | StatVfsMountFlags::RDONLY)
        {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        let create = || Territory::create(&folder, name.into());
        let (mut file, trace) = territory.as_its_user(create).or_else(|_| create())?;
        file.write_all(self.bytes)?;
        Ok(Staged { path: format!("/{path}/{name}"), _support: Box::new(trace) })
    }

    /// A JVM that sees our process, and has our user, can open our descriptors.
    fn hold_in_memory(&self, territory: &Territory) -> io::Result<Staged> {
        let jvm = territory.jvm;
        if !(jvm.shares("ns/pid")
            && jvm.shares("ns/user")
            && jvm.uid == rustix::process::geteuid().as_raw())
        {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        let mut file = File::from(memfd_create(self.file_name, MemfdFlags::CLOEXEC)?);
        file.write_all(self.bytes)?;
        Ok(Staged {
            path: format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd()),
            _support: Box::new(file),
        })
    }

    /// Root can mount a small file system of its own in the JVM's `/tmp`, for a moment.
    fn mount(&self, territory: &Territory, name: &str) -> io::Result<Staged> {
        let context = mount::fsopen("tmpfs", FsOpenFlags::FSOPEN_CLOEXEC)?;
        mount::fsconfig_set_string(&context, "mode", "755")?;
        mount::fsconfig_create(&context)?;
        let root = mount::fsmount(
            &context,
            FsMountFlags::FSMOUNT_CLOEXEC,
            MountAttrFlags::MOUNT_ATTR_NOSUID | MountAttrFlags::MOUNT_ATTR_NODEV,
        )?;
        let (mut file, file_trace) = Territory::create(&root, self.file_name.into())?;
        file.write_all(self.bytes)?;

        let folder = territory.tmp.try_clone()?;
        territory.as_its_user(|| Ok(mkdirat(&folder, name, Mode::from(0o755))?))?;
        let point = openat(
            &folder,
            name,
            OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC,
            Mode::empty(),
        );
        let namespace = territory.jvm.process.open_relative("ns/mnt").map_err(io::Error::other);
        let point_trace = Trace { folder, name: name.into() };
        let (point, mounted) =
            (point?, Mounted { root, namespace: namespace?, _traces: [file_trace, point_trace] });
        let both_open =
            MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
        mounted.in_namespace(|| mount::move_mount(&mounted.root, "", &point, "", both_open))?;
        Ok(Staged {
            path: format!("{}/{name}/{}", territory.tmp_path, self.file_name),
            _support: Box::new(mounted),
        })
    }
}

struct Mounted {
    root: OwnedFd,
    namespace: File,
    _traces: [Trace; 2],
}

impl Mounted {
    fn in_namespace(&self, work: impl FnOnce() -> rustix::io::Result<()> + Send) -> io::Result<()> {
        on_new_thread(|| {
            // SAFETY: the thread gets a root and working folder of its own; descriptors stay shared.
            unsafe { unshare_unsafe(UnshareFlags::FS) }?;
            move_into_link_name_space(self.namespace.as_fd(), Some(LinkNameSpaceType::Mount))?;
            Ok(work()?)
        })
    }
}

impl Drop for Mounted {
    /// By descriptor, since the JVM's user could make a path lead elsewhere.
    fn drop(&mut self) {
        let _ = self.in_namespace(|| {
            rustix::process::fchdir(&self.root)
                .and_then(|()| mount::unmount(".", UnmountFlags::DETACH))
        });
    }
}
