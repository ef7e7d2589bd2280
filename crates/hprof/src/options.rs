//! HPROF's option string: `cpu=samples,depth=8,file=out.txt`.

use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use crate::Layout;

/// What `help` prints.
pub const USAGE: &str = "\
cupper, standing in for HPROF's CPU sampler: -agentlib:hprof=OPTION,OPTION,...

Option          Meaning                                        Default
cpu=samples     sample the threads that are running            off
interval=MS     milliseconds between samples                   10
depth=N         innermost frames that a trace keeps            4
cutoff=SHARE    leave out traces with less of all hits         0.0001
lineno=y|n      tell lines apart                               y
thread=y|n      tell threads apart                             n
doe=y|n         dump when the JVM exits; SIGQUIT always does   y
format=a|b      text or binary                                 a
file=NAME       where to write                                 java.hprof.txt, or java.hprof
net=HOST:PORT   write to this listener, and take its commands  off
force=y|n       replace the file; else add the process id      y
verbose=y|n     print a line at each dump                      y

Example: java -agentlib:hprof=cpu=samples,interval=20,depth=8 -jar app.jar
";

const NAMES: [&str; 16] = [
    "cpu", "interval", "depth", "cutoff", "lineno", "thread", "doe", "format", "file", "net",
    "force", "verbose", "heap", "monitor", "msa", "gc_okay",
];

/// Why an option was refused, in words for its user.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct BadOption(String);

/// The options, under HPROF's names or near them.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub struct Options {
    pub samples: bool,
    pub interval: Duration,
    pub depth: usize,
    pub cutoff: f64,
    pub lines: bool,
    pub threads: bool,
    pub dump_on_exit: bool,
    pub layout: Layout,
    pub destination: Destination,
    pub force: bool,
    pub verbose: bool,
    pub help: bool,
    /// For each mode that is asked for and that cupper lacks, what to use instead.
    pub lacking: Vec<String>,
}

/// Where the output goes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Destination {
    /// To this file.
    File(PathBuf),
    /// To the listener at this `HOST:PORT`.
    Net(String),
}

/// What to use in place of one of HPROF's modes, such as `heap=dump`, if cupper lacks it.
pub fn instead_of(mode: &str) -> Option<String> {
    const DUMP: &str = "`jcmd PID GC.heap_dump FILE` or -XX:+HeapDumpOnOutOfMemoryError";
    const SITES: &str = "`cupper record -e alloc,live`";
    let instead = match mode {
        "heap=dump" => DUMP.into(),
        "heap=sites" => SITES.into(),
        "heap=all" => format!("{DUMP} for a dump, and for sites {SITES}"),
        "cpu=times" | "cpu=old" => {
            "cpu=samples, or JFR's jdk.MethodTiming from JDK 25 on for exact counts".into()
        }
        "monitor=y" => "`cupper record -e lock`".into(),
        "msa=y" => "`cupper record -e wall`, which tells where each thread's time goes".into(),
        _ => return None,
    };
    Some(format!("cupper has no {mode}; use {instead}"))
}

fn items(text: &str) -> impl Iterator<Item = (String, &str)> {
    text.split(',').map(str::trim).filter(|item| !item.is_empty()).map(|item| {
        let (name, value) = item.split_once('=').unwrap_or((item, ""));
        (name.trim().to_ascii_lowercase(), value.trim())
    })
}

impl Options {
    /// Whether `text` is meant for HPROF, and is no agent string of cupper's own.
    pub fn are_in(text: &str) -> bool {
        let is_only_hprofs = |name: &str, value: &str| {
            name == "help"
                || NAMES.contains(&name)
                    && !value.is_empty()
                    && !["file", "interval"].contains(&name)
        };
        items(text).all(|(name, _)| name != "start")
            && items(text).any(|(name, value)| is_only_hprofs(&name, value))
    }

