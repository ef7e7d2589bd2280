//! JVMs in real namespaces and of other users. These tests need root.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use crate::rig::{CUPPER, Folder, Jdk, Recording, Run, Running, Service, skip, wait_until};

const AS_USER: &str = "setpriv --reuid=1234 --regid=1234 --clear-groups";

/// An image with a JDK and nothing else: no shell, no `/dev`, and a root that is read-only.
struct Container<'a> {
    jdk: &'a Jdk,
    /// For `unshare`, besides a mount namespace.
    namespaces: &'a str,
    tmp_options: &'a str,
    /// What runs the JVM, in place of `chroot`. `ROOT` stands for the image.
    entry: &'a str,
}

impl<'a> Container<'a> {
    fn new(jdk: &'a Jdk) -> Self {
        Self {
            jdk,
            namespaces: "--pid --net --ipc --uts",
            tmp_options: "exec",
            entry: "unshare --root=ROOT --setgid=1234 --setuid=1234",
        }
    }

    fn start(&self) -> Option<(Service, Folder)> {
        if !Run::of(Command::new("unshare").args(["--mount", "--pid", "--fork", "true"]))
            .status
            .success()
        {
            skip("containers, which need root");
            return None;
        }
        let (image, folder) = (Folder::new(), Folder::new());
        let (root, home) = (image.path().display(), self.jdk.home.to_str().unwrap());
        let script = format!(
            "set -e; umask 022; mount -t tmpfs -o mode=755 image {root}; cd {root}; mkdir proc tmp classes
             for shown in /lib /lib64 /usr/lib /etc {jdk}; do mkdir -p .$shown; mount -o bind,ro $shown .$shown; done
             mount -o bind,ro {classes} classes; mount -t proc proc proc; mount -t tmpfs -o {tmp} tmp tmp; mount -o remount,ro,bind {root}
             exec {entry} {java} -cp /classes Steady",
            jdk = home.trim_end_matches("/lib/jvm"),
            classes = self.jdk.classes(),
            tmp = self.tmp_options,
            entry = self.entry.replace("ROOT", &root.to_string()),
            java = self.jdk.tool("java"),
        );
        let java = Running::ready(
            folder
                .command(&["unshare", "--mount", "--fork"])
                .args(self.namespaces.split_whitespace())
                .args(["sh", "-c", &script]),
        );
        let pid = fs::read_to_string(format!("/proc/{0}/task/{0}/children", java.pid()))
            .unwrap()
            .trim()
            .parse()
            .unwrap();
        Some((Service { java, pid, folder }, image))
    }
}

fn inside(service: &Service, path: &str) -> String {
    format!("/proc/{}/root{path}", service.pid)
}

/// Records, and checks that only sockets are left in the container.
fn check_recording(service: &Service) {
    let mounts = service.proc("mountinfo");
    service.cupper("doctor");
    service.cupper("record -d 1s -t -o out.collapsed");
    assert!(service.folder.read("out.collapsed").lines().any(|line| line.starts_with("[first tid=") && line.contains("Steady.half;Steady.burn")));
    let left = fs::read_dir(inside(service, "/tmp"))
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let left: Vec<_> = left
        .filter(|name| {
            ![".java_pid", ".cupper_pid", "hsperfdata"].iter().any(|usual| name.starts_with(usual))
        })
        .collect();
    assert!(left.is_empty() && service.proc("mountinfo") == mounts, "{left:?}");
}

/// A copy of cupper that another user can run, in a folder that this user can write to.
fn cupper_as(service: &Service, identity: &str, words: &str) -> Run {
    fs::set_permissions(service.folder.path(), fs::Permissions::from_mode(0o777)).unwrap();
    Run::of(&mut service.folder.command(&["cp", CUPPER, "cupper"])).succeeded();
    let mut command = service.folder.command(
        &identity.split(' ').chain(["./cupper"]).chain(words.split(' ')).collect::<Vec<_>>(),
    );
    Run::of(command.arg(service.pid.to_string()).env("XDG_STATE_HOME", service.folder.path()))
}

