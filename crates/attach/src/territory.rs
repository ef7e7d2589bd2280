//! The file system as a JVM sees it, entered without trusting what its user may have put there.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use cupper_control::peer_of;
use rustix::fs::{
    AtFlags, FileType, Mode, OFlags, ResolveFlags, StatVfsMountFlags, fstat, fstatvfs, openat,
    openat2, unlinkat,
};
use rustix::io::Errno;
use rustix::process::{Gid, Uid, geteuid};
use rustix::thread::{set_thread_groups, set_thread_res_gid, set_thread_res_uid};

use crate::Jvm;

/// A JVM's root directory, and its temporary directory.
pub struct Territory<'a> {
    pub(crate) jvm: &'a Jvm,
    root: File,
    pub(crate) tmp: OwnedFd,
    /// The absolute path of `tmp`, as the JVM sees it.
    pub(crate) tmp_path: String,
}

/// A file or an empty folder that we have made there, and remove again.
pub(crate) struct Trace {
    pub folder: OwnedFd,
    pub name: String,
}

impl Drop for Trace {
    fn drop(&mut self) {
        let remove = |flags| unlinkat(&self.folder, &self.name, flags);
        let _ = remove(AtFlags::empty()).or_else(|_| remove(AtFlags::REMOVEDIR));
    }
}

impl<'a> Territory<'a> {
    /// Opens that of `jvm`.
    pub fn of(jvm: &'a Jvm) -> Result<Self> {
        let root = jvm.process.open_relative("root").with_context(|| {
            format!("cannot see the files of JVM {}; run cupper as its user or as root", jvm.pid)
        })?;
        let tmp_path = find_temp_directory(jvm, &root);
        let tmp = open_folder(&root, &tmp_path).with_context(|| {
            format!("JVM {} has no {tmp_path}, which attaching needs; mount a tmpfs there", jvm.pid)
        })?;
        Ok(Self { jvm, root, tmp, tmp_path })
    }

    /// Whether the JVM can make sockets in its temporary directory.
    pub fn check_tmp_is_writable(&self) -> Result<()> {
        let is_writable = !fstatvfs(&self.tmp)?.f_flag.contains(StatVfsMountFlags::RDONLY);
        ensure!(
            is_writable,
            "the {} of JVM {} is read-only, and attaching needs a socket there; mount a tmpfs on it",
            self.tmp_path,
            self.jvm.pid
        );
        Ok(())
    }

    /// `path` is relative to the JVM's root.
    pub(crate) fn folder(&self, path: &str) -> io::Result<OwnedFd> {
        open_folder(&self.root, path)
    }

    /// Runs `work` with no more rights than the JVM has. HotSpot also wants its visitors to be its
    /// own user, and in a user namespace it does not know our root.
    pub(crate) fn as_its_user<T: Send>(
        &self,
        work: impl FnOnce() -> io::Result<T> + Send,
    ) -> io::Result<T> {
        let (uid, gid) = (Uid::from_raw(self.jvm.uid), Gid::from_raw(self.jvm.gid));
        if !geteuid().is_root() {
            return work();
        }
        // Only the new thread changes, and only its effective ids, so that user cannot signal it.
        on_new_thread(move || {
            let _ = set_thread_groups(&[]);
            set_thread_res_gid(None, gid, None)?;
            set_thread_res_uid(None, uid, None)?;
            work()
        })
    }

    /// Makes a file that was not there before.
    pub(crate) fn create(folder: &OwnedFd, name: String) -> io::Result<(File, Trace)> {
        let folder = folder.try_clone()?;
        let file = openat(
            &folder,
            &name,
            OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC,
            Mode::from(0o444),
        )?;
        let trace = Trace { folder, name };
        rustix::fs::fchmod(&file, Mode::from(0o444))?;
        Ok((file.into(), trace))
    }

    /// Connects to the socket `name` in the temporary directory, if the JVM itself listens there. `connect` is given a
    /// path that cannot be swapped meanwhile.
    pub(crate) fn connect<T: AsFd + Send>(
        &self,
        name: &str,
        connect: impl FnOnce(&Path) -> io::Result<T> + Send,
    ) -> Result<Option<T>> {
        let place = || format!("{}/{name} of JVM {}", self.tmp_path, self.jvm.pid);
        let node = match openat(
            &self.tmp,
            name,
            OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC,
            Mode::empty(),
        ) {
            Err(Errno::NOENT) => return Ok(None),
            node => node.with_context(|| format!("cannot open {}", place()))?,
        };
        ensure!(
            FileType::from_raw_mode(fstat(&node)?.st_mode) == FileType::Socket,
            "{} is not a socket; remove it",
            place()
        );
        let socket = match self.as_its_user(|| connect(&path_of(&node))) {
            // A dead process has left it.
            Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => return Ok(None),
            socket => socket.with_context(|| format!("cannot connect to {}", place()))?,
        };
        let peer_pid = peer_of(&socket)?.0;
        // gVisor's `SO_PEERCRED` describes the caller itself. Only the socket's owner can be checked there.
        let is_jvms = if peer_pid == rustix::process::getpid().as_raw_pid() {
            fstat(&node)?.st_uid == self.jvm.uid
        } else {
            peer_pid == self.jvm.pid
        };
        ensure!(is_jvms, "another process listens at {}", place());
        Ok(Some(socket))
    }
}

/// Returns the directory of the JVM's sockets, which `-XX:AltTempDir` can move from JDK 28 on. Its
/// `hsperfdata` file is in that directory too, which also covers argument files and JDKs that ignore the flag.
fn find_temp_directory(jvm: &Jvm, root: &File) -> String {
    let own_suffix = format!("/{}", jvm.own_pid);
    let from_perf_data = jvm.perf_data_paths.iter().find_map(|path| {
        let user_directory = path.strip_suffix(&own_suffix)?;
        // The path of a JVM in a chroot has a prefix that the JVM does not see.
        open_folder(root, user_directory).ok()?;
        Some(user_directory.rsplit_once("/hsperfdata_")?.0.to_owned())
    });
    from_perf_data
        .or_else(|| jvm.get_string_flag("AltTempDir"))
        .filter(|path| path.starts_with('/'))
        .unwrap_or_else(|| "/tmp".into())
}

fn open_folder(root: &File, path: &str) -> io::Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
    match openat2(
        root,
        path,
        flags,
        Mode::empty(),
        ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS,
    ) {
        // Before Linux 5.6, or under an old seccomp filter: follow no link at all.
        Err(Errno::NOSYS | Errno::PERM) => {
            let mut parts = path.split('/').filter(|part| !part.is_empty());
            parts.try_fold(root.as_fd().try_clone_to_owned()?, |folder, part| {
                if part == ".." {
                    return Err(io::ErrorKind::InvalidInput.into());
                }
                Ok(openat(folder, part, flags | OFlags::NOFOLLOW, Mode::empty())?)
            })
        }
        folder => Ok(folder?),
    }
}

fn path_of(node: &OwnedFd) -> PathBuf {
    format!("/proc/self/fd/{}", node.as_raw_fd()).into()
}

/// For work that changes its thread's identity or namespaces.
pub(crate) fn on_new_thread<T: Send>(work: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
    std::thread::scope(|scope| {
        scope.spawn(work).join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
