#include "report/holders.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "report/frame_names.h"
#include "report/ranking.h"

#define MAX_KEPT (1 << 18)
#define MAX_STEPS (1 << 26) // of one join; any further share stays unknown

// A lock's id is its address, which leaves the top bits free.
static uint64_t lock_key(const struct event *event)
{
    return event->lock.id ^ (uint64_t)(event->process ? event->process->info.pid : 0) << 42;
}

static void keep(struct holders *holders, interval_array *list, const struct event *event, struct interval interval)
{
    if (list->count == MAX_KEPT) {
        holders__join(holders);
        list->count /= 2;
        memcpy(list->items, list->items + MAX_KEPT / 2, list->count * sizeof(*list->items));
    }
    interval.start_ns = event->time_ns;
    interval.end_ns = event__end_ns(event);
    interval.weight_ns = event->weight;
    array__push(list, interval);
}

static enum evidence evidence_of(const struct event *event)
{
    if (event_kind_has(event->kind, KIND_ON_CPU))
        return EVIDENCE_CPU;
    if (event_kind_has(event->kind, KIND_SCHEDULER))
        return EVIDENCE_OFF_CPU;
    if (event_kind_has(event->kind, KIND_LOCK))
        return EVIDENCE_LOCK;
    return event->state == THREAD_RUNNING ? EVIDENCE_WALL_RUNNING : EVIDENCE_WALL_BLOCKED;
}

void holders__observe(struct holders *holders, const struct event *event)
{
    if (event->thread && event->kind == EVENT_LOCK_HOLD)
        keep(holders, event->weight ? &holders->holds : &holders->moments, event,
             (struct interval){ lock_key(event), .holder = event->thread, .is_exact = event->lock.is_exact });
    if (!event->thread || event->kind == EVENT_LOCK_HOLD || !event->stack || !event->stack->depth)
        return;
    const struct thread_info *info = &event->thread->info;
    interval_array *samples = &holders->samples[evidence_of(event)];
    keep(holders, samples, event, (struct interval){ thread__key(event->thread), .stack = event->stack });
    // A hold names a virtual thread by its id, or by its carrier if the lock is a monitor that pins.
    if (info->is_virtual && info->tid)
        keep(holders, samples, event, (struct interval){ virtual_thread_key(info->java_id), .stack = event->stack });
}

void holders__add_wait(struct holders *holders, const struct event *event, struct waiter waiter)
{
    if (holders->waits.count == MAX_KEPT)
        holders__join(holders);
    keep(holders, &holders->waits, event, (struct interval){ lock_key(event), .waiter = holders->waiters.count });
    array__push(&holders->waiters, waiter);
}

static const interval_array *running_samples(const struct holders *holders)
{
    return &holders->samples[holders->samples[EVIDENCE_CPU].count ? EVIDENCE_CPU : EVIDENCE_WALL_RUNNING];
}

static const interval_array *blocked_samples(const struct holders *holders)
{
    enum evidence evidence = EVIDENCE_OFF_CPU;
    while (evidence < EVIDENCE_LOCK && !holders->samples[evidence].count)
        evidence++;
    return &holders->samples[evidence];
}

bool holders__sees_running(const struct holders *holders)
{
    return running_samples(holders)->count;
}

bool holders__sees_blocked(const struct holders *holders)
{
    return blocked_samples(holders) != &holders->samples[EVIDENCE_LOCK];
}

// The intervals of one key do not overlap, so this sorts their starts too.
static int by_key_and_end(const void *one, const void *other)
{
    const struct interval *a = one, *b = other;
    if (a->key != b->key)
        return a->key < b->key ? -1 : 1;
    return (a->end_ns > b->end_ns) - (a->end_ns < b->end_ns);
}

static interval_array sorted_copy(const interval_array *list)
{
    interval_array copy = { 0 };
    array__reserve(&copy, list->count);
    array__each (interval, list)
        copy.items[copy.count++] = *interval;
    qsort(copy.items, copy.count, sizeof(*copy.items), by_key_and_end);
    return copy;
}

