//! The options that `record` and `start` share.

use std::time::Duration;

use anyhow::{Result, ensure};
use cupper_control::{Event, Keep, Options, parse_every, parse_name};

use crate::outputs::OutputArgs;
use crate::sampling::SamplingArgs;

#[derive(clap::Args)]
pub struct PlanArgs {
    #[command(flatten)]
    sampling: SamplingArgs,
    #[command(flatten)]
    outputs: OutputArgs,
    #[command(flatten)]
    long_run: LongRunArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Long recordings")]
struct LongRunArgs {
    /// Hold only the recent past: a time such as 10m, or a size such as 200MB
    #[arg(long, value_name = "TIME|SIZE")]
    keep: Option<Keep>,
    /// Begin new files this often; their names need %t
    #[arg(long, value_name = "TIME", value_parser = parse_every, conflicts_with = "keep")]
    every: Option<Duration>,
    /// The recording's name, for dump, set and stop
    #[arg(short, long, value_parser = parse_name)]
    name: Option<String>,
}

impl PlanArgs {
    /// What to record, and the outputs as the user has named them.
    pub fn split(self) -> Result<(Options, OutputArgs)> {
        let Self { sampling, outputs, long_run: LongRunArgs { keep, every, name } } = self;
        let (threads, total) = (outputs.threads, outputs.total);
        let options = Options { keep, every, name, threads, total, ..sampling.options()? };
        ensure!(
            options.events != [Event::Code].into(),
            "only `cupper hotcode` shows the event code: use that command, or -e cpu,code"
        );
        options.check()?;
        Ok((options, outputs))
    }

    /// Likewise for a recording that goes only to files, which must then suit `--every`.
    pub fn for_files(self) -> Result<(Options, OutputArgs)> {
        let (options, outputs) = self.split()?;
        for destination in outputs.destinations() {
            Options { destination, ..options.clone() }.check()?;
        }
        let outputs = outputs.or_rotating(options.every);
        Ok((options, outputs))
    }
}
