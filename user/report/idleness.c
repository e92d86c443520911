#include "report/idleness.h"

#include <sys/param.h>

#include "base/clock.h"
#include "report/ranking.h"
#include "report/wait_shape.h"
#include "report/waits.h"

// How many application frames may lie between a thread's loop and the call that blocks.
#define MAX_BELOW_FOR_QUEUE 4
#define MAX_BELOW_FOR_SIGNAL 2
#define NOTHING_ELSE_PERCENT 98 // of a thread's time, for it to do nothing but wait
#define LONG_SLEEP SECOND
#define LONG_WAIT (SECOND / 2) // less than the first window of weft top
#define MIN_WAKEUPS 10
#define MAX_DOUBTFUL_PERCENT 2

enum { VOTE_IDLE = 1, VOTE_BUSY = 2 };

static bool is_undecided(const struct thread_time *time)
{
    return time->may_be_idle && !time->is_idle;
}

// Work comes from a producer, which does not wait for it. A connection comes from a thread that had to wait too. A
// single wake-up from outside rules a site out, since the consumers of a queue wake each other after a burst.
static void find_shared_sites(struct idleness *idleness, const struct thread_times *times)
{
    struct map waiters = { 0 }, produced = { 0 };
    array__each (thread, &times->threads) {
        array__each (time, &(*thread)->times) {
            if (is_undecided(time))
                map__put_number(&waiters, call_site_place(time->stack) * map_multiplier + (*thread)->thread->info.tid,
                                1);
        }
    }
    array__each (wakeups, &times->wakeups) {
        uint64_t site = call_site_place(wakeups->stack);
        if (map__number(&waiters, site * map_multiplier + wakeups->waker_tid))
            map__put_number(&idleness->shared, site, map__number(&idleness->shared, site) + wakeups->count);
        else
            map__put_number(&produced, site, 1);
    }
    map__each (slot, &produced)
        map__remove(&idleness->shared, slot->key);
    map__free(&waiters);
    map__free(&produced);
}

static bool is_for_resource(const struct idleness *idleness, const struct stack *stack, struct wait_shape shape)
{
    bool is_shared = map__number(&idleness->shared, frame_place(stack->frames[shape.site])) >= MIN_WAKEUPS;
    if (shape.call == BLOCKS_ON_SEMAPHORE) // outside a task, it may as well signal that there is work
        return shape.borrows || is_shared || shape.in_executor || shape.depth > MAX_LOOP_DEPTH;
    return shape.borrows || (shape.call == BLOCKS_ON_QUEUE && shape.depth && is_shared);
}

bool idleness__is_for_resource(const struct idleness *idleness, const struct stack *stack)
{
    return is_for_resource(idleness, stack, wait_shape(stack));
}

// The number of frames up to the outermost one of Java; 0 if there is none, or if the stack is incomplete.
static size_t java_depth(const struct stack *stack)
{
    size_t depth = stack->depth;
    while (depth && !frame__is_java(stack->frames[depth - 1]) && !frame__is_marker(stack->frames[depth - 1]))
        depth--;
    return depth && frame__is_java(stack->frames[depth - 1]) ? depth : 0;
}

// What all of a thread's stacks with one outermost Java method have in common.
struct loop {
    const struct frame *const *outermost; // in one of those stacks
    size_t length;
};

struct thread_view {
    ARRAY(struct loop) loops;
    struct map loop_positions; // by the outermost method
    struct map site_ns;        // by the call site's method and the kind of event
    uint64_t kind_ns[EVENT_KIND_COUNT], longest_ns;
    bool has_known_wait; // it also waits for work at a place that is known by name
};

static void add_to_loop(struct thread_view *view, const struct stack *stack)
{
    size_t depth = java_depth(stack);
    if (!depth)
        return;
    const struct frame *const *outermost = &stack->frames[depth - 1];
    size_t position = map__number(&view->loop_positions, (uintptr_t)(*outermost)->method);
    if (!position) {
        array__push(&view->loops, (struct loop){ outermost, depth });
        map__put_number(&view->loop_positions, (uintptr_t)(*outermost)->method, view->loops.count);
        return;
    }
    struct loop *loop = &view->loops.items[position - 1];
    size_t length = 0;
    while (length < MIN(loop->length, depth) &&
           (*(outermost - length))->method == (*(loop->outermost - length))->method)
        length++;
    loop->length = length;
}

