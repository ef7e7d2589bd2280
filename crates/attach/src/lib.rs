//! Finds JVMs, reaches into their namespaces, and loads the agent. It needs no JDK tools.
//!
//! Root may be attaching to a JVM whose user is hostile, so nothing of that user's is trusted: paths
//! are resolved inside the JVM's own root, files there are made under its user's identity, each
//! socket must be answered by the JVM's own process, and every read has a limit and a deadline.

mod arrivals;
mod command_line;
mod connection;
mod hotspot;
mod jvm;
mod library;
mod status;
mod territory;

pub use arrivals::Arrivals;
pub use command_line::name as name_in_command;
pub use connection::Connection;
pub use hotspot::check_attachable;
pub use jvm::Jvm;
pub use library::{Library, LoadedAgent};
pub use territory::Territory;
