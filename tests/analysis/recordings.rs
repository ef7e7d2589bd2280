//! Recordings of other producers, beside the JDK's own reader.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use cupper_analysis::Source;
use cupper_profile::{Detail, FunctionKind, Loader, Options};

use super::{json, run, stdout};
use crate::rig::{Collapsed, Folder, JAVA_SOURCES, Jdk, Run, say_skipped};

/// The samples of all events by stack, in the form that `Stacks.java` prints.
fn our_stacks(path: &Path) -> BTreeMap<String, u64> {
    let detail = Detail { lines: true, ..Detail::default() };
    let mut loader =
        Loader::new(Options { detail, raw_names: true, in_parallel: true, ..Options::default() });
    let notes =
        cupper_analysis::read(&Source::all(&[path.into()]).unwrap()[0], &mut loader).unwrap();
    assert!(notes.is_empty(), "{notes:?}");
    let (profile, mut stacks) = (loader.finish(), BTreeMap::new());
    for series in profile.series() {
        profile.walk(series, |path| {
            let frames =
                path.frames.iter().map(|frame| (profile.function(frame.function), frame.line));
            let code = frames.filter(|(function, _)| function.kind != FunctionKind::Class);
            let text = code
                .map(|(function, line)| format!("{}:{line}", function.name))
                .collect::<Vec<_>>()
                .join(";");
            let text = if text.is_empty() || text == "[broken: failed walk]:0" {
                "[no frames]:0".into()
            } else {
                text
            };
            if !text.starts_with("[lost") {
                *stacks.entry(text).or_default() += path.weight.samples;
            }
        });
    }
    stacks
}

/// Asserts that the stacks agree, and returns the files that the JDK cannot read.
fn compare_stacks(folder: &Folder, names: &[String]) -> Vec<String> {
    let Some(jdk) = Jdk::version(25) else { return Vec::new() };
    let source = format!("{JAVA_SOURCES}/../analysis/Stacks.java");
    let printed = Run::of(
        folder.command(&[&jdk.tool("java"), "-Dstdout.encoding=UTF-8", &source]).args(names),
    )
    .succeeded()
    .stdout;
    let (mut unreadable, printed) = (Vec::new(), format!("\n{printed}"));
    let parts: Vec<_> = printed.split("\n# ").skip(1).collect();
    assert_eq!(parts.len(), names.len());
    for (name, part) in names.iter().zip(parts) {
        let theirs: BTreeMap<_, _> =
            Collapsed::parse(part[name.len()..].trim()).0.into_iter().collect();
        if theirs.contains_key("unreadable") {
            unreadable.push(name.clone());
            continue;
        }
        let ours = our_stacks(&folder.file(name));
        let differing = |from: &BTreeMap<String, u64>, to: &BTreeMap<String, u64>| {
            from.iter()
                .find(|(stack, count)| to.get(*stack) != Some(count))
                .map(|(stack, count)| format!("{stack} {count}"))
        };
        assert_eq!([differing(&ours, &theirs), differing(&theirs, &ours)], [None, None], "{name}");
    }
    unreadable
}

jvm_test!(public_recordings_have_their_counts_and_the_jdks_stacks, default);
fn public_recordings_have_their_counts_and_the_jdks_stacks() {
    let corpus = std::env::var("CUPPER_RECORDINGS")
        .unwrap_or(format!("{JAVA_SOURCES}/../../../shared/recordings"));
    let Ok(sources) = fs::read_to_string(format!("{corpus}/SOURCES.tsv")) else {
        return say_skipped("the public recordings, which are not in ../shared/recordings");
    };
    let (folder, mut names) = (Folder::new(), Vec::new());
    for row in sources.lines().skip(1) {
        let [name, _, _, _, _, format, chunks, counts] = row.split('\t').collect::<Vec<_>>()[..]
        else {
            panic!("{row}")
        };
        fs::copy(format!("{corpus}/{name}"), folder.file(name)).unwrap();
        if format == "0.9" {
            run(&folder, &format!("info {name}")).refused("JFR format 0.9");
            continue;
        }
        let info = json(&folder, &format!("info {name}"));
        assert_eq!(info["chunks"].to_string(), chunks, "{name}");
        for (event, count) in counts.split(' ').filter_map(|word| word.split_once('=')) {
            assert_eq!(info["events"][event].to_string(), count, "{event} in {name}");
        }
        // async-profiler's samples have weights in all its chunks, though only the first may say how.
        let is_weighed =
            info["profiles"].as_array().unwrap().iter().all(|profile| profile["unit"] != "samples");
        assert!(is_weighed || !name.starts_with("ap-"), "{name}");
        fs::write(
            folder.file(name),
            folder.command(&["gzip", "-cdf", name]).output().unwrap().stdout,
        )
        .unwrap();
        names.push(name.to_owned());
    }
    // The JDK rejects these for their empty pools.
    let unreadable = ["ap-jfrsync-fastslow.jfr.gz", "ap-lock.jfr", "dd-event-type-zero.jfr.gz"];
    assert!(compare_stacks(&folder, &names).iter().all(|name| unreadable.contains(&name.as_str())));
}

jvm_test!(the_jdks_own_recordings_are_read, default: [8, 25], full: [11, 17, 21]);
fn the_jdks_own_recordings_are_read(jdk: &Jdk) {
    let folder = Folder::new();
    let cpu_time = if jdk.version >= 25 { ",jdk.CPUTimeSample#enabled=true" } else { "" };
    let option = format!("-XX:StartFlightRecording=settings=profile,filename=own.jfr{cpu_time}");
    Run::of(&mut folder.command(&jdk.java(&[&option, "Calls", "2"]))).succeeded();
    let summary =
        Run::of(&mut folder.command(&[&jdk.tool("jfr"), "summary", "own.jfr"])).succeeded().stdout;
    let rows =
        summary.lines().filter_map(|row| match row.split_whitespace().collect::<Vec<_>>()[..] {
            [name, count, _]
                if name.contains('.')
                    && !["jdk.Metadata", "jdk.CheckPoint", "jdk.Checkpoint"].contains(&name) =>
            {
                Some((
                    name.to_owned(),
                    count.parse::<u64>().ok().filter(|count| *count > 0)?.into(),
                ))
            }
            _ => None,
        });
    assert_eq!(json(&folder, "info own.jfr")["events"], serde_json::Value::Object(rows.collect()));
    assert!(Collapsed::parse(&stdout(&folder, "convert own.jfr -o -")).under("Calls.main") > 0.0);
    assert_eq!(compare_stacks(&folder, &["own.jfr".into()]), [""; 0]);
}
