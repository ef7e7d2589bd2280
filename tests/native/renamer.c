// A native thread that changes its kernel name before each of two functions.

#include <jni.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <time.h>

static void spin(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    long end = now.tv_sec * 1000000000L + now.tv_nsec + 10000000;
    do {
        for (volatile int i = 0; i < 10000; i++) {
        }
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    } while (now.tv_sec * 1000000000L + now.tv_nsec < end);
}

void alpha(void) {
    spin();
}

void beta(void) {
    spin();
}

static void *run_requests(void *argument) {
    // It runs for longer than the interval of the scan that finds threads that the VM did not start.
    for (int request = 0; request < 70; request++) {
        prctl(PR_SET_NAME, "alpha-native");
        alpha();
        prctl(PR_SET_NAME, "beta-native");
        beta();
    }
    return argument;
}

JNIEXPORT void JNICALL Java_Renamer_runNativeThread(JNIEnv *jni, jclass class) {
    (void)jni;
    (void)class;
    pthread_t thread;
    if (pthread_create(&thread, NULL, run_requests, NULL) == 0) {
        pthread_join(thread, NULL);
    }
}
