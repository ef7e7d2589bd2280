//! OTLP profiles. A trace and span id become a link, and other labels attributes.

mod messages;
mod tables;

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::Result;
use cupper_jfr::{SPAN_ID, TRACE_ID};
use cupper_profile::{Profile, Site, state_name};
use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;

use self::messages::{
    AnyValue, ExportRequest, ExportResponse, KeyValue, Link, ResourceProfiles, Sample, Scope,
    ScopeProfiles, Status, Value,
};
use self::tables::Tables;
use crate::batch::Batch;
use crate::resource::PID;
use crate::{Parcel, Resource, fingerprint};

pub(crate) const MEDIA_TYPE: &str = "application/x-protobuf";

pub(crate) fn pack(profile: &Profile, batch: &Batch, resource: &Resource) -> Result<Parcel> {
    let (mut tables, measure) = (Tables::default(), batch.measure);
    let samples = batch.sites.iter().map(|(site, weight)| Sample {
        values: vec![signed(measure.value(weight))],
        ..identify(&mut tables, profile, *site, batch.has_states)
    });
    let profiles = vec![messages::Profile {
        samples: samples.collect(),
        sample_type: tables.value_type(&measure.name, measure.unit),
        time_unix_nano: batch.span.start,
        duration_nano: batch.span.end - batch.span.start,
        period_type: tables.value_type(&measure.period_type.0, measure.period_type.1),
        period: signed(measure.period),
        profile_id: Vec::new(),
    }];
    let scope = Scope { name: "cupper".into(), version: env!("CARGO_PKG_VERSION").into() };
    let mut request = ExportRequest {
        resource_profiles: vec![ResourceProfiles {
            resource: messages::Resource { attributes: resource.attributes().map(typed).collect() },
            scope_profiles: vec![ScopeProfiles { scope, profiles }],
        }],
        dictionary: tables.finish(),
    };
    let id = fingerprint(&[&request.encode_to_vec()]);
    request.resource_profiles[0].scope_profiles[0].profiles[0].profile_id = id.into();
    let mut body = GzEncoder::new(Vec::new(), Compression::fast());
    body.write_all(&request.encode_to_vec())?;
    Ok(batch.parcel(String::new(), body.finish()?))
}

fn typed((key, text): (&str, &str)) -> KeyValue {
    let number = text.parse().ok().filter(|_| key == PID).map(Value::Number);
    KeyValue {
        key: key.into(),
        value: AnyValue { value: number.or(Some(Value::Text(text.into()))) },
    }
}

/// A sample with no values yet.
fn identify(tables: &mut Tables, profile: &Profile, site: Site, has_states: bool) -> Sample {
    let mut labels: BTreeMap<_, _> =
        profile.labels(site.labels).map(|(key, value)| (key.as_str(), value.as_str())).collect();
    let id = |key, length| hex::decode(labels.get(key)?).ok().filter(|id| id.len() == length);
    let link = id(TRACE_ID, 16).zip(id(SPAN_ID, 8)).map_or(0, |(trace_id, span_id)| {
        labels.retain(|key, _| ![TRACE_ID, SPAN_ID].contains(key));
        tables.link(Link { trace_id, span_id })
    });
    let (thread, text) = (profile.thread(site.thread), |text: &str| Value::Text(text.into()));
    let own = [
        (site.thread != 0).then(|| ("thread.name", text(&thread.name))),
        thread.java_id.map(|id| ("thread.id", Value::Number(signed(id)))),
        has_states.then(|| ("thread.state", text(state_name(site.state)))),
    ];
    // Keys must be unique, and the user's win.
    let users = labels.into_iter().map(|(key, value)| (key, text(value)));
    let attributes: BTreeMap<_, _> = own.into_iter().flatten().chain(users).collect();
    Sample {
        stack: tables.stack(profile, site.stack),
        attributes: attributes
            .into_iter()
            .map(|(key, value)| tables.attribute(key, value))
            .collect(),
        link,
        values: Vec::new(),
    }
}

fn signed(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

/// How many profiles the answer to a success rejects, and its message.
pub(crate) fn partial_success(body: &[u8]) -> Option<(i64, String)> {
    let partial = ExportResponse::decode(body).ok()?.partial_success?;
    Some((partial.rejected_profiles, partial.error_message))
}

/// What the answer to a failure says.
pub(crate) fn status_message(body: &[u8]) -> Option<String> {
    Status::decode(body).ok().map(|status| status.message)
}
