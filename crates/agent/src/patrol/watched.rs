//! One thread, as the patrol sees it.

use std::sync::atomic::Ordering;
use std::time::Instant;

use cupper_capture::{
    Activity, Moment, Purpose, Refusal, RenameDetector, Role, SampleRequester, Slot, Tag,
    capture_blocked, cpu_time_of, cycles, labels_version, push_tally,
};
use cupper_hotspot::{Imprint, ThreadState};
use cupper_snapshot::Memory;

use super::kernel::{self, Doing};
use super::{Ledger, Spent};
use crate::contain::lock;
use crate::threads::{NO_SAMPLE_REACHED, QUEUE_FULL, SIGNAL_BLOCKED, Threads, slots_made};
use crate::{Agent, clock};

/// The samplers that see the same thread in round after round.
const REPEATING: [Purpose; 2] = [Purpose::Wall, Purpose::Runnable];
/// A thread that moves while it is copied may have blocked again, and a signal would then wake it.
const COPY_RETRIES: u32 = 2;
/// In nanoseconds. A wait in the VM that is older when a pause begins is no wait for that collection.
const MAX_WAIT_BEFORE_PAUSE: u64 = 500_000_000;

pub struct Watched {
    pub number: u32,
    pub tid: i32,
    pub slot: &'static Slot,
    /// Its CPU time at the last look.
    cpu: u64,
    /// For each of [`REPEATING`].
    runs: [Option<Run>; REPEATING.len()],
    /// Of the stack that its runs hold.
    imprint: Option<Imprint>,
    may_have_imprint: bool,
    /// The version of its labels then. A thread can come back to the same stack for another request.
    labels: u64,
    rename_detector: RenameDetector,
    requester: Option<SampleRequester>,
    has_reported_no_timer: bool,
    is_jfrs: Option<bool>,
    account: Option<Box<Account>>,
}

/// Samples in a row that have one stack.
#[derive(Clone, Copy)]
struct Run {
    /// The thread's CPU time all along.
    cpu: u64,
    count: u32,
    weight: u64,
    activity: Activity,
    /// Not so for a virtual thread whose frames a collector was moving.
    is_whole: bool,
    /// Whether a collection was in its pause when the run began.
    began_in_pause: bool,
    /// The weight of all its samples.
    age: u64,
}

impl Run {
    /// Whether a new capture of the unmoved thread would be the same. A pause begins a little after its
    /// threads have stopped. When it ends they go on, or can be read whole.
    fn is_current(&self, agent: &Agent) -> bool {
        let depends_on_pause = match self.activity {
            Activity::Paused | Activity::AtSafepoint => true,
            Activity::InVm => self.age < MAX_WAIT_BEFORE_PAUSE,
            _ => false,
        };
        (self.is_whole || agent.is_pausing())
            && (!depends_on_pause || self.began_in_pause == agent.is_pausing())
    }
}

/// How a thread can be captured.
enum SchedulingState {
    /// By a signal, which the thread handles without leaving a wait.
    Signalable(Activity),
    /// From outside, with the stack pointer and pc of its system call if they are needed and known.
    Blocked(Activity, Option<(u64, u64)>),
}

/// Where the kernel's figures stood when the thread's time was last accounted for.
struct Account {
    at: Instant,
    cpu: u64,
    queued: Option<u64>,
}

impl Watched {
    pub fn new(slot: &'static Slot, number: u32, tid: i32) -> Self {
        Self {
            number,
            tid,
            slot,
            cpu: 0,
            runs: [None; _],
            imprint: None,
            may_have_imprint: false,
            labels: 0,
            rename_detector: RenameDetector::default(),
            requester: None,
            has_reported_no_timer: false,
            is_jfrs: None,
            account: None,
        }
    }

    /// The address of its `JavaThread`, if Java code can see it.
    pub fn java_thread(&self, agent: &Agent) -> Option<u64> {
        (!self.slot.stack().is_empty()).then(|| agent.layout.thread_of(self.slot.anchor()))
    }

    pub fn state(&self, agent: &Agent) -> Option<ThreadState> {
        agent.layout.thread_state(&agent.memory, self.java_thread(agent)?, self.slot.stack().end)
    }

    /// Whether the VM says that it waits.
    pub fn is_blocked(&self, agent: &Agent) -> bool {
        is_blocked_state(self.state(agent))
    }

    /// Whether it has left Java code through a frame that is still there.
    pub fn has_anchor(&self, agent: &Agent) -> bool {
        agent.memory.word(self.slot.anchor()).is_ok_and(|sp| self.slot.stack().contains(&sp))
    }

