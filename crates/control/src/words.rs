//! The agent string: `start,event=cpu,interval=10ms,file=out.jfr`. Its words are async-profiler's.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::{
    BadOption, Budget, Destination, Event, Options, parse_depth, parse_duration, parse_every,
    parse_label, parse_memory, parse_name, refuse,
};

const FLAGS: &str = "all unmounted nofree alluser threads total samples quiet reverse jfr collapsed flamegraph tree";
const SETTINGS: &str = "event interval nativeinterval file timeout loop keep name budget memlimit includethreads excludethreads label jstackdepth chunktime title include exclude";
/// async-profiler's words that change only how it works, or how its names and graphs look.
const PASSED_OVER: &str = "allkernel ann chunksize clock cstack dot fdtransfer features framebuf height inverted jfropts lib log loglevel mcache minwidth nobatch norm safemode sig signal simple summary tlab width";
/// Those that ask for something else than cupper would give, and what comes closest.
const LACKED: [(&str, &str); 7] = [
    ("trace", "cupper does not trace methods"),
    (
        "begin end ttsp nostop",
        "cupper has no windows between functions; the event safepoint times the way to safepoints",
    ),
    ("filter", "cupper picks threads by name, with includethreads= and excludethreads="),
    ("otlp", "`cupper push` sends a recording as OTLP"),
    ("resume", "a recording that has stopped cannot go on; `cupper set` pauses one"),
    ("server", "the agent stays off the network; use `cupper start`, `dump` and `stop`"),
    ("proc sched record-cpu target-cpu ratelimit metrics check", "cupper lacks this"),
];

fn is_among(word: &str, words: &str) -> bool {
    words.split(' ').any(|known| known == word)
}

/// What an agent string asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Action {
    Start,
    Stop,
    Dump,
    Status,
    List,
    Version,
}

/// What an agent string says beside its options.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Command {
    /// What to do. A format alone asks for a dump.
    pub action: Option<Action>,
    /// Words that are known and have no effect.
    pub passed_over: Vec<String>,
}

impl FromStr for Options {
    type Err = BadOption;

    fn from_str(text: &str) -> Result<Self, BadOption> {
        let mut options = Self::default();
        if options.apply(text)?.action != Some(Action::Start) {
            refuse!("the options need the word start, as in start,file=out.html");
        }
        options.check().map(|()| options)
    }
}

impl Options {
    /// Takes in the words of `text`.
    pub fn apply(&mut self, text: &str) -> Result<Command, BadOption> {
        let items = text.split(',').map(str::trim).filter(|item| !item.is_empty()).map(|item| {
            let (word, value) = item
                .split_once('=')
                .map_or((item, None), |(word, value)| (word, Some(value.trim())));
            (word.trim().to_ascii_lowercase(), value)
        });
        let mut items: Vec<_> = items.collect();
        // What an interval measures depends on the events.
        items.sort_by_key(|(word, _)| word == "interval");
        let mut command = Command::default();
        for (word, value) in items {
            match (word.as_str(), value) {
                ("start", None) => command.action = Some(Action::Start),
                ("stop", None) => command.action = Some(Action::Stop),
                ("dump", None) => command.action = Some(Action::Dump),
                ("status", None) => command.action = Some(Action::Status),
                ("list", None) => command.action = Some(Action::List),
                ("version", _) => command.action = Some(Action::Version),
                _ if is_among(&word, PASSED_OVER) => command.passed_over.push(word),
                _ => {
                    self.set(&word, value).map_err(|cause| BadOption(format!("{word}: {cause}")))?
                }
            }
        }
        command.action = command.action.or(self.look.ending.map(|_| Action::Dump));
        Ok(command)
    }

