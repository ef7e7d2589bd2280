/*
 * Times any profiler from outside. It is both preloaded and given as the first -agentpath.
 *
 * At exit it writes lines of "KIND NANOSECONDS" to the file that STOPWATCH names:
 *   main, other   one sampling signal's handler, on Java's main thread or another (wall time)
 *   first         the time of day of the first such signal
 *   threads       the profiler's own threads (CPU time)
 *   triggers      its JVMTI callbacks for allocations and monitors (wall time, if not preempted)
 *   triggered     how many allocations and waits those were told of
 *   callbacks     its other JVMTI callbacks, but for those at the VM's start and death (CPU time)
 *   pause         what its callbacks add to one pause of the collector (wall time)
 *   dump          its callback at the VM's death (CPU time)
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <glob.h>
#include <jvmti.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define MOST_SAMPLES 1000000
#define EVENTS 40
#define PREEMPTED_NANOS 500000

static struct {
    long nanos;
    int is_main;
} samples[MOST_SAMPLES];
static atomic_long sample_count, callback_nanos, dump_nanos, thread_nanos, first_time;
static atomic_long trigger_nanos, trigger_count;
static long pauses[MOST_SAMPLES], pause_count;
static pthread_t main_thread;
static void (*handlers[NSIG])(int, siginfo_t *, void *);

static long now(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

static void timed_handler(int number, siginfo_t *info, void *context) {
    void (*handler)(int, siginfo_t *, void *) = handlers[number];
    /* The first reading brings the clock's own code into the cache. */
    now(CLOCK_MONOTONIC);
    long start = now(CLOCK_MONOTONIC);
    handler(number, info, context);
    long nanos = now(CLOCK_MONOTONIC) - start;
    long index = sample_count++;
    if (index == 0) {
        first_time = now(CLOCK_REALTIME);
    }
    if (index < MOST_SAMPLES) {
        samples[index].nanos = nanos;
        samples[index].is_main = pthread_equal(pthread_self(), main_thread);
    }
}

int sigaction(int number, const struct sigaction *action, struct sigaction *old) {
    int (*real)(int, const struct sigaction *, struct sigaction *) = dlsym(RTLD_NEXT, "sigaction");
    int is_sampling = number == SIGPROF || number == SIGVTALRM || number == SIGTRAP || number == SIGSTKFLT ||
                      (number >= SIGRTMIN && number <= SIGRTMAX);
    if (!is_sampling || !action || !(action->sa_flags & SA_SIGINFO) || action->sa_sigaction == timed_handler) {
        return real(number, action, old);
    }
    struct sigaction timed = *action;
    handlers[number] = action->sa_sigaction;
    timed.sa_sigaction = timed_handler;
    return real(number, &timed, old);
}

/* async-profiler gives the thread of its wall clock no name. */
int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*routine)(void *), void *argument) {
    int (*real)(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *) = dlsym(RTLD_NEXT, "pthread_create");
    int error = real(thread, attributes, routine, argument);
    Dl_info library;
    if (!error && dladdr(routine, &library) && strstr(library.dli_fname, "asyncProfiler")) {
        pthread_setname_np(*thread, "async-profiler");
    }
    return error;
}

static long read_task(const char *task, const char *file, char *text, int size) {
    char path[128];
    snprintf(path, sizeof path, "%s/%s", task, file);
    FILE *stream = fopen(path, "r");
    if (!stream || !fgets(text, size, stream)) {
        text[0] = 0;
    }
    if (stream) {
        fclose(stream);
    }
    return atol(text);
}

/* Some profilers end their threads at the VM's death, so this runs both before and after. */
static void note_profiler_threads(void) {
    glob_t tasks;
    long nanos = 0;
    char text[128];
    glob("/proc/self/task/*", 0, NULL, &tasks);
    for (size_t i = 0; i < tasks.gl_pathc; i++) {
        read_task(tasks.gl_pathv[i], "comm", text, sizeof text);
        if (!strncmp(text, "cupper", 6) || !strncasecmp(text, "async-profiler", 14) || !strncmp(text, "JFR", 3)) {
            nanos += read_task(tasks.gl_pathv[i], "schedstat", text, sizeof text);
        }
    }
    globfree(&tasks);
    if (nanos > thread_nanos) {
        thread_nanos = nanos;
    }
}

/* No JVMTI callback takes more than ten arguments, and none takes a float in a register that we use. */
#define PARAMETERS long a, long b, long c, long d, long e, long f, long g, long h, long i, long j
typedef void (*Callback)(PARAMETERS);
static Callback callbacks[EVENTS];

