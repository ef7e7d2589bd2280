//! A Kafka broker in KRaft mode, with one producer.

use std::net::TcpListener;
use std::time::Duration;
use std::{fs, thread};

use rustix::process::Signal;

use super::{check_profile, compile_application, run_load};
use crate::rig::{Comparisons, Folder, Jdk, Recording, Run, Running, run_alone};

const CLUSTER_ID: &str = "Y3VwcGVyLXRlc3QtMDAwMQ";

jvm_test!(the_profile_is_true, full: [25]);
fn the_profile_is_true(jdk: &Jdk) {
    let directory = Folder::new();
    let Some(class_path) = compile_application(jdk, "kafka", "Load.java", &directory) else {
        return;
    };
    run_alone();
    let [broker_address, controller_address] = [(); 2]
        .map(|()| TcpListener::bind("127.0.0.1:0").unwrap())
        .map(|listener| listener.local_addr().unwrap().to_string());
    let config = include_str!("kafka/server.properties")
        .replace("BROKER_ADDRESS", &broker_address)
        .replace("CONTROLLER_ADDRESS", &controller_address);
    fs::write(directory.file("server.properties"), config).unwrap();
    let launcher = jdk.tool("java");
    let java = [&launcher, "-Xmx512m", "-Djava.io.tmpdir=.", "-cp", &class_path];

    let format = ["kafka.tools.StorageTool", "format", "-t", CLUSTER_ID, "-c", "server.properties"];
    Run::of(directory.command(&java).args(format)).succeeded();
    let broker = Running::start(
        directory.record("-o out.jfr", &java).args(["kafka.Kafka", "server.properties"]),
    );
    let producer = Running::ready(directory.command(&java).args([
        "-XX:TieredStopAtLevel=1",
        "Load",
        &broker_address,
    ]));
    run_load(&directory, || thread::sleep(Duration::from_secs(2)));
    let acknowledged_count = producer.wait().succeeded().figure("acknowledged");
    assert!(acknowledged_count > 10_000.0, "{acknowledged_count} records");
    broker.signal(Signal::TERM);
    let run = broker.wait();
    assert_eq!(run.status.code(), Some(143), "{run:?}");

    let recording = Recording::read(&directory.file("out.jfr"));
    let compresses_natively = recording.samples.iter().any(|sample| {
        sample.has("handleProduceRequest")
            && sample.frames.iter().any(|(method, _)| method.class.starts_with("libzstd"))
    });
    check_profile(jdk, &run, &recording, Comparisons::new());
    assert!(compresses_natively, "no sample in libzstd under handleProduceRequest");
}
