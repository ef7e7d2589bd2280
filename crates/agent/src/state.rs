//! Tells a thread's state from its stack, so that the two always agree and no heap object is read.

use cupper_capture::{Activity, Purpose, Tag};
use cupper_jfr::{Method, State};

/// A wait shows within this many frames: a virtual thread's passes through its scheduler's.
const FRAMES_OF_A_WAIT: usize = 12;

/// `methods` are those of the stack, innermost first.
pub fn state_of<'a>(tag: Tag, methods: impl Iterator<Item = &'a Method>) -> State {
    match (tag.purpose, tag.activity) {
        (Purpose::Monitor | Purpose::NativeLock, _) | (_, Activity::OnMonitor) => State::Blocked,
        (Purpose::Park, _) => State::Parked,
        (_, Activity::Running) => State::Running,
        (_, Activity::InNative) => State::Native,
        (_, Activity::Paused) => State::Stopped,
        (purpose, activity @ (Activity::InVm | Activity::AtSafepoint)) => wait_in(
            methods.filter(|method| method.is_java()).map(|method| (&*method.class, &*method.name)),
            purpose == Purpose::Unmounted,
        )
        .unwrap_or(if activity == Activity::InVm { State::Waiting } else { State::Stopped }),
    }
}

/// Returns `None` if the Java code has not asked for the wait.
fn wait_in<'a>(
    methods: impl Iterator<Item = (&'a str, &'a str)>,
    is_unmounted: bool,
) -> Option<State> {
    let mut methods = methods.take(FRAMES_OF_A_WAIT).peekable();
    let Some(&innermost) = methods.peek() else { return Some(State::Waiting) };
    let is_parked =
        innermost.1 == "park" || is_unmounted && innermost.0 == "jdk/internal/vm/Continuation";
    let reason = |(class, name): (&str, &str)| match class {
        "java/lang/Thread" | "java/lang/VirtualThread" if name.starts_with("sleep") => {
            Some(State::Sleeping)
        }
        "java/lang/VirtualThread" if name == "tryYield" => Some(State::Running),
        "sun/nio/ch/Poller" => Some(State::Native),
        _ => None,
    };
    Some(match innermost {
        _ if is_parked => methods.find_map(reason).unwrap_or(State::Parked),
        ("java/lang/Object", name) if name.starts_with("wait") => State::Waiting,
        // The JDK's own threads, with nothing to do.
        (_, "waitForReferencePendingList" | "takeVirtualThreadListToUnblock") => State::Waiting,
        // Only a monitor unmounts a virtual thread in the middle of other code.
        _ if is_unmounted => State::Blocked,
        _ => reason(innermost)?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const YIELDS: &str = "jdk/internal/vm/Continuation.yield";

    fn state(stack: &[&str], is_unmounted: bool) -> Option<State> {
        wait_in(stack.iter().map(|frame| frame.split_once('.').unwrap()), is_unmounted)
    }

    #[test]
    fn a_park_is_named_for_its_reason() {
        let parks = "java/lang/VirtualThread.park";
        assert_eq!(state(&["sun/misc/Unsafe.park", "App.sleep"], false), Some(State::Parked));
        assert_eq!(state(&[YIELDS, parks, "java/lang/Thread.sleep"], true), Some(State::Sleeping));
        assert_eq!(state(&[YIELDS, parks, "sun/nio/ch/Poller.poll"], true), Some(State::Native));
        assert_eq!(state(&[], false), Some(State::Waiting));
    }

    #[test]
    fn a_wait_in_other_code_is_the_vms_doing_or_a_monitors() {
        assert_eq!(state(&["App.loop", "java/lang/Thread.sleep"], false), None);
        assert_eq!(state(&[YIELDS], false), None);
        assert_eq!(state(&["App.loop"], true), Some(State::Blocked));
    }
}
