//! Keeps the hooks of `malloc` and of pthread locks in all libraries, those that come later too.
//!
//! `dlopen` itself is not hooked, since it looks at who calls it. A library is caught when the VM
//! binds its first native method, or else within a second.

use std::ffi::{CStr, c_void};
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::Result;
use cupper_capture::{Note, Purpose, capture_own};
use jvmti_bindings::sys::jni::{JNIEnv, jmethodID, jthread};
use jvmti_bindings::sys::jvmti::{JVMTI_EVENT_NATIVE_METHOD_BIND, jvmtiCapabilities, jvmtiEnv};

use super::current::Current;
use super::{malloc, native_locks};
use crate::Agent;
use crate::contain::{callback, hook, lock};
use crate::imports::{self, Detour};
use crate::java::Java;

/// Whether the hooks of `malloc` and of locks are set, and as of how many loads of libraries all have them.
static STATE: Mutex<([bool; 2], Option<u64>)> = Mutex::new(([false; 2], None));

/// The function that a hook passes its calls on to.
pub struct Real(AtomicU64);

impl Real {
    pub const fn unknown() -> Self {
        Self(AtomicU64::new(0))
    }

    /// Finds the function that libraries get by `name`, if there is one.
    pub fn detour(&self, name: &'static CStr, hook: *const ()) -> Option<Detour> {
        if self.0.load(Ordering::Relaxed) == 0 {
            // SAFETY: a C string.
            self.0.store(
                unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) } as u64,
                Ordering::Release,
            );
        }
        Some(Detour { name, real: self.address(), hook: hook as u64 })
            .filter(|detour| detour.real != 0)
    }

    #[inline]
    pub fn address(&self) -> u64 {
        self.0.load(Ordering::Acquire)
    }
}

/// Defines a hook, and in a module of its name what redirects calls to it. The body has the real function.
macro_rules! detour {
    (fn $hook:ident($($argument:ident: $kind:ty),*) $(-> $result:ty)? = $name:literal, |$real:ident| $body:expr) => {
        mod $hook {
            pub static REAL: $crate::triggers::native::Real = $crate::triggers::native::Real::unknown();

            pub fn detour() -> Option<$crate::imports::Detour> {
                REAL.detour($name, super::$hook as *const ())
            }
        }

        unsafe extern "C-unwind" fn $hook($($argument: $kind),*) $(-> $result)? {
            // SAFETY: the function of that name has this type, is found before any call gets here, and
            // takes the caller's arguments.
            unsafe {
                let $real = std::mem::transmute::<u64, unsafe extern "C-unwind" fn($($kind),*) $(-> $result)?>($hook::REAL.address());
                $body
            }
        }
    };
}
pub(super) use detour;

pub fn set(agent: &Agent, wanted: [bool; 2]) -> Result<()> {
    let state = &mut *lock(&STATE);
    let before = std::mem::replace(&mut state.0, wanted);
    if before == wanted {
        return Ok(());
    }
    state.1 = redirect_groups([0, 1].map(|group| before[group] || wanted[group]), wanted);
    let _attached = Java::enter(agent);
    agent.jvmti.hold(jvmtiCapabilities::set_can_generate_native_method_bind_events, true)?;
    agent.jvmti.set_enabled(&[JVMTI_EVENT_NATIVE_METHOD_BIND], wanted.contains(&true))
}

/// Hooks the libraries that are new. It does not wait, since a library's constructor may get here.
pub fn catch_up() {
    if let Ok(mut state) = STATE.try_lock()
        && state.0.contains(&true)
        && state.1 != Some(imports::loads())
    {
        state.1 = redirect_groups(state.0, state.0);
    }
}

/// Returns the number of loads, unless some library is to be tried again.
fn redirect_groups(chosen: [bool; 2], is_on: [bool; 2]) -> Option<u64> {
    let loads = imports::loads();
    let are_done = [0, 1].map(|group| !chosen[group] || redirect(group, is_on[group]));
    (are_done == [true; 2]).then_some(loads)
}

fn redirect(group: usize, is_on: bool) -> bool {
    // An allocator must not get back into itself through a hook. libc's own use of it counts.
    let (allocator, libc) = (libc::malloc as *const () as u64, libc::getpid as *const () as u64);
    let is_spared = |addresses: &Range<u64>| {
        addresses.contains(&allocator) && (group == 1 || !addresses.contains(&libc))
    };
    let detours = if group == 0 { malloc::detours() } else { native_locks::detours() };
    // SAFETY: each hook calls its function, and returns what that does.
    unsafe { imports::redirect_all(&detours, is_on, is_spared) }
}

pub unsafe extern "system" fn on_bind(
    _: *mut jvmtiEnv,
    _: *mut JNIEnv,
    _: jthread,
    _: jmethodID,
    _: *mut c_void,
    _: *mut *mut c_void,
) {
    callback(|_| catch_up());
}

/// Takes a sample in the hook of the function `name`, and leaves `errno` as it is.
#[cold]
pub fn sample(
    current: &Current,
    purpose: Purpose,
    weight: u64,
    name: &str,
    numbers: [u64; 3],
) -> bool {
    let note = Note { numbers, text: name.as_bytes() };
    // SAFETY: it is this thread's `errno`.
    let (errno, before) = unsafe { (libc::__errno_location(), *libc::__errno_location()) };
    let is_taken =
        hook(|_| Some(current.sample(purpose, weight, |slot, tag| capture_own(slot, tag, note))));
    // SAFETY: likewise.
    unsafe { errno.write(before) };
    is_taken == Some(true)
}
