#include "recorder/sample_queue.h"

#include "agent_client/native_blocks.h"
#include "base/clock.h"
#include "base/map.h"
#include "base/text.h"
#include "hotspot/virtual_threads.h"
#include "model/frames.h"
#include "recorder/span_source.h"
#include "recorder/tlab_source.h"

#define MAX_BACKLOG_NS (5 * SECOND)
#define RETRY_EVERY_NS (100 * MILLISECOND)
#define TLS_GAP_MARGIN 256

struct item {
    const struct record *record;
    const struct thread *thread, *waker; // referenced while the record is a copy
    size_t copied;                       // bytes; 0 while it lies in the ring
    bool is_new;                         // no walk has been tried yet
    bool walked;
    enum walk_outcome outcome;
    size_t locking_frame;
    const struct stack *stack;    // referenced while the record is a copy
    struct event_context context; // so are its labels
    bool lacks_span;              // it is unknown whether there is one
    bool awaits_span;             // that may still be found out
};

struct sample_queue {
    struct session *session;
    struct process_sink *emitter;
    struct unwinder *unwinder;
    struct offcpu_tracker *tracker;
    struct lock_tracker *locks;
    struct thread_names *names;
    struct pin_tracker *pins;
    struct native_blocks *const *blocks;
    struct span_source *const *spans;
    size_t awaiting_spans; // items

    ARRAY(struct item) items; // oldest first
    ARRAY(struct walk) walks;
    struct map blocked_tids; // of threads whose wait has begun, but is not yet unwound
    uint64_t retried_ns;
    uint64_t tls_gap;
};

struct sample_queue *sample_queue__new(struct session *session, struct process_sink *emitter, struct unwinder *unwinder,
                                       struct offcpu_tracker *tracker, struct lock_tracker *locks,
                                       struct thread_names *names, struct pin_tracker *pins)
{
    struct sample_queue *queue = mem_new(struct sample_queue);
    *queue = (struct sample_queue){ .session = session,
                                    .emitter = emitter,
                                    .unwinder = unwinder,
                                    .tracker = tracker,
                                    .locks = locks,
                                    .names = names,
                                    .pins = pins };
    return queue;
}

void sample_queue__send_mallocs(struct sample_queue *queue, struct native_blocks *const *blocks)
{
    queue->blocks = blocks;
}

void sample_queue__use_spans(struct sample_queue *queue, struct span_source *const *spans)
{
    queue->spans = spans;
}

static const struct wait *wait_of(const struct record *record)
{
    return record->type == RECORD_WAIT_ENDED || record->type == RECORD_WAIT_ONGOING ? (const struct wait *)record
                                                                                    : NULL;
}

static void copy_out(struct sample_queue *queue, struct item *item)
{
    if (item->copied)
        return;
    const struct snapshot *snapshot = record__snapshot(item->record);
    item->copied = (wait_of(item->record) ? sizeof(struct wait) : 0) + (snapshot ? snapshot__size(snapshot) : 0);
    item->record = mem_copy(item->record, item->copied);
    queue->session->backlog_bytes += item->copied;
    dictionary_ref(item->thread);
    dictionary_ref(item->waker);
    dictionary_ref(item->stack);
    dictionary_ref(item->context.labels);
}

static void release(struct sample_queue *queue, struct item *item)
{
    if (!item->copied)
        return;
    free((void *)item->record);
    queue->session->backlog_bytes -= item->copied;
    dictionary_unref(item->thread);
    dictionary_unref(item->waker);
    dictionary_unref(item->stack);
    dictionary_unref(item->context.labels);
}

void sample_queue__free(struct sample_queue *queue)
{
    if (!queue)
        return;
    array__each (item, &queue->items)
        release(queue, item);
    array__free(&queue->items);
    array__free(&queue->walks);
    map__free(&queue->blocked_tids);
    free(queue);
}

// The task scan reads nothing from the Java heap. It has only just run, so its carriers are nearly always still
// blocked.
static void add_virtual_thread(struct sample_queue *queue, struct item *item)
{
    const struct snapshot *snapshot = record__snapshot(item->record);
    struct jvm *jvm = unwinder__jvm(queue->unwinder);
    if (!snapshot || !snapshot_has_continuation(snapshot) || !jvm || !jvm->jvm_offsets.java.chunk_stack)
        return;
    struct buffer whole = { 0 };
    buffer__append(&whole, item->record, sizeof(struct wait));
    if (virtual_thread_complete_snapshot(jvm, snapshot, &whole)) {
        item->record = (const struct record *)whole.bytes;
        copy_out(queue, item);
    } else {
        process_sink__count_loss(queue->emitter, LOSS_JAVA_OBJECT, 1);
    }
    buffer__free(&whole);
}

