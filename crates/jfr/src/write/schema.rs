//! The types that cupper's files declare, and the metadata event that declares them.

use super::encode::Encode;

/// The JDK's reader keeps the last chunk's types if the next has the same id, and its own ids count up
/// from zero.
const METADATA_ID: u64 = 0x6375_7070_6572;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Type {
    // Ids 0 and 1 belong to the metadata and checkpoint events.
    Boolean = 4,
    Int,
    Long,
    String,
    Label,
    Description,
    Category,
    Content,
    Timestamp,
    Timespan,
    Unsigned,
    DataAmount,
    Symbol,
    ClassLoader,
    Package,
    Class,
    Method,
    FrameKind,
    StackFrame,
    StackTrace,
    ThreadGroup,
    Thread,
    State,
    VmState,
    Pair,
    Labels,
    CpuSample,
    WallSample,
    JavaSample,
    NativeSample,
    SafepointLatency,
    Allocation,
    LiveObject,
    Malloc,
    LiveBlock,
    Release,
    Collections,
    MonitorEnter,
    Park,
    NativeLock,
    CounterSample,
    Pause,
    CpuLoss,
    Loss,
    Accounting,
    ThreadTime,
    CodeSample,
    CodeHeap,
    VmFlag,
    Setting,
}

/// An element of the metadata's tree.
pub(super) struct Element {
    name: &'static str,
    attributes: Vec<(&'static str, String)>,
    children: Vec<Element>,
}

impl Element {
    fn new(name: &'static str) -> Self {
        Self { name, attributes: Vec::new(), children: Vec::new() }
    }

    fn set(mut self, attribute: &'static str, value: impl ToString) -> Self {
        self.attributes.push((attribute, value.to_string()));
        self
    }

    pub(super) fn with(mut self, children: impl IntoIterator<Item = Self>) -> Self {
        self.children.extend(children);
        self
    }

    fn noted(self, kind: Type, value: &str) -> Self {
        self.with([annotation(kind).set("value", value)])
    }

