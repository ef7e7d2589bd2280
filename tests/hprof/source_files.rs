//! The source file names in HPROF's stack traces.

use crate::rig::{Jdk, agent_path};

jvm_test!(method_handle_intrinsics_have_their_holders_source_file, full: [8, 11]);
fn method_handle_intrinsics_have_their_holders_source_file(jdk: &Jdk) {
    let agent = agent_path("cpu=samples,interval=1,cutoff=0");
    let output = super::text(jdk, &agent, &["MethodHandleCalls"]);
    let frames: Vec<_> = output
        .lines()
        .filter(|line| line.starts_with("\tjava.lang.invoke.MethodHandle."))
        .collect();
    let is_intrinsic = |frame: &&str| frame.contains(".linkTo") || frame.contains(".invokeBasic");
    assert!(frames.iter().any(is_intrinsic), "{output}");
    assert!(frames.iter().all(|frame| frame.contains("(MethodHandle.java:")), "{frames:#?}");
}
