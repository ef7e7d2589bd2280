//! A line on the terminal that shows long work going on.

use std::io::{self, IsTerminal, Read, Seek, SeekFrom, Write};
use std::sync::LazyLock;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use cupper_export::printable;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

/// Work that ends sooner shows nothing.
const DELAY: Duration = Duration::from_millis(300);
const TICK: Duration = Duration::from_millis(100);

static LINE: LazyLock<ProgressBar> = LazyLock::new(|| {
    let style =
        ProgressStyle::with_template("{spinner} {elapsed:>3} {decimal_bytes:>10}  {wide_msg}");
    ProgressBar::hidden().with_style(style.expect("a valid template"))
});

/// Shows the line until it is dropped.
pub struct Progress(Option<(Sender<()>, JoinHandle<()>)>);

impl Progress {
    pub fn start() -> Self {
        Self(io::stderr().is_terminal().then(|| {
            let (stop, stopped) = mpsc::channel();
            LINE.reset();
            let ticker = thread::spawn(move || {
                let waits = |time| stopped.recv_timeout(time) == Err(RecvTimeoutError::Timeout);
                if waits(DELAY) {
                    LINE.set_draw_target(ProgressDrawTarget::stderr());
                    while waits(TICK) {
                        LINE.tick();
                    }
                    LINE.finish_and_clear();
                    LINE.set_draw_target(ProgressDrawTarget::hidden());
                }
            });
            (stop, ticker)
        }))
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some((stop, ticker)) = self.0.take() {
            drop(stop);
            let _ = ticker.join();
        }
    }
}

/// Says what is being done now, and counts its bytes from zero.
pub fn step(what: &str) {
    LINE.set_position(0);
    LINE.set_message(printable(what));
}

/// Takes the line away while `write` uses the terminal.
pub fn beside(write: impl FnOnce()) {
    LINE.suspend(write)
}

/// A file whose bytes the line counts.
pub struct Counted<F>(pub F);

impl<F: Read> Read for Counted<F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&count| LINE.inc(count as u64))
    }
}

impl<F: Seek> Seek for Counted<F> {
    fn seek(&mut self, place: SeekFrom) -> io::Result<u64> {
        self.0.seek(place)
    }
}

impl<F: Write> Write for Counted<F> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).inspect(|&count| LINE.inc(count as u64))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
