// Tells whether the JVM can have freed a class or a piece of code between two moments.
//
// HotSpot reuses the addresses of both at once, and a sample is named later than it was taken. So BPF copies a few of
// the JVM's counters with each sample. While the counter of unloaded classes stands still, none was unloaded. Without
// PerfData the count of collections serves: a class that is on a stack can die only in a collection that starts later.
#pragma once

#include "bpf/records.h"
#include "hotspot/vm_offsets.h"

// Two moments with the same epoch have nothing freed between them. An epoch of 0 is unknown, and equals no other.
struct epoch_stamp {
    uint64_t time_ns;
    uint64_t class_epoch, code_epoch;
    uint64_t compilations; // that had finished; 0 if unknown
};

enum counter { COUNTER_COLLECTIONS, COUNTER_UNLOADED, COUNTER_COMPILED, COUNTER_COUNT };

struct epochs {
    const struct memory *memory;
    bool started; // the JVM has made its counters; before that it frees nothing
    bool has_sweeper, counts_collections;
    bool frees_in_full_collections;    // and in no others
    uint64_t addresses[COUNTER_COUNT]; // up to the first 0
    struct epoch_stamp latest;         // that the collector itself has read
    uint64_t class_epoch_since_ns, code_epoch_since_ns;
    uint64_t churn_ns; // when classes were last seen to go
    bool gone;         // the target's memory cannot be read any more
};

static inline bool same_epoch(uint64_t one, uint64_t other)
{
    return one && one == other;
}

void epochs__init(struct epochs *epochs, const struct memory *memory);
// Looks for the counters, and returns false while the JVM is still starting.
bool epochs__start(struct epochs *epochs, const struct vm_offsets *offsets, const struct vmstructs *structs,
                   struct remote_mem *remote);

// For a snapshot without the JVM's words, the counters must have been read since it was taken.
struct epoch_stamp epochs__of_sample(const struct epochs *epochs, const struct snapshot *snapshot);
// Reads the counters. Whatever was read before this call is no newer than the result.
struct epoch_stamp epochs__now(struct epochs *epochs);

// Whether classes or code have lately been going.
bool epochs__is_unloading(const struct epochs *epochs);

// epochs__now in two halves, for a read that has other ranges too. Returns how many ranges it filled in.
size_t epochs__plan_read(const struct epochs *epochs, uint64_t values[COUNTER_COUNT], struct memory_range *ranges);
struct epoch_stamp epochs__take_read(struct epochs *epochs, const struct memory_range *ranges);
