//! Lengthens the sampling intervals while the profiler costs more than the user allows.
//!
//! Each event's cost at its full rate is estimated from its measured cost and its present slowdown. The
//! events that cost most are slowed first, until each costs no more than an equal share of what is left.

use std::time::Duration;

use cupper_capture::Purpose;
use cupper_control::Budget;
use cupper_jfr::Accounting;

/// A nearly idle process counts as using this share of a CPU. Without a floor, the cost of flushing
/// alone would slow its sampling down just before the burst that matters.
const MIN_LOAD: f64 = 0.1;
/// The share of the budget to aim for on average, and its bounds while a surplus or an excess is evened out.
const TARGET_SHARE: f64 = 0.75;
const MIN_TARGET_SHARE: f64 = 0.55;
const MAX_TARGET_SHARE: f64 = 0.85;
/// Sampling gets this share of the budget even if fixed costs take all of it.
const MIN_SAMPLING_SHARE: f64 = 0.1;
/// In seconds: the time in which an excess is made up for, and the most budget that it can amount to.
const REPAYMENT_TIME: f64 = 5.0;
const MAX_EXCESS_TIME: f64 = 15.0;
const MIN_WINDOW: Duration = Duration::from_millis(500);
const SMOOTHING: f64 = 0.4;
/// A new interval restarts the threads' accounts, so smaller changes are not made.
const MIN_CHANGE_FACTOR: f64 = 1.1;
/// No interval is lengthened beyond these. Wall samples of different threads are spread over theirs.
const MAX_INTERVAL: Duration = Duration::from_secs(1);
const MAX_WALL_INTERVAL: Duration = Duration::from_secs(20);
/// The first windows hold costs that do not recur, such as reading symbol tables.
const STARTUP_WINDOWS: u32 = 2;
/// Flushes become rarer while one a second would take more than this share of the budget.
const MAX_FLUSH_SHARE: f64 = 0.15;
const MAX_FLUSH_INTERVAL: Duration = Duration::from_secs(4);
/// In nanoseconds: what a flush is taken to cost without samples, and the bounds for one capture.
const FLUSH_COST: f64 = 600e3;
const MIN_CAPTURE_COST: f64 = 10e3;
const MAX_CAPTURE_COST: f64 = 250e3;

/// One for each of [`Purpose::CLOCKED`], and one for all hooks.
const CLASS_COUNT: usize = Purpose::CLOCKED.len() + 1;

/// The events whose rate is controlled together.
fn get_class(purpose: Purpose) -> Option<usize> {
    match purpose {
        Purpose::Counter(_) => None,
        Purpose::Unmounted => Purpose::Wall.clock(),
        _ => Some(purpose.clock().unwrap_or(CLASS_COUNT - 1)),
    }
}

/// What can be attributed to each class of events in a span.
#[derive(Clone, Copy, Debug, Default)]
pub struct EventCosts {
    /// The CPU time of the rounds, in nanoseconds.
    round_cpu: [u64; CLASS_COUNT],
    capture_counts: [u64; CLASS_COUNT],
}

impl EventCosts {
    pub fn add_round_cpu(&mut self, purpose: Purpose, nanos: u64) {
        if let Some(class) = get_class(purpose) {
            self.round_cpu[class] += nanos;
        }
    }

    pub fn add_capture(&mut self, purpose: Purpose) {
        if let Some(class) = get_class(purpose) {
            self.capture_counts[class] += 1;
        }
    }

    pub fn get_total_round_cpu(&self) -> u64 {
        self.round_cpu.iter().sum()
    }

    /// The nanoseconds of `profiler_cpu` that grow with each class's rate.
    fn attribute(&self, profiler_cpu: u64) -> [f64; CLASS_COUNT] {
        let rest = profiler_cpu.saturating_sub(self.get_total_round_cpu()) as f64 - FLUSH_COST;
        let capture_count = self.capture_counts.iter().sum::<u64>().max(1);
        let capture_cost = (rest / capture_count as f64).clamp(MIN_CAPTURE_COST, MAX_CAPTURE_COST);
        std::array::from_fn(|class| {
            self.round_cpu[class] as f64 + self.capture_counts[class] as f64 * capture_cost
        })
    }
}

/// An interval for each class of events, or `None` for one that is off.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Intervals([Option<Duration>; CLASS_COUNT]);

impl Intervals {
    pub fn new(
        get_period: impl Fn(Purpose) -> Option<Duration>,
        hook_gap: Option<Duration>,
    ) -> Self {
        Self(std::array::from_fn(|class| match Purpose::CLOCKED.get(class) {
            Some(Purpose::Unmounted) => None,
            Some(&purpose) => get_period(purpose),
            None => hook_gap,
        }))
    }

    /// Zero for an event that is off.
    pub fn get(&self, purpose: Purpose) -> Duration {
        get_class(purpose).and_then(|class| self.0[class]).unwrap_or_default()
    }
}

