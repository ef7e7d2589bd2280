//! The report for a terminal.

use std::fmt::{self, Display, Formatter};

use bytesize::ByteSize;
use cupper_export::printable;

use crate::pages::block_size;
use crate::report::{Code, Report};

const MOST_ROWS: usize = 40;
/// With fewer, much of the hot set has not been met.
const FEW_SAMPLES: u64 = 200;

/// Without its descriptor.
pub(crate) fn short(method: &str) -> String {
    printable(method.rsplit_once('(').map_or(method, |(name, _)| name))
}

pub(crate) fn tier_name(tier: u8) -> String {
    match tier {
        0 => "interpreter".into(),
        4 => "C2".into(),
        tier => format!("C1/{tier}"),
    }
}

impl Report {
    pub(crate) fn percent(&self, samples: u64) -> f64 {
        100.0 * samples as f64 / self.samples.total.max(1) as f64
    }

    /// The findings in a few sentences.
    pub(crate) fn summary(&self) -> [String; 4] {
        let (samples, compilation, now, grouped) =
            (&self.samples, self.compilation, self.pages_now, self.pages_grouped);
        let [candidates, profiled, interpreted, elsewhere] =
            [samples.candidates, samples.profiled, samples.interpreted, samples.elsewhere]
                .map(|count| self.percent(count));
        let bytes = ByteSize(self.hot.iter().map(|code| block_size(&code.body)).sum());
        let moved = if samples.in_hot_heap > 0 {
            format!(
                " {:.1}% is in the hot heap.",
                100.0 * samples.in_hot_heap as f64 / samples.candidates.max(1) as f64
            )
        } else {
            String::new()
        };
        let doubt = match samples.total < FEW_SAMPLES {
            true => " That is few, so sample for longer, or under more load.",
            false => "",
        };
        [
            format!(
                "{} samples of Java code: {candidates:.1}% in final code, {profiled:.1}% in profiled C1 code, {interpreted:.1}% interpreted, {elsewhere:.1}% in stubs and the VM.{doubt}",
                samples.total
            ),
            format!(
                "Compilation is {}: {} of {} optimised methods came in the last {:.1} s.",
                if compilation.is_steady { "steady" } else { "not steady" },
                compilation.new,
                compilation.optimized,
                compilation.seconds
            ),
            format!(
                "The hot set is {} compiled methods, {bytes}, with {:.1}% of the samples in final code.{moved}",
                self.hot.len(),
                self.coverage
            ),
            format!(
                "It touches {} pages of 4 KB and {} of 2 MB. Grouped, it would touch {} and {}.",
                now.small, now.large, grouped.small, grouped.large
            ),
        ]
    }

    fn row(&self, f: &mut Formatter, code: &Code) -> fmt::Result {
        let Code { method, samples, heap, body, .. } = code;
        let (tier, size, heap) = (
            tier_name(body.tier),
            ByteSize(body.size.into()).to_string(),
            printable(heap.trim_end_matches(" nmethods")),
        );
        let note = if body.is_osr { " (OSR: cannot be moved)" } else { "" };
        writeln!(
            f,
            "{samples:8} {:5.1}%  {tier:4} {size:>9}  {heap:12}  {:#014x}  {}{note}",
            self.percent(*samples),
            body.address,
            short(method)
        )
    }
}

impl Display for Report {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        self.summary().iter().try_for_each(|line| writeln!(f, "{line}"))?;
        if self.samples.total == 0 {
            return Ok(());
        }
        writeln!(
            f,
            "\n{:>8} {:>6}  {:4} {:>9}  {:12}  {:14}  Method",
            "Samples", "Share", "Tier", "Size", "Heap", "Address"
        )?;
        self.hot.iter().take(MOST_ROWS).try_for_each(|code| self.row(f, code))?;
        if self.hot.len() > MOST_ROWS {
            writeln!(f, "and {} more, which --json lists", self.hot.len() - MOST_ROWS)?;
        }
        let stuck = self
            .stuck
            .iter()
            .map(|stuck| (stuck.samples, tier_name(stuck.tier), &stuck.method))
            .collect();
        let recompiled = self
            .recompiled
            .iter()
            .map(|again| (again.samples, format!("{} times", again.compilations), &again.method))
            .collect();
        let lists: [(_, Vec<_>); 2] =
            [("Hot, and stuck below C2", stuck), ("Hot, and compiled again and again", recompiled)];
        for (heading, rows) in lists.iter().filter(|(_, rows)| !rows.is_empty()) {
            writeln!(f, "\n{heading}:")?;
            for (samples, note, method) in rows {
                writeln!(
                    f,
                    "{samples:8} {:5.1}%  {note:11}  {}",
                    self.percent(*samples),
                    short(method)
                )?;
            }
        }
        writeln!(f)?;
        for (sentence, flags) in self.advice.steps() {
            writeln!(f, "{sentence}")?;
            if !flags.is_empty() {
                writeln!(f, "  {flags}")?;
            }
        }
        Ok(())
    }
}
