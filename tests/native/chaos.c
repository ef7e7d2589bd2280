/* The native half of Foreign.java. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <jvmti.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define FOREIGN(result, name, ...)                                            \
    JNIEXPORT result JNICALL Java_Foreign_##name(JNIEnv *env __attribute__((unused)), \
                                                 jclass owner __attribute__((unused)), ##__VA_ARGS__)

enum { PAGE = 1 << 16, OWN_STACK = 1 << 16 };

static JavaVM *vm;
static jvmtiEnv *tools;
static jmethodID apply, run;

static void require(int condition, const char *what) {
    if (!condition) {
        fprintf(stderr, "chaos.c: %s has failed\n", what);
        _exit(1);
    }
}

JNIEXPORT jint JNICALL JNI_OnLoad(JavaVM *loader, void *reserved) {
    (void)reserved;
    JNIEnv *env;
    vm = loader;
    (*vm)->GetEnv(vm, (void **)&env, JNI_VERSION_1_8);
    apply = (*env)->GetMethodID(env, (*env)->FindClass(env, "java/util/function/IntToLongFunction"), "applyAsLong", "(I)J");
    run = (*env)->GetMethodID(env, (*env)->FindClass(env, "java/lang/Runnable"), "run", "()V");
    return JNI_VERSION_1_8;
}

static void spin(int turns) {
    for (volatile int i = 0; i < turns; i++) {
    }
}

static void allocate(void) {
    for (size_t size = 16; size < 1 << 16; size *= 4) {
        void *volatile block = realloc(malloc(size), 2 * size);
        free(block);
    }
}

FOREIGN(jlong, callBack, jobject next, jint depth) { return (*env)->CallLongMethod(env, next, apply, depth); }

FOREIGN(void, allocate) { allocate(); }

static void coroutine(void) {
    for (int i = 0; i < 100; i++) {
        allocate();
        spin(2000);
    }
}

/* Unreadable pages lie on both sides of the stack. */
FOREIGN(void, runOnOwnStack) {
    char *area = mmap(NULL, OWN_STACK + 2 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(mprotect(area + PAGE, OWN_STACK, PROT_READ | PROT_WRITE) == 0, "mprotect");
    ucontext_t here, there;
    getcontext(&there);
    there.uc_stack = (stack_t){.ss_sp = area + PAGE, .ss_size = OWN_STACK};
    there.uc_link = &here;
    makecontext(&there, coroutine, 0);
    swapcontext(&here, &there);
    munmap(there.uc_stack.ss_sp - PAGE, OWN_STACK + 2 * PAGE);
}

FOREIGN(void, plugIn, jstring library) {
    const char *path = (*env)->GetStringUTFChars(env, library, NULL);
    void *handle = dlopen(path, RTLD_LAZY);
    require(handle != NULL, "dlopen");
    ((long (*)(void))dlsym(handle, "plug"))();
    dlclose(handle);
    (*env)->ReleaseStringUTFChars(env, library, path);
}

FOREIGN(void, fork) {
    int status;
    pid_t child = fork();
    if (child == 0) {
        for (int i = 0; i < 100; i++) {
            allocate();
        }
        _exit(0);
    }
    require(child > 0 && TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child && status == 0, "fork");
}

static void *attach_and_run(void *task) {
    JNIEnv *env;
    allocate();
    if ((*vm)->AttachCurrentThreadAsDaemon(vm, (void **)&env, NULL) == JNI_OK) {
        (*env)->CallVoidMethod(env, task, run);
        (*vm)->DetachCurrentThread(vm);
    }
    spin(100000);
    return NULL;
}

FOREIGN(void, runOnNativeThread, jobject task) {
    pthread_t thread;
    jobject shared = (*env)->NewGlobalRef(env, task);
    require(pthread_create(&thread, NULL, attach_and_run, shared) == 0 && pthread_join(thread, NULL) == 0, "pthread_create");
    (*env)->DeleteGlobalRef(env, shared);
}

/* Our own timer's signal is kept out, so only a profiler can keep it from ending. */
FOREIGN(void, waitUndisturbed, jint millis) {
    sigset_t own;
    sigemptyset(&own);
    sigaddset(&own, SIGVTALRM);
    pthread_sigmask(SIG_BLOCK, &own, NULL);
    struct epoll_event event;
    int waiter = epoll_create1(EPOLL_CLOEXEC);
    require(TEMP_FAILURE_RETRY(epoll_wait(waiter, &event, 1, millis)) == 0, "epoll_wait");
    close(waiter);
}

static void on_timer(int signal) {
    (void)signal;
    spin(100000);
}

FOREIGN(void, startSignals) {
    struct sigaction action = {.sa_handler = on_timer, .sa_flags = SA_RESTART};
    struct itimerval timer = {.it_interval.tv_usec = 7000, .it_value.tv_usec = 7000};
    require(sigaction(SIGVTALRM, &action, NULL) == 0 && setitimer(ITIMER_VIRTUAL, &timer, NULL) == 0, "setitimer");
}

FOREIGN(void, blockSignals) {
    sigset_t all;
    sigfillset(&all);
    for (const int *needed = (int[]){SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGUSR2, 0}; *needed; needed++) {
        sigdelset(&all, *needed);
    }
    pthread_sigmask(SIG_BLOCK, &all, NULL);
}

FOREIGN(void, redefine, jclass known, jbyteArray bytes) {
    if (tools == NULL) {
        jvmtiCapabilities wanted = {.can_redefine_classes = 1};
        if ((*vm)->GetEnv(vm, (void **)&tools, JVMTI_VERSION_1_2) != JNI_OK) {
            return;
        }
        (*tools)->AddCapabilities(tools, &wanted);
    }
    jbyte *content = (*env)->GetByteArrayElements(env, bytes, NULL);
    jvmtiClassDefinition definition = {known, (*env)->GetArrayLength(env, bytes), (unsigned char *)content};
    jvmtiError error = (*tools)->RedefineClasses(tools, 1, &definition);
    require(error == JVMTI_ERROR_NONE || error == JVMTI_ERROR_WRONG_PHASE, "RedefineClasses");
    (*env)->ReleaseByteArrayElements(env, bytes, content, JNI_ABORT);
}

FOREIGN(void, exit) { exit(0); }

FOREIGN(void, crash) {
    volatile int *volatile nowhere = NULL;
    *nowhere = 0;
}
