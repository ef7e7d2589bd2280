//! Finds the fields that hold a thread's name, and decodes the names that captures carry.

use cupper_capture::{
    MAX_NAME_BYTES, NameEncoding, ThreadName, ThreadNameLayout, get_thread_name_layout,
    set_thread_name_layout,
};
use cupper_jfr::Thread;

use crate::Agent;
use crate::java::Java;
use crate::jvmti::ThreadObject;

/// The offsets of an array's length and data, for each size of header and each alignment.
const ARRAY_OFFSETS: [(u64, u64); 5] = [(12, 16), (8, 12), (8, 16), (16, 20), (16, 24)];
/// An instance's `jfieldID` is the field's offset above this many flag bits (`share/runtime/jfieldIDWorkaround.hpp`).
const FIELD_ID_SHIFTS: [u32; 2] = [2, 3];

/// Makes captures include Java threads' names, unless they already do. Of the layouts that HotSpot has used,
/// it takes the one that yields the id and name that JVMTI has reported for `thread`. If a collection
/// interferes, the next thread serves.
pub fn discover_layout(agent: &Agent, java: &Java, thread: &ThreadObject) {
    if get_thread_name_layout().is_some() || thread.name.is_empty() {
        return;
    }
    let anchor = agent.layout.anchor_of(thread.vm_thread);
    let is_correct = |layout: &ThreadNameLayout| {
        let mut buffer = [0; MAX_NAME_BYTES];
        layout
            .read_name(anchor, &mut buffer)
            .is_some_and(|name| name.java_id == thread.id && decode_name(name) == thread.name)
    };
    let candidates = java.scope(|| list_candidates(agent, java)).unwrap_or_default();
    if let Some(layout) = candidates.into_iter().find(is_correct) {
        set_thread_name_layout(Box::leak(Box::new(layout)));
    }
}

fn list_candidates(agent: &Agent, java: &Java) -> Option<Vec<ThreadNameLayout>> {
    let heap = *agent.heap()?;
    let thread_object =
        agent.structs.find("JavaThread::_threadObj")? as i64 - agent.layout.anchor_of(0) as i64;
    let thread_class = java.class(c"java/lang/Thread")?;
    let string_class = java.class(c"java/lang/String")?;
    let id = java.field(thread_class, c"tid", c"J")?;
    let name = java.field(thread_class, c"name", c"Ljava/lang/String;")?;
    let version = agent.jvmti.version();
    let has_coder = version >= 9;
    let value = java.field(string_class, c"value", if has_coder { c"[B" } else { c"[C" })?;
    let coder = if has_coder { Some(java.field(string_class, c"coder", c"B")?) } else { None };
    let mut candidates = Vec::new();
    for shift in FIELD_ID_SHIFTS {
        for (array_length, array_data) in ARRAY_OFFSETS {
            candidates.push(ThreadNameLayout {
                heap,
                thread_object,
                is_handle: version >= 16,
                id: id.get_id() >> shift,
                name: name.get_id() >> shift,
                string_value: value.get_id() >> shift,
                string_coder: coder.map(|coder| coder.get_id() >> shift),
                array_length,
                array_data,
            });
        }
    }
    Some(candidates)
}

pub fn decode_name(name: ThreadName) -> String {
    match name.encoding {
        NameEncoding::Kernel => String::from_utf8_lossy(name.bytes).into(),
        NameEncoding::Latin1 => name.bytes.iter().copied().map(char::from).collect(),
        NameEncoding::Utf16 => {
            let units = name.bytes.as_chunks().0.iter().copied().map(u16::from_ne_bytes);
            char::decode_utf16(units)
                .map(|character| character.unwrap_or(char::REPLACEMENT_CHARACTER))
                .collect()
        }
    }
}

/// Gives `thread` the name that one of its captures carries. Returns whether its name has changed.
pub fn apply_name(thread: &mut Thread, name: ThreadName) -> bool {
    let is_same_ascii = name.encoding != NameEncoding::Utf16
        && name.bytes == thread.name.as_bytes()
        && name.bytes.is_ascii();
    if is_same_ascii || name.java_id != thread.java_id.unwrap_or(0) {
        return false;
    }
    let decoded = decode_name(name);
    // The copy of a long name is truncated, possibly within a surrogate pair.
    let is_prefix = name.bytes.len() == MAX_NAME_BYTES
        && thread.name.starts_with(decoded.trim_end_matches(char::REPLACEMENT_CHARACTER));
    if is_prefix || decoded == thread.name {
        return false;
    }
    thread.name = decoded;
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rename(from: &str, java_id: u64, encoding: NameEncoding, bytes: &[u8]) -> Option<String> {
        let mut thread = Thread { name: from.into(), java_id: Some(7), ..Thread::default() };
        apply_name(&mut thread, ThreadName { java_id, encoding, bytes }).then_some(thread.name)
    }

    #[test]
    fn names_are_decoded_from_both_string_encodings() {
        let utf16: Vec<u8> = "名前 🧵".encode_utf16().flat_map(u16::to_ne_bytes).collect();
        assert_eq!(rename("main", 7, NameEncoding::Utf16, &utf16).unwrap(), "名前 🧵");
        assert_eq!(rename("名前 🧵", 7, NameEncoding::Utf16, &utf16), None);
        assert_eq!(rename("main", 7, NameEncoding::Latin1, b"caf\xe9").unwrap(), "café");
        assert_eq!(rename("main", 7, NameEncoding::Latin1, b"").unwrap(), "");
        assert_eq!(rename("main", 7, NameEncoding::Latin1, b"main"), None);
    }

    #[test]
    fn a_name_with_another_java_id_is_ignored() {
        assert_eq!(rename("main", 8, NameEncoding::Latin1, b"other"), None);
        assert_eq!(rename("main", 0, NameEncoding::Kernel, b"java"), None);
    }

    #[test]
    fn a_truncated_copy_does_not_replace_the_full_name() {
        let full_name = "x".repeat(2 * MAX_NAME_BYTES);
        assert_eq!(rename(&full_name, 7, NameEncoding::Latin1, &[b'x'; MAX_NAME_BYTES]), None);
        assert_eq!(rename(&full_name, 7, NameEncoding::Latin1, b"xx").unwrap(), "xx");
    }
}
