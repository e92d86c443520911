// What the parts that read one HotSpot have in common.
#pragma once

#include <sys/param.h>

#include "base/clock.h"
#include "hotspot/watch.h"
#include "machine/flow.h"
#include "profile/profile.h"

struct vm {
    struct profile *profile;
    struct pages *pages;
    struct flow *flow;
    struct layout layout;
    struct history history;
    struct watchlist watchlist;
    bool debug_non_safepoints;
    uint64_t paid_up_ns;
};

// A JVM can show new code and methods in every sample, each as dear to read as it likes, and must not starve the
// others. Once two seconds are spent, it gets a quarter of the time, and what its samples earn.
static inline bool vm__has_credit(const struct vm *vm, uint64_t now_ns)
{
    return vm->paid_up_ns < now_ns + 8 * SECOND;
}

static inline void vm__charge(struct vm *vm, uint64_t since_ns)
{
    vm->paid_up_ns = MAX(vm->paid_up_ns, since_ns) + 4 * MIN(clock_now_ns() - since_ns, SECOND);
}

// Several times what an honest sample takes, so that a JVM on hundreds of CPUs does not run out.
static inline void vm__earn(struct vm *vm, size_t samples)
{
    vm->paid_up_ns -= MIN(vm->paid_up_ns, samples * 4 * (100 * MICROSECOND));
}

// What came of looking for something as it was when a sample was taken.
enum finding {
    FINDING_PROVEN,
    FINDING_UNPROVEN, // it may have been freed since, and what is there now says nothing
    FINDING_NOTHING,  // there was no such thing at that address
};
