// How long the main loop may sleep between steps while it samples the CPU. Long steps are cheaper, because there are
// fewer wake-ups and a batch of samples shares warm caches. But a sample that waits in the ring may outlive its code or
// its process, and then loses the frames that weft has not seen before. A step's length bounds that share.
#pragma once

#include <stdint.h>

#define FAST_STEP_MS 4
#define STEP_MS 25
#define MAX_STEP_MS 100

// What is known of all the recorded processes together. It starts as zeros.
struct step_limits {
    uint64_t youngest_start_ns, unloading_ns;
    // Of the youngest JVM whose samples keep showing new code.
    uint64_t warming_start_ns, warming_until_ns;
};

// `new_code_ns` is when a sample of the process last showed JVM code that was not seen before, or 0.
void step_limits__note_process(struct step_limits *limits, uint64_t start_ns, uint64_t new_code_ns, uint64_t now_ns);
void step_limits__note_unloading(struct step_limits *limits, uint64_t time_ns);

int step_interval_ms(const struct step_limits *limits, uint64_t cpu_hz, int max_ms, uint64_t now_ns);