/// Sums in nanoseconds since the last adjustment.
#[derive(Debug, Default)]
struct Window {
    duration: f64,
    process_cpu: f64,
    profiler_cpu: f64,
    /// What each class would have cost at its requested interval, and what all did cost.
    full_costs: [f64; CLASS_COUNT],
    variable_cost: f64,
}

/// All rates are shares of one CPU.
#[derive(Debug, Default)]
pub struct Throttle {
    /// The shortest that the budget affords.
    pub min_intervals: Intervals,
    window: Window,
    allowed_rate: Option<f64>,
    full_rates: [Option<f64>; CLASS_COUNT],
    /// Of the last windows. Only the least counts, since reading a symbol table, for one, does not recur.
    fixed_rates: [f64; 3],
    /// Seconds of CPU time spent beyond the target.
    excess: f64,
    window_count: u32,
}

impl Throttle {
    /// Starts with intervals that few programs cannot afford, since an early excess takes long to make up for.
    pub fn new(budget: Option<Budget>) -> Self {
        let Some(Budget(percent)) = budget else { return Self::default() };
        let scale = |millis: f64| {
            Some(Duration::from_secs_f64(millis / 1000.0 / percent).min(MAX_INTERVAL))
        };
        let get_period = |purpose| scale(if purpose == Purpose::Cpu { 25.0 } else { 500.0 });
        Self { min_intervals: Intervals::new(get_period, scale(25.0)), ..Self::default() }
    }

    /// Takes in a span in which the recording has `requested` intervals, and the sampler has used `actual` ones.
    pub fn update(
        &mut self,
        budget: Budget,
        span: &Accounting,
        costs: &EventCosts,
        requested: &Intervals,
        actual: &Intervals,
    ) {
        let window = &mut self.window;
        window.duration += span.duration as f64;
        window.process_cpu += span.process_cpu as f64;
        window.profiler_cpu += span.profiler_cpu as f64;
        for (class, cost) in costs.attribute(span.profiler_cpu).into_iter().enumerate() {
            let own = requested.0[class]
                .map(|interval| interval.max(self.min_intervals.0[class].unwrap_or_default()));
            match requested.0[class].zip(own) {
                Some((requested, own)) if actual.0[class] == Some(own) => {
                    window.full_costs[class] += cost * own.div_duration_f64(requested);
                    window.variable_cost += cost;
                }
                // Another recording sets this event's rate, so slowing down would save nothing.
                _ => window.profiler_cpu -= cost,
            }
        }
        if window.duration >= MIN_WINDOW.as_nanos() as f64 {
            let window = std::mem::take(window);
            let available = self.get_available_rate(budget, &window);
            self.adjust_intervals(available, &window, requested);
            self.window_count = self.window_count.saturating_add(1);
            if self.window_count <= STARTUP_WINDOWS {
                self.full_rates = Default::default();
            }
        }
    }

    /// The shortest interval between flushes that the budget affords.
    pub fn get_min_flush_interval(&self) -> Duration {
        let allowed = self.allowed_rate.filter(|_| self.window_count > STARTUP_WINDOWS);
        let seconds = allowed.map_or(0.0, |allowed| FLUSH_COST / 1e9 / (MAX_FLUSH_SHARE * allowed));
        Duration::from_secs_f64(seconds.min(MAX_FLUSH_INTERVAL.as_secs_f64()))
    }

    /// What the events may cost together from now on.
    fn get_available_rate(&mut self, Budget(percent): Budget, window: &Window) -> f64 {
        let load = (window.process_cpu / window.duration).max(MIN_LOAD);
        let window_allowed = load * percent / 100.0;
        // A burst of the application's, such as its start, is no reason to expect another.
        let allowed = smooth(&mut self.allowed_rate, window_allowed).min(1.2 * window_allowed);
        let overspent = window.profiler_cpu - TARGET_SHARE * window_allowed * window.duration;
        self.excess = (self.excess + overspent / 1e9).clamp(-allowed, MAX_EXCESS_TIME * allowed);
        let target = (TARGET_SHARE * allowed - self.excess / REPAYMENT_TIME)
            .clamp(MIN_TARGET_SHARE * allowed, MAX_TARGET_SHARE * allowed);
        self.fixed_rates.rotate_left(1);
        self.fixed_rates[2] = (window.profiler_cpu - window.variable_cost) / window.duration;
        let fixed = self.fixed_rates.into_iter().fold(f64::MAX, f64::min).max(0.0);
        (target - fixed).max(MIN_SAMPLING_SHARE * allowed)
    }

