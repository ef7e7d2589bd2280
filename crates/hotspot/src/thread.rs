//! What a `JavaThread` says of itself (`share/runtime/javaThread.hpp`, `osThread.hpp`).

use std::ops::Range;

use cupper_snapshot::{Fault, Heap, Memory};

use crate::{Layout, Unsupported, VmStructs};

/// Of `ThreadState`.
const RUNNABLE: u32 = 2;
const MONITOR_WAIT: u32 = 3;
/// Within `Thread.sleep`, but before or after the wait itself.
const SLEEPING: u32 = 7;

#[derive(Clone, Debug)]
pub(crate) struct ThreadLayout {
    pub anchor: u64,
    stack_base: u64,
    stack_size: u64,
    state: u64,
    state_values: StateValues,
    poll: Option<u64>,
    osthread: u64,
    thread_id: u64,
    os_state: u64,
    interrupted: Option<u64>,
    object: Option<u64>,
    /// Where a thread has the monitor that it waits for, and where that has its owner.
    pending_monitor: Option<(u64, u64)>,
    monitors_hold_ids: bool,
}

/// The values of `JavaThreadState`, which JDK 28 has renumbered.
#[derive(Clone, Copy, Debug)]
pub struct StateValues {
    /// `_thread_in_Java`.
    pub in_java: u32,
    /// `_thread_in_native`.
    pub in_native: u32,
    blocked: u32,
}

impl StateValues {
    /// A replay fixture may lack the table of constants. The defaults are the values of JDK 8 to 27.
    fn new(vm: &VmStructs) -> Self {
        let get_value = |name, default| vm.find(name).map_or(default, |value| value as u32);
        Self {
            in_java: get_value("_thread_in_Java", 8),
            in_native: get_value("_thread_in_native", 4),
            blocked: get_value("_thread_blocked", 10),
        }
    }
}

/// Who owns a lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Holder {
    /// The thread with this Java id.
    Id(u64),
    /// The thread that has its `JavaThread` or its stack at this address.
    Address(u64),
}

/// What does not change in a Java thread.
#[derive(Clone, Debug)]
pub struct JavaThread {
    /// Its Linux thread id.
    pub tid: i32,
    /// The bounds of its stack.
    pub stack: Range<u64>,
    /// The address of its `JavaFrameAnchor`.
    pub anchor: u64,
}

/// Where a Java thread is, by the VM's account.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ThreadState {
    /// In Java code.
    Java,
    /// In a native method, whether that computes or waits.
    Native,
    /// In the VM's own code, or between two states.
    Vm,
    /// Waiting to enter a monitor.
    OnMonitor,
    /// In `wait`, `park` or `sleep`, or on one of the VM's conditions.
    Waiting,
    /// Ready to go on, but for the VM: at a safepoint, or on one of its locks.
    Held,
}

impl ThreadLayout {
    pub fn new(vm: &VmStructs) -> Result<Self, Unsupported> {
        // JDK 8 leaves the state out, but describes the field after it.
        let before_interrupted = |_| vm.get("OSThread::_interrupted").map(|offset| offset - 4);
        Ok(Self {
            anchor: vm.get("JavaThread::_anchor")?,
            stack_base: vm.get("JavaThread::_stack_base|Thread::_stack_base")?,
            stack_size: vm.get("JavaThread::_stack_size|Thread::_stack_size")?,
            state: vm.get("JavaThread::_thread_state")?,
            state_values: StateValues::new(vm),
            poll: vm.find("JavaThread::_saved_exception_pc"),
            osthread: vm.get("JavaThread::_osthread|Thread::_osthread")?,
            thread_id: vm.get("OSThread::_thread_id")?,
            os_state: vm.get("OSThread::_state").or_else(before_interrupted)?,
            interrupted: vm.find("OSThread::_interrupted"),
            object: vm.find("JavaThread::_threadObj"),
            pending_monitor: vm
                .find("JavaThread::_current_pending_monitor|Thread::_current_pending_monitor")
                .zip(vm.find("ObjectMonitor::_owner")),
            monitors_hold_ids: vm.find("JavaThread::_monitor_owner_id").is_some(),
        })
    }
}

impl Layout {
    /// Where the VM's `Thread` at `address` has its anchor, if it is a `JavaThread`.
    pub fn anchor_of(&self, address: u64) -> u64 {
        address.wrapping_add(self.thread.anchor)
    }

