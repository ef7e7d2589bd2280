/* The native halves of Jni.java and Epoll.java. */
#include <errno.h>
#include <jni.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <time.h>

JNIEXPORT void burn(long millis) {
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    long end = used.tv_sec * 1000 + used.tv_nsec / 1000000 + millis;
    while (used.tv_sec * 1000 + used.tv_nsec / 1000000 < end) {
        for (volatile int i = 0; i < 100000; i++) {
        }
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    }
}

JNIEXPORT void JNICALL Java_Jni_down(JNIEnv *env, jclass owner) {
    (*env)->CallStaticVoidMethod(env, owner, (*env)->GetStaticMethodID(env, owner, "up", "()V"));
    burn(300);
}

JNIEXPORT void *native_thread(void *result) {
    burn(2000);
    return result;
}

JNIEXPORT void JNICALL Java_Jni_runNativeThread(JNIEnv *env, jclass owner) {
    (void)env, (void)owner;
    pthread_t thread;
    if (pthread_create(&thread, NULL, native_thread, NULL) == 0) {
        pthread_join(thread, NULL);
    }
}

JNIEXPORT void JNICALL Java_Epoll_burn(JNIEnv *env, jclass owner, jint millis) {
    (void)env, (void)owner;
    burn(millis);
}

JNIEXPORT jboolean JNICALL Java_Epoll_isInterrupted(JNIEnv *env, jclass owner, jint millis) {
    (void)env, (void)owner;
    static int waiter = -1;
    if (waiter < 0) {
        waiter = epoll_create1(0);
    }
    struct epoll_event event;
    return epoll_wait(waiter, &event, 1, millis) < 0 && errno == EINTR;
}
