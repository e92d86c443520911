// The times of a JVM's latest safepoints. They tell a thread that a safepoint stopped from one that chose to wait: the
// kernel sees both as asleep in a futex.
#pragma once

#include "base/array.h"
#include "bpf/records.h"
#include "model/event.h"

struct stop_time {
    uint64_t start_ns, end_ns;
};

// A zeroed one is empty.
struct stop_times {
    ARRAY(struct stop_time) stops; // oldest first
    uint32_t vm_thread;            // its tid
};

#define STOP_GOES_ON UINT64_MAX

// Adds a safepoint, in place of one whose `end_ns` was STOP_GOES_ON.
void stop_times__add(struct stop_times *times, uint64_t start_ns, uint64_t end_ns);
void stop_times__free(struct stop_times *times);

// Whether a thread that slept in a futex with this stack, from `since_ns` until it was woken or until now, was stopped
// by a safepoint. `waker_tid` is 0 if it is unknown.
bool stop_times__explain(const struct stop_times *times, const struct stack *stack, uint64_t since_ns,
                         uint64_t until_ns, uint32_t waker_tid);
