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

void guard__add_stretch(struct guard *guard, struct remote_mem *remote, uint64_t offset, uint64_t size)
{
    uint8_t bytes[MAX_GUARD_SPAN];
    size = offset < MAX_GUARD_SPAN ? MIN(size, MAX_GUARD_SPAN - offset) : 0;
    if (!size || !remote_mem__read(remote, guard->address + offset, bytes, size))
        return;
    guard->stretch_offset = offset;
    guard->stretch_size = size;
    guard->stretch_hash = XXH3_64bits(bytes, size);
    guard->span = MAX(guard->span, offset + size);
}

static bool judge(struct guard *guard, const struct guard_set *list, const struct memory_range *range, bool gone)
{
    guard->checked = list->batch;
    // If the JVM has exited, a failed read is no sign of a change. The epochs then decide what is still valid.
    if (!range->ok)
        guard->changed |= !gone;
    for (uint32_t i = 0; range->ok && i < guard->field_count; i++) {
        const struct guarded_field *field = &guard->fields[i];
        guard->changed |= memcmp((const uint8_t *)range->into + field->offset, &field->value, field->size) != 0;
    }
    if (range->ok && guard->stretch_size)
        guard->changed |= XXH3_64bits((const uint8_t *)range->into + guard->stretch_offset, guard->stretch_size) !=
                          guard->stretch_hash;
    return !guard->changed;
}

bool guard__check(struct guard *guard, struct guard_set *list, struct epochs *epochs)
{
    uint8_t bytes[MAX_GUARD_SPAN];
    struct memory_range range = { .address = guard->address, .into = bytes, .size = guard->span };
    epochs->memory->read(epochs->memory->context, &range, 1);
    if (!range.ok)
        epochs__now(epochs);
    return judge(guard, list, &range, epochs->gone);
}

void guard_set__begin(struct guard_set *list, const struct epochs *epochs)
{
    list->batch++;
    list->is_optimistic = true;
    // While classes or code are being freed, check new entries at once: by the time of a second walk they could be
    // gone.
    list->caches_optimistically = !epochs->gone && !epochs__is_unloading(epochs);
    list->misled = false;
    list->listed.count = 0;
}

bool guard_set__validate(struct guard_set *list, struct epochs *epochs)
{
    list->is_optimistic = list->caches_optimistically = false;
    if (list->listed.count == 0)
        return true;

    size_t total = 0;
    array__each (guard, &list->listed)
        total += (*guard)->span;
    uint8_t *bytes = buffer__room(&list->bytes, total);
    array__reserve(&list->ranges, list->listed.count + COUNTER_COUNT);
    struct memory_range *range = list->ranges.items;
    array__each (guard, &list->listed) {
        *range++ = (struct memory_range){ .address = (*guard)->address, .into = bytes, .size = (*guard)->span };
        bytes += (*guard)->span;
    }
    uint64_t counters[COUNTER_COUNT];
    size_t count = list->listed.count + epochs__plan_read(epochs, counters, range);
    epochs->memory->read(epochs->memory->context, list->ranges.items, count);
    epochs__take_read(epochs, range);

    bool all_hold = !epochs->gone && !list->misled;
    for (size_t i = 0; i < list->listed.count; i++)
        all_hold &= judge(list->listed.items[i], list, &list->ranges.items[i], epochs->gone);
    return all_hold;
}

void guard_set__free(struct guard_set *list)
{
    array__free(&list->listed);
    array__free(&list->ranges);
    buffer__free(&list->bytes);
}
