//! What stacks are made of.

use cupper_jfr::{FrameKind, Method, Thread};

use crate::names;

const LOSS_PREFIX: &str = "[lost: ";

/// What a frame is shown as.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Function {
    /// Such as `java.util.HashMap.put`. It is the user's text, and may hold any character.
    pub name: String,
    /// Whose code it is.
    pub kind: FunctionKind,
}

/// Whose code a [`Function`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum FunctionKind {
    /// A Java method.
    Java,
    /// A function or stub of the JVM.
    Vm,
    /// A function of another library.
    Native,
    /// No code, but a note such as `[truncated]`.
    Marker,
    /// No code, but the thread at the root of a stack.
    Thread,
    /// A function of the kernel.
    Kernel,
    /// No code, but the class that was allocated, locked or thrown, at the leaf of a stack.
    Class,
}

/// Stands for a [`Frame`] of a profile. They count up from zero.
pub type FrameId = u32;

/// A function, with as much [`Detail`](crate::Detail) as was asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    /// The number of its [`Function`].
    pub function: u32,
    /// The source line, or zero.
    pub line: u32,
    /// The bytecode index, or zero.
    pub bci: u32,
    /// How a Java method ran, if that is known.
    pub kind: Option<FrameKind>,
}

impl Function {
    pub(crate) fn of(method: &Method, raw: bool) -> Self {
        let kind = match method.class.as_str() {
            _ if method.is_java() => {
                let name = names::method(&method.class, &method.name, raw);
                return Self { name, kind: FunctionKind::Java };
            }
            _ if method.is_kernel() => FunctionKind::Kernel,
            "" if method.name.starts_with('[') => FunctionKind::Marker,
            // Some producers name no libraries, and mark all their native functions as such instead.
            "" if method.modifiers != 0
                && !method.name.contains("::")
                && !method.name.contains("stub") =>
            {
                FunctionKind::Native
            }
            "" | "libjvm.so" | "libjvm.dylib" => FunctionKind::Vm,
            _ => FunctionKind::Native,
        };
        Self { name: method.name.clone(), kind }
    }

    pub(crate) fn format_loss_marker(cause: &str) -> String {
        format!("{LOSS_PREFIX}{cause}]")
    }

    /// The cause, if it is the marker `[lost: CAUSE]`.
    pub fn loss_cause(&self) -> Option<&str> {
        self.name.strip_prefix(LOSS_PREFIX)?.strip_suffix(']')
    }

    /// The root of a thread's stacks, such as `[main tid=12]`.
    pub fn of_thread(thread: &Thread) -> Self {
        Self { name: format!("[{}]", Self::thread_name(thread)), kind: FunctionKind::Thread }
    }

    /// That name without its brackets.
    pub fn thread_name(thread: &Thread) -> String {
        match thread {
            Thread { name, is_virtual: true, java_id: Some(id @ 1..), .. } => {
                format!("{name} virtual={id}")
            }
            Thread { name, is_virtual: true, .. } | Thread { name, tid: 0, .. } => name.clone(),
            Thread { name, tid, .. } => format!("{name} tid={tid}"),
        }
    }
}
