// Totals that are keyed by an interned object and kept in a map, and their sorting from the largest down.
#pragma once

#include "base/array.h"
#include "base/map.h"

struct ranked {
    const void *object;
    uint64_t total;
};
typedef ARRAY(struct ranked) ranking;

static inline void totals_add(struct map *totals, const void *object, uint64_t amount)
{
    struct map_slot *slot = totals->slots ? map__slot(totals, (uintptr_t)object) : NULL;
    if (slot && slot->number)
        slot->number = slot->number + amount < amount ? UINT64_MAX : slot->number + amount;
    else if (amount)
        map__put_number(totals, (uintptr_t)object, amount);
}

// Sorts the totals, the largest first. Equal totals are in the order in which their objects were interned.
ranking rank(const struct map *totals);
uint64_t ranking__sum(const ranking *ranked);

static inline double percent(uint64_t part, uint64_t whole)
{
    return whole ? 100.0 * (double)part / (double)whole : 0;
}