// The first interval of the key that does not end before `time_ns`, or else whatever follows.
static const struct interval *first_from(const interval_array *sorted, uint64_t key, uint64_t time_ns)
{
    const struct interval wanted = { .key = key, .end_ns = time_ns };
    size_t low = 0;
    for (size_t high = sorted->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (by_key_and_end(&sorted->items[middle], &wanted) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return sorted->items + low;
}

// The part of an interval that lies in a time range, with that share of its weight. A sample without a duration keeps
// all of its weight.
static struct interval clip(struct interval interval, const struct interval *range)
{
    uint64_t duration_ns = interval.end_ns - interval.start_ns;
    interval.start_ns = MAX(interval.start_ns, range->start_ns);
    interval.end_ns = MAX(MIN(interval.end_ns, range->end_ns), interval.start_ns);
    if (duration_ns)
        interval.weight_ns =
            (unsigned __int128)interval.weight_ns * (interval.end_ns - interval.start_ns) / duration_ns;
    return interval;
}

// Reduces a stack to its call site and, if that is another frame, its innermost Java method. That is enough to tell
// sleeping from computing. A mutex is held by native code, so its innermost function is shown instead.
static const struct stack *summarize_stack(struct dictionary *dict, const struct stack *stack, bool is_native)
{
    size_t site = stack_call_site(stack), inner = 0;
    while (inner < site &&
           (is_native ? !frame_is_of_program(stack->frames[inner]) : !frame__is_java(stack->frames[inner])))
        inner++;
    const struct frame *outer = stack->frames[site];
    const struct frame *frames[] = { dictionary__frame(dict, stack->frames[inner]->method, FRAME_COMPILED, 0, 0),
                                     dictionary__frame(dict, outer->method, FRAME_COMPILED, outer->line, 0) };
    return dictionary__stack(dict, frames + (inner == site), 2 - (inner == site));
}

struct join {
    struct event_log *log;
    struct dictionary *dict;
    interval_array holds, moments, running, blocked; // sorted
    struct map summaries;
    uint64_t steps;
};

static bool is_within(struct join *join, const interval_array *sorted, const struct interval *at, uint64_t key,
                      uint64_t end_ns)
{
    return at < sorted->items + sorted->count && at->key == key && at->start_ns < end_ns && join->steps++ < MAX_STEPS;
}

static bool has_moment(struct join *join, uint64_t lock, const struct interval *sample)
{
    return is_within(join, &join->moments, first_from(&join->moments, lock, sample->start_ns), lock,
                     sample->start_ns + 1);
}

static void log_share(struct join *join, const struct waiter *waiter, enum share_role role, const void *object,
                      const struct interval *share)
{
    event_log__add_share(
        join->log, waiter, role, object,
        (struct timed_row){ .start_ns = share->start_ns, .end_ns = share->end_ns, .weight = (double)share->weight_ns });
}

static void add_activity(struct join *join, const interval_array *samples, const struct interval *hold,
                         const struct waiter *waiter)
{
    struct wait_group *group = waiter->group;
    uint64_t key = thread__key(hold->holder);
    bool is_native = group->slowest.kind == EVENT_MUTEX;
    double scale = (double)hold->weight_ns / (double)(hold->end_ns - hold->start_ns); // above 1 for a sampled hold
    bool is_moment = !hold->weight_ns;
    for (const struct interval *sample = first_from(samples, key, hold->start_ns);
         is_within(join, samples, sample, key, hold->end_ns); sample++) {
        if (!is_moment && samples == &join->running && has_moment(join, hold->key, sample))
            continue;
        uintptr_t summary = (uintptr_t)sample->stack + is_native;
        const struct stack *doing = map__get(&join->summaries, summary);
        if (!doing)
            map__put(&join->summaries, summary, doing = summarize_stack(join->dict, sample->stack, is_native));
        struct interval seen = clip(*sample, hold);
        seen.weight_ns = (uint64_t)fmin((double)seen.weight_ns * (is_moment ? 1 : scale), 1e18);
        totals_add(&group->activity, doing, seen.weight_ns);
        log_share(join, waiter, SHARE_ACTIVITY, doing, &seen);
    }
}

static void divide_wait(struct join *join, const struct interval *wait, const struct waiter *waiter)
{
    for (const struct interval *whole = first_from(&join->holds, wait->key, wait->start_ns);
         is_within(join, &join->holds, whole, wait->key, wait->end_ns); whole++) {
        struct interval hold = clip(*whole, wait);
        totals_add(&waiter->group->others, hold.holder, hold.weight_ns);
        log_share(join, waiter, SHARE_OTHER, hold.holder, &hold);
        if (!hold.is_exact || !hold.weight_ns || hold.end_ns == hold.start_ns)
            continue;
        waiter->group->exact_ns += hold.weight_ns;
        log_share(join, waiter, SHARE_EXACT, NULL, &hold);
        add_activity(join, &join->running, &hold, waiter);
        add_activity(join, &join->blocked, &hold, waiter);
    }
    for (const struct interval *moment = first_from(&join->moments, wait->key, wait->start_ns);
         is_within(join, &join->moments, moment, wait->key, wait->end_ns); moment++) {
        if (moment->end_ns > moment->start_ns)
            add_activity(join, &join->running, moment, waiter);
    }
}

void holders__join(struct holders *holders)
{
    if (!holders->waits.count)
        return;
    struct join join = { holders->log,
                         holders->dict,
                         sorted_copy(&holders->holds),
                         sorted_copy(&holders->moments),
                         sorted_copy(running_samples(holders)),
                         .blocked = sorted_copy(blocked_samples(holders)) };
    array__each (wait, &holders->waits)
        divide_wait(&join, wait, &holders->waiters.items[wait->waiter]);
    holders->waits.count = holders->waiters.count = 0;
    array__free(&join.holds);
    array__free(&join.moments);
    array__free(&join.running);
    array__free(&join.blocked);
    map__free(&join.summaries);
}

void holders__free(struct holders *holders)
{
    for (enum evidence evidence = 0; evidence < EVIDENCE_COUNT; evidence++)
        array__free(&holders->samples[evidence]);
    array__free(&holders->holds);
    array__free(&holders->moments);
    array__free(&holders->waits);
    array__free(&holders->waiters);
}
