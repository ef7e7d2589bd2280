/* An agent that takes the JVM's allocation sampling, and keeps it. */
#include <jvmti.h>

JNIEXPORT jint JNICALL Agent_OnAttach(JavaVM *vm, char *options, void *reserved) {
    (void)options, (void)reserved;
    jvmtiEnv *env;
    jvmtiCapabilities wanted = {.can_generate_sampled_object_alloc_events = 1};
    (*vm)->GetEnv(vm, (void **)&env, JVMTI_VERSION_1_2);
    return (*env)->AddCapabilities(env, &wanted);
}
