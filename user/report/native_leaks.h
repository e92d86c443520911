// Finds the native memory that was not freed, by pairing the samples of allocations with their frees. It fills a
// `struct leaks` with the blocks that remain and the history of their sites, so that they are judged as heap leaks are.
#pragma once

#include "base/buffer.h"
#include "report/leaks.h"

struct native_leaks {
    struct leaks leaks;

    // While reading.
    ARRAY(struct native_process *) processes;
    struct map by_process, shown_stacks;
    ARRAY(struct event) unsorted; // of this chunk of another tool's recording
    uint64_t chunk;
};

// Takes an EVENT_MALLOC, EVENT_FREE or EVENT_NATIVE_BLOCK. `stack` is the event's, or a placeholder if it has none.
void native_leaks__add(struct native_leaks *native, const struct event *event, const struct stack *stack,
                       uint64_t chunk);
// Call it once, at the end. `start_ns` is the start of the time that was read. See leaks__judge.
void native_leaks__judge(struct native_leaks *native, uint64_t start_ns, bool of_whole_sites);
void native_leaks__free(struct native_leaks *native);

// What kind of memory a site allocates, such as "malloc" or a pool's name.
const char *native_site__title(const struct leak_site *site);
// What the reader should know of that kind of memory, or NULL.
const char *native_site__advice(const struct leak_site *site);
