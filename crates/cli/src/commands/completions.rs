use std::io::{self, Write};

use clap::CommandFactory;
use clap_complete::Shell;

use super::Command;

/// Print a script that completes cupper's commands and options in a shell
#[derive(clap::Args)]
#[command(after_help = "Examples:
  source <(cupper completions bash)
  cupper completions fish > ~/.config/fish/completions/cupper.fish")]
pub struct Completions {
    #[arg(ignore_case = true)]
    shell: Shell,
}

impl Completions {
    pub fn run(self) {
        // The generator would panic at a reader that has seen enough.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Command::command(), "cupper", &mut script);
        let _ = io::stdout().write_all(&script);
    }
}
