// Turns records into events. This is where the dialects of weft, the JDK and async-profiler differ.
#pragma once

#include "jfr/async_profiler.h"
#include "jfr/cpool_reader.h"

struct event_decoder {
    struct cpool_reader *cpool;
    // From the settings, or 0. They hold until a later chunk changes them.
    uint64_t cpu_interval_ns, wall_interval_ns, native_interval_ns;
    struct async_settings async;
    bool has_allocation_samples; // of the JDK's, so far
};

// Settings are needed before the samples that they weigh, wherever the chunk has them.
// `cursor` is past a record's type in both. They return false if the record is too short for its fields.
bool event_decoder__learn(struct event_decoder *decoder, const struct layout *layout, struct jfr_cursor *cursor);
bool event_decoder__emit(struct event_decoder *decoder, const struct layout *layout, struct jfr_cursor *cursor,
                         struct event_sink sink);
