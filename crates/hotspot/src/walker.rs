use std::collections::BTreeMap;
use std::ops::Range;

use cupper_snapshot::{Memory, NativeUnwinder, Snapshot};

use crate::sites::Sites;
use crate::walk::Walk;
use crate::{Frame, Layout, Name, Outcome};

/// Walks snapshots of one JVM's threads. It numbers methods and stubs from zero as it meets them.
pub struct Walker<M> {
    pub(crate) sites: Sites<M>,
    /// The end and name of each routine, by its start.
    pub(crate) routines: BTreeMap<u64, (u64, String)>,
    /// Methods up to this compile id were compiled without `DebugNonSafepoints`, so that a sample in
    /// them may show the wrong inlined frames.
    pub last_coarse_compile_id: u32,
    /// Whether C2 has the fault JDK-8201516.
    pub(crate) may_have_scrambled_tables: bool,
}

impl<M: Memory + Clone> Walker<M> {
    /// A walker for the JVM that `memory` reads.
    pub fn new(memory: M, layout: Layout) -> Self {
        Self {
            sites: Sites::new(memory, layout),
            routines: BTreeMap::new(),
            last_coarse_compile_id: 0,
            may_have_scrambled_tables: false,
        }
    }

    /// Starts a batch of walks. The VM may have freed code and methods since the last batch, but
    /// none that the batch's snapshots refer to.
    pub fn begin_batch(&mut self) {
        self.sites.begin_batch();
    }

    /// Appends the frames of `snapshot` to `frames`, innermost first and at most `depth` of them.
    pub fn walk(
        &mut self,
        snapshot: &Snapshot,
        native: &mut impl NativeUnwinder,
        depth: usize,
        frames: &mut Vec<Frame>,
    ) -> Outcome {
        Walk::run(self, snapshot, native, depth, frames)
    }

    /// Gives methods that are met from now on the names of their source files.
    pub fn read_sources(&mut self) {
        self.sites.layout.method.reads_sources = true;
    }

    /// Names a routine that shares a blob with others.
    pub fn name_routine(&mut self, addresses: Range<u64>, name: String) {
        self.routines.insert(addresses.start, (addresses.end, name));
    }

    /// The names that were numbered since the last call, in order.
    pub fn take_new_names(&mut self) -> Vec<Name> {
        self.sites.names.take_new()
    }

    /// How many entries its caches hold.
    pub fn cached(&self) -> usize {
        self.sites.cached()
    }

    /// Empties the caches, and numbers names from zero again.
    pub fn forget(&mut self) {
        self.sites = Sites::new(self.sites.memory.clone(), self.sites.layout.clone());
    }
}
