//! From a method and a line number to a file, and the text there.

use std::fs::{self, File};
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use cupper_profile::Method;
use encoding_rs_io::DecodeReaderBytes;
use rustc_hash::FxHashMap;
use zip::ZipArchive;

use super::class_file::{self, Origin};
use super::smap;

const LANGUAGES: [&str; 6] = ["java", "kt", "scala", "groovy", "clj", "cljc"];
const LARGEST_FILE: u64 = 64 << 20;

#[derive(Default)]
pub struct Sources {
    /// Source files by their names.
    paths: FxHashMap<String, Vec<PathBuf>>,
    class_folders: Vec<PathBuf>,
    jars: Vec<ZipArchive<BufReader<File>>>,
    origins: FxHashMap<String, Origin>,
    /// The lines of the file of each package and name, if there is just one.
    texts: FxHashMap<(String, String), Vec<String>>,
}

impl Sources {
    pub fn open(folders: &[PathBuf], classpath: &[PathBuf]) -> Result<Self> {
        let mut sources = Self::default();
        for folder in folders {
            fs::read_dir(folder).with_context(|| format!("cannot read {folder:?}"))?;
            let entries = walkdir::WalkDir::new(folder).into_iter().flatten();
            for path in entries.map(walkdir::DirEntry::into_path) {
                if LANGUAGES.iter().any(|ending| path.extension() == Some(ending.as_ref())) {
                    let name = path.file_name().unwrap_or_default().to_string_lossy().into();
                    sources.paths.entry(name).or_default().push(path);
                }
            }
        }
        for path in classpath {
            if path.is_dir() {
                sources.class_folders.push(path.clone());
            } else {
                let open = || anyhow::Ok(ZipArchive::new(BufReader::new(File::open(path)?))?);
                sources.jars.push(open().with_context(|| format!("cannot read {path:?}"))?);
            }
        }
        Ok(sources)
    }

    /// The name of the file, or of the class if that is not known, the line in it, and its text.
    pub fn place(&mut self, method: &Method, line: u32) -> (String, u32, Option<String>) {
        let class = method.class.replace('.', "/");
        if !self.origins.contains_key(&class) {
            let origin = self.class_file(&class).and_then(|bytes| class_file::origin(&bytes));
            self.origins.insert(class.clone(), origin.unwrap_or_default());
        }
        let origin = &self.origins[&class];
        let (class, file, line) =
            match origin.smap.as_deref().and_then(|smap| smap::original(smap, line)) {
                Some(original) => {
                    (original.path.unwrap_or(&class), Some(original.file.to_owned()), original.line)
                }
                None => (class.as_str(), origin.file.clone(), line),
            };
        let (package, simple) = class.rsplit_once('/').unwrap_or(("", class));
        let (package, outer) =
            (package.to_owned(), simple.split('$').next().unwrap_or(simple).to_owned());
        let stems = [outer.as_str(), outer.strip_suffix("Kt").unwrap_or(&outer)];
        let guesses =
            stems.iter().flat_map(|stem| LANGUAGES.map(|ending| format!("{stem}.{ending}")));
        for name in file.clone().map_or_else(|| guesses.collect(), |file| vec![file]) {
            if let lines @ [_, ..] = self.lines(&package, &name) {
                let text =
                    (line as usize).checked_sub(1).and_then(|index| lines.get(index)).cloned();
                return (name, line, text);
            }
        }
        (file.unwrap_or(outer), line, None)
    }

    fn class_file(&mut self, class: &str) -> Option<Vec<u8>> {
        let name = format!("{}.class", class.trim_start_matches('/'));
        let in_folder =
            self.class_folders.iter().find_map(|folder| read(File::open(folder.join(&name)).ok()?));
        in_folder.or_else(|| self.jars.iter_mut().find_map(|jar| read(jar.by_name(&name).ok()?)))
    }

    /// Of two files that could both be meant, neither is shown.
    fn lines(&mut self, package: &str, name: &str) -> &[String] {
        self.texts.entry((package.into(), name.into())).or_insert_with(|| {
            let text = |path: &PathBuf| {
                let bytes = read(DecodeReaderBytes::new(File::open(path).ok()?))?;
                let lines = String::from_utf8_lossy(&bytes)
                    .lines()
                    .map(|line| line.trim().into())
                    .collect::<Vec<_>>();
                is_in(package, path, &lines).then_some(lines)
            };
            let mut found: Vec<_> =
                self.paths.get(name).into_iter().flatten().filter_map(text).collect();
            found.dedup();
            found.pop().filter(|_| found.is_empty()).unwrap_or_default()
        })
    }
}

fn read(input: impl Read) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    input.take(LARGEST_FILE).read_to_end(&mut bytes).ok().map(|_| bytes)
}

/// Kotlin's and Scala's files need not lie in their package's folder, and Clojure's declare none.
fn is_in(package: &str, path: &Path, lines: &[String]) -> bool {
    let declarations = lines
        .iter()
        .filter_map(|line| line.strip_prefix("package ")?.split([';', '{', '/']).next());
    let declared: Vec<_> = declarations.map(|name| name.trim().replace('.', "/")).collect();
    match &declared[..] {
        [] => path.parent().is_some_and(|folder| folder.ends_with(package)),
        [first, ..] => *first == package || declared.join("/") == package,
    }
}
