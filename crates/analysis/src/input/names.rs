//! Methods and threads, from formats that have only their names.

use cupper_profile::{Method, Thread};

const PRIMITIVE_TYPES: [&str; 9] =
    ["void", "boolean", "byte", "char", "short", "int", "long", "float", "double"];

/// A Java method if `name` looks like one, such as `java/util/List.of` or `a.B.run(int)`.
pub fn method(name: &str, is_known_to_be_java: bool) -> Method {
    let normalized = normalize_perf_symbol(name);
    let java_name = normalized.as_deref().unwrap_or(name);
    let path = java_name.split('(').next().unwrap_or(java_name);
    let is_identifier = |c: char| c.is_alphanumeric() || "_$/.<>+-".contains(c);
    match path.rsplit_once('.') {
        Some((class, simple))
            if is_known_to_be_java
                || path.chars().all(is_identifier)
                    && class.contains(char::is_uppercase)
                    && !class.starts_with('/')
                    && !simple.contains('/')
                    && !simple.starts_with(char::is_numeric)
                    && !matches!(simple, "" | "so" | "cold" | "dylib") =>
        {
            let name = java_name[class.len() + 1..].into();
            Method { class: class.into(), name, descriptor: "()V".into(), modifiers: 0 }
        }
        // Without a library, brackets make a marker and anything else the VM's.
        _ if is_known_to_be_java || name.starts_with('[') || name.contains("::") => {
            Method::native(String::new(), name.into())
        }
        _ => Method::native("unknown".into(), name.into()),
    }
}

/// Rewrites a Java method's symbol from a perf map as `Class.method`, or returns None if it is not one.
///
/// perf-map-agent writes `Lpkg/Class;::method`, `Lpkg/Class;.method` or `pkg.Class::method`, and HotSpot
/// `void pkg.Class.method(int)`. `stackcollapse-perf.pl` turns the semicolon into a colon, and may drop
/// the `L` of a class that has a package.
fn normalize_perf_symbol(symbol: &str) -> Option<String> {
    let (path, parameters) = symbol.split_at(symbol.find('(').unwrap_or(symbol.len()));
    let descriptor_separators = [";::", ":::", ";.", ":."];
    if let Some((class, method)) =
        descriptor_separators.iter().find_map(|text| path.split_once(text))
    {
        // In `List$$Lambda/1` the slash is a hidden class's, and made the script drop the `L` already.
        let is_stripped = class.split_once('/').is_some_and(|(first, _)| first.contains('$'));
        let class = class.strip_prefix('L').filter(|_| !is_stripped).unwrap_or(class);
        return Some(format!("{class}.{method}"));
    }
    if let Some((class, method)) = path.split_once("::") {
        return class.contains(['.', '/']).then(|| format!("{class}.{method}{parameters}"));
    }
    let (return_type, method) = path.split_once(' ')?;
    let type_name = return_type.trim_end_matches("[]");
    let is_java_type = PRIMITIVE_TYPES.contains(&type_name)
        || type_name.contains(char::is_uppercase)
            && type_name.chars().all(|c| c.is_alphanumeric() || "_$.".contains(c));
    (is_java_type && method.contains('.')).then(|| method.into())
}

/// The thread that a root such as `[main tid=12]` stands for.
pub fn thread(root: &str) -> Option<Thread> {
    let (name, tid) = root.strip_prefix('[')?.strip_suffix(']')?.rsplit_once(" tid=")?;
    Some(Thread { name: name.into(), tid: tid.parse().ok()?, ..Thread::default() })
}

#[cfg(test)]
mod tests {
    #[test]
    fn java_is_told_from_native_code() {
        for name in [
            "java/util/List.of",
            "a.B.<init>",
            "Main.run(java.lang.String)",
            "a/B$$Lambda$1/0x01.run",
        ] {
            assert!(super::method(name, false).is_java(), "{name}");
        }
        for name in [
            "read",
            "libGL.so.1",
            "/opt/A/lib.x",
            "G1::pause",
            "Grow.cold",
            "f (A.py:3)",
            "net/http.Serve",
            "JavaCalls::call_helper",
            "G1::pause.isra.0",
            "void Heap::walk<true>(Closure*)",
            "libjvm.so::Foo::bar",
            "C2 CompilerThre",
        ] {
            assert!(!super::method(name, false).is_java(), "{name}");
        }
    }

    #[test]
    fn perf_map_symbols_are_java_methods() {
        for (symbol, class, name) in [
            ("java/util/HashMap:.put", "java/util/HashMap", "put"),
            ("java/util/HashMap:::put", "java/util/HashMap", "put"),
            ("Ljava/util/HashMap:::<init>", "java/util/HashMap", "<init>"),
            ("Ljava/util/HashMap;::put", "java/util/HashMap", "put"),
            (
                "Ljava/util/HashMap;.get(Ljava/lang/Object;)Ljava/lang/Object;",
                "java/util/HashMap",
                "get",
            ),
            ("LShop:::main", "Shop", "main"),
            ("List$$Lambda/1:::run", "List$$Lambda/1", "run"),
            ("java.util.HashMap::put", "java.util.HashMap", "put"),
            ("int java.util.HashMap.hash(java.lang.Object)", "java.util.HashMap", "hash"),
            ("java.util.HashMap$Node[] java.util.HashMap.resize", "java.util.HashMap", "resize"),
        ] {
            for is_known_to_be_java in [false, true] {
                let method = super::method(symbol, is_known_to_be_java);
                assert!(method.is_java(), "{symbol}");
                assert_eq!((&*method.class, &*method.name), (class, name), "{symbol}");
            }
        }
    }
}
