//! Takes requests from the command line, on a Unix socket in the JVM's temporary directory.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use cupper_control::{
    Channel, Greeting, Listener, PROTOCOL, Reply, Request, get_pid_namespace, peer_of, socket_name,
};

use crate::contain::{callback, lock};
use crate::output::Output;
use crate::recorder::Pin;
use crate::{Agent, own_thread};

const MOST_CONNECTIONS: usize = 32;
/// After an error such as a lack of descriptors.
const ACCEPT_DELAY: Duration = Duration::from_millis(200);

#[derive(Default)]
pub struct Server {
    listening: Mutex<Option<(Arc<Listener>, PathBuf)>>,
    /// Each connection holds a clone.
    connections: Arc<()>,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot make the socket {0:?}")]
pub struct CannotListen(PathBuf);

impl Server {
    /// Listens afresh. The command line asks for that when a cleaner of `/tmp` has removed the socket.
    pub fn listen(&self, agent: &'static Agent) -> Result<()> {
        self.close();
        let namespace = get_pid_namespace("self");
        let path = get_temp_directory(agent).join(socket_name(std::process::id(), namespace));
        let listener = Arc::new(Listener::bind(&path).with_context(|| CannotListen(path.clone()))?);
        *lock(&self.listening) = Some((listener.clone(), path));
        own_thread::spawn(agent, "cupper listener", move || accept(agent, &listener))
            .context("cannot start a thread")
    }

    pub fn close(&self) {
        if let Some((listener, path)) = lock(&self.listening).take() {
            listener.close();
            let _ = fs::remove_file(path);
        }
    }
}

/// Returns the directory of HotSpot's attach socket. From JDK 28 on, `-XX:AltTempDir` can move it.
fn get_temp_directory(agent: &Agent) -> PathBuf {
    let alternative = agent.structs.read_string_flag(&agent.memory, "AltTempDir");
    let alternative = alternative.filter(|path| path.starts_with(b"/"));
    alternative.map_or_else(|| "/tmp".into(), |path| OsString::from_vec(path).into())
}

fn accept(agent: &'static Agent, listener: &Listener) {
    loop {
        match listener.accept() {
            Ok(channel)
                if is_trusted(&channel)
                    && Arc::strong_count(&agent.server.connections) <= MOST_CONNECTIONS =>
            {
                let connection = Connection {
                    channel,
                    tied: Vec::new(),
                    pin: None,
                    _counted: agent.server.connections.clone(),
                };
                let _ = own_thread::spawn(agent, "cupper request", move || connection.serve(agent));
            }
            Ok(_) => {}
            Err(error) if error.kind() == io::ErrorKind::InvalidInput => return,
            Err(_) => std::thread::sleep(ACCEPT_DELAY),
        }
    }
}

/// Only the JVM's own user and root may control it. The socket's mode says so too, but can be changed.
fn is_trusted(channel: &Channel) -> bool {
    // SAFETY: the call has no arguments.
    let own = unsafe { libc::geteuid() };
    peer_of(channel).is_ok_and(|(_, uid)| uid == 0 || uid == own)
}

struct Connection {
    channel: Channel,
    /// The ids of recordings that end with it.
    tied: Vec<u64>,
    pin: Option<Pin>,
    _counted: Arc<()>,
}

impl Connection {
    fn serve(mut self, agent: &'static Agent) {
        let greeting = Greeting { protocol: PROTOCOL, version: env!("CARGO_PKG_VERSION").into() };
        let mut sent = self.channel.send(&greeting, &[]);
        while sent.is_ok()
            && let Ok((request, files)) = self.channel.receive()
        {
            self.pin = None;
            let mut result = Err(anyhow::anyhow!("profiling has stopped after an internal error"));
            callback(|agent| result = self.answer(agent, request, files));
            let (reply, files) =
                result.unwrap_or_else(|error| (Reply::Refused(format!("{error:#}")), Vec::new()));
            sent = self.channel.send(&reply, &files);
        }
        for id in self.tied {
            lock(&agent.session).abort(agent, id, "the cupper command that started it has gone");
        }
    }

    fn answer(
        &mut self,
        agent: &'static Agent,
        request: Request,
        sent: Vec<File>,
    ) -> Result<(Reply, Vec<File>)> {
        let session = &mut lock(&agent.session);
        let (status, lent) = match request {
            Request::Status => return Ok((Reply::Status(session.status()), Vec::new())),
            Request::Start { options, files, tied } => {
                let output = files.map(|files| Output::given(files, sent)).transpose()?;
                let (id, status) = session.start(agent, options.parse()?, output, tied)?;
                self.tied.extend(tied.then_some(id));
                (status, None)
            }
            Request::Set { name, words, is_paused } => {
                (session.set(agent, &name, &words, is_paused)?, None)
            }
            Request::Rotate { name, files } => {
                (session.rotate(agent, &name, Output::given(files, sent)?)?, None)
            }
            Request::Dump { name } => {
                session.dump(agent, &name).map(|(status, lent)| (status, Some(lent)))?
            }
            Request::Stop { name } => {
                session.stop(agent, &name).map(|(status, lent)| (status, Some(lent)))?
            }
        };
        let (files, pin) = lent.unzip();
        self.pin = pin;
        Ok((Reply::Done(status), files.unwrap_or_default()))
    }
}
