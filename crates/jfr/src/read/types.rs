//! The types that a chunk declares, and reading values by them. Fields are found by name, so a file
//! may have more of them, or fewer.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::Damage;
use super::cursor::{Cursor, Text};
use super::metadata::{DEEPEST_NESTING, Element};

/// The most fields that a plan can choose.
pub(crate) const MOST_FIELDS: usize = 12;

#[derive(Default)]
pub(crate) struct Types(FxHashMap<u64, Type>);

struct Type {
    name: Rc<str>,
    fields: Vec<Field>,
}

#[derive(Clone)]
struct Field {
    name: Rc<str>,
    shape: Shape,
    is_array: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Shape {
    Number,
    Fixed(u8),
    Text,
    Struct(u64),
}

/// Reads chosen fields of one type.
pub(crate) struct Plan<'t> {
    pub type_id: Option<u64>,
    types: &'t Types,
    fields: Vec<(&'t Field, Option<usize>)>,
}

/// The chosen fields of one value. One that the file lacks reads as zero, and as no text.
pub(crate) struct Values<'a> {
    pub numbers: [u64; MOST_FIELDS],
    /// A bit for each field that is text. Its number is then its distance from `start`.
    texts: u16,
    start: Cursor<'a>,
}

impl<'a> Values<'a> {
    pub fn text(&self, slot: usize) -> Text<'a> {
        let mut cursor = self.start;
        if self.texts & 1 << slot == 0 {
            return Text::Null;
        }
        cursor.bytes(self.numbers[slot]).and_then(|_| cursor.text()).unwrap_or(Text::Null)
    }
}

impl Types {
    /// Reads the body of a metadata event.
    pub fn read(cursor: &mut Cursor) -> Result<Self, Damage> {
        let root = Element::root(cursor)?;
        let classes = || root.all("metadata").flat_map(|metadata| metadata.all("class"));
        let names: FxHashMap<_, _> =
            classes().map(|class| (class.number("id"), class.get("name"))).collect();
        let field = |field: &Element| {
            let type_id = field.number("class");
            let shape = match names.get(&type_id) {
                _ if &*field.get("constantPool") == "true" => Shape::Number,
                name => Shape::of(type_id, name.map_or("", |name| name)),
            };
            Field { name: field.get("name"), shape, is_array: field.number("dimension") > 0 }
        };
        let types = classes().map(|class| {
            let fields = class.all("field").map(field).collect();
            (class.number("id"), Type { name: class.get("name"), fields })
        });
        Ok(Self(types.collect()))
    }

    pub fn name(&self, id: u64) -> Option<&str> {
        self.0.get(&id).map(|found| &*found.name)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.values().map(|found| &*found.name)
    }

