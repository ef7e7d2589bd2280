//! Gives threads their perf events for `cpu`, and counts the CPU time that no sample has reached as lost.

use std::sync::Mutex;

use cupper_capture::{Tag, cpu_time_of};

use super::{NO_SAMPLE_REACHED, SIGNAL_BLOCKED, Threads, note_slot_change};
use crate::contain::lock;
use crate::cpu_events::{OpenCpuEvent, get_max_event_count};
use crate::patrol::{cpu_calibration, get_clock_tolerance, is_blocking_signals};

const FOUND_LATE: &str = "thread found late";
/// An event's period varies by a third, and its clock differs slightly from the thread's.
const EVENT_TOLERANCE_IN_PERIODS: u64 = 3;

impl Threads {
    /// Opens events for the threads that may have one, and leaves those that events cannot serve to the
    /// wall clock. Called once per flush, on the worker.
    pub fn update_cpu_events(threads: &Mutex<Self>) {
        if lock(threads).period.is_none() {
            return;
        }
        let max_count = get_max_event_count();
        let mut all = lock(threads);
        all.max_cpu_event_count = max_count;
        let has_room = all.cpu_event_count < max_count;
        let candidates = all.live.iter().filter(|(_, live)| has_room || live.cpu_event.is_some());
        let tids: Vec<i32> = candidates.map(|(&tid, _)| tid).collect();
        drop(all);
        for tid in tids {
            let has_unaccounted_time = lock(threads).has_unaccounted_event_time(tid);
            // A long system call delays the signal too, and its sample then gets the time.
            let is_blocking = has_unaccounted_time && is_blocking_signals(tid);
            lock(threads).update_cpu_event(tid, is_blocking);
        }
    }

    /// Counts the unreached time of all threads, at the end of a recording.
    pub fn record_all_unreached_cpu(&mut self) {
        if self.period.is_some() {
            let tids: Vec<i32> = self.live.keys().copied().collect();
            tids.into_iter().for_each(|tid| self.record_unreached_cpu(tid));
        }
    }

    fn has_unaccounted_event_time(&self, tid: i32) -> bool {
        self.live.get(&tid).is_some_and(|live| {
            live.cpu_event.is_some()
                && cpu_time_of(tid).is_some_and(|time| live.slot.exceeds_cpu_tolerance(time))
        })
    }

    fn update_cpu_event(&mut self, tid: i32, is_blocking: bool) {
        let Some(live) = self.live.get_mut(&tid) else { return };
        live.is_blocking_signals |= is_blocking;
        if live.cpu_event.is_none() {
            self.open_cpu_event(tid);
        } else if is_blocking {
            self.record_cpu_loss(tid, SIGNAL_BLOCKED);
            self.close_cpu_event(tid);
        } else if !live.slot.has_cpu_event() {
            self.close_cpu_event(tid);
        }
    }

    /// For a thread that is new to the table. The wall clock samples it until the next flush, since opening and
    /// closing an event would cost a short-lived thread far more.
    pub(super) fn start_cpu_sampling(&mut self, tid: i32) {
        let Some(live) = self.live.get_mut(&tid).filter(|_| self.period.is_some()) else { return };
        // Its clock started at zero while `cpu` was being sampled.
        live.slot.take_unaccounted_cpu(0);
        if !live.reports_exit {
            live.is_blocking_signals = is_blocking_signals(tid);
            self.record_cpu_loss(tid, FOUND_LATE);
        }
        self.reset_cpu_account(tid, false);
    }

    /// Samples the thread at the present period from now on. Its sampling error so far, which is zero on
    /// average, is not carried over.
    pub(super) fn restart_cpu_sampling(&mut self, tid: i32) {
        let Some(period) = self.period else { return self.close_cpu_event(tid) };
        let has_event = self.live.get(&tid).is_some_and(|live| live.cpu_event.is_some());
        self.reset_cpu_account(tid, has_event);
        match self.live.get(&tid).and_then(|live| live.cpu_event.as_ref()) {
            Some(event) => event.restart(period),
            None => self.open_cpu_event(tid),
        }
    }

    fn reset_cpu_account(&mut self, tid: i32, has_event: bool) {
        let (Some(live), Some(period)) = (self.live.get(&tid), self.period) else { return };
        let cpu_time = cpu_time_of(tid).unwrap_or(0);
        live.slot.take_unaccounted_cpu(cpu_time);
        cpu_calibration::reset_reading(live.slot, cpu_time);
        let period = period.as_nanos() as u64;
        let tolerance = if has_event {
            EVENT_TOLERANCE_IN_PERIODS * period
        } else {
            get_clock_tolerance(period)
        };
        live.slot.set_cpu_tolerance(tolerance);
    }

    fn open_cpu_event(&mut self, tid: i32) {
        let (Some(live), Some(period)) = (self.live.get(&tid), self.period) else { return };
        let slot = live.slot;
        if self.cpu_event_count >= self.max_cpu_event_count
            || live.is_blocking_signals
            || slot.is_deferred_to_tick()
        {
            return;
        }
        let Some(event) =
            OpenCpuEvent::open(slot, tid, period, || self.reset_cpu_account(tid, true))
        else {
            // Until the next flush, unless the thread has merely ended.
            if cpu_time_of(tid).is_some() {
                self.max_cpu_event_count = 0;
            }
            return;
        };
        self.live.entry(tid).and_modify(|live| live.cpu_event = Some(event));
        self.cpu_event_count += 1;
        note_slot_change();
    }

    pub(super) fn close_cpu_event(&mut self, tid: i32) {
        if let Some(live) = self.live.get_mut(&tid)
            && live.cpu_event.take().is_some()
        {
            cpu_calibration::reset_reading(live.slot, cpu_time_of(tid).unwrap_or(0));
            self.cpu_event_count -= 1;
            note_slot_change();
        }
    }

    /// Counts the thread's unaccounted CPU time as lost, if sampling error cannot explain it.
    pub(super) fn record_unreached_cpu(&mut self, tid: i32) {
        let Some((live, cpu_time)) = self.live.get(&tid).zip(cpu_time_of(tid)) else { return };
        if live.slot.exceeds_cpu_tolerance(cpu_time) {
            self.record_cpu_loss(tid, NO_SAMPLE_REACHED);
        } else if live.cpu_event.is_none() {
            cpu_calibration::add_reading(live.slot, cpu_time);
        }
    }

    fn record_cpu_loss(&mut self, tid: i32, cause: &'static str) {
        let Some((live, cpu_time)) = self.live.get(&tid).zip(cpu_time_of(tid)) else { return };
        let weight = live.slot.take_unaccounted_cpu(cpu_time);
        cpu_calibration::reset_reading(live.slot, cpu_time);
        if weight > 0 {
            live.slot.note_sampled();
            self.losses.push((Tag { thread: live.number, weight, ..Tag::default() }, cause));
        }
    }
}
