use anyhow::Result;
use cupper_attach::Jvm;

use crate::show;

/// List the JVMs that you can profile
#[derive(clap::Args)]
pub struct Ps {}

impl Ps {
    pub fn run(self) -> Result<()> {
        let row = |pid: &str, uid: &str, container: &str, agent: &str, name: &str| {
            show(format_args!("{pid:>8} {uid:>6}  {container:9}  {agent:7}  {name}"));
        };
        row("PID", "UID", "CONTAINER", "AGENT", "NAME");
        for jvm in Jvm::all()? {
            let container = if jvm.is_in_container() { "yes" } else { "-" };
            let agent = jvm.agent.as_ref().map_or("-", |agent| &agent.version);
            row(&jvm.pid.to_string(), &jvm.uid.to_string(), container, agent, &jvm.name);
        }
        Ok(())
    }
}