    fn adjust_intervals(&mut self, available: f64, window: &Window, requested: &Intervals) {
        let full_rates: [f64; CLASS_COUNT] = std::array::from_fn(|class| {
            smooth(&mut self.full_rates[class], window.full_costs[class] / window.duration)
        });
        let max_rate = get_fair_share(full_rates, available);
        for (class, interval) in self.min_intervals.0.iter_mut().enumerate() {
            let slowdown = full_rates[class] / max_rate;
            let Some(requested) = requested.0[class].filter(|_| slowdown > 1.0) else {
                *interval = None;
                continue;
            };
            let is_wall = Some(class) == get_class(Purpose::Wall);
            let max_interval = if is_wall { MAX_WALL_INTERVAL } else { MAX_INTERVAL };
            let affordable = (requested.as_secs_f64() * slowdown).min(max_interval.as_secs_f64());
            let change = affordable / interval.unwrap_or(requested).as_secs_f64();
            if !(1.0 / MIN_CHANGE_FACTOR..MIN_CHANGE_FACTOR).contains(&change) {
                *interval = Some(Duration::from_secs_f64(affordable));
            }
        }
    }
}

/// Updates an exponential moving average, and returns it.
fn smooth(average: &mut Option<f64>, value: f64) -> f64 {
    *average.insert(average.map_or(value, |average| average + SMOOTHING * (value - average)))
}

/// The cap at which the `demands` add up to `available`, or infinity if they fit without one.
fn get_fair_share(mut demands: [f64; CLASS_COUNT], mut available: f64) -> f64 {
    demands.sort_by(f64::total_cmp);
    for (index, demand) in demands.into_iter().enumerate() {
        let equal_share = available / (CLASS_COUNT - index) as f64;
        if demand > equal_share {
            return equal_share;
        }
        available -= demand;
    }
    f64::INFINITY
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    const CPU_PERIOD: Duration = Duration::from_millis(10);
    const WALL_PERIOD: Duration = Duration::from_millis(50);

    /// In nanoseconds.
    struct Program {
        cpu_per_second: f64,
        capture_cost: f64,
        wall_round_cost: f64,
    }

    fn get_intervals(throttle: &Throttle) -> Intervals {
        let get_period = |purpose| match purpose {
            Purpose::Cpu => Some(CPU_PERIOD.max(throttle.min_intervals.get(purpose))),
            Purpose::Wall => Some(WALL_PERIOD.max(throttle.min_intervals.get(purpose))),
            _ => None,
        };
        Intervals::new(get_period, None)
    }

    /// Runs `program` for `seconds` with noisy costs, and returns the share of the budget that was used.
    fn simulate(throttle: &mut Throttle, budget: Budget, program: &Program, seconds: u32) -> f64 {
        let mut random = Rng::with_seed(seconds.into());
        let requested = get_intervals(&Throttle::default());
        let mut spent = 0.0;
        for _ in 0..seconds {
            let actual = get_intervals(throttle);
            let mut costs = EventCosts::default();
            let noise = 0.7 + 0.6 * random.f64();
            let capture_count = program.cpu_per_second / actual.get(Purpose::Cpu).as_nanos() as f64;
            costs.capture_counts[0] = (capture_count + random.f64()) as u64;
            let rounds = noise * program.wall_round_cost / actual.get(Purpose::Wall).as_secs_f64();
            costs.add_round_cpu(Purpose::Wall, rounds as u64);
            let cost =
                500e3 + rounds + noise * program.capture_cost * costs.capture_counts[0] as f64;
            let span = Accounting {
                duration: 1e9 as u64,
                process_cpu: program.cpu_per_second as u64,
                profiler_cpu: cost as u64,
                ..Accounting::default()
            };
            throttle.update(budget, &span, &costs, &requested, &actual);
            spent += cost;
        }
        spent / (f64::from(seconds) * program.cpu_per_second * budget.0 / 100.0)
    }

    #[test]
    fn the_cost_settles_between_half_of_the_budget_and_all_of_it() {
        let mut random = Rng::with_seed(1);
        for _ in 0..300 {
            let budget = Budget(0.3 + random.f64());
            let program = Program {
                cpu_per_second: 0.3e9 + 4e9 * random.f64(),
                capture_cost: 140e3 + 100e3 * random.f64(),
                wall_round_cost: 600e3 * random.f64(),
            };
            let used = simulate(&mut Throttle::new(Some(budget)), budget, &program, 30);
            assert!((0.5..=1.0).contains(&used), "{used} of {budget:?}");
        }
    }

    #[test]
    fn the_costly_event_is_slowed_first_and_recovers() {
        let budget = Budget(0.5);
        let mut throttle = Throttle::new(Some(budget));
        let mut program = Program { cpu_per_second: 1e9, capture_cost: 10e3, wall_round_cost: 2e6 };
        simulate(&mut throttle, budget, &program, 20);
        let intervals = get_intervals(&throttle);
        assert_eq!(intervals.get(Purpose::Cpu), CPU_PERIOD);
        assert!(intervals.get(Purpose::Wall) > 10 * WALL_PERIOD, "{intervals:?}");

        program.wall_round_cost = 20e3;
        simulate(&mut throttle, budget, &program, 15);
        assert_eq!(throttle.min_intervals, Intervals::default());
    }
}
