#include "hotspot/java_heap.h"

#include <sys/param.h>

#define OOP_READ(source, to, size, from) remote_mem__read(source, from, to, size)
#include "bpf/oops.h"

#define MAX_STRING_BYTES 8192
#define REPLACEMENT_CHARACTER 0xfffd

// If these are the same before and after a transaction, no pause moved objects, and ZGC began no relocation.
struct gc_state {
    uint64_t is_active, count, good_mask;
};

struct java_heap {
    struct heap_layout layout;
    const struct memory *memory;
    struct remote_mem *remote;
    struct java_classes *classes;
    struct oop_reader reader; // its `failed` is the transaction's doubt
    struct gc_state at_begin;
};

struct java_heap *java_heap__new(const struct heap_layout *layout, const struct memory *memory,
                                 struct remote_mem *remote)
{
    struct java_heap *heap = mem_new(struct java_heap);
    *heap = (struct java_heap){ .layout = *layout, .memory = memory, .remote = remote };
    heap->classes = java_classes__new(&heap->layout, remote);
    heap->reader = (struct oop_reader){ .format = &heap->layout.format, .source = remote };
    return heap;
}

void java_heap__free(struct java_heap *heap)
{
    if (!heap)
        return;
    java_classes__free(heap->classes);
    free(heap);
}

struct java_classes *java_heap__classes(struct java_heap *heap)
{
    return heap->classes;
}

const struct heap_layout *java_heap__layout(const struct java_heap *heap)
{
    return &heap->layout;
}

const struct oop_format *java_heap__format(const struct java_heap *heap)
{
    return &heap->layout.format;
}

struct remote_mem *java_heap__remote(struct java_heap *heap)
{
    return heap->remote;
}

uint64_t java_heap__doubt(struct java_heap *heap)
{
    return oop_failure(&heap->reader);
}

bool java_heap__has_doubt(const struct java_heap *heap)
{
    return heap->reader.failed;
}

void java_heap__refresh(struct java_heap *heap)
{
    remote_mem__begin(heap->remote, heap->memory);
}

static struct gc_state read_gc_state(struct java_heap *heap)
{
    const struct oop_format *format = &heap->layout.format;
    struct gc_state state = { 0 };
    // The count is read on the far side of the flag from the objects, so no whole pause fits in unseen.
    uint64_t count_after = 0;
    struct memory_range ranges[] = {
        { .address = heap->layout.gc_count, .into = &state.count, .size = sizeof(uint32_t) },
        { .address = format->gc_active, .into = &state.is_active, .size = 1 },
        { .address = heap->layout.gc_count, .into = &count_after, .size = sizeof(uint32_t) },
        { .address = format->zgc.good_mask, .into = &state.good_mask, .size = WORD },
    };
    size_t count = COUNT_OF(ranges) - !format->zgc.good_mask;
    heap->memory->read(heap->memory->context, ranges, count);
    for (size_t i = 0; i < count; i++)
        heap->reader.failed |= !ranges[i].ok;
    heap->reader.failed |= state.is_active || state.count != count_after;
    return state;
}

void java_heap__begin(struct java_heap *heap)
{
    java_classes__trim(heap->classes);
    remote_mem__begin(heap->remote, heap->memory);
    heap->reader.failed = false;
    heap->at_begin = read_gc_state(heap);
}

bool java_heap__end(struct java_heap *heap)
{
    if (heap->reader.failed)
        return false;
    struct gc_state now = read_gc_state(heap);
    return !heap->reader.failed && now.count == heap->at_begin.count && now.good_mask == heap->at_begin.good_mask;
}

// After a doubt nothing more is read, so no loop runs on over garbage.
static uint64_t checked(struct java_heap *heap, uint64_t object)
{
    return heap->reader.failed || object % WORD ? java_heap__doubt(heap) : object;
}

uint64_t java_heap__handle(struct java_heap *heap, uint64_t address)
{
    return checked(heap, load_handle(&heap->reader, address));
}

uint64_t java_heap__root(struct java_heap *heap, uint64_t address)
{
    return checked(heap, load_root(&heap->reader, address));
}

bool java_heap__slot_may_be(struct java_heap *heap, uint64_t address, bool is_root, uint64_t object)
{
    struct oop_reader reader = heap->reader;
    if (is_root)
        return load_root(&reader, address) == object;
    return load_word(&reader, address) == object || load_reference(&reader, address, 0) == object;
}

