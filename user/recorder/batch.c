#include "recorder/batch.h"

#include "base/clock.h"
#include "base/map.h"
#include "base/text.h"

#define BACKLOG_MOST_NS (5 * SECOND)
#define RETRY_EVERY_NS (100 * MILLISECOND)
#define TLS_GAP_MARGIN 256

struct item {
    const struct record *record;
    const struct thread *thread, *waker; // held if it is a copy
    size_t copied;                       // bytes; 0 while it lies in the ring
    bool walked;
    enum walk_outcome outcome;
    const struct stack *stack; // held if it is a copy
};

struct batch {
    struct wiring *wiring;
    struct feed *feed;
    struct unwinder *unwinder;
    struct sleepers *sleepers;

    ARRAY(struct item) items; // oldest first
    ARRAY(struct walk) walks;
    struct map held_up; // tids with a wait that is not yet emitted
    uint64_t retried_ns;
    uint64_t tls_gap;
};

struct batch *batch__new(struct wiring *wiring, struct feed *feed, struct unwinder *unwinder, struct sleepers *sleepers)
{
    struct batch *batch = mem_new(struct batch);
    *batch = (struct batch){ .wiring = wiring, .feed = feed, .unwinder = unwinder, .sleepers = sleepers };
    return batch;
}

static const struct wait *wait_of(const struct record *record)
{
    return record->type == RECORD_WAIT_ENDED || record->type == RECORD_WAIT_GOING ? (const struct wait *)record : NULL;
}

static void keep(struct batch *batch, struct item *item)
{
    if (item->copied)
        return;
    const struct snapshot *snapshot = record__snapshot(item->record);
    item->copied = (wait_of(item->record) ? sizeof(struct wait) : 0) + (snapshot ? snapshot__size(snapshot) : 0);
    item->record = mem_copy(item->record, item->copied);
    batch->wiring->backlog_bytes += item->copied;
    profile_hold(item->thread);
    profile_hold(item->waker);
    profile_hold(item->stack);
}

static void let_go(struct batch *batch, struct item *item)
{
    if (!item->copied)
        return;
    free((void *)item->record);
    batch->wiring->backlog_bytes -= item->copied;
    profile_release(item->thread);
    profile_release(item->waker);
    profile_release(item->stack);
}

void batch__free(struct batch *batch)
{
    if (!batch)
        return;
    array__each (item, &batch->items)
        let_go(batch, item);
    array__free(&batch->items);
    array__free(&batch->walks);
    map__free(&batch->held_up);
    free(batch);
}

void batch__add(struct batch *batch, const struct record *record, const struct thread *waker)
{
    const struct snapshot *snapshot = record__snapshot(record);
    // The kernel leaves the last byte of a name zero.
    const struct thread *thread = feed__thread(batch->feed, record->tid, snapshot ? snapshot->thread_name : NULL);
    array__push(&batch->items,
                (struct item){ .record = record, .thread = thread, .waker = waker, .walked = !snapshot });
}

uint64_t batch__tls_gap(const struct batch *batch)
{
    return batch->tls_gap;
}

// Static TLS lies between a pthread's stack and its TLS pointer, and is the same size in every thread. Only a stack
// whose root is the C library's shows it: a runtime may declare a root of its own further down.
static void learn_tls_gap(struct batch *batch, const struct walk *walk)
{
    uint64_t gap = walk->snapshot->tls - walk->stack_end - TLS_GAP_MARGIN;
    if (!walk->stack_end || gap >= 64 * MIB || (batch->tls_gap && gap >= batch->tls_gap))
        return;
    for (size_t back = 1; back <= 2 && back <= walk->stack->depth; back++) {
        if (text_starts_with(walk->stack->frames[walk->stack->depth - back]->method->type->name->text, "libc.so"))
            batch->tls_gap = gap;
    }
}

