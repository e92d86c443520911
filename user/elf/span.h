// An address range, usually that of one function, and a binary search over arrays that are sorted by start address.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct span {
    uint64_t start, size;
};

static inline bool span__has(struct span span, uint64_t address)
{
    return address - span.start < span.size;
}

// How many items of a sorted array have a `start` of at most `position`. Only the last of them can contain it.
#define UPPER_BOUND_BY_START(items, count, position)  \
    ({                                                \
        size_t low_ = 0, high_ = (count);             \
        while (low_ < high_) {                        \
            size_t middle_ = (low_ + high_) / 2;      \
            if ((items)[middle_].start <= (position)) \
                low_ = middle_ + 1;                   \
            else                                      \
                high_ = middle_;                      \
        }                                             \
        low_;                                         \
    })
