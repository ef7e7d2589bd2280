//! The library that the JVM loads.
//!
//! ```text
//! threads: a perf event ─► handler ─┬► queue ─► resolver ─► session ─► recordings
//! patrol, probes: by the clock ─────┤
//! triggers: hooks and perf events ──┘
//! ```
//!
//! One thread of ours ([`worker`]) drains the queue and flushes, and others ([`server`]) take
//! requests. The VM's own threads enter only through the two functions here, [`events`],
//! [`natives`], [`thread_hook`], [`crash_hook`] and [`triggers`], and a panic never travels back into them.

mod allocator;
mod breakdown;
mod budget;
mod catalog;
mod clock;
mod code_census;
mod commands;
mod contain;
mod cpu_events;
mod crash_hook;
mod dispatch;
mod events;
mod flight_recorder;
mod holders;
mod hprof;
mod imports;
mod java;
mod jvmti;
mod labels;
mod limits;
mod natives;
mod output;
mod own_thread;
mod patrol;
mod pauses;
mod periods;
mod probes;
mod recorder;
mod recording;
mod resolver;
mod results;
mod retained;
mod retrying_libraries;
mod sampler;
mod self_check;
mod server;
mod session;
mod state;
#[cfg(feature = "tape")]
mod tape;
mod thread_hook;
mod thread_names;
mod threads;
mod triggers;
mod unloading;
mod vm;
mod worker;

use std::ffi::{CStr, c_char, c_void};
use std::io::Write;
use std::sync::{Mutex, OnceLock};

use anyhow::{Context, Result, ensure};
use cupper_capture::LiveMemory;
use cupper_control::{Action, LoadFailure};
use cupper_hotspot::{Layout, Unsupported, VmStructs};
use cupper_snapshot::{Heap, Memory};
use jvmti_bindings::sys::jni::{JNI_ERR, JNI_OK, JavaVM, jint};

use crate::contain::{contained, lock, say};
use crate::java::Java;
use crate::jvmti::Jvmti;
use crate::output::Output;
use crate::patrol::Patrol;
use crate::pauses::Pauses;
use crate::probes::Probes;
use crate::resolver::SharedResolver;
use crate::server::Server;
use crate::session::Session;
use crate::threads::Threads;
use crate::vm::Live;

/// All state. Locks are taken in the order of the fields, and only `session` is held during I/O.
struct Agent {
    session: Mutex<Session>,
    probes: Probes,
    patrol: Patrol,
    resolver: SharedResolver,
    threads: Mutex<Threads>,
    pauses: Pauses,
    server: Server,
    jvmti: Jvmti,
    memory: LiveMemory,
    layout: Layout,
    structs: VmStructs,
    live: OnceLock<Live>,
}

static AGENT: OnceLock<Agent> = OnceLock::new();

/// Called for `-agentpath:LIBRARY=OPTIONS`, before the VM has started its threads.
///
/// # Safety
/// Only the JVM may call it.
#[unsafe(no_mangle)]
pub unsafe extern "system" fn Agent_OnLoad(
    vm: *mut JavaVM,
    options: *const c_char,
    _: *mut c_void,
) -> jint {
    contain::report_panics();
    // SAFETY: the JVM passes itself, and a C string or null.
    match contained(|| unsafe { on_load(vm, &text_of(options)) }) {
        Some(Err(refusal)) => {
            say(format_args!("{refusal:#}"));
            JNI_ERR
        }
        _ => JNI_OK,
    }
}

/// Called for each `load` of the attach protocol, on a Java thread of the running VM.
///
/// # Safety
/// Only the JVM may call it.
#[unsafe(no_mangle)]
pub unsafe extern "system" fn Agent_OnAttach(
    vm: *mut JavaVM,
    options: *const c_char,
    _: *mut c_void,
) -> jint {
    contain::report_panics();
    // SAFETY: the JVM passes itself, and a C string or null.
    let result = contained(|| unsafe { on_attach(vm, &text_of(options)) });
    let Some(Err(error)) = result else {
        return result.map_or(LoadFailure::Other as jint, |_| JNI_OK);
    };
    if error.is::<jvmti::TooEarly>() {
        return LoadFailure::TooEarly as jint;
    }
    say(format_args!("{error:#}"));
    if error.is::<Unsupported>() {
        LoadFailure::Unsupported as jint
    } else if error.is::<server::CannotListen>() {
        LoadFailure::CannotListen as jint
    } else {
        LoadFailure::Other as jint
    }
}

unsafe fn text_of(options: *const c_char) -> String {
    // SAFETY: passed on from the JVM.
    let options = if options.is_null() { c"" } else { unsafe { CStr::from_ptr(options) } };
    options.to_string_lossy().into()
}

