//! A back end on loopback, which can be told how to answer. It reads OTLP with OpenTelemetry's own types.

use std::collections::{BTreeMap, VecDeque};
use std::io::Read;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Instant;

use flate2::read::GzDecoder;
use opentelemetry_proto::tonic::collector::profiles::v1development::ExportProfilesServiceRequest;
use opentelemetry_proto::tonic::common::v1::{AnyValue, any_value::Value};
use prost::Message;
use tiny_http::{Header, Response, Server};

use crate::rig::wait_until;

#[derive(Clone, Default)]
pub enum Answer {
    #[default]
    Accept,
    /// A status, a header and a body.
    With(u16, &'static str, Vec<u8>),
    Hang,
}

impl Answer {
    pub fn status(status: u16) -> Self {
        Self::With(status, "Server: test", Vec::new())
    }
}

#[derive(Clone)]
pub struct Request {
    pub time: Instant,
    pub url: String,
    /// By their names in lower case.
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
    pub is_accepted: bool,
}

#[derive(Default)]
struct State {
    script: VecDeque<Answer>,
    usual: Answer,
    requests: Vec<Request>,
}

pub struct Receiver {
    pub address: SocketAddr,
    state: Arc<Mutex<State>>,
    server: Option<(Arc<Server>, JoinHandle<()>)>,
}

impl Receiver {
    /// On a loopback address of its own, so that nobody takes its port while it is down.
    pub fn start() -> Self {
        let address =
            ([127, fastrand::u8(1..255), fastrand::u8(..), fastrand::u8(1..255)], 0).into();
        let mut receiver = Self { address, state: Arc::default(), server: None };
        receiver.come_up();
        receiver
    }

    pub fn url(&self, protocol: &str) -> String {
        format!("{protocol}+http://{}", self.address)
    }

    pub fn come_up(&mut self) {
        let mut server = None;
        wait_until("the port is free", || {
            server = Server::http(self.address).ok().map(Arc::new);
            server.is_some()
        });
        let (server, state) = (server.unwrap(), self.state.clone());
        self.address = server.server_addr().to_ip().unwrap();
        self.server = Some((server.clone(), thread::spawn(move || serve(&server, &state))));
    }

    pub fn go_down(&mut self) {
        if let Some((server, thread)) = self.server.take() {
            server.unblock();
            thread.join().unwrap();
        }
    }

    /// Gives the answers of `script` in turn, and then the `usual` one.
    pub fn answer(&self, script: &[Answer], usual: Answer) {
        let state = &mut self.state.lock().unwrap();
        (state.script, state.usual) = (script.iter().cloned().collect(), usual);
    }

    pub fn requests(&self) -> Vec<Request> {
        self.state.lock().unwrap().requests.clone()
    }

    /// The samples of the OTLP requests that it has accepted.
    pub fn samples(&self) -> Vec<Sample> {
        self.requests()
            .iter()
            .filter(|request| request.is_accepted)
            .flat_map(Request::samples)
            .collect()
    }

