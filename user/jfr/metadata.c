#include "jfr/metadata.h"

#include <string.h>

#include "base/clock.h"
#include "base/text.h"

// The JDK declares some 300 types, with up to 30 fields and 2,500 strings.
#define MAX_STRINGS 1000000
#define MAX_TYPES 100000
#define MAX_FIELDS 1000
#define MAX_DEPTH 16

struct element {
    const char *tag, *name, *id, *class, *value;
    bool is_pooled, is_array;
};

static const char *take_indexed(const struct metadata *metadata, struct jfr_cursor *cursor)
{
    uint64_t index = take_varint(cursor);
    if (index < metadata->strings.count)
        return metadata->strings.items[index];
    cursor_fail(cursor);
    return "";
}

static struct element take_element(const struct metadata *metadata, struct jfr_cursor *cursor)
{
    struct element element = { take_indexed(metadata, cursor), "", "", "", "", false, false };
    for (size_t count = take_count(cursor); count; count--) {
        const char *key = take_indexed(metadata, cursor), *value = take_indexed(metadata, cursor);
        if (strcmp(key, "name") == 0)
            element.name = value;
        else if (strcmp(key, "id") == 0)
            element.id = value;
        else if (strcmp(key, "class") == 0)
            element.class = value;
        else if (strcmp(key, "value") == 0)
            element.value = value;
        else if (strcmp(key, "constantPool") == 0)
            element.is_pooled = true;
        else if (strcmp(key, "dimension") == 0)
            element.is_array = strcmp(value, "0") != 0;
    }
    return element;
}

// JDK 9 and 10 had other packages for the same types.
static bool is_named(const char *name, const char *known)
{
    static const char *const packages[][2] = { { "com.oracle.jdk.", "jdk." },
                                               { "com.oracle.jfr.types.", "jdk.types." } };
    for (size_t i = 0; i < COUNT_OF(packages); i++) {
        if (text_starts_with(name, packages[i][0]) && text_starts_with(known, packages[i][1]))
            return strcmp(name + strlen(packages[i][0]), known + strlen(packages[i][1])) == 0;
    }
    return strcmp(name, known) == 0;
}

static struct layout *add_layout(struct metadata *metadata, const struct element *element)
{
    static const enum encoding encodings[] = { [JFR_BOOLEAN] = AS_BYTE,
                                               [JFR_BYTE] = AS_BYTE,
                                               [JFR_FLOAT] = AS_FLOAT,
                                               [JFR_DOUBLE] = AS_DOUBLE,
                                               [JFR_STRING] = AS_STRING };
    uint64_t id = strtoull(element->id, NULL, 10);
    if (map__get(&metadata->layouts, id) || metadata->layouts.count >= MAX_TYPES)
        return NULL;
    struct layout *layout = mem_new(struct layout);
    *layout = (struct layout){ .name = element->name, .encoding = AS_STRUCT };
    map__put(&metadata->layouts, id, layout);
    metadata->has_profiler_types |= text_starts_with(layout->name, "profiler.");

    for (int known = 0; known < JFR_TYPE_COUNT; known++) {
        bool is_taken = metadata->by_known[known] && jfr_types[known].sort != JFR_EVENT;
        if (!jfr_types[known].name || is_taken || !is_named(layout->name, jfr_types[known].name))
            continue;
        layout->known = known;
        metadata->by_known[known] = layout;
        if (known <= JFR_STRING)
            layout->encoding = encodings[known];
    }
    return layout;
}

// Only the annotations Timespan and Timestamp have such values.
static void note_unit(struct layout_field *field, const char *value)
{
    static const struct {
        const char *name;
        uint64_t ns;
    } units[] = {
        { "NANOSECONDS", 1 },
        { "MICROSECONDS", MICROSECOND },
        { "MILLISECONDS", MILLISECOND },
        { "SECONDS", SECOND },
    };
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        if (text_starts_with(value, units[i].name))
            field->unit_ns = units[i].ns;
    }
}

