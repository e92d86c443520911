#include "hotspot/watch.h"

#include <assert.h>
#include <string.h>
#include <sys/param.h>
#include <xxhash.h>

uint64_t watch__add(struct watch *watch, struct pages *pages, uint64_t offset, size_t size)
{
    assert(watch->field_count < WATCH_FIELDS);
    uint64_t value = pages__number(pages, watch->address + offset, size);
    if (offset <= WATCH_SPAN_MOST - size) {
        watch->fields[watch->field_count++] = (struct watched_field){ offset, size, value };
        if (offset + size > watch->span)
            watch->span = offset + size;
    }
    return value;
}

void watch__add_stretch(struct watch *watch, struct pages *pages, uint64_t offset, uint64_t size)
{
    uint8_t bytes[WATCH_SPAN_MOST];
    size = offset < WATCH_SPAN_MOST ? MIN(size, WATCH_SPAN_MOST - offset) : 0;
    if (!size || !pages__read(pages, watch->address + offset, bytes, size))
        return;
    watch->stretch_offset = offset;
    watch->stretch_size = size;
    watch->stretch_hash = XXH3_64bits(bytes, size);
    watch->span = MAX(watch->span, offset + size);
}

static bool judge(struct watch *watch, const struct watchlist *list, const struct memory_range *range, bool gone)
{
    watch->checked = list->batch;
    // A JVM that has exited has taken its evidence with it; epochs decide what still holds.
    if (!range->ok)
        watch->changed |= !gone;
    for (uint32_t i = 0; range->ok && i < watch->field_count; i++) {
        const struct watched_field *field = &watch->fields[i];
        watch->changed |= memcmp((const uint8_t *)range->into + field->offset, &field->value, field->size) != 0;
    }
    if (range->ok && watch->stretch_size)
        watch->changed |= XXH3_64bits((const uint8_t *)range->into + watch->stretch_offset, watch->stretch_size) !=
                          watch->stretch_hash;
    return !watch->changed;
}

bool watch__check(struct watch *watch, struct watchlist *list, struct history *history)
{
    uint8_t bytes[WATCH_SPAN_MOST];
    struct memory_range range = { .address = watch->address, .into = bytes, .size = watch->span };
    history->memory->read(history->memory->context, &range, 1);
    if (!range.ok)
        history__now(history);
    return judge(watch, list, &range, history->gone);
}

void watchlist__begin(struct watchlist *list, const struct history *history)
{
    list->batch++;
    list->trusting = true;
    // While things are going, a second walk could come too late for what the first had read.
    list->caching_on_trust = !history->gone && !history__churning(history);
    list->misled = false;
    list->listed.count = 0;
}

bool watchlist__settle(struct watchlist *list, struct history *history)
{
    list->trusting = list->caching_on_trust = false;
    if (list->listed.count == 0)
        return true;

    size_t total = 0;
    array__each (watch, &list->listed)
        total += (*watch)->span;
    uint8_t *bytes = buffer__room(&list->bytes, total);
    array__reserve(&list->ranges, list->listed.count + COUNTER_COUNT);
    struct memory_range *range = list->ranges.items;
    array__each (watch, &list->listed) {
        *range++ = (struct memory_range){ .address = (*watch)->address, .into = bytes, .size = (*watch)->span };
        bytes += (*watch)->span;
    }
    uint64_t counters[COUNTER_COUNT];
    size_t count = list->listed.count + history__plan_read(history, counters, range);
    history->memory->read(history->memory->context, list->ranges.items, count);
    history__take_read(history, range);

    bool all_hold = !history->gone && !list->misled;
    for (size_t i = 0; i < list->listed.count; i++)
        all_hold &= judge(list->listed.items[i], list, &list->ranges.items[i], history->gone);
    return all_hold;
}

void watchlist__free(struct watchlist *list)
{
    array__free(&list->listed);
    array__free(&list->ranges);
    buffer__free(&list->bytes);
}
