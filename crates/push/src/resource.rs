//! Whose profile it is.

use std::collections::BTreeMap;

use cupper_analysis::say;

use crate::variables::{Variables, pairs};

pub(crate) const SERVICE: &str = "service.name";
pub(crate) const PID: &str = "process.pid";

/// Attributes of a profiled process, under OpenTelemetry's names.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Resource(pub(crate) BTreeMap<String, String>);

impl Resource {
    /// What `OTEL_SERVICE_NAME` and `OTEL_RESOURCE_ATTRIBUTES` say.
    pub fn of(variables: &Variables) -> Self {
        let list = variables.get("OTEL_RESOURCE_ATTRIBUTES").unwrap_or_default();
        let attributes = pairs(list)
            .inspect_err(|cause| say(format_args!("ignoring OTEL_RESOURCE_ATTRIBUTES: {cause}")));
        let named = Self::default().or_service(variables.get("OTEL_SERVICE_NAME").unwrap_or(""));
        named.or(&Self(attributes.unwrap_or_default().into_iter().collect()))
    }

    /// With those attributes of `other` that it lacks.
    pub fn or(self, other: &Self) -> Self {
        other.attributes().fold(self, |resource, (key, value)| resource.or_attribute(key, value))
    }

    /// With this attribute, unless it has one of that key or the value is empty.
    pub fn or_attribute(mut self, key: &str, value: &str) -> Self {
        if !value.is_empty() {
            self.0.entry(key.into()).or_insert_with(|| value.into());
        }
        self
    }

    /// With this service's name, unless it has one.
    pub fn or_service(self, name: &str) -> Self {
        self.or_attribute(SERVICE, name)
    }

    /// With this process id, unless it has one.
    pub fn or_pid(self, pid: i32) -> Self {
        self.or_attribute(PID, &pid.to_string())
    }

    /// The name of its service.
    pub fn service(&self) -> &str {
        self.0.get(SERVICE).map_or("unknown_service", String::as_str)
    }

    pub(crate) fn attributes(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_service_variable_wins_over_the_list_unless_it_is_empty() {
        let of = |service| {
            let list = ("OTEL_RESOURCE_ATTRIBUTES", "service.name=listed,zone=a%20b");
            Resource::of(&Variables::from_iter([("OTEL_SERVICE_NAME", service), list]))
        };
        assert_eq!((of("shop").service(), of("").service()), ("shop", "listed"));
        assert_eq!(of("shop").0["zone"], "a b");
    }
}
