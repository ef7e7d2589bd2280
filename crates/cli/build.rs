//! Builds the agent with a second cargo, for the binary to carry: cargo installs only executables.

use std::hash::BuildHasher;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// For each C library, the variable that names an agent to carry instead, for releases and packagers.
const PREBUILT: [(&str, &str); 2] =
    [("GNU", "CUPPER_PREBUILT_AGENT"), ("MUSL", "CUPPER_PREBUILT_MUSL_AGENT")];
const NOT_IN_AGENT: [&str; 5] = ["analysis", "attach", "cli", "hotcode", "push"];

fn main() {
    // Elsewhere the binary has only the commands that read files.
    if env::var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system != "linux") {
        return;
    }
    for (libc, variable) in PREBUILT {
        println!("cargo::rerun-if-env-changed={variable}");
        let is_targets =
            env::var("CARGO_CFG_TARGET_ENV").is_ok_and(|name| name.eq_ignore_ascii_case(libc));
        let prebuilt = env::var_os(variable).map(PathBuf::from).inspect(|path| watch(path));
        let agent = prebuilt.or_else(|| is_targets.then(build)).unwrap_or_else(nothing);
        let bytes =
            fs::read(&agent).unwrap_or_else(|error| panic!("cannot read {agent:?}: {error}"));
        println!(
            "cargo::rustc-env=CUPPER_{libc}_AGENT={}",
            agent.canonicalize().unwrap().display()
        );
        println!(
            "cargo::rustc-env=CUPPER_{libc}_HASH={:016x}",
            rustc_hash::FxBuildHasher.hash_one(bytes)
        );
    }
}

fn build() -> PathBuf {
    let variable = |name| env::var(name).unwrap();
    let root = Path::new(&variable("CARGO_MANIFEST_DIR")).join("../..");
    let crates = fs::read_dir(root.join("crates")).unwrap().map(|entry| entry.unwrap().path());
    crates
        .filter(|path| !NOT_IN_AGENT.iter().any(|name| path.ends_with(name)))
        .for_each(|path| watch(&path));
    ["Cargo.toml", "Cargo.lock", "viewer/src"].iter().for_each(|path| watch(&root.join(path)));

    // Sharing a folder with the outer cargo would wait for its lock forever.
    let (target, folder) = (variable("TARGET"), Path::new(&variable("OUT_DIR")).join("agent"));
    let status = Command::new(variable("CARGO"))
        .args([
            "build",
            "--locked",
            "--package=cupper-agent",
            "--profile=agent",
            "--target",
            &target,
        ])
        .current_dir(root)
        .env("CARGO_TARGET_DIR", &folder)
        .env("CARGO_BUILD_BUILD_DIR", &folder)
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .env_remove("CARGO_ENCODED_RUSTFLAGS")
        // On musl, Rust links statically unless told otherwise, and then makes no shared library.
        .env("RUSTFLAGS", "-Ctarget-feature=-crt-static")
        .status();
    assert!(status.is_ok_and(|status| status.success()), "the agent did not build");
    folder.join(target).join("agent/libcupper_agent.so")
}

fn nothing() -> PathBuf {
    let path = Path::new(&env::var("OUT_DIR").unwrap()).join("nothing");
    path.exists().then_some(()).or_else(|| fs::write(&path, []).ok()).expect("cannot write");
    path
}

fn watch(path: &Path) {
    println!("cargo::rerun-if-changed={}", path.display());
}
