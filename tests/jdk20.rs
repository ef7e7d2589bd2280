//! JDK 19 and 20, which have virtual threads as a preview feature.

use crate::rig::{Folder, Jdk, say_skipped};

jvm_test!(virtual_thread_stacks_continue_past_the_return_barrier, full);
fn virtual_thread_stacks_continue_past_the_return_barrier() {
    let Some(jdk) = Jdk::installed().find(|jdk| jdk.version == 20) else {
        return say_skipped("JDK 20, which is not installed");
    };
    let command = jdk.java(&["--enable-preview", "-Xmx256m", "Yielding", "4", "50"]);
    let (_, recording) = Folder::new().recorded("-i 1ms", &command);
    let samples: Vec<_> = recording.samples.iter().filter(|sample| sample.has("bottom")).collect();
    let complete_count = samples
        .iter()
        .filter(|sample| {
            sample.is_whole && sample.is_virtual && sample.names().starts_with("enter;")
        })
        .count();
    println!("{complete_count} of {} stacks are complete", samples.len());
    assert!(complete_count > 0 && complete_count * 100 >= samples.len() * 95);
}
