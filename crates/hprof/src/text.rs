//! `format=a`.

use std::fmt::Write;

use crate::report::{Records, Row};
use crate::{Frame, Thread};

/// Readers skip to the dashes.
const PREAMBLE: &str = "\
Written by cupper, in the layout of HPROF's CPU samples.

Each trace is a stack, with its innermost frame first. The table ranks the traces by how
often a running thread was seen in them, and covers the time since the table before it.

--------
";

pub(crate) struct Text(String);

impl Text {
    pub fn new(date: &str) -> Self {
        Self(format!("JAVA PROFILE 1.0.1, created {date}\n\n{PREAMBLE}\n"))
    }

    /// Names are the user's, and must not begin a line of their own or steer a terminal.
    fn line(&mut self, indent: &str, line: std::fmt::Arguments) {
        let _ = writeln!(self.0, "{indent}{}", line.to_string().replace(char::is_control, "?"));
    }
}

fn name(frame: &Frame) -> String {
    if frame.class.is_empty() {
        frame.method.clone()
    } else {
        format!("{}.{}", frame.class, frame.method)
    }
}

impl Records for Text {
    fn thread_start(&mut self, serial: u32, object: u32, thread: &Thread) {
        let [name, group] = [&thread.name, &thread.groups[0]].map(|name| name.replace('"', "'"));
        self.line(
            "",
            format_args!(
                "THREAD START (obj={object:x}, id = {serial}, name=\"{name}\", group=\"{group}\")"
            ),
        );
    }

    fn thread_end(&mut self, serial: u32) {
        self.line("", format_args!("THREAD END (id = {serial})"));
    }

    fn trace(&mut self, serial: u32, thread: Option<u32>, frames: &[(u32, &Frame)]) {
        let thread = thread.map(|thread| format!(" (thread={thread})")).unwrap_or_default();
        self.line("", format_args!("TRACE {serial}:{thread}"));
        if frames.is_empty() {
            self.line("\t", format_args!("<empty>"));
        }
        for (_, frame) in frames {
            let source = if frame.source.is_empty() { "<Unknown Source>" } else { &frame.source };
            let line = if frame.line == 0 { "Unknown line".into() } else { frame.line.to_string() };
            self.line("\t", format_args!("{}({source}:{line})", name(frame)));
        }
    }

    fn samples(&mut self, total: u64, rows: &[Row], date: &str) {
        self.line("", format_args!("CPU SAMPLES BEGIN (total = {total}) {date}"));
        if !rows.is_empty() {
            self.line("", format_args!("rank   self  accum   count trace method"));
        }
        let mut accumulated = 0.0;
        for (rank, &Row { trace, hits, innermost }) in (1..).zip(rows) {
            let (own, method) = (
                100.0 * hits as f64 / total as f64,
                innermost.map_or("<empty trace>".into(), name),
            );
            accumulated += own;
            self.line(
                "",
                format_args!("{rank:4} {own:5.2}% {accumulated:5.2}% {hits:7} {trace:5} {method}"),
            );
        }
        self.line("", format_args!("CPU SAMPLES END"));
    }

    fn take_bytes(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.0).into_bytes()
    }
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use crate::{Frame, Layout, Moment, Report, Thread};

    #[test]
    fn a_trace_is_written_once_and_names_stay_on_their_line() {
        let mut report = Report::new(
            Layout::Text,
            &Moment { time: SystemTime::UNIX_EPOCH, date: "D".into() },
            4,
            true,
        );
        report.take_bytes();
        report.thread_started(&Thread {
            number: 1,
            name: "a\"\nTRACE".into(),
            ..Thread::default()
        });
        let frame = report.frame(Frame {
            class: "W".into(),
            method: "spin".into(),
            source: "W.java".into(),
            line: 3,
            ..Frame::default()
        });
        report.add(Some(1), [frame].into(), 99);
        report.add(None, [].into(), 1);
        report.dump_samples(0.02, "D");
        report.clear();
        report.dump_samples(0.0, "D");
        let expected = "THREAD START (obj=50000001, id = 200001, name=\"a'?TRACE\", group=\"\")
TRACE 300001: (thread=200001)
\tW.spin(W.java:3)
CPU SAMPLES BEGIN (total = 100) D
rank   self  accum   count trace method
   1 99.00% 99.00%      99 300001 W.spin
CPU SAMPLES END
CPU SAMPLES BEGIN (total = 0) D
CPU SAMPLES END
";
        assert_eq!(String::from_utf8(report.take_bytes()).unwrap(), expected);
    }
}
