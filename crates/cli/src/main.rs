//! The `cupper` command. Only Linux has the agent, and the commands that need a JVM.

#[cfg(target_os = "linux")]
mod agent;
#[cfg(target_os = "linux")]
mod child;
mod commands;
#[cfg(target_os = "linux")]
mod fleet;
mod folders;
#[cfg(target_os = "linux")]
mod launch;
#[cfg(target_os = "linux")]
mod outputs;
#[cfg(target_os = "linux")]
mod plan;
mod pusher;
#[cfg(target_os = "linux")]
mod running;
#[cfg(target_os = "linux")]
mod sampling;
#[cfg(target_os = "linux")]
mod store;
#[cfg(target_os = "linux")]
mod watch;

use std::process::ExitCode;

use clap::Parser;
use cupper_analysis::say;

use crate::commands::Command;

fn main() -> ExitCode {
    Command::parse().run().unwrap_or_else(|error| {
        say(format_args!("{error:#}"));
        ExitCode::FAILURE
    })
}

/// Writes a line of a result. A reader that has seen enough, such as `head`, is no error.
#[cfg(target_os = "linux")]
fn show(line: std::fmt::Arguments) {
    use std::io::Write;
    let _ = writeln!(std::io::stdout(), "{}", cupper_export::printable(&line.to_string()));
}
