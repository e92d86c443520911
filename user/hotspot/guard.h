// Optimistic validation of cached JVM data. Checking each cache entry against the JVM's memory would take a system call
// per frame. Instead, a batch of samples is unwound from the cache unchecked, and the guard of each entry used is
// queued. One read then validates all the guards. In the rare case that one has changed, the batch is unwound again,
// with each guard checked as it is used.
#pragma once

#include "base/array.h"
#include "base/buffer.h"
#include "hotspot/epochs.h"

#define GUARD_FIELDS 4
#define MAX_GUARD_SPAN 1024

// A few fields of one object in the JVM, and the values that they had when the object was cached.
struct guard {
    uint64_t address;
    uint32_t field_count, span;
    struct guarded_field {
        uint32_t offset, size;
        uint64_t value;
    } fields[GUARD_FIELDS];
    uint32_t hashed_offset, hashed_size; // a range of bytes that is compared by its hash
    uint64_t hash;
    uint64_t queued_batch, checked_batch; // the batches in which the guard was last queued and last checked
    bool changed;
};

// The guards that the current batch has relied on.
struct guard_set {
    uint64_t batch;
    bool is_optimistic;
    bool caches_optimistically; // new cache entries are unchecked too; their owner drops them if validation fails
    bool saw_stale;             // an entry that this batch used is already known to be stale
    ARRAY(struct guard *) queued;
    ARRAY(struct memory_range) ranges;
    struct buffer bytes;
};

// Adds a field with its current value, and returns that value.
uint64_t guard__add(struct guard *guard, struct remote_mem *remote, uint64_t offset, size_t size);
// Sets the hashed range, truncated to MAX_GUARD_SPAN bytes from the guard's address.
void guard__add_hashed_range(struct guard *guard, struct remote_mem *remote, uint64_t offset, uint64_t size);
// Rereads the guarded fields now. Returns false if any has changed.
bool guard__check(struct guard *guard, struct guard_set *set, struct epochs *epochs);

void guard_set__begin(struct guard_set *set, const struct epochs *epochs);
// Checks every queued guard in one read, and ends optimistic use for this batch. Returns false if any has changed.
bool guard_set__validate(struct guard_set *set, struct epochs *epochs);
void guard_set__free(struct guard_set *set);

// Queues a guard, which must not be moved or freed before guard_set__validate.
static inline void guard_set__add(struct guard_set *set, struct guard *guard)
{
    if (guard->queued_batch != set->batch)
        array__push(&set->queued, guard);
    guard->queued_batch = set->batch;
}

// Whether the guarded fields are unchanged. If both the caller and the batch allow it, assumes so and queues the guard.
static inline bool guard__holds(struct guard *guard, struct guard_set *set, struct epochs *epochs,
                                bool may_be_optimistic)
{
    if (guard->changed || guard->checked_batch == set->batch)
        return !guard->changed;
    if (!may_be_optimistic || !set->is_optimistic)
        return guard__check(guard, set, epochs);
    guard_set__add(set, guard);
    return true;
}