/// Only the user's own mistakes are errors, which keep the JVM from starting.
unsafe fn on_load(vm: *mut JavaVM, options: &str) -> Result<()> {
    let hprof = hprof::options_for(options).map(open_hprof).transpose().context("HPROF ERROR")?;
    // With no options, the agent only waits for requests.
    let command = (hprof.is_none() && !options.trim().is_empty())
        .then(|| commands::parse(options))
        .transpose()?;
    ensure!(
        command.iter().all(|(action, _)| *action == Action::Start),
        "a JVM that is starting takes only the word start"
    );
    let options = command.map(|(_, options)| options);
    options.iter().try_for_each(Output::check)?;
    // SAFETY: passed on from the JVM.
    let started = unsafe { Agent::get_or_load(vm) }.and_then(|agent| {
        thread_hook::enlist_current_thread(agent);
        // A recording can do without requests, as it must where `/tmp` is read-only.
        let listening = agent.server.listen(agent);
        match (hprof, options) {
            (Some(hprof), _) => hprof.start(agent),
            (_, Some(options)) => lock(&agent.session).start(agent, options, None, false).map(drop),
            (None, None) => listening,
        }
    });
    if let Err(cause) = started {
        say(format_args!("{cause:#}. The JVM runs on unprofiled."));
    }
    Ok(())
}

fn open_hprof(
    options: Result<cupper_hprof::Options, cupper_hprof::BadOption>,
) -> Result<hprof::Opened> {
    let options = options?;
    if options.help {
        let _ = std::io::stderr().write_all(cupper_hprof::USAGE.as_bytes());
        std::process::exit(0);
    }
    hprof::Opened::new(options)
}

unsafe fn on_attach(vm: *mut JavaVM, text: &str) -> Result<()> {
    // SAFETY: passed on from the JVM, and this is a Java thread.
    let agent = || unsafe { Agent::join(vm) };
    if text.trim().is_empty() {
        return agent().and_then(|agent| agent.server.listen(agent));
    }
    let listening = || agent().inspect(|&agent| _ = agent.server.listen(agent));
    // The attach protocol carries no reply.
    commands::execute(text, listening)
        .map(|reply| reply.lines().for_each(|line| say(format_args!("{line}"))))
}

impl Agent {
    fn heap(&self) -> Option<&Heap> {
        self.live.get()?.heap.as_ref()
    }

    /// Whether a collection has the application stopped.
    fn is_pausing(&self) -> bool {
        self.heap().is_some_and(|heap| heap.is_pausing(&self.memory))
    }

    /// How many collections have begun. Shenandoah counts only its full ones, so there it is pauses.
    fn collections(&self) -> u32 {
        match self.heap() {
            Some(heap) if !heap.forwards => self.memory.u32(heap.collections).unwrap_or(0),
            _ => self.pauses.count(),
        }
    }

    /// Loads the agent into a running VM if it is not there, on one of that VM's Java threads.
    unsafe fn join(vm: *mut JavaVM) -> Result<&'static Self> {
        static JOINING: Mutex<()> = Mutex::new(());
        let (_alone, is_new) = (lock(&JOINING), AGENT.get().is_none());
        // SAFETY: passed on from the JVM.
        let agent = unsafe { Self::get_or_load(vm) }?;
        // SAFETY: likewise.
        unsafe { events::catch_up(agent, vm) }?;
        if let Some(java) = Java::enter(agent).filter(|_| is_new) {
            self_check::run(agent, &java).inspect_err(|_| contain::give_up())?;
            let _ = natives::announce(&java);
        }
        Ok(agent)
    }

    /// Nothing in the JVM is changed until it is known to be one that we understand.
    unsafe fn get_or_load(vm: *mut JavaVM) -> Result<&'static Self> {
        if let Some(agent) = AGENT.get() {
            return Ok(agent);
        }
        // SAFETY: passed on from the JVM.
        let vm = unsafe { vm::Vm::inspect(vm) }?;
        // SAFETY: likewise.
        let jvmti = unsafe { Jvmti::new(vm.java_vm) }?;
        let (signal, queue) = cupper_capture::install(vm.memory)
            .map_err(clock::os_error)
            .context("cannot set up a sampling signal")?;
        vm.layout.poll_field().inspect(|&distance| cupper_capture::note_poll_field(distance));
        let state_offset = vm.layout.state_address(vm.layout.thread_of(0)) as i32;
        let state_values = vm.layout.get_state_values();
        cupper_capture::set_state_layout(
            state_offset,
            state_values.in_java,
            state_values.in_native,
        );
        let has_coarse_code = !vm.record_inlining_everywhere();
        let agent = Self {
            session: Mutex::default(),
            probes: Probes::default(),
            patrol: Patrol::new(),
            resolver: SharedResolver::new(queue, &vm),
            threads: Mutex::default(),
            pauses: Pauses::default(),
            server: Server::default(),
            jvmti,
            memory: vm.memory,
            layout: vm.layout,
            structs: vm.structs,
            live: OnceLock::new(),
        };
        let agent = AGENT.get_or_init(|| agent);
        events::listen(&agent.jvmti)?;
        thread_hook::install(vm.address_in_libjvm, signal)?;
        crash_hook::install(vm.address_in_libjvm)?;
        worker::spawn(agent, has_coarse_code).context("cannot start a thread")?;
        Ok(agent)
    }
}
