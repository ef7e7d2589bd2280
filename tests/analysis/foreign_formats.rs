//! pprof files and collapsed stacks as Pyroscope and perf write them.

use std::fs;

use prost::encoding::{bytes, uint64};
use serde_json::{Value, json};

use super::{MILLISECOND, json, run, stdout};
use crate::rig::{Collapsed, Folder};

fn encode_numbers(fields: &[(u32, u64)]) -> Vec<u8> {
    let mut message = Vec::new();
    for (tag, value) in fields {
        uint64::encode(*tag, value, &mut message);
    }
    message
}

/// Writes `in.pb` with one column and a one-frame stack for each of `values`. Its period is 1e9, as in
/// all files from Pyroscope's server.
fn write_pyroscope_profile(directory: &Folder, value_type: [&str; 2], values: &[u64]) {
    let mut profile = Vec::new();
    let mut add_field = |tag, message: Vec<u8>| bytes::encode(tag, &message, &mut profile);
    for tag in [1, 11] {
        add_field(tag, encode_numbers(&[(1, 1), (2, 2)]));
    }
    for text in ["", value_type[0], value_type[1]] {
        add_field(6, text.into());
    }
    for (id, &value) in (1..).zip(values) {
        let mut location = encode_numbers(&[(1, id)]);
        bytes::encode(4, &encode_numbers(&[(1, id)]), &mut location);
        add_field(2, encode_numbers(&[(1, id), (2, value)]));
        add_field(4, location);
        add_field(5, encode_numbers(&[(1, id), (2, id + 2)]));
        add_field(6, format!("shop/Cart.step{id:03}").into());
    }
    uint64::encode(12, &1_000_000_000, &mut profile);
    fs::write(directory.file("in.pb"), profile).unwrap();
}

fn convert_to_counts(directory: &Folder) -> Vec<u64> {
    let stacks = Collapsed::parse(&stdout(directory, "convert in.pb -o -"));
    stacks.0.into_iter().map(|(_, count)| count).collect()
}

#[test]
fn pprof_period_is_derived_from_the_values() {
    let directory = Folder::new();
    for counts in [vec![1; 200], vec![2, 3, 500]] {
        let values: Vec<_> = counts.iter().map(|count| count * 10 * MILLISECOND).collect();
        write_pyroscope_profile(&directory, ["cpu", "nanoseconds"], &values);
        assert_eq!(convert_to_counts(&directory), counts);
        assert_eq!(json(&directory, "report in.pb")["samples"], counts.iter().sum::<u64>());
    }
}

#[test]
fn pprof_without_counts_keeps_proportions_and_claims_no_sample_count() {
    let directory = Folder::new();
    for (value_type, values, counts, trust_line) in [
        (["cpu", "nanoseconds"], [1_000_003, 999_000_001], [1, 999], "1.00 s of CPU time"),
        (["alloc_space", "bytes"], [100, 9900], [100, 9900], "10.0 kB in all"),
    ] {
        write_pyroscope_profile(&directory, value_type, &values);
        assert_eq!(convert_to_counts(&directory), counts);
        let report = json(&directory, "report in.pb");
        assert_eq!(
            [&report["trust"], &report["effective_samples"]],
            [&json!(trust_line), &Value::Null]
        );
    }
}

#[test]
fn perf_symbols_are_java_methods() {
    let directory = Folder::new();
    let text = "java;call_stub_[j];Interpreter_[j];com/shop/Cart:.add_[j];java/util/HashMap:.put_[j] 30\n\
                java;call_stub_[j];com/shop/Till:::pay;java/util/TreeMap:::get_[i] 60\n\
                java;JavaCalls::call_helper;LShop:::main_[j];write;vfs_write_[k] 10\n";
    fs::write(directory.file("in.txt"), text).unwrap();
    for (method, total) in [
        ("java.util.HashMap.put", 30),
        ("java.util.TreeMap.get", 60),
        ("com.shop.Till.pay", 60),
        ("Shop.main", 10),
    ] {
        let row = &json(&directory, &format!("report in.txt -m {method}"))["methods"][0];
        assert_eq!([&row["name"], &row["total"]], [&json!(method), &json!(total)]);
    }
    let packages = &json(&directory, "report in.txt")["packages"];
    assert_eq!(packages[0], json!({ "name": "java.util", "self": 90, "total": 90 }));
}

#[test]
fn totals_beyond_63_bits_are_refused() {
    let directory = Folder::new();
    let max_total = i64::MAX as u64;
    for (name, text) in [
        ("max.txt", format!("a {}\nb 1\n", max_total - 1)),
        ("sum.txt", format!("a {0}\nb {0}\n", u64::MAX - 1)),
        ("line.txt", format!("a 1\nb {}\n", 1u128 << 64)),
    ] {
        fs::write(directory.file(name), text).unwrap();
    }
    write_pyroscope_profile(&directory, ["cpu", "seconds"], &[1 << 40]);
    stdout(&directory, "convert max.txt -o max.pb.gz");
    for file in ["max.txt", "max.pb.gz"] {
        assert_eq!(stdout(&directory, &format!("convert {file} -o -")), directory.read("max.txt"));
    }
    for command in [
        "convert sum.txt -o -",
        "report line.txt",
        "info max.txt max.txt",
        "diff max.txt max.txt",
        "report in.pb",
    ] {
        run(&directory, command).refused("add up to more than the limit of 9223372036854775807");
    }
    run(&directory, "convert max.txt -o out.firefox.json").refused("limit for the Firefox format");
}
