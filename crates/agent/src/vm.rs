//! Finds out what JVM has loaded us.

use std::ffi::{CStr, CString};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU8, Ordering};

use anyhow::Result;
use cupper_capture::LiveMemory;
use cupper_hotspot::{Layout, Unsupported, VmStructs};
use cupper_snapshot::{Heap, VirtualThreads};
use jvmti_bindings::sys::jni::JavaVM;

/// The name of this library's file, as its frames have it.
pub static OWN_LIBRARY: LazyLock<String> = LazyLock::new(|| {
    let path = library_at(library_at as *const () as u64).unwrap_or_default();
    path.to_string_lossy().rsplit('/').next().unwrap_or_default().into()
});

/// A JVM that we understand.
pub struct Vm {
    pub java_vm: *mut JavaVM,
    pub address_in_libjvm: u64,
    pub memory: LiveMemory,
    pub layout: Layout,
    pub structs: VmStructs,
    debug_non_safepoints: u64,
}

/// What can only be learnt once the VM has started.
pub struct Live {
    pub heap: Option<Heap>,
    pub virtual_threads: Option<&'static VirtualThreads>,
}

impl Live {
    pub fn inspect(structs: &VmStructs, memory: &LiveMemory, layout: &Layout) -> Self {
        let virtual_threads = cupper_hotspot::virtual_threads(structs, memory, layout)
            .map(|fields| &*Box::leak(Box::new(fields)));
        virtual_threads.inspect(|fields| cupper_capture::describe_virtual_threads(fields));
        Self { heap: cupper_hotspot::heap(structs, memory), virtual_threads }
    }
}

impl Vm {
    /// # Safety
    /// `java_vm` must come from the JVM.
    pub unsafe fn inspect(java_vm: *mut JavaVM) -> Result<Self> {
        // SAFETY: by the caller's promise.
        let address_in_libjvm = unsafe { address_in_libjvm(java_vm) };
        let symbol = |name: &str| exported(address_in_libjvm, name);
        symbol("gHotSpotVMStructs")
            .ok_or_else(|| Unsupported("itself as HotSpot does, in gHotSpotVMStructs".into()))?;
        let memory = LiveMemory::guard()
            .map_err(|_| anyhow::anyhow!("this JVM has no handler of SIGSEGV to share"))?;
        let structs = VmStructs::read(&memory, symbol)?;
        Ok(Self {
            java_vm,
            address_in_libjvm,
            memory,
            layout: Layout::new(&structs)?,
            debug_non_safepoints: structs.flag_address(&memory, "DebugNonSafepoints")?,
            structs,
        })
    }

    /// Makes the compilers note the inlined methods at every instruction, not only at safepoints.
    /// Returns whether they did so already.
    pub fn record_inlining_everywhere(&self) -> bool {
        // SAFETY: the VM's own table gave this as the address of a `bool` variable.
        unsafe { AtomicU8::from_ptr(self.debug_non_safepoints as *mut u8) }
            .swap(1, Ordering::Relaxed)
            != 0
    }
}

/// # Safety
/// `java_vm` must come from the JVM.
pub unsafe fn address_in_libjvm(java_vm: *mut JavaVM) -> u64 {
    // SAFETY: the JVM's table of functions, by the caller's promise.
    unsafe { (**java_vm).GetEnv as usize as u64 }
}

/// The address of `name` in the library that holds `address`.
pub fn exported(address: u64, name: &str) -> Option<u64> {
    let name = CString::new(name).ok()?;
    // SAFETY: both are C strings, and the handle is to a library that is loaded.
    let symbol = unsafe {
        let handle =
            libc::dlopen(library_at(address)?.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        (!handle.is_null()).then(|| libc::dlsym(handle, name.as_ptr()))?
    };
    (!symbol.is_null()).then_some(symbol as u64)
}

/// The name under which the library that holds `address` was loaded.
pub fn library_at(address: u64) -> Option<CString> {
    // SAFETY: `dladdr` fills `library` if it succeeds.
    unsafe {
        let mut library: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(address as *const _, &mut library) != 0)
            .then(|| CStr::from_ptr(library.dli_fname).into())
    }
}
