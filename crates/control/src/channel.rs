//! A Unix socket that carries messages as JSON, each with any open files that belong to it.

use std::fs::{self, File};
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::time::Duration;

use rustix::io::retry_on_intr;
use rustix::net::sockopt::{self, Timeout};
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags,
    SendAncillaryBuffer, SendAncillaryMessage, SendFlags, SocketAddrUnix, SocketFlags, SocketType,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

const LONGEST_MESSAGE: usize = 128 << 10;
const MOST_FILES: usize = 64;
const CONTROL_BYTES: usize = rustix::cmsg_space!(ScmRights(MOST_FILES));

/// The inode number of the PID namespace of `/proc/PROCESS`, or zero. It comes from the link's text, since
/// gVisor gives each `stat` another one.
pub fn get_pid_namespace(process: impl std::fmt::Display) -> u64 {
    let link = std::fs::read_link(format!("/proc/{process}/ns/pid")).unwrap_or_default();
    link.to_string_lossy().trim_matches(|c: char| !c.is_ascii_digit()).parse().unwrap_or(0)
}

/// The socket's name in the JVM's `/tmp`. Containers may share that folder, and a process id.
pub fn socket_name(own_pid: u32, pid_namespace: u64) -> String {
    format!(".cupper_pid{own_pid}_{pid_namespace}")
}

/// The process id and user id at the other end of `socket`. The id of a process outside our PID
/// namespace is zero, which rustix cannot represent.
pub fn peer_of(socket: &impl AsFd) -> io::Result<(i32, u32)> {
    let peer = nix::sys::socket::getsockopt(socket, nix::sys::socket::sockopt::PeerCredentials)?;
    Ok((peer.pid(), peer.uid()))
}

fn new_socket() -> io::Result<OwnedFd> {
    Ok(net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?)
}

/// The agent's listening socket.
#[derive(Debug)]
pub struct Listener(OwnedFd);

impl Listener {
    /// Listens at `path`, in place of what a dead process may have left there, for its owner alone.
    pub fn bind(path: &Path) -> io::Result<Self> {
        let socket = new_socket()?;
        // The file takes its mode from the socket, so it is never open to others.
        rustix::fs::fchmod(&socket, 0o600.into())?;
        let _ = fs::remove_file(path);
        net::bind(&socket, &SocketAddrUnix::new(path)?)?;
        net::listen(&socket, 16)?;
        Ok(Self(socket))
    }

    /// Waits for a connection. Fails with `InvalidInput` after [`close`](Self::close).
    pub fn accept(&self) -> io::Result<Channel> {
        Ok(Channel(retry_on_intr(|| net::accept_with(&self.0, SocketFlags::CLOEXEC))?))
    }

    /// Takes no more connections.
    pub fn close(&self) {
        let _ = net::shutdown(&self.0, net::Shutdown::Both);
    }
}

/// One end of a connection.
#[derive(Debug)]
pub struct Channel(OwnedFd);

impl AsFd for Channel {
    fn as_fd(&self) -> std::os::fd::BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Channel {
    /// Connects to the socket at `path`, and waits at most `patience` for anything on it.
    pub fn connect(path: &Path, patience: Duration) -> io::Result<Self> {
        let channel = Self(new_socket()?);
        channel.set_patience(patience)?;
        net::connect(&channel.0, &SocketAddrUnix::new(path)?)?;
        Ok(channel)
    }

    /// Sets how long a send or a receive may wait.
    pub fn set_patience(&self, patience: Duration) -> io::Result<()> {
        Ok([Timeout::Send, Timeout::Recv]
            .into_iter()
            .try_for_each(|way| sockopt::set_socket_timeout(&self.0, way, Some(patience)))?)
    }

    /// Sends `message` and `files`.
    pub fn send(&self, message: &impl Serialize, files: &[File]) -> io::Result<()> {
        let (bytes, files) =
            (serde_json::to_vec(message)?, files.iter().map(AsFd::as_fd).collect::<Vec<_>>());
        let mut space = [MaybeUninit::uninit(); CONTROL_BYTES];
        let mut control = SendAncillaryBuffer::new(&mut space);
        if bytes.len() > LONGEST_MESSAGE
            || !files.is_empty() && !control.push(SendAncillaryMessage::ScmRights(&files))
        {
            return Err(io::Error::other("too much for one message"));
        }
        retry_on_intr(|| {
            net::sendmsg(&self.0, &[IoSlice::new(&bytes)], &mut control, SendFlags::NOSIGNAL)
        })?;
        Ok(())
    }

    /// The next message and its files, which are all regular ones. Fails with `UnexpectedEof` when the
    /// other end has gone.
    pub fn receive<T: DeserializeOwned>(&self) -> io::Result<(T, Vec<File>)> {
        let (mut bytes, mut space) =
            (vec![0; LONGEST_MESSAGE], [MaybeUninit::uninit(); CONTROL_BYTES]);
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let received = retry_on_intr(|| {
            net::recvmsg(
                &self.0,
                &mut [IoSliceMut::new(&mut bytes)],
                &mut control,
                RecvFlags::CMSG_CLOEXEC,
            )
        })?;
        let mut files = Vec::new();
        for message in control.drain() {
            if let RecvAncillaryMessage::ScmRights(descriptors) = message {
                files.extend(descriptors.map(File::from));
            }
        }
        if received.bytes == 0 {
            Err(io::ErrorKind::UnexpectedEof.into())
        } else if received.flags.intersects(ReturnFlags::TRUNC | ReturnFlags::CTRUNC) {
            Err(io::Error::other("a message is too long, or there is no room for its files"))
        } else if !files.iter().all(|file| file.metadata().is_ok_and(|found| found.is_file())) {
            Err(io::Error::other("a message came with something other than a regular file"))
        } else {
            Ok((serde_json::from_slice(&bytes[..received.bytes])?, files))
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn regular_files_pass_and_others_do_not() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("socket");
        let listener = Listener::bind(&path).unwrap();
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0);
        let (client, server) =
            (Channel::connect(&path, Duration::from_secs(9)).unwrap(), listener.accept().unwrap());

        client.send(&"one", &[tempfile::tempfile().unwrap()]).unwrap();
        let (message, files) = server.receive::<String>().unwrap();
        assert_eq!((message.as_str(), files.len()), ("one", 1));
        client.send(&"two", &[File::open("/dev/zero").unwrap()]).unwrap();
        assert!(server.receive::<String>().unwrap_err().to_string().contains("regular file"));
        drop(client);
        assert_eq!(server.receive::<String>().unwrap_err().kind(), io::ErrorKind::UnexpectedEof);
    }
}
