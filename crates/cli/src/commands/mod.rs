//! A file per command.

mod completions;
#[cfg(target_os = "linux")]
mod jvm;
mod man;
mod push;

use std::process::ExitCode;

use anyhow::Result;

/// A sampling profiler for the JVM
#[derive(clap::Parser)]
#[command(name = "cupper", version)]
#[allow(clippy::large_enum_variant, reason = "there is only ever one")]
pub enum Command {
    #[cfg(target_os = "linux")]
    #[command(flatten)]
    Jvm(jvm::Command),
    #[command(flatten)]
    Analysis(cupper_analysis::Command),
    Push(push::Push),
    Completions(completions::Completions),
    Man(man::Man),
}

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        match self {
            #[cfg(target_os = "linux")]
            Self::Jvm(command) => return command.run(),
            Self::Analysis(command) => return command.run(),
            Self::Push(command) => command.run()?,
            Self::Completions(command) => command.run(),
            Self::Man(command) => command.run()?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_definitions_agree_with_one_another() {
        <super::Command as clap::CommandFactory>::command().debug_assert();
    }
}
