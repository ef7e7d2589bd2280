//! Gives any bytes to a command, which must not panic, hang or take much memory.

#![no_main]

use std::fs;
use std::sync::LazyLock;

use clap::Parser;
use tempfile::TempDir;

#[derive(Parser)]
struct Arguments {
    #[command(subcommand)]
    command: cupper_analysis::Command,
}

/// The input's length picks one.
const COMMANDS: [&str; 16] = [
    "info in",
    "report in --markdown",
    "report in -m a --json -X b --from 1ms --to -1ms",
    "diff in in -o out.html",
    "convert in -o out.html",
    "convert in -o out.collapsed -t --lines",
    "convert in -o out.svg",
    "convert in -o out.pb.gz",
    "convert in -o out.speedscope.json",
    "convert in -o out.firefox.json",
    "convert in -o out.parquet",
    "convert in -o out.jfr",
    "convert in -o out.jfr -X b",
    "convert in -o out.hprof.txt -t",
    "convert in -o out.html --by trace_id --label span_id=*",
    "report in -e live,lock,alloc-objects --to -1ms",
];

static FOLDER: LazyLock<TempDir> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("lines"), "Main.run:12 1\n").unwrap();
    folder
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (name, command) = match bytes {
        [0xca, 0xfe, ..] => ("Main.class", "report lines --classpath ."),
        _ => ("in", COMMANDS[bytes.len() % COMMANDS.len()]),
    };
    let back = std::env::current_dir().unwrap();
    std::env::set_current_dir(FOLDER.path()).unwrap();
    fs::write(name, bytes).unwrap();
    let _ = Arguments::parse_from(["cupper"].into_iter().chain(command.split(' '))).command.run();
    std::env::set_current_dir(back).unwrap();
});
