//! Steps over native frames, remembering the rule for each pc.

use std::path::PathBuf;
use std::sync::Arc;

use cupper_snapshot::{Caller, NativeUnwinder, Position, Stack};
use rustc_hash::FxHashMap;

use crate::cfi::{self, Context, Rule, UnwindTables};
use crate::file_tables::{LoadedTables, TableRequest};
use crate::image::{self, Image, Placement};

const START_LENGTH: u64 = 48;

/// A function that a walk has met, not yet named.
pub struct Function {
    pub(crate) image: Arc<Image>,
    /// Its address in the library's file.
    pub(crate) address: u64,
}

/// Unwinds through the libraries of this process. It numbers functions from zero as it meets them.
pub struct Unwinder {
    /// Addresses in the libraries whose tables are safe to read in place.
    residents: Vec<u64>,
    /// That of the JDK's libraries, which lies around `libjvm.so`'s. None of them is ever swapped for another.
    lasting_folder: Option<PathBuf>,
    libraries: Vec<Library>,
    next_library_id: u64,
    loads_and_unloads: (u64, u64),
    /// When an unload was last noticed.
    last_unload: u64,
    sites: FxHashMap<u64, Site>,
    /// By the function's address in memory.
    numbers: FxHashMap<u64, u32>,
    next_number: u32,
    new_functions: Vec<Function>,
    context: Box<Context>,
}

/// The libraries as they were at one capture.
struct AsOf<'a> {
    unwinder: &'a mut Unwinder,
    captured: u64,
}

struct Library {
    /// Unique among all libraries that were ever loaded.
    id: u64,
    placement: Placement,
    /// Read on first need.
    image: Option<Arc<Image>>,
    /// Before this time, another may have been in its place.
    since: u64,
    /// The tables that only its file has, or None until they are requested.
    file_tables: Option<Vec<UnwindTables>>,
}

impl Library {
    fn new(id: u64, placement: Placement, since: u64) -> Self {
        Self { id, placement, image: None, since, file_tables: None }
    }

    /// Returns its unwind tables, in the order of preference.
    fn iter_tables(&self) -> impl Iterator<Item = &UnwindTables> {
        let image_tables = self.image.as_ref().and_then(|image| image.tables.as_ref());
        image_tables.into_iter().chain(self.file_tables.iter().flatten())
    }
}

#[derive(Clone, Copy)]
struct Site {
    function: u32,
    rule: Rule,
    /// Its library's.
    since: u64,
}

impl Unwinder {
    /// `residents` holds an address in each library that is known never to be unloaded, `libjvm.so` first.
    pub fn new(residents: Vec<u64>) -> Self {
        let (mut placements, loads_and_unloads) = image::placements();
        placements.sort_by_key(|placement| placement.addresses.start);
        let libjvm = (placements.iter()).find(|placement| {
            residents.first().is_some_and(|first| placement.addresses.contains(first))
        });
        Self {
            lasting_folder: libjvm
                .and_then(|libjvm| libjvm.path.ancestors().nth(2))
                .map(PathBuf::from),
            residents,
            loads_and_unloads,
            last_unload: 0,
            next_library_id: placements.len() as u64,
            libraries: (0..)
                .zip(placements)
                .map(|(id, placement)| Library::new(id, placement, 0))
                .collect(),
            sites: FxHashMap::default(),
            numbers: FxHashMap::default(),
            next_number: 0,
            new_functions: Vec::new(),
            context: Box::default(),
        }
    }

    /// Catches up with libraries that have come and gone. Call it before each batch of walks.
    pub fn begin_batch(&mut self, now: impl FnOnce() -> u64) {
        if image::loads_and_unloads() == self.loads_and_unloads {
            return;
        }
        let (placements, counts) = image::placements();
        let (loads, unloads) = std::mem::replace(&mut self.loads_and_unloads, counts);
        let (loads, unloads) = (counts.0 - loads, counts.1 - unloads);
        if unloads > 0 {
            self.last_unload = now();
        }
        let mut known: FxHashMap<_, _> = (self.libraries.drain(..))
            .map(|library| (library.placement.clone(), library))
            .collect();
        let staying = placements.iter().filter(|placement| known.contains_key(placement)).count();
        // More unloads than are seen: one that looks the same may have made way for another meanwhile.
        // The loader appends to its list, so that can only be one of the last.
        let mut suspects = if unloads > (known.len() - staying) as u64 { loads } else { 0 };
        for placement in placements.into_iter().rev() {
            let is_lasting = self.is_lasting(&placement);
            let is_suspect = suspects > 0 && !is_lasting;
            let same = if is_suspect { None } else { known.remove(&placement) };
            suspects = if is_lasting && same.is_some() { 0 } else { suspects.saturating_sub(1) };
            self.libraries.push(same.unwrap_or_else(|| {
                self.next_library_id += 1;
                Library::new(self.next_library_id - 1, placement, self.last_unload)
            }));
        }
        self.libraries.sort_by_key(|library| library.placement.addresses.start);
        let is_gone = |address: &u64| known.keys().any(|gone| gone.addresses.contains(address));
        if !known.is_empty() {
            self.sites.retain(|pc, _| !is_gone(pc));
            self.numbers.retain(|start, _| !is_gone(start));
        }
    }

