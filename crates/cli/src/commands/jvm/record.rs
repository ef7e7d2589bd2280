use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;
use cupper_attach::Jvm;

use crate::fleet::{Fleet, PushArgs};
use crate::plan::PlanArgs;
use crate::{child, launch, watch};

/// Profile a running JVM, or run a command under the profiler
///
/// With neither -o nor --push, it writes a .jfr and an .html under new names, and prints a short report.
#[derive(clap::Args)]
#[command(override_usage = "cupper record [OPTIONS] <PID|NAME>
       cupper record [OPTIONS] -- java -jar app.jar
       cupper record [OPTIONS] --all [PATTERN]")]
#[command(after_help = "Examples:
  cupper record -- java -jar app.jar
  cupper record -i 1ms -o tests.html -- mvn test
  cupper record -d 30s app.jar
  cupper record --all --push otlp+http://localhost:4318")]
pub struct Record {
    /// The process id, main class or jar of a JVM to attach to, until -d or Ctrl-C. With --all, a pattern
    #[arg(
        value_name = "PID|NAME",
        required_unless_present_any = ["command", "all"],
        conflicts_with = "command"
    )]
    jvm: Option<String>,
    /// java and its arguments, or any command that starts JVMs
    #[arg(last = true)]
    command: Vec<OsString>,
    /// Attach to every JVM as it appears. A pattern, with * and ?, must match a part of its main class
    /// or jar, or the whole of one of its arguments
    #[arg(long, conflicts_with_all = ["command", "keep"])]
    all: bool,
    #[command(flatten)]
    plan: PlanArgs,
    #[command(flatten)]
    push: PushArgs,
}

impl Record {
    pub fn run(self) -> Result<ExitCode> {
        let succeed = |()| ExitCode::SUCCESS;
        if !self.all && self.push.url.is_none() {
            let (options, outputs) = self.plan.for_files()?;
            return match self.jvm {
                Some(jvm) => watch::record(&Jvm::find(&jvm)?, options, &outputs).map(succeed),
                None => launch::record(&self.command, options, &outputs).map(child::pass_on),
            };
        }
        let open =
            |is_one_jvm| child::without_signals(|| Fleet::open(self.plan, self.push, is_one_jvm));
        match self.jvm.as_deref() {
            pattern if self.all => open(false)?.follow_all(pattern.unwrap_or("*")).map(succeed),
            Some(name) => Jvm::find(name).and_then(|jvm| open(true)?.follow_one(jvm)).map(succeed),
            None => open(false)?.launch(&self.command).map(child::pass_on),
        }
    }
}
