//! Runs the JDK's own recorder beside a recording, whose file gets its chunks in the end.

use std::ffi::CStr;
use std::fs::File;

use anyhow::{Context, Result};
use cupper_control::{Event, Keep, Options};
use jvmti_bindings::sys::jni::jvalue;
use tempfile::NamedTempFile;

use crate::Agent;
use crate::java::{Java, Object};

const RECORDING: &CStr = c"jdk/jfr/Recording";
const FRONT: &CStr = c"jdk/jfr/FlightRecorder";
const CONFIGURATION: &CStr = c"jdk/jfr/Configuration";

/// The events that hold the environment, properties or arguments. Another recording in the JVM can turn
/// them on for all, so they are also blanked.
const PRIVATE: [&str; 11] = [
    "jdk.InitialEnvironmentVariable",
    "jdk.InitialSecurityProperty",
    "jdk.InitialSystemProperty",
    "jdk.JavaAgent",
    "jdk.JVMInformation",
    "jdk.NativeAgent",
    "jdk.ProcessStart",
    "jdk.SecurityPropertyModification",
    "jdk.StringFlag",
    "jdk.StringFlagChanged",
    "jdk.SystemProcess",
];
/// The JDK's events that would count the same twice.
const DOUBLES: [(Event, &str); 4] = [
    (Event::Alloc, "jdk.ObjectAllocationSample"),
    (Event::Lock, "jdk.JavaMonitorEnter"),
    (Event::Exec, "jdk.ExecutionSample"),
    (Event::Exec, "jdk.NativeMethodSample"),
];

pub struct FlightRecorder {
    recording: Object,
    /// The JDK fills it when its recording stops, as it does by itself when the JVM exits.
    destination: NamedTempFile,
}

impl FlightRecorder {
    /// `None` if the JVM has begun to exit.
    pub fn start(java: &Java, settings: &str, options: &Options) -> Result<Option<Self>> {
        if is_exiting(java) {
            return Ok(None);
        }
        let destination = temporary_file()?;
        // SAFETY: each call's arguments fit its descriptor.
        let start = || unsafe {
            let configuration = if settings.to_ascii_lowercase().ends_with(".jfc") {
                java.invoke(
                    (CONFIGURATION, None),
                    c"create",
                    c"(Ljava/nio/file/Path;)Ljdk/jfr/Configuration;",
                    &[path(java, settings)?],
                )
            } else {
                java.invoke(
                    (CONFIGURATION, None),
                    c"getConfiguration",
                    c"(Ljava/lang/String;)Ljdk/jfr/Configuration;",
                    &[java.string(settings)?.argument()],
                )
            };
            let recording = java.invoke(
                (RECORDING, None),
                c"<init>",
                c"(Ljdk/jfr/Configuration;)V",
                &[argument(configuration?)],
            )?;
            let call = |name, descriptor, arguments: &[jvalue]| {
                java.invoke((RECORDING, recording), name, descriptor, arguments)
            };
            let doubles =
                DOUBLES.iter().filter(|(event, _)| options.wants(*event)).map(|(_, name)| name);
            for name in PRIVATE.iter().chain(doubles) {
                call(
                    c"disable",
                    c"(Ljava/lang/String;)Ljdk/jfr/EventSettings;",
                    &[java.string(name)?.argument()],
                )?;
            }
            match options.keep {
                Some(Keep::Time(time)) => {
                    let millis = [jvalue { j: time.as_millis() as i64 }];
                    let age = java.invoke(
                        (c"java/time/Duration", None),
                        c"ofMillis",
                        c"(J)Ljava/time/Duration;",
                        &millis,
                    )?;
                    call(c"setMaxAge", c"(Ljava/time/Duration;)V", &[argument(age)])?
                }
                Some(Keep::Size(bytes)) => {
                    call(c"setMaxSize", c"(J)V", &[jvalue { j: bytes as i64 }])?
                }
                None => None,
            };
            call(c"setName", c"(Ljava/lang/String;)V", &[java.string("cupper")?.argument()])?;
            call(
                c"setDestination",
                c"(Ljava/nio/file/Path;)V",
                &[path(java, &destination.path().to_string_lossy())?],
            )?;
            let recording = recording.context("it made no recording")?;
            if !start_unless_exiting(java, recording)? {
                return Ok(None);
            }
            java.global(recording).map(Some).context("the JVM is out of memory")
        };
        let recording = in_scope(java, start).with_context(|| {
            format!("cannot start the JDK's recorder with the settings {settings:?}")
        })?;
        Ok(recording.map(|recording| Self { recording, destination }))
    }