jvm_test!(another_user_in_other_namespaces_with_a_read_only_root_and_no_shell, full: [8, 11, 17, 21, 25]);
fn another_user_in_other_namespaces_with_a_read_only_root_and_no_shell(jdk: &Jdk) {
    let Some((service, _image)) = Container::new(jdk).start() else { return };
    assert!(
        !fs::exists(inside(&service, "/bin")).unwrap()
            && fs::write(inside(&service, "/file"), "").is_err()
    );
    check_recording(&service);
    assert!(
        Run::of(&mut service.folder.cupper("ps"))
            .stdout
            .contains(&format!("{}   1234  yes", service.pid))
    );
    service.finish();
}

jvm_test!(nothing_is_both_writable_and_executable, full: [8, 25]);
fn nothing_is_both_writable_and_executable(jdk: &Jdk) {
    let Some((service, _image)) =
        Container { tmp_options: "noexec", ..Container::new(jdk) }.start()
    else {
        return;
    };
    assert!(
        cupper_as(&service, AS_USER, "doctor")
            .stdout
            .contains("mount its /tmp without noexec, or run cupper as root")
    );
    check_recording(&service);
    service.finish();
}

jvm_test!(a_sidecar_of_the_same_user_needs_no_executable_folder, full);
fn a_sidecar_of_the_same_user_needs_no_executable_folder() {
    let Some((service, _image)) =
        Container { namespaces: "--net", tmp_options: "noexec", ..Container::new(Jdk::any()) }
            .start()
    else {
        return;
    };
    cupper_as(&service, AS_USER, "record -d 500ms -o out.txt").succeeded();
    assert!(service.folder.read("out.txt").contains("Steady.burn"));
}

jvm_test!(a_user_namespace_that_does_not_know_root, full);
fn a_user_namespace_that_does_not_know_root() {
    let entry = format!("{AS_USER} unshare --map-root-user --root=ROOT");
    let Some((service, _image)) = Container { entry: &entry, ..Container::new(Jdk::any()) }.start()
    else {
        return;
    };
    check_recording(&service);
}

jvm_test!(a_read_only_tmp_is_named, full);
fn a_read_only_tmp_is_named() {
    let Some((service, _image)) =
        Container { tmp_options: "ro", ..Container::new(Jdk::any()) }.start()
    else {
        return;
    };
    service.attempt("record").refused("mount a tmpfs");
    assert_eq!(service.finish().stdout, "");
}

jvm_test!(background_files_land_on_the_callers_side, full);
fn background_files_land_on_the_callers_side() {
    let Some((service, _image)) = Container::new(Jdk::any()).start() else { return };
    service.cupper("start --keep 1m");
    service.cupper("start --name parts --every 1s -o part-%t.collapsed");
    wait_until("files have rotated", || service.folder.names().len() >= 2);
    service.cupper("stop --name parts");
    assert!(service.folder.read(&service.folder.names()[0]).contains("Steady.half"));
    service.java.signal_group(rustix::process::Signal::KILL);
    wait_until("the container is gone", || !fs::exists(inside(&service, "/tmp")).unwrap_or(false));
    service.cupper("stop -o after.jfr");
    assert!(
        Recording::read(&service.folder.file("after.jfr"))
            .samples
            .iter()
            .any(|sample| sample.has("half"))
    );
}

jvm_test!(other_users_cannot_control_the_agent, full);
fn other_users_cannot_control_the_agent() {
    let Some((service, _image)) = Container::new(Jdk::any()).start() else { return };
    service.cupper("start -o out.jfr");
    cupper_as(&service, AS_USER, "status").succeeded();
    cupper_as(&service, &AS_USER.replace("1234", "4321"), "stop").refused("another user's");

    // Even with the socket opened to all, the agent hangs up on a stranger without a word.
    let socket = fs::read_dir(inside(&service, "/tmp"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .find(|path| path.to_str().unwrap().contains(".cupper_pid"))
        .unwrap();
    fs::set_permissions(&socket, fs::Permissions::from_mode(0o666)).unwrap();
    let node = rustix::fs::open(&socket, rustix::fs::OFlags::PATH, 0.into()).unwrap();
    let greets = |uid| {
        let connect = || {
            rustix::thread::set_thread_res_uid(None, rustix::process::Uid::from_raw(uid), None)
                .unwrap();
            let path = format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&node));
            cupper_control::Channel::connect(path.as_ref(), std::time::Duration::from_secs(9))
                .unwrap()
                .receive::<cupper_control::Greeting>()
                .is_ok()
        };
        std::thread::scope(|scope| scope.spawn(connect).join().unwrap())
    };
    assert_eq!([0, 1234, 4321].map(greets), [true, true, false]);
}

