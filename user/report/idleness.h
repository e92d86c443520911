// Infers from a whole recording at which call sites threads wait for work, beyond those that stack_is_idle knows by
// name. Such a wait is at the top of its thread's loop: in or just below the innermost method that all of the thread's
// stacks share. A call site is idle only if that holds for every thread that waits there.
#pragma once

#include "report/series.h"
#include "report/thread_times.h"

// A zeroed one is empty. The keys are from frame_place.
struct idleness {
    struct map votes; // of each call site
    struct map idle_ns, doubtful_ns;
    struct map shared; // the call sites whose waits are ended only by threads that wait there too
};

// Also sets `is_idle` in the times.
void idleness__infer(struct idleness *idleness, struct thread_times *times);
// Sets `is_idle` in the buckets and the waits of a series, and takes that time out of its threads' totals unless
// `shows_idle`.
void idleness__apply(const struct idleness *idleness, const struct thread_times *times, struct series *series,
                     bool shows_idle);
// Whether threads wait in this stack for something that they share and give back, such as a pooled connection.
bool idleness__is_for_resource(const struct idleness *idleness, const struct stack *stack);
void idleness__free(struct idleness *idleness);
