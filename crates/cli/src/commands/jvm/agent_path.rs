use anyhow::Result;

use crate::{agent, show};

/// Print the path of the agent library, for -agentpath
#[derive(clap::Args)]
#[command(after_help = "Examples:
  java -agentpath:$(cupper agent-path)=start,interval=10ms,file=out.html -jar app.jar
  LD_LIBRARY_PATH=$(cupper agent-path --hprof) java -agentlib:hprof=cpu=samples -jar app.jar")]
pub struct AgentPath {
    /// Print a folder for LD_LIBRARY_PATH, in which -agentlib:hprof finds the agent
    #[arg(long)]
    hprof: bool,
    /// For a JVM on this C library, if not on this machine's
    #[arg(long, value_parser = ["glibc", "musl"], ignore_case = true)]
    libc: Option<String>,
}

impl AgentPath {
    pub fn run(self) -> Result<()> {
        let library = self.libc.map_or_else(agent::local_library, |libc| {
            agent::library(libc.eq_ignore_ascii_case("musl"))
        })?;
        let path = if self.hprof { agent::hprof_folder(library) } else { agent::path(library) };
        path.map(|path| show(format_args!("{path}")))
    }
}
