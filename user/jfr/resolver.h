// The constants of the chunk that is being read. They are indexed at once, and become things of the profile only
// when an event refers to them. An id that the chunk does not define gives NULL.
#pragma once

#include "jfr/metadata.h"

struct resolver {
    struct profile *profile;
    struct metadata metadata;
    struct buffer checkpoints; // the chunk's, end to end
    uint64_t start_ns, start_ticks, ticks_per_second;
    bool is_weft, is_async_profiler; // who wrote the chunk; else the JDK
    unsigned skimmed_kinds;

    struct cached_frame *frame_cache;
    const struct symbol *frame_types[FRAME_KIND_COUNT];
    ARRAY(const struct frame *) frames;
    ARRAY(struct reference) steps;
    struct root_path path;
};

// Forgets the chunk.
void resolver__reset(struct resolver *resolver);
void resolver__free(struct resolver *resolver);
// Indexes one record of `checkpoints`, from after its type. Returns what is wrong with it, or NULL.
const char *resolver__index(struct resolver *resolver, struct jfr_cursor *cursor);

uint64_t resolver__span(const struct resolver *resolver, const struct layout_field *field, uint64_t value);
uint64_t resolver__time(const struct resolver *resolver, const struct layout_field *field, uint64_t value);
// Of a field that is a string or refers to one. `end` is that of the bytes that the value was taken from.
const struct symbol *resolver__text(struct resolver *resolver, const struct layout_field *field, union jfr_value value,
                                    const uint8_t *end);
// The profile's thing for a Symbol, Class, StackTrace or Thread; the symbol of a ThreadState; a ThreadGroup's process.
const void *resolver__thing(struct resolver *resolver, struct layout *type, uint64_t id);
// Sets the object and path of an EVENT_LIVE. The path lasts until the next call.
void resolver__object(struct resolver *resolver, uint64_t object, uint64_t root, struct event *event);
