//! What a recording holds, and who wrote it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::{Chunk, Error};
use crate::header::{CHECKPOINT_EVENT, METADATA_EVENT};

/// Facts about the chunks that have been added.
#[derive(Clone, Debug, Default)]
pub struct Survey {
    /// How many chunks there are.
    pub chunks: u64,
    /// The major and minor numbers of their formats.
    pub formats: BTreeSet<(u16, u16)>,
    /// The profilers that wrote them.
    pub producers: BTreeSet<String>,
    /// The JVM's name and version, if they were recorded.
    pub jvm: Option<String>,
    /// The main class or jar and its arguments, if they were recorded.
    pub command: Option<String>,
    /// The time that they cover.
    pub span: Option<Range<u64>>,
    /// How many events there are of each type.
    pub events: BTreeMap<String, u64>,
}

impl Survey {
    /// Takes in `chunk`, up to any damage.
    pub fn add(&mut self, chunk: &Chunk) -> Result<(), Error> {
        let (mut counts, mut version) = (FxHashMap::<u64, u64>::default(), None);
        let result = self.count(chunk, &mut counts, &mut version);
        for (id, count) in counts {
            if let Some(name) = chunk.types.name(id) {
                *self.events.entry(name.into()).or_default() += count;
            }
        }
        self.chunks += 1;
        self.formats.insert(chunk.header.version);
        self.span = Some(crate::widen(self.span.take(), chunk.span()));
        let declares = |prefix| chunk.types.names().any(|name| name.starts_with(prefix));
        self.producers.extend(match version {
            _ if declares("cupper.") => Some("cupper".into()),
            Some(version) if declares("datadog.") => Some(format!("Datadog profiler {version}")),
            Some(version) => Some(format!("async-profiler {version}")),
            // Its further chunks do not all repeat the settings.
            None if declares("profiler.Log") && !self.producers.is_empty() => None,
            None if declares("profiler.Log") => Some("async-profiler".into()),
            None if self.jvm.as_ref().is_some_and(|jvm| jvm.contains("Substrate")) => {
                Some("GraalVM Native Image".into())
            }
            None => Some("JDK Flight Recorder".into()),
        });
        result
    }

    fn count(
        &mut self,
        chunk: &Chunk,
        counts: &mut FxHashMap<u64, u64>,
        version: &mut Option<String>,
    ) -> Result<(), Error> {
        let jvm = chunk.types.plan("jdk.JVMInformation", "jvmName jvmVersion javaArguments");
        let setting = chunk.types.plan("jdk.ActiveSetting", "name value");
        let (window, mut rest) = (&mut *chunk.window.borrow_mut(), chunk.events.clone());
        while !rest.is_empty() {
            let (id, mut body) = window.event(&mut rest)?;
            if id != METADATA_EVENT && id != CHECKPOINT_EVENT {
                *counts.entry(id).or_default() += 1;
            }
            let Some(plan) = [&jvm, &setting].into_iter().find(|plan| plan.type_id == Some(id))
            else {
                continue;
            };
            let texts = window.take(&mut body, |cursor| {
                let values = plan.read(cursor)?;
                Ok([0, 1, 2].map(|slot| chunk.constants.text(&values.text(slot)).map(String::from)))
            })?;
            match texts {
                [Some(name), Some(version), command] if jvm.type_id == Some(id) => {
                    let is_named = version.starts_with(&name);
                    self.jvm = Some(if is_named { version } else { format!("{name} {version}") });
                    self.command = command.filter(|command| !command.is_empty());
                }
                [Some(name), value, _] if name == "version" => *version = value,
                _ => {}
            }
        }
        Ok(())
    }
}