static void walk_items(struct batch *batch, enum retry retry, uint64_t now_ns)
{
    bool crowded = batch->wiring->backlog_bytes > batch->wiring->backlog_most_bytes;
    bool again = retry != RETRY_IF_DUE || crowded || now_ns > batch->retried_ns + RETRY_EVERY_NS;
    if (again)
        batch->retried_ns = now_ns;

    batch->walks.count = 0;
    array__each (item, &batch->items) {
        bool last =
            retry == RETRY_LAST || crowded || (item->copied && now_ns > item->record->time_ns + BACKLOG_MOST_NS);
        if (!item->walked && (again || !item->copied))
            array__push(&batch->walks,
                        (struct walk){ .snapshot = record__snapshot(item->record), .last_chance = last });
    }
    if (batch->walks.count == 0)
        return;
    unwinder__walk(batch->unwinder, batch->walks.items, batch->walks.count);

    const struct walk *walk = batch->walks.items;
    array__each (item, &batch->items) {
        if (item->walked || (!again && item->copied))
            continue;
        if (walk->outcome != WALK_PENDING) {
            item->walked = true;
            item->outcome = walk->outcome;
            item->stack = walk->stack;
            if (item->copied)
                profile_hold(item->stack);
            learn_tls_gap(batch, walk);
        }
        walk++;
    }
}

static struct event sample_event(const struct batch *batch, const struct item *item)
{
    const struct sampling *sampling = &batch->wiring->options.sampling;
    uint64_t weight = record__snapshot(item->record)->weight;
    struct event event = { .time_ns = item->record->time_ns, .thread = item->thread, .stack = item->stack };
    if (item->record->type >= RECORD_EVENT) {
        const struct named_event *named = capture__event(batch->wiring->capture, item->record->type);
        event.kind = EVENT_PERF;
        event.name = profile__text(batch->wiring->profile, named->name);
        event.weight = weight * named->period;
    } else {
        event.kind = item->record->type == RECORD_CPU ? EVENT_CPU : EVENT_WALL;
        event.count = weight;
        event.weight = weight * (event.kind == EVENT_CPU ? SECOND / sampling->cpu_hz : sampling->wall_ns);
    }
    return event;
}

static void emit_completed(void *feed, const struct event *sample)
{
    struct event event = *sample;
    feed__emit(feed, &event);
}

static void complete_wait(struct batch *batch, const struct item *item, struct link *link)
{
    uint64_t since_ns = wait_of(item->record)->account.since_ns;
    struct event wait = { .kind = EVENT_OFF_CPU,
                          .time_ns = since_ns,
                          .duration_ns = item->record->time_ns - since_ns,
                          .thread = item->thread,
                          .stack = item->stack };
    link__complete_sample(link, &wait, record__snapshot(item->record),
                          (struct event_sink){ sleepers__restack, batch->sleepers });
}

static void emit(struct batch *batch, const struct item *item, struct link *link)
{
    const struct wait *wait = wait_of(item->record);
    bool for_agent = link && item->outcome == WALK_AT_JAVA && (!wait || wait->record.type == RECORD_WAIT_GOING);
    if (!for_agent && !(wait && wait->account.flags & WAIT_SHOWN)) {
        batch->wiring->tally.stacks++;
        batch->wiring->tally.whole_stacks += item->stack && item->outcome == WALK_WHOLE;
    }
    if (wait) {
        sleepers__take(batch->sleepers, wait, item->thread, item->waker, item->stack);
        if (for_agent)
            complete_wait(batch, item, link);
        return;
    }
    struct event event = sample_event(batch, item);
    if (for_agent)
        link__complete_sample(link, &event, record__snapshot(item->record),
                              (struct event_sink){ emit_completed, batch->feed });
    else
        feed__emit(batch->feed, &event);
}

bool batch__walk(struct batch *batch, struct link *link, enum retry retry, uint64_t now_ns)
{
    walk_items(batch, retry, now_ns);

    size_t kept = 0;
    map__clear(&batch->held_up);
    array__each (item, &batch->items) {
        // The end of a wait must not overtake its beginning.
        bool is_wait = wait_of(item->record);
        if (item->walked && !(is_wait && map__number(&batch->held_up, item->record->tid))) {
            emit(batch, item, link);
            let_go(batch, item);
            continue;
        }
        if (item->record->type == RECORD_WAIT_GOING)
            map__put_number(&batch->held_up, item->record->tid, 1);
        keep(batch, item);
        batch->items.items[kept++] = *item;
    }
    batch->items.count = kept;
    return kept > 0;
}
