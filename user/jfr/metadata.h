// Parses a chunk's metadata record, which declares the layout of each type in the chunk. Layouts differ between tools
// and releases, so types and fields are matched by name against weft's schema.
#pragma once

#include "base/map.h"
#include "jfr/decode.h"
#include "jfr/schema.h"

enum encoding { AS_VARINT, AS_BYTE, AS_FLOAT, AS_DOUBLE, AS_STRING, AS_STRUCT };

// A record's values are those of the schema's type, and from JFR_MAX_FIELDS on those of jfr_context_fields.
#define JFR_MAX_VALUES (JFR_MAX_FIELDS + CONTEXT_FIELD_COUNT)

struct layout_field {
    struct layout *type;
    enum encoding encoding; // of one element
    bool is_array, is_pooled;
    int known;        // its index among the fields of the schema's type, or -1
    uint64_t unit_ns; // of a time or a span; 0 for ticks
    uint64_t type_id;
    const char *name;
};

// One type, as the chunk declares it. `known` is the schema's type of that name, or JFR_UNKNOWN.
struct layout {
    const char *name;
    enum jfr_type_id known;
    enum encoding encoding;
    bool is_all_varints, has_stack, has_context;
    uint64_t unread_events;
    ARRAY(struct layout_field) fields;
    const struct layout_field *by_known[JFR_MAX_VALUES]; // NULL where the file lacks a field
    struct map constants;                                // see jfr/cpool_reader.c
};

struct metadata {
    struct map layouts;                      // by the file's id
    struct layout *by_known[JFR_TYPE_COUNT]; // NULL where the file lacks a type
    ARRAY(char *) strings;
    bool has_profiler_types; // named profiler.*, as async-profiler's own are
};

// `cursor` is past the record's type, and `metadata` is zeroed or was freed. Returns what is wrong with the record, or
// NULL.
const char *metadata__parse(struct metadata *metadata, struct jfr_cursor *cursor);
void metadata__free(struct metadata *metadata);

// A number or an id; or, for a string or an array, where it starts.
union jfr_value {
    uint64_t number;
    const uint8_t *at;
};

void layout__skip(const struct layout *layout, struct jfr_cursor *cursor);
// Decodes one instance of the type. Sets `values`, which has JFR_MAX_VALUES elements in the schema's order, for the
// fields that the file has.
void layout__take(const struct layout *layout, struct jfr_cursor *cursor, union jfr_value *values);
