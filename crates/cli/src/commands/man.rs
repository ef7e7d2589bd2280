use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::CommandFactory;

use super::Command;

/// Write a manual page for each command
#[derive(clap::Args)]
#[command(after_help = "Example:
  cupper man ~/.local/share/man/man1")]
pub struct Man {
    /// Where to put them
    folder: PathBuf,
}

impl Man {
    pub fn run(self) -> Result<()> {
        fs::create_dir_all(&self.folder)
            .and_then(|()| clap_mangen::generate_to(Command::command(), &self.folder))
            .with_context(|| format!("cannot write to {:?}", self.folder))
    }
}
