#include "hotspot/java_classes.h"

#include <xxhash.h>

#include "hotspot/stream.h"

#define MAX_SUPERCLASSES 64
#define MAX_CLASSES 4096     // cached at once; far more than the classes of threads and locks
#define MAX_FIELDS (1 << 18) // cached at once, in all classes
#define MAX_BOOT_CLASSES 65536
#define WELL_KNOWN_CLASSES 64 // fewer than any JDK has
#define MAX_LOADER_BYTES 512
#define ARRAY_DATA 4 // the offset of the elements of HotSpot's Array<u1> and Array<u2>
#define ACC_STATIC 8
#define STATE_LOADED 1

struct java_classes {
    const struct heap_layout *layout;
    struct remote_mem *remote;
    struct map by_address; // Klass* -> struct java_class
    size_t field_count;
    bool needs_trim;

    int64_t list_offset;        // of ClassLoaderData::_klasses, or -1
    uint64_t boot_loader;       // its ClassLoaderData*
    struct map boot_by_name;    // hash of a name -> Klass*
    uint64_t newest_boot_class; // the list of the boot loader's classes is indexed from here to its end
};

struct java_classes *java_classes__new(const struct heap_layout *layout, struct remote_mem *remote)
{
    struct java_classes *classes = mem_new(struct java_classes);
    *classes = (struct java_classes){ .layout = layout, .remote = remote, .list_offset = layout->loader_classes };
    return classes;
}

static void free_class(struct java_classes *classes, struct java_class *class)
{
    classes->field_count -= class->fields.count;
    array__free(&class->fields);
    free(class->name);
    free(class);
}

void java_classes__free(struct java_classes *classes)
{
    if (!classes)
        return;
    map__each (slot, &classes->by_address)
        free_class(classes, slot->value);
    map__free(&classes->by_address);
    map__free(&classes->boot_by_name);
    free(classes);
}

static bool keep_boot_class(const struct map_slot *slot, void *classes)
{
    struct java_class *class = slot->value;
    if (class->is_boot)
        return true;
    free_class(classes, class);
    return false;
}

void java_classes__trim(struct java_classes *classes)
{
    if (classes->needs_trim)
        map__filter(&classes->by_address, keep_boot_class, classes);
    classes->needs_trim = false;
}

// Returns the length, or 0 if `symbol` is no Symbol of a name.
static size_t read_symbol(const struct java_classes *classes, uint64_t symbol, char text[MAX_CLASS_NAME_BYTES])
{
    size_t length = remote_mem__short(classes->remote, symbol + classes->layout->symbol_length);
    if (length >= MAX_CLASS_NAME_BYTES ||
        !remote_mem__read(classes->remote, symbol + classes->layout->symbol_body, text, length))
        return 0;
    text[length] = '\0';
    return strlen(text) == length ? length : 0;
}

static uint64_t member(const struct java_classes *classes, uint64_t klass, int64_t offset)
{
    return remote_mem__word(classes->remote, klass + offset);
}

static uint64_t boot_loader(struct java_classes *classes)
{
    uint64_t string =
        classes->boot_loader ? 0 : remote_mem__word(classes->remote, classes->layout->static_string_class);
    if (string)
        classes->boot_loader = member(classes, string, classes->layout->class_loader);
    return classes->boot_loader;
}

// Klass::_layout_helper is an instance's size. For an array it is negative, and its bytes, from the top, are a tag,
// the header's size, the elements' type, and the logarithm of their size.
static bool decode_layout(struct java_class *class, int32_t layout)
{
    if (layout >= 0) {
        class->instance_bytes = layout & ~7;
        return class->name[0] != '[';
    }
    class->has_references = class->name[1] == 'L' || class->name[1] == '[';
    class->elements_offset = (uint32_t)layout >> 16;
    class->element_bytes = 1 << (layout & 3);
    return class->name[0] == '[';
}

// An unloaded class's address is reused at once, so a class that can be unloaded is checked in each transaction.
static bool is_unchanged(struct java_classes *classes, struct java_class *class)
{
    const struct heap_layout *layout = classes->layout;
    uint64_t generation = remote_mem__generation(classes->remote);
    if (class->is_boot || class->checked_generation == generation)
        return true;
    char name[MAX_CLASS_NAME_BYTES];
    if (member(classes, class->address, layout->class_name) != class->name_symbol ||
        member(classes, class->address, layout->class_loader) != class->loader ||
        member(classes, class->address, layout->class_super) != (class->super ? class->super->address : 0) ||
        !read_symbol(classes, class->name_symbol, name) || strcmp(name, class->name) != 0)
        return false;
    class->checked_generation = generation;
    return true;
}

