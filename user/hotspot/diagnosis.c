#include "hotspot/identify.h"

#define MAX_OPTIONS 65536

void jvm_diagnose(struct library_cache *libraries, const struct target_view *target, struct jvm_diagnosis *diagnosis)
{
    struct remote_mem *remote = remote_mem__new();
    struct vmstructs structs = { 0 };
    struct vm_offsets offsets;
    remote_mem__begin(remote, &target->memory);
    jvm_identify(libraries, target, remote, &structs, &offsets, diagnosis);
    vmstructs__free(&structs);
    remote_mem__free(remote);
}

bool jvm_read_flag(struct library_cache *libraries, const struct target_view *target, const char *name, bool *is_on)
{
    const struct mapping *libjvm = address_space__library(target->space, LIBRARY_JVM);
    struct remote_mem *remote = remote_mem__new();
    struct vmstructs structs = { 0 };
    remote_mem__begin(remote, &target->memory);
    bool found = libjvm && vmstructs__read(&structs, libraries, target, libjvm, remote) == LOOKUP_FOUND &&
                 vmstructs__flag(&structs, remote, name, is_on);
    vmstructs__free(&structs);
    remote_mem__free(remote);
    return found;
}

bool jvm_has_option(struct library_cache *libraries, const struct target_view *target, const char *option)
{
    const struct mapping *libjvm = address_space__library(target->space, LIBRARY_JVM);
    struct remote_mem *remote = remote_mem__new();
    struct vmstructs structs = { 0 };
    remote_mem__begin(remote, &target->memory);
    bool found = false;
    if (libjvm && vmstructs__read(&structs, libraries, target, libjvm, remote) == LOOKUP_FOUND) {
        uint64_t options = remote_mem__word(remote, vmstructs__find(&structs, "Arguments::_jvm_args_array"));
        int32_t count = remote_mem__int(remote, vmstructs__find(&structs, "Arguments::_num_jvm_args"));
        char text[64];
        for (int64_t i = 0; i < count && i < MAX_OPTIONS && !found; i++)
            found = !strcmp(
                remote_mem__string(remote, remote_mem__word(remote, options + i * WORD), text, sizeof(text)), option);
    }
    vmstructs__free(&structs);
    remote_mem__free(remote);
    return found;
}
