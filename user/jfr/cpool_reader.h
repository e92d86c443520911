// Resolves ids in the constant pools of the JFR chunk that is being read. The pools are indexed in one pass, but an
// entry is decoded and interned only when an event first refers to it. An id that the chunk does not define gives NULL.
#pragma once

#include "jfr/metadata.h"

struct cpool_reader {
    struct dictionary *dict;
    struct metadata metadata;
    struct buffer checkpoints; // the bodies of the chunk's checkpoint records, concatenated
    uint64_t start_ns, start_ticks, ticks_per_second;
    bool is_weft, is_async_profiler; // which tool wrote the chunk; if neither, the JDK
    kind_set skimmed_kinds;
    bool drops_addresses;

    struct cached_frame *frame_cache;
    struct map label_sets; // by the symbol of their text
    const struct symbol *frame_types[FRAME_KIND_COUNT];
    ARRAY(const struct frame *) frames;
    ARRAY(struct reference) steps;
    struct root_path path;
};

// Forgets the chunk.
void cpool_reader__reset(struct cpool_reader *cpool);
void cpool_reader__free(struct cpool_reader *cpool);
// Indexes one record in `checkpoints`. `cursor` is past the record's type. Returns what is wrong with the record, or
// NULL.
const char *cpool_reader__index(struct cpool_reader *cpool, struct jfr_cursor *cursor);

// These convert the value of a field to nanoseconds: a duration, and a time since 1970.
uint64_t cpool_reader__span(const struct cpool_reader *cpool, const struct layout_field *field, uint64_t value);
uint64_t cpool_reader__time(const struct cpool_reader *cpool, const struct layout_field *field, uint64_t value);
// The text of a field that is a string or refers to one. `end` is the end of the bytes that `value` was read from.
const struct symbol *cpool_reader__text(struct cpool_reader *cpool, const struct layout_field *field,
                                        union jfr_value value, const uint8_t *end);
// The interned object for a Symbol, Class, Method, StackTrace or Thread. A ThreadState gives its name's symbol, and a
// ThreadGroup its process.
const void *cpool_reader__resolve(struct cpool_reader *cpool, struct layout *type, uint64_t id);
// The labels whose text is the Symbol `id`, or NULL.
const struct label_set *cpool_reader__labels(struct cpool_reader *cpool, struct layout *symbols, uint64_t id);
// Sets the object and path of an EVENT_LIVE. The path lasts until the next call.
void cpool_reader__object(struct cpool_reader *cpool, uint64_t object, uint64_t root, struct event *event);