    /// Whether it belongs to the JDK's recorder, which leaves its own threads out.
    pub fn is_jfrs(&mut self, agent: &Agent) -> bool {
        *self.is_jfrs.get_or_insert_with(|| {
            Threads::identity(&agent.threads, self.number).name.starts_with("JFR ")
        })
    }

    /// Starts to load what its next sample will read.
    #[inline]
    pub fn prefetch(&self, agent: &Agent) {
        self.imprint.inspect(|imprint| imprint.prefetch(&agent.memory));
    }

    /// Takes a sample of it, whatever it does.
    #[inline]
    pub fn sample(&mut self, agent: &Agent, purpose: Purpose, weight: u64, ledger: &mut Ledger) {
        let index = REPEATING.iter().position(|&repeating| repeating == purpose);
        let is_renamed = purpose == Purpose::Wall && self.rename_detector.detect_rename(self.slot);
        let run = index.and_then(|index| self.runs[index].as_mut()).filter(|_| !is_renamed);
        let is_imprinted = run.is_some()
            && labels_version(self.slot.java_id()) == self.labels
            && self
                .imprint
                .is_some_and(|imprint| imprint.matches(&agent.memory, &mut ledger.scratch.0));
        let Some(cpu) = (if is_imprinted { Some(self.cpu) } else { cpu_time_of(self.tid) }) else {
            return;
        };
        let is_same_time = |run_cpu| run_cpu == cpu && !clock::has_coarse_cpu_clocks();
        match run {
            Some(run) if (is_imprinted || is_same_time(run.cpu)) && run.is_current(agent) => {
                run.count += 1;
                run.weight += weight;
                run.age += weight;
                // A collection may have changed the references in its frames.
                if !is_imprinted && self.may_have_imprint {
                    self.take_imprint(agent, cpu);
                }
            }
            _ => self.sample_afresh(
                agent,
                Tag { count: 1, weight, ..self.tag(purpose) },
                cpu,
                index,
                COPY_RETRIES,
                ledger,
            ),
        }
    }

    fn take_imprint(&mut self, agent: &Agent, cpu: u64) {
        self.labels = labels_version(self.slot.java_id());
        let platform_thread = self.java_thread(agent).filter(|_| self.slot.entry().is_none());
        let imprint = platform_thread.and_then(|thread| {
            Imprint::take(&agent.memory, &agent.layout, thread, self.slot.stack().end)
        });
        self.imprint = imprint.filter(|_| {
            self.runs.iter().flatten().all(|run| run.cpu == cpu) && self.is_unmoved(cpu)
        });
        self.may_have_imprint = self.imprint.is_some();
    }

    fn sample_afresh(
        &mut self,
        agent: &Agent,
        tag: Tag,
        cpu: u64,
        run: Option<usize>,
        attempts_left: u32,
        ledger: &mut Ledger,
    ) {
        (self.imprint, self.may_have_imprint) = (None, true);
        self.tally(agent, tag.purpose, Role::LastTally, ledger);
        self.cpu = cpu;
        if tag.purpose == Purpose::Wall && self.account.is_none() {
            self.account = Some(Box::new(Account {
                at: Instant::now(),
                cpu,
                queued: kernel::time_in_queue(self.tid),
            }));
        }
        let began_in_pause = agent.is_pausing();
        let (activity, waiting_at) = match self.get_scheduling_state(agent, began_in_pause, ledger)
        {
            SchedulingState::Blocked(activity, waiting_at) => (activity, waiting_at),
            SchedulingState::Signalable(activity) => {
                let activity =
                    if tag.purpose == Purpose::Wall { activity } else { Activity::Running };
                return self.request_sample(agent, tag.purpose, activity, tag.weight, ledger);
            }
        };
        let is_coarse = clock::has_coarse_cpu_clocks();
        if is_coarse && run.is_some() {
            self.take_imprint(agent, cpu);
        }
        let position = is_coarse.then(|| self.get_position(agent));
        let is_unmoved = || {
            self.is_unmoved(cpu)
                && position.is_none_or(|position| position == self.get_position(agent))
        };
        let held =
            Tag { activity, role: if run.is_some() { Role::Hold } else { Role::Sample }, ..tag };
        match with_room(agent, || {
            capture_blocked(self.slot, held, Moment::Any, waiting_at, is_unmoved)
        }) {
            Ok(is_whole) => {
                if let Some(index) = run {
                    let Tag { count, weight, .. } = tag;
                    self.runs[index] = Some(Run {
                        cpu,
                        count,
                        weight,
                        activity,
                        is_whole,
                        began_in_pause,
                        age: weight,
                    });
                    agent.patrol.awaits_end_of_pause.fetch_or(!is_whole, Ordering::Relaxed);
                }
            }
            Err(Refusal::Moved) if attempts_left > 0 => {
                let Some(cpu) = cpu_time_of(self.tid) else { return };
                self.sample_afresh(agent, tag, cpu, run, attempts_left - 1, ledger);
            }
            Err(Refusal::Moved) => {
                self.request_sample(agent, tag.purpose, Activity::Running, tag.weight, ledger)
            }
            Err(Refusal::QueueFull) => self.lose(tag, QUEUE_FULL, ledger),
            Err(Refusal::NoJavaFrame) => self.lose(tag, "no frame to start from", ledger),
        }
    }

