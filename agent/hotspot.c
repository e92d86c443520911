#include "agent/hotspot.h"

#include <dlfcn.h>
#include <stdbool.h>
#include <string.h>

// Owners up to this stand for "none", "some thread's lock stack" and "being deflated".
#define LAST_SPECIAL_OWNER 2

struct hotspot hotspot;

static uint64_t exported(void *library, const char *name)
{
    const uint64_t *value = dlsym(library, name);
    return value ? *value : 0;
}

static uint64_t word_at(uint64_t address)
{
    return *(const volatile uint64_t *)address;
}

static void learn_field(const char *type, const char *field, uint64_t offset, uint64_t address)
{
    // Fields have moved between these two, which start at the same address.
    bool of_thread = strcmp(type, "Thread") == 0 || strcmp(type, "JavaThread") == 0;
    if (of_thread && strcmp(field, "_current_pending_monitor") == 0)
        hotspot.pending_monitor = offset;
    else if (of_thread && strcmp(field, "_stack_base") == 0)
        hotspot.stack_base = offset;
    else if (of_thread && strcmp(field, "_stack_size") == 0)
        hotspot.stack_size = offset;
    else if (strcmp(type, "ObjectMonitor") == 0 && strcmp(field, "_owner") == 0)
        hotspot.monitor_owner = offset;
    else if (strstr(type, "HeapRegion") && !strstr(type, "Shenandoah") && strcmp(field, "GrainBytes") == 0 && address)
        hotspot.humongous_bytes = word_at(address) / 2;
}

void hotspot__learn(const void *code)
{
    Dl_info info;
    void *library = dladdr(code, &info) ? dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    if (!library)
        return;
    uint64_t stride = exported(library, "gHotSpotVMStructEntryArrayStride");
    uint64_t type = exported(library, "gHotSpotVMStructEntryTypeNameOffset");
    uint64_t field = exported(library, "gHotSpotVMStructEntryFieldNameOffset");
    uint64_t offset = exported(library, "gHotSpotVMStructEntryOffsetOffset");
    uint64_t address = exported(library, "gHotSpotVMStructEntryAddressOffset");
    uint64_t entry = stride && field && offset && address ? exported(library, "gHotSpotVMStructs") : 0;
    for (; entry && word_at(entry + type) && word_at(entry + field); entry += stride)
        learn_field((const char *)word_at(entry + type), (const char *)word_at(entry + field), word_at(entry + offset),
                    word_at(entry + address));
    dlclose(library);
}

// Both reads are safe: the thread is the caller, and a monitor is not freed while a thread contends for it.
uint64_t hotspot__owner_of_pending_monitor(uint64_t thread)
{
    if (!thread || !hotspot.pending_monitor || !hotspot.monitor_owner)
        return 0;
    uint64_t monitor = word_at(thread + hotspot.pending_monitor);
    uint64_t owner = monitor ? word_at(monitor + hotspot.monitor_owner) : 0;
    return owner > LAST_SPECIAL_OWNER ? owner : 0;
}