    /// Returns these options as changed by the agent string `text`, which cannot add events. If every clock
    /// event has its own interval, `interval=` replaces that of the first.
    pub fn with_changes(&self, text: &str) -> Result<Self, BadOption> {
        let mut options = Self { interval: None, ..self.clone() };
        options.apply(text)?;
        options.events.clone_from(&self.events);
        let first_event = self.first_event();
        let mut clock_events =
            self.events.iter().filter(|event| event.default_interval().is_some());
        if let Some(interval) = options.interval
            && clock_events.all(|event| self.intervals.contains_key(event))
            && let Some(own) = options.intervals.get_mut(&first_event)
            && self.intervals.get(&first_event) == Some(own)
        {
            *own = interval;
        }
        options.interval = options.interval.or(self.interval);
        options.check().map(|()| options)
    }

    fn set(&mut self, word: &str, value: Option<&str>) -> Result<(), BadOption> {
        let text = |value: &str| percent_decode_str(value).decode_utf8_lossy().into_owned();
        let seconds = |value: &str| with_unit(value, "s", &[]);
        if let Ok(event) = word.parse() {
            return self
                .add_event(event, value.map(|value| interval_with_unit(value, event)).as_deref());
        } else if let Some((_, hint)) = LACKED.iter().find(|(words, _)| is_among(word, words)) {
            refuse!("{hint}");
        }
        match (word, value) {
            ("all", None) => self.events.extend(Event::ALL),
            ("unmounted", None) => self.unmounted = true,
            ("nofree", None) => self.no_free = true,
            ("alluser", None) => self.user_only = true,
            ("threads", None) => self.threads = true,
            ("total" | "samples", None) => self.total = word == "total",
            ("quiet", None) => self.quiet = true,
            ("reverse", None) => self.look.reversed = true,
            ("jfr", None) => self.look.ending = Some("jfr"),
            ("collapsed", None) => self.look.ending = Some("collapsed"),
            ("flamegraph" | "tree", None) => self.look.ending = Some("html"),
            ("flat" | "traces", rows) => {
                self.look.ending = Some("txt");
                self.look.rows = self.look.rows.max(rows.map(parse_depth).transpose()?);
            }
            ("jfrsync", settings) => self.with_jfr = Some(text(settings.unwrap_or("default"))),
            (_, Some(_)) if is_among(word, FLAGS) || word == "start" => {
                refuse!("this word takes no value")
            }
            (_, None | Some("")) if is_among(word, SETTINGS) => {
                refuse!("this word needs a value after =")
            }
            ("event", Some(value)) => self.add_event(value.parse()?, None)?,
            ("interval", Some(value)) => {
                self.set_interval(&interval_with_unit(value, self.first_event()))?
            }
            ("nativeinterval", Some(value)) => {
                self.native_interval = Some(interval_with_unit(value, Event::Exec).parse()?)
            }
            ("file", Some(value)) => self.destination = Destination::File(text(value).into()),
            ("timeout", Some(value)) => self.timeout = Some(parse_duration(&seconds(value))?),
            ("loop", Some(value)) => self.every = Some(parse_every(&seconds(value))?),
            ("keep", Some(value)) => self.keep = Some(value.parse()?),
            ("name", Some(value)) => self.name = Some(parse_name(value)?),
            ("budget", Some(value)) => self.budget = Some(value.parse()?),
            ("memlimit", Some(value)) => self.memory_limit = parse_memory(value)?,
            ("includethreads", Some(value)) => self.thread_filter.include.push(text(value)),
            ("excludethreads", Some(value)) => self.thread_filter.exclude.push(text(value)),
            ("label", Some(value)) => self.labels.push(parse_label(&text(value))?),
            ("jstackdepth", Some(value)) => self.depth = parse_depth(value)?,
            ("chunktime", Some(value)) => self.chunk_time = parse_duration(&seconds(value))?,
            ("title", Some(value)) => self.look.title = Some(text(value)),
            ("include", Some(value)) => self.look.include.push(text(value).replace('/', ".")),
            ("exclude", Some(value)) => self.look.exclude.push(text(value).replace('/', ".")),
            ("spool", Some(value)) => self.destination = Destination::Spool(text(value)),
            _ => refuse!(
                "not a word that cupper has; it has the events, and start {FLAGS} {SETTINGS}"
            ),
        }
        Ok(())
    }
}

