//! Times how long a thread takes from a sample to its next safepoint poll.
//!
//! Only the VM can arm a poll. Asking it for an empty stack trace of the thread makes it do so: with a
//! handshake from JDK 16 on, and with a safepoint before.

use std::time::{Duration, Instant};

use cupper_capture::{Purpose, Role, SAFEPOINT_SAMPLE_READY, Tag, cpu_time_of, cycles, push_tally};
use cupper_snapshot::Memory;

use super::Round;
use crate::Agent;
use crate::java::Java;
use crate::patrol::with_room;

/// A thread that is not captured in Java code within this time is passed over.
const LONGEST_WAIT: Duration = Duration::from_millis(50);
/// After this long, the thread may well be in other code than was sampled.
const LONGEST_LAG: Duration = Duration::from_micros(500);
const FIRST_WITH_HANDSHAKE: i32 = 16;

pub fn probe<'a>(agent: &'a Agent, java: &'a Java) -> Round<'a> {
    let counter = cupper_hotspot::time_to_safepoints(&agent.structs, &agent.memory)
        .filter(|_| agent.jvmti.version() < FIRST_WITH_HANDSHAKE);
    Box::new(move || _ = java.scope(|| time_one_thread(agent, java, counter)))
}

/// `counter` is where the VM times its safepoints, if it takes one to arm a poll.
fn time_one_thread(agent: &Agent, java: &Java, counter: Option<u64>) -> Option<()> {
    SAFEPOINT_SAMPLE_READY.wait(Duration::ZERO);
    let (began, first_cycles) = (Instant::now(), cycles());
    let summoned = agent.patrol.summon_for_safepoint(agent)?;
    // SAFETY: it is this thread's environment.
    let thread = unsafe { agent.jvmti.find_thread(java.jni, summoned.java_thread) };
    SAFEPOINT_SAMPLE_READY.wait(LONGEST_WAIT);
    let captured = agent.patrol.answer_of(summoned)?;

    let (start, now) = (Instant::now(), cycles());
    let lag = (start - began).mul_f64(
        now.saturating_sub(captured) as f64 / now.saturating_sub(first_cycles).max(1) as f64,
    );
    let latency = thread.filter(|_| lag <= LONGEST_LAG).and_then(|thread| {
        let counted = || agent.memory.word(counter?).ok();
        let (cpu_before, counted_before) = (cpu_time_of(summoned.tid)?, counted());
        // SAFETY: the reference was made on this thread, in the present scope.
        unsafe { agent.jvmti.await_poll(thread) }.ok()?;
        // A safepoint waits for the slowest thread. This one's clock has stood since it arrived.
        let computed = cpu_time_of(summoned.tid)? - cpu_before;
        // Once released it runs on, and on a busy machine it does so for a tick before we return.
        let until_all_arrived = counted().zip(counted_before).map(|(after, before)| after - before);
        Some(computed.min(until_all_arrived.unwrap_or(start.elapsed().as_nanos() as u64)))
    });
    let tag = Tag {
        thread: summoned.number,
        purpose: Purpose::Safepoint,
        role: Role::LastTally,
        count: latency.is_some().into(),
        weight: latency.unwrap_or(0),
        cycles: cycles(),
        ..Tag::default()
    };
    with_room(agent, || push_tally(tag, tag.weight)).ok()
}
