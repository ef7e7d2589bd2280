//! The commands that need a JVM, or the agent.

mod agent_path;
mod demo;
mod doctor;
mod dump;
mod hotcode;
mod ps;
mod record;
mod set;
mod start;
mod status;
mod stop;
mod top;

use std::process::ExitCode;

use anyhow::Result;

#[derive(clap::Subcommand)]
#[allow(clippy::large_enum_variant, reason = "there is only ever one")]
pub enum Command {
    Record(record::Record),
    Top(top::Top),
    Hotcode(hotcode::Hotcode),
    Ps(ps::Ps),
    Start(start::Start),
    Dump(dump::Dump),
    Set(set::Set),
    Stop(stop::Stop),
    Status(status::Status),
    Doctor(doctor::Doctor),
    Demo(demo::Demo),
    AgentPath(agent_path::AgentPath),
}

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        let succeed = |()| ExitCode::SUCCESS;
        match self {
            Self::Record(command) => command.run(),
            Self::Top(command) => command.run().map(succeed),
            Self::Hotcode(command) => command.run(),
            Self::Ps(command) => command.run().map(succeed),
            Self::Start(command) => command.run().map(succeed),
            Self::Dump(command) => command.run().map(succeed),
            Self::Set(command) => command.run().map(succeed),
            Self::Stop(command) => command.run().map(succeed),
            Self::Status(command) => command.run().map(succeed),
            Self::Doctor(command) => command.run(),
            Self::Demo(command) => command.run(),
            Self::AgentPath(command) => command.run().map(succeed),
        }
    }
}
