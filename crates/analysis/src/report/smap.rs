//! Source maps (JSR 45). Kotlin numbers inlined lines past the end of the file, and maps them back here.

/// Where a line of a class came from.
#[derive(Debug, PartialEq)]
pub struct Original<'a> {
    pub file: &'a str,
    /// For Kotlin, the class that the file became.
    pub path: Option<&'a str>,
    pub line: u32,
}

/// By the first stratum of `smap`.
pub fn original(smap: &str, line: u32) -> Option<Original<'_>> {
    let section = |name| {
        smap.lines()
            .skip_while(move |text| *text != name)
            .skip(1)
            .take_while(|text| !text.starts_with('*'))
    };
    let mut file_id = "0";
    let (id, line) = section("*L").find_map(|entry| {
        // InputStart[#FileId][,Count]:OutputStart[,Step]
        let (input, output) = entry.split_once(':')?;
        let [(input, count), (output, step)] =
            [input, output].map(|part| part.split_once(',').unwrap_or((part, "1")));
        let (input, id) = input.split_once('#').unwrap_or((input, file_id));
        file_id = id;
        let index = line.checked_sub(output.parse().ok()?)?.checked_div(step.parse().ok()?)?;
        Some((id, input.parse::<u32>().ok()?.checked_add(index)?))
            .filter(|_| count.parse().is_ok_and(|count: u32| index < count))
    })?;
    let mut files = section("*F");
    while let Some(entry) = files.next() {
        let (entry, path) =
            entry.strip_prefix("+ ").map_or((entry, None), |entry| (entry, files.next()));
        if let Some((_, file)) = entry.split_once(' ').filter(|(found, _)| *found == id) {
            return Some(Original { file, path, line });
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn inlined_lines_lead_back_to_their_file() {
        let smap = "SMAP\nMain.kt\nKotlin\n*S Kotlin\n*F\n+ 1 Main.kt\napp/MainKt\n+ 2 Util.kt\napp/UtilKt\n\
                    *L\n1#1,20:1\n7#2,3:21\n40:24,2\n*S KotlinDebug\n*F\n+ 1 Main.kt\napp/MainKt\n*L\n5#1:21,3\n*E\n";
        let place = |line| original(smap, line).map(|found| (found.file, found.line));
        assert_eq!(
            [20, 22, 25, 26].map(place),
            [Some(("Main.kt", 20)), Some(("Util.kt", 8)), Some(("Util.kt", 40)), None]
        );
        assert_eq!(original(smap, 21).unwrap().path, Some("app/UtilKt"));
    }
}
