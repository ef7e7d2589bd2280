//! `record --push` and `record --all`. Agents record into an inbox, a file each turn, and each
//! finished file is pushed, or kept for the outputs, or both. No JVM ever waits for either.

mod describe;
mod follow;
mod follower;
mod keeper;
mod launch;

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Result;
use cupper_control::Options;
use cupper_push::{Client, Inbox, Metrics, Settings, Variables};

use self::describe::Describer;
use self::keeper::Keeper;
use crate::plan::PlanArgs;
use crate::pusher::Pusher;

const EVERY: Duration = Duration::from_secs(10);
/// How often to look for finished recordings, and for new JVMs.
const TICK: Duration = Duration::from_secs(1);
/// How often to look for what other cupper processes have left in the spool.
const ADOPTION_PAUSE: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
#[command(next_help_heading = "Back end")]
pub struct PushArgs {
    /// Send a profile each 10s, or --every: to otlp+http(s)://HOST:PORT, pyroscope+http(s)://HOST:PORT,
    /// or otlp for OTEL_EXPORTER_OTLP_ENDPOINT
    #[arg(long = "push", value_name = "URL", conflicts_with = "keep")]
    pub url: Option<String>,
    /// How long to go on trying at the end, before the rest is left in the spool
    #[arg(long, value_name = "TIME", default_value = "5s", value_parser = humantime::parse_duration, requires = "url")]
    patience: Duration,
    #[command(flatten)]
    settings: Settings,
}

pub struct Fleet {
    options: Options,
    describer: Describer,
    inbox: Inbox,
    pusher: Option<Pusher>,
    patience: Duration,
    metrics: Metrics,
    collected: Mutex<Collected>,
}

struct Collected {
    keeper: Option<Keeper>,
    /// Whether any JVM of ours has recorded.
    has_recordings: bool,
    next_adoption: Instant,
}

impl Fleet {
    /// Refuses all that is wrong with the options, before any JVM is touched.
    pub fn open(plan: PlanArgs, push: PushArgs, is_one_jvm: bool) -> Result<Self> {
        let variables = Variables::own();
        let client = push
            .url
            .as_ref()
            .map(|url| Client::new(url, &push.settings, &variables))
            .transpose()?;
        let (mut options, outputs) =
            if client.is_some() { plan.split() } else { plan.for_files() }?;
        options.every = options.every.or(client.is_some().then_some(EVERY));
        let has_files = !outputs.output.is_empty();
        let (keeper, metrics) =
            (|| Keeper::new(outputs, options.every.is_some(), is_one_jvm), Metrics::default());
        let (keeper, pusher, inbox) = match client {
            Some(client) => {
                let (keeper, every) =
                    (has_files.then(keeper).transpose()?, options.every.unwrap_or(EVERY));
                let (pusher, inbox) =
                    Pusher::start(client, &push.settings, every, metrics.clone())?;
                (keeper, Some(pusher), inbox)
            }
            None => {
                let keeper = keeper()?;
                let inbox = Inbox::open(&keeper.folder().join("inbox"))?;
                (Some(keeper), None, inbox)
            }
        };
        inbox.adopt();
        let next_adoption = Instant::now() + ADOPTION_PAUSE;
        let collected = Mutex::new(Collected { keeper, has_recordings: false, next_adoption });
        let describer = Describer::new(push.settings, &variables);
        Ok(Self { options, describer, inbox, pusher, patience: push.patience, metrics, collected })
    }

    fn collected(&self) -> MutexGuard<'_, Collected> {
        self.collected.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn collect(&self, is_last: bool) {
        let collected = &mut *self.collected();
        if Instant::now() >= collected.next_adoption {
            self.inbox.adopt();
            collected.next_adoption = Instant::now() + ADOPTION_PAUSE;
        }
        self.inbox.collect(is_last, |take| {
            self.pusher.iter().for_each(|pusher| pusher.push(take));
            if !take.origin.is_adopted {
                collected.has_recordings = true;
                collected.keeper.iter_mut().for_each(|keeper| keeper.add(take));
            }
        });
    }

    /// Collects the last recordings, and makes the results.
    fn finish(&self, patience: Duration) -> Ending {
        self.collect(true);
        let Collected { keeper, has_recordings, .. } = &mut *self.collected();
        let files = keeper.take().map_or(Ok(()), Keeper::finish);
        let push = self.pusher.as_ref().map_or(Ok(()), |pusher| pusher.finish(patience));
        Ending { has_recordings: *has_recordings, files, push }
    }
}

struct Ending {
    has_recordings: bool,
    files: Result<()>,
    push: Result<()>,
}
