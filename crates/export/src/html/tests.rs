use std::collections::BTreeMap;

use cupper_profile::{
    Entry, Filter, Kind, Loader, Method, Options, Site, StackId, State, Thread, Unit,
};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::packed::{Packed, unpack};
use super::*;

const BUCKET: u64 = Resolution::HEAT_MAP.finest;

/// The names of a stack from its root, a thread's name, a bucket and an amount.
type Sample = (Vec<String>, String, u64, u64);

fn page_data(profile: &Profile) -> Value {
    let mut page = Vec::new();
    write(profile, Style::default(), &mut page).unwrap();
    let page = String::from_utf8(page).unwrap();
    let (_, rest) = page.split_once("application/json\">").unwrap();
    serde_json::from_str(rest.split_once('<').unwrap().0).unwrap()
}

/// Loads `samples` as wall time. Only those that are running pass the filter.
fn profile_of<'a>(samples: impl Iterator<Item = (&'a Sample, State)>) -> Profile {
    let filter = Filter { states: &[State::Running], ..Filter::default() };
    let mut loader = Loader::new(Options { detail: DETAIL, filter, ..Options::default() });
    let series = loader.series(Kind::Wall, Unit::Nanoseconds);
    loader.cover(100 * BUCKET + 5..101 * BUCKET);
    for ((names, thread, bucket, amount), state) in samples {
        let stack = names.iter().fold(StackId::ROOT, |caller, name| {
            let function = loader.function(&Method { name: name.clone(), ..Method::default() });
            let frame = loader.frame(function, 0, None);
            loader.stack(caller, &[frame])
        });
        let thread = loader.thread(&Thread { name: thread.clone(), ..Thread::default() });
        let (site, time) =
            (Site { stack, thread, state, labels: 0 }, Some((100 + bucket) * BUCKET));
        loader.add(Entry { site, time, ..Entry::new(series, stack, *amount, 1) });
    }
    loader.finish()
}

/// The cells of the first event, read as the page reads them.
fn cells_in(data: &Value) -> Vec<Sample> {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let (event, frames) = (&data["events"][0], unpack(&data["frames"]));
    let (mut stacks, mut numbers) = (vec![Vec::new()], unpack(&event["tree"]).into_iter());
    while let Some(mut number) = numbers.next() {
        let mut caller = stacks.len() - 1;
        if number == 0 {
            (caller, number) = (numbers.next().unwrap() as usize, numbers.next().unwrap());
        }
        let name = text(&data["names"][frames[2 * (number as usize - 1)] as usize]);
        stacks.push([&stacks[caller][..], &[name]].concat());
    }
    let (timeline, nodes) = (&event["timeline"], unpack(&event["sites"]["nodes"]));
    let (owners, quantum) = (unpack(&timeline["owners"]), &timeline["weights"]["quantum"]);
    let (cells, mut slot) = (unpack(&timeline["cells"]), 0);
    let cells =
        cells.chunks(2).zip(unpack(&timeline["weights"]["packed"])).map(|(cell, weight)| {
            let site = cell[1] as usize;
            let thread = text(&data["threads"][owners[2 * site] as usize]["name"]);
            slot += cell[0];
            (stacks[nodes[site] as usize].clone(), thread, slot, weight * quantum.as_u64().unwrap())
        });
    cells.collect()
}

fn summed(samples: Vec<Sample>) -> BTreeMap<(Vec<String>, String, u64), u64> {
    let mut sums = BTreeMap::new();
    for (names, thread, bucket, amount) in samples {
        *sums.entry((names, thread, bucket)).or_default() += amount;
    }
    sums
}

fn samples(names: &'static str, threads: &'static str) -> impl Strategy<Value = Vec<Sample>> {
    vec((vec(names, 1..5), threads, 0..50u64, (1..40u64).prop_map(|periods| 6 * periods)), 1..30)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn numbers_read_back_and_need_no_escapes(numbers in vec((any::<u64>(), 0..64).prop_map(|(bits, cut)| bits >> cut), 0..20)) {
        let text = Value::from(numbers.iter().copied().collect::<Packed>());
        prop_assert!(!text.to_string().contains(['\\', '<']));
        prop_assert_eq!(unpack(&text), numbers);
    }

    #[test]
    fn the_page_holds_each_sample_and_nothing_of_those_left_out(
        kept in samples("[ab]|</script>|<!--\"\u{0}", "[xy]|<\n"),
        dropped in samples("a|secret", "x|secret"),
    ) {
        let all = dropped.iter().map(|sample| (sample, State::Parked));
        let data = page_data(&profile_of(all.chain(kept.iter().map(|sample| (sample, State::Running)))));
        prop_assert!(!data.to_string().contains("secret"));
        prop_assert_eq!(summed(cells_in(&data)), summed(kept));
    }
}

#[test]
fn a_profile_without_series_still_has_an_event_to_show() {
    let data = page_data(&Profile::default());
    assert_eq!(data["events"].as_array().unwrap().len(), 1);
    assert_eq!(data["events"][0]["tree"], "");
}

#[test]
fn the_title_leaves_the_event_to_the_page() {
    let titles = ["CPU time of app.jar", "CPU time", "CPU timer.jfr"];
    let subjects = titles.map(|title| subject(title, &Series::default()));
    assert_eq!(subjects, ["app.jar", "Profile", "CPU timer.jfr"]);
}

#[test]
fn weight_before_the_recording_is_kept_off_the_time_axis() {
    let mut loader = Loader::new(Options { detail: DETAIL, ..Options::default() });
    let series = loader.series(Kind::Lock, Unit::Nanoseconds);
    let stack = loader.marked(StackId::ROOT, "[wait]");
    loader.cover(1002 * BUCKET..1004 * BUCKET);
    let wait = Entry::new(series, stack, 1003 * BUCKET, 1);
    loader.add(Entry { time: Some(0), span: 1003 * BUCKET, ..wait });
    // An earlier file that is read later moves the start of the axis.
    loader.cover(1000 * BUCKET..1002 * BUCKET);

    let data = page_data(&loader.finish());
    let timeline = &data["events"][0]["timeline"];
    assert_eq!([&timeline["slots"], &timeline["earlierCells"]], [4, 1]);
    let cells: Vec<_> = cells_in(&data).iter().map(|cell| (cell.2, cell.3 / BUCKET)).collect();
    assert_eq!(cells, [(0, 1000), (0, 1), (1, 1), (2, 1)]);
}

#[test]
fn heavy_samples_with_a_duration_do_not_set_the_cell_length() {
    let mut loader = Loader::new(Options { detail: DETAIL, ..Options::default() });
    let series = loader.series(Kind::Wall, Unit::Nanoseconds);
    let stack = loader.marked(StackId::ROOT, "[sleep]");
    loader.add(Entry { time: Some(0), ..Entry::new(series, stack, BUCKET, 1) });
    // One unmounted virtual thread stands for 500 over four buckets.
    let unmounted = Entry::new(series, stack, 500 * 4 * BUCKET, 1);
    loader.add(Entry { time: Some(0), span: 4 * BUCKET, ..unmounted });

    let data = page_data(&loader.finish());
    assert_eq!(data["events"][0]["period"], BUCKET);
    let amounts: Vec<_> = cells_in(&data).iter().map(|cell| cell.3 / BUCKET).collect();
    assert_eq!(amounts, [501, 500, 500, 500]);
}
