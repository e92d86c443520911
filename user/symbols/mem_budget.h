// The memory budget that the symbol and unwind tables of all files share. A zeroed struct is an unspent budget. Safe on
// any thread.
#pragma once

#include <stdatomic.h>

#include "base/mem.h"

#define MAX_TABLE_BYTES (256 * MIB)

struct mem_budget {
    _Atomic size_t taken;
    _Atomic size_t withheld; // subtracted from MAX_TABLE_BYTES when weft runs under a memory limit
};

// One table may take at most the remaining budget divided by this number. So large files lose their tables before small
// ones, whatever the load order, and symbols are dropped before unwind tables.
enum table_share { SHARE_FOR_UNWINDING = 2, SHARE_FOR_NAMES = 4 };

static inline size_t mem_budget__limit(const struct mem_budget *budget)
{
    return MAX_TABLE_BYTES - budget->withheld;
}

static inline size_t mem_budget__left(const struct mem_budget *budget)
{
    size_t limit = mem_budget__limit(budget), taken = budget->taken;
    return limit > taken ? limit - taken : 0;
}

static inline bool mem_budget__take(struct mem_budget *budget, size_t bytes, enum table_share share)
{
    if (bytes > mem_budget__left(budget) / share)
        return false;
    budget->taken += bytes;
    return true;
}

static inline void mem_budget__release(struct mem_budget *budget, size_t bytes)
{
    budget->taken -= bytes;
}
