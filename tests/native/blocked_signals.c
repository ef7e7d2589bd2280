/* The native half of BlockedSignals.java. */
#define _GNU_SOURCE
#include <jni.h>
#include <pthread.h>
#include <signal.h>
#include <time.h>

static long get_cpu_millis(void) {
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return used.tv_sec * 1000 + used.tv_nsec / 1000000;
}

static void compute_with_signals_blocked(long millis) {
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &previous);
    for (long end = get_cpu_millis() + millis; get_cpu_millis() < end;) {
        for (volatile int i = 0; i < 100000; i++) {
        }
    }
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
}

static void *run_native_thread(void *millis) {
    pthread_setname_np(pthread_self(), "masked-native");
    compute_with_signals_blocked(*(jint *)millis);
    return NULL;
}

JNIEXPORT void JNICALL Java_BlockedSignals_computeWithSignalsBlocked(JNIEnv *env, jclass owner, jint millis) {
    (void)env, (void)owner;
    compute_with_signals_blocked(millis);
}

JNIEXPORT void JNICALL Java_BlockedSignals_computeOnNativeThread(JNIEnv *env, jclass owner, jint millis) {
    (void)env, (void)owner;
    pthread_t thread;
    if (pthread_create(&thread, NULL, run_native_thread, &millis) == 0) {
        pthread_join(thread, NULL);
    }
}
