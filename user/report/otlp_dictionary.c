#include "report/otlp_dictionary.h"

#include <endian.h>
#include <string.h>
#include <xxhash.h>

#include "base/buffer.h"
#include "base/map.h"

#define ENTRY_OVERHEAD 6 // its tag and length, and the id that it gets when a server turns it into pprof

enum table_id { MAPPINGS, LOCATIONS, FUNCTIONS, LINKS, ATTRIBUTES, STACKS, TABLE_COUNT };

struct table {
    ARRAY(ProtobufCMessage *) entries;
    struct map positions; // the hash of an encoded entry -> 1 + its index
};

struct otlp_dictionary {
    struct frame_names *naming;
    struct table tables[TABLE_COUNT];
    ARRAY(char *) strings; // the texts of symbols
    struct map known;      // symbol, frame or stack -> 1 + its index
    size_t size;
    struct buffer encoded;
};

// Entries are compared by their bytes: frames that differ only in how they were compiled are one location.
static int32_t intern(struct otlp_dictionary *dictionary, enum table_id id, const ProtobufCMessage *entry)
{
    struct table *table = &dictionary->tables[id];
    uint8_t *bytes = buffer__room(&dictionary->encoded, protobuf_c_message_get_packed_size(entry));
    size_t size = protobuf_c_message_pack(entry, bytes);
    uint64_t key = XXH3_64bits(bytes, size), position = map__number(&table->positions, key);
    if (!position) {
        ProtobufCMessage *copy = protobuf_c_message_unpack(entry->descriptor, NULL, size, bytes);
        if (!copy)
            abort();
        array__push(&table->entries, copy);
        map__put_number(&table->positions, key, position = table->entries.count);
        dictionary->size += size + ENTRY_OVERHEAD;
    }
    return (int32_t)position - 1;
}

#define INTERN(dictionary, id, ...) intern(dictionary, id, &OTLP_MESSAGE(__VA_ARGS__)->base)

struct otlp_dictionary *otlp_dictionary__new(struct frame_names *naming)
{
    struct otlp_dictionary *dictionary = mem_new(struct otlp_dictionary);
    dictionary->naming = naming;
    otlp_dictionary__string(dictionary, "");
    otlp_dictionary__link(dictionary, &(struct event_context){ 0 });
    INTERN(dictionary, MAPPINGS, Mapping, mapping);
    INTERN(dictionary, LOCATIONS, Location, location);
    INTERN(dictionary, FUNCTIONS, Function, function);
    INTERN(dictionary, ATTRIBUTES, KeyValueAndUnit, key_value_and_unit);
    INTERN(dictionary, STACKS, Stack, stack);
    return dictionary;
}

void otlp_dictionary__free(struct otlp_dictionary *dictionary)
{
    for (struct table *table = dictionary->tables; table < dictionary->tables + TABLE_COUNT; table++) {
        array__each (entry, &table->entries)
            protobuf_c_message_free_unpacked(*entry, NULL);
        array__free(&table->entries);
        map__free(&table->positions);
    }
    array__free(&dictionary->strings);
    map__free(&dictionary->known);
    buffer__free(&dictionary->encoded);
    free(dictionary);
}

int32_t otlp_dictionary__string(struct otlp_dictionary *dictionary, const char *text)
{
    const struct symbol *symbol = dictionary__text(dictionary->naming->dict, text);
    uint64_t position = map__number(&dictionary->known, (uintptr_t)symbol);
    if (!position) {
        array__push(&dictionary->strings, (char *)symbol->text);
        map__put_number(&dictionary->known, (uintptr_t)symbol, position = dictionary->strings.count);
        dictionary->size += symbol->length + ENTRY_OVERHEAD;
    }
    return (int32_t)position - 1;
}

// The value stays inline. OTLP also allows an index into the strings, but Pyroscope drops such attributes.
int32_t otlp_dictionary__attribute(struct otlp_dictionary *dictionary, const char *key, Otlp__AnyValue *value)
{
    return INTERN(dictionary, ATTRIBUTES, KeyValueAndUnit, key_value_and_unit,
                  .key_strindex = otlp_dictionary__string(dictionary, key), .value = value);
}

int32_t otlp_dictionary__link(struct otlp_dictionary *dictionary, const struct event_context *context)
{
    uint64_t trace[] = { htobe64(context->trace_id_hi), htobe64(context->trace_id_lo) };
    uint64_t span = htobe64(context->span_id);
    return INTERN(dictionary, LINKS, Link, link, .trace_id = { sizeof(trace), (uint8_t *)trace },
                  .span_id = { sizeof(span), (uint8_t *)&span });
}

