//! The real binary on real JVMs, with a small Java program per behaviour in `java/`.

#[macro_use]
mod rig;

mod agent_string;
mod analysis;
mod api;
mod applications;
mod attach;
mod background;
mod chaos;
mod containers;
mod exec;
mod fleet;
mod hotcode;
mod hprof;
mod inlining;
mod intervals;
mod jdk20;
mod jdk28;
mod jdk_tools;
mod native_frames;
mod neighbours;
mod record;
mod sampler;
mod sampling;
mod smoke;
mod stacks;
mod thread_names;
mod top;
mod triggers;
mod virtual_threads;
mod wall;
mod weights;