static struct java_class *read_class(struct java_classes *classes, uint64_t address, struct java_class *super)
{
    const struct heap_layout *layout = classes->layout;
    char name[MAX_CLASS_NAME_BYTES];
    struct java_class class = {
        .address = address,
        .name = name,
        .super = super,
        .name_symbol = member(classes, address, layout->class_name),
        .loader = member(classes, address, layout->class_loader),
        .checked_generation = remote_mem__generation(classes->remote),
    };
    if (!read_symbol(classes, class.name_symbol, name) || (!super && strcmp(name, "java/lang/Object") != 0) ||
        !decode_layout(&class, remote_mem__int(classes->remote, address + layout->class_layout)))
        return NULL;
    if (classes->by_address.count >= MAX_CLASSES) {
        classes->needs_trim = true;
        return NULL;
    }
    class.is_boot = class.loader && class.loader == boot_loader(classes) && (!super || super->is_boot);
    class.name = mem_string(name);
    struct java_class *copy = mem_copy(&class, sizeof(class));
    map__put(&classes->by_address, address, copy);
    return copy;
}

struct java_class *java_classes__at(struct java_classes *classes, uint64_t address)
{
    // Climb to the first class that is cached, and then read those below it.
    uint64_t unread[MAX_SUPERCLASSES];
    size_t count = 0;
    struct java_class *class = NULL;
    while (address && !(class = map__get(&classes->by_address, address))) {
        if (count == MAX_SUPERCLASSES || address % WORD)
            return NULL;
        unread[count++] = address;
        address = member(classes, address, classes->layout->class_super);
    }
    for (struct java_class *cached = class; cached; cached = cached->super) {
        if (!is_unchanged(classes, cached)) {
            classes->needs_trim = true;
            return NULL;
        }
    }
    while (count > 0) {
        class = read_class(classes, unread[--count], class);
        if (!class)
            return NULL;
    }
    return class;
}

static bool add_field(struct java_classes *classes, struct java_class *class, uint32_t name_index,
                      uint32_t descriptor_index, uint32_t offset, uint32_t access)
{
    const struct heap_layout *layout = classes->layout;
    uint64_t constants = member(classes, class->address, layout->class_pool) + layout->pool_bytes;
    uint64_t descriptor = remote_mem__word(classes->remote, constants + WORD * (uint64_t)descriptor_index);
    char name[MAX_CLASS_NAME_BYTES],
        type = (char)remote_mem__number(classes->remote, descriptor + layout->symbol_body, 1);
    size_t length =
        read_symbol(classes, remote_mem__word(classes->remote, constants + WORD * (uint64_t)name_index), name);
    bool is_static = access & ACC_STATIC;
    if (!length || !type || !strchr("ZBCSIJFDL[", type) || (!is_static && offset >= class->instance_bytes))
        return false;
    array__push(&class->fields, (struct java_field){ XXH3_64bits(name, length), offset,
                                                     (char)(type == '[' ? 'L' : type), is_static, class });
    return true;
}

// Up to JDK 20 a field is six shorts. The last two hold the offset, above a tag of two bits.
static bool read_field_array(struct java_classes *classes, struct java_class *class, uint64_t data)
{
    uint32_t count = remote_mem__short(classes->remote, class->address + classes->layout->class_field_count);
    for (uint32_t i = 0; i < count; i++) {
        uint16_t field[6];
        if (!remote_mem__read(classes->remote, data + i * sizeof(field), field, sizeof(field)) ||
            !add_field(classes, class, field[1], field[2], ((uint32_t)field[5] << 16 | field[4]) >> 2, field[0]))
            return false;
    }
    return true;
}

static bool read_field_stream(struct java_classes *classes, struct java_class *class, uint64_t data)
{
    struct compressed_stream stream = { .remote = classes->remote, .address = data, .excluded = 1 };
    uint32_t count = compressed_stream__number(&stream);
    uint32_t injected = compressed_stream__number(&stream); // these come last, and their names are not in the class
    for (uint32_t i = 0; i < count + injected && (count | injected) <= UINT16_MAX; i++) {
        uint32_t name = compressed_stream__number(&stream), descriptor = compressed_stream__number(&stream);
        uint32_t offset = compressed_stream__number(&stream), access = compressed_stream__number(&stream);
        uint32_t flags = compressed_stream__number(&stream);
        for (int n = __builtin_popcount(flags & classes->layout->field_flags_with_number); n > 0; n--)
            compressed_stream__number(&stream);
        // A flat field holds a value object's contents, which must not be followed as a reference.
        if (flags & classes->layout->field_flag_flat)
            continue;
        if (stream.failed || (i < count && !add_field(classes, class, name, descriptor, offset, access)))
            return false;
        if (i >= count && i - count < COUNT_OF(class->injected_offsets) && offset < class->instance_bytes)
            class->injected_offsets[i - count] = offset;
    }
    return !stream.failed && (count | injected) <= UINT16_MAX;
}

static bool read_fields(struct java_classes *classes, struct java_class *class)
{
    if (class->has_read_fields || !class->instance_bytes)
        return true;
    if (classes->field_count > MAX_FIELDS) {
        classes->needs_trim = true;
        return false;
    }
    uint64_t array = member(classes, class->address, classes->layout->class_fields);
    bool is_stream = classes->layout->class_field_count < 0;
    class->has_read_fields = is_stream ? read_field_stream(classes, class, array + ARRAY_DATA)
                                       : read_field_array(classes, class, array + ARRAY_DATA);
    if (!class->has_read_fields)
        array__free(&class->fields);
    classes->field_count += class->fields.count;
    return class->has_read_fields;
}