static void take_tree(struct metadata *metadata, struct jfr_cursor *cursor, int depth, struct layout *layout,
                      struct layout_field *field)
{
    struct element element = take_element(metadata, cursor);
    bool fits = depth < MAX_DEPTH;
    if (strcmp(element.tag, "class") == 0 && !layout) {
        fits = fits && (layout = add_layout(metadata, &element));
    } else if (strcmp(element.tag, "field") == 0 && layout && !field) {
        fits = fits && layout->fields.count < MAX_FIELDS;
        array__push(&layout->fields, (struct layout_field){ .name = element.name,
                                                            .known = -1,
                                                            .type_id = strtoull(element.class, NULL, 10),
                                                            .is_array = element.is_array,
                                                            .is_pooled = element.is_pooled });
        field = &layout->fields.items[layout->fields.count - 1];
    } else if (field) {
        note_unit(field, element.value);
    }
    if (!fits)
        cursor_fail(cursor);
    for (size_t count = take_count(cursor); count && !cursor->failed; count--)
        take_tree(metadata, cursor, depth + 1, layout, field);
}

// A matching name is not enough: the field must also have the schema's type, since its value will be used as one.
static bool can_serve(const struct layout_field *field, const struct jfr_field *wanted)
{
    if (field->is_array != wanted->is_array)
        return false;
    if (wanted->type == JFR_STRING) // the JDK keeps some texts in pools of their own
        return field->is_pooled || field->encoding == AS_STRING;
    if (wanted->type < JFR_STRING)
        return !field->is_pooled && field->encoding <= AS_BYTE;
    return field->type->known == wanted->type && field->is_pooled == (jfr_types[wanted->type].sort == JFR_POOLED);
}

static bool match_field(struct layout *layout, struct layout_field *field, const struct jfr_field *wanted, int index)
{
    if (layout->by_known[index] || strcmp(wanted->name, field->name) != 0 || !can_serve(field, wanted))
        return false;
    field->known = index;
    layout->by_known[index] = field;
    return true;
}

static bool link_fields(const struct metadata *metadata, struct layout *layout)
{
    const struct jfr_field *wanted = jfr_types[layout->known].fields;
    layout->is_all_varints = layout->fields.count > 0;
    array__each (field, &layout->fields) {
        if (!(field->type = map__get(&metadata->layouts, field->type_id)))
            return false;
        field->encoding = field->is_pooled ? AS_VARINT : field->type->encoding;
        layout->is_all_varints &= field->encoding == AS_VARINT && !field->is_array;
        layout->has_stack |= field->type->known == JFR_STACK_TRACE;
        for (int i = 0; wanted[i].name; i++)
            match_field(layout, field, &wanted[i], i);
        for (int i = 0; jfr_types[layout->known].sort == JFR_EVENT && i < CONTEXT_FIELD_COUNT; i++)
            layout->has_context |= match_field(layout, field, &jfr_context_fields[i], JFR_MAX_FIELDS + i);
    }
    return true;
}

const char *metadata__parse(struct metadata *metadata, struct jfr_cursor *cursor)
{
    for (int i = 0; i < 3; i++) // start, duration and id
        take_varint(cursor);
    size_t count = take_count(cursor);
    if (count > MAX_STRINGS)
        return "its metadata has over a million strings";
    for (; count; count--) {
        char text[256];
        uint8_t tag = take_byte(cursor);
        if (tag == JFR_TAG_POOL || tag > JFR_TAG_LATIN1)
            return "a string of its metadata has an unknown encoding";
        text[tag == JFR_TAG_NULL ? 0 : take_text(cursor, tag, text, sizeof(text) - 1)] = '\0';
        array__push(&metadata->strings, mem_string(text));
    }

    take_tree(metadata, cursor, 0, NULL, NULL);
    if (cursor->failed)
        return "its metadata is malformed";
    map__each (slot, &metadata->layouts) {
        if (!link_fields(metadata, slot->value))
            return "its metadata gives a field a type that it does not declare";
    }
    return NULL;
}