    /// The `JavaThread` that has its anchor at `anchor`.
    pub fn thread_of(&self, anchor: u64) -> u64 {
        anchor.wrapping_sub(self.thread.anchor)
    }

    /// How far beyond its anchor a `JavaThread` has the pc of the last safepoint poll that stopped it.
    pub fn poll_field(&self) -> Option<u16> {
        self.thread.poll?.checked_sub(self.thread.anchor)?.try_into().ok()
    }

    /// Where the `JavaThread` at `address` has its `JavaThreadState`.
    pub fn state_address(&self, address: u64) -> u64 {
        address.wrapping_add(self.thread.state)
    }

    /// Returns the values that the field at [`state_address`](Self::state_address) can have.
    pub fn get_state_values(&self) -> StateValues {
        self.thread.state_values
    }

    pub(crate) fn os_state_address(
        &self,
        memory: &impl Memory,
        address: u64,
    ) -> Result<u64, Fault> {
        Ok(memory
            .word(address.wrapping_add(self.thread.osthread))?
            .wrapping_add(self.thread.os_state))
    }

    /// Whether the `JavaThread` at `address` has its interrupt flag set. From JDK 14 on, that is in
    /// its `java.lang.Thread`, for which `in_heap` has the JNI field ids of `eetop` and of the flag.
    pub fn is_interrupted(
        &self,
        memory: &impl Memory,
        address: u64,
        in_heap: Option<(Heap, (u64, u64))>,
    ) -> bool {
        let pointer = |offset| memory.word(address.wrapping_add(offset)).ok();
        let in_os_thread = || {
            memory.u8(pointer(self.thread.osthread)?.wrapping_add(self.thread.interrupted?)).ok()
        };
        let in_object = || {
            let (heap, (eetop_id, flag_id)) = in_heap?;
            let [eetop, flag] = [eetop_id, flag_id].map(|field_id| self.decode_field_id(field_id));
            let object = heap.root(memory, pointer(self.thread.object?)?)?;
            (memory.word(object + eetop) == Ok(address)).then(|| memory.u8(object + flag).ok())?
        };
        in_os_thread().or_else(in_object) == Some(1)
    }

    /// Who owns the monitor that the `JavaThread` at `address` is about to wait for, if the VM knows
    /// (`share/runtime/objectMonitor.hpp`).
    #[inline]
    pub fn holder_of_pending_monitor(&self, memory: &impl Memory, address: u64) -> Option<Holder> {
        const FIRST_OWNER: u64 = 3;
        let (pending, owner) = self.thread.pending_monitor?;
        let monitor =
            memory.word(address.wrapping_add(pending)).ok().filter(|&monitor| monitor != 0)?;
        let owner =
            memory.word(monitor.wrapping_add(owner)).ok().filter(|&owner| owner >= FIRST_OWNER)?;
        Some(if self.thread.monitors_hold_ids { Holder::Id(owner) } else { Holder::Address(owner) })
    }

    /// Reads the `JavaThread` at `address`.
    pub fn java_thread(&self, memory: &impl Memory, address: u64) -> Result<JavaThread, Fault> {
        let field = |offset| memory.word(address.wrapping_add(offset));
        let base = field(self.thread.stack_base)?;
        Ok(JavaThread {
            tid: memory.u32(field(self.thread.osthread)?.wrapping_add(self.thread.thread_id))?
                as i32,
            stack: base.saturating_sub(field(self.thread.stack_size)?)..base,
            anchor: self.anchor_of(address),
        })
    }

    /// The state of the `JavaThread` at `address`, if that still is the one whose stack ends at
    /// `stack_end`. A thread that detaches from the VM outlives it.
    pub fn thread_state(
        &self,
        memory: &impl Memory,
        address: u64,
        stack_end: u64,
    ) -> Option<ThreadState> {
        let field = |offset| address.wrapping_add(offset);
        (stack_end != 0 && memory.word(field(self.thread.stack_base)) == Ok(stack_end))
            .then_some(())?;
        let os_state = || memory.u32(self.os_state_address(memory, address)?);
        let values = self.thread.state_values;
        Some(match memory.u32(field(self.thread.state)).ok()? {
            state if state == values.in_java => ThreadState::Java,
            state if state == values.in_native => ThreadState::Native,
            state if state == values.blocked => match os_state().ok()? {
                MONITOR_WAIT => ThreadState::OnMonitor,
                RUNNABLE | SLEEPING => ThreadState::Held,
                _ => ThreadState::Waiting,
            },
            _ => ThreadState::Vm,
        })
    }
}
