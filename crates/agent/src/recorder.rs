//! Writes one recording's events to its files: in chunks, and round the ring if it has one.

use std::fs::File;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use cupper_control::Options;
use cupper_jfr::Writer;

use crate::output::Output;
use crate::retained::Retained;

/// While one of these lives, no file of its recording is written over.
pub type Pin = Arc<()>;

pub struct Recorder {
    pub output: Output,
    pub writer: Writer,
    /// Which of the output's files is being written, and since when.
    current: (usize, u64),
    pin: Pin,
}

impl Recorder {
    /// The recording is valid from here on.
    pub fn start(output: Output, now: u64) -> Result<Self> {
        output.storage[0]
            .set_len(0)
            .with_context(|| format!("cannot write {:?}", output.description.place))?;
        let writer = Writer::new(output.storage[0].try_clone()?, now);
        let mut recorder = Self { output, writer, current: (0, now), pin: Pin::default() };
        recorder.write(now).map(|()| recorder)
    }

    pub fn flush(
        &mut self,
        now: u64,
        options: &Options,
        chunk_bytes: u64,
        retained: Option<&Retained>,
    ) -> Result<()> {
        let size_before = self.writer.file_size();
        self.write(now)?;
        let age = |start: u64| Duration::from_nanos(now.saturating_sub(start));
        // The next flush may well be larger than this one.
        let next_size = 3 * self.writer.file_size() - 2 * size_before;
        if options.keep.is_some_and(|keep| keep.is_full(age(self.current.1), next_size))
            && Arc::strong_count(&self.pin) == 1
        {
            self.current = ((self.current.0 + 1) % self.output.storage.len(), now);
            let oldest = self.file().try_clone().with_context(|| self.complaint())?;
            self.writer.switch_to(oldest.try_clone()?, now);
            retained.map_or(Ok(()), |retained| self.carry_over(&oldest, now, retained))?;
            oldest.set_len(0).with_context(|| self.complaint())?;
            retained.map_or(Ok(()), |_| self.write(now))?;
        } else if self.writer.chunk_size() >= chunk_bytes
            || age(self.writer.chunk_start()) >= options.chunk_time
        {
            self.writer.end_chunk(now);
        }
        Ok(())
    }

    /// The file that is being written.
    pub fn file(&self) -> &File {
        &self.output.storage[self.current.0]
    }

    /// Repeats the samples in `file` of what still lives, so that the recording does not need that file.
    pub fn carry_over(&mut self, file: &File, now: u64, retained: &Retained) -> Result<()> {
        if file.metadata()?.len() > 0 {
            self.writer
                .carry_over(file, now, |id| retained.has(id))
                .context("cannot read the recording back")?;
        }
        Ok(())
    }

    /// The recording's files, for someone else to read.
    pub fn lend(&self) -> Result<(Vec<File>, Pin)> {
        Ok((
            self.output.storage.iter().map(File::try_clone).collect::<Result<_, _>>()?,
            self.pin.clone(),
        ))
    }

    fn write(&mut self, now: u64) -> Result<()> {
        self.writer.flush(now).with_context(|| self.complaint())
    }

    fn complaint(&self) -> String {
        format!("cannot write {:?}", self.output.description.place)
    }
}
