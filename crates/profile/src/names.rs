//! Names as their authors wrote them, and without the parts that differ from run to run.

use std::borrow::Cow;

/// What follows one of these in a class's name is a counter, a hash or an address.
const BEFORE_NOISE: [&str; 13] = [
    "$$Lambda",
    "$$EnhancerBySpringCGLIB",
    "$$FastClassBySpringCGLIB",
    "$$EnhancerByCGLIB",
    "$$FastClassByCGLIB",
    "$$EnhancerByGuice",
    "$$FastClassByGuice",
    "$$KeyFactoryByCGLIB",
    "$HibernateProxy",
    "$MockitoMock",
    "$ByteBuddy",
    "$auxiliary",
    "_$$_jvst",
];

/// Classes that the JDK numbers as it makes them.
const NUMBERED: [&str; 4] = [
    "$Proxy",
    "GeneratedMethodAccessor",
    "GeneratedConstructorAccessor",
    "GeneratedSerializationConstructorAccessor",
];

/// Scala spells these characters `$plus` and so on.
const SCALA: [(&str, char); 18] = [
    ("tilde", '~'),
    ("eq", '='),
    ("less", '<'),
    ("greater", '>'),
    ("bang", '!'),
    ("hash", '#'),
    ("percent", '%'),
    ("up", '^'),
    ("amp", '&'),
    ("bar", '|'),
    ("times", '*'),
    ("div", '/'),
    ("plus", '+'),
    ("minus", '-'),
    ("colon", ':'),
    ("bslash", '\\'),
    ("qmark", '?'),
    ("at", '@'),
];

/// Clojure spells these characters `_QMARK_` and so on.
const CLOJURE: [(&str, &str); 14] = [
    ("_QMARK_", "?"),
    ("_BANG_", "!"),
    ("_STAR_", "*"),
    ("_PLUS_", "+"),
    ("_GT_", ">"),
    ("_LT_", "<"),
    ("_EQ_", "="),
    ("_SLASH_", "/"),
    ("_SINGLEQUOTE_", "'"),
    ("_AMPERSAND_", "&"),
    ("_PERCENT_", "%"),
    ("_COLON_", ":"),
    ("_SHARP_", "#"),
    ("_DOT_", "."),
];

pub(crate) fn method(class: &str, name: &str, raw: bool) -> String {
    let class = class.replace('/', ".");
    match class.as_str() {
        "" => name.into(),
        class if raw => [class, name].join("."),
        class => clojure_function(class, name).unwrap_or_else(|| {
            // A Scala `object` is a class whose name ends in a dollar sign.
            [stable_class(class).trim_end_matches('$'), &scala_operator(name)].join(".")
        }),
    }
}

/// From the JVM's name for a class or an array, such as `[Ljava/lang/String;`.
pub(crate) fn class(name: &str, raw: bool) -> String {
    let element = name.trim_start_matches('[');
    let dimensions = name.len() - element.len();
    let element = match element {
        _ if dimensions == 0 => element,
        "Z" => "boolean",
        "B" => "byte",
        "C" => "char",
        "S" => "short",
        "I" => "int",
        "J" => "long",
        "F" => "float",
        "D" => "double",
        _ => element.strip_prefix('L').unwrap_or(element).trim_end_matches(';'),
    };
    let element = element.replace('/', ".");
    let element = if raw { element.as_str().into() } else { stable_class(&element) };
    element.into_owned() + &"[]".repeat(dimensions)
}

fn stable_class(class: &str) -> Cow<'_, str> {
    // A hidden class's name goes on with its address or its hash.
    let starts_suffix = |pair: &[u8]| matches!(pair, [b'.' | b'+', b'0'..=b'9']);
    let class =
        &class[..class.as_bytes().windows(2).position(starts_suffix).unwrap_or(class.len())];
    for (start, _) in class.match_indices('$') {
        let start = start - usize::from(class[..start].ends_with('_'));
        for rest in [&class[start..], class[start..].trim_start_matches('_')] {
            if let Some(mark) = BEFORE_NOISE.iter().find(|mark| rest.starts_with(*mark)) {
                let is_whole = !rest[mark.len()..].starts_with(|c: char| c.is_ascii_uppercase());
                if is_whole {
                    return class[..class.len() - rest.len() + mark.len()].into();
                }
            }
        }
    }
    let stem = without_number(class);
    match stem.rsplit_once('.').unwrap_or(("", stem)) {
        (package, "$Proxy") if without_number(package) == "jdk.proxy" => "jdk.proxy.$Proxy".into(),
        (_, simple) if NUMBERED.contains(&simple) => stem.into(),
        _ => class.into(),
    }
}