    /// Gives its runs a whole stack in place of a partial one.
    pub fn look_again_after_pause(&mut self) {
        for (index, purpose) in REPEATING.into_iter().enumerate() {
            let Some(run) = self.runs[index].filter(|run| !run.is_whole) else { continue };
            let held = Tag { role: Role::Hold, activity: run.activity, ..self.tag(purpose) };
            let is_unmoved = || self.is_unmoved(run.cpu);
            let result = capture_blocked(self.slot, held, Moment::EndOfPause, None, is_unmoved);
            self.runs[index] = Some(Run { is_whole: result == Ok(true), ..run });
        }
    }

    /// Whether its CPU time still is `cpu`. A thread that is ending gives up its slot first, and the
    /// stack there may be another's by now.
    fn is_unmoved(&self, cpu: u64) -> bool {
        cpu_time_of(self.tid) == Some(cpu) && self.slot.thread().0 == self.number
    }

    /// Its state and the stack pointer of its last Java frame.
    fn get_position(&self, agent: &Agent) -> (Option<ThreadState>, Option<u64>) {
        (self.state(agent), agent.memory.word(self.slot.anchor()).ok())
    }

    fn get_scheduling_state(
        &self,
        agent: &Agent,
        is_pausing: bool,
        ledger: &mut Ledger,
    ) -> SchedulingState {
        let state = self.state(agent);
        let has_anchor = self.has_anchor(agent);
        let activity = match state {
            Some(ThreadState::Native) => Activity::InNative,
            Some(ThreadState::OnMonitor) => Activity::OnMonitor,
            Some(ThreadState::Held) if has_anchor && is_pausing => Activity::Paused,
            // Or else it waits for one of the VM's locks, whose owner is in the VM's code.
            Some(ThreadState::Held)
                if has_anchor
                    && !*ledger.has_thread_in_vm.get_or_insert_with(|| has_thread_in_vm(agent)) =>
            {
                Activity::AtSafepoint
            }
            _ if is_pausing => Activity::AtSafepoint,
            _ => Activity::InVm,
        };
        if is_blocked_state(state) && has_anchor {
            return SchedulingState::Blocked(activity, None);
        }
        let is_in_java = state == Some(ThreadState::Java);
        if is_in_java && !self.is_unmoved(self.cpu) {
            return SchedulingState::Signalable(Activity::Running);
        }
        match kernel::doing(self.tid) {
            // No signal ends a wait for a page. It is handled afterwards, at the faulting instruction.
            Some(Doing::Faulting) if !has_anchor => SchedulingState::Signalable(Activity::InNative),
            Some(Doing::Faulting) => SchedulingState::Blocked(Activity::InNative, None),
            Some(Doing::Waiting(at)) if !is_in_java => SchedulingState::Blocked(activity, at),
            _ => SchedulingState::Signalable(Activity::Running),
        }
    }

    /// Has it capture itself. It must just have been seen runnable, or in a page fault.
    pub fn request_sample(
        &mut self,
        agent: &Agent,
        purpose: Purpose,
        activity: Activity,
        weight: u64,
        ledger: &mut Ledger,
    ) {
        let create = || {
            let requester = SampleRequester::new(self.slot, self.number, self.tid);
            requester.map(|requester| requester.with_coarse_clock(clock::has_coarse_cpu_clocks()))
        };
        let requester = self.requester.take().map_or_else(create, Ok);
        match requester {
            // This fails if the thread has ended, and then the request is cancelled.
            Ok(requester) => {
                _ = self.requester.insert(requester).request(purpose, activity, weight)
            }
            Err(error) => {
                self.record_loss(purpose, 1, weight, "no timer", ledger);
                let has_ended = error.0 == libc::EINVAL;
                if !has_ended && !std::mem::replace(&mut self.has_reported_no_timer, true) {
                    let error = clock::os_error(error);
                    lock(&agent.threads).note_unsampled(format!(
                        "they got no timer: {error}. Each counts against `ulimit -i`"
                    ));
                }
            }
        }
    }

