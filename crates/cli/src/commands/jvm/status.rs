use std::time::Duration;

use anyhow::Result;
use cupper_attach::Jvm;

use crate::{running, show};

/// Show a JVM's recordings
#[derive(clap::Args)]
pub struct Status {
    /// The JVM's process id, main class or jar
    #[arg(value_name = "PID|NAME")]
    jvm: String,
}

impl Status {
    pub fn run(self) -> Result<()> {
        let jvm = Jvm::find(&self.jvm)?;
        let recordings = running::connect(&jvm)?
            .map(|connection| connection.status())
            .transpose()?
            .unwrap_or_default();
        if !recordings.iter().any(|status| status.is_running) {
            show(format_args!("No recording is running in {}.", running::title(&jvm)));
        }
        for status in recordings {
            let age = humantime::format_duration(Duration::from_secs(status.age.as_secs()));
            if let Some(problem) = &status.problem {
                show(format_args!("{}: ended after {age}: {problem}", status.name));
            } else if status.is_running {
                show(format_args!(
                    "{}: running for {age}, {}",
                    status.name,
                    running::pace(&status)
                ));
                show(format_args!("  in {}", status.files.place));
                status.trust.iter().for_each(|line| show(format_args!("  {line}")));
            }
        }
        Ok(())
    }
}
