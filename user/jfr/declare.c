// Encodes the schema as JFR's metadata record, which declares a chunk's types: a table of strings, and then a tree of
// elements that refer to the strings by index.
#include <stdio.h>
#include <xxhash.h>

#include "jfr/encode.h"
#include "jfr/schema.h"

struct declaration {
    ARRAY(char *) strings;
    struct buffer tree;
    uint32_t pool_offset;
    bool context_in_events, context_ids;
};

struct attribute {
    const char *key, *value; // left out if the value is NULL
};

static const struct {
    enum jfr_type_id annotation;
    const char *value;
} units[] = {
    [UNIT_TIME] = { JFR_TIMESTAMP, "TICKS" },    [UNIT_EPOCH_MS] = { JFR_TIMESTAMP, "MILLISECONDS_SINCE_EPOCH" },
    [UNIT_SPAN] = { JFR_TIMESPAN, "TICKS" },     [UNIT_NANOSECONDS] = { JFR_TIMESPAN, "NANOSECONDS" },
    [UNIT_BYTES] = { JFR_DATA_AMOUNT, "BYTES" }, [UNIT_ADDRESS] = { JFR_MEMORY_ADDRESS, NULL },
};

static void put_index(struct declaration *declaration, const char *text)
{
    size_t index = 0;
    while (index < declaration->strings.count && strcmp(declaration->strings.items[index], text) != 0)
        index++;
    if (index == declaration->strings.count)
        array__push(&declaration->strings, mem_string(text));
    put_varint(&declaration->tree, index);
}

// Writes the head of an element. The caller writes its `children` next.
static void put_element(struct declaration *declaration, const char *name, size_t children,
                        const struct attribute *attributes)
{
    size_t count = 0;
    for (const struct attribute *attribute = attributes; attribute->key; attribute++)
        count += attribute->value != NULL;
    put_index(declaration, name);
    put_varint(&declaration->tree, count);
    for (const struct attribute *attribute = attributes; attribute->key; attribute++) {
        if (attribute->value) {
            put_index(declaration, attribute->key);
            put_index(declaration, attribute->value);
        }
    }
    put_varint(&declaration->tree, children);
}

#define ATTRIBUTES(...) ((const struct attribute[]){ __VA_ARGS__ __VA_OPT__(, ){ 0 } })

struct decimal {
    char text[12];
};

static struct decimal decimal(const struct declaration *declaration, enum jfr_type_id id)
{
    struct decimal result;
    snprintf(result.text, sizeof(result.text), "%u", jfr_schema__file_id(id, declaration->pool_offset));
    return result;
}

static void put_annotation(struct declaration *declaration, enum jfr_type_id id, const char *value)
{
    const char *key = jfr_types[id].fields[0].is_array ? "value-0" : "value";
    put_element(declaration, "annotation", 0, ATTRIBUTES({ "class", decimal(declaration, id).text }, { key, value }));
}

static void put_field(struct declaration *declaration, const struct jfr_field *field)
{
    put_element(declaration, "field", (field->label != NULL) + (field->unit != UNIT_NONE),
                ATTRIBUTES({ "name", field->name }, { "class", decimal(declaration, field->type).text },
                           { "constantPool", jfr_types[field->type].sort == JFR_POOLED ? "true" : NULL },
                           { "dimension", field->is_array ? "1" : NULL }));
    if (field->label)
        put_annotation(declaration, JFR_LABEL, field->label);
    if (field->unit != UNIT_NONE)
        put_annotation(declaration, units[field->unit].annotation, units[field->unit].value);
}

static void put_class(struct declaration *declaration, enum jfr_type_id id)
{
    static const char *const parents[] = { [JFR_ANNOTATION] = "java.lang.annotation.Annotation",
                                           [JFR_EVENT] = "jdk.jfr.Event",
                                           [JFR_UNUSED_EVENT] = "jdk.jfr.Event" };
    const struct jfr_type *type = &jfr_types[id];
    bool is_unit = id >= JFR_TIMESTAMP && id <= JFR_MEMORY_ADDRESS,
         is_event = type->sort == JFR_EVENT || type->sort == JFR_UNUSED_EVENT;
    size_t fields = 0;
    while (type->fields[fields].name)
        fields++;
    size_t context = jfr_schema__has_context(id, declaration->context_in_events) ? CONTEXT_FIELD_COUNT : 0;
    bool context_id = context && declaration->context_ids;
    size_t appendix = context && jfr_schema__needs_appendix(id) ? COUNT_OF(jfr_appendix_fields) : 0;

    put_element(declaration, "class", is_unit + 2 * is_event + fields + appendix + context + context_id,
                ATTRIBUTES({ "name", type->name }, { "id", decimal(declaration, id).text },
                           { "superType", parents[type->sort] }, { "simpleType", type->is_simple ? "true" : NULL }));
    if (is_unit)
        put_annotation(declaration, JFR_CONTENT_TYPE, NULL);
    if (is_event) {
        put_annotation(declaration, JFR_LABEL, type->label);
        put_annotation(declaration, JFR_CATEGORY, "Profiling");
    }
    for (size_t i = 0; i < fields; i++)
        put_field(declaration, &type->fields[i]);
    for (size_t i = 0; i < appendix; i++)
        put_field(declaration, &jfr_appendix_fields[i]);
    for (size_t i = 0; i < context; i++)
        put_field(declaration, &jfr_context_fields[i]);
    if (context_id)
        put_field(declaration, &jfr_context_id_field);
}

static void put_tree(struct declaration *declaration)
{
    size_t classes = 0;
    for (int id = 0; id < JFR_WRITTEN_END; id++)
        classes += jfr_types[id].name != NULL;

    put_element(declaration, "root", 2, ATTRIBUTES());
    put_element(declaration, "metadata", classes, ATTRIBUTES());
    for (int id = 0; id < JFR_WRITTEN_END; id++) {
        if (jfr_types[id].name)
            put_class(declaration, id);
    }
    put_element(declaration, "region", 0, ATTRIBUTES({ "locale", "en_US" }, { "gmtOffset", "0" }));
}

// The result is far above the type ids that other tools use, and fits in an int.
uint32_t jfr_schema__random_pool_offset(void)
{
    enum { LOWEST = 1 << 24, SLOTS = (INT32_MAX - LOWEST) / JFR_POOLS_END };
    return LOWEST + arc4random_uniform(SLOTS) * JFR_POOLS_END;
}

void jfr_schema__put_metadata(struct buffer *out, uint32_t pool_offset, bool context_in_events, bool context_ids)
{
    struct declaration declaration = { .pool_offset = pool_offset,
                                       .context_in_events = context_in_events,
                                       .context_ids = context_ids };
    put_tree(&declaration);

    struct buffer body = { 0 };
    put_varint(&body, declaration.strings.count);
    array__each (text, &declaration.strings) {
        put_string(&body, *text, strlen(*text));
        free(*text);
    }
    buffer__append(&body, declaration.tree.bytes, declaration.tree.size);

    size_t start = begin_record(out, JFR_RECORD_METADATA);
    put_varint(out, 0); // no reader uses its start or its duration
    put_varint(out, 0);
    // The JDK skips metadata whose id it has just seen, so the id must change with the declarations.
    put_varint(out, XXH3_64bits(body.bytes, body.size) & INT32_MAX);
    buffer__append(out, body.bytes, body.size);
    end_record(out, start);

    buffer__free(&body);
    buffer__free(&declaration.tree);
    array__free(&declaration.strings);
}
