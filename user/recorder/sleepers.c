#include "recorder/sleepers.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/map.h"
#include "base/mem.h"
#include "capture/wait_text.h"
#include "profile/frames.h"

#define WALL_EVENTS_PER_SECOND 500 // for threads that have not moved; more of them are settled less often
#define PARTS_PER_SECOND 100       // likewise, of off-CPU waits that go on

struct sleeper {
    struct event event; // as an off-CPU event, but for its times. Holds its thread, stack, call and file
    uint64_t since_ns;
    uint64_t off_cpu_settled_ns, wall_settled_ns;
};

struct sleepers {
    const struct sampling *sampling;
    struct feed *feed;
    struct map by_tid;
    uint64_t reset_ns, wall_settled_ns;
};

struct sleepers *sleepers__new(const struct sampling *sampling, struct feed *feed, uint64_t start_ns)
{
    struct sleepers *sleepers = mem_new(struct sleepers);
    *sleepers = (struct sleepers){ .sampling = sampling, .feed = feed, .reset_ns = start_ns };
    return sleepers;
}

static void change_holds(const struct event *event, void (*change)(const void *))
{
    change(event->thread);
    change(event->stack);
    change(event->wait.call);
    change(event->wait.file);
}

static void free_sleeper(struct sleeper *sleeper)
{
    if (sleeper)
        change_holds(&sleeper->event, profile_release);
    free(sleeper);
}

static void forget_all(struct sleepers *sleepers)
{
    map__each (slot, &sleepers->by_tid)
        free_sleeper(slot->value);
    map__free(&sleepers->by_tid);
}

void sleepers__free(struct sleepers *sleepers)
{
    if (sleepers)
        forget_all(sleepers);
    free(sleepers);
}

static enum thread_state state_of(const struct wait *wait)
{
    static const enum thread_state states[] = {
        [WAIT_SLEEPING] = THREAD_SLEEPING,
        [WAIT_DISK] = THREAD_DISK_WAIT,
        [WAIT_PREEMPTED] = THREAD_PREEMPTED,
        [WAIT_THROTTLED] = THREAD_THROTTLED,
    };
    return states[wait->account.state];
}

static struct event describe(struct sleepers *sleepers, const struct wait *wait, const struct thread *thread,
                             const struct stack *stack)
{
    struct profile *profile = feed__profile(sleepers->feed);
    if (!stack) {
        bool missed = wait->account.flags & WAIT_MISSED;
        const struct frame *frames[2] = { profile__marker(profile, missed ? MARKER_BROKEN("resumed unseen")
                                                                          : MARKER_TRUNCATED) };
        stack = feed__stack(sleepers->feed, frames, 1);
    }
    struct event event = { .kind = EVENT_OFF_CPU, .thread = thread, .stack = stack, .state = state_of(wait) };
    if (sleepers->sampling->off_cpu) {
        event.wait.call = profile__text_if_any(profile, system_call_text(wait->system_call).text);
        event.wait.file = profile__text_if_any(profile, open_object__text(&wait->object).text);
    }
    return event;
}

static void emit_wall(struct sleepers *sleepers, const struct event *wait, uint64_t from_ns, uint64_t to_ns,
                      uint64_t ticks)
{
    if (ticks)
        feed__emit(sleepers->feed, &(struct event){ .kind = EVENT_WALL,
                                                    .time_ns = from_ns,
                                                    .duration_ns = to_ns - from_ns,
                                                    .thread = wait->thread,
                                                    .stack = wait->stack,
                                                    .state = wait->state,
                                                    .count = ticks,
                                                    .weight = ticks * sleepers->sampling->wall_ns });
}

// The ticks are at the multiples of the interval, as in BPF.
static void settle_wall(struct sleepers *sleepers, struct sleeper *sleeper, uint64_t until_ns)
{
    uint64_t interval = sleepers->sampling->wall_ns, from_ns = sleeper->wall_settled_ns;
    if (!interval || until_ns <= from_ns)
        return;
    emit_wall(sleepers, &sleeper->event, from_ns, until_ns, until_ns / interval - from_ns / interval);
    sleeper->wall_settled_ns = until_ns;
}

static void emit_off_cpu(struct sleepers *sleepers, struct event event, uint64_t from_ns, uint64_t to_ns,
                         uint64_t ready_ns, uint64_t weight_ns)
{
    event.time_ns = from_ns;
    event.duration_ns = to_ns - from_ns;
    event.weight = weight_ns;
    if (ready_ns && ready_ns < to_ns)
        event.wait.queue_ns = to_ns - (ready_ns > from_ns ? ready_ns : from_ns);
    feed__emit(sleepers->feed, &event);
}

