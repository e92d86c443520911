// Makes a JVM look like a later release that no longer exports one field: -agentpath:libhide_field.so=Type::_field
#include <dlfcn.h>
#include <jvmti.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

static uint64_t exported(const char *name)
{
    return *(const uint64_t *)dlsym(RTLD_DEFAULT, name);
}

JNIEXPORT jint JNICALL Agent_OnLoad(__attribute__((unused)) JavaVM *vm, char *hidden,
                                    __attribute__((unused)) void *reserved)
{
    for (uint64_t row = exported("gHotSpotVMStructs");; row += exported("gHotSpotVMStructEntryArrayStride")) {
        const char *type = *(const char **)(row + exported("gHotSpotVMStructEntryTypeNameOffset"));
        const char **field = (const char **)(row + exported("gHotSpotVMStructEntryFieldNameOffset"));
        if (!type)
            return JNI_ERR;
        char name[256];
        snprintf(name, sizeof(name), "%s::%s", type, *field);
        if (strcmp(name, hidden) == 0) {
            *field = "_renamed";
            return JNI_OK;
        }
    }
}
