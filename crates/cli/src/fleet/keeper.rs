//! Makes the `-o` files from the inbox's recordings: for each turn if their names have `%t`, and else
//! at the end, for each JVM if they have `%p`.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use cupper_jfr::Reader;
use cupper_push::Take;
use tempfile::TempDir;

use crate::outputs::OutputArgs;
use crate::{folders, say};

pub struct Keeper {
    patterns: OutputArgs,
    is_per_turn: bool,
    start: SystemTime,
    folder: TempDir,
    /// Each set's title and recordings, by the process id in its names.
    kept: BTreeMap<i32, (String, Vec<PathBuf>)>,
    /// The time in the names of each JVM's last turn.
    last_turns: BTreeMap<i32, SystemTime>,
    failures: usize,
}

impl Keeper {
    pub fn new(patterns: OutputArgs, rotates: bool, is_one_jvm: bool) -> Result<Self> {
        let (is_per_turn, start) = (rotates && patterns.all_have("%t"), SystemTime::now());
        ensure!(
            !is_per_turn || is_one_jvm || patterns.all_have("%p"),
            "one JVM's files would replace another's: put %p in the names"
        );
        patterns.check(std::process::id() as i32, start)?;
        let folder = folders::temporary()?;
        let (kept, last_turns) = Default::default();
        Ok(Self { patterns, is_per_turn, start, folder, kept, last_turns, failures: 0 })
    }

    /// A temporary one, which goes at the end.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn add(&mut self, take: &Take) {
        let title = format!("{} ({})", take.resource().service(), take.pid);
        let result =
            if self.is_per_turn { self.write_turn(take, &title) } else { self.keep(take, title) };
        if let Err(error) = result {
            say(format_args!("{error:#}"));
            self.failures += 1;
        }
    }

    fn write_turn(&mut self, take: &Take, title: &str) -> Result<()> {
        let span = Reader::new(File::open(take.path)?).span()?.unwrap_or_default();
        let start = SystemTime::UNIX_EPOCH + Duration::from_nanos(span.start);
        // Names count in seconds, and a late turn may begin in the same one as the next.
        let earliest = self.last_turns.get(&take.pid).map(|last| *last + Duration::from_secs(1));
        let time = start.max(earliest.unwrap_or(start));
        self.last_turns.insert(take.pid, time);
        self.patterns.check(take.pid, time)?.write(&[take.path.into()], title)
    }

    fn keep(&mut self, take: &Take, title: String) -> Result<()> {
        let pid = if self.patterns.all_have("%p") { take.pid } else { std::process::id() as i32 };
        let (known, recordings) = self.kept.entry(pid).or_insert((title.clone(), Vec::new()));
        if *known != title {
            *known = "Several JVMs".into();
        }
        let copy = self.folder.path().join(format!("{pid}-{}.jfr", recordings.len()));
        fs::hard_link(take.path, &copy)
            .or_else(|_| fs::copy(take.path, &copy).map(drop))
            .with_context(|| format!("cannot write {copy:?}"))?;
        recordings.push(copy);
        Ok(())
    }

    pub fn finish(self) -> Result<()> {
        let written = self.kept.iter().try_for_each(|(pid, (title, recordings))| {
            self.patterns.check(*pid, self.start)?.write(recordings, title)
        });
        written.with_context(|| format!("the recordings are kept in {:?}", self.folder.keep()))?;
        ensure!(self.failures == 0, "{} recordings are missing from the files", self.failures);
        Ok(())
    }
}
