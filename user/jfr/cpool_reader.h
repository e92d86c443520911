// The constants of the chunk that is being read. They are indexed at once, and become things of the profile only
// when an event refers to them. An id that the chunk does not define gives NULL.
#pragma once

#include "jfr/metadata.h"

struct cpool_reader {
    struct dictionary *dict;
    struct metadata metadata;
    struct buffer checkpoints; // the chunk's, end to end
    uint64_t start_ns, start_ticks, ticks_per_second;
    bool is_weft, is_async_profiler; // who wrote the chunk; else the JDK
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
// Indexes one record of `checkpoints`, from after its type. Returns what is wrong with it, or NULL.
const char *cpool_reader__index(struct cpool_reader *cpool, struct jfr_cursor *cursor);

uint64_t cpool_reader__span(const struct cpool_reader *cpool, const struct layout_field *field, uint64_t value);
uint64_t cpool_reader__time(const struct cpool_reader *cpool, const struct layout_field *field, uint64_t value);
// Of a field that is a string or refers to one. `end` is that of the bytes that the value was taken from.
const struct symbol *cpool_reader__text(struct cpool_reader *cpool, const struct layout_field *field,
                                        union jfr_value value, const uint8_t *end);
// The profile's object for a Symbol, Class, StackTrace or Thread; the symbol of a ThreadState; a ThreadGroup's process.
const void *cpool_reader__resolve(struct cpool_reader *cpool, struct layout *type, uint64_t id);
// The labels whose text is the Symbol `id`, or NULL.
const struct label_set *cpool_reader__labels(struct cpool_reader *cpool, struct layout *symbols, uint64_t id);
// Sets the object and path of an EVENT_LIVE. The path lasts until the next call.
void cpool_reader__object(struct cpool_reader *cpool, uint64_t object, uint64_t root, struct event *event);