    fn set(&mut self, name: &str, value: &str) -> Result<(), String> {
        let word = value.to_ascii_lowercase();
        let switch = || match &*word {
            "y" | "n" => Ok(word == "y"),
            _ => Err("it must be y or n"),
        };
        if let Some(instead) = instead_of(&format!("{name}={word}")) {
            self.lacking.push(instead);
            return Ok(());
        }
        match (name, &*word) {
            ("help", _) => self.help = true,
            ("cpu", "samples" | "y") => self.samples = true,
            ("cpu", _) => Err("it must be samples")?,
            ("heap", _) => Err("it must be dump, sites or all")?,
            ("interval", _) => {
                let millis =
                    value.parse().ok().filter(|millis| (1..=i32::MAX as u64).contains(millis));
                self.interval = Duration::from_millis(
                    millis.ok_or("it must be a whole number of milliseconds above 0")?,
                );
            }
            ("depth", _) => {
                self.depth = value.parse().map_err(|_| "it must be a whole number, 0 or more")?
            }
            ("cutoff", _) => {
                self.cutoff = value
                    .parse()
                    .ok()
                    .filter(|&share| share >= 0.0)
                    .ok_or("it must be a fraction such as 0.01")?
            }
            ("lineno", _) => self.lines = switch()?,
            ("thread", _) => self.threads = switch()?,
            ("doe", _) => self.dump_on_exit = switch()?,
            ("force", _) => self.force = switch()?,
            ("verbose", _) => self.verbose = switch()?,
            ("monitor" | "msa" | "gc_okay", _) => _ = switch()?,
            ("format", "a") => self.layout = Layout::Text,
            ("format", "b") => self.layout = Layout::Binary,
            ("format", _) => Err("it must be a or b")?,
            ("file", "") => Err("it needs a name")?,
            ("file", _) => self.destination = Destination::File(value.into()),
            ("net", _)
                if value.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok()) =>
            {
                self.destination = Destination::Net(value.into())
            }
            ("net", _) => Err("it must be HOST:PORT")?,
            _ => {
                Err(format!("there is no such option; there are help, {}", NAMES[..12].join(", ")))?
            }
        }
        Ok(())
    }
}

impl FromStr for Options {
    type Err = BadOption;

    fn from_str(text: &str) -> Result<Self, BadOption> {
        let mut options = Self {
            samples: false,
            interval: Duration::from_millis(10),
            depth: 4,
            cutoff: 0.0001,
            lines: true,
            threads: false,
            dump_on_exit: true,
            layout: Layout::Text,
            destination: Destination::File("java.hprof.txt".into()),
            force: true,
            verbose: true,
            help: false,
            lacking: Vec::new(),
        };
        for (name, value) in items(text) {
            options
                .set(&name, value)
                .map_err(|cause| BadOption(format!("{name}={value}: {cause}")))?;
        }
        match items(text).filter(|(name, _)| name == "file" || name == "net").count() {
            0 if options.layout == Layout::Binary => {
                options.destination = Destination::File("java.hprof".into())
            }
            0 | 1 => {}
            _ => return Err(BadOption("only one file or net may be given".into())),
        }
        // A listener can turn sampling on later. With no mode at all, HPROF dumped the heap.
        if !options.samples && !options.help && matches!(options.destination, Destination::File(_))
        {
            let lacking = Some(options.lacking.join("; "))
                .filter(|lacking| !lacking.is_empty())
                .or(instead_of("heap=all"));
            return Err(BadOption(format!(
                "without cpu=samples there is nothing to do: {}",
                lacking.unwrap_or_default()
            )));
        }
        Ok(options)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hadoops_default_samples_and_says_what_it_lacks() {
        let options: Options =
            "cpu=samples,heap=sites,force=n,thread=y,verbose=n,file=Profile.out".parse().unwrap();
        assert!(
            options.samples
                && options.threads
                && !options.force
                && options.lacking[0].contains("no heap=sites; use")
        );
        assert_eq!(
            " CPU=Samples ,heap=SITES,force=N,,thread=y,verbose=n,file=Profile.out\r\n".parse(),
            Ok(options)
        );
    }

    #[test]
    fn refusals_name_the_cause() {
        for (text, cause) in [
            ("heap=dump", "GC.heap_dump"),
            ("", "no heap=all"),
            ("cpu=times", "use cpu=samples"),
            ("cpu=samples,depth=-1", "depth=-1: it must be"),
            ("cpu=samples,interval=0", "above 0"),
            ("cpu=samples,cutoff=NaN", "a fraction"),
            ("cpu=samples,lineno=yes", "y or n"),
            ("cpu=samples,net=localhost", "HOST:PORT"),
            ("cpu=samples,file=a,net=b:1", "only one"),
            ("cpu=samples,deep=3", "no such option"),
        ] {
            let message = text.parse::<Options>().unwrap_err().to_string();
            assert!(message.contains(cause), "{message}");
        }
    }

    #[test]
    fn cuppers_own_strings_are_told_apart() {
        assert!(
            ["cpu=samples", "help", "file=a,heap=dump"].iter().all(|text| Options::are_in(text))
        );
        assert!(
            !["start,cpu=samples", "cpu,file=a.jfr", "interval=1ms"]
                .iter()
                .any(|text| Options::are_in(text))
        );
    }
}
