// Adds up each thread's time by stack and state, over all kinds of event that measure time. Idleness, thread pools and
// findings are all derived from it.
#pragma once

#include "base/array.h"
#include "base/map.h"
#include "model/event.h"

struct thread_time {
    const struct stack *stack;
    const struct frame *reason; // the detail frame, or NULL
    enum event_kind kind;       // EVENT_MONITOR stands for every kind of lock event
    enum thread_state state;
    bool may_be_idle, is_idle;
    bool was_inferred; // to be idle
    bool is_contended; // a lock event that is no wait on a condition

    // Of the events that pass the filters.
    uint64_t count, ns, queue_ns;
    // Of all events, since a filter must not change which waits are idle.
    uint64_t unfiltered_ns, longest_ns;
    uint64_t latest_start_ns, latest_end_ns; // of the latest wait, which wall-clock samples give in parts
};

struct timed_thread {
    const struct thread *thread; // as report/shown_threads.h shows it
    ARRAY(struct thread_time) times;
    struct map positions;
    uint64_t first_ns, last_ns; // of the events that pass the filters
};

// How often one thread ended the waits in one stack.
struct wakeups {
    const struct stack *stack;
    uint32_t waker_tid;
    uint64_t count;
};

// A zeroed one is empty.
struct thread_times {
    ARRAY(struct timed_thread *) threads;
    ARRAY(struct wakeups) wakeups;
    struct map by_thread, wakeup_positions;
    struct map carried_cpu, carried_waits; // carrier_key -> nanoseconds of the virtual threads that it carried
};

static inline uint64_t carrier_key(const struct thread *thread)
{
    return process__key(thread->info.process) * 31 + thread->info.tid;
}

// Whether the event measures the time of a thread.
bool event_is_thread_time(const struct event *event);
// Whether the event's thread was asleep, and so may have been waiting for work.
bool event_may_be_idle(const struct event *event);

// `place` gives the stack, the reason and `is_idle`.
void thread_times__add(struct thread_times *times, const struct event *event, const struct thread *shown,
                       struct thread_time place, bool passes_filters);
void thread_times__free(struct thread_times *times);
