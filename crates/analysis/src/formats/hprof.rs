//! The text of HPROF's `cpu=samples`, with whole stacks and no cutoff.

use std::io::{self, Write};
use std::time::{Duration, SystemTime};

use cupper_hprof::{Frame, Layout, Moment, Report, Thread};
use cupper_profile::{Detail, FrameId, FunctionKind, Profile};

/// The text of so many sites is written at a time, since it is many times their size.
const BATCH: usize = 1 << 13;

/// With `threads`, as for HPROF's `thread=y`.
pub fn detail(threads: bool) -> Detail {
    Detail { lines: true, threads, ..Detail::default() }
}

pub fn write(profile: &Profile, mut output: impl Write) -> io::Result<()> {
    let (series, span) = (profile.main(), profile.span.clone().unwrap_or_default());
    let mut report = Report::new(Layout::Text, &moment(span.start), usize::MAX, true);
    let numbers: Vec<_> =
        profile.frames().map(|frame| report.frame(spelt(profile, frame))).collect();
    let kind = |id: &FrameId| profile.function(profile.frame(*id).function).kind;
    let (mut count, mut has_started) = (series.counting(), vec![false; profile.threads().len()]);
    let sites = series.sites().map(|(site, weight)| (site, count(weight)));
    for (index, (site, hits)) in (1..).zip(sites.filter(|(_, hits)| *hits > 0)) {
        let thread = Some(site.thread).filter(|&number| number != 0);
        if thread.is_some() && !std::mem::replace(&mut has_started[site.thread as usize], true) {
            let name = profile.thread(site.thread).name.clone();
            let groups = ["unknown"; 2].map(String::from);
            report.thread_started(&Thread { number: site.thread, name, groups });
        }
        // HPROF knows only Java frames. A stack that has none, such as a compiler's, keeps its own.
        let frames = || profile.stacks().frames(site.stack);
        let has_java = frames().any(|id| kind(&id) == FunctionKind::Java);
        let frames = frames().filter(|id| match kind(id) {
            FunctionKind::Java => true,
            other => !has_java && other != FunctionKind::Thread,
        });
        report.add(thread, frames.map(|id| numbers[id as usize]).collect(), hits);
        if index % BATCH == 0 {
            report.dump_traces();
            output.write_all(&report.take_bytes())?;
        }
    }
    report.dump_samples(0.0, &moment(span.end).date);
    output.write_all(&report.take_bytes())
}

/// Readers end a name at a space or a parenthesis. A recording has no names of source files.
fn spelt(profile: &Profile, frame: cupper_profile::Frame) -> Frame {
    let name = &profile.function(frame.function).name;
    let method = name.replace(|c: char| c.is_whitespace() || "()".contains(c), "_");
    Frame { method, line: frame.line, ..Frame::default() }
}

/// In UTC.
fn moment(nanos: u64) -> Moment {
    let time = SystemTime::UNIX_EPOCH + Duration::from_nanos(nanos);
    let text = humantime::format_rfc3339_seconds(time).to_string();
    let [month, day] = [5..7, 8..10].map(|digits| text[digits].parse().unwrap_or(1));
    let weekday = (nanos / (86_400 * 1_000_000_000) % 7) as usize;
    let weekday = &"ThuFriSatSunMonTueWed"[3 * weekday..][..3];
    let month = &"JanFebMarAprMayJunJulAugSepOctNovDec"[3 * (month - 1)..][..3];
    Moment { time, date: format!("{weekday} {month} {day:2} {} {}", &text[11..19], &text[..4]) }
}

#[cfg(test)]
mod tests {
    #[test]
    fn dates_are_as_ctime_has_them() {
        assert_eq!(super::moment(0).date, "Thu Jan  1 00:00:00 1970");
        assert_eq!(super::moment(1_798_761_599_000_000_000).date, "Thu Dec 31 23:59:59 2026");
    }
}
