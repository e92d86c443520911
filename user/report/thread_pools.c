#include "report/thread_pools.h"

#include <string.h>
#include <sys/param.h>

#include "report/phrases.h"
#include "report/pool_names.h"
#include "report/ranking.h"
#include "report/report.h"
#include "report/wait_shape.h"

#define MAX_ACTIVITIES 4
#define MIN_SITE_PERCENT 25 // of a pool's busy time, to be named

// What the threads of one process have in common.
struct process_threads {
    const struct process *process; // its latest entry
    kind_set kinds;
    struct map names, pool_names, pool_positions;
};

struct gathering {
    struct report *report;
    thread_pool_array pools;
    struct map processes, site_positions, counted_tids, lock_sites;
};

const char *activity_name(enum activity activity)
{
    static const char *const names[ACTIVITY_COUNT] = {
        [ACTIVITY_CPU] = "CPU",
        [ACTIVITY_LOCK] = "locks",
        [ACTIVITY_DISK] = "disk",
        [ACTIVITY_NETWORK] = "network",
        [ACTIVITY_WAIT] = "other waits",
        [ACTIVITY_RUN_QUEUE] = "run queue",
        [ACTIVITY_THROTTLED] = "throttled",
        [ACTIVITY_STOPPED] = "safepoints",
        [ACTIVITY_IDLE] = "idle",
    };
    return names[activity];
}

static enum activity activity_of(const struct thread_time *time)
{
    static const enum activity by_state[THREAD_STATE_COUNT] = {
        [THREAD_RUNNING] = ACTIVITY_CPU,         [THREAD_SLEEPING] = ACTIVITY_WAIT,
        [THREAD_DISK_WAIT] = ACTIVITY_DISK,      [THREAD_PREEMPTED] = ACTIVITY_RUN_QUEUE,
        [THREAD_THROTTLED] = ACTIVITY_THROTTLED, [THREAD_STOPPED] = ACTIVITY_STOPPED,
        [THREAD_PARKED] = ACTIVITY_WAIT,         [THREAD_SOCKET] = ACTIVITY_NETWORK,
        [THREAD_MONITOR] = ACTIVITY_LOCK,        [THREAD_NO_CARRIER] = ACTIVITY_RUN_QUEUE,
    };
    if (time->is_idle)
        return ACTIVITY_IDLE;
    if (time->kind == EVENT_MONITOR)
        return time->is_contended ? ACTIVITY_LOCK : ACTIVITY_WAIT;
    if (by_state[time->state] != ACTIVITY_WAIT)
        return by_state[time->state];
    enum blocking_call call = wait_shape(time->stack).call;
    return call == BLOCKS_ON_LOCK ? ACTIVITY_LOCK : call == BLOCKS_ON_SOCKET ? ACTIVITY_NETWORK : ACTIVITY_WAIT;
}

enum activity bucket__activity(const struct bucket *bucket, const struct series *series)
{
    return activity_of(&(struct thread_time){ .stack = bucket->stack,
                                              .kind = series->kind,
                                              .state = series->kind == EVENT_CPU      ? THREAD_RUNNING
                                                       : series->kind == EVENT_PINNED ? THREAD_SLEEPING
                                                                                      : bucket->state,
                                              .is_idle = bucket->is_idle,
                                              .is_contended = !series__is_of_conditions(series) });
}

static const struct symbol *name_of(const struct gathering *gathering, const struct timed_thread *thread)
{
    return dictionary__text(gathering->report->dict, thread_name(thread->thread));
}

static struct process_threads *process_of(struct gathering *gathering, const struct timed_thread *thread)
{
    const struct process *process = thread->thread->info.process;
    struct process_threads *threads = map__get(&gathering->processes, process__key(process));
    if (!threads)
        map__put(&gathering->processes, process__key(process), threads = mem_new(struct process_threads));
    if (!threads->process || (process && process->entry.id > threads->process->entry.id))
        threads->process = process;
    return threads;
}

// Several kinds of event cover the same time. These choose one for running threads, and one for blocked ones.
static enum event_kind running_kind(kind_set kinds)
{
    return kinds & kind_bit(EVENT_CPU) ? EVENT_CPU : EVENT_WALL;
}

static enum event_kind blocked_kind(kind_set kinds, bool is_virtual)
{
    if (kinds & kind_bit(EVENT_WALL) && (is_virtual || !(kinds & kind_bit(EVENT_OFF_CPU))))
        return EVENT_WALL;
    bool prefers_locks = is_virtual && kinds & kind_bit(EVENT_MONITOR); // off-CPU waits are of mounted threads only
    return kinds & kind_bit(EVENT_OFF_CPU) && !prefers_locks ? EVENT_OFF_CPU : EVENT_MONITOR;
}

