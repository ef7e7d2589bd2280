//! What a thread that alternates between work and `epoll_wait` notices of the sampling signal.

use super::Privileges;
use crate::rig::{Folder, Jdk};

// JDK 28 comes with a C library whose calls cannot be restarted.
jvm_test!(cpu_samples_hardly_ever_end_a_wait_with_eintr, accuracy: [25], full: [28]);
fn cpu_samples_hardly_ever_end_a_wait_with_eintr(jdk: &Jdk) {
    let directory = Folder::new();
    let library = jdk.native_library("jni", directory.path());
    for privileges in Privileges::DISTINCT {
        let options = "interval=200us,includethreads=main";
        let (run, recording) = privileges.record(jdk, options, &["Epoll", &library, "short"]);
        let eintr_count: u64 = run.stdout.trim().parse().unwrap();
        let sample_count =
            recording.samples.iter().map(|sample| u64::from(sample.count)).sum::<u64>()
                + recording.lost_samples;
        println!("{privileges:?}: {eintr_count} of {sample_count} samples caused EINTR");
        assert!(
            sample_count > 2000 && 1000 * eintr_count <= sample_count,
            "{eintr_count} of {sample_count}"
        );
    }
}

jvm_test!(sleeping_threads_are_not_woken, default);
fn sleeping_threads_are_not_woken() {
    for privileges in Privileges::DISTINCT {
        let (run, _) = privileges.record(Jdk::any(), "interval=1ms", &["Idle", "200", "1"]);
        assert_eq!(run.figure("woken"), 0.0, "{privileges:?}");
    }
}
