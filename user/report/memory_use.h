// The resident memory of each JVM over time, by part, and which of the parts grow.
#pragma once

#include "base/buffer.h"
#include "base/map.h"
#include "model/event.h"
#include "report/printer.h"

struct memory_point {
    uint64_t time_ns, cgroup_used, cgroup_limit;
    uint64_t parts[PART_COUNT];
};

struct memory_history {
    const struct process *process;
    ARRAY(struct memory_point) points; // in order of time
    uint64_t min_gap_ns;               // between two points; widens to bound their number
    bool is_judged;                    // it is long enough for that
    double rates[PART_COUNT];          // bytes a second over the second half, for the parts that grow; otherwise 0
};

struct memory_use {
    ARRAY(struct memory_history *) histories;
    struct map by_process;
};

extern const char *const memory_part_names[PART_COUNT];

// Takes an EVENT_MEMORY, and ignores one that has no parts.
void memory_use__add(struct memory_use *use, const struct event *event);
// Call it at the end. Sorts the histories: first what grows fastest, then what is largest.
void memory_use__judge(struct memory_use *use);
void memory_use__free(struct memory_use *use);

// Appends what it means if the part grows, and what to run next.
void memory_part__phrase_next_step(struct buffer *out, enum memory_part part, uint32_t pid, bool has_native_leaks);
// Appends which parts grow, how fast, and what to run next: a line each. `has_native_leaks` says that the report has
// that section already.
void memory_history__phrase(const struct memory_history *history, bool has_native_leaks, struct buffer *out);
// Prints a section of the text report.
void memory_history__print(const struct memory_history *history, bool has_native_leaks, struct printer *printer);
