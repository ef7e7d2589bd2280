//! Checks stacks against a truth that cupper did not compute: the class files, as `javap` prints them.

use std::collections::{BTreeSet, HashMap};
use std::process::Command;
use std::rc::Rc;

use cupper_jfr::{Kind, Method};

use super::{Jdk, NamedFrame, Recording, Run, Sample};

/// What `javap` has printed so far. It is slow, and most tests meet the same classes.
#[derive(Default)]
pub struct Listing {
    classes: BTreeSet<String>,
    /// By class, name and descriptor.
    methods: HashMap<String, Code>,
}

#[derive(Default)]
struct Code {
    instructions: HashMap<u32, String>,
    /// The first bytecode index of each line.
    lines: Vec<(u32, u32)>,
}

/// Frames whose line is not that of their bytecode, or whose bytecode is not a call of the next
/// frame's method. Also returns how many calls could be checked.
pub fn impossible_frames(jdk: &Jdk, recording: &Recording) -> (BTreeSet<String>, usize) {
    let java_frames = || {
        recording
            .samples
            .iter()
            .flat_map(|sample| &sample.frames)
            .filter(|(method, _)| method.is_java())
    };
    let methods: HashMap<_, _> =
        java_frames().map(|(method, _)| (Rc::as_ptr(method), method)).collect();
    let listing = &mut *jdk.listing.lock().unwrap();
    let classes = methods.values().map(|method| method.class.as_str());
    let new: Vec<_> = classes.filter(|&class| listing.classes.insert(class.into())).collect();
    listing.methods.extend(disassemble(jdk, new));
    let key = |method: &Method| format!("{} {} {}", method.class, method.name, method.descriptor);
    let code: HashMap<_, _> = (methods.into_iter())
        .filter_map(|(place, method)| Some((place, listing.methods.get(&key(method))?)))
        .collect();
    let code_of = |method: &Rc<Method>| code.get(&Rc::as_ptr(method)).copied();
    let describe = |(method, frame): &NamedFrame| {
        format!("{}.{}@{}:{} {:?}", method.class, method.name, frame.bci, frame.line, frame.kind)
    };

    let has_wrong_line = |(method, frame): &&NamedFrame| {
        let line = |code: &Code| {
            code.lines.iter().filter(|(start, _)| *start <= frame.bci).max().map(|(_, line)| *line)
        };
        frame.line != 0 && code_of(method).and_then(line).is_some_and(|line| line != frame.line)
    };
    let mut impossible: BTreeSet<_> = java_frames().filter(has_wrong_line).map(describe).collect();
    let mut checked = 0;
    // The other kinds leave out the VM's frames, so its calls of Java code would look impossible.
    let has_vms_frames = |sample: &&Sample| {
        matches!(sample.kind, Kind::Cpu | Kind::Wall | Kind::Malloc | Kind::Counter(_))
    };
    for Sample { frames, .. } in recording.samples.iter().filter(has_vms_frames) {
        for (depth, pair) in frames.windows(2).enumerate() {
            let [(callee, _), (caller, frame)] = pair else { unreachable!() };
            let Some(code) =
                code_of(caller).filter(|code| callee.is_java() && !code.instructions.is_empty())
            else {
                continue;
            };
            checked += 1;
            let calls = |instruction: &String| can_call(instruction, &callee.name);
            // A frame without a line has no position, so any of its calls will do.
            let is_possible = match frame.line {
                0 => code.instructions.values().any(calls),
                _ => code.instructions.get(&frame.bci).is_some_and(calls),
            };
            if !is_possible {
                impossible.insert(
                    frames[..depth + 2].iter().rev().map(describe).collect::<Vec<_>>().join(" -> "),
                );
            }
        }
    }
    (impossible, checked)
}

/// `instruction` is such as `invokestatic #7 // Method java/lang/Math.sin:(D)D`.
fn can_call(instruction: &str, name: &str) -> bool {
    let target = instruction.rsplit(' ').next().unwrap().split(':').next().unwrap();
    let reaches_anything = instruction.starts_with("invokedynamic")
        || target.contains("linkTo")
        || ["java/lang/invoke/MethodHandle.", "java/lang/invoke/VarHandle."]
            .iter()
            .any(|class| target.starts_with(class));
    instruction.starts_with("invoke")
        && (reaches_anything || target.rsplit('.').next().unwrap().trim_matches('"') == name)
}

/// Classes that are made at run time are left out.
fn disassemble(jdk: &Jdk, classes: Vec<&str>) -> HashMap<String, Code> {
    let class_path = format!("{}:{}/lib/tools.jar", jdk.classes(), jdk.home.display());
    let classes =
        classes.into_iter().filter(|class| !class.contains("$$Lambda") && !class.contains("0x"));
    let listing = Run::of(
        Command::new(jdk.tool("javap"))
            .args(["-J-XX:TieredStopAtLevel=1", "-c", "-p", "-l", "-s", "-cp", &class_path])
            .args(classes),
    )
    .stdout;

    let (mut methods, mut class, mut heading, mut key) =
        (HashMap::<String, Code>::new(), "", "", String::new());
    for line in listing.lines() {
        let (label, rest) = line.trim().split_once(": ").unwrap_or_default();
        if line.ends_with('{') && !line.starts_with(' ') {
            let name =
                line.split(' ').skip_while(|word| !["class", "interface"].contains(word)).nth(1);
            class = name.unwrap().split('<').next().unwrap();
        } else if label == "descriptor" {
            let name = heading.split('(').next().unwrap().rsplit(' ').next().unwrap();
            let name = if name == class {
                "<init>"
            } else if name == "{};" {
                "<clinit>"
            } else {
                name
            };
            key = format!("{} {name} {rest}", class.replace('.', "/"));
        } else if let Some(number) = label.strip_prefix("line ") {
            methods
                .entry(key.clone())
                .or_default()
                .lines
                .push((rest.parse().unwrap(), number.parse().unwrap()));
        } else if let (Ok(bci), true) = (label.parse(), rest.starts_with(char::is_alphabetic)) {
            methods.entry(key.clone()).or_default().instructions.insert(bci, rest.into());
        }
        heading = line;
    }
    methods
}
