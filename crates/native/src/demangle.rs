use cpp_demangle::{DemangleOptions, ParseOptions, Symbol};

/// Deep enough for HotSpot's templates, and safe on a small stack.
const NESTING: u32 = 160;

/// What GCC and LLVM append to a function that they split, clone or rename. A number may follow each.
const COMPILER_SUFFIXES: [&str; 10] = [
    "__uniq",
    "clone",
    "cold",
    "constprop",
    "isra",
    "llvm",
    "localalias",
    "lto_priv",
    "part",
    "specialized",
];

/// The toolchain that built a library.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Language {
    /// Dots are part of its names: `main.part` is a function of its own.
    Go,
    Other,
}

/// The readable form of a C++ or Rust symbol, without parameters. Other symbols only lose the suffixes
/// that a compiler has added.
pub(crate) fn demangle(symbol: &str, language: Language) -> String {
    if is_rust(symbol)
        && let Ok(rust) = rustc_demangle::try_demangle(symbol)
    {
        return format!("{rust:#}");
    }
    // A mangled name has no dot of its own.
    let mangled = symbol.split_once('.').map_or(symbol, |(mangled, _)| mangled);
    if let Some(name) = plain_member(mangled).or_else(|| cpp(mangled)) {
        return name;
    }
    match language {
        Language::Go => symbol.trim_end_matches(".abi0").into(),
        Language::Other => strip_compiler_suffixes(symbol).into(),
    }
}

/// Turns `inflate.part.0.cold` into `inflate`, and keeps all other dots.
fn strip_compiler_suffixes(mut symbol: &str) -> &str {
    loop {
        let without_number = match symbol.rsplit_once('.') {
            Some((head, tail)) if tail.bytes().all(|byte| byte.is_ascii_digit()) => head,
            _ => symbol,
        };
        match without_number.rsplit_once('.') {
            Some((head, tail)) if !head.is_empty() && COMPILER_SUFFIXES.contains(&tail) => {
                symbol = head
            }
            _ => return symbol,
        }
    }
}

/// Rust's older scheme is valid C++ too, but ends in a hash.
fn is_rust(symbol: &str) -> bool {
    symbol.starts_with("_R") || symbol.contains("17h")
}

/// `_ZN5Class6methodE...`, as nine in ten of HotSpot's are. This is far quicker than a full parse.
fn plain_member(symbol: &str) -> Option<String> {
    let mut rest = symbol.strip_prefix("_ZNK").or(symbol.strip_prefix("_ZN"))?;
    let mut parts = Vec::new();
    while !rest.starts_with('E') {
        let (length, after) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit())?);
        let (part, after) = after
            .split_at_checked(length.parse().ok()?)
            .filter(|(part, _)| !part.starts_with("_GLOBAL__N"))?;
        parts.push(part);
        rest = after;
    }
    Some(parts.join("::"))
}

fn cpp(symbol: &str) -> Option<String> {
    // Without this, a C function named `i` would be read as the type `int`.
    symbol.starts_with("_Z").then_some(())?;
    let parsed =
        Symbol::new_with_options(symbol, &ParseOptions::default().recursion_limit(NESTING));
    let options = DemangleOptions::new().no_params().no_return_type().recursion_limit(NESTING);
    parsed.ok()?.demangle_with_options(&options).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_read_as_their_authors_wrote_them() {
        for (symbol, name) in [
            ("_ZN13CompileBroker20compiler_thread_loopEv", "CompileBroker::compiler_thread_loop"),
            ("_ZN4NodeC2EPS_.part.0", "Node::Node"),
            ("_ZL19thread_native_entryP6Thread", "thread_native_entry"),
            ("_ZN5ArrayIiE2atEi", "Array<int>::at"),
            ("_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write"),
            ("inflate_fast.cold", "inflate_fast"),
            ("inflate.constprop.0.isra.0.cold", "inflate"),
            ("hash.llvm.12345678901234567890", "hash"),
            ("heap.PageAllocator.alloc", "heap.PageAllocator.alloc"),
            ("compute._omp_fn.0", "compute._omp_fn.0"),
            (".cold", ".cold"),
            ("i", "i"),
            ("_Znonsense", "_Znonsense"),
        ] {
            assert_eq!(demangle(symbol, Language::Other), name);
        }
    }

    #[test]
    fn go_names_keep_their_dots() {
        for name in
            ["main.cold", "main.init.0", "net/http.(*conn).serve.func1", "main.sum[go.shape.int]"]
        {
            assert_eq!(demangle(name, Language::Go), name);
        }
        assert_eq!(demangle("runtime.goexit.abi0", Language::Go), "runtime.goexit");
    }
}
