// The configuration of kernel-side sampling: which events, at what rates, with what buffer sizes.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct sampling {
    uint32_t cpu_hz;  // 0 for none
    uint64_t wall_ns; // the interval; 0 for none
    bool off_cpu;
    bool safepoints;
    bool exits;                // report the processes that fail or are killed; it is no reason of its own to load BPF
    bool no_spans;             // do not read OpenTelemetry's spans
    uint64_t off_cpu_ns;       // every wait at least this long is recorded; shorter ones are sampled
    uint64_t off_cpu_part_ns;  // a wait in progress is written in parts of this length; 0 for one part per chunk
    bool locks;                // for the processes whose entries ask for them; see struct lock_config
    const char *const *events; // perf's names, each with an optional /PERIOD
    size_t event_count;
    uint64_t malloc_interval; // mean bytes between samples of native allocations; 0 for none
    bool tlabs;               // be ready to sample allocations on JDK 8; it is no reason of its own to load BPF
    uint32_t stack_bytes;     // the most bytes to copy of one user stack
    uint64_t ring_bytes;      // 0 to derive it from the number of CPUs and the rate
    bool allow_any_kernel;    // run even on a kernel that can hang; see kernel_can_hang
};

// Whether the scheduler's hooks are needed.
static inline bool sampling__waits(const struct sampling *sampling)
{
    return sampling->wall_ns || sampling->off_cpu || sampling->locks;
}

static inline bool sampling__any(const struct sampling *sampling)
{
    return sampling->cpu_hz || sampling__waits(sampling) || sampling->event_count || sampling->safepoints ||
           sampling->malloc_interval;
}
