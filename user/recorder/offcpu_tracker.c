#include "recorder/offcpu_tracker.h"

#include <sys/param.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/map.h"
#include "base/mem.h"
#include "capture/wait_text.h"
#include "model/frames.h"

// With many blocked threads, each one's events cover a longer time, so that a process emits no more than these.
#define WALL_EVENTS_PER_SECOND 500
#define PARTS_PER_SECOND 100 // of off-CPU waits that go on
#define SPAN_CHECKS_PER_SECOND 50

struct blocked_thread {
    struct event event; // an off-CPU event without times; what it points to is referenced
    uint64_t since_ns;
    uint64_t off_cpu_flushed_ns, wall_flushed_ns;
    bool sleeps_in_futex;
    bool lacks_stack; // it resumed before weft had read its stack
    uint64_t tls, span_seen_ns;
};

struct offcpu_tracker {
    const struct sampling *sampling;
    struct process_sink *emitter;
    const struct stop_times *stop_times; // or NULL
    struct map by_tid;
    uint64_t reset_ns, wall_flushed_ns, spans_due_ns;
};

struct offcpu_tracker *offcpu_tracker__new(const struct sampling *sampling, struct process_sink *emitter,
                                           uint64_t start_ns)
{
    struct offcpu_tracker *tracker = mem_new(struct offcpu_tracker);
    *tracker = (struct offcpu_tracker){ .sampling = sampling, .emitter = emitter, .reset_ns = start_ns };
    return tracker;
}

void offcpu_tracker__use_stop_times(struct offcpu_tracker *tracker, const struct stop_times *times)
{
    tracker->stop_times = times;
}

static void change_refs(const struct event *event, void (*change)(const void *))
{
    change(event->thread);
    change(event->stack);
    change(event->context.labels);
    change(event->wait.call);
    change(event->wait.file);
}

static void free_blocked_thread(struct blocked_thread *blocked)
{
    if (blocked)
        change_refs(&blocked->event, dictionary_unref);
    free(blocked);
}

static void forget_all(struct offcpu_tracker *tracker)
{
    map__each (slot, &tracker->by_tid)
        free_blocked_thread(slot->value);
    map__free(&tracker->by_tid);
}

void offcpu_tracker__free(struct offcpu_tracker *tracker)
{
    if (tracker)
        forget_all(tracker);
    free(tracker);
}

static bool sleeps_in_futex(const struct offcpu_tracker *tracker, const struct wait *wait)
{
    return tracker->stop_times && wait->info.state == WAIT_SLEEPING && wait->system_call == SYS_futex;
}

static bool was_stopped(const struct offcpu_tracker *tracker, const struct wait *wait, const struct stack *stack)
{
    if (wait->info.ready_ns && !wait->info.waker_name[0]) // its own timeout ended the wait
        return false;
    uint64_t until_ns = wait->info.ready_ns ? wait->info.ready_ns : wait->record.time_ns;
    return stop_times__explain(tracker->stop_times, stack, wait->info.since_ns, until_ns, wait->info.waker_tid);
}

static enum thread_state state_of(const struct wait *wait)
{
    static const enum thread_state states[] = {
        [WAIT_SLEEPING] = THREAD_SLEEPING,
        [WAIT_DISK] = THREAD_DISK_WAIT,
        [WAIT_PREEMPTED] = THREAD_PREEMPTED,
        [WAIT_THROTTLED] = THREAD_THROTTLED,
    };
    return states[wait->info.state];
}

static struct event describe(struct offcpu_tracker *tracker, const struct wait *wait, const struct thread *thread,
                             const struct stack *stack)
{
    struct dictionary *dict = process_sink__dictionary(tracker->emitter);
    if (!stack) {
        bool missed = wait->info.flags & WAIT_MISSED;
        const struct frame *frames[2] = { dictionary__marker(dict, missed ? MARKER_BROKEN("resumed unseen")
                                                                          : MARKER_TRUNCATED) };
        stack = process_sink__stack(tracker->emitter, frames, 1);
    }
    struct event event = { .kind = EVENT_OFF_CPU, .thread = thread, .stack = stack, .state = state_of(wait) };
    if (sleeps_in_futex(tracker, wait) && was_stopped(tracker, wait, stack))
        event.state = THREAD_STOPPED;
    if (tracker->sampling->off_cpu) {
        event.wait.call = dictionary__text_if_any(dict, system_call_text(wait->system_call).text);
        event.wait.file = dictionary__text_if_any(dict, open_object__text(&wait->object).text);
    }
    return event;
}

