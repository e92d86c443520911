#include "host/address_space.h"

#include "base/array.h"
#include "base/text.h"

#define MAX_ENDED 4096 // bounds the history of a process that keeps mapping code

typedef ARRAY(struct mapping) mapping_array;

struct address_space {
    mapping_array current; // sorted by address, without overlaps
    mapping_array ended;   // sorted by `until_ns`
    uint64_t changes;
    uint64_t replaced_ns;
};

static void ref_file(const struct mapping *mapping)
{
    if (mapping->file)
        mapped_file__ref(mapping->file);
}

static void splice(mapping_array *array, size_t first, size_t removed, const struct mapping *added, size_t count)
{
    for (size_t i = 0; i < count; i++)
        ref_file(&added[i]);
    array__reserve(array, count);
    for (size_t i = first; i < first + removed; i++)
        mapped_file__unref(array->items[i].file);
    memmove(array->items + first + count, array->items + first + removed,
            (array->count - first - removed) * sizeof(*added));
    if (count)
        memcpy(array->items + first, added, count * sizeof(*added));
    array->count += count - removed;
}

struct address_space *address_space__new(void)
{
    return mem_new(struct address_space);
}

struct address_space *address_space__copy(const struct address_space *parent)
{
    struct address_space *space = address_space__new();
    splice(&space->current, 0, 0, parent->current.items, parent->current.count);
    space->changes = 1;
    return space;
}

void address_space__clear(struct address_space *space, uint64_t time_ns)
{
    splice(&space->current, 0, space->current.count, NULL, 0);
    splice(&space->ended, 0, space->ended.count, NULL, 0);
    space->replaced_ns = time_ns;
    space->changes++;
}

void address_space__free(struct address_space *space)
{
    if (!space)
        return;
    address_space__clear(space, 0);
    array__free(&space->current);
    array__free(&space->ended);
    free(space);
}

static size_t first_ending_after(const struct address_space *space, uint64_t address)
{
    size_t low = 0, high = space->current.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (space->current.items[middle].end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static struct mapping part_of(const struct mapping *mapping, uint64_t start, uint64_t end)
{
    struct mapping part = *mapping;
    part.start = start > part.start ? start : part.start;
    part.end = end < part.end ? end : part.end;
    part.offset += part.start - mapping->start;
    return part;
}

// The kernel reports a mapping again when it grows, or when its protection changes.
static bool same_code(const struct mapping *a, const struct mapping *b)
{
    return a->kind == b->kind && a->file == b->file &&
           (a->kind != MAPPING_FILE || a->start - a->offset == b->start - b->offset);
}

static void end_mapping(struct address_space *space, struct mapping mapping, uint64_t time_ns)
{
    mapping.until_ns = time_ns;
    if (space->ended.count == MAX_ENDED)
        splice(&space->ended, 0, MAX_ENDED / 2, NULL, 0);
    splice(&space->ended, space->ended.count, 0, &mapping, 1);
}

void address_space__map(struct address_space *space, const struct mapping *mapping)
{
    if (mapping->start >= mapping->end)
        return;
    size_t first = first_ending_after(space, mapping->start), last = first;
    while (last < space->current.count && space->current.items[last].start < mapping->end)
        last++;

    struct mapping parts[3];
    size_t count = 0;
    if (first < last) {
        const struct mapping *low = &space->current.items[first];
        if (low->start <= mapping->start && low->end >= mapping->end && same_code(low, mapping))
            return;
        if (low->start < mapping->start)
            parts[count++] = part_of(low, 0, mapping->start);
    }
    parts[count] = *mapping;
    parts[count++].until_ns = MAPPING_FOREVER;
    if (first < last && space->current.items[last - 1].end > mapping->end)
        parts[count++] = part_of(&space->current.items[last - 1], mapping->end, UINT64_MAX);

    for (size_t i = first; i < last; i++) {
        const struct mapping *old = &space->current.items[i];
        end_mapping(space, part_of(old, mapping->start, mapping->end), mapping->since_ns);
        if (!same_code(old, mapping) && mapping->since_ns > space->replaced_ns)
            space->replaced_ns = mapping->since_ns;
    }
    splice(&space->current, first, last - first, parts, count);
    space->changes++;
}

void address_space__forget(struct address_space *space, uint64_t time_ns)
{
    size_t count = 0;
    while (count < space->ended.count && space->ended.items[count].until_ns < time_ns)
        count++;
    if (count)
        splice(&space->ended, 0, count, NULL, 0);
}

static bool covers(const struct mapping *mapping, uint64_t address, uint64_t time_ns)
{
    return mapping->start <= address && address < mapping->end && mapping->since_ns <= time_ns &&
           time_ns < mapping->until_ns;
}

const struct mapping *address_space__find(const struct address_space *space, uint64_t address, uint64_t time_ns)
{
    size_t index = first_ending_after(space, address);
    // A mapping ends only by being replaced, so an address without a current mapping has no history either.
    if (index == space->current.count || space->current.items[index].start > address)
        return NULL;
    if (space->current.items[index].since_ns <= time_ns)
        return &space->current.items[index];
    for (size_t i = space->ended.count; i-- > 0;) {
        if (covers(&space->ended.items[i], address, time_ns))
            return &space->ended.items[i];
    }
    return NULL;
}

const struct mapping *address_space__mappings(const struct address_space *space, size_t *count)
{
    *count = space->current.count;
    return space->current.items;
}

const struct mapping *address_space__library(const struct address_space *space, const char *base_name)
{
    array__each (mapping, &space->current) {
        if (mapping->file && strcmp(text_base_name(mapping->file->path), base_name) == 0)
            return mapping;
    }
    return NULL;
}

void address_space__note_change(struct address_space *space)
{
    space->changes++;
}

uint64_t address_space__changes(const struct address_space *space)
{
    return space->changes;
}

uint64_t address_space__replaced_ns(const struct address_space *space)
{
    return space->replaced_ns;
}
