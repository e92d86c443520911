#include "report/ranking.h"

#include "model/dictionary.h"

static int by_total(const void *one, const void *other)
{
    const struct ranked *a = one, *b = other;
    if (a->total != b->total)
        return a->total < b->total ? 1 : -1;
    uint32_t id = ((const struct entry *)a->object)->id, other_id = ((const struct entry *)b->object)->id;
    return (id > other_id) - (id < other_id);
}

ranking rank(const struct map *totals)
{
    ranking ranked = { 0 };
    array__reserve(&ranked, totals->count);
    map__each (slot, totals)
        array__push(&ranked, (struct ranked){ (const void *)(uintptr_t)slot->key, slot->number });
    qsort(ranked.items, ranked.count, sizeof(*ranked.items), by_total);
    return ranked;
}

uint64_t ranking__sum(const ranking *ranked)
{
    uint64_t sum = 0;
    array__each (item, ranked)
        sum += item->total;
    return sum;
}
