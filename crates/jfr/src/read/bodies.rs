//! Where events lie, for those who copy a chunk's bytes.

use std::ops::Range;

use super::{Chunk, Error};

impl Chunk<'_> {
    /// The bytes of each event of the types that `names` lists, from after its size.
    pub(crate) fn bodies_of(&self, names: &[&str]) -> Result<Vec<Range<u64>>, Error> {
        let (window, mut rest, mut bodies) =
            (&mut *self.window.borrow_mut(), self.events.clone(), Vec::new());
        while !rest.is_empty() {
            let start = rest.start;
            if self.types.name(window.event(&mut rest)?.0).is_some_and(|name| names.contains(&name))
            {
                let mut body = start..rest.start;
                window.take(&mut body, |cursor| cursor.number())?;
                bodies.push(body);
            }
        }
        Ok(bodies)
    }
}
