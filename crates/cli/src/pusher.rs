//! Pushes finished recordings by way of the spool.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use cupper_push::{Batches, Client, Courier, Inbox, Metrics, Protocol, Settings, Take, Timing};

use crate::{folders, say};

/// A JVM stays in the metrics for this long after its next recording was due.
const METRICS_GRACE: Duration = Duration::from_secs(60);

pub struct Pusher {
    pub courier: Courier,
    /// The address, as it may be shown.
    pub address: String,
    /// What `--spool` would name.
    pub spool: PathBuf,
    protocol: Protocol,
    every: Duration,
    metrics: Metrics,
}

impl Pusher {
    /// Starts on what the spool holds, and returns its folder for recordings.
    pub fn start(
        client: Client,
        settings: &Settings,
        every: Duration,
        metrics: Metrics,
    ) -> Result<(Self, Inbox)> {
        let (protocol, address) = (client.endpoint.protocol, client.endpoint.to_string());
        // The user's folder may be open to all, as a Kubernetes volume is.
        let prepare = |spool: &Path| -> Result<PathBuf> {
            folders::make_private(&spool.join(protocol.name()))?;
            Ok(std::path::absolute(spool)?)
        };
        let spool = match &settings.spool {
            Some(spool) => prepare(spool).with_context(|| format!("cannot spool in {spool:?}")),
            None => folders::first_usable(folders::STATE, |state| {
                folders::make_own(state)
                    .and_then(|()| prepare(&state.join(format!("spool-{}", client.key()))))
            })
            .context("no place for the spool"),
        }?;
        let folder = spool.join(protocol.name());
        let inbox = Inbox::open(&folder.join("inbox"))
            .with_context(|| format!("cannot spool in {spool:?}"))?;
        if let Some(address) = settings.metrics {
            say(format_args!("metrics are at http://{}/metrics", metrics.serve(address)?));
        }
        let courier =
            Courier::start(client, &folder.join("queue"), settings.spool_limit, metrics.clone())?;
        Ok((Self { courier, address, spool, protocol, every, metrics }, inbox))
    }

    /// Queues the samples of `take`, or counts it as dropped.
    pub fn push(&self, take: &Take) {
        let (resource, timing) = (take.resource(), Timing { every: self.every, ends_now: false });
        let parcels = Batches::read(take.path, self.protocol, timing).and_then(|batches| {
            let lifetime = self.every.saturating_add(METRICS_GRACE);
            self.metrics.observe(resource.service(), take.pid, &batches.profile, lifetime);
            batches.pack(self.protocol, &resource)
        });
        match parcels {
            Ok(parcels) => parcels.iter().for_each(|parcel| self.courier.post(parcel)),
            Err(cause) => self.courier.give_up(&cause),
        }
    }

    /// Sends what it can within `patience`, and says how all went. Having dropped anything is an error.
    pub fn finish(&self, patience: Duration) -> Result<()> {
        let waiting = self.courier.flush(patience);
        say(format_args!("pushed {} to {}", self.metrics.sent(), self.address));
        if waiting > 0 {
            say(format_args!(
                "{waiting} more in the spool {:?}, for the next `record --push`, or `cupper push` with no file",
                self.spool
            ));
        }
        let dropped = self.metrics.dropped();
        ensure!(dropped.profiles == 0, "dropped {dropped}");
        Ok(())
    }
}
