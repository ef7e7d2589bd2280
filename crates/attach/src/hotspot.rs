//! HotSpot's attach protocol (`os/posix/attachListener_posix.cpp`).
//!
//! A JVM listens at `/tmp/.java_pidN`. It starts to when it gets SIGQUIT while `/tmp/.attach_pidN`
//! exists. That signal kills other processes, and JVMs that do not handle it.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use cupper_control::LoadFailure;
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, Signal, kill_process, pidfd_open, pidfd_send_signal};

use crate::status::Status;
use crate::{Jvm, Territory};

const PATIENCE: Duration = Duration::from_secs(10);
const HANDLER_INSTALLATION_DELAY: Duration = Duration::from_millis(200);
const LONGEST_REPLY: u64 = 16 << 10;
/// How long a JVM may take to get ready after it has started.
const STARTUP_SECONDS: u64 = 10;

/// Says why the agent cannot be loaded into this JVM, as far as that shows from outside.
pub fn check_attachable(territory: &Territory) -> Result<()> {
    let (jvm, pid) = (territory.jvm, territory.jvm.pid);
    let launch = "or start it with -agentpath:$(cupper agent-path)";
    ensure!(
        jvm.flag("DisableAttachMechanism") != Some(true),
        "JVM {pid} refuses all tools; remove -XX:+DisableAttachMechanism, {launch}"
    );
    ensure!(
        jvm.flag("EnableDynamicAgentLoading") != Some(false),
        "JVM {pid} refuses agents; remove -XX:-EnableDynamicAgentLoading, {launch}"
    );
    ensure!(
        !matches!(jvm.process.stat()?.state, 'T' | 't'),
        "JVM {pid} is stopped; continue it with kill -CONT {pid}"
    );
    territory.check_tmp_is_writable()
}

/// Has the JVM load the library that it sees at `path`.
pub(crate) fn load(territory: &Territory, path: &str) -> Result<()> {
    let pid = territory.jvm.pid;
    let deadline = Instant::now() + PATIENCE;
    loop {
        let mut socket = open(territory, deadline)?;
        let (version, is_absolute, options) = ("1", "true", "");
        let request: String = [version, "load", path, is_absolute, options]
            .iter()
            .flat_map(|word| [word, "\0"])
            .collect();
        let reply =
            socket.write_all(request.as_bytes()).and_then(|()| read_reply(&socket, deadline));
        let reply = reply.with_context(|| format!("JVM {pid} does not answer"))?;
        let is_too_early = reply.contains("live phase")
            || reply.trim().ends_with(&format!("{}", LoadFailure::TooEarly as i32));
        if !is_too_early || Instant::now() > deadline {
            return interpret(&reply).with_context(|| format!("JVM {pid} did not load the agent"));
        }
        std::thread::sleep(Duration::from_millis(10));
    }
}

fn read_reply(socket: &UnixStream, deadline: Instant) -> io::Result<String> {
    let (mut reply, mut buffer) = (Vec::new(), [0; 1024]);
    loop {
        socket.set_read_timeout(Some(
            deadline.checked_duration_since(Instant::now()).ok_or(io::ErrorKind::TimedOut)?,
        ))?;
        match socket.take(LONGEST_REPLY - reply.len() as u64).read(&mut buffer)? {
            0 => return Ok(String::from_utf8_lossy(&reply).into()),
            read => reply.extend(&buffer[..read]),
        }
    }
}

/// The first line is the command's status, which JDK 21 and later give as 0 even when it has failed.
/// The second is the agent's: a bare number in JDK 8, and after `return code: ` since.
fn interpret(reply: &str) -> Result<()> {
    let (status, rest) = reply.trim().split_once('\n').unwrap_or((reply.trim(), ""));
    match rest.trim_start_matches("return code: ").parse::<i32>() {
        Ok(0) if status == "0" => Ok(()),
        Ok(code) if code == LoadFailure::Unsupported as i32 => {
            bail!("this JVM is not supported; its standard error says why")
        }
        Ok(code) if code == LoadFailure::CannotListen as i32 => {
            bail!("it cannot make a socket in its temporary directory")
        }
        Ok(_) => bail!("the agent could not start; the JVM's standard error says why"),
        Err(_) if rest.is_empty() => bail!(
            "it gave no reason; its C library may be older than the one that cupper was built on"
        ),
        Err(_) => bail!("{}", rest.replace('\n', " ")),
    }
}

