/* The native half of Natives.java. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <jni.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define STEP(name) JNIEXPORT jlong JNICALL Java_Natives_##name(void)

static void *volatile sink;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;

static long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

/* Returns the bytes. */
STEP(leak) {
    for (int i = 0; i < 50000; i++) {
        sink = malloc(4000);
    }
    return 50000L * 4000;
}

/* Returns the bytes, all of which it frees. */
STEP(churn) {
    for (int i = 0; i < 100000; i++) {
        sink = calloc(10, 100);
        sink = realloc(sink, 3000);
        free(sink);
    }
    return 100000L * 4000;
}

static void *hold(void *result) {
    for (int i = 0; i < 100; i++) {
        pthread_mutex_lock(&mutex);
        usleep(2000);
        pthread_mutex_unlock(&mutex);
        pthread_rwlock_wrlock(&rwlock);
        usleep(2000);
        pthread_rwlock_unlock(&rwlock);
    }
    return result;
}

/* Returns the nanoseconds that this thread has waited. */
STEP(contend) {
    pthread_t holder;
    long waited = 0;
    pthread_create(&holder, NULL, hold, NULL);
    while (pthread_tryjoin_np(holder, NULL) != 0) {
        long start = now();
        pthread_mutex_lock(&mutex);
        pthread_mutex_unlock(&mutex);
        pthread_rwlock_rdlock(&rwlock);
        pthread_rwlock_unlock(&rwlock);
        waited += now() - start;
        usleep(500);
    }
    return waited;
}

/* Returns the pages that it has touched. */
STEP(fault) {
    const long pages = 20000, page = sysconf(_SC_PAGESIZE);
    volatile char *memory = mmap(NULL, pages * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise((void *)memory, pages * page, MADV_NOHUGEPAGE);
    for (long i = 0; i < pages; i++) {
        memory[i * page] = 1;
    }
    munmap((void *)memory, pages * page);
    return pages;
}

/* Waits 1,000 times, and returns how many of those were interrupted. */
STEP(nap) {
    int waiter = epoll_create1(0), interrupted = 0;
    struct epoll_event event;
    for (int i = 0; i < 1000; i++) {
        interrupted += epoll_wait(waiter, &event, 1, 1) < 0 && errno == EINTR;
    }
    return interrupted;
}

/* Returns the nanoseconds of CPU time that it has taken, nearly all in the kernel. */
STEP(readZeroes) {
    static char buffer[1 << 20];
    int zeroes = open("/dev/zero", O_RDONLY);
    struct timespec before, after;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &before);
    for (long end = now() + 500000000; now() < end && read(zeroes, buffer, sizeof buffer) > 0;) {
    }
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &after);
    return (after.tv_sec - before.tv_sec) * 1000000000 + after.tv_nsec - before.tv_nsec;
}

JNIEXPORT jboolean JNICALL Java_Natives_isHooked(void) {
    return (void *)aligned_alloc != dlsym(RTLD_DEFAULT, "aligned_alloc") ||
           (void *)pthread_rwlock_wrlock != dlsym(RTLD_DEFAULT, "pthread_rwlock_wrlock");
}