static bool is_in_file(const struct frame *frame)
{
    enum frame_category category = frame_category(frame);
    return (category == CATEGORY_NATIVE || category == CATEGORY_JVM || category == CATEGORY_KERNEL) &&
           frame->method->type->name->length && !frame__is_in(frame, LIBRARY_ALLOCATOR);
}

// A mapping spans the whole address space, so that its locations' addresses are the ELF file's own.
static int32_t mapping_of(struct otlp_dictionary *dictionary, const struct type *library)
{
    // The id that weft makes up for a file without one would mean nothing to a server.
    const struct symbol *id = library->build_id;
    bool is_gnu = id && id->length && !id->text[strspn(id->text, "0123456789abcdef")];
    int32_t attribute =
        is_gnu ? otlp_dictionary__attribute(dictionary, "process.executable.build_id.gnu", OTLP_TEXT(id->text)) : 0;
    return INTERN(dictionary, MAPPINGS, Mapping, mapping, .memory_limit = UINT64_MAX,
                  .filename_strindex = otlp_dictionary__string(dictionary, library->name->text),
                  .n_attribute_indices = is_gnu, .attribute_indices = &attribute);
}

static int32_t location_of(struct otlp_dictionary *dictionary, const struct frame *frame, bool is_class)
{
    uint64_t position = map__number(&dictionary->known, (uintptr_t)frame);
    if (position)
        return (int32_t)position - 1;
    const char *type = is_class || frame__is_java(frame) ? "jvm" : frame->kind == FRAME_KERNEL ? "kernel" : "native";
    int32_t attribute = otlp_dictionary__attribute(dictionary, "profile.frame.type", OTLP_TEXT(type));
    int32_t name = otlp_dictionary__string(dictionary, frame_names__of(dictionary->naming, frame)->text);
    int32_t function = INTERN(dictionary, FUNCTIONS, Function, function, .name_strindex = name);
    int32_t mapping = is_in_file(frame) ? mapping_of(dictionary, frame->method->type) : 0;
    Otlp__Line *line = OTLP_MESSAGE(Line, line, .function_index = function, .line = frame->line);
    int32_t index =
        INTERN(dictionary, LOCATIONS, Location, location, .mapping_index = mapping, .address = frame->method->address,
               .n_lines = 1, .lines = &line, .n_attribute_indices = 1, .attribute_indices = &attribute);
    map__put_number(&dictionary->known, (uintptr_t)frame, index + 1);
    return index;
}

int32_t otlp_dictionary__stack(struct otlp_dictionary *dictionary, const struct stack *stack, bool ends_in_class)
{
    uint64_t position = map__number(&dictionary->known, (uintptr_t)stack);
    if (position)
        return (int32_t)position - 1;
    size_t depth = stack->depth - (stack->depth > 1 && frame__is_in(stack->frames[stack->depth - 1], LIBRARY_PROCESS));
    int32_t *locations = mem_zeroed(depth + 1, sizeof(*locations));
    for (size_t i = 0; i < depth; i++)
        locations[i] = location_of(dictionary, stack->frames[i], ends_in_class && i == 0);
    int32_t index =
        INTERN(dictionary, STACKS, Stack, stack, .n_location_indices = depth, .location_indices = locations);
    free(locations);
    map__put_number(&dictionary->known, (uintptr_t)stack, index + 1);
    return index;
}

size_t otlp_dictionary__size(const struct otlp_dictionary *dictionary)
{
    return dictionary->size;
}

#define TABLE(field, Type, id) \
    .n_##field = dictionary->tables[id].entries.count, .field = (Otlp__##Type **)dictionary->tables[id].entries.items

Otlp__ProfilesDictionary otlp_dictionary__message(const struct otlp_dictionary *dictionary)
{
    return *OTLP_MESSAGE(ProfilesDictionary, profiles_dictionary, TABLE(mapping_table, Mapping, MAPPINGS),
                         TABLE(location_table, Location, LOCATIONS), TABLE(function_table, Function, FUNCTIONS),
                         TABLE(link_table, Link, LINKS), TABLE(attribute_table, KeyValueAndUnit, ATTRIBUTES),
                         TABLE(stack_table, Stack, STACKS), .n_string_table = dictionary->strings.count,
                         .string_table = dictionary->strings.items);
}