static struct thread_pool *pool_of(struct gathering *gathering, const struct timed_thread *thread)
{
    struct process_threads *threads = process_of(gathering, thread);
    bool is_virtual = thread->thread->info.is_virtual;
    const struct symbol *name = name_of(gathering, thread);
    name = is_virtual ? name : map__get(&threads->pool_names, (uintptr_t)name);
    size_t position = map__number(&threads->pool_positions, (uintptr_t)name + is_virtual);
    if (!position) {
        enum event_kind blocked = blocked_kind(threads->kinds, is_virtual);
        array__push(
            &gathering->pools,
            (struct thread_pool){ threads->process, name->text, .is_virtual = is_virtual,
                                  .has_waits = blocked == EVENT_WALL || (blocked == EVENT_OFF_CPU && !is_virtual),
                                  .running_kind = running_kind(threads->kinds), .blocked_kind = blocked });
        map__put_number(&threads->pool_positions, (uintptr_t)name + is_virtual, position = gathering->pools.count);
    }
    return &gathering->pools.items[position - 1];
}

static void add_time(struct gathering *gathering, struct thread_pool *pool, enum activity activity,
                     const struct thread_time *time, uint64_t ns)
{
    pool->ns[activity] += ns;
    if (!ns || activity == ACTIVITY_IDLE)
        return;
    const struct frame *frame = time->stack->frames[stack_call_site(time->stack)];
    // One call of a native library can both flush and do other work.
    uint64_t what = activity * 2 + (stack_flush_frame(time->stack) != NULL);
    uint64_t key = frame_place(frame) * map_multiplier + (pool - gathering->pools.items) * ACTIVITY_COUNT * 2 + what;
    size_t position = map__number(&gathering->site_positions, key);
    if (!position || position > pool->sites.count) {
        array__push(&pool->sites, (struct pool_site){ .activity = activity, .site = frame });
        map__put_number(&gathering->site_positions, key, position = pool->sites.count);
    }
    struct pool_site *site = &pool->sites.items[position - 1];
    site->ns += ns;
    if (ns > site->stack_ns) {
        site->stack = time->stack;
        site->reason = time->reason;
        site->stack_ns = ns;
    }
}

static void add_thread(struct gathering *gathering, const struct timed_thread *thread)
{
    struct thread_pool *pool = pool_of(gathering, thread);
    uint64_t all_ns = 0;
    array__push(&pool->members, thread);
    array__each (time, &thread->times) {
        bool is_running = time->state == THREAD_RUNNING && time->kind != EVENT_MONITOR;
        if (!time->ns || time->kind != (is_running ? pool->running_kind : pool->blocked_kind))
            continue;
        // A thread that has been woken is no longer idle, or waiting for the disk.
        uint64_t queue_ns = time->state == THREAD_THROTTLED ? 0 : MIN(time->queue_ns, time->ns);
        enum activity activity = activity_of(time);
        // The frames of a JVM without symbols do not show that it waits for a monitor, but lock events do.
        if (activity == ACTIVITY_WAIT && wait_shape(time->stack).call == BLOCKS_OTHERWISE &&
            map__number(&gathering->lock_sites, call_site_place(time->stack)))
            activity = ACTIVITY_LOCK;
        add_time(gathering, pool, activity, time, time->ns - queue_ns);
        add_time(gathering, pool, ACTIVITY_RUN_QUEUE, time, queue_ns);
        all_ns += time->ns;
    }
    if (pool->is_virtual)
        return;

    // With off-CPU waits alone, a thread ran for the rest of the time.
    uint64_t span_ns = thread->last_ns - thread->first_ns;
    if (!(process_of(gathering, thread)->kinds & kind_bit(pool->running_kind)) && pool->has_waits)
        pool->ns[ACTIVITY_CPU] += span_ns - MIN(all_ns, span_ns);
    // A thread has several entries if its process has.
    uint64_t key = carrier_key(thread->thread), counted = key * map_multiplier + (pool - gathering->pools.items);
    if (map__number(&gathering->counted_tids, counted))
        return;
    map__put_number(&gathering->counted_tids, counted, 1);
    const struct thread_times *times = &gathering->report->thread_times;
    uint64_t cpu_ns = map__number(&times->carried_cpu, key), waits_ns = map__number(&times->carried_waits, key);
    pool->threads++;
    pool->ns[ACTIVITY_CPU] += cpu_ns;
    pool->ns[ACTIVITY_WAIT] += waits_ns;
    pool->carried_cpu_ns += cpu_ns;
}

