//! The JNI that the agent uses. No call leaves an exception pending.

use std::ffi::CStr;
use std::ptr::null_mut;

use anyhow::{Context, Result, anyhow};
use jvmti_bindings::sys::jni::{
    JNI_OK, JNI_VERSION_1_6, JNIEnv, JavaVM, JavaVMAttachArgs, jfieldID, jmethodID, jobject, jvalue,
};
use jvmti_bindings::{jni_call, jvm_call, mutf8};

use crate::Agent;

/// The current thread, for as long as it is attached to the VM.
pub struct Java {
    pub jni: *mut JNIEnv,
    /// To detach from, if it was attached for this.
    vm: Option<*mut JavaVM>,
}

/// A reference that is not null. It must not be used after the [`Java::scope`] that made it, unless it
/// is [global](Java::global).
#[derive(Clone, Copy)]
pub struct Object(usize);

/// A field of an object.
#[derive(Clone, Copy)]
pub struct Field(usize);

/// A method that returns an object.
#[derive(Clone, Copy)]
pub struct Getter(jmethodID);

/// Calls a JNI function that returns a pointer.
macro_rules! checked {
    ($java:expr, $function:ident $(, $argument:expr)*) => {{
        let result = jni_call!($java.jni, $function $(, $argument)*);
        jni_call!($java.jni, ExceptionClear);
        (!result.is_null()).then_some(result)
    }};
}

impl Java {
    /// # Safety
    /// `jni` must be the current thread's.
    pub unsafe fn of(jni: *mut JNIEnv) -> Self {
        Self { jni, vm: None }
    }

    /// Attaches the current thread if it is no Java thread. Nothing until the VM has started.
    pub fn enter(agent: &Agent) -> Option<Self> {
        agent.live.get()?;
        let (vm, mut jni) = (agent.jvmti.vm(), null_mut());
        // SAFETY: `vm` is the JVM's, and the pointer is to a local.
        if unsafe { jvm_call!(vm, GetEnv, &mut jni, JNI_VERSION_1_6) } == JNI_OK {
            return Some(Self { jni: jni.cast(), vm: None });
        }
        let mut arguments = JavaVMAttachArgs {
            version: JNI_VERSION_1_6,
            name: c"cupper".as_ptr().cast_mut(),
            group: null_mut(),
        };
        // SAFETY: `vm` is the JVM's, and both pointers are to locals.
        let status = unsafe {
            jvm_call!(vm, AttachCurrentThreadAsDaemon, &mut jni, (&raw mut arguments).cast())
        };
        (status == JNI_OK).then(|| Self { vm: Some(vm), jni: jni.cast() })
    }

    /// Likewise, once the VM has started.
    pub fn attach(agent: &Agent) -> Option<Self> {
        agent.live.wait();
        Self::enter(agent)
    }

    /// Frees the references that `work` makes.
    pub fn scope<T>(&self, work: impl FnOnce() -> Option<T>) -> Option<T> {
        const USUAL_REFERENCES: i32 = 64;
        // SAFETY: this thread's environment, and the frame that is popped is the one that was pushed.
        unsafe {
            (jni_call!(self.jni, PushLocalFrame, USUAL_REFERENCES) == JNI_OK).then(|| {
                let result = work();
                jni_call!(self.jni, PopLocalFrame, null_mut());
                result
            })?
        }
    }

    /// Makes room for that many more references.
    pub fn reserve(&self, references: usize) -> Option<()> {
        // SAFETY: this thread's environment.
        (unsafe { jni_call!(self.jni, EnsureLocalCapacity, references as i32) } == JNI_OK)
            .then_some(())
    }

    /// Also initialises it.
    pub fn class(&self, name: &CStr) -> Option<Object> {
        // SAFETY: this thread's environment, and a C string.
        unsafe { checked!(self, FindClass, name.as_ptr()) }.and_then(Object::of)
    }

    pub fn getter(&self, class: Object, name: &CStr, descriptor: &CStr) -> Option<Getter> {
        // SAFETY: this thread's environment, a reference, and C strings.
        unsafe { checked!(self, GetMethodID, class.raw(), name.as_ptr(), descriptor.as_ptr()) }
            .map(Getter)
    }

