//! Names for output files.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// Replaces `%p` with `pid`, `%t` with the UTC time as `yyyyMMdd-hhmmss`, and `%%` with `%`.
pub fn expand_file_name(pattern: &Path, pid: u32, time: SystemTime) -> PathBuf {
    let Some(pattern) = pattern.to_str() else { return pattern.into() };
    let stamp = humantime::format_rfc3339_seconds(time)
        .to_string()
        .replace(['-', ':', 'Z'], "")
        .replace('T', "-");
    let parts =
        pattern.split("%%").map(|part| part.replace("%p", &pid.to_string()).replace("%t", &stamp));
    parts.collect::<Vec<_>>().join("%").into()
}

/// A name in the working folder, such as `cupper-20270102-153000`, that no file has with any of
/// `endings`.
pub fn unused_stem(pattern: &str, endings: &[&str]) -> PathBuf {
    let stem = expand_file_name(pattern.as_ref(), std::process::id(), SystemTime::now());
    let is_unused = |stem: &PathBuf| {
        endings.iter().all(|ending| stem.with_extension(ending).symlink_metadata().is_err())
    };
    let numbered = (2..).map(|number| format!("{}-{number}", stem.display()).into());
    std::iter::once(stem.clone()).chain(numbered).find(is_unused).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn patterns_expand() {
        let time = SystemTime::UNIX_EPOCH + Duration::from_secs(1_798_903_800);
        let name = expand_file_name("a-%p-%t-%%p-5%.jfr".as_ref(), 42, time);
        assert_eq!(name, Path::new("a-42-20270102-153000-%p-5%.jfr"));
    }
}
