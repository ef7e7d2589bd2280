//! The little of JVMTI and JNI that the agent uses.

use std::ffi::{CStr, CString, c_char};
use std::ptr::null_mut;
use std::sync::OnceLock;

use anyhow::{Context, Result, ensure};
use jvmti_bindings::sys::jni::{
    JNI_EDETACHED, JNI_OK, JNIEnv, JNINativeInterface_, JavaVM, jclass, jfieldID, jthread,
};
use jvmti_bindings::sys::jvmti::{
    JVMTI_DISABLE, JVMTI_ENABLE, JVMTI_EVENT_DYNAMIC_CODE_GENERATED, JVMTI_VERSION_1_2,
    jvmtiCapabilities, jvmtiEnv, jvmtiError, jvmtiEvent, jvmtiEventCallbacks, jvmtiExtensionEvent,
    jvmtiFrameInfo, jvmtiThreadGroupInfo, jvmtiThreadInfo,
};
use jvmti_bindings::{jni_call, jvm_call, mutf8};

/// Calls a JVMTI function, and yields whether it succeeded as a `Result`.
macro_rules! call {
    ($jvmti:expr, $function:ident $(, $argument:expr)*) => {{
        let env = $jvmti.env as *mut jvmtiEnv;
        let error = (*(*env).functions).$function.map(|function| function(env $(, $argument)*));
        (error == Some(jvmtiError::NONE)).then_some(()).with_context(|| format!("the JVM refused {}: {error:?}", stringify!($function)))
    }};
}

/// A JVMTI environment, which any thread may use and which is never disposed of.
pub struct Jvmti {
    vm: usize,
    env: usize,
    thread_fields: OnceLock<Option<ThreadFields>>,
}

/// A VM takes attach requests a little before it offers JVMTI to them.
#[derive(Debug, thiserror::Error)]
#[error("the JVM is still starting")]
pub struct TooEarly;

/// Field ids of `java.lang.Thread`.
struct ThreadFields {
    eetop: usize,
    tid: usize,
    /// From JDK 14 on.
    interrupted: Option<usize>,
}

/// What a `java.lang.Thread` says of itself.
pub struct ThreadObject {
    pub name: String,
    /// The name of its group and of that one's parent, if they were asked for.
    pub groups: [String; 2],
    pub id: u64,
    /// The address of its `JavaThread`.
    pub vm_thread: u64,
}

impl Jvmti {
    /// # Safety
    /// `vm` must come from the JVM.
    pub unsafe fn new(vm: *mut JavaVM) -> Result<Self> {
        let mut env = null_mut();
        // SAFETY: by the caller's promise.
        let status = unsafe { jvm_call!(vm, GetEnv, &mut env, JVMTI_VERSION_1_2) };
        ensure!(status != JNI_EDETACHED, TooEarly);
        ensure!(status == JNI_OK, "this JVM has no JVMTI");
        let jvmti = Self { vm: vm as usize, env: env as usize, thread_fields: OnceLock::new() };
        jvmti.hold(jvmtiCapabilities::set_can_generate_garbage_collection_events, true)?;
        if jvmti.version() >= 28 {
            // Without it, the VM drops the allocation samples of value objects.
            jvmti.hold(jvmtiCapabilities::set_can_support_value_objects, true)?;
        }
        Ok(jvmti)
    }

    /// Takes the capability that `set` sets, or gives it back.
    pub fn hold(&self, set: fn(&mut jvmtiCapabilities, bool), is_held: bool) -> Result<()> {
        let mut capabilities = jvmtiCapabilities::default();
        set(&mut capabilities, true);
        // SAFETY: the environment is valid, and the pointer is to a local.
        unsafe {
            if is_held {
                call!(self, AddCapabilities, &capabilities)
            } else {
                call!(self, RelinquishCapabilities, &capabilities)
            }
        }
    }

    /// The JDK's feature release from 9 on, and 1 before.
    pub fn version(&self) -> i32 {
        let mut version = 0;
        // SAFETY: the environment is valid, and the pointer is to a local.
        let _ = unsafe { call!(self, GetVersionNumber, &mut version) };
        version >> 16 & 0xfff
    }

