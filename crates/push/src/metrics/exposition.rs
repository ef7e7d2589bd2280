//! The counters in Prometheus's text format.

use std::fmt::{Display, Write};

use super::{Counters, EventHealth, Health, Loss, Tally};

pub const CONTENT_TYPE: &str = "Content-Type: text/plain; version=0.0.4; charset=utf-8";

#[derive(Default)]
struct Page(String);

impl Page {
    /// Each row is its labels and its value.
    fn family(
        &mut self,
        name: &str,
        help: &str,
        rows: impl IntoIterator<Item = (String, impl Display)>,
    ) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        let _ = writeln!(self.0, "# HELP cupper_{name} {help}\n# TYPE cupper_{name} {kind}");
        rows.into_iter()
            .for_each(|(labels, value)| _ = writeln!(self.0, "cupper_{name}{labels} {value}"));
    }

    fn single(&mut self, name: &str, help: &str, value: impl Display) {
        self.family(name, help, [(String::new(), value)]);
    }
}

fn labels(pairs: &[(&str, &str)]) -> String {
    let escaped = |text: &str| text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
    let pairs: Vec<_> =
        pairs.iter().map(|(key, text)| format!("{key}=\"{}\"", escaped(text))).collect();
    format!("{{{}}}", pairs.join(","))
}

pub fn of(counters: &Counters) -> String {
    let mut page = Page::default();
    of_pusher(&mut page, counters);
    of_agents(&mut page, counters);
    page.0
}

fn of_pusher(page: &mut Page, counters: &Counters) {
    for (name, help, value) in [
        (
            "push_sent_profiles_total",
            "Profiles that the back end accepted.",
            counters.sent.profiles,
        ),
        ("push_sent_samples_total", "The samples in them.", counters.sent.samples),
        ("push_sent_bytes_total", "Their size, gzipped.", counters.sent_bytes),
        (
            "push_last_success_timestamp_seconds",
            "When the last one was.",
            counters.last_success.as_secs(),
        ),
        ("push_retries_total", "Requests that failed and are to be sent again.", counters.retries),
        ("push_spool_profiles", "Profiles that wait on disk.", counters.waiting as u64),
        ("push_spool_bytes", "The space that they take.", counters.waiting_bytes),
    ] {
        page.single(name, help, value);
    }
    let dropped = |part: fn(Tally) -> u64| {
        Loss::NAMES
            .map(|reason| labels(&[("reason", reason)]))
            .into_iter()
            .zip(counters.dropped.map(part))
    };
    page.family(
        "push_dropped_profiles_total",
        "Profiles that will never arrive.",
        dropped(|all| all.profiles),
    );
    page.family("push_dropped_samples_total", "The samples in them.", dropped(|all| all.samples));
}

fn of_agents(page: &mut Page, counters: &Counters) {
    page.single("jvms", "JVMs that have lately been recorded.", counters.jvms.len());
    page.single(
        "attach_failures_total",
        "Times that a JVM could not be recorded.",
        counters.attach_failures,
    );
    let seconds = |nanos: fn(&Health) -> u64| {
        counters.jvms.iter().map(move |((service, pid), health)| {
            (labels(&[("service", service), ("pid", &pid.to_string())]), nanos(health) as f64 / 1e9)
        })
    };
    page.family("jvm_cpu_seconds_total", "CPU time of the JVM.", seconds(|jvm| jvm.process_cpu));
    page.family(
        "agent_cpu_seconds_total",
        "The agent's part of it.",
        seconds(|jvm| jvm.profiler_cpu),
    );
    let by_event = |part: fn(&EventHealth) -> u64| {
        counters.jvms.iter().flat_map(move |((service, pid), health)| {
            health.events.iter().map(move |(name, event)| {
                (
                    labels(&[("service", service), ("pid", &pid.to_string()), ("event", name)]),
                    part(event),
                )
            })
        })
    };
    page.family("agent_samples_total", "Samples taken.", by_event(|event| event.samples));
    page.family(
        "agent_sampled_weight_total",
        "What they stand for, in the event's unit.",
        by_event(|event| event.sampled),
    );
    page.family(
        "agent_broken_weight_total",
        "The part of that with broken stacks.",
        by_event(|event| event.broken),
    );
    page.family(
        "agent_lost_weight_total",
        "What could not be sampled.",
        by_event(|event| event.lost),
    );
}

#[cfg(test)]
mod tests {
    #[test]
    fn text_stays_within_its_label() {
        assert_eq!(super::labels(&[("service", "a\"} 1\n\\")]), r#"{service="a\"} 1\n\\"}"#);
    }
}
