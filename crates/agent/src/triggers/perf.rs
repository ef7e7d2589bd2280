//! Opens perf events, one for each thread and counter.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use cupper_capture::{MOST_PERF_EVENTS, PerfEvent, PerfPlace, Purpose, Slot};
use cupper_control::Event;
use cupper_jfr::Counter;
use perf_event_open_sys::bindings::{self as perf, perf_event_attr};
use perf_event_open_sys::{ioctls, perf_event_open};

use super::Triggers;

const F_SETSIG: i32 = 10;
const F_SETOWN_EX: i32 = 15;
const F_OWNER_TID: i32 = 0;

const fn read_misses(cache: u32) -> (u32, u32) {
    (
        perf::PERF_TYPE_HW_CACHE,
        cache
            | perf::PERF_COUNT_HW_CACHE_OP_READ << 8
            | perf::PERF_COUNT_HW_CACHE_RESULT_MISS << 16,
    )
}

/// The type and configuration of each of [`Counter::NAMES`].
const COUNTERS: [(u32, u32); Counter::NAMES.len()] = [
    (perf::PERF_TYPE_SOFTWARE, perf::PERF_COUNT_SW_PAGE_FAULTS),
    CONTEXT_SWITCHES,
    (perf::PERF_TYPE_HARDWARE, perf::PERF_COUNT_HW_CPU_CYCLES),
    (perf::PERF_TYPE_HARDWARE, perf::PERF_COUNT_HW_INSTRUCTIONS),
    (perf::PERF_TYPE_HARDWARE, perf::PERF_COUNT_HW_CACHE_REFERENCES),
    (perf::PERF_TYPE_HARDWARE, perf::PERF_COUNT_HW_CACHE_MISSES),
    (perf::PERF_TYPE_HARDWARE, perf::PERF_COUNT_HW_BRANCH_INSTRUCTIONS),
    (perf::PERF_TYPE_HARDWARE, perf::PERF_COUNT_HW_BRANCH_MISSES),
    (perf::PERF_TYPE_HARDWARE, perf::PERF_COUNT_HW_BUS_CYCLES),
    (perf::PERF_TYPE_HARDWARE, perf::PERF_COUNT_HW_REF_CPU_CYCLES),
    read_misses(perf::PERF_COUNT_HW_CACHE_L1D),
    read_misses(perf::PERF_COUNT_HW_CACHE_LL),
    read_misses(perf::PERF_COUNT_HW_CACHE_DTLB),
];
const CPU_CLOCK: (u32, u32) = (perf::PERF_TYPE_SOFTWARE, perf::PERF_COUNT_SW_CPU_CLOCK);
const CONTEXT_SWITCHES: (u32, u32) =
    (perf::PERF_TYPE_SOFTWARE, perf::PERF_COUNT_SW_CONTEXT_SWITCHES);

/// An event that this process may open.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Spec {
    purpose: Purpose,
    config: (u32, u32),
    period: u64,
    counts_kernel: bool,
    has_call_chain: bool,
    /// Whether its signal waits for the thread's return to user code.
    is_deferred: bool,
}

/// The events of `triggers`, with the kernel counted where that is permitted.
pub fn specs(triggers: &Triggers, cpu_period: Option<Duration>) -> Result<Vec<Spec>> {
    ensure!(
        triggers.perf_events().count() <= MOST_PERF_EVENTS,
        "at most {MOST_PERF_EVENTS} perf events can run at once"
    );
    let cpu_period = cpu_period.unwrap_or_default().as_nanos() as u64;
    let spec = |(event, period): (Event, Option<u64>)| {
        PerfPlace::prepare()
            .map_err(|_| anyhow!("{event} needs SIGTRAP, for which the JVM has another handler"))?;
        let (purpose, config) = match event {
            Event::Counter(counter) => {
                (Purpose::Counter(counter.index() as u8), COUNTERS[counter.index()])
            }
            _ => (Purpose::Cpu, CPU_CLOCK),
        };
        let is_deferred = kernel_version() >= Some((6, 1));
        let is_kernels = config == CONTEXT_SWITCHES;
        ensure!(
            is_deferred || !is_kernels,
            "{event} needs Linux 6.1 or later: on older ones its signal would wake each thread that goes to sleep"
        );
        let spec = Spec {
            purpose,
            config,
            period: period.unwrap_or(cpu_period),
            counts_kernel: triggers.has_kernel || is_kernels,
            has_call_chain: true,
            is_deferred,
        };
        let tried = |spec: Spec| spec.open(0, 0).map(|_| spec);
        tried(spec)
            .or_else(|error| {
                if is_kernels { Err(error) } else { tried(Spec { counts_kernel: false, ..spec }) }
            })
            .map_err(|error| {
                anyhow!(
                    "cannot sample {event}: {}",
                    explain(&error, if is_kernels { 1 } else { 2 })
                )
            })
    };
    triggers.perf_events().map(spec).collect()
}

fn kernel_version() -> Option<(u32, u32)> {
    // SAFETY: the call fills a local with C strings.
    let release = unsafe {
        let mut names: libc::utsname = std::mem::zeroed();
        libc::uname(&mut names);
        std::ffi::CStr::from_ptr(names.release.as_ptr()).to_string_lossy().into_owned()
    };
    let mut numbers = release.split(|c: char| !c.is_ascii_digit()).map(str::parse);
    Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
}

