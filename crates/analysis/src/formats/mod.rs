//! The formats that need libraries which the agent must not carry, and the list of all.

pub mod firefox;
mod gzip;
pub mod hprof;
pub mod parquet;
pub mod pprof;
pub mod recording;
pub mod speedscope;
pub mod svg;

use std::path::Path;

use anyhow::{Context, Result};
use cupper_export::View;

/// What an output holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// The viewer, in one offline page
    Html,
    /// A flame graph as a picture
    Svg,
    /// A line for each stack
    Collapsed,
    /// The hottest methods
    Text,
    /// For pprof, Pyroscope and others
    Pprof,
    /// For speedscope.app
    Speedscope,
    /// For profiler.firefox.com
    Firefox,
    /// A row for each sample
    Parquet,
    /// HPROF's table of CPU samples, as text
    Hprof,
    /// A recording
    Jfr,
}

/// The endings that the agent does not know.
const ENDINGS: [(&str, Format); 11] = [
    (".svg", Format::Svg),
    (".pb.gz", Format::Pprof),
    (".pprof", Format::Pprof),
    (".pprof.gz", Format::Pprof),
    ("speedscope.json", Format::Speedscope),
    (".speedscope", Format::Speedscope),
    ("firefox.json", Format::Firefox),
    (".firefox", Format::Firefox),
    (".parquet", Format::Parquet),
    (".hprof.txt", Format::Hprof),
    (".hprof", Format::Hprof),
];

impl Format {
    /// The format that the ending of `path` names, in any letter case.
    pub fn of(path: &Path) -> Result<Self> {
        let name = path.to_string_lossy().to_lowercase();
        let found = match cupper_export::Format::of(path) {
            Ok(cupper_export::Format::Recording) => Some(Self::Jfr),
            Ok(cupper_export::Format::View(view)) => [Self::Html, Self::Collapsed, Self::Text]
                .into_iter()
                .find(|format| format.view() == Some(view)),
            Err(_) => {
                ENDINGS.iter().find(|(ending, _)| name.ends_with(ending)).map(|(_, format)| *format)
            }
        };
        found.with_context(|| {
            format!(
                "cannot tell the format of {path:?}: end its name in .html, .svg, .collapsed, .txt, .pb.gz, \
                 .speedscope.json, .firefox.json, .parquet, .hprof.txt or .jfr"
            )
        })
    }

    pub(crate) fn view(self) -> Option<View> {
        match self {
            Self::Html => Some(View::Html),
            Self::Collapsed => Some(View::Collapsed),
            Self::Text => Some(View::Table),
            _ => None,
        }
    }
}