fn open(territory: &Territory, deadline: Instant) -> Result<UnixStream> {
    let (jvm, pid) = (territory.jvm, territory.jvm.pid);
    let connect = || territory.connect(&format!(".java_pid{}", jvm.own_pid), connect_in_time);
    let tmp_path = &territory.tmp_path;
    let mut trigger = None;
    loop {
        if let Some(socket) = connect()? {
            return Ok(socket);
        }
        ensure!(jvm.is_alive(), "JVM {pid} has exited");
        if trigger.is_none() && handles_quit(jvm)? {
            let create =
                || match Territory::create(&territory.tmp, format!(".attach_pid{}", jvm.own_pid)) {
                    // Another tool is attaching too.
                    Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(None),
                    created => created.map(Some),
                };
            trigger = Some(
                territory
                    .as_its_user(create)
                    .with_context(|| format!("cannot write to the {tmp_path} of JVM {pid}"))?,
            );
            send_quit(jvm).with_context(|| format!("cannot signal JVM {pid}"))?;
        }
        let is_starting =
            || Ok::<_, anyhow::Error>(age(jvm)? < Duration::from_secs(STARTUP_SECONDS));
        match trigger {
            None => ensure!(
                Instant::now() < deadline && is_starting()?,
                "JVM {pid} does not handle SIGQUIT, so it cannot be asked to listen; remove -Xrs"
            ),
            Some(_) => ensure!(
                Instant::now() < deadline,
                "JVM {pid} does not answer; it may be hung, or its socket in {tmp_path} may have been removed"
            ),
        }
        std::thread::sleep(Duration::from_micros(500));
    }
}

/// A listener that never accepts would otherwise block us for good.
fn connect_in_time(path: &std::path::Path) -> io::Result<UnixStream> {
    use rustix::net::{
        AddressFamily, SocketAddrUnix, SocketFlags, SocketType, connect, socket_with,
    };
    let socket = UnixStream::from(socket_with(
        AddressFamily::UNIX,
        SocketType::STREAM,
        SocketFlags::CLOEXEC,
        None,
    )?);
    socket.set_write_timeout(Some(PATIENCE))?;
    connect(&socket, &SocketAddrUnix::new(path)?)?;
    Ok(socket)
}

/// Whether the VM's own thread is there to take SIGQUIT. Early releases of JDK 8 name no threads, but
/// their performance data shows that a VM runs.
fn handles_quit(jvm: &Jvm) -> Result<bool> {
    let caught_signals = Status::read(&jvm.process)?.caught_signals;
    let mut names = jvm.process.tasks()?.filter_map(|task| Some(task.ok()?.stat().ok()?.comm));
    let first = names.next();
    let mut are_named = false;
    let has_dispatcher =
        names.inspect(|name| are_named |= Some(name) != first.as_ref()).any(|name| {
            name.starts_with("Signal") && (name.ends_with("Dispatch") || name.ends_with("tcher"))
        });
    let Some(caught_signals) = caught_signals else {
        // gVisor does not tell. The VM installs the handler right after it has started that thread.
        std::thread::sleep(HANDLER_INSTALLATION_DELAY);
        return Ok(has_dispatcher);
    };
    let is_caught = caught_signals >> (Signal::QUIT.as_raw() - 1) & 1 == 1;
    Ok(is_caught
        && (has_dispatcher
            || !are_named && !jvm.perf_data_paths.is_empty() && age(jvm)?.as_secs() >= 1))
}

fn age(jvm: &Jvm) -> Result<Duration> {
    let started = Duration::from_secs_f64(
        jvm.process.stat()?.starttime as f64 / procfs::ticks_per_second() as f64,
    );
    Ok(<procfs::Uptime as procfs::Current>::current()?.uptime_duration().saturating_sub(started))
}

/// If the JVM is still alive once the descriptor is open, the descriptor is the JVM's, and its id
/// cannot have gone to another process.
fn send_quit(jvm: &Jvm) -> io::Result<()> {
    let pid = Pid::from_raw(jvm.pid).ok_or(Errno::SRCH)?;
    let descriptor = pidfd_open(pid, PidfdFlags::empty());
    jvm.is_alive().then_some(()).ok_or(Errno::SRCH)?;
    Ok(descriptor.map_or_else(
        |_| kill_process(pid, Signal::QUIT),
        |descriptor| pidfd_send_signal(descriptor, Signal::QUIT),
    )?)
}

#[cfg(test)]
mod tests {
    use super::interpret;

    #[test]
    fn replies_of_every_jdk_are_understood() {
        assert!(interpret("0\n0\n").is_ok() && interpret("0\nreturn code: 0\n").is_ok());
        for (reply, cause) in [
            ("0\n/x.so was not loaded.\nGLIBC_2.34 not found\n", "was not loaded. GLIBC_2.34"),
            ("0\nreturn code: 101\n", "not supported"),
            ("0\n102\n", "socket"),
            ("-1\n", "no reason"),
            ("", "no reason"),
        ] {
            assert!(interpret(reply).unwrap_err().to_string().contains(cause), "{reply:?}");
        }
    }
}
