/* For NativeCall.java: a frame that exceeds the 512 KB limit on a stack copy. */
#include <jni.h>

static void spin_in_native(volatile char *buffer) {
    for (volatile int i = 0; i < 200000000; i++) {
        buffer[i & 1023] = 1;
    }
}

static void use_large_frame(JNIEnv *env, jclass owner) {
    volatile char buffer[600 << 10];
    spin_in_native(buffer);
    (*env)->CallStaticVoidMethod(env, owner, (*env)->GetStaticMethodID(env, owner, "spinInJava", "()V"));
}

JNIEXPORT void JNICALL Java_NativeCall_run(JNIEnv *env, jclass owner) {
    use_large_frame(env, owner);
}