    pub fn vm(&self) -> *mut JavaVM {
        self.vm as *mut JavaVM
    }

    pub fn listen(&self, callbacks: &jvmtiEventCallbacks, events: &[jvmtiEvent]) -> Result<()> {
        // SAFETY: the environment is valid, and the JVM copies as much of the table as it knows.
        unsafe { call!(self, SetEventCallbacks, callbacks, size_of_val(callbacks) as i32) }?;
        self.set_enabled(events, true)
    }

    pub fn set_enabled(&self, events: &[jvmtiEvent], is_enabled: bool) -> Result<()> {
        let mode = if is_enabled { JVMTI_ENABLE } else { JVMTI_DISABLE };
        // SAFETY: the environment is valid.
        events.iter().try_for_each(|&event| unsafe {
            call!(self, SetEventNotificationMode, mode, event, null_mut())
        })
    }

    /// Listens to one of HotSpot's own events, or with no callback stops.
    ///
    /// # Safety
    /// `callback` must take that event's arguments.
    pub unsafe fn listen_to_extension(
        &self,
        name: &str,
        callback: Option<jvmtiExtensionEvent>,
    ) -> Result<()> {
        let (mut count, mut events, mut index) = (0, null_mut(), None);
        // SAFETY: on success the JVM has allocated `count` descriptions, all parts of which are ours to free.
        unsafe {
            call!(self, GetExtensionEvents, &mut count, &mut events)?;
            for event in (0..count as usize).map(|place| &*events.add(place)) {
                index = index.or((self.take_text(event.id).as_deref() == Some(name))
                    .then_some(event.extension_event_index));
                self.take_text(event.short_description);
                (0..event.param_count as usize)
                    .for_each(|place| _ = self.take_text((*event.params.add(place)).name));
                let _ = call!(self, Deallocate, event.params.cast());
            }
            let _ = call!(self, Deallocate, events.cast());
            let index = index.with_context(|| format!("this JVM has no event {name}"))?;
            call!(self, SetExtensionEventCallback, index, callback)?;
            self.set_enabled(&[index as jvmtiEvent], callback.is_some())
        }
    }

    /// # Safety
    /// The JVM must have allocation sampling, which older tables of functions have no entry for.
    pub unsafe fn set_heap_sampling_interval(&self, bytes: i32) -> Result<()> {
        // SAFETY: by the caller's promise.
        unsafe { call!(self, SetHeapSamplingInterval, bytes) }
    }

    /// One that the JVM was started with.
    pub fn property(&self, name: &str) -> Option<String> {
        let (name, mut value) = (CString::new(name).ok()?, null_mut());
        // SAFETY: a C string, and on success the value is ours to free.
        unsafe {
            call!(self, GetSystemProperty, name.as_ptr(), &mut value)
                .ok()
                .and_then(|()| self.take_text(value))
        }
    }

    /// Runs `work` while this thread alone has JNI's functions as `patch` leaves them.
    ///
    /// # Safety
    /// `jni` must be the current thread's, and the new functions must do what the old ones do.
    pub unsafe fn with_own_jni<T>(
        &self,
        jni: *mut JNIEnv,
        patch: impl FnOnce(*mut JNINativeInterface_),
        work: impl FnOnce() -> T,
    ) -> Result<T> {
        let mut table = null_mut();
        // SAFETY: an environment is a pointer to its table. On success the JVM has made a copy, which is
        // ours to free.
        unsafe {
            call!(self, GetJNIFunctionTable, &mut table)?;
            patch(table);
            let own = jni.replace(table);
            let result = work();
            jni.write(own);
            call!(self, Deallocate, table.cast()).map(|()| result)
        }
    }

