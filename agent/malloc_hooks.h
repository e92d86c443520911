// The wrappers that stand in for the allocator's functions, and the sampling that they do.
//
// A wrapper may run on any thread at any time: in a signal handler, in a thread that is exiting, in a forked child, or
// long after its session, through a pointer that some library has copied. So it takes no lock, allocates nothing, uses
// no thread-local storage, makes no system call that sets errno, and uses only memory that is never unmapped.
#pragma once

#include "agent/malloc_protocol.h"

struct hook {
    const char *name;
    void *wrapper;
    void **real; // what the wrapper calls; set once, before any import leads to the wrapper
    enum hook_family family;
    bool is_core; // every allocator has it, and the family is of no use without it
};

// The first is malloc's.
extern const struct hook hooks[];
extern const size_t hook_count;

// The function on which weft puts its uprobe.
void malloc_hooks__probe(const struct malloc_sample *sample);

// Call it once, before any wrapper can run.
bool malloc_hooks__init(struct malloc_channel *shared);
// Forgets all sampled blocks, and samples from now on as asked. An interval of 0 is for no samples of malloc.
void malloc_hooks__begin(uint32_t session, uint64_t malloc_interval, bool samples_mappings);
// Lets the interval recover after the table of blocks has emptied.
void malloc_hooks__tick(void);