static void emit_wall(struct offcpu_tracker *tracker, const struct event *wait, uint64_t from_ns, uint64_t to_ns,
                      uint64_t ticks)
{
    if (ticks)
        process_sink__emit(tracker->emitter, &(struct event){ .kind = EVENT_WALL,
                                                              .time_ns = from_ns,
                                                              .duration_ns = to_ns - from_ns,
                                                              .thread = wait->thread,
                                                              .stack = wait->stack,
                                                              .state = wait->state,
                                                              .context = wait->context,
                                                              .count = ticks,
                                                              .weight = ticks * tracker->sampling->wall_ns });
}

// The ticks are at the multiples of the interval, as in BPF.
static void flush_wall(struct offcpu_tracker *tracker, struct blocked_thread *blocked, uint64_t until_ns)
{
    uint64_t interval = tracker->sampling->wall_ns, from_ns = blocked->wall_flushed_ns;
    if (!interval || until_ns <= from_ns)
        return;
    emit_wall(tracker, &blocked->event, from_ns, until_ns, until_ns / interval - from_ns / interval);
    blocked->wall_flushed_ns = until_ns;
}

static void emit_off_cpu(struct offcpu_tracker *tracker, struct event event, uint64_t from_ns, uint64_t to_ns,
                         uint64_t ready_ns, uint64_t weight_ns)
{
    event.time_ns = from_ns;
    event.duration_ns = to_ns - from_ns;
    event.weight = weight_ns;
    if (ready_ns && ready_ns < to_ns)
        event.wait.queue_ns = to_ns - (ready_ns > from_ns ? ready_ns : from_ns);
    process_sink__emit(tracker->emitter, &event);
}

static void flush_off_cpu(struct offcpu_tracker *tracker, struct blocked_thread *blocked, uint64_t until_ns,
                          uint64_t ready_ns)
{
    uint64_t from_ns = blocked->off_cpu_flushed_ns;
    if (!tracker->sampling->off_cpu || until_ns <= from_ns)
        return;
    emit_off_cpu(tracker, blocked->event, from_ns, until_ns, ready_ns, until_ns - from_ns);
    blocked->off_cpu_flushed_ns = until_ns;
}

static void begin_sleep(struct offcpu_tracker *tracker, const struct wait *wait, struct event event)
{
    uint64_t since_ns = wait->info.since_ns;
    uint64_t from_ns = since_ns > tracker->reset_ns ? since_ns : tracker->reset_ns;
    struct blocked_thread *blocked = mem_new(struct blocked_thread);
    *blocked = (struct blocked_thread){ event,
                                        since_ns,
                                        from_ns,
                                        from_ns,
                                        sleeps_in_futex(tracker, wait),
                                        .lacks_stack = wait->info.flags & WAIT_READS_DEFERRED,
                                        .span_seen_ns = wait->record.time_ns };
    const struct snapshot *snapshot = record__snapshot(&wait->record);
    blocked->tls = snapshot ? snapshot->tls : 0;
    blocked->event.wait.unfinished = true;
    change_refs(&event, dictionary_ref);
    map__put(&tracker->by_tid, wait->record.tid, blocked);
}

void offcpu_tracker__take(struct offcpu_tracker *tracker, const struct wait *wait, const struct thread *thread,
                          const struct thread *waker, const struct stack *stack, const struct event_context *context)
{
    const struct wait_info *info = &wait->info;
    uint64_t end_ns = wait->record.time_ns;
    struct blocked_thread *blocked = map__get(&tracker->by_tid, wait->record.tid);
    bool same = blocked && blocked->since_ns == info->since_ns;
    if (same && wait->record.type == RECORD_WAIT_ONGOING)
        return;
    if (same && blocked->lacks_stack && stack) {
        change_refs(&blocked->event, dictionary_unref);
        blocked->event.thread = thread;
        blocked->event.stack = stack;
        change_refs(&blocked->event, dictionary_ref);
    }
    if (same) {
        bool stopped = blocked->sleeps_in_futex && was_stopped(tracker, wait, blocked->event.stack);
        blocked->event.state = stopped ? THREAD_STOPPED : state_of(wait);
        blocked->event.wait.waker = waker;
        blocked->event.wait.unfinished = false;
        flush_wall(tracker, blocked, end_ns);
        flush_off_cpu(tracker, blocked, end_ns, info->ready_ns);
    }
    if (blocked && blocked->since_ns <= info->since_ns)
        free_blocked_thread(map__remove(&tracker->by_tid, wait->record.tid));
    if (info->flags & WAIT_REPORTED)
        return;

    struct event event = describe(tracker, wait, thread, stack);
    event.context = *context;
    if (wait->record.type == RECORD_WAIT_ONGOING) {
        if (!map__get(&tracker->by_tid, wait->record.tid))
            begin_sleep(tracker, wait, event);
        return;
    }
    event.wait.waker = waker;
    emit_wall(tracker, &event, info->since_ns, end_ns, info->wall_ticks);
    if (info->weight_ns)
        emit_off_cpu(tracker, event, info->since_ns, end_ns, info->ready_ns, info->weight_ns);
}

