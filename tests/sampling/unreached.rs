//! Time in which a thread takes no signal: with signals blocked, and in page faults.

use std::fs::File;
use std::io::Write;

use cupper_jfr::State;
use rustix::fs::{Advice, fadvise};

use super::Privileges;
use crate::rig::{Collapsed, Folder, Jdk, Run, agent_path, run_alone, say_skipped};

jvm_test!(the_time_of_a_thread_that_blocks_signals_is_lost_under_that_thread, full);
fn the_time_of_a_thread_that_blocks_signals_is_lost_under_that_thread() {
    run_alone();
    let jdk = Jdk::any();
    for privileges in Privileges::DISTINCT {
        let directory = Folder::new();
        let library = jdk.native_library("blocked_signals", directory.path());
        let agent = agent_path("start,threads,total,file=out.collapsed");
        let java = jdk.java(&[&agent, "BlockedSignals", &library]);
        Run::of(&mut privileges.build_command(&directory, &java)).succeeded();
        let profile = Collapsed::parse(&directory.read("out.collapsed"));
        for thread in ["[masked-java ", "[masked-native "] {
            let total = profile.sum(|stack| stack.starts_with(thread));
            let lost = profile.sum(|stack| stack.starts_with(thread) && stack.contains("[lost: "));
            // What is still pending when the thread unblocks, at most a flush's worth, is sampled there.
            assert!(
                (total / 2.5e9 - 1.0).abs() < 0.05 && lost > 1.4e9,
                "{privileges:?}: {profile:#?}"
            );
        }
    }
}

jvm_test!(waiting_for_a_page_is_io_and_not_a_collection, default);
fn waiting_for_a_page_is_io_and_not_a_collection() {
    // The system's temporary directory may be in memory.
    let file = tempfile::NamedTempFile::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let block = vec![1; 1 << 20];
    (0..400).for_each(|_| file.as_file().write_all(&block).unwrap());
    file.as_file().sync_all().unwrap();
    fadvise(File::open(file.path()).unwrap(), 0, None, Advice::DontNeed).unwrap();

    run_alone();
    let java = Jdk::any().java(&["MappedReads", file.path().to_str().unwrap()]);
    let (run, recording) = Folder::new().recorded("-e wall=1ms --include-threads main", &java);
    let off_cpu = run.figure("off-cpu");
    if off_cpu < 50e6 {
        return say_skipped("page faults, since this file system never makes a thread wait");
    }
    let get_weight =
        |state| recording.sum(|sample| sample.has("readRandomBytes") && sample.state == state);
    let sum_part = |part: usize| {
        recording.thread_times.iter().map(|(_, parts)| parts[part] as f64).sum::<f64>()
    };
    let [queued, stopped, io] = [1, 2, 5].map(sum_part);
    let figures = format!(
        "off the CPU for {off_cpu}: sampled as I/O {}, as stopped {}; parts: queued {queued}, stopped {stopped}, I/O {io}",
        get_weight(State::Native),
        get_weight(State::Stopped)
    );
    println!("{figures}");
    assert!(
        get_weight(State::Native) > 0.5 * (off_cpu - queued) && io > 0.5 * (off_cpu - queued),
        "{figures}"
    );
    assert!(get_weight(State::Stopped) <= 5e6 && stopped <= 10e6, "{figures}");
}
