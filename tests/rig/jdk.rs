//! The JDKs on this machine, and the test programs as each compiles them.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, Mutex, OnceLock};
use std::{env, fs};

use super::Run;
use super::bytecode::Listing;
use super::machine::share_machine;
use super::tiers::assert_jvm_tier;

pub const JAVA_SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/java");

/// JDK 11 has that compiler, which is written in Java and so must first compile itself.
pub const GRAAL: [&str; 3] =
    ["-XX:+UnlockExperimentalVMOptions", "-XX:+UseJVMCICompiler", "-XX:-BackgroundCompilation"];
pub static JEMALLOC: LazyLock<String> =
    LazyLock::new(|| format!("/usr/lib/{}-linux-gnu/libjemalloc.so.2", env::consts::ARCH));
/// Later JDKs are not installed by `scripts/test`, so CI may skip them.
const MAX_CONDA_VERSION: u32 = 25;
const LONG_TERM: [u32; 5] = [8, 11, 17, 21, 25];

pub struct Jdk {
    pub version: u32,
    pub home: PathBuf,
    classes: OnceLock<String>,
    pub(super) listing: Mutex<Listing>,
}

/// Those that `scripts/test` has installed come first.
static ALL: LazyLock<Vec<Jdk>> = LazyLock::new(|| {
    let cache = super::get_cache_directory();
    let inside = |folder: PathBuf| {
        fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path())
    };
    let homes = inside(cache.join("cupper-jdks"))
        .chain(env::var_os("JAVA_HOME").map(PathBuf::from))
        .chain(inside("/usr/lib/jvm".into()));
    homes
        .map(|home| home.join("bin/javac"))
        .chain(which::which("javac"))
        .filter_map(|javac| Jdk::of(&javac))
        .collect()
});

impl Jdk {
    fn of(javac: &Path) -> Option<Self> {
        let home = javac.canonicalize().ok()?.parent()?.parent()?.to_owned();
        let banner = Run::of(Command::new(home.join("bin/java")).arg("-fullversion")).stderr;
        let (_, version) = banner.split_once('"')?;
        let version = version
            .trim_start_matches("1.")
            .split(|c: char| !c.is_ascii_digit())
            .next()?
            .parse()
            .ok()?;
        Some(Self { version, home, classes: OnceLock::new(), listing: Mutex::default() })
    }

    pub fn version(version: u32) -> Option<&'static Self> {
        assert_jvm_tier();
        share_machine();
        let found = ALL.iter().find(|jdk| jdk.version == version);
        let skip = if version <= MAX_CONDA_VERSION { super::skip } else { super::say_skipped };
        if found.is_none() {
            skip(&format!("JDK {version}, which is not installed"));
        }
        found
    }

    /// One of each version.
    pub fn installed() -> impl Iterator<Item = &'static Self> {
        (8..100).filter_map(|version| ALL.iter().find(|jdk| jdk.version == version))
    }

    /// For tests of what is the same on all.
    pub fn any() -> &'static Self {
        assert_jvm_tier();
        share_machine();
        let supported = ALL.iter().filter(|jdk| LONG_TERM.contains(&jdk.version));
        supported.max_by_key(|jdk| jdk.version).expect("the tests need JDK 8, 11, 17, 21 or 25")
    }

    pub fn tool(&self, name: &str) -> String {
        format!("{}/bin/{name}", self.home.display())
    }

    /// The command that runs a test program, given the JVM's options, the class and its arguments.
    pub fn java(&self, arguments: &[&str]) -> Vec<String> {
        [&self.tool("java"), "-cp", self.classes()]
            .iter()
            .chain(arguments)
            .map(|&word| word.into())
            .collect()
    }

    pub fn accepts(&self, options: &[&str]) -> bool {
        Run::of(Command::new(self.tool("java")).args(options).arg("-version")).status.success()
    }

    pub fn classes(&self) -> &str {
        self.classes.get_or_init(|| {
            let folder = format!("{}/classes-{}", env!("CARGO_TARGET_TMPDIR"), self.version);
            // Runners that give each test a process of its own get here side by side.
            let stamp = fs::File::options()
                .create(true)
                .append(true)
                .open(format!("{folder}.stamp"))
                .unwrap();
            stamp.lock().unwrap();
            let sources: Vec<_> =
                fs::read_dir(JAVA_SOURCES).unwrap().map(|entry| entry.unwrap().path()).collect();
            let changed = sources
                .iter()
                .map(|source| source.metadata().unwrap().modified().unwrap())
                .max()
                .unwrap();
            if stamp.metadata().unwrap().modified().unwrap() != changed {
                fs::create_dir_all(&folder).unwrap();
                Run::of(
                    Command::new(self.tool("javac"))
                        .args(["-g", "-Xlint:all", "-Werror", "-d", &folder])
                        .args(sources),
                )
                .succeeded();
                stamp.set_modified(changed).unwrap();
            }
            folder
        })
    }

    /// Compiles `native/NAME.c` into `folder`, and returns the library's path.
    pub fn native_library(&self, name: &str, folder: &Path) -> String {
        self.native_library_of(name, name, folder)
    }

    /// Likewise for `native/SOURCE.c`, in which the macro `NAME` is the library's name.
    pub fn native_library_of(&self, source: &str, name: &str, folder: &Path) -> String {
        let library = format!("{}/lib{name}.so", folder.display());
        let mut cc = Command::new("cc");
        cc.args([
            "-shared",
            "-fPIC",
            "-O1",
            "-fomit-frame-pointer",
            "-fno-inline",
            "-Wall",
            "-Wextra",
            "-Werror",
            &format!("-DNAME={name}"),
            "-o",
            &library,
        ]);
        cc.args(
            ["include", "include/linux"]
                .map(|headers| format!("-I{}/{headers}", self.home.display())),
        );
        Run::of(cc.arg(format!("{JAVA_SOURCES}/../native/{source}.c"))).succeeded();
        library
    }
}