    pub fn requester(&self) -> Option<&SampleRequester> {
        self.requester.as_ref()
    }

    /// Queues what its runs have gathered, and notes where its time has gone.
    pub fn report(&mut self, agent: &Agent, ledger: &mut Ledger) {
        REPEATING.into_iter().for_each(|purpose| self.tally(agent, purpose, Role::Tally, ledger));
        let Some(account) = &mut self.account else { return };
        let cpu = cpu_time_of(self.tid).unwrap_or(self.cpu);
        let queued =
            if cpu != account.cpu { kernel::time_in_queue(self.tid) } else { account.queued };
        let before = std::mem::replace(&mut **account, Account { at: Instant::now(), cpu, queued });
        self.cpu = cpu;
        ledger.spent.push(Spent {
            thread: self.number,
            wall: (account.at - before.at).as_nanos() as u64,
            cpu: cpu.saturating_sub(before.cpu),
            queued: queued.zip(before.queued).map(|(now, before)| now.saturating_sub(before)),
        });
    }

    /// Counts its pending samples as lost.
    pub fn call_off(&self, ledger: &mut Ledger) {
        self.cancel_blocked_requests(ledger);
        self.cancel_requests(NO_SAMPLE_REACHED, ledger);
    }

    /// Likewise if it blocks the signal, since they would be charged to the code that unblocks it.
    pub fn cancel_blocked_requests(&self, ledger: &mut Ledger) {
        if self.requester.as_ref().is_some_and(SampleRequester::has_pending)
            && kernel::is_blocking_signals(self.tid)
        {
            self.cancel_requests(SIGNAL_BLOCKED, ledger);
        }
    }

    fn cancel_requests(&self, cause: &'static str, ledger: &mut Ledger) {
        let Some(requester) = &self.requester else { return };
        for purpose in Purpose::CLOCKED {
            if let Some((count, weight)) = requester.cancel(purpose) {
                self.record_loss(purpose, count, weight, cause, ledger);
            }
        }
    }

    /// Ends its runs and its account, when it has ended or the samplers change.
    pub fn finish(mut self, agent: &Agent, ledger: &mut Ledger) {
        REPEATING
            .into_iter()
            .for_each(|purpose| self.tally(agent, purpose, Role::LastTally, ledger));
        self.report(agent, ledger);
        self.call_off(ledger);
    }

    /// Queues what the run for `purpose` has gathered, if there is one.
    pub fn tally(&mut self, agent: &Agent, purpose: Purpose, role: Role, ledger: &mut Ledger) {
        let Some(index) = REPEATING.iter().position(|&repeating| repeating == purpose) else {
            return;
        };
        let Some(run @ Run { count, weight, .. }) = self.runs[index] else { return };
        self.runs[index] = (role == Role::Tally).then_some(Run { count: 0, weight: 0, ..run });
        let tag = Tag { role, count, weight, ..self.tag(purpose) };
        if with_room(agent, || push_tally(tag, weight)).is_err() {
            self.lose(tag, QUEUE_FULL, ledger);
        }
    }

    fn tag(&self, purpose: Purpose) -> Tag {
        Tag { thread: self.number, purpose, cycles: cycles(), ..Tag::default() }
    }

    pub fn record_loss(
        &self,
        purpose: Purpose,
        count: u32,
        weight: u64,
        cause: &'static str,
        ledger: &mut Ledger,
    ) {
        self.lose(Tag { count, weight, ..self.tag(purpose) }, cause, ledger);
    }

    fn lose(&self, tag: Tag, cause: &'static str, ledger: &mut Ledger) {
        self.slot.note_sampled();
        ledger.losses.push((tag, cause));
    }
}

fn is_blocked_state(state: Option<ThreadState>) -> bool {
    matches!(state, Some(ThreadState::OnMonitor | ThreadState::Waiting | ThreadState::Held))
}

fn has_thread_in_vm(agent: &Agent) -> bool {
    (0..slots_made()).map_while(Slot::at).any(|slot| {
        let thread = agent.layout.thread_of(slot.anchor());
        slot.thread().0 != 0
            && agent.layout.thread_state(&agent.memory, thread, slot.stack().end)
                == Some(ThreadState::Vm)
    })
}

/// Unlike a handler, a thread of ours can make room in the queue.
pub fn with_room<T>(
    agent: &Agent,
    mut push: impl FnMut() -> Result<T, Refusal>,
) -> Result<T, Refusal> {
    match push() {
        Err(Refusal::QueueFull) => {
            agent.resolver.drain();
            push()
        }
        result => result,
    }
}
