//! Keeps the library loaded for good: signal handlers and thread hooks point into it.

fn main() {
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
}
