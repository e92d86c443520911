// What a recording asks of BPF.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct sampling {
    uint32_t cpu_hz;  // 0 for none
    uint64_t wall_ns; // the interval; 0 for none
    bool off_cpu;
    uint64_t off_cpu_ns;       // waits of this length or more are all recorded
    uint64_t off_cpu_part_ns;  // a wait that goes on is written in parts this long; 0 for as long as the chunk
    const char *const *events; // perf's names, each with an optional /PERIOD
    size_t event_count;
    uint32_t stack_bytes;  // the most to copy of one stack
    uint64_t ring_bytes;   // 0: by the CPUs and the rate
    bool allow_any_kernel; // even one that can hang on reading user memory from an interrupt
};

// Whether the scheduler's hooks are needed.
static inline bool sampling__waits(const struct sampling *sampling)
{
    return sampling->wall_ns || sampling->off_cpu;
}

static inline bool sampling__any(const struct sampling *sampling)
{
    return sampling->cpu_hz || sampling__waits(sampling) || sampling->event_count;
}
