/* The native loops of Hostile.java. */
#include <jni.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static void *volatile sink;

JNIEXPORT void JNICALL Java_Hostile_malloc(JNIEnv *env, jclass owner, jint times) {
    (void)env, (void)owner;
    for (int i = 0; i < times; i++) {
        sink = malloc(64);
        free(sink);
    }
}

JNIEXPORT void JNICALL Java_Hostile_mutex(JNIEnv *env, jclass owner, jint times) {
    (void)env, (void)owner;
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    for (int i = 0; i < times; i++) {
        pthread_mutex_lock(&mutex);
        for (volatile int work = 0; work < 200; work++) {
        }
        pthread_mutex_unlock(&mutex);
    }
}

JNIEXPORT void JNICALL Java_Hostile_fault(JNIEnv *env, jclass owner, jint times) {
    (void)env, (void)owner;
    const long page = sysconf(_SC_PAGESIZE);
    volatile char *memory = mmap(NULL, times * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise((void *)memory, times * page, MADV_NOHUGEPAGE);
    for (int i = 0; i < times; i++) {
        memory[i * page] = 1;
    }
    munmap((void *)memory, times * page);
}
