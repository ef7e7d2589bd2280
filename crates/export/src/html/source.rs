//! The page's own text. Building cupper needs no JavaScript tools, so the modules are joined here.

use std::io::{self, Write};

macro_rules! sources {
    ($ending:literal: $($name:literal)*) => {
        &[$(include_str!(concat!("../../../../viewer/src/", $name, $ending))),*]
    };
}

const PAGE: &str = include_str!("../../../../viewer/src/page.html");
const STYLES: &[&str] = sources!(".css": "base" "page" "methods");

/// Each comes after those that it imports, an import to a line. They share one scope, so their
/// top-level names must differ.
const MODULES: &[&str] = sources!(".js":
    "memory" "tree" "data" "labels" "graph" "layout" "timeline" "pauses" "state" "search" "format" "diff" "scene" "store"
    "dom" "canvas" "colours" "tooltip" "describe" "row-painter" "flame" "methods" "time-axis" "heat" "lane-chart"
    "lanes" "label-panel" "legends" "summary" "controls" "picture" "keys" "main"
);

pub(super) fn write_markup(output: &mut impl Write) -> io::Result<()> {
    writeln!(output, "{PAGE}<style>\n{}</style>", STYLES.concat())
}

pub(super) fn write_script(output: &mut impl Write) -> io::Result<()> {
    writeln!(output, "<script type=\"module\">")?;
    for line in MODULES.iter().flat_map(|module| module.lines()) {
        if !line.starts_with("import ") {
            writeln!(output, "{line}")?;
        }
    }
    writeln!(output, "</script>")
}
