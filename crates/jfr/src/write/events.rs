//! The types of cupper's events, and their bytes.

use super::encode::Encode;
use super::samples;
use super::schema::{Element, Type, event, field, key, span};
use crate::{Event, Kind, ThreadTime};

pub(super) fn thread() -> Element {
    key("eventThread", Type::Thread, "Thread")
}

pub(super) fn stack() -> Element {
    key("stackTrace", Type::StackTrace, "Stack Trace")
}

pub(super) fn long(name: &str, label: &str) -> Element {
    field(name, Type::Long, label)
}

pub(super) fn types() -> impl Iterator<Item = Element> {
    samples::types().chain(accounting_types()).chain(heap_types()).chain(code_types())
}

fn heap_types() -> [Element; 3] {
    [
        event(
            Type::Pause,
            "jdk.GCPhasePause",
            "GC Phase Pause",
            "A collection stopped all Java threads",
        )
        .with([
            span("duration", "Duration"),
            thread(),
            field("gcId", Type::Int, "GC Identifier"),
            field("name", Type::String, "Name"),
        ]),
        event(Type::Release, "cupper.Release", "Release", "A live object or block has been freed")
            .with([long("id", "Id")]),
        event(
            Type::Collections,
            "cupper.Collections",
            "Collections",
            "How many collections there have been",
        )
        .with([
            long("jvm", "Upper Half of Ids"),
            long("count", "Count"),
            long("confirmedCount", "Count at the Last Whole-Heap Collection"),
            long("maxHeapBytes", "Maximum Heap Size"),
        ]),
    ]
}

fn accounting_types() -> [Element; 4] {
    let loss = |id, name, label, weight| {
        event(id, name, label, "Samples that were due and not taken").with([
            field("lostSamples", Type::Int, "Lost Samples"),
            thread(),
            weight,
            field("cause", Type::String, "Cause"),
        ])
    };
    [
        loss(
            Type::CpuLoss,
            "jdk.CPUTimeSamplesLost",
            "CPU Time Samples Lost",
            span("lostTime", "Lost Time"),
        ),
        loss(Type::Loss, "cupper.SamplesLost", "Samples Lost", long("weight", "Lost Weight"))
            .with([field("kind", Type::String, "Kind")]),
        event(
            Type::Accounting,
            "cupper.Accounting",
            "Profiler Accounting",
            "What the samples should add up to, and their cost",
        )
        .with([
            span("duration", "Duration"),
            span("processCpu", "CPU Time of the Application"),
            span("profilerCpu", "CPU Time of the Profiler"),
            span("excludedCpu", "CPU Time of Excluded Threads"),
            long("unsampledThreads", "Threads Without a Timer"),
            field("kinds", Type::String, "Kinds of Sample"),
        ])
        .with(
            Kind::CLOCKED.map(|(_, name)| {
                span(&format!("{name}Period"), &format!("Period of {name} samples"))
            }),
        ),
        event(
            Type::ThreadTime,
            "cupper.ThreadTime",
            "Thread Time",
            "Where a thread's wall time went",
        )
        .with([thread()])
        .with(ThreadTime::PARTS.map(|(name, label)| span(name, label))),
    ]
}

pub(super) fn code_types() -> [Element; 3] {
    let name = || field("name", Type::String, "Name");
    [
        event(
            Type::CodeSample,
            "cupper.CodeSample",
            "Code Sample",
            "The compiled code that a thread ran",
        )
        .with([
            stack(),
            long("compileId", "Compile Id"),
            long("tier", "Tier"),
            field("osr", Type::Boolean, "On-Stack Replacement"),
            long("address", "Address"),
            long("size", "Size"),
            long("codeStart", "Start of Instructions"),
            long("codeSize", "Size of Instructions"),
        ]),
        event(Type::CodeHeap, "cupper.CodeHeap", "Code Heap", "A part of the code cache").with([
            name(),
            long("address", "Address"),
            long("reserved", "Reserved Bytes"),
            long("extent", "Bytes to the End of the Last Blob"),
            long("used", "Used Bytes"),
            long("optimized", "Optimised Methods"),
            long("newlyOptimized", "Newly Optimised Methods"),
        ]),
        event(Type::VmFlag, "cupper.VmFlag", "VM Flag", "A flag that concerns the code cache")
            .with([name(), long("value", "Value")]),
    ]
}

/// Appends the fields of `event` to `body`, if cupper has a type for it. `origin` is the time of tick zero.
pub(super) fn encode(event: &Event, origin: u64, body: &mut Vec<u8>) -> Option<Type> {
    let ticks = |time: u64| time.saturating_sub(origin);
    Some(match *event {
        Event::Sample(sample) => samples::encode(&sample, body.number(ticks(sample.time)))?,
        Event::Pause(pause) => {
            body.numbers(&[ticks(pause.time), pause.duration, 0, pause.collection.into()])
                .text(Some("GC Pause"));
            Type::Pause
        }
        Event::Release(release) => {
            body.numbers(&[ticks(release.time), release.id]);
            Type::Release
        }
        Event::Collections(so_far) => {
            body.numbers(&[ticks(so_far.time), so_far.jvm.into(), so_far.count.into()]);
            body.numbers(&[so_far.confirmed_count.into(), so_far.max_heap_bytes]);
            Type::Collections
        }
        Event::Loss(loss) => {
            body.numbers(&[ticks(loss.time), loss.samples.into(), loss.thread, loss.weight])
                .text(Some(loss.cause));
            if loss.kind == Kind::Cpu {
                return Some(Type::CpuLoss);
            }
            body.text(Some(loss.kind.recorded_name()?));
            Type::Loss
        }
        Event::Accounting(span) => {
            body.numbers(&[ticks(span.time), span.duration, span.process_cpu, span.profiler_cpu]);
            let kinds: Vec<_> = span.kinds.iter().map(|(_, name)| name).collect();
            body.numbers(&[span.excluded_cpu, span.unsampled_threads]).text(Some(&kinds.join(",")));
            body.numbers(&span.periods);
            Type::Accounting
        }
        Event::ThreadTime(spent) => {
            body.numbers(&[ticks(spent.time), spent.thread]).numbers(&spent.parts);
            Type::ThreadTime
        }
        Event::CodeSample(sample) => {
            let code = sample.body;
            body.numbers(&[
                ticks(sample.time),
                sample.stack,
                code.compile_id.into(),
                code.tier.into(),
                code.is_osr.into(),
            ]);
            body.numbers(&[code.address, code.size.into(), code.code_start, code.code_size.into()]);
            Type::CodeSample
        }
        Event::CodeHeap(heap) => {
            body.number(ticks(heap.time)).text(Some(heap.name));
            body.numbers(&[
                heap.address,
                heap.reserved,
                heap.extent,
                heap.used,
                heap.optimized.into(),
                heap.newly_optimized.into(),
            ]);
            Type::CodeHeap
        }
        Event::VmFlag(flag) => {
            body.number(ticks(flag.time)).text(Some(flag.name)).number(flag.value);
            Type::VmFlag
        }
    })
}
