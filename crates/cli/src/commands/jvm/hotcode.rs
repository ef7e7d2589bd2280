use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use cupper_analysis::Format;
use cupper_attach::Jvm;
use cupper_control::{Event, Interval, Options, parse_duration, unused_stem};
use cupper_export::check_writable;
use cupper_hotcode::{Observations, Report};
use cupper_jfr::FromStart;

use crate::{child, launch, running, say, watch};

const WINDOW: Duration = Duration::from_secs(10);

/// Find the compiled code that matters, and see how scattered it is
///
/// With neither -o nor --json, it also writes a map of the code cache under a new name.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  cupper hotcode --wait-steady app.jar
  cupper hotcode -o map.html -- java -jar app.jar")]
pub struct Hotcode {
    /// The process id, main class or jar of a running JVM, or a recording with code samples
    #[arg(
        value_name = "PID|NAME|FILE",
        required_unless_present = "command",
        conflicts_with = "command"
    )]
    target: Option<String>,
    /// java and its arguments, or any command that starts a JVM
    #[arg(last = true)]
    command: Vec<OsString>,
    /// The share of the samples in final code that the hot set must have
    #[arg(long, value_name = "PERCENT", default_value = "80%", value_parser = parse_coverage)]
    coverage: f64,
    /// Sample a running JVM until compilation is steady, and leave out the warm-up of any other
    #[arg(long)]
    wait_steady: bool,
    /// How long to sample [default: 10s for a running JVM]
    #[arg(short, long, value_parser = parse_duration)]
    duration: Option<Duration>,
    /// The mean pause between samples. Each is from half to one and a half times that
    #[arg(short, long, default_value = "10ms")]
    interval: Interval,
    /// A file to write; may be repeated: .html for the map, .jfr for the recording
    #[arg(short, long, value_name = "FILE")]
    output: Vec<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

fn parse_coverage(text: &str) -> Result<f64> {
    match text.trim().trim_end_matches('%').trim().parse() {
        Ok(0.0..=1.0) if !text.contains('%') => {
            bail!("it could be a share or a percentage: write it as in 80%")
        }
        Ok(percent @ 0.0..=100.0) => Ok(percent),
        _ => bail!("it is no percentage such as 80%"),
    }
}

fn is_map(path: &Path) -> Result<bool> {
    match Format::of(path) {
        Ok(Format::Jfr) => Ok(false),
        _ if path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("html")) => Ok(true),
        _ => bail!("cannot tell the format of {path:?}: end its name in .html or .jfr"),
    }
}

impl Hotcode {
    pub fn run(mut self) -> Result<ExitCode> {
        if self.output.is_empty() && !self.json {
            self.output.push(unused_stem("cupper-hotcode-%t", &["html"]).with_extension("html"));
        }
        for path in &self.output {
            is_map(path)?;
            check_writable(path).with_context(|| format!("cannot write {path:?}"))?;
        }
        let options = Options {
            events: [Event::Code].into(),
            interval: Some(self.interval),
            timeout: self.duration,
            quiet: true,
            ..Options::default()
        };
        match &self.target {
            None => return self.of_command(options).map(child::pass_on),
            Some(name)
                if Path::new(name).is_file() && !name.ends_with(".jar")
                    || name.to_ascii_lowercase().ends_with(".jfr") =>
            {
                let report = File::open(name)
                    .map_err(Into::into)
                    .and_then(|file| self.report(&file, name, self.wait_steady));
                report.with_context(|| format!("cannot report on {name:?}"))
            }
            Some(name) => self.of_jvm(&Jvm::find(name)?, options),
        }?;
        Ok(ExitCode::SUCCESS)
    }

    fn of_command(&self, options: Options) -> Result<std::process::ExitStatus> {
        let finished = launch::run_into_spool(&self.command, options, None)?;
        let title = finished.name.clone();
        finished.conclude(|recordings| {
            let files = recordings.iter().map(File::open).collect::<Result<Vec<_>, _>>()?;
            if files.len() > 1 {
                say(format_args!("the command started {} JVMs; this is the busiest", files.len()));
            }
            let samples = |file: &&File| {
                Observations::load(FromStart::of(file), 0).map_or(0, |seen| seen.samples())
            };
            self.report(
                files.iter().max_by_key(samples).context("no recording")?,
                &title,
                self.wait_steady,
            )
        })
    }

    fn of_jvm(&self, jvm: &Jvm, options: Options) -> Result<()> {
        let (window, interrupted) = (options.timeout.unwrap_or(WINDOW), watch::interruption()?);
        let options = Options { timeout: Some(window), ..options };
        say(format_args!(
            "sampling {} for {}",
            running::title(jvm),
            humantime::format_duration(window)
        ));
        loop {
            let file = watch::record_unnamed(jvm, &options, &interrupted)?;
            let compilation = Observations::load(FromStart::of(&file), 0)?.steadiness();
            // With no optimised code at all, as under -Xint, waiting would never end.
            if !self.wait_steady
                || compilation.is_steady
                || compilation.optimized == 0
                || interrupted.load(Ordering::Relaxed)
            {
                return self.report(&file, &running::title(jvm), false);
            }
            say(format_args!(
                "{} of {} optimised methods are new; sampling again, until Ctrl-C",
                compilation.new, compilation.optimized
            ));
        }
    }

    fn report(&self, recording: &File, title: &str, skips_warm_up: bool) -> Result<()> {
        let mut observations = Observations::load(FromStart::of(recording), 0)?;
        match observations.steady_since() {
            Some(since) if skips_warm_up => {
                observations = Observations::load(FromStart::of(recording), since)?
            }
            None if skips_warm_up => {
                say(format_args!("compilation never became steady, so this covers all the time"))
            }
            _ => {}
        }
        let report = Report::new(&observations, self.coverage);
        for path in &self.output {
            let mut bytes = Vec::new();
            match is_map(path)? {
                true => bytes = report.map(&format!("Hot code of {title}")).into_bytes(),
                false => _ = io::copy(&mut FromStart::of(recording), &mut bytes)?,
            }
            fs::write(path, bytes).with_context(|| format!("cannot write {path:?}"))?;
            say(format_args!("wrote {}", path.display()));
        }
        let text = if self.json {
            serde_json::to_string_pretty(&report)? + "\n"
        } else {
            report.to_string()
        };
        let _ = io::stdout().write_all(text.as_bytes());
        Ok(())
    }
}
