// Checks that what was cached of the JVM still stands. A batch of samples is walked on trust, and all that it relied
// on is then checked in one read. In the rare case that something has changed, the batch is walked again.
#pragma once

#include "base/array.h"
#include "base/buffer.h"
#include "hotspot/epochs.h"

#define GUARD_FIELDS 4
#define MAX_GUARD_SPAN 1024

// A few fields of one object, and the values that they had.
struct guard {
    uint64_t address;
    uint32_t field_count, span;
    struct guarded_field {
        uint32_t offset, size;
        uint64_t value;
    } fields[GUARD_FIELDS];
    uint32_t stretch_offset, stretch_size; // of bytes that are watched by their hash
    uint64_t stretch_hash;
    uint64_t listed, checked; // in which batch
    bool changed;
};

struct guard_set {
    uint64_t batch;
    bool is_optimistic;
    bool caches_optimistically; // even what is being cached; whoever caches it drops it again if the list does not hold
    bool misled;                // something that was trusted has been found out already
    ARRAY(struct guard *) listed;
    ARRAY(struct memory_range) ranges;
    struct buffer bytes;
};

// Adds a field with the value that it has now, and returns that.
uint64_t guard__add(struct guard *guard, struct remote_mem *remote, uint64_t offset, size_t size);
// Sets the stretch, as far as it lies within the most that a watch can span.
void guard__add_stretch(struct guard *guard, struct remote_mem *remote, uint64_t offset, uint64_t size);
// Reads the fields afresh.
bool guard__check(struct guard *guard, struct guard_set *list, struct epochs *epochs);

void guard_set__begin(struct guard_set *list, const struct epochs *epochs);
// Checks what was trusted, and trusts no more. False if any of it has changed.
bool guard_set__validate(struct guard_set *list, struct epochs *epochs);
void guard_set__free(struct guard_set *list);

// The watch must stay where it is until the list is settled.
static inline void guard_set__add(struct guard_set *list, struct guard *guard)
{
    if (guard->listed != list->batch)
        array__push(&list->listed, guard);
    guard->listed = list->batch;
}

static inline bool guard__holds(struct guard *guard, struct guard_set *list, struct epochs *epochs,
                                bool may_be_optimistic)
{
    if (guard->changed || guard->checked == list->batch)
        return !guard->changed;
    if (!may_be_optimistic || !list->is_optimistic)
        return guard__check(guard, list, epochs);
    guard_set__add(list, guard);
    return true;
}
