//! The tree in a chunk's metadata event.

use std::rc::Rc;

use super::Damage;
use super::cursor::{Cursor, Text};

pub(crate) const DEEPEST_NESTING: usize = 16;
const LONGEST_NUMBER: usize = 20;

/// How JDK 9 and 10 began the names of their types, and how later ones do.
const RENAMED: [(&str, &str); 2] =
    [("com.oracle.jdk.", "jdk."), ("com.oracle.jfr.types.", "jdk.types.")];

pub(crate) struct Element {
    name: Rc<str>,
    attributes: Vec<(Rc<str>, Rc<str>)>,
    children: Vec<Element>,
}

impl Element {
    /// Reads the body of a metadata event.
    pub fn root(cursor: &mut Cursor) -> Result<Self, Damage> {
        let (_start_time, _duration, _id) = (cursor.number()?, cursor.number()?, cursor.number()?);
        let strings = (0..cursor.count()?).map(|_| match cursor.text()? {
            Text::Inline(text) => Ok(modern_name(&text)),
            Text::Null | Text::Pooled(_) => Ok(Rc::default()),
        });
        let strings = strings.collect::<Result<Vec<_>, Damage>>()?;
        Self::read(cursor, &strings, 0)
    }

    fn read(cursor: &mut Cursor, strings: &[Rc<str>], depth: usize) -> Result<Self, Damage> {
        let string = |cursor: &mut Cursor| {
            let found = strings.get(cursor.number()? as usize);
            found.cloned().ok_or_else(|| cursor.damage("an unknown string in the metadata"))
        };
        if depth > DEEPEST_NESTING {
            return Err(cursor.damage("the metadata is nested too deeply"));
        }
        Ok(Self {
            name: string(cursor)?,
            attributes: (0..cursor.count()?)
                .map(|_| Ok((string(cursor)?, string(cursor)?)))
                .collect::<Result<_, Damage>>()?,
            children: (0..cursor.count()?)
                .map(|_| Self::read(cursor, strings, depth + 1))
                .collect::<Result<_, _>>()?,
        })
    }

    pub fn get(&self, attribute: &str) -> Rc<str> {
        let found = self.attributes.iter().find(|(name, _)| **name == *attribute);
        found.map(|(_, value)| value.clone()).unwrap_or_default()
    }

    pub fn number(&self, attribute: &str) -> u64 {
        let text = self.get(attribute);
        if text.len() <= LONGEST_NUMBER { text.parse().unwrap_or(0) } else { 0 }
    }

    pub fn all(&self, name: &str) -> impl Iterator<Item = &Self> {
        self.children.iter().filter(move |child| *child.name == *name)
    }
}

fn modern_name(text: &str) -> Rc<str> {
    let rename = |(old, new): &(&str, &str)| Some(format!("{new}{}", text.strip_prefix(old)?));
    RENAMED.iter().find_map(rename).map_or_else(|| text.into(), Rc::from)
}
