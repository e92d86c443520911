#include "hotspot/guard.h"

#include <assert.h>
#include <string.h>
#include <sys/param.h>
#include <xxhash.h>

uint64_t guard__add(struct guard *guard, struct remote_mem *remote, uint64_t offset, size_t size)
{
    assert(guard->field_count < GUARD_FIELDS);
    uint64_t value = remote_mem__number(remote, guard->address + offset, size);
    if (offset <= MAX_GUARD_SPAN - size) {
        guard->fields[guard->field_count++] = (struct guarded_field){ offset, size, value };
        if (offset + size > guard->span)
            guard->span = offset + size;
    }
    return value;
}

void guard__add_hashed_range(struct guard *guard, struct remote_mem *remote, uint64_t offset, uint64_t size)
{
    uint8_t bytes[MAX_GUARD_SPAN];
    size = offset < MAX_GUARD_SPAN ? MIN(size, MAX_GUARD_SPAN - offset) : 0;
    if (!size || !remote_mem__read(remote, guard->address + offset, bytes, size))
        return;
    guard->hashed_offset = offset;
    guard->hashed_size = size;
    guard->hash = XXH3_64bits(bytes, size);
    guard->span = MAX(guard->span, offset + size);
}

static bool compare(struct guard *guard, const struct guard_set *set, const struct memory_range *range, bool gone)
{
    guard->checked_batch = set->batch;
    // If the JVM has exited, a failed read is no sign of a change. The epochs then decide what is still valid.
    if (!range->ok)
        guard->changed |= !gone;
    for (uint32_t i = 0; range->ok && i < guard->field_count; i++) {
        const struct guarded_field *field = &guard->fields[i];
        guard->changed |= memcmp((const uint8_t *)range->into + field->offset, &field->value, field->size) != 0;
    }
    if (range->ok && guard->hashed_size)
        guard->changed |=
            XXH3_64bits((const uint8_t *)range->into + guard->hashed_offset, guard->hashed_size) != guard->hash;
    return !guard->changed;
}

bool guard__check(struct guard *guard, struct guard_set *set, struct epochs *epochs)
{
    uint8_t bytes[MAX_GUARD_SPAN];
    struct memory_range range = { .address = guard->address, .into = bytes, .size = guard->span };
    epochs->memory->read(epochs->memory->context, &range, 1);
    if (!range.ok)
        epochs__now(epochs);
    return compare(guard, set, &range, epochs->gone);
}

void guard_set__begin(struct guard_set *set, const struct epochs *epochs)
{
    set->batch++;
    set->is_optimistic = true;
    // While classes or code are being freed, check new entries at once: by the time of a second walk they could be
    // gone.
    set->caches_optimistically = !epochs->gone && !epochs__is_unloading(epochs);
    set->saw_stale = false;
    set->queued.count = 0;
}

bool guard_set__validate(struct guard_set *set, struct epochs *epochs)
{
    set->is_optimistic = set->caches_optimistically = false;
    if (set->queued.count == 0)
        return true;

    size_t total = 0;
    array__each (guard, &set->queued)
        total += (*guard)->span;
    uint8_t *bytes = buffer__room(&set->bytes, total);
    array__reserve(&set->ranges, set->queued.count + COUNTER_COUNT);
    struct memory_range *range = set->ranges.items;
    array__each (guard, &set->queued) {
        *range++ = (struct memory_range){ .address = (*guard)->address, .into = bytes, .size = (*guard)->span };
        bytes += (*guard)->span;
    }
    uint64_t counters[COUNTER_COUNT];
    size_t count = set->queued.count + epochs__prepare_read(epochs, counters, range);
    epochs->memory->read(epochs->memory->context, set->ranges.items, count);
    epochs__finish_read(epochs, range);

    bool all_hold = !epochs->gone && !set->saw_stale;
    for (size_t i = 0; i < set->queued.count; i++)
        all_hold &= compare(set->queued.items[i], set, &set->ranges.items[i], epochs->gone);
    return all_hold;
}

void guard_set__free(struct guard_set *set)
{
    array__free(&set->queued);
    array__free(&set->ranges);
    buffer__free(&set->bytes);
}
