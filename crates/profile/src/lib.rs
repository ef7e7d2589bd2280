//! Samples as interned stacks. Every output starts from a [`Profile`], which a [`Loader`] fills.
//!
//! A profile has one [`Series`] for each kind of event in its input. They share a tree of
//! [`Stacks`], whose nodes are [`Frame`]s, which name [`Function`]s.
//!
//! ```
//! use cupper_profile::{Entry, Kind, Loader, Method, Options, StackId, Unit};
//!
//! let mut loader = Loader::new(Options::default());
//! let series = loader.series(Kind::Cpu, Unit::Nanoseconds);
//! let main = loader.function(&Method::native(String::new(), "main".into()));
//! let frame = loader.frame(main, 0, None);
//! let stack = loader.stack(StackId::ROOT, &[frame]);
//! loader.add(Entry::new(series, stack, 10_000_000, 1));
//!
//! let profile = loader.finish();
//! profile.walk(profile.main(), |path| {
//!     assert_eq!(profile.function(path.leaf().function).name, "main");
//!     assert_eq!(path.weight.amount, 10_000_000);
//! });
//! ```

#![forbid(unsafe_code)]

mod effective;
mod entry;
mod feed;
mod filter;
mod function;
mod hot;
mod kinds;
mod labels;
mod live;
mod loader;
mod names;
mod profile;
mod quantizer;
mod recording;
mod series;
mod sites;
mod stack_keys;
mod stacks;
mod timeline;
mod trust;
mod unit;
mod walk;

pub use cupper_jfr::{
    FrameKind, Kind, Label, Method, Pause, SPAN_ID, State, TRACE_ID, Thread, ThreadTime,
};
pub use effective::SampleCount;
pub use entry::{Entry, Object};
pub use filter::{Filter, LabelMatcher, Matcher};
pub use function::{Frame, FrameId, Function, FunctionKind};
pub use hot::{HotFunction, Tally};
pub use kinds::{kind_named, state_name, unit_of};
pub use labels::{AGE, HOLDER, Labelling};
pub use loader::{Detail, Loader, Options, Sink};
pub use profile::Profile;
pub use quantizer::Quantizer;
pub use series::{Series, Site, Weight};
pub use stacks::{StackId, Stacks};
pub use timeline::{Cell, Resolution, Timeline};
pub use trust::Trust;
pub use unit::{Unit, format_nanos};
pub use walk::Path;
