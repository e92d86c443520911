// The times in which each JVM stood still: its safepoints, and its GC pauses for recordings that have only those.
#pragma once

#include "report/safepoints.h"

struct process_stops {
    const struct process *process;
    struct safepoint_totals safepoints;
    struct map late_stacks, operations; // a stack -> nanoseconds
    uint64_t pauses, pause_ns, longest_pause_ns;
};

// A zeroed one is empty.
struct stops {
    struct map by_process; // by process__key
};

// Takes an EVENT_COLLECTION, or a part from safepoint_divide.
void stops__add(struct stops *stops, const struct event *event);
void stops__free(struct stops *stops);
