//! Pushes from the JVMs that a command starts. Their agents begin each turn's file themselves.

use std::ffi::OsString;
use std::process::ExitStatus;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;

use anyhow::{Context, Result};
use cupper_control::{Destination, Options};
use cupper_push::TOKEN_VARIABLE;

use super::{Ending, Fleet, TICK};
use crate::{child, launch, say};

impl Fleet {
    /// Runs `command`, and returns how it ended. Trouble with the back end does not change that.
    pub fn launch(self, command: &[OsString]) -> Result<ExitStatus> {
        let origin =
            self.inbox.add(self.describer.command(command)).context("cannot write to the spool")?;
        let folder = origin.folder.to_str().context("the spool's name is not UTF-8")?;
        let options =
            Options { destination: Destination::Spool(folder.into()), ..self.options.clone() };
        let mut child = launch::prepare(command, &options)?;
        child.env_remove(TOKEN_VARIABLE);
        let status = thread::scope(|scope| {
            let (fleet, (_running, end)) = (&self, mpsc::channel::<()>());
            let collect = move || {
                while end.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                    fleet.collect(false);
                }
            };
            child::without_signals(|| scope.spawn(collect));
            child::run(child)
        })?;
        let Ending { has_recordings, files, push } = self.finish(self.patience);
        push.unwrap_or_else(|error| say(format_args!("{error:#}")));
        let no_jvm = || Err(launch::no_jvm(&launch::name_of(command)));
        launch::outcome(status, if has_recordings { files } else { no_jvm() })
    }
}
