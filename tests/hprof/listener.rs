//! One client for the `net=` listeners of the real HPROF and of cupper.

use std::io::{BufRead, BufReader, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::time::Duration;

use super::layout::Table;
use super::real;
use crate::rig::{Folder, Jdk, Running, agent_path};

const ON: u16 = 3;
const OFF: u16 = 4;

/// The hits of all threads but `main`, whichever method safepoints make of them.
fn busy(table: &Table) -> u64 {
    table.total - table.hits("readBytes")
}

struct Client {
    java: Running,
    socket: BufReader<TcpStream>,
    /// All that has come.
    text: String,
}

impl Client {
    fn start(jdk: &Jdk, agent: fn(&str) -> String, options: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let agent = agent(&format!("{options},net={}", listener.local_addr().unwrap()));
        let java =
            Running::ready(Folder::new().command(&jdk.java(&[&agent, "Steady"])).current_dir("/"));
        let socket = listener.accept().unwrap().0;
        socket.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
        Self { java, socket: BufReader::new(socket), text: String::new() }
    }

    fn send(&mut self, tag: u8, body: &[u8]) {
        self.socket
            .get_mut()
            .write_all(&[&[tag, 0, 0, 0, 1], &(body.len() as u32).to_be_bytes()[..], body].concat())
            .unwrap();
    }

    fn control(&mut self, what: u16, argument: &[u8]) {
        self.send(0x08, &[&what.to_be_bytes(), argument].concat());
    }

    fn dump(&mut self) -> Table {
        self.send(0x07, &[0; 6]);
        while self.socket.read_line(&mut self.text).unwrap() > 0
            && !self.text.ends_with("\nCPU SAMPLES END\n")
        {}
        Table::last(&self.text)
    }

    /// What is counted from now for a while.
    fn sample(&mut self) -> Table {
        self.control(5, &[]);
        std::thread::sleep(Duration::from_millis(500));
        self.dump()
    }

    fn depth_of(&self, trace: &str) -> usize {
        let (_, rest) = self.text.split_once(&format!("TRACE {trace}:")).unwrap();
        rest.lines().skip(1).take_while(|line| line.starts_with('\t')).count()
    }

    fn object_of(&self, thread: &str) -> [u8; 4] {
        let line =
            self.text.lines().find(|line| line.contains(&format!("name=\"{thread}\""))).unwrap();
        u32::from_str_radix(line.split(['=', ',']).nth(1).unwrap(), 16).unwrap().to_ne_bytes()
    }

    /// What both listeners do alike. `main` waits for input, which counts as running.
    fn drive(&mut self) {
        let first = self.sample();
        assert!(
            busy(&first) > 10
                && first.hits("readBytes") > 10
                && self.depth_of(&first.rows[0].1) > 1,
            "{}",
            self.text
        );
        assert!(self.dump().total >= first.total, "a dump zeroes nothing");
        self.control(5, &[]);
        assert!(2 * self.dump().total < first.total);
        self.control(7, &1u16.to_be_bytes());
        let shallow = self.sample();
        assert_eq!(self.depth_of(&shallow.rows[0].1), 1);
        let main = self.object_of("main");
        self.control(OFF, &main);
        let without_main = self.sample();
        // The real one gives all threads one object id, so it stops the others too.
        assert!(without_main.hits("readBytes") <= 1, "{without_main:?}");
        self.control(ON, &main);
        assert!(self.sample().hits("readBytes") > 10);
        self.send(0x01, &[]);
        self.send(0x06, &[]);
        assert!(self.dump().total > 0);
    }
}

jvm_test!(one_client_drives_both, default: [8]);
fn one_client_drives_both(jdk: &Jdk) {
    for agent in [real, agent_path] {
        let mut client = Client::start(jdk, agent, "cpu=samples");
        client.drive();
        client.send(0x05, &[]);
        assert_eq!(client.socket.read_line(&mut client.text).unwrap(), 0);
        client.java.wait().succeeded();
    }
}

jvm_test!(off_stops_and_nothing_that_a_listener_does_ends_the_jvm, default);
fn off_stops_and_nothing_that_a_listener_does_ends_the_jvm() {
    let mut client = Client::start(Jdk::any(), agent_path, "verbose=n");
    assert_eq!(client.sample().total, 0);
    client.control(ON, &[0; 4]);
    client.drive();
    client.control(OFF, &[0; 4]);
    assert_eq!(client.sample().total, 0);
    client.send(0x77, b"what?");
    client.send(0x02, &[]);
    client.control(ON, &client.object_of("main"));
    let only_main = client.sample();
    assert!(only_main.total > 10 && busy(&only_main) == 0, "{only_main:?}");
    client.socket.get_ref().shutdown(Shutdown::Both).unwrap();
    drop(client.socket);
    std::thread::sleep(Duration::from_millis(300));
    assert!(client.java.child.try_wait().unwrap().is_none());
    let run = client.java.wait().succeeded();
    assert!(
        run.stderr.contains("unknown command 0x77") && run.stderr.contains("no heap=dump"),
        "{}",
        run.stderr
    );
}
