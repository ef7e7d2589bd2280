use std::fs::File;
use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use cupper_control::{Request, parse_duration};

use crate::outputs::OutputArgs;
use crate::running::{Found, RecordingArgs, title};
use crate::{say, store};

/// Write out a background recording, which goes on
///
/// This also works after the JVM has died: give its process id, or the recording's file or folder.
/// With no -o, it writes a .jfr and an .html under new names.
#[derive(clap::Args)]
pub struct Dump {
    #[command(flatten)]
    recording: RecordingArgs,
    /// Take only this much of its end, such as 2m. Of live objects, that is those made in that time
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    last: Option<Duration>,
    #[command(flatten)]
    outputs: OutputArgs,
}

impl Dump {
    pub fn run(self) -> Result<()> {
        match self.recording.find()? {
            Found::Running(running) => {
                let outputs = self.outputs.check(running.jvm.pid, SystemTime::now())?;
                let (_, files) =
                    running.connection.ask(&Request::Dump { name: running.status.name }, &[])?;
                outputs.write_copy(&files, self.last, &title(&running.jvm))
            }
            Found::Stored { pid, path } => {
                write_stored(pid, &path, self.last, &self.outputs).map(drop)
            }
        }
    }
}

/// Returns the files that it has read.
pub fn write_stored(
    pid: i32,
    path: &Path,
    last: Option<Duration>,
    outputs: &OutputArgs,
) -> Result<Vec<File>> {
    let outputs = outputs.check(pid, SystemTime::now())?;
    say(format_args!("reading {}", path.display()));
    let files: Vec<_> = store::parts(path)?
        .iter()
        .map(File::open)
        .collect::<Result<_, _>>()
        .with_context(|| format!("cannot read {path:?}"))?;
    outputs.write_copy(&files, last, "Profile").map(|()| files)
}