// Generational ZGC keeps plain addresses in a thread's roots, and updates those of a blocked thread only when it next
// marks. With no colour to say whether the address is out of date, both forwarding tables are tried.
bool java_heap__thread_root_may_be(struct java_heap *heap, uint64_t address, uint64_t object)
{
    const struct oop_format *format = &heap->layout.format;
    if (format->barrier != BARRIER_ZGC_GENERATIONAL)
        return java_heap__root(heap, address) == object;
    uint64_t oop = load_word(&heap->reader, address);
    for (size_t i = 0; i < COUNT_OF(format->zgc.forwardings) && oop != object; i++) {
        struct oop_reader reader = heap->reader; // a table without the address is no doubt
        uint64_t forwarding = zgc_forwarding(&reader, format->zgc.forwardings[i], oop);
        if (forwarding && zgc_forward(&reader, forwarding, oop) == object)
            return true;
    }
    return oop == object;
}

const struct java_class *java_heap__class_at(struct java_heap *heap, uint64_t klass)
{
    const struct java_class *class = klass ? java_classes__at(heap->classes, klass) : NULL;
    heap->reader.failed |= !class;
    return class;
}

const struct java_class *java_heap__class_of(struct java_heap *heap, uint64_t object)
{
    return checked(heap, object) ? java_heap__class_at(heap, load_klass(&heap->reader, object)) : NULL;
}

const struct java_class *java_heap__boot_class(struct java_heap *heap, const char *name)
{
    uint64_t klass = java_classes__find_boot(heap->classes, name);
    const struct java_class *class = klass ? java_heap__class_at(heap, klass) : NULL;
    if (!class || (class->is_boot && strcmp(class->name, name) == 0))
        return class;
    java_heap__doubt(heap);
    return NULL;
}

bool java_heap__is_instance(struct java_heap *heap, uint64_t object, const char *class_name)
{
    const struct java_class *class = java_heap__class_of(heap, object);
    while (class && strcmp(class->name, class_name) != 0)
        class = class->super;
    return class;
}

const struct java_field *java_heap__field(struct java_heap *heap, const struct java_class *class, const char *name)
{
    return java_classes__field(heap->classes, class, name);
}

const struct java_field *java_heap__own_field(struct java_heap *heap, const struct java_class *class, const char *name)
{
    return java_classes__own_field(heap->classes, class, name);
}

static int64_t load_field(struct java_heap *heap, uint64_t object, const struct java_field *field, bool is_reference)
{
    if (!field || (field->type == 'L') != is_reference)
        return (int64_t)java_heap__doubt(heap);
    uint64_t address = object + field->offset;
    switch (field->type) {
    case 'L':
        return (int64_t)checked(heap, load_reference(&heap->reader, object, field->offset));
    case 'Z':
    case 'B':
        return (int8_t)load_number(&heap->reader, address, 1);
    case 'C':
        return (uint16_t)load_number(&heap->reader, address, 2);
    case 'S':
        return (int16_t)load_number(&heap->reader, address, 2);
    case 'I':
    case 'F':
        return (int32_t)load_number(&heap->reader, address, 4);
    default:
        return (int64_t)load_word(&heap->reader, address);
    }
}

static int64_t load_instance_field(struct java_heap *heap, uint64_t object, const char *name, bool is_reference)
{
    const struct java_class *class = java_heap__class_of(heap, object);
    const struct java_field *field = java_heap__field(heap, class, name);
    return class ? load_field(heap, object, field && !field->is_static ? field : NULL, is_reference) : 0;
}

static int64_t load_static_field(struct java_heap *heap, const struct java_class *class, const char *name,
                                 bool is_reference)
{
    const struct java_field *field = java_heap__field(heap, class, name);
    if (!field || !field->is_static)
        return class ? (int64_t)java_heap__doubt(heap) : 0;
    uint64_t address = field->holder->address + heap->layout.class_mirror;
    uint64_t mirror =
        heap->layout.release >= JDK_MIRROR_HANDLE ? java_heap__handle(heap, address) : java_heap__root(heap, address);
    return load_field(heap, mirror, java_heap__is_instance(heap, mirror, "java/lang/Class") ? field : NULL,
                      is_reference);
}

uint64_t java_heap__reference(struct java_heap *heap, uint64_t object, const char *field)
{
    return load_instance_field(heap, object, field, true);
}

int64_t java_heap__number(struct java_heap *heap, uint64_t object, const char *field)
{
    return load_instance_field(heap, object, field, false);
}

uint64_t java_heap__reference_at(struct java_heap *heap, uint64_t object, const struct java_field *field)
{
    const struct java_class *class = java_heap__class_of(heap, object);
    while (class && field && class != field->holder)
        class = class->super;
    return object ? load_field(heap, object, class && field && !field->is_static ? field : NULL, true) : 0;
}

uint64_t java_heap__static_reference(struct java_heap *heap, const struct java_class *class, const char *field)
{
    return load_static_field(heap, class, field, true);
}

int64_t java_heap__static_number(struct java_heap *heap, const struct java_class *class, const char *field)
{
    return load_static_field(heap, class, field, false);
}