/// async-profiler lets a number stand alone, or with a unit's first letter, whose meaning depends on the word.
fn with_unit(value: &str, default: &str, letters: &[(&str, &str)]) -> String {
    let number = value.trim_end_matches(char::is_alphabetic);
    let unit = match &value[number.len()..] {
        "" => Some(default),
        letter => letters
            .iter()
            .find(|(known, _)| known.eq_ignore_ascii_case(letter))
            .map(|(_, unit)| *unit),
    };
    match (number.parse::<u64>(), unit) {
        (Ok(1..), Some(unit)) => format!("{number}{unit}"),
        _ => value.into(),
    }
}

fn interval_with_unit(value: &str, event: Event) -> String {
    match event {
        Event::Counter(_) => value.into(),
        Event::Alloc | Event::Live | Event::NativeMem => {
            with_unit(value, "B", &[("k", "KiB"), ("m", "MiB"), ("g", "GiB")])
        }
        _ => with_unit(value, "ns", &[("n", "ns"), ("u", "us"), ("m", "ms")]),
    }
}

/// The agent string, without the [`Look`](crate::Look). It has no blank or quote, so it suits `JAVA_TOOL_OPTIONS`.
impl fmt::Display for Options {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.');
        let text = |text: &str| Some(utf8_percent_encode(text, ESCAPED).to_string());
        fn span(span: Duration) -> String {
            format!("{}ms", span.as_millis().max(1))
        }
        // Every JVM prints the string as it starts, so it is kept short.
        let changed = |value: fn(&Self) -> String| {
            Some(value(self)).filter(|own| *own != value(&Self::default()))
        };

        let settings = [
            ("interval", self.interval.map(|interval| interval.to_string())),
            ("nativeinterval", self.native_interval.map(|pace| pace.to_string())),
            ("jfrsync", self.with_jfr.as_deref().and_then(text)),
            ("name", self.name.clone()),
            ("timeout", self.timeout.map(span)),
            ("loop", self.every.map(span)),
            ("keep", self.keep.map(|keep| keep.to_string())),
            ("budget", self.budget.map(|Budget(percent)| format!("{percent}%"))),
            ("memlimit", changed(|options| options.memory_limit.to_string())),
            ("jstackdepth", changed(|options| options.depth.to_string())),
            ("chunktime", changed(|options| span(options.chunk_time))),
            match &self.destination {
                Destination::NewFile => ("file", None),
                Destination::File(path) => ("file", text(&path.to_string_lossy())),
                Destination::Spool(folder) => ("spool", text(folder)),
            },
        ];
        let included =
            self.thread_filter.include.iter().map(|pattern| ("includethreads", text(pattern)));
        let excluded =
            self.thread_filter.exclude.iter().map(|pattern| ("excludethreads", text(pattern)));
        let labels =
            self.labels.iter().map(|(key, value)| ("label", text(&format!("{key}={value}"))));
        write!(f, "start")?;
        for event in &self.events {
            write!(f, ",{event}")?;
            if let Some(interval) = self.intervals.get(event) {
                write!(f, "={interval}")?;
            } else if let Some(&amount) = self.amounts.get(event) {
                write!(f, "={}", event.format_amount(amount))?;
            }
        }
        for (word, value) in settings.into_iter().chain(included).chain(excluded).chain(labels) {
            value.map_or(Ok(()), |value| write!(f, ",{word}={value}"))?;
        }
        let flags = [
            ("unmounted", self.unmounted),
            ("nofree", self.no_free),
            ("alluser", self.user_only),
            ("threads", self.threads),
            ("total", self.total),
            ("quiet", self.quiet),
        ];
        flags.iter().filter(|(_, is_set)| *is_set).try_for_each(|(word, _)| write!(f, ",{word}"))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::{Interval, Keep, Pace, ThreadFilter};

