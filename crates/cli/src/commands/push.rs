use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use cupper_push::{
    Batches, Client, Metrics, Parcel, Protocol, Resource, Settings, Tally, Timing, Variables,
};

use crate::pusher::Pusher;
use crate::say;

/// Send profiles to an OpenTelemetry Collector or to Pyroscope
///
/// With no FILE, it sends what `cupper record --push` has left in the spool. Files go through the spool
/// only if --spool is given.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  cupper push out.jfr --to otlp+http://localhost:4318 --service shop
  cupper push out.jfr --to pyroscope+https://USER@profiles.example.com --token-file token")]
pub struct Push {
    /// JFR, collapsed stacks, pprof or HPROF, gzipped or not
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// otlp+http(s)://HOST:PORT, pyroscope+http(s)://HOST:PORT, or otlp for OTEL_EXPORTER_OTLP_ENDPOINT
    #[arg(long = "to", value_name = "URL")]
    url: String,
    /// Cut recordings into profiles of this length
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = humantime::parse_duration)]
    every: Duration,
    /// Move the samples in time so that they end now. Pyroscope refuses what is older than an hour
    #[arg(long)]
    now: bool,
    /// How long to go on trying while the back end takes nothing
    #[arg(long, value_name = "TIME", default_value = "20s", value_parser = humantime::parse_duration)]
    patience: Duration,
    #[command(flatten)]
    settings: Settings,
}

impl Push {
    pub fn run(self) -> Result<()> {
        ensure!(self.every.as_secs() >= 1, "--every must be 1s or more");
        let variables = Variables::own();
        let client = Client::new(&self.url, &self.settings, &variables)?;
        let resource = self.settings.resource(&Resource::default(), &Resource::of(&variables));
        // Nothing is sent unless all can be read, so that the command can simply be run again.
        let packed =
            self.files.iter().map(|path| self.pack(path, client.endpoint.protocol, &resource));
        let parcels = packed.collect::<Result<Vec<_>>>()?.concat();
        if self.files.is_empty() || self.settings.spool.is_some() {
            return self.send_by_spool(client, &parcels);
        }
        ensure!(self.settings.metrics.is_none(), "--metrics needs --spool");
        let mut sent = Tally::default();
        for parcel in &parcels {
            client.deliver(parcel, self.patience).with_context(|| {
                format!("{} took {} of {} profiles", client.endpoint, sent.profiles, parcels.len())
            })?;
            sent.add(parcel.samples);
        }
        say(format_args!("pushed {sent} to {}", client.endpoint));
        Ok(())
    }

    fn pack(&self, path: &Path, protocol: Protocol, resource: &Resource) -> Result<Vec<Parcel>> {
        let batches =
            Batches::read(path, protocol, Timing { every: self.every, ends_now: self.now })?;
        batches.notes.iter().for_each(|note| say(format_args!("{path:?}: {note}")));
        let name =
            path.file_prefix().filter(|name| *name != "-").unwrap_or("unknown_service".as_ref());
        let parcels =
            batches.pack(protocol, &resource.clone().or_service(&name.to_string_lossy()))?;
        if parcels.is_empty() {
            say(format_args!("{path:?} has no samples"));
        }
        Ok(parcels)
    }

    fn send_by_spool(&self, client: Client, parcels: &[Parcel]) -> Result<()> {
        let (pusher, inbox) =
            Pusher::start(client, &self.settings, self.every, Metrics::default())?;
        inbox.adopt();
        inbox.collect(true, |take| pusher.push(take));
        parcels.iter().for_each(|parcel| pusher.courier.post(parcel));
        let (mut before, mut waiting) = (usize::MAX, pusher.courier.flush(Duration::ZERO));
        while (1..before).contains(&waiting) {
            (before, waiting) = (waiting, pusher.courier.flush(self.patience));
        }
        pusher.finish(Duration::ZERO)?;
        ensure!(waiting == 0, "not all has been sent");
        Ok(())
    }
}
