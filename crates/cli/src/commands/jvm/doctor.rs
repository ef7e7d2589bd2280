use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use cupper_attach::{Connection, Jvm, Territory, check_attachable};

use crate::{agent, show};

/// Say what will work, and what to change where it will not
///
/// It sends no signal and loads nothing. It exits with 1 if something will not work.
#[derive(clap::Args)]
pub struct Doctor {
    /// The process id, main class or jar of a JVM to examine
    #[arg(value_name = "PID|NAME")]
    jvm: Option<String>,
}

#[derive(Default)]
struct Report {
    has_failure: bool,
}

impl Report {
    /// Shows what `result` is good for, or else its error, and passes on what it holds.
    fn check<T>(&mut self, result: Result<T>, benefit: impl FnOnce(&T) -> String) -> Option<T> {
        match &result {
            Ok(value) => show(format_args!("ok    {}", benefit(value))),
            Err(error) => show(format_args!("FAIL  {error:#}")),
        }
        self.has_failure |= result.is_err();
        result.ok()
    }
}

fn note(text: &str) {
    show(format_args!("note  {text}"));
}

impl Doctor {
    pub fn run(self) -> Result<ExitCode> {
        let mut report = Report::default();
        match self.jvm {
            Some(jvm) => _ = examine(&mut report, &jvm),
            None => examine_machine(&mut report),
        }
        Ok(if report.has_failure { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }
}

fn examine_machine(report: &mut Report) {
    report.check(agent::local_library().and_then(agent::path), |path| {
        format!("the agent is at {path}")
    });
    report.check(Jvm::all(), |jvms| {
        format!("JVMs that you can see: {}; `cupper doctor PID` examines one", jvms.len())
    });
    if which::which("java").is_err() {
        note("there is no java on the PATH, which only `cupper record -- java` needs");
    }
    if !rustix::process::geteuid().is_root() {
        note("other users' JVMs can only be attached to as root");
    }
}

/// Goes on for as long as what follows can be told.
fn examine(report: &mut Report, pid_or_name: &str) -> Option<()> {
    let jvm = report.check(Jvm::find(pid_or_name), |jvm| {
        format!(
            "{} ({}) is a HotSpot JVM{}",
            jvm.name,
            jvm.pid,
            if jvm.is_in_container() { ", in a container" } else { "" }
        )
    })?;
    report.check(timers(&jvm), |threads| format!("its {threads} threads can have timers"));
    let territory = report.check(Territory::of(&jvm), |_| "its files can be reached".into())?;
    let has_agent = |connection: &Option<_>| {
        if connection.is_some() {
            "its cupper agent answers"
        } else {
            "no cupper agent listens in it yet"
        }
        .into()
    };
    if report.check(Connection::existing(&jvm), has_agent)?.is_some() {
        return Some(());
    }
    let attachable = agent::library(jvm.uses_musl)
        .and_then(|library| library.check_is_the_only_agent(&jvm))
        .and_then(|()| check_attachable(&territory));
    report.check(attachable, |()| "it can be attached to".into())?;
    report.check(
        agent::library(jvm.uses_musl).and_then(|library| library.check_reaches(&territory)),
        |()| "the agent's library can be put where it sees it".into(),
    );
    if jvm.flag("DebugNonSafepoints") != Some(true) {
        note(
            "code that it has compiled so far is sampled imprecisely; to avoid that, start it with -agentpath:$(cupper agent-path)",
        );
    }
    Some(())
}

fn timers(jvm: &Jvm) -> Result<u64> {
    let (threads, limit) = jvm.threads_and_timer_limit().context("cannot read its limits")?;
    let limit = limit.unwrap_or(u64::MAX);
    ensure!(
        threads <= limit,
        "it has {threads} threads but may have only {limit} timers; raise that with prlimit --pid {} --sigpending={}",
        jvm.pid,
        threads * 4
    );
    Ok(threads)
}
