//! Someone who keeps giving commands to a JVM, some of them bad.

use std::thread::sleep;
use std::time::Duration;

use fastrand::Rng;

use super::plan::Plan;
use crate::rig::{Running, Service};

/// Gives a few commands, which must work out as they would on a quiet JVM.
pub fn meddle(service: &Service, plan: &Plan, random: &mut Rng) {
    let events: Vec<_> = plan.events.iter().filter(|_| random.u8(..3) == 0).cloned().collect();
    // `code` alone is refused.
    let events =
        if events.iter().all(|event| event == "code") { "wall".into() } else { events.join(",") };
    let pause = Duration::from_millis(random.u64(..300));
    let start = |options: &str| {
        service.cupper(&format!("start -n side -e {events} {options}"));
        sleep(pause);
    };
    match random.u8(..7) {
        0 => {
            start("--keep 2MB --memory-limit 16MB");
            service.cupper("dump -n side -o side.jfr");
            service.cupper("stop -n side");
        }
        1 => {
            start("--every 1s -o side-%t.jfr");
            service.cupper("stop -n side");
        }
        2 => {
            service.cupper("start -n side -e wall --unmounted --budget 1%");
            service.cupper("set -n side -i 2ms");
            sleep(pause);
            service.cupper("stop -n side -o side.jfr");
        }
        3 => {
            let recording = Running::start(&mut service.command("record -o killed.jfr"));
            sleep(pause);
            drop(recording);
        }
        4 => _ = service.attempt("record -d 1s -o missing/side.jfr").refused("missing"),
        5 => _ = service.cupper("status"),
        _ => sleep(5 * pause),
    }
}
