#include "report/series.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "report/waits.h"

struct series *series__new(enum event_kind kind, const char *name)
{
    const struct event_kind_info *info = &event_kinds[kind];
    struct series *series = mem_new(struct series);
    *series = (struct series){ .name = name ? name : info->name,
                               .title = name ? name : info->title,
                               .kind = kind,
                               .unit = info->unit,
                               .scale = 1 };
    if (series__is_of_conditions(series))
        series->title = "Conditions and queues";
    return series;
}

bool series__is_called(const struct series *series, const char *name)
{
    return strcasecmp(name, series->name) == 0 ||
           (series__is_of_conditions(series) && strcasecmp(name, event_kinds[series->kind].name) == 0);
}

static uint32_t *place_of(const struct series *series, const struct bucket *bucket)
{
    uint64_t hash = ((uintptr_t)bucket->stack * 31 + (uintptr_t)bucket->thread) * 31 + (uintptr_t)bucket->labels;
    hash = ((hash * 31 + (uintptr_t)bucket->detail) * 1031 + bucket->slot) * map_multiplier;
    for (size_t at = (hash ^ hash >> 32) * 0x9e3779b97f4a7c15 >> 32;; at++) {
        uint32_t *place = &series->index[at & (series->index_size - 1)];
        if (!*place)
            return place;
        const struct bucket *other = &series->buckets.items[*place - 1];
        if (other->stack == bucket->stack && other->detail == bucket->detail && other->thread == bucket->thread &&
            other->labels == bucket->labels && other->slot == bucket->slot && other->is_idle == bucket->is_idle &&
            other->state == bucket->state)
            return place;
    }
}

static size_t put(struct series *series, const struct bucket *bucket)
{
    uint32_t *place = place_of(series, bucket);
    if (*place) {
        series->buckets.items[*place - 1].count += bucket->count;
        series->buckets.items[*place - 1].weight += bucket->weight;
    } else {
        array__push(&series->buckets, *bucket);
        *place = series->buckets.count;
    }
    return *place - 1;
}

// Rehashes every bucket in place. That is safe because no bucket moves to a higher index.
void series__rehash(struct series *series)
{
    size_t count = series->buckets.count;
    for (series->index_size = 64; series->index_size < 3 * count;)
        series->index_size *= 2;
    free(series->index);
    series->index = mem_zeroed(series->index_size, sizeof(*series->index));
    series->buckets.count = 0;
    for (size_t i = 0; i < count; i++) {
        struct bucket bucket = series->buckets.items[i];
        put(series, &bucket);
    }
}

size_t series__add(struct series *series, const struct bucket *bucket)
{
    if (2 * series->buckets.count >= series->index_size)
        series__rehash(series);
    series->count += bucket->count;
    series->weight += bucket->weight;
    return put(series, bucket);
}

void series__allow_fractions(struct series *series)
{
    if (series->scale > 1 || series->unit == VALUE_BYTES || series->unit == VALUE_NANOSECONDS)
        return;
    series->scale = FRACTION_SCALE;
    series->count *= series->scale;
    series->weight *= series__weight_scale(series);
    array__each (bucket, &series->buckets) {
        bucket->count *= series->scale;
        bucket->weight *= series__weight_scale(series);
    }
    map__each (slot, &series->threads)
        slot->number *= series->scale;
}

// The JDK's recorder gave no sizes for old objects before 21, and async-profiler does not always give its period.
void series__settle_unit(struct series *series)
{
    bool lacks_weights = !series->weight;
    array__each (bucket, &series->buckets)
        lacks_weights |= series->unit == VALUE_OCCURRENCES && !bucket->weight;
    if (lacks_weights) {
        series->unit = VALUE_SAMPLES;
        series->weight = 0;
    }
}

void series__free(struct series *series)
{
    array__free(&series->buckets);
    free(series->index);
    map__free(&series->threads);
    waits__free(series->waits);
    free(series);
}

struct quantity series__decimals(const struct series *series, uint64_t value)
{
    struct quantity decimals = { "" };
    if (value % series->scale == 0)
        return decimals;
    int length = snprintf(decimals.text, sizeof(decimals.text), ".%06u", (unsigned)(value % series->scale));
    while (decimals.text[--length] == '0')
        decimals.text[length] = '\0';
    return decimals;
}

struct quantity series__format(const struct series *series, uint64_t value)
{
    if (series->unit == VALUE_BYTES)
        return format_size(value);
    if (series->unit == VALUE_NANOSECONDS)
        return format_time(value);
    struct quantity quantity;
    char number[2 * sizeof(quantity.text)];
    snprintf(number, sizeof(number), "%s%s", format_count(value / series->scale).text,
             series__decimals(series, value).text);
    snprintf(quantity.text, sizeof(quantity.text), "%.22s %s%s", number,
             series->unit == VALUE_SAMPLES ? "sample" : "event", value == series->scale ? "" : "s");
    return quantity;
}