    /// Runs `work` with a name such as `java/lang/String` or `[I`.
    ///
    /// # Safety
    /// `class` must be a reference to a class that is valid on the current thread.
    #[inline]
    pub unsafe fn with_class_name<T>(
        &self,
        class: jclass,
        work: impl FnOnce(&[u8]) -> T,
    ) -> Option<T> {
        let mut signature = null_mut();
        // SAFETY: by the caller's promise, and on success the signature is a C string that is ours to free.
        unsafe {
            call!(self, GetClassSignature, class, &mut signature, null_mut()).ok()?;
            let result = match CStr::from_ptr(signature).to_bytes() {
                [b'L', name @ .., b';'] => work(name),
                name => work(name),
            };
            let _ = call!(self, Deallocate, signature.cast());
            Some(result)
        }
    }

    /// A new local reference to the current thread, which may be a virtual one.
    #[inline]
    pub fn current_thread(&self) -> Option<jthread> {
        let mut thread = null_mut();
        // SAFETY: the environment is valid, and the pointer is to a local.
        unsafe { call!(self, GetCurrentThread, &mut thread) }.ok().map(|()| thread)
    }

    /// The id of `thread`, whatever its class makes of `getId`, or zero before the VM has started.
    ///
    /// # Safety
    /// `jni` must be the current thread's, and `thread` a reference to a thread that is valid there.
    #[inline]
    pub unsafe fn id_of(&self, jni: *mut JNIEnv, thread: jthread) -> u64 {
        let Some(Some(fields)) = self.thread_fields.get() else { return 0 };
        // SAFETY: by the caller's promise.
        unsafe { jni_call!(jni, GetLongField, thread, fields.tid as jfieldID) as u64 }
    }

    /// The class of the code that is loading a library on this thread, as a new local reference.
    pub fn loading_class(&self) -> Option<jclass> {
        let (mut frames, mut count) = ([jvmtiFrameInfo::default(); 32], 0);
        // SAFETY: the pointers are to locals, and each frame that is filled has a method.
        unsafe {
            call!(
                self,
                GetStackTrace,
                null_mut(),
                0,
                frames.len() as i32,
                frames.as_mut_ptr(),
                &mut count
            )
            .ok()?;
            let mut classes = frames[..count as usize].iter().filter_map(|frame| {
                let mut class = null_mut();
                call!(self, GetMethodDeclaringClass, frame.method, &mut class).ok().map(|()| class)
            });
            classes.find(|&class| {
                self.with_class_name(class, |name| name == b"java/lang/System") == Some(true)
            })?;
            classes.next()
        }
    }

    pub fn collect(&self) -> Result<()> {
        // SAFETY: the environment is valid.
        unsafe { call!(self, ForceGarbageCollection) }
    }

    /// Returns the JNI field ids of `Thread.eetop` and `Thread.interrupted`, if the JDK has both.
    pub fn get_thread_field_ids(&self) -> Option<(u64, u64)> {
        let fields = self.thread_fields.get()?.as_ref()?;
        Some((fields.eetop as u64, fields.interrupted? as u64))
    }

    /// Has the VM report again all code that it has generated for itself.
    pub fn report_generated_code(&self) -> Result<()> {
        // SAFETY: the environment is valid.
        unsafe { call!(self, GenerateEvents, JVMTI_EVENT_DYNAMIC_CODE_GENERATED) }
    }

    /// All platform threads that Java code can see.
    ///
    /// # Safety
    /// `jni` must be the current thread's.
    pub unsafe fn all_threads(&self, jni: *mut JNIEnv, with_groups: bool) -> Vec<ThreadObject> {
        // SAFETY: by the caller's promise, and each reference is ours to free.
        let describe = |thread| unsafe {
            let described = self.thread(jni, thread, with_groups);
            jni_call!(jni, DeleteLocalRef, thread);
            described
        };
        self.thread_references().into_iter().filter_map(describe).collect()
    }

    /// The object of the `JavaThread` at `address`. It leaves a local reference to every thread.
    ///
    /// # Safety
    /// `jni` must be the current thread's.
    pub unsafe fn find_thread(&self, jni: *mut JNIEnv, address: u64) -> Option<jthread> {
        let eetop = self.thread_fields.get()?.as_ref()?.eetop as jfieldID;
        // SAFETY: by the caller's promise, and the field is a thread's.
        self.thread_references().into_iter().find(
            |&thread| unsafe { jni_call!(jni, GetLongField, thread, eetop) } as u64 == address,
        )
    }

