//! Looks past the two ends of a stack that say little: the JDK's code at its leaf, and the methods
//! near its root that only call the next.

use cupper_profile::{Frame, Function, FunctionKind, Profile, Site, State, Weight};
use rustc_hash::{FxHashMap, FxHashSet};

use super::section::{Row, Section};
use super::sections::{Sections, package};

/// How names begin in the JDK, and in the libraries of other languages.
const PLATFORM: [&str; 9] = [
    "java.",
    "javax.",
    "jdk.",
    "sun.",
    "com.sun.",
    "scala.",
    "kotlin.",
    "clojure.",
    "org.codehaus.groovy.",
];

/// Stands for the callee of a method that is blocked.
pub const MONITOR: &str = "[a monitor]";

/// A method only passes its weight on if a single callee has this much of it.
const NEARLY_ALL: f64 = 0.95;

/// Whether it is the program's own, or one of its libraries'.
pub fn is_program(function: &Function) -> bool {
    function.kind == FunctionKind::Java
        && !PLATFORM.iter().any(|beginning| function.name.starts_with(beginning))
}

impl<'a> Sections<'a> {
    /// Like the hot methods, but what runs outside the program is charged to the line that called it.
    /// It is empty if it would only repeat those.
    pub fn calls(&mut self) -> Section {
        let sums = self.sum_by(|site| self.call_at(site)).into_iter();
        let mut calls: Vec<_> = sums.filter_map(|(call, sum)| Some((call?, sum))).collect();
        if calls.iter().all(|((_, callee), _)| callee.is_none()) {
            calls.clear();
        }
        calls.sort_by_key(|&((frame, callee), sum)| {
            let caller = self.profile.function(frame.function);
            (std::cmp::Reverse(sum.amount), caller, frame.line, callee)
        });
        calls.truncate(self.rows);
        let row = |((frame, callee), sum): ((Frame, Option<&str>), Weight)| Row {
            callee: callee.map(String::from),
            counts: self.objects_in(sum),
            ..self.line(frame, vec![sum.amount])
        };
        Section {
            rows: calls.into_iter().map(row).collect(),
            ..self.shares(
                "calls",
                "The program's methods, and their calls into the JDK",
                "Method",
                [],
            )
        }
    }

    /// The program's innermost frame, and the one that this has called.
    pub fn program_at(&self, site: Site) -> Option<(Frame, Option<Frame>)> {
        let mut callee = None;
        for id in self.profile.stacks().frames(site.stack) {
            if self.is_program[id as usize] {
                return Some((self.profile.frame(id), callee.map(|id| self.profile.frame(id))));
            }
            callee = Some(id);
        }
        None
    }

    fn call_at(&self, site: Site) -> Option<(Frame, Option<&'a str>)> {
        let (caller, callee) = self.program_at(site)?;
        // Which of the VM's stubs is called depends on the compiler, and would split a line's row.
        let callee = match callee.map(|frame| self.profile.function(frame.function)) {
            Some(Function { name, kind: FunctionKind::Java | FunctionKind::Class }) => {
                Some(&**name)
            }
            _ if site.state == State::Blocked => Some(MONITOR),
            other => other.map(package),
        };
        let line = callee.map_or(0, |_| caller.line);
        Some((Frame { function: caller.function, line, bci: 0, kind: None }, callee))
    }
}

/// The functions that only pass their weight on, to another of their sort.
pub fn passers(profile: &Profile) -> FxHashSet<&Function> {
    let stacks = profile.stacks();
    let of_frame: Vec<_> = profile.frames().map(|frame| frame.function).collect();
    let mut of_stack = vec![0.0; stacks.id_limit()];
    for (site, weight) in profile.main().sites() {
        of_stack[site.stack.index()] += weight.amount as f64;
    }
    let mut entering = vec![0.0; profile.functions().len()];
    let mut passing = FxHashMap::<_, f64>::default();
    for stack in stacks.nodes_from(0).rev() {
        let (weight, callee) = (of_stack[stack.index()], of_frame[stacks.frame(stack) as usize]);
        of_stack[stacks.caller(stack).index()] += weight;
        let caller = stacks.frames(stack).nth(1).map(|frame| of_frame[frame as usize]);
        if weight > 0.0 && caller != Some(callee) {
            entering[callee as usize] += weight;
            caller.inspect(|&caller| *passing.entry((caller, callee)).or_default() += weight);
        }
    }
    let is_java = |function: &Function| function.kind == FunctionKind::Java;
    passing
        .into_iter()
        .filter(|&((caller, _), weight)| weight >= NEARLY_ALL * entering[caller as usize])
        .map(|((caller, callee), _)| (profile.function(caller), profile.function(callee)))
        .filter(|(caller, callee)| is_java(caller) == is_java(callee))
        .map(|(caller, _)| caller)
        .collect()
}
