//! The Firefox Profiler's processed format: a track for each thread.

use std::io::{self, Write};
use std::time::Duration;

use cupper_profile::{
    Detail, FrameId, FrameKind, FunctionKind, Profile, Quantizer, Resolution, Series, Site,
    StackId, Unit,
};
use fxprof_processed_profile as firefox;
use fxprof_processed_profile::{CategoryColor, CpuDelta, FrameFlags, Timestamp, WeightType};
use rustc_hash::FxHashMap;

const MILLISECOND: u64 = 1_000_000;

pub fn detail() -> Detail {
    let timeline = Some(Resolution { finest: MILLISECOND, most_buckets: u32::MAX });
    Detail { threads: true, kinds: true, timeline, ..Detail::default() }
}

struct Tracks<'a> {
    profile: &'a Profile,
    result: firefox::Profile,
    process: firefox::ProcessHandle,
    weight_type: WeightType,
    threads: FxHashMap<u32, firefox::ThreadHandle>,
    categories: FxHashMap<&'static str, firefox::CategoryHandle>,
    frames: FxHashMap<(u32, FrameId), firefox::FrameHandle>,
    /// For each node, its stack in the thread that used it last.
    stacks: Vec<Option<(u32, firefox::StackHandle)>>,
}

pub fn write(profile: &Profile, title: &str, output: impl Write) -> io::Result<()> {
    let series = profile.main();
    let (weight_type, unit) = weights(series);
    let interval =
        series.trust.period().filter(|_| series.unit() == Unit::Nanoseconds).unwrap_or(MILLISECOND);
    // Weight from before the recording gets a bucket of its own, ahead of the first.
    let timeline = series.timeline();
    let has_earlier_cells = timeline.filter(|timeline| timeline.earlier_cells().len() > 0);
    let offset = has_earlier_cells.map_or(0, |timeline| timeline.bucket_nanos);
    let start =
        Duration::from_nanos(timeline.map_or(0, |timeline| timeline.start.saturating_sub(offset)));
    let mut result = firefox::Profile::new(
        title,
        firefox::ReferenceTimestamp::from_duration_since_unix_epoch(start),
        firefox::SamplingInterval::from_nanos(interval),
    );
    result.set_symbolicated(true);
    let process = result.add_process(title, 0, Timestamp::from_nanos_since_reference(0));
    let (threads, categories, frames) = Default::default();
    let stacks = vec![None; profile.stacks().id_limit()];
    let mut tracks =
        Tracks { profile, result, process, weight_type, threads, categories, frames, stacks };

    let mut quantizer = Quantizer::new(unit);
    let mut add = |time, site, amount| tracks.add(time, site, quantizer.add_amount(site, amount));
    if let Some(timeline) = timeline {
        for cell in timeline.earlier_cells() {
            add(0, cell.site, cell.amount)?;
        }
        for cell in timeline.cells() {
            let time = offset.saturating_add(u64::from(cell.bucket) * timeline.bucket_nanos);
            add(time, cell.site, cell.amount)?;
        }
    } else {
        for (index, (site, weight)) in (0..).zip(series.sites()) {
            add(interval.saturating_mul(index), site, weight.amount)?;
        }
    }
    Ok(serde_json::to_writer(output, &tracks.result)?)
}

/// What the weights will count, and how much of the series' unit one is.
fn weights(series: &Series) -> (WeightType, u64) {
    match (series.unit(), series.trust.period()) {
        (Unit::Count | Unit::Samples, _) => (WeightType::Samples, 1),
        (Unit::Bytes, _) => (WeightType::Bytes, 1),
        (Unit::Nanoseconds, Some(period)) => (WeightType::Samples, period),
        (Unit::Nanoseconds, None) => (WeightType::TracingMs, MILLISECOND),
    }
}

