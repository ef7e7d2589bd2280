//! What the command line and the agent say to each other.
//!
//! The command line opens every file and sends it along, so the agent needs no access to the caller's
//! folders, and the caller never opens a path that the JVM's user has chosen.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Changes whenever a message does. Only [`Greeting`] must stay as it is.
pub const PROTOCOL: u32 = 2;

/// The agent's first message on each connection.
#[derive(Debug, Serialize, Deserialize)]
pub struct Greeting {
    /// Its [`PROTOCOL`].
    pub protocol: u32,
    /// The version of cupper that it came with.
    pub version: String,
}

/// What `Agent_OnAttach` returns when it fails. The JVM passes on nothing but this number.
#[derive(Clone, Copy, Debug)]
pub enum LoadFailure {
    /// The JVM's layout is not understood.
    Unsupported = 101,
    /// The control socket could not be made.
    CannotListen = 102,
    /// The VM is still starting; ask again.
    TooEarly = 103,
    /// Anything else.
    Other = 104,
}

/// Describes the files that come with a request: first those of the recording, then one per result.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Files {
    /// Where the recording is, for people.
    pub place: String,
    /// The names of the files that are derived from it when it ends.
    pub results: Vec<String>,
    /// Whether the user has named the recording or any result.
    pub is_users: bool,
}

impl Files {
    /// The names of what the user gets in the end.
    pub fn names(&self) -> String {
        if self.results.is_empty() { self.place.clone() } else { self.results.join(", ") }
    }
}

/// What the agent can be asked.
#[derive(Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Request {
    /// Answered by [`Reply::Status`].
    Status,
    /// Starts a recording from an agent string, into `files` if there are any. One that is `tied`
    /// ends when the connection does.
    Start { options: String, files: Option<Files>, tied: bool },
    /// Changes a recording by some words of an agent string, and pauses it or lets it go on.
    Set { name: String, words: String, is_paused: bool },
    /// Ends a recording's files, and goes on in new ones.
    Rotate { name: String, files: Files },
    /// Flushes a recording and sends its files, none of which is written over until the next request.
    Dump { name: String },
    /// Ends a recording, and sends its files.
    Stop { name: String },
}

/// The answer to a [`Request`].
#[derive(Debug, Serialize, Deserialize)]
#[allow(clippy::large_enum_variant)]
pub enum Reply {
    /// The recordings that are running, and the last few that have ended.
    Status(Vec<RecordingStatus>),
    /// The recording that the request was about.
    Done(RecordingStatus),
    /// Why not.
    Refused(String),
}

/// How a recording is doing.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RecordingStatus {
    /// Unique among those that are running.
    pub name: String,
    /// How long it has run.
    pub age: Duration,
    /// What it samples by a clock, and how often. None while it is paused.
    pub periods: Vec<(String, Duration)>,
    /// Likewise what else it samples, such as `alloc every 512KiB`.
    pub triggers: Vec<String>,
    /// Whether its budget makes it sample less often than was asked.
    pub is_slowed: bool,
    /// How much it holds, if not all.
    pub keep: Option<String>,
    /// Its files.
    pub files: Files,
    /// How many samples it has taken.
    pub samples: u64,
    /// Its trust lines so far, one for each kind of sample.
    pub trust: Vec<String>,
    /// Whether it ends with the command that started it.
    pub is_tied: bool,
    /// Whether it is still running.
    pub is_running: bool,
    /// What went wrong, if anything did.
    pub problem: Option<String>,
}