static const struct java_field *find_field(const struct java_class *class, const char *name)
{
    uint64_t hash = XXH3_64bits(name, strlen(name));
    array__each (field, &class->fields) {
        if (field->name_hash == hash)
            return field;
    }
    return NULL;
}

const struct java_field *java_classes__field(struct java_classes *classes, const struct java_class *class,
                                             const char *name)
{
    // From Object down, so the fields of an application's subclass are read only if it takes that.
    struct java_class *chain[MAX_SUPERCLASSES];
    size_t count = 0;
    for (; class && count < MAX_SUPERCLASSES; class = class->super)
        chain[count++] = (struct java_class *)class;
    const struct java_field *field = NULL;
    for (; !class && !field && count > 0 && read_fields(classes, chain[count - 1]); count--)
        field = find_field(chain[count - 1], name);
    return field;
}

const struct java_field *java_classes__own_field(struct java_classes *classes, const struct java_class *class,
                                                 const char *name)
{
    return class && read_fields(classes, (struct java_class *)class) ? find_field(class, name) : NULL;
}

// JDK 8 does not export the head of a loader's list, but it is the only field of the boot loader that points to a class
// of that loader.
static void find_list_offset(struct java_classes *classes)
{
    const struct heap_layout *layout = classes->layout;
    uint64_t loader = boot_loader(classes);
    for (int64_t offset = 0; loader && offset < layout->loader_bytes && offset < MAX_LOADER_BYTES; offset += WORD) {
        uint64_t klass = member(classes, loader, offset);
        if (klass && member(classes, klass, layout->class_loader) == loader && java_classes__at(classes, klass)) {
            classes->list_offset = offset;
            return;
        }
    }
}

uint64_t java_classes__first(struct java_classes *classes, uint64_t loader)
{
    if (classes->list_offset < 0)
        find_list_offset(classes);
    return loader && classes->list_offset >= 0 ? member(classes, loader, classes->list_offset) : 0;
}

uint64_t java_classes__next(const struct java_classes *classes, uint64_t klass)
{
    const struct heap_layout *layout = classes->layout;
    return member(classes, klass, layout->class_next >= 0 ? layout->class_next : layout->class_sibling + WORD);
}

size_t java_classes__loaded_name(const struct java_classes *classes, uint64_t klass, char name[MAX_CLASS_NAME_BYTES])
{
    const struct heap_layout *layout = classes->layout;
    size_t length = read_symbol(classes, member(classes, klass, layout->class_name), name);
    bool is_loaded = length && (name[0] == '[' ||
                                remote_mem__number(classes->remote, klass + layout->class_state, 1) >= STATE_LOADED);
    return is_loaded ? length : 0;
}

// Indexes the classes that are new since the last call. A class enters the list before it has a name, so such a class
// is looked at again next time. Of two classes with one name the older counts: the other is a copy that a redefinition
// works on.
static void index_boot_classes(struct java_classes *classes)
{
    struct map found = { 0 };
    uint64_t klass = java_classes__first(classes, boot_loader(classes)), newest = klass;
    for (int i = 0; klass && klass != classes->newest_boot_class && i < MAX_BOOT_CLASSES; i++) {
        char name[MAX_CLASS_NAME_BYTES];
        size_t length = java_classes__loaded_name(classes, klass, name);
        uint64_t following = java_classes__next(classes, klass);
        if (!length)
            newest = following;
        else
            map__put_number(&found, XXH3_64bits(name, length), klass);
        klass = following;
    }
    classes->newest_boot_class = newest;
    map__each (slot, &found) {
        if (classes->boot_by_name.count < MAX_BOOT_CLASSES && !map__number(&classes->boot_by_name, slot->key))
            map__put_number(&classes->boot_by_name, slot->key, slot->number);
    }
    map__free(&found);
}

// HotSpot keeps the classes that it needs itself in an array, in which String comes second. They include all that it
// takes to name threads and to walk stack chunks, so most JVMs never have their thousands of boot classes indexed.
static void index_well_known_classes(struct java_classes *classes)
{
    const struct heap_layout *layout = classes->layout;
    for (int64_t i = 0; i < WELL_KNOWN_CLASSES; i++) {
        char name[MAX_CLASS_NAME_BYTES];
        uint64_t klass = remote_mem__word(classes->remote, layout->static_string_class + WORD * i);
        size_t length = klass ? read_symbol(classes, member(classes, klass, layout->class_name), name) : 0;
        if (length && member(classes, klass, layout->class_loader) == boot_loader(classes))
            map__put_number(&classes->boot_by_name, XXH3_64bits(name, length), klass);
    }
}

uint64_t java_classes__find_boot(struct java_classes *classes, const char *name)
{
    uint64_t hash = XXH3_64bits(name, strlen(name));
    if (classes->boot_by_name.count == 0)
        index_well_known_classes(classes);
    if (!map__number(&classes->boot_by_name, hash))
        index_boot_classes(classes);
    return map__number(&classes->boot_by_name, hash);
}
