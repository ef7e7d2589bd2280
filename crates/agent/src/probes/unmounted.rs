//! Samples virtual threads that have no carrier.
//!
//! They are found as a thread dump finds them, through the JDK's thread containers. JVMTI's events
//! would tell of them too, but would slow down each of their switches.

use std::time::Instant;

use cupper_capture::{Activity, Purpose, Role, Tag, capture_unmounted, cycles, lose, push_tally};
use cupper_snapshot::Memory;

use super::Round;
use crate::Agent;
use crate::contain::lock;
use crate::java::{Getter, Java, Object};
use crate::patrol::with_room;

/// Of more threads, a round takes this many at random, each standing for its share.
const THREADS_A_ROUND: usize = 200;
const MOST_CONTAINERS: usize = 30_000;

/// The stacks that the last round has taken. Rounds can be seconds apart, so these are held and weighed
/// later, up to the next round or the recording's end.
pub struct Picks {
    count: u32,
    /// How many threads each stands for. While a round is under way this is unknown, and the time goes
    /// to its picks.
    share: Option<f64>,
    weighed_until: Instant,
}

impl Default for Picks {
    fn default() -> Self {
        Self { count: 0, share: None, weighed_until: Instant::now() }
    }
}

impl Picks {
    pub fn tally(&mut self, agent: &Agent) {
        let Some(share) = self.share else { return };
        let span = self.weighed_until.elapsed();
        self.weighed_until += span;
        let weight = span.mul_f64(share).as_nanos() as u64;
        for pick in 0..self.count {
            let tally = Tag { weight, ..tag(pick, Role::Tally) };
            if with_room(agent, || push_tally(tally, span.as_nanos() as u64)).is_err() {
                lose(tally);
            }
        }
    }
}

fn tag(pick: u32, role: Role) -> Tag {
    let (purpose, activity) = (Purpose::Unmounted, Activity::InVm);
    Tag { thread: pick, purpose, role, activity, count: 1, cycles: cycles(), ..Tag::default() }
}

struct Census<'a> {
    agent: &'a Agent,
    java: &'a Java,
    root: Object,
    /// Every virtual thread is of this class, which takes no scheduler to initialise.
    virtual_thread: Object,
    children: Getter,
    threads: Getter,
    to_array: Getter,
}

/// Nothing if the JVM has no virtual threads.
pub fn probe<'a>(agent: &'a Agent, java: &'a Java) -> Option<Round<'a>> {
    agent.live.get()?.virtual_threads?;
    let container = java.class(c"jdk/internal/vm/ThreadContainer")?;
    let containers = (c"jdk/internal/vm/ThreadContainers", None);
    // SAFETY: the method takes nothing.
    let root =
        unsafe { java.invoke(containers, c"root", c"()Ljdk/internal/vm/ThreadContainer;", &[]) };
    let census = Census {
        agent,
        java,
        root: root.ok()??,
        virtual_thread: java.class(c"java/lang/BaseVirtualThread")?,
        children: java.getter(container, c"children", c"()Ljava/util/stream/Stream;")?,
        threads: java.getter(container, c"threads", c"()Ljava/util/stream/Stream;")?,
        to_array: java.getter(
            java.class(c"java/util/stream/Stream")?,
            c"toArray",
            c"()[Ljava/lang/Object;",
        )?,
    };
    Some(Box::new(move || _ = java.scope(|| census.round())))
}

impl Census<'_> {
    fn round(&self) -> Option<()> {
        let groups = self.groups()?;
        let total: usize = groups.iter().map(|(_, length)| length).sum();
        let step = (total as f64 / THREADS_A_ROUND as f64).max(1.0);
        {
            let last = &mut lock(&self.agent.probes.picks);
            last.tally(self.agent);
            last.share = None;
        }
        // One at random of each stretch. A fixed stride would keep in step with patterns in the order.
        let mut picks = (0..)
            .map(|stretch| ((f64::from(stretch) + fastrand::f64()) * step) as usize)
            .peekable();
        let (mut before, mut count) = (0, 0);
        for (array, length) in groups {
            while let Some(pick) = picks.next_if(|&pick| pick < before + length) {
                // SAFETY: `groups` gives arrays of objects.
                let thread = || unsafe { self.java.element(array, pick - before) };
                count += u32::from(self.java.scope(|| self.capture(thread()?, count)).is_some());
            }
            before += length;
        }
        let taken = &mut lock(&self.agent.probes.picks);
        (taken.count, taken.share) = (count, Some(step));
        Some(())
    }

    /// The threads of each container, as an array and its length.
    fn groups(&self) -> Option<Vec<(Object, usize)>> {
        let (java, mut containers, mut groups) = (self.java, vec![self.root], Vec::new());
        // SAFETY: both getters are a container's and return a stream, whose `toArray` gives objects.
        let list = |container, getter| unsafe {
            let array = java.call(java.call(container, getter)?, self.to_array)?;
            Some((array, java.length(array)))
        };
        while let Some(container) = containers.pop().filter(|_| groups.len() < MOST_CONTAINERS) {
            java.reserve(4)?;
            groups.push(list(container, self.threads)?);
            let (children, count) = list(container, self.children)?;
            java.reserve(count.min(MOST_CONTAINERS))?;
            // SAFETY: as above.
            containers.extend(
                (0..count.min(MOST_CONTAINERS))
                    .filter_map(|index| unsafe { java.element(children, index) }),
            );
        }
        Some(groups)
    }

    fn capture(&self, thread: Object, pick: u32) -> Option<()> {
        let java = self.java;
        java.is_instance(thread, self.virtual_thread).then_some(())?;
        let continuation = java.get(thread, c"cont", c"Ljdk/internal/vm/Continuation;")?;
        // Any call into the VM brings this thread's own references up to date.
        let locate = || {
            java.is_instance(thread, self.virtual_thread);
            self.agent.memory.word(continuation.handle()).unwrap_or(0)
        };
        // SAFETY: it is a thread, and this thread's reference.
        let id = unsafe { self.agent.jvmti.id_of(java.jni, thread.raw()) };
        with_room(self.agent, || capture_unmounted(tag(pick, Role::Hold), id, locate)).ok()
    }
}