    /// The milliseconds of CPU time that have arrived for `Burner.burn`.
    pub fn burnt(&self, wanted: impl Fn(&Sample) -> bool) -> f64 {
        let is_burn = |sample: &Sample| {
            sample.measure == "cpu/nanoseconds" && sample.stack.contains("Burner.main;Burner.burn")
        };
        let samples = self.samples().into_iter().filter(|sample| is_burn(sample) && wanted(sample));
        samples.map(|sample| sample.value as f64 / 1e6).sum()
    }
}

impl Drop for Receiver {
    fn drop(&mut self) {
        self.go_down();
    }
}

fn serve(server: &Server, state: &Mutex<State>) {
    let mut hanging = Vec::new();
    for mut request in server.incoming_requests() {
        let (mut body, state) = (Vec::new(), &mut *state.lock().unwrap());
        if request.as_reader().read_to_end(&mut body).ok() != request.body_length() {
            continue;
        }
        let answer = state.script.pop_front().unwrap_or(state.usual.clone());
        let pair =
            |header: &Header| (header.field.to_string().to_lowercase(), header.value.to_string());
        state.requests.push(Request {
            time: Instant::now(),
            url: request.url().into(),
            headers: request.headers().iter().map(pair).collect(),
            body,
            is_accepted: matches!(answer, Answer::Accept),
        });
        let (status, header, body) = match answer {
            Answer::Accept => (200, "Content-Type: application/x-protobuf", Vec::new()),
            Answer::With(status, header, body) => (status, header, body),
            Answer::Hang => {
                hanging.push(request);
                continue;
            }
        };
        let header: Header = header.parse().unwrap();
        let _ =
            request.respond(Response::from_data(body).with_status_code(status).with_header(header));
    }
}

/// An OTLP sample, with all spelt out.
#[derive(Clone, Debug)]
pub struct Sample {
    pub resource: BTreeMap<String, String>,
    /// Such as `cpu/nanoseconds`.
    pub measure: String,
    /// The start and the length of its profile.
    pub span: (u64, u64),
    /// From root to leaf.
    pub stack: String,
    pub attributes: BTreeMap<String, String>,
    /// The trace id and then the span id.
    pub link: Option<Vec<u8>>,
    pub value: i64,
}

impl Request {
    pub fn unpacked(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        GzDecoder::new(&self.body[..]).read_to_end(&mut bytes).unwrap();
        bytes
    }

    pub fn samples(&self) -> Vec<Sample> {
        assert_eq!(self.headers["content-type"], "application/x-protobuf");
        let is_packed = self.headers.get("content-encoding").is_some_and(|name| name == "gzip");
        let bytes = if is_packed { self.unpacked() } else { self.body.clone() };
        let request = ExportProfilesServiceRequest::decode(&bytes[..]).unwrap();
        let (tables, [owner]) = (request.dictionary.unwrap(), &request.resource_profiles[..])
        else {
            panic!()
        };
        assert!(tables.string_table[0].is_empty() && tables.mapping_table == [Default::default()]);
        assert!(
            tables.location_table[0] == Default::default()
                && tables.function_table[0] == Default::default()
        );
        assert!(
            tables.stack_table[0] == Default::default()
                && tables.attribute_table[0] == Default::default()
        );
        let text = |index: i32| tables.string_table[index as usize].clone();
        let name = |location: &i32| {
            let line = &tables.location_table[*location as usize].lines[0];
            text(tables.function_table[line.function_index as usize].name_strindex)
        };
        let attribute = |index: &i32| {
            let attribute = &tables.attribute_table[*index as usize];
            (text(attribute.key_strindex), spelt(&attribute.value))
        };
        let resource = owner.resource.iter().flat_map(|resource| &resource.attributes);
        let resource: BTreeMap<_, _> =
            resource.map(|pair| (pair.key.clone(), spelt(&pair.value))).collect();
        let [profile] = &owner.scope_profiles[0].profiles[..] else { panic!() };
        assert_eq!(profile.profile_id.len(), 16);
        let measure = profile.sample_type.as_ref().unwrap();
        let samples = profile.samples.iter().map(|sample| {
            let locations = &tables.stack_table[sample.stack_index as usize].location_indices;
            let link =
                (sample.link_index != 0).then(|| &tables.link_table[sample.link_index as usize]);
            Sample {
                resource: resource.clone(),
                measure: format!("{}/{}", text(measure.type_strindex), text(measure.unit_strindex)),
                span: (profile.time_unix_nano, profile.duration_nano),
                stack: locations.iter().rev().map(name).collect::<Vec<_>>().join(";"),
                attributes: sample.attribute_indices.iter().map(attribute).collect(),
                link: link.map(|link| [&link.trace_id[..], &link.span_id].concat()),
                value: sample.values.iter().sum(),
            }
        });
        samples.collect()
    }
}

fn spelt(value: &Option<AnyValue>) -> String {
    match value.as_ref().and_then(|value| value.value.as_ref()) {
        Some(Value::StringValue(text)) => text.clone(),
        Some(Value::IntValue(number)) => number.to_string(),
        other => panic!("{other:?}"),
    }
}