    pub fn static_method(&self, class: Object, name: &CStr, descriptor: &CStr) -> Option<Getter> {
        // SAFETY: this thread's environment, a reference, and C strings.
        unsafe {
            checked!(self, GetStaticMethodID, class.raw(), name.as_ptr(), descriptor.as_ptr())
        }
        .map(Getter)
    }

    /// # Safety
    /// `class` must have the static method, and `arguments` must fit it.
    pub unsafe fn call_static(
        &self,
        class: Object,
        method: Getter,
        arguments: &[jvalue],
    ) -> Option<Object> {
        // SAFETY: by the caller's promise.
        unsafe {
            checked!(self, CallStaticObjectMethodA, class.raw(), method.0, arguments.as_ptr())
        }
        .and_then(Object::of)
    }

    /// # Safety
    /// The class of `object` must have the method, and that must take nothing.
    pub unsafe fn call(&self, object: Object, getter: Getter) -> Option<Object> {
        // SAFETY: by the caller's promise.
        unsafe { checked!(self, CallObjectMethodA, object.raw(), getter.0, null_mut()) }
            .and_then(Object::of)
    }

    /// # Safety
    /// `array` must be an array of objects.
    pub unsafe fn length(&self, array: Object) -> usize {
        // SAFETY: by the caller's promise.
        unsafe { jni_call!(self.jni, GetArrayLength, array.raw()) as usize }
    }

    /// # Safety
    /// `array` must be an array of objects.
    pub unsafe fn element(&self, array: Object, index: usize) -> Option<Object> {
        // SAFETY: by the caller's promise.
        unsafe { checked!(self, GetObjectArrayElement, array.raw(), index as i32) }
            .and_then(Object::of)
    }

    /// What a field of `object` holds, if it has one of that name and type.
    pub fn get(&self, object: Object, name: &CStr, descriptor: &CStr) -> Option<Object> {
        let field = self.field(self.class_of(object)?, name, descriptor)?;
        // SAFETY: it is a field of the object's own class.
        unsafe { self.object_in(object, field) }
    }

    pub fn is_instance(&self, object: Object, class: Object) -> bool {
        // SAFETY: this thread's environment, and two references.
        unsafe { jni_call!(self.jni, IsInstanceOf, object.raw(), class.raw()) != 0 }
    }

    pub fn field(&self, class: Object, name: &CStr, descriptor: &CStr) -> Option<Field> {
        // SAFETY: this thread's environment, a reference, and C strings.
        let field =
            unsafe { checked!(self, GetFieldID, class.raw(), name.as_ptr(), descriptor.as_ptr()) };
        field.map(|field| Field(field as usize))
    }

    /// # Safety
    /// `object` must have the field, and that must hold a reference.
    #[inline]
    pub unsafe fn object_in(&self, object: Object, field: Field) -> Option<Object> {
        // SAFETY: by the caller's promise.
        Object::of(unsafe {
            jni_call!(self.jni, GetObjectField, object.raw(), field.0 as jfieldID)
        })
    }

    #[inline]
    pub fn class_of(&self, object: Object) -> Option<Object> {
        // SAFETY: this thread's environment, and a reference.
        Object::of(unsafe { jni_call!(self.jni, GetObjectClass, object.raw()) })
    }

    /// A reference that any thread may use, until it is given to [`release`](Self::release).
    pub fn global(&self, object: Object) -> Option<Object> {
        // SAFETY: this thread's environment, and a reference.
        Object::of(unsafe { jni_call!(self.jni, NewGlobalRef, object.raw()) })
    }

    /// # Safety
    /// `global` must be such a reference, and must not be used again.
    pub unsafe fn release(&self, global: Object) {
        // SAFETY: by the caller's promise.
        unsafe { jni_call!(self.jni, DeleteGlobalRef, global.raw()) }
    }

    /// Runs `work` while holding the monitor of `object`.
    pub fn synchronized<T>(&self, object: Object, work: impl FnOnce() -> T) -> Option<T> {
        // SAFETY: any object has a monitor, and this thread leaves only one that it has entered.
        unsafe {
            (jni_call!(self.jni, MonitorEnter, object.raw()) == 0).then_some(())?;
            let result = work();
            jni_call!(self.jni, MonitorExit, object.raw());
            Some(result)
        }
    }