static void settle_off_cpu(struct sleepers *sleepers, struct sleeper *sleeper, uint64_t until_ns, uint64_t ready_ns)
{
    uint64_t from_ns = sleeper->off_cpu_settled_ns;
    if (!sleepers->sampling->off_cpu || until_ns <= from_ns)
        return;
    emit_off_cpu(sleepers, sleeper->event, from_ns, until_ns, ready_ns, until_ns - from_ns);
    sleeper->off_cpu_settled_ns = until_ns;
}

static void begin_sleep(struct sleepers *sleepers, const struct wait *wait, struct event event)
{
    uint64_t since_ns = wait->account.since_ns;
    uint64_t from_ns = since_ns > sleepers->reset_ns ? since_ns : sleepers->reset_ns;
    struct sleeper *sleeper = mem_new(struct sleeper);
    *sleeper = (struct sleeper){ event, since_ns, from_ns, from_ns };
    sleeper->event.wait.unfinished = true;
    change_holds(&event, profile_hold);
    map__put(&sleepers->by_tid, wait->record.tid, sleeper);
}

void sleepers__take(struct sleepers *sleepers, const struct wait *wait, const struct thread *thread,
                    const struct thread *waker, const struct stack *stack)
{
    const struct wait_account *account = &wait->account;
    uint64_t end_ns = wait->record.time_ns;
    struct sleeper *sleeper = map__get(&sleepers->by_tid, wait->record.tid);
    bool same = sleeper && sleeper->since_ns == account->since_ns;
    if (same && wait->record.type == RECORD_WAIT_GOING)
        return;
    if (same) {
        sleeper->event.state = state_of(wait);
        sleeper->event.wait.waker = waker;
        sleeper->event.wait.unfinished = false;
        settle_wall(sleepers, sleeper, end_ns);
        settle_off_cpu(sleepers, sleeper, end_ns, account->ready_ns);
    }
    if (sleeper && sleeper->since_ns <= account->since_ns)
        free_sleeper(map__remove(&sleepers->by_tid, wait->record.tid));
    if (account->flags & WAIT_SHOWN)
        return;

    struct event event = describe(sleepers, wait, thread, stack);
    if (wait->record.type == RECORD_WAIT_GOING) {
        if (!map__get(&sleepers->by_tid, wait->record.tid))
            begin_sleep(sleepers, wait, event);
        return;
    }
    event.wait.waker = waker;
    emit_wall(sleepers, &event, account->since_ns, end_ns, account->wall_ticks);
    if (account->weight_ns)
        emit_off_cpu(sleepers, event, account->since_ns, end_ns, account->ready_ns, account->weight_ns);
}

void sleepers__restack(void *context, const struct event *wait)
{
    struct sleepers *sleepers = context;
    struct sleeper *sleeper = wait->thread ? map__get(&sleepers->by_tid, wait->thread->facts.tid) : NULL;
    if (!sleeper || sleeper->since_ns != wait->time_ns || !wait->stack)
        return;
    profile_hold(wait->stack);
    profile_release(sleeper->event.stack);
    sleeper->event.stack = wait->stack;
}

void sleepers__settle(struct sleepers *sleepers, uint64_t now_ns, bool end_of_chunk)
{
    uint64_t pause_ns = sleepers->by_tid.count / WALL_EVENTS_PER_SECOND * SECOND;
    if (!end_of_chunk && now_ns < sleepers->wall_settled_ns + pause_ns)
        return;
    sleepers->wall_settled_ns = now_ns;
    uint64_t part_ns = sleepers->sampling->off_cpu_part_ns;
    uint64_t least_part_ns = sleepers->by_tid.count * SECOND / PARTS_PER_SECOND;
    map__each (slot, &sleepers->by_tid) {
        struct sleeper *sleeper = slot->value;
        // It may have got its Java name since.
        const struct thread *thread = feed__thread(sleepers->feed, slot->key, NULL);
        profile_hold(thread);
        profile_release(sleeper->event.thread);
        sleeper->event.thread = thread;

        settle_wall(sleepers, sleeper, now_ns);
        bool ready = sleeper->event.state == THREAD_PREEMPTED || sleeper->event.state == THREAD_THROTTLED;
        if (end_of_chunk || (part_ns && now_ns >= sleeper->off_cpu_settled_ns + MAX(part_ns, least_part_ns)))
            settle_off_cpu(sleepers, sleeper, now_ns, ready ? sleeper->since_ns : 0);
    }
}

void sleepers__reset(struct sleepers *sleepers, uint64_t now_ns)
{
    sleepers__settle(sleepers, now_ns, true);
    forget_all(sleepers);
    sleepers->reset_ns = now_ns;
}
