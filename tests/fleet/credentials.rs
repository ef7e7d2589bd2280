//! Tokens, tenants and TLS.

use std::fs;

use super::receiver::{Answer, Receiver};
use super::{cupper, line_with, with_one_sample};
use crate::rig::{Run, Running, skip};

#[test]
fn each_way_to_give_credentials_reaches_the_headers() {
    let (folder, receiver) = (with_one_sample(), Receiver::start());
    fs::write(folder.file("token"), "from-file\r\n").unwrap();
    let listed = ("OTEL_EXPORTER_OTLP_HEADERS", "Authorization=Basic%20eA==,x-scope-orgid=listed");
    for (to, variable, expected) in [
        ("otlp+http://HOST", listed, [Some("Basic eA=="), Some("listed")]),
        (
            "otlp+http://HOST --token-file token --tenant blue",
            listed,
            [Some("Bearer from-file"), Some("blue")],
        ),
        ("pyroscope+http://HOST", listed, [None, None]),
        (
            "pyroscope+http://HOST --header X-Scope-OrgID:red",
            ("CUPPER_PUSH_TOKEN", "abc"),
            [Some("Bearer abc"), Some("red")],
        ),
        ("pyroscope+http://me:p%40ss@HOST", listed, [Some("Basic bWU6cEBzcw=="), None]),
        (
            "pyroscope+http://me@HOST",
            ("CUPPER_PUSH_TOKEN", "p@ss"),
            [Some("Basic bWU6cEBzcw=="), None],
        ),
    ] {
        let to = to.replace("HOST", &receiver.address.to_string());
        Run::of(cupper(&folder, &format!("push made.jfr --to {to}")).envs([variable])).succeeded();
        let headers = receiver.requests().pop().unwrap().headers;
        let found =
            ["authorization", "x-scope-orgid"].map(|name| headers.get(name).map(String::as_str));
        assert_eq!(found, expected, "{to}");
    }
}

#[test]
fn no_secret_reaches_a_message_the_spool_or_another_host() {
    let (folder, receiver, other) = (with_one_sample(), Receiver::start(), Receiver::start());
    let location = format!("Location: http://{}/", other.address).leak();
    let echo = || b"bad password hunter2, or key hunter3".to_vec();
    let to =
        format!("otlp+http://me:hunter2@{}/?key=hunter4 --header key=hunter3", receiver.address);
    for (answer, arguments, cause) in [
        (
            Answer::With(401, "Server: test", echo()),
            to.clone(),
            "401 Unauthorized: bad password ***, or key ***",
        ),
        (Answer::With(307, location, echo()), to.clone(), "307"),
        (
            Answer::With(503, "Server: test", echo()),
            format!("{to} --spool spool --patience 100ms"),
            "in the spool",
        ),
        (Answer::Accept, to.replace("otlp+", ""), "which back end"),
        (Answer::Accept, format!("{to} --header hunter5"), "NAME: VALUE"),
    ] {
        receiver.answer(&[], answer);
        let run = Run::of(&mut cupper(&folder, &format!("push made.jfr --to {arguments}")))
            .refused(cause);
        assert!(!run.stderr.contains("hunter"), "{run:?}");
    }
    assert!(other.requests().is_empty());
    assert_eq!(
        Run::of(&mut folder.command(&["grep", "-r", "hunter", "spool"])).status.code(),
        Some(1)
    );
}

/// Prints its port, and accepts what comes from a client with a certificate.
const TLS_SERVER: &str = "
import http.server, ssl
class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers['Content-Length']))
        self.send_response(200); self.send_header('Content-Length', '0'); self.end_headers()
context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile='client.pem')
context.load_cert_chain('server.pem', 'server.key')
context.verify_mode = ssl.CERT_REQUIRED
server = http.server.HTTPServer(('127.0.0.1', 0), Handler)
server.socket = context.wrap_socket(server.socket, server_side=True)
print('port', server.server_port, flush=True)
server.serve_forever()
";

#[test]
fn tls_checks_the_server_and_shows_our_certificate() {
    if which::which("openssl").and(which::which("python3")).is_err() {
        return skip("TLS, for want of openssl or python3");
    }
    let folder = with_one_sample();
    for name in ["server", "client"] {
        let line = format!(
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} -out {name}.pem
             -keyout {name}.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
        );
        Run::of(&mut folder.command(&line.split_whitespace().collect::<Vec<_>>())).succeeded();
    }
    let mut server = Running::start(&mut folder.command(&["python3", "-c", TLS_SERVER]));
    let port = line_with(server.child.stdout.as_mut().unwrap(), "port").replace("port ", "");
    let push = |options: &str| {
        cupper(
            &folder,
            &format!("push made.jfr --patience 0s --to otlp+https://127.0.0.1:{port} {options}"),
        )
    };
    let own = "--client-cert client.pem --client-key client.key";
    Run::of(&mut push(&format!("{own} --ca-cert server.pem"))).succeeded();
    Run::of(push(own).env("SSL_CERT_FILE", "server.pem")).succeeded();
    let files = [
        ("CERTIFICATE", "server.pem"),
        ("CLIENT_CERTIFICATE", "client.pem"),
        ("CLIENT_KEY", "client.key"),
    ];
    Run::of(push("").envs(files.map(|(name, file)| (format!("OTEL_EXPORTER_OTLP_{name}"), file))))
        .succeeded();
    Run::of(&mut push(&format!("{own} --ca-cert client.pem"))).refused("invalid peer certificate");
    Run::of(&mut push("--ca-cert server.pem")).refused("took 0 of 1");
    Run::of(&mut push("--ca-cert made.jfr")).refused("no certificate");
    Run::of(&mut push("--ca-cert server.pem --client-cert client.pem --client-key server.key"))
        .refused("does not work with");
}
