//! Options, and the messages between the command line and the agent.

#![forbid(unsafe_code)]

mod channel;
mod events;
mod file_name;
mod interval;
mod messages;
mod options;
mod ring;
mod values;
mod words;

pub use channel::{Channel, Listener, get_pid_namespace, peer_of, socket_name};
pub use events::{Event, Pace};
pub use file_name::{expand_file_name, unused_stem};
pub use interval::Interval;
pub use messages::{Files, Greeting, LoadFailure, PROTOCOL, RecordingStatus, Reply, Request};
pub use options::{Destination, Look, Options, SPOOL_OUTPUT};
pub use ring::{Keep, create_ring};
pub use values::{
    Budget, DEEPEST, ThreadFilter, matcher, parse_depth, parse_duration, parse_every, parse_label,
    parse_memory, parse_name,
};

pub use words::{Action, Command};

/// Why an option was refused, in words for its user.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct BadOption(String);

/// Returns a [`BadOption`] with this text.
macro_rules! refuse {
    ($($text:tt)*) => { return Err($crate::BadOption(format!($($text)*))) };
}
use refuse;
