// One target's claim on the time of the thread that serves them all. Once two seconds are spent, it gets a quarter of
// the time, and what it earns. A zeroed credit is unspent.
#pragma once

#include <stdbool.h>
#include <sys/param.h>

#include "base/clock.h"

#define CREDIT_SHARE 4
#define CREDIT_NS (2 * SECOND)

struct credit {
    uint64_t paid_up_ns;
};

static inline bool credit__is_left(const struct credit *credit, uint64_t now_ns)
{
    return credit->paid_up_ns < now_ns + CREDIT_SHARE * CREDIT_NS;
}

// A second at the most, since weft may have been stopped meanwhile.
static inline void credit__charge(struct credit *credit, uint64_t since_ns)
{
    credit->paid_up_ns = MAX(credit->paid_up_ns, since_ns) + CREDIT_SHARE * MIN(clock_now_ns() - since_ns, SECOND);
}

static inline void credit__earn(struct credit *credit, uint64_t ns)
{
    credit->paid_up_ns -= MIN(credit->paid_up_ns, CREDIT_SHARE * ns);
}
