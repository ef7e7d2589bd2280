//! A module per output format.

#![forbid(unsafe_code)]

mod collapsed;
mod file;
mod html;
mod table;
mod text;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use cupper_profile::{Detail, Kind, Profile, Series};

pub use file::{check_writable, open_private};
pub use html::{Change, DIFF_DETAIL, Differences, greatest_common_divisor, write_diff};
pub use text::{PathText, printable};

/// What a file holds, as its ending says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// The recording itself.
    Recording,
    /// Something derived from it.
    View(View),
}

/// A way to show a profile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum View {
    /// A flame graph in one offline page.
    Html,
    /// A line for each stack.
    Collapsed,
    /// The hottest methods.
    Table,
}

/// Choices that views share.
#[derive(Clone, Copy, Debug, Default)]
pub struct Style<'a> {
    /// What was profiled.
    pub title: &'a str,
    /// Whether collapsed stacks count nanoseconds, not intervals.
    pub total: bool,
    /// The most rows in a table, if not all.
    pub rows: Option<usize>,
    /// The event to show, or that the page opens on, if not the profile's first.
    pub kind: Option<Kind>,
    /// Whether the page opens on the inverse graph.
    pub reversed: bool,
}

impl Style<'_> {
    /// The series of `profile` that it is about.
    pub fn series<'p>(&self, profile: &'p Profile) -> &'p Series {
        let chosen = profile.series().iter().find(|series| Some(series.kind()) == self.kind);
        chosen.unwrap_or(profile.main())
    }
}

/// A file name that does not say which format is wanted.
#[derive(Debug, thiserror::Error)]
#[error(
    "cannot tell the format of {0:?}: end its name in .jfr, .html, .collapsed, .folded or .txt. `cupper convert` makes the others from a .jfr"
)]
pub struct UnknownFormat(PathBuf);

impl Format {
    /// The format that the ending of `path` names, in any letter case.
    pub fn of(path: &Path) -> Result<Self, UnknownFormat> {
        let ending = |path: &Path| path.extension().unwrap_or_default().to_ascii_lowercase();
        match ending(path).to_str() {
            Some("jfr") => Ok(Self::Recording),
            Some("html" | "htm") => Ok(Self::View(View::Html)),
            Some("collapsed" | "folded") => Ok(Self::View(View::Collapsed)),
            Some("txt") if ending(&path.with_extension("")) != "hprof" => {
                Ok(Self::View(View::Table))
            }
            _ => Err(UnknownFormat(path.into())),
        }
    }
}

impl View {
    /// What it needs of a profile.
    pub fn detail(self) -> Detail {
        if self == Self::Html { html::DETAIL } else { Detail::default() }
    }

    /// Writes `profile` to `output`, which needs no buffering.
    pub fn write(self, profile: &Profile, style: Style, output: impl Write) -> io::Result<()> {
        let output = &mut io::BufWriter::with_capacity(1 << 16, output);
        match self {
            Self::Html => html::write(profile, style, output),
            Self::Collapsed => collapsed::write(profile, style, output),
            Self::Table => table::write(profile, style, output),
        }?;
        output.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Renders stacks given as names and a weight, at a period of 10.
    pub fn render(view: View, stacks: &[(Vec<&str>, u64)]) -> String {
        let stacks: Vec<_> = stacks.iter().map(|(names, weight)| (&names[..], *weight)).collect();
        let profile = Profile::of_names(&stacks);
        let mut bytes = Vec::new();
        view.write(&profile, Style::default(), &mut bytes).unwrap();
        String::from_utf8(bytes).unwrap()
    }

    #[test]
    fn endings_pick_the_format_in_any_case() {
        assert_eq!(Format::of("a.b/Out.JFR".as_ref()).unwrap(), Format::Recording);
        assert_eq!(Format::of("out.folded".as_ref()).unwrap(), Format::View(View::Collapsed));
        assert!(Format::of("out.svg".as_ref()).unwrap_err().to_string().contains("out.svg"));
    }
}
