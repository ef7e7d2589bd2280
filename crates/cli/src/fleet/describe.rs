//! Says whose profiles they are.

use std::ffi::OsString;

use cupper_attach::{Jvm, name_in_command};
use cupper_push::{Resource, Settings, Variables};

/// Each variable, and the system property that OpenTelemetry's Java SDK prefers to it.
const SETTINGS: [(&str, &str); 2] = [
    ("OTEL_SERVICE_NAME", "otel.service.name"),
    ("OTEL_RESOURCE_ATTRIBUTES", "otel.resource.attributes"),
];

pub struct Describer {
    settings: Settings,
    inherited: Resource,
}

impl Describer {
    pub fn new(settings: Settings, variables: &Variables) -> Self {
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        Self { settings, inherited: Resource::of(variables).or_attribute("host.name", &host) }
    }

    /// The JVM's own settings count before ours, so that its profiles are named as its traces are.
    pub fn jvm(&self, jvm: &Jvm) -> Resource {
        let own = SETTINGS.into_iter().filter_map(|(variable, property)| {
            Some((variable, jvm.property(property).or_else(|| jvm.variable(variable))?))
        });
        let container = jvm.container_id().unwrap_or_default();
        self.resource(own.collect(), &jvm.name).or_attribute("container.id", &container)
    }

    pub fn command(&self, command: &[OsString]) -> Resource {
        let words: Vec<_> =
            command.iter().map(|word| word.to_string_lossy().into_owned()).collect();
        let own = SETTINGS.into_iter().filter_map(|(variable, property)| {
            let option = format!("-D{property}=");
            Some((variable, words.iter().rev().find_map(|word| word.strip_prefix(&option))?))
        });
        self.resource(own.collect(), &name_in_command(&words))
    }

    fn resource(&self, own: Variables, name: &str) -> Resource {
        let resource = self.settings.resource(&Resource::of(&own), &self.inherited);
        resource.or_service(name.trim_end_matches(".jar"))
    }
}
