//! From HPROF's option string to an open file or socket.

use std::fs::File;
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, io};

use anyhow::{Context, Result};
use cupper_hprof::{BadOption, Destination, Options};

use super::{Hprof, listener};
use crate::contain::{lock, say};
use crate::{Agent, own_thread, vm};

/// A listener that reads nothing for this long is given up, so that it cannot keep the JVM from exiting.
const LONGEST_WRITE: Duration = Duration::from_secs(5);

/// HPROF's options, if `text` is such or the JVM was asked for that agent by name.
pub fn options_for(text: &str) -> Option<Result<Options, BadOption>> {
    let is_named_hprof = vm::library_at(options_for as *const () as u64)
        .is_some_and(|name| name.to_bytes().ends_with(b"libhprof.so"));
    (is_named_hprof || Options::are_in(text))
        .then(|| format!("{text},{}", env::var("_JAVA_HPROF_OPTIONS").unwrap_or_default()).parse())
}

/// An output that has its header.
pub struct Opened {
    hprof: Hprof,
    commands: Option<TcpStream>,
}

impl Opened {
    pub fn new(options: Options) -> Result<Self> {
        options.lacking.iter().for_each(|instead| say(format_args!("{instead}")));
        Ok(match options.destination.clone() {
            Destination::File(path) => {
                let (file, path) = create(&path, options.force)
                    .with_context(|| format!("cannot write {path:?}"))?;
                Self {
                    hprof: Hprof::new(options, Box::new(file), path.display().to_string()),
                    commands: None,
                }
            }
            Destination::Net(address) => {
                let socket = TcpStream::connect(&address)
                    .with_context(|| format!("cannot connect to {address}"))?;
                socket.set_write_timeout(Some(LONGEST_WRITE))?;
                Self {
                    commands: Some(socket.try_clone()?),
                    hprof: Hprof::new(options, Box::new(socket), address),
                }
            }
        })
    }

    pub fn start(self, agent: &'static Agent) -> Result<()> {
        lock(&agent.threads).keep_journal();
        agent.resolver.read_sources();
        lock(&agent.session).start_hprof(agent, self.hprof)?;
        agent
            .jvmti
            .set_enabled(&[jvmti_bindings::sys::jvmti::JVMTI_EVENT_DATA_DUMP_REQUEST], true)?;
        let listen = |socket| {
            own_thread::spawn(agent, "cupper hprof", move || listener::serve(agent, socket))
        };
        self.commands.map_or(Ok(()), listen).context("cannot start a thread")
    }
}

/// Without `force`, a file that is there is kept, and `a.txt` becomes `a.PID.txt`.
fn create(path: &Path, force: bool) -> io::Result<(File, PathBuf)> {
    let mut path = path.to_owned();
    if !force && path.exists() {
        let ending =
            path.extension().map(|ending| format!(".{}", ending.display())).unwrap_or_default();
        path.set_extension(format!("{}{ending}", std::process::id()));
    }
    Ok((File::create(&path)?, path))
}
