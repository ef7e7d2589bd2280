//! Finds the libraries that are known to retry a system call after `EINTR`.

use std::sync::atomic::{AtomicU64, Ordering};

use cupper_capture::{Slot, set_retrying_libraries};

use crate::{imports, threads};

/// Parts of the file names of the JDK's I/O libraries, and of Netty's native transports.
const NAMES: [&str; 3] = ["/libnio.so", "/libnet.so", "netty_transport_native"];

/// Tells the handler of those that have been loaded since the last call.
pub fn update() {
    static SEEN_LOAD_COUNT: AtomicU64 = AtomicU64::new(0);
    let load_count = imports::loads();
    if SEEN_LOAD_COUNT.swap(load_count, Ordering::Relaxed) == load_count {
        return;
    }
    let libraries =
        imports::find_address_ranges(|path| NAMES.iter().any(|name| path.contains(name)));
    if set_retrying_libraries(&libraries) {
        // A call from a new one may have deferred its thread's samples meanwhile.
        (0..threads::slots_made()).map_while(Slot::at).for_each(Slot::end_deferral);
    }
}
