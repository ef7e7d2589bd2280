//! What back ends call each event.

use cupper_profile::{Kind, Series, Unit, Weight};

/// The type of a profile's values, and of what lies between its samples.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Measure {
    pub name: String,
    pub unit: &'static str,
    pub period_type: (String, &'static str),
    /// Zero if it is not known.
    pub period: u64,
    /// Whether it is a state at one moment, which cannot be summed over time.
    pub is_gauge: bool,
    pub counts_objects: bool,
}

impl Measure {
    /// That of its weights, and for memory that of the objects too.
    pub fn all_of(series: &Series) -> impl Iterator<Item = Self> {
        let weights = Self::of(series);
        let objects =
            weights.name.strip_suffix("_space").filter(|_| series.has_objects()).map(|stem| Self {
                name: format!("{stem}_objects"),
                unit: "count",
                counts_objects: true,
                ..weights.clone()
            });
        [weights].into_iter().chain(objects)
    }

    pub fn value(&self, weight: &Weight) -> u64 {
        if self.counts_objects { weight.objects } else { weight.amount }
    }

    /// The names are those of Go's profiles, for which dashboards exist. Pyroscope files a type under
    /// `memory`, `mutex` or `block` by such words in its name, and refuses a name with a hyphen.
    fn of(series: &Series) -> Self {
        let (kind, is_count) =
            (series.kind(), !matches!(series.unit(), Unit::Nanoseconds | Unit::Bytes));
        let own = series.name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let name = match kind {
            // Pyroscope would take `samples` for CPU time, and `cpu` for nanoseconds.
            Kind::Cpu | Kind::Wall | Kind::Java | Kind::Native if is_count => {
                format!("{own}_samples")
            }
            Kind::Other if own == "samples" => "unweighted_samples".into(),
            Kind::Alloc => "alloc_space".into(),
            Kind::Tlab | Kind::DatadogAlloc => format!("{own}_space"),
            Kind::Live => "inuse_space".into(),
            Kind::Malloc => "native_alloc_space".into(),
            Kind::Leak => "native_inuse_space".into(),
            Kind::Lock => "delay".into(),
            Kind::NativeLock => "native_mutex_delay".into(),
            Kind::Park => "block_delay".into(),
            _ => own,
        };
        let unit = if is_count { "count" } else { series.unit().name() };
        let (period_type, period) = match kind {
            Kind::Lock | Kind::NativeLock | Kind::Park => (("contentions".into(), "count"), None),
            _ if series.unit() == Unit::Bytes => (("space".into(), unit), series.trust.period()),
            _ => ((name.clone(), unit), series.trust.period()),
        };
        let is_gauge = matches!(kind, Kind::Live | Kind::Leak);
        Self {
            name,
            unit,
            period_type,
            period: period.unwrap_or(0),
            is_gauge,
            counts_objects: false,
        }
    }
}
