//! Events that are recorded together keep their own intervals, and do not crowd each other out.

use cupper_jfr::Kind;

use crate::rig::{Folder, Jdk, Service};

jvm_test!(each_event_keeps_its_own_interval, default);
fn each_event_keeps_its_own_interval() {
    let service = Service::steady();
    for (commands, expected) in [
        (&["start -e cpu=1ms,wall"][..], ["cpu every 1.0 ms", "wall every 50.0 ms"]),
        (&["start -e cpu=1ms,exec=30ms"], ["cpu every 1.0 ms", "java every 30.0 ms"]),
        (&["start -e exec=30ms,cpu=1ms"], ["cpu every 1.0 ms", "java every 30.0 ms"]),
        (&["start -e cpu=2ms,wall -i 7ms"], ["cpu every 2.0 ms", "wall every 7.0 ms"]),
        (&["start -e cpu,wall", "set -e cpu=3ms"], ["cpu every 3.0 ms", "wall every 50.0 ms"]),
        (
            &["start -e cpu=2ms,lock", "set -i 5ms -e lock=1ms"],
            ["cpu every 5.0 ms", "lock every 1ms"],
        ),
    ] {
        for command in commands {
            service.cupper(command);
        }
        let status = service.cupper("status").stdout;
        assert!(expected.iter().all(|text| status.contains(text)), "{commands:?}: {status}");
        service.attempt("set -e nativemem=1MB").refused("needs the event nativemem");
        service.cupper("stop -o out.jfr");
    }
    service.finish();
}

jvm_test!(deep_allocation_samples_do_not_crowd_out_cpu_samples, default: [25], full: [17]);
fn deep_allocation_samples_do_not_crowd_out_cpu_samples(jdk: &Jdk) {
    // With this limit, a second's allocation samples are several times the frames that may await a flush.
    let options = "-e cpu,alloc --memory-limit 32MB";
    let java = jdk.java(&["-Xmx256m", "AllocationSizes", "2000000000", "600", "4000"]);
    let (run, recording) = Folder::new().recorded(options, &java);
    let is_deep = |kind| {
        recording.samples.iter().any(|sample| sample.kind == kind && sample.frames.len() > 600)
    };
    assert!(is_deep(Kind::Cpu) && is_deep(Kind::Alloc));
    let cpu_line = run.stderr.lines().find(|line| line.contains("CPU |")).unwrap();
    assert!(!cpu_line.contains("queue full"), "{cpu_line}");
}
