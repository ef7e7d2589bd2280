//! What the tests stand on: JDKs, processes, and ways to read the results.

mod bytecode;
mod coverage;
mod jdk;
mod machine;
mod preview;
mod process;
mod results;
mod service;
mod statistics;
#[macro_use]
mod tiers;

use std::env;
use std::io::Write;
use std::path::PathBuf;

pub use bytecode::impossible_frames;
pub use coverage::{SPANS_PER_THREAD, UNSAMPLED_CPU};
pub use jdk::{GRAAL, JAVA_SOURCES, JEMALLOC, Jdk};
pub use machine::{first_cpu, run_alone};
pub use process::{CUPPER, Folder, Run, Running, agent_path, wait_until};
pub use results::{Collapsed, NamedFrame, Recording, Sample};
pub use service::Service;
pub use statistics::{Comparisons, Share, Weights};

/// Asserts that `found` is within `percent` of `truth`. For sampled values, use [`Comparisons`].
#[track_caller]
pub fn assert_near(what: &str, found: f64, truth: f64, percent: f64) {
    let error = 100.0 * (found / truth - 1.0);
    println!("{what}: {error:+.1}%");
    assert!(error.abs() <= percent, "{what}: {found} for {truth}");
}

/// The directory under which `scripts/install-test-tools` installs.
pub fn get_cache_directory() -> PathBuf {
    env::var_os("XDG_CACHE_HOME")
        .map_or_else(|| env::home_dir().unwrap().join(".cache"), PathBuf::from)
}

/// Says that something was not tested. In CI that is a failure.
pub fn skip(what: &str) {
    assert!(env::var_os("CI").is_none(), "CI must not skip {what}");
    say_skipped(what);
}

/// Reports a skip that is no failure in CI, for what `scripts/install-test-tools` cannot provide.
/// It writes past libtest's capture of output.
pub fn say_skipped(what: &str) {
    let _ = writeln!(std::io::stderr(), "SKIPPED: {what}");
}
