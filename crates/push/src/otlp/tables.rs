//! Fills a request's dictionary with what its samples use, each thing once.

use std::hash::Hash;

use cupper_profile::{FrameId, FunctionKind, Profile, StackId};
use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::messages::{
    AnyValue, Attribute, Dictionary, Function, Line, Link, Location, Stack, Value, ValueType,
};

struct Table<T>(IndexSet<T, FxBuildHasher>);

impl<T: Hash + Eq + Default> Default for Table<T> {
    fn default() -> Self {
        Self(IndexSet::from_iter([T::default()]))
    }
}

impl<T: Hash + Eq> Table<T> {
    fn index(&mut self, item: T) -> i32 {
        self.0.insert_full(item).0 as i32
    }

    fn into_vec(self) -> Vec<T> {
        self.0.into_iter().collect()
    }
}

#[derive(Default)]
pub struct Tables {
    strings: Table<String>,
    functions: Table<Function>,
    locations: Table<Location>,
    stacks: Table<Stack>,
    attributes: Table<Attribute>,
    links: Table<Link>,
    frames: FxHashMap<FrameId, i32>,
}

impl Tables {
    pub fn value_type(&mut self, name: &str, unit: &str) -> ValueType {
        ValueType { name: self.strings.index(name.into()), unit: self.strings.index(unit.into()) }
    }

    pub fn attribute(&mut self, key: &str, value: Value) -> i32 {
        let (key, value) = (self.strings.index(key.into()), Some(AnyValue { value: Some(value) }));
        self.attributes.index(Attribute { key, value })
    }

    pub fn link(&mut self, link: Link) -> i32 {
        self.links.index(link)
    }

    pub fn stack(&mut self, profile: &Profile, stack: StackId) -> i32 {
        let locations =
            profile.stacks().frames(stack).map(|id| self.location(profile, id)).collect();
        self.stacks.index(Stack { locations })
    }

    fn location(&mut self, profile: &Profile, id: FrameId) -> i32 {
        if let Some(index) = self.frames.get(&id) {
            return *index;
        }
        let (frame, function) = (profile.frame(id), profile.function(profile.frame(id).function));
        let frame_type = match function.kind {
            FunctionKind::Java => Some("jvm"),
            FunctionKind::Vm | FunctionKind::Native => Some("native"),
            FunctionKind::Kernel => Some("kernel"),
            _ => None,
        };
        let attributes =
            frame_type.map(|name| self.attribute("profile.frame.type", Value::Text(name.into())));
        let name = self.strings.index(function.name.clone());
        let line =
            Line { function: self.functions.index(Function { name }), line: frame.line.into() };
        let location = Location { line: Some(line), attributes: attributes.into_iter().collect() };
        *self.frames.entry(id).or_insert(self.locations.index(location))
    }

    pub fn finish(self) -> Dictionary {
        let mut links = self.links.into_vec();
        // Some decoders insist on ids of full length.
        links[0] = Link { trace_id: vec![0; 16], span_id: vec![0; 8] };
        Dictionary {
            mappings: vec![()],
            locations: self.locations.into_vec(),
            functions: self.functions.into_vec(),
            links,
            strings: self.strings.into_vec(),
            attributes: self.attributes.into_vec(),
            stacks: self.stacks.into_vec(),
        }
    }
}
