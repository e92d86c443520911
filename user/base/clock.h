// Time units, and the clock of all timestamps: CLOCK_MONOTONIC, which BPF, perf and the agent all read.
#pragma once

#include <stdint.h>
#include <time.h>

#define MICROSECOND 1000ULL
#define MILLISECOND 1000000ULL
#define SECOND 1000000000ULL

static inline uint64_t clock_read_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec;
}

static inline uint64_t clock_now_ns(void)
{
    return clock_read_ns(CLOCK_MONOTONIC);
}

// What to add to the clock to get nanoseconds since 1970.
static inline int64_t clock_epoch_offset_ns(void)
{
    return (int64_t)(clock_read_ns(CLOCK_REALTIME) - clock_now_ns());
}
