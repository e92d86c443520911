// The state that all readers of one HotSpot JVM share: its VMStructs offsets, the cache of its memory, and the epochs
// and guards that validate cached data.
#pragma once

#include "base/time_budget.h"
#include "hotspot/guard.h"
#include "insn/symexec.h"
#include "model/dictionary.h"

struct vm {
    struct dictionary *dict;
    struct remote_mem *remote;
    struct remote_mem *heap_remote; // a second cache, for the transactions of java_heap.h
    struct symexec *symexec;
    struct vm_offsets offsets;
    struct epochs epochs;
    struct guard_set guards;
    bool debug_non_safepoints;
    // A token bucket that limits the time spent reading this JVM. A hostile one could force an expensive cache miss in
    // every sample.
    struct time_budget time_budget;
};

// The result of looking up code or a method as it was when a sample was taken.
enum lookup_result {
    RESULT_VALID,
    RESULT_STALE, // it may have been freed since, so what is at the address now proves nothing
    RESULT_NONE,  // there was no such thing at that address
};