    pub fn string(&self, text: &str) -> Result<Object> {
        let text = mutf8::encode_cstring(text);
        // SAFETY: this thread's environment, and a C string in the JVM's encoding.
        unsafe { checked!(self, NewStringUTF, text.as_ptr()) }
            .and_then(Object::of)
            .context("the Java heap is full")
    }

    /// # Safety
    /// `string` must be one.
    pub unsafe fn text(&self, string: Object) -> Option<String> {
        // SAFETY: by the caller's promise, and the characters are copied before they are released.
        unsafe {
            let characters = checked!(self, GetStringUTFChars, string.raw(), null_mut())?;
            let text = mutf8::decode_cstr_lossy(CStr::from_ptr(characters));
            jni_call!(self.jni, ReleaseStringUTFChars, string.raw(), characters);
            Some(text)
        }
    }

    /// Calls a method that returns an object or nothing. With no `object`, it is a static one or a
    /// constructor. What it throws is the error.
    ///
    /// # Safety
    /// `object` must be of `class`, and `arguments` must fit `descriptor`.
    pub unsafe fn invoke(
        &self,
        (class, object): (&CStr, Option<Object>),
        name: &CStr,
        descriptor: &CStr,
        arguments: &[jvalue],
    ) -> Result<Option<Object>> {
        let missing =
            || format!("this JVM lacks {}.{}", class.to_string_lossy(), name.to_string_lossy());
        let class = self.class(class).with_context(missing)?.raw();
        let (is_new, is_void) = (name == c"<init>", descriptor.to_bytes().ends_with(b")V"));
        let (name, descriptor, arguments, jni) =
            (name.as_ptr(), descriptor.as_ptr(), arguments.as_ptr(), self.jni);
        // SAFETY: by the caller's promise, and each method is called as what it is.
        unsafe {
            let method = if object.is_some() || is_new {
                checked!(self, GetMethodID, class, name, descriptor)
            } else {
                checked!(self, GetStaticMethodID, class, name, descriptor)
            };
            let (method, mut result) = (method.with_context(missing)?, null_mut());
            match (object.map(Object::raw), is_void) {
                _ if is_new => result = jni_call!(jni, NewObjectA, class, method, arguments),
                (Some(object), true) => jni_call!(jni, CallVoidMethodA, object, method, arguments),
                (Some(object), false) => {
                    result = jni_call!(jni, CallObjectMethodA, object, method, arguments)
                }
                (None, true) => jni_call!(jni, CallStaticVoidMethodA, class, method, arguments),
                (None, false) => {
                    result = jni_call!(jni, CallStaticObjectMethodA, class, method, arguments)
                }
            }
            let Some(thrown) = checked!(self, ExceptionOccurred).and_then(Object::of) else {
                return Ok(Object::of(result));
            };
            let describe = self
                .class_of(thrown)
                .and_then(|class| self.getter(class, c"toString", c"()Ljava/lang/String;"));
            let text = describe.and_then(|describe| self.text(self.call(thrown, describe)?));
            Err(anyhow!(text.unwrap_or("an exception".into())))
        }
    }
}

impl Field {
    /// Returns the value of the `jfieldID`.
    pub fn get_id(self) -> u64 {
        self.0 as u64
    }
}

impl Object {
    pub fn of(reference: jobject) -> Option<Self> {
        (!reference.is_null()).then_some(Self(reference as usize))
    }

    pub fn raw(self) -> jobject {
        self.0 as jobject
    }

    pub fn argument(self) -> jvalue {
        jvalue { l: self.raw() }
    }

    /// Where the VM keeps the object's address.
    pub fn handle(self) -> u64 {
        self.0 as u64
    }
}

impl Drop for Java {
    fn drop(&mut self) {
        if let Some(vm) = self.vm {
            // SAFETY: this thread was attached for `self`, so it has no Java frames.
            unsafe { jvm_call!(vm, DetachCurrentThread) };
            crate::own_thread::unguard_stack();
        }
    }
}
