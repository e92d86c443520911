#include "hotspot/layout.h"

#include "base/mem.h"

struct member {
    size_t offset;
    const char *names[3];
};

#define DESCRIBE(member, ...) { offsetof(struct layout, member), { __VA_ARGS__ } },
static const struct member required[] = { LAYOUT_REQUIRED(DESCRIBE) };
static const struct member optional[] = { LAYOUT_OPTIONAL(DESCRIBE) };

static bool fill(struct layout *layout, const struct vmstructs *structs, const struct member *member)
{
    int64_t *value = (int64_t *)((char *)layout + member->offset);
    *value = -1;
    for (size_t i = 0; i < COUNT_OF(member->names) && member->names[i] && *value < 0; i++)
        *value = vmstructs__find(structs, member->names[i]);
    return *value >= 0;
}

const char *layout__read(struct layout *layout, const struct vmstructs *structs, int release)
{
    for (size_t i = 0; i < COUNT_OF(required); i++) {
        if (!fill(layout, structs, &required[i]))
            return required[i].names[0];
    }
    for (size_t i = 0; i < COUNT_OF(optional); i++)
        fill(layout, structs, &optional[i]);

    layout->release = release;
    layout->one_code_heap = vmstructs__find(structs, "CodeCache::_heaps") < 0;
    layout->blob_pointers = vmstructs__find(structs, "CodeBlob::_code_begin") >= 0;
    layout->has_sweeper = vmstructs__find(structs, "nmethod::_stack_traversal_mark") >= 0;
    layout->has_thread_array = vmstructs__find(structs, "ThreadsSMRSupport::_java_thread_list") >= 0;
    if (!layout->one_code_heap && (layout->array_length < 0 || layout->array_data < 0))
        return "GrowableArray<int>::_data";
    return NULL;
}
