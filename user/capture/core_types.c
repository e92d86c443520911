#include "capture/core_types.h"

#include <bpf/btf.h>
#include <errno.h>
#include <string.h>
#include <xxhash.h>

#include "base/file.h"
#include "base/map.h"

struct subset {
    const struct btf *kernel;
    struct btf *types;
    struct map ids; // the kernel's id -> the copy's
    int pointer;
};

// Returns the id of the copy, or a negative errno.
static int copy_type(struct subset *subset, uint32_t kernel_id)
{
    int resolved = btf__resolve_type(subset->kernel, kernel_id);
    if (resolved < 0)
        return resolved;
    const struct btf_type *type = btf__type_by_id(subset->kernel, resolved);
    int id = btf_is_ptr(type) ? subset->pointer : (int)map__number(&subset->ids, resolved);
    if (id || (id = btf__add_type(subset->types, subset->kernel, type)) < 0)
        return id;
    map__put_number(&subset->ids, resolved, id);

    // Adding a type moves the earlier ones, so the copy is looked up anew each time.
    for (int i = 0; btf_is_composite(type) && i < btf_vlen(type); i++) {
        int member = copy_type(subset, btf_members(type)[i].type);
        if (member < 0)
            return member;
        btf_members(btf__type_by_id(subset->types, id))[i].type = member;
    }
    if (!btf_is_array(type))
        return id;
    int element = copy_type(subset, btf_array(type)->type), index = copy_type(subset, btf_array(type)->index_type);
    *btf_array(btf__type_by_id(subset->types, id)) = (struct btf_array){ element, index, btf_array(type)->nelems };
    return element < 0 ? element : index < 0 ? index : id;
}

// Returns a hash of the name if the type is a named structure, and otherwise 0.
static uint64_t struct_key(const struct btf *types, uint32_t id)
{
    const struct btf_type *type = btf__type_by_id(types, id);
    if (!btf_is_struct(type) || !type->name_off)
        return 0;
    const char *name = btf__name_by_offset(types, type->name_off);
    return XXH3_64bits(name, strlen(name));
}

int core_types_write(const struct btf *kernel, const struct btf *wanted, int fd)
{
    struct subset subset = { .kernel = kernel, .types = btf__new_empty() };
    if (!subset.types)
        return -ENOMEM;
    struct map names = { 0 };
    for (uint32_t id = 1; id < btf__type_cnt(wanted); id++) {
        if (struct_key(wanted, id))
            map__put_number(&names, struct_key(wanted, id), 1);
    }
    int result = subset.pointer = btf__add_ptr(subset.types, 0);
    for (uint32_t id = 1, count = btf__type_cnt(kernel); id < count && result >= 0; id++) {
        uint64_t key = struct_key(kernel, id);
        if (key && map__number(&names, key))
            result = copy_type(&subset, id);
    }
    uint32_t size;
    const void *bytes = btf__raw_data(subset.types, &size);
    if (result >= 0)
        result = bytes ? file_write_all(fd, bytes, size) : -ENOMEM;
    btf__free(subset.types);
    map__free(&subset.ids);
    map__free(&names);
    return result;
}
