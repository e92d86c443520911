#include "hotspot/vmstructs.h"

#include <stdio.h>
#include <xxhash.h>

#include "base/mem.h"

#define MAX_ENTRIES 8192
#define NAME_BYTES 128

// The symbols by which libjvm exports its tables and the layout of their entries.
enum export {
    FIELDS,
    FIELD_STRIDE,
    FIELD_TYPE,
    FIELD_NAME,
    FIELD_IS_STATIC,
    FIELD_OFFSET,
    FIELD_ADDRESS,
    TYPES,
    TYPE_STRIDE,
    TYPE_NAME,
    TYPE_SIZE,
    CONSTANTS,
    CONSTANT_STRIDE,
    CONSTANT_NAME,
    CONSTANT_VALUE,
    EXPORT_COUNT,
};

static const char *const export_names[EXPORT_COUNT] = {
    [FIELDS] = "gHotSpotVMStructs",
    [FIELD_STRIDE] = "gHotSpotVMStructEntryArrayStride",
    [FIELD_TYPE] = "gHotSpotVMStructEntryTypeNameOffset",
    [FIELD_NAME] = "gHotSpotVMStructEntryFieldNameOffset",
    [FIELD_IS_STATIC] = "gHotSpotVMStructEntryIsStaticOffset",
    [FIELD_OFFSET] = "gHotSpotVMStructEntryOffsetOffset",
    [FIELD_ADDRESS] = "gHotSpotVMStructEntryAddressOffset",
    [TYPES] = "gHotSpotVMTypes",
    [TYPE_STRIDE] = "gHotSpotVMTypeEntryArrayStride",
    [TYPE_NAME] = "gHotSpotVMTypeEntryTypeNameOffset",
    [TYPE_SIZE] = "gHotSpotVMTypeEntrySizeOffset",
    [CONSTANTS] = "gHotSpotVMIntConstants",
    [CONSTANT_STRIDE] = "gHotSpotVMIntConstantEntryArrayStride",
    [CONSTANT_NAME] = "gHotSpotVMIntConstantEntryNameOffset",
    [CONSTANT_VALUE] = "gHotSpotVMIntConstantEntryValueOffset",
};

static uint64_t key_of(const char *name)
{
    return XXH3_64bits(name, strlen(name));
}

static void add(struct vmstructs *structs, const char *name, uint64_t value)
{
    if (value < VMSTRUCTS_VALUE_LIMIT)
        map__put_number(&structs->entries, key_of(name), value + 1);
}

int64_t vmstructs__find(const struct vmstructs *structs, const char *name)
{
    return (int64_t)map__number(&structs->entries, key_of(name)) - 1;
}

static char *string_at(struct remote_mem *remote, uint64_t pointer_address, char name[NAME_BYTES])
{
    return remote_mem__string(remote, remote_mem__word(remote, pointer_address), name, NAME_BYTES);
}

static void read_fields(struct vmstructs *structs, struct remote_mem *remote, const uint64_t *exports)
{
    char type[NAME_BYTES], field[NAME_BYTES], name[2 * NAME_BYTES + 2];
    uint64_t row = exports[FIELDS];
    for (int i = 0; i < MAX_ENTRIES && *string_at(remote, row + exports[FIELD_TYPE], type); i++) {
        bool is_static = remote_mem__int(remote, row + exports[FIELD_IS_STATIC]);
        uint64_t value = remote_mem__word(remote, row + exports[is_static ? FIELD_ADDRESS : FIELD_OFFSET]);
        snprintf(name, sizeof(name), "%s::%s", type, string_at(remote, row + exports[FIELD_NAME], field));
        add(structs, name, value);
        if (is_static && value && (!structs->first_static || value < structs->first_static))
            structs->first_static = value;
        if (is_static && value > structs->last_static)
            structs->last_static = value;
        row += exports[FIELD_STRIDE];
    }
}

// For the types and the constants. `table` is their four exports: the first entry, the stride, and two offsets.
static void read_numbers(struct vmstructs *structs, struct remote_mem *remote, const uint64_t *table, size_t size)
{
    char name[NAME_BYTES];
    uint64_t row = table[0], stride = table[1], name_offset = table[2], value_offset = table[3];
    for (int i = 0; i < MAX_ENTRIES && *string_at(remote, row + name_offset, name); i++, row += stride) {
        uint64_t at = row + value_offset;
        add(structs, name, size == WORD ? remote_mem__word(remote, at) : (uint64_t)remote_mem__int(remote, at));
    }
}

enum lookup vmstructs__read(struct vmstructs *structs, struct library_cache *libraries,
                            const struct target_view *target, const struct mapping *libjvm, struct remote_mem *remote)
{
    uint64_t exports[EXPORT_COUNT];
    for (int i = 0; i < EXPORT_COUNT; i++) {
        enum lookup lookup = library_cache__export(libraries, target, libjvm, export_names[i], &exports[i]);
        if (lookup != LOOKUP_FOUND)
            return lookup;
        exports[i] = remote_mem__word(remote, exports[i]);
    }

    read_fields(structs, remote, exports);
    read_numbers(structs, remote, &exports[TYPES], sizeof(uint64_t));
    read_numbers(structs, remote, &exports[CONSTANTS], sizeof(int32_t));

    // Relocations and static constructors fill in the tables. The Java heap is created after both, so it shows they are
    // ready.
    if (exports[TYPES] && remote_mem__word(remote, vmstructs__find(structs, "Universe::_collectedHeap")))
        return LOOKUP_FOUND;
    bool unknown = structs->entries.count && vmstructs__find(structs, "Universe::_collectedHeap") < 0 &&
                   remote_mem__word(remote, vmstructs__find(structs, "Threads::_number_of_threads"));
    if (unknown)
        return LOOKUP_FOUND;
    vmstructs__free(structs);
    return LOOKUP_LOADING;
}

void vmstructs__free(struct vmstructs *structs)
{
    map__free(&structs->entries);
    *structs = (struct vmstructs){ 0 };
}

static int64_t flag_member(const struct vmstructs *structs, const char *member)
{
    char name[NAME_BYTES];
    snprintf(name, sizeof(name), "%s%s", vmstructs__find(structs, "JVMFlag") > 0 ? "JVMFlag" : "Flag", member);
    return vmstructs__find(structs, name);
}

bool vmstructs__flag(const struct vmstructs *structs, struct remote_mem *remote, const char *name, bool *is_on)
{
    uint64_t row = remote_mem__word(remote, flag_member(structs, "::flags"));
    uint64_t count = remote_mem__word(remote, flag_member(structs, "::numFlags"));
    uint64_t stride = flag_member(structs, ""), name_at = flag_member(structs, "::_name");
    char text[NAME_BYTES];
    for (uint64_t i = 0; i < count && i < MAX_ENTRIES; i++, row += stride) {
        if (strcmp(string_at(remote, row + name_at, text), name) == 0) {
            *is_on = remote_mem__number(remote, remote_mem__word(remote, row + flag_member(structs, "::_addr")), 1);
            return true;
        }
    }
    return false;
}

bool vmstructs__flag_is_on(const struct vmstructs *structs, struct remote_mem *remote, const char *name)
{
    bool is_on;
    return vmstructs__flag(structs, remote, name, &is_on) && is_on;
}