    fn encode(&self, strings: &mut Vec<String>, bytes: &mut Vec<u8>) {
        let mut index = |text: &str| {
            let known = strings.iter().position(|known| known == text);
            known.unwrap_or_else(|| {
                strings.push(text.into());
                strings.len() - 1
            }) as u64
        };
        bytes.numbers(&[index(self.name), self.attributes.len() as u64]);
        for (name, value) in &self.attributes {
            bytes.numbers(&[index(name), index(value)]);
        }
        bytes.number(self.children.len() as u64);
        self.children.iter().for_each(|child| child.encode(strings, bytes));
    }
}

fn class(id: Type, name: &str) -> Element {
    Element::new("class").set("id", id as u64).set("name", name)
}

pub(super) fn annotation(kind: Type) -> Element {
    Element::new("annotation").set("class", kind as u64)
}

fn value(name: &str, kind: Type) -> Element {
    Element::new("field").set("name", name).set("class", kind as u64)
}

pub(super) fn field(name: &str, kind: Type, label: &str) -> Element {
    value(name, kind).noted(Type::Label, label)
}

pub(super) fn key(name: &str, kind: Type, label: &str) -> Element {
    field(name, kind, label).set("constantPool", true)
}

pub(super) fn span(name: &str, label: &str) -> Element {
    field(name, Type::Long, label).noted(Type::Timespan, "TICKS")
}

pub(super) fn bytes(name: &str, label: &str) -> Element {
    field(name, Type::Long, label).noted(Type::DataAmount, "BYTES")
}

pub(super) fn event(id: Type, name: &str, label: &str, description: &str) -> Element {
    let category = annotation(Type::Category)
        .set("value-0", "Java Virtual Machine")
        .set("value-1", "Profiling");
    let start_time = field("startTime", Type::Long, "Start Time").noted(Type::Timestamp, "TICKS");
    let class = class(id, name).set("superType", "jdk.jfr.Event").with([category, start_time]);
    class.noted(Type::Label, label).noted(Type::Description, description)
}

fn basics() -> Vec<Element> {
    let marker = |id, name| class(id, name).set("superType", "java.lang.annotation.Annotation");
    let text = |id, name| marker(id, name).with([value("value", Type::String)]);
    vec![
        class(Type::Boolean, "boolean"),
        class(Type::Int, "int"),
        class(Type::Long, "long"),
        class(Type::String, "java.lang.String"),
        text(Type::Label, "jdk.jfr.Label"),
        text(Type::Description, "jdk.jfr.Description"),
        marker(Type::Category, "jdk.jfr.Category")
            .with([value("value", Type::String).set("dimension", 1)]),
        marker(Type::Content, "jdk.jfr.ContentType"),
        text(Type::Timestamp, "jdk.jfr.Timestamp").with([annotation(Type::Content)]),
        text(Type::Timespan, "jdk.jfr.Timespan").with([annotation(Type::Content)]),
        text(Type::DataAmount, "jdk.jfr.DataAmount").with([annotation(Type::Content)]),
        marker(Type::Unsigned, "jdk.jfr.Unsigned").with([annotation(Type::Content)]),
    ]
}

fn constants() -> Vec<Element> {
    let simple = |id, name, only| class(id, name).set("simpleType", true).with([only]);
    let name = || key("name", Type::Symbol, "Name");
    let flags = || {
        [
            field("modifiers", Type::Int, "Access Modifiers"),
            field("hidden", Type::Boolean, "Hidden"),
        ]
    };
    vec![
        simple(Type::Symbol, "jdk.types.Symbol", field("string", Type::String, "String")),
        simple(
            Type::FrameKind,
            "jdk.types.FrameType",
            field("description", Type::String, "Description"),
        ),
        simple(Type::State, "jdk.types.ThreadState", field("name", Type::String, "Name")),
        simple(Type::VmState, "jdk.types.VMThreadState", field("state", Type::String, "State")),
        class(Type::ClassLoader, "jdk.types.ClassLoader")
            .with([key("type", Type::Class, "Type"), name()]),
        class(Type::Package, "jdk.types.Package").with([name()]),
        class(Type::Class, "java.lang.Class")
            .with([
                key("classLoader", Type::ClassLoader, "Class Loader"),
                name(),
                key("package", Type::Package, "Package"),
            ])
            .with(flags()),
        class(Type::Method, "jdk.types.Method")
            .with([
                key("type", Type::Class, "Type"),
                name(),
                key("descriptor", Type::Symbol, "Descriptor"),
            ])
            .with(flags()),
        class(Type::StackFrame, "jdk.types.StackFrame").with([
            key("method", Type::Method, "Java Method"),
            field("lineNumber", Type::Int, "Line Number"),
            field("bytecodeIndex", Type::Int, "Bytecode Index"),
            key("type", Type::FrameKind, "Frame Type"),
        ]),
        class(Type::StackTrace, "jdk.types.StackTrace").with([
            field("truncated", Type::Boolean, "Truncated"),
            field("frames", Type::StackFrame, "Stack Frames").set("dimension", 1),
        ]),
        class(Type::ThreadGroup, "jdk.types.ThreadGroup").with([
            key("parent", Type::ThreadGroup, "Parent"),
            field("name", Type::String, "Name"),
        ]),
        class(Type::Thread, "java.lang.Thread").with([
            field("osName", Type::String, "OS Thread Name"),
            field("osThreadId", Type::Long, "OS Thread Id"),
            field("javaName", Type::String, "Java Thread Name"),
            field("javaThreadId", Type::Long, "Java Thread Id"),
            key("group", Type::ThreadGroup, "Java Thread Group"),
            field("virtual", Type::Boolean, "Virtual Thread"),
        ]),
        class(Type::Pair, "cupper.types.Label")
            .with([field("key", Type::String, "Key"), field("value", Type::String, "Value")]),
        class(Type::Labels, "cupper.types.Labels")
            .with([field("pairs", Type::Pair, "Pairs").set("dimension", 1)]),
    ]
}

/// The body of the metadata event.
pub(super) fn metadata(events: impl IntoIterator<Item = Element>) -> Vec<u8> {
    let root = Element::new("root").with([
        Element::new("metadata").with(basics()).with(constants()).with(events),
        Element::new("region").set("locale", "en_US").set("gmtOffset", 0),
    ]);
    let (mut strings, mut tree, mut body) = (Vec::new(), Vec::new(), Vec::new());
    root.encode(&mut strings, &mut tree);
    let (start_time, duration) = (0, 0);
    body.numbers(&[start_time, duration, METADATA_ID, strings.len() as u64]);
    strings.iter().fold(&mut body, |body, text| body.text(Some(text))).extend(tree);
    body
}
