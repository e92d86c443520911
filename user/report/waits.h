// Groups waits by call site and reason. Each group has a histogram of durations for percentiles, the threads that held
// the lock or ended the wait, and what the lock's holders were doing.
#pragma once

#include "base/array.h"
#include "base/map.h"
#include "model/event.h"

struct duration_bucket {
    uint32_t key;
    double count, sum_ns;
};

struct wait_group {
    const struct frame *site;
    const struct frame *reason;
    const struct symbol *file; // of a scheduler's wait; a socket has a * for each part that differs among the waits
    bool is_idle;
    double count; // a sampled wait stands for several
    uint64_t total_ns, queue_ns;
    ARRAY(struct duration_bucket) durations; // in rising order
    struct event slowest;
    struct map others;   // the threads that held the lock, or ended the wait -> nanoseconds
    struct map activity; // the holders' stacks, cut off at their call site -> nanoseconds

    // For locks.
    bool is_sampled;          // of unmounted virtual threads: only `total_ns` and the holders in `others` are known
    bool has_holds;           // `others` and `activity` come from holds, so whatever they lack is unknown
    uint64_t exact_ns;        // the part of `others` in which all of the holder's samples count
    struct map named_holders; // of waits without holds, the one holder that each names -> nanoseconds
    uint64_t unfinished;      // the number of waits whose end is not in the report
};

struct waits {
    struct dictionary *dict;
    ARRAY(struct wait_group *) groups;
    struct map by_key, sites, reasons;
};

// Whether the event is a park that waits for something to happen, as on a condition, a queue, a latch or a future, and
// not for a lock that another thread holds.
bool event_is_condition_wait(const struct event *event);

// The part of a scheduler's wait's weight that was spent in the run queue.
uint64_t event_queue_weight(const struct event *event);

// The reason of a scheduler's wait without what differs between runs: a socket's ends, and the numbers in a file's
// name.
const struct frame *stable_scheduler_reason(struct dictionary *dict, const struct event *wait);

// Adds a wait and returns its group. `stack` is the event's, or a placeholder if it has none.
struct wait_group *waits__add(struct waits *waits, const struct event *event, const struct stack *stack,
                              const struct frame *reason, bool is_idle);
// Call it after the last wait. Settles each group's reason, and sorts the groups: the longest in total first.
void waits__finish(struct waits *waits);
void waits__free(struct waits *waits);

// Exact if the durations near it are equal, and within 2% otherwise.
uint64_t wait_group__percentile(const struct wait_group *group, double share);
// Whether its waits end with a wake-up, after which the thread may wait in the run queue.
bool wait_group__is_woken(const struct wait_group *group);

// How many waits the event stands for.
double event_wait_count(const struct event *event);
// Durations within 2% of each other have the same class, and longer ones a greater.
uint32_t duration_class(uint64_t ns);
