#include "report/holders.h"

#include <string.h>
#include <sys/param.h>

#include "report/frame_names.h"
#include "report/ranking.h"

#define MAX_KEPT (1 << 17)
#define MAX_PER_WAIT 64 // a wait with more samples than this uses an evenly spaced subset
#define LOOK_BACK 4     // events from before the wait's start that are checked for overlap

static uint64_t key_of(const struct thread *thread)
{
    return thread->info.tid ? thread->info.tid : ~thread->info.java_id; // a virtual thread has no tid
}

void holders__observe(struct holders *holders, const struct event *event)
{
    if (!event->thread || !event->stack || !event->stack->depth)
        return;
    if (holders->recent.count == MAX_KEPT) {
        holders__join(holders);
        holders->recent.count /= 2;
        memcpy(holders->recent.items, holders->recent.items + MAX_KEPT / 2, MAX_KEPT / 2 * sizeof(struct activity));
    }
    // A sample stands for the interval around it.
    bool is_sample = event_kinds[event->kind].unit == VALUE_SAMPLES;
    uint64_t margin = is_sample ? event->weight / MAX(event->count, 1) / 2 + 1 : 0;
    array__push(&holders->recent, (struct activity){ key_of(event->thread), event->time_ns - margin,
                                                     event->time_ns + event->duration_ns + margin, event->stack });
}

void holders__add_wait(struct holders *holders, const struct event *event, struct wait_group *group)
{
    if (holders->waiting.count == MAX_KEPT)
        holders__join(holders);
    struct activity wait = { key_of(event->lock.holder), event->time_ns, event->time_ns + event->duration_ns, NULL };
    array__push(&holders->waiting, (struct held_wait){ wait, group });
}

static int by_thread_and_start(const void *one, const void *other)
{
    const struct activity *a = one, *b = other;
    if (a->thread != b->thread)
        return a->thread < b->thread ? -1 : 1;
    return (a->start_ns > b->start_ns) - (a->start_ns < b->start_ns);
}

static size_t count_before(const struct activity *sorted, size_t count, uint64_t thread, uint64_t ns)
{
    size_t low = 0;
    for (struct activity key = { .thread = thread, .start_ns = ns }; low < count;) {
        size_t middle = (low + count) / 2;
        if (by_thread_and_start(&sorted[middle], &key) < 0)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

// Reduces a stack to its call site and, if that is another frame, its innermost Java method. That is enough to tell
// sleeping from computing.
static const struct stack *summarize_stack(struct dictionary *dict, const struct stack *stack)
{
    size_t site = stack_call_site(stack), inner = 0;
    while (inner < site && !frame__is_java(stack->frames[inner]))
        inner++;
    const struct frame *outer = stack->frames[site];
    const struct frame *frames[] = { dictionary__frame(dict, stack->frames[inner]->method, FRAME_COMPILED, 0, 0),
                                     dictionary__frame(dict, outer->method, FRAME_COMPILED, outer->line, 0) };
    return dictionary__stack(dict, frames + (inner == site), 2 - (inner == site));
}

void holders__join(struct holders *holders)
{
    if (!holders->waiting.count)
        return;
    size_t count = holders->recent.count;
    struct activity *sorted = mem_copy(holders->recent.items, count * sizeof(*sorted));
    qsort(sorted, count, sizeof(*sorted), by_thread_and_start);
    struct map summaries = { 0 };

    array__each (held, &holders->waiting) {
        const struct activity *wait = &held->wait;
        size_t first = count_before(sorted, count, wait->thread, wait->start_ns);
        size_t end = count_before(sorted, count, wait->thread, wait->end_ns);
        size_t stride = end > first ? 1 + (end - first) / MAX_PER_WAIT : 1;
        for (size_t i = first > LOOK_BACK ? first - LOOK_BACK : 0; i < end; i += i < first ? 1 : stride) {
            uint64_t from = MAX(sorted[i].start_ns, wait->start_ns), to = MIN(sorted[i].end_ns, wait->end_ns);
            if (sorted[i].thread != wait->thread || from >= to)
                continue;
            const struct stack *doing = map__get(&summaries, (uintptr_t)sorted[i].stack);
            if (!doing)
                map__put(&summaries, (uintptr_t)sorted[i].stack,
                         doing = summarize_stack(holders->dict, sorted[i].stack));
            totals_add(&held->group->activity, doing, (to - from) * (i < first ? 1 : stride));
        }
    }
    holders->waiting.count = 0;
    map__free(&summaries);
    free(sorted);
}

void holders__free(struct holders *holders)
{
    array__free(&holders->recent);
    array__free(&holders->waiting);
}
