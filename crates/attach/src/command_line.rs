//! What a JVM's command line says of it.

use wildmatch::WildMatch;

/// Launcher options whose value is the next argument.
const WITH_VALUE: [&str; 15] = [
    "-cp",
    "-classpath",
    "--class-path",
    "-p",
    "--module-path",
    "--upgrade-module-path",
    "--add-modules",
    "--add-opens",
    "--add-exports",
    "--add-reads",
    "--patch-module",
    "--limit-modules",
    "--enable-native-access",
    "--source",
    "-d",
];

/// The main class, module or jar, or else the program's name. Never an argument, which may be a secret.
pub fn name(words: &[String]) -> String {
    let file_name = |path: &str| path.rsplit('/').next().unwrap_or(path).to_owned();
    let (program, mut arguments) = (words.first().map_or("", String::as_str), words.iter().skip(1));
    while file_name(program) == "java"
        && let Some(argument) = arguments.next()
    {
        if WITH_VALUE.contains(&argument.as_str()) {
            arguments.next();
        } else if let Some(module) = argument.strip_prefix("--module=") {
            return file_name(module);
        } else if !argument.starts_with(['-', '@']) {
            return file_name(argument);
        }
    }
    file_name(program)
}

/// Whether `wanted` is `name`, with or without its package or `.jar`, in any letter case.
pub(crate) fn is_called(name: &str, wanted: &str) -> bool {
    let stem = name.strip_suffix(".jar").or(name.strip_suffix(".java"));
    [Some(name), stem.or(name.rsplit('.').next())]
        .into_iter()
        .flatten()
        .any(|form| form.eq_ignore_ascii_case(wanted))
}

/// Whether `pattern` matches a part of `name`, or the whole of one of `words`. It may have `*` and `?`,
/// and letter case does not count.
pub(crate) fn matches(name: &str, words: &[String], pattern: &str) -> bool {
    let whole = WildMatch::new_case_insensitive(pattern);
    WildMatch::new_case_insensitive(&format!("*{pattern}*")).matches(name)
        || words.iter().skip(1).any(|word| whole.matches(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_takes_part_of_the_name_but_only_a_whole_argument() {
        let words = ["java", "-Dteam=blue", "-cp", "kafka.jar", "com.shop.Main"].map(String::from);
        let found = ["SHOP", "com.*.Main", "-Dteam=b*", "*kafka*", "kafka", "blue", "java"]
            .map(|pattern| matches(&name(&words), &words, pattern));
        assert_eq!(found, [true, true, true, true, false, false, false]);
    }

    #[test]
    fn names_come_from_the_main_class_or_jar() {
        for (line, expected, short) in [
            (
                "/usr/bin/java -Xmx1g -cp a.jar:b.jar com.shop.Main --password x",
                "com.shop.Main",
                "main",
            ),
            (
                "java --add-opens a/b=c @more -jar /srv/Shop-1.2.jar serve",
                "Shop-1.2.jar",
                "shop-1.2",
            ),
            ("java -p mods -m shop/com.shop.Main", "com.shop.Main", "Main"),
            ("/opt/jdk/bin/jshell secret", "jshell", "jshell"),
        ] {
            let found = name(&line.split(' ').map(String::from).collect::<Vec<_>>());
            assert!(
                found == expected && is_called(&found, short) && !is_called(&found, "jar"),
                "{found}"
            );
        }
    }
}
