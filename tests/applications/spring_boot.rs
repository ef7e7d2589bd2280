//! Spring Boot with Tomcat, under HTTP load.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::thread;
use std::time::{Duration, Instant};

use super::{check_profile, compile_application, run_load};
use crate::rig::{Comparisons, Folder, Jdk, Recording, Running, run_alone};

const CLIENT_COUNT: usize = 8;

/// Sends requests over one connection for `duration`.
fn send_requests(port: u16, duration: Duration) {
    let socket = TcpStream::connect(("127.0.0.1", port)).unwrap();
    socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    let mut lines = BufReader::new(&socket).lines().map(Result::unwrap);
    let deadline = Instant::now() + duration;
    while Instant::now() < deadline {
        let seed = fastrand::u32(..);
        let request = format!("GET /products/{seed} HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n");
        (&socket).write_all(request.as_bytes()).unwrap();
        let status = lines.find(|line| !line.is_empty()).unwrap();
        assert!(status.starts_with("HTTP/1.1 200"), "{status}");
        // The body is chunked, and its last chunk has length 0.
        assert!(lines.any(|line| line == "0"));
    }
}

jvm_test!(the_profile_is_true, full: [25]);
fn the_profile_is_true(jdk: &Jdk) {
    let directory = Folder::new();
    let Some(class_path) = compile_application(jdk, "spring-boot", "Shop.java", &directory) else {
        return;
    };
    run_alone();
    let java = [
        &jdk.tool("java"),
        "-Xmx512m",
        "-Djava.io.tmpdir=.",
        "-cp",
        &class_path,
        "shop.Shop",
        "--server.address=127.0.0.1",
        "--server.port=0",
        "--server.tomcat.max-keep-alive-requests=-1",
        "--spring.main.banner-mode=off",
        "--logging.level.root=error",
    ];
    let mut server = Running::start(&mut directory.record("-o out.jfr", &java));
    let first_line = server.next_line();
    let Ok(port) = first_line.trim().parse() else { panic!("{first_line}{:?}", server.wait()) };
    run_load(&directory, || {
        thread::scope(|scope| {
            for _ in 0..CLIENT_COUNT {
                scope.spawn(|| send_requests(port, Duration::from_secs(3)));
            }
        });
    });
    let run = server.wait().succeeded();

    let recording = Recording::read(&directory.file("out.jfr"));
    let weights =
        recording.get_weights(|sample| sample.has("findCheapest") && sample.has("doDispatch"));
    let mut comparisons = Comparisons::new();
    comparisons
        .add_total("findCheapest", weights, run.figure("findCheapest"), 0.25)
        .allow(0.02, "clock reads and signal handling within the timed region");
    check_profile(jdk, &run, &recording, comparisons);
}