fn explain(error: &io::Error, needed: i32) -> String {
    let setting = fs::read_to_string("/proc/sys/kernel/perf_event_paranoid")
        .ok()
        .and_then(|text| text.trim().parse::<i32>().ok());
    match (error.kind(), setting) {
        (ErrorKind::PermissionDenied, Some(setting)) if setting > needed => {
            format!("kernel.perf_event_paranoid is {setting}. Set it to {needed} with sysctl, or give the JVM CAP_PERFMON")
        }
        (ErrorKind::PermissionDenied, _) => "a seccomp profile or security module forbids perf_event_open. In a container, add CAP_PERFMON".into(),
        (ErrorKind::NotFound | ErrorKind::Unsupported, _) => "this machine does not offer it, as most virtual ones do not".into(),
        _ => error.to_string(),
    }
}

impl Spec {
    /// The event that samples `cpu`. It counts kernel time, and its signal is not `SIGTRAP`.
    pub fn for_cpu_time(period: Duration) -> Self {
        Self {
            purpose: Purpose::Cpu,
            config: CPU_CLOCK,
            period: period.as_nanos() as u64,
            counts_kernel: true,
            has_call_chain: false,
            is_deferred: false,
        }
    }

    /// It is not enabled yet.
    pub fn open(self, tid: i32, signal_data: u64) -> io::Result<OwnedFd> {
        let mut attributes = perf_event_attr::default();
        (attributes.type_, attributes.config) = (self.config.0, self.config.1.into());
        attributes.size = size_of_val(&attributes) as u32;
        attributes.__bindgen_anon_1.sample_period = self.period;
        if self.has_call_chain {
            attributes.sample_type = perf::PERF_SAMPLE_CALLCHAIN.into();
        }
        attributes.set_disabled(1);
        attributes.set_exclude_hv(1);
        attributes.set_exclude_callchain_user(1);
        attributes.set_exclude_kernel((!self.counts_kernel).into());
        if self.is_deferred {
            attributes.set_sigtrap(1);
            attributes.set_remove_on_exec(1);
            attributes.sig_data = signal_data;
        }
        // SAFETY: the pointer is to a local, and a descriptor that is returned is new.
        unsafe {
            match perf_event_open(&mut attributes, tid, -1, -1, perf::PERF_FLAG_FD_CLOEXEC.into()) {
                ..0 => Err(io::Error::last_os_error()),
                descriptor => Ok(OwnedFd::from_raw_fd(descriptor)),
            }
        }
    }
}

/// A perf event that samples one thread until it is dropped.
pub struct Running {
    event: PerfEvent,
    place: PerfPlace,
    _descriptor: OwnedFd,
}

impl Running {
    /// `index` is below [`MOST_PERF_EVENTS`], and `slot` has no other event with it.
    pub fn start(spec: Spec, slot: &Slot, index: usize, tid: i32) -> io::Result<Self> {
        let place = PerfPlace::new(slot, index);
        let owned = spec.open(tid, place.signal_data())?;
        let (Spec { purpose, period, counts_kernel, .. }, descriptor) = (spec, owned.as_raw_fd());
        // SAFETY: the call takes no pointer.
        let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) };
        // The application may need the other half.
        if descriptor as usize > get_descriptor_limit() / 2 {
            return Err(io::Error::from_raw_os_error(libc::EMFILE));
        }
        if !spec.is_deferred {
            signal_on_overflow(&owned, tid, libc::SIGTRAP)?;
        }
        // With no room under `ulimit -l`, samples lack their kernel frames.
        let ring =
            counts_kernel.then(|| map_ring(&owned, page as usize)).flatten().unwrap_or_default();
        let event = PerfEvent { purpose, period, descriptor, counts_kernel, ring };
        // SAFETY: the descriptor and the ring are ours, and `drop` vacates the place before they go.
        unsafe {
            place.occupy(event);
            ioctls::ENABLE(descriptor, 0);
        }
        Ok(Self { event, place, _descriptor: owned })
    }

    /// What it sampled for, and the count since its last sample.
    pub fn finish(self) -> (Purpose, u64) {
        (self.event.purpose, self.place.vacate())
    }
}

/// The value of `ulimit -n`.
pub fn get_descriptor_limit() -> usize {
    // SAFETY: the call takes no pointer.
    unsafe { libc::sysconf(libc::_SC_OPEN_MAX) as usize }
}

/// Has each overflow send `signal` to thread `tid` at once, as for input on a file.
pub fn signal_on_overflow(event: &OwnedFd, tid: i32, signal: i32) -> io::Result<()> {
    let descriptor = event.as_raw_fd();
    // SAFETY: the descriptor is open, and the array is laid out as an `f_owner_ex`.
    let is_set = unsafe {
        // In this order, since `SIGIO` would end the process.
        libc::fcntl(descriptor, F_SETOWN_EX, &[F_OWNER_TID, tid]) == 0
            && libc::fcntl(descriptor, F_SETSIG, signal) == 0
            && libc::fcntl(descriptor, libc::F_SETFL, libc::O_ASYNC) == 0
    };
    if is_set { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// Maps the event's control page and one of samples.
fn map_ring(event: &OwnedFd, page: usize) -> Option<(usize, usize)> {
    let (null, access) = (std::ptr::null_mut(), libc::PROT_READ | libc::PROT_WRITE);
    // SAFETY: a new mapping of an open descriptor.
    let ring =
        unsafe { libc::mmap(null, 2 * page, access, libc::MAP_SHARED, event.as_raw_fd(), 0) };
    (ring != libc::MAP_FAILED).then_some((ring as usize, page))
}

impl Drop for Running {
    fn drop(&mut self) {
        // A forked child has the descriptor too, so closing it may not end the event's signals.
        // SAFETY: the descriptor is open.
        unsafe { ioctls::DISABLE(self.event.descriptor, 0) };
        self.place.vacate();
        if let (ring @ 1.., page) = self.event.ring {
            // SAFETY: it is our mapping, and no handler uses it any more.
            unsafe { libc::munmap(ring as *mut _, 2 * page) };
        }
    }
}