const struct stack *bucket__stack(const struct bucket *bucket, struct dictionary *dict, struct line_options options)
{
    const struct stack *stack = bucket->stack;
    bool with_detail = options.details && bucket->detail, with_thread = options.threads && bucket->thread;
    if (!with_detail && !with_thread)
        return stack;

    const struct frame **frames = (const struct frame **)mem_zeroed(stack->depth + 2, sizeof(*frames));
    frames[0] = bucket->detail;
    memcpy((void *)(frames + with_detail), (const void *)stack->frames, stack->depth * sizeof(*frames));
    size_t depth = with_detail + stack->depth;
    if (with_thread) { // inside its process
        bool has_process = frame__is_in(frames[depth - 1], LIBRARY_PROCESS);
        frames[depth] = frames[depth - 1];
        frames[depth++ - has_process] = thread_frame(dict, bucket->thread);
    }
    stack = dictionary__stack(dict, frames, depth);
    free((void *)frames);
    return stack;
}

static int compare_lines(const void *one, const void *other, void *naming)
{
    const struct stack *a = ((const struct line *)one)->stack, *b = ((const struct line *)other)->stack;
    size_t i = a->depth, j = b->depth;
    for (; i && j; i--, j--) {
        if (a->frames[i - 1] == b->frames[j - 1])
            continue;
        const struct symbol *name = frame_names__of(naming, a->frames[i - 1]),
                            *other_name = frame_names__of(naming, b->frames[j - 1]);
        if (name != other_name)
            return strcmp(name->text, other_name->text);
    }
    return (i > 0) - (j > 0);
}

line_array series__lines(const struct series *series, struct frame_names *naming, struct line_options options)
{
    line_array lines = { 0 };
    array__reserve(&lines, 1);
    array__each (bucket, &series->buckets) {
        if ((bucket->is_idle && !options.idle) || !series__value(series, bucket))
            continue;
        struct line line = { .stack = bucket__stack(bucket, naming->dict, options) };
        line.value[options.compare && bucket->slot] = series__value(series, bucket);
        array__push(&lines, line);
    }
    qsort_r(lines.items, lines.count, sizeof(struct line), compare_lines, naming);

    size_t kept = 0;
    array__each (line, &lines) {
        if (kept && compare_lines(&lines.items[kept - 1], line, naming) == 0) {
            lines.items[kept - 1].value[0] += line->value[0];
            lines.items[kept - 1].value[1] += line->value[1];
        } else {
            lines.items[kept++] = *line;
        }
    }
    lines.count = kept;
    return lines;
}

method_array lines__methods(const line_array *lines, struct frame_names *naming, bool at_call_site)
{
    method_array methods = { 0 };
    struct map positions = { 0 };
    array__reserve(&methods, 1);
    array__each (line, lines) {
        const struct stack *stack = line->stack;
        size_t self = at_call_site ? stack_call_site(stack)
                                   : stack->depth > 1 && frame_category(stack->frames[0]) == CATEGORY_DETAIL;
        for (size_t i = 0; i < stack->depth; i++) {
            const struct symbol *name = frame_names__of(naming, stack->frames[i]);
            // libc and the kernel have names in common.
            uintptr_t key = (uintptr_t)name + (stack->frames[i]->kind == FRAME_KERNEL);
            size_t position = map__number(&positions, key);
            if (!position) {
                array__push(&methods, (struct method_total){ .name = name, .frame = stack->frames[i] });
                map__put_number(&positions, key, position = methods.count);
            }
            struct method_total *method = &methods.items[position - 1];
            for (int side = 0; side < 2; side++) {
                method->self[side] += i == self ? line->value[side] : 0;
                method->total[side] += method->last_line != line ? line->value[side] : 0; // recursion counts once
            }
            method->last_line = line;
        }
    }
    map__free(&positions);
    return methods;
}

static int by_total(const void *one, const void *other)
{
    const struct method_total *a = one, *b = other;
    if (a->total[0] != b->total[0])
        return a->total[0] < b->total[0] ? 1 : -1;
    return strcmp(a->name->text, b->name->text);
}

static int by_self(const void *one, const void *other)
{
    const struct method_total *a = one, *b = other;
    return a->self[0] == b->self[0] ? by_total(one, other) : a->self[0] < b->self[0] ? 1 : -1;
}

void methods__sort(method_array *methods, bool inclusive)
{
    qsort(methods->items, methods->count, sizeof(*methods->items), inclusive ? by_total : by_self);
}
