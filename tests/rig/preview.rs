//! Compiles test programs that need a JDK's preview features, and so cannot be in `java/`.

use std::path::Path;
use std::process::Command;

use super::{JAVA_SOURCES, Jdk, Run};

impl Jdk {
    /// Compiles `tests/SOURCE` into `output_directory`, and returns the command that runs `java` with
    /// those classes and `arguments`.
    pub fn compile_preview_program(
        &self,
        source: &str,
        output_directory: &Path,
        arguments: &[&str],
    ) -> Vec<String> {
        let class_path = output_directory.to_str().unwrap();
        let mut javac = Command::new(self.tool("javac"));
        javac.args(["-J-XX:TieredStopAtLevel=1", "--enable-preview", "-d", class_path]);
        javac.args([
            "--release",
            &self.version.to_string(),
            &format!("{JAVA_SOURCES}/../{source}"),
        ]);
        Run::of(&mut javac).succeeded();
        let launcher = [&self.tool("java"), "--enable-preview", "-cp", class_path];
        launcher.iter().chain(arguments).map(|&argument| argument.into()).collect()
    }
}