static uint64_t time_key(const struct thread_time *time)
{
    return (call_site_place(time->stack) >> 32) * EVENT_KIND_COUNT + time->kind;
}

static struct thread_view view_of(const struct timed_thread *thread)
{
    struct thread_view view = { 0 };
    array__each (time, &thread->times) {
        add_to_loop(&view, time->stack);
        view.kind_ns[time->kind] += time->unfiltered_ns;
        view.longest_ns = MAX(view.longest_ns, time->longest_ns);
        view.has_known_wait |= time->is_idle && java_depth(time->stack);
        if (is_undecided(time))
            totals_add(&view.site_ns, (const void *)(uintptr_t)time_key(time), time->unfiltered_ns);
    }
    return view;
}

// The number of application frames inside the thread's loop.
static size_t frames_below_loop(const struct thread_view *view, const struct stack *stack)
{
    size_t depth = java_depth(stack), below = 0;
    size_t position = depth ? map__number(&view->loop_positions, (uintptr_t)stack->frames[depth - 1]->method) : 0;
    for (size_t i = 0; position && i < depth - view->loops.items[position - 1].length; i++)
        below += frame_counts_for_depth(stack->frames[i]);
    return below;
}

static bool may_wait_for_work(const struct idleness *idleness, const struct thread_view *view,
                              const struct thread_time *time, struct wait_shape shape)
{
    if (shape.depth > MAX_LOOP_DEPTH || is_for_resource(idleness, time->stack, shape))
        return false;
    size_t below = frames_below_loop(view, time->stack);
    // An executor's task is a loop only if the thread was never seen outside it.
    if (shape.in_executor)
        return shape.call == BLOCKS_ON_QUEUE && !view->has_known_wait && below < shape.depth &&
               below <= MAX_BELOW_FOR_QUEUE;

    uint64_t all_ns = view->kind_ns[time->kind] + (time->kind == EVENT_WALL ? 0 : view->kind_ns[EVENT_CPU]);
    bool does_nothing_else = percent(map__number(&view->site_ns, time_key(time)), all_ns) >= NOTHING_ELSE_PERCENT;
    bool is_java = java_depth(time->stack);
    switch (shape.call) {
    case BLOCKS_ON_QUEUE:
        return does_nothing_else || below <= (view->has_known_wait ? 1 : MAX_BELOW_FOR_QUEUE);
    case BLOCKS_ON_SIGNAL:
    case BLOCKS_ON_SEMAPHORE:
        return does_nothing_else || (is_java && !view->has_known_wait && below <= MAX_BELOW_FOR_SIGNAL);
    case BLOCKS_ON_INPUT: // short waits are for the answers of a helper process
        return view->longest_ns >= LONG_WAIT &&
               (does_nothing_else || (shape.in_main && below <= MAX_BELOW_FOR_SIGNAL && time->longest_ns >= LONG_WAIT));
    case BLOCKS_ON_FUTURE: // as for the end of a server that main has started
        return shape.in_main && does_nothing_else && view->longest_ns >= LONG_WAIT;
    case BLOCKS_IN_SLEEP: // a short one may stand for a remote call, or be a back-off
        return does_nothing_else && view->longest_ns >= LONG_SLEEP;
    default:
        return false;
    }
}

struct candidate {
    const struct thread_time *time;
    struct wait_shape shape;
    bool may_wait_for_work;
};

// A loop has one wait for work. The thread's other waits are part of that work.
static bool is_likelier(const struct candidate *one, const struct candidate *other)
{
    if ((one->shape.call == BLOCKS_ON_QUEUE) != (other->shape.call == BLOCKS_ON_QUEUE))
        return one->shape.call == BLOCKS_ON_QUEUE;
    if (one->shape.depth != other->shape.depth)
        return one->shape.depth < other->shape.depth;
    return one->time->unfiltered_ns > other->time->unfiltered_ns;
}

static const struct frame *candidate__site(const struct candidate *candidate)
{
    return candidate->time->stack->frames[candidate->shape.site];
}

