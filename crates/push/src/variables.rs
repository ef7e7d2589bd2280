//! Environment variables, read as OpenTelemetry's specification says.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use percent_encoding::percent_decode_str;

/// The environment of a process.
#[derive(Default)]
pub struct Variables(BTreeMap<String, String>);

impl<K: Into<String>, V: Into<String>> FromIterator<(K, V)> for Variables {
    fn from_iter<T: IntoIterator<Item = (K, V)>>(pairs: T) -> Self {
        Self(pairs.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
    }
}

impl Variables {
    /// Those of this process.
    pub fn own() -> Self {
        let text = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
        std::env::vars_os().map(|(name, value)| (text(name), text(value))).collect()
    }

    /// An empty one counts as unset.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    /// The name and value of an exporter's setting such as `TIMEOUT`: for profiles, or else for all signals.
    pub(crate) fn exporter(&self, setting: &str) -> Option<(String, &str)> {
        ["PROFILES_", ""].into_iter().find_map(|signal| {
            let name = format!("OTEL_EXPORTER_OTLP_{signal}{setting}");
            self.get(&name).map(|value| (name, value))
        })
    }
}

/// Reads `key=value,key=value`, with percent escapes. An error quotes nothing, since it may be secret.
pub(crate) fn pairs(list: &str) -> Result<Vec<(String, String)>> {
    let decode = |text: &str| percent_decode_str(text.trim()).decode_utf8().ok().map(String::from);
    let pair = |item: &str| {
        let (key, value) = item.split_once('=')?;
        decode(key).filter(|key| !key.is_empty()).zip(decode(value))
    };
    (1..)
        .zip(list.split(','))
        .filter(|(_, item)| !item.trim().is_empty())
        .map(|(place, item)| pair(item).with_context(|| format!("item {place} is not KEY=VALUE")))
        .collect()
}

#[cfg(test)]
mod tests {
    use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn lists_read_as_people_type_them() {
        let expected = [("a", "Basic eA=="), ("b", "1,2")].map(|(k, v)| (k.into(), v.into()));
        assert_eq!(pairs(" a = Basic eA== ,b=1%2C2,").unwrap(), expected);
        assert_eq!(pairs("a=1,hunter2").unwrap_err().to_string(), "item 2 is not KEY=VALUE");
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn any_text_survives_a_list(items in prop::collection::vec((".+", ".*"), 0..5)) {
            let escape = |text| utf8_percent_encode(text, NON_ALPHANUMERIC);
            let list: Vec<_> = items.iter().map(|(k, v)| format!("{}={}", escape(k), escape(v))).collect();
            prop_assert_eq!(&pairs(&list.join(",")).unwrap(), &items);
        }
    }
}
