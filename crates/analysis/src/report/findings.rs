//! What stands out in a profile, in plain words.

use cupper_profile::{FrameKind, FunctionKind, HotFunction, Kind, Profile, State, Unit};

use super::calls::{MONITOR, is_program};
use super::section::Section;
use crate::table::percent;

/// With fewer effective samples, a share says little.
const FEW_SAMPLES: f64 = 100.0;

/// Objects of this many different ages, all from one place, have been piling up.
const MANY_AGES: u64 = 8;

pub struct Finding {
    pub kind: &'static str,
    pub share: f64,
    pub text: String,
}

/// A kind of work that is worth a word when it takes more than a share.
struct Rule {
    kind: &'static str,
    /// Of the program's own running time, unless it is one of [`BESIDE_THE_PROGRAM`].
    least_share: f64,
    /// How the names of its frames begin, and of its threads.
    frames: &'static [&'static str],
    threads: &'static [&'static str],
    text: &'static str,
}

/// The VM's work on threads of its own. In a short run it is half of all, and would hide the rest.
const BESIDE_THE_PROGRAM: [&str; 2] = ["gc", "jit"];

const RULES: [Rule; 8] = [
    Rule {
        kind: "gc",
        least_share: 0.10,
        frames: &[
            "ConcurrentGCThread::run",
            "GCTaskThread::run",
            "GangWorker::",
            "WorkerThread::run",
            "VM_G1Collect",
            "VM_GenCollect",
            "VM_SerialCollect",
            "VM_ParallelGC",
            "VM_ParallelCollect",
        ],
        threads: &["GC Thread#", "GC task thread", "G1 ", "ZWorker", "ZDriver", "Shenandoah"],
        text: "is garbage collection. Allocate less, or give the heap more room.",
    },
    Rule {
        kind: "jit",
        least_share: 0.15,
        frames: &["CompileBroker::compiler_thread_loop"],
        threads: &["C1 CompilerThre", "C2 CompilerThre", "JVMCI-native Co"],
        text: "is the JIT compilers. The JVM is still warming up; record later or for longer, or leave them out with -X CompileBroker.",
    },
    Rule {
        kind: "exceptions",
        least_share: 0.03,
        frames: &[
            "java.lang.Throwable.<init>",
            "java.lang.Throwable.fillInStackTrace",
            "OptoRuntime::handle_exception",
            "OptoRuntime::rethrow_C",
            "InterpreterRuntime::exception_handler_for",
            "Runtime1::exception_handler_for_pc",
        ],
        threads: &[],
        text: "is making and throwing exceptions. See who does with --method 'Throwable.<init>'.",
    },
    Rule {
        kind: "class_loading",
        least_share: 0.10,
        frames: &[
            "java.lang.ClassLoader.loadClass",
            "java.lang.ClassLoader.defineClass",
            "SystemDictionary::load_instance_class",
            "InstanceKlass::link_class",
        ],
        threads: &[],
        text: "is loading classes. A class data archive (AppCDS) saves much of that.",
    },
    Rule {
        kind: "deoptimization",
        least_share: 0.02,
        frames: &["Deoptimization::"],
        threads: &[],
        text: "is leaving compiled code whose assumptions have failed.",
    },
    Rule {
        kind: "regex",
        least_share: 0.03,
        frames: &["java.util.regex.Pattern.compile"],
        threads: &[],
        text: "is compiling regular expressions. Compile each Pattern once, and keep it.",
    },
    Rule {
        kind: "logging",
        least_share: 0.05,
        frames: &[
            "ch.qos.logback.",
            "org.apache.logging.log4j.",
            "org.apache.log4j.",
            "java.util.logging.",
        ],
        threads: &[],
        text: "is logging.",
    },
    Rule {
        kind: "dispatch",
        least_share: 0.05,
        frames: &["itable stub", "vtable stub"],
        threads: &[],
        text: "is finding the targets of calls that have too many to be inlined.",
    },
];