uint32_t java_heap__length(struct java_heap *heap, uint64_t array)
{
    const struct java_class *class = java_heap__class_of(heap, array);
    if (!class)
        return 0;
    uint64_t length = load_number(&heap->reader, array + heap->layout.format.length_offset, sizeof(uint32_t));
    return class->element_bytes && length <= INT32_MAX ? length : java_heap__doubt(heap);
}

uint64_t java_heap__element(struct java_heap *heap, uint64_t array, uint32_t index)
{
    const struct java_class *class = java_heap__class_of(heap, array);
    if (!class)
        return 0;
    if (!class->has_references || index >= java_heap__length(heap, array))
        return java_heap__doubt(heap);
    return checked(
        heap, load_reference(&heap->reader, array, class->elements_offset + (uint64_t)index * class->element_bytes));
}

void java_heap__find_elements(struct java_heap *heap, uint64_t array, uint32_t first, uint32_t count,
                              element_indexes *indexes)
{
    const struct java_class *class = java_heap__class_of(heap, array);
    if (!class)
        return;
    size_t size = heap->layout.format.reference_bytes;
    heap->reader.failed |= !class->has_references || (uint64_t)first + count > java_heap__length(heap, array);
    uint8_t bytes[16 * KIB];
    for (uint32_t part; count > 0 && !heap->reader.failed; first += part, count -= part) {
        part = MIN(count, sizeof(bytes) / size);
        if (!memory__read(heap->memory, array + class->elements_offset + first * size, bytes, part * size))
            java_heap__doubt(heap);
        for (uint32_t i = 0; i < part && !heap->reader.failed; i++) {
            uint32_t low, high;
            memcpy(&low, bytes + i * size, sizeof(low));
            memcpy(&high, bytes + (i + 1) * size - sizeof(high), sizeof(high));
            if (high || low >> ZGC_COLOR_BITS) // under ZGC, null has a colour too
                array__push(indexes, first + i);
        }
    }
}

bool java_heap__bytes(struct java_heap *heap, uint64_t object, uint64_t offset, void *into, size_t size)
{
    heap->reader.failed = !checked(heap, object) || !remote_mem__read(heap->remote, object + offset, into, size);
    return !heap->reader.failed;
}

// Returns the code point at `*at`, and moves past it.
static uint32_t next_utf16(const uint8_t *bytes, size_t size, size_t *at)
{
    uint32_t unit = bytes[*at] | bytes[*at + 1] << 8;
    *at += 2;
    uint32_t next = *at + 2 <= size ? bytes[*at] | bytes[*at + 1] << 8 : 0;
    if (unit >> 10 != 0xd800 >> 10 || next >> 10 != 0xdc00 >> 10)
        return unit >> 11 == 0xd800 >> 11 ? REPLACEMENT_CHARACTER : unit;
    *at += 2;
    return 0x10000 + ((unit & 0x3ff) << 10 | (next & 0x3ff));
}

char *java_string_to_utf8(const uint8_t *bytes, size_t size, bool is_utf16, char *into, size_t capacity)
{
    static const uint8_t lead_bits[] = { 0, 0xc0, 0xe0, 0xf0 };
    size_t length = 0;
    for (size_t at = 0; at + is_utf16 < size;) {
        uint32_t code = is_utf16 ? next_utf16(bytes, size, &at) : bytes[at++];
        code = code ? code : REPLACEMENT_CHARACTER;
        int following = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
        if (length + following + 1 >= capacity)
            break;
        into[length++] = (char)(lead_bits[following] | code >> 6 * following);
        while (following-- > 0)
            into[length++] = (char)(0x80 | (code >> 6 * following & 0x3f));
    }
    into[length] = '\0';
    return into;
}

char *java_heap__string(struct java_heap *heap, uint64_t string, char *into, size_t capacity)
{
    into[0] = '\0';
    if (!string)
        return into;
    uint64_t value =
        java_heap__is_instance(heap, string, "java/lang/String") ? java_heap__reference(heap, string, "value") : 0;
    const struct java_class *array = java_heap__class_of(heap, value);
    if (!array || (strcmp(array->name, "[B") != 0 && strcmp(array->name, "[C") != 0)) {
        java_heap__doubt(heap);
        return into;
    }
    // JDK 8 has an array of chars. Later releases have one of bytes, and `coder` is 1 if they are UTF-16.
    bool is_utf16 = array->element_bytes == 2 || java_heap__number(heap, string, "coder");
    uint8_t bytes[MAX_STRING_BYTES];
    size_t size = (size_t)java_heap__length(heap, value) * array->element_bytes;
    size = MIN(size, MIN(sizeof(bytes), capacity << is_utf16));
    if (java_heap__bytes(heap, value, array->elements_offset, bytes, size))
        java_string_to_utf8(bytes, size, is_utf16, into, capacity);
    return into;
}
