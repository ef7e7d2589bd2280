//! HPROF's options, files and commands, as far as they concern `cpu=samples`.
//!
//! A [`Report`] counts hits by trace, and turns them and the threads' comings and goings into the
//! bytes of either layout.

#![forbid(unsafe_code)]

mod binary;
mod command;
mod options;
mod report;
mod text;

pub use command::Command;
pub use options::{BadOption, Destination, Options, USAGE, instead_of};
pub use report::{Frame, Layout, Moment, Report, Thread};
