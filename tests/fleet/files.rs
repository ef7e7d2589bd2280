//! What `cupper push FILE` sends.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use cupper_jfr::{Counter, Kind};

use super::receiver::Receiver;
use super::{Made, SECOND, SPAN, START, TRACE, cupper, make_recording, with_labels};
use crate::rig::{Folder, Run};

fn push(folder: &Folder, receiver: &Receiver, protocol: &str, rest: &str) -> Run {
    Run::of(&mut cupper(folder, &format!("push --to {} {rest}", receiver.url(protocol))))
}

#[test]
fn otlp_has_stacks_links_attributes_and_the_resource() {
    let (folder, receiver) = (with_labels(), Receiver::start());
    let mut push = cupper(&folder, "push made.jfr --to otlp");
    push.env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{}/base/", receiver.address))
        .env("OTEL_EXPORTER_OTLP_COMPRESSION", "None")
        .env("OTEL_SERVICE_NAME", "shop")
        .env("OTEL_RESOURCE_ATTRIBUTES", "service.name=other, zone=a%2Cb");
    assert!(Run::of(&mut push).succeeded().stderr.contains("pushed 1 profile of 3 samples"));

    let ([request], [plain, traced]) = (&receiver.requests()[..], &receiver.samples()[..]) else {
        panic!()
    };
    assert_eq!(request.url, "/base/v1development/profiles");
    assert!(!request.headers.contains_key("content-encoding"));
    assert_eq!(format!("{:?}", plain.resource), r#"{"service.name": "shop", "zone": "a,b"}"#);
    assert_eq!((plain.stack.as_str(), plain.value, &plain.link), ("App.main;App.idle", 30, &None));
    assert_eq!(
        (traced.stack.as_str(), traced.value, traced.span),
        ("App.main;App.serve", 20, (START, 2 * SECOND))
    );
    assert_eq!(traced.link, Some((1..=0x18).collect()));
    assert_eq!(
        format!("{:?}", traced.attributes),
        r#"{"http.route": "a,b=\"c\"}\n", "thread.id": "3", "thread.name": "worker"}"#
    );
}

#[test]
fn pyroscope_gets_a_name_and_pprof_with_labels() {
    let (folder, receiver) = (with_labels(), Receiver::start());
    let mut push = cupper(&folder, &format!("push made.jfr --to {}", receiver.url("pyroscope")));
    Run::of(push.env("OTEL_RESOURCE_ATTRIBUTES", "k8s.pod.name=a%26b,zones=1%2C2")).succeeded();
    let [request] = &receiver.requests()[..] else { panic!() };
    assert_eq!(
        request.url,
        "/ingest?name=made%7Bk8s%5Fpod%5Fname%3Da%26b%7D&from=1798903800&until=1798903802&format=pprof&spyName=cupper"
    );

    fs::write(folder.file("sent.pb.gz"), &request.body).unwrap();
    let Some(pprof) = crate::analysis::other_readers::installed("pprof") else { return };
    let text = Run::of(&mut folder.command(&[&pprof, "-raw", "sent.pb.gz"])).succeeded().stdout;
    let labels =
        format!("http_route:[a,b=\"c\"}}\n] span_id:[{SPAN}] trace_id:[{TRACE}] zones:[1,2]");
    for part in [
        "PeriodType: cpu nanoseconds",
        "cpu/nanoseconds\n",
        " 20: ",
        " 30: ",
        "App.serve :5",
        &labels,
    ] {
        assert!(text.contains(part), "no {part:?} in {text}");
    }
}

#[test]
fn each_event_has_its_type_and_unit() {
    let (folder, receiver) = (Folder::new(), Receiver::start());
    let faults = Kind::Counter(Counter::all().next().unwrap());
    let expected = [
        (Kind::Cpu, "cpu/nanoseconds"),
        (Kind::Wall, "wall/nanoseconds"),
        (Kind::Alloc, "alloc_space/bytes"),
        (Kind::Live, "inuse_space/bytes"),
        (Kind::Lock, "delay/nanoseconds"),
        (Kind::Malloc, "native_alloc_space/bytes"),
        (Kind::Leak, "native_inuse_space/bytes"),
        (Kind::NativeLock, "native_mutex_delay/nanoseconds"),
        (faults, "page_faults/count"),
    ];
    let made =
        expected.map(|(kind, _)| Made { kind, stack: "main", weight: 1600, ..Made::default() });
    make_recording(&folder, 1, &made);
    push(&folder, &receiver, "otlp", "made.jfr").succeeded();

    let found: BTreeMap<_, _> =
        receiver.samples().into_iter().map(|sample| (sample.measure, sample.value)).collect();
    let objects = ["alloc", "inuse", "native_alloc", "native_inuse"]
        .map(|stem| (format!("{stem}_objects/count"), 100));
    let weights = expected.map(|(_, measure)| (measure.to_owned(), 1600));
    assert_eq!(found, weights.into_iter().chain(objects).collect());
}

#[test]
fn a_long_recording_is_cut_by_time_and_nothing_is_lost_or_doubled() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..8 {
        let (folder, receiver) = (Folder::new(), Receiver::start());
        let (seconds, every) = (random.u64(1..100), random.u64(1..30));
        let sample = |_| Made {
            second: random.u64(..=seconds),
            stack: random.choice(["a", "a;b", "c;b;a"]).unwrap(),
            weight: random.u64(1..1000),
            ..Made::default()
        };
        let made: Vec<_> = (0..200).map(sample).collect();
        make_recording(&folder, seconds, &made);
        push(&folder, &receiver, "otlp", &format!("made.jfr --every {every}s")).succeeded();

        let mut found = BTreeMap::<_, u64>::new();
        receiver
            .samples()
            .iter()
            .for_each(|sample| *found.entry(sample.span).or_default() += sample.value as u64);
        assert_eq!(found.values().sum::<u64>(), made.iter().map(|made| made.weight).sum::<u64>());
        for (&(start, length), &weight) in &found {
            let (from, to) = ((start - START) / SECOND, (start + length - START) / SECOND);
            let is_within = |made: &&Made| (from..to).contains(&made.second.min(seconds - 1));
            assert_eq!(weight, made.iter().filter(is_within).map(|made| made.weight).sum::<u64>());
            assert!(2 * (to - from) <= 3 * every, "{found:?}");
        }
    }
}

#[test]
fn a_large_profile_is_split_to_within_the_default_limits_of_pyroscope() {
    let (folder, receiver) = (Folder::new(), Receiver::start());
    let lines: String = (0..20_000).map(|index| format!("main;{index:0100} 2\n")).collect();
    fs::write(folder.file("wide.collapsed"), lines).unwrap();
    push(&folder, &receiver, "otlp", "wide.collapsed").succeeded();
    let (requests, samples) = (receiver.requests(), receiver.samples());
    assert!(requests.iter().all(|request| request.unpacked().len() <= 1_000_000));
    assert_eq!((samples.len(), samples.iter().map(|sample| sample.value).sum()), (20_000, 40_000));
    let milliseconds: BTreeSet<_> =
        samples.iter().map(|sample| sample.span.0 / 1_000_000).collect();
    assert!(
        milliseconds.len() == requests.len()
            && milliseconds.first().unwrap() * 1_000_000 > START / 2
    );
}

#[test]
fn one_bad_file_keeps_all_from_being_sent() {
    let (folder, receiver) = (with_labels(), Receiver::start());
    fs::write(folder.file("bad.jfr"), b"FLR\0").unwrap();
    push(&folder, &receiver, "otlp", "made.jfr bad.jfr").refused("cannot read \"bad.jfr\"");
    assert!(receiver.requests().is_empty());
}
