/* Stands for the agent of an older cupper. With any option, it also greets in an older protocol. */
#include <jni.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

static int listener;

static void *greet(void *unused) {
    const char *greeting = "{\"protocol\":0,\"version\":\"0.0.2\"}";
    for (int client; (client = accept(listener, NULL, NULL)) >= 0; close(client)) {
        send(client, greeting, strlen(greeting), MSG_NOSIGNAL);
    }
    return unused;
}

JNIEXPORT jint JNICALL Agent_OnLoad(JavaVM *vm, char *options, void *reserved) {
    (void)vm, (void)reserved;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    struct stat namespace;
    pthread_t thread;
    if (!options) {
        return JNI_OK;
    }
    stat("/proc/self/ns/pid", &namespace);
    snprintf(address.sun_path, sizeof address.sun_path, "/tmp/.cupper_pid%d_%lu", getpid(), namespace.st_ino);
    unlink(address.sun_path);
    listener = socket(AF_UNIX, SOCK_SEQPACKET, 0);
    return bind(listener, (struct sockaddr *)&address, sizeof address) || listen(listener, 1) || pthread_create(&thread, NULL, greet, NULL);
}
