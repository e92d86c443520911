// A token bucket for the main-thread time that one process may use: a burst of 2 s, then 25% of the time, plus whatever
// the caller grants. A zeroed budget is full.
#pragma once

#include <stdbool.h>
#include <sys/param.h>

#include "base/clock.h"

#define TIME_BUDGET_SHARE 4
#define TIME_BUDGET_BURST_NS (2 * SECOND)

struct time_budget {
    uint64_t paid_up_ns;
};

static inline bool time_budget__is_left(const struct time_budget *time_budget, uint64_t now_ns)
{
    return time_budget->paid_up_ns < now_ns + TIME_BUDGET_SHARE * TIME_BUDGET_BURST_NS;
}

// Charges the time since `since_ns`, but at most a second, since weft may have been suspended meanwhile.
static inline void time_budget__charge(struct time_budget *time_budget, uint64_t since_ns)
{
    time_budget->paid_up_ns =
        MAX(time_budget->paid_up_ns, since_ns) + TIME_BUDGET_SHARE * MIN(clock_now_ns() - since_ns, SECOND);
}

static inline void time_budget__grant(struct time_budget *time_budget, uint64_t ns)
{
    time_budget->paid_up_ns -= MIN(time_budget->paid_up_ns, TIME_BUDGET_SHARE * ns);
}
