//! The commands that answer questions from files. They need no JVM, and no Linux.

#![forbid(unsafe_code)]

mod convert;
mod diff;
mod filters;
mod formats;
mod info;
mod input;
mod pattern;
mod pprof;
mod progress;
mod report;
mod table;

use std::fmt::Arguments;
use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;

pub use convert::Conversion;
pub use formats::Format;
pub use formats::pprof::PprofWriter;
pub use input::{Source, read};

/// One of those commands.
#[derive(clap::Subcommand)]
#[allow(missing_docs, reason = "a comment here would replace the command's help")]
pub enum Command {
    Report(report::Report),
    Convert(convert::Convert),
    Diff(diff::Diff),
    Info(info::Info),
}

impl Command {
    /// Runs it.
    pub fn run(self) -> Result<ExitCode> {
        let succeed = |()| ExitCode::SUCCESS;
        match self {
            Self::Report(command) => command.run().map(succeed),
            Self::Convert(command) => command.run().map(succeed),
            Self::Diff(command) => Ok(command.run()),
            Self::Info(command) => command.run().map(succeed),
        }
    }
}

/// Writes a line to standard error, which leaves standard output to results and to the user's program.
pub fn say(message: Arguments) {
    let line = format!("cupper: {}\n", cupper_export::printable(&message.to_string()));
    progress::beside(|| _ = io::stderr().write_all(line.as_bytes()));
}

/// Writes a result to standard output.
fn show(text: &str) -> Result<()> {
    Ok(unless_closed(io::stdout().write_all(text.as_bytes()))?)
}

/// A reader that has seen enough, such as `head`, is no error.
fn unless_closed(result: io::Result<()>) -> io::Result<()> {
    result.or_else(
        |error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) },
    )
}
