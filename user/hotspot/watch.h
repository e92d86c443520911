// Checks that what was cached of the JVM still stands. A batch of samples is walked on trust, and all that it relied
// on is then checked in one read. In the rare case that something has changed, the batch is walked again.
#pragma once

#include "base/array.h"
#include "base/buffer.h"
#include "hotspot/history.h"

#define WATCH_FIELDS 4
#define WATCH_SPAN_MOST 1024

// A few fields of one object, and the values that they had.
struct watch {
    uint64_t address;
    uint32_t field_count, span;
    struct watched_field {
        uint32_t offset, size;
        uint64_t value;
    } fields[WATCH_FIELDS];
    uint32_t stretch_offset, stretch_size; // of bytes that are watched by their hash
    uint64_t stretch_hash;
    uint64_t listed, checked; // in which batch
    bool changed;
};

struct watchlist {
    uint64_t batch;
    bool trusting;
    bool caching_on_trust; // even what is being cached; whoever caches it drops it again if the list does not hold
    bool misled;           // something that was trusted has been found out already
    ARRAY(struct watch *) listed;
    ARRAY(struct memory_range) ranges;
    struct buffer bytes;
};

// Adds a field with the value that it has now, and returns that.
uint64_t watch__add(struct watch *watch, struct pages *pages, uint64_t offset, size_t size);
// Sets the stretch, as far as it lies within the most that a watch can span.
void watch__add_stretch(struct watch *watch, struct pages *pages, uint64_t offset, uint64_t size);
// Reads the fields afresh.
bool watch__check(struct watch *watch, struct watchlist *list, struct history *history);

void watchlist__begin(struct watchlist *list, const struct history *history);
// Checks what was trusted, and trusts no more. False if any of it has changed.
bool watchlist__settle(struct watchlist *list, struct history *history);
void watchlist__free(struct watchlist *list);

// The watch must stay where it is until the list is settled.
static inline void watchlist__add(struct watchlist *list, struct watch *watch)
{
    if (watch->listed != list->batch)
        array__push(&list->listed, watch);
    watch->listed = list->batch;
}

static inline bool watch__holds(struct watch *watch, struct watchlist *list, struct history *history, bool may_trust)
{
    if (watch->changed || watch->checked == list->batch)
        return !watch->changed;
    if (!may_trust || !list->trusting)
        return watch__check(watch, list, history);
    watchlist__add(list, watch);
    return true;
}
