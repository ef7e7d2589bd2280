use cupper_profile::{Frame, Path};

/// `text` with all that could steer a terminal or break a line spelt as an escape.
pub fn printable(text: &str) -> String {
    let steers =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let mut result = String::with_capacity(text.len());
    for c in text.chars() {
        if steers(c) { result.extend(c.escape_default()) } else { result.push(c) }
    }
    result
}

/// The text of each path of a walk in turn. Only the frames that the one before lacks are spelt anew.
pub struct PathText {
    separator: u8,
    text: Vec<u8>,
    /// Where each frame ends.
    ends: Vec<usize>,
}

impl PathText {
    /// With `separator` between frames.
    pub fn new(separator: u8) -> Self {
        Self { separator, text: Vec::new(), ends: Vec::new() }
    }

    /// The text of `path`, with each frame as `spell` appends it.
    pub fn of(&mut self, path: &Path, mut spell: impl FnMut(Frame, &mut Vec<u8>)) -> &[u8] {
        self.ends.truncate(path.shared);
        self.text.truncate(self.ends.last().copied().unwrap_or(0));
        for &frame in &path.frames[path.shared..] {
            self.text.extend((!self.ends.is_empty()).then_some(self.separator));
            spell(frame, &mut self.text);
            self.ends.push(self.text.len());
        }
        &self.text
    }
}