jvm_test!(root_follows_no_link_and_talks_to_no_impostor, full);
fn root_follows_no_link_and_talks_to_no_impostor() {
    let Some((service, _image)) = Container::new(Jdk::any()).start() else { return };
    let (victim, socket) = (service.folder.file("victim"), inside(&service, "/tmp/.java_pid1"));
    let impostor = std::os::unix::net::UnixListener::bind(service.folder.file("impostor")).unwrap();
    impostor.set_nonblocking(true).unwrap();
    symlink(service.folder.file("impostor"), &socket).unwrap();
    service.attempt("record -o out.txt").refused("is not a socket");
    assert!(impostor.accept().is_err());

    fs::remove_file(&socket).unwrap();
    let impostor = std::os::unix::net::UnixListener::bind(&socket).unwrap();
    fs::set_permissions(&socket, fs::Permissions::from_mode(0o666)).unwrap();
    service.attempt("record -o out.txt").refused("another process listens");
    drop(impostor);

    fs::remove_file(&socket).unwrap();
    symlink(&victim, inside(&service, "/tmp/.attach_pid1")).unwrap();
    service.attempt("record -d 100ms -o out.txt");
    assert!(!victim.exists());
    service.finish();
}

jvm_test!(a_full_disk_ends_the_recording_and_not_the_jvm, full);
fn a_full_disk_ends_the_recording_and_not_the_jvm() {
    let Some((small, _image)) =
        Container { tmp_options: "size=128k", ..Container::new(Jdk::any()) }.start()
    else {
        return;
    };
    let (service, output) =
        (Service::start(Jdk::any(), &["Jitter"]), inside(&small, "/tmp/out.jfr"));
    // At this interval the first flush fits on the disk.
    service.cupper(&format!("start -i 4ms -o {output}"));
    wait_until("the disk is full", || {
        service.cupper("status").stdout.contains("No space left on device")
    });
    assert!(
        service.proc("timers").is_empty() && Recording::read(output.as_ref()).samples.len() > 50
    );
    if let Some(jdk) = Jdk::version(25) {
        fs::copy(&output, service.folder.file("copy.jfr")).unwrap();
        assert!(
            Run::of(&mut service.folder.command(&[&jdk.tool("jfr"), "print", "copy.jfr"]))
                .succeeded()
                .stdout
                .contains("Jitter.wander")
        );
    }
    let stderr = service.finish().stderr;
    assert!(
        stderr.matches("cupper: ").count() == 1 && stderr.contains("No space left on device"),
        "{stderr}"
    );
}

jvm_test!(a_rate_follows_the_cgroups_quota, full);
fn a_rate_follows_the_cgroups_quota() {
    let cpus = std::thread::available_parallelism().unwrap().get() as u64;
    let kinds = [("/sys/fs/cgroup", "cpu.max"), ("/sys/fs/cgroup/cpu", "cpu.cfs_quota_us")];
    let group = kinds.iter().find_map(|(root, quota)| {
        let group = fs::exists(format!("{root}/cgroup.procs"))
            .unwrap()
            .then(|| tempfile::tempdir_in(root).ok())??
            .keep();
        Some((group.join(quota), group))
    });
    let Some((quota, group)) = group else { return skip("cgroup quotas, which need root") };
    let service = Service::steady();
    service.cupper("start -i 100/s -o out.jfr");
    let follows = |cpus| {
        Recording::read(&service.folder.file("out.jfr"))
            .accounting
            .last()
            .is_some_and(|span| span.periods[0] == cpus * 10_000_000)
    };
    wait_until("the period suits all CPUs", || follows(cpus));
    fs::write(group.join("cgroup.procs"), service.pid.to_string())
        .and_then(|()| fs::write(quota, "100000"))
        .unwrap();
    wait_until("the period suits the quota", || follows(1));
    service.finish();
    fs::remove_dir(group).unwrap();
}