static void set_context(struct sample_queue *queue, struct item *item, struct event_context context, bool is_known,
                        bool is_final)
{
    item->context = context;
    if (item->copied)
        dictionary_ref(context.labels);
    item->lacks_span = !is_known;
    queue->awaiting_spans -= item->awaits_span;
    item->awaits_span = !is_known && !is_final;
    queue->awaiting_spans += item->awaits_span;
}

static void read_span(struct sample_queue *queue, struct item *item, bool is_last_try)
{
    struct event_context context = { 0 };
    bool is_known = !queue->spans || span_source__of_record(*queue->spans, item->record, &context);
    set_context(queue, item, context, is_known, is_last_try || item->record->type != RECORD_WAIT_ONGOING);
}

// If a blocked thread has resumed before weft could read its span, the end of its wait tells it.
static void pass_span_back(struct sample_queue *queue, const struct item *end)
{
    for (size_t i = queue->items.count; queue->awaiting_spans && i-- > 0;) {
        struct item *item = &queue->items.items[i];
        if (item->awaits_span && item->record->tid == end->record->tid &&
            wait_of(item->record)->info.since_ns == wait_of(end->record)->info.since_ns)
            set_context(queue, item, end->context, !end->lacks_span, true);
    }
}

void sample_queue__add(struct sample_queue *queue, const struct record *record, const struct thread *waker, bool copy)
{
    const struct snapshot *snapshot = record__snapshot(record);
    // The kernel leaves the last byte of a name zero.
    const struct thread *thread =
        process_sink__thread(queue->emitter, record->tid, snapshot ? snapshot->thread_name : NULL);
    array__push(
        &queue->items,
        (struct item){ .record = record, .thread = thread, .waker = waker, .is_new = true, .walked = !snapshot });
    struct item *item = &queue->items.items[queue->items.count - 1];
    read_span(queue, item, false);
    if (record->type == RECORD_WAIT_ONGOING)
        add_virtual_thread(queue, item);
    else if (wait_of(record) && wait_of(record)->info.flags & WAIT_REPORTED)
        pass_span_back(queue, item);
    if (copy)
        copy_out(queue, item);
}

uint64_t sample_queue__tls_gap(const struct sample_queue *queue)
{
    return queue->tls_gap;
}

// Static TLS lies between a pthread's stack and its TLS pointer, and is the same size in every thread. Only a stack
// whose root is the C library's shows it: a runtime may declare a root of its own further down.
static void learn_tls_gap(struct sample_queue *queue, const struct walk *walk)
{
    uint64_t gap = walk->snapshot->tls - walk->stack_end - TLS_GAP_MARGIN;
    if (!walk->stack_end || gap >= 64 * MIB || (queue->tls_gap && gap >= queue->tls_gap))
        return;
    for (size_t back = 1; back <= 2 && back <= walk->stack->depth; back++) {
        if (text_starts_with(walk->stack->frames[walk->stack->depth - back]->method->type->name->text, "libc.so"))
            queue->tls_gap = gap;
    }
}

static bool is_full(const struct sample_queue *queue)
{
    return queue->session->backlog_bytes > queue->session->max_backlog_bytes;
}

static bool is_last_chance(const struct sample_queue *queue, const struct item *item, enum retry retry, uint64_t now_ns)
{
    return retry == RETRY_LAST || is_full(queue) || (item->copied && now_ns > item->record->time_ns + MAX_BACKLOG_NS);
}

static void walk_items(struct sample_queue *queue, enum retry retry, uint64_t now_ns)
{
    bool again = retry != RETRY_IF_DUE || is_full(queue) || now_ns > queue->retried_ns + RETRY_EVERY_NS;
    if (again)
        queue->retried_ns = now_ns;

    queue->walks.count = 0;
    array__each (item, &queue->items) {
        bool last = is_last_chance(queue, item, retry, now_ns);
        if (!item->walked && (again || item->is_new))
            array__push(&queue->walks,
                        (struct walk){ .snapshot = record__snapshot(item->record), .last_chance = last });
    }
    if (queue->walks.count == 0)
        return;
    unwinder__walk(queue->unwinder, queue->walks.items, queue->walks.count);

    const struct walk *walk = queue->walks.items;
    array__each (item, &queue->items) {
        if (item->walked || (!again && !item->is_new))
            continue;
        item->is_new = false;
        if (walk->outcome != WALK_PENDING) {
            item->walked = true;
            item->outcome = walk->outcome;
            item->stack = walk->stack;
            item->locking_frame = walk->locking_frame;
            if (item->copied)
                dictionary_ref(item->stack);
            learn_tls_gap(queue, walk);
        }
        walk++;
    }
}