    /// A plan for the fields of the type `name` that `wanted` lists, with spaces between them.
    pub fn plan(&self, name: &str, wanted: &str) -> Plan<'_> {
        let found = self.0.iter().find(|(_, found)| *found.name == *name);
        let slot = |field: &Field| wanted.split(' ').position(|name| *name == *field.name);
        let fields = found.into_iter().flat_map(|(_, found)| &found.fields);
        Plan {
            type_id: found.map(|(id, _)| *id),
            types: self,
            fields: fields.map(|field| (field, slot(field))).collect(),
        }
    }

    /// Moves past a constant of the type `id`.
    pub fn skip(&self, id: u64, cursor: &mut Cursor) -> Result<(), Damage> {
        self.number(Shape::of(id, self.name(id).unwrap_or_default()), cursor, 0).map(drop)
    }

    fn fields(&self, id: u64, cursor: &Cursor, depth: usize) -> Result<&[Field], Damage> {
        // A type without fields takes no bytes, so any number of them could be claimed.
        let found =
            self.0.get(&id).filter(|found| !found.fields.is_empty() && depth <= DEEPEST_NESTING);
        Ok(&found.ok_or_else(|| cursor.damage("a value of an unknown type"))?.fields)
    }

    fn skip_field(&self, field: &Field, cursor: &mut Cursor, depth: usize) -> Result<(), Damage> {
        let count = if field.is_array { cursor.count()? } else { 1 };
        self.skip_values(field.shape, count, cursor, depth)
    }

    fn skip_values(
        &self,
        shape: Shape,
        count: usize,
        cursor: &mut Cursor,
        depth: usize,
    ) -> Result<(), Damage> {
        // Most of a recording's bytes are arrays of frames, which hold only numbers.
        if let (Shape::Struct(id), 2..) = (shape, count)
            && let fields @ ([_] | [_, _] | [_, _, _] | [_, _, _, _]) =
                self.fields(id, cursor, depth)?
            && fields.iter().all(|field| field.shape == Shape::Number && !field.is_array)
        {
            return cursor.skip_numbers(count * fields.len());
        }
        (0..count).try_for_each(|_| self.number(shape, cursor, depth).map(drop))
    }

    /// Moves past a value, and returns it if it is a number. A float is returned as its bits.
    fn number(&self, shape: Shape, cursor: &mut Cursor, depth: usize) -> Result<u64, Damage> {
        match shape {
            Shape::Number => cursor.number(),
            Shape::Fixed(length) => {
                let bytes = cursor.bytes(length.into())?;
                Ok(bytes.iter().fold(0, |value, &byte| value << 8 | u64::from(byte)))
            }
            Shape::Text => cursor.text().map(|_| 0),
            Shape::Struct(id) => {
                let mut fields = self.fields(id, cursor, depth)?.iter();
                fields.try_for_each(|field| self.skip_field(field, cursor, depth + 1)).map(|()| 0)
            }
        }
    }
}

impl Shape {
    fn of(type_id: u64, type_name: &str) -> Self {
        match type_name {
            "char" | "short" | "int" | "long" => Self::Number,
            "boolean" | "byte" => Self::Fixed(1),
            "float" => Self::Fixed(4),
            "double" => Self::Fixed(8),
            "java.lang.String" => Self::Text,
            _ => Self::Struct(type_id),
        }
    }
}

impl Plan<'_> {
    /// Moves past `count` values.
    pub fn skip(&self, count: usize, cursor: &mut Cursor) -> Result<(), Damage> {
        self.types.skip_values(Shape::Struct(self.type_id.unwrap_or(0)), count, cursor, 0)
    }

    /// The chosen fields of the value at `cursor`, none of which is an array.
    #[inline]
    pub fn read<'a>(&self, cursor: &mut Cursor<'a>) -> Result<Values<'a>, Damage> {
        self.read_with(cursor, |cursor| Err(cursor.damage("an array where one value belongs")))
    }

    /// Likewise, with `array` reading a chosen array.
    #[inline(always)]
    pub fn read_with<'a>(
        &self,
        cursor: &mut Cursor<'a>,
        mut array: impl FnMut(&mut Cursor<'a>) -> Result<(), Damage>,
    ) -> Result<Values<'a>, Damage> {
        if self.fields.is_empty() {
            return Err(cursor.damage("a value of an unknown type"));
        }
        let mut values = Values { numbers: [0; MOST_FIELDS], texts: 0, start: *cursor };
        for &(field, slot) in &self.fields {
            match (slot, field.shape) {
                (None, Shape::Number) if !field.is_array => _ = cursor.number()?,
                (None, _) => self.types.skip_field(field, cursor, 0)?,
                (Some(_), _) if field.is_array => array(cursor)?,
                (Some(slot), Shape::Number) => values.numbers[slot] = cursor.number()?,
                (Some(slot), Shape::Text) => {
                    values.texts |= 1 << slot;
                    values.numbers[slot] = cursor.offset() - values.start.offset();
                    cursor.text()?;
                }
                (Some(slot), shape) => {
                    values.numbers[slot] = self.types.number(shape, cursor, 0)?
                }
            }
        }
        Ok(values)
    }
}
