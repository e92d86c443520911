// Gathers the waits that the recorder marked as deadlocked, and puts them together into cycles: each thread waits for a
// lock that the next one holds.
#pragma once

#include "base/array.h"
#include "base/buffer.h"
#include "base/map.h"
#include "model/event.h"

// A zeroed one is empty.
struct deadlocks {
    ARRAY(struct event) waits; // each thread's latest
    struct map positions;      // the thread's pid and tid -> its position in `waits`, plus one
};

// Takes a whole wait for a lock, and keeps it if it is deadlocked.
void deadlocks__take(struct deadlocks *deadlocks, const struct event *wait);
void deadlocks__free(struct deadlocks *deadlocks);

struct cycle {
    const struct event *first; // of its waits
    size_t threads;
    uint64_t start_ns, end_ns; // of the time in which all of them waited
    bool has_timeout;
};
typedef ARRAY(struct cycle) cycle_array;

cycle_array deadlocks__cycles(const struct deadlocks *deadlocks);
// Appends a paragraph for each cycle, with its threads, locks and stacks. Times are given from `origin_ns`.
void deadlocks__describe(const struct deadlocks *deadlocks, struct buffer *out, struct dictionary *dict,
                         uint64_t origin_ns);
