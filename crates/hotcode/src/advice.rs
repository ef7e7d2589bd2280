//! The flags with which this JVM groups its hot code, or comes nearest to that.

use cupper_jfr::Body;
use serde::Serialize;

use crate::Observations;
use crate::pages::{LARGE_PAGE, block_size};

const MEGABYTE: u64 = 1 << 20;
/// The VM also moves each method's direct callees, and keeps old copies until a collection.
const ROOM_IN_HOT_HEAP: u64 = 4;
/// What the VM reserves with both compilers.
const USUAL_CACHE: u64 = 240 * MEGABYTE;
const LARGEST_CACHE: u64 = 2048 * MEGABYTE;

#[derive(Serialize)]
pub(crate) struct Advice {
    /// Whether the JVM can move code.
    pub can_group: bool,
    pub flags: Vec<String>,
    /// Those of them that it does not run with yet.
    #[serde(skip)]
    pub missing: Vec<String>,
    /// Those that have it move code within seconds, not minutes.
    pub trial_flags: Vec<String>,
}

impl Advice {
    /// As sentences, each with the flags that follow it.
    pub fn steps(&self) -> Vec<(&'static str, String)> {
        if self.can_group {
            return vec![
                ("This JVM groups hot code with:", self.flags.join(" ")),
                (
                    "It then waits about 9 minutes before it moves any. For a trial, add:",
                    self.trial_flags.join(" "),
                ),
            ];
        }
        let missing = self.missing.join(" ");
        let mut steps = vec![match missing.is_empty() {
            true => (
                "Only JDK 27 and later can move code. This JVM has the flags that come nearest.",
                missing,
            ),
            false => (
                "Only JDK 27 and later can move code. To come nearest with this JVM, add:",
                missing,
            ),
        }];
        if steps[0].1.contains("HugePages") {
            steps.push((
                "Large pages also go to the Java heap, which may then take more memory.",
                String::new(),
            ));
        }
        steps
    }

    pub fn new(observations: &Observations, hot: &[Body], coverage: f64) -> Self {
        let has = |name: &str| observations.flags.contains_key(name);
        let megabytes = |bytes: u64| bytes.max(1).next_multiple_of(LARGE_PAGE) / MEGABYTE;
        let reserved = observations.flags.get("ReservedCodeCacheSize").copied().unwrap_or(0);
        let extent =
            observations.heaps.values().fold(0u64, |sum, heap| sum.saturating_add(heap.extent));
        let cache = reserved.max(extent.saturating_mul(2)).clamp(USUAL_CACHE, LARGEST_CACHE);
        let hot_heap = (ROOM_IN_HOT_HEAP * hot.iter().map(block_size).sum::<u64>()).min(cache / 4);
        let can_group = has("HotCodeHeap");
        let flags = [
            (can_group, "+UnlockExperimentalVMOptions".into()),
            (can_group, "+HotCodeHeap".into()),
            (can_group, "+NMethodRelocation".into()),
            (can_group, format!("HotCodeHeapSize={}m", megabytes(hot_heap))),
            (can_group, format!("HotCodeSamplePercent={coverage}")),
            (has("SegmentedCodeCache"), "+SegmentedCodeCache".into()),
            (true, format!("ReservedCodeCacheSize={}m", cache / MEGABYTE)),
            (
                !can_group && observations.flags.get("UseLargePages") != Some(&1),
                "+UseTransparentHugePages".into(),
            ),
        ];
        let trial =
            ["HotCodeStartupDelaySeconds=2", "HotCodeIntervalSeconds=2", "HotCodeSampleSeconds=3"]
                .map(|flag| (can_group, flag.to_owned()));
        let spell = |flags: &[(bool, String)]| {
            flags
                .iter()
                .filter(|(applies, _)| *applies)
                .map(|(_, flag)| format!("-XX:{flag}"))
                .collect()
        };
        let is_in_force = |flag: &str| match flag.strip_prefix('+') {
            Some(switch) => observations.flags.get(switch) == Some(&1),
            None => flag.starts_with("Reserved") && reserved >= cache,
        };
        let missing = flags.clone().map(|(applies, flag)| (applies && !is_in_force(&flag), flag));
        Self {
            can_group,
            flags: spell(&flags),
            missing: spell(&missing),
            trial_flags: spell(&trial),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flags_that_are_in_force_are_not_advised() {
        let mut observations = Observations::default();
        let flags = [("SegmentedCodeCache", 1), ("ReservedCodeCacheSize", USUAL_CACHE)];
        observations.flags.extend(flags.map(|(name, value)| (name.into(), value)));
        assert_eq!(
            Advice::new(&observations, &[], 80.0).steps()[0].1,
            "-XX:+UseTransparentHugePages"
        );
    }
}
