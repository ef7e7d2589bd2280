use anyhow::{Context, Result, bail};
use cupper_control::{Event, Interval, Pace, Request};

use crate::running::{Found, RecordingArgs, pace};
use crate::sampling::ClockArgs;
use crate::say;

/// Change the intervals of a running recording, or pause it
#[derive(clap::Args)]
pub struct Set {
    #[command(flatten)]
    recording: RecordingArgs,
    /// The intervals of single events, with commas between them: cpu=1ms,alloc=1MB
    #[arg(short, long, value_name = "EVENT=INTERVAL", value_delimiter = ',', value_parser = parse_event_interval)]
    event: Vec<String>,
    /// For events without their own: a period such as 20ms, a rate such as 500/s, or 0 to pause
    #[arg(short, long, required_unless_present_any = ["event", "wall_interval", "native_interval"])]
    interval: Option<Pace>,
    #[command(flatten)]
    clocks: ClockArgs,
}

/// Converts `EVENT=INTERVAL` to its form in an agent string, whose units differ from the command line's.
fn parse_event_interval(text: &str) -> Result<String> {
    let (name, interval) =
        text.split_once('=').context("expected EVENT=INTERVAL, such as cpu=1ms")?;
    let event: Event = name.parse()?;
    let interval = match event.default_interval() {
        Some(_) => interval.parse::<Interval>()?.to_string(),
        None => event.format_amount(event.parse_amount(interval)?),
    };
    Ok(format!("{event}={interval},"))
}

impl Set {
    pub fn run(self) -> Result<()> {
        let Found::Running(running) = self.recording.find()? else {
            bail!("that recording has ended")
        };
        let words = [
            self.interval.and_then(|pace| pace.0).map(|interval| format!("interval={interval},")),
            self.clocks.wall_interval.map(|interval| format!("wall={interval},")),
            self.clocks.native_interval.map(|pace| format!("nativeinterval={pace},")),
        ];
        let request = Request::Set {
            name: running.status.name,
            words: words.into_iter().flatten().chain(self.event).collect(),
            is_paused: self.interval == Some(Pace(None)),
        };
        let (status, _) = running.connection.ask(&request, &[])?;
        say(format_args!("recording {:?}: {}", status.name, pace(&status)));
        Ok(())
    }
}
