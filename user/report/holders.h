// Divides each wait for a lock among the threads that held the lock during it, and finds what they were doing in just
// that time, from their own samples. Holds and samples may come before or after the wait in the file. So a bounded
// number of each is kept, and they are joined with the waits whenever a list is full.
#pragma once

#include "report/event_log.h"
#include "report/waits.h"

// The kinds of evidence of what a thread did. Several can cover the same time, so only the first that the recording has
// is used: one for running threads, and one for blocked ones.
enum evidence {
    EVIDENCE_CPU,
    EVIDENCE_WALL_RUNNING,
    EVIDENCE_OFF_CPU,
    EVIDENCE_WALL_BLOCKED,
    EVIDENCE_LOCK,
    EVIDENCE_COUNT,
};

// A stretch of time of one lock or one thread.
struct interval {
    uint64_t key; // identifies the lock, or the thread even after it is renamed
    uint64_t start_ns, end_ns, weight_ns;
    union {
        const struct stack *stack; // of a sample
        size_t waiter;             // of a wait: its position in `waiters`
        const struct thread *holder;
    };
    bool is_exact; // of a hold
};

typedef ARRAY(struct interval) interval_array;

struct holders {
    struct dictionary *dict;
    struct event_log *log; // also gets each share of a wait; or NULL
    interval_array samples[EVIDENCE_COUNT], holds, waits;
    ARRAY(struct waiter) waiters;
    interval_array moments; // holds without a weight, which each vouch for one sample
};

// Takes a hold, or an event that shows what its thread was doing; see KIND_SHOWS_HOLDER.
void holders__observe(struct holders *holders, const struct event *event);
void holders__add_wait(struct holders *holders, const struct event *event, struct waiter waiter);
// Joins the waits so far with the holds and the samples, and adds the result to each wait's group.
void holders__join(struct holders *holders);
// Whether the recording shows threads while they run, and while they are blocked.
bool holders__sees_running(const struct holders *holders);
bool holders__sees_blocked(const struct holders *holders);
void holders__free(struct holders *holders);
