//! The events that no clock triggers.

mod heap;
mod live;
mod locks;
mod native;
mod perf;
pub mod together;

use crate::rig::{Collapsed, Folder, Jdk, Run};

/// The command that takes `steps` of `Natives`.
pub fn natives(jdk: &Jdk, folder: &Folder, steps: &[&str]) -> Vec<String> {
    jdk.java(&[&["Natives", &jdk.native_library("natives", folder.path())], steps].concat())
}

/// One event of `files` as a user gets it, with the heaviest stack first.
fn totals(folder: &Folder, files: &str, event: &str) -> Collapsed {
    let run = Run::of(&mut folder.cupper(&format!("convert {files} -e {event} --total -o -")))
        .succeeded();
    let mut stacks = Collapsed::parse(&run.stdout);
    stacks.0.sort_by_key(|(_, weight)| std::cmp::Reverse(*weight));
    stacks
}

/// What the JDK's own tool makes of `out.jfr`.
fn jfr(jdk: &Jdk, folder: &Folder, words: &str) -> String {
    let tool = jdk.tool("jfr");
    let words: Vec<_> = [&*tool].into_iter().chain(words.split(' ')).chain(["out.jfr"]).collect();
    Run::of(&mut folder.command(&words)).succeeded().stdout
}
