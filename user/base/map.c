#include "base/map.h"

#include <assert.h>
#include <string.h>
#include <sys/random.h>

#include "base/mem.h"

uint64_t map_multiplier = 0xd6e8feb86659fd93ULL;

__attribute__((constructor)) static void choose_multiplier(void)
{
    uint64_t random;
    if (getrandom(&random, sizeof(random), GRND_NONBLOCK) == sizeof(random))
        map_multiplier = random | 1;
}

static void resize(struct map *map, size_t entries)
{
    struct map resized = { .capacity = 8, .count = map->count };
    while (resized.capacity < 2 * entries)
        resized.capacity *= 2;
    resized.slots = mem_zeroed(resized.capacity, sizeof(*resized.slots));
    map__each (slot, map)
        *map__slot(&resized, slot->key) = *slot;
    free(map->slots);
    *map = resized;
}

void map__reserve(struct map *map, size_t extra)
{
    if (!map->slots || 3 * (map->count + extra) > 2 * map->capacity)
        resize(map, map->count + extra);
}

void map__put_number(struct map *map, uint64_t key, uint64_t number)
{
    assert(number);
    map__reserve(map, 1);
    struct map_slot *slot = map__slot(map, key);
    map->count += !slot->number;
    *slot = (struct map_slot){ .key = key, .number = number };
}

void map__put(struct map *map, uint64_t key, const void *value)
{
    map__put_number(map, key, (uintptr_t)value);
}

void *map__remove(struct map *map, uint64_t key)
{
    void *removed = map__get(map, key);
    if (!removed)
        return NULL;

    // Shift later entries back into the gap, so that lookups need no tombstones.
    size_t mask = map->capacity - 1;
    size_t gap = map__slot(map, key) - map->slots;
    for (size_t next = (gap + 1) & mask; map->slots[next].number; next = (next + 1) & mask) {
        size_t home = map__home(map, map->slots[next].key);
        if (((next - home) & mask) >= ((next - gap) & mask)) {
            map->slots[gap] = map->slots[next];
            gap = next;
        }
    }
    map->slots[gap].number = 0;
    map->count--;
    return removed;
}

void map__filter(struct map *map, bool (*keep)(const struct map_slot *slot, void *context), void *context)
{
    size_t before = map->count;
    map__each (slot, map) {
        if (!keep(slot, context)) {
            slot->number = 0;
            map->count--;
        }
    }
    if (map->count != before)
        resize(map, map->count);
}

void map__clear(struct map *map)
{
    if (map->count)
        memset(map->slots, 0, map->capacity * sizeof(*map->slots));
    map->count = 0;
}

void map__free(struct map *map)
{
    free(map->slots);
    *map = (struct map){ 0 };
}