static void timed_callback(int index, PARAMETERS) {
    int event = JVMTI_MIN_EVENT_TYPE_VAL + index;
    if (event == JVMTI_EVENT_VM_DEATH) {
        note_profiler_threads();
    }
    if (event == JVMTI_EVENT_SAMPLED_OBJECT_ALLOC || event == JVMTI_EVENT_MONITOR_CONTENDED_ENTER ||
        event == JVMTI_EVENT_MONITOR_CONTENDED_ENTERED) {
        /* The first two readings tell what one costs. */
        now(CLOCK_MONOTONIC);
        long before = now(CLOCK_MONOTONIC), start = now(CLOCK_MONOTONIC);
        callbacks[index](a, b, c, d, e, f, g, h, i, j);
        long end = now(CLOCK_MONOTONIC);
        if (end - before < PREEMPTED_NANOS) {
            trigger_nanos += end - start - (start - before);
            trigger_count += event != JVMTI_EVENT_MONITOR_CONTENDED_ENTER;
        }
        return;
    }
    long start = now(CLOCK_THREAD_CPUTIME_ID), wall_start = now(CLOCK_MONOTONIC);
    callbacks[index](a, b, c, d, e, f, g, h, i, j);
    if (event == JVMTI_EVENT_GARBAGE_COLLECTION_START || event == JVMTI_EVENT_GARBAGE_COLLECTION_FINISH) {
        pauses[pause_count % MOST_SAMPLES] += now(CLOCK_MONOTONIC) - wall_start;
        pause_count += event == JVMTI_EVENT_GARBAGE_COLLECTION_FINISH;
    }
    long nanos = now(CLOCK_THREAD_CPUTIME_ID) - start;
    if (event == JVMTI_EVENT_VM_DEATH) {
        dump_nanos += nanos;
    } else if (event != JVMTI_EVENT_VM_INIT && event != JVMTI_EVENT_VM_START) {
        callback_nanos += nanos;
    }
}

#define TEN(X, tens) X(tens##0) X(tens##1) X(tens##2) X(tens##3) X(tens##4) X(tens##5) X(tens##6) X(tens##7) X(tens##8) X(tens##9)
#define EACH_EVENT(X) TEN(X, ) TEN(X, 1) TEN(X, 2) TEN(X, 3)
#define DEFINE(index) \
    static void timed_##index(PARAMETERS) { timed_callback(index, a, b, c, d, e, f, g, h, i, j); }
#define NAME(index) timed_##index,
EACH_EVENT(DEFINE)
static const Callback timed_callbacks[EVENTS] = {EACH_EVENT(NAME)};

static jvmtiError(JNICALL *real_set_callbacks)(jvmtiEnv *, const jvmtiEventCallbacks *, jint);

static jvmtiError JNICALL set_callbacks(jvmtiEnv *env, const jvmtiEventCallbacks *given, jint size) {
    Callback table[EVENTS] = {0};
    size = size < (jint)sizeof table ? size : (jint)sizeof table;
    memcpy(table, given, size);
    for (int index = 0; index < EVENTS; index++) {
        if (table[index]) {
            callbacks[index] = table[index];
            table[index] = timed_callbacks[index];
        }
    }
    return real_set_callbacks(env, (const jvmtiEventCallbacks *)table, size);
}

/* All JVMTI environments share one table of functions. */
JNIEXPORT jint JNICALL Agent_OnLoad(JavaVM *vm, char *options, void *reserved) {
    (void)options, (void)reserved;
    jvmtiEnv *env;
    main_thread = pthread_self();
    memset(samples, 0, sizeof samples);
    (*vm)->GetEnv(vm, (void **)&env, JVMTI_VERSION_1_0);
    real_set_callbacks = (*env)->SetEventCallbacks;
    ((struct jvmtiInterface_1_ *)*env)->SetEventCallbacks = set_callbacks;
    return JNI_OK;
}

__attribute__((destructor)) static void report(void) {
    note_profiler_threads();
    FILE *file = fopen(getenv("STOPWATCH"), "w");
    for (long index = 0; index < sample_count && index < MOST_SAMPLES; index++) {
        fprintf(file, "%s %ld\n", samples[index].is_main ? "main" : "other", samples[index].nanos);
    }
    for (long index = 0; index < pause_count && index < MOST_SAMPLES; index++) {
        fprintf(file, "pause %ld\n", pauses[index]);
    }
    fprintf(file, "threads %ld\ncallbacks %ld\ndump %ld\n", (long)thread_nanos, (long)callback_nanos, (long)dump_nanos);
    fprintf(file, "triggers %ld\ntriggered %ld\n", (long)trigger_nanos, (long)trigger_count);
    fprintf(file, "first %ld\n", (long)first_time);
    fclose(file);
}
