use std::time::SystemTime;

use anyhow::{Context, Result, bail};
use cupper_control::Request;

use super::dump::write_stored;
use crate::outputs::OutputArgs;
use crate::running::{Found, RecordingArgs, Running, title};
use crate::{say, store};

/// End a background recording, and write it out
///
/// If neither this nor `start` has -o, it writes a .jfr and an .html under new names.
#[derive(clap::Args)]
pub struct Stop {
    #[command(flatten)]
    recording: RecordingArgs,
    #[command(flatten)]
    outputs: OutputArgs,
}

impl Stop {
    pub fn run(self) -> Result<()> {
        let Running { jvm, connection, status } = match self.recording.find()? {
            Found::Running(running) => *running,
            Found::Stored { pid, path } => {
                return write_stored(pid, &path, None, &self.outputs)
                    .map(|files| store::remove(pid, &files));
            }
        };
        let has_outputs = !self.outputs.output.is_empty() || !status.files.is_users;
        let outputs =
            has_outputs.then(|| self.outputs.check(jvm.pid, SystemTime::now())).transpose()?;
        let (status, files) = connection.ask(&Request::Stop { name: status.name }, &[])?;
        if let Some(outputs) = &outputs {
            let written = outputs.write_copy(&files, None, &title(&jvm));
            written
                .with_context(|| format!("the recording is kept in {:?}", status.files.place))?;
        }
        if let Some(problem) = status.problem {
            bail!("{problem}");
        }
        // A `cupper record` that is tied to it has yet to read it, and tidies up itself.
        if status.is_tied {
            say(format_args!(
                "stopped {:?}; the cupper that started it writes its files",
                status.name
            ));
            return Ok(());
        }
        if outputs.is_none() {
            say(format_args!("wrote {}", status.files.names()));
            status.trust.iter().for_each(|line| say(format_args!("{line}")));
        }
        store::remove(jvm.pid, &files);
        Ok(())
    }
}
