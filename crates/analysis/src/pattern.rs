//! Patterns for the names of methods and threads.

use regex_lite::Regex;

/// Matches a name that contains its text, or a match of it as a regular expression.
///
/// Names are full of dollar signs, and other profilers take `*` for any text, so both are read that way
/// where a regular expression would have no use for them.
#[derive(Clone, Debug)]
pub struct Pattern {
    text: String,
    expression: Regex,
    is_whole: bool,
}

impl Pattern {
    pub fn parse(text: &str) -> Result<Self, regex_lite::Error> {
        let (mut expression, mut rest) = (String::new(), text.chars().peekable());
        while let Some(c) = rest.next() {
            match c {
                '\\' => expression.extend([c].into_iter().chain(rest.next())),
                '$' if !matches!(rest.peek(), None | Some('|' | ')')) => expression += "\\$",
                '[' if rest.peek() == Some(&']') => expression += "\\[",
                '*' if !repeats(&expression) => expression += ".*",
                _ => expression.push(c),
            }
        }
        // In brackets is how cupper marks what is no method, and a class of letters would match most names.
        if text.starts_with('[')
            && !text[1..].contains('[')
            && text.find(']').is_none_or(|end| end + 1 == text.len())
        {
            expression = regex_lite::escape(text);
        }
        Ok(Self { text: text.into(), expression: Regex::new(&expression)?, is_whole: false })
    }

    /// For the names of threads, as `cupper record` matches them.
    pub fn parse_in_any_case(text: &str) -> Result<Self, regex_lite::Error> {
        let pattern = Self::parse(text)?;
        Ok(Self { expression: Regex::new(&format!("(?i){}", pattern.expression))?, ..pattern })
    }

    /// For the values of labels, where `1` must not match `10`.
    pub fn parse_whole(text: &str) -> Result<Self, regex_lite::Error> {
        let Self { text, expression, .. } = Self::parse(text)?;
        Ok(Self { text, expression: Regex::new(&format!("^(?:{expression})$"))?, is_whole: true })
    }

    pub fn matches(&self, name: &str) -> bool {
        let has_text = if self.is_whole { name == self.text } else { name.contains(&self.text) };
        has_text || self.expression.is_match(name)
    }

    pub fn text(&self) -> &str {
        &self.text
    }
}

/// Whether a star after `expression` repeats something on purpose.
fn repeats(expression: &str) -> bool {
    matches!(expression.as_bytes(), [.., b'.' | b')' | b']'] | [.., b'\\', b'a'..=b'z' | b'A'..=b'Z'])
}

#[cfg(test)]
mod tests {
    use super::Pattern;

    #[test]
    fn text_globs_and_expressions_all_match_as_meant() {
        for (pattern, matching, other) in [
            ("HashMap", "java.util.HashMap.put", "java.util.TreeMap.put"),
            ("*Map.put*", "java.util.HashMap.putVal", "java.util.HashMap.pu"),
            ("java.util.*", "java.util.List.of", "java.io.File.list"),
            ("^java.*Map$Node", "java.util.HashMap$Node.get", "my.java.Map$Node.get"),
            (r"(get|put)\d*$", "a.B.put12", "a.B.putAll"),
            ("byte[]", "byte[]", "byte"),
            ("[truncated]", "[truncated]", "a.B.run"),
            ("[lost", "[lost: late]", "a.B.lost"),
        ] {
            let parsed = Pattern::parse(pattern).unwrap();
            assert!(parsed.matches(matching) && !parsed.matches(other), "{pattern}");
        }
        assert!(Pattern::parse("(unclosed").is_err());
    }
}
