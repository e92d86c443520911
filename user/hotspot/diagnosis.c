#include "hotspot/identify.h"

#define MAX_OPTIONS 65536

void jvm_diagnose(struct libraries *libraries, const struct target_view *target, struct jvm_diagnosis *diagnosis)
{
    struct pages *pages = pages__new();
    struct vmstructs structs = { 0 };
    struct layout layout;
    pages__begin(pages, &target->memory);
    jvm_identify(libraries, target, pages, &structs, &layout, diagnosis);
    vmstructs__free(&structs);
    pages__free(pages);
}

bool jvm_read_flag(struct libraries *libraries, const struct target_view *target, const char *name, bool *is_on)
{
    const struct mapping *libjvm = address_space__library(target->space, LIBRARY_JVM);
    struct pages *pages = pages__new();
    struct vmstructs structs = { 0 };
    pages__begin(pages, &target->memory);
    bool found = libjvm && vmstructs__read(&structs, libraries, target, libjvm, pages) == LOOKUP_FOUND &&
                 vmstructs__flag(&structs, pages, name, is_on);
    vmstructs__free(&structs);
    pages__free(pages);
    return found;
}

bool jvm_has_option(struct libraries *libraries, const struct target_view *target, const char *option)
{
    const struct mapping *libjvm = address_space__library(target->space, LIBRARY_JVM);
    struct pages *pages = pages__new();
    struct vmstructs structs = { 0 };
    pages__begin(pages, &target->memory);
    bool found = false;
    if (libjvm && vmstructs__read(&structs, libraries, target, libjvm, pages) == LOOKUP_FOUND) {
        uint64_t options = pages__word(pages, vmstructs__find(&structs, "Arguments::_jvm_args_array"));
        int32_t count = pages__int(pages, vmstructs__find(&structs, "Arguments::_num_jvm_args"));
        char text[64];
        for (int64_t i = 0; i < count && i < MAX_OPTIONS && !found; i++)
            found = !strcmp(pages__string(pages, pages__word(pages, options + i * WORD), text, sizeof(text)), option);
    }
    vmstructs__free(&structs);
    pages__free(pages);
    return found;
}
