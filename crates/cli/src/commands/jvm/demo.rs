use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use crate::outputs::OutputArgs;
use crate::sampling::SamplingArgs;
use crate::{child, folders, launch};

const SOURCE: &str = include_str!("Demo.java");

/// Profile a small built-in Java program
#[derive(clap::Args)]
pub struct Demo {
    #[command(flatten)]
    sampling: SamplingArgs,
    #[command(flatten)]
    outputs: OutputArgs,
}

impl Demo {
    pub fn run(self) -> Result<ExitCode> {
        let javac =
            javac().context("the demo needs a JDK: put javac on the PATH, or set JAVA_HOME")?;
        let folder = folders::temporary()?;
        let source = folder.path().join("Demo.java");
        fs::write(&source, SOURCE)?;
        ensure!(
            Command::new(&javac).arg(&source).status()?.success(),
            "{javac:?} could not compile the demo"
        );
        let command: [OsString; 4] = [
            javac.with_file_name("java").into(),
            "-cp".into(),
            folder.path().into(),
            "Demo".into(),
        ];
        let status = launch::record(&command, self.sampling.options()?, &self.outputs)?;
        drop(folder);
        Ok(child::pass_on(status))
    }
}

fn javac() -> Option<PathBuf> {
    let in_home = env::var_os("JAVA_HOME")
        .and_then(|home| which::which(Path::new(&home).join("bin/javac")).ok());
    in_home.or_else(|| which::which("javac").ok())?.canonicalize().ok()
}