    /// Returns whether [`take_table_requests`](Self::take_table_requests) has anything to return.
    pub fn has_table_requests(&self) -> bool {
        self.libraries.iter().any(|library| library.file_tables.is_none())
    }

    /// Returns a request for each library that has had none. Until its result is installed, a walk stops
    /// at code that only the library's file describes.
    pub fn take_table_requests(&mut self) -> Vec<TableRequest> {
        let mut requests = Vec::new();
        for library in self.libraries.iter_mut().filter(|library| library.file_tables.is_none()) {
            library.file_tables = Some(Vec::new());
            requests.push(TableRequest {
                library_id: library.id,
                placement: library.placement.clone(),
            });
        }
        requests
    }

    /// Uses `loaded` from the next walk on, unless its library has been unloaded.
    pub fn install_tables(&mut self, loaded: LoadedTables) {
        if let Some(library) =
            self.libraries.iter_mut().find(|library| library.id == loaded.library_id)
        {
            library.file_tables = Some(loaded.tables);
            self.sites.retain(|pc, _| !library.placement.addresses.contains(pc));
        }
    }

    /// For a stack that was `captured` then, by the clock that `begin_batch` reads.
    pub fn as_of(&mut self, captured: u64) -> impl NativeUnwinder {
        AsOf { unwinder: self, captured }
    }

    fn is_resident(&self, placement: &Placement) -> bool {
        self.residents.iter().any(|address| placement.addresses.contains(address))
    }

    fn is_lasting(&self, placement: &Placement) -> bool {
        self.is_resident(placement)
            || self.lasting_folder.as_ref().is_some_and(|folder| placement.path.starts_with(folder))
    }

    /// The functions that were numbered since the last call, in order.
    pub fn take_new_functions(&mut self) -> Vec<Function> {
        std::mem::take(&mut self.new_functions)
    }

    /// How many entries its caches hold.
    pub fn cached(&self) -> usize {
        self.sites.len().max(self.next_number as usize)
    }

    /// Empties the caches, and numbers functions from zero again.
    pub fn forget(&mut self) {
        for library in &mut self.libraries {
            library.image = None;
            library.file_tables = None;
        }
        (self.sites, self.numbers, self.next_number, self.new_functions) = Default::default();
    }

    /// Returns the index of the library that held `pc` at the time `captured`, and reads its image.
    fn find_library_index(&mut self, pc: u64, captured: u64) -> Option<usize> {
        let index = self.libraries.partition_point(|library| library.placement.addresses.end <= pc);
        let resident = self.is_resident(&self.libraries.get(index)?.placement);
        let Library { placement, image, since, .. } = &mut self.libraries[index];
        if !placement.addresses.contains(&pc) || captured < *since {
            return None;
        }
        if image.is_none() {
            *image = Image::read(placement, resident).map(Arc::new);
        }
        image.is_some().then_some(index)
    }

    #[cold]
    fn decode(&mut self, pc: u64, captured: u64) -> Option<Site> {
        let index = self.find_library_index(pc, captured)?;
        let library = &self.libraries[index];
        let image = library.image.clone()?;
        let since = library.since;
        let found = library.iter_tables().find_map(|tables| tables.lookup(pc, &mut self.context));
        // Older linkers gave a program's `_start` no unwind information.
        // SAFETY: the call takes no pointer.
        let entry = unsafe { libc::getauxval(libc::AT_ENTRY) };
        let unknown = if pc.wrapping_sub(entry) < START_LENGTH {
            (entry, Rule::Outermost)
        } else {
            (pc, Rule::Unknown)
        };
        let (start, rule) = found.unwrap_or(unknown);
        let function = *self.numbers.entry(start).or_insert_with(|| {
            let address = start.wrapping_sub(image.placement.bias);
            self.new_functions.push(Function { image, address });
            self.next_number += 1;
            self.next_number - 1
        });
        Some(Site { function, rule, since })
    }
}

impl NativeUnwinder for AsOf<'_> {
    fn step(&mut self, position: &Position, stack: &Stack) -> (Option<u32>, Caller) {
        let (unwinder, captured) = (&mut *self.unwinder, self.captured);
        let callee = &position.registers;
        // A return address may lie past the end of the function that made the call.
        let pc = callee.pc.wrapping_sub((!position.interrupted).into());
        let site = match unwinder.sites.get(&pc) {
            Some(site) if captured < site.since => return (None, Caller::Unknown),
            Some(&site) => site,
            None => {
                let Some(site) = unwinder.decode(pc, captured) else {
                    return (None, Caller::Unknown);
                };
                // Return addresses recur; the places where a signal lands rarely do.
                if !position.interrupted {
                    unwinder.sites.insert(pc, site);
                }
                site
            }
        };
        let caller = match site.rule {
            Rule::Offsets(offsets) => cfi::restore(offsets, callee, stack),
            Rule::Expressions => unwinder
                .find_library_index(pc, captured)
                .and_then(|index| {
                    let mut tables = unwinder.libraries[index].iter_tables();
                    tables.find_map(|tables| {
                        tables.evaluate(pc, callee, stack, &mut unwinder.context)
                    })
                })
                .map_or(Caller::Unknown, Caller::At),
            Rule::Outermost => Caller::None,
            Rule::Unknown => Caller::Unknown,
        };
        (Some(site.function), caller)
    }
}
