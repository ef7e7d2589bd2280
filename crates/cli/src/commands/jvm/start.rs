use std::env;
use std::fs::File;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

use anyhow::{Result, bail, ensure};
use cupper_attach::{Connection, Jvm};
use cupper_control::{Files, Keep, Options, RecordingStatus, Request};

use crate::outputs::{Outputs, open_for_agent};
use crate::plan::PlanArgs;
use crate::store::Place;
use crate::{running, say};

/// For a recording that has no file of the user's and no end, and might be forgotten.
const DEFAULT_KEEP: Keep = Keep::Size(250_000_000);

/// Start a recording that runs in the background
///
/// Files given with -o are complete when it stops or the JVM exits. With no -o, --keep or -d, it keeps
/// the last 250MB for `cupper dump` and `cupper stop`.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  cupper start app.jar --keep 10m --budget 0.5%
  cupper start app.jar --every 1m -o app-%t.jfr")]
pub struct Start {
    /// The JVM's process id, main class or jar
    #[arg(value_name = "PID|NAME")]
    jvm: String,
    #[command(flatten)]
    plan: PlanArgs,
}

impl Start {
    pub fn run(self) -> Result<()> {
        let (mut options, patterns) = self.plan.for_files()?;
        let jvm = Jvm::find(&self.jvm)?;
        let outputs = (!patterns.output.is_empty())
            .then(|| patterns.check(jvm.pid, SystemTime::now()))
            .transpose()?;
        options.keep = options
            .keep
            .or((outputs.is_none() && options.timeout.is_none()).then_some(DEFAULT_KEEP));
        let is_named = options.name.is_some();
        let name = options.name.get_or_insert("default".into()).clone();
        let connection = running::attach(&jvm)?;
        let status = match (options.every, &patterns.destinations()[..]) {
            (None, _) => {
                start_into_our_files(&jvm, &connection, &name, &options, outputs.as_ref())?
            }
            (Some(_), [destination]) if jvm.shares_our_files() => {
                let options = Options { destination: destination.clone(), ..options }.to_string();
                connection.ask(&Request::Start { options, files: None, tied: false }, &[])?.0
            }
            (Some(_), _) => start_helper(&connection, &name, is_named)?,
        };
        say(format_args!(
            "recording {name:?} of {}: {}, in {}",
            running::title(&jvm),
            running::pace(&status),
            status.files.place
        ));
        Ok(())
    }
}

fn start_into_our_files(
    jvm: &Jvm,
    connection: &Connection,
    name: &str,
    options: &Options,
    outputs: Option<&Outputs>,
) -> Result<RecordingStatus> {
    outputs.map(Outputs::check_for_agent).transpose()?;
    let (place, mut sent) = Place::open(jvm.pid, name, options.keep, outputs)?;
    let mut start = || {
        let paths = outputs
            .iter()
            .flat_map(|outputs| &outputs.files)
            .map(|(path, _)| std::path::absolute(path));
        let mut paths: Vec<PathBuf> = paths.collect::<Result<_, _>>()?;
        paths.retain(|path| *path != place.path);
        sent.extend(paths.iter().map(|path| open_for_agent(path)).collect::<Result<Vec<File>>>()?);
        let text = |path: &PathBuf| path.display().to_string();
        let files = Files {
            place: text(&place.path),
            results: paths.iter().map(text).collect(),
            is_users: outputs.is_some(),
        };
        connection.ask(
            &Request::Start { options: options.to_string(), files: Some(files), tied: false },
            &sent,
        )
    };
    start().map(|(status, _)| status).inspect_err(|_| place.discard())
}

/// A JVM in a container, or of another user, cannot make files among ours, and handing it one of our
/// folders would let it out. So this command stays behind as `cupper record`, to make them.
fn start_helper(connection: &Connection, name: &str, is_named: bool) -> Result<RecordingStatus> {
    // Otherwise that one would be taken for the helper's.
    ensure!(connection.running(name)?.is_none(), "a recording named {name:?} is running already");
    let mut helper = Command::new(env::current_exe()?);
    helper
        .arg("record")
        .args((!is_named).then_some(format!("--name={name}")))
        .args(env::args_os().skip(2));
    helper.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped());
    // SAFETY: `setsid` is async-signal-safe.
    let mut helper =
        unsafe { helper.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) }.spawn()?;
    loop {
        if let Some(status) = connection.running(name)? {
            say(format_args!("process {} stays behind to make the files", helper.id()));
            return Ok(status);
        }
        if helper.try_wait()?.is_some() {
            let said = helper.wait_with_output()?.stderr;
            let said = String::from_utf8_lossy(&said);
            let cause = said.lines().next().unwrap_or("no cause was given");
            bail!("the recording did not start: {}", cause.trim_start_matches("cupper: "));
        }
        std::thread::sleep(Duration::from_millis(5));
    }
}
