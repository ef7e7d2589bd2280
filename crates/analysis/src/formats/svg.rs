//! A flame graph as a picture, drawn by inferno.

use std::io::{self, Write};

use cupper_export::printable;
use cupper_profile::{Frame, FunctionKind, Profile};
use inferno::flamegraph::color::{Color, PaletteMap};
use inferno::flamegraph::{self, Options};

/// A frame narrower than this part of the whole would be under half a pixel on a wide screen.
const NARROWEST: u64 = 4000;

/// A frame of the path that is being walked.
struct Open {
    frame: Frame,
    /// The sum of all paths before it.
    start: u64,
    /// What its callees that are drawn have.
    in_callees: u64,
}

/// Collapsed stacks without the frames that are too narrow, which are nearly all in a large profile.
struct Drawn<'a> {
    profile: &'a Profile,
    path: Vec<Open>,
    sum: u64,
    lines: Vec<String>,
    colours: PaletteMap,
}

pub fn write(profile: &Profile, title: &str, output: impl Write) -> io::Result<()> {
    let series = profile.main();
    let mut drawn = Drawn {
        profile,
        path: Vec::new(),
        sum: 0,
        lines: Vec::new(),
        colours: PaletteMap::default(),
    };
    profile.walk(series, |path| {
        drawn.close(path.shared);
        let start = drawn.sum;
        drawn.path.extend(path.frames[path.shared..].iter().map(|&frame| Open {
            frame,
            start,
            in_callees: 0,
        }));
        drawn.sum = start.saturating_add(path.weight.amount);
    });
    drawn.close(0);
    if drawn.lines.is_empty() {
        return Err(io::Error::other("there is no frame wide enough to draw"));
    }
    let mut options = Options::default();
    (options.title, options.subtitle) =
        (printable(title), Some(printable(&series.trust.to_string())));
    (options.count_name, options.min_width) = (series.unit().name().into(), 0.0);
    options.palette_map = Some(&mut drawn.colours);
    flamegraph::from_lines(&mut options, drawn.lines.iter().map(String::as_str), output)
}

impl Drawn<'_> {
    /// Ends the frames beyond `depth`.
    fn close(&mut self, depth: usize) {
        let least = (self.profile.main().total().amount / NARROWEST).max(1);
        while self.path.len() > depth
            && let Some(Open { frame, start, in_callees }) = self.path.pop()
        {
            let total = self.sum - start;
            if total < least {
                continue;
            }
            self.path.last_mut().into_iter().for_each(|caller| caller.in_callees += total);
            let name = self.name(frame);
            self.colours.insert(&name, colour(self.profile.function(frame.function).kind, &name));
            if total > in_callees {
                let callers: String =
                    self.path.iter().map(|open| self.name(open.frame) + ";").collect();
                self.lines.push(format!("{callers}{name} {}", total - in_callees));
            }
        }
    }

    /// inferno would take a number after a space for a second count, and a leading `# ` for a comment.
    fn name(&self, frame: Frame) -> String {
        let mut name = printable(&self.profile.function(frame.function).name).replace(';', ":");
        if name.ends_with(|c: char| c.is_ascii_digit() || c == '.') || name.starts_with('#') {
            name = name.replace(' ', "\u{a0}");
        }
        let name = name.replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
        if frame.line > 0 { format!("{name}:{}", frame.line) } else { name }
    }
}

fn colour(kind: FunctionKind, name: &str) -> Color {
    let shade = name.bytes().fold(0u8, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte)) % 40;
    let (r, g, b) = match kind {
        FunctionKind::Java => (90, 190, 100),
        FunctionKind::Vm => (205, 190, 70),
        FunctionKind::Native => (215, 100, 90),
        FunctionKind::Kernel => (215, 135, 40),
        FunctionKind::Class => (90, 175, 200),
        FunctionKind::Marker | FunctionKind::Thread => (170, 170, 180),
    };
    Color { r: r + shade, g: g + shade, b: b + shade }
}
