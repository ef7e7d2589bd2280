//! Recordings for tools that know no weights. A sample has only the JDK's fields, and its weight is in
//! settings like async-profiler's.

use std::fs::File;

use super::Writer;
use super::encode::Encode;
use super::events::code_types;
use super::samples::seen;
use super::schema::{self, Type, event, field};
use crate::{Key, Kind, Sample};

/// The key of the state that `jfrconv --cpu` looks for.
pub(super) const ON_CPU: Key = 0;

impl Writer {
    /// Like [`new`](Self::new), for a file that takes only plain samples and their period.
    pub fn plain(file: File, time: u64) -> Self {
        let text = |name, label| field(name, Type::String, label);
        let sample = event(
            Type::JavaSample,
            "jdk.ExecutionSample",
            "Method Profiling Sample",
            "A thread's stack in one period",
        );
        let setting = event(
            Type::Setting,
            "jdk.ActiveSetting",
            "Recording Setting",
            "What the samples stand for",
        );
        let setting = setting.with([
            field("id", Type::Long, "Event Id"),
            text("name", "Setting Name"),
            text("value", "Setting Value"),
        ]);
        // The types of its own tell readers that cupper wrote the file.
        Self {
            metadata: schema::metadata(
                [sample.with(seen()), setting].into_iter().chain(code_types()),
            ),
            ..Self::new(file, time)
        }
    }

    /// Says what each of the chunk's plain samples stands for. It must come before them.
    pub fn plain_period(&mut self, kind: Kind, nanos: u64) {
        let name = kind.recorded_name().unwrap_or("cpu");
        for (name, value) in [("event", name), ("interval", &nanos.to_string())] {
            self.scratch.clear();
            self.scratch
                .numbers(&[self.header.start_ticks, Type::JavaSample as u64])
                .text(Some(name))
                .text(Some(value));
            self.events.event(Type::Setting as u64, &[&self.scratch]);
        }
    }

    /// Adds `sample` as a `jdk.ExecutionSample`, whatever its kind and weight.
    pub fn plain_sample(&mut self, sample: &Sample) {
        let state = if sample.kind == Kind::Wall { sample.state as u64 } else { ON_CPU };
        self.scratch.clear();
        self.scratch.numbers(&[
            sample.time.saturating_sub(self.origin),
            sample.thread,
            sample.stack,
            state,
        ]);
        self.events.event(Type::JavaSample as u64, &[&self.scratch]);
    }
}