static void vote(struct idleness *idleness, const struct timed_thread *thread)
{
    struct thread_view view = view_of(thread);
    ARRAY(struct candidate) candidates = { 0 };
    array__each (time, &thread->times) {
        if (!is_undecided(time))
            continue;
        struct wait_shape shape = wait_shape(time->stack);
        const struct frame *site = time->stack->frames[shape.site];
        if (shape.is_whole && shape.call != BLOCKS_OTHERWISE && shape.call != BLOCKS_ON_LOCK)
            array__push(&candidates,
                        (struct candidate){ time, shape, may_wait_for_work(idleness, &view, time, shape) });
        else if (shape.call == BLOCKS_ON_LOCK || !site->line || !frame_is_of_application(site))
            totals_add(&idleness->doubtful_ns, (const void *)(uintptr_t)frame_place(site), time->unfiltered_ns);
    }
    const struct candidate *best = NULL;
    array__each (candidate, &candidates) {
        if (candidate->may_wait_for_work && (!best || is_likelier(candidate, best)))
            best = candidate;
    }
    array__each (candidate, &candidates) {
        bool is_idle = best && candidate->may_wait_for_work && candidate->shape.call == best->shape.call &&
                       candidate__site(candidate)->method == candidate__site(best)->method;
        uint64_t site = frame_place(candidate__site(candidate));
        totals_add(&idleness->idle_ns, (const void *)(uintptr_t)site, is_idle ? candidate->time->unfiltered_ns : 0);
        map__put_number(&idleness->votes, site,
                        map__number(&idleness->votes, site) | (is_idle ? VOTE_IDLE : VOTE_BUSY));
    }
    array__free(&candidates);
    array__free(&view.loops);
    map__free(&view.loop_positions);
    map__free(&view.site_ns);
}

// A call site also has waits of other sorts: for the queue's lock, or any at all if it is a whole native function or a
// method of the JDK. Those are hidden with it only if they are slight.
static bool is_idle_site(const struct idleness *idleness, uint64_t site)
{
    return map__number(&idleness->votes, site) == VOTE_IDLE &&
           percent(map__number(&idleness->doubtful_ns, site), map__number(&idleness->idle_ns, site)) <=
               MAX_DOUBTFUL_PERCENT;
}

void idleness__infer(struct idleness *idleness, struct thread_times *times)
{
    find_shared_sites(idleness, times);
    array__each (thread, &times->threads)
        vote(idleness, *thread);
    array__each (thread, &times->threads) {
        array__each (time, &(*thread)->times) {
            time->was_inferred = is_undecided(time) && is_idle_site(idleness, call_site_place(time->stack));
            time->is_idle |= time->was_inferred;
        }
    }
}

static void subtract_from_threads(const struct thread_times *times, struct series *series)
{
    array__each (thread, &times->threads) {
        uint64_t key = (uintptr_t)(*thread)->thread, total = map__number(&series->threads, key);
        array__each (time, &(*thread)->times) {
            if (time->was_inferred && time->kind == series->kind)
                total -= MIN(series->unit == VALUE_SAMPLES ? time->count : time->ns, total);
        }
        if (total)
            map__put_number(&series->threads, key, total);
        else
            map__remove(&series->threads, key);
    }
}

void idleness__apply(const struct idleness *idleness, const struct thread_times *times, struct series *series,
                     bool shows_idle)
{
    bool is_contention = series->kind == EVENT_MONITOR && !series__is_of_conditions(series);
    if (!idleness->votes.count || !event_kind_has(series->kind, KIND_BLOCKED) || series->kind == EVENT_PINNED ||
        is_contention)
        return;
    array__each (bucket, &series->buckets)
        bucket->is_idle |= bucket->may_be_idle && is_idle_site(idleness, call_site_place(bucket->stack));
    if (series->waits) {
        array__each (group, &series->waits->groups)
            (*group)->is_idle |=
                event_may_be_idle(&(*group)->slowest) && is_idle_site(idleness, frame_place((*group)->site));
    }
    if (!shows_idle)
        subtract_from_threads(times, series);
}

void idleness__free(struct idleness *idleness)
{
    map__free(&idleness->votes);
    map__free(&idleness->idle_ns);
    map__free(&idleness->doubtful_ns);
    map__free(&idleness->shared);
}