void metadata__free(struct metadata *metadata)
{
    map__each (slot, &metadata->layouts) {
        struct layout *layout = slot->value;
        array__free(&layout->fields);
        map__free(&layout->constants);
        free(layout);
    }
    map__free(&metadata->layouts);
    array__each (text, &metadata->strings)
        free(*text);
    array__free(&metadata->strings);
    *metadata = (struct metadata){ 0 };
}

// Skips whole varints, eight bytes at a time, and returns how many of `count` are left. Stops before a varint of nine
// bytes, whose last byte is not marked as the last.
static uint64_t skip_short_varints(struct jfr_cursor *cursor, uint64_t count)
{
    const uint8_t *at = cursor->at;
    unsigned begun = 0; // how many bytes of the current varint lie before `at`
    for (; count >= 8 && cursor->end - at >= 8; at += 8) {
        uint64_t word;
        memcpy(&word, at, 8);
        uint64_t last_bytes = ~le64toh(word) & 0x8080808080808080;
        if (!last_bytes || begun + __builtin_ctzll(last_bytes) / 8 >= 8)
            break;
        count -= (last_bytes >> 7) * 0x0101010101010101 >> 56;
        begun = __builtin_clzll(last_bytes) / 8;
    }
    cursor->at = at - begun;
    return count;
}

// Stack frames can make up most of a recording, so skipping them must be fast.
static void skip_varints(struct jfr_cursor *cursor, uint64_t count)
{
    while (!cursor->failed && (count = skip_short_varints(cursor, count))) {
        take_varint(cursor);
        count--;
    }
}

static void skip_field(const struct layout_field *field, struct jfr_cursor *cursor, int depth);

static void skip_value(const struct layout *type, enum encoding encoding, struct jfr_cursor *cursor, int depth)
{
    static const size_t sizes[] = { [AS_BYTE] = 1, [AS_FLOAT] = 4, [AS_DOUBLE] = 8 };
    if (encoding == AS_VARINT)
        take_varint(cursor);
    else if (encoding == AS_STRING)
        skip_string(cursor);
    else if (encoding != AS_STRUCT)
        skip_bytes(cursor, sizes[encoding]);
    else if (depth > MAX_DEPTH || !type->fields.count) // so every value takes a byte, which bounds the work
        cursor_fail(cursor);
    else
        for (size_t i = 0; i < type->fields.count && !cursor->failed; i++)
            skip_field(&type->fields.items[i], cursor, depth + 1);
}

static void skip_field(const struct layout_field *field, struct jfr_cursor *cursor, int depth)
{
    size_t count = field->is_array ? take_count(cursor) : 1;
    if (field->encoding == AS_STRUCT && field->type->is_all_varints)
        skip_varints(cursor, count * field->type->fields.count);
    else
        for (; count && !cursor->failed; count--)
            skip_value(field->type, field->encoding, cursor, depth);
}

void layout__skip(const struct layout *layout, struct jfr_cursor *cursor)
{
    if (layout->encoding == AS_STRUCT && layout->is_all_varints && layout->fields.count)
        skip_varints(cursor, layout->fields.count);
    else
        skip_value(layout, layout->encoding, cursor, 0);
}

void layout__take(const struct layout *layout, struct jfr_cursor *cursor, union jfr_value *values)
{
    if (layout->is_all_varints) {         // as nearly every sample is
        struct jfr_cursor rest = *cursor; // a copy can stay in registers
        array__each (field, &layout->fields) {
            uint64_t number = take_varint(&rest);
            if (field->known >= 0)
                values[field->known].number = number;
        }
        *cursor = rest;
        return;
    }
    array__each (field, &layout->fields) {
        union jfr_value value = { .at = cursor->at };
        if (field->is_array || field->encoding > AS_BYTE)
            skip_field(field, cursor, 0);
        else
            value.number = field->encoding == AS_VARINT ? take_varint(cursor) : take_byte(cursor);
        if (field->known >= 0)
            values[field->known] = value;
    }
}
