//! A real OpenTelemetry Collector: the program that `OTELCOL` names, or else `otelcol` on the path.

use std::net::TcpListener;
use std::{env, fs};

use rustix::process::Signal;

use super::{SPAN, TRACE, await_message, cupper, isolated, with_labels};
use crate::rig::{Run, Running, say_skipped};

const CONFIG: &str = "
receivers: { otlp: { protocols: { http: { endpoint: 'ADDRESS' } } } }
exporters: { debug: { verbosity: detailed } }
service:
  telemetry: { metrics: { level: none } }
  pipelines: { profiles: { receivers: [otlp], exporters: [debug] } }
";

jvm_test!(it_shows_the_frames_weights_resource_and_link, full);
fn it_shows_the_frames_weights_resource_and_link() {
    let Ok(program) = which::which(env::var_os("OTELCOL").unwrap_or("otelcol".into())) else {
        return say_skipped("the OpenTelemetry Collector, which is not installed");
    };
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let folder = with_labels();
    fs::write(folder.file("config.yaml"), CONFIG.replace("ADDRESS", &address)).unwrap();
    let mut collector = isolated(folder.command(&[program]));
    collector.args(["--config", "config.yaml", "--feature-gates", "service.profilesSupport"]);
    let mut collector = Running::start(&mut collector);
    await_message(&mut collector, "Everything is ready");
    Run::of(&mut cupper(
        &folder,
        &format!("push made.jfr --to otlp+http://{address} --service shop"),
    ))
    .succeeded();
    collector.signal(Signal::TERM);

    let shown = collector.wait().stderr.split_whitespace().collect::<Vec<_>>().join(" ");
    for part in [
        "-> service.name: Str(shop)",
        "App.serve",
        "Line: 5",
        "cpu nanoseconds",
        "Start time : 2027-01-02 15:30:00 +0000 UTC DurationNano : 2000000000",
        "Values: [30]",
        "Values: [20] Attributes: -> http.route: a,b=\"c\"}",
        &format!("Trace ID: Str({TRACE}) -> Span ID: Str({SPAN})"),
    ] {
        assert!(shown.contains(part), "no {part:?} in {shown}");
    }
}
