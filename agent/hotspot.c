#include "agent/hotspot.h"

#include <dlfcn.h>
#include <string.h>

// Values of a monitor's owner up to this one mean "none", "some thread's lock stack" and "being deflated".
#define LAST_SPECIAL_OWNER 2
// Between JDK releases, fields have moved between these two classes, which start at the same address.
#define THREAD_TYPES "Thread JavaThread"

// One of the VMStructs arrays that libjvm exports. It ends with an entry that has no name.
struct table {
    uint64_t first, stride;
    uint64_t name, value; // offsets in an entry
};

struct hotspot hotspot;

static struct table fields, types, int_constants, long_constants;
static uint64_t field_name, field_type, field_address; // more offsets in an entry of `fields`

static uint64_t exported(void *library, const char *name)
{
    const uint64_t *value = dlsym(library, name);
    return value ? *value : 0;
}

static uint64_t word_at(uint64_t address)
{
    return *(const volatile uint64_t *)address;
}

static const char *text_at(uint64_t address)
{
    return (const char *)word_at(address);
}

static bool is_among(const char *name, const char *names)
{
    size_t length = strlen(name);
    for (const char *at = names; length && (at = strstr(at, name)); at += length)
        if ((at == names || at[-1] == ' ') && (at[length] == ' ' || !at[length]))
            return true;
    return false;
}

// The entry's address, or 0. `field` is for the table of fields alone.
static uint64_t find(const struct table *table, const char *names, const char *field)
{
    if (!table->first || !table->stride || !table->value)
        return 0;
    for (uint64_t entry = table->first; text_at(entry + table->name); entry += table->stride)
        if ((!field || strcmp(text_at(entry + field_name), field) == 0) &&
            is_among(text_at(entry + table->name), names))
            return entry;
    return 0;
}

int64_t hotspot__offset(const char *type_names, const char *field)
{
    uint64_t entry = find(&fields, type_names, field);
    return entry ? (int64_t)word_at(entry + fields.value) : -1;
}

const void *hotspot__address(const char *type_names, const char *field)
{
    uint64_t entry = find(&fields, type_names, field);
    return entry ? (const void *)word_at(entry + field_address) : NULL;
}

bool hotspot__is_pointer(const char *type_names, const char *field)
{
    uint64_t entry = find(&fields, type_names, field);
    const char *type = entry ? text_at(entry + field_type) : NULL;
    return type && strchr(type, '*');
}

int64_t hotspot__size(const char *type_names)
{
    uint64_t entry = find(&types, type_names, NULL);
    return entry ? (int64_t)word_at(entry + types.value) : -1;
}

int64_t hotspot__constant(const char *names)
{
    uint64_t entry = find(&int_constants, names, NULL);
    if (entry)
        return *(const int32_t *)(entry + int_constants.value);
    entry = find(&long_constants, names, NULL);
    return entry ? (int64_t)word_at(entry + long_constants.value) : -1;
}

const void *hotspot__flag(const char *name)
{
    const uint64_t *flags = hotspot__address("JVMFlag", "flags"), *count = hotspot__address("JVMFlag", "numFlags");
    int64_t name_offset = hotspot__offset("JVMFlag", "_name"), value_offset = hotspot__offset("JVMFlag", "_addr");
    uint64_t type = find(&types, "JVMFlag", NULL);
    if (!flags || !count || name_offset < 0 || value_offset < 0 || !type)
        return NULL;
    for (uint64_t i = 0; i < *count; i++) {
        uint64_t flag = *flags + i * word_at(type + types.value);
        if (text_at(flag + name_offset) && strcmp(text_at(flag + name_offset), name) == 0)
            return (const void *)word_at(flag + value_offset);
    }
    return NULL;
}

static uint32_t offset_or_zero(const char *type_names, const char *field)
{
    int64_t offset = hotspot__offset(type_names, field);
    return offset < 0 ? 0 : offset;
}

void hotspot__init(const void *code)
{
    Dl_info info;
    void *library = dladdr(code, &info) ? dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    if (!library)
        return;
    field_name = exported(library, "gHotSpotVMStructEntryFieldNameOffset");
    field_type = exported(library, "gHotSpotVMStructEntryTypeStringOffset");
    field_address = exported(library, "gHotSpotVMStructEntryAddressOffset");
    fields = (struct table){
        .first = field_name && field_type && field_address ? exported(library, "gHotSpotVMStructs") : 0,
        .stride = exported(library, "gHotSpotVMStructEntryArrayStride"),
        .name = exported(library, "gHotSpotVMStructEntryTypeNameOffset"),
        .value = exported(library, "gHotSpotVMStructEntryOffsetOffset"),
    };
    types = (struct table){
        .first = exported(library, "gHotSpotVMTypes"),
        .stride = exported(library, "gHotSpotVMTypeEntryArrayStride"),
        .name = exported(library, "gHotSpotVMTypeEntryTypeNameOffset"),
        .value = exported(library, "gHotSpotVMTypeEntrySizeOffset"),
    };
    int_constants = (struct table){
        .first = exported(library, "gHotSpotVMIntConstants"),
        .stride = exported(library, "gHotSpotVMIntConstantEntryArrayStride"),
        .name = exported(library, "gHotSpotVMIntConstantEntryNameOffset"),
        .value = exported(library, "gHotSpotVMIntConstantEntryValueOffset"),
    };
    long_constants = (struct table){
        .first = exported(library, "gHotSpotVMLongConstants"),
        .stride = exported(library, "gHotSpotVMLongConstantEntryArrayStride"),
        .name = exported(library, "gHotSpotVMLongConstantEntryNameOffset"),
        .value = exported(library, "gHotSpotVMLongConstantEntryValueOffset"),
    };
    dlclose(library);

    hotspot = (struct hotspot){
        .pending_monitor = offset_or_zero(THREAD_TYPES, "_current_pending_monitor"),
        .stack_base = offset_or_zero(THREAD_TYPES, "_stack_base"),
        .stack_size = offset_or_zero(THREAD_TYPES, "_stack_size"),
        .monitor_owner = offset_or_zero("ObjectMonitor", "_owner"),
    };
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
