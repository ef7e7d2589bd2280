mod screen;
mod state;

use std::io::{IsTerminal, stdin, stdout};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use cupper_attach::{Connection, Jvm};
use cupper_control::{Keep, Options, Request, create_ring};
use cupper_profile::Profile;
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;

use self::state::State;
use crate::sampling::SamplingArgs;
use crate::{folders, running, say, watch};

/// About how much of the past is shown.
const WINDOW: Duration = Duration::from_secs(8);
const REFRESH: Duration = Duration::from_secs(1);
const POLL: Duration = Duration::from_millis(100);

/// Watch a JVM's hot methods and threads, live
#[derive(clap::Args)]
pub struct Top {
    /// The JVM's process id, main class or jar
    #[arg(value_name = "PID|NAME")]
    jvm: String,
    #[command(flatten)]
    sampling: SamplingArgs,
}

impl Top {
    pub fn run(self) -> Result<()> {
        ensure!(
            stdin().is_terminal() && stdout().is_terminal(),
            "top needs a terminal; `cupper record -d 10s PID` prints a table"
        );
        let jvm = Jvm::find(&self.jvm)?;
        let (name, keep) = (format!("top-{}", std::process::id()), Some(Keep::Time(WINDOW)));
        let options = Options { name: Some(name.clone()), keep, ..self.sampling.options()? };
        let (connection, interrupted) = (running::attach(&jvm)?, watch::interruption()?);
        // The files lose their names, so nothing is left behind however this process ends.
        let storage = create_ring(&folders::temporary()?.path().join("ring"), keep)?;
        watch::start_unnamed(&connection, &options, "cupper top", &storage)?;

        let state = State::new(running::title(&jvm));
        let result =
            ratatui::run(|terminal| follow(terminal, state, &connection, &name, &interrupted));
        let _ = connection.ask(&Request::Stop { name }, &[]);
        if result.as_ref().is_err_and(Connection::is_lost) {
            say(format_args!("the JVM has exited"));
            return Ok(());
        }
        result
    }
}

fn follow(
    terminal: &mut DefaultTerminal,
    mut state: State,
    connection: &Connection,
    name: &str,
    interrupted: &AtomicBool,
) -> Result<()> {
    let (mut next_refresh, mut has_changed) = (Instant::now() + REFRESH / 2, true);
    while !state.is_done && !interrupted.load(Ordering::Relaxed) {
        if !state.is_paused && Instant::now() >= next_refresh {
            let Some(profile) = recent_past(connection, name)? else { break };
            state.show(profile);
            (next_refresh, has_changed) = (Instant::now() + REFRESH, true);
        }
        if has_changed {
            terminal.draw(|frame| screen::draw(frame, &state))?;
        }
        // crossterm may hold keys that it has read already.
        ensure!(has_changed || !wait_for_keys()?, "the terminal has gone");
        has_changed = event::poll(Duration::ZERO)?;
        if has_changed && let Event::Key(key) = event::read()? {
            state.press(key);
        }
    }
    Ok(())
}

/// Returns whether the terminal has hung up, on which crossterm's own wait would spin for ever.
fn wait_for_keys() -> Result<bool> {
    let input = stdin();
    let mut inputs = [PollFd::new(&input, PollFlags::IN)];
    match poll(&mut inputs, Some(&POLL.try_into()?)) {
        Ok(_) | Err(Errno::INTR) => {
            Ok(inputs[0].revents().intersects(PollFlags::HUP | PollFlags::ERR))
        }
        Err(error) => Err(error.into()),
    }
}

/// Nothing once the recording has ended.
fn recent_past(connection: &Connection, name: &str) -> Result<Option<Profile>> {
    let dumped = connection.ask(&Request::Dump { name: name.into() }, &[]);
    let parts = dumped.as_ref().map_or(&[][..], |(_, files)| files);
    let profile = Profile::of_parts(
        parts,
        cupper_profile::Options { by_thread: true, ..Default::default() },
    )?;
    // This request also lets the agent write over the oldest file again.
    let status = running::status_of(connection, name)?;
    match status.filter(|status| status.is_running || status.problem.is_some()) {
        Some(status) => status
            .problem
            .map_or(dumped.map(|_| Some(profile)), |problem| Err(anyhow::anyhow!(problem))),
        None => Ok(None),
    }
}
