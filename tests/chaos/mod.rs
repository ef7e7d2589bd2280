//! With all events on, JVMs survive whatever happens in them and to them, and no stack is wrong.
//! `scripts/chaos` runs this for as long as asked.

mod operator;
mod plan;
mod round;
mod soak;
mod truth;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use fastrand::Rng;

use self::plan::{Ending, Plan};
use self::round::{Tally, cut_short, libraries, storm};
use crate::rig::{Folder, Jdk};

const LONGEST_STORM: Duration = Duration::from_secs(45);

jvm_test!(all_troubles_at_once, full: [8, 11, 17, 21, 25, 28]);
fn all_troubles_at_once(jdk: &Jdk) {
    let (seed, libraries, mut tally) = (jdk.version.into(), libraries(jdk), Tally::default());
    let mut plan = Plan::new(jdk, seed, seed, true);
    storm(jdk, &plan, &libraries, Duration::from_secs(4), &mut tally);
    end_early(jdk, &mut plan, &libraries, &mut tally);
    println!("{tally}");
    tally.check();
}

jvm_test!(a_crash_is_reported_undisturbed, full: [8, 25]);
fn a_crash_is_reported_undisturbed(jdk: &Jdk) {
    let plan = Plan {
        troubles: vec!["libraries"],
        ending: Ending::Own("crash"),
        ..Plan::new(jdk, 1, 0, true)
    };
    storm(jdk, &plan, &libraries(jdk), Duration::ZERO, &mut Tally::default());
}

fn end_early(jdk: &Jdk, plan: &mut Plan, libraries: &Folder, tally: &mut Tally) {
    let mut random = Rng::with_seed(plan.seed);
    for _ in 0..3 {
        (plan.seed, plan.ending) = (random.u64(..), Ending::any(&mut random));
        cut_short(jdk, plan, libraries, tally);
    }
}

fn setting(name: &str) -> u64 {
    std::env::var(name).ok().and_then(|value| value.parse().ok()).expect(name)
}

jvm_test!(for_as_long_as_asked, manual);
fn for_as_long_as_asked() {
    let length = Duration::from_secs(setting("CUPPER_CHAOS_SECONDS"));
    let jdks: Vec<_> = Jdk::installed().map(|jdk| (jdk, libraries(jdk))).collect();
    let (mut tally, mut failed) = (Tally::default(), Vec::new());
    for seed in setting("CUPPER_CHAOS_SEED").. {
        let (turn, (jdk, libraries)) =
            (seed / jdks.len() as u64, &jdks[seed as usize % jdks.len()]);
        let mut plan = Plan::new(jdk, seed, turn, seed % 7 == 0);
        println!("JDK {}: {plan:?}", jdk.version);
        let round = AssertUnwindSafe(|| {
            storm(jdk, &plan, libraries, length.min(LONGEST_STORM), &mut tally);
            end_early(jdk, &mut plan, libraries, &mut tally);
        });
        failed.extend(catch_unwind(round).err().map(|_| seed));
        println!("So far: {tally}");
        if tally.time >= length || failed.len() >= 20 {
            break;
        }
    }
    assert!(failed.is_empty(), "these seeds have failed: {failed:?}");
    tally.check();
}
