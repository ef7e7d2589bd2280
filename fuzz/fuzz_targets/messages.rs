//! Sends any bytes to each end of a control socket, and as commands of HPROF's listener.

#![no_main]

use std::sync::LazyLock;
use std::time::Duration;

use cupper_control::{Channel, Greeting, Listener, Options, Reply, Request};
use rustix::net::SendFlags;

static ENDS: LazyLock<[Channel; 2]> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("socket");
    let listener = Listener::bind(&path).unwrap();
    [Channel::connect(&path, Duration::from_secs(9)).unwrap(), listener.accept().unwrap()]
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let [client, server] = &*ENDS;
    for from in [client, server, server] {
        rustix::net::send(from, bytes, SendFlags::empty()).unwrap();
    }
    if let Ok((Request::Start { options: words, .. } | Request::Set { words, .. }, _)) =
        server.receive()
    {
        let _ = Options::default().apply(&words);
    }
    let _ = (client.receive::<Greeting>(), client.receive::<Reply>());
    let commands = &mut &bytes[..];
    while cupper_hprof::Command::read(commands).is_ok() {}
});