fn without_number(name: &str) -> &str {
    name.trim_end_matches(|c: char| c.is_ascii_digit())
}

/// Only a name that ends in operators is one: `lambda$hash$0` is Java's, and `$plus$eq` is `+=`.
fn scala_operator(name: &str) -> Cow<'_, str> {
    let (mut rest, mut operators) = (name, Vec::new());
    while let Some((before, word)) = rest.rsplit_once('$')
        && let Some((_, operator)) = SCALA.iter().find(|(known, _)| *known == word)
    {
        operators.push(*operator);
        rest = before;
    }
    if !operators.is_empty() && (rest.is_empty() || rest.ends_with('_')) {
        rest.chars().chain(operators.into_iter().rev()).collect()
    } else {
        name.into()
    }
}

/// Clojure compiles `my-app.core/valid?` to the class `my_app.core$valid_QMARK_`.
fn clojure_function(class: &str, method: &str) -> Option<String> {
    let (namespace, functions) = class.split_once('$')?;
    let is_function = matches!(method, "invoke" | "invokeStatic" | "invokePrim" | "doInvoke")
        && namespace.rsplit('.').next()?.starts_with(|c: char| c.is_ascii_lowercase())
        && !functions.starts_with('$');
    let unnumbered = |part| match without_number(part) {
        "eval" => "eval",
        stem => stem.strip_suffix("__").unwrap_or(part),
    };
    is_function.then(|| {
        let parts: Vec<_> =
            [namespace].into_iter().chain(functions.split('$').map(unnumbered)).collect();
        CLOJURE
            .iter()
            .fold(parts.join("/"), |name, (code, sign)| name.replace(code, sign))
            .replace('_', "-")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn generated_names_are_stable_and_others_are_left_alone() {
        for (class, name, expected) in [
            ("a/B$$Lambda$12/1234567", "run", "a.B$$Lambda.run"),
            ("a/B$$Lambda$3+0x0000000800c01000.99", "run", "a.B$$Lambda.run"),
            ("a.B$$Lambda.0x00007f8177090218", "run", "a.B$$Lambda.run"),
            (
                "java/lang/invoke/LambdaForm$MH/0x0000700001",
                "invoke",
                "java.lang.invoke.LambdaForm$MH.invoke",
            ),
            ("jdk/proxy2/$Proxy17", "get", "jdk.proxy.$Proxy.get"),
            ("com/sun/proxy/$Proxy17", "get", "com.sun.proxy.$Proxy.get"),
            (
                "sun/reflect/GeneratedMethodAccessor12",
                "invoke",
                "sun.reflect.GeneratedMethodAccessor.invoke",
            ),
            ("a/B$$EnhancerBySpringCGLIB$$5f2c1a", "save", "a.B$$EnhancerBySpringCGLIB.save"),
            ("a/B$HibernateProxy$Xy12", "id", "a.B$HibernateProxy.id"),
            ("a/B_$$_jvst4c1_0", "id", "a.B_$$_jvst.id"),
            ("scala/collection/List$", "$colon$colon", "scala.collection.List.::"),
            ("a/B", "size_$eq", "a.B.size_="),
            ("my_app/core$valid_QMARK_", "invokeStatic", "my-app.core/valid?"),
            ("user$eval123$fn__456", "invoke", "user/eval/fn"),
            ("a/B$1", "lambda$hash$0", "a.B$1.lambda$hash$0"),
            ("a/B", "access$hash", "a.B.access$hash"),
            ("a/MainKt$main$1", "invoke", "a.MainKt$main$1.invoke"),
            ("a/B$ByteBuddyPlugin", "make", "a.B$ByteBuddyPlugin.make"),
            ("org/h2/Sha256", "hash", "org.h2.Sha256.hash"),
        ] {
            assert_eq!(method(class, name, false), expected);
            assert_eq!(method(class, name, true), format!("{}.{name}", class.replace('/', ".")));
        }
    }

    #[test]
    fn arrays_read_as_in_source() {
        assert_eq!(class("[[I", false), "int[][]");
        assert_eq!(class("[Ljava/lang/String;", false), "java.lang.String[]");
        assert_eq!(class("I", false), "I");
    }
}