void offcpu_tracker__restack(void *context, const struct event *wait)
{
    struct offcpu_tracker *tracker = context;
    struct blocked_thread *blocked = wait->thread ? map__get(&tracker->by_tid, wait->thread->info.tid) : NULL;
    if (!blocked || blocked->since_ns != wait->time_ns || !wait->stack)
        return;
    dictionary_ref(wait->stack);
    dictionary_unref(blocked->event.stack);
    blocked->event.stack = wait->stack;
}

void offcpu_tracker__check_spans(struct offcpu_tracker *tracker, span_test *has_ended, void *context, uint64_t now_ns)
{
    if (now_ns < tracker->spans_due_ns)
        return;
    tracker->spans_due_ns = now_ns;
    map__each (slot, &tracker->by_tid) {
        struct blocked_thread *blocked = slot->value;
        struct event_context *span = &blocked->event.context;
        // A thread that this second's scan has found was read just now.
        if (!span->span_id || now_ns < blocked->span_seen_ns + SECOND / 2)
            continue;
        tracker->spans_due_ns += SECOND / SPAN_CHECKS_PER_SECOND;
        if (!has_ended(context,
                       &(struct blocked_span){ slot->key, blocked->tls, span->span_id, blocked->span_seen_ns })) {
            blocked->span_seen_ns = now_ns;
            continue;
        }
        flush_wall(tracker, blocked, blocked->span_seen_ns);
        flush_off_cpu(tracker, blocked, blocked->span_seen_ns, 0);
        dictionary_unref(span->labels);
        *span = (struct event_context){ 0 };
    }
}

void offcpu_tracker__flush(struct offcpu_tracker *tracker, uint64_t now_ns, bool end_of_chunk)
{
    uint64_t pause_ns = tracker->by_tid.count / WALL_EVENTS_PER_SECOND * SECOND;
    if (!end_of_chunk && now_ns < tracker->wall_flushed_ns + pause_ns)
        return;
    tracker->wall_flushed_ns = now_ns;
    uint64_t part_ns = tracker->sampling->off_cpu_part_ns;
    uint64_t min_part_ns = tracker->by_tid.count * SECOND / PARTS_PER_SECOND;
    map__each (slot, &tracker->by_tid) {
        struct blocked_thread *blocked = slot->value;
        // The thread may have got its Java name since the wait began.
        const struct thread *thread = blocked->event.thread;
        if (!thread->info.is_virtual)
            thread = process_sink__thread(tracker->emitter, slot->key, NULL);
        dictionary_ref(thread);
        dictionary_unref(blocked->event.thread);
        blocked->event.thread = thread;
        // A wait that began in a safepoint may have outlasted it.
        if (blocked->sleeps_in_futex)
            blocked->event.state =
                stop_times__explain(tracker->stop_times, blocked->event.stack, blocked->since_ns, now_ns, 0)
                    ? THREAD_STOPPED
                    : THREAD_SLEEPING;

        flush_wall(tracker, blocked, now_ns);
        bool ready = blocked->event.state == THREAD_PREEMPTED || blocked->event.state == THREAD_THROTTLED;
        if (end_of_chunk || (part_ns && now_ns >= blocked->off_cpu_flushed_ns + MAX(part_ns, min_part_ns)))
            flush_off_cpu(tracker, blocked, now_ns, ready ? blocked->since_ns : 0);
    }
}

void offcpu_tracker__reset(struct offcpu_tracker *tracker, uint64_t now_ns)
{
    offcpu_tracker__flush(tracker, now_ns, true);
    forget_all(tracker);
    tracker->reset_ns = now_ns;
}
