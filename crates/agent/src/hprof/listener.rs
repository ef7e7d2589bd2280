//! Takes the commands that come back on the socket of `net=`.

use std::io::BufReader;
use std::net::TcpStream;

use cupper_hprof::Command;

use crate::Agent;
use crate::contain::{callback, lock};
use crate::java::Java;

/// Returns when the listener has no more to say. The JVM runs on.
pub fn serve(agent: &'static Agent, socket: TcpStream) {
    let mut socket = BufReader::new(socket);
    while let Some(command) =
        Command::read(&mut socket).ok().filter(|&command| command != Command::End)
    {
        callback(|agent| lock(&agent.session).with_hprof(agent, |hprof| hprof.obey(command)));
        match command {
            Command::Collect => _ = Java::attach(agent).map(|_attached| agent.jvmti.collect()),
            // SAFETY: the call takes no pointer. Unlike `exit`, it runs nothing beside the VM's threads.
            Command::Exit => unsafe { libc::_exit(0) },
            _ => {}
        }
    }
}
