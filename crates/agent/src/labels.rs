//! Labels as recordings hold them: those of a thread's scopes, and those that the options give to all.

use anyhow::{Context, Result};
use cupper_capture::SPAN_BYTES;
use cupper_jfr::{Label, SPAN_ID, TRACE_ID};

use crate::Agent;
use crate::java::Java;

const TRACE_BYTES: usize = 16;

/// From a capture's bytes: the ids, and then keys and values that each end in a zero.
pub fn decode(bytes: &[u8]) -> Vec<Label> {
    let Some((ids, pairs)) = bytes.split_at_checked(SPAN_BYTES) else { return Vec::new() };
    let (trace, span) = ids.split_at(TRACE_BYTES);
    let ids = [(TRACE_ID, trace), (SPAN_ID, span)]
        .into_iter()
        .filter(|(_, id)| id.iter().any(|&byte| byte != 0));
    let ids =
        ids.map(|(key, id)| (key.into(), id.iter().map(|byte| format!("{byte:02x}")).collect()));
    let mut texts = pairs.split(|&byte| byte == 0).map(|text| String::from_utf8_lossy(text).into());
    ids.chain(std::iter::from_fn(|| texts.next().zip(texts.next()))).collect()
}

/// Replaces `%p` with the process id, and `%{NAME}` with a system property or else an environment variable.
pub fn expand(agent: &Agent, labels: &[Label]) -> Result<Vec<Label>> {
    let look_up = |name: &str| {
        let _attached = Java::enter(agent);
        agent.jvmti.property(name).or_else(|| std::env::var(name).ok())
    };
    let expanded =
        labels.iter().map(|(key, value)| Ok((key.clone(), expand_value(value, look_up)?)));
    // A JVM that lacks the property, such as a launcher beside its workers, goes without that label.
    expanded
        .filter(|label| !label.as_ref().is_ok_and(|(_, value): &Label| value.is_empty()))
        .collect()
}

fn expand_value(pattern: &str, look_up: impl Fn(&str) -> Option<String>) -> Result<String> {
    let (mut value, mut rest) = (String::new(), pattern);
    while let Some((before, after)) = rest.split_once('%') {
        let (part, after) = match after.split_at_checked(1) {
            Some(("p", after)) => (std::process::id().to_string(), after),
            Some(("%", after)) => ("%".into(), after),
            Some(("{", after)) => {
                let (name, after) = after
                    .split_once('}')
                    .with_context(|| format!("the label {pattern:?} lacks a }}"))?;
                (look_up(name).unwrap_or_default(), after)
            }
            _ => ("%".into(), after),
        };
        value.extend([before, &part]);
        rest = after;
    }
    Ok(value + rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_expand_once() {
        let expand = |pattern| expand_value(pattern, |name| (name == "a.b").then(|| "%p".into()));
        assert_eq!(expand("%{a.b}-%{c}-%%p-5%é%").unwrap(), "%p--%p-5%é%");
        assert!(expand("%{a").is_err());
    }

    #[test]
    fn ids_that_are_zero_are_left_out() {
        let bytes = [&[0; 23][..], &[0xab], b"k\0\0"].concat();
        assert_eq!(
            decode(&bytes),
            [(SPAN_ID.into(), "00000000000000ab".into()), ("k".into(), String::new())]
        );
    }
}
