/* An agent that makes the JVM look like a future one, by renaming a field in its description.
 * With any option, it moves a field instead. */
#include <dlfcn.h>
#include <jni.h>
#include <string.h>

JNIEXPORT jint JNICALL Agent_OnLoad(JavaVM *vm, char *options, void *reserved) {
    (void)vm, (void)reserved;
    void *libjvm = dlopen("libjvm.so", RTLD_LAZY | RTLD_NOLOAD);
    char *entry = *(char **)dlsym(libjvm, "gHotSpotVMStructs");
    size_t stride = *(size_t *)dlsym(libjvm, "gHotSpotVMStructEntryArrayStride");
    size_t field = *(size_t *)dlsym(libjvm, "gHotSpotVMStructEntryFieldNameOffset");
    while (strcmp(*(const char **)(entry + field), options ? "_name_index" : "_scopes_pcs_offset") != 0) {
        entry += stride;
    }
    if (options) {
        *(size_t *)(entry + *(size_t *)dlsym(libjvm, "gHotSpotVMStructEntryOffsetOffset")) += 2;
    } else {
        *(const char **)(entry + field) = "_renamed";
    }
    return JNI_OK;
}
