//! Pyroscope's `/ingest`: pprof in the body, and `name=SERVICE{KEY=VALUE,…}` in the query.
//!
//! That name has no escapes, so a value that would break it goes on each sample instead. The server
//! makes series labels of both.

use std::collections::BTreeMap;

use anyhow::Result;
use cupper_analysis::PprofWriter;
use cupper_profile::{AGE, HOLDER, Profile, state_name};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::batch::Batch;
use crate::{Parcel, Resource};

/// By default the server refuses a whole profile for a longer label.
const LONGEST_KEY: usize = 1024;
const LONGEST_VALUE: usize = 2048;
const SECOND: u64 = 1_000_000_000;

pub(crate) fn pack(profile: &Profile, batch: &Batch, resource: &Resource) -> Result<Parcel> {
    let (name, unfit) = name_of(resource);
    let (mut body, measure) = (Vec::new(), batch.measure);
    let mut writer = PprofWriter::new(profile, &mut body);
    writer.value_type(&measure.name, measure.unit);
    writer.period(&measure.period_type.0, measure.period_type.1, measure.period);
    writer.span(batch.span.clone());
    for (site, weight) in batch.sites {
        let state = batch.has_states.then(|| ("thread_state", state_name(site.state)));
        let own = profile.labels(site.labels).map(|(key, value)| (key.as_str(), value.as_str()));
        // These have values without end, and each would be a series of its own.
        let own = own.filter(|(key, _)| ![AGE, HOLDER].contains(key));
        let mut labels = legal(state.into_iter().chain(own));
        labels.extend(unfit.clone());
        let labels = labels.iter().map(|(key, value)| (key.as_str(), *value));
        writer.sample(site.stack, &[measure.value(weight)], labels)?;
    }
    writer.finish()?;
    let query = format!(
        "name={}&from={}&until={}&format=pprof&spyName=cupper",
        utf8_percent_encode(&name, NON_ALPHANUMERIC),
        batch.span.start / SECOND,
        batch.span.end.div_ceil(SECOND)
    );
    Ok(batch.parcel(query, body))
}

/// The name, and the labels that it cannot hold.
fn name_of(resource: &Resource) -> (String, BTreeMap<String, &str>) {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "_.-/".contains(c);
    let service = cut(resource.service(), LONGEST_VALUE).replace(|c| !is_allowed(c), "_");
    let mut labels = legal(resource.attributes());
    labels.retain(|key, value| key != "service_name" || *value != service);
    let (fit, unfit): (BTreeMap<_, _>, _) = labels
        .into_iter()
        .partition(|(_, value)| !value.contains([',', '{', '}']) && value.trim() == *value);
    let fit: Vec<_> = fit.iter().map(|(key, value)| format!("{key}={value}")).collect();
    (format!("{service}{{{}}}", fit.join(",")), unfit)
}

/// Keys are Prometheus's: letters, digits and `_`, with no digit first, and `__` is the server's.
fn legal<'a>(labels: impl Iterator<Item = (&'a str, &'a str)>) -> BTreeMap<String, &'a str> {
    let legal_key = |key: &str| {
        let key = key.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let is_plain = key.starts_with(|c: char| !c.is_ascii_digit()) && !key.starts_with("__");
        cut(&if is_plain { key } else { format!("label_{key}") }, LONGEST_KEY).to_owned()
    };
    labels
        .filter(|(_, value)| !value.is_empty())
        .map(|(key, value)| (legal_key(key), cut(value, LONGEST_VALUE)))
        .collect()
}

fn cut(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn attributes_become_labels() {
        let resource = Resource::default().or_service("my shop").or_pid(7);
        let resource = resource.or_attribute("__name__", "x").or_attribute("zones", "a,b=c}");
        let (name, unfit) = name_of(&resource);
        assert_eq!(name, "my_shop{label___name__=x,process_pid=7,service_name=my shop}");
        assert_eq!(unfit, [("zones".into(), "a,b=c}")].into());
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn any_text_stays_one_value(service in ".+", key in ".*", value in "[,{}= a\n]{1,4}|.+") {
            let resource = Resource::default().or_service(&service).or_attribute(&format!("k{key}"), &value);
            let (name, unfit) = name_of(&resource);
            let (application, list) = name.strip_suffix('}').unwrap().split_once('{').unwrap();
            prop_assert!(application.chars().all(|c| c.is_ascii_alphanumeric() || "_.-/".contains(c)));
            let listed = list.split([',', '}']).filter_map(|pair| pair.split_once('='));
            let labels = listed.map(|(key, value)| (key, value.trim()));
            let labels = labels.chain(unfit.iter().map(|(key, value)| (key.as_str(), *value)));
            let found: Vec<_> = labels.filter(|(key, _)| *key != "service_name").map(|label| label.1).collect();
            prop_assert_eq!(found, [value.as_str()]);
        }
    }
}