/// The most important first.
pub fn of(
    profile: &Profile,
    hot: &[HotFunction],
    calls: &Section,
    generations: &Section,
) -> Vec<Finding> {
    let series = profile.main();
    let (total, mut findings) = (series.total(), Vec::new());
    let mut note = |kind, least_share, part: u64, whole: u64, text: &str| {
        let share = part as f64 / whole.max(1) as f64;
        if share >= least_share {
            findings.push(Finding {
                kind,
                share,
                text: format!("{} {text}", percent(part, whole)),
            });
        }
    };
    let has_time = matches!(series.kind(), Kind::Cpu | Kind::Wall | Kind::Java | Kind::Other)
        && series.unit() != Unit::Bytes;
    if has_time {
        let work = Work::of(profile);
        let of = if work.running < total.amount { "of the running time " } else { "" };
        for (rule, part) in RULES.iter().zip(work.by_rule) {
            let scale =
                if BESIDE_THE_PROGRAM.contains(&rule.kind) { 1.0 } else { work.programs_share() };
            note(
                rule.kind,
                rule.least_share * scale,
                part,
                work.running,
                &format!("{of}{}", rule.text),
            );
        }
        let text = "ran in the interpreter: code that is not warm yet, or is too large to compile.";
        note("interpreter", 0.10, work.interpreted, work.running, &format!("{of}{text}"));
        let worst = calls.rows.iter().find(|row| row.callee.as_deref() == Some(MONITOR));
        let worst = worst.map_or(String::new(), |row| format!(", the most in {}", row.name));
        let text = format!("is waiting to enter monitors{worst}. See all with --state blocked.");
        note("blocked", 0.05, work.blocked, total.amount, &text);
    }
    if let Some(span) = &profile.span {
        note(
            "gc_pauses",
            0.05,
            profile.paused_spans().map(|pause| pause.end - pause.start).sum(),
            span.end - span.start,
            "of the wall time is pauses for garbage collection.",
        );
    }
    // Garbage in the old generation has many ages too, so only confirmed ages count if enough of them are known.
    let has_confirmed_leak = generations.rows.iter().any(|row| row.counts[2] >= MANY_AGES);
    let age_column = if has_confirmed_leak { 2 } else { 0 };
    let leaks = || generations.rows.iter().filter(|row| row.counts[age_column] >= MANY_AGES);
    // All waits end in the same few methods of the JDK's, and a leak's own finding names its method.
    let is_telling = |top: &&HotFunction| match series.kind() {
        Kind::Wall | Kind::Lock => is_program(top.function),
        _ => top.function.kind == FunctionKind::Java && leaks().next().is_none(),
    };
    if let Some(top) = hot.first().filter(is_telling) {
        note(
            "hot_method",
            0.30,
            top.own,
            total.amount,
            &format!("is in one method, {}.", top.function.name),
        );
    }
    if let Some(top) = calls.rows.first().filter(|_| has_time)
        && let Some(callee) = top.callee.as_ref().filter(|callee| *callee != MONITOR)
    {
        let text = format!("is in {callee}, from {}.", top.name);
        note("hot_call", 0.30, top.amounts[0], total.amount, &text);
    }
    for row in leaks() {
        let (place, ages) = (&row.name, row.counts[0]);
        let causes = if has_confirmed_leak {
            "a leak or a cache"
        } else {
            "a leak, a cache, or garbage that awaits a collection of the old generation"
        };
        let text = format!("is {place}, of {ages} different ages, as in {causes}.");
        note("leak", 0.10, row.amounts[0], total.amount, &text);
    }
    let text = "of the stacks lack their outermost frames, so totals are too low. Record with a greater stack depth.";
    note("truncated", 0.05, series.trust.truncated, series.trust.due(), text);
    findings.sort_by(|left, right| right.share.total_cmp(&left.share));
    if let Some(count) = series.sample_count()
        && count.total > 0
        && count.effective < FEW_SAMPLES
    {
        let text = format!("With only {count}, all shares are rough.");
        findings.insert(0, Finding { kind: "few_samples", share: 1.0, text });
    }
    findings
}

/// What the threads that ran were doing.
#[derive(Default)]
struct Work {
    running: u64,
    blocked: u64,
    interpreted: u64,
    by_rule: [u64; RULES.len()],
}

impl Work {
    /// Its share of the running time. It counts as a quarter at least, so that a few samples make no finding.
    fn programs_share(&self) -> f64 {
        let rules = RULES.iter().zip(self.by_rule);
        let beside = rules.filter(|(rule, _)| BESIDE_THE_PROGRAM.contains(&rule.kind));
        let beside: f64 = beside.map(|(_, part)| part as f64).sum();
        (1.0 - beside / self.running.max(1) as f64).max(0.25)
    }

    fn of(profile: &Profile) -> Self {
        let of_function: Vec<_> = profile
            .functions()
            .map(|function| matching(&function.name, |rule| rule.frames))
            .collect();
        let of_thread: Vec<_> =
            profile.threads().map(|thread| matching(&thread.name, |rule| rule.threads)).collect();
        let of_frame: Vec<_> =
            profile.frames().map(|frame| of_function[frame.function as usize]).collect();
        let (stacks, mut work) = (profile.stacks(), Self::default());
        let mut of_stack = vec![0; stacks.id_limit()];
        for stack in stacks.nodes_from(0) {
            of_stack[stack.index()] =
                of_stack[stacks.caller(stack).index()] | of_frame[stacks.frame(stack) as usize];
        }
        for (site, weight) in profile.main().sites() {
            let add = |sum: &mut u64, counts: bool| {
                *sum = sum.saturating_add(u64::from(counts) * weight.amount)
            };
            add(&mut work.blocked, site.state == State::Blocked);
            if site.state == State::Running {
                let rules = of_stack[site.stack.index()] | of_thread[site.thread as usize];
                add(&mut work.running, true);
                add(
                    &mut work.interpreted,
                    profile.frame(stacks.frame(site.stack)).kind == Some(FrameKind::Interpreted),
                );
                work.by_rule
                    .iter_mut()
                    .enumerate()
                    .for_each(|(index, sum)| add(sum, rules & 1 << index != 0));
            }
        }
        work
    }
}

/// A bit for each rule that has a beginning of `name`.
fn matching(name: &str, beginnings: impl Fn(&Rule) -> &'static [&'static str]) -> u8 {
    let matches = |rule| beginnings(rule).iter().any(|beginning| name.starts_with(beginning));
    RULES.iter().rev().fold(0, |bits, rule| bits << 1 | u8::from(matches(rule)))
}
