//! The options that choose samples, which all commands share.

use std::ops::Range;
use std::sync::Mutex;
use std::time::SystemTime;

use anyhow::{Context, Result, bail, ensure};
use cupper_profile::{
    Detail, Filter, Kind, Label, LabelMatcher, Loader, Matcher, Options, Profile, Sink, State,
    Weight, state_name,
};

use crate::input::{self, Source};
use crate::pattern::Pattern;
use crate::{progress, say};

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Filters")]
pub struct Filters {
    /// cpu, wall, java, native, alloc, alloc-objects, lock or another that `cupper info` lists [default: the first]
    #[arg(short, long, value_name = "NAME", value_delimiter = ',', value_parser = event)]
    pub event: Vec<String>,
    /// Leave out what is earlier: 10s after the start, -10s before the end, or 2027-01-02T18:30:00Z
    #[arg(long, value_name = "TIME", allow_hyphen_values = true, value_parser = Moment::parse)]
    from: Option<Moment>,
    /// Leave out what is later
    #[arg(long, value_name = "TIME", allow_hyphen_values = true, value_parser = Moment::parse)]
    to: Option<Moment>,
    /// Keep threads whose name matches, or tid=N; may be repeated
    #[arg(long, value_name = "PATTERN", value_parser = Pattern::parse_in_any_case)]
    thread: Vec<Pattern>,
    /// Keep threads that are running, native, blocked, waiting, parked, sleeping or stopped
    #[arg(short, long, value_name = "STATE", value_delimiter = ',', value_parser = state)]
    state: Vec<State>,
    /// Keep samples with a label whose whole value matches; may be repeated. Of patterns for one key any
    /// must match, and of keys all
    #[arg(long, value_name = "KEY=PATTERN", value_parser = label)]
    label: Vec<(String, Pattern)>,
    /// Keep stacks with a frame that matches; may be repeated. A pattern is part of a name, a glob or a
    /// regular expression
    #[arg(short = 'I', long, value_name = "PATTERN", value_parser = Pattern::parse)]
    include: Vec<Pattern>,
    /// Leave out stacks with a frame that matches; may be repeated
    #[arg(short = 'X', long, value_name = "PATTERN", value_parser = Pattern::parse)]
    exclude: Vec<Pattern>,
    /// Keep generated and mangled names as the input has them
    #[arg(long)]
    raw_names: bool,
}

/// What to load, besides what the filters say.
#[derive(Default)]
pub struct Loading<'a> {
    pub detail: Detail,
    pub by_thread: bool,
    /// The keys of labels that must be there, and whose values are all kept apart.
    pub label_keys: &'a [String],
    /// Whether each stack is rooted at those.
    pub by_labels: bool,
    /// Whether each source is a run, with series and a clock of its own.
    pub by_run: bool,
    /// Whether to say nothing of what was skipped.
    pub is_quiet: bool,
    pub sink: Option<Sink<'a>>,
}

#[derive(Clone, Copy)]
enum Moment {
    AfterStart(u64),
    BeforeEnd(u64),
    At(u64),
}

impl Moment {
    fn parse(text: &str) -> Result<Self> {
        let nanos = |time: std::time::Duration| time.as_nanos().try_into().unwrap_or(u64::MAX);
        let span = |text: &str| humantime::parse_duration(&text.to_lowercase()).map(nanos);
        if text.contains(':') {
            let time = humantime::parse_rfc3339_weak(&text.to_uppercase())
                .context("a time is in UTC, as in 2027-01-02T18:30:00Z")?;
            return Ok(Self::At(nanos(time.duration_since(SystemTime::UNIX_EPOCH)?)));
        }
        Ok(match text.strip_prefix('-') {
            Some(text) => Self::BeforeEnd(span(text)?),
            None => Self::AfterStart(span(text)?),
        })
    }

    fn within(self, span: &Range<u64>) -> u64 {
        match self {
            Self::AfterStart(nanos) => span.start.saturating_add(nanos),
            Self::BeforeEnd(nanos) => span.end.saturating_sub(nanos),
            Self::At(time) => time,
        }
    }
}

/// The names that `cupper record` and async-profiler have for an event count too.
fn event(text: &str) -> Result<String> {
    Ok(match text.trim().to_lowercase().as_str() {
        "exec" => "java".into(),
        "ctimer" | "itimer" | "cpu-clock" => "cpu".into(),
        "malloc" => "nativemem".into(),
        "leak" => "nativeleak".into(),
        name => name.into(),
    })
}

fn label(text: &str) -> Result<(String, Pattern)> {
    let (key, pattern) =
        text.split_once('=').context("write it as KEY=PATTERN, or KEY=* for any value")?;
    Ok((key.trim().into(), Pattern::parse_whole(pattern)?))
}

fn state(text: &str) -> Result<State> {
    let (states, text) = (State::ALL.map(|(state, _)| state), text.trim().to_lowercase());
    let name = if text == "runnable" { "running" } else { &text };
    let found = states.into_iter().find(|state| state_name(*state) == name);
    found.with_context(|| format!("the states are {}", states.map(state_name).join(", ")))
}

impl Filters {
    /// Whether all samples of an event pass.
    pub fn admit_all(&self) -> bool {
        let patterns = [&self.thread, &self.include, &self.exclude];
        self.from.or(self.to).is_none()
            && self.state.is_empty()
            && self.label.is_empty()
            && patterns.iter().all(|all| all.is_empty())
    }