    /// What it has so far.
    pub fn dump(&self, agent: &Agent) -> Result<File> {
        let (java, dumped, blanked) = (&enter(agent)?, temporary_file()?, tempfile::tempfile()?);
        // SAFETY: it is a recording, and the argument fits.
        in_scope(java, || unsafe {
            java.invoke(
                (RECORDING, Some(self.recording)),
                c"dump",
                c"(Ljava/nio/file/Path;)V",
                &[path(java, &dumped.path().to_string_lossy())?],
            )
        })?;
        cupper_jfr::append_foreign(&File::open(dumped.path())?, &PRIVATE, &blanked)?;
        Ok(blanked)
    }

    /// Stops it, and appends what it has to `output`.
    pub fn finish(self, agent: &Agent, output: &File) -> Result<()> {
        let java = &enter(agent)?;
        // SAFETY: it is a recording and a global reference, which ends with `self`.
        unsafe {
            // Both throw if the JVM's exit has come first.
            for name in [c"stop", c"close"] {
                let _ = in_scope(java, || {
                    java.invoke((RECORDING, Some(self.recording)), name, c"()V", &[])
                });
            }
            java.release(self.recording);
        }
        let result =
            cupper_jfr::append_foreign(&File::open(self.destination.path())?, &PRIVATE, output);
        result.context("cannot add the JDK's recording")
    }
}

/// A start waits for the JDK's recorder thread, for ever if the JDK's shutdown hook has ended that. The hook
/// needs the recorder's monitor, so holding it makes the check hold too.
///
/// # Safety
/// `recording` must be one.
unsafe fn start_unless_exiting(java: &Java, recording: Object) -> Result<bool> {
    // SAFETY: by the caller's promise, and no call has arguments.
    unsafe {
        let front =
            java.invoke((FRONT, None), c"getFlightRecorder", c"()Ljdk/jfr/FlightRecorder;", &[])?;
        let recorder = java.invoke(
            (FRONT, front),
            c"getInternal",
            c"()Ljdk/jfr/internal/PlatformRecorder;",
            &[],
        )?;
        let start = || match is_exiting(java) {
            true => Ok(false),
            false => java.invoke((RECORDING, Some(recording)), c"start", c"()V", &[]).map(|_| true),
        };
        recorder
            .and_then(|recorder| java.synchronized(recorder, start))
            .context("it cannot be locked")?
    }
}

/// Whether shutdown hooks have begun to run. Adding none always throws, and what it throws tells.
fn is_exiting(java: &Java) -> bool {
    const RUNTIME: &CStr = c"java/lang/Runtime";
    // SAFETY: each call's arguments fit its descriptor.
    let added = in_scope(java, || unsafe {
        let runtime = java.invoke((RUNTIME, None), c"getRuntime", c"()Ljava/lang/Runtime;", &[])?;
        java.invoke(
            (RUNTIME, runtime),
            c"addShutdownHook",
            c"(Ljava/lang/Thread;)V",
            &[argument(None)],
        )
    });
    added.is_err_and(|thrown| thrown.to_string().starts_with("java.lang.IllegalStateException"))
}

fn temporary_file() -> Result<NamedTempFile> {
    tempfile::Builder::new()
        .prefix("cupper-")
        .suffix(".jfr")
        .tempfile()
        .context("the JDK's recorder needs a temporary file")
}

fn enter(agent: &Agent) -> Result<Java> {
    Java::enter(agent).context("the JVM cannot attach a thread")
}

fn in_scope<T>(java: &Java, work: impl FnOnce() -> Result<T>) -> Result<T> {
    java.scope(|| Some(work())).context("the JVM is out of memory")?
}

fn argument(object: Option<Object>) -> jvalue {
    object.map_or(jvalue { j: 0 }, Object::argument)
}

fn path(java: &Java, name: &str) -> Result<jvalue> {
    const FILE: &CStr = c"java/io/File";
    // SAFETY: each call's arguments fit its descriptor.
    unsafe {
        let file = java.invoke(
            (FILE, None),
            c"<init>",
            c"(Ljava/lang/String;)V",
            &[java.string(name)?.argument()],
        )?;
        java.invoke((FILE, file), c"toPath", c"()Ljava/nio/file/Path;", &[]).map(argument)
    }
}
