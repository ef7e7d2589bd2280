//! In a build for that alone, writes a tape of the walks to the file that `CUPPER_TAPE` names.

use std::sync::Mutex;

use cupper_capture::LiveMemory;
use cupper_hotspot::tape::Tape;
use cupper_snapshot::Snapshot;

use crate::contain::lock;
use crate::{AGENT, clock, vm};

/// A tape keeps memory as it first read it, so compilation must have settled.
const WARM_UP_NANOS: u64 = 10_000_000_000;

static TAPE: Mutex<Option<Tape<LiveMemory>>> = Mutex::new(None);

pub fn add(snapshot: &Snapshot) -> Option<()> {
    let (tape, agent) =
        (&mut *lock(&TAPE), AGENT.get().filter(|agent| agent.live.get().is_some())?);
    if tape.is_none() && clock::process_cpu() > WARM_UP_NANOS {
        // SAFETY: it is the JVM's.
        let libjvm = unsafe { vm::address_in_libjvm(agent.jvmti.vm()) };
        *tape = Tape::new(agent.memory, |name| vm::exported(libjvm, name)).ok();
    }
    tape.as_mut().map(|tape| tape.add(snapshot))
}

pub fn write() -> Option<()> {
    std::fs::write(std::env::var_os("CUPPER_TAPE")?, lock(&TAPE).as_ref()?.text()).ok()
}