    fn thread_references(&self) -> Vec<jthread> {
        let (mut count, mut threads) = (0, null_mut());
        // SAFETY: on success the JVM has allocated an array of `count` local references.
        unsafe {
            if call!(self, GetAllThreads, &mut count, &mut threads).is_err() || threads.is_null() {
                return Vec::new();
            }
            let references = std::slice::from_raw_parts(threads, count as usize).to_vec();
            let _ = call!(self, Deallocate, threads.cast());
            references
        }
    }

    /// Returns when `thread` has been to a safepoint poll.
    ///
    /// # Safety
    /// `thread` must be a reference that is valid on the current thread.
    pub unsafe fn await_poll(&self, thread: jthread) -> Result<()> {
        let (mut frame, mut count) = (jvmtiFrameInfo::default(), 0);
        // SAFETY: by the caller's promise, and no frame is asked for.
        unsafe { call!(self, GetStackTrace, thread, 0, 0, &mut frame, &mut count) }
    }

    /// Describes `thread`, once the VM is live.
    ///
    /// # Safety
    /// `jni` must be the current thread's, and `thread` a reference that is valid there.
    pub unsafe fn thread(
        &self,
        jni: *mut JNIEnv,
        thread: jthread,
        with_groups: bool,
    ) -> Option<ThreadObject> {
        let mut info = jvmtiThreadInfo::default();
        // SAFETY: by the caller's promise; on success the name and two references are ours to free.
        unsafe {
            call!(self, GetThreadInfo, thread, &mut info).ok()?;
            let (name, mut group) = (self.take_text(info.name), info.thread_group);
            let groups = [(); 2].map(|()| {
                let mut info = jvmtiThreadGroupInfo::default();
                let is_told =
                    with_groups && call!(self, GetThreadGroupInfo, group, &mut info).is_ok();
                jni_call!(jni, DeleteLocalRef, std::mem::replace(&mut group, info.parent));
                is_told.then(|| self.take_text(info.name)).flatten().unwrap_or_default()
            });
            jni_call!(jni, DeleteLocalRef, group);
            jni_call!(jni, DeleteLocalRef, info.context_class_loader);
            // Not `get_or_init`: a thread must not wait for one that may be stopped in a JNI call.
            if self.thread_fields.get().is_none() {
                let _ = self.thread_fields.set(ThreadFields::find(jni));
            }
            let fields = self.thread_fields.get()?.as_ref()?;
            let long =
                |field: usize| jni_call!(jni, GetLongField, thread, field as jfieldID) as u64;
            Some(ThreadObject {
                name: name?,
                groups,
                id: long(fields.tid),
                vm_thread: long(fields.eetop),
            })
        }
    }

    /// # Safety
    /// `text` must be null, or a string that this environment has allocated.
    unsafe fn take_text(&self, text: *mut c_char) -> Option<String> {
        // SAFETY: by the caller's promise.
        unsafe {
            let copy = (!text.is_null()).then(|| mutf8::decode_cstr_lossy(CStr::from_ptr(text)));
            let _ = call!(self, Deallocate, text.cast());
            copy
        }
    }
}

impl ThreadFields {
    unsafe fn find(jni: *mut JNIEnv) -> Option<Self> {
        // SAFETY: `jni` is the current thread's. A failed look-up leaves an exception, which is cleared.
        unsafe {
            let found = |pointer: usize| (jni_call!(jni, ExceptionCheck) == 0).then_some(pointer);
            let fields = found(jni_call!(jni, FindClass, c"java/lang/Thread".as_ptr()) as usize)
                .and_then(|class| {
                    let field = |name: &CStr, kind: &CStr| {
                        found(jni_call!(jni, GetFieldID, class as _, name.as_ptr(), kind.as_ptr())
                            as usize)
                    };
                    Some(Self {
                        eetop: field(c"eetop", c"J")?,
                        tid: field(c"tid", c"J")?,
                        interrupted: field(c"interrupted", c"Z"),
                    })
                });
            jni_call!(jni, ExceptionClear);
            fields
        }
    }
}
