// A hash map from 64-bit keys to pointers or numbers. It uses open addressing, for speed: the unwinder looks up every
// frame in one. A zeroed map is empty. Any key is allowed, but a value cannot be NULL or 0, which mean "absent".
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct map_slot {
    uint64_t key;
    union {
        void *value;
        uint64_t number;
    };
};

struct map {
    struct map_slot *slots;
    size_t capacity; // a power of two
    size_t count;
};

extern uint64_t map_multiplier; // odd and random, so that no input can be made to collide

static inline size_t map__home(const struct map *map, uint64_t key)
{
    __uint128_t product = (__uint128_t)key * map_multiplier;
    uint64_t folded = (uint64_t)(product >> 64) ^ (uint64_t)product;
    return (folded * 0x9e3779b97f4a7c15ULL >> 32) & (map->capacity - 1);
}

// Returns the slot of `key`, or the free slot where it would go. `map->slots` must not be NULL.
static inline struct map_slot *map__slot(const struct map *map, uint64_t key)
{
    size_t index = map__home(map, key);
    while (map->slots[index].number && map->slots[index].key != key)
        index = (index + 1) & (map->capacity - 1);
    return &map->slots[index];
}

static inline void *map__get(const struct map *map, uint64_t key)
{
    return map->slots ? map__slot(map, key)->value : NULL;
}

static inline uint64_t map__number(const struct map *map, uint64_t key)
{
    return map->slots ? map__slot(map, key)->number : 0;
}

// Makes room for `extra` more entries at once.
void map__reserve(struct map *map, size_t extra);
void map__put(struct map *map, uint64_t key, const void *value);
void map__put_number(struct map *map, uint64_t key, uint64_t number);
// Returns the removed value, or NULL.
void *map__remove(struct map *map, uint64_t key);
// Removes the entries for which `keep` is false. `keep` may free the value, and must leave the map alone.
void map__filter(struct map *map, bool (*keep)(const struct map_slot *slot, void *context), void *context);
void map__clear(struct map *map);
// Frees the table, not the values, and leaves the map empty.
void map__free(struct map *map);

// `slot` points to each entry in turn. The loop must not add or remove any.
#define map__each(slot, map)                                                                          \
    for (struct map_slot *slot = (map)->slots; slot && slot < (map)->slots + (map)->capacity; slot++) \
        if (!slot->number) {                                                                          \
        } else
