#include "report/waits.h"

#include <string.h>

#include "report/frame_names.h"
#include "report/ranking.h"

#define PRECISION_BITS 6

static uint32_t bucket_key(uint64_t ns)
{
    int shift = ns >> PRECISION_BITS ? 63 - __builtin_clzll(ns) - PRECISION_BITS : 0;
    return ((uint32_t)shift << PRECISION_BITS) + (uint32_t)(ns >> shift);
}

static void add_duration(struct wait_group *group, uint64_t ns, double count)
{
    uint32_t key = bucket_key(ns);
    size_t low = 0, high = group->durations.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (group->durations.items[middle].key < key)
            low = middle + 1;
        else
            high = middle;
    }
    array__reserve(&group->durations, 1);
    struct duration_bucket *bucket = &group->durations.items[low];
    if (low == group->durations.count || bucket->key != key) {
        memmove(bucket + 1, bucket, (group->durations.count++ - low) * sizeof(*bucket));
        *bucket = (struct duration_bucket){ .key = key };
    }
    bucket->count += count;
    bucket->sum_ns += count * (double)ns;
    group->count += count;
}

// One line of code has a different frame for each way in which it is compiled. The first frame seen stands for them
// all.
static const struct frame *site_of(struct waits *waits, const struct stack *stack)
{
    const struct frame *site = map__get(&waits->sites, (uintptr_t)stack);
    if (site)
        return site;
    site = stack->frames[stack_call_site(stack)];
    uint64_t place = 1ULL << 63 | (uint64_t)site->method->entry.id << 32 | site->line; // no pointer is that high
    if (map__get(&waits->sites, place))
        site = map__get(&waits->sites, place);
    map__put(&waits->sites, place, site);
    map__put(&waits->sites, (uintptr_t)stack, site);
    return site;
}

static void add_lock_wait(struct wait_group *group, const struct event *event)
{
    group->unfinished += event->lock.unfinished;
    group->has_holds |= event->lock.has_holds && !event_is_condition_wait(event);
    if (!event->lock.has_holds && event->lock.holder)
        totals_add(group->is_sampled ? &group->others : &group->named_holders, event->lock.holder, event->weight);
}

// Whether a lock was contended is told by its class, which works for any recorder's files. A class that weft does not
// know counts as a lock if it had an owner. A semaphore has none, but its permits are contended just the same.
bool event_is_condition_wait(const struct event *event)
{
    if (event->kind != EVENT_PARK || event->lock.holder)
        return false;
    const char *name = event->type ? event->type->name->text : "";
    return !strstr(name, "ReentrantLock$") && !strstr(name, "ReentrantReadWriteLock$") &&
           !strstr(name, "StampedLock") && !strstr(name, "Semaphore$");
}

struct wait_group *waits__add(struct waits *waits, const struct event *event, const struct stack *stack,
                              const struct frame *reason, bool is_idle)
{
    const struct frame *site = site_of(waits, stack);
    bool is_sampled = event_kind_has(event->kind, KIND_LOCK) && event->lock.is_sampled;
    uint64_t key = (uint64_t)site->entry.id << 32 | reason->entry.id << 2 | is_sampled << 1 | is_idle;
    struct wait_group *group = map__get(&waits->by_key, key);
    if (!group) {
        group = mem_new(struct wait_group);
        *group = (struct wait_group){ .site = site, .reason = reason, .is_idle = is_idle, .is_sampled = is_sampled };
        map__put(&waits->by_key, key, group);
        array__push(&waits->groups, group);
    }

    double count = event->duration_ns && event->weight > event->duration_ns
                       ? (double)event->weight / (double)event->duration_ns
                       : 1;
    add_duration(group, event->duration_ns, count);
    group->total_ns += event->weight;
    bool is_scheduler_wait = event_kind_has(event->kind, KIND_SCHEDULER);
    if (is_scheduler_wait)
        group->queue_ns += event->wait.queue_ns * (uint64_t)(count < 1e18 ? count + 0.5 : 1);
    if (event->duration_ns >= group->slowest.duration_ns) {
        group->slowest = *event;
        group->slowest.stack = stack;
    }
    if (is_scheduler_wait && event->wait.waker)
        totals_add(&group->others, event->wait.waker, event->weight);
    if (event_kind_has(event->kind, KIND_LOCK))
        add_lock_wait(group, event);
    return group;
}

static int by_total(const void *one, const void *other)
{
    const struct wait_group *a = *(struct wait_group *const *)one, *b = *(struct wait_group *const *)other;
    return (a->total_ns < b->total_ns) - (a->total_ns > b->total_ns);
}

void waits__sort(struct waits *waits)
{
    qsort((void *)waits->groups.items, waits->groups.count, sizeof(*waits->groups.items), by_total);
}

void waits__free(struct waits *waits)
{
    if (!waits)
        return;
    array__each (group, &waits->groups) {
        array__free(&(*group)->durations);
        map__free(&(*group)->others);
        map__free(&(*group)->activity);
        map__free(&(*group)->named_holders);
        free(*group);
    }
    array__free(&waits->groups);
    map__free(&waits->by_key);
    map__free(&waits->sites);
    free(waits);
}

uint64_t wait_group__percentile(const struct wait_group *group, double share)
{
    double seen = 0;
    array__each (bucket, &group->durations) {
        double mean = bucket->sum_ns / bucket->count;
        if ((seen += bucket->count) >= share * group->count && mean < (double)group->slowest.duration_ns)
            return (uint64_t)(mean + 0.5);
        if (seen >= share * group->count)
            break;
    }
    return group->slowest.duration_ns;
}
