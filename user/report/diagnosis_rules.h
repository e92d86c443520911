// What the rules behind report/diagnosis.h share. Each rule looks at one process, and adds what it finds.
#pragma once

#include "report/diagnosis.h"
#include "report/thread_pools.h"

// A finding's score is its tier plus a number below 1. A CPU limit or a stopped JVM makes every other wait longer, so
// those come before what may be their symptoms.
enum tier { TIER_SLOWS, TIER_GROWS, TIER_AFFECTS_ALL, TIER_FATAL };

struct examined {
    struct report *report;
    struct diagnosis *diagnosis;
    const struct process *process;
    ARRAY(const struct thread_pool *) pools;
    uint64_t ns[ACTIVITY_COUNT]; // of all its pools
    uint64_t recorded_ns;
    struct buffer sentence, detail; // of the finding that is being made
};

// How many threads, on average, that much time stands for.
static inline double examined__threads(const struct examined *examined, uint64_t ns)
{
    return (double)ns / (double)examined->recorded_ns;
}

static inline double score_of(enum tier tier, double size)
{
    return tier + size / (1 + size);
}

// Adds a finding with `sentence` and `detail`, and empties those. The figure is copied.
void examined__add(struct examined *examined, struct finding finding);
// The text by which --include finds a Java frame; NULL for any other.
const char *search_for(struct report *report, const struct frame *frame);
struct quantity format_percent(double share);

void diagnose_deadlocks(struct examined *examined);
void diagnose_waits(struct examined *examined);
void diagnose_stops(struct examined *examined);
void diagnose_scheduling(struct examined *examined);
void diagnose_cpu(struct examined *examined);
void diagnose_memory(struct examined *examined);
// The number of sites that seem to grow, but may only hold garbage.
size_t count_unsettled_leaks(const struct report *report);