impl Tracks<'_> {
    fn add(&mut self, time: u64, site: Site, weight: u64) -> io::Result<()> {
        /// A weight has 31 bits, so a larger one takes several samples. None that is real takes more.
        const MAX_WEIGHT: u64 = (i32::MAX as u64) << 12;
        if weight > MAX_WEIGHT {
            return Err(io::Error::other(format!(
                "a stack has the weight {weight}; the limit for the Firefox format is {MAX_WEIGHT}"
            )));
        }
        let parts = (0..weight).step_by(i32::MAX as usize);
        for part in parts.map(|done| (weight - done).min(i32::MAX as u64) as i32) {
            let thread = self.thread(site.thread);
            let stack = self.stack(site.thread, thread, site.stack);
            self.result.add_sample(
                thread,
                Timestamp::from_nanos_since_reference(time),
                stack,
                CpuDelta::ZERO,
                part,
            );
        }
        Ok(())
    }

    fn thread(&mut self, number: u32) -> firefox::ThreadHandle {
        *self.threads.entry(number).or_insert_with(|| {
            let (thread, start) =
                (self.profile.thread(number), Timestamp::from_nanos_since_reference(0));
            let handle = self.result.add_thread(self.process, thread.tid as u32, start, false);
            self.result.set_thread_name(handle, &thread.name);
            self.result.set_thread_samples_weight_type(handle, self.weight_type.clone());
            handle
        })
    }

    fn stack(
        &mut self,
        number: u32,
        thread: firefox::ThreadHandle,
        stack: StackId,
    ) -> Option<firefox::StackHandle> {
        let (tree, mut handle, mut unknown) = (self.profile.stacks(), None, Vec::new());
        for node in tree.upwards(stack) {
            match self.stacks[node.index()] {
                Some((owner, known)) if owner == number => {
                    handle = Some(known);
                    break;
                }
                _ => unknown.push(node),
            }
        }
        for node in unknown.into_iter().rev() {
            let frame = self.frame(number, thread, tree.frame(node));
            let callee = self.result.intern_stack(thread, handle, frame);
            (self.stacks[node.index()], handle) = (Some((number, callee)), Some(callee));
        }
        handle
    }

    fn frame(
        &mut self,
        number: u32,
        thread: firefox::ThreadHandle,
        id: FrameId,
    ) -> firefox::FrameHandle {
        *self.frames.entry((number, id)).or_insert_with(|| {
            let frame = self.profile.frame(id);
            let function = self.profile.function(frame.function);
            let (name, colour) = category(function.kind, frame.kind);
            let category = *self
                .categories
                .entry(name)
                .or_insert_with(|| self.result.add_category(name, colour));
            let label = firefox::Frame::Label(self.result.intern_string(&function.name));
            let flags = if function.kind == FunctionKind::Java {
                FrameFlags::IS_JS
            } else {
                FrameFlags::empty()
            };
            self.result.intern_frame(
                thread,
                firefox::FrameInfo { frame: label, category_pair: category.into(), flags },
            )
        })
    }
}

fn category(function: FunctionKind, frame: Option<FrameKind>) -> (&'static str, CategoryColor) {
    match (function, frame) {
        (FunctionKind::Java, Some(FrameKind::Interpreted)) => {
            ("Java, interpreted", CategoryColor::LightGreen)
        }
        (FunctionKind::Java, Some(FrameKind::Inlined)) => {
            ("Java, inlined", CategoryColor::LightBlue)
        }
        (FunctionKind::Java, _) => ("Java", CategoryColor::Green),
        (FunctionKind::Vm, _) => ("JVM", CategoryColor::Yellow),
        (FunctionKind::Native, _) => ("Native", CategoryColor::Red),
        (FunctionKind::Kernel, _) => ("Kernel", CategoryColor::Orange),
        (FunctionKind::Class, _) => ("Class", CategoryColor::Blue),
        (FunctionKind::Marker | FunctionKind::Thread, _) => ("Note", CategoryColor::Gray),
    }
}
