// Bounds the memory that the tables of all files take together. A zeroed allowance is unspent. Safe on any thread.
#pragma once

#include <stdatomic.h>

#include "base/mem.h"

#define MAX_ALLOWANCE_BYTES (256 * MIB)

struct allowance {
    _Atomic size_t taken;
    _Atomic size_t withheld; // of the maximum, because of a memory limit
};

// The most that one table may take of what is left, as a divisor. So the largest files go without before the small
// ones do, whichever come first, and names are lost before callers.
enum table_share { SHARE_FOR_UNWINDING = 2, SHARE_FOR_NAMES = 4 };

static inline size_t allowance__limit(const struct allowance *allowance)
{
    return MAX_ALLOWANCE_BYTES - allowance->withheld;
}

static inline size_t allowance__left(const struct allowance *allowance)
{
    size_t limit = allowance__limit(allowance), taken = allowance->taken;
    return limit > taken ? limit - taken : 0;
}

static inline bool allowance__take(struct allowance *allowance, size_t bytes, enum table_share share)
{
    if (bytes > allowance__left(allowance) / share)
        return false;
    allowance->taken += bytes;
    return true;
}

static inline void allowance__give_back(struct allowance *allowance, size_t bytes)
{
    allowance->taken -= bytes;
}
