// Bounds the memory that the tables of all files take together. A zeroed allowance is unspent.
#pragma once

#include "base/mem.h"
#include "base/units.h"

#define ALLOWANCE_BYTES (256 * MIB)

struct allowance {
    size_t taken;
    bool warned;
};

// Warns the first time that it refuses.
static inline bool allowance__take(struct allowance *allowance, size_t bytes, const char *for_what)
{
    if (bytes <= ALLOWANCE_BYTES - allowance->taken) {
        allowance->taken += bytes;
        return true;
    }
    if (!allowance->warned)
        log_warning(
            "the tables for native code have reached %s, so %s goes unread, and more may; record fewer processes",
            format_size(ALLOWANCE_BYTES).text, for_what);
    allowance->warned = true;
    return false;
}

static inline void allowance__give_back(struct allowance *allowance, size_t bytes)
{
    allowance->taken -= bytes;
}