    #[test]
    fn words_read_as_people_type_them() {
        let expected = Options {
            events: [Event::Cpu].into(),
            interval: Some(Interval::Period(Duration::from_millis(1))),
            destination: Destination::File("Out=1.html".into()),
            threads: true,
            ..Options::default()
        };
        assert_eq!(
            "start,event=ctimer,interval=1000000,threads,file=Out=1.html".parse(),
            Ok(expected.clone())
        );
        assert_eq!(
            " Start, CPU,, Interval = 1 ms ,THREADS,file=Out=1.html\r\n".parse(),
            Ok(expected)
        );
    }

    /// Returns the intervals of cpu, wall, exec and exec's native samples, or 0 for those that are off.
    fn get_interval_millis(options: &Options) -> [u128; 4] {
        let [cpu, wall, exec] =
            [Event::Cpu, Event::Wall, Event::Exec].map(|event| options.interval_of(event));
        [cpu, wall, exec, options.native_interval()]
            .map(|interval| interval.map_or(0, |interval| interval.period(|| 1).as_millis()))
    }

    #[test]
    fn a_change_affects_only_the_events_that_it_applies_to() {
        let change = |start: &str, text: &str| start.parse::<Options>().unwrap().with_changes(text);
        for (start, text, expected) in [
            ("start", "cpu=2ms", [2, 0, 0, 0]),
            ("start,cpu,wall,interval=5ms", "cpu=1ms", [1, 5, 0, 0]),
            ("start,cpu,wall=100ms", "interval=5ms", [5, 100, 0, 0]),
            ("start,cpu=1ms,wall,exec=30ms", "interval=5ms", [1, 5, 30, 20]),
            ("start,cpu=1ms,wall=100ms", "interval=5ms", [5, 100, 0, 0]),
            ("start,cpu=1ms,wall=100ms", "interval=5ms,cpu=2ms", [2, 100, 0, 0]),
            ("start,cpu=1ms,wall,interval=7ms", "timeout=5s", [1, 7, 0, 0]),
        ] {
            assert_eq!(
                get_interval_millis(&change(start, text).unwrap()),
                expected,
                "{start} {text}"
            );
        }
        let message = change("start,cpu", "alloc=1m").unwrap_err().to_string();
        assert!(message.contains("needs the event alloc"), "{message}");
    }

    #[test]
    fn each_event_has_its_own_interval() {
        let millis = |text: &str| get_interval_millis(&text.parse().unwrap());
        assert_eq!(millis("start,cpu=1ms,wall"), [1, 50, 0, 0]);
        assert_eq!(millis("start,cpu=1ms,exec=30ms"), [1, 0, 30, 20]);
        assert_eq!(millis("start,exec=30ms,cpu=1ms"), [1, 0, 30, 20]);
        assert_eq!(millis("start,interval=5ms,cpu=1ms,wall,exec"), [1, 5, 5, 20]);
        assert_eq!(millis("start"), [10, 0, 0, 0]);
        assert_eq!(millis("start,event=cpu,wall"), [10, 50, 0, 0]);
        assert_eq!(millis("start,cpu,interval=1ms,wall=100ms"), [1, 100, 0, 0]);
        assert_eq!(millis("start,event=EXEC,interval=5ms"), [0, 0, 5, 20]);
        assert_eq!(millis("start,exec,nativeinterval=0"), [0, 0, 20, 0]);
    }

    #[test]
    fn amounts_are_in_the_units_of_their_events() {
        let amounts = |text: &str| -> Vec<u64> {
            text.parse::<Options>().unwrap().triggers().map(|(_, amount)| amount).collect()
        };
        assert_eq!(amounts("start,interval=2m,event=alloc"), [2 << 20]);
        assert_eq!(amounts("start,event=lock,interval=2m"), [2_000_000]);
        assert_eq!(
            amounts("start,event=cpu,interval=1ms,alloc=100k,live,lock=0"),
            [102_400, 102_400, 1]
        );
        assert_eq!(amounts("start,nativemem=1.5MB,page-faults=10k"), [1_500_000, 10_000]);
    }

