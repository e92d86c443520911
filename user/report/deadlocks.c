#include "report/deadlocks.h"

#include <inttypes.h>
#include <sys/param.h>

#include "report/phrases.h"

#define MAX_FRAMES 12

static uint64_t key_of(const struct event *wait, const struct thread *thread)
{
    return (uint64_t)(wait->process ? wait->process->info.pid : 0) << 41 | thread__key(thread);
}

void deadlocks__take(struct deadlocks *deadlocks, const struct event *wait)
{
    if (!wait->lock.deadlocked || !wait->thread || !wait->lock.holder)
        return;
    size_t position = map__number(&deadlocks->positions, key_of(wait, wait->thread));
    if (!position) {
        array__push(&deadlocks->waits, *wait);
        map__put_number(&deadlocks->positions, key_of(wait, wait->thread), deadlocks->waits.count);
    } else if (wait->time_ns > deadlocks->waits.items[position - 1].time_ns) {
        deadlocks->waits.items[position - 1] = *wait;
    }
}

void deadlocks__free(struct deadlocks *deadlocks)
{
    array__free(&deadlocks->waits);
    map__free(&deadlocks->positions);
}

// The wait of the thread that holds this wait's lock, if the two overlap in time.
static const struct event *next_wait(const struct deadlocks *deadlocks, const struct event *wait)
{
    size_t position = map__number(&deadlocks->positions, key_of(wait, wait->lock.holder));
    const struct event *next = position ? &deadlocks->waits.items[position - 1] : NULL;
    return next && next->time_ns < event__end_ns(wait) && wait->time_ns < event__end_ns(next) ? next : NULL;
}

static void describe_thread(struct buffer *out, const struct thread *thread)
{
    phrase_name(out, thread_name(thread));
    if (thread->info.is_virtual)
        buffer__printf(out, " (virtual #%" PRIu64 ")", thread->info.java_id);
    else
        buffer__printf(out, " (%u)", thread->info.tid);
}

static void describe_wait(struct buffer *out, struct dictionary *dict, const struct event *wait)
{
    buffer__printf(out, "  ");
    describe_thread(out, wait->thread);
    buffer__printf(out, " waits for %s ", event_kinds[wait->kind].tag);
    if (wait->type)
        phrase_name(out, type_name(dict, wait->type)->text);
    buffer__printf(out, "%s0x%" PRIx64 ", held by ", wait->type ? " " : "", wait->lock.id);
    describe_thread(out, wait->lock.holder);
    if (wait->lock.timeout_ns)
        buffer__printf(out, ", with a timeout of %s", format_time(wait->lock.timeout_ns).text);
    buffer__printf(out, "\n");

    size_t depth = wait->stack ? wait->stack->depth : 0, site = depth ? stack_call_site(wait->stack) : 0;
    // The frames inside the lock's own code are the same in every wait, so only the outermost of them is shown.
    size_t first = site ? site - 1 : 0, end = first;
    while (end < MIN(depth, first + MAX_FRAMES) &&
           (end <= site || frame__is_java(wait->stack->frames[end]) || !frame__is_java(wait->stack->frames[site]))) {
        buffer__printf(out, "      at ");
        phrase_frame(out, wait->stack->frames[end++]);
        buffer__printf(out, "\n");
    }
    if (end == first + MAX_FRAMES && end < depth)
        buffer__printf(out, "      ... %zu more\n", depth - end);
}

static struct cycle cycle_from(const struct deadlocks *deadlocks, const struct event *first)
{
    struct cycle cycle = { first, .end_ns = UINT64_MAX };
    const struct event *wait = first;
    do {
        cycle.threads++;
        cycle.has_timeout |= wait->lock.timeout_ns != 0;
        cycle.start_ns = MAX(cycle.start_ns, wait->time_ns);
        cycle.end_ns = MIN(cycle.end_ns, event__end_ns(wait));
    } while ((wait = next_wait(deadlocks, wait)) != first);
    return cycle;
}

cycle_array deadlocks__cycles(const struct deadlocks *deadlocks)
{
    // A path from any wait ends, joins an earlier path, or runs into itself, which makes a cycle.
    cycle_array cycles = { 0 };
    struct map reached_from = { 0 };
    array__each (first, &deadlocks->waits) {
        const struct event *wait = first;
        for (; wait && !map__get(&reached_from, (uintptr_t)wait); wait = next_wait(deadlocks, wait))
            map__put(&reached_from, (uintptr_t)wait, first);
        if (wait && map__get(&reached_from, (uintptr_t)wait) == first)
            array__push(&cycles, cycle_from(deadlocks, wait));
    }
    map__free(&reached_from);
    return cycles;
}

void deadlocks__describe(const struct deadlocks *deadlocks, struct buffer *out, struct dictionary *dict,
                         uint64_t origin_ns)
{
    cycle_array cycles = deadlocks__cycles(deadlocks);
    array__each (cycle, &cycles) {
        // Threads that back off with tryLock wait for each other too, but only until one gives up.
        buffer__printf(out, "%s %zu thread%s",
                       cycle->has_timeout ? "Cycle of waits, until a timeout, among" : "Deadlock of", cycle->threads,
                       cycle->threads == 1 ? "" : "s");
        if (cycle->first->process) {
            buffer__printf(out, " in ");
            phrase_process(out, cycle->first->process);
        }
        buffer__printf(out, ", seen from %s for %s:\n",
                       format_time(cycle->start_ns - MIN(origin_ns, cycle->start_ns)).text,
                       format_time(cycle->end_ns - MIN(cycle->start_ns, cycle->end_ns)).text);
        const struct event *wait = cycle->first;
        do
            describe_wait(out, dict, wait);
        while ((wait = next_wait(deadlocks, wait)) != cycle->first);
    }
    array__free(&cycles);
}
