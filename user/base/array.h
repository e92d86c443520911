// A growable array of any type. A zeroed one is empty. The macros evaluate `array` more than once.
#pragma once

#include "base/mem.h"

#define ARRAY(type)      \
    struct {             \
        type *items;     \
        size_t count;    \
        size_t capacity; \
    }

// Makes room for `extra` more items.
#define array__reserve(array, extra)                                                                          \
    ((array)->items = (__typeof__((array)->items))array_with_room((void *)(array)->items, &(array)->capacity, \
                                                                  (array)->count + (extra), sizeof(*(array)->items)))

#define array__push(array, ...) (array__reserve(array, 1), (void)((array)->items[(array)->count++] = __VA_ARGS__))

// Removes one item by moving the last into its place.
#define array__swap_remove(array, index) ((void)((array)->items[index] = (array)->items[--(array)->count]))

#define array__free(array) \
    (free((void *)(array)->items), (array)->items = NULL, (void)((array)->count = (array)->capacity = 0))

// `item` points to each element in turn.
#define array__each(item, array) \
    for (__auto_type item = (array)->items; item && item < (array)->items + (array)->count; item++)

// Of borrowed strings.
typedef ARRAY(const char *) word_array;

static inline void *array_with_room(void *items, size_t *capacity, size_t needed, size_t item_size)
{
    if (items && needed <= *capacity)
        return items;
    *capacity = needed + needed / 2 + 4;
    return mem_resize(items, *capacity, item_size);
}
