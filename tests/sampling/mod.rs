//! The samplers against programs that are hard to sample fairly, with and without perf events.

mod budget;
mod gvisor;
mod interruptions;
mod periodic;
mod unreached;

use std::process::Command;

use crate::rig::{Folder, Jdk, Recording, Run, Running, agent_path, say_skipped};

/// What the JVM may do, which selects the sampler of `cpu`.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Privileges {
    /// Perf events that count kernel time, if the tests run as root.
    Root,
    /// By default, perf events only without kernel time.
    PlainUser,
    /// No perf events, as in most containers.
    Seccomp,
}

impl Privileges {
    const ALL: [Self; 3] = [Self::Root, Self::PlainUser, Self::Seccomp];
    /// One for each sampler.
    const DISTINCT: [Self; 2] = [Self::Root, Self::Seccomp];

    /// The command that runs `java` with these privileges.
    fn build_command(self, directory: &Folder, java: &[String]) -> Command {
        let is_root = rustix::process::geteuid().is_root();
        let wrapper = match self {
            Self::Root if !is_root => {
                say_skipped("sampling as root: it runs as the present user");
                "env".into()
            }
            // The capability lets it reach root's JDKs and directories, and has no effect on perf.
            Self::PlainUser if is_root => "setpriv --reuid=1234 --regid=1234 --clear-groups \
                --inh-caps=+dac_override --ambient-caps=+dac_override"
                .into(),
            Self::Root | Self::PlainUser => "env".into(),
            Self::Seccomp => {
                format!(
                    "env LD_PRELOAD={}",
                    Jdk::any().native_library("deny_perf", directory.path())
                )
            }
        };
        let mut command = directory.command(&wrapper.split_whitespace().collect::<Vec<_>>());
        command.args(java);
        command
    }

    /// Starts `program` under the agent with `options`.
    fn start_recording(self, jdk: &Jdk, options: &str, program: &[&str]) -> StartedRecording {
        let directory = Folder::new();
        let agent = agent_path(&format!("start,{options},file=out.jfr"));
        let java = jdk.java(&[&[&*agent], program].concat());
        StartedRecording {
            java: Running::start(&mut self.build_command(&directory, &java)),
            directory,
        }
    }

    /// Likewise, and waits for its end.
    fn record(self, jdk: &Jdk, options: &str, program: &[&str]) -> (Run, Recording) {
        self.start_recording(jdk, options, program).finish()
    }
}

struct StartedRecording {
    java: Running,
    directory: Folder,
}

impl StartedRecording {
    fn finish(self) -> (Run, Recording) {
        let run = self.java.wait().succeeded();
        (run, Recording::read(&self.directory.file("out.jfr")))
    }
}