    #[test]
    fn a_threshold_in_minutes_does_not_become_milliseconds() {
        let options: Options = "start,lock=60s".parse().unwrap();
        assert_eq!(options.to_string().parse(), Ok(options));
    }

    #[test]
    fn defaults_are_not_spelt_out() {
        for text in ["start", "start,memlimit=20000000,jstackdepth=9,chunktime=5ms"] {
            assert_eq!(text.parse::<Options>().unwrap().to_string(), text);
        }
    }

    #[test]
    fn a_format_alone_is_a_dump() {
        let command = Options::default().apply("flat=200,traces=200,event=cpu,sig,file=a").unwrap();
        assert_eq!(
            command,
            Command { action: Some(Action::Dump), passed_over: vec!["sig".into()] }
        );
    }

    #[test]
    fn refusals_name_the_word_and_the_cause() {
        for (text, cause) in [
            ("file=a.jfr", "need the word start"),
            ("start,event=wal", "event: \"wal\" is not an event"),
            ("start,unmounted", "needs the event wall"),
            ("start,wall,nativeinterval=5ms", "needs the event exec"),
            ("start,intervall=1ms", "intervall: not a word"),
            ("start,trace=Foo.bar", "trace: cupper does not trace methods"),
            ("start,alloc=10ms", "alloc: \"10ms\" is not a size"),
            ("start,cpu,cpu-clock", "choose one"),
            ("start,file=", "file: this word needs a value"),
            ("start,threads=n", "threads: this word takes no value"),
            ("start,jstackdepth=0", "from 1 to 65536"),
            ("start,loop=1m,file=a.jfr", "put %t in the name"),
            ("start,timeout=12222222222222222", "more than 100 years"),
            ("start,loop=1m,keep=1h", "cannot both"),
        ] {
            let message = text.parse::<Options>().unwrap_err().to_string();
            assert!(message.contains(cause), "{message}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]
        #[test]
        fn options_survive_the_agent_string(
            path in ".+",
            exclude in prop::collection::vec(".+", 0..3),
            nanos in 10_000..10_000_000_000u64,
            (is_rate, is_spool, total) in any::<(bool, bool, bool)>(),
            millis in prop::option::of(1..1u64 << 40),
            budget in prop::option::of(0.01..100f64),
            labels in prop::collection::vec(("[a-z.]+", "[!-~]*"), 0..3),
        ) {
            let interval = if is_rate { Interval::Rate } else { Interval::Period };
            let options = Options {
                events: [Event::Wall, Event::Exec, Event::Alloc, Event::Lock].into(),
                amounts: [(Event::Alloc, nanos / 10), (Event::Lock, nanos)].into(),
                interval: Some(interval(Duration::from_nanos(nanos))),
                intervals: [(Event::Wall, is_spool), (Event::Exec, total)]
                    .into_iter()
                    .filter(|(_, has_interval)| *has_interval)
                    .map(|(event, _)| (event, interval(Duration::from_nanos(nanos.max(10_001) - 1))))
                    .collect(),
                native_interval: is_rate.then_some(Pace(None)),
                unmounted: total,
                with_jfr: total.then(|| path.clone()),
                labels,
                timeout: millis.map(Duration::from_millis),
                keep: millis.map(Duration::from_millis).map(Keep::Time),
                budget: budget.map(Budget),
                thread_filter: ThreadFilter { include: Vec::new(), exclude },
                destination: if is_spool { Destination::Spool(path) } else { Destination::File(path.into()) },
                total,
                ..Options::default()
            };
            let text = options.to_string();
            prop_assert!(!text.contains([' ', '"', '\'']));
            prop_assert_eq!(text.parse(), Ok(options));
        }
    }
}
