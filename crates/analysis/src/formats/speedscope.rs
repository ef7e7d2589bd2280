//! speedscope's own format, with a profile for each event.

use std::io::{self, Write};

use cupper_export::PathText;
use cupper_profile::{Profile, Series, Unit};
use rustc_hash::FxHashMap;
use serde_json::{Value, json};

const SCHEMA: &str = "https://www.speedscope.app/file-format-schema.json";

/// The frames that have been used, and the index of each function and line among them.
#[derive(Default)]
struct Frames(Vec<Value>, FxHashMap<(u32, u32), usize>);

pub fn write(profile: &Profile, title: &str, mut output: impl Write) -> io::Result<()> {
    write!(
        output,
        r#"{{"$schema":"{SCHEMA}","exporter":"cupper","name":{},"profiles":["#,
        json!(title)
    )?;
    let mut frames = Frames::default();
    let others = profile.series().iter().skip(1).filter(|series| series.total().amount > 0);
    for (index, series) in [profile.main()].into_iter().chain(others).enumerate() {
        output.write_all(if index == 0 { b"" } else { b"," })?;
        write_series(profile, series, &mut frames, &mut output)?;
    }
    writeln!(output, r#"],"shared":{{"frames":{}}}}}"#, Value::Array(frames.0))
}

fn write_series(
    profile: &Profile,
    series: &Series,
    frames: &mut Frames,
    output: &mut impl Write,
) -> io::Result<()> {
    let unit = if series.unit() == Unit::Samples { "none" } else { series.unit().name() };
    let (name, total) = (json!(series.title()), series.total().amount);
    write!(
        output,
        r#"{{"type":"sampled","name":{name},"unit":"{unit}","startValue":0,"endValue":{total},"samples":["#
    )?;
    let (mut text, mut weights, mut result) = (PathText::new(b','), Vec::new(), Ok(()));
    profile.walk(series, |path| {
        let stack = text.of(&path, |frame, text| {
            let index = *frames.1.entry((frame.function, frame.line)).or_insert_with(|| {
                let name = &profile.function(frame.function).name;
                frames.0.push(json!({ "name": if frame.line > 0 { format!("{name}:{}", frame.line) } else { name.clone() } }));
                frames.0.len() - 1
            });
            text.extend(itoa::Buffer::new().format(index).as_bytes());
        });
        let opening: &[u8] = if weights.is_empty() { b"[" } else { b",[" };
        weights.push(path.weight.amount);
        if result.is_ok() {
            result = [opening, stack, b"]"].iter().try_for_each(|part| output.write_all(part));
        }
    });
    result?;
    output.write_all(br#"],"weights":"#)?;
    serde_json::to_writer(&mut *output, &weights)?;
    output.write_all(b"}")
}
