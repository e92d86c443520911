// The recent history of how many virtual threads were runnable and had no carrier. The sampler of unmounted threads
// writes it, and the events of pinned threads read it.
#pragma once

#include "model/event.h"

struct carrier_queue {
    struct {
        uint64_t time_ns, length;
    } samples[64];
    size_t count; // of all samples so far
};

static inline void carrier_queue__add(struct carrier_queue *queue, uint64_t time_ns, uint64_t length)
{
    size_t index = queue->count++ % (sizeof(queue->samples) / sizeof(*queue->samples));
    queue->samples[index].time_ns = time_ns;
    queue->samples[index].length = length;
}

// The most that were seen in this time, or WAITING_UNKNOWN.
static inline uint64_t carrier_queue__longest(const struct carrier_queue *queue, uint64_t from_ns, uint64_t to_ns)
{
    uint64_t longest = WAITING_UNKNOWN;
    for (size_t i = 0; i < queue->count && i < sizeof(queue->samples) / sizeof(*queue->samples); i++) {
        uint64_t time_ns = queue->samples[i].time_ns, length = queue->samples[i].length;
        if (time_ns >= from_ns && time_ns <= to_ns && (longest == WAITING_UNKNOWN || length > longest))
            longest = length;
    }
    return longest;
}
