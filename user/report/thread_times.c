#include "report/thread_times.h"

#include <sys/param.h>

#include "report/waits.h"

bool event_is_thread_time(const struct event *event)
{
    return event->thread && !event->name && event_kind_is_additive(event->kind) &&
           (event->kind == EVENT_CPU || event_kind_has(event->kind, KIND_BLOCKED));
}

bool event_may_be_idle(const struct event *event)
{
    return event_kind_has(event->kind, KIND_MAY_BE_IDLE) || event->state == THREAD_SLEEPING ||
           event->state == THREAD_PARKED || event->state == THREAD_SOCKET;
}

static struct timed_thread *thread_of(struct thread_times *times, const struct thread *shown)
{
    struct timed_thread *thread = map__get(&times->by_thread, (uintptr_t)shown);
    if (!thread) {
        map__put(&times->by_thread, (uintptr_t)shown, thread = mem_new(struct timed_thread));
        thread->thread = shown;
        array__push(&times->threads, thread);
    }
    return thread;
}

static struct thread_time *time_of(struct timed_thread *thread, const struct event *event, struct thread_time place)
{
    place.kind = event_kind_reported_as(event->kind);
    place.state = event->kind == EVENT_CPU ? THREAD_RUNNING : event->state;
    place.is_contended = event_kind_has(event->kind, KIND_LOCK) && !event_is_condition_wait(event);
    place.may_be_idle =
        event_may_be_idle(event) && !place.is_contended && place.kind != EVENT_PINNED && place.kind != EVENT_CPU;
    // A reason implies the state. Ids are dense, and memory ends long before 2^28 of them.
    uint64_t what = place.reason ? THREAD_STATE_COUNT + place.reason->entry.id : place.state;
    uint64_t key = (((uint64_t)place.stack->entry.id << 29 | what) * EVENT_KIND_COUNT + place.kind) * 2;
    size_t position = map__number(&thread->positions, key + place.is_contended);
    if (!position) {
        array__push(&thread->times, place);
        map__put_number(&thread->positions, key + place.is_contended, position = thread->times.count);
    }
    return &thread->times.items[position - 1];
}

static void add_wakeup(struct thread_times *times, const struct stack *stack, uint32_t waker_tid)
{
    uint64_t key = (uint64_t)stack->entry.id << 32 | waker_tid;
    size_t position = map__number(&times->wakeup_positions, key);
    if (!position) {
        array__push(&times->wakeups, (struct wakeups){ stack, waker_tid, 0 });
        map__put_number(&times->wakeup_positions, key, position = times->wakeups.count);
    }
    times->wakeups.items[position - 1].count++;
}

static void add_carried(struct thread_times *times, const struct event *event)
{
    struct map *totals = event->kind == EVENT_CPU      ? &times->carried_cpu
                         : event->kind == EVENT_PINNED ? &times->carried_waits
                                                       : NULL;
    uint64_t key = carrier_key(event->thread);
    if (totals && event->weight)
        map__put_number(totals, key, MAX(map__number(totals, key) + event->weight, event->weight));
}

void thread_times__add(struct thread_times *times, const struct event *event, const struct thread *shown,
                       struct thread_time place, bool passes_filters)
{
    struct timed_thread *thread = thread_of(times, shown);
    struct thread_time *time = time_of(thread, event, place);
    time->unfiltered_ns += event->weight;
    time->latest_start_ns = event->time_ns == time->latest_end_ns ? time->latest_start_ns : event->time_ns;
    time->latest_end_ns = event__end_ns(event);
    time->longest_ns = MAX(time->longest_ns, time->latest_end_ns - time->latest_start_ns);
    if (event->kind == EVENT_OFF_CPU && event->wait.waker && time->may_be_idle && !time->is_idle)
        add_wakeup(times, time->stack, event->wait.waker->info.tid);
    if (!passes_filters)
        return;

    time->count += event->count;
    time->ns += event->weight;
    if (event->kind == EVENT_OFF_CPU)
        time->queue_ns += event_queue_weight(event);
    thread->first_ns = thread->last_ns ? MIN(thread->first_ns, event->time_ns) : event->time_ns;
    thread->last_ns = MAX(thread->last_ns, event__end_ns(event));
    if (event->thread->info.is_virtual && event->thread->info.tid)
        add_carried(times, event);
}

void thread_times__free(struct thread_times *times)
{
    array__each (thread, &times->threads) {
        array__free(&(*thread)->times);
        map__free(&(*thread)->positions);
        free(*thread);
    }
    array__free(&times->threads);
    array__free(&times->wakeups);
    map__free(&times->by_thread);
    map__free(&times->wakeup_positions);
    map__free(&times->carried_cpu);
    map__free(&times->carried_waits);
}
