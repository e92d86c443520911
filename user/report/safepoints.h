// Safepoints in reports. Each is divided in two: the time to reach it goes to the stack of the thread that was late,
// and the rest to a made-up stack that names the operation.
#pragma once

#include "base/buffer.h"
#include "base/map.h"
#include "model/event.h"

// A zeroed one is empty.
struct safepoint_totals {
    uint64_t count, total_ns, reach_ns, longest_ns;
    uint64_t latest_id, latest_ns; // the latest safepoint, which may come in several parts
    struct map late_methods;       // the method of a late thread's call site -> nanoseconds
};

// Passes the safepoint's parts to `sink`, as events of the same kind that are all time to reach, or none of it.
void safepoint_divide(struct dictionary *dict, const struct event *event, struct event_sink sink);
// The text of a part's detail frame.
const char *safepoint_part_name(const struct event *part);

// Returns the stack with FRAME_STOPPED as its innermost frame.
const struct stack *stack_of_stopped_thread(struct dictionary *dict, const struct stack *stack);

void safepoint_totals__add(struct safepoint_totals *totals, const struct event *part);
void safepoint_totals__free(struct safepoint_totals *totals);
// A line such as "Safepoints: 80 stops, 4.8 s in all, ...", or nothing if there were none.
void safepoint_totals__describe(const struct safepoint_totals *totals, struct buffer *out);
