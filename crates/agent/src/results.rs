//! The results that the agent derives from a recording by itself.

use std::fs::File;
use std::io::Seek;
use std::path::Path;

use anyhow::Result;
use cupper_control::{Event, Options, matcher};
use cupper_export::{Format, Style};
use cupper_jfr::Kind;
use cupper_profile::{Filter, Matcher, Profile};

use crate::triggers::kinds_of;

/// What a word of `options` says, or else the ending of `path`.
pub fn format_of(path: &Path, options: &Options) -> Result<Format> {
    let named = options.look.ending.map(|ending| Path::new("result").with_extension(ending));
    Ok(Format::of(named.as_deref().unwrap_or(path))?)
}

/// Replaces what `file` holds with a result of the recording in `parts`.
pub fn derive(parts: &[File], format: Format, mut file: &File, options: &Options) -> Result<()> {
    // A device such as the terminal can be written, though not emptied.
    let _ = file.set_len(0).and_then(|()| file.rewind());
    let Format::View(view) = format else {
        return Ok(cupper_jfr::merge(parts, File::try_clone, None, file.try_clone()?)?);
    };
    let look = &options.look;
    let (include, exclude) = (matcher(&look.include), matcher(&look.exclude));
    let filter = Filter {
        include: (!look.include.is_empty()).then_some(&include as Matcher),
        exclude: (!look.exclude.is_empty()).then_some(&exclude as Matcher),
        ..Filter::default()
    };
    let loading = cupper_profile::Options {
        detail: view.detail(),
        by_thread: options.threads,
        filter,
        ..Default::default()
    };
    let profile = Profile::of_parts(parts, loading)?;
    // To async-profiler, `alloc,live` means the live ones alone.
    let kind = match options.first_event() {
        Event::Alloc if options.wants(Event::Live) => Some(Kind::Live),
        first => kinds_of(options).next().filter(|_| first.default_interval().is_none()),
    };
    let style =
        Style { kind, total: options.total, rows: look.rows, reversed: look.reversed, title: "" };
    let title = look.title.as_deref().unwrap_or(style.series(&profile).title());
    Ok(view.write(&profile, Style { title, ..style }, file)?)
}