    fn admit_labels(&self, labels: &[Label]) -> bool {
        self.label.iter().all(|(key, _)| {
            let value = labels.iter().find(|label| label.0 == *key);
            let mut patterns = self.label.iter().filter(|(other, _)| other == key);
            value.is_some_and(|(_, value)| patterns.any(|(_, pattern)| pattern.matches(value)))
        })
    }

    /// Loads all of `sources` as one profile.
    pub fn load(&self, sources: &[Source], loading: Loading) -> Result<Profile> {
        let lists = [&self.thread, &self.include, &self.exclude];
        let matchers =
            lists.map(|list| |name: &str| list.iter().any(|pattern| pattern.matches(name)));
        let [thread, include, exclude] = std::array::from_fn(|index| {
            (!lists[index].is_empty()).then_some(&matchers[index] as Matcher)
        });
        let tids: Vec<_> = self
            .thread
            .iter()
            .filter_map(|pattern| pattern.text().strip_prefix("tid=")?.parse().ok())
            .collect();
        let unseen_keys = Mutex::new(Vec::from_iter(self.label.iter().map(|(key, _)| key)));
        let admit_labels: LabelMatcher = &|labels| {
            unseen_keys.lock().unwrap().retain(|key| labels.iter().all(|label| label.0 != **key));
            self.admit_labels(labels)
        };
        let filter = Filter {
            events: &self.event,
            time: None,
            thread,
            tids: &tids,
            states: &self.state,
            labels: (!self.label.is_empty()).then_some(admit_labels),
            include,
            exclude,
        };
        let Loading { detail, by_thread, label_keys, by_labels, by_run, is_quiet, sink } = loading;
        let mut loader = Loader::new(Options {
            detail,
            by_thread,
            raw_names: self.raw_names,
            in_parallel: true,
            filter,
            label_keys,
            by_labels,
        });
        if let Some(sink) = sink {
            loader.stream_to(sink);
        }
        for (run, sources) in sources.chunks(if by_run { 1 } else { usize::MAX }).enumerate() {
            loader.begin_run(run, self.times(sources)?);
            for source in sources {
                progress::step(&format!("reading {source}"));
                let notes = input::read(source, &mut loader)
                    .with_context(|| format!("cannot read {source}"))?;
                notes
                    .iter()
                    .filter(|_| !is_quiet)
                    .for_each(|note| say(format_args!("{source}: {note}")));
            }
        }
        let mut names: Vec<_> =
            loader.all_series().iter().map(|series| series.name.clone()).collect();
        let profile = loader.finish();
        if let (Some(wanted), []) = (self.event.first(), profile.series()) {
            names.sort();
            names.dedup();
            let names = if names.is_empty() { "no samples".into() } else { names.join(", ") };
            bail!("there is no event {wanted:?} in the input, which has {names}");
        }
        // Live samples are added only now.
        input::check_totals(profile.series())?;
        check_answerable(&profile, label_keys)?;
        if !is_quiet && !by_run {
            warn_of_gaps(&profile, self.admit_all(), unseen_keys.lock().unwrap().first().copied());
        }
        Ok(profile)
    }

    fn times(&self, sources: &[Source]) -> Result<Option<Range<u64>>> {
        if self.from.or(self.to).is_none() {
            return Ok(None);
        }
        let mut span = None;
        for source in sources {
            let own = source.span().with_context(|| format!("cannot read {source}"))?;
            let own = own.with_context(|| format!("{source} has no times for --from and --to"))?;
            span = Some(cupper_jfr::widen(span, own));
        }
        let span = span.unwrap_or_default();
        let from = self.from.map_or(0, |moment| moment.within(&span));
        let to = self.to.map_or(u64::MAX, |moment| moment.within(&span));
        ensure!(from < to, "--from is not before --to");
        Ok(Some(from..to))
    }
}

fn check_answerable(profile: &Profile, label_keys: &[String]) -> Result<()> {
    for series in profile.series().iter().filter(|series| series.total().samples > 0) {
        ensure!(
            !series.counts_objects || series.has_objects(),
            "there is no {:?}, since the input does not say how large each object is",
            series.name
        );
    }
    let known = profile.label_keys();
    let missing = label_keys.iter().find(|key| !known.contains(&key.as_str()));
    match missing.filter(|_| profile.main().total().samples > 0) {
        Some(key) => bail!("no sample has the label {key:?}; `cupper info` lists the keys"),
        None => Ok(()),
    }
}

fn warn_of_gaps(profile: &Profile, is_unfiltered: bool, unseen_key: Option<&String>) {
    let main = profile.main();
    if main.total() == Weight::default() {
        if let Some(key) = unseen_key {
            return say(format_args!(
                "no sample passes the filters: none has the label {key:?}; `cupper info` lists the keys"
            ));
        }
        let why = match main.kind() {
            _ if !is_unfiltered => "no sample passes the filters",
            Kind::Live => "no sampled object has survived a collection and is still live",
            Kind::Leak => "all sampled blocks have been freed",
            _ => "the input has no samples",
        };
        return say(format_args!("{why}"));
    }
    let is_rival =
        |other: &&cupper_profile::Series| other.name == "samples" || other.name == main.name;
    for other in
        profile.series()[1..].iter().filter(is_rival).filter(|other| other.unit() != main.unit())
    {
        let (samples, unit) = (other.total().samples, main.unit().name());
        say(format_args!(
            "{samples} samples are kept apart as {:?}, since they are not in {unit}",
            other.name
        ));
    }
}
