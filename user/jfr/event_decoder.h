// Turns JFR records into events. The differences between the recordings of weft, the JDK and async-profiler are handled
// here.
#pragma once

#include "jfr/async_profiler.h"
#include "jfr/cpool_reader.h"

struct event_decoder {
    struct cpool_reader *cpool;
    // From the settings, or 0. They hold until a later chunk changes them.
    uint64_t cpu_interval_ns, wall_interval_ns, native_interval_ns;
    struct async_settings async;
    bool has_allocation_samples; // a JDK recording has had a jdk.ObjectAllocationSample so far
    // Of a JDK recording's latest safepoint: its id plus 1, and the start and duration of its latest operation.
    uint64_t safepoint_key, operations_start_ns, operations_ns;
};

// In these three, `cursor` is past the record's type. They return false if the record is too short for its fields.

// Reads a setting. Settings give samples their weights, so they are read first, wherever the chunk has them.
bool event_decoder__learn(struct event_decoder *decoder, const struct layout *layout, struct jfr_cursor *cursor);
// Reads a weft.Context record.
bool event_decoder__context(struct event_decoder *decoder, const struct layout *layout, struct jfr_cursor *cursor,
                            struct event_context *context);
// Passes the record's event to `sink`. `context` is from the weft.Context record right before this one, or NULL.
bool event_decoder__emit(struct event_decoder *decoder, const struct layout *layout, struct jfr_cursor *cursor,
                         const struct event_context *context, struct event_sink sink);