static struct event sample_event(const struct sample_queue *queue, const struct item *item)
{
    const struct sampling *sampling = &queue->session->options.sampling;
    uint64_t weight = record__snapshot(item->record)->weight;
    struct event event = {
        .time_ns = item->record->time_ns, .thread = item->thread, .stack = item->stack, .context = item->context
    };
    if (item->record->type >= RECORD_EVENT) {
        const struct named_event *named = capture__event(queue->session->capture, item->record->type);
        event.kind = EVENT_PERF;
        event.name = dictionary__text(queue->session->dict, named->name);
        event.weight = weight * named->period;
    } else if (item->record->type == RECORD_ALLOCATION) {
        tlab_source_describe(queue->emitter, unwinder__jvm(queue->unwinder), record__snapshot(item->record), &event);
    } else {
        event.kind = item->record->type == RECORD_CPU ? EVENT_CPU : EVENT_WALL;
        event.count = weight;
        event.weight = weight * (event.kind == EVENT_CPU ? SECOND / sampling->cpu_hz : sampling->wall_ns);
    }
    return event;
}

static void emit_completed(void *emitter, const struct event *sample)
{
    struct event event = *sample;
    process_sink__emit(emitter, &event);
}

static void complete_wait(struct sample_queue *queue, const struct item *item, struct agent_client *client)
{
    uint64_t since_ns = wait_of(item->record)->info.since_ns;
    struct event wait = { .kind = EVENT_OFF_CPU,
                          .time_ns = since_ns,
                          .duration_ns = item->record->time_ns - since_ns,
                          .thread = item->thread,
                          .stack = item->stack };
    agent_client__complete_sample(client, &wait, record__snapshot(item->record),
                                  (struct event_sink){ offcpu_tracker__restack, queue->tracker });
}

// The JVM's own threads are never in a span, although BPF cannot tell them from the rest during a GC.
static bool has_java_frame(const struct stack *stack)
{
    for (size_t i = 0; stack && i < stack->depth; i++) {
        if (frame__is_java(stack->frames[i]))
            return true;
    }
    return false;
}

static void emit(struct sample_queue *queue, const struct item *queued, struct agent_client *client)
{
    struct item named = *queued, *item = &named;
    named.thread =
        thread_names__of(queue->names, unwinder__jvm(queue->unwinder), item->thread, record__snapshot(item->record));
    const struct wait *wait = wait_of(item->record);
    bool for_agent = client && item->outcome == WALK_AT_JAVA && (!wait || wait->record.type == RECORD_WAIT_ONGOING);
    if (!for_agent && !(wait && wait->info.flags & WAIT_REPORTED)) {
        queue->session->stats.stacks++;
        queue->session->stats.whole_stacks += item->stack && item->outcome == WALK_WHOLE;
    }
    if (item->lacks_span && has_java_frame(item->stack) && span_source__has_spans(*queue->spans))
        process_sink__count_loss(queue->emitter, LOSS_SPAN, 1);
    if (item->record->type == RECORD_MALLOC) {
        if (*queue->blocks)
            native_blocks__set_stack(*queue->blocks, record__snapshot(item->record), item->thread, item->stack);
        return;
    }
    if (wait) {
        offcpu_tracker__take(queue->tracker, wait, item->thread, item->waker, item->stack, &item->context);
        pin_tracker__take(queue->pins, wait, item->thread, item->stack, &item->context, item->locking_frame);
        if (queue->locks)
            lock_tracker__take_stack(queue->locks, wait, item->thread, item->stack, &item->context);
        if (for_agent)
            complete_wait(queue, item, client);
        return;
    }
    struct event event = sample_event(queue, item);
    if (for_agent)
        agent_client__complete_sample(client, &event, record__snapshot(item->record),
                                      (struct event_sink){ emit_completed, queue->emitter });
    else
        process_sink__emit(queue->emitter, &event);
}

bool sample_queue__walk(struct sample_queue *queue, struct agent_client *client, enum retry retry, uint64_t now_ns)
{
    walk_items(queue, retry, now_ns);

    size_t kept = 0;
    map__clear(&queue->blocked_tids);
    array__each (item, &queue->items) {
        if (item->awaits_span)
            read_span(queue, item, is_last_chance(queue, item, retry, now_ns));
        // The end of a wait must not overtake its beginning.
        bool is_wait = wait_of(item->record);
        if (item->walked && !item->awaits_span && !(is_wait && map__number(&queue->blocked_tids, item->record->tid))) {
            emit(queue, item, client);
            release(queue, item);
            continue;
        }
        if (item->record->type == RECORD_WAIT_ONGOING)
            map__put_number(&queue->blocked_tids, item->record->tid, 1);
        copy_out(queue, item);
        queue->items.items[kept++] = *item;
    }
    queue->items.count = kept;
    return kept > 0;
}
