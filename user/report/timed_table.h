// A table of what happened when. Each event is a row with its exact time until the table is full. From then on, rows of
// one key merge if they lie in the same slots of time, and the slots widen as needed. Totals stay exact.
#pragma once

#include "base/array.h"
#include "base/map.h"
#include "model/dictionary.h"

// The table only compares the members. Their meaning is its user's.
struct timed_key {
    const void *subject, *object;
    const struct thread *thread;
    const struct process *process;
    uint64_t tag;
    const struct symbol *endpoint;
};

struct timed_row {
    uint32_t key;     // its position in `keys`
    uint32_t request; // its serial number; 0 for none, or if the row's events are of several
    uint64_t start_ns, end_ns;
    double count, weight, part; // `part` is some of the weight, such as the time in the run queue
};

enum merging {
    MERGE_COVERING, // the row stretches over the times of all its events
    MERGE_LONGEST,  // only events whose durations are within 2% merge, and the row has the times of the longest
    MERGE_PEAKS,    // the row has the greatest count and weight, and not their sums
};

// A zeroed one is empty.
struct timed_table {
    enum merging merging;
    bool is_rough; // its size matters more than its times
    ARRAY(struct timed_key) keys;
    ARRAY(struct timed_row) rows;
    uint64_t slot_ns; // 0 while no rows have merged

    struct map key_positions, row_positions; // a hash -> a position, plus one
    uint64_t first_ns, last_ns;
    unsigned doublings; // of the limit on rows
};

// Returns the position of the key, which it adds if need be.
uint32_t timed_table__key(struct timed_table *table, struct timed_key key);
// Ignores `row.key`.
void timed_table__add(struct timed_table *table, struct timed_key key, struct timed_row row);
// Sorts the rows by their start. No more may be added.
void timed_table__sort(struct timed_table *table);
void timed_table__free(struct timed_table *table);
