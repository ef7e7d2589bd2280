//! Inputs as people save them, and damaged ones.

use std::fs;

use cupper_analysis::Source;
use cupper_profile::{Loader, Options};

use super::{folder_with_recording, json, run, stdout};
use crate::rig::{CUPPER, Collapsed, Folder, Jdk, Run};

fn gzip(folder: &Folder, name: &str) -> Vec<u8> {
    folder.command(&["gzip", "-c", name]).output().unwrap().stdout
}

/// Asserts that `name` reads the same however it is saved.
fn reads_as_people_save_it(folder: &Folder, name: &str) {
    let (text, expected) = (folder.read(name), stdout(folder, &format!("convert {name} -o -")));
    let windows = format!("\u{feff}\r\n{}", text.replace('\n', " \r\n\r\n"));
    let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [
        windows.into_bytes(),
        utf16,
        text.replace('\n', "\r").into(),
        text.trim_end().into(),
        gzip(folder, name),
    ] {
        fs::write(folder.file("saved"), bytes).unwrap();
        let read = run(folder, "convert saved -o -").succeeded();
        assert_eq!((read.stdout, read.stderr), (expected.clone(), String::new()));
    }
}

#[test]
fn collapsed_stacks_of_any_profiler_are_read() {
    let folder = Folder::new();
    let text = "# a comment\n[main tid=7];a/B.run_[j];a/B.é_[i] 3\n[main tid=7];a/B.run_[0];read;vfs_read_[k]\t2\nf (x.py:3);G1::pause 1\n";
    fs::write(folder.file("in.txt"), text).unwrap();
    let expected = "[main tid=7];a.B.run;a.B.é 3\n[main tid=7];a.B.run;read;vfs_read 2\nf (x.py:3);G1::pause 1\n";
    assert_eq!(stdout(&folder, "convert in.txt -o -"), expected);
    assert_eq!(json(&folder, "report in.txt --thread main")["total"], 5);
    reads_as_people_save_it(&folder, "in.txt");
    let piped =
        Run::of(&mut folder.command(&["sh", "-c", "cat in.txt | \"$0\" convert - -o -", CUPPER]));
    assert_eq!(piped.stdout, expected);
    run(&folder, "report in.txt --from 1s").refused("has no times");
}

jvm_test!(both_forms_of_hprof_are_read, default: [8]);
fn both_forms_of_hprof_are_read(jdk: &Jdk) {
    let folder = Folder::new();
    for format in ["a", "b"] {
        let agent = format!(
            "-agentlib:hprof=cpu=samples,thread=y,depth=20,cutoff=0,format={format},file={format}.hprof"
        );
        Run::of(&mut folder.command(&jdk.java(&[&agent, "Deep", "1", "2"]))).succeeded();
        let profile =
            Collapsed::parse(&stdout(&folder, &format!("convert {format}.hprof -t -o -")));
        let deep =
            profile.sum(|stack| stack.starts_with("[main];Deep.main;Deep.descend;Deep.descend"));
        assert!(deep > profile.total() / 2.0, "{profile:?}");
    }
    let total = json(&folder, "report a.hprof")["total"].clone();
    assert!(folder.read("a.hprof").contains(&format!("CPU SAMPLES BEGIN (total = {total})")));
    reads_as_people_save_it(&folder, "a.hprof");
}

#[test]
fn what_is_good_is_kept_and_the_rest_is_named() {
    let folder = folder_with_recording();
    let whole = fs::read(folder.file("in.jfr")).unwrap();
    let (length, packed) = (whole.len(), gzip(&folder, "in.jfr"));
    for (bytes, seconds, note) in [
        (packed.clone(), 10, String::new()),
        ([&whole[..], &whole].concat(), 20, String::new()),
        ([&packed[..], &packed].concat(), 20, String::new()),
        ([&whole[..], b"junk", &whole].concat(), 20, format!("skipped 4 bytes at byte {length}")),
        ([&whole[..], &whole[..5000]].concat(), 10, format!("damaged at byte {}", length + 5000)),
        ([&whole[..5000], &whole].concat(), 10, "damaged at byte 5000".into()),
        ([&packed[..], &packed[..100]].concat(), 10, "the gzip stream fails after".into()),
    ] {
        fs::write(folder.file("any"), bytes).unwrap();
        let read = run(&folder, "convert any -o -").succeeded();
        assert_eq!(Collapsed::parse(&read.stdout).total(), f64::from(seconds) * 100.0, "{note}");
        assert!(
            read.stderr.contains(&note) && read.stderr.is_empty() == note.is_empty(),
            "{}",
            read.stderr
        );
    }
}

#[test]
fn what_cannot_be_read_is_refused_with_its_cause() {
    let folder = Folder::new();
    let long_line = vec![b'a'; 17 << 20];
    for (bytes, cause) in [
        (&b""[..], "it is empty"),
        (b"FLR\0\0\0\0\x09 and so on", "JFR format 0.9"),
        (b"FLR\0\0\x02\0\x01\0\0", "damaged at byte 10"),
        (b"PK\x03\x04", "packed with zip"),
        (b"\nhello, world\n", "line 2 (byte 1) is no stack"),
        (b"\x0a\x04\x08\x01\x10\x02\x12\x7f\x00", "damaged at byte 6: a field is cut short"),
        (
            b"JAVA PROFILE 1.0.2\0\0\0\0\x04\0\0\0\0\0\0\0\0\x01\0\0\0\0\xff\xff\xff\xff",
            "damaged at byte 31",
        ),
        (&long_line, "longer than 16 MB"),
    ] {
        fs::write(folder.file("any"), bytes).unwrap();
        run(&folder, "report any").refused(cause);
    }
}

/// A quick stand-in for the fuzzer in `fuzz/`.
#[test]
fn damage_anywhere_ends_in_a_result_or_an_error() {
    let (folder, mut random) = (folder_with_recording(), fastrand::Rng::with_seed(1));
    stdout(&folder, "convert in.jfr -o in.pb.gz -o in.collapsed");
    Run::of(&mut folder.command(&["gzip", "-d", "in.pb.gz"])).succeeded();
    for name in ["in.jfr", "in.pb", "in.collapsed"] {
        let whole = fs::read(folder.file(name)).unwrap();
        for _ in 0..300 {
            let mut bytes = whole.clone();
            (0..random.usize(1..4))
                .for_each(|_| bytes[random.usize(..whole.len())] = random.u8(..));
            bytes.truncate(random.usize(..4 * whole.len()));
            fs::write(folder.file("damaged"), &bytes).unwrap();
            let (source, mut loader) = (
                &Source::all(&[folder.file("damaged")]).unwrap()[0],
                Loader::new(Options::default()),
            );
            let said = cupper_analysis::read(source, &mut loader)
                .unwrap_or_else(|error| vec![format!("{error:#}")])
                .join(" ");
            let mut offsets = said.split("byte ").skip(1).filter_map(|rest| {
                rest.split(|c: char| !c.is_ascii_digit()).next()?.parse::<usize>().ok()
            });
            assert!(
                name == "in.collapsed" || offsets.all(|offset| offset <= bytes.len()),
                "{said}"
            );
            let is_placed = ["byte ", "is empty", "JFR format", "cut off"]
                .iter()
                .any(|words| said.contains(words));
            assert!(said.is_empty() || is_placed, "{said}");
        }
    }
}
