// Class-unload and code-cache epochs: they tell whether the JVM can have freed a class or compiled code between two
// times.
//
// weft symbolizes a sample some time after it was taken, and HotSpot reuses freed addresses at once. So BPF copies a
// few of the JVM's counters with each sample, and weft compares them with their current values. If the PerfData count
// of unloaded classes is unchanged, no class was unloaded. Without PerfData the GC count is used: a class that is on a
// stack can be unloaded only by a GC that starts later.
#pragma once

#include "bpf/records.h"
#include "hotspot/vm_offsets.h"

// The epochs at one time. Nothing was freed between two stamps with the same epoch. An epoch of 0 is unknown and equals
// no other, not even 0.
struct epoch_stamp {
    uint64_t time_ns;
    uint64_t class_epoch, code_epoch;
    uint64_t compilations; // how many compilations had finished; 0 if unknown
};

enum epoch_counter { COUNTER_GCS, COUNTER_UNLOADED, COUNTER_COMPILED, COUNTER_COUNT };

struct epochs {
    const struct memory *memory;
    bool started; // the JVM has created its counters; it frees nothing before that
    bool has_sweeper, counts_gcs;
    bool frees_only_in_full_gc;        // Serial and Parallel GC free classes and code only in a full GC
    uint64_t addresses[COUNTER_COUNT]; // the counters' addresses; a 0 ends the list
    struct epoch_stamp latest;         // the latest stamp that weft read itself, rather than from a sample
    struct epoch_stamp kept[2];        // earlier ones, the newer first, seconds apart
    uint64_t class_epoch_since_ns, code_epoch_since_ns;
    uint64_t churn_ns; // when classes or running code were last seen to be freed
    bool gone;         // the target's memory can no longer be read
};

static inline bool same_epoch(uint64_t one, uint64_t other)
{
    return one && one == other;
}

void epochs__init(struct epochs *epochs, const struct memory *memory);
// Locates the counters. Returns false while the JVM is still starting.
bool epochs__start(struct epochs *epochs, const struct vm_offsets *offsets, const struct vmstructs *structs,
                   struct remote_mem *remote);

// The epochs at the time of a sample. If BPF copied no counters (no SNAPSHOT_JVM_STATE), the caller must have read them
// since the sample was taken.
struct epoch_stamp epochs__of_sample(const struct epochs *epochs, const struct snapshot *snapshot);
// Reads the counters. Anything read from the JVM before this call is no newer than the returned stamp.
struct epoch_stamp epochs__now(struct epochs *epochs);

// Whether classes or code were freed within the last two seconds.
bool epochs__is_unloading(const struct epochs *epochs);

// epochs__now in two halves, so that the counters can share one read with other ranges. The first half returns how many
// ranges it filled in.
size_t epochs__prepare_read(const struct epochs *epochs, uint64_t values[COUNTER_COUNT], struct memory_range *ranges);
struct epoch_stamp epochs__finish_read(struct epochs *epochs, const struct memory_range *ranges);