static int by_ns(const void *one, const void *other)
{
    const struct pool_site *a = one, *b = other;
    if (a->ns != b->ns)
        return a->ns < b->ns ? 1 : -1;
    return (frame_place(a->site) > frame_place(b->site)) - (frame_place(a->site) < frame_place(b->site));
}

static int by_busy_time(const void *one, const void *other)
{
    const struct thread_pool *a = one, *b = other;
    return a->busy_ns != b->busy_ns ? (a->busy_ns < b->busy_ns) - (a->busy_ns > b->busy_ns) : strcmp(a->name, b->name);
}

thread_pool_array thread_pools(struct report *report)
{
    struct gathering gathering = { .report = report };
    array__each (thread, &report->thread_times.threads) {
        struct process_threads *threads = process_of(&gathering, *thread);
        array__each (time, &(*thread)->times) {
            threads->kinds |= time->unfiltered_ns ? kind_bit(time->kind) : 0;
            if (time->is_contended)
                map__put_number(&gathering.lock_sites, call_site_place(time->stack), 1);
        }
        if (!(*thread)->thread->info.is_virtual)
            map__put_number(&threads->names, (uintptr_t)name_of(&gathering, *thread), 1);
    }
    map__each (slot, &gathering.processes) {
        struct process_threads *threads = slot->value;
        threads->pool_names = pool_names(report->dict, &threads->names);
    }
    array__reserve(&gathering.pools, 1);
    array__each (thread, &report->thread_times.threads) {
        if ((*thread)->last_ns)
            add_thread(&gathering, *thread);
    }
    array__each (pool, &gathering.pools) {
        for (enum activity activity = 0; activity < ACTIVITY_IDLE; activity++)
            pool->busy_ns += pool->ns[activity];
        if (pool->sites.count)
            qsort(pool->sites.items, pool->sites.count, sizeof(*pool->sites.items), by_ns);
    }
    qsort(gathering.pools.items, gathering.pools.count, sizeof(*gathering.pools.items), by_busy_time);

    map__each (slot, &gathering.processes) {
        struct process_threads *threads = slot->value;
        map__free(&threads->names);
        map__free(&threads->pool_names);
        map__free(&threads->pool_positions);
        free(threads);
    }
    map__free(&gathering.processes);
    map__free(&gathering.site_positions);
    map__free(&gathering.counted_tids);
    map__free(&gathering.lock_sites);
    return gathering.pools;
}

void thread_pools__free(thread_pool_array *pools)
{
    array__each (pool, pools) {
        array__free(&pool->members);
        array__free(&pool->sites);
    }
    array__free(pools);
}

double thread_pool__busy_share(const struct thread_pool *pool)
{
    return percent(pool->busy_ns, pool->busy_ns + pool->ns[ACTIVITY_IDLE]) / 100;
}

void thread_pool__phrase_activities(const struct thread_pool *pool, struct buffer *out)
{
    unsigned shown = 0;
    for (int count = 0; count < MAX_ACTIVITIES; count++) {
        enum activity best = ACTIVITY_IDLE;
        for (enum activity activity = 0; activity < ACTIVITY_IDLE; activity++) {
            if (!(shown & 1U << activity) && (best == ACTIVITY_IDLE || pool->ns[activity] > pool->ns[best]))
                best = activity;
        }
        double share = percent(pool->ns[best], pool->busy_ns);
        if (share < 1)
            return;
        buffer__printf(out, "%s%s %.0f%%", count ? ", " : "", activity_name(best), share);
        shown |= 1U << best;
    }
}

struct quantity thread_pool__format_busy(const struct thread_pool *pool)
{
    struct quantity busy = { "-" };
    // A virtual thread ends with its task, so it is never idle.
    if (pool->has_waits && !pool->is_virtual)
        snprintf(busy.text, sizeof(busy.text), "%.0f%%", 100 * thread_pool__busy_share(pool));
    return busy;
}

void thread_pool__phrase_busy_time(const struct thread_pool *pool, struct buffer *out)
{
    if (pool->has_waits)
        thread_pool__phrase_activities(pool, out);
    const struct pool_site *site = pool->sites.count ? &pool->sites.items[0] : NULL;
    if (site && site->activity <= ACTIVITY_WAIT && percent(site->ns, pool->busy_ns) >= MIN_SITE_PERCENT &&
        frame__is_java(site->site)) {
        buffer__printf(out, "%s%.0f%% in ", pool->has_waits ? "; " : "", percent(site->ns, pool->busy_ns));
        phrase_short_frame(out, site->site);
    }
}
